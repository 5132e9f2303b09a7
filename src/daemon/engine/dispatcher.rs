//! Starts the runs that the queue gives seats to, and keeps hold of them until their conclusions are recorded.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::daemon::command::Runs;
use crate::daemon::ops::{Conclusion, LeftOff};
use crate::daemon::run::{self, Job, Terms};
use crate::daemon::sources::RunIntervals;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::routine::Routine;
use crate::model::run::{Ending, Outcome};
use crate::model::steering::LiveWord;
use crate::model::step::Stop;
use crate::rules::lifecycle::{Lane, OpenRun, Queue, Ticket, Turn};
use crate::rules::schedule::Situation;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::store::Store;

pub struct Dispatcher {
    store: Store,
    places: Arc<Places>,
    bell: Arc<Notify>,
    intervals: RunIntervals,
    queue: Queue,
    /// A run stays here until its conclusion is recorded.
    working: HashMap<RunId, Driven>,
    /// Each run's turn in its folder, which it keeps while it has lent its slot.
    folders: HashMap<RunId, Lock>,
    is_wanted: [watch::Sender<bool>; 3],
    tasks: JoinSet<(RunId, Return)>,
    pub unrecorded: Unrecorded,
    /// Runs at work under another process: `loopctl run`, or a dead daemon's keepers.
    pub strangers: Vec<OpenRun>,
    /// When the clock next lets a queued run start.
    pub opening: Option<Timestamp>,
    /// A queued run waits for a folder that another process holds.
    pub awaits_folder: bool,
}

/// What the next commit is to take in.
#[derive(Clone, Default)]
pub struct Unrecorded {
    pub conclusions: Vec<(RunId, Conclusion)>,
    pub turns: Vec<(RunId, Turn)>,
    /// Routines with a run that was given a seat, and did not start.
    pub withdrawn: Vec<RoutineName>,
}

impl Unrecorded {
    pub fn is_empty(&self) -> bool {
        self.conclusions.is_empty() && self.turns.is_empty() && self.withdrawn.is_empty()
    }
}

struct Driven {
    routine: RoutineName,
    parent: Option<RunId>,
    stop: watch::Sender<Option<Stop>>,
    terms: watch::Sender<Terms>,
    words: watch::Sender<Vec<LiveWord>>,
    locks: Vec<Lock>,
}

enum Return {
    Concluded(Conclusion, Vec<Lock>),
    /// It was not admitted, or its start could not be recorded for now.
    Withdrawn(Result<()>),
}

impl Dispatcher {
    pub fn new(store: Store, places: Arc<Places>, bell: Arc<Notify>, intervals: RunIntervals) -> Self {
        let (queue, working, folders, is_wanted, tasks, unrecorded, strangers) = Default::default();
        let (opening, awaits_folder) = (None, false);
        Self {
            store,
            places,
            bell,
            intervals,
            queue,
            working,
            folders,
            is_wanted,
            tasks,
            unrecorded,
            strangers,
            opening,
            awaits_folder,
        }
    }

    pub fn own(&self) -> HashSet<RunId> {
        self.working.keys().copied().collect()
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn summary(&self) -> String {
        format!("{} running, {} queued", self.working.len(), self.queue.len())
    }

    pub fn enqueue(&mut self, ticket: Ticket) {
        self.queue.insert(ticket);
    }

    pub fn unqueue(&mut self, id: RunId) {
        if self.queue.remove(id) {
            self.folders.remove(&id);
        }
    }

    /// The error is why a folder's lock could not be tried.
    pub fn dispatch(&mut self, config: &Arc<Config>, at: Situation<'_>) -> Result<()> {
        let (mut result, mut awaits_folder) = (Ok(()), false);
        let take_folder = |ticket: &Ticket| {
            let turn =
                run::take_turn(&ticket.routine, &self.places).map_err(|fault| result = Err(fault)).ok().flatten();
            awaits_folder |= turn.is_none();
            turn.map(|lock| self.folders.extend(lock.map(|lock| (ticket.run.id, lock)))).is_some()
        };
        let round = self.queue.dispatch(config.max_concurrent, at, &self.strangers, take_folder);
        (self.opening, self.awaits_folder) = (round.opening, awaits_folder);
        for (signal, is_wanted) in self.is_wanted.iter().zip(round.is_wanted) {
            signal.send_if_modified(|was| std::mem::replace(was, is_wanted) != is_wanted);
        }
        self.unrecorded.conclusions.extend(round.skips.into_iter().map(|(id, ending)| (id, ending.into())));
        self.unrecorded.turns.extend(round.turns);
        round.starts.into_iter().for_each(|ticket| self.spawn(ticket, config));
        result
    }

    fn spawn(&mut self, ticket: Ticket, config: &Arc<Config>) {
        let (id, routine, config) = (ticket.run.id, Arc::clone(&ticket.routine), Arc::clone(config));
        let (stop, signal) = watch::channel(None);
        let terms = watch::Sender::new(Terms { routine: Arc::clone(&routine), config: Arc::clone(&config) });
        let words = watch::Sender::default();
        let job = Job {
            words: words.subscribe(),
            id,
            revision: ticket.revision,
            terms: terms.subscribe(),
            is_slot_wanted: self.is_wanted[Lane::of(&routine) as usize].subscribe(),
            places: Arc::clone(&self.places),
            store: self.store.clone(),
            bell: Arc::clone(&self.bell),
            routine,
            config,
        };
        let (routine, parent) = (ticket.run.routine.clone(), ticket.run.parent);
        self.working.insert(id, Driven { routine, parent, stop, terms, words, locks: Vec::new() });
        let (intervals, turn) = (self.intervals.clone(), self.folders.get(&id).map(Lock::try_clone).transpose());
        let turn = turn.map_err(|error| Fault::io("lock", &job.routine.dir, &error));
        self.tasks.spawn(async move {
            let returned = match async { Ok::<_, Fault>((turn?, job.start().await?)) }.await {
                Ok((turn, Some(opened))) => {
                    intervals.begin(&job.routine, id);
                    let (conclusion, locks) = run::drive(&job, opened, turn, signal).await;
                    intervals.end(&job.routine.name, id);
                    Return::Concluded(conclusion, locks)
                }
                Ok((_, None)) => Return::Withdrawn(Ok(())),
                Err(fault) if fault.may_pass => Return::Withdrawn(Err(fault)),
                Err(fault) => {
                    let failure = Ending::new(Outcome::Failed, format!("it could not be started: {fault}"));
                    Return::Concluded(failure.into(), Vec::new())
                }
            };
            (id, returned)
        });
    }

    /// Waits for a run to come back. The error is why one could not be started. Safe to cancel.
    pub async fn collect(&mut self) -> Result<()> {
        let Some(Ok((id, returned))) = self.tasks.join_next().await else { return std::future::pending().await };
        match returned {
            Return::Concluded(conclusion, locks) => {
                self.working.entry(id).and_modify(|driven| driven.locks = locks);
                self.unrecorded.conclusions.push((id, conclusion));
            }
            Return::Withdrawn(result) => {
                let routine = self.let_go(id);
                self.unrecorded.withdrawn.extend(routine);
                return result;
            }
        }
        Ok(())
    }

    fn let_go(&mut self, id: RunId) -> Option<RoutineName> {
        self.queue.leave(id);
        self.folders.remove(&id);
        self.working.remove(&id).map(|driven| driven.routine)
    }

    /// For when all that was unrecorded has been committed.
    pub fn release(&mut self) {
        for (id, conclusion) in std::mem::take(&mut self.unrecorded).conclusions {
            if let Conclusion::Waits(_, LeftOff::Slot { not_before }) = conclusion {
                self.working.remove(&id);
                self.queue.lend_slot(id, not_before);
            } else {
                self.let_go(id);
            }
        }
    }

    pub fn stop(&self, runs: &Runs, why: Stop) {
        for (id, driven) in &self.working {
            if driven.parent.iter().chain([id]).any(|id| runs.includes(*id, &driven.routine)) {
                driven.stop.send_modify(|stop| *stop = stop.or(Some(why)));
            }
        }
    }

    /// For an agent that can take it in the middle of a pass.
    pub fn tell(&self, run: RunId, word: &LiveWord) {
        let is_meant = |(id, driven): &(&RunId, &Driven)| **id == run || driven.parent == Some(run);
        self.working.iter().filter(is_meant).for_each(|(_, it)| it.words.send_modify(|words| words.push(word.clone())));
    }

    /// Its limits hold from each run's next call.
    pub fn revise(&self, newest: &Routine) {
        for driven in self.working.values().filter(|driven| driven.routine == newest.name) {
            driven.terms.send_modify(|terms| terms.routine = Arc::new(terms.routine.brought_up_to(newest)));
        }
    }

    pub fn reconfigure(&self, config: &Arc<Config>) {
        self.working.values().for_each(|driven| driven.terms.send_modify(|terms| terms.config = Arc::clone(config)));
    }
}
