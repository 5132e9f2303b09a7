//! Submodules and nested repositories. A commit holds only their names, so it neither records nor undoes work in them.

use std::fs;
use std::path::{Path, PathBuf};

use super::Git;
use crate::model::fault::{Fault, Result};

/// Those in the worktree that are not as `commit` has them.
pub(super) fn with_work(inside: &Git, commit: &str) -> Result<Vec<PathBuf>> {
    let untracked = inside.names(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    let is_folder = |name: &PathBuf| inside.dir.join(name).symlink_metadata().is_ok_and(|it| it.is_dir());
    let linked = inside.gitlinks()?;
    let mut found = Vec::new();
    for name in linked.into_iter().chain(untracked).filter(is_folder) {
        let nested = open(inside, &name);
        let has_work = match nested.dir.join(".git").exists() {
            true => {
                let head = nested.id("HEAD")?;
                head.is_none()
                    || head != pinned(inside, commit, &name)?
                    || (!inside.is_wary && !nested.run(&["status", "--porcelain"])?.is_empty())
            }
            // A submodule that is not checked out is an empty folder.
            false => {
                pinned(inside, commit, &name)?.is_some()
                    && fs::read_dir(&nested.dir).is_ok_and(|mut it| it.next().is_some())
            }
        };
        found.extend(has_work.then(|| name.components().collect()));
    }
    Ok(found)
}

/// Makes them all as `commit` has them.
pub(super) fn undo(inside: &Git, commit: &str) -> Result<()> {
    for name in with_work(inside, commit)? {
        let nested = open(inside, &name);
        match pinned(inside, commit, &name)?.filter(|_| nested.dir.join(".git").exists() && !inside.is_wary) {
            Some(id) => {
                nested.run(&["checkout", "--quiet", "--force", "--detach", &id])?;
                nested.run(&["clean", "-ffdq"])?;
            }
            None => fs::remove_dir_all(&nested.dir).map_err(|error| Fault::io("remove", &nested.dir, &error))?,
        }
    }
    Ok(())
}

fn open(inside: &Git, name: &Path) -> Git {
    Git { dir: inside.dir.join(name), env: Vec::new(), ..inside.clone() }
}

fn pinned(inside: &Git, commit: &str, name: &Path) -> Result<Option<String>> {
    let name: PathBuf = name.components().collect();
    let entry = inside.run(&["--literal-pathspecs", "ls-tree", commit, "--", &name.to_string_lossy()])?;
    Ok(entry.strip_prefix("160000 commit ").and_then(|rest| rest.split('\t').next()).map(str::to_owned))
}
