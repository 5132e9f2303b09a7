//! The steps on a run's worktree.

use super::Workspace;
use crate::model::fault::{Fault, Result};
use crate::model::worktree::{Purpose, Stage, Worktree};
use crate::system::git::{self, Git};
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;

/// One process at a time works on this home's worktrees.
pub async fn turn(places: &Places) -> Result<Lock> {
    let file = places.worktrees_lock();
    blocking(move || Lock::file(&file).map_err(|error| Fault::io("lock", &file, &error))).await
}

impl Workspace {
    /// Runs git in the checkout that the worktree belongs to.
    pub async fn with_git<T: Send + 'static>(
        &self,
        tree: Worktree,
        work: impl FnOnce(&Git, &Worktree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let git = Git::new(&tree.repository, tree.path.clone(), turn(&self.places).await?);
        blocking(move || work(&git, &tree)).await
    }

    pub(super) async fn plan_worktree(&self, purpose: Purpose) -> Result<Worktree> {
        let git = Git::new(&self.checkout, self.site.path.clone(), turn(&self.places).await?);
        let (routine, run, places) = (self.site.routine.clone(), self.site.run, self.places.clone());
        blocking(move || git::plan(&git, purpose, &routine, run, &places)).await
    }

    /// Goes into it, if it is there.
    pub(super) async fn enter(&mut self, tree: Worktree) -> Result<bool> {
        let (dir, is_confined) = (tree.dir(), self.site.sandbox.is_some());
        let look = move |git: &Git, tree: &Worktree| match git::is_attached(git, tree)? {
            true if is_confined => git::writable(git, tree).map(Some),
            true => Ok(Some(Vec::new())),
            false => git::refuse_if_moved(git, tree).map(|()| None),
        };
        Ok(self.with_git(tree, look).await?.map(|writable| self.move_to(dir, writable)).is_some())
    }

    pub(super) async fn make_worktree(&mut self, tree: Worktree) -> Result<bool> {
        self.with_git(tree.clone(), git::attach).await?;
        self.note(&format!("working in {}, on the branch {}", tree.dir().display(), tree.branch));
        self.enter(Worktree { stage: Stage::Ready, ..tree }).await
    }
}
