//! The time zone that is written after a time: an offset, an IANA name, or a short name such as EST.

use std::fmt;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::fault::Diagnostic;
use super::text::listed;

/// Each with a place that uses it.
const SHORT: [(&str, &str); 15] = [
    ("ET EST EDT", "America/New_York"),
    ("CT CDT", "America/Chicago"),
    ("MT MST MDT", "America/Denver"),
    ("PT PST PDT", "America/Los_Angeles"),
    ("AKST AKDT", "America/Anchorage"),
    ("HST", "Pacific/Honolulu"),
    ("WET WEST", "Europe/Lisbon"),
    ("CET CEST", "Europe/Berlin"),
    ("EET EEST", "Europe/Helsinki"),
    ("MSK", "Europe/Moscow"),
    ("HKT", "Asia/Hong_Kong"),
    ("JST", "Asia/Tokyo"),
    ("KST", "Asia/Seoul"),
    ("AEST AEDT", "Australia/Sydney"),
    ("NZST NZDT", "Pacific/Auckland"),
];
const SHARED: [(&str, &str); 4] = [
    ("CST", "America/Chicago or Asia/Shanghai"),
    ("IST", "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem"),
    ("BST", "Europe/London or Asia/Dhaka"),
    ("AST", "America/Halifax or Asia/Riyadh"),
];

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| jiff::tz::db().available().map(|it| it.to_string()).collect());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Fixed(Offset),
    Named(&'static str),
    Short { name: &'static str, place: &'static str },
}

impl Zone {
    /// `None` for a word that is no zone.
    pub fn read(word: &str) -> Result<Option<Self>, Diagnostic> {
        let word = word.to_uppercase();
        if let Some((name, places)) = SHARED.iter().find(|(name, _)| *name == word) {
            let cause = format!("is ambiguous: {name} could be {places}");
            return Err(Diagnostic::new(cause, "write the zone's name, or an offset such as +01:00"));
        }
        let short = SHORT.iter().find_map(|(names, place)| {
            names.split(' ').find(|name| *name == word).map(|name| Self::Short { name, place })
        });
        let is_name = word.contains('/') && word.starts_with(char::is_alphabetic);
        let named = || is_name.then(|| NAMES.iter().find(|name| name.eq_ignore_ascii_case(&word)))?;
        Ok(short.or_else(|| offset(&word).map(Self::Fixed)).or_else(|| named().map(|name| Self::Named(name))))
    }

    pub fn rules(self) -> TimeZone {
        match self {
            Self::Fixed(offset) => offset.to_time_zone(),
            Self::Named(place) | Self::Short { place, .. } => TimeZone::get(place).unwrap_or(TimeZone::UTC),
        }
    }

    /// EST in July may mean New York's clock, or an hour later.
    pub fn fits(self, at: DateTime) -> Result<(), Diagnostic> {
        let (Self::Short { name, place }, rules) = (self, self.rules()) else { return Ok(()) };
        let then = rules.to_timestamp(at).map(|at| rules.to_offset_info(at).abbreviation().to_owned());
        match then {
            Ok(then) if then != name && name.len() > 2 => Err(Diagnostic::new(
                format!("on that day {place} is on {then}, and not on {name}"),
                format!("write {then}, the zone's name, or an offset such as +01:00"),
            )),
            _ => Ok(()),
        }
    }
}

/// "Z", "UTC", "GMT+2", "+02:00" or "-0500".
fn offset(word: &str) -> Option<Offset> {
    if listed("Z UTC GMT", word) {
        return Some(Offset::UTC);
    }
    let signed = word.trim_start_matches("UTC").trim_start_matches("GMT");
    let (sign, digits) = signed.strip_prefix('+').map(|it| (1, it)).or(signed.strip_prefix('-').map(|it| (-1, it)))?;
    let in_one = digits.split_at_checked(2).filter(|_| digits.len() == 4);
    let (hours, minutes) = digits.split_once(':').or(in_one).unwrap_or((digits, "0"));
    let number = |text: &str, most: u8| text.parse::<u8>().ok().filter(|it| *it <= most).map(i32::from);
    Offset::from_seconds(sign * (number(hours, 14)? * 3600 + number(minutes, 59)? * 60)).ok()
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(offset) => write!(f, "UTC{offset}"),
            Self::Named(name) | Self::Short { name, .. } => f.write_str(name),
        }
    }
}
