//! Cron expressions, with Debian cron's rules for daylight saving and for the two day fields.

use std::fmt;
use std::str::FromStr;

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::fault::Diagnostic;
use super::text::{one_line, quoted, stored_as_text};

#[derive(Debug, Clone)]
pub struct Cron {
    text: String,
    pattern: Box<croner::Cron>,
}

const NICKNAMES: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

impl Cron {
    /// The first fire strictly after `moment`.
    pub fn next_after(&self, moment: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let second = Timestamp::from_second(moment.as_millisecond().div_euclid(1000)).ok()?;
        let next = self.pattern.find_next_occurrence(&second.to_zoned_datetime(zone.clone()), false).ok()?;
        Some(next.timestamp()).filter(|next| *next > moment)
    }

    /// On a day on which it fires at all, and the clock does not change.
    pub fn fires_a_day(&self, near: Timestamp) -> u64 {
        let day_of = |at: &Timestamp| at.as_second().div_euclid(86_400);
        let eve = Timestamp::from_second(day_of(&near) * 86_400 - 1).unwrap_or(near);
        let first = self.next_after(eve, &TimeZone::UTC);
        let fires = std::iter::successors(first, |at| self.next_after(*at, &TimeZone::UTC));
        fires.take_while(|at| Some(day_of(at)) == first.as_ref().map(day_of)).count() as u64
    }
}

impl FromStr for Cron {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let invalid = |why: &str| {
            Diagnostic::new(
                format!("{} is not a cron expression: {}", quoted(&text), one_line(why, 120)),
                "write minute (0-59), hour (0-23), day (1-31), month and weekday, such as \"0 9 * * mon-fri\", or \"@daily\"",
            )
        };
        let expanded =
            NICKNAMES.iter().find(|(nickname, _)| text.eq_ignore_ascii_case(nickname)).map_or(&*text, |n| n.1);
        let ([minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday]) =
            expanded.split(' ').collect::<Vec<_>>()[..]
        else {
            return Err(invalid("it needs 5 fields, or 6 with leading seconds"));
        };
        let starred = |a: &str, b: &str| a.starts_with('*') || b.starts_with('*');
        let parser = CronParser::builder()
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(if starred(minute, hour) { FixedTimeRule::SingleValue } else { FixedTimeRule::All })
            .dom_and_dow(starred(day, weekday))
            .build();
        let pattern = Box::new(parser.parse(expanded).map_err(|error| invalid(&error.to_string()))?);
        let cron = Self { text, pattern };
        match cron.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(cron),
            None => Err(Diagnostic::new(
                format!("{} never fires", quoted(&cron.text)),
                "pick a day that the month has; `L` is a month's last day",
            )),
        }
    }
}

stored_as_text!(Cron, Cron::to_string);

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.text.eq_ignore_ascii_case(&other.text)
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
