//! The engine's transactions. Each reads the rows that it needs, applies the rules of `schedule`, writes the result,
//! and lists what the engine should do once that is committed. The database is the only copy of the fleet's state.

mod accept;
mod control;
#[cfg(test)]
mod day_tests;
mod events;
mod fan;
mod settle;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::accept::Scan;
use super::command::{Change, Changed, Receipt};
use crate::daemon::ops::Ops;
use crate::model::config::Config;
use crate::model::fault::{FaultKind, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::notice::{Alert, Kind};
use crate::model::routine::Routine;
use crate::model::run::{Cause, Ending, Outcome, Run, RunState, Stretch};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::rules::routine;
use crate::rules::schedule::{self, Busy, Fate, Situation, phases};
use crate::system::store::{Closed, Db, NewRun, OpenRun, Record};

/// A queued run, with the revision that it will use.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub run: OpenRun,
    pub routine: Arc<Routine>,
    pub revision: Revision,
}

#[derive(Debug)]
pub enum Effect {
    Queue(Ticket),
    Unqueue(RunId),
    Wake(RoutineName, Option<Timestamp>),
    /// The checklist to watch for edits.
    Watch(RoutineName, Option<PathBuf>),
    /// With whether to poll GitHub, which a finished routine does until its last replies are posted.
    Listen(Arc<Routine>, Revision, RoutineState, bool),
    Ended(Closed, Box<Run>),
    /// A routine paused or finished by its own rules.
    Turned(RoutineName, RoutineState, String),
}

pub struct Tx<'a> {
    db: Db<'a>,
    config: &'a Config,
    at: Situation<'a>,
    /// Runs of a dead daemon whose keepers are still cleaning up. They are no overlap.
    dying: HashSet<RunId>,
    routine_count: Option<usize>,
    pub effects: Vec<Effect>,
    pub receipt: Receipt,
}

/// A routine being worked on.
struct Page {
    record: Record,
    routine: Arc<Routine>,
    stored: Option<Record>,
}

/// One that has begun, and that a restart or its children have taken off work, goes on past its routine's end.
fn run_state(phase: Phase, run: &OpenRun, state: RunState) -> RunState {
    let outlasts = ((run.loops && run.worked) || run.parent.is_some()) && phase.state() == RoutineState::Finished;
    phases::run_state(phase, run.by_hand || outlasts, state)
}

impl<'a> Tx<'a> {
    pub fn new(db: Db<'a>, config: &'a Config, now: Timestamp, up_since: Timestamp) -> Self {
        let at = Situation { now, up_since, zone: &config.timezone };
        Self {
            db,
            config,
            at,
            dying: HashSet::new(),
            routine_count: None,
            effects: Vec::new(),
            receipt: Receipt::default(),
        }
    }

    /// Gives the routine's due times their fates.
    pub fn claim(&mut self, name: &RoutineName) -> Result<()> {
        match self.page_of(name)? {
            Some(mut page) => self.replan(&mut page, Vec::new()),
            None => {
                self.effects.push(Effect::Wake(name.clone(), None));
                Ok(())
            }
        }
    }

    fn page(&self, record: Record) -> Result<Page> {
        let routine = routine::parse(&self.db.snapshot(&record.name, record.revision)?)?.routine;
        Ok(Page { stored: Some(record.clone()), record, routine: Arc::new(routine) })
    }

    /// A revision that no longer reads, say because its zone was withdrawn, pauses its routine and no other.
    fn page_of(&mut self, name: &RoutineName) -> Result<Option<Page>> {
        let Some(mut record) = self.db.record(name)? else { return Ok(None) };
        match self.page(record.clone()) {
            Err(fault) if fault.kind == FaultKind::BadInput => {
                if record.standing.phase == Phase::Active {
                    phases::pause(&mut record.standing, Phase::Paused, fault.to_string());
                    self.db.save_record(&record)?;
                    self.effects.push(Effect::Turned(record.name, RoutineState::Paused, fault.to_string()));
                }
                Ok(None)
            }
            page => page.map(Some),
        }
    }

    /// The end of every change: records the fates that it `left`, plans from the new standing, and saves.
    fn replan(&mut self, page: &mut Page, left: Vec<Fate>) -> Result<()> {
        let name = page.record.name.clone();
        let state = page.record.standing.phase.state();
        self.record_fates(page, left)?;
        self.queue_children(page)?;
        let busy = self.align_runs(page)?;
        let plan = schedule::plan(&page.routine, &mut page.record.standing, busy, self.at);
        self.record_fates(page, plan.fates)?;
        self.note_turn(page, state)?;
        let busy = self.align_runs(page)?;
        let task_wake = self.plan_tasks(page, busy)?;
        let event_wake = self.plan_events(page)?;
        if page.stored.as_ref() != Some(&page.record) {
            self.db.save_record(&page.record)?;
        }
        self.effects.push(Effect::Wake(
            name,
            plan.wake.into_iter().chain(task_wake).chain(event_wake).chain(busy.parked).min(),
        ));
        Ok(())
    }

    fn note_turn(&mut self, page: &Page, before: RoutineState) -> Result<()> {
        let (name, standing) = (&page.record.name, &page.record.standing);
        let (state, reason) = (standing.phase.state(), standing.reason.clone().unwrap_or_default());
        if state == before {
            return Ok(());
        }
        if state == RoutineState::Paused {
            self.ops(&page.routine)
                .raise(Alert::new(Kind::Pause, &format!("{reason}\n\n`loopctl resume {name}` goes on.")))?;
        }
        self.effects.push(Effect::Turned(name.clone(), state, reason));
        Ok(())
    }

    fn ops<'b>(&self, routine: &'b Routine) -> Ops<'b>
    where
        'a: 'b,
    {
        Ops { db: self.db, config: self.config, routine, now: self.at.now, sends: true }
    }

    fn record_fates(&mut self, page: &Page, fates: Vec<Fate>) -> Result<()> {
        let Record { name, revision, .. } = &page.record;
        for fate in fates {
            let (times, ending) = match fate {
                Fate::Run { due } => (Stretch::single(due), None),
                Fate::Skip { times, skip, reason } => (times, Some(Ending::skipped(skip, reason))),
            };
            let id =
                self.db.queue_run(&NewRun { routine: name, revision: *revision, cause: Cause::Schedule, times })?;
            if let Some((run, ending)) = self.db.open_run(id)?.zip(ending) {
                self.end(Some(&page.routine), &run, &ending)?;
            }
        }
        Ok(())
    }

    /// Brings the runs that are not at work in line with their routine's state, and says what is left open.
    fn align_runs(&mut self, page: &Page) -> Result<Busy> {
        let standing = &page.record.standing;
        let reason = standing.reason.as_deref().unwrap_or_default();
        let mut busy = Busy::default();
        let open = self.db.open_runs_of(&page.record.name)?;
        let parents: HashSet<_> = open.iter().filter_map(|run| run.parent).collect();
        let is_about_to = |run: &OpenRun| run.cause == Cause::Foreground && page.routine.each.is_some();
        let fan_out = open.iter().find_map(|run| run.family().or(is_about_to(run).then_some(run.id)));
        for run in open {
            let has_children =
                run.parallel.is_some() && (parents.contains(&run.id) || self.db.has_items_left(run.id)?);
            let is_parked = run.is_parked && run.state == RunState::Waiting;
            let hold = if is_parked { self.db.hold_of(run.id, self.at.now)? } else { None };
            busy.parked = busy.parked.max(hold.as_ref().map(|hold| hold.until));
            let unless_waiting = if is_parked || (run.parallel.is_some() && run.state == RunState::Waiting) {
                RunState::Queued
            } else {
                run.state
            };
            let state = match run_state(standing.phase, &run, unless_waiting) {
                // What is at work on a worker needs its driver, if only to be stopped.
                _ if run.cause == Cause::Foreground || run.is_away => run.state,
                _ if has_children && run.state == RunState::Waiting && standing.phase != Phase::Removed => run.state,
                // Work that waits for a person outlasts its routine's last run, and is theirs to end.
                _ if run.awaits.is_some() && standing.phase != Phase::Removed => RunState::Waiting,
                RunState::Queued if hold.is_some() => RunState::Waiting,
                RunState::Running if self.dying.contains(&run.id) => RunState::Waiting,
                RunState::Ended => {
                    self.end(
                        Some(&page.routine),
                        &run,
                        &Ending::new(Outcome::Cancelled, format!("its routine finished: {reason}")),
                    )?;
                    continue;
                }
                state if state != run.state => {
                    let why = (state == RunState::Waiting).then_some("its routine is paused");
                    self.db.move_run(run.id, state, why)?;
                    state
                }
                state => state,
            };
            // A task's run leaves out the text that is due at a beat, so the beat must not be skipped for it.
            *match state {
                _ if has_children => &mut busy.running,
                RunState::Running if run.cause != Cause::Task => &mut busy.running,
                RunState::Queued if run.cause != Cause::Task => &mut busy.queued,
                _ => &mut busy.waiting,
            } = true;
            self.effects.push(match state {
                // Two fan-outs at once would do the same items twice.
                RunState::Queued if run.parent.is_some() || fan_out.is_none_or(|id| id == run.id) => {
                    let (routine, revision) = self.revision_for(page, run.keeps_revision().then_some(run.revision));
                    Effect::Queue(Ticket { routine: routine.for_run(run.parent.is_some()), run, revision })
                }
                _ => Effect::Unqueue(run.id),
            });
        }
        Ok(busy)
    }

    /// The `kept` revision if it still reads, else the newest. The limits and the channels are always the newest's.
    fn revision_for(&self, page: &Page, kept: Option<Revision>) -> (Arc<Routine>, Revision) {
        let read = |revision| {
            let older = routine::parse(&self.db.snapshot(&page.record.name, revision).ok()?).ok()?.routine;
            let (budget, notify) = (page.routine.budget.clone(), page.routine.notify.clone());
            Some((Arc::new(Routine { budget, notify, ..older }), revision))
        };
        let older = kept.filter(|kept| *kept != page.record.revision).and_then(read);
        older.unwrap_or_else(|| (Arc::clone(&page.routine), page.record.revision))
    }

    /// With no `routine` to go by, there are no tasks to settle and nobody to tell.
    fn end(&mut self, routine: Option<&Routine>, run: &OpenRun, ending: &Ending) -> Result<()> {
        let (closed, row) = match routine {
            Some(routine) => Ops { sends: run.cause != Cause::Foreground, ..self.ops(routine) }.close(run, ending)?,
            None => {
                self.db.give_back_events(run.id)?;
                self.db.end_run(run, ending, self.at.now).and_then(|closed| Ok((closed, self.db.run(closed.row)?)))?
            }
        };
        if !matches!(run.cause, Cause::Foreground | Cause::Parent) {
            self.tell_followers(&row)?;
        }
        self.effects.extend([Effect::Unqueue(run.id), Effect::Ended(closed, Box::new(row))]);
        Ok(())
    }

    /// Like [`Self::replan`], for a change that someone asked for.
    fn conclude(&mut self, mut page: Page, left: Vec<Fate>, change: Change) -> Result<()> {
        self.replan(&mut page, left)?;
        let Record { name, revision, standing, .. } = page.record;
        self.receipt.routines.push(Changed {
            next_at: schedule::next_start(&page.routine, &standing, self.at.zone, self.at.now),
            name,
            change,
            revision,
            state: standing.phase.state(),
            reason: standing.reason,
        });
        Ok(())
    }
}
