//! A second folder beside the run's, in which its check is tried again.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{Git, Trail, copies, nested, worktree};
use crate::model::fault::{Fault, Result};
use crate::model::proof::CommitId;

const MAX_COPY: u64 = 2 << 30;

pub struct Side {
    /// Where the run's `dir` is in it.
    pub dir: PathBuf,
    /// What a sandbox lets a command write.
    pub writable: Vec<PathBuf>,
}

impl Trail {
    fn add_side(&mut self, folder: PathBuf, commit: &CommitId) -> Result<(Side, Git)> {
        self.memory.side = Some(folder.clone());
        self.save()?;
        worktree::remove_folder(&self.outer, &folder)?;
        worktree::add(&self.outer, &folder, &["--detach"], &commit.0)?;
        let (git, own) = self.side()?;
        let shared = ["objects", "lfs"].map(|name| own.ancestors().nth(2).unwrap_or(&own).join(name));
        let dir = folder.join(&self.inside).components().collect();
        Ok((Side { dir, writable: [folder, own].into_iter().chain(shared).collect() }, git))
    }

    fn side(&self) -> Result<(Git, PathBuf)> {
        let opened = self.memory.side.as_ref().map(|folder| worktree::open(&self.outer, folder)).transpose()?;
        opened.flatten().ok_or_else(|| Fault::failed("the second checkout is gone"))
    }

    /// With nothing but `commit` and the copies, as the run's own worktree began.
    pub fn clean_checkout(&mut self, folder: PathBuf, commit: &CommitId) -> Result<Side> {
        let (side, git) = self.add_side(folder, commit)?;
        git.run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"])?;
        fs::create_dir_all(&side.dir).map_err(|error| Fault::io("create", &side.dir, &error))?;
        self.tree.iter().try_for_each(|tree| copies::bring_beside(tree, &side.dir)).map(|()| side)
    }

    /// After `setup`: the submodules that the agent has checked out itself, and has left as `commit` has them.
    pub fn lend_submodules(&self, commit: &CommitId) -> Result<()> {
        let (side, _) = self.side()?;
        let mut lent = side.gitlinks()?;
        let with_work = if lent.is_empty() { Vec::new() } else { nested::with_work(&self.git, &commit.0)? };
        let is_empty = |name: &PathBuf| fs::read_dir(side.dir.join(name)).is_ok_and(|mut it| it.next().is_none());
        lent.retain(|name| is_empty(name) && !with_work.contains(name) && self.git.dir.join(name).is_dir());
        lent.iter().try_for_each(|name| copy(&self.git.dir.join(name), &side.dir.join(name), None))
    }

    /// The folder as it is, with what git ignores, for where no `setup` is to make that anew.
    pub fn copy(&mut self, folder: PathBuf, commit: &CommitId) -> Result<Side> {
        let (side, git) = self.add_side(folder, commit)?;
        copy(&self.git.dir, &git.dir, self.skip.as_ref().map(|it| self.git.dir.join(it)))?;
        git.run(&["read-tree", &commit.0]).map(|_| side)
    }

    /// Makes a file there, named from the run's `dir`, as `commit` has it. Returns whether it has it.
    pub fn put_back(&self, commit: &CommitId, path: &str) -> Result<bool> {
        let (side, _) = self.side()?;
        let git = Git { dir: side.dir.join(&self.inside), ..side };
        if git.id(&format!("{}:./{path}", commit.0))?.is_none() {
            return Ok(false);
        }
        git.run(&["--literal-pathspecs", "checkout", "--quiet", &commit.0, "--", path]).map(|_| true)
    }

    /// What the folder has and `commit` lacks, ignored or not.
    pub fn lacking(&self, commit: &CommitId) -> Result<Vec<String>> {
        let index = super::index::Index::empty(&self.git, self.own.join("loopd-index"));
        index.load(&commit.0)?;
        let mut names = index.git.names(&["ls-files", "-z", "--others", "--directory", "--no-empty-directory"])?;
        names.extend(nested::with_work(&self.git, &commit.0)?);
        let mut sieve = self.sieve(None);
        // A cache is seldom what is missing, so it is named only if nothing else is.
        names.retain(|name| !sieve.is_copy(name));
        let (caches, rest): (Vec<_>, Vec<_>) = names.iter().partition(|it| sieve.cache_of(&it.join("any")).is_some());
        Ok(if rest.is_empty() { caches } else { rest }.iter().map(|name| name.display().to_string()).collect())
    }

    pub fn remove_side(&mut self) -> Result<()> {
        self.memory.side.iter().try_for_each(|folder| worktree::remove_folder(&self.outer, folder))?;
        self.memory.side.take().map_or(Ok(()), |_| self.save())
    }
}

/// Times are kept, as build tools go by them. A build's cache is left out: it may name the folder that it was made in.
fn copy(from: &Path, to: &Path, skip: Option<PathBuf>) -> Result<()> {
    let is_wanted = |entry: &DirEntry| {
        let has = |name| entry.file_type().is_dir() && entry.path().join(name).exists();
        let is_cache = entry.file_name() == "__pycache__" || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"));
        entry.file_name() != ".git" && Some(entry.path()) != skip.as_deref() && !is_cache
    };
    let entries = || WalkDir::new(from).min_depth(1).into_iter().filter_entry(is_wanted);
    let mut sizes = entries().flatten().filter_map(|entry| entry.metadata().ok()).scan(0, |sum, it| {
        *sum += it.len().max(4096);
        Some(*sum)
    });
    if sizes.any(|sum| sum > MAX_COPY) {
        return Err(Fault::failed(format!("{} holds over 2 GiB, which is too much to copy", from.display())));
    }
    let one = |entry: DirEntry| -> io::Result<()> {
        let (target, kind) = (to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?), entry.file_type());
        if kind.is_dir() {
            fs::create_dir_all(target)
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)
        } else if kind.is_file() {
            fs::copy(entry.path(), &target)?;
            fs::File::open(target)?.set_modified(entry.metadata()?.modified()?)
        } else {
            Ok(())
        }
    };
    entries().try_for_each(|entry| one(entry?)).map_err(|error| Fault::io("copy", from, &error))
}
