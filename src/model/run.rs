//! Runs and passes, as history records them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::agent::SessionId;
use super::check::Digests;
use super::fan::Tally;
use super::id::{Revision, RoutineName, RunId};
use super::issue::IssueRef;
use super::period::{Instant, Period};
use super::pool::{PoolName, WorkerName};
use super::proof::{CommitId, ProofRecord};
use super::pull::{PullRef, PullWork};
use super::story::{Awaited, Diffstat, Progress};
use super::task::{Subject, TaskEnd};
use super::tokens::Spend;
use super::tool::DENIED;

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr, VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$variant_doc])* $variant),* }
    )*};
}

words! {
    RunState { Queued, Running, Waiting, Ended }
    Outcome { Ok, Quiet, Verified, Reviewed, Claimed, Exhausted, Stalled, OverBudget, TimedOut, Failed, Cancelled, Interrupted, Skipped }
    Skip { Gate, NothingDue, InactiveHours, Overlap, Missed, Budget, Backoff, Done }
    /// Why a run that has not ended is not at work.
    WaitsFor { Slot, Folder, Reply, Approval, Children, Provider, Quota, PullRequests, Pause, Brake }
    /// What started a run.
    Cause {
        Schedule,
        /// A checklist's task, between the routine's own beats.
        Task,
        Event,
        /// A fan-out, for one of its items.
        Parent,
        /// `loopctl start`
        Manual,
        /// `loopctl run`, which owns the run itself.
        Foreground,
    }
}

impl WaitsFor {
    /// What follows "waiting for".
    pub fn words(self) -> &'static str {
        match self {
            Self::Slot => "a slot",
            Self::Folder => "its folder",
            Self::Reply | Self::Approval => "you",
            Self::Children => "its children",
            Self::Provider => "its provider",
            Self::Quota => "its quota",
            Self::PullRequests => "a pull request to close",
            Self::Pause => "a resume",
            Self::Brake => "the brake",
        }
    }
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Ok | Self::Quiet | Self::Verified | Self::Reviewed | Self::Claimed)
    }

    /// Whether it counts toward `pause_after`.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Exhausted | Self::Stalled)
    }
}

/// How a run ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub skip: Option<Skip>,
    pub reason: String,
    /// The routine's own `until` held.
    pub finishes_routine: bool,
    /// What the run's `changed` checks saw. They become the baseline if it succeeded.
    pub digests: Digests,
    /// A failure that says nothing against the routine as a whole.
    pub is_blameless: bool,
    /// A failure that would come again until a person has acted, such as a wrong key.
    pub needs_owner: bool,
    pub pace: Option<Pace>,
    /// When it looked for due tasks, and what became of those.
    pub looked_at: Option<Timestamp>,
    pub tasks: Vec<TaskEnd>,
    /// What goes to the inbox in place of the reply, an item each.
    pub findings: Vec<(Subject, String)>,
    /// What it worked on, and what it found to need no work.
    pub worked_on: Vec<Subject>,
    pub all_clear: Vec<Subject>,
    /// What failed without failing the run.
    pub troubles: Vec<String>,
    /// What it did about its pull request.
    pub duty: Option<PullWork>,
    /// A success that a limit cut short.
    pub was_limited: bool,
    pub proof: Option<ProofRecord>,
    /// A success that its proof speaks against, so its task is not done.
    pub is_doubted: bool,
}

/// An agent's `<next>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    After(Period),
    Never,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            skip: None,
            reason: reason.into(),
            finishes_routine: false,
            digests: Digests::new(),
            is_blameless: false,
            needs_owner: false,
            pace: None,
            looked_at: None,
            tasks: Vec::new(),
            findings: Vec::new(),
            worked_on: Vec::new(),
            all_clear: Vec::new(),
            troubles: Vec::new(),
            duty: None,
            was_limited: false,
            proof: None,
            is_doubted: false,
        }
    }

    pub fn skipped(skip: Skip, reason: impl Into<String>) -> Self {
        Self { skip: Some(skip), ..Self::new(Outcome::Skipped, reason) }
    }

    /// Whether `loopctl continue` can reopen a loop that ended so.
    pub fn can_continue(&self) -> bool {
        self.outcome.is_failure()
            || matches!(self.outcome, Outcome::OverBudget | Outcome::Cancelled)
            || self.was_limited
    }

    /// For a run whose owner died.
    pub fn abandoned(cause: Cause) -> Self {
        let owner = if cause == Cause::Foreground { "`loopctl run`" } else { "the daemon" };
        Self::new(Outcome::Interrupted, format!("{owner} died during this run"))
    }
}

/// Due times in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
}

impl Stretch {
    pub fn single(due: Timestamp) -> Self {
        Self { first: due, last: due, count: 1 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub id: RunId,
    pub routine: RoutineName,
    pub revision: Revision,
    pub trigger: Cause,
    pub state: RunState,
    pub outcome: Option<Outcome>,
    pub skip: Option<Skip>,
    /// The due times that this row stands for.
    pub count: u64,
    pub reason: Option<String>,
    #[schemars(with = "Instant")]
    pub due_at: Timestamp,
    #[schemars(with = "Instant")]
    pub last_due_at: Timestamp,
    #[schemars(with = "Option<Instant>")]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<Instant>")]
    pub ended_at: Option<Timestamp>,
    pub passes: u32,
    /// The agent's latest `<status>`.
    pub status: Option<String>,
    pub reply: Option<String>,
    pub usage: Spend,
    /// What it needs of a person.
    pub awaits: Option<Awaited>,
    /// Null unless it is queued or waiting.
    #[serde(default)]
    pub waits_for: Option<WaitsFor>,
    /// Of its task list.
    pub progress: Option<Progress>,
    /// Of its worktree, for as long as that branch is there.
    pub branch: Option<String>,
    /// The one that woke it.
    pub pull_request: Option<PullRef>,
    /// Of the one that it has opened.
    #[serde(default)]
    pub pr_url: Option<String>,
    /// Why its work has not reached that. Left out if nothing stands in the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pr_trouble: Option<String>,
    /// The one that it is for.
    #[serde(default)]
    pub issue: Option<IssueRef>,
    pub parent: Option<RunId>,
    pub item: Option<String>,
    /// Of a fan-out.
    pub items: Option<Tally>,
    pub pool: Option<PoolName>,
    /// The one of that pool which has taken it.
    pub worker: Option<WorkerName>,
}

impl Run {
    /// Whether a command that waited for it exits with 0.
    pub fn went_well(&self) -> bool {
        self.outcome.is_some_and(Outcome::is_success)
            || matches!(self.skip, Some(Skip::Gate | Skip::NothingDue | Skip::Done))
    }

    /// "running", "failed", "skipped (gate)".
    pub fn label(&self) -> String {
        match (self.outcome, self.skip) {
            (Some(outcome), Some(skip)) => format!("{outcome} ({skip})"),
            (Some(outcome), None) => outcome.to_string(),
            (None, _) => self.state.to_string(),
        }
    }

    /// "on builder-3f2a", "in the pool gpu".
    pub fn whereabouts(&self) -> Option<String> {
        let pool = || self.pool.as_ref().map(|pool| format!("in the pool {pool}"));
        self.worker.as_ref().map(|worker| format!("on {worker}")).or_else(pool)
    }

    /// The part of the reason of a run that simply worked which tells what it was denied.
    pub fn denial(&self) -> Option<&str> {
        let reason = self.reason.as_deref().filter(|_| self.outcome == Some(Outcome::Ok))?;
        reason.get(reason.find(DENIED)?..)
    }

    /// The most telling text: the status or the reply of a run that simply worked, else the reason.
    pub fn gist(&self) -> &str {
        // "Nothing to report" means little from an agent that could not look.
        if let Some(denied) = self.denial() {
            return denied;
        }
        let is_plain =
            matches!(self.outcome, None | Some(Outcome::Ok | Outcome::Quiet)) && self.state != RunState::Waiting;
        let reply = self.reply.as_deref().filter(|_| self.outcome == Some(Outcome::Ok) && self.pull_request.is_none());
        self.status.as_deref().filter(|_| is_plain).or(reply).or(self.reason.as_deref()).unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pass {
    pub number: u32,
    #[schemars(with = "Instant")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<Instant>")]
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    /// What the goal's check found afterwards.
    pub check: Option<String>,
    pub diffstat: Option<Diffstat>,
    /// Its checkpoint: the folder as it left it. Null outside git.
    #[serde(default)]
    pub commit: Option<CommitId>,
    /// Its agent's conversation. Null for a script, and for an agent that names none.
    #[serde(default)]
    pub session: Option<SessionId>,
    /// The routine's, or a fallback. Null for a script.
    #[serde(default)]
    pub agent: Option<String>,
    #[serde(default)]
    pub model: Option<String>,
    pub status: Option<String>,
    pub reply: Option<String>,
    pub usage: Spend,
}
