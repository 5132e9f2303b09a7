//! What an owner does with a run's checkpoints: sees one pass, goes back to one, or works in the folder between two.

use std::path::Path;

use super::branch::owners_holders;
use super::trail::{DELIVERS, FROM, checkpoints};
use super::{Git, Moment, Trail, worktree};
use crate::model::fault::{Fault, Result};
use crate::model::proof::CommitId;
use crate::model::steering::OwnersWork;
use crate::model::worktree::{Stage, Worktree};

/// Of those that the owner has changed.
const MAX_PATHS: usize = 2000;

/// The work before a pass, and after it.
fn ends_of(git: &Git, refs: &str, pass: u32) -> Result<(String, String)> {
    let commit = git.id(&format!("{refs}/{pass}"))?.ok_or_else(|| no_checkpoint(pass))?;
    let text = git.run(&["cat-file", "commit", &commit])?;
    let trailer = |key| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": ")).unwrap_or(&commit);
    Ok((trailer(FROM).to_owned(), trailer(DELIVERS).to_owned()))
}

fn no_checkpoint(pass: u32) -> Fault {
    Fault::conflict(format!("pass {pass} has no checkpoint"))
        .fix("one is made in git when a pass has ended; `loopctl show` gives each as the pass's commit")
}

/// What one pass changed, for the run with this folder. `options` are for `git diff`.
pub fn diff_of_pass(run: &Path, pass: u32, options: &[&str]) -> Result<Vec<u8>> {
    let (git, refs) = checkpoints(run)?.ok_or_else(|| no_checkpoint(pass))?;
    let (before, after) = ends_of(&git, &refs, pass)?;
    git.bytes(&[&["diff", "--no-ext-diff", "--no-color"], options, &[&before, &after, "--"]].concat())
}

/// Makes its folder again if that has gone, with no `setup`. It is then for the caller to retire it.
pub fn reopen(git: &Git, tree: &Worktree) -> Result<Worktree> {
    if !worktree::is_attached(git, tree)? {
        worktree::attach(git, tree)?;
    }
    Ok(Worktree { stage: Stage::Ready, ..tree.clone() })
}

/// Puts the branch and the folder back to the end of a pass, after [`reopen`]. Returns the work that is undone, which
/// stays reachable from a checkpoint.
pub fn undo(git: &Git, tree: &Worktree, to: u32) -> Result<CommitId> {
    let (_, refs) = checkpoints(&tree.run_folder())?.ok_or_else(|| no_checkpoint(to))?;
    let ((_, target), tree) = (ends_of(git, &refs, to)?, reopen(git, tree)?);
    let mut trail = Trail::of_worktree(git, &tree)?;
    trail.checkpoint(Moment::Now)?;
    let undone = trail.work()?;
    trail.rest_on(&tree, &target, true).map(|()| undone)
}

/// The owner's branches that have some of what was `undone`, from a merge before the run went on.
pub fn holders_of_undone(git: &Git, tree: &Worktree, undone: &CommitId) -> Result<Vec<String>> {
    let kept = git.tip(&tree.branch)?.unwrap_or_else(|| tree.base.clone());
    let commits = git.run(&["rev-list", "--first-parent", &format!("{kept}..{undone}"), "--"])?;
    commits.lines().last().map_or(Ok(Vec::new()), |oldest| owners_holders(git, tree, oldest))
}

impl Trail {
    /// Commits what the agent has left, so that what follows is the owner's alone.
    pub fn begin_visit(&mut self) -> Result<CommitId> {
        self.wrap_up(Moment::Now)
    }

    pub fn end_visit(&mut self, from: &CommitId) -> Result<OwnersWork> {
        let commit = self.wrap_up(Moment::Visit)?;
        let paths = self.differences(from, &commit)?.into_iter().map(|(path, _)| path.display().to_string());
        Ok(OwnersWork { paths: paths.take(MAX_PATHS).collect(), commit: Some(commit) })
    }

    /// Only a branch of the run's own is moved, and an experiment's follows its verdicts.
    fn wrap_up(&mut self, moment: Moment) -> Result<CommitId> {
        let checkpoint = self.checkpoint(moment)?;
        let Some(tree) = self.tree.clone().filter(|tree| tree.measured.is_none()) else { return Ok(checkpoint.commit) };
        let work = self.work()?;
        if checkpoint.half_done.is_none() {
            self.rest_on(&tree, &work.0, false)?;
        }
        Ok(work)
    }
}
