//! What the rules need to know of a run.

use jiff::Timestamp;

use super::{State, Turn};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::pull::PullRef;
use crate::model::run::Cause;

/// A run that has not ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenRun {
    pub id: RunId,
    pub routine: RoutineName,
    pub revision: Revision,
    pub cause: Cause,
    pub state: State,
    /// When it last joined the queue.
    pub queued_at: Timestamp,
    pub is_wait_told: bool,
    pub due_at: Timestamp,
    /// It has begun a pass, spent something, or fanned out.
    pub worked: bool,
    /// A person started it, or told it to go on.
    pub by_hand: bool,
    /// Its owner holds this one run.
    pub is_held: bool,
    /// A restart takes it up again.
    pub loops: bool,
    /// A step of it is on a worker, which goes on with it while no daemon looks.
    pub is_away: bool,
    pub has_worktree: bool,
    pub pull: Option<PullRef>,
    pub parent: Option<RunId>,
    pub item: Option<String>,
    /// How many children it has at work at once, if it has listed its items.
    pub parallel: Option<u32>,
}

impl OpenRun {
    /// Some process holds its lock, unless that process has died. `loopctl run` does so even while the run waits.
    pub fn is_owned(&self) -> bool {
        self.state == State::Running || self.cause == Cause::Foreground
    }

    /// What it has done so far was done under its revision, so it goes on under that.
    pub fn keeps_revision(&self) -> bool {
        self.worked || self.is_away || self.has_worktree || self.parent.is_some()
    }

    pub fn has_begun(&self) -> bool {
        self.worked || self.has_worktree || self.is_owned()
    }

    pub fn waits_for_pull_requests(&self) -> bool {
        matches!(self.state, State::Queued { turn: Turn::PullRequests, .. })
    }

    /// The fan-out that it is, or is a child of.
    pub fn family(&self) -> Option<RunId> {
        self.parent.or(self.parallel.map(|_| self.id))
    }

    /// A due time that has not begun, and for which a later one could stand.
    pub fn is_mere_due_time(&self) -> bool {
        self.cause == Cause::Schedule && !self.worked && !self.by_hand && !self.loops && !self.is_held
    }

    pub fn goes_on_after_restart(&self) -> bool {
        self.loops && self.cause != Cause::Foreground
    }
}
