//! The queue, and the runs at work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::command::Runs;
use super::listeners::RunIntervals;
use super::tx::Ticket;
use crate::daemon::run::{self, Conclusion, Job};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::run::{Cause, Ending, Skip};
use crate::model::step::Stop;
use crate::rules::schedule::{Situation, Start, at_start};
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::store::{OpenRun, Store};

pub struct Dispatcher {
    store: Store,
    places: Arc<Places>,
    bell: Arc<Notify>,
    intervals: RunIntervals,
    /// Ids rise with time, so this is oldest first.
    pub queue: BTreeMap<RunId, Ticket>,
    /// A run stays here until its conclusion is recorded.
    working: HashMap<RunId, Hand>,
    tasks: JoinSet<(RunId, Return)>,
    pub concluded: Vec<(RunId, Conclusion)>,
    /// Runs at work under another process: `loopctl run`, or a dead daemon's keepers.
    pub strangers: Vec<OpenRun>,
    /// When the active hours next let a queued run start.
    pub opening: Option<Timestamp>,
    /// A queued run waits for a folder that another process holds.
    pub awaits_folder: bool,
}

struct Hand {
    routine: RoutineName,
    parent: Option<RunId>,
    is_here: bool,
    turn_in: Option<PathBuf>,
    stop: watch::Sender<Option<Stop>>,
    locks: Vec<Lock>,
}

enum Return {
    Concluded(Conclusion, Vec<Lock>),
    /// It had left the queue already.
    Withdrawn,
    Postponed(Ticket, Fault),
}

impl Dispatcher {
    pub fn new(store: Store, places: Arc<Places>, bell: Arc<Notify>, intervals: RunIntervals) -> Self {
        Self {
            store,
            places,
            bell,
            intervals,
            queue: BTreeMap::new(),
            working: HashMap::new(),
            tasks: JoinSet::new(),
            concluded: Vec::new(),
            strangers: Vec::new(),
            opening: None,
            awaits_folder: false,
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

    /// Starts the oldest runs that can start. One that waits for its routine, its folder or its hours holds no slot.
    pub fn dispatch(&mut self, config: &Arc<Config>, at: Situation<'_>) -> Result<()> {
        (self.opening, self.awaits_folder) = (None, false);
        let mut after = RunId(i64::MIN);
        // A pool's workers have limits of their own.
        let mut here = self.working.values().filter(|hand| hand.is_here).count();
        while (here < config.max_concurrent || config.temporal.is_some())
            && let Some((&id, ticket)) = self.queue.range(RunId(after.0 + 1)..).next()
        {
            after = id;
            let (routine, run) = (&ticket.routine, &ticket.run);
            let is_here = routine.pool.is_none();
            if is_here && here >= config.max_concurrent {
                continue;
            }
            let turn = routine.turn();
            let waits = |hand: &Hand| {
                (hand.routine == run.routine && (run.parent.is_none() || hand.parent != run.parent))
                    || (turn.is_some() && hand.turn_in == turn)
            };
            // A commit that comes before a run's own start queues it again.
            if self.working.contains_key(&id)
                || self.working.values().any(waits)
                || self.strangers.iter().any(|other| other.routine == run.routine)
            {
                continue;
            }
            let start = match run.cause {
                _ if run.worked || run.by_hand || run.is_away => Start::Now,
                Cause::Schedule | Cause::Task => at_start(routine, at),
                Cause::Event => match routine.schedule.active_hours.opening(at.now, config.zone_of(routine)) {
                    opening if opening > at.now => Start::At(opening),
                    _ => Start::Now,
                },
                Cause::Manual | Cause::Foreground | Cause::Parent => Start::Now,
            };
            match start {
                Start::At(opening) => self.opening = Some(self.opening.map_or(opening, |other| other.min(opening))),
                Start::Never(reason) => {
                    self.queue.remove(&id);
                    self.concluded.push((id, Ending::skipped(Skip::InactiveHours, reason).into()));
                }
                Start::Now => match run::take_turn(routine, &self.places)? {
                    Some(turn) => {
                        self.spawn(id, turn, config);
                        here += usize::from(is_here);
                    }
                    None => self.awaits_folder = true,
                },
            }
        }
        Ok(())
    }

    fn spawn(&mut self, id: RunId, turn: Option<Lock>, config: &Arc<Config>) {
        let Some(ticket) = self.queue.remove(&id) else { return };
        let (stop, signal) = watch::channel(None);
        let routine = Arc::clone(&ticket.routine);
        let (parent, is_here, turn_in) = (ticket.run.parent, routine.pool.is_none(), routine.turn());
        self.working
            .insert(id, Hand { routine: routine.name.clone(), parent, is_here, turn_in, stop, locks: Vec::new() });
        let (config, places, store) = (Arc::clone(config), Arc::clone(&self.places), self.store.clone());
        let job = Job { id, routine, revision: ticket.revision, config, places, store, bell: Arc::clone(&self.bell) };
        let intervals = self.intervals.clone();
        self.tasks.spawn(async move {
            let opener = job.clone();
            let returned = match job.store.write_with(job.flush_at_open(), move |db| opener.open(db)).await {
                Ok(Some(opened)) => {
                    intervals.begin(&job.routine, id);
                    let (conclusion, locks) = run::drive(&job, opened, turn, signal).await;
                    intervals.end(&job.routine.name, id);
                    Return::Concluded(conclusion, locks)
                }
                Ok(None) => Return::Withdrawn,
                Err(fault) => Return::Postponed(ticket, fault),
            };
            (id, returned)
        });
    }

    /// Waits for a run to come back. The error is why one could not be started. Safe to cancel.
    pub async fn collect(&mut self) -> Result<()> {
        let Some(Ok((id, returned))) = self.tasks.join_next().await else { return std::future::pending().await };
        match returned {
            Return::Concluded(conclusion, locks) => {
                self.working.entry(id).and_modify(|hand| hand.locks = locks);
                self.concluded.push((id, conclusion));
            }
            Return::Withdrawn => drop(self.working.remove(&id)),
            Return::Postponed(ticket, fault) => {
                self.working.remove(&id);
                self.queue.entry(id).or_insert(ticket);
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Lets go of the runs whose conclusions are now recorded.
    pub fn release(&mut self) {
        for (id, _) in self.concluded.drain(..) {
            self.working.remove(&id);
        }
    }

    pub fn stop(&self, runs: &Runs, why: Stop) {
        for (_, hand) in self
            .working
            .iter()
            .filter(|(id, hand)| hand.parent.iter().chain([*id]).any(|id| runs.includes(*id, &hand.routine)))
        {
            hand.stop.send_modify(|stop| *stop = stop.or(Some(why)));
        }
    }
}
