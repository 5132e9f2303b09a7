//! A checklist's tasks: when each is due, and what loopd remembers of it.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::cron::Cron;
use super::hours::ActiveHours;
use super::period::{Moment, Period};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cadence {
    /// Whenever the routine's own schedule fires.
    Beat,
    Every(Period),
    Cron(Cron),
    At(Moment),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub cadence: Cadence,
    pub hours: ActiveHours,
    /// In place of the routine's.
    #[serde(default, with = "jiff::fmt::serde::tz::optional", skip_serializing_if = "Option::is_none")]
    pub zone: Option<TimeZone>,
}

impl Timing {
    /// Whether a zone makes a difference to it.
    pub fn follows_a_clock(&self) -> bool {
        matches!(self.cadence, Cadence::Cron(_) | Cadence::At(Moment::Local(_) | Moment::Coming(_)))
            || !self.hours.0.is_empty()
    }

    pub fn zone_or<'a>(&'a self, routines: &'a TimeZone) -> &'a TimeZone {
        self.zone.as_ref().unwrap_or(routines)
    }
}

impl From<Cadence> for Timing {
    fn from(cadence: Cadence) -> Self {
        Self { cadence, hours: ActiveHours::default(), zone: None }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cadence {
            Cadence::Beat => f.write_str("each beat"),
            Cadence::Every(period) => write!(f, "every {period}"),
            Cadence::Cron(cron) => write!(f, "cron {cron}"),
            Cadence::At(moment) => moment.fmt(f),
        }?;
        if !self.hours.0.is_empty() {
            write!(f, ", within {}", self.hours)?;
        }
        self.zone.iter().filter_map(TimeZone::iana_name).try_for_each(|zone| write!(f, ", {zone}"))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskState {
    pub name: String,
    pub timing: Timing,
    /// A task that has left the file is remembered, in case it comes back.
    pub in_file: bool,
    /// When it was first seen with this cadence.
    pub since: Timestamp,
    /// The newest due time that has been dealt with.
    pub done: Option<Timestamp>,
    pub failures: u32,
    /// It is not tried before this, however due it is.
    pub not_before: Option<Timestamp>,
    /// Asked for by hand, whatever its time.
    pub forced: bool,
}

/// What became of a task that a run took up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskEnd {
    pub name: String,
    /// Its run succeeded, or its `when` said that there was nothing to do.
    pub done: bool,
    /// When it was found due.
    pub at: Timestamp,
}

/// What a finding is about: a task by its name, or `None` for the routine's work as a whole or its text with no cadence.
pub type Subject = Option<String>;
