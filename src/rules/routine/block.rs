//! The TOML inside a checklist's `loopd` fence.

use std::path::Path;

use jiff::tz::TimeZone;

use super::check::gate;
use super::paths::Paths;
use super::schedule::{hours, trigger, zone};
use super::table::{Keys, Table, Value, document};
use crate::model::check::Check;
use crate::model::fault::Diagnostic;
use crate::model::hours::ActiveHours;
use crate::model::routine::Trigger;
use crate::model::task::Cadence;

const KEYS: Keys =
    Keys { known: &["every", "cron", "at", "when", "active_hours", "timezone", "context"], misplaced: &[] };

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Block {
    pub cadence: Option<Cadence>,
    pub hours: Option<ActiveHours>,
    pub zone: Option<TimeZone>,
    pub when: Option<Check>,
    pub is_context: bool,
}

pub fn parse(text: &str, user_home: Option<&Path>) -> Result<Block, Diagnostic> {
    let entries = document(text)?;
    let table = Table::new(&entries, &KEYS)?;
    let is_context = table.read("context", Value::flag)?.unwrap_or(false);
    if let Some(other) = table.values().find(|value| is_context && value.key != "context") {
        return Err(
            other.diagnostic(format!("context is never due, so it has no `{}`", other.key), "remove one of the two")
        );
    }
    let cadence = match trigger(table)? {
        None => None,
        Some(Trigger::Every(period)) => Some(Cadence::Every(period)),
        Some(Trigger::Cron(cron)) => Some(Cadence::Cron(cron)),
        Some(Trigger::At(moment)) => Some(Cadence::At(moment)),
        Some(_) => return Err(Diagnostic::new("a task cannot pace itself", "write an interval, such as \"10m\"")),
    };
    let paths = Paths { base: Path::new(""), user_home };
    Ok(Block {
        cadence,
        hours: table.read("active_hours", hours)?,
        zone: table.read("timezone", zone)?,
        when: table.read("when", |value| gate(value, paths))?,
        is_context,
    })
}
