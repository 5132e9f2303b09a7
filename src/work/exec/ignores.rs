//! A folder's `.gitignore` files as they were at one moment, so that a later line in one hides nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::folder;
use crate::model::worktree::CACHES;

const NAME: &str = ".gitignore";

/// The text of each, by its folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Ignores(BTreeMap<String, String>);

impl Ignores {
    pub fn of(dir: &Path, skip: &Path) -> Self {
        let top = dir.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let above = dir.ancestors().take(top + 1).map(Path::to_owned);
        let below = folder::walk(dir, skip).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
        let read =
            |folder: PathBuf| Some((folder.to_str()?.to_owned(), crate::system::load::prose(&folder.join(NAME)).ok()?));
        Self(above.chain(below.map(ignore::DirEntry::into_path)).filter_map(read).collect())
    }

    /// The files under `dir` that they do not ignore, by their path from there.
    pub fn files(&self, dir: &Path, skip: &Path) -> Vec<PathBuf> {
        let compile = |(folder, text): (&String, &String)| {
            let mut rules = GitignoreBuilder::new(folder);
            text.lines().for_each(|line| _ = rules.add_line(None, line));
            Some((PathBuf::from(folder), rules.build().ok()?))
        };
        let (rules, global): (BTreeMap<_, _>, _) = (self.0.iter().filter_map(compile).collect(), Gitignore::global().0);
        let is_ignored = |entry: &DirEntry| {
            let nearest_first = entry.path().ancestors().skip(1).filter_map(|folder| rules.get(folder));
            let mut said =
                nearest_first.chain([&global]).map(|it| it.matched(entry.path(), entry.file_type().is_dir()));
            said.find(|said| !said.is_none()).is_some_and(|said| said.is_ignore())
        };
        let is_seen = |entry: &DirEntry| {
            entry.path() != skip && CACHES.iter().all(|name| entry.file_name() != *name) && !is_ignored(entry)
        };
        let entries = WalkDir::new(dir).min_depth(1).into_iter().filter_entry(is_seen).flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|entry| Some(entry.path().strip_prefix(dir).ok()?.to_owned())).collect()
    }
}
