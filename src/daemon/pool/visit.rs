//! One step on a worker, on the same bench as a daemon's, and under an allowance that needs nobody's answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::host::Host;
use super::seats::Seat;
use super::wire::{Pulse, Quotas, Reply, Request, VERSION, Visitor, Yield};
use crate::model::agent::LoginKey;
use crate::model::excerpt::Excerpt;
use crate::model::fault::{Fault, Result};
use crate::model::limit::{Ask, Gauge, Grant, Refusal};
use crate::model::quota::{QuotaLimits, QuotaState, Sighting};
use crate::model::step::Ledger;
use crate::model::tokens::Call;
use crate::rules::budget::allowance::Purse;
use crate::rules::policy::tags;
use crate::rules::quota;
use crate::system::load;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::stop::{StopSignal, stopped};
use crate::work::exec::Workspace;
use crate::work::exec::steps::AnyStep;
use crate::work::exec::transcript::{Reader, Transcript};

/// In a run's folder while a step is at work, with that step's transcript.
pub const STEP_FOLDER: &str = "step";
const POLL: Duration = Duration::from_millis(50);
/// The rest come with the reply, and are covered by the allowance until then.
const CALLS_IN_A_PULSE: usize = 100;
const KEPT_SIGHTINGS: usize = 16;
const SEARCHED_FOR_STATUS: u64 = 32 * 1024;

pub struct Visit<'a> {
    host: &'a Host,
    places: Arc<Places>,
    folder: PathBuf,
    purse: Mutex<Purse>,
    /// With the latest readings, for the daemon.
    quotas: Mutex<(Quotas, Vec<Sighting>)>,
    has_begun: AtomicBool,
}

impl<'a> Visit<'a> {
    pub fn new(host: &'a Host, from: &Visitor, allowance: Vec<Gauge>, quotas: Quotas) -> Self {
        let places = Arc::new(host.places_of(&from.daemon));
        Self {
            host,
            folder: places.run(from.run),
            places,
            purse: Purse::new(allowance).into(),
            quotas: Mutex::new((quotas, Vec::new())),
            has_begun: false.into(),
        }
    }

    fn purse(&self) -> MutexGuard<'_, Purse> {
        self.purse.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn quotas(&self) -> MutexGuard<'_, (Quotas, Vec<Sighting>)> {
        self.quotas.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pulse(&self) -> Pulse {
        let (has_begun, folder) = (self.has_begun.load(Ordering::Relaxed), self.folder.join(STEP_FOLDER));
        let tail =
            || Reader::at(folder.clone(), Reader::end(&folder).saturating_sub(SEARCHED_FOR_STATUS)).read_on().ok();
        let status = has_begun.then(tail).flatten().and_then(|tail| tags::status(&String::from_utf8_lossy(&tail)));
        Pulse {
            beat: 0,
            has_begun,
            latest_calls: self.purse().latest(CALLS_IN_A_PULSE),
            sightings: self.quotas().1.clone(),
            status,
        }
    }

    pub async fn perform(&self, request: Request, seat: &Seat, mut stop: StopSignal) -> Reply {
        let locks = tokio::select! {
            biased;
            _ = stopped(&mut stop) => return Yield::Stopped.into(),
            locks = self.take_place(&request, seat) => locks,
        };
        let reply = async { self.in_workspace(request, locks?, stop).await };
        reply.await.unwrap_or_else(|fault| failed(fault).into())
    }

    /// The run's lock, which an earlier step's keepers may still hold, and its turn in the folder.
    async fn take_place(&self, request: &Request, seat: &Seat) -> Result<Vec<Lock>> {
        if request.version != VERSION {
            let message = format!("the daemon is version {}, and its worker {VERSION}", request.version);
            return Err(Fault::failed(message).fix("run the same version on both"));
        }
        if request.needs_seat {
            seat.sit().await;
        }
        // Ids come round again after a restore from a backup.
        if matches!(request.step, AnyStep::FindHome(_)) {
            let _ = fs::remove_dir_all(&self.folder);
        }
        let mut locks = vec![lock(&self.folder.join("lock")).await?];
        if request.takes_turns {
            locks.push(lock(&self.host.places.folder_lock(&request.site.dir)).await?);
        }
        Ok(locks)
    }

    async fn in_workspace(&self, request: Request, locks: Vec<Lock>, stop: StopSignal) -> Result<Reply> {
        let (folder, config) = (self.folder.join(STEP_FOLDER), Arc::new(load::config(&self.host.places)?));
        let _ = fs::remove_dir_all(&folder);
        let transcript = Transcript::in_folder(&folder).map_err(|error| Fault::io("write in", &folder, &error))?;
        self.has_begun.store(true, Ordering::Relaxed);
        let mut workspace = Workspace::new(request.site, config, Arc::clone(&self.places), transcript, locks, stop);
        let report = async {
            workspace.prepare()?;
            request.stance.into_iter().for_each(|stance| workspace.adopt(stance));
            request.step.perform(&mut workspace, self).await
        };
        let yielded = report.await.map_or_else(failed, |report| Yield::Report(serde_json::json!(report)));
        let (mut reader, mut excerpt) = (Reader::new(folder.clone()), Excerpt::for_worker());
        while let Some(piece) = reader.read_on().ok().filter(|piece| !piece.is_empty()) {
            excerpt.push(&piece);
        }
        let _ = fs::remove_dir_all(&folder);
        Ok(Reply {
            yielded,
            stance: Some(workspace.stance()),
            calls: self.purse().bill(),
            sightings: self.quotas().1.clone(),
            transcript: excerpt.into_text(),
        })
    }
}

/// Its excerpt is a line of one of the worker's files, which may be a secret.
fn failed(fault: Fault) -> Yield {
    Yield::Failed(Fault { excerpt: None, ..fault })
}

async fn lock(file: &Path) -> Result<Lock> {
    loop {
        match Lock::try_file(file).map_err(|error| Fault::io("lock", file, &error))? {
            Some(lock) => return Ok(lock),
            None => tokio::time::sleep(POLL).await,
        }
    }
}

impl Ledger for Visit<'_> {
    async fn admit(&self) -> Result<Option<Gauge>> {
        Ok(self.purse().admit())
    }

    async fn reserve(&self, ask: Ask) -> Result<Grant> {
        Ok(self.purse().reserve(&ask))
    }

    async fn book(&self, calls: Vec<Call>) -> Result<Option<Refusal>> {
        Ok(self.purse().book(&calls))
    }

    fn quota_limits(&self) -> QuotaLimits {
        self.quotas().0.limits
    }

    async fn quota(&self, login: &LoginKey) -> Result<QuotaState> {
        Ok(self.quotas().0.states.get(login).cloned().unwrap_or_default())
    }

    async fn note_quota(&self, sighting: Sighting) -> Result<()> {
        let (quotas, sightings) = &mut *self.quotas();
        quota::take_in(quotas.states.entry(sighting.login.clone()).or_default(), &sighting);
        sightings.push(sighting);
        sightings.drain(..sightings.len().saturating_sub(KEPT_SIGHTINGS));
        Ok(())
    }
}
