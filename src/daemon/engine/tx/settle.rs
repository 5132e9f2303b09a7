//! Taking in the ends of runs, including those whose owner died.

use super::Tx;
use crate::daemon::run::Conclusion;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::run::{Cause, Ending, RunState, Skip};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::step::Stop;
use crate::rules::policy;
use crate::rules::schedule::{phases, too_late};
use crate::system::store::OpenRun;

impl Tx<'_> {
    pub fn settle(&mut self, id: RunId, conclusion: &Conclusion) -> Result<()> {
        let Some(run) = self.db.open_run(id)? else { return Ok(()) };
        match conclusion {
            Conclusion::Ended(ending) => self.finish_run(&run, ending),
            _ if self.db.is_asked_to_stop(id)? && !run.is_away => self.finish_run(&run, &policy::stopped(Stop::Asked)),
            Conclusion::Waits(progress, wait) => {
                // With a revision that no longer reads, there is nothing to go on with.
                let Some(page) = self.page_of(&run.routine)? else {
                    return self.finish_run(&run, &Ending::abandoned(run.cause));
                };
                wait.record(self.ops(&page.routine), id, progress)?;
                self.claim(&run.routine)
            }
        }
    }

    pub(super) fn finish_run(&mut self, run: &OpenRun, ending: &Ending) -> Result<()> {
        let page = self.page_of(&run.routine)?;
        self.end(page.as_ref().map(|page| &*page.routine), run, ending)?;
        let Some(mut page) = page else { return Ok(()) };
        let mut left = Vec::new();
        if run.cause == Cause::Parent && ending.needs_owner && page.record.standing.phase == Phase::Active {
            phases::pause(&mut page.record.standing, Phase::Paused, ending.reason.clone());
            self.db.hold_items(&run.routine)?;
            self.note_turn(&page, RoutineState::Active)?;
        } else if !matches!(run.cause, Cause::Foreground | Cause::Parent) {
            // An `until` that has been edited since is for the next run to try.
            let ending = Ending {
                finishes_routine: ending.finishes_routine && run.revision == page.record.revision,
                ..ending.clone()
            };
            let state = page.record.standing.phase.state();
            left = phases::after_run(&page.routine, &mut page.record.standing, &ending, run.worked, self.at);
            self.note_turn(&page, state)?;
        }
        self.replan(&mut page, left)
    }

    /// Sees to each run whose owner `is_dead`, and returns the other running ones that are not `own`.
    pub fn recover(&mut self, own: impl Fn(RunId) -> bool, is_dead: impl Fn(RunId) -> bool) -> Result<Vec<OpenRun>> {
        let others = self.db.owned_runs()?.into_iter().filter(|run| !own(run.id));
        let (dead, alive): (Vec<_>, Vec<_>) = others.partition(|run| is_dead(run.id));
        let is_over = |run: &&OpenRun| run.cause != Cause::Foreground && !run.loops;
        self.dying = alive.iter().chain(&dead).filter(is_over).map(|run| run.id).collect();
        for run in dead {
            let ending = Ending::abandoned(run.cause);
            if run.is_away && run.goes_on_after_restart() {
                self.db.move_run(run.id, RunState::Queued, None)?;
                self.claim(&run.routine)?;
            } else if self.db.is_asked_to_stop(run.id)? && run.goes_on_after_restart() {
                self.finish_run(&run, &policy::stopped(Stop::Asked))?;
            } else if run.goes_on_after_restart() {
                self.db.cut_off(run.id, &ending, self.at.now)?;
                self.db.move_run(run.id, RunState::Queued, None)?;
                self.claim(&run.routine)?;
            } else {
                self.finish_run(&run, &ending)?;
            }
        }
        Ok(alive.into_iter().filter(|run| run.state == RunState::Running).collect())
    }

    /// A run that was still queued when the last daemon stopped never started, so its time counts as missed.
    pub fn review_queue(&mut self) -> Result<()> {
        for run in self.db.open_runs_in(RunState::Queued)? {
            let Some(page) = self.page_of(&run.routine)? else { continue };
            let has_a_time = run.cause == Cause::Schedule
                && !run.worked
                && !run.by_hand
                && !run.loops
                && run.due_at < self.at.up_since;
            if let Some(reason) = too_late(&page.routine.schedule, run.due_at, self.at).filter(|_| has_a_time) {
                self.end(Some(&page.routine), &run, &Ending::skipped(Skip::Missed, reason))?;
            }
        }
        Ok(())
    }
}
