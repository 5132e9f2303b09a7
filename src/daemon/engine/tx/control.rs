//! Starting, stopping, pausing, resuming and removing.

use super::{Page, Tx};
use crate::daemon::engine::command::{Change, Runs};
use crate::daemon::ops;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::run::{Cause, Ending, Outcome, Run, RunState, Stretch};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::step::Stop;
use crate::model::story::{Extension, Word};
use crate::rules::policy;
use crate::rules::schedule::phases;
use crate::system::store::{NewRun, OpenRun, conversation_key};

impl Tx<'_> {
    fn named(&self, name: &RoutineName) -> Result<Page> {
        self.page(self.db.named(name)?)
    }

    /// Queues a run. One that is queued or parked already is taken instead, so that asking twice does not run twice.
    pub fn start(&mut self, name: &RoutineName, all_tasks: bool) -> Result<()> {
        let mut page = self.named(name)?;
        self.refuse_if_braked(&page)?;
        if all_tasks {
            self.db.force_tasks(name)?;
        }
        let queued =
            self.db.open_runs_of(name)?.into_iter().find(|run| {
                !run.is_owned() && run.parent.is_none() && (run.state == RunState::Queued || run.is_parked)
            });
        let times = Stretch::single(self.at.now);
        let id = match queued {
            Some(run) if run.is_parked => run.id,
            Some(run) => self.db.mark_manual(run.id).map(|()| run.id)?,
            None => {
                let id = self.db.queue_run(&NewRun {
                    routine: name,
                    revision: page.record.revision,
                    cause: Cause::Manual,
                    times,
                })?;
                self.db.set_pull_of(id, self.pull_for_start(name)?.as_ref()).map(|()| id)?
            }
        };
        self.receipt.runs.push(id);
        self.replan(&mut page, Vec::new())
    }

    /// Drops the routine's conversation. An open run goes on, a loop that stalled is reopened, and else a run starts.
    pub fn refresh(&mut self, name: &RoutineName) -> Result<()> {
        if !self.named(name)?.routine.uses_agent() {
            let message = format!("`{name}` is a script, and has no context");
            return Err(Fault::new(FaultKind::Refused, message).fix(format!("use `loopctl stop {name}` and `start`")));
        }
        self.db.forget_conversation(&conversation_key(name, None))?;
        let open = self.db.open_runs_of(name)?;
        if let Some(run) = open.iter().find(|run| run.cause == Cause::Foreground) {
            let message = format!("run {} belongs to `loopctl run`", run.id);
            return Err(Fault::new(FaultKind::Refused, message).fix("stop it, and run it again"));
        }
        let last = self.db.last_ended(name)?.map(|id| self.db.run(id)).transpose()?;
        let has_stalled = |run: &Run| run.outcome == Some(Outcome::Stalled) && run.items.is_none();
        match last.filter(|run| has_stalled(run) && run.trigger != Cause::Foreground) {
            _ if !open.is_empty() => open.iter().try_for_each(|run| {
                self.receipt.runs.push(run.id);
                self.db.forget_conversation(&conversation_key(name, run.parent.map(|_| run.id)))
            }),
            Some(run) => self.reopen(run.id, Extension::default()),
            None => self.start(name, false),
        }
    }

    pub fn stop(&mut self, runs: &Runs) -> Result<()> {
        let mut open = match runs {
            Runs::One(id) => {
                let run = self.db.run(*id)?;
                let of_routine = self.db.open_runs_of(&run.routine)?.into_iter();
                of_routine.filter(|it| it.id == run.id || it.parent == Some(run.id)).collect()
            }
            Runs::Of(name) => match self.db.open_runs_of(name)? {
                none if none.is_empty() => self.db.named(name).map(|_| none)?,
                open => open,
            },
            Runs::All => self.open_runs()?,
        };
        // A parent before its children, or the end of each would start the next.
        open.sort_by_key(|run| run.id);
        for run in open {
            self.receipt.runs.push(run.id);
            match run.is_owned() {
                true => self.db.ask_to_stop(run.id)?,
                false => {
                    // Or its events would queue another at once.
                    if let Some(page) = self.page_of(&run.routine)?.filter(|_| run.cause == Cause::Event && !run.worked)
                    {
                        self.ops(&page.routine).take_events(&run)?;
                    }
                    self.finish_run(&run, &policy::stopped(Stop::Asked))?;
                }
            }
        }
        Ok(())
    }

    pub fn hear(&mut self, id: RunId, word: Word) -> Result<()> {
        let cancels = word == Word::Reject(None);
        let run = ops::hear(self.db, id, word, self.at.now)?;
        self.receipt.runs.push(id);
        if run.is_owned() {
            return Ok(());
        }
        if cancels {
            return self.finish_run(&run, &Ending::new(Outcome::Cancelled, "its owner rejected it"));
        }
        self.db.move_run(id, RunState::Queued, None)?;
        self.claim(&run.routine)
    }

    pub fn reopen(&mut self, id: RunId, extension: Extension) -> Result<()> {
        let run = self.db.run(id)?;
        if run.trigger == Cause::Foreground {
            let message = format!("run {id} was made by `loopctl run`");
            return Err(Fault::new(FaultKind::Refused, message).fix("continue it with `loopctl continue`"));
        }
        let mut page = self.named(&run.routine)?;
        self.refuse_if_braked(&page)?;
        self.ops(&self.revision_for(&page, Some(run.revision)).0).reopen(run.id, extension)?;
        // Its end was counted toward `max_runs`, and will be again.
        page.record.standing.runs = page.record.standing.runs.saturating_sub(run.parent.is_none().into());
        self.receipt.runs.push(run.id);
        self.replan(&mut page, Vec::new())
    }

    fn refuse_if_braked(&self, page: &Page) -> Result<()> {
        let name = &page.record.name;
        if page.record.standing.phase != Phase::Active && self.db.is_braked()? {
            let message = format!("`{name}` is held by `pause --all`");
            return Err(Fault::new(FaultKind::Refused, message).fix(format!("run `loopctl resume {name}` first")));
        }
        Ok(())
    }

    fn open_runs(&self) -> Result<Vec<OpenRun>> {
        let states = [RunState::Running, RunState::Queued, RunState::Waiting];
        Ok(states.into_iter().map(|state| self.db.open_runs_in(state)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn pause(&mut self, name: &RoutineName) -> Result<()> {
        let mut page = self.named(name)?;
        let fans_out = page.routine.each.is_some() && !self.db.open_runs_of(name)?.is_empty();
        if fans_out {
            self.db.hold_items(name)?;
        }
        let phase = page.record.standing.phase;
        if !(matches!(phase, Phase::Active | Phase::Braked) || fans_out && phase == Phase::Finished) {
            return self.conclude(page, Vec::new(), Change::Unchanged);
        }
        phases::pause(&mut page.record.standing, Phase::Paused, "by `loopctl pause`".to_owned());
        self.conclude(page, Vec::new(), Change::Paused)
    }

    /// Resuming a finished routine starts it over. A wait for its provider ends, for all the runs that share it.
    pub fn resume(&mut self, name: &RoutineName) -> Result<()> {
        let was_held = self.db.lift_holds(name, self.at.now)?;
        if was_held {
            let parked = self.db.open_runs_in(RunState::Waiting)?.into_iter().filter(|run| run.is_parked);
            parked.filter(|run| run.routine != *name).try_for_each(|run| self.claim(&run.routine))?;
        }
        let mut page = self.named(name)?;
        let (routine, standing) = (&page.routine, &mut page.record.standing);
        let (left, change) = match standing.phase {
            Phase::Active | Phase::Finished if was_held => (Vec::new(), Change::Resumed),
            Phase::Active => (Vec::new(), Change::Unchanged),
            Phase::Paused | Phase::Braked => (phases::resume(routine, standing, self.at), Change::Resumed),
            Phase::Finished => {
                phases::restart(routine, routine, standing, self.at);
                (Vec::new(), Change::Restarted)
            }
            Phase::Orphaned | Phase::Shelved | Phase::Removed => {
                let message = format!("`{name}` is finished: {}", standing.reason.as_deref().unwrap_or_default());
                return Err(Fault::new(FaultKind::Refused, message).fix("put the file back, and run `loopctl reload`"));
            }
        };
        self.conclude(page, left, change)
    }

    pub fn remove(&mut self, name: &RoutineName) -> Result<()> {
        let mut page = self.named(name)?;
        let reason = "it was removed".to_owned();
        let left = phases::finish(&page.routine, &mut page.record.standing, Phase::Removed, reason, self.at);
        for run in self
            .db
            .open_runs_of(name)?
            .iter()
            .filter(|run| run.state == RunState::Running && run.cause != Cause::Foreground)
        {
            self.db.ask_to_stop(run.id)?;
            self.receipt.runs.push(run.id);
        }
        self.db.forget_baseline(name)?;
        self.db.forget_tasks(name)?;
        self.db.forget_conversation(name.as_str())?;
        self.db.undone_items(name, &[])?;
        self.conclude(page, left, Change::Removed)
    }

    /// Pauses every active routine, and takes every run off work.
    pub fn brake(&mut self) -> Result<()> {
        self.db.set_brake(Some(self.at.now))?;
        for record in self.db.records()?.into_iter().filter(|record| record.standing.phase == Phase::Active) {
            let Some(mut page) = self.page_of(&record.name)? else { continue };
            phases::brake(&mut page.record.standing);
            self.conclude(page, Vec::new(), Change::Paused)?;
        }
        for run in self.open_runs()? {
            match run.state {
                _ if run.cause == Cause::Foreground => self.db.ask_to_stop(run.id)?,
                RunState::Running => {}
                RunState::Queued => {
                    self.db.move_run(run.id, RunState::Waiting, Some("its routine is paused"))?;
                    self.claim(&run.routine)?;
                    continue;
                }
                RunState::Waiting | RunState::Ended => continue,
            }
            self.receipt.runs.push(run.id);
        }
        Ok(())
    }

    /// Releases the brake if it is on, which leaves alone what was paused for a reason of its own. Else resumes all.
    pub fn resume_all(&mut self) -> Result<()> {
        let records = self.db.records()?;
        let braked = self.db.is_braked()?;
        self.db.set_brake(None)?;
        for record in records.into_iter().filter(|record| record.standing.phase.state() == RoutineState::Paused) {
            match self.page_of(&record.name)? {
                Some(page) if braked && record.standing.phase == Phase::Paused => {
                    self.conclude(page, Vec::new(), Change::Unchanged)?
                }
                Some(_) => self.resume(&record.name)?,
                None => {}
            }
        }
        Ok(())
    }
}
