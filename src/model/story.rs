//! What happens in a run beside its passes: questions, reviews and approvals, and how far the work has come.

use std::fmt;
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limit::Amount;
use super::metric::Experiment;
use super::period::Instant;
use super::text::{counted, one_line};

/// How far a task list is worked through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
    /// The first task that is open, and not blocked.
    pub next: Option<String>,
    /// The tasks that are passed over, each with why if that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<String>,
}

/// A task that an agent has said it cannot do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    /// Its first line.
    pub task: String,
    pub why: String,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.done, self.total)
    }
}

/// What one pass changed in its folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Diffstat {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// The first few of the files.
    pub paths: Vec<String>,
    /// What is committed has changed, which is progress even if the files have not.
    pub committed: bool,
}

impl Diffstat {
    pub fn add(&mut self, path: &Path, added: u64, removed: u64) {
        (self.files, self.added, self.removed) = (self.files + 1, self.added + added, self.removed + removed);
        if self.paths.len() < 20 {
            self.paths.push(one_line(&path.to_string_lossy(), 200));
        }
    }

    pub fn is_nothing(&self) -> bool {
        self.files == 0 && !self.committed
    }
}

impl fmt::Display for Diffstat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.files, self.committed) {
            (0, false) => f.write_str("nothing changed"),
            (0, true) => f.write_str("earlier changes were committed"),
            (files, _) => write!(f, "{} changed, +{} -{}", counted(files, "file", "files"), self.added, self.removed),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ruling {
    Yes,
    No,
    Impossible,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub met: bool,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// `None` if it gave none that can be read.
    pub verdict: Option<Ruling>,
    pub requirements: Vec<Requirement>,
    /// The rest of what it said, or why it said nothing.
    pub text: String,
}

impl Review {
    pub fn without_verdict(why: String) -> Self {
        Self { verdict: None, requirements: Vec::new(), text: why }
    }

    /// "the reviewer says no, with 2 of 3 requirements met"
    pub fn headline(&self) -> String {
        let said = match self.verdict {
            Some(Ruling::Impossible) => "finds it impossible".to_owned(),
            Some(verdict) => format!("says {verdict}"),
            None => "gave no verdict".to_owned(),
        };
        let (met, all) = (self.requirements.iter().filter(|it| it.met).count(), self.requirements.len() as u64);
        match all {
            0 if self.text.is_empty() => format!("the reviewer {said}"),
            0 => format!("the reviewer {said}: {}", one_line(&self.text, 200)),
            _ => format!("the reviewer {said}, with {met} of {} met", counted(all, "requirement", "requirements")),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    Drift,
    Stall,
}

/// A sign that a fresh context may help.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub kind: Symptom,
    pub text: String,
}

/// What a run can need of a person.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Awaited {
    Reply,
    Approval,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub awaited: Awaited,
    /// The question, or what is to be approved.
    pub text: String,
}

/// What a person says to a run that waits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word {
    Reply(String),
    Approve,
    /// With no text, the run is cancelled.
    Reject(Option<String>),
}

/// What `loopctl continue` adds to a loop's limits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extension {
    pub passes: Option<u32>,
    pub budget: Option<Amount>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Speaker {
    Owner,
    Reviewer,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TimelineEvent {
    /// The planner has written the spec.
    Planned {
        text: String,
    },
    Question {
        text: String,
    },
    Answer {
        by: Speaker,
        text: String,
    },
    /// Protected files differ.
    Protect {
        text: String,
    },
    /// The goal's commands, tried while the rest of the goal does not hold yet.
    Check {
        holds: bool,
        text: String,
    },
    Review(Review),
    Experiment(Experiment),
    Approved,
    Rejected {
        text: String,
    },
    Continued {
        text: String,
    },
    /// The owner's word.
    Told {
        text: String,
    },
    Blocked {
        text: String,
    },
    /// The run has been given a newer revision.
    Revised {
        text: String,
    },
    /// Its branch has been put back to the end of the pass `to`.
    Undone {
        to: u32,
        text: String,
    },
    /// What the owner changed while attached.
    Attached {
        changed: bool,
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// The pass that it follows, or 0.
    pub pass: u32,
    #[schemars(with = "Instant")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub what: TimelineEvent,
}
