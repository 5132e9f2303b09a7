//! What passes between a daemon and a worker. Temporal stores it, so none of it is a secret.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::agent::LoginKey;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::limit::Gauge;
use crate::model::pool::{Bytes, PoolName, WorkerName};
use crate::model::quota::{QuotaLimits, QuotaState, Sighting};
use crate::model::step::Site;
use crate::model::tokens::Call;
use crate::system::os::places::Places;
use crate::work::exec::remote::Stance;
use crate::work::exec::steps::AnyStep;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Temporal takes 2 MiB, and base64 adds a third.
pub const PIECE: usize = 1 << 20;

/// This machine's name, as far as it is safe in a path.
pub fn host_name() -> String {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    name.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(24).collect()
}

/// The queue that only this worker serves.
pub fn own_queue(pool: &PoolName, worker: &WorkerName) -> String {
    format!("{pool}@{worker}")
}

/// A run, among those of all the daemons that a worker serves.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Visitor {
    pub daemon: String,
    pub run: RunId,
}

impl Visitor {
    pub fn new(places: &Places, run: RunId) -> Self {
        Self { daemon: format!("{}-{:.8}", host_name(), places.tag()), run }
    }

    pub fn remote_step(&self) -> RemoteStepId {
        RemoteStepId(format!("{}.{}.{}", self.daemon, self.run, uuid::Uuid::new_v4().simple()))
    }

    /// Always the same, so that a restarted daemon finds its place in the queue.
    pub fn claim(&self) -> RemoteStepId {
        RemoteStepId(format!("{}.{}", self.daemon, self.run))
    }
}

/// An activity's id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteStepId(pub String);

/// An activity's input.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub from: Visitor,
    pub asks: Asks,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Asks {
    /// On the pool's queue. It lasts while the run has a seat, so that a full worker takes no more.
    Seat,
    Rise,
    Step(Parcel),
    /// A piece of a step's request, or of its reply, that is too large for one payload.
    Put {
        of: RemoteStepId,
        offset: u64,
        piece: Bytes,
    },
    Get {
        of: RemoteStepId,
        offset: u64,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Parcel {
    Inline(Value),
    /// So many bytes of JSON, on the worker's disk.
    Stored(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub step: AnyStep,
    pub site: Site,
    pub stance: Option<Stance>,
    pub allowance: Vec<Gauge>,
    #[serde(default)]
    pub quotas: Quotas,
    pub takes_turns: bool,
    pub needs_seat: bool,
}

/// As the daemon has them when it sends the step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Quotas {
    pub limits: QuotaLimits,
    pub states: BTreeMap<LoginKey, QuotaState>,
}

impl Request {
    pub fn new(step: AnyStep, site: Site) -> Self {
        let version = VERSION.to_owned();
        Self {
            version,
            step,
            site,
            stance: None,
            allowance: Vec::new(),
            quotas: Quotas::default(),
            takes_turns: false,
            needs_seat: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Yield {
    Report(Value),
    Failed(Fault),
    /// Before it began.
    Stopped,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub yielded: Yield,
    pub stance: Option<Stance>,
    pub calls: Vec<Call>,
    #[serde(default)]
    pub sightings: Vec<Sighting>,
    pub transcript: String,
}

impl From<Yield> for Reply {
    fn from(yielded: Yield) -> Self {
        Self { yielded, stance: None, calls: Vec::new(), sightings: Vec::new(), transcript: String::new() }
    }
}

/// A heartbeat's details.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    pub beat: u64,
    pub has_begun: bool,
    pub latest_calls: Vec<Call>,
    #[serde(default)]
    pub sightings: Vec<Sighting>,
    pub status: Option<String>,
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(unreadable)
}

pub fn unreadable(error: serde_json::Error) -> Fault {
    Fault::failed(format!("a message between daemon and worker cannot be read: {error}"))
        .fix("run the same version of loopd on both")
}
