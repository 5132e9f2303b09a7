//! What its owner can do with a run just now, so that nothing is offered that would be refused.

use serde::Serialize;

use super::{Reports, RunDetail};
use crate::daemon::ops::Ops;
use crate::model::fault::Result;
use crate::model::limit::Amount;
use crate::model::remedy::Remedy;
use crate::model::run::{Cause, RunState};
use crate::model::steering::Held;
use crate::model::story::Extension;
use crate::model::worktree::{Settled, Stage};
use crate::rules::policy::steering::position_after;
use crate::rules::routine;
use crate::system::os::clock;

#[derive(Debug, Default, Serialize)]
pub struct Offers {
    pub pause: bool,
    pub resume: bool,
    pub tell: bool,
    pub reopen: Option<Reopening>,
    /// Why a run that could go on cannot just now.
    pub obstacle: Option<String>,
    pub merge: bool,
    /// Its branch is listed as waiting.
    pub dismiss: bool,
    /// The pass at whose end its branch stands, if it can be put back to another.
    pub undo_from: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Reopening {
    /// It goes on only with more to spend. This is what it had.
    pub needs: Option<String>,
    pub spends: bool,
}

impl Reports {
    pub fn offers(&self, RunDetail { run, story, .. }: &RunDetail) -> Result<Offers> {
        self.read(|db| {
            let (tree, held, record) = (db.worktree(run.id)?, db.held(run.id)?, db.named(&run.routine).ok());
            let (is_over, is_ours) = (run.state == RunState::Ended, run.trigger != Cause::Foreground);
            let branch = tree.as_ref().filter(|tree| tree.stage.has_branch() && is_over && held.is_none());
            let is_there = tree.as_ref().is_some_and(|tree| {
                let is_gone =
                    matches!((tree.stage, tree.settled), (Stage::Pushed, _) | (Stage::Kept, Some(Settled::Deleted)));
                !is_gone && !tree.is_merged()
            });
            let is_undoable = is_there
                && tree.as_ref().is_some_and(|tree| tree.measured.is_none())
                && !matches!(held, Some(Held::Visit(_)))
                && (is_ours || is_over);
            let of_branch = Offers {
                merge: branch.is_some() && is_there,
                dismiss: branch.is_some_and(|tree| tree.stage == Stage::Kept && tree.settled.is_none()),
                undo_from: is_undoable.then(|| position_after(run.passes, story).pass),
                resume: held.is_some(),
                ..Offers::default()
            };
            let read = |revision| db.snapshot(&run.routine, revision).and_then(|it| routine::parse(&it)).ok();
            let (Some(own), newest) = (read(run.revision), record.as_ref().and_then(|it| read(it.revision))) else {
                return Ok(of_branch);
            };
            let routine = &match newest {
                Some(newest) => own.routine.brought_up_to(&newest.routine),
                None => own.routine,
            };
            let ops = Ops { db, config: &self.config, routine, now: clock::now(), sends: false };
            let (is_listed, is_braked) = (record.is_some(), record.is_some_and(|it| it.standing.is_braked));
            let terms = |is_told| {
                (is_over && is_ours && is_listed).then(|| ops.terms_of_reopening(run.id, Extension::default(), is_told))
            };
            let (plain, can_be_told) = (terms(false), matches!(terms(true), Some(Ok(_))));
            let needs: Option<Option<Amount>> = match &plain {
                Some(Ok(_)) => Some(None),
                Some(Err(fault)) if let Some(Remedy::Continue { budget, .. }) = fault.remedy.as_deref() => {
                    Some(Some(*budget))
                }
                _ => None,
            };
            let obstacle = match plain {
                _ if is_braked && (needs.is_some() || can_be_told) => Some("the brake holds its routine".to_owned()),
                // A limit over more than the run has no remedy but time, or an edit.
                Some(Err(fault)) if fault.remedy.is_none() => Some(fault.to_string()),
                _ => None,
            };
            let has_pushed = run.pull_request.is_some() && run.went_well();
            Ok(Offers {
                pause: !is_over
                    && is_ours
                    && held.is_none()
                    && (run.state != RunState::Running || routine.goes_on() || routine.uses_agent()),
                tell: routine.goes_on()
                    && routine.uses_agent()
                    && (!is_over || (can_be_told && !has_pushed && !is_braked)),
                obstacle,
                reopen: needs
                    .filter(|_| !is_braked)
                    .map(|needs| Reopening { needs: needs.map(|it| it.to_string()), spends: routine.calls_model() }),
                ..of_branch
            })
        })
    }
}
