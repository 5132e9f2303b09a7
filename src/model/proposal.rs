//! A run's work on its way to a pull request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id::{RoutineName, RunId};
use super::issue::IssueRef;
use super::proof::CommitId;
use super::pull::PullRef;

/// A routine's `pr`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrRules {
    pub draft: bool,
    /// Null is the remote's default branch.
    pub base: Option<String>,
    /// Null is the one that holds the issues' repository, else `origin`.
    pub remote: Option<String>,
    pub labels: Vec<String>,
    pub babysit: bool,
    /// Null is unlimited.
    pub max_open: Option<u32>,
}

impl Default for PrRules {
    fn default() -> Self {
        Self { draft: true, base: None, remote: None, labels: Vec::new(), babysit: false, max_open: Some(5) }
    }
}

/// A repository on GitHub, or on a server like it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hosted {
    pub host: String,
    /// "owner/repo", in lower case.
    pub repository: String,
}

/// Where the work goes. It is stored before the first push, so that a second try finds what the first has made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub hosted: Hosted,
    pub remote: String,
    pub base: String,
    pub branch: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opened {
    pub name: PullRef,
    pub url: String,
    /// As far as loopd knows.
    pub is_closed: bool,
    /// It is a draft of proved work, which loopd has not tried to mark as ready.
    pub awaits_green: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub run: RunId,
    pub routine: RoutineName,
    /// The pull request has yet to be opened, or brought up to date.
    pub is_due: bool,
    pub destination: Option<Destination>,
    /// The run's work as it was last pushed.
    pub pushed: Option<CommitId>,
    pub opened: Option<Opened>,
    /// Why the last try failed.
    pub trouble: Option<String>,
}

impl Proposal {
    pub fn new(run: RunId, routine: RoutineName) -> Self {
        Self { run, routine, is_due: false, destination: None, pushed: None, opened: None, trouble: None }
    }

    pub fn open(&self) -> Option<&Opened> {
        self.opened.as_ref().filter(|it| !it.is_closed)
    }
}

/// What `loopctl pr` answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub run: RunId,
    pub pr_url: String,
    pub issue: Option<IssueRef>,
    /// Else it was there, and has been brought up to date.
    pub created: bool,
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Published {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = if self.created { "has its pull request" } else { "has all its work in its pull request" };
        write!(f, "run {} {what}: {}", self.run, self.pr_url)
    }
}
