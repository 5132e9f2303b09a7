//! Looking at a run's branch, merging it, and deleting it.

use super::{Git, worktree};
use crate::model::fault::{Fault, Result};
use crate::model::text::one_line;
use crate::model::worktree::Worktree;
use crate::system::os;
use crate::system::os::keeper::Exit;

/// What the run has changed so far, committed or not, with `options` for `git diff`.
pub fn diff(git: &Git, tree: &Worktree, options: &[&str]) -> Result<Vec<u8>> {
    let now = match worktree::inside(git, tree)? {
        Some(_) if let Some(measured) = &tree.measured => measured.clone(),
        Some((inside, own)) => {
            // A copy, as the agent may be using its index. By its time git knows which files may have changed unseen.
            let (original, index) = (own.join("index"), own.join("loopd-index"));
            let _ = std::fs::remove_file(&index);
            let copy = os::files::open(&original).and_then(|mut from| {
                let (time, mut to) = (from.metadata()?.modified()?, os::files::private_file(&index)?);
                std::io::copy(&mut from, &mut to).and_then(|_| to.set_modified(time))
            });
            copy.map_err(|error| Fault::io("write", &index, &error))?;
            worktree::snapshot(&inside.with("GIT_INDEX_FILE", index), tree)?
        }
        None => git.tip(&tree.branch)?.or(tree.tip.clone()).unwrap_or(tree.base.clone()),
    };
    git.bytes(&[&["diff", "--no-ext-diff", "--no-color"], options, &[&tree.base, &now, "--"]].concat())
}

pub enum Merged {
    /// With the name of what was checked out.
    Into(String),
    Already,
}

/// Merges the branch into what the owner has checked out. The result is worked out apart, so a failure changes nothing.
pub fn merge(git: &Git, tree: &Worktree, tip: &str) -> Result<Merged> {
    let (git, branch, unchanged) = (&git.alone_for("merge")?, &tree.branch, "nothing was changed");
    if !git.output(&["symbolic-ref", "--quiet", "HEAD"])?.has_succeeded() {
        let message = format!("no branch is checked out in {}", tree.repository.display());
        return Err(Fault::conflict(message).fix(format!("{unchanged}; check out the one to merge into")));
    }
    if git.is_ancestor(tip, "HEAD")? {
        return Ok(Merged::Already);
    }
    let target = if git.is_ancestor("HEAD", tip)? {
        tip.to_owned()
    } else {
        let trial = git.output(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "HEAD", tip])?;
        let said = String::from_utf8_lossy(&trial.stdout);
        let (result, conflicts) = said.split_once('\n').unwrap_or_default();
        let by_hand = format!("{unchanged}; run `git merge {branch}` to do it by hand");
        match trial.exit {
            Exit::Code(0) => git.commit(result, &["HEAD", tip], &format!("Merge branch '{branch}'"))?,
            Exit::Code(1) if !conflicts.is_empty() => {
                let files = one_line(&conflicts.trim().replace('\n', ", "), 400);
                return Err(
                    Fault::conflict(format!("{branch} conflicts with what is checked out, in {files}")).fix(by_hand)
                );
            }
            _ => {
                let why = one_line(&String::from_utf8_lossy(&trial.stderr), 200);
                return Err(Fault::failed(format!("git, which must be 2.38 or newer, cannot merge {branch}: {why}"))
                    .fix(by_hand));
            }
        }
    };
    let moved = git.output(&["merge", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--quiet", &target])?;
    if !moved.has_succeeded() {
        let why = one_line(&String::from_utf8_lossy(&moved.stderr), 400);
        return Err(Fault::conflict(format!("git cannot merge {branch}: {why}"))
            .fix(format!("{unchanged}; see to that, and merge again")));
    }
    git.run(&["rev-parse", "--abbrev-ref", "HEAD"]).map(Merged::Into)
}

/// Whether a local branch that is not loopd's holds all of it.
pub fn is_merged(git: &Git, tip: &str) -> Result<bool> {
    let holders = git.run(&["for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads"])?;
    Ok(holders.lines().any(|name| !name.starts_with("refs/heads/loopd/")))
}

/// Git refuses while somebody has it checked out.
pub fn delete_branch(git: &Git, tree: &Worktree) -> Result<()> {
    git.alone_on_worktrees()?.run(&["branch", "--quiet", "-D", &tree.branch]).map(drop)
}
