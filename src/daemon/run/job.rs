//! A run that has been given to a driver, and the commit that starts it.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::events;
use crate::daemon::ops::{Ops, admission};
use crate::model::config::Config;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RunId};
use crate::model::routine::Routine;
use crate::model::run::Cause;
use crate::model::steering::LiveWord;
use crate::rules::lifecycle::OpenRun;
use crate::rules::policy::{self, Next, RunProgress};
use crate::system::os::clock;
use crate::system::os::files::private_dir;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::store::{Db, Flush, Store};
use crate::work::exec::transcript::Transcript;

const RETRY: Duration = Duration::from_secs(1);
/// Somebody who looks whether a run is alive holds its lock for a moment. Whoever holds it longer is not loopd.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

/// A run keeps the revision and the config that it starts with, but for their limits.
#[derive(Clone)]
pub struct Job {
    pub id: RunId,
    pub routine: Arc<Routine>,
    pub revision: Revision,
    pub config: Arc<Config>,
    pub terms: watch::Receiver<Terms>,
    /// Another run lacks nothing but a slot such as this one has.
    pub is_slot_wanted: watch::Receiver<bool>,
    /// What its owner has told it since this driver began.
    pub words: watch::Receiver<Vec<LiveWord>>,
    pub places: Arc<Places>,
    pub store: Store,
    /// Tells the outbox of a message that is posted while the run goes on.
    pub bell: Arc<Notify>,
}

/// What a run's limits are read from, as they are now.
#[derive(Clone)]
pub struct Terms {
    pub routine: Arc<Routine>,
    pub config: Arc<Config>,
}

/// A run that is marked as running, with the lock that proves it.
pub struct Opened {
    pub(super) lock: Lock,
    pub(super) transcript: Transcript,
    pub(super) progress: RunProgress,
    /// No daemon would take it up again, so it sits out its waits.
    pub(super) waits_in_place: bool,
}

impl Job {
    /// `None` if it was not admitted after all.
    pub async fn start(&self) -> Result<Option<Opened>> {
        // A run that goes straight to its pass starts nothing before that pass's own commit.
        let is_plain = self.routine.on.is_empty() && !self.routine.is_taken_up();
        let is_direct = is_plain && matches!(policy::next(&self.routine, &RunProgress::default()), Next::Pass);
        let (flush, began) = (if is_direct { Flush::Later } else { Flush::Now }, Instant::now());
        loop {
            let job = self.clone();
            match self.store.write_with(flush, move |db| job.open(db)).await {
                Err(held) if held.kind == FaultKind::Conflict && began.elapsed() < LOCK_PATIENCE => {
                    tokio::time::sleep(began.elapsed().min(RETRY)).await;
                }
                opened => return opened,
            }
        }
    }

    /// The lock is taken before the commit, so a running run's lock is never free while its owner lives.
    pub(super) fn open(&self, db: Db<'_>) -> Result<Option<Opened>> {
        let (now, loops) = (clock::now(), self.routine.is_taken_up());
        if !(admission::may_start(db, self.id)? && db.start_run(self.id, self.revision, loops, now)?) {
            return Ok(None);
        }
        let (stored, folder) = (db.progress(self.id)?, self.places.run(self.id));
        if stored.is_none() {
            // Ids come round again after a restore from a backup.
            let _ = fs::remove_dir_all(&folder);
        }
        let unwritable = |error| Fault::io("write in", &folder, &error);
        let lock =
            private_dir(&folder).and_then(|()| Lock::try_folder(&folder)).map_err(unwritable)?.ok_or_else(|| {
                Fault::conflict(format!("another process holds the lock on {}", folder.display()))
                    .fix("end that process")
            })?;
        let first_line = format!("run {} of {}, revision {}, at {now:.0}", self.id, self.routine.name, self.revision);
        let transcript = Transcript::open(&folder, &first_line).map_err(unwritable)?;
        let mut progress = stored.map_or_else(|| events::first_progress(self, db), Ok)?;
        progress.bar = progress.bar.or(self.budget_bar(db)?);
        Ok(Some(Opened { lock, transcript, progress, waits_in_place: false }))
    }

    pub(super) fn ops<'a>(&'a self, db: Db<'a>, run: &OpenRun) -> Ops<'a> {
        Ops {
            db,
            config: &self.config,
            routine: &self.routine,
            now: clock::now(),
            sends: run.cause != Cause::Foreground,
        }
    }

    /// For whatever reads a limit, or tells of one.
    pub(super) fn on_terms<T>(&self, db: Db<'_>, work: impl FnOnce(Ops<'_>) -> Result<T>) -> Result<T> {
        let Terms { routine, config } = self.terms.borrow().clone();
        work(Ops { db, config: &config, routine: &routine, now: clock::now(), sends: true })
    }

    /// Nothing goes on unrecorded, and nothing is dropped because the disk was full: it waits for as long as the write
    /// may yet work. One that never can is an error.
    pub(super) async fn record<T: Send + 'static>(
        &self,
        work: impl Fn(&Job, Db<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let mut warned = false;
        loop {
            let (job, work) = (self.clone(), work.clone());
            match self.store.write(move |db| work(&job, db)).await {
                Err(fault) if fault.may_pass && !std::mem::replace(&mut warned, true) => {
                    let (routine, run) = (self.routine.name.as_str(), self.id.0);
                    tracing::error!(routine, run, "{routine} #{run} waits until it can be recorded: {fault}");
                }
                Err(fault) if fault.may_pass => {}
                result => return result,
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
