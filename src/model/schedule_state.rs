//! What loopd remembers about a routine between runs.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduleState {
    pub phase: Phase,
    /// The brake is on, and it has not been freed from it. This is read from the brake, and is not stored with the rest.
    pub is_braked: bool,
    /// Why its phase is not active.
    pub reason: Option<String>,
    /// When its trigger was set: the origin of an `every` grid, and of "in 2h".
    pub anchor: Timestamp,
    /// The newest due time that has a fate.
    pub cursor: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    /// Runs that started work.
    pub runs: u32,
    /// Agent runs in a row that failed.
    pub failures: u32,
    pub backoff_until: Option<Timestamp>,
}

impl ScheduleState {
    pub fn is_active(&self) -> bool {
        self.state() == RoutineState::Active
    }

    /// As its owner sees it.
    pub fn state(&self) -> RoutineState {
        if self.is_held_by_the_brake() { RoutineState::Paused } else { self.phase.state() }
    }

    pub fn why(&self) -> Option<String> {
        if self.is_held_by_the_brake() { Some("by `loopctl pause --all`".to_owned()) } else { self.reason.clone() }
    }

    fn is_held_by_the_brake(&self) -> bool {
        self.is_braked && self.phase == Phase::Active
    }
}

/// A routine's state, with the distinctions that decide what can undo it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Active,
    Paused,
    Finished,
    /// Finished because its file left a routines folder.
    Orphaned,
    /// The same for a routine that was paused, and will be again if the file comes back.
    Shelved,
    /// Kept only so that an unchanged file in a routines folder does not bring it back.
    Removed,
}

impl Phase {
    pub fn has_lost_its_file(self) -> bool {
        matches!(self, Self::Orphaned | Self::Shelved)
    }

    pub fn state(self) -> RoutineState {
        match self {
            Self::Active => RoutineState::Active,
            Self::Paused => RoutineState::Paused,
            Self::Finished | Self::Orphaned | Self::Shelved | Self::Removed => RoutineState::Finished,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoutineState {
    Active,
    Paused,
    Finished,
}

/// How a routine came to the daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Added,
    Folder,
}
