//! The folders in which git keeps a checkout's data.

use std::path::{Path, PathBuf};

use super::{Git, worktree};
use crate::model::fault::Result;
use crate::model::worktree::Worktree;

/// What a commit in a run's worktree has to write. The config, the hooks and the owner's branches are not among it.
pub fn writable(git: &Git, tree: &Worktree) -> Result<Vec<PathBuf>> {
    let own = worktree::inside(git, tree)?.map(|(_, own)| own);
    let shared = own.as_ref().and_then(|own| own.ancestors().nth(2)).map(Path::to_owned).unwrap_or_default();
    let beside = Path::new("refs/heads").join(&tree.branch).with_file_name("");
    let of_branch = [shared.join(&beside), shared.join("logs").join(&beside)];
    if own.is_some() && !shared.join("reftable").exists() {
        of_branch.iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
    }
    let of_all = ["objects", "lfs", "rr-cache", "reftable"].map(|name| shared.join(name));
    Ok(own
        .into_iter()
        .flat_map(|own| [own].into_iter().chain(of_branch.clone()).chain(of_all.clone()))
        .chain([tree.folder.clone()])
        .collect())
}

/// All of them, for any folder inside a checkout.
pub fn data_folders(dir: &Path) -> Vec<PathBuf> {
    let Some(dot_git) = dir.ancestors().map(|dir| dir.join(".git")).find(|it| it.exists()) else { return Vec::new() };
    let pointed_to = |file: &Path, prefix| {
        let target = crate::system::load::prose(file).ok()?;
        file.parent()?.join(target.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    // In a worktree `.git` is a file that names its own folder, which names the shared one.
    let own = pointed_to(&dot_git, "gitdir:").unwrap_or(dot_git);
    let shared = pointed_to(&own.join("commondir"), "");
    [own].into_iter().chain(shared).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_worktree_needs_its_own_git_folder_and_the_shared_one() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let (shared, own) = (root.join("main/.git"), root.join("main/.git/worktrees/w"));
        [&own, &root.join("w/sub")].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        fs::write(root.join("w/.git"), "gitdir: ../main/.git/worktrees/w\n").unwrap();
        fs::write(own.join("commondir"), "../..\n").unwrap();
        assert_eq!(data_folders(&root.join("w/sub")), [own, shared.clone()]);
        assert_eq!(data_folders(&root.join("main")), [shared]);
    }
}
