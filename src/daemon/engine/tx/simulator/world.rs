//! The engine's loop, and an owner who gives it commands.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::drivers::{self, Driver};
use super::promises::Witness;
use super::{Act, LIMITS, ROUTINES, steering};
use crate::daemon::command::{Change, Command, Offer, Receipt, Runs};
use crate::daemon::engine::tx::{self, Effect, Tx};
use crate::daemon::engine::wakes::Wakes;
use crate::daemon::ops::{Conclusion, LeftOff, admission};
use crate::model::chat::Answering;
use crate::model::config::Config;
use crate::model::event::Arrival;
use crate::model::fault::{FaultKind, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::notice::{Channel, ChannelKind};
use crate::model::period::Period;
use crate::model::run::RunState;
use crate::model::step::Stop;
use crate::model::story::{Extension, Word};
use crate::rules::lifecycle::{OpenRun, Queue, Ticket, Turn};
use crate::rules::routine::tests::{routine, snapshot};
use crate::rules::schedule::Situation;
use crate::system::store::Db;

pub struct World<'a> {
    pub db: Db<'a>,
    pub config: Config,
    pub now: Timestamp,
    up_since: Timestamp,
    pub wakes: Wakes,
    pub queue: Queue,
    pub is_wanted: [bool; 3],
    pub drivers: BTreeMap<RunId, Driver>,
    pub conclusions: Vec<(RunId, Conclusion)>,
    turns: Vec<(RunId, Turn)>,
    pub is_gate_open: bool,
    pub witness: Witness,
}

pub fn name(routine: usize) -> RoutineName {
    ROUTINES[routine].0.parse().unwrap()
}

pub fn offer(routine_at: usize, limit: u64) -> Offer {
    let text = format!("name = '{}'\n{}", name(routine_at), ROUTINES[routine_at].1.replace("{}", &limit.to_string()));
    Offer { snapshot: snapshot(&text), routine: routine(&text) }
}

pub fn pick<T: Copy>(all: &[T], place: usize) -> Option<T> {
    all.get(place % all.len().max(1)).copied()
}

impl<'a> World<'a> {
    pub fn new(db: Db<'a>, slots: usize) -> Self {
        let answers = Some(Answering { users: Vec::new(), reply_to: None, app_token_env: None });
        let channels =
            [(steering::CHANNEL.to_owned(), Channel { answers, ..Channel::of(ChannelKind::Telegram) })].into();
        let (now, config) = (
            "2027-01-04T20:00:00Z".parse().unwrap(),
            Config { max_concurrent: slots, channels, ..Config::new(TimeZone::UTC) },
        );
        let (wakes, queue, is_wanted, drivers, conclusions, turns, witness) = Default::default();
        Self {
            db,
            config,
            now,
            up_since: now,
            wakes,
            queue,
            is_wanted,
            drivers,
            conclusions,
            turns,
            is_gate_open: true,
            witness,
        }
    }

    pub fn open_runs(&self) -> Vec<OpenRun> {
        [RunState::Running, RunState::Queued, RunState::Waiting]
            .into_iter()
            .flat_map(|it| self.db.open_runs_in(it).unwrap())
            .collect()
    }

    pub fn play(&mut self, act: Act) {
        let open = |is: fn(&OpenRun) -> bool, place| {
            pick(&self.open_runs().into_iter().filter(is).map(|it| it.id).collect::<Vec<_>>(), place)
        };
        let asks = |run: &OpenRun| run.state.awaits().is_some();
        let command = match act {
            Act::Start(routine) => Some(Command::Start { name: name(routine), all_tasks: false }),
            Act::Stop(run) => open(|_| true, run).map(|id| Command::Stop(Runs::One(id))),
            Act::Pause(routine) => Some(Command::Pause(name(routine))),
            Act::Resume(routine) => Some(Command::Resume(name(routine))),
            Act::Refresh(routine) => Some(Command::Refresh(name(routine))),
            Act::Remove(routine) => Some(Command::Remove(name(routine))),
            Act::Answer(run) => open(asks, run).map(|id| Command::Say(id, Word::Reply("so".to_owned()))),
            Act::Reject(run) => open(asks, run).map(|id| Command::Say(id, Word::Reject(None))),
            Act::Continue(run) => {
                pick(&self.witness.limited, run).map(|id| Command::Continue(id, Extension::default()))
            }
            Act::Brake => Some(Command::Brake),
            Act::Release => Some(Command::ResumeAll),
            _ => None,
        };
        match act {
            Act::Work(run, reply) => pick(&self.drivers.keys().copied().collect::<Vec<_>>(), run)
                .into_iter()
                .for_each(|id| drivers::end_pass(self, id, reply)),
            Act::Minutes(minutes) => self.live_until(Period::minutes(minutes).after(self.now)),
            Act::Midnight => {
                self.live_until(Timestamp::from_second((self.now.as_second() / 86_400 + 1) * 86_400).unwrap())
            }
            Act::Gate(is_open) => self.is_gate_open = is_open,
            Act::Webhook => self.take_webhook(),
            Act::Add(routine, limit) => self.add(routine, LIMITS[limit]),
            Act::Restart { is_crash, is_braked_meanwhile } => self.restart(is_crash, is_braked_meanwhile),
            Act::Prune => {
                let cutoff = Period::TICK.after(self.now);
                self.db.delete_runs(&self.db.runs_ended_before(cutoff, 500).unwrap(), cutoff).unwrap();
            }
            _ if let Some(command) = command => drop(self.command(command)),
            _ => steering::play(self, act),
        }
        self.rounds();
    }

    fn add(&mut self, index: usize, limit: u64) {
        let (offers, before) = (vec![offer(index, limit)], self.db.newest_run());
        let change = self.command(Command::Add { offers, replace: false, into: None }).unwrap().routines[0].change;
        let starts_nothing = change != Change::Restarted && (!matches!(index, 1 | 2) || self.db.newest_run() == before);
        assert!(change == Change::Added || starts_nothing, "an edit of limits alone has started a run");
        self.witness.limits.insert(name(index), limit);
    }

    fn take_webhook(&mut self) {
        let hook = name(3);
        for source in self.db.sources(&hook).unwrap() {
            self.witness
                .events
                .extend(self.db.add_event(&hook, &source.source, &Arrival::default(), self.now).unwrap());
            self.wakes.set(hook.clone(), Some(self.now));
        }
    }

    /// As the engine does it.
    pub fn command(&mut self, command: Command) -> Result<Receipt> {
        match &command {
            Command::Stop(runs) => drivers::stop(self, runs, Stop::Asked),
            Command::Remove(name) => drivers::stop(self, &Runs::Of(name.clone()), Stop::Removed),
            Command::Brake => drivers::stop(self, &Runs::All, Stop::Brake),
            _ => {}
        }
        self.witness.hears(&command);
        let receipt = self.transact(|tx| tx::obey(tx, command.clone()));
        assert!(receipt.as_ref().err().is_none_or(|fault| fault.kind != FaultKind::Failed), "{receipt:?}");
        if let (Command::Refresh(name), Ok(_)) = (command, &receipt) {
            drivers::stop(self, &Runs::Of(name), Stop::Refresh);
        }
        receipt
    }

    fn restart(&mut self, is_crash: bool, is_braked_meanwhile: bool) {
        if !is_crash {
            drivers::stop(self, &Runs::All, Stop::Shutdown);
            self.transact(|_| Ok(())).unwrap();
        }
        self.now = Period::minutes(1).after(self.now);
        if is_braked_meanwhile {
            self.witness.hears(&Command::Brake);
            tx::obey(&mut Tx::new(self.db, &self.config, self.now, self.now), Command::Brake).unwrap();
        }
        (self.wakes, self.queue, self.drivers, self.conclusions, self.turns) = Default::default();
        self.up_since = self.now;
        self.db.names().unwrap().into_iter().for_each(|name| self.wakes.set(name, Some(self.now)));
        self.transact(tx::adopt_queue).unwrap();
    }

    pub fn live_until(&mut self, end: Timestamp) {
        while let Some(next) = self.wakes.earliest().filter(|next| *next < end) {
            self.now = self.now.max(next);
            self.rounds();
        }
        self.now = end;
    }

    fn transact(&mut self, work: impl FnOnce(&mut Tx<'_>) -> Result<()>) -> Result<Receipt> {
        let mut tx = Tx::new(self.db, &self.config, self.now, self.up_since);
        let is_own = |id| self.drivers.contains_key(&id) || self.conclusions.iter().any(|(own, _)| *own == id);
        self.db.attempt(|| {
            tx::recover(&mut tx, is_own, |_| true)?;
            self.conclusions.iter().try_for_each(|(id, conclusion)| tx::settle(&mut tx, *id, conclusion))?;
            self.turns.iter().try_for_each(|(id, turn)| tx::note_turn(&mut tx, *id, *turn))?;
            work(&mut tx)
        })?;
        let Tx { effects, receipt, .. } = tx;
        self.turns.clear();
        for (id, conclusion) in self.conclusions.drain(..) {
            match conclusion {
                Conclusion::Waits(_, LeftOff::Slot { not_before }) => self.queue.lend_slot(id, not_before),
                _ => self.queue.leave(id),
            }
        }
        for effect in effects {
            match effect {
                Effect::Queue(ticket) => self.queue.insert(*ticket),
                Effect::Unqueue(id) => drop(self.queue.remove(id)),
                Effect::Wake(name, wake) => self.wakes.set(name, wake),
                Effect::Revised(newest) => self.drivers.values_mut().for_each(|driver| driver.revise(&newest)),
                Effect::Ended(_, run) => self.witness.sees_end(&run),
                Effect::Damaged(name, _, why) => panic!("{name} is damaged: {why}"),
                Effect::Stop(runs, stop) => drivers::stop(self, &runs, stop),
                Effect::Publish | Effect::Tell(..) | Effect::Watch(..) | Effect::Listen(..) | Effect::Turned(..) => {}
            }
        }
        Ok(receipt)
    }

    /// Until nothing more happens at this moment.
    pub fn rounds(&mut self) {
        for _ in 0..100 {
            let due: Vec<_> = self.wakes.due(self.now).cloned().collect();
            let is_still = due.is_empty() && self.conclusions.is_empty() && self.turns.is_empty();
            if !is_still {
                self.transact(|tx| due.iter().try_for_each(|name| tx::claim(tx, name))).unwrap();
            }
            let at = Situation { now: self.now, up_since: self.up_since, zone: &self.config.timezone };
            let round = self.queue.dispatch(self.config.max_concurrent, at, &[], |_| true);
            if is_still && round.starts.is_empty() && round.turns.is_empty() {
                return self.is_wanted = round.is_wanted;
            }
            (self.is_wanted, self.turns) = (round.is_wanted, round.turns);
            round.starts.into_iter().for_each(|ticket| self.start(ticket));
        }
        panic!("the engine spins");
    }

    fn start(&mut self, Ticket { run, routine, revision }: Ticket) {
        assert!(admission::may_start(self.db, run.id).unwrap(), "run {} was in the queue, and may not start", run.id);
        assert!(self.db.start_run(run.id, revision, routine.is_taken_up(), self.now).unwrap());
        drivers::begin(self, &run, routine, revision);
    }
}
