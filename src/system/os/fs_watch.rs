//! Being told when a folder changes. A cue says only that it is time to look again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Watches are shared with the user's other programs, so a larger tree is polled.
const MAX_FOLDERS: usize = 4096;

type Bells = Arc<Mutex<HashMap<PathBuf, Vec<Arc<Notify>>>>>;

/// One watcher for the process, made when it is first needed: a user may have only 128.
#[derive(Clone, Default)]
pub struct FsWatch {
    watcher: Arc<Mutex<Option<RecommendedWatcher>>>,
    bells: Bells,
}

/// One listener's folders.
pub struct Watch {
    cues: FsWatch,
    folders: HashSet<PathBuf>,
    pub bell: Arc<Notify>,
}

impl FsWatch {
    pub fn watch(&self) -> Watch {
        Watch { cues: self.clone(), folders: HashSet::new(), bell: Arc::default() }
    }
}

fn ring(bells: &Bells, event: &notify::Result<notify::Event>) {
    let bells = bells.lock().unwrap_or_else(PoisonError::into_inner);
    match event {
        // Looking is itself an access.
        Ok(event)
            if event.kind.is_access() && event.kind != EventKind::Access(AccessKind::Close(AccessMode::Write)) => {}
        Ok(event) if !event.need_rescan() => {
            let near = event.paths.iter().flat_map(|path| path.ancestors().take(2));
            near.filter_map(|folder| bells.get(folder)).flatten().for_each(|bell| bell.notify_one());
        }
        _ => bells.values().flatten().for_each(|bell| bell.notify_one()),
    }
}

impl Watch {
    /// Listens to these folders and no others, and returns whether that worked for all. It blocks.
    pub fn listen_to(&mut self, folders: &[PathBuf]) -> bool {
        let wanted: HashSet<_> = folders.iter().take(MAX_FOLDERS).filter_map(|it| it.canonicalize().ok()).collect();
        let mut watcher = self.cues.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unwanted = Vec::new();
        {
            let mut bells = self.cues.bells.lock().unwrap_or_else(PoisonError::into_inner);
            for folder in self.folders.difference(&wanted) {
                bells.entry(folder.clone()).or_default().retain(|bell| !Arc::ptr_eq(bell, &self.bell));
                if bells.get(folder).is_some_and(Vec::is_empty) {
                    unwanted.extend(bells.remove_entry(folder).map(|(folder, _)| folder));
                }
            }
            for folder in wanted.difference(&self.folders) {
                bells.entry(folder.clone()).or_default().push(Arc::clone(&self.bell));
                // It may have changed between the look and now.
                self.bell.notify_one();
            }
        }
        self.folders = wanted;
        if watcher.is_none() && !self.folders.is_empty() {
            let bells = Arc::clone(&self.cues.bells);
            *watcher = notify::recommended_watcher(move |event| ring(&bells, &event)).ok();
        }
        let Some(watcher) = watcher.as_mut() else { return false };
        unwanted.iter().for_each(|folder| _ = watcher.unwatch(folder));
        // Each time, as a folder that was deleted and made again has lost its watch.
        let failures = self.folders.iter().filter(|it| watcher.watch(it, RecursiveMode::NonRecursive).is_err()).count();
        failures == 0 && folders.len() <= MAX_FOLDERS
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.listen_to(&[]);
    }
}
