//! `loopctl logs`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::Cli;
use super::style::warn;
use crate::model::fault::{Fault, Result};
use crate::model::id::{RunId, Target};
use crate::model::run::RunState;
use crate::model::text::printable;
use crate::work::exec::transcript::Reader;

pub const POLL: Duration = Duration::from_millis(100);

impl Cli {
    pub(super) async fn prompt(&self, id: RunId, pass: Option<u32>) -> Result<()> {
        let (path, query) = (format!("runs/{id}/prompt"), [("pass", pass.map(|it| it.to_string()))]);
        let sent = self.client.read(&path, &query, |reports| reports.prompt(id, pass)).await?;
        self.print(&sent, |it| printable(it.prompt.trim_end()));
        Ok(())
    }

    pub(super) async fn logs(&self, target: Target, follow: bool) -> Result<()> {
        let mut detail = match target {
            Target::Run(id) => self.client.brief_run(id).await?,
            Target::Routine(name) => loop {
                match self
                    .client
                    .read_with(false, &format!("routines/{name}/latest"), &[], |reports| reports.latest(&name))
                    .await?
                {
                    Some(detail) => break detail,
                    None if follow && !self.client.was_down() => tokio::time::sleep(POLL).await,
                    None => {
                        warn(&format!("`{name}` has not run yet"));
                        return Ok(());
                    }
                }
            },
        };
        let id = detail.run.id;
        let mut tail = Tail::new(detail.folder.clone());
        loop {
            while let Some(text) = tail.read_on()? {
                let piece = if self.json {
                    format!("{}\n", serde_json::json!({ "run": id, "text": text }))
                } else {
                    printable(&text)
                };
                if io::stdout().write_all(piece.as_bytes()).and_then(|()| io::stdout().flush()).is_err() {
                    return Ok(());
                }
            }
            if !follow || detail.run.state == RunState::Ended {
                break;
            }
            tokio::time::sleep(POLL).await;
            // A scheduled skip loses its id when it folds into the row before it.
            let Ok(latest) = self.client.brief_run(id).await else { break };
            detail = latest;
        }
        if !tail.has_read {
            warn(&format!("run {id} ({}) has no transcript in {}", detail.run.label(), detail.folder.display()));
        }
        Ok(())
    }
}

/// A transcript as text, in pieces that never end inside a character or a colour code.
pub struct Tail {
    folder: PathBuf,
    reader: Reader,
    unfinished: Vec<u8>,
    has_read: bool,
}

impl Tail {
    pub fn new(folder: PathBuf) -> Self {
        Self { reader: Reader::new(folder.clone()), folder, unfinished: Vec::new(), has_read: false }
    }

    /// `None` when there is no more for now.
    pub fn read_on(&mut self) -> Result<Option<String>> {
        let piece = self.reader.read_on().map_err(|error| Fault::io("read the transcript in", &self.folder, &error))?;
        if piece.is_empty() {
            return Ok(None);
        }
        self.has_read = true;
        let mut bytes = [std::mem::take(&mut self.unfinished), piece].concat();
        let near_end = bytes.len().saturating_sub(16);
        let is_cut = |at: &usize| match bytes[*at..] {
            [0x1b, ref rest @ ..] => !rest.iter().any(|byte| byte.is_ascii_alphabetic() || *byte == b'\n'),
            [b'\r'] => true,
            ref rest => {
                str::from_utf8(rest).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
            }
        };
        let end = (near_end..bytes.len()).find(is_cut).unwrap_or(bytes.len());
        self.unfinished = bytes.split_off(end);
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
