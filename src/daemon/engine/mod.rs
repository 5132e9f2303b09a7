//! Owns the fleet: one loop that plans what is due, starts what is queued, records what has ended, and takes commands.

mod damage;
mod dispatcher;
mod journal;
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

use self::damage::Damage;
use self::dispatcher::Dispatcher;
use self::reload::{Asker, Reading, Reloads};
use self::tx::{Effect, Tx};
use self::wakes::Wakes;
use self::watcher::Watched;
use crate::daemon::command::{Change, Command, Ended, Envelope, Handle, Health, Receipt, Runs};
use crate::daemon::run;
use crate::daemon::sources::{Listeners, RunIntervals};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::step::Stop;
use crate::rules::schedule::Situation;
use crate::system::os::clock::{self, WallTimer};
use crate::system::os::places::Places;
use crate::system::os::runtime::{Caught, Signals};
use crate::system::os::systemd;
use crate::system::store::{Db, Flush, Store};

/// Routines planned in one commit, so that a great many falling due together do not starve the commands.
const BATCH: usize = 500;
/// How often to look at what other processes hold, while they hold anything.
const POLL: Duration = Duration::from_millis(250);
/// Files of a reload in one commit. Nothing waits for those of the first.
const RELOAD_BATCH: usize = 100;
const FIRST_RELOAD_BATCH: usize = 5000;
const RETRY: Duration = Duration::from_secs(1);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);

pub struct Engine {
    store: Store,
    places: Arc<Places>,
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
    /// Rung when something may have been posted to the outbox.
    pub bell: Arc<Notify>,
    /// Rung when there may be something to do about pull requests.
    pub publisher: Arc<Notify>,
    /// The queue in the database is the last daemon's.
    queue_is_old: bool,
    reloads: Reloads,
    damage: Damage,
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
            damaged: Default::default(),
        });
        let (sender, envelopes) = mpsc::channel(64);
        let (bell, intervals) = (Arc::default(), RunIntervals::default());
        let dispatcher = Dispatcher::new(store.clone(), Arc::clone(&places), Arc::clone(&bell), intervals.clone());
        let (wakes, queue_is_old, failed_at) = (Wakes::default(), true, None);
        let (reloads, damage) = (Reloads::new(Arc::clone(&places), folders), Damage::default());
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
            publisher: Arc::default(),
            queue_is_old,
            reloads,
            damage,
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
            let may_reload = !self.is_resting() && !self.reloads.is_first();
            tokio::select! {
                            woken = timer.wait(wake) => woken.map_err(timer_failed)?,
                            () = sleep_until(look_again.unwrap_or_else(Instant::now)), if look_again.is_some() => {}
                            returned = self.dispatcher.collect() => returned.unwrap_or_else(|fault| self.failed(&fault)),
                            Some((command, reply)) = self.envelopes.recv() => {
                                // What is due now belongs to the state before the command.
                                self.round().await;
                                match command {
                                    Command::Reload => self.reloads.ask(Asker::Client(reply)),
                                    command => drop(reply.send(self.obey(command).await)),
                                }
                            }
                            ready = self.reloads.ready(&self.config), if may_reload => {
                                let _ = self.reload_some(ready).await.inspect_err(|fault| self.failed(fault));
                            }
                            Some(name) = self.nudges.recv() => {
                                let others = std::iter::from_fn(|| self.nudges.try_recv().ok());
                                others.chain([name]).for_each(|name| self.wakes.set(name, Some(Timestamp::UNIX_EPOCH)));
                            }
                            caught = signals.next() => match caught {
                                Caught::Hangup => {
            systemd::reloading();
            tracing::info!("reloading");
            self.reloads.ask(Asker::Signal);
            }
                                Caught::Quit => break,
                            },
                        }
            self.round().await;
        }
        self.shut_down(signals).await;
        Ok(())
    }

    fn look_again(&self) -> Option<Instant> {
        if !self.dispatcher.unrecorded.is_empty() && !self.is_resting() {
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
            self.transact(tx::adopt_queue).await?;
            self.queue_is_old = false;
        }
        while self.reloads.is_first() {
            let ready = self.reloads.ready(&self.config).await;
            self.reload_some(ready).await?;
        }
        let due: Vec<_> = self.wakes.due(clock::now()).take(BATCH).cloned().collect();
        if !due.is_empty() || !self.dispatcher.unrecorded.is_empty() || !self.dispatcher.strangers.is_empty() {
            // A claim alone starts nothing. If a power cut undoes it, it is made again.
            let flush = if self.dispatcher.unrecorded.conclusions.is_empty() { Flush::Later } else { Flush::Now };
            self.transact_with(flush, move |tx| due.iter().try_for_each(|name| tx::claim(tx, name))).await?;
        }
        self.dispatcher.dispatch(
            &self.config,
            Situation { now: clock::now(), up_since: self.up_since, zone: &self.config.timezone },
        )
    }

    /// Takes in the next part of a reload.
    async fn reload_some(&mut self, ready: Result<()>) -> Result<()> {
        let result = async {
            ready?;
            self.apply_reading().await
        }
        .await;
        result.inspect_err(|fault| self.reloads.fail(fault))
    }

    async fn apply_reading(&mut self) -> Result<()> {
        let most = if self.reloads.is_first() { FIRST_RELOAD_BATCH } else { RELOAD_BATCH };
        let Some(reading) = self.reloads.reading() else { return Ok(()) };
        if let Some(config) = reading.config.take() {
            return self.configure(config).await;
        }
        let batch: Vec<_> = reading.findings.drain(..most.min(reading.findings.len())).collect();
        let is_last = reading.findings.is_empty();
        let taken =
            self.transact_with(if is_last { Flush::Now } else { Flush::Later }, |tx| tx::sync(tx, batch)).await?;
        if let Some(Reading { receipt, .. }) = self.reloads.reading() {
            receipt.routines.extend(taken.routines);
            receipt.problems.extend(taken.problems);
        }
        if let Some(receipt) = self.reloads.reading().map(|it| &it.receipt).filter(|_| is_last) {
            let problems: Vec<_> = receipt.problems.iter().map(Fault::to_string).collect();
            problems.iter().for_each(|problem| tracing::error!("{problem}"));
            self.health.send_modify(|health| health.problems = problems);
            self.reloads.finish();
        }
        Ok(())
    }

    async fn configure(&mut self, config: Arc<Config>) -> Result<()> {
        if config.timezone != self.config.timezone {
            self.transact(tx::leave_zone).await?;
            self.wake_all().await?;
        }
        // Its owner may have mended them.
        self.damage.forget().for_each(|name| self.wakes.set(name, Some(Timestamp::UNIX_EPOCH)));
        self.dispatcher.reconfigure(&config);
        let is_new = std::mem::replace(&mut self.config, Arc::clone(&config)) != config;
        self.health.send_modify(|health| (health.config, health.damaged) = (config, Default::default()));
        if is_new { self.transact(|tx| tx::claim_parked(tx, None)).await.map(drop) } else { Ok(()) }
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
        let refreshed = if let Command::Refresh(name) = &command { Some(Runs::Of(name.clone())) } else { None };
        let receipt = self.transact(move |tx| tx::obey(tx, command)).await?;
        refreshed.iter().for_each(|runs| self.dispatcher.stop(runs, Stop::Refresh));
        Ok(receipt)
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
        let (mut own, unrecorded) = (self.dispatcher.own(), self.dispatcher.unrecorded.clone());
        own.extend(self.damage.stuck_runs());
        let commit = self.store.write_with(flush, move |db| {
            let mut tx = Tx::new(db, &config, clock::now(), up_since);
            let strangers = tx::recover(&mut tx, |id| own.contains(&id), |id| run::bury(&places, id))?;
            unrecorded.conclusions.iter().try_for_each(|(id, conclusion)| tx::settle(&mut tx, *id, conclusion))?;
            unrecorded.turns.iter().try_for_each(|(id, turn)| tx::note_turn(&mut tx, *id, *turn))?;
            unrecorded.withdrawn.iter().try_for_each(|name| tx::claim(&mut tx, name))?;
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
        let removed = receipt.routines.iter().filter(|changed| changed.change == Change::Removed);
        effects.into_iter().for_each(|effect| self.apply(effect));
        removed.for_each(|changed| self.damage.forget_routine(&changed.name));
        if let Some(damaged) = self.damage.news() {
            self.health.send_modify(|health| health.damaged = damaged);
        }
        Ok(receipt)
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Queue(ticket) if self.damage.stuck_runs().any(|id| id == ticket.run.id) => {}
            Effect::Queue(ticket) => self.dispatcher.enqueue(*ticket),
            Effect::Unqueue(id) => self.dispatcher.unqueue(id),
            Effect::Wake(name, wake) => {
                self.damage.note_planned(&name);
                self.wakes.set(name, wake);
            }
            Effect::Watch(name, file) => {
                self.watched.send_if_modified(|watched| match file {
                    Some(file) => watched.insert(name, file.clone()) != Some(file),
                    None => watched.remove(&name).is_some(),
                });
            }
            Effect::Listen(routine, revision, state, polls) => self.listeners.set(&routine, revision, state, polls),
            Effect::Publish => self.publisher.notify_one(),
            Effect::Revised(routine) => self.dispatcher.revise(&routine),
            Effect::Stop(runs, stop) => self.dispatcher.stop(&runs, stop),
            Effect::Tell(run, word) => self.dispatcher.tell(run, &word),
            Effect::Turned(name, state, reason) => journal::turned(&name, state, &reason),
            Effect::Damaged(name, run, why) => {
                run.into_iter().for_each(|id| self.dispatcher.unqueue(id));
                self.wakes.set(name.clone(), Some(damage::RETRY.after(clock::now())));
                self.damage.note(name, run, why);
            }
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

    async fn wake_all(&mut self) -> Result<()> {
        let names = self.store.read(|db| db.names()).await?;
        names.into_iter().for_each(|name| self.wakes.set(name, Some(Timestamp::UNIX_EPOCH)));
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

/// Obeys a command with no daemon. The next one plans every routine, so nothing is left to do after the commit.
pub fn obey_alone(db: Db<'_>, config: &Config, command: Command) -> Result<Receipt> {
    let mut tx = Tx::new(db, config, clock::now(), clock::now());
    tx::obey(&mut tx, command).map(|()| tx.receipt)
}
