//! What an owner does to a loop while it works.

use serde::{Deserialize, Serialize};

use super::id::Revision;
use super::proof::CommitId;
use super::worktree::Stage;

/// Of all that one run has been told, as each pass gets all of it.
pub const MAX_WORDS: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OrderId(pub i64);

/// Filed beside a run, whose driver takes it in between two steps. A fan-out's children take in their parent's too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Order {
    Tell {
        text: String,
    },
    Revise {
        revision: Revision,
        has_new_guards: bool,
    },
    /// Its branch has been put back to the end of this pass.
    Undo {
        to: u32,
    },
    Visit(OwnersWork),
}

impl Order {
    pub fn is_for_children(&self) -> bool {
        matches!(self, Self::Tell { .. } | Self::Revise { .. })
    }
}

/// A word on its way to a pass that is at work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveWord {
    pub id: OrderId,
    pub text: String,
}

/// What the owner changed while attached. Outside git nothing is known of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnersWork {
    pub commit: Option<CommitId>,
    /// From the run's `dir`.
    pub paths: Vec<String>,
}

/// Why one run is held. Only its owner lets it go.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    Pause,
    Visit(Visit),
}

/// How the owner found a run's folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    pub from: Option<CommitId>,
    /// The worktree's stage, if its folder was made for the visit.
    pub was: Option<Stage>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Steer {
    /// With `now`, the pass at work is cut short.
    Tell {
        text: String,
        now: bool,
    },
    Pause,
    /// The same, to work in its folder, so for a run that has ended too.
    Seize,
    /// With what its owner changed, if this ends a visit.
    Resume(Option<OwnersWork>),
    /// `kept` is where the branch was.
    Undone {
        to: u32,
        kept: CommitId,
    },
}
