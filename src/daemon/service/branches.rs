//! What an owner does with a run's branch: look at it, merge it, and clear it away.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::Service;
use crate::daemon::report::pass_of;
use crate::daemon::run::pools;
use crate::daemon::run::worktree::{self, with_git};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::remedy::Remedy;
use crate::model::run::Outcome;
use crate::model::worktree::{Away, Stage, Worktree};
use crate::system::git::bundle::{self, Files};
use crate::system::git::{self, Bounds, Merged, Turn};
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::{self, Store};

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub run: RunId,
    /// Empty, as `base` is, for a pass in its owner's own folder.
    pub branch: String,
    /// The commit that the run started from.
    pub base: String,
    /// Null for the whole run.
    pub pass: Option<u32>,
    pub diff: String,
}

impl Diff {
    /// Of the whole run, or of one pass. `options` are for `git diff`, whose bytes come too.
    pub async fn of(
        places: &Places,
        run: RunId,
        pass: Option<u32>,
        options: &'static [&str],
    ) -> Result<(Self, Vec<u8>)> {
        let (tree, bytes) = match pass {
            Some(pass) => diff_of_pass(places, run, pass, options).await?,
            None => diff(places, run, options).await.map(|(tree, bytes)| (Some(tree), bytes))?,
        };
        let (branch, base) = tree.map(|tree| (tree.branch, tree.base)).unwrap_or_default();
        Ok((Self { run, branch, base, pass, diff: String::from_utf8_lossy(&bytes).into_owned() }, bytes))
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

/// What `gc` did about one run.
#[derive(Serialize)]
pub struct Swept {
    pub run: RunId,
    pub action: Action,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    RemovedFolder,
    DeletedBranch,
    Kept,
    Failed,
}

pub fn worktree_of(places: &Places, id: RunId) -> Result<Worktree> {
    store::read(&places.database(), |db| match db.worktree(id)? {
        Some(tree) => Ok(tree),
        None => Err(Fault::bad_input(format!("run {} has no worktree", db.run(id)?.id))
            .fix("its changes are in its routine's `dir`; worktree = true gives each run a branch")),
    })
}

/// What one pass changed, in a worktree or in its owner's folder. With the run's worktree, if it has one.
async fn diff_of_pass(
    places: &Places,
    id: RunId,
    pass: u32,
    options: &'static [&str],
) -> Result<(Option<Worktree>, Vec<u8>)> {
    let (run, tree) = store::read(&places.database(), |db| Ok((db.run(id)?, db.worktree(id)?)))?;
    let (pass, folder) = (pass_of(&run, Some(pass))?, places.run(id));
    let diff = match &tree {
        Some(tree) if tree.away.is_some() => pools("a worker's folder")?.peek(places, tree, Some(pass), options).await,
        _ => blocking(move || git::diff_of_pass(&folder, pass, options)).await,
    };
    diff.map(|diff| (tree, diff))
}

/// `options` are for `git diff`.
pub async fn diff(places: &Places, id: RunId, options: &'static [&str]) -> Result<(Worktree, Vec<u8>)> {
    if let tree @ Worktree { away: Some(_), .. } = worktree_of(places, id)? {
        if tree.is_out() {
            return pools("a worker's folder")?.peek(places, &tree, None, options).await.map(|diff| (tree, diff));
        }
        let files = Files::in_folder(&places.run(id));
        let diff = blocking(move || files.diff(options.contains(&"--stat")).transpose()).await?;
        let diff = diff.or((tree.stage == Stage::Gone && tree.tip.is_none()).then(Vec::new));
        return diff.ok_or_else(|| still_away(&tree)).map(|diff| (tree, diff));
    }
    let turn = Turn::take(places, id, Bounds::BRIEF).await?;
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
async fn take_in(places: &Places, turn: &Arc<Turn>, tree: Worktree, callers: Option<PathBuf>) -> Result<Worktree> {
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
pub async fn merge(Service { store, places, .. }: &Service, id: RunId, callers: Option<PathBuf>) -> Result<Merge> {
    if store.read(move |db| db.held(id)).await?.is_some() {
        return Err(Fault::refused(format!("you hold run {id}")).remedy(Remedy::ResumeRun { run: id }));
    }
    if worktree_of(places, id)?.is_out() {
        worktree::bring_back(store, places, id).await?;
    }
    let turn = Turn::take(places, id, Bounds::BRIEF).await?;
    let Some(tree) = worktree::idle(store, &turn, id).await? else {
        return Err(Fault::refused(format!("run {id} has not ended")).remedy(Remedy::Stop { run: id }));
    };
    let tree = take_in(places, &turn, worktree::retire(store, &turn, tree).await?, callers).await?;
    let (branch, mut warnings) = (tree.branch.clone(), Vec::new());
    let look = |git: &git::Git, tree: &Worktree| match (tree.stage, &tree.tip) {
        (Stage::Kept, _) => git.tip(&tree.branch),
        // Some branch held it when its own was deleted, which need not be the one that is checked out.
        (Stage::Merged, Some(tip)) => Ok(Some(tip.clone())),
        _ => Ok(None),
    };
    let tip = with_git(&turn, &tree, look).await?;
    let (into, text) = match (tip, &tree.tip) {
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
            if tree.stage == Stage::Kept {
                warnings.extend(close(store, &turn, tree, tip).await.err().map(|it| format!("the branch stays: {it}")));
            }
            match merged {
                Merged::Into(name) => (Some(name.clone()), format!("merged {branch} into {name}")),
                Merged::Already => (None, format!("{branch} was merged already")),
            }
        }
    };
    if let (Ok((run, proof)), Some(_)) = (store.read(move |db| Ok((db.run(id)?, db.proof(id)?))).await, &into) {
        let unfinished = format!("run {id} ended {}, so its work may be unfinished", run.label());
        warnings.extend((!run.went_well()).then_some(unfinished));
        let doubt =
            proof.filter(|_| run.outcome == Some(Outcome::Claimed)).and_then(|it| it.remarks.into_iter().next());
        warnings.extend(doubt.map(|doubt| format!("run {id} is only claimed: {doubt}")));
    }
    Ok(Merge { run: id, branch, into, text, warnings })
}

/// Deletes a branch whose commits, up to `tip`, are safe elsewhere.
pub(super) async fn close(store: &Store, turn: &Arc<Turn>, tree: Worktree, tip: String) -> Result<()> {
    with_git(turn, &tree, git::delete_branch).await?;
    store.write(move |db| db.save_worktree(&Worktree { stage: Stage::Merged, tip: Some(tip), ..tree })).await
}

/// Refuses to continue an experiment whose branch somebody has moved.
pub fn refuse_if_moved(places: &Places, id: RunId) -> Result<()> {
    worktree_of(places, id)
        .map_or(Ok(()), |tree| git::refuse_if_moved(&git::Git::reading(&tree.repository, tree.path.clone()), &tree))
}

/// Retires the worktrees that were left behind, and deletes the branches that are merged.
pub async fn gc(Service { store, places, .. }: &Service) -> Result<Vec<Swept>> {
    let mut done = Vec::new();
    let mut note = |run, result: Result<(Action, String)>| {
        let (action, text) = result.unwrap_or_else(|fault| (Action::Failed, fault.to_string()));
        done.push(Swept { run, action, text });
    };
    for (run, result) in worktree::sweep(store, places).await? {
        note(run, result.map(|tree| (Action::RemovedFolder, format!("removed {}", tree.folder.display()))));
    }
    for run in store.read(|db| db.idle_worktrees(Stage::Kept)).await? {
        let collected = async {
            let turn = Turn::take(places, run, Bounds::BRIEF).await?;
            let tree = worktree::idle(store, &turn, run).await?.filter(|tree| tree.stage == Stage::Kept);
            if let Some(tree) = tree { collect(store, places, &turn, tree).await } else { Ok(None) }
        };
        collected.await.transpose().into_iter().for_each(|result| note(run, result));
    }
    Ok(done)
}

async fn collect(store: &Store, places: &Places, turn: &Arc<Turn>, tree: Worktree) -> Result<Option<(Action, String)>> {
    let (branch, run) = (tree.branch.clone(), tree.run);
    let look = |git: &git::Git, tree: &Worktree| {
        git.tip(&tree.branch)?.map(|tip| Ok((git::is_merged(git, tree, &tip)?, tip))).transpose()
    };
    let has_bundle = git::bundle::Files::in_folder(&places.run(run)).bundle.exists();
    let found = with_git(turn, &tree, look).await.or_else(|fault| tree.away.as_ref().map(|_| None).ok_or(fault))?;
    Ok(match found {
        None if has_bundle => {
            Some((Action::Kept, format!("kept the work of {branch}; `loopctl merge {run}` merges it")))
        }
        None => {
            store.write(move |db| db.save_worktree(&Worktree { stage: Stage::Gone, ..tree })).await.map(|()| None)?
        }
        Some((true, tip)) => close(store, turn, tree, tip)
            .await
            .map(|()| Some((Action::DeletedBranch, format!("deleted {branch}, which is merged"))))?,
        Some((false, _)) => {
            let ways = format!("`loopctl merge {run}` merges it, and `git branch -D {branch}` discards it");
            Some((Action::Kept, format!("kept {branch}, which is not merged; {ways}")))
        }
    })
}
