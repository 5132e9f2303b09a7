//! What is in a worktree and is not the run's work: the copies, caches, and what `setup` or a check wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Git;
use super::index::{Change, Entry, changes};
use crate::model::fault::Result;
use crate::model::worktree::{CACHES, Worktree};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Leftovers {
    files: BTreeMap<String, Leftover>,
    /// The caches that `setup` made.
    pub folders: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Leftover {
    before: Option<Entry>,
    after: Option<Entry>,
    /// A check made it, and writes it again and again. The agent's own runs of that check do so too.
    is_output: bool,
    /// From before the first pass, so no change of the agent's has caused it.
    is_early: bool,
}

impl Leftovers {
    pub fn record(&mut self, changes: Vec<Change>, is_early: bool) {
        for Change { path, old, new: after } in changes {
            let Some(path) = path.to_str().map(str::to_owned) else { continue };
            let leftover = match self.files.remove(&path) {
                Some(known) if known.before.is_none() => Leftover { after, is_output: true, ..known },
                Some(known) if known.after == old => Leftover { after, ..known },
                _ => Leftover { before: old, after, is_output: false, is_early },
            };
            self.files.insert(path, leftover);
        }
    }

    /// The files that were added, as they were left.
    pub fn added(&self) -> impl Iterator<Item = (PathBuf, Option<Entry>)> {
        let added = self.files.iter().filter(|(_, it)| it.before.is_none());
        added.map(|(path, it)| (path.into(), it.after.clone()))
    }

    fn of(&self, path: &Path) -> Option<&Leftover> {
        self.files.get(path.to_str()?)
    }
}

/// Tells the files that do not belong in a commit.
pub(super) struct Sieve<'a> {
    git: &'a Git,
    /// `None` in the owner's own checkout.
    tree: Option<&'a Worktree>,
    leftovers: &'a Leftovers,
    /// What the run found there. None of that is sifted out.
    footing: Option<&'a str>,
    caches: HashMap<PathBuf, bool>,
}

impl<'a> Sieve<'a> {
    pub fn new(git: &'a Git, tree: Option<&'a Worktree>, leftovers: &'a Leftovers, footing: Option<&'a str>) -> Self {
        Self { git, tree, leftovers, footing, caches: HashMap::new() }
    }

    /// The cache or environment that a file is in, unless that folder is committed.
    pub fn cache_of<'p>(&mut self, path: &'p Path) -> Option<&'p Path> {
        let is_cache = |folder: &Path| {
            let is_marked = ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|it| self.git.dir.join(folder).join(it).exists());
            let is_found = |footing| self.git.id(&format!("{footing}:{}", folder.display())) != Ok(None);
            (is_marked || CACHES.iter().any(|name| folder.ends_with(name))) && !self.footing.is_some_and(is_found)
        };
        let mut folders: Vec<_> = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()).collect();
        folders.reverse();
        folders.into_iter().find(|it| *self.caches.entry(it.to_path_buf()).or_insert_with(|| is_cache(it)))
    }

    /// What the agent has added beside a copy is its own.
    pub fn is_copy(&self, path: &Path) -> bool {
        self.tree.is_some_and(|tree| {
            tree.copies.iter().any(|copy| path.starts_with(tree.inside.join(copy)))
                && tree.repository.join(path).symlink_metadata().is_ok()
        })
    }

    /// For a file that the run did not find there. `now` is what the folder has.
    pub fn is_foreign(&mut self, path: &Path, now: Option<&Entry>) -> bool {
        let is_left =
            |it: &Leftover| it.before.is_none() && (it.is_output || now.is_none() || it.after.as_ref() == now);
        self.is_copy(path) || self.leftovers.of(path).is_some_and(is_left) || self.cache_of(path).is_some()
    }

    /// What has to be set in `contents` to leave only work. `line` is the agent's last commit.
    pub fn corrections(&mut self, contents: &str, line: &str) -> Result<Vec<(PathBuf, Option<Entry>)>> {
        let (Some(footing), mut corrections) = (self.footing, Vec::new()) else { return Ok(Vec::new()) };
        let uncommitted = if self.leftovers.files.is_empty() { Vec::new() } else { changes(self.git, line, contents)? };
        // `git reset --soft main`, once main has moved on, leaves what looks like a revert of all that is new there.
        // An experiment's footing is its own best commit, which it may well revert.
        let base = self.tree.filter(|tree| tree.measured.is_none()).map_or(footing, |tree| &tree.base);
        let newer = changes(self.git, base, footing)?;
        let outdated: HashMap<_, _> = newer.into_iter().map(|it| (it.path, it.old)).collect();
        for Change { path, old, new } in changes(self.git, footing, contents)? {
            // Such as a lock file that the check has brought up to date, and that the agent has then committed.
            let is_adopted =
                |it: &Leftover| old.is_some() && !it.is_early && uncommitted.iter().all(|it| it.path != path);
            if outdated.get(&path) == Some(&new) {
                corrections.push((path, old));
            } else if old.is_none() && self.is_foreign(&path, new.as_ref()) {
                corrections.push((path, None));
            } else if let Some(it) = self.leftovers.of(&path).filter(|it| it.after == new && !is_adopted(it)) {
                corrections.push((path, it.before.clone()));
            }
        }
        Ok(corrections)
    }
}
