//! What loopd remembers about a routine between runs.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScheduleState {
    pub phase: Phase,
    /// Why it is not active.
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

/// A routine's state, with the distinctions that decide what can undo it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Active,
    Paused,
    /// Paused by `pause --all`.
    Braked,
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
            Self::Paused | Self::Braked => RoutineState::Paused,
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
