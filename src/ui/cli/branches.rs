//! `loopctl diff`, `merge`, `pr` and `gc`. They need no daemon.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use super::Cli;
use super::style::{BAD, BOLD, BUSY, GOOD, paint, plain, warn};
use crate::daemon::service::branches::{self, Action, Diff, Swept};
use crate::model::fault::{FaultKind, Result};
use crate::model::id::RunId;
use crate::system::git;

impl Cli {
    pub(super) async fn diff(&self, id: RunId, as_stat: bool, pass: Option<u32>) -> Result<()> {
        let is_piped = !self.json && !std::io::stdout().is_terminal();
        let options: &[_] = match (as_stat, is_piped) {
            (true, _) => &["--stat"],
            (false, true) => &git::bundle::AS_PATCH,
            (false, false) => &[],
        };
        let (whole, diff) = Diff::of(&self.places, id, pass, options).await?;
        if diff.is_empty() {
            warn(&format!(
                "{}run {id} has changed nothing",
                pass.map(|it| format!("pass {it} of ")).unwrap_or_default()
            ));
        }
        let line = |line: &str| match line.as_bytes().first() {
            _ if line.starts_with("diff --git") => paint(BOLD, line),
            Some(b'+') => paint(GOOD, line),
            Some(b'-') => paint(BAD, line),
            Some(b'@') => paint(BUSY, line),
            _ => plain(line),
        };
        if is_piped {
            // As it is, so that `git apply` takes it.
            let _ = std::io::stdout().write_all(&diff);
            return Ok(());
        }
        self.print(&whole, |it| it.diff.lines().map(line).collect::<Vec<_>>().join("\n"));
        Ok(())
    }

    pub(super) async fn merge(&self, id: RunId) -> Result<()> {
        self.refuse_inside_run()?;
        branches::worktree_of(&self.places, id)?;
        let merge = branches::merge(&self.alone().await?, id, std::env::current_dir().ok()).await?;
        merge.warnings.iter().for_each(|warning| warn(warning));
        self.print(&merge, |it| plain(&it.text));
        Ok(())
    }

    /// Through the daemon if there is one, which may be alone in having the token.
    pub(super) async fn propose(&self, id: RunId) -> Result<()> {
        self.refuse_inside_run()?;
        branches::worktree_of(&self.places, id)?;
        let published =
            match self.client.change(reqwest::Method::POST, &format!("runs/{id}/pr"), &serde_json::json!({})).await {
                Err(fault) if fault.kind == FaultKind::DaemonDown => self.alone().await?.propose(id).await?,
                published => published?,
            };
        published.warnings.iter().for_each(|warning| warn(warning));
        self.print(&published, |it| plain(it));
        Ok(())
    }

    pub(super) async fn gc(&self) -> Result<ExitCode> {
        self.refuse_inside_run()?;
        let done = match self.places.database().exists() {
            true => branches::gc(&self.alone().await?).await?,
            false => Vec::new(),
        };
        let line = |it: &Swept| {
            format!(
                "run {}: {}",
                it.run,
                if it.action == Action::Failed { paint(BAD, &it.text) } else { plain(&it.text) }
            )
        };
        self.print(&done, |done| match done.is_empty() {
            true => "There is nothing to clean up.".to_owned(),
            false => done.iter().map(line).collect::<Vec<_>>().join("\n"),
        });
        Ok(if done.iter().any(|it| it.action == Action::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
