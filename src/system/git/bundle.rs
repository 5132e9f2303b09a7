//! A run's branch as files, by which it travels between machines.

use std::fs;
use std::path::{Path, PathBuf};

use super::Git;
use crate::model::fault::{Fault, Result};
use crate::model::worktree::Worktree;
use crate::system::os;

/// For `git diff`: a patch that `git apply` takes.
pub const AS_PATCH: [&str; 4] = ["--binary", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"];

/// In a run's folder.
pub struct Files {
    /// Its commits.
    pub bundle: PathBuf,
    /// What they change, which can be shown with no checkout.
    pub patch: PathBuf,
}

impl Files {
    pub fn in_folder(run: &Path) -> Self {
        Self { bundle: run.join("work.bundle"), patch: run.join("work.patch") }
    }

    /// `None` if the work has not come back.
    pub fn diff(&self, as_stat: bool) -> Option<Result<Vec<u8>>> {
        let patch = os::files::read(&self.patch).ok()?;
        // From the root, as inside a checkout git would leave out what is not under its folder.
        let stat = || Git::reading(Path::new("/"), None).bytes(&["apply", "--stat", &self.patch.to_string_lossy()]);
        Some(if as_stat { stat() } else { Ok(patch) })
    }
}

/// Returns the text of all its commits.
pub fn pack(git: &Git, tree: &Worktree, files: &Files) -> Result<Vec<u8>> {
    let range = format!("{}..refs/heads/{}", tree.base, tree.branch);
    git.run(&["bundle", "create", "--quiet", &files.bundle.to_string_lossy(), &range])?;
    let patch = super::diff(git, tree, &AS_PATCH)?;
    fs::write(&files.patch, patch).map_err(|error| Fault::io("write", &files.patch, &error))?;
    git.bytes(&["log", "--patch", "--text", "--no-ext-diff", "--no-textconv", "-m", &range, "--"])
}

/// Whether it is a checkout with the commit that the run started from.
pub fn fits(git: &Git, tree: &Worktree) -> bool {
    git.id(&format!("{}^{{commit}}", tree.base)).is_ok_and(|id| id.is_some())
}

/// Makes the run's branch here, or brings it up to date. One that has moved on is its owner's, and stays.
pub fn unpack(git: &Git, tree: &Worktree, bundle: &Path) -> Result<()> {
    let (branch, tip) = (format!("refs/heads/{}", tree.branch), tree.tip.as_deref().unwrap_or(&tree.base));
    if git.tip(&tree.branch)?.is_some_and(|now| git.is_ancestor(tip, &now) == Ok(true)) {
        return Ok(());
    }
    let fetch = ["fetch", "--quiet", "--no-write-fetch-head", &bundle.to_string_lossy(), &format!("{branch}:{branch}")];
    git.alone_on_worktrees()?
        .run(&fetch)
        .map(drop)
        .map_err(|fault| Fault::conflict(fault.message).fix(format!("rename the branch {} that is there", tree.branch)))
}
