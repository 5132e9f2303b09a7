//! The git steps of an experiment. The branch only ever rests on a commit that has been measured.

use std::path::{Path, PathBuf};

use super::index::{Index, changes};
use super::{Git, Trail, copies, line, nested};
use crate::model::fault::{Fault, Result};
use crate::model::worktree::{Stage, Worktree};

/// What a pass has left in the folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Candidate {
    Unchanged,
    Tree(String),
    /// Work in this repository of its own, which no commit would hold.
    Nested(PathBuf),
}

/// The commit to take the baseline on. What the planner wrote, or `setup` changed, is part of it.
pub fn start(git: &Git, tree: &Worktree) -> Result<String> {
    let trail = Trail::of_worktree(git, tree)?;
    let start = match changed(&trail, tree, &tree.base)? {
        Some(contents) => {
            record(git, &contents, &tree.base, &format!("{}: what run {} started with", tree.routine, tree.run))?
        }
        None => tree.base.clone(),
    };
    nested::with_work(&trail.git, &start)?.first().map_or(Ok(start), |name| {
        let message =
            format!("{} is a repository of its own with changes, which an experiment would undo", name.display());
        Err(Fault::failed(message).fix("have git ignore what `setup` writes there"))
    })
}

/// Takes what the folder holds, and puts the branch back on `best`, whatever the agent has committed.
pub fn candidate(git: &Git, tree: &Worktree, best: &str) -> Result<Candidate> {
    let trail = Trail::of_worktree(git, tree)?;
    if let Some(name) = nested::with_work(&trail.git, best)?.pop() {
        return Ok(Candidate::Nested(name));
    }
    let contents = changed(&trail, tree, best)?;
    copies::revert(&trail.git, tree)?;
    Ok(contents.map_or(Candidate::Unchanged, Candidate::Tree))
}

fn changed(trail: &Trail, tree: &Worktree, best: &str) -> Result<Option<String>> {
    let (index, folder) = trail.snapshot()?;
    let contents = trail.sift(&index, &folder, best, best)?;
    point_at(&trail.git, tree, best)?;
    let real = Index::real(&trail.git);
    real.unhide().and_then(|()| real.load(&contents))?;
    Ok((trail.git.tree_of(best)? != contents).then_some(contents))
}

/// Going on would put the branch back on the last measured commit, and so drop what its owner has added since.
pub fn refuse_if_moved(git: &Git, tree: &Worktree) -> Result<()> {
    let Some(measured) = tree.measured.as_ref().filter(|_| tree.stage == Stage::Kept) else { return Ok(()) };
    if git.tip(&tree.branch)?.is_none_or(|tip| tip == *measured) {
        return Ok(());
    }
    let message = format!("{} has changed since run {} measured it", tree.branch, tree.run);
    let fix = format!("start a new run with worktree = {{ base = \"{}\" }}, or merge the branch first", tree.branch);
    Err(Fault::refused(message).fix(fix))
}

fn point_at(inside: &Git, tree: &Worktree, commit: &str) -> Result<()> {
    let branch = format!("refs/heads/{}", tree.branch);
    inside.run(&["update-ref", &branch, commit])?;
    inside.run(&["symbolic-ref", "HEAD", &branch]).map(drop)
}

/// Makes the folder hold `contents`, a tree or a commit, with the branch on `best`. Ignored files stay, as do `setup`'s.
pub fn restore(git: &Git, tree: &Worktree, best: &str, contents: &str) -> Result<()> {
    let trail = Trail::of_worktree(git, tree)?;
    let (index, leftovers, sieve) = (Index::real(&trail.git), &trail.memory.leftovers, trail.sieve(None));
    let stays = |path: &Path| sieve.is_copy(path) || leftovers.folders.iter().any(|folder| path.starts_with(folder));
    line::abandon(&trail.own);
    point_at(&trail.git, tree, best)?;
    let taken_over = changes(&trail.git, &tree.base, contents)?;
    let of_setup: Vec<_> = leftovers.added().filter(|(path, _)| taken_over.iter().all(|it| it.path != *path)).collect();
    index.unhide()?;
    index.load(contents)?;
    index.set(of_setup)?;
    let whole = index.tree()?;
    // Twice, as a .gitignore that goes may have hidden files.
    (0..2).try_for_each(|_| {
        nested::undo(&trail.git, best)?;
        index.stage(index.untracked(Path::new(""))?.into_iter().filter(|path| !stays(path)).collect())?;
        index.check_out(&whole)
    })?;
    index.load(contents)?;
    copies::revert(&trail.git, tree)
}

/// A commit that is on no branch yet.
pub fn record(git: &Git, contents: &str, parent: &str, message: &str) -> Result<String> {
    git.commit(contents, &[parent], message)
}
