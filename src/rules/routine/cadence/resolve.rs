//! From atoms to a timing. Atoms that are at odds, or that no timing can hold, give none.

use jiff::tz::TimeZone;

use super::atoms::{Atom, DAYS, Daypart, Half, Time, WEEKEND, WORK_DAYS, settle};
use super::cursor::{DAY, Length, MONTH, WEEK};
use crate::model::cron::Cron;
use crate::model::hours::ActiveHours;
use crate::model::period::Period;
use crate::model::task::{Cadence, Timing};

const DEFAULT_TIME: Time = (9, 0);
const ALL_DAYS: u8 = WORK_DAYS | WEEKEND;

/// What the atoms of one phrase say, each thing once.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    beat: bool,
    periods: Vec<Length>,
    crons: Vec<Cron>,
    pub days: u8,
    is_habit: bool,
    except: u8,
    nths: Vec<(Option<u8>, Option<u8>)>,
    pub times: Vec<(Time, Half)>,
    pub parts: Vec<Daypart>,
    windows: Vec<(Time, Time)>,
    pub zones: Vec<TimeZone>,
}

fn note<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) {
    // More than a day's hours make no phrase, and looking through them would be quadratic.
    if list.len() < 25 && !list.contains(item) {
        list.push(item.clone());
    }
}

impl Facts {
    pub fn add(&mut self, atom: &Atom) {
        match atom {
            Atom::Beat => self.beat = true,
            Atom::Every(length) => note(&mut self.periods, length),
            Atom::Adverb(period) => {
                note(&mut self.periods, &(*period, (*period == MONTH).then_some("a month is taken as 30 days")));
            }
            Atom::Cron(cron) => note(&mut self.crons, cron),
            Atom::Days(days) => self.days |= days,
            Atom::Habit => self.is_habit = true,
            Atom::Except(days) => self.except |= days,
            Atom::Nth(which, weekday) => note(&mut self.nths, &(*which, *weekday)),
            Atom::At(time, half) => note(&mut self.times, &(*time, *half)),
            Atom::Around(part) => note(&mut self.parts, part),
            Atom::Between(start, end) => note(&mut self.windows, &(*start, *end)),
            Atom::Zone(zone) => note(&mut self.zones, zone),
            Atom::Date(..) => {}
        }
    }

    /// With all that `other` says too.
    pub fn and(&self, other: &Self) -> Self {
        let mut all = self.clone();
        (all.beat, all.is_habit) = (self.beat || other.beat, self.is_habit || other.is_habit);
        (all.days, all.except) = (self.days | other.days, self.except | other.except);
        other.periods.iter().for_each(|it| note(&mut all.periods, it));
        other.crons.iter().for_each(|it| note(&mut all.crons, it));
        other.nths.iter().for_each(|it| note(&mut all.nths, it));
        other.times.iter().for_each(|it| note(&mut all.times, it));
        other.parts.iter().for_each(|it| note(&mut all.parts, it));
        other.windows.iter().for_each(|it| note(&mut all.windows, it));
        other.zones.iter().for_each(|it| note(&mut all.zones, it));
        all
    }

    /// With what it leaves open filled in from the section around it. A time under "Weekly" is weekly, and so needs a day.
    pub fn within(&self, outer: &Self) -> Self {
        let mut all = self.clone();
        if self.zones.is_empty() {
            all.zones.clone_from(&outer.zones);
        }
        let is_daily_at_most = self.periods.iter().all(|(period, _)| *period <= DAY) && self.crons.is_empty();
        if self.days == 0 && self.nths.is_empty() && is_daily_at_most {
            (all.days, all.is_habit, all.except) = (outer.days, outer.is_habit, self.except | outer.except);
        }
        if !self.repeats() {
            all.periods.extend(outer.periods.iter().filter(|(period, _)| *period >= DAY));
            all.nths.extend(&outer.nths);
        }
        if self.parts.is_empty() && self.times.iter().any(|(_, half)| *half != Half::Stated) {
            all.parts.clone_from(&outer.parts);
        }
        all
    }

    /// It says that it comes round, unlike a bare day or time, which could be a diary's.
    pub fn repeats(&self) -> bool {
        self.beat || self.is_habit || !self.periods.is_empty() || !self.crons.is_empty()
    }

    /// With a note on what was assumed.
    pub fn timing(&self) -> Option<(Timing, Option<String>)> {
        let period = self.period()?;
        let days = match self.except {
            0 => self.days,
            except => Some(if self.days == 0 { ALL_DAYS } else { self.days } & !except).filter(|days| *days != 0)?,
        };
        let is_timed = !self.times.is_empty() || !self.parts.is_empty();
        // Bare "Weekdays" says when something applies, not how often.
        let names_days = days.count_ones() == 1 || (self.is_habit && days.count_ones() < 5 && days != WEEKEND);
        let by_calendar = |day: &str, weekday: &str| {
            self.calendar(day, weekday).map(|(cron, note)| (Cadence::Cron(cron), ActiveHours::default(), note))
        };
        let (cadence, hours, note) = match (&self.crons[..], period, &self.nths[..]) {
            ([cron], ..) if !is_timed && days == 0 => (Cadence::Cron(cron.clone()), self.hours(0)?, None),
            ([_, ..], ..) => return None,
            (_, Some((MONTH, _)), [(which, Some(weekday))]) if days == 0 => {
                by_calendar("*", &format!("{}#{}", &DAYS[*weekday as usize][..3], nth(*which)))?
            }
            (_, Some((MONTH, _)), [_, ..]) if days == 0 && self.nths.iter().all(|it| it.1.is_none()) => {
                by_calendar(&self.nths.iter().map(|it| nth(it.0)).collect::<Vec<_>>().join(","), "*")?
            }
            (_, _, [_, ..]) => return None,
            (_, Some((DAY, _)), _) if is_timed || (days != 0 && self.windows.is_empty()) => {
                by_calendar("*", &day_names(days).unwrap_or("*".to_owned()))?
            }
            (_, None, _) if !self.beat && (is_timed || names_days) => {
                by_calendar("*", &day_names(days).unwrap_or("*".to_owned()))?
            }
            _ if is_timed => return None,
            (_, Some((period, _)), _) if period > DAY && days != 0 => return None,
            (_, Some((period, note)), _) => (Cadence::Every(period), self.hours(days)?, note.map(str::to_owned)),
            (_, None, _) => (self.beat.then_some(Cadence::Beat)?, self.hours(days)?, None),
        };
        let timing = Timing { cadence, hours, zone: None };
        let zone = self.zones.first().filter(|_| timing.follows_a_clock()).cloned();
        (self.zones.len() <= 1).then_some((Timing { zone, ..timing }, note))
    }

    /// `None` if they are at odds. "Weekly (every Friday)" says one thing twice, and so does "Twice a day (8am, 8pm)".
    fn period(&self) -> Option<Option<Length>> {
        let (days, times) = (i64::from(self.days.count_ones()), self.times.len().max(self.parts.len()) as i64);
        let restates = |period: Period| {
            (days > 0 && (period == WEEK || period.times(days) == WEEK)) || (times > 1 && period.times(times) == DAY)
        };
        let mut periods = self.periods.iter().map(|&length| if restates(length.0) { (DAY, None) } else { length });
        let first = periods.next();
        (periods.all(|other| Some(other.0) == first.map(|it| it.0)) && !(self.beat && first.is_some())).then_some(first)
    }

    fn calendar(&self, day: &str, weekday: &str) -> Option<(Cron, Option<String>)> {
        let part = self.parts.first().copied().filter(|_| self.parts.len() == 1);
        let given = self.times.iter().map(|(time, half)| settle(*time, *half, part)).collect::<Option<Vec<_>>>()?;
        let mut times = match (&given[..], &self.windows[..]) {
            ([_, ..], []) => given.clone(),
            // "Morning (9-10am)"
            ([], [(start, _)]) if part.is_some() => vec![*start],
            ([], []) if self.parts.is_empty() => vec![DEFAULT_TIME],
            ([], []) => self.parts.iter().map(|part| part.usual()).collect(),
            _ => return None,
        };
        times.sort_unstable();
        times.dedup();
        let minute = times.first().map(|time| time.1).filter(|minute| times.iter().all(|time| time.1 == *minute))?;
        let listed = |each: fn(&Time) -> String, by| times.iter().map(each).collect::<Vec<_>>().join(by);
        let assumed = listed(|(hour, minute)| format!("{hour:02}:{minute:02}"), " and ");
        let cron = format!("{minute} {} {day} * {weekday}", listed(|time| time.0.to_string(), ",")).parse().ok()?;
        Some((cron, given.is_empty().then(|| format!("no time is given, so {assumed}"))))
    }

    fn hours(&self, days: u8) -> Option<ActiveHours> {
        let days = day_names(days);
        let window = |(start, end): &(Time, Time)| {
            format!("{} {:02}:{:02}-{:02}:{:02}", days.as_deref().unwrap_or_default(), start.0, start.1, end.0, end.1)
        };
        let texts: Vec<_> = if self.windows.is_empty() {
            days.clone().into_iter().collect()
        } else {
            self.windows.iter().map(window).collect()
        };
        texts.iter().map(|text| text.parse().ok()).collect::<Option<_>>().map(ActiveHours)
    }
}

fn nth(which: Option<u8>) -> String {
    which.map_or("L".to_owned(), |which| which.to_string())
}

fn day_names(days: u8) -> Option<String> {
    let names: Vec<_> = (0..7).filter(|day| days & 1 << day != 0).map(|day| &DAYS[day][..3]).collect();
    (days != 0).then(|| names.join(","))
}
