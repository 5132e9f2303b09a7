//! A fan-out: one child run for each item.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id::RunId;
use super::limit::Budget;
use super::routine::Routine;
use super::run::{Outcome, RunState, Skip};

pub const MAX_ITEMS: usize = 1000;
pub const MAX_ITEM_BYTES: usize = 4096;

/// A routine's `[each]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Each {
    pub items: Items,
    /// An item that has succeeded is not done again.
    pub once: bool,
    pub parallel: u32,
    pub reduce: Option<String>,
    /// For each child.
    pub budget: Budget,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Items {
    #[serde(rename = "items")]
    Listed(Vec<String>),
    Shell(String),
    Tasks(String),
}

/// Which part of its definition a run plays.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    Whole,
    /// With the routine of its children.
    Parent(Arc<Routine>),
    Child,
}

/// An item, and what has become of it so far.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Child {
    pub item: String,
    /// Null until its turn has come.
    pub run: Option<RunId>,
    pub state: RunState,
    pub outcome: Option<Outcome>,
    pub skip: Option<Skip>,
}

impl Child {
    pub fn went_well(&self) -> bool {
        self.outcome.is_some_and(Outcome::is_success) || self.skip == Some(Skip::Done)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub total: u32,
    pub ended: u32,
    /// Of those that have ended.
    pub failed: u32,
    /// Of those too: cancelled, or never started.
    pub stopped: u32,
}

impl Tally {
    pub fn of(children: &[Child]) -> Self {
        let ended = children.iter().filter(|child| child.state == RunState::Ended);
        let undone = ended.clone().filter(|child| !child.went_well());
        let stopped =
            undone.clone().filter(|it| it.run.is_none() || it.outcome == Some(Outcome::Cancelled)).count() as u32;
        Self {
            total: children.len() as u32,
            ended: ended.count() as u32,
            failed: undone.count() as u32 - stopped,
            stopped,
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{} items", self.ended, self.total)?;
        let parts = [(self.failed, "failed"), (self.stopped, "stopped")];
        parts.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
