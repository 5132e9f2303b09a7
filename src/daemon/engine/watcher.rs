//! Notices edits of checklists, so that a new task need not wait for the next beat. It polls: that works through links,
//! on network disks and for editors that save by renaming, at one `stat` a second for each checklist.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::daemon::command::{Command, Handle};
use crate::model::id::RoutineName;
use crate::rules::checklist::Checklist;
use crate::system::load;
use crate::system::os::descriptors::have_run_out;

const POLL: Duration = Duration::from_secs(1);

/// The active routines' checklists.
pub type Watched = HashMap<RoutineName, PathBuf>;

/// Changes whenever the file does. `None` is no file.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
struct Seen {
    last: Option<Stamp>,
    taken_in: Option<Stamp>,
}

pub async fn run(mut watched: watch::Receiver<Watched>, engine: Handle) {
    let mut seen = HashMap::new();
    while let Ok(files) = watched.wait_for(|files| !files.is_empty()).await.map(|files| files.clone()) {
        let Ok((looked, edited)) = tokio::task::spawn_blocking(move || look(files, seen)).await else { return };
        seen = looked;
        for (name, checklist) in edited {
            // The engine leaves a file to the run that is using it, and says so by naming that run.
            let receipt = engine.command(Command::TakeIn(name.clone(), Arc::new(checklist))).await;
            if let Some(seen) = seen.get_mut(&name).filter(|_| receipt.is_ok_and(|receipt| receipt.runs.is_empty())) {
                seen.taken_in = seen.last;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A file is read once it has held still for a poll, so that half a save is not taken for an edit.
fn look(
    files: Watched,
    mut seen: HashMap<RoutineName, Seen>,
) -> (HashMap<RoutineName, Seen>, Vec<(RoutineName, Checklist)>) {
    seen.retain(|name, _| files.contains_key(name));
    let mut edited = Vec::new();
    for (name, file) in files {
        let stamp = file.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        let seen = seen.entry(name.clone()).or_default();
        let must_wait = || file.is_file() && File::open(&file).is_err_and(|it| have_run_out(&it));
        if seen.last.replace(stamp) == Some(stamp) && seen.taken_in != Some(stamp) && !must_wait() {
            // One that cannot be read has no tasks; its beats will say why.
            edited.push((name, load::checklist(&file).unwrap_or_default()));
        }
    }
    (seen, edited)
}
