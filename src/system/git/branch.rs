//! Looking at a run's branch, and deleting it.

use std::collections::BTreeMap;

use super::{Git, Trail};
use crate::model::fault::Result;
use crate::model::worktree::{Worktree, is_a_runs_branch};

/// What the run has changed so far, committed or not, with `options` for `git diff`.
pub fn diff(git: &Git, tree: &Worktree, options: &[&str]) -> Result<Vec<u8>> {
    let now = match Trail::beside_agent(git, tree)? {
        Some(_) if let Some(measured) = &tree.measured => measured.clone(),
        Some(trail) => trail.preview(tree)?,
        None => git.tip(&tree.branch)?.or(tree.tip.clone()).unwrap_or(tree.base.clone()),
    };
    git.bytes(&[&["diff", "--no-ext-diff", "--no-color"], options, &[&tree.base, &now, "--"]].concat())
}

/// The local branches, other than loopd's, that hold all of `tip`.
pub(super) fn holders(git: &Git, tip: &str) -> Result<Vec<String>> {
    let names = git.run(&["for-each-ref", "--format=%(refname:lstrip=2)", "--contains", tip, "refs/heads"])?;
    Ok(names.lines().filter(|name| !is_a_runs_branch(name)).map(str::to_owned).collect())
}

/// Those of them that the agent did not make.
pub(super) fn owners_holders(git: &Git, tree: &Worktree, tip: &str) -> Result<Vec<String>> {
    Ok(holders(git, tip)?.into_iter().filter(|name| tree.is_owners_branch(name)).collect())
}

/// Whether a branch of the owner's holds all of it.
pub fn is_merged(git: &Git, tree: &Worktree, tip: &str) -> Result<bool> {
    Ok(!owners_holders(git, tree, tip)?.is_empty())
}

/// A repository's local branches at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Branches {
    pub tips: BTreeMap<String, String>,
    pub checked_out: Option<String>,
}

pub fn branches(git: &Git) -> Result<Branches> {
    let mut all = Branches::default();
    let listed = git.run(&["for-each-ref", "--format=%(objectname) %(refname:lstrip=2) %(HEAD)", "refs/heads"])?;
    for line in listed.lines() {
        if let [tip, name, mark @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] {
            all.tips.insert((*name).to_owned(), (*tip).to_owned());
            all.checked_out = all.checked_out.or((!mark.is_empty()).then(|| (*name).to_owned()));
        }
    }
    Ok(all)
}

/// Git refuses while somebody has it checked out.
pub fn delete_branch(git: &Git, tree: &Worktree) -> Result<()> {
    git.alone_on_worktrees()?.run(&["branch", "--quiet", "-D", &tree.branch]).map(drop)
}
