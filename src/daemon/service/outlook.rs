//! What has become of the branches that wait, as their owner works in git by hand.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Mutex;

use super::Service;
use super::branches::worktree_of;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::proof::CommitId;
use crate::model::worktree::{Settled, Worktree, is_a_runs_branch};
use crate::system::git::{self, Branches, Git};
use crate::system::os::runtime::blocking;

/// Each repository's branches at the last look, so that one in which nothing has moved costs one command.
pub(super) type Looks = Arc<Mutex<HashMap<PathBuf, Branches>>>;

/// What merging a run's branch would come to.
#[derive(Debug, Default, Serialize)]
pub struct Outlook {
    /// `None` if no branch is checked out.
    pub into: Option<String>,
    pub repository: PathBuf,
    pub conflicts: Vec<String>,
    /// Those of its files that have changes in the checkout.
    pub uncommitted: Vec<String>,
}

fn git_of(tree: &Worktree) -> Git {
    Git::reading(tree.checkout(), tree.path.clone())
}

/// One on a worker has no branch here until it is merged.
fn fate(tree: &Worktree, now: &Branches) -> Option<Settled> {
    let tip = now.tips.get(&tree.branch);
    let has_gone_on = now
        .checked_out
        .as_ref()
        .is_some_and(|name| tree.is_owners_branch(name) && now.tips.get(name) != Some(&tree.base));
    let git = git_of(tree);
    let is_in = |tip: &String| -> Result<bool> {
        Ok(git::is_merged(&git, tree, tip)? || (has_gone_on && git::is_absorbed(&git, tree, tip)?))
    };
    match tip.or(tree.tip.as_ref()).map(is_in) {
        Some(Ok(true)) => Some(Settled::MergedByHand),
        _ => (tip.is_none() && tree.away.is_none()).then_some(Settled::Deleted),
    }
}

impl Service {
    /// Takes note of those that were merged or deleted, and leaves the branches as they are. Returns what each
    /// repository has checked out.
    pub async fn look_at_branches(&self) -> Result<HashMap<PathBuf, String>> {
        let mut looks = Arc::clone(&self.looks).lock_owned().await;
        let trees = self.store.read(|db| db.unsettled_worktrees()).await?;
        let look = move || {
            let (before, mut fates) = (std::mem::take(&mut *looks), Vec::new());
            for tree in &trees {
                // A repository that cannot be read says nothing of its branches.
                if !looks.contains_key(tree.checkout())
                    && let Ok(now) = git::branches(&git_of(tree))
                {
                    looks.insert(tree.checkout().to_owned(), now);
                }
                let moved = looks.get(tree.checkout()).filter(|now| {
                    before.get(tree.checkout()).is_none_or(|before| has_moved(before, now, &tree.branch))
                });
                fates.extend(moved.and_then(|now| fate(tree, now)).map(|fate| (tree.run, fate)));
            }
            Ok((fates, looks))
        };
        let (fates, looks) = blocking(look).await?;
        if !fates.is_empty() {
            self.store
                .write(move |db| fates.iter().try_for_each(|(run, how)| db.settle_worktree(*run, *how).map(drop)))
                .await?;
        }
        Ok(looks.iter().filter_map(|(dir, it)| Some((dir.clone(), it.checked_out.clone()?))).collect())
    }

    pub async fn outlook(&self, id: RunId) -> Result<Outlook> {
        let places = Arc::clone(&self.places);
        blocking(move || {
            let tree = worktree_of(&places, id)?;
            let (git, repository) = (git_of(&tree), tree.checkout().to_owned());
            let Branches { tips, checked_out } = git::branches(&git)?;
            let outlook = Outlook { into: checked_out, repository, ..Outlook::default() };
            let Some(tip) = tips.get(&tree.branch) else { return Ok(outlook) };
            let uncommitted = git::in_the_way(&git, &tree, tip)?.iter().map(|it| it.display().to_string()).collect();
            Ok(Outlook { conflicts: git::conflicts(&git, &tree.branch, tip)?, uncommitted, ..outlook })
        })
        .await
    }

    pub(super) async fn holders_of_undone(&self, id: RunId, undone: CommitId) -> Result<Vec<String>> {
        let places = Arc::clone(&self.places);
        blocking(move || {
            worktree_of(&places, id).and_then(|tree| git::holders_of_undone(&git_of(&tree), &tree, &undone))
        })
        .await
    }

    /// For one who was shown a target, and has agreed to that.
    pub async fn refuse_other_target(&self, id: RunId, shown: &str) -> Result<()> {
        match self.outlook(id).await?.into {
            Some(into) if into != shown => Err(Fault::conflict(format!("{into} is checked out now, and not {shown}"))
                .fix("nothing was changed; merge again if that is the branch that you want")),
            _ => Ok(()),
        }
    }

    /// Its branch stays, and is no longer listed as waiting.
    pub async fn dismiss(&self, id: RunId) -> Result<()> {
        let is_kept =
            self.store.write(move |db| db.run(id).and_then(|_| db.settle_worktree(id, Settled::Dismissed))).await?;
        is_kept.then_some(()).ok_or_else(|| Fault::conflict(format!("run {id} has no branch that waits")))
    }
}

/// Other runs' branches come and go all night, and merge nothing.
fn has_moved(before: &Branches, now: &Branches, own: &str) -> bool {
    let counts = |(name, _): &(&String, &String)| *name == own || !is_a_runs_branch(name);
    before.checked_out != now.checked_out || !before.tips.iter().filter(counts).eq(now.tips.iter().filter(counts))
}
