//! What a routine listens for, and what is recorded of each thing that it hears.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::id::{RoutineName, RunId};
use super::issue::{IssueRef, IssueWatch};
use super::period::{Instant, Period};
use super::pull::{Decision, PullRef, PullWatch, Which};
use super::run::Outcome;

/// Of what the events of one run add to its prompt.
pub const MAX_TOLD_BYTES: usize = 32 * 1024;
pub const MAX_TOLD: usize = 100;

/// One entry of `on`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subscription {
    pub source: Source,
    pub pacing: Pacing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pacing {
    /// Between the starts of two runs.
    pub min_gap: Period,
    /// Of runs. `None` is unlimited.
    pub max_per_hour: Option<u32>,
    /// The most events in one run.
    pub batch: u32,
    pub retries: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    File(FileWatch),
    Webhook(Hook),
    After(Chain),
    GithubPr(PullWatch),
    GithubIssue(IssueWatch),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileWatch {
    pub pattern: String,
    pub ignore: Vec<String>,
    pub settle: Period,
    /// Files that are there when the trigger is added count as new.
    pub existing: bool,
    /// What may be the routine's own write does not wake it.
    pub ignore_own: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub secret_env: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chain {
    pub routine: RoutineName,
    /// `None` is every success.
    pub outcomes: Option<Vec<Outcome>>,
    pub on_change: bool,
}

/// A source as a routine names it, such as "webhook deploy". It stays the same when the options are edited.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SourceId(pub String);

impl SourceId {
    pub fn after(routine: &RoutineName) -> Self {
        Self(format!("after {routine}"))
    }

    /// Of the trigger that `babysit` adds.
    pub fn babysit() -> Self {
        Self("pr babysit".to_owned())
    }

    /// The key of `on`, and its value.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once(' ').unwrap_or_default()
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Source {
    pub fn id(&self) -> SourceId {
        match self {
            Self::File(watch) => SourceId(format!("file {}", watch.pattern)),
            Self::Webhook(hook) => SourceId(format!("webhook {}", hook.name)),
            Self::After(chain) => SourceId::after(&chain.routine),
            Self::GithubPr(watch) => match watch.which {
                Which::One(number) => SourceId(format!("github_pr {}#{number}", watch.repository)),
                Which::Mine => SourceId(format!("github_pr {}", watch.repository)),
                Which::Opened => SourceId::babysit(),
            },
            Self::GithubIssue(watch) => SourceId(format!("github_issue {} {}", watch.hosted.repository, watch.label)),
        }
    }

    pub fn issues(&self) -> Option<&IssueWatch> {
        if let Self::GithubIssue(watch) = self { Some(watch) } else { None }
    }

    /// How often it asks GitHub.
    pub fn poll(&self) -> Option<Period> {
        if let Self::GithubPr(watch) = self { Some(watch.poll) } else { self.issues().map(|watch| watch.poll) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct EventId(pub i64);

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventState {
    Waiting,
    /// A run has it.
    Taken,
    Handled,
    /// It needed no work, or no longer does.
    Skipped,
    /// Its retries are used up.
    Failed,
    Cancelled,
}

/// What loopd itself needs to know of an event.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Detail {
    #[default]
    Plain,
    File {
        path: String,
        /// How many runs in a row were woken by a file that had turned up during the one before.
        echoes: u32,
    },
    FailedCheck {
        commit: String,
        /// Of GitHub Actions, which can run it again.
        job: Option<u64>,
    },
    Conflict {
        commit: String,
    },
    Feedback {
        url: String,
        /// The first comment of its thread, if it is on the diff.
        thread: Option<u64>,
        is_bot: bool,
    },
    Issue {
        name: IssueRef,
    },
}

impl Detail {
    pub fn issue(&self) -> Option<&IssueRef> {
        if let Self::Issue { name } = self { Some(name) } else { None }
    }

    /// The head of the pull request that it was true of.
    pub fn commit(&self) -> Option<&str> {
        if let Self::FailedCheck { commit, .. } | Self::Conflict { commit } = self { Some(commit) } else { None }
    }
}

/// An event on its way into the store.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arrival {
    /// A second with the same key is a duplicate.
    pub key: Option<String>,
    /// Events of a pull request share runs only with each other.
    pub pull: Option<PullRef>,
    pub summary: String,
    /// For a prompt.
    pub text: String,
    /// JSON, for `LOOPD_EVENT_FILE`.
    pub data: String,
    pub detail: Detail,
    /// It wakes nobody for this long, though it goes with a run that something else starts.
    pub delay: Option<Period>,
    /// Why it is only recorded.
    pub skip: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub id: EventId,
    pub routine: RoutineName,
    pub source: SourceId,
    #[serde(skip)]
    pub key: Option<String>,
    pub pull_request: Option<PullRef>,
    #[schemars(with = "Instant")]
    pub at: Timestamp,
    pub summary: String,
    #[serde(skip)]
    pub detail: Detail,
    /// What it takes of a batch.
    #[serde(skip)]
    pub size: u64,
    pub state: EventState,
    pub reason: Option<String>,
    /// The latest that had it.
    pub run: Option<RunId>,
    pub failures: u32,
    pub interruptions: u32,
    #[schemars(with = "Instant")]
    pub not_before: Timestamp,
    pub decision: Option<Decision>,
}

/// An event as a run's prompt has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Told {
    pub id: EventId,
    pub text: String,
    pub detail: Detail,
}
