//! The engine's transactions. Each reads the rows that it needs, applies the rules, writes the result, and lists what
//! the engine should do once that is committed. The database is the only copy of the fleet's state.

mod accept;
mod brake;
mod chat;
mod control;
#[cfg(test)]
mod day_tests;
mod events;
mod plan;
mod settle;
#[cfg(test)]
mod simulator;
mod steer;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::accept::{Finding, leave_zone, sync};
pub use self::plan::{claim, claim_parked, note_turn};
pub use self::settle::{adopt_queue, recover, settle};
use crate::daemon::command::{Command, Receipt, Runs};
use crate::daemon::ops::Ops;
use crate::model::config::Config;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::notice::{Alert, Kind};
use crate::model::routine::Routine;
use crate::model::run::Run;
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::steering::LiveWord;
use crate::model::step::Stop;
use crate::rules::lifecycle::Ticket;
use crate::rules::routine;
use crate::rules::schedule::{Situation, phases};
use crate::system::store::{Closed, Db, Record};

#[derive(Debug)]
pub enum Effect {
    Queue(Box<Ticket>),
    Unqueue(RunId),
    Wake(RoutineName, Option<Timestamp>),
    /// The checklist to watch for edits.
    Watch(RoutineName, Option<PathBuf>),
    /// With whether to poll GitHub, which a finished routine does until its last replies are posted.
    Listen(Arc<Routine>, Revision, RoutineState, bool),
    /// A pull request may be due, or may hold work back.
    Publish,
    /// Its limits hold for its runs at work too.
    Revised(Arc<Routine>),
    /// For the runs at work.
    Stop(Runs, Stop),
    Tell(RunId, LiveWord),
    Ended(Closed, Box<Run>),
    /// A routine paused or finished by its own rules.
    Turned(RoutineName, RoutineState, String),
    /// Something of it cannot be read or written. With the run whose end that was, if it was one.
    Damaged(RoutineName, Option<RunId>, String),
}

pub struct Tx<'a> {
    db: Db<'a>,
    config: &'a Config,
    at: Situation<'a>,
    /// Runs of a dead daemon whose keepers are still cleaning up. They are no overlap.
    dying: HashSet<RunId>,
    pub effects: Vec<Effect>,
    pub receipt: Receipt,
}

/// A routine being worked on.
struct Page {
    record: Record,
    routine: Arc<Routine>,
    stored: Option<Record>,
}

/// A reload is the engine's own, as it takes many transactions.
pub fn obey(tx: &mut Tx<'_>, command: Command) -> Result<()> {
    match command {
        Command::Reload => Ok(()),
        Command::Add { offers, replace, into: None } => accept::add(tx, offers, replace),
        Command::Add { offers, replace, into: Some(run) } => steer::revise(tx, run, offers, replace),
        Command::Steer(id, steer) => steer::obey(tx, id, steer),
        Command::Chat(channel, update) => chat::take_in(tx, &channel, update),
        Command::Start { name, all_tasks } => control::start(tx, &name, all_tasks),
        Command::Refresh(name) => control::refresh(tx, &name),
        Command::TakeIn(name, checklist) => tasks::take_in(tx, &name, &checklist),
        Command::MarkRead(ids) => tx.db.mark_read(ids.as_deref()),
        Command::Stop(runs) => control::stop(tx, &runs),
        Command::Say(id, word) => control::hear(tx, id, word),
        Command::Continue(id, extension) => control::reopen(tx, id, extension),
        Command::Pause(name) => control::pause(tx, &name),
        Command::Resume(name) => control::resume(tx, &name),
        Command::Remove(name) => control::remove(tx, &name),
        Command::Finish(name, reason) => events::finish(tx, &name, reason),
        Command::Retry(which) => events::retry(tx, &which),
        Command::Brake => brake::pull(tx),
        Command::Release if !tx.db.is_braked()? => Err(Fault::conflict("the brake is off already")),
        Command::Release | Command::ResumeAll => brake::resume_all(tx),
    }
}

impl<'a> Tx<'a> {
    pub fn new(db: Db<'a>, config: &'a Config, now: Timestamp, up_since: Timestamp) -> Self {
        let at = Situation { now, up_since, zone: &config.timezone };
        Self { db, config, at, dying: HashSet::new(), effects: Vec::new(), receipt: Receipt::default() }
    }

    fn ops<'b>(&self, routine: &'b Routine) -> Ops<'b>
    where
        'a: 'b,
    {
        Ops { db: self.db, config: self.config, routine, now: self.at.now, sends: true }
    }

    fn page(&self, record: Record) -> Result<Page> {
        let routine = routine::parse(&self.db.snapshot(&record.name, record.revision)?)?.routine;
        Ok(Page { stored: Some(record.clone()), record, routine: Arc::new(routine) })
    }

    fn named(&self, name: &RoutineName) -> Result<Page> {
        self.page(self.db.named(name)?)
    }

    /// A revision that no longer reads, say because its zone was withdrawn, pauses its routine and no other.
    fn page_of(&mut self, name: &RoutineName) -> Result<Option<Page>> {
        let Some(mut record) = self.db.record(name)? else { return Ok(None) };
        match self.page(record.clone()) {
            Err(fault) if fault.kind == FaultKind::BadInput => {
                if record.standing.phase == Phase::Active {
                    phases::pause(&mut record.standing, fault.to_string());
                    self.db.save_record(&record)?;
                    self.effects.push(Effect::Turned(record.name, RoutineState::Paused, fault.to_string()));
                }
                Ok(None)
            }
            page => page.map(Some),
        }
    }

    /// The `kept` revision if it still reads, else the newest. The limits and the channels are always the newest's.
    fn revision_for(&self, page: &Page, kept: Option<Revision>) -> (Arc<Routine>, Revision) {
        let read = |revision| {
            let older = routine::parse(&self.db.snapshot(&page.record.name, revision).ok()?).ok()?.routine;
            Some((Arc::new(older.brought_up_to(&page.routine)), revision))
        };
        let older = kept.filter(|kept| *kept != page.record.revision).and_then(read);
        older.unwrap_or_else(|| (Arc::clone(&page.routine), page.record.revision))
    }

    /// On an error nothing of `work` is kept, and the rest of the transaction stands.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (db, effects) = (self.db, self.effects.len());
        let (routines, runs) = (self.receipt.routines.len(), self.receipt.runs.len());
        db.attempt(|| work(self)).inspect_err(|_| {
            self.effects.truncate(effects);
            self.receipt.routines.truncate(routines);
            self.receipt.runs.truncate(runs);
        })
    }

    /// For work on one routine of many. A failure that no retry would cure marks that one as damaged, and spares the rest.
    fn apart(
        &mut self,
        name: &RoutineName,
        run: Option<RunId>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let fault = match self.attempt(work) {
            Err(fault) if !fault.may_pass => fault,
            other => return other,
        };
        self.effects.push(Effect::Damaged(name.clone(), run, fault.to_string()));
        let text = format!("Its records are damaged, so it may not run: {fault}");
        let alert = Alert { key: "damaged".to_owned(), ..Alert::new(Kind::Warning, &text) };
        // If this fails too, `status` and the log still tell.
        let _ = self.attempt(|tx| {
            let readable = tx.db.newest_snapshot(name).and_then(|it| routine::parse(&it));
            tx.ops(&readable?.routine).raise(alert)
        });
        Ok(())
    }
}
