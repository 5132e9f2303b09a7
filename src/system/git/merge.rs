//! Merging a run's branch into its owner's checkout: all of it, or nothing.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Git;
use super::index::changes;
use crate::model::fault::{Fault, Result};
use crate::model::text::one_line;
use crate::model::worktree::Worktree;
use crate::system::os::keeper::Exit;

/// As many as surely fit on a command line.
const MOST_PATHS: usize = 300;
const UNCHANGED: &str = "nothing was changed";

pub enum Merged {
    /// With the name of what was checked out.
    Into(String),
    Already,
}

/// Merges `tip` into what the owner has checked out.
pub fn merge(git: &Git, tree: &Worktree, tip: &str) -> Result<Merged> {
    let (git, branch) = (&git.alone_for("merge")?, &tree.branch);
    let git = &Git { dir: git.run(&["rev-parse", "--show-toplevel"])?.into(), ..git.clone() };
    let Some(name) = git.checked_out()? else {
        let message = format!("no branch is checked out in {}", git.dir.display());
        return Err(Fault::conflict(message).fix(format!("{UNCHANGED}; check out the one to merge into")));
    };
    if git.is_ancestor(tip, "HEAD")? {
        return Ok(Merged::Already);
    }
    let target = if git.is_ancestor("HEAD", tip)? { tip.to_owned() } else { joined(git, branch, tip)? };
    let spares = Spares::take(git, &target)?;
    let moved = git.output(&["merge", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--quiet", &target]);
    let why = match moved {
        Ok(moved) if !moved.has_succeeded() => one_line(&String::from_utf8_lossy(&moved.stderr), 400),
        Err(fault) if git.id("HEAD")?.as_ref() != Some(&target) => fault.message,
        _ => {
            spares.discard();
            return Ok(Merged::Into(name));
        }
    };
    let fault = Fault::conflict(format!("git cannot merge {branch}: {why}"));
    Err(match spares.put_back(&git.dir) {
        Ok(()) => {
            spares.discard();
            fault.fix(format!("{UNCHANGED}; see to that, and merge again"))
        }
        Err(error) => fault.fix(format!(
            "the checkout is half written, and could not be put back ({error}); the files as they were are in {}",
            spares.folder.display()
        )),
    })
}

/// The tree that merging `tip` into what is checked out gives, and the files that conflict in it.
fn trial(git: &Git, branch: &str, tip: &str) -> Result<(String, Vec<String>)> {
    let trial = git.output(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "HEAD", tip])?;
    let said = String::from_utf8_lossy(&trial.stdout);
    let mut lines = said.lines().map(str::to_owned);
    let (tree, conflicts): (_, Vec<_>) = (lines.next().unwrap_or_default(), lines.collect());
    if trial.exit == Exit::Code(0) || (trial.exit == Exit::Code(1) && !conflicts.is_empty()) {
        return Ok((tree, conflicts));
    }
    let why = one_line(&String::from_utf8_lossy(&trial.stderr), 200);
    Err(Fault::failed(format!("git, which must be 2.38 or newer, cannot merge {branch}: {why}")).fix(by_hand(branch)))
}

fn by_hand(branch: &str) -> String {
    format!("{UNCHANGED}; run `git merge {branch}` to do it by hand")
}

pub fn conflicts(git: &Git, branch: &str, tip: &str) -> Result<Vec<String>> {
    trial(git, branch, tip).map(|(_, conflicts)| conflicts)
}

/// Whether what is checked out has all that `tip` changed, as after a squash or a rebase: merging it would change nothing.
pub fn is_absorbed(git: &Git, tree: &Worktree, tip: &str) -> Result<bool> {
    let (merged, conflicts) = trial(git, &tree.branch, tip)?;
    Ok(conflicts.is_empty() && git.id("HEAD^{tree}")? == Some(merged) && !changes(git, &tree.base, tip)?.is_empty())
}

/// The files with work in them that is not committed, and that the branch has changed too.
pub fn in_the_way(git: &Git, tree: &Worktree, tip: &str) -> Result<Vec<PathBuf>> {
    let changed = changes(git, &tree.base, tip)?.into_iter().take(MOST_PATHS).map(|it| it.path.into_os_string());
    let args =
        "--literal-pathspecs status --porcelain -z --no-renames --untracked-files=all --".split(' ').map(Into::into);
    let args: Vec<OsString> = args.chain(changed).collect();
    let lines = if args.last().is_some_and(|last| last == "--") { Vec::new() } else { git.bytes(&args)? };
    Ok(lines
        .split(|byte| *byte == 0)
        .filter_map(|line| line.get(3..))
        .map(|path| OsStr::from_bytes(path).into())
        .collect())
}

/// The merge commit, worked out apart from the checkout.
fn joined(git: &Git, branch: &str, tip: &str) -> Result<String> {
    let (tree, conflicts) = trial(git, branch, tip)?;
    if conflicts.is_empty() {
        return git.commit(&tree, &["HEAD", tip], &format!("Merge branch '{branch}'"));
    }
    let files = one_line(&conflicts.join(", "), 400);
    Err(Fault::conflict(format!("{branch} conflicts with what is checked out, in {files}")).fix(by_hand(branch)))
}

/// The files that a merge will replace. Git writes one after another, and stops where a filter fails. Going back through
/// git would need that same filter, so each is kept as a link.
struct Spares {
    folder: PathBuf,
    /// Each with the file that was there.
    paths: Vec<(PathBuf, Option<Metadata>)>,
}

impl Spares {
    fn take(git: &Git, target: &str) -> Result<Self> {
        let own = PathBuf::from(git.run(&["rev-parse", "--absolute-git-dir"])?);
        let folder = own.join(format!("loopd-before-merge-{:.8}", uuid::Uuid::new_v4().simple().to_string()));
        let keep = |path: PathBuf| -> io::Result<_> {
            let (file, spare) = (git.dir.join(&path), folder.join(&path));
            let was = file_at(&file);
            if was.is_some() {
                spare.parent().map(fs::create_dir_all).transpose()?;
                fs::hard_link(&file, &spare).or_else(|_| fs::copy(&file, &spare).map(drop))?;
            }
            Ok((path, was))
        };
        let paths: io::Result<_> = changes(git, "HEAD", target)?.into_iter().map(|it| keep(it.path)).collect();
        let paths = paths.map_err(|error| Fault::io("write", &folder, &error).fix(UNCHANGED));
        paths.inspect_err(|_| drop(fs::remove_dir_all(&folder))).map(|paths| Self { folder: folder.clone(), paths })
    }

    fn put_back(&self, top: &Path) -> io::Result<()> {
        let identity = |it: &Metadata| (it.dev(), it.ino());
        let is_touched = |(path, was): &&(PathBuf, Option<Metadata>)| {
            file_at(&top.join(path)).as_ref().map(identity) != was.as_ref().map(identity)
        };
        let touched: Vec<_> = self.paths.iter().filter(is_touched).collect();
        // What was written goes first, as a file may have taken a folder's place.
        for (path, _) in &touched {
            if file_at(&top.join(path)).is_some() {
                fs::remove_file(top.join(path))?;
                let folders = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
                let _ = folders.into_iter().try_for_each(|folder| fs::remove_dir(top.join(folder)));
            }
        }
        touched.iter().filter(|(_, was)| was.is_some()).try_for_each(|(path, _)| {
            let (spare, file) = (self.folder.join(path), top.join(path));
            file.parent().map(fs::create_dir_all).transpose()?;
            fs::hard_link(&spare, &file).or_else(|_| fs::copy(&spare, &file).map(drop))
        })
    }

    fn discard(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn file_at(path: &Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(|it| !it.is_dir())
}
