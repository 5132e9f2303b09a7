//! The files of a worktree that git does not carry: those of `copy`, and a task list or spec that is not committed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Git;
use crate::model::fault::{Fault, Result};
use crate::model::worktree::Worktree;
use crate::system::os;

/// Brings in what was kept aside, then the copies. Neither replaces a file that is there.
pub(super) fn bring_in(tree: &Worktree) -> Result<()> {
    for name in kept_aside(tree) {
        copy(&tree.attic.join(name), &tree.dir().join(name)).map_err(|error| Fault::io("copy", &tree.attic, &error))?;
    }
    bring(tree, &tree.dir())
}

/// The same for a second checkout, which gets the task list and the specs as the run has them.
pub(super) fn bring_beside(tree: &Worktree, dir: &Path) -> Result<()> {
    for (from, name) in tree.papers.iter().map(|name| (tree.dir().join(name), name)).filter(|(from, _)| from.is_file())
    {
        copy(&from, &dir.join(name)).map_err(|error| Fault::io("copy", &from, &error))?;
    }
    bring(tree, dir)
}

fn bring(tree: &Worktree, dir: &Path) -> Result<()> {
    tree.copies.iter().try_for_each(|name| {
        let from = tree.repository.join(&tree.inside).join(name);
        copy(&from, &dir.join(name))
            .map_err(|error| Fault::io("copy", &from, &error).fix("create it, or take it out of `copy`"))
    })
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    walkdir::WalkDir::new(from).into_iter().try_for_each(|entry| {
        let entry = entry?;
        let target: PathBuf = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path())).components().collect();
        if entry.path().is_dir() && (entry.depth() == 0 || !entry.path_is_symlink()) {
            return fs::create_dir_all(target);
        }
        target.parent().map(fs::create_dir_all).transpose()?;
        match fs::read_link(entry.path()) {
            _ if target.symlink_metadata().is_ok() => Ok(()),
            Ok(link) if entry.depth() > 0 => std::os::unix::fs::symlink(link, target),
            _ if !entry.path().is_file() => Err(io::Error::other("it holds something that is not a regular file")),
            _ => fs::copy(entry.path(), target).map(drop),
        }
    })
}

/// Where an experiment loop keeps the copies as `setup` left them.
pub(super) fn originals(tree: &Worktree) -> PathBuf {
    tree.attic.with_file_name("originals")
}

pub fn save_originals(tree: &Worktree) -> Result<()> {
    let _ = fs::remove_dir_all(originals(tree));
    tree.copies.iter().filter(|name| tree.dir().join(name).exists()).try_for_each(|name| {
        let to = originals(tree).join(name);
        copy(&tree.dir().join(name), &to).map_err(|error| Fault::io("write", &to, &error))
    })
}

/// Undoes edits of the copies, which no commit would hold. The task list and the specs are the run's to edit.
pub(super) fn revert(inside: &Git, tree: &Worktree) -> Result<()> {
    let originals = originals(tree);
    if !originals.exists() {
        return Ok(());
    }
    let tracked: HashSet<_> = inside.tracked().into_iter().collect();
    for entry in walkdir::WalkDir::new(&originals).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let name = entry.path().strip_prefix(&originals).unwrap_or(entry.path());
        let (is_paper, now) = (tree.papers.iter().any(|paper| name == paper), tree.dir().join(name));
        if !is_paper
            && !tracked.contains(&tree.inside.join(name))
            && os::files::read(&now).ok() != fs::read(entry.path()).ok()
        {
            let _ = fs::remove_file(&now);
            copy(entry.path(), &now).map_err(|error| Fault::io("write", &now, &error))?;
        }
    }
    Ok(())
}

/// Saves the task list and the specs that `tip` does not hold, for `continue` and for their owner.
pub(super) fn keep_aside(inside: &Git, tree: &Worktree, tip: &str) -> Result<()> {
    let _ = fs::remove_dir_all(&tree.attic);
    for name in tree.papers.iter().filter(|name| tree.dir().join(name).is_file()) {
        if inside.id(&format!("{tip}:{}", tree.inside.join(name).display()))?.is_none() {
            let to = tree.attic.join(name);
            copy(&tree.dir().join(name), &to).map_err(|error| Fault::io("write", &to, &error))?;
        }
    }
    Ok(())
}

pub fn kept_aside(tree: &Worktree) -> impl Iterator<Item = &String> {
    tree.papers.iter().filter(|name| tree.attic.join(name).is_file())
}
