//! A folder's contents as a tree, by way of an index. Only what has changed since the index was written is read.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Git;
use crate::model::fault::{Fault, Result};
use crate::system::os;

/// Names on one command line.
const AT_ONCE: usize = 1000;

/// A file in a tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    mode: String,
    id: String,
}

impl Entry {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

pub(super) struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

pub(super) fn changes(git: &Git, from: &str, to: &str) -> Result<Vec<Change>> {
    if from == to {
        return Ok(Vec::new());
    }
    let fields = git.names(&["diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", from, to, "--"])?;
    let change = |[head, path]: &[PathBuf; 2]| {
        let head: Vec<_> = head.to_str()?.trim_start_matches(':').split(' ').collect();
        let entry = |at: usize| {
            let (mode, id) = (*head.get(at)?, *head.get(at + 2)?);
            (mode != "000000").then(|| Entry { mode: mode.to_owned(), id: id.to_owned() })
        };
        Some(Change { path: path.clone(), old: entry(0), new: entry(1) })
    };
    Ok(fields.as_chunks().0.iter().filter_map(change).collect())
}

pub(super) struct Index {
    pub git: Git,
    /// A copy, which goes with it.
    file: Option<PathBuf>,
}

impl Index {
    /// The checkout's own.
    pub fn real(git: &Git) -> Self {
        Self { git: git.clone(), file: None }
    }

    pub fn empty(git: &Git, file: PathBuf) -> Self {
        let _ = (fs::remove_file(&file), fs::remove_file(file.with_added_extension("lock")));
        Self { git: git.clone().with("GIT_INDEX_FILE", &file), file: Some(file) }
    }

    /// So that the agent's, or the owner's, stays as it is.
    pub fn copy(git: &Git, original: &Path, file: PathBuf) -> Result<Self> {
        let index = Self::empty(git, file.clone());
        if original.exists() {
            // By its time git knows which files may have changed unseen.
            let copied = os::files::open(original).and_then(|mut from| {
                let (time, mut to) = (from.metadata()?.modified()?, os::files::private_file(&file)?);
                std::io::copy(&mut from, &mut to).and_then(|_| to.set_modified(time))
            });
            copied.map_err(|error| Fault::io("write", &file, &error))?;
        }
        Ok(index)
    }

    /// The files under `scope` that are neither in it nor ignored. A nested repository's name ends with a slash.
    pub fn untracked(&self, scope: &Path) -> Result<Vec<PathBuf>> {
        let scope = Path::new(".").join(scope);
        let listing = ["--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", "--"];
        self.git.names(&listing.map(OsStr::new).into_iter().chain([scope.as_os_str()]).collect::<Vec<_>>())
    }

    /// Clears the flags that hide an edit from `add`. A sparse checkout sets the second on files that are not there.
    pub fn unhide(&self) -> Result<()> {
        let mut hidden = self.git.listed("-v", |line| matches!(line.first(), Some(b'h' | b's' | b'S')), b' ')?;
        hidden.retain(|name| self.git.dir.join(name).exists());
        self.update(&["--no-assume-unchanged"], &hidden)?;
        self.update(&["--no-skip-worktree"], &hidden)
    }

    /// Notes which files are unchanged, so that no later copy reads them again. A failure costs only time.
    pub fn refresh(&self) {
        let _ = self.git.run(&["update-index", "-q", "--unmerged", "--refresh"]);
    }

    /// Takes in every change to its files, and these new ones.
    pub fn stage(&self, new: Vec<PathBuf>) -> Result<()> {
        self.unhide()?;
        let linked = if self.git.is_wary { self.git.gitlinks()? } else { Vec::new() };
        let spared =
            linked.iter().map(|name| [OsStr::new(":(exclude,literal)"), name.as_os_str()].into_iter().collect());
        self.git.run(&["add", "--update", "--"].map(OsString::from).into_iter().chain(spared).collect::<Vec<_>>())?;
        self.update(&["--remove"], &linked)?;
        let (nested, files): (Vec<_>, _) = new.into_iter().partition(|it| it.as_os_str().as_bytes().ends_with(b"/"));
        // One with no commit yet cannot be named in a tree.
        nested.iter().for_each(|it| drop(self.update(&["--add"], &[it.components().collect()])));
        self.update(&["--add", "--remove", "--replace"], &files)
    }

    /// `None` takes the file out.
    pub fn set(&self, entries: Vec<(PathBuf, Option<Entry>)>) -> Result<()> {
        let gone: Vec<_> = entries.iter().filter(|(_, entry)| entry.is_none()).map(|(path, _)| path.clone()).collect();
        self.update(&["--force-remove"], &gone)?;
        let put = entries.into_iter().filter_map(|(path, entry)| {
            let Entry { mode, id } = entry?;
            Some(["--cacheinfo".into(), mode.into(), id.into(), path.into_os_string()])
        });
        put.collect::<Vec<[OsString; 4]>>().chunks(AT_ONCE).try_for_each(|some| {
            let verb = ["update-index", "--add", "--replace"].map(OsString::from);
            self.git.run(&[&verb[..], some.as_flattened()].concat()).map(drop)
        })
    }

    pub fn load(&self, tree: &str) -> Result<()> {
        self.git.run(&["read-tree", "--reset", tree]).map(drop)
    }

    /// Makes the folder hold `tree`, as far as the index knows the folder's files.
    pub fn check_out(&self, tree: &str) -> Result<()> {
        self.git.run(&["read-tree", "--reset", "-u", "--no-recurse-submodules", tree]).map(drop)
    }

    pub fn tree(&self) -> Result<String> {
        self.git.run(&["write-tree"])
    }

    fn update(&self, flags: &[&str], names: &[PathBuf]) -> Result<()> {
        names.chunks(AT_ONCE).try_for_each(|some| {
            let verb = ["update-index"].iter().chain(flags).chain(&["--"]).map(OsStr::new);
            self.git.run(&verb.chain(some.iter().map(|name| name.as_os_str())).collect::<Vec<_>>()).map(drop)
        })
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.file.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}
