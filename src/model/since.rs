//! A moment in the past, as people name one.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::fault::Diagnostic;
use super::fault::Fault;
use super::hours::time_of_day;
use super::period::{Moment, Period};
use super::text::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Since {
    Ago(Period),
    /// When the clock last showed this.
    Clock(Time),
    Yesterday,
    At(Moment),
}

impl Since {
    pub fn resolve(self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, Fault> {
        let moment = match self {
            Self::Ago(period) => period.before(now),
            Self::Clock(time) => last_at(time, now, zone),
            Self::Yesterday => last_at(Time::MIN, Period::TICK.before(last_at(Time::MIN, now, zone)), zone),
            Self::At(moment) => moment.resolve_back(now, zone),
        };
        let to_come =
            || Fault::bad_input(format!("{moment} has yet to come")).fix("name a time in the past, such as 8h");
        (moment <= now).then_some(moment).ok_or_else(to_come)
    }
}

/// The moments with this time on the clock, from yesterday to tomorrow.
pub fn around(time: Time, now: Timestamp, zone: &TimeZone) -> impl Iterator<Item = Timestamp> {
    let today = zone.to_datetime(now).date();
    let days = [today.yesterday().ok(), Some(today), today.tomorrow().ok()];
    days.into_iter().flatten().filter_map(move |day| zone.to_timestamp(day.to_datetime(time)).ok())
}

pub fn last_at(time: Time, now: Timestamp, zone: &TimeZone) -> Timestamp {
    around(time, now, zone).filter(|it| *it <= now).last().unwrap_or(now)
}

impl FromStr for Since {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let words = text.trim().to_lowercase();
        match words.trim_end_matches("ago").trim_start_matches('-').trim() {
            "today" | "midnight" => Ok(Self::Clock(Time::MIN)),
            "yesterday" => Ok(Self::Yesterday),
            words if let Ok(period) = words.parse() => Ok(Self::Ago(period)),
            words if let Some(time) = time_of_day(words).filter(|_| words.contains([':', 'm'])) => {
                Ok(Self::Clock(time))
            }
            _ => text.parse().ok().filter(|it| !matches!(it, Moment::After(_))).map(Self::At).ok_or_else(|| {
                let fix = "write one such as 8h, 22:00, yesterday, 2027-01-04 or \"2027-01-04 22:00\"";
                Diagnostic::new(format!("{} is not a time in the past", quoted(text)), fix)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_say_it_is_read_in_the_owners_zone() {
        let (now, zone) = ("2027-01-05T06:30:00Z".parse().unwrap(), TimeZone::get("Europe/Rome").unwrap());
        for (text, moment) in [
            ("8h", "2027-01-04T22:30:00Z"),
            ("2 days ago", "2027-01-03T06:30:00Z"),
            ("22:00", "2027-01-04T21:00:00Z"),
            ("7:00", "2027-01-05T06:00:00Z"),
            ("Today", "2027-01-04T23:00:00Z"),
            ("yesterday", "2027-01-03T23:00:00Z"),
            ("Dec 30", "2026-12-29T23:00:00Z"),
            ("2027-01-02", "2027-01-01T23:00:00Z"),
            ("2027-01-02T09:00:00Z", "2027-01-02T09:00:00Z"),
        ] {
            assert_eq!(text.parse::<Since>().unwrap().resolve(now, &zone).unwrap().to_string(), moment, "{text}");
        }
        ["", "in 2h", "last week", "25:00"].iter().for_each(|it| assert!(it.parse::<Since>().is_err(), "{it}"));
    }
}
