//! Recurrence rules (RFC 5545). The `rrule` crate expands them on the wall clock, which it is given as UTC.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use rrule::{Frequency, NWeekday, RRule, RRuleSet, Tz, Unvalidated};

use super::fields::Read;
use super::times::{COMPARED, Due, Times, cron_of, stepped};
use crate::model::cron::Cron;
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::text::{one_line, quoted};

/// How many of a rule's times are looked at.
const PATIENCE: usize = 100_000;

pub struct Recurrence {
    pub times: Times,
    /// Why the schedule is too far from the rule to run unseen.
    pub off: Vec<String>,
}

fn unreadable(why: impl ToString) -> Diagnostic {
    let cause = format!("`rrule` cannot be read: {}", one_line(&why.to_string(), 160));
    Diagnostic::new(cause, "mend the job, or write its routine by hand")
}

/// A rule with no `DTSTART` starts at `created`.
pub fn read(text: &str, created: Timestamp, local: &TimeZone, now: Timestamp) -> Read<Recurrence> {
    let (mut zone, mut parts, mut off) = (local.clone(), Vec::new(), Vec::new());
    let mut start = wall(local.to_datetime(created)).div_euclid(60) * 60;
    for line in text.replace("\\n", "\n").split_whitespace() {
        let (head, value) = line.split_once(':').unwrap_or(("RRULE", line));
        match &*head.split(';').next().unwrap_or_default().to_uppercase() {
            "DTSTART" => {
                if let Some(name) = head.split(';').find_map(|it| it.strip_prefix("TZID=")) {
                    let unknown = |_| unreadable(format!("{} is not a time zone", quoted(name)));
                    zone = TimeZone::get(name.trim_matches('"')).map_err(unknown)?;
                }
                zone = if value.ends_with('Z') { TimeZone::UTC } else { zone };
                start = wall(civil(value, 0)?);
            }
            "RRULE" if parts.is_empty() => parts = value.to_uppercase().split(';').map(str::to_owned).collect(),
            other => off.push(format!("a further line of its rule, {}, is not carried over", quoted(other))),
        }
    }
    let until = parts.iter().find_map(|part| part.strip_prefix("UNTIL=")).map(|value| {
        let zone = if value.ends_with('Z') { &TimeZone::UTC } else { &zone };
        zone.to_timestamp(civil(value, 235_959)?).map_err(unreadable)
    });
    let expires = until.transpose()?.map(|last| Period::seconds(1).after(last));
    parts.retain(|part| !part.is_empty() && !part.starts_with("UNTIL="));
    let given = parse(&parts.join(";"))?;
    let step = seconds_in(given.get_freq()).map(|unit| unit * i64::from(given.get_interval()));
    // Whole steps keep the phase, and spare a walk through years of minutes. Two hours cover a change of the clock.
    if let Some(step) = step.filter(|_| given.get_count().is_none()) {
        start += ((wall(zone.to_datetime(now)) - 7200 - start) / step - 1).max(0) * step;
    }
    let first = chrono::DateTime::from_timestamp(start, 0).ok_or_else(|| unreadable("it starts too far off"))?;
    let first = first.with_timezone(&Tz::UTC);
    let rule = given.clone().validate(first).map_err(unreadable)?;

    let instant = |at: chrono::DateTime<Tz>| {
        zone.to_timestamp(TimeZone::UTC.to_datetime(Timestamp::from_second(at.timestamp()).ok()?)).ok()
    };
    let set = RRuleSet::new(first).rrule(rule.clone()).limit();
    let coming = (&set).into_iter().take(2 * PATIENCE).map_while(instant).filter(|at| *at > now);
    let mut original: Vec<_> = coming.take(if rule.get_count().is_some() { PATIENCE } else { 2 * COMPARED }).collect();
    // Times in a gap of the clock land on those after it.
    original.sort();
    original.dedup();
    let runs_left = rule.get_count().map(|_| original.len() as u32);
    original.truncate(COMPARED);

    let due = match (&original[..], as_cron(&given, &rule, start), step) {
        ([only], ..) if runs_left.is_some() => Due::At(*only),
        (_, Some((cron, true)), _) => Due::Cron(cron),
        (_, nearest, step) => {
            let every = step.filter(|step| is_even(&original, *step) || *step < 86_400 && given.get_interval() > 1);
            if every.is_none_or(|step| !is_even(&original, step)) || has_gaps(&given) {
                off.push("no cron says its rule; check the schedule".to_owned());
            }
            let cron = nearest.map(|(cron, _)| Due::Cron(cron));
            every.map(|step| Due::Every(Period::seconds(step))).or(cron).unwrap_or(Due::Never)
        }
    };
    Ok(Recurrence {
        times: Times { start: instant(first), expires, runs_left, ..Times::new(due, &zone, original) },
        off,
    })
}

fn parse(text: &str) -> Read<RRule<Unvalidated>> {
    // The crate cuts a weekday by bytes.
    if !text.is_ascii() {
        return Err(unreadable("it has a character that is not ASCII"));
    }
    let rule: RRule<Unvalidated> = text.parse().map_err(unreadable)?;
    let interval = rule.get_interval();
    if interval == 0 || rule.get_count().is_some_and(|count| count as usize > PATIENCE) {
        return Err(unreadable(format!("INTERVAL must be 1 or more, and COUNT at most {PATIENCE}")));
    }
    let is_hourly =
        rule.get_freq() == Frequency::Minutely && interval.is_multiple_of(60) && rule.get_by_minute().is_empty();
    Ok(if is_hourly { rule.freq(Frequency::Hourly).interval(interval / 60) } else { rule })
}

/// Whether it leaves out some of its steps, which ten times may be too few to show.
fn has_gaps(rule: &RRule<Unvalidated>) -> bool {
    let frequency = rule.get_freq();
    !(rule.get_by_month().is_empty() && rule.get_by_month_day().is_empty() && rule.get_by_year_day().is_empty())
        || frequency >= Frequency::Daily && (1..7).contains(&rule.get_by_weekday().len())
        || frequency >= Frequency::Hourly && !rule.get_by_hour().is_empty()
}

/// `20270105T090000`, or a date alone, which is at `time`.
fn civil(text: &str, time: u32) -> Read<DateTime> {
    let text = text.trim_end_matches('Z');
    let whole = if text.parse::<Date>().is_ok() && text.len() == 8 { format!("{text}T{time:06}") } else { text.into() };
    whole.parse().map_err(|_| unreadable(format!("{} is not a date and time", quoted(text))))
}

fn wall(time: DateTime) -> i64 {
    TimeZone::UTC.to_timestamp(time).map_or(0, |it| it.as_second())
}

fn seconds_in(frequency: Frequency) -> Option<i64> {
    match frequency {
        Frequency::Secondly => Some(1),
        Frequency::Minutely => Some(60),
        Frequency::Hourly => Some(3600),
        Frequency::Daily => Some(86_400),
        Frequency::Weekly => Some(7 * 86_400),
        Frequency::Monthly | Frequency::Yearly => None,
    }
}

/// Whether the times are a step apart, give or take a change of the clock.
fn is_even(times: &[Timestamp], step: i64) -> bool {
    times.windows(2).all(|pair| [0, 3600].contains(&(pair[1].as_second() - pair[0].as_second() - step).abs()))
}

/// The nearest cron, and whether it says all of the rule. `rule` has what `given` leaves to its start.
fn as_cron(given: &RRule<Unvalidated>, rule: &RRule, start: i64) -> Option<(Cron, bool)> {
    let (frequency, interval) = (rule.get_freq(), i64::from(rule.get_interval()));
    let month = i64::from(TimeZone::UTC.to_datetime(Timestamp::from_second(start).ok()?).month());
    let mut has_interval = interval == 1;
    // `one` is the start's value, and `base` the field's lowest.
    let mut field = |own: Frequency, values: &[u8], one: i64, base: i64, size: i64| {
        let step = if frequency == own && size % interval == 0 { interval } else { 1 };
        has_interval |= step > 1;
        let is_on_step = |value: &i64| (value - one) % step == 0;
        match values {
            [] if base == 0 || step == 1 => stepped(one, step, size),
            [] => joined((base..base + size).filter(is_on_step)),
            _ => joined(values.iter().map(|it| i64::from(*it)).filter(is_on_step)),
        }
    };
    let second = field(Frequency::Secondly, rule.get_by_second(), start.rem_euclid(60), 0, 60);
    let minute = field(Frequency::Minutely, rule.get_by_minute(), start.rem_euclid(3600) / 60, 0, 60);
    let hour = field(Frequency::Hourly, rule.get_by_hour(), start.rem_euclid(86_400) / 3600, 0, 24);
    let month = field(Frequency::Monthly, rule.get_by_month(), month, 1, 12);

    let days = Some(given.get_by_month_day()).filter(|it| !it.is_empty()).unwrap_or(rule.get_by_month_day());
    let day = joined(days.iter().map(|day| if *day < 0 { "L".to_owned() } else { day.to_string() }));
    // The first or the last of one weekday is all that cron has of BYSETPOS.
    let position = match (rule.get_by_set_pos(), rule.get_by_weekday()) {
        ([position], [_]) if frequency == Frequency::Monthly => Some(*position),
        _ => None,
    };
    let weekdays = rule.get_by_weekday().iter().map(|it| match *it {
        NWeekday::Every(day) => (position, day),
        NWeekday::Nth(number, day) => (Some(i32::from(number)), day),
    });
    let in_month = frequency == Frequency::Monthly || !rule.get_by_month().is_empty();
    let is_whole = has_interval
        && days.iter().all(|day| *day >= -1)
        && weekdays.clone().all(|(number, _)| number.is_none_or(|number| number >= -1 && in_month))
        && (rule.get_by_set_pos().is_empty() || position.is_some())
        && rule.get_by_year_day().is_empty()
        && rule.get_by_week_no().is_empty();
    let weekday = joined(weekdays.map(|(number, day)| match number {
        None => day.to_string().to_lowercase(),
        Some(..0) => format!("{}L", day.num_days_from_sunday()),
        Some(number) => format!("{}#{number}", day.num_days_from_sunday()),
    }));
    // In a rule both kinds of day must match, which `+` asks of cron.
    let weekday = if day != "*" && weekday != "*" { format!("+{weekday}") } else { weekday };
    cron_of(&[second, minute, hour, day, month, weekday]).map(|cron| (cron, is_whole))
}

fn joined(values: impl Iterator<Item = impl ToString>) -> String {
    let values: Vec<_> = values.map(|value| value.to_string()).collect();
    if values.is_empty() { "*".to_owned() } else { values.join(",") }
}
