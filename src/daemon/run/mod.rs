//! Drives one run: asks `policy` what comes next, has its executor perform it, and records it. A file for each kind of step.

mod account;
mod agents;
mod brief;
mod checks;
mod driver;
mod events;
mod executor;
mod experiment;
mod fan;
pub mod foreground;
mod job;
mod passes;
mod proof;
mod provider;
mod review;
mod session;
mod steering;
pub mod worktree;

use std::fs;

pub use self::driver::drive;
pub use self::executor::pools;
pub use self::job::{Job, Opened, Terms};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::system::os::lock::{self, Lock};
use crate::system::os::places::Places;
use crate::system::os::processes;
use crate::system::store::Closed;
use crate::work::exec;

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
