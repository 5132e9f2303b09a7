//! What can be asked of the engine, and what it answers.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use crate::model::chat::Update;
use crate::model::config::Config;
use crate::model::event::EventId;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::notice::ItemId;
use crate::model::period::Instant;
use crate::model::routine::{Routine, Snapshot};
use crate::model::run::Outcome;
use crate::model::schedule_state::RoutineState;
use crate::model::steering::Steer;
use crate::model::story::{Extension, Word};
use crate::rules::checklist::Checklist;

/// A routine that has passed its tests, with the snapshot that it was read from.
#[derive(Debug, Clone)]
pub struct Offer {
    pub snapshot: Snapshot,
    pub routine: Routine,
}

#[derive(Debug, Clone)]
pub enum Command {
    /// All of them or none.
    Add {
        offers: Vec<Offer>,
        replace: bool,
        /// A run that is to take the new revision.
        into: Option<RunId>,
    },
    Reload,
    Start {
        name: RoutineName,
        all_tasks: bool,
    },
    /// Has the routine go on in a new conversation.
    Refresh(RoutineName),
    /// A checklist as it now is.
    TakeIn(RoutineName, Arc<Checklist>),
    /// Inbox items, or all of them.
    MarkRead(Option<Vec<ItemId>>),
    Stop(Runs),
    Say(RunId, Word),
    Continue(RunId, Extension),
    Steer(RunId, Steer),
    /// What has come from the chat of this channel.
    Chat(String, Update),
    Pause(RoutineName),
    Resume(RoutineName),
    Remove(RoutineName),
    /// With the reason.
    Finish(RoutineName, String),
    Retry(Retry),
    Brake,
    /// Of the brake alone.
    Release,
    ResumeAll,
}

#[derive(Debug, Clone)]
pub enum Retry {
    One(EventId),
    /// All that failed or were cancelled.
    Of(RoutineName),
}

#[derive(Debug, Clone)]
pub enum Runs {
    One(RunId),
    Of(RoutineName),
    All,
}

impl Runs {
    pub fn includes(&self, id: RunId, routine: &RoutineName) -> bool {
        match self {
            Self::One(one) => *one == id,
            Self::Of(name) => name == routine,
            Self::All => true,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub routines: Vec<Changed>,
    /// The runs that were started, or told to stop.
    pub runs: Vec<RunId>,
    /// The events that were queued again.
    #[serde(default)]
    pub events: Vec<EventId>,
    /// Files that a reload could not take.
    pub problems: Vec<Fault>,
    /// The loops that keep an older revision of a routine that was added.
    #[serde(default)]
    pub behind: Vec<RunId>,
    /// What the chat is told.
    #[serde(skip)]
    pub answer: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub name: RoutineName,
    pub change: Change,
    pub revision: Revision,
    pub state: RoutineState,
    pub reason: Option<String>,
    #[schemars(with = "Option<Instant>")]
    pub next_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Updated,
    Unchanged,
    Restarted,
    Paused,
    Resumed,
    Finished,
    Removed,
}

/// What the engine knows and the database does not.
#[derive(Debug, Clone)]
pub struct Health {
    pub config: Arc<Config>,
    pub up_since: Timestamp,
    pub listen: Option<SocketAddr>,
    /// Files that the last reload could not take.
    pub problems: Vec<String>,
    /// Why nothing can be recorded, and so nothing starts.
    pub trouble: Option<String>,
    /// The routines for which something cannot be read or written, with why.
    pub damaged: BTreeMap<RoutineName, String>,
}

pub(super) type Reply = oneshot::Sender<Result<Receipt>>;
pub(super) type Envelope = (Command, Reply);

/// The routines that take webhooks.
pub type Hooked = HashMap<RoutineName, Arc<Routine>>;

/// How many runs have ended since the daemon started.
pub type Ended = Arc<Mutex<HashMap<(RoutineName, Outcome), u64>>>;

#[derive(Clone)]
pub struct Handle {
    pub(super) nudges: mpsc::UnboundedSender<RoutineName>,
    pub hooked: watch::Receiver<Hooked>,
    pub(super) envelopes: mpsc::Sender<Envelope>,
    pub health: watch::Receiver<Health>,
    pub ended: Ended,
}

impl Handle {
    /// Has the routine planned again, for events that have been stored. If this is lost, the next start does it.
    pub fn nudge(&self, name: RoutineName) {
        let _ = self.nudges.send(name);
    }

    pub async fn command(&self, command: Command) -> Result<Receipt> {
        let (reply, replied) = oneshot::channel();
        let _ = self.envelopes.send((command, reply)).await;
        replied.await.unwrap_or_else(|_| Err(Fault::new(FaultKind::DaemonDown, "loopd is shutting down")))
    }
}
