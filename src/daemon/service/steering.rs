//! Holding a run to work in its folder, `undo`, and letting it go on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;
use crate::daemon::command::{Command, Receipt};
use crate::daemon::report::pass_of;
use crate::daemon::run::pools;
use crate::daemon::run::worktree::{self, with_git};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::proof::CommitId;
use crate::model::remedy::Remedy;
use crate::model::run::{Run, RunState};
use crate::model::steering::{Held, Steer};
use crate::model::worktree::{Stage, Worktree};
use crate::rules::policy::steering::{Position, end_of, position_after, step_back};
use crate::system::git::{self, Bounds, Turn};

const POLL: Duration = Duration::from_millis(20);
/// Longer than a keeper, or a worker, takes to give up on a process.
const STOP_LIMIT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Undone {
    pub run: RunId,
    /// The pass at whose end its branch now is. 0 is the start.
    pub to: u32,
    /// The work as it was, which stays for as long as the run is kept.
    pub undone: CommitId,
    /// What happened, in words.
    pub text: String,
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Service {
    /// Holds the run, and returns it once nothing of it is at work.
    pub(super) async fn seize(&self, id: RunId) -> Result<Run> {
        self.command(Command::Steer(id, Steer::Seize)).await?;
        let off_work = async {
            loop {
                match self.report(move |reports| reports.bare_run(id)).await? {
                    run if run.state == RunState::Running => tokio::time::sleep(POLL).await,
                    run => return Ok(run),
                }
            }
        };
        let late =
            |_| Fault::conflict(format!("run {id} is held, and has not stopped yet")).fix("try again in a moment");
        tokio::time::timeout(STOP_LIMIT, off_work).await.map_err(late)?
    }

    /// `resume RUN`
    pub async fn let_go(&self, id: RunId) -> Result<Receipt> {
        let visit = match self.store.read(move |db| db.held(id)).await? {
            Some(Held::Visit(visit)) => Some(self.end_visit(id, visit).await?),
            _ => None,
        };
        self.command(Command::Steer(id, Steer::Resume(visit))).await
    }

    /// If it is cut off, the run stays held, and the same command can be given again.
    pub async fn undo(&self, id: RunId, to: Option<u32>) -> Result<Undone> {
        let (run, held) = self.store.read(move |db| Ok((db.run(id)?, db.held(id)?))).await?;
        if let Some(Held::Visit(_)) = held {
            return Err(Fault::refused(format!("you are attached to run {id}")).remedy(Remedy::ResumeRun { run: id }));
        }
        // Before the hold, so that a slip costs no pass, and one that begins meanwhile does not move the default.
        let to = self.undoable(&run, to).await?;
        self.seize(id).await?;
        let undone = self.put_back(id, to).await;
        if let Ok(kept) = undone.clone() {
            self.command(Command::Steer(id, Steer::Undone { to, kept })).await?;
        }
        if held.is_none() {
            self.command(Command::Steer(id, Steer::Resume(None))).await?;
        }
        let undone = undone?;
        let next = match (run.state, held) {
            (_, Some(_)) => format!("`loopctl resume {id}` lets it go on"),
            (RunState::Ended, _) => format!("`loopctl continue {id}` goes on from there"),
            _ => "it goes on from there".to_owned(),
        };
        let text = format!("run {id} is back at {}, and {next}; what was undone is the commit {undone}", end_of(to));
        let warnings = self.holders_of_undone(id, undone.clone()).await.unwrap_or_default().into_iter().map(|branch| {
            format!("{branch} keeps what was merged into it of the undone work; `git revert` takes that back")
        });
        Ok(Undone { run: id, to, undone, text, warnings: warnings.collect() })
    }

    async fn undoable(&self, run: &Run, to: Option<u32>) -> Result<u32> {
        let (id, last) = (run.id, pass_of(run, None)?);
        let (tree, story, passes) =
            self.store.read(move |db| Ok((db.worktree(id)?, db.story(id)?, db.passes(id)?))).await?;
        let at_start =
            || Fault::refused(format!("run {id} is back at its start already")).fix("--to PASS brings a pass back");
        let to = to.or(step_back(last, &story)).ok_or_else(at_start)?;
        if to > last {
            return Err(Fault::bad_input(format!("run {id} has no pass {to}"))
                .fix(format!("name one from 0, the start, to {last}")));
        }
        let is_there =
            run.state != RunState::Running && position_after(last, &story) == Position { pass: to, is_edited: false };
        let (why, fix) = match tree {
            None => {
                let commit = passes.into_iter().find(|pass| pass.number == to).and_then(|pass| pass.commit);
                let by_hand = commit.map(|it| {
                    format!(
                        "`git restore --source {it} .` puts back the files of pass {to}, but removes no newer file; "
                    )
                });
                (
                    "works in your own folder, which loopd does not rewrite",
                    format!("{}worktree = true gives a run a branch", by_hand.unwrap_or_default()),
                )
            }
            Some(tree) if tree.measured.is_some() => (
                "is an experiment, whose branch has only what measured better",
                format!("`loopctl tell {id} TEXT` steers it"),
            ),
            Some(Worktree { stage: Stage::Merged | Stage::Pushed, .. }) => {
                ("has been merged or pushed", "`git revert` takes its commits back".to_owned())
            }
            Some(_) if is_there => ("is there already", format!("`loopctl diff {id} --pass N` shows what a pass did")),
            Some(_) => return Ok(to),
        };
        Err(Fault::refused(format!("run {id} {why}")).fix(fix))
    }

    async fn put_back(&self, id: RunId, to: u32) -> Result<CommitId> {
        let turn = Turn::take(&self.places, id, Bounds::BRIEF).await?;
        let tree =
            self.store.read(move |db| db.worktree(id)).await?.ok_or_else(|| Fault::failed("its worktree is gone"))?;
        let (was_open, open) = (tree.stage == Stage::Ready, Worktree { stage: Stage::Ready, ..tree.clone() });
        if tree.away.is_none() {
            let undone = with_git(&turn, &tree, move |git, tree| git::undo(git, tree, to)).await?;
            return if was_open {
                Ok(undone)
            } else {
                worktree::retire(&self.store, &turn, open).await.map(|_| undone)
            };
        }
        let pools = pools("a worker's folder")?;
        let undone = pools.undo(&self.places, &tree, to).await?;
        if !was_open {
            let (tree, _) = pools.fetch_back(&self.places, open).await?;
            self.store.write(move |db| db.save_worktree(&tree)).await?;
        }
        Ok(undone)
    }
}
