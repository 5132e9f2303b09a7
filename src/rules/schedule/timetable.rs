//! A routine's due times, as arithmetic.

use std::iter::successors;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

use crate::model::cron::Cron;
use crate::model::period::Period;
use crate::model::routine::{Routine, Trigger};
use crate::model::run::Stretch;
use crate::model::schedule_state::ScheduleState;

/// How many due times in a row may fall outside the active hours before a search for one inside gives up.
const PATIENCE: usize = 2000;

#[derive(Clone, Copy)]
pub struct Timetable<'a> {
    pub routine: &'a Routine,
    pub zone: &'a TimeZone,
    anchor: Timestamp,
    expires_at: Option<Timestamp>,
}

impl<'a> Timetable<'a> {
    pub fn new(routine: &'a Routine, standing: &ScheduleState, default_zone: &'a TimeZone) -> Self {
        let zone = routine.schedule.timezone.as_ref().unwrap_or(default_zone);
        Self { routine, zone, anchor: standing.anchor, expires_at: standing.expires_at }
    }

    /// The first due time after `cursor`; with no cursor, the first of all.
    pub fn due_after(&self, cursor: Option<Timestamp>) -> Option<Timestamp> {
        let due = match &self.routine.schedule.trigger {
            Trigger::Manual => return None,
            Trigger::Once | Trigger::Auto => self.anchor,
            Trigger::At(moment) => moment.resolve(self.anchor, self.zone),
            Trigger::Every(period) => match cursor.filter(|cursor| *cursor >= self.anchor) {
                Some(cursor) => period.times(steps(self.anchor, cursor, *period) + 1).after(self.anchor),
                None => self.anchor,
            },
            Trigger::Cron(cron) => cron.next_after(cursor.unwrap_or(Period::TICK.before(self.anchor)), self.zone)?,
        };
        (Some(due) > cursor && due < self.expires_at.unwrap_or(Timestamp::MAX)).then_some(due)
    }

    /// The due times after `cursor`, up to and including `until`. Years of them are counted quickly.
    pub fn stretch(&self, cursor: Option<Timestamp>, until: Timestamp) -> Option<Stretch> {
        let until = self.expires_at.map_or(until, |end| until.min(Period::TICK.before(end)));
        let first = self.due_after(cursor).filter(|first| *first <= until)?;
        Some(match &self.routine.schedule.trigger {
            Trigger::Every(period) => {
                let more = steps(first, until, *period);
                Stretch { first, last: period.times(more).after(first), count: more.unsigned_abs() + 1 }
            }
            Trigger::Cron(cron) => cron_stretch(cron, self.zone, first, until),
            Trigger::Manual | Trigger::Once | Trigger::Auto | Trigger::At(_) => Stretch::single(first),
        })
    }

    /// `due` with its jitter, which stays short of the next due time so that times keep their order.
    pub fn ripe_at(&self, due: Timestamp) -> Timestamp {
        let jitter = self.routine.schedule.jitter;
        if jitter == Period::ZERO {
            return due;
        }
        let next = self.due_after(Some(due)).or(self.expires_at);
        let bound = next.map_or(jitter, |next| jitter.min(Period::between(due, next)));
        let digest = Sha256::digest(format!("{} {}", self.routine.name, due.as_millisecond()));
        let hash = digest.iter().take(7).fold(0, |hash, byte| hash << 8 | i64::from(*byte));
        Period::millis(hash % bound.as_millis().max(1)).after(due)
    }

    pub fn is_open(&self, moment: Timestamp) -> bool {
        self.routine.schedule.active_hours.is_open(moment, self.zone)
    }

    pub fn opening(&self, moment: Timestamp) -> Timestamp {
        self.routine.schedule.active_hours.opening(moment, self.zone)
    }

    /// When the runs for the due times after `cursor` start, if nothing gets in their way.
    pub fn starts(self, mut cursor: Option<Timestamp>) -> impl Iterator<Item = Timestamp> + 'a {
        let starts = std::iter::from_fn(move || {
            for _ in 0..PATIENCE {
                let due = self.due_after(cursor)?;
                let ripe = self.ripe_at(due);
                let opening = self.opening(ripe);
                cursor = Some(due);
                if opening == ripe {
                    return Some(ripe);
                }
                if self.routine.schedule.trigger.waits_for_opening() {
                    cursor = self.ripe_stretch(cursor, opening).map(|night| night.last).or(cursor);
                    return Some(opening);
                }
                let earliest = Period::TICK.before(self.routine.schedule.jitter.before(opening));
                cursor = cursor.max(Some(earliest));
            }
            None
        });
        starts.take_while(move |start| *start < self.expires_at.unwrap_or(Timestamp::MAX))
    }

    /// The starts strictly after `moment`, whatever has a fate already.
    pub fn starts_after(self, moment: Timestamp) -> impl Iterator<Item = Timestamp> + 'a {
        // An earlier due time may still be waiting out its jitter, or the night.
        let lookback = match self.routine.schedule.trigger {
            Trigger::Every(period) => Some(period.times(2)),
            Trigger::Cron(_) => Some(self.routine.schedule.jitter),
            Trigger::Manual | Trigger::Once | Trigger::Auto | Trigger::At(_) => None,
        };
        self.starts(lookback.map(|period| period.before(moment))).skip_while(move |start| *start <= moment)
    }

    /// The due times after `cursor` whose jitter has passed by `now`.
    pub fn ripe_stretch(&self, cursor: Option<Timestamp>, now: Timestamp) -> Option<Stretch> {
        let due = self.stretch(cursor, now)?;
        if self.ripe_at(due.last) <= now { Some(due) } else { self.stretch(cursor, Period::TICK.before(due.last)) }
    }
}

fn steps(from: Timestamp, to: Timestamp, period: Period) -> i64 {
    Period::between(from, to).as_millis() / period.as_millis()
}

/// Every ordinary day on which a cron fires at all has the same times, so one is walked and the rest are multiplied.
fn cron_stretch(cron: &Cron, zone: &TimeZone, first: Timestamp, until: Timestamp) -> Stretch {
    let mut stretch = Stretch::single(first);
    let mut ordinary: Option<(u64, Period)> = None;
    while let Some(due) = cron.next_after(stretch.last, zone).filter(|due| *due <= until) {
        let opens_day = zone.to_datetime(due).date() != zone.to_datetime(stretch.last).date();
        let whole_day = opens_day.then(|| ordinary_day(due, zone)).flatten().filter(|day| day.end <= until);
        let (count, last) = whole_day.map_or((1, due), |day| {
            let (count, last) = *ordinary.get_or_insert_with(|| {
                let fires = successors(Some(due), |due| cron.next_after(*due, zone)).take_while(|due| *due < day.end);
                fires.fold((0, Period::ZERO), |(count, _), due| (count + 1, Period::between(day.start, due)))
            });
            (count, last.after(day.start))
        });
        stretch = Stretch { first, last, count: stretch.count + count };
    }
    stretch
}

/// The local day around `moment`, unless the zone's offset changes in or near it.
fn ordinary_day(moment: Timestamp, zone: &TimeZone) -> Option<Range<Timestamp>> {
    let start = moment.to_zoned_datetime(zone.clone()).start_of_day().ok()?.timestamp();
    let end = Period::hours(24).after(start);
    let change = zone.following(Period::hours(3).before(start)).next();
    change.is_none_or(|change| change.timestamp() > end).then_some(start..end)
}
