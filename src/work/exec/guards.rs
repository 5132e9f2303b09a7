//! The steps that only look at a run's folder: what changed, what is protected, and how far a task list has come.

use std::path::Path;
use std::sync::Arc;

use super::Workspace;
use super::folder::Contents;
use super::protect::Protected;
use crate::model::check::{Finding, Proof, Verdict};
use crate::model::fault::{Fault, Result};
use crate::model::story::{Blocked, Diffstat, Progress};
use crate::rules::todo;
use crate::system::os::runtime::blocking;

const MAX_NAMED: usize = 10;

/// A folder at one moment.
#[derive(Default)]
pub(super) struct Look {
    contents: Contents,
    committed: Option<String>,
}

impl Look {
    pub fn since(&self, old: &Self) -> Option<Diffstat> {
        self.contents.since(&old.contents).map(|stat| Diffstat { committed: self.committed != old.committed, ..stat })
    }
}

impl Workspace {
    pub(super) async fn look(&mut self) -> Option<Arc<Look>> {
        let (last, dir, skip) = (Arc::clone(&self.last_look), self.site.dir.clone(), self.places.state.clone());
        let git = self.git().reading(&dir);
        let look = blocking(move || {
            let is_in_git = dir.ancestors().any(|dir| dir.join(".git").exists());
            Ok(Look {
                contents: last.contents.again(&dir, &skip),
                committed: is_in_git.then(|| git.committed()).flatten(),
            })
        });
        self.last_look = Arc::new(look.await.ok()?);
        Some(Arc::clone(&self.last_look))
    }

    pub(super) fn protected(&self) -> Protected {
        Protected {
            dir: self.site.dir.clone(),
            skip: self.places.state.clone(),
            memory: self.folder.join("protected.json"),
        }
    }

    /// Returns the patterns that match no file.
    pub async fn remember_matches(&self, patterns: Vec<String>) -> Result<Vec<String>> {
        let (it, git) = (self.protected(), self.git().reading(&self.site.dir));
        let inherited = self.unaccepted()?.protected.into_iter().map(|(path, it)| (path, it.digest)).collect();
        let remember =
            move || it.remember_matches(&patterns, git.tracked(), inherited).map_err(|error| it.fault(&error));
        blocking(remember).await
    }

    pub async fn excuse_additions(&self) -> Result<()> {
        let it = self.protected();
        blocking(move || it.excuse_additions().map_err(|error| it.fault(&error))).await
    }

    pub async fn remember_specs(&self, specs: Vec<String>) -> Result<()> {
        specs.iter().try_for_each(|spec| self.read_own(spec).map(drop))?;
        let it = self.protected();
        blocking(move || it.remember_specs(&specs).map_err(|error| Fault::io("write", &it.memory, &error))).await
    }

    pub async fn check_protected(&mut self) -> Finding {
        let it = self.protected();
        let finding = blocking(move || Ok(it.check())).await;
        let finding = finding.unwrap_or_else(|fault| Finding::new(Verdict::Broken, fault.to_string()));
        let [summary, output] = [&finding.summary, &finding.output].map(|text| self.environment.secrets.mask(text));
        self.transcript.note(&format!("protect: {summary}"));
        Finding { summary, output, ..finding }
    }

    /// A file of the folder that the run works in, with secrets masked.
    pub fn read_own(&self, file: &str) -> Result<String> {
        let (path, is_elsewhere) = (self.site.dir.join(file), self.site.dir.starts_with(&self.places.state));
        self.refuse_planted_link(&path)?;
        let text = crate::system::load::prose(&path).map_err(|fault| match is_elsewhere && !path.exists() {
            true => fault.fix("a worktree has only what is committed, so commit it, or name it in `copy`"),
            false => fault,
        });
        text.map(|text| self.environment.secrets.mask(&text))
    }

    pub fn progress(&self, file: &str, blocked: &[Blocked]) -> Result<Progress, String> {
        todo::progress(&self.read_own(file).map_err(|fault| fault.to_string())?, blocked)
            .map_err(|why| format!("{file}: {why}"))
    }

    /// The `tasks` check.
    pub(super) fn tasks(&self, file: &str, blocked: &[Blocked]) -> Finding {
        match self.progress(file, blocked) {
            Ok(progress) if progress.next.is_none() && !progress.blocked.is_empty() => {
                let (first, rest) = progress.blocked.split_at(progress.blocked.len().min(MAX_NAMED));
                let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
                let summary = format!(
                    "{progress} tasks in {file} are done, and the rest are blocked: {}{more}",
                    first.join(", ")
                );
                Finding { is_impossible: true, ..Finding::of(false, Proof::Claimed, summary) }
            }
            Ok(progress) => {
                Finding::of(progress.next.is_none(), Proof::Claimed, format!("{progress} tasks in {file} are done"))
            }
            Err(why) => Finding::new(Verdict::Broken, why),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.site.dir
    }
}
