//! One moment, later: "in 20 minutes", "at 3pm", "tomorrow morning", "on Friday at noon".

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{ToSpan, ZonedDateTime};

use super::atoms::{Atom, Daypart, Expected, Half, Time, settle};
use super::cursor::{Cursor, MONTH};
use super::words::lexemes;
use crate::model::period::Period;

#[derive(Debug, Clone, PartialEq)]
pub enum Once {
    After(Period),
    On { day: Option<Day>, time: Option<(Time, Half)>, part: Option<Daypart>, zone: Option<TimeZone> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Day {
    Today,
    /// So many days from today.
    Ahead(u32),
    /// "the 15th"
    OfMonth(i8),
    /// From Monday, and whether today is ruled out, as it is by "next".
    Weekday(u8, bool),
    Date(Option<i16>, i8, i8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    After(Period),
    /// By the clock of its own zone, if it names one.
    At(DateTime),
}

/// The moment that `text` is, with no other words.
pub fn once(text: &str) -> Option<Once> {
    let lexemes = lexemes(text);
    let mut cursor = Cursor(&lexemes);
    cursor.eat("once");
    cursor.punctuation();
    let whole = |once: Option<Once>, mut rest: Cursor<'_>| {
        rest.punctuation();
        once.filter(|_| rest.0.is_empty())
    };
    let (mut one, mut other) = (cursor, cursor);
    whole(one.delay().map(Once::After), one).or_else(|| whole(other.moment(), other))
}

impl Cursor<'_> {
    fn delay(&mut self) -> Option<Period> {
        let waits = self.eat_with("wait sleep", |it| it.eat("for")).is_some();
        let is_announced = waits || self.eat("in after").is_some();
        self.eat("about");
        let is_counted = self.eat("a an").is_some() || { *self }.count().is_some() || { *self }.eat("half").is_some();
        let (period, note) = self.length().filter(|_| is_counted)?;
        let is_closed = self.eat_each(&["from", "now"]).or_else(|| self.eat("later time")).is_some();
        if waits {
            self.punctuation();
            self.eat("and");
            self.eat("then");
        }
        ((is_announced || is_closed) && (note.is_none() || period >= MONTH)).then_some(period)
    }

    fn moment(&mut self) -> Option<Once> {
        let (mut day, mut time, mut part, mut zone) = (None, None, None, None);
        loop {
            let mut next = *self;
            next.punctuation();
            let is_this = next.eat("this").is_some();
            let is_next = next.eat("next").is_some();
            let (is_on, is_in) = (next.eat("on around").is_some(), next.eat("in").is_some());
            let is_the = next.eat("the").is_some();
            if day.is_none() && next.eat("tonight").is_some() {
                (day, part) = (Some(Day::Today), Some(Daypart::Evening));
            } else if let Some(found) =
                next.attempt(|it| it.day(is_next, is_in, is_on && is_the)).filter(|_| day.is_none())
            {
                day = Some(found);
            } else if let Some(found) = next.attempt(|it| it.time(false)).filter(|_| time.is_none()) {
                time = Some(found);
            } else if let Some(found) = next.attempt(Self::part_of_day).filter(|_| part.is_none()) {
                part = Some(if found == Daypart::Night { Daypart::Evening } else { found });
                day = day.or(is_this.then_some(Day::Today));
            } else if let Some(found) =
                next.attempt(|it| it.zone(Expected::AfterTime)).filter(|_| zone.is_none() && time.is_some())
            {
                zone = Some(found);
            } else {
                return (day.is_some() || time.is_some() || part.is_some()).then_some(Once::On {
                    day,
                    time,
                    part,
                    zone,
                });
            }
            *self = next;
        }
    }

    fn day(&mut self, is_next: bool, is_in: bool, is_the: bool) -> Option<Day> {
        if let Some(Atom::Date(year, month, day)) = self.attempt(Self::date) {
            return Some(Day::Date(year, month, day));
        }
        let ahead = |it: &mut Self| {
            let count = it.whole(1..=366)?;
            it.eat("day days").map(|()| count).or_else(|| it.eat("week weeks").map(|()| count * 7))
        };
        let of_month = |it: &mut Self| { *it }.count().and(it.ordinal()).map(|day| day as i8);
        if is_in && let Some(count) = self.attempt(ahead) {
            return Some(Day::Ahead(count));
        }
        if is_the && let Some(day) = self.attempt(of_month) {
            return Some(Day::OfMonth(day));
        }
        (self.eat("today").map(|()| Day::Today))
            .or_else(|| self.eat("tomorrow").map(|()| Day::Ahead(1)))
            .or_else(|| self.weekday().map(|day| Day::Weekday(day, is_next)))
    }
}

impl Once {
    /// A day or a part of one, which is as often the subject of a sentence: "what is due tomorrow".
    pub fn is_vague(&self) -> bool {
        matches!(self, Self::On { time: None, .. })
    }

    pub fn zone(&self) -> Option<&TimeZone> {
        if let Self::On { zone, .. } = self { zone.as_ref() } else { None }
    }

    /// The first such moment after `now`. The error is the cause.
    pub fn moment(&self, now: &ZonedDateTime) -> Result<Due, &'static str> {
        let (day, time, part) = match self {
            Self::After(period) => return Ok(Due::After(*period)),
            Self::On { day, time, part, .. } => (*day, *time, *part),
        };
        let now = self.zone().unwrap_or(now.time_zone()).to_datetime(now.timestamp());
        let usual = part.map_or((9, 0), Daypart::usual);
        let (hour, minute) = time.map_or(Some(usual), |(time, half)| settle(time, half, part)).ok_or(EITHER_HALF)?;
        let first_after = |hour: u8| {
            let mut days = days(day, now.date()).into_iter().map(|date| date.at(hour as i8, minute as i8, 0, 0));
            days.find(|at: &DateTime| *at > now)
        };
        let moment = first_after(hour);
        // At noon, "at 8" is more likely tonight than tomorrow.
        let is_open = part.is_none() && time.is_some_and(|(_, half)| half == Half::Likely);
        if is_open && (hour < 7 || first_after(hour + 12).is_some_and(|late| moment.is_none_or(|early| late < early))) {
            return Err(EITHER_HALF);
        }
        moment.map(Due::At).ok_or("has passed, or is no date")
    }
}

const EITHER_HALF: &str = "does not say which half of the day it is in";

/// Those that it may stand for, earliest first.
fn days(day: Option<Day>, today: Date) -> Vec<Date> {
    let ahead =
        |range: std::ops::RangeInclusive<i32>| range.filter_map(move |count| today.checked_add(count.days()).ok());
    match day {
        None => ahead(0..=1).collect(),
        Some(Day::Today) => vec![today],
        Some(Day::Ahead(count)) => ahead(count as i32..=count as i32).collect(),
        Some(Day::OfMonth(day)) => ahead(0..=62).filter(|date| date.day() == day).collect(),
        Some(Day::Weekday(day, is_next)) => {
            ahead(is_next.into()..=7).filter(|date| date.weekday().to_monday_zero_offset() as u8 == day).collect()
        }
        Some(Day::Date(year, month, day)) => {
            let years = year.map_or(today.year()..=today.year() + 4, |year| year..=year);
            years.filter_map(|year| Date::new(year, month, day).ok()).collect()
        }
    }
}
