//! What an owner does with a run's branch: look at it, and merge it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::worktree::{self, with_git};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RunId;
use crate::model::worktree::{Away, Stage, Worktree};
use crate::system::git::bundle::{self, Files};
use crate::system::git::{self, Merged};
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::{self, Store};

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub run: RunId,
    pub branch: String,
    /// The commit that the run started from.
    pub base: String,
    pub diff: String,
}

impl Diff {
    pub fn new(tree: Worktree, bytes: &[u8]) -> Self {
        Self { run: tree.run, branch: tree.branch, base: tree.base, diff: String::from_utf8_lossy(bytes).into_owned() }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Merge {
    pub run: RunId,
    pub branch: String,
    /// Null if there was nothing to merge.
    pub into: Option<String>,
    /// What happened, in words.
    pub text: String,
    pub warnings: Vec<String>,
}

pub fn worktree_of(places: &Places, id: RunId) -> Result<Worktree> {
    store::read(&places.database(), |db| match db.worktree(id)? {
        Some(tree) => Ok(tree),
        None => Err(Fault::bad_input(format!("run {} has no worktree", db.run(id)?.id))
            .fix("its changes are in its routine's `dir`; worktree = true gives each run a branch")),
    })
}

/// `options` are for `git diff`.
pub async fn diff(places: &Places, id: RunId, options: &'static [&str]) -> Result<(Worktree, Vec<u8>)> {
    if let tree @ Worktree { away: Some(_), .. } = worktree_of(places, id)? {
        if tree.is_out() {
            return Box::pin(super::remote::peek(places, &tree, options)).await.map(|diff| (tree, diff));
        }
        let files = Files::in_folder(&places.run(id));
        let diff = blocking(move || files.diff(options.contains(&"--stat")).transpose()).await?;
        let diff = diff.or((tree.stage == Stage::Gone && tree.tip.is_none()).then(Vec::new));
        return diff.ok_or_else(|| still_away(&tree)).map(|diff| (tree, diff));
    }
    let turn = worktree::turn(places).await?;
    let tree = worktree_of(places, id)?;
    with_git(&turn, &tree, move |git, tree| git::diff(git, tree, options)).await.map(|diff| (tree, diff))
}

fn still_away(tree: &Worktree) -> Fault {
    let worker = tree.away.as_ref().map(|away| away.posting.worker.to_string()).unwrap_or_default();
    let fix = match tree.is_out() {
        true => "it comes back when the run has ended and that worker is up".to_owned(),
        false => format!("fetch the branch {} from {} there", tree.branch, tree.repository.display()),
    };
    Fault::conflict(format!("the work of run {} is on the worker {worker}", tree.run)).fix(fix)
}

/// Makes the branch of a run that was on a worker in the owner's checkout: the routine's `dir`, else the `callers`.
async fn take_in(places: &Places, turn: &Lock, tree: Worktree, callers: Option<PathBuf>) -> Result<Worktree> {
    let Some(away) = tree.away.clone().filter(|_| tree.stage == Stage::Kept) else { return Ok(tree) };
    let file = Some(Files::in_folder(&places.run(tree.run)).bundle).filter(|it| it.exists());
    let file = file.ok_or_else(|| still_away(&tree))?;
    for checkout in [away.checkout.clone()].into_iter().chain(callers) {
        let here = Worktree { away: Some(Away { checkout, ..away.clone() }), ..tree.clone() };
        if with_git(turn, &here, |git, tree| Ok(bundle::fits(git, tree))).await? {
            return with_git(turn, &here, move |git, tree| bundle::unpack(git, tree, &file)).await.map(|()| here);
        }
    }
    let message = format!("no checkout here has the commit {:.8}, from which run {} started", tree.base, tree.run);
    Err(Fault::conflict(message).fix(format!("go to yours, and run `git fetch` and `loopctl merge {}`", tree.run)))
}

/// `callers` is the folder of whoever asks.
pub async fn merge(store: &Store, places: &Places, id: RunId, callers: Option<PathBuf>) -> Result<Merge> {
    if worktree_of(places, id)?.is_out() {
        worktree::bring_back(store, places, id).await?;
    }
    let turn = worktree::turn(places).await?;
    let Some(tree) = worktree::idle(store, &turn, id).await? else {
        let fix = format!("let it end, approve it, or run `loopctl stop {id}`");
        return Err(Fault::new(FaultKind::Refused, format!("run {id} has not ended")).fix(fix));
    };
    let tree = take_in(places, &turn, worktree::retire(store, &turn, tree).await?, callers).await?;
    let (branch, mut warnings) = (tree.branch.clone(), Vec::new());
    let look =
        |git: &git::Git, tree: &Worktree| if tree.stage == Stage::Kept { git.tip(&tree.branch) } else { Ok(None) };
    let tip = with_git(&turn, &tree, look).await?;
    let (into, text) = match (tip, &tree.tip) {
        (None, _) if tree.stage == Stage::Merged => (None, format!("{branch} was merged already")),
        (None, _) if tree.stage == Stage::Pushed => (None, format!("run {id} pushed its work to its pull request")),
        (None, None) => (None, format!("run {id} changed nothing, so there is nothing to merge")),
        (None, Some(tip)) => {
            let fix = format!("`git merge {tip}` merges what it held, if git still has that");
            return Err(Fault::conflict(format!("the branch {branch} has been deleted")).fix(fix));
        }
        (Some(tip), _) => {
            let to_merge = tip.clone();
            let merge = move |git: &git::Git, tree: &Worktree| {
                Ok((git.is_ancestor(&tree.base, "HEAD")?, git::merge(git, tree, &to_merge)?))
            };
            let (had_base, merged) = with_git(&turn, &tree, merge).await?;
            if !had_base {
                warnings.push(format!(
                    "this also brought in the commits up to {:.8}, from which the run started",
                    tree.base
                ));
            }
            warnings
                .extend(close(store, &turn, tree, tip).await.err().map(|fault| format!("the branch stays: {fault}")));
            match merged {
                Merged::Into(name) => (Some(name.clone()), format!("merged {branch} into {name}")),
                Merged::Already => (None, format!("{branch} was merged already")),
            }
        }
    };
    let unfinished = store.read(move |db| db.run(id)).await.ok().filter(|run| into.is_some() && !run.went_well());
    warnings.extend(unfinished.map(|run| format!("run {id} ended {}, so its work may be unfinished", run.label())));
    Ok(Merge { run: id, branch, into, text, warnings })
}

/// Deletes a branch whose commits, up to `tip`, are safe elsewhere.
pub async fn close(store: &Store, turn: &Lock, tree: Worktree, tip: String) -> Result<()> {
    with_git(turn, &tree, git::delete_branch).await?;
    store.write(move |db| db.save_worktree(&Worktree { stage: Stage::Merged, tip: Some(tip), ..tree })).await
}
