//! What a pass was sent, and a transcript a piece at a time, for a reader that keeps nothing but a position.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reports;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::run::{Run, RunState};
use crate::work::exec::prompts;
use crate::work::exec::transcript::Reader;

/// A line that is longer is given out before it ends.
const LONG_LINE: usize = 4096;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Piece {
    pub text: String,
    /// The `offset` of the next piece.
    pub next: u64,
    /// More is there already.
    pub more: bool,
    /// The run has ended, and this is the last of it.
    pub ended: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Prompt {
    pub run: RunId,
    pub pass: u32,
    /// With secrets masked.
    pub prompt: String,
}

/// `wanted`, or else its last.
pub fn pass_of(run: &Run, wanted: Option<u32>) -> Result<u32> {
    let (id, last) = (run.id, run.passes);
    match wanted.unwrap_or(last) {
        _ if last == 0 && run.items.is_some() => Err(Fault::conflict(format!("run {id} has made no pass itself"))
            .fix(format!("name one of its children, which `loopctl show {id}` lists"))),
        _ if last == 0 => {
            Err(Fault::conflict(format!("run {id} has made no pass")).fix(format!("`loopctl show {id}` says why")))
        }
        pass if (1..=last).contains(&pass) => Ok(pass),
        pass => Err(Fault::bad_input(format!("run {id} has no pass {pass}")).fix(format!("name one from 1 to {last}"))),
    }
}

impl Reports {
    pub fn prompt(&self, id: RunId, pass: Option<u32>) -> Result<Prompt> {
        let run = self.view(|view| view.brief_run(id))?;
        let (run, pass) = (run.id, pass_of(&run, pass)?);
        let prompt = prompts::read(&self.places.run(run), pass)?.ok_or_else(|| {
            let fix = format!(
                "a script has none, and those of the latest {} passes are kept; `loopctl logs {run}` has the rest",
                prompts::KEPT
            );
            Fault::conflict(format!("there is no prompt of pass {pass} of run {run}")).fix(fix)
        })?;
        Ok(Prompt { run, pass, prompt })
    }

    /// It ends with a whole line where it can.
    pub fn transcript(&self, id: RunId, from: u64) -> Result<Piece> {
        let run = self.view(|view| view.brief_run(id))?;
        let folder = self.places.run(run.id);
        let end = Reader::end(&folder);
        let mut reader = Reader::at(folder.clone(), from.min(end));
        let bytes = reader.read_on().map_err(|error| Fault::io("read the transcript in", &folder, &error))?;
        let more = reader.position() < end;
        let ended = run.state == RunState::Ended && !more;
        let open_line = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
        // What has more behind it may end where its file does, and would then never grow.
        let held_back =
            if ended || open_line > LONG_LINE || (more && open_line == bytes.len()) { 0 } else { open_line };
        let text = String::from_utf8_lossy(&bytes[..bytes.len() - held_back]).into_owned();
        Ok(Piece { text, next: reader.position() - held_back as u64, more, ended })
    }
}
