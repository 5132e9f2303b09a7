//! Drives one run: asks `policy` what comes next, has `pass` perform it, and records it.

mod account;
pub mod branch;
mod brief;
mod checks;
mod driver;
mod events;
mod experiment;
mod fan;
pub mod foreground;
mod passes;
mod place;
mod provider;
#[cfg_attr(not(feature = "temporal"), path = "never_away.rs")]
mod remote;
mod review;
pub mod worktree;

use std::fs;
use std::sync::Arc;

use tokio::sync::Notify;

pub use self::driver::drive;
use crate::daemon::ops::Ops;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::{Revision, RunId};
use crate::model::limit::Refusal;
use crate::model::routine::Routine;
use crate::model::run::{Ending, RunState};
use crate::model::story::Request;
use crate::model::trouble::Hold;
use crate::rules::budget;
use crate::rules::policy::{self, Bar, Next, RunProgress};
use crate::system::os::lock::{self, Lock};
use crate::system::os::places::{Places, private_dir};
use crate::system::os::{clock, processes};
use crate::system::store::{Closed, Db, Flush, Store, conversation_key};
use crate::work::exec::{self, transcript::Transcript};

/// A run keeps the revision and the config that it starts with.
#[derive(Clone)]
pub struct Job {
    pub id: RunId,
    pub routine: Arc<Routine>,
    pub revision: Revision,
    pub config: Arc<Config>,
    pub places: Arc<Places>,
    pub store: Store,
    /// Tells the courier of a message that is posted while the run goes on.
    pub bell: Arc<Notify>,
}

/// A run that is marked as running, with the lock that proves it.
pub struct Opened {
    lock: Lock,
    transcript: Transcript,
    progress: RunProgress,
    /// No daemon would take it up again, so it sits out its waits.
    waits_in_place: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    Ended(Box<Ending>),
    Waits(Box<RunProgress>, Wait),
}

/// What a run that is to go on later waits for.
#[derive(Debug, Clone, PartialEq)]
pub enum Wait {
    Brake,
    Restart,
    Refresh,
    Provider(Hold),
    Person(Request),
    Children,
}

impl Wait {
    pub fn describe(&self, run: RunId) -> String {
        match self {
            Self::Brake => "it was stopped by `pause --all`, and goes on when resumed".to_owned(),
            Self::Restart => "loopd stopped, and it goes on when loopd starts again".to_owned(),
            Self::Refresh => "it goes on in a new conversation".to_owned(),
            Self::Provider(hold) => hold.reason.clone(),
            Self::Person(request) => request.describe(run),
            Self::Children => "it waits for its children".to_owned(),
        }
    }

    pub fn record(&self, ops: Ops<'_>, run: RunId, progress: &RunProgress) -> Result<()> {
        match self {
            Self::Person(request) => return ops.ask(run, progress, request),
            Self::Provider(hold) => ops.db.park_run(run, &hold.account)?,
            Self::Refresh => {
                let child = progress.fan.child_of.as_ref().map(|_| run);
                ops.db.forget_conversation(&conversation_key(&ops.routine.name, child))?;
            }
            Self::Brake | Self::Restart | Self::Children => {}
        }
        ops.db.save_progress(run, progress)?;
        let state = if matches!(self, Self::Restart | Self::Refresh) { RunState::Queued } else { RunState::Waiting };
        ops.db.move_run(run, state, Some(&self.describe(run)))
    }
}

impl From<Ending> for Conclusion {
    fn from(ending: Ending) -> Self {
        Self::Ended(Box::new(ending))
    }
}

impl Job {
    /// Admits a queued run. The lock is taken before the commit, so a running run's lock is never free while its owner
    /// lives. `None` if the run was paused or cancelled meanwhile.
    pub fn open(&self, db: Db<'_>) -> Result<Option<Opened>> {
        let now = clock::now();
        if !db.start_run(self.id, self.revision, self.routine.is_taken_up(), now)? {
            return Ok(None);
        }
        let stored = db.progress(self.id)?;
        let folder = self.places.run(self.id);
        if stored.is_none() {
            // Ids come round again after a restore from a backup.
            let _ = fs::remove_dir_all(&folder);
        }
        let first_line = format!("run {} of {}, revision {}, at {now:.0}", self.id, self.routine.name, self.revision);
        let prepare = || {
            private_dir(&folder)?;
            Ok((Lock::folder(&folder)?, Transcript::open(&folder, &first_line)?))
        };
        let (lock, transcript) = prepare().map_err(|error| Fault::io("write in", &folder, &error))?;
        let mut progress = stored.map_or_else(|| self.first_progress(db), Ok)?;
        progress.bar = progress.bar.or(self.budget_bar(db)?);
        Ok(Some(Opened { lock, transcript, progress, waits_in_place: false }))
    }

    /// A run that goes straight to its pass starts nothing before that pass's own commit.
    pub fn flush_at_open(&self) -> Flush {
        let is_plain = self.routine.on.is_empty() && !self.routine.is_taken_up();
        let is_direct = is_plain && matches!(policy::next(&self.routine, &RunProgress::default()), Next::Pass);
        if is_direct { Flush::Later } else { Flush::Now }
    }

    fn budget_bar(&self, db: Db<'_>) -> Result<Option<Bar>> {
        Ok(budget::used_up(&self.gauges(db)?).map(Refusal::Spent).map(Bar::Budget))
    }
}

/// Takes the routine's turn in its folder. The outer `None` is "not yet"; the inner is a routine that needs no turn.
pub fn take_turn(routine: &Routine, places: &Places) -> Result<Option<Option<Lock>>> {
    let Some(file) = routine.turn().map(|dir| places.folder_lock(&dir)) else { return Ok(Some(None)) };
    Ok(Lock::try_file(&file).map_err(|error| Fault::io("lock", &file, &error))?.map(Some))
}

/// A row that skips have folded into keeps the newest one's transcript.
pub fn fold_transcript(places: &Places, closed: Closed) {
    let (newer, row) = (places.run(closed.run), places.run(closed.row));
    if closed.run != closed.row && newer.exists() {
        let _ = fs::remove_dir_all(&row);
        if fs::rename(&newer, &row).is_err() {
            let _ = fs::remove_dir_all(&newer);
        }
    }
}

/// Whether a run's owner and keepers are all gone. If so, ends anything that a killed keeper left behind.
pub fn bury(places: &Places, id: RunId) -> bool {
    let is_dead = !lock::is_held(&places.run(id));
    if is_dead {
        processes::kill_strays(&exec::mark(places, id), None);
    }
    is_dead
}
