//! The keys that say when a routine runs.

use jiff::tz::TimeZone;

use super::table::{Table, Value};
use crate::model::fault::Diagnostic;
use crate::model::hours::ActiveHours;
use crate::model::period::Period;
use crate::model::routine::{Missed, Overlap, Schedule, Trigger};
use crate::model::text::{nearest, quoted};

/// `unscheduled` is the trigger of a routine that names none.
pub fn schedule(table: Table<'_>, unscheduled: Trigger) -> Result<Schedule, Diagnostic> {
    let trigger = trigger(table)?.unwrap_or(unscheduled);
    if let Some(pace) = table.get("pace").filter(|_| trigger != Trigger::Auto) {
        return Err(pace.diagnostic("`pace` goes only with every = \"auto\"", "set that, or remove `pace`"));
    }
    Ok(Schedule {
        trigger,
        timezone: table.read("timezone", zone)?,
        active_hours: table.read("active_hours", hours)?.unwrap_or_default(),
        jitter: table.read("jitter", Value::parse)?.unwrap_or(Period::ZERO),
        missed: table.read("missed", Value::choice)?.unwrap_or(Missed::Once),
        late_limit: table.read("late_limit", Value::period)?.unwrap_or(Period::hours(24)),
        overlap: table.read("overlap", Value::choice)?.unwrap_or(Overlap::Skip),
        pace: table.read("pace", pace)?.unwrap_or((Period::minutes(1), Period::hours(1))),
    })
}

pub fn trigger(table: Table<'_>) -> Result<Option<Trigger>, Diagnostic> {
    let read = |value: Value<'_>| match value.key {
        "every" if value.is_word("auto") => Ok(Trigger::Auto),
        "every" => interval(value).map(Trigger::Every),
        "cron" => value.parse().map(Trigger::Cron),
        _ => value.parse().map(Trigger::At),
    };
    table.one_of(&["every", "cron", "at"], "schedules", "keep one")?.map(read).transpose()
}

pub fn hours(value: Value<'_>) -> Result<ActiveHours, Diagnostic> {
    value.items().into_iter().map(Value::parse).collect::<Result<_, _>>().map(ActiveHours)
}

pub fn interval(value: Value<'_>) -> Result<Period, Diagnostic> {
    let period = value.parse()?;
    if period < Period::seconds(1) {
        return Err(value.diagnostic(format!("`{}` is under the limit of 1 second", value.key), "write \"1s\" or more"));
    }
    Ok(period)
}

fn pace(value: Value<'_>) -> Result<(Period, Period), Diagnostic> {
    match value.items().into_iter().map(interval).collect::<Result<Vec<_>, _>>()?[..] {
        [shortest, longest] if shortest <= longest => Ok((shortest, longest)),
        _ => Err(Diagnostic::new("`pace` is not a shortest and a longest delay", "write pace = [\"1m\", \"1h\"]")),
    }
}

pub fn zone(value: Value<'_>) -> Result<TimeZone, Diagnostic> {
    let name = value.trimmed()?.replace(' ', "_");
    TimeZone::get(&name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let zones: Vec<_> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let city = |zone: &str| zone.rsplit('/').next().unwrap_or_default().to_lowercase();
        let same_city = zones.iter().map(String::as_str).find(|zone| city(zone) == city(&name));
        // Etc/GMT+2 is two hours *behind*, so an offset gets no suggestion.
        let near = || nearest(&name, zones.iter().map(String::as_str)).filter(|_| name.contains('/'));
        let fix = match same_city.filter(|_| !name.contains(['+', '-'])).or_else(near) {
            Some(near) => format!("did you mean \"{near}\"?"),
            None => "write an IANA name, such as \"Europe/Helsinki\" or \"UTC\"".to_owned(),
        };
        Diagnostic::new(format!("{} is not a time zone", quoted(&name)), fix)
    })
}
