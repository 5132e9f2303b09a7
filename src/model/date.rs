//! A date and a time as people write them, such as "Tue, January 5th, 2027 at 2:30 PM EST".

use std::fmt;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;

use super::fault::Diagnostic;
use super::text::{listed, quoted};
use super::zone::Zone;

pub const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const FILLERS: &str = "at on of the in @ - – — o'clock time st nd rd th t";
/// It has every day that any year has.
const LEAP_YEAR: i16 = 2000;
const EXAMPLES: &str = "write \"2027-01-05 09:00\", \"Jan 5 2027 9am\", \"2027-01-05T09:00:00Z\" or \"in 2h\"";

/// All of a moment but its year.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DayOfYear {
    /// In [`LEAP_YEAR`].
    at: DateTime,
    weekday: Option<Weekday>,
    pub zone: Option<Zone>,
}

impl DayOfYear {
    pub fn in_year(self, year: i16) -> Option<DateTime> {
        Date::new(year, self.at.month(), self.at.day()).ok().map(|date| date.to_datetime(self.at.time()))
    }

    pub fn zone_or(self, usual: &TimeZone) -> TimeZone {
        self.zone.map_or_else(|| usual.clone(), Zone::rules)
    }

    /// The first from the day of `from` on. An hour that has just passed is a slip, and does not mean next year.
    pub fn next(self, from: Timestamp, zone: &TimeZone) -> Option<DateTime> {
        let today = self.zone_or(zone).to_datetime(from).date();
        (0..=8).filter_map(|more| self.in_year(today.year() + more)).find(|it| it.date() >= today)
    }

    pub fn last(self, until: Timestamp, zone: &TimeZone) -> Option<DateTime> {
        let today = self.zone_or(zone).to_datetime(until).date();
        (0..=8).filter_map(|less| self.in_year(today.year() - less)).find(|it| it.date() <= today)
    }

    /// Whether its weekday and its zone's short name are those of the day that it has come to mean.
    pub fn fits(self, at: DateTime) -> Result<(), Diagnostic> {
        if let Some(said) = self.weekday.filter(|said| *said != at.weekday()) {
            let cause = format!("{}, and not a {said:?}", at.strftime("%-d %B %Y is a %A"));
            return Err(Diagnostic::new(cause, "correct the date, or leave out the weekday"));
        }
        self.zone.map_or(Ok(()), |zone| zone.fits(at))
    }
}

impl fmt::Display for DayOfYear {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.weekday.iter().try_for_each(|weekday| write!(f, "{weekday:?} "))?;
        write!(f, "{}", self.at.strftime(if self.at.second() == 0 { "%-d %B %R" } else { "%-d %B %T" }))?;
        self.zone.iter().try_for_each(|zone| write!(f, " {zone}"))
    }
}

/// With its year, if it has one.
pub fn read(text: &str) -> Result<(DayOfYear, Option<i16>), Diagnostic> {
    let mut parts = Parts::default();
    let read = words(text).iter().try_for_each(|word| parts.take(word)).and_then(|()| parts.finish());
    read.map_err(|flaw| Diagnostic::new(format!("{} {}", quoted(text), flaw.cause), flaw.fix))
}

/// In lower case, with "2:30 p.m." as one word.
fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase().replace("a.m", "am").replace("p.m", "pm");
    let mut words: Vec<String> = Vec::new();
    for word in text.split(|c: char| c.is_whitespace() || ",()[]".contains(c)).map(|it| it.trim_end_matches('.')) {
        let is_iso = |(date, _): &(&str, &str)| date.contains('-') && date.ends_with(|c: char| c.is_ascii_digit());
        match (word, words.last_mut()) {
            ("", _) => {}
            ("am" | "pm", Some(last)) => last.push_str(word),
            ("noon" | "midday", Some(last)) if listed("12 12:00", last) => "12pm".clone_into(last),
            ("noon" | "midday", _) => words.push("12pm".to_owned()),
            (_, Some(last)) if listed("utc gmt", last) && word.starts_with(['+', '-']) => last.push_str(word),
            _ if let Some((date, time)) = word.split_once('t').filter(is_iso).filter(|it| it.1.contains(':')) => {
                words.extend([date, time].map(str::to_owned));
            }
            _ => words.push(word.to_owned()),
        }
    }
    words
}

fn unreadable(why: &str) -> Diagnostic {
    Diagnostic::new(format!("is not a moment: {why}"), EXAMPLES)
}

fn ambiguous(why: &str, fix: &str) -> Diagnostic {
    Diagnostic::new(format!("is ambiguous: {why}"), fix)
}

fn once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<(), Diagnostic> {
    slot.replace(value).map_or(Ok(()), |_| Err(unreadable(&format!("it has two {what}"))))
}

/// From 1. Three letters are enough.
fn place_in(names: &str, word: &str) -> Option<i8> {
    (1..).zip(names.split(' ')).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(at, _)| at)
}

#[derive(Default)]
struct Parts {
    year: Option<i16>,
    month: Option<i8>,
    /// The day, and the month where it has no name.
    numbers: Vec<i8>,
    is_year_first: bool,
    has_slash: bool,
    weekday: Option<Weekday>,
    time: Option<Time>,
    zone: Option<Zone>,
}

impl Parts {
    fn take(&mut self, word: &str) -> Result<(), Diagnostic> {
        if word == "midnight" {
            return Err(ambiguous("midnight both starts and ends a day", "write 00:00 or 23:59"));
        }
        if let Some(zone) = Zone::read(word)? {
            return once(&mut self.zone, zone, "zones");
        }
        let has_day = self.numbers.len() + usize::from(self.month.is_some()) >= 2;
        let is_late_number = has_day && (word.len() <= 2 || word.contains(['.', 'h']));
        let is_time = word.contains(':') || word.contains("am") || word.contains("pm") || is_late_number;
        if is_time && word.starts_with(|c: char| c.is_ascii_digit()) {
            let (clock, zone) = word.split_at(word.find(['+', '-', 'z', 'u']).unwrap_or(word.len()));
            once(&mut self.time, time(clock, self.year.is_some())?, "times")?;
            return match Zone::read(zone)? {
                Some(zone) => once(&mut self.zone, zone, "zones"),
                None if zone.is_empty() => Ok(()),
                None => Err(unreadable(&format!("{} is no time of day", quoted(word)))),
            };
        }
        self.has_slash |= word.contains('/');
        let letters: Vec<_> = word.chars().collect();
        let runs = letters.split(|c| "-/.".contains(*c));
        let mut pieces = runs.flat_map(|run| run.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
        pieces.try_for_each(|piece| self.take_piece(&String::from_iter(piece), word))
    }

    fn take_piece(&mut self, piece: &str, word: &str) -> Result<(), Diagnostic> {
        let weekday = place_in(WEEKDAYS, piece).and_then(|at| Weekday::from_monday_one_offset(at).ok());
        match piece.len() {
            _ if listed(FILLERS, piece) => Ok(()),
            _ if let Some(month) = place_in(MONTHS, piece) => once(&mut self.month, month, "months"),
            _ if let Some(weekday) = weekday => once(&mut self.weekday, weekday, "weekdays"),
            4 if let Ok(year @ 1000..) = piece.parse() => {
                self.is_year_first = self.numbers.is_empty();
                once(&mut self.year, year, "years")
            }
            1 | 2 if let Ok(number) = piece.parse() => {
                self.numbers.push(number);
                Ok(())
            }
            _ => Err(unreadable(&format!("{} is no part of a date, a time or a zone", quoted(word)))),
        }
    }

    fn finish(&self) -> Result<(DayOfYear, Option<i16>), Diagnostic> {
        let date = |month, day| Date::new(self.year.unwrap_or(LEAP_YEAR), month, day).ok();
        let date = match (self.month, &self.numbers[..]) {
            (Some(month), &[day]) => date(month, day),
            (None, &[month, day]) if self.is_year_first => date(month, day),
            (None, &[a, b]) if self.year.is_some() || self.has_slash => self.either(date(b, a), date(a, b))?,
            (Some(_), [_, _]) | (None, [_, _, _]) if self.year.is_none() => return Err(short_year()),
            (_, [] | [_]) | (None, [_, _]) => return Err(unreadable("it needs a month and a day")),
            _ => return Err(unreadable("it has too many numbers")),
        };
        let no_such_day = || Diagnostic::new("is not in the calendar", "correct the day or the month");
        let at = date.ok_or_else(no_such_day)?.to_datetime(self.time.unwrap_or(Time::MIN));
        let in_leap_year = Date::new(LEAP_YEAR, at.month(), at.day()).map_err(|_| no_such_day())?;
        let day = DayOfYear { at: in_leap_year.to_datetime(at.time()), weekday: self.weekday, zone: self.zone };
        if self.year.is_some() {
            day.fits(at).map_err(|flaw| ambiguous(&flaw.cause, &flaw.fix))?;
        }
        Ok((day, self.year))
    }

    /// Of the readings with the day first and the month first, the only one that can be meant.
    fn either(&self, one: Option<Date>, other: Option<Date>) -> Result<Option<Date>, Diagnostic> {
        let Some((one, other)) = one.zip(other).filter(|(one, other)| one != other) else { return Ok(one.or(other)) };
        let fits = |date: Date| self.year.is_some() && self.weekday == Some(date.weekday());
        if fits(one) != fits(other) {
            return Ok(Some(if fits(one) { one } else { other }));
        }
        let [one, other] = [one, other].map(|date| date.strftime("%-d %B").to_string());
        Err(ambiguous(&format!("it could be {one} or {other}"), "write the month's name, or the year first"))
    }
}

fn short_year() -> Diagnostic {
    ambiguous("a short number could be the day, the year or the hour", "write the year in full, and an hour as 09:00")
}

fn time(clock: &str, has_year: bool) -> Result<Time, Diagnostic> {
    let half = [("am", 0), ("pm", 12)].into_iter().find_map(|(end, add)| Some((clock.strip_suffix(end)?, add)));
    let digits = half.map_or(clock, |(digits, _)| digits).trim_end_matches('h');
    let no_time = || unreadable(&format!("{} is no time of day", quoted(clock)));
    let number = |(at, part): (usize, &str)| part.parse::<i8>().ok().filter(|_| at == 0 || part.len() == 2);
    let numbers: Vec<_> =
        digits.split([':', '.', 'h']).enumerate().map(number).collect::<Option<_>>().ok_or_else(no_time)?;
    let (hour, minute, second) = match numbers[..] {
        [_] if digits == clock && !has_year => return Err(short_year()),
        [hour @ 1..=12] if digits == clock => {
            let fix = format!("write {hour}am, {hour}pm or {hour:02}:00");
            return Err(ambiguous(&format!("{hour} could be before or after noon"), &fix));
        }
        [hour] => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return Err(no_time()),
    };
    let hour = match (half, hour) {
        (Some((_, add)), 1..=12) => hour % 12 + add,
        (None, _) | (Some((_, 12)), 13..) | (Some((_, 0)), 0) => hour,
        _ => return Err(no_time()),
    };
    Time::new(hour, minute, second, 0).map_err(|_| no_time())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use crate::model::period::Moment;

    #[test]
    fn dates_are_read_as_people_write_them_and_stored_as_they_are_read() {
        let (from, rome) = ("2026-12-30T12:00:00Z".parse().unwrap(), TimeZone::get("Europe/Rome").unwrap());
        for (text, instant) in [
            ("Jan 5 2027 9am", "2027-01-05T08:00"),
            ("5 January 2027 at 14:00", "2027-01-05T13:00"),
            ("January 5th, 2027 2:30 PM", "2027-01-05T13:30"),
            ("5-Jan-2027", "2027-01-04T23:00"),
            ("05JAN2027 14h30", "2027-01-05T13:30"),
            ("Tue, 5 Jan 2027 09:00", "2027-01-05T08:00"),
            ("Tue, 05 Jan 2027 09:00:00 -0500", "2027-01-05T14:00"),
            ("Tue Jan  5 09:00:00 UTC 2027", "2027-01-05T09:00"),
            ("9.30 a.m. on the 1st of Sept. 2027", "2027-09-01T07:30"),
            ("1 August 2027 12 noon", "2027-08-01T10:00"),
            ("Jan 5 2027 12am GMT+5:30", "2027-01-04T18:30"),
            ("Jan 5 2027 09:00+03:00", "2027-01-05T06:00"),
            ("Jan 5 2027 9am EST", "2027-01-05T14:00"),
            ("Jul 5 2027 9am PT", "2027-07-05T16:00"),
            ("Jan 5 2027 9am (Europe/Amsterdam)", "2027-01-05T08:00"),
            ("2027-1-5 2pm", "2027-01-05T13:00"),
            ("2027-01-05 09:00 UTC", "2027-01-05T09:00"),
            ("13/02/2027", "2027-02-12T23:00"),
            ("2/13/2027 9:00", "2027-02-13T08:00"),
            ("02.02.2027 9:00", "2027-02-02T08:00"),
            ("Mon 01/02/2027 9:00", "2027-02-01T08:00"),
            ("Tuesday, Jan 5 9am", "2027-01-05T08:00"),
            ("31 Dec 18:00 Asia/Tokyo", "2026-12-31T09:00"),
            ("31/12 18:00 -03:30", "2026-12-31T21:30"),
            ("Dec 30 9am UTC", "2026-12-30T09:00"),
            ("Dec 29 9am CET", "2027-12-29T08:00"),
            ("Feb 29", "2028-02-28T23:00"),
        ] {
            let moment: Moment = text.parse().unwrap_or_else(|flaw| panic!("{flaw}"));
            assert_eq!(moment.resolve(from, &rome).to_string(), format!("{instant}:00Z"), "{text}");
            assert_eq!(serde_json::from_value::<Moment>(serde_json::json!(moment)).unwrap(), moment, "{text}");
            assert_eq!(moment.fits(from, &rome), Ok(()), "{text}");
        }
        assert!("Mon Jan 5".parse::<Moment>().unwrap().fits(from, &rome).unwrap_err().cause.contains("is a Tuesday"));
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("01/02/2027", "could be 1 February or 2 January"),
            ("Mon, 5 Jan 2027 09:00", "5 January 2027 is a Tuesday, and not a Monday"),
            ("5-Jan-27", "the day, the year or the hour"),
            ("Jan 5 27", "the day, the year or the hour"),
            ("Jan 5 2027 at 9", "before or after noon"),
            ("Jan 5 2027 midnight", "both starts and ends"),
            ("Jan 5 2027 9am CST", "America/Chicago or Asia/Shanghai"),
            ("Jul 5 2027 9am EST", "is on EDT"),
            ("Jan 5 2027 9am Mars/Base", "`mars/base` is no part"),
            ("Feb 29 2027", "not in the calendar"),
            ("Jan 5 2027 14:00 am", "no time of day"),
            ("Jan 5 2027 9am-5pm", "no time of day"),
            ("Jan 5 2027 9am 10am", "two times"),
            ("January 2027", "a month and a day"),
            ("30.5", "a month and a day"),
            ("", "a month and a day"),
        ] {
            let flaw = text.parse::<Moment>().expect_err(text);
            assert!(flaw.cause.contains(cause), "{flaw}");
        }
    }
}
