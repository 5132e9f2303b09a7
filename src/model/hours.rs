//! `active_hours`: the stretches of the week, by the wall clock, in which a run may start.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::text::{quoted, stored_as_text};

const DAY: i16 = 24 * 60;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// With no stretch listed, every hour is active.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActiveHours(pub Vec<Hours>);

impl ActiveHours {
    pub fn is_open(&self, moment: Timestamp, zone: &TimeZone) -> bool {
        self.0.is_empty() || self.0.iter().any(|hours| hours.contains(zone.to_datetime(moment)))
    }

    /// `moment` if it is outside, else the next instant that is. `None` if they cover the whole week.
    pub fn closing(&self, moment: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let minutes = (1..=7 * i64::from(DAY))
            .filter_map(|step| Timestamp::from_second((moment.as_second() / 60 + step) * 60).ok());
        [moment].into_iter().chain(minutes).find(|at| !self.is_open(*at, zone))
    }

    /// `moment` if it is active, else the next instant that is.
    pub fn opening(&self, moment: Timestamp, zone: &TimeZone) -> Timestamp {
        if self.is_open(moment, zone) {
            return moment;
        }
        // Two weeks, because a daylight-saving gap can swallow a weekly stretch whole.
        let days = std::iter::successors(Some(zone.to_datetime(moment).date()), |day| day.tomorrow().ok()).take(16);
        let starts = days.flat_map(|day| self.0.iter().map(move |hours| day.to_datetime(hours.start_time())));
        let instants = starts.flat_map(|start| {
            let ambiguous = zone.to_ambiguous_timestamp(start);
            [ambiguous.earlier(), ambiguous.later()]
        });
        // The clock can also jump into the middle of a stretch.
        let jump = zone.following(moment).next().map(|transition| transition.timestamp());
        instants
            .flatten()
            .chain(jump)
            .filter(|at| *at > moment && self.is_open(*at, zone))
            .min()
            .unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for ActiveHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|hours| &*hours.text).collect::<Vec<_>>().join(", "))
    }
}

/// One stretch. One that passes midnight belongs to the day on which it starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hours {
    text: String,
    /// A bit for each day, from Monday.
    days: u8,
    start: i16,
    end: i16,
}

impl Hours {
    fn contains(&self, local: DateTime) -> bool {
        let minute = i16::from(local.hour()) * 60 + i16::from(local.minute());
        let on = |day: Weekday| self.days & (1 << day.to_monday_zero_offset()) != 0;
        if self.start < self.end {
            on(local.weekday()) && (self.start..self.end).contains(&minute)
        } else {
            (on(local.weekday()) && minute >= self.start) || (on(local.weekday().previous()) && minute < self.end)
        }
    }

    fn start_time(&self) -> Time {
        Time::midnight().wrapping_add(jiff::SignedDuration::from_mins(self.start.into()))
    }
}

stored_as_text!(Hours, |hours| hours.text.clone());

impl FromStr for Hours {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let unreadable = || {
            Diagnostic::new(
                format!("{} is not a stretch of hours", quoted(text)),
                "write \"08:00-22:00\", \"mon-fri 9:00-17:30\" or \"22:00-06:00\"; several go in a list",
            )
        };
        let plain = text.trim().to_lowercase().replace(['–', '—'], "-").replace(" to ", "-");
        let (days, times) = plain.split_at(plain.find(|c: char| c.is_ascii_digit()).unwrap_or(plain.len()));
        let (start, end) = match times.replace(char::is_whitespace, "").split_once('-') {
            Some((start, end)) => {
                minute_of(start).filter(|start| *start < DAY).zip(minute_of(end)).ok_or_else(unreadable)?
            }
            None if times.is_empty() && !days.is_empty() => (0, DAY),
            None => return Err(unreadable()),
        };
        if start == end {
            let cause = format!("{} starts when it ends", quoted(text));
            return Err(Diagnostic::new(cause, "write \"00:00-24:00\" for the whole day"));
        }
        Ok(Self { text: text.trim().to_owned(), days: days_of(days).ok_or_else(unreadable)?, start, end })
    }
}

fn minute_of(text: &str) -> Option<i16> {
    let half = [("am", 0), ("pm", 12)].into_iter().find_map(|(suffix, add)| Some((text.strip_suffix(suffix)?, add)));
    let clock = half.map_or(text, |(clock, _)| clock);
    // A bare "9-5" would run through the night, which is not what its writer means.
    let (hour, minute) = clock.split_once(':').or(half.map(|_| (clock, "00")))?;
    let (hour, minute) = (i16::from(hour.parse::<u8>().ok()?), i16::from(minute.parse::<u8>().ok()?));
    let hour = match half {
        Some((_, add)) => (1..=12).contains(&hour).then_some(hour % 12 + add)?,
        None => hour,
    };
    Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= DAY)
}

pub fn time_of_day(text: &str) -> Option<Time> {
    minute_of(text).and_then(|minute| Time::new((minute / 60 % 24) as i8, (minute % 60) as i8, 0, 0).ok())
}

fn days_of(text: &str) -> Option<u8> {
    let day = |name: &str| WEEKDAYS.iter().position(|full| name.trim().len() >= 3 && full.starts_with(name.trim()));
    text.trim().trim_end_matches([',', ':']).split(',').try_fold(0, |days, part| {
        let (first, last) = match part.trim() {
            "" if text.trim().is_empty() => (0, 6),
            "daily" => (0, 6),
            "weekdays" => (0, 4),
            "weekend" | "weekends" => (5, 6),
            part => part.split_once('-').map_or_else(|| day(part).zip(day(part)), |(a, b)| day(a).zip(day(b)))?,
        };
        Some((0..=(last + 7 - first) % 7).fold(days, |days, step| days | 1 << ((first + step) % 7)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opening(hours: &str, zone: &str, from: &str) -> String {
        let hours = ActiveHours(vec![hours.parse().unwrap()]);
        hours.opening(from.parse().unwrap(), &TimeZone::get(zone).unwrap()).to_string()
    }

    #[test]
    fn the_start_is_inside_and_the_end_outside() {
        assert_eq!(opening("08:00-22:00", "UTC", "2027-01-04T08:00:00Z"), "2027-01-04T08:00:00Z");
        assert_eq!(opening("8am – 10pm", "UTC", "2027-01-04T22:00:00Z"), "2027-01-05T08:00:00Z");
        assert_eq!(opening("Mon-Fri 9:00-17:30", "UTC", "2027-01-08T17:30:00Z"), "2027-01-11T09:00:00Z");
        assert_eq!(opening("sat, sun", "UTC", "2027-01-04T12:00:00Z"), "2027-01-09T00:00:00Z");
    }

    #[test]
    fn a_night_belongs_to_the_day_it_starts_on() {
        assert_eq!(opening("fri 22:00-06:00", "UTC", "2027-01-09T05:59:00Z"), "2027-01-09T05:59:00Z");
        assert_eq!(opening("fri 22:00-06:00", "UTC", "2027-01-08T05:00:00Z"), "2027-01-08T22:00:00Z");
    }

    #[test]
    fn openings_follow_the_clock_through_daylight_saving() {
        let new_york = |hours, from| opening(hours, "America/New_York", from);
        assert_eq!(new_york("02:30-04:00", "2027-03-14T05:00:00Z"), "2027-03-14T07:00:00Z");
        assert_eq!(new_york("sun 02:10-02:50", "2027-03-14T05:00:00Z"), "2027-03-21T06:10:00Z");
        assert_eq!(new_york("01:15-01:30", "2027-11-07T05:40:00Z"), "2027-11-07T06:15:00Z");
    }

    #[test]
    fn unclear_hours_are_refused() {
        for text in ["", "9-5", "08:00", "25:00-26:00", "08:60-09:00", "08:00-08:00", "mo 08:00-09:00", "13pm-2pm"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
    }
}
