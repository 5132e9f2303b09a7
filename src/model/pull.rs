//! A pull request that a routine looks after, and what its runs decide and do.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::{EventId, SourceId};
use super::period::Period;
use super::text::stored_as_text;

pub const TOKEN_VARIABLES: [&str; 2] = ["GITHUB_TOKEN", "GH_TOKEN"];
pub const GITHUB: &str = "github.com";

/// A `github_pr` trigger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PullWatch {
    pub host: String,
    /// "owner/repo", in lower case.
    pub repository: String,
    pub which: Which,
    pub poll: Period,
    pub bots: Vec<String>,
    pub remote: Option<String>,
    pub may: Permissions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Which {
    One(u64),
    /// All the open ones of the token's user.
    Mine,
    /// Those that the routine has opened, wherever they are.
    Opened,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    pub push: bool,
    pub reply: bool,
    pub rerun: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PullRef {
    pub repository: String,
    pub number: u64,
}

impl fmt::Display for PullRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repository, self.number)
    }
}

impl std::str::FromStr for PullRef {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (repository, number) = text.split_once('#').unwrap_or_default();
        Ok(Self { repository: repository.to_owned(), number: number.parse()? })
    }
}

stored_as_text!(PullRef, PullRef::to_string);

/// An open pull request, as it was last seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    pub name: PullRef,
    pub source: SourceId,
    pub title: String,
    pub url: String,
    pub head_branch: String,
    /// The repository that holds that branch, if it is another.
    pub fork: Option<String>,
    pub base_branch: String,
    pub readiness: Readiness,
}

/// `seen` and `told` each hold the commit that it is true of.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readiness {
    /// At the last poll.
    pub seen: Option<String>,
    pub told: Option<String>,
    /// The newest event at the time when the owner was told.
    pub told_after: Option<EventId>,
    /// The same two, for checks that were cancelled.
    #[serde(default)]
    pub cancel_seen: Option<String>,
    #[serde(default)]
    pub cancel_told: Option<String>,
}

/// A run's work on a pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullWork {
    pub pull: Pull,
    pub remote: Option<String>,
    pub may: Permissions,
    pub fetched: Option<Fetched>,
    /// Events about a commit that is no longer the head.
    pub stale: Vec<EventId>,
    pub decisions: BTreeMap<EventId, Decision>,
    pub push: Option<Push>,
}

/// The commits at the ends of a pull request's two branches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    pub head: String,
    pub base: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Push {
    NothingChanged,
    /// With the command that would do it.
    NotAllowed(String),
    /// Its agent claims no fix, so what it changed is only what it tried.
    Withheld,
    /// With the commit.
    Done(String),
    Failed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    Accept,
    Pushback,
    Escalate,
    Rerun,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub choice: Choice,
    pub text: String,
    /// What loopd has yet to do about it, or has done.
    pub act: Option<Act>,
    /// It now rests with the owner.
    pub needs_owner: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Act {
    #[serde(flatten)]
    pub deed: Deed,
    pub done: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Deed {
    Reply { body: String, thread: Option<u64> },
    Rerun { job: u64 },
}

impl Decision {
    /// What is still to be done on GitHub.
    pub fn due(&self) -> Option<&Deed> {
        self.act.as_ref().filter(|act| !act.done).map(|act| &act.deed)
    }
}
