//! A year of the engine's real transactions on a real database, in simulated time.

use std::collections::BTreeMap;
use std::iter::successors;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use rusqlite::Connection;

use super::{Effect, Tx, accept, brake, control, plan, settle};
use crate::daemon::command::Offer;
use crate::daemon::engine::wakes::Wakes;
use crate::daemon::ops::Conclusion;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;
use crate::model::routine::Trigger;
use crate::model::run::{Ending, Outcome, RunState, Skip};
use crate::rules::lifecycle::Ticket;
use crate::rules::routine::tests::{routine, seeded, snapshot};
use crate::system::store::{Db, in_memory};

const TRIGGERS: [&str; 5] =
    ["every = '11h'", "every = '1d3h'", "cron = '30 2 * * *'", "cron = '15 */12 * * 0-3'", "at = 'in 3d'"];
const OPTIONS: [&str; 5] =
    ["", "missed = 'skip'", "overlap = 'queue'", "active_hours = 'mon-fri 8:00-20:00'", "jitter = '20h'"];
const NAMES: [&str; 2] = ["a", "b"];
const EVENTS: usize = 150;

#[derive(Debug, Clone, Copy)]
enum Event {
    /// The daemon is killed, and is back after this many minutes.
    Restart(i64),
    Suspend(i64),
    ClockBack(i64),
    /// Commits fail for this many minutes.
    FullDisk(i64),
    Edit {
        routine: usize,
        trigger: usize,
        option: usize,
    },
    Pause(usize),
    Remove(usize),
    Brake,
    ResumeAll,
}

fn any_event() -> impl Strategy<Value = Event> {
    let edit = (0..NAMES.len(), 0..TRIGGERS.len(), 0..OPTIONS.len());
    prop_oneof![
        3 => (0..5000i64).prop_map(Event::Restart),
        3 => (0..5000i64).prop_map(Event::Suspend),
        1 => (0..2000i64).prop_map(Event::ClockBack),
        1 => (0..2000i64).prop_map(Event::FullDisk),
        5 => edit.prop_map(|(routine, trigger, option)| Event::Edit { routine, trigger, option }),
        1 => (0..NAMES.len()).prop_map(Event::Pause),
        1 => (0..NAMES.len()).prop_map(Event::Remove),
        1 => Just(Event::Brake),
        4 => Just(Event::ResumeAll),
    ]
}

/// The due times as the manual defines them, worked out with no cursor and no planner.
#[derive(Default)]
struct Oracle {
    /// The trigger in force, and since when.
    current: Option<(Trigger, Timestamp)>,
    due: Vec<Timestamp>,
}

impl Oracle {
    fn switch(&mut self, to: Option<Trigger>, now: Timestamp, zone: &TimeZone) {
        let Some((trigger, since)) = std::mem::replace(&mut self.current, to.map(|trigger| (trigger, now))) else {
            return;
        };
        let next = |due: &Timestamp| match &trigger {
            Trigger::Every(period) => Some(period.after(*due)),
            Trigger::Cron(cron) => cron.next_after(*due, zone),
            _ => None,
        };
        let first = match &trigger {
            Trigger::Cron(_) => next(&Period::TICK.before(since)),
            Trigger::At(moment) => Some(moment.resolve(since, zone)),
            _ => Some(since),
        };
        self.due.extend(successors(first, next).take_while(|due| *due <= now));
    }
}

/// Plays the engine's loop with one slot, around the same `Tx`.
struct World {
    connection: Connection,
    config: Config,
    now: Timestamp,
    latest: Timestamp,
    up_since: Timestamp,
    wakes: Wakes,
    queue: BTreeMap<RunId, Ticket>,
    running: Option<(RunId, Timestamp)>,
    started: Vec<(RoutineName, Timestamp)>,
    oracles: [Oracle; NAMES.len()],
}

impl World {
    fn transact(&mut self, commit: bool, work: impl FnOnce(&mut Tx<'_>) -> Result<()>) {
        let transaction = self.connection.transaction().unwrap();
        let mut tx = Tx::new(Db::from(&*transaction), &self.config, self.now, self.up_since);
        settle::recover(&mut tx, |id| self.running.is_some_and(|(own, _)| own == id), |_| true).unwrap();
        let refused = work(&mut tx).is_err();
        let effects = tx.effects;
        if refused || !commit {
            return;
        }
        transaction.commit().unwrap();
        for effect in effects {
            match effect {
                Effect::Queue(ticket) => drop(self.queue.insert(ticket.run.id, *ticket)),
                Effect::Unqueue(id) => drop(self.queue.remove(&id)),
                Effect::Wake(name, wake) => self.wakes.set(name, wake),
                Effect::Damaged(.., why) => panic!("{why}"),
                Effect::Watch(..)
                | Effect::Listen(..)
                | Effect::Revised(_)
                | Effect::Stop(..)
                | Effect::Publish
                | Effect::Tell(..)
                | Effect::Ended(..)
                | Effect::Turned(..) => {}
            }
        }
    }

    fn round(&mut self, commit: bool) {
        let ended = self.running.filter(|(_, end)| *end <= self.now).map(|(id, _)| id);
        let due: Vec<_> = self.wakes.due(self.now).cloned().collect();
        self.transact(commit, |tx| {
            if let Some(id) = ended {
                let endings =
                    [Ending::new(Outcome::Ok, ""), Ending::new(Outcome::Failed, ""), Ending::skipped(Skip::Gate, "")];
                settle::settle(tx, id, &Conclusion::from(endings[id.0 as usize / 3 % 3].clone())).unwrap();
            }
            due.iter().for_each(|name| plan::claim(tx, name).unwrap());
            Ok(())
        });
        self.running = self.running.filter(|_| ended.is_none() || !commit);
        if commit
            && self.running.is_none()
            && let Some((id, ticket)) = self.queue.pop_first()
        {
            assert!(Db::from(&self.connection).start_run(id, ticket.revision, false, self.now).unwrap());
            self.started.push((ticket.run.routine, ticket.run.due_at));
            // Now and then a run is long enough to be overlapped.
            self.running = Some((id, Period::minutes(if id.0 % 11 == 0 { 2000 } else { 5 }).after(self.now)));
        }
    }

    fn live_until(&mut self, end: Timestamp) {
        while let Some(next) =
            self.wakes.earliest().into_iter().chain(self.running.map(|(_, at)| at)).min().filter(|at| *at < end)
        {
            self.now = self.now.max(next);
            self.round(true);
        }
        self.now = self.now.max(end);
        self.latest = self.latest.max(self.now);
    }

    fn happen(&mut self, event: Event) {
        let name = |index: usize| NAMES[index].parse::<RoutineName>().unwrap();
        match event {
            Event::Restart(minutes) => {
                self.now = Period::minutes(minutes).after(self.now);
                (self.up_since, self.wakes, self.queue, self.running) =
                    (self.now, Wakes::default(), BTreeMap::new(), None);
                (0..NAMES.len()).for_each(|index| self.wakes.set(name(index), Some(Timestamp::UNIX_EPOCH)));
                self.transact(true, settle::adopt_queue);
            }
            Event::Suspend(minutes) => self.now = Period::minutes(minutes).after(self.now),
            Event::ClockBack(minutes) => self.now = Period::minutes(minutes).before(self.now),
            Event::FullDisk(minutes) => (0..4).for_each(|_| {
                self.now = Period::seconds(minutes * 15).after(self.now);
                self.round(false);
            }),
            // The oracle has no notion of a schedule that starts in a stretch of time which is being repeated.
            Event::Edit { .. } | Event::Remove(_) if self.now < self.latest => {}
            Event::Edit { routine: index, trigger, option } => self.edit(index, TRIGGERS[trigger], OPTIONS[option]),
            Event::Remove(index) => {
                self.oracles[index].switch(None, self.now, &self.config.timezone);
                self.transact(true, |tx| control::remove(tx, &name(index)));
            }
            Event::Pause(index) => self.transact(true, |tx| control::pause(tx, &name(index))),
            Event::Brake => self.transact(true, brake::pull),
            Event::ResumeAll => self.transact(true, brake::resume_all),
        }
        self.latest = self.latest.max(self.now);
        self.round(true);
    }

    fn edit(&mut self, index: usize, trigger: &str, option: &str) {
        let text = format!("name = '{}'\nprompt = 'p'\n{trigger}\n{option}", NAMES[index]);
        let offer = Offer { snapshot: snapshot(&text), routine: routine(&text) };
        let (oracle, trigger) = (&mut self.oracles[index], offer.routine.schedule.trigger.clone());
        match &oracle.current {
            // Whether this starts it over depends on whether its run has ended, which is no business of the oracle's.
            Some((current, _)) if *current == trigger && trigger.fires_once() => return,
            Some((current, _)) if *current == trigger => {}
            _ => oracle.switch(Some(trigger), self.now, &self.config.timezone),
        }
        self.transact(true, |tx| accept::add(tx, vec![offer], false));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(12) })]

    #[test]
    fn a_disturbed_year_gives_each_due_time_exactly_one_fate(events in prop::collection::vec((any_event(), 1..200_000_000i64), EVENTS)) {
        let start: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let mut world = World {
            connection: in_memory().unwrap(),
            config: Config::new(TimeZone::get("Europe/Berlin").unwrap()),
            now: start,
            latest: start,
            up_since: start,
            wakes: Wakes::default(),
            queue: BTreeMap::new(),
            running: None,
            started: Vec::new(),
            oracles: Default::default(),
        };
        let slot = Period::hours(365 * 24).as_millis() / EVENTS as i64;
        for (index, (event, offset)) in (0..).zip(events) {
            world.live_until(Period::millis(index * slot + offset).after(start).max(Period::TICK.after(world.now)));
            world.happen(event);
        }
        world.live_until(Period::hours(366 * 24).after(start).max(Period::TICK.after(world.latest)));
        (0..NAMES.len()).for_each(|index| world.happen(Event::Remove(index)));
        world.happen(Event::Restart(1));

        for (name, oracle) in NAMES.iter().zip(&world.oracles) {
            let mut due = &oracle.due[..];
            for row in Db::from(&world.connection).runs(Some(&name.parse().unwrap()), u32::MAX).unwrap().into_iter().rev() {
                let (own, later) = due.split_at(due.len().min(row.count as usize));
                prop_assert_eq!((own.len() as u64, own.first(), own.last()), (row.count, Some(&row.due_at), Some(&row.last_due_at)));
                prop_assert_eq!(row.state, RunState::Ended);
                due = later;
            }
            prop_assert_eq!(due, &[][..], "these have no fate");
        }
        let distinct: std::collections::BTreeSet<_> = world.started.iter().collect();
        prop_assert_eq!(distinct.len(), world.started.len());
        prop_assert!(distinct.len() > 50, "only {} runs started", distinct.len());
    }
}
