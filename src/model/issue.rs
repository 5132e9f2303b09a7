//! An issue that a label has given to a routine.

use serde::{Deserialize, Serialize};

use super::event::{EventId, SourceId};
use super::period::Period;
use super::proposal::Hosted;
use super::pull::PullRef;

/// Issues and pull requests are numbered together, and named alike.
pub type IssueRef = PullRef;

/// A `github_issue` trigger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IssueWatch {
    pub hosted: Hosted,
    pub label: String,
    pub poll: Period,
}

/// GitHub's id of one setting of a label.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LabellingId(pub u64);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Issue {
    pub name: IssueRef,
    pub source: SourceId,
    pub title: String,
    /// The newest that has been judged.
    pub labelling: LabellingId,
    /// GitHub's `updated_at` when its labellings were last read.
    pub seen_at: String,
    pub stand: Stand,
    /// It is open, and has its label.
    pub is_labelled: bool,
    /// What its comment says.
    pub said: Option<String>,
    /// Its comment has nothing more to wait for.
    pub is_settled: bool,
}

/// What came of a labelling.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stand {
    /// Somebody with no write access set it, and gets no answer.
    Ignored,
    /// With why, for the issue's readers.
    Declined(String),
    Accepted(EventId),
}
