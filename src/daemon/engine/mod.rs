//! Owns the fleet: one loop that plans what is due, starts what is queued, records what has ended, and takes orders.

pub mod command;
mod dispatcher;
mod journal;
mod listeners;
pub mod outbox;
mod reload;
mod tx;
pub mod upkeep;
mod wakes;
mod watcher;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use self::command::{Command, Ended, Envelope, Handle, Health, Receipt, Runs};
use self::dispatcher::Dispatcher;
use self::listeners::{Listeners, RunIntervals};
use self::tx::{Effect, Tx};
use self::wakes::Wakes;
use self::watcher::Watched;
use crate::daemon::run;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::step::Stop;
use crate::rules::schedule::Situation;
use crate::system::os::clock::{self, WallTimer};
use crate::system::os::places::Places;
use crate::system::os::runtime::{Caught, Signals};
use crate::system::os::systemd;
use crate::system::store::{Flush, Store};

/// Routines planned in one commit, so that a great many falling due together do not starve the orders.
const BATCH: usize = 500;
/// How often to look at what other processes hold, while they hold anything.
const POLL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);

pub struct Engine {
    store: Store,
    places: Arc<Places>,
    folders: Vec<PathBuf>,
    config: Arc<Config>,
    up_since: Timestamp,
    health: watch::Sender<Health>,
    envelopes: mpsc::Receiver<Envelope>,
    nudges: mpsc::UnboundedReceiver<RoutineName>,
    listeners: Listeners,
    wakes: Wakes,
    dispatcher: Dispatcher,
    watched: watch::Sender<Watched>,
    ended: Ended,
    /// Tells the courier to look at the outbox.
    pub bell: Arc<Notify>,
    /// The queue in the database is the last daemon's.
    queue_is_old: bool,
    reload_due: bool,
    /// When a write last failed.
    failed_at: Option<Instant>,
}

impl Engine {
    pub fn new(
        store: Store,
        places: Arc<Places>,
        config: Config,
        folders: Vec<PathBuf>,
        listen: Option<SocketAddr>,
    ) -> (Self, Handle) {
        let (config, up_since) = (Arc::new(config), clock::now());
        let (health, watcher) = watch::channel(Health {
            config: Arc::clone(&config),
            up_since,
            listen,
            problems: Vec::new(),
            trouble: None,
        });
        let (sender, envelopes) = mpsc::channel(64);
        let (bell, intervals) = (Arc::default(), RunIntervals::default());
        let dispatcher = Dispatcher::new(store.clone(), Arc::clone(&places), Arc::clone(&bell), intervals.clone());
        let (wakes, queue_is_old, reload_due, failed_at) = (Wakes::default(), true, true, None);
        let (watched, hooked, (nudger, nudges)) =
            (watch::Sender::default(), watch::Sender::default(), mpsc::unbounded_channel());
        let ended = Ended::default();
        let handle = Handle {
            envelopes: sender,
            nudges: nudger,
            hooked: hooked.subscribe(),
            health: watcher,
            ended: Arc::clone(&ended),
        };
        let listeners = Listeners::new(store.clone(), Arc::clone(&places), handle.clone(), hooked, intervals);
        tokio::spawn(watcher::run(watched.subscribe(), handle.clone()));
        let engine = Self {
            store,
            places,
            folders,
            config,
            up_since,
            health,
            envelopes,
            nudges,
            listeners,
            wakes,
            dispatcher,
            watched,
            ended,
            bell,
            queue_is_old,
            reload_due,
            failed_at,
        };
        (engine, handle)
    }

    /// Start-up is an ordinary round with everything due.
    pub async fn start(mut self) -> Result<Self> {
        let (version, state) = (env!("CARGO_PKG_VERSION"), self.places.state.display());
        tracing::info!("loopd {version} started, with its state in {state}");
        self.wake_all().await?;
        self.round().await;
        systemd::ready();
        Ok(self)
    }

    pub async fn run(mut self, mut signals: Signals) -> Result<()> {
        let timer_failed = |error| Fault::failed(format!("the timer failed: {error}"));
        let timer = WallTimer::new().map_err(timer_failed)?;
        let watchdog = systemd::watchdog_period();
        let mut next_ping = Instant::now();
        loop {
            if let Some(period) = watchdog.filter(|_| Instant::now() >= next_ping) {
                systemd::alive(&self.dispatcher.summary());
                next_ping = Instant::now() + period;
            }
            let wake = [self.wakes.earliest(), self.dispatcher.opening]
                .into_iter()
                .flatten()
                .min()
                .filter(|_| !self.is_resting());
            let look_again = [self.look_again(), watchdog.map(|_| next_ping)].into_iter().flatten().min();
            tokio::select! {
                woken = timer.wait(wake) => woken.map_err(timer_failed)?,
                () = sleep_until(look_again.unwrap_or_else(Instant::now)), if look_again.is_some() => {}
                returned = self.dispatcher.collect() => returned.unwrap_or_else(|fault| self.failed(&fault)),
                Some((command, reply)) = self.envelopes.recv() => {
                    // What is due now belongs to the state before the order.
                    self.round().await;
                    let _ = reply.send(self.obey(command).await);
                }
                Some(name) = self.nudges.recv() => {
                    let others = std::iter::from_fn(|| self.nudges.try_recv().ok());
                    others.chain([name]).for_each(|name| self.wakes.set(name, Some(Timestamp::UNIX_EPOCH)));
                }
                caught = signals.next() => match caught {
                    Caught::Hangup => self.hang_up().await,
                    Caught::Quit => break,
                },
            }
            self.round().await;
        }
        self.shut_down(signals).await;
        Ok(())
    }

    fn look_again(&self) -> Option<Instant> {
        if !self.dispatcher.concluded.is_empty() && !self.is_resting() {
            return Some(Instant::now());
        }
        let polls = self.failed_at.is_some() || self.dispatcher.awaits_folder || !self.dispatcher.strangers.is_empty();
        polls.then(|| Instant::now() + POLL)
    }

    fn is_resting(&self) -> bool {
        self.failed_at.is_some_and(|at| at.elapsed() < RETRY)
    }

    /// Records, plans and dispatches. Whatever fails stays pending, and is tried again.
    async fn round(&mut self) {
        if self.is_resting() {
            return;
        }
        match self.advance().await {
            Err(fault) => self.failed(&fault),
            // Not at the first success: a run that is just starting may yet fail to write.
            Ok(()) if self.failed_at.take_if(|at| at.elapsed() > 2 * RETRY).is_some() => {
                tracing::info!("runs can be recorded again");
                self.health.send_modify(|health| health.trouble = None);
            }
            Ok(()) => {}
        }
    }

    async fn advance(&mut self) -> Result<()> {
        if self.queue_is_old {
            self.transact(|tx| tx.review_queue()).await?;
            self.queue_is_old = false;
        }
        if self.reload_due {
            self.reload().await?;
        }
        let due: Vec<_> = self.wakes.due(clock::now()).take(BATCH).cloned().collect();
        if !due.is_empty() || !self.dispatcher.concluded.is_empty() || !self.dispatcher.strangers.is_empty() {
            // A claim alone starts nothing. If a power cut undoes it, it is made again.
            let flush = if self.dispatcher.concluded.is_empty() { Flush::Later } else { Flush::Now };
            self.transact_with(flush, move |tx| due.iter().try_for_each(|name| tx.claim(name))).await?;
        }
        self.dispatcher.dispatch(
            &self.config,
            Situation { now: clock::now(), up_since: self.up_since, zone: &self.config.timezone },
        )
    }

    fn failed(&mut self, fault: &Fault) {
        if self.failed_at.replace(Instant::now()).is_none() {
            tracing::error!("nothing starts until it can be recorded: {fault}");
        }
        self.health.send_modify(|health| health.trouble = Some(fault.to_string()));
    }

    async fn obey(&mut self, command: Command) -> Result<Receipt> {
        // Runs are told first, so that they can be stopped even when the disk is full.
        match &command {
            Command::Stop(runs) => self.dispatcher.stop(runs, Stop::Asked),
            Command::Remove(name) => self.dispatcher.stop(&Runs::Of(name.clone()), Stop::Removed),
            Command::Brake => self.dispatcher.stop(&Runs::All, Stop::Brake),
            _ => {}
        }
        match command {
            Command::Reload => self.reload().await,
            Command::Add { offers, replace } => self.transact(move |tx| tx.add(offers, replace)).await,
            Command::Start { name, all_tasks } => self.transact(move |tx| tx.start(&name, all_tasks)).await,
            Command::Refresh(name) => {
                let runs = Runs::Of(name.clone());
                self.transact(move |tx| tx.refresh(&name)).await.inspect(|_| self.dispatcher.stop(&runs, Stop::Refresh))
            }
            Command::TakeIn(name, checklist) => self.transact(move |tx| tx.take_in(&name, &checklist)).await,
            Command::MarkRead(ids) => {
                self.store.write(move |db| db.mark_read(ids.as_deref()).map(|()| Receipt::default())).await
            }
            Command::Stop(runs) => self.transact(move |tx| tx.stop(&runs)).await,
            Command::Say(id, word) => self.transact(move |tx| tx.hear(id, word)).await,
            Command::Continue(id, extension) => self.transact(move |tx| tx.reopen(id, extension)).await,
            Command::Pause(name) => self.transact(move |tx| tx.pause(&name)).await,
            Command::Resume(name) => self.transact(move |tx| tx.resume(&name)).await,
            Command::Remove(name) => self.transact(move |tx| tx.remove(&name)).await,
            Command::Finish(name, reason) => self.transact(move |tx| tx.finish(&name, reason)).await,
            Command::Retry(which) => self.transact(move |tx| tx.retry(&which)).await,
            Command::Brake => self.transact(|tx| tx.brake()).await,
            Command::ResumeAll => self.transact(|tx| tx.resume_all()).await,
        }
    }

    async fn transact(&mut self, work: impl FnOnce(&mut Tx<'_>) -> Result<()> + Send + 'static) -> Result<Receipt> {
        self.transact_with(Flush::Now, work).await
    }

    /// One commit: recovers dead runs, records concluded ones, and does `work`. Only then is any of it acted on.
    async fn transact_with(
        &mut self,
        flush: Flush,
        work: impl FnOnce(&mut Tx<'_>) -> Result<()> + Send + 'static,
    ) -> Result<Receipt> {
        let (config, places, up_since) = (Arc::clone(&self.config), Arc::clone(&self.places), self.up_since);
        let (own, concluded) = (self.dispatcher.own(), self.dispatcher.concluded.clone());
        let commit = self.store.write_with(flush, move |db| {
            let mut tx = Tx::new(db, &config, clock::now(), up_since);
            let strangers = tx.recover(|id| own.contains(&id), |id| run::bury(&places, id))?;
            concluded.iter().try_for_each(|(id, conclusion)| tx.settle(*id, conclusion))?;
            work(&mut tx)?;
            Ok((strangers, tx.effects, tx.receipt))
        });
        let (strangers, effects, receipt) = commit.await?;
        self.dispatcher.strangers = strangers;
        self.dispatcher.release();
        if !self.config.channels.is_empty() {
            self.bell.notify_one();
        }
        journal::changes(&receipt);
        for effect in effects {
            match effect {
                Effect::Queue(ticket) => drop(self.dispatcher.queue.insert(ticket.run.id, ticket)),
                Effect::Unqueue(id) => drop(self.dispatcher.queue.remove(&id)),
                Effect::Wake(name, wake) => self.wakes.set(name, wake),
                Effect::Watch(name, file) => self.watched.send_modify(|watched| match file {
                    Some(file) => drop(watched.insert(name, file)),
                    None => drop(watched.remove(&name)),
                }),
                Effect::Listen(routine, revision, state, polls) => self.listeners.set(&routine, revision, state, polls),
                Effect::Turned(name, state, reason) => journal::turned(&name, state, &reason),
                Effect::Ended(closed, row) => {
                    run::fold_transcript(&self.places, closed);
                    journal::ended(closed, &row);
                    if let Some((mut ended, outcome)) = self.ended.lock().ok().zip(row.outcome) {
                        *ended.entry((row.routine.clone(), outcome)).or_default() += 1;
                    }
                    if row.branch.is_some() {
                        tokio::spawn(upkeep::sweep_worktrees(self.store.clone(), Arc::clone(&self.places)));
                    }
                }
            }
        }
        Ok(receipt)
    }

    async fn wake_all(&mut self) -> Result<()> {
        let records = self.store.read(|db| db.records()).await?;
        records.into_iter().for_each(|record| self.wakes.set(record.name, Some(Timestamp::UNIX_EPOCH)));
        Ok(())
    }

    /// What cannot be recorded in time is found by the next daemon, as after a crash.
    async fn shut_down(mut self, mut signals: Signals) {
        systemd::stopping();
        tracing::info!("stopping, with {}", self.dispatcher.summary());
        self.envelopes.close();
        while self.envelopes.try_recv().is_ok() {}
        self.dispatcher.stop(&Runs::All, Stop::Shutdown);
        let limit = Instant::now() + SHUTDOWN_LIMIT;
        while self.dispatcher.has_tasks() {
            tokio::select! {
                _ = self.dispatcher.collect() => {}
                () = sleep_until(limit) => break,
                caught = signals.next() => if caught == Caught::Quit { break },
            }
        }
        if let Err(fault) = self.transact(|_| Ok(())).await {
            tracing::error!("the last runs could not be recorded: {fault}");
        }
    }
}
