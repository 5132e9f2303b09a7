//! A run's worktree. Each step can be cut off anywhere and done again.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Git, copies, nested};
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::text::quoted;
use crate::model::worktree::{Purpose, Stage, Worktree};
use crate::system::os::files::private_dir;
use crate::system::os::places::Places;

/// Where the worktree of a run will be, and from which commit. It changes nothing.
pub fn plan(git: &Git, purpose: Purpose, routine: &RoutineName, run: RunId, places: &Places) -> Result<Worktree> {
    let Purpose { rules, papers, is_measured } = purpose;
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
        attic: places.run(run).join("kept"),
        branch,
        base,
    })
}

/// Git's own folder for the worktree. It is found from the repository's side, as an agent can delete `.git` on the other.
fn own_git_dir(git: &Git, tree: &Worktree) -> Result<Option<PathBuf>> {
    let all = git.dir.join(git.run(&["rev-parse", "--git-common-dir"])?).join("worktrees");
    let real = |folder: &Path| Some(folder.parent()?.canonicalize().ok()?.join(folder.file_name()?));
    let is_ours = |own: &PathBuf| {
        let link = crate::system::load::prose(&own.join("gitdir")).map(|link| own.join(link.trim_end_matches('\n')));
        link.is_ok_and(|link| link.parent().and_then(real).is_some_and(|folder| Some(folder) == real(&tree.folder)))
    };
    Ok(fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()).find(is_ours))
}

/// Git inside the worktree, if that is there.
pub(super) fn inside(git: &Git, tree: &Worktree) -> Result<Option<(Git, PathBuf)>> {
    let own = own_git_dir(git, tree)?.filter(|_| tree.stage == Stage::Ready && tree.folder.is_dir());
    let at = |own: &PathBuf| {
        let inside =
            Git { dir: tree.folder.clone(), ..git.clone() }.with("GIT_DIR", own).with("GIT_WORK_TREE", &tree.folder);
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
    tree.folder.parent().map(private_dir).transpose().map_err(|error| Fault::io("create", &tree.folder, &error))?;
    if git.tip(&tree.branch)?.is_none() {
        git.run(&["branch", "--no-track", &tree.branch, tree.tip.as_ref().unwrap_or(&tree.base)])?;
    }
    let add = ["worktree", "add", "--quiet", "--no-checkout", &tree.folder.to_string_lossy(), &tree.branch];
    git.alone_on_worktrees()?.run(&add)?;
    Git { dir: tree.folder.clone(), ..git.clone() }.run(&["reset", "--hard", "--quiet", "--no-recurse-submodules"])?;
    // `dir` may be a folder that holds nothing committed.
    fs::create_dir_all(tree.dir()).map_err(|error| Fault::io("create", &tree.dir(), &error))?;
    copies::bring_in(tree)
}

/// What the folder holds now, as a tree, without the files that were copied in.
pub(super) fn snapshot(inside: &Git, tree: &Worktree) -> Result<String> {
    // These flags hide an edit from `add`. A sparse checkout sets the second on files that are not there.
    let mut hidden = inside.listed("-v", |line| matches!(line.first(), Some(b'h' | b's' | b'S')), b' ')?;
    hidden.retain(|name| tree.folder.join(name).exists());
    inside.update_index("--no-assume-unchanged", &hidden)?;
    inside.update_index("--no-skip-worktree", &hidden)?;
    inside.run(&["add", "--all"])?;
    copies::unstage(inside, tree)?;
    inside.run(&["write-tree"])
}

/// Commits what is left, removes the folder, and deletes the branch if nothing changed. Returns the branch's last commit.
pub fn retire(git: &Git, tree: &Worktree) -> Result<Option<String>> {
    if is_attached(git, tree)?
        && let Some((inside, _)) = inside(git, tree)?
    {
        copies::keep_aside(&inside, tree, &tree.measured.clone().map_or_else(|| commit_rest(&inside, tree), Ok)?)?;
        if tree.measured.is_none()
            && let Some(name) = nested::with_work(&inside, &tree.base)?.first()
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
    }
    remove(git, tree)?;
    if let Some(measured) = &tree.measured {
        git.run(&["update-ref", &format!("refs/heads/{}", tree.branch), measured])?;
    }
    let Some(tip) = git.tip(&tree.branch)? else { return Ok(None) };
    if git.id(&format!("{tip}^{{tree}}"))? != git.id(&format!("{}^{{tree}}", tree.base))? {
        return Ok(Some(tip));
    }
    super::delete_branch(git, tree).map(|()| None)
}

/// Git inside a worktree that has to be there.
pub(super) fn attached(git: &Git, tree: &Worktree) -> Result<Git> {
    let is_there = is_attached(git, tree)?;
    let inside = inside(git, tree)?.filter(|_| is_there).map(|(inside, _)| inside);
    inside.ok_or_else(|| Fault::failed(format!("{} is gone", tree.folder.display())))
}

/// The agent may have left the branch for another, or be in the middle of a merge. The commit then joins them.
pub(super) fn commit_rest(inside: &Git, tree: &Worktree) -> Result<String> {
    let (contents, on_branch) = (snapshot(inside, tree)?, inside.tip(&tree.branch)?);
    let head = inside.id("HEAD")?.or(on_branch.clone()).unwrap_or(tree.base.clone());
    let mut left_behind = Vec::new();
    for other in on_branch.into_iter().chain(inside.id("MERGE_HEAD")?) {
        if !inside.is_ancestor(&other, &head)? {
            left_behind.push(other);
        }
    }
    let tip = if left_behind.is_empty() && inside.id(&format!("{head}^{{tree}}"))?.as_ref() == Some(&contents) {
        head
    } else {
        let parents: Vec<_> = [&*head].into_iter().chain(left_behind.iter().map(String::as_str)).collect();
        inside.commit(&contents, &parents, &format!("{}: what run {} left uncommitted", tree.routine, tree.run))?
    };
    inside.run(&["update-ref", &format!("refs/heads/{}", tree.branch), &tip])?;
    Ok(tip)
}

/// The folder is renamed first, so that one which is half removed is never taken for the agent's work.
fn remove(git: &Git, tree: &Worktree) -> Result<()> {
    let (own, doomed) = (own_git_dir(git, tree)?, tree.folder.with_added_extension("removed"));
    let unless_gone = |path: &Path, done: std::io::Result<()>| match done {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Fault::io("remove", path, &error)),
        _ => Ok(()),
    };
    [&doomed, &copies::originals(tree)].into_iter().try_for_each(|it| unless_gone(it, fs::remove_dir_all(it)))?;
    unless_gone(&tree.folder, fs::rename(&tree.folder, &doomed))?;
    if let Some(own) = own {
        let _alone = git.alone_on_worktrees()?;
        unless_gone(&own, fs::remove_dir_all(&own))?;
    }
    unless_gone(&doomed, fs::remove_dir_all(&doomed))
}
