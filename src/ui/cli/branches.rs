//! `loopctl diff`, `merge` and `gc`. They run git as the caller, and need no daemon.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;

use super::Cli;
use super::style::{BAD, BOLD, BUSY, GOOD, paint, plain, warn};
use crate::daemon::run::branch::{self, Diff, close};
use crate::daemon::run::foreground;
use crate::daemon::run::worktree::{self, with_git};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::worktree::{Stage, Worktree};
use crate::system::git;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::store::Store;

/// What `gc` did about one run.
#[derive(Serialize)]
struct Swept {
    run: RunId,
    action: Action,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    RemovedFolder,
    DeletedBranch,
    Kept,
    Failed,
}

impl Cli {
    pub(super) async fn diff(&self, id: RunId, as_stat: bool) -> Result<()> {
        let is_piped = !self.json && !std::io::stdout().is_terminal();
        let options: &[_] = match (as_stat, is_piped) {
            (true, _) => &["--stat"],
            (false, true) => &git::bundle::AS_PATCH,
            (false, false) => &[],
        };
        let (tree, diff) = branch::diff(&self.places, id, options).await?;
        if diff.is_empty() {
            warn(&format!("run {id} has changed nothing"));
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
        self.print(&Diff::new(tree, &diff), |it| it.diff.lines().map(line).collect::<Vec<_>>().join("\n"));
        Ok(())
    }

    pub(super) async fn merge(&self, id: RunId) -> Result<()> {
        self.refuse_inside_run()?;
        branch::worktree_of(&self.places, id)?;
        let store = Store::open(&self.places.database())?;
        foreground::end_the_dead(&store, &self.places).await?;
        let merge = branch::merge(&store, &self.places, id, std::env::current_dir().ok()).await?;
        merge.warnings.iter().for_each(|warning| warn(warning));
        self.print(&merge, |it| plain(&it.text));
        Ok(())
    }

    pub(super) async fn gc(&self) -> Result<ExitCode> {
        self.refuse_inside_run()?;
        let mut done = Vec::new();
        if self.places.database().exists() {
            let store = Store::open(&self.places.database())?;
            foreground::end_the_dead(&store, &self.places).await?;
            let mut note = |run, result: Result<(Action, String)>| {
                let (action, text) = result.unwrap_or_else(|fault| (Action::Failed, fault.to_string()));
                done.push(Swept { run, action, text });
            };
            for (run, result) in worktree::sweep(&store, &self.places).await? {
                note(run, result.map(|tree| (Action::RemovedFolder, format!("removed {}", tree.folder.display()))));
            }
            for run in store.read(|db| db.idle_worktrees(Stage::Kept)).await? {
                let turn = worktree::turn(&self.places).await?;
                if let Some(tree) = worktree::idle(&store, &turn, run).await?.filter(|tree| tree.stage == Stage::Kept) {
                    collect(&store, &self.places, &turn, tree)
                        .await
                        .transpose()
                        .into_iter()
                        .for_each(|result| note(run, result));
                }
            }
        }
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

async fn collect(store: &Store, places: &Places, turn: &Lock, tree: Worktree) -> Result<Option<(Action, String)>> {
    let (branch, run) = (tree.branch.clone(), tree.run);
    let look = |git: &git::Git, tree: &Worktree| {
        git.tip(&tree.branch)?.map(|tip| Ok((git::is_merged(git, &tip)?, tip))).transpose()
    };
    let has_bundle = git::bundle::Files::in_folder(&places.run(run)).bundle.exists();
    let found = with_git(turn, &tree, look).await.or_else(|fault| tree.away.as_ref().map(|_| None).ok_or(fault))?;
    Ok(match found {
        None if has_bundle => {
            Some((Action::Kept, format!("kept the work of {branch}; `loopctl merge {run}` merges it")))
        }
        None => {
            store.write(move |db| db.save_worktree(&Worktree { stage: Stage::Gone, ..tree })).await.map(|()| None)?
        }
        Some((true, tip)) => close(store, turn, tree, tip)
            .await
            .map(|()| Some((Action::DeletedBranch, format!("deleted {branch}, which is merged"))))?,
        Some((false, _)) => {
            let ways = format!("`loopctl merge {run}` merges it, and `git branch -D {branch}` discards it");
            Some((Action::Kept, format!("kept {branch}, which is not merged; {ways}")))
        }
    })
}
