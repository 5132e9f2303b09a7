//! The pieces that a time phrase is made of: "every 2 hours", "twice a day", "Fridays", "at 9am", "UTC".

use jiff::tz::TimeZone;

use super::cursor::{Cursor, DAY, Length, MONTH, WEEK};
use super::words::Token;
use super::zones;
use crate::model::cron::Cron;
use crate::model::date::MONTHS;
use crate::model::period::Period;

pub const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
pub const WORK_DAYS: u8 = 0b001_1111;
pub const WEEKEND: u8 = 0b110_0000;

/// Hour and minute.
pub type Time = (u8, u8);

#[derive(Debug, Clone, PartialEq)]
pub enum Atom {
    Beat,
    Every(Length),
    /// "daily" and its kin, which may be just a word in a title.
    Adverb(Period),
    Cron(Cron),
    /// A bit for each day, from Monday.
    Days(u8),
    /// The days before it are in the plural, so they come round again.
    Habit,
    Except(u8),
    /// "the 1st", "the last Friday": which, or `None` for the last, and of which weekday.
    Nth(Option<u8>, Option<u8>),
    /// Year, month and day.
    Date(Option<i16>, i8, i8),
    At(Time, Half),
    Around(Daypart),
    Between(Time, Time),
    Zone(TimeZone),
}

/// Whether a time says which half of the day it is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Stated,
    /// "9:30" is in the morning, unless other words say not.
    Likely,
    /// "at 5"
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daypart {
    Morning,
    Afternoon,
    Evening,
    Night,
}

/// How likely a word is to be a zone, by its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    No,
    /// As in "(ET)".
    Apart,
    /// As in "9am London".
    AfterTime,
}

impl Daypart {
    /// The time to take if none is given.
    pub fn usual(self) -> Time {
        match self {
            Self::Morning => (8, 0),
            Self::Afternoon => (14, 0),
            Self::Evening => (18, 0),
            Self::Night => (2, 0),
        }
    }
}

/// The time that is meant: "7" in the evening is 19:00. `None` if that cannot be told, or the two are at odds.
pub fn settle((hour, minute): Time, half: Half, part: Option<Daypart>) -> Option<Time> {
    let is_late = match part {
        None => return (half != Half::Unknown).then_some((hour, minute)),
        Some(Daypart::Morning) => false,
        Some(Daypart::Night) => (6..12).contains(&hour),
        Some(Daypart::Afternoon | Daypart::Evening) => hour < 12,
    };
    if is_late { (half != Half::Stated).then_some((hour + 12, minute)) } else { Some((hour, minute)) }
}

impl Cursor<'_> {
    /// The atoms that start here, if any do.
    pub fn atoms(&mut self, expected: Expected) -> Option<Vec<Atom>> {
        let nightly = |it: &mut Self| it.eat("nightly").map(|()| vec![Atom::Adverb(DAY), Atom::Around(Daypart::Night)]);
        let several: [fn(&mut Self) -> _; 5] = [Self::every, nightly, Self::parts_of_days, Self::nth, Self::habit];
        let singles: [fn(&mut Self) -> Option<Atom>; 8] = [
            |it| it.take(|token| if let Token::Cron(cron) = token { Some(Atom::Cron(cron.clone())) } else { None }),
            Self::rate,
            Self::date,
            Self::times,
            Self::except,
            |it| it.part_of_day().map(Atom::Around),
            |it| it.adverb().map(Atom::Adverb),
            |it| it.eat("always").map(|()| Atom::Beat),
        ];
        several.into_iter().find_map(|read| self.attempt(read)).or_else(|| {
            let single = singles.into_iter().find_map(|read| self.attempt(read));
            single.or_else(|| self.attempt(|it| it.zone(expected)).map(Atom::Zone)).map(|atom| vec![atom])
        })
    }

    fn beat(&mut self) -> Option<Atom> {
        self.eat("heartbeat beat tick wake cycle run poll time").map(|()| Atom::Beat)
    }

    fn every(&mut self) -> Option<Vec<Atom>> {
        self.eat_with("every each", Self::hyphen)?;
        self.eat("the single");
        let with = |period, atom| vec![Atom::Every((period, None)), atom];
        (self.beat().map(|beat| vec![beat]))
            .or_else(|| self.attempt(Self::days).map(|days| with(DAY, Atom::Days(days))))
            .or_else(|| self.attempt(Self::length).map(|length| vec![Atom::Every(length)]))
            .or_else(|| self.attempt(Self::part_of_day).map(|part| with(DAY, Atom::Around(part))))
            .or_else(|| self.attempt(Self::nth).filter(|atoms| atoms.len() > 1))
    }

    /// "twice a day", "2-4x/day", "once per 4h", "1-2 per heartbeat".
    fn rate(&mut self) -> Option<Atom> {
        let by_word = self.word(|word| {
            ["once", "twice", "thrice"].iter().zip(1..).find(|(name, _)| **name == word).map(|(_, n)| f64::from(n))
        });
        let (times, is_range) = by_word.map(|times| (times, false)).or_else(|| self.lower_bound())?;
        let is_times = self.eat("x × times time").is_some() || by_word.is_some();
        let is_joined = self.hyphen().is_some();
        let span = match self.attempt(Self::adverb) {
            // "3-hourly"
            Some(span) if is_joined && !is_times && times.fract() == 0.0 && (1.0..100.0).contains(&times) => {
                return Some(Atom::Every((span.times(times as i64), None)));
            }
            Some(span) => span,
            None => match self.eat("/ a an per each every").map(|()| self.beat())? {
                Some(beat) => return Some(beat),
                None => self.length()?.0,
            },
        };
        let period = Period::seconds((span.as_millis() as f64 / times.max(1.0) / 1000.0) as i64);
        let note =
            if is_range { Some("the lower rate, spread evenly") } else { (times > 1.0).then_some("spread evenly") };
        (is_times && times >= 1.0 && period > Period::ZERO).then_some(Atom::Every((period, note)))
    }

    fn adverb(&mut self) -> Option<Period> {
        if self.attempt(|it| it.eat_with("half", Self::dash).and_then(|()| it.eat("hourly"))).is_some() {
            return Some(Period::minutes(30));
        }
        self.word(|word| match word {
            "hourly" => Some(Period::hours(1)),
            "daily" | "everyday" => Some(DAY),
            "weekly" => Some(WEEK),
            "fortnightly" => Some(WEEK.times(2)),
            "monthly" => Some(MONTH),
            _ => None,
        })
    }

    pub fn part_of_day(&mut self) -> Option<Daypart> {
        let edge = |it: &mut Self| {
            let part =
                it.eat("end").map(|()| Daypart::Evening).or_else(|| it.eat("start").map(|()| Daypart::Morning))?;
            it.dash();
            it.eat("of")?;
            it.dash().or_else(|| it.eat("the"));
            it.eat("day").map(|()| part)
        };
        self.attempt(edge).or_else(|| {
            self.word(|word| match word.trim_end_matches('s') {
                "morning" => Some(Daypart::Morning),
                "afternoon" => Some(Daypart::Afternoon),
                "evening" | "eod" => Some(Daypart::Evening),
                "night" | "overnight" => Some(Daypart::Night),
                _ => None,
            })
        })
    }

    pub fn weekday(&mut self) -> Option<u8> {
        self.word(|word| {
            let is_short =
                |day: &str| word == &day[..3] || (matches!(word, "tues" | "thur" | "thurs") && day.starts_with(word));
            DAYS.iter()
                .position(|day| word.strip_suffix('s').unwrap_or(word) == *day || is_short(day))
                .map(|at| at as u8)
        })
    }

    fn days(&mut self) -> Option<u8> {
        let in_two_words = |it: &mut Self| {
            it.eat("work working business week")?;
            it.hyphen();
            it.eat("day days")
        };
        let initials = |it: &mut Self| it.eat("m").and_then(|()| it.dash()).and_then(|()| it.eat("f"));
        let one_word = self.eat("weekday weekdays workday workdays");
        if one_word.or_else(|| self.attempt(in_two_words)).or_else(|| self.attempt(initials)).is_some() {
            return Some(WORK_DAYS);
        }
        if self.eat("weekend weekends").is_some() {
            return Some(WEEKEND);
        }
        let first = self.weekday()?;
        let last = self.attempt(|it| it.dash().and_then(|()| it.weekday())).unwrap_or(first);
        Some((0..=(last + 7 - first) % 7).fold(0, |days, step| days | 1 << ((first + step) % 7)))
    }

    /// "mornings"
    fn parts_of_days(&mut self) -> Option<Vec<Atom>> {
        { *self }.eat("mornings afternoons evenings nights")?;
        self.part_of_day().map(|part| vec![Atom::Around(part), Atom::Habit])
    }

    fn habit(&mut self) -> Option<Vec<Atom>> {
        let is_plural = matches!(&self.0.first()?.token, Token::Word(word) if word.ends_with("days"));
        let days = self.days()?;
        Some(
            [Atom::Days(days)].into_iter().chain((is_plural || days.count_ones() > 1).then_some(Atom::Habit)).collect(),
        )
    }

    /// "except Sunday", "but not on Sat, Sun".
    fn except(&mut self) -> Option<Atom> {
        self.eat("but");
        self.eat("except excluding excl not no never skip")?;
        self.eat("on for at");
        self.eat("the");
        let mut days = self.days()?;
        let further = |it: &mut Self| {
            it.take(|token| (*token == Token::Break).then_some(()));
            it.eat("and or & /");
            it.days()
        };
        while let Some(more) = self.attempt(further) {
            days |= more;
        }
        Some(Atom::Except(days))
    }

    pub fn ordinal(&mut self) -> Option<u8> {
        let named = |word: &str| ["first", "second", "third", "fourth"].iter().position(|it| *it == word);
        let counted = |it: &mut Self| it.whole(1..=31).filter(|_| it.eat("st nd rd th").is_some());
        self.attempt(counted).map(|n| n as u8).or_else(|| self.word(named).map(|at| at as u8 + 1))
    }

    /// "1st", "first Monday", "last day of the month".
    fn nth(&mut self) -> Option<Vec<Atom>> {
        let is_figure = matches!(self.0.first()?.token, Token::Number(_));
        let which = if self.eat("last").is_some() { None } else { Some(self.ordinal()?) };
        let weekday = self.weekday();
        self.eat("day");
        let of_month =
            |it: &mut Self| it.eat_with("of in", |it| it.eat("the each every")).and_then(|()| it.eat("month"));
        let monthly = self.attempt(of_month).map(|()| Atom::Every((MONTH, None)));
        let mut ahead = *self;
        ahead.eat("of");
        ((is_figure && ahead.month().is_none()) || weekday.is_some() || monthly.is_some())
            .then(|| monthly.into_iter().chain([Atom::Nth(which, weekday)]).collect())
    }

    fn month(&mut self) -> Option<i8> {
        let fits =
            |word: &str, month: &str| word == month || word == &month[..3] || (word, month) == ("sept", "september");
        self.word(|word| MONTHS.split(' ').position(|month| fits(word, month))).map(|at| at as i8 + 1)
    }

    /// "2027-01-05", "January 5th, 2027", "5 Jan".
    pub fn date(&mut self) -> Option<Atom> {
        if let Some(date) = self.take(|token| if let Token::Date(date) = token { Some(*date) } else { None }) {
            return Some(Atom::Date(Some(date.year()), date.month(), date.day()));
        }
        let leading = self.month();
        let day = self.take(|token| if let Token::Number(day) = token { Some(*day as i8) } else { None })?;
        self.eat("st nd rd th");
        let month = leading.or_else(|| {
            self.eat("of");
            self.month()
        })?;
        let year = self.attempt(|it| {
            it.punctuation();
            it.whole(2000..=2999)
        });
        (1..=31).contains(&day).then_some(Atom::Date(year.map(|year| year as i16), month, day))
    }

    /// A bare number is a time only if `is_expected`, or after "at".
    pub fn time(&mut self, is_expected: bool) -> Option<(Time, Half)> {
        let is_announced = self.eat("at @").is_some() || is_expected;
        let named = |it: &mut Self| {
            it.whole(12..=12);
            it.eat("noon midday").map(|()| (12, 0)).or_else(|| it.eat("midnight").map(|()| (0, 0)))
        };
        if let Some(time) = self.attempt(named) {
            return Some((time, Half::Stated));
        }
        let clock = self.take(|token| match *token {
            Token::Clock { hour, minute, is_padded } => Some((hour, minute, is_padded)),
            _ => None,
        });
        let (hour, mut minute, is_padded) = clock.or_else(|| Some((self.whole(0..=24)? as u8, 0, false)))?;
        let is_oclock = self.eat(if is_announced && !is_expected { "o'clock h" } else { "o'clock" }).is_some();
        if is_oclock && clock.is_none() {
            minute = self.eat("half").map(|()| 30).or_else(|| self.whole(1..=59).map(|it| it as u8)).unwrap_or(0);
        }
        let (hour, half) = match self.word(|word| ["am", "pm"].iter().position(|half| *half == word)) {
            Some(0) => ((hour <= 12).then_some(hour % 12)?, Half::Stated),
            Some(_) => ((hour > 0).then_some(if hour < 12 { hour + 12 } else { hour })?, Half::Stated),
            None if clock.is_none() && !is_announced && !is_oclock => return None,
            None if is_padded || hour >= 12 => (hour, Half::Stated),
            None => (hour, if clock.is_some() || hour >= 7 { Half::Likely } else { Half::Unknown }),
        };
        // "at 80%" and "at 3 per page" are no times, though only a unit shows it.
        let has_unit = clock.is_none() && { *self }.eat("x × per times minutes hours days seconds").is_some();
        (hour < 24 && minute < 60 && !has_unit).then_some(((hour, minute), half))
    }

    fn times(&mut self) -> Option<Atom> {
        let is_between = self.eat("between from").is_some();
        let stretch = |it: &mut Self| {
            let is_bare = { *it }.time(false).is_none();
            let (start, first_half) = it.time(true)?;
            it.dash().or_else(|| it.eat("until till")).or_else(|| it.eat("and").filter(|()| is_between))?;
            let (end, half) = it.time(false)?;
            // "2-5pm" starts at 14:00, and "9:00-5:00" ends at 17:00.
            let shares_half = first_half != Half::Stated && half == Half::Stated && start.0 + 12 < end.0 && is_bare;
            let is_afternoon = half != Half::Stated && start.0 <= 12 && end < start;
            let later = |(hour, minute): Time, is_later: bool| (if is_later { hour + 12 } else { hour }, minute);
            Some(Atom::Between(later(start, shares_half), later(end, is_afternoon)))
        };
        self.attempt(stretch)
            .or_else(|| self.time(false).filter(|_| !is_between).map(|(time, half)| Atom::At(time, half)))
    }

    pub fn zone(&mut self, expected: Expected) -> Option<TimeZone> {
        let offset = |it: &mut Self| {
            it.eat("utc gmt").or((expected == Expected::AfterTime && { *it }.eat("+").is_some()).then_some(()))?;
            let is_behind = it.hyphen().is_some();
            it.eat("+").or(is_behind.then_some(()))?;
            Some(
                it.take(|token| match *token {
                    Token::Number(hours) if hours % 100.0 == 0.0 => Some(hours as i32 / 100),
                    Token::Number(hours) if hours.fract() == 0.0 => Some(hours as i32),
                    Token::Clock { hour, minute: 0, .. } => Some(hour.into()),
                    _ => None,
                })
                .map(|hours| if is_behind { -hours } else { hours }),
            )
        };
        if let Some(hours) = self.attempt(offset) {
            return zones::of_offset(hours?);
        }
        let with_time = |it: &mut Self| {
            let (first, second) = (it.word(Some)?, it.word(|word| (word != "time").then_some(word)));
            it.eat("time")?;
            match second {
                None | Some("standard" | "daylight") => zones::named(first, true).or_else(|| zones::of_city(first)),
                Some(second) => zones::of_city(&format!("{first}_{second}")),
            }
        };
        let city = |word| (expected == Expected::AfterTime).then(|| zones::of_city(word)).flatten();
        self.attempt(with_time)
            .or_else(|| self.word(|word| zones::named(word, expected != Expected::No).or_else(|| city(word))))
    }
}
