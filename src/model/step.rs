//! Every act on a run's folder, as a request and a report. They hold no secret and no handle, so the code that
//! performs them need not share a process with the code that asks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{Access, AccountKey, Env, LoginKey, Profile, SessionId, Wanted};
use super::check::{Check, Digests, Finding};
use super::fault::Result;
use super::id::{RoutineName, RunId};
use super::limit::{Ask, Gauge, Grant, Refusal};
use super::money::Prices;
use super::period::Period;
use super::quota::{QuotaLimits, QuotaState, Sighting};
use super::routine::{Sandbox, Timeouts};
use super::steering::OrderId;
use super::story::{Blocked, Diffstat};
use super::task::Subject;
use super::tokens::Call;
use super::tool::Denied;
use super::trouble::{ProviderError, ProviderErrorKind};
use super::worktree::Worktree;

/// Where all the steps of one run happen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub routine: RoutineName,
    pub run: RunId,
    pub dir: PathBuf,
    pub path: Option<String>,
    pub env_file: Option<PathBuf>,
    pub env: Env,
    /// Variables that hold an agent's key or a channel's secret, whatever they are called.
    pub secret_variables: Vec<String>,
    pub prices: Prices,
    /// For a child of a fan-out: its parent, and its item.
    pub child_of: Option<(RunId, String)>,
    pub sandbox: Option<Sandbox>,
    /// Of a pass, which bounds git too.
    #[serde(default)]
    pub timeout: Option<Period>,
}

impl Site {
    /// For the steps that need nothing of the routine.
    pub fn bare(routine: RoutineName, run: RunId) -> Self {
        Self {
            routine,
            run,
            dir: "/".into(),
            path: None,
            env_file: None,
            env: Env::new(),
            secret_variables: Vec::new(),
            prices: Prices::new(),
            child_of: None,
            sandbox: None,
            timeout: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckStep {
    /// The pass that it follows, or 0.
    pub pass: u32,
    /// The key that it stands under.
    pub label: String,
    pub check: Check,
    pub baseline: Digests,
    /// The final message of the pass that it follows.
    pub reply: String,
    /// For a `judge` that names none.
    pub agent: Wanted,
    /// For a judge.
    pub timeouts: Timeouts,
    /// The worktree whose work must not take in what the check leaves behind.
    #[serde(default)]
    pub tree: Option<Worktree>,
    /// What the owner has told the run, for a judge.
    #[serde(default)]
    pub words: Vec<String>,
    #[serde(default)]
    pub blocked: Vec<Blocked>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    pub finding: Result<Finding, Stop>,
    /// A judge's usage that the ledger could not take.
    pub unbooked: Vec<Call>,
    /// What kept a judge from answering, if that was its provider.
    pub trouble: Option<(AccountKey, ProviderError)>,
    /// What a judge was denied.
    #[serde(default)]
    pub denied: Option<Denied>,
}

/// What a process is started for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Work,
    Plan,
    Review,
    Judge,
    Check,
    Setup,
    Reduce,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkStep {
    /// Its own number, or that of the pass which it follows.
    pub pass: u32,
    pub role: Role,
    /// It is to tell what it changed in the folder.
    pub measures: bool,
    pub timeouts: Timeouts,
    pub task: Task,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Script(String),
    Agent(Box<AgentTask<Wanted>>),
    /// With no agent to do them, these are passed on to the owner.
    Relay(Vec<(Subject, String)>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentTask<Agent = Profile> {
    pub profile: Agent,
    pub access: Access,
    pub prompt: String,
    /// The conversation to take up.
    pub resume: Option<SessionId>,
    /// A later pass will take this one up.
    pub is_kept: bool,
    /// Set if its owner's words may reach it while it works: those after this one are not in its prompt.
    #[serde(default)]
    pub listens_after: Option<OrderId>,
}

impl AgentTask<Wanted> {
    pub fn given_to(&self, profile: Profile) -> AgentTask {
        let Self { access, prompt, resume, is_kept, listens_after, .. } = self.clone();
        AgentTask { profile, access, prompt, resume, is_kept, listens_after }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkReport {
    pub end: WorkEnd,
    pub reply: String,
    /// What the owner should hear whatever the outcome.
    pub remarks: Vec<String>,
    #[serde(default)]
    pub denied: Option<Denied>,
    /// `None` where that was not measured.
    pub changes: Option<Diffstat>,
    /// The conversation that a later pass can take up.
    pub session: Option<SessionId>,
    /// The last of its owner's words that it took in while it worked.
    #[serde(default)]
    pub heard: Option<OrderId>,
    /// Usage that the ledger could not take.
    pub unbooked: Vec<Call>,
}

impl WorkReport {
    pub fn new(end: WorkEnd) -> Self {
        let (reply, remarks, unbooked) = Default::default();
        Self { end, reply, remarks, denied: None, changes: None, session: None, heard: None, unbooked }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkEnd {
    /// It exited without an error, which says nothing of the goal.
    Exited,
    Relayed(Vec<(Subject, String)>),
    Failed(String),
    TimedOut(String),
    OverBudget(Refusal),
    Troubled(ProviderError),
    /// It had done some work when a quota or its provider stopped it, and counts as no pass.
    HeldUp(ProviderError),
    Stopped(Stop),
}

impl WorkEnd {
    pub fn is(&self, kind: ProviderErrorKind) -> bool {
        matches!(self, Self::Troubled(trouble) if trouble.kind == kind)
    }
}

impl std::fmt::Display for WorkEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Failed(why) | Self::TimedOut(why) => f.write_str(why),
            Self::OverBudget(refusal) => refusal.fmt(f),
            Self::Troubled(trouble) | Self::HeldUp(trouble) => trouble.fmt(f),
            Self::Exited | Self::Relayed(_) | Self::Stopped(_) => f.write_str("the pass has ended"),
        }
    }
}

/// Why a run is told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Asked,
    Removed,
    Brake,
    /// To go on at once, in a new conversation.
    Refresh,
    /// To go on at once, with its owner's word.
    Steer,
    /// Its owner holds this one run.
    Pause,
    Shutdown,
}

/// Where a pass books what it spends.
pub trait Ledger: Sync {
    /// Names a limit that has no room for another call.
    fn admit(&self) -> impl Future<Output = Result<Option<Gauge>>> + Send;

    /// Durably sets the call's worst case aside, if there is room for it.
    fn reserve(&self, ask: Ask) -> impl Future<Output = Result<Grant>> + Send;

    /// Records the calls durably, each in place of its reservation, and says if they have broken a limit.
    fn book(&self, calls: Vec<Call>) -> impl Future<Output = Result<Option<Refusal>>> + Send;

    /// As they now are.
    fn quota_limits(&self) -> QuotaLimits;

    fn quota(&self, login: &LoginKey) -> impl Future<Output = Result<QuotaState>> + Send;

    fn note_quota(&self, sighting: Sighting) -> impl Future<Output = Result<()>> + Send;
}
