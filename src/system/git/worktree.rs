//! A run's worktree. Each step can be cut off anywhere and done again.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Git, Trail, branch, copies, nested};
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::text::quoted;
use crate::model::worktree::{Purpose, Remains, Stage, Worktree};
use crate::system::os::files::private_dir;
use crate::system::os::places::Places;

/// Where the worktree of a run will be, and from which commit. It changes nothing.
pub fn plan(git: &Git, purpose: Purpose, routine: &RoutineName, run: RunId, places: &Places) -> Result<Worktree> {
    let Purpose { rules, papers, is_measured, is_jailed } = purpose;
    if is_jailed && git.output(&["config", "--bool", "extensions.worktreeConfig"])?.stdout.starts_with(b"true") {
        let cause = "with extensions.worktreeConfig a run could write git's config, and so get out of its sandbox";
        return Err(Fault::failed(cause).fix("unset that in the repository, or give the routine a clone of its own"));
    }
    let base = rules.base.as_deref().unwrap_or("HEAD");
    let base = git.id(&format!("{base}^{{commit}}"))?.ok_or_else(|| {
        let fix = if rules.base.is_some() { "fetch it, or correct `base`" } else { "make a first commit" };
        Fault::failed(format!("{} names no commit in {}", quoted(base), git.dir.display())).fix(fix)
    })?;
    // Git takes no `..` in a name, and no part that ends in `.lock`.
    let name = format!("loopd/{}/{run}", routine.as_str().replace("..", "-").replace(".lock", "-lock"));
    let (mut branch, mut number) = (name.clone(), 1);
    // Another home, or one restored from a backup, has the same ids.
    while git.tip(&branch)?.is_some() {
        number += 1;
        branch = format!("{name}-{number}");
    }
    Ok(Worktree {
        settled: None,
        run,
        routine: routine.clone(),
        repository: git.run(&["rev-parse", "--show-toplevel"])?.into(),
        inside: git.run(&["rev-parse", "--show-prefix"])?.into(),
        path: git.path.clone(),
        copies: rules.copy.clone(),
        stage: Stage::Planned,
        tip: None,
        measured: is_measured.then(|| base.clone()),
        folder: places.worktree(routine, run),
        papers,
        away: None,
        agents_branches: Vec::new(),
        is_jailed,
        attic: places.run(run).join("kept"),
        branch,
        base,
    })
}

/// Git's own folder for the worktree. It is found from the repository's side, as an agent can delete `.git` on the other.
fn own_git_dir(git: &Git, folder: &Path) -> Result<Option<PathBuf>> {
    let all = git.dir.join(git.run(&["rev-parse", "--git-common-dir"])?).join("worktrees");
    let real = |folder: &Path| Some(folder.parent()?.canonicalize().ok()?.join(folder.file_name()?));
    let is_ours = |own: &PathBuf| {
        let link = crate::system::load::prose(&own.join("gitdir")).map(|link| own.join(link.trim_end_matches('\n')));
        link.is_ok_and(|link| link.parent().and_then(real).is_some_and(|linked| Some(linked) == real(folder)))
    };
    Ok(fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()).find(is_ours))
}

/// Git inside the worktree, if that is there, with git's own folder for it.
pub(super) fn inside(git: &Git, tree: &Worktree) -> Result<Option<(Git, PathBuf)>> {
    Ok(open(&Git { is_wary: tree.is_jailed, ..git.clone() }, &tree.folder)?.filter(|_| tree.stage == Stage::Ready))
}

pub(super) fn open(git: &Git, folder: &Path) -> Result<Option<(Git, PathBuf)>> {
    let own = own_git_dir(git, folder)?.filter(|_| folder.is_dir());
    let at = |own: &PathBuf| {
        let inside = Git { dir: folder.to_owned(), ..git.clone() }.with("GIT_DIR", own).with("GIT_WORK_TREE", folder);
        // Named outright: the agent can write the file that points to it, and so would choose git's config.
        inside.with("GIT_COMMON_DIR", own.ancestors().nth(2).unwrap_or(own))
    };
    Ok(own.map(|own| (at(&own), own)))
}

/// Whether it is ready to be worked in. No process of its run may be alive: it clears the locks of a git that was killed.
pub fn is_attached(git: &Git, tree: &Worktree) -> Result<bool> {
    let Some((_, own)) = inside(git, tree)? else {
        if tree.stage == Stage::Ready && tree.folder.is_dir() {
            let message = format!("{} no longer knows of {}", tree.repository.display(), tree.folder.display());
            return Err(Fault::failed(message).fix("copy what you need from that folder, and delete it"));
        }
        return Ok(false);
    };
    for lock in ["index.lock", "HEAD.lock", &format!("../../refs/heads/{}.lock", tree.branch)] {
        let _ = fs::remove_file(own.join(lock));
    }
    Ok(true)
}

/// Makes the folder anew, on the branch as far as that has come.
pub fn attach(git: &Git, tree: &Worktree) -> Result<()> {
    remove(git, tree)?;
    Trail::start_over(git, tree)?;
    if git.tip(&tree.branch)?.is_none() {
        git.run(&["branch", "--no-track", &tree.branch, tree.tip.as_ref().unwrap_or(&tree.base)])?;
    }
    add(git, &tree.folder, &[], &tree.branch)?;
    Git { dir: tree.folder.clone(), ..git.clone() }.run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"])?;
    // `dir` may be a folder that holds nothing committed.
    fs::create_dir_all(tree.dir()).map_err(|error| Fault::io("create", &tree.dir(), &error))?;
    copies::bring_in(tree)
}

/// With no files yet.
pub(super) fn add(git: &Git, folder: &Path, options: &[&str], commit: &str) -> Result<()> {
    folder.parent().map(private_dir).transpose().map_err(|error| Fault::io("create", folder, &error))?;
    let place = [&*folder.to_string_lossy(), commit];
    git.alone_on_worktrees()?
        .run(&[&["worktree", "add", "--quiet", "--no-checkout"], options, &place].concat())
        .map(drop)
}

/// Commits what is left, removes the folder, and deletes the branch if nothing changed.
pub fn retire(git: &Git, tree: &Worktree) -> Result<Remains> {
    let mut remains = Remains::default();
    if is_attached(git, tree)? {
        let mut trail = Trail::of_worktree(git, tree)?;
        trail.remove_side()?;
        let (work, remarks) = trail.deliver(tree)?;
        copies::keep_aside(&trail.git, tree, &work)?;
        if tree.measured.is_none()
            && let Some(name) = nested::with_work(&trail.git, &tree.base)?.first()
        {
            let message = format!(
                "{} is a repository of its own, whose work is only in {}",
                name.display(),
                tree.folder.display()
            );
            return Err(
                Fault::failed(message).fix("push or move what you need, delete that repository, and run `loopctl gc`")
            );
        }
        remains.remarks = remarks;
    }
    remove(git, tree)?;
    if let Some(measured) = &tree.measured {
        git.run(&["update-ref", &format!("refs/heads/{}", tree.branch), measured])?;
    }
    let Some(tip) = git.tip(&tree.branch)? else { return Ok(remains) };
    if git.tree_of(&tip)? == git.tree_of(&tree.base)? {
        return super::delete_branch(git, tree).map(|()| remains);
    }
    // Its owner has had no time to merge it.
    let owners = git.checked_out()?;
    remains.agents_branches =
        branch::holders(git, &tip)?.into_iter().filter(|it| Some(it) != owners.as_ref()).collect();
    Ok(Remains { tip: Some(tip), ..remains })
}

fn remove(git: &Git, tree: &Worktree) -> Result<()> {
    unless_gone(&copies::originals(tree), fs::remove_dir_all(copies::originals(tree)))?;
    remove_folder(git, &tree.folder)
}

/// It is renamed first, so that one which is half removed is never taken for the agent's work.
pub(super) fn remove_folder(git: &Git, folder: &Path) -> Result<()> {
    let (own, doomed) = (own_git_dir(git, folder)?, folder.with_added_extension("removed"));
    unless_gone(&doomed, fs::remove_dir_all(&doomed))?;
    unless_gone(folder, fs::rename(folder, &doomed))?;
    if let Some(own) = own {
        let _alone = git.alone_on_worktrees()?;
        unless_gone(&own, fs::remove_dir_all(&own))?;
    }
    unless_gone(&doomed, fs::remove_dir_all(&doomed))
}

fn unless_gone(path: &Path, done: std::io::Result<()>) -> Result<()> {
    match done {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Fault::io("remove", path, &error)),
        _ => Ok(()),
    }
}
