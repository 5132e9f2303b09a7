//! Cron expressions, with Debian cron's rules for daylight saving and for the two day fields.

use std::fmt;
use std::str::FromStr;

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::fault::Diagnostic;
use super::text::{counted, one_line, quoted, stored_as_text};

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

/// One field of an expression, which counts from `first` to `last` and starts again each `cycle`.
struct Field {
    name: &'static str,
    unit: &'static str,
    cycle: &'static str,
    first: u32,
    last: u32,
    /// One unit, as `every` has it.
    every: (u32, char),
}

/// From the last field to the first, as seconds may be left out.
const FIELDS: [Field; 6] = [
    Field { name: "weekday", unit: "day", cycle: "week", first: 0, last: 6, every: (1, 'd') },
    Field { name: "month", unit: "month", cycle: "year", first: 1, last: 12, every: (30, 'd') },
    Field { name: "day", unit: "day", cycle: "month", first: 1, last: 31, every: (1, 'd') },
    Field { name: "hour", unit: "hour", cycle: "day", first: 0, last: 23, every: (1, 'h') },
    Field { name: "minute", unit: "minute", cycle: "hour", first: 0, last: 59, every: (1, 'm') },
    Field { name: "second", unit: "second", cycle: "minute", first: 0, last: 59, every: (1, 's') },
];

impl Field {
    fn doubt(&self, text: &str) -> Option<String> {
        let Self { name, unit, cycle, first, last, every: (size, letter) } = *self;
        let (range, step) = text.split_once('/')?;
        let (step, length) = (step.parse::<u32>().ok().filter(|step| *step > 1)?, last - first + 1);
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (from.parse().ok()?, to.parse::<u32>().ok()?.min(last)),
            None if range == "*" || range.is_empty() => (first, last),
            None => (range.parse().ok()?, last),
        };
        let hits: Vec<u32> = (from..=to).step_by(step as usize).collect();
        let (start, end) = (*hits.first()?, *hits.last()?);
        let gap = length - (end - start);
        // A narrower range, such as 9-17/3, says that a pause is meant.
        let is_window = (from >= first + step || to < last) && hits.len() > 1;
        // Months differ in length, so no step divides them all.
        if is_window || (gap == step && name != "day") {
            return None;
        }
        let does = match &hits[..] {
            [_] => format!("only at {name} {start}, once each {cycle}"),
            _ => {
                let all: Vec<_> = hits.iter().map(u32::to_string).collect();
                let all = if all.len() > 6 { format!("{}, {} … {end}", all[0], all[1]) } else { all.join(", ") };
                let gap = if name == "day" { "uneven".to_owned() } else { counted(gap, unit, &format!("{unit}s")) };
                format!("at {name}s {all}, and the gap from {end} to the next {cycle}'s {start} is {gap}")
            }
        };
        Some(format!(
            "{} in `cron` is not every {step} {unit}s: it fires {does}; for even gaps write every = \"{}{letter}\"",
            quoted(text),
            u64::from(step) * u64::from(size),
        ))
    }
}

impl Cron {
    /// What it really does, if a step in it reads as an interval and is none.
    pub fn doubt(&self) -> Option<String> {
        let of_field = |(field, text): (&Field, &str)| text.split(',').find_map(|part| field.doubt(part));
        FIELDS.iter().zip(self.text.rsplit(' ')).filter_map(of_field).last()
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    fn doubt(text: &str) -> Option<String> {
        text.parse::<Cron>().unwrap_or_else(|flaw| panic!("{flaw}")).doubt()
    }

    #[test]
    fn a_step_that_is_no_interval_is_explained() {
        for (text, does, every) in [
            ("*/75 * * * *", "only at minute 0, once each hour", "75m"),
            ("*/45 * * * *", "at minutes 0, 45, and the gap from 45 to the next hour's 0 is 15 minutes", "45m"),
            ("0-59/7 * * * *", "at minutes 0, 7 … 56", "7m"),
            ("5/25 * * * *", "at minutes 5, 30, 55", "25m"),
            ("0 */5 * * *", "at hours 0, 5, 10, 15, 20, and the gap from 20 to the next day's 0 is 4 hours", "5h"),
            ("0 */36 * * *", "only at hour 0, once each day", "36h"),
            ("0 9 */2 * *", "at days 1, 3 … 31", "2d"),
            ("0 9 1 */5 *", "at months 1, 6, 11", "150d"),
            ("0 9 * * */2", "at weekdays 0, 2, 4, 6", "2d"),
            ("*/90 * * * * *", "only at second 0, once each minute", "90s"),
        ] {
            let doubt = doubt(text).expect(text);
            assert!(doubt.contains(does) && doubt.ends_with(&format!("every = \"{every}\"")), "{doubt}");
        }
    }

    #[test]
    fn even_steps_and_windows_are_not_doubted() {
        let even = ["*/15 * * * *", "*/60 * * * *", "5-59/15 * * * *", "0 1-23/2 * * *", "0 0 1 */3 *", "0 0 */1 * *"];
        for text in even.into_iter().chain(["0 9-17/3 * * 1-5/2", "0 8-23/5 * * *", "0,45 * * * *", "@daily"]) {
            assert_eq!(doubt(text), None, "{text}");
        }
    }
}
