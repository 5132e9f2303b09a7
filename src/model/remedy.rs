//! What its owner can ask of loopd to put an error right.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id::{RoutineName, RunId};
use super::limit::Amount;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Remedy {
    Start {
        routine: RoutineName,
    },
    StopAndStart {
        routine: RoutineName,
    },
    Resume {
        routine: RoutineName,
    },
    ReleaseBrake,
    /// Or wait for it to end.
    Stop {
        run: RunId,
    },
    Reply {
        run: RunId,
    },
    /// Or reject it.
    Approve {
        run: RunId,
    },
    /// With a budget such as this.
    Continue {
        run: RunId,
        budget: Amount,
    },
    /// One that its owner holds.
    ResumeRun {
        run: RunId,
    },
    SeeRoutines,
    SeeRuns,
    SeeEvents,
    SeeInbox,
    /// One that a later version has added.
    #[serde(other)]
    Unknown,
}

impl Remedy {
    pub fn as_command(&self) -> String {
        match self {
            Self::Start { routine } => format!("`loopctl start {routine}` starts a new run"),
            Self::StopAndStart { routine } => format!("use `loopctl stop {routine}` and `start`"),
            Self::Resume { routine } => format!("run `loopctl resume {routine}` first"),
            Self::ReleaseBrake => "release it with `loopctl resume --all`".to_owned(),
            Self::Stop { run } => format!("wait for it, or run `loopctl stop {run}`"),
            Self::Reply { run } => format!("`loopctl reply {run} TEXT` answers"),
            Self::Approve { run } => {
                format!("`loopctl approve {run}` accepts it, and `loopctl reject {run} TEXT` sends it back")
            }
            Self::Continue { budget, .. } => format!("give it more with --budget, such as --budget '{budget}'"),
            Self::ResumeRun { run } => format!("run `loopctl resume {run}` first"),
            Self::SeeRoutines => "`loopctl status` lists the routines".to_owned(),
            Self::SeeRuns => "`loopctl runs` lists the runs".to_owned(),
            Self::SeeEvents => "`loopctl events` lists the events".to_owned(),
            Self::SeeInbox => "`loopctl inbox` lists what needs you".to_owned(),
            Self::Unknown => String::new(),
        }
    }
}
