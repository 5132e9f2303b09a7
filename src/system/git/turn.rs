//! Who may run git on what, and for how long. A git that hangs holds up its own worktree, and no other.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::period::Period;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::os::stop::StopSignal;

const POLL: Duration = Duration::from_millis(10);

/// What ends one git command, or a wait for a lock.
#[derive(Clone)]
pub struct Bounds {
    pub limit: Period,
    pub stop: Option<StopSignal>,
}

impl Bounds {
    pub const LONGEST: Self = Self { limit: Period::minutes(10), stop: None };
    /// For somebody who waits for the answer.
    pub const BRIEF: Self = Self { limit: Period::seconds(30), stop: None };

    /// For a run whose passes have this `timeout`.
    pub fn of_run(timeout: Option<Period>, stop: StopSignal) -> Self {
        let limit = timeout.map_or(Self::LONGEST.limit, |it| it.clamp(Self::BRIEF.limit, Self::LONGEST.limit));
        Self { limit, stop: Some(stop) }
    }

    /// It blocks.
    pub fn lock(&self, file: &Path, what: &str) -> Result<Lock> {
        let began = Instant::now();
        loop {
            if let Some(lock) = Lock::try_file(file).map_err(|error| Fault::io("lock", file, &error))? {
                return Ok(lock);
            }
            // As long as a keeper gives a git that is told to stop.
            let is_stopped = began.elapsed().as_secs() >= 2 && self.stop.iter().any(|stop| stop.borrow().is_some());
            if is_stopped || began.elapsed() > self.limit.as_duration() {
                let message = format!("{what} is busy: another process holds {}", file.display());
                return Err(Fault::conflict(message).fix("try again when that has ended"));
            }
            std::thread::sleep(POLL);
        }
    }
}

/// The right to change one run's worktree and its branch. It keeps the daemon, `merge` and `gc` apart.
pub struct Turn {
    pub(super) lock: Lock,
    file: PathBuf,
    pub(super) places: Places,
}

impl Turn {
    pub async fn take(places: &Places, run: RunId, wait: Bounds) -> Result<Arc<Self>> {
        let (file, places) = (places.worktree_lock(run), places.clone());
        let take = move || Ok(Self { lock: wait.lock(&file, &format!("the worktree of run {run}"))?, file, places });
        blocking(take).await.map(Arc::new)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.file);
    }
}
