//! Lengths of time, and moments, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::date::{self, DayOfYear};
use super::fault::Diagnostic;
use super::text::{quoted, stored_as_text};

/// Elapsed time in whole milliseconds. A day is always 24 hours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(i64);

impl Period {
    pub const ZERO: Self = Self(0);
    /// The resolution of every stored instant.
    pub const TICK: Self = Self(1);
    /// An agent sits out a rate limit that resets within this. For a later one, its run is parked.
    pub const WORTH_WAITING: Self = Self::minutes(1);
    const LONGEST: Self = Self::hours(24 * 36_525);

    pub const fn millis(count: i64) -> Self {
        Self(count)
    }

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1000)
    }

    pub const fn minutes(count: i64) -> Self {
        Self::seconds(count * 60)
    }

    pub const fn hours(count: i64) -> Self {
        Self::minutes(count * 60)
    }

    /// Zero when `to` is the earlier one.
    pub fn between(from: Timestamp, to: Timestamp) -> Self {
        Self((to.as_millisecond() - from.as_millisecond()).max(0))
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub fn as_duration(self) -> Duration {
        Duration::from_millis(self.0.unsigned_abs())
    }

    pub fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub fn after(self, moment: Timestamp) -> Timestamp {
        moment.checked_add(SignedDuration::from_millis(self.0)).unwrap_or(Timestamp::MAX)
    }

    pub fn before(self, moment: Timestamp) -> Timestamp {
        moment.checked_sub(SignedDuration::from_millis(self.0)).unwrap_or(Timestamp::MIN)
    }

    /// Cut to its two largest units, for a glance.
    pub fn rounded(self) -> Self {
        let step = UNITS.windows(2).take(3).find(|pair| self.0 >= pair[0].1).map(|pair| pair[1].1);
        let step = step.unwrap_or(if self.0 >= 1000 { 1000 } else { 1 });
        Self(self.0 / step * step)
    }
}

const UNITS: [(&str, i64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl FromStr for Period {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let diagnostic = |what: &str, fix: &str| Diagnostic::new(format!("{} {what}", quoted(text)), fix);
        let examples = "write a number and a unit, such as \"30s\", \"10m\", \"1h30m\" or \"2 days\"";
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        // Read as minutes, a monthly job would run 43,200 times too often.
        if words.strip_suffix('M').is_some_and(|number| number.trim().parse::<f64>().is_ok()) {
            return Err(diagnostic(
                "could be minutes or months",
                "write minutes with a small m (\"10m\"), and months as days",
            ));
        }
        let span: Span = words.to_lowercase().parse().map_err(|_| diagnostic("is not a length of time", examples))?;
        if span.get_years() != 0 || span.get_months() != 0 {
            return Err(diagnostic(
                "has no fixed length",
                "write it in days, such as \"30d\"; `cron` follows the calendar",
            ));
        }
        let exact = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
        match exact.and_then(|exact| i64::try_from(exact.as_millis()).ok()).map(Self) {
            _ if span.is_negative() => Err(diagnostic("is negative", examples)),
            Some(period) if period <= Self::LONGEST => Ok(period),
            _ => Err(diagnostic("is over 100 years", "write a shorter time")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut left = self.0;
        for (unit, size) in UNITS {
            if left >= size {
                write!(f, "{}{unit}", left / size)?;
                left %= size;
            }
        }
        Ok(())
    }
}

stored_as_text!(Period, Period::to_string);

/// RFC 3339, in UTC.
#[derive(schemars::JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Instant(#[expect(dead_code, reason = "it stands for a `Timestamp` in a schema")] String);

/// A moment that may still need a zone, or a starting point, to become an instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Exact(Timestamp),
    Local(DateTime),
    After(Period),
    /// A date with no year: the next such day.
    Coming(DayOfYear),
}

impl Moment {
    pub fn resolve(self, from: Timestamp, zone: &TimeZone) -> Timestamp {
        let instant = match self {
            Self::Exact(instant) => instant,
            Self::Local(local) => zone.to_timestamp(local).unwrap_or(Timestamp::MAX),
            Self::After(period) => period.after(from),
            Self::Coming(day) => instant_of(day, day.next(from, zone), zone),
        };
        whole_millis(instant)
    }

    /// For a moment in the past, where a date with no year is the last such day.
    pub fn resolve_back(self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        if let Self::Coming(day) = self { instant_of(day, day.last(now, zone), zone) } else { self.resolve(now, zone) }
    }

    /// What could not be tested without the year.
    pub fn fits(self, from: Timestamp, zone: &TimeZone) -> Result<(), Diagnostic> {
        let Self::Coming(day) = self else { return Ok(()) };
        day.next(from, zone).map_or(Ok(()), |at| day.fits(at))
    }

    fn in_words(text: &str) -> Result<Self, Diagnostic> {
        let (day, year) = date::read(text)?;
        Ok(match year.and_then(|year| day.in_year(year)) {
            Some(at) if day.zone.is_some() => Self::Exact(instant_of(day, Some(at), &TimeZone::UTC)),
            Some(at) => Self::Local(at),
            None => Self::Coming(day),
        })
    }
}

fn instant_of(day: DayOfYear, at: Option<DateTime>, zone: &TimeZone) -> Timestamp {
    at.and_then(|at| day.zone_or(zone).to_timestamp(at).ok()).unwrap_or(Timestamp::MAX)
}

impl FromStr for Moment {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let written = text;
        let mut words: Vec<_> = text.split_whitespace().map(str::to_owned).collect();
        if words.first().is_some_and(|word| word.eq_ignore_ascii_case("in")) {
            return words[1..].join(" ").parse().map(Self::After);
        }
        if let Some(time) = words.get_mut(1).filter(|time| time.find(':') == Some(1)) {
            time.insert(0, '0');
        }
        // With the year first, slashes leave no doubt.
        if let Some(date) = words.first_mut().filter(|date| date.find('/') == Some(4)) {
            *date = date.replacen('/', "-", 2);
        }
        let text = words.join(" ");
        let exact = text.parse().map(Self::Exact).ok();
        let zoned = || text.parse::<jiff::ZonedDateTime>().ok().map(|zoned| Self::Exact(zoned.timestamp()));
        // A bracketed zone that is unknown must not quietly become local time.
        let local = || text.parse().map(Self::Local).ok().filter(|_| !text.contains('['));
        let read = exact.or_else(zoned).or_else(local).or_else(|| text.parse().map(Self::After).ok());
        read.map_or_else(|| Self::in_words(written), Ok)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(instant) => write!(f, "at {instant}"),
            Self::Local(local) => write!(f, "at {}", local.strftime("%F %R")),
            Self::After(period) => write!(f, "after {period}"),
            Self::Coming(day) => write!(f, "at {day}"),
        }
    }
}

stored_as_text!(Moment, |moment| match moment {
    Moment::Exact(instant) => instant.to_string(),
    Moment::Local(local) => local.to_string(),
    Moment::After(period) => period.to_string(),
    Moment::Coming(day) => day.to_string(),
});

/// An instant as the database will give it back.
pub fn whole_millis(instant: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(instant.as_millisecond()).unwrap_or(instant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_as_people_write_them() {
        for (text, seconds) in [
            ("10m", 600),
            ("1h30m", 5400),
            ("1H30M", 5400),
            (" 2  Hours ", 7200),
            ("1d", 86_400),
            ("1.5h", 5400),
            ("1w", 604_800),
        ] {
            assert_eq!(text.parse(), Ok(Period::seconds(seconds)), "{text}");
        }
    }

    #[test]
    fn unclear_periods_are_refused() {
        for (text, cause) in [
            ("10", "not a length"),
            ("1M", "minutes or months"),
            ("1 month", "no fixed length"),
            ("-5m", "negative"),
            ("5m ago", "negative"),
            ("999999d", "over 100 years"),
        ] {
            assert!(text.parse::<Period>().unwrap_err().cause.contains(cause), "{text}");
        }
    }

    #[test]
    fn a_glance_has_two_units() {
        let glance = |millis| Period::millis(millis).rounded().to_string();
        assert_eq!(
            [glance(93_784_005), glance(3_725_000), glance(61_500), glance(1500), glance(15)],
            ["1d2h", "1h2m", "1m1s", "1s", "15ms"]
        );
    }

    #[test]
    fn moments_resolve_in_their_zone() {
        let (from, rome) = ("2027-01-01T00:00:00Z".parse().unwrap(), TimeZone::get("Europe/Rome").unwrap());
        for (text, instant) in [
            ("2027-01-05 9:00", "2027-01-05T08:00:00Z"),
            ("2027-01-05T09:00:00+03:00", "2027-01-05T06:00:00Z"),
            ("2027-01-05T09:00[Asia/Tokyo]", "2027-01-05T00:00:00Z"),
            ("2027/01/05 09:00", "2027-01-05T08:00:00Z"),
            ("In 2h", "2027-01-01T02:00:00Z"),
        ] {
            assert_eq!(text.parse::<Moment>().unwrap().resolve(from, &rome).to_string(), instant);
        }
        assert!("05/01/2027".parse::<Moment>().is_err());
        assert!("2027-01-05T09:00[Mars/Base]".parse::<Moment>().is_err());
    }
}
