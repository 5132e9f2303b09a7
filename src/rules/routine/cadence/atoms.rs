//! The pieces that a cadence is made of: "every 2 hours", "twice a day", "Fridays", "at 9am".

use super::words::Token;
use crate::model::period::Period;

pub const DAY: Period = Period::hours(24);
pub const WEEK: Period = Period::hours(7 * 24);
pub const MONTH: Period = Period::hours(30 * 24);
pub const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Hour and minute.
pub type Time = (u8, u8);

#[derive(Debug, Clone, PartialEq)]
pub enum Atom {
    Beat,
    /// With a note when the words allow other readings.
    Every(Period, Option<&'static str>),
    /// "daily" and its kin, which may be just a word in a title.
    Adverb(Period),
    /// A bit for each day, from Monday.
    Days(u8),
    At(Time),
    /// "morning": the time to take if none is given.
    Around(Time),
    Between(Time, Time),
}

/// Reads from the front of a list of tokens. A reader that fails may have moved it, so each is tried on a copy.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [Token]);

impl<'a> Cursor<'a> {
    fn take<T>(&mut self, read: impl FnOnce(&'a Token) -> Option<T>) -> Option<T> {
        let at = self.0.iter().position(|token| *token != Token::Foreign)?;
        read(&self.0[at]).inspect(|_| self.0 = &self.0[at + 1..])
    }

    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        read(&mut copy).inspect(|_| *self = copy)
    }

    fn word<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.take(|token| if let Token::Word(word) = token { meaning(word) } else { None })
    }

    /// Takes one of these space-separated words.
    fn eat(&mut self, words: &str) -> Option<()> {
        self.word(|word| words.split(' ').any(|it| it == word).then_some(()))
    }

    fn dash(&mut self) -> Option<()> {
        self.take(|token| matches!(token, Token::Dash { .. }).then_some(())).or_else(|| self.eat("to through"))
    }

    fn count(&mut self) -> Option<f64> {
        const NAMES: [&str; 12] =
            ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
        let named = |word: &str| {
            NAMES
                .iter()
                .zip(1..)
                .chain([(&"fifteen", 15), (&"thirty", 30)])
                .find(|(name, _)| **name == word)
                .map(|(_, n)| n.into())
        };
        self.take(|token| if let Token::Number(number) = token { Some(*number) } else { None })
            .or_else(|| self.word(named))
    }

    /// The lower bound of "2", "2-4" or "4+", and whether it was a range.
    fn lower_bound(&mut self) -> Option<(f64, bool)> {
        let low = self.count()?;
        let high = self.attempt(|it| it.dash().or_else(|| it.eat("or")).and_then(|()| it.count()));
        Some((high.map_or(low, |high| low.min(high)), self.eat("+").is_some() || high.is_some()))
    }

    fn unit(&mut self) -> Option<Period> {
        self.word(|word| {
            Some(match word {
                "s" | "sec" | "secs" | "second" | "seconds" => Period::seconds(1),
                "m" | "min" | "mins" | "minute" | "minutes" => Period::minutes(1),
                "h" | "hr" | "hrs" | "hour" | "hours" => Period::hours(1),
                "d" | "day" | "days" => DAY,
                "w" | "wk" | "week" | "weeks" => WEEK,
                "month" | "months" => MONTH,
                _ => return None,
            })
        })
    }

    /// "hour", "other day", "2-4 hours", "1h30m", "half hour".
    fn length(&mut self) -> Option<Atom> {
        let scaled = |unit: Period, by: f64| (unit.as_millis() as f64 * by).round();
        let half = |it: &mut Self| it.eat("half").map(|()| it.eat("an a").or_else(|| it.dash())).map(|_| (0.5, false));
        let (count, is_range) = self
            .lower_bound()
            .or_else(|| self.eat("other").map(|()| (2.0, false)))
            .or_else(|| half(self))
            .unwrap_or((1.0, false));
        let unit = self.unit()?;
        let mut millis = scaled(unit, count);
        let smaller = |it: &mut Self| {
            it.eat("and");
            it.count().zip(it.unit())
        };
        while let Some((count, part)) = self.attempt(|it| smaller(it).filter(|(_, part)| *part < unit)) {
            millis += scaled(part, count);
        }
        let note =
            if is_range { Some("the lower bound") } else { (unit == MONTH).then_some("a month is taken as 30 days") };
        (1000.0..=scaled(DAY, 3660.0)).contains(&millis).then(|| Atom::Every(Period::millis(millis as i64), note))
    }

    fn beat(&mut self) -> Option<Atom> {
        self.eat("heartbeat beat tick wake cycle run poll time").map(|()| Atom::Beat)
    }

    fn every(&mut self) -> Option<Vec<Atom>> {
        self.eat("every each")?;
        self.eat("the single");
        let single = self.beat().or_else(|| self.attempt(Self::length));
        let part_of_day = |it: &mut Self| it.part_of_day().map(|around| vec![Atom::Every(DAY, None), around]);
        single
            .map(|atom| vec![atom])
            .or_else(|| part_of_day(self))
            .or_else(|| self.days().map(|days| vec![Atom::Every(DAY, None), days]))
    }

    /// "twice a day", "2-4x/day", "once per 4h", "1-2 per heartbeat".
    fn rate(&mut self) -> Option<Atom> {
        let by_word = self.word(|word| {
            ["once", "twice", "thrice"].iter().zip(1..).find(|(name, _)| **name == word).map(|(_, n)| f64::from(n))
        });
        let (times, is_range) = by_word.map(|times| (times, false)).or_else(|| self.lower_bound())?;
        let is_times = self.eat("x × times time").is_some() || by_word.is_some();
        let span = match self.attempt(Self::adverb) {
            Some(span) => span,
            None => match self.eat("/ a an per each every").and_then(|()| self.beat().or_else(|| self.length()))? {
                Atom::Every(span, _) => span,
                beat => return Some(beat),
            },
        };
        let period = Period::seconds((span.as_millis() as f64 / times.max(1.0) / 1000.0) as i64);
        let note =
            if is_range { Some("the lower rate, spread evenly") } else { (times > 1.0).then_some("spread evenly") };
        (is_times && times >= 1.0 && period > Period::ZERO).then_some(Atom::Every(period, note))
    }

    fn adverb(&mut self) -> Option<Period> {
        let known =
            [("hourly", Period::hours(1)), ("daily", DAY), ("everyday", DAY), ("weekly", WEEK), ("monthly", MONTH)];
        self.word(|word| known.into_iter().find(|(name, _)| *name == word).map(|(_, period)| period))
    }

    fn part_of_day(&mut self) -> Option<Atom> {
        let known = [("morning", 8), ("afternoon", 14), ("evening", 18), ("night", 2)];
        self.word(|word| {
            known
                .into_iter()
                .find(|(name, _)| *name == word.trim_end_matches('s'))
                .map(|(_, hour)| Atom::Around((hour, 0)))
        })
    }

    fn days(&mut self) -> Option<Atom> {
        let day = |word: &str| {
            DAYS.iter().position(|day| {
                word.strip_suffix('s').unwrap_or(word) == *day
                    || word == &day[..3]
                    || ["tues", "thur", "thurs"].contains(&word) && day.starts_with(word)
            })
        };
        if let Some(()) = self.eat("weekday weekdays workday workdays") {
            return Some(Atom::Days(0b001_1111));
        }
        if let Some(()) = self.eat("weekend weekends") {
            return Some(Atom::Days(0b110_0000));
        }
        let first = self.word(day)?;
        let last = self.attempt(|it| it.dash().and_then(|()| it.word(day))).unwrap_or(first);
        Some(Atom::Days((0..=(last + 7 - first) % 7).fold(0, |days, step| days | 1 << ((first + step) % 7))))
    }

    fn time(&mut self) -> Option<Time> {
        let announced = self.eat("at @").is_some();
        if let Some(time) = self.eat("noon").map(|()| (12, 0)).or_else(|| self.eat("midnight").map(|()| (0, 0))) {
            return Some(time);
        }
        let (hour, minute, is_clock) = self.take(|token| match *token {
            Token::Clock(hour, minute) => Some((hour, minute, true)),
            Token::Number(hour) if hour.fract() == 0.0 && hour <= 24.0 => Some((hour as u8, 0, false)),
            _ => None,
        })?;
        let hour = match self.word(|word| ["am", "pm"].iter().position(|half| *half == word)) {
            Some(0) => (hour <= 12).then_some(hour % 12)?,
            Some(_) => (hour > 0).then_some(if hour < 12 { hour + 12 } else { hour })?,
            // "at 5" could be either half of the day.
            None => (is_clock || (announced && hour >= 7)).then_some(hour)?,
        };
        (hour < 24 && minute < 60).then_some((hour, minute))
    }

    fn times(&mut self) -> Option<Atom> {
        let is_between = self.eat("between from").is_some();
        let start = self.time()?;
        let end =
            self.attempt(|it| it.dash().or_else(|| it.eat("and").filter(|()| is_between)).and_then(|()| it.time()));
        end.map(|end| Atom::Between(start, end)).or((!is_between).then_some(Atom::At(start)))
    }

    /// The atoms that start here, if any do.
    pub fn atoms(&mut self) -> Option<Vec<Atom>> {
        let nightly = |it: &mut Self| it.eat("nightly").map(|()| vec![Atom::Adverb(DAY), Atom::Around((2, 0))]);
        let singles: [fn(&mut Self) -> Option<Atom>; 6] = [
            Self::rate,
            Self::times,
            Self::days,
            Self::part_of_day,
            |it| it.adverb().map(Atom::Adverb),
            |it| it.eat("always").map(|()| Atom::Beat),
        ];
        let several = self.attempt(Self::every).or_else(|| nightly(self));
        several.or_else(|| singles.into_iter().find_map(|read| self.attempt(read)).map(|atom| vec![atom]))
    }
}
