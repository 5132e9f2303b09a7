//! The steps on a run's worktree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Workspace;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::worktree::{Purpose, Stage, Worktree};
use crate::system::git::{self, Bounds, Git, Turn};
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;

/// Git, as one run may use it.
pub struct RunGit {
    pub(super) places: Arc<Places>,
    pub(super) path: Option<String>,
    pub bounds: Bounds,
}

impl RunGit {
    pub(super) fn reading(&self, dir: &Path) -> Git {
        Git::reading(dir, self.path.clone()).within(self.bounds.clone())
    }

    /// In the checkout that the worktree belongs to.
    pub async fn on<T: Send + 'static>(
        self,
        tree: Worktree,
        work: impl FnOnce(&Git, &Worktree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Turn::take(&self.places, tree.run, self.bounds.clone()).await?;
        let git = Git::new(&tree.repository, tree.path.clone(), turn, self.bounds);
        blocking(move || work(&git, &tree)).await
    }

    async fn plan(self, checkout: PathBuf, purpose: Purpose, routine: RoutineName, run: RunId) -> Result<Worktree> {
        blocking(move || git::plan(&self.reading(&checkout), purpose, &routine, run, &self.places)).await
    }
}

pub(super) async fn plan(workspace: &Workspace, purpose: Purpose) -> Result<Worktree> {
    let site = &workspace.site;
    workspace.git().plan(workspace.checkout.clone(), purpose, site.routine.clone(), site.run).await
}

/// Goes into it, if it is there.
pub(super) async fn enter(workspace: &mut Workspace, tree: Worktree) -> Result<bool> {
    let (dir, is_confined) = (tree.dir(), workspace.site.sandbox.is_some());
    let look = move |git: &Git, tree: &Worktree| match git::is_attached(git, tree)? {
        true if is_confined => git::writable(git, tree).map(Some),
        true => Ok(Some(Vec::new())),
        false => git::refuse_if_moved(git, tree).map(|()| None),
    };
    Ok(workspace.git().on(tree, look).await?.map(|writable| workspace.move_to(dir, writable)).is_some())
}

pub(super) async fn make(workspace: &mut Workspace, tree: Worktree) -> Result<bool> {
    workspace.git().on(tree.clone(), git::attach).await?;
    workspace.note(&format!("working in {}, on the branch {}", tree.dir().display(), tree.branch));
    enter(workspace, Worktree { stage: Stage::Ready, ..tree }).await
}
