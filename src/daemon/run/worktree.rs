//! Keeping a run's worktree and its row in step. The row is written first when a folder is made, and last when it goes.

use futures_util::future::join_all;

use super::driver::{Driver, Leave};
use super::place::Place;
use super::{Job, remote};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::pull::Push;
use crate::model::run::Ending;
use crate::model::step::WorkEnd;
use crate::model::worktree::{Purpose, Stage, Worktree, WorktreeRules};
use crate::rules::policy::Plan;
use crate::system::git::{self, Git};
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::{Db, Store};
use crate::work::exec::steps::{Enter, MakeWorktree, PlanWorktree, SaveOriginals, SetUp};
pub use crate::work::exec::turn;

/// Runs git in the owner's checkout, during a [`turn`].
pub async fn with_git<T: Send + 'static>(
    turn: &Lock,
    tree: &Worktree,
    work: impl FnOnce(&Git, &Worktree) -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = turn.try_clone().map_err(|error| Fault::failed(format!("cannot run git: {error}")))?;
    let checkout = tree.away.as_ref().map_or(&tree.repository, |away| &away.checkout);
    let (git, tree) = (Git::new(checkout, tree.path.clone(), turn), tree.clone());
    blocking(move || work(&git, &tree)).await
}

impl Driver<'_> {
    pub async fn settle(&mut self) -> Result<(), Leave> {
        let routine = &self.job.routine;
        if let Some(rules) = &routine.worktree {
            self.enter(rules).await?;
        }
        let planner = routine.looping.as_ref().and_then(|looping| looping.plan.as_ref());
        let is_new = self.progress.passes.started == 0 && self.progress.dialogue.plan == Plan::NotNeeded;
        if let Some(planner) = planner.filter(|_| is_new)
            && !self.has_spec(&planner.spec).await?
        {
            self.progress.dialogue.plan = Plan::Drafting { failures: 0, why: String::new() };
            self.tell(None).await;
        }
        self.progress.is_settled = true;
        Ok(())
    }

    async fn enter(&mut self, rules: &WorktreeRules) -> Result<(), Leave> {
        let job = self.job;
        let save = async |tree: Worktree| job.record(move |_, db| db.save_worktree(&tree)).await;
        let mut tree = match job.record(|job, db| db.worktree(job.id)).await {
            // One that came to nothing is planned anew, as what it lacked may be committed by now.
            Some(tree)
                if tree.stage != Stage::Gone
                    || self.progress.passes.started > 0
                    || self.progress.passes.has_spent
                    || self.progress.lab.is_some() =>
            {
                tree
            }
            _ => {
                let head = self.progress.woken.duty.as_ref().and_then(|duty| Some(duty.fetched.as_ref()?.head.clone()));
                let rules = WorktreeRules { base: head.or(rules.base.clone()), ..rules.clone() };
                let purpose =
                    Purpose { rules, papers: job.routine.papers(), is_measured: job.routine.metric().is_some() };
                let away = if let Place::Away(away) = &self.place { away.whereabouts() } else { None };
                Worktree { away, ..self.step(PlanWorktree { purpose }).await? }
            }
        };
        if self.step(Enter { tree: tree.clone() }).await? {
            return Ok(());
        }
        tree.stage = Stage::Planned;
        save(tree.clone()).await;
        if !self.step(MakeWorktree { tree: tree.clone() }).await? {
            return Err(Fault::failed(format!("{} is gone", tree.folder.display())).into());
        }
        if let Some(setup) = &rules.setup {
            match self.step(SetUp { script: setup.clone(), timeouts: job.routine.timeouts }).await? {
                WorkEnd::Exited => {}
                WorkEnd::Stopped(stop) => return Err(stop.into()),
                failure => return Err(Fault::failed(failure.to_string()).into()),
            }
        }
        if tree.measured.is_some() {
            self.step(SaveOriginals { tree: tree.clone() }).await?;
        }
        save(Worktree { stage: Stage::Ready, ..tree }).await;
        Ok(())
    }
}

/// Retires the worktree of a run that is ending, and says where its work is. What is in that of a skipped
/// run was left by its checks.
pub(super) async fn leave(job: &Job, place: &mut Place, ending: &Ending) -> Option<String> {
    job.routine.worktree.as_ref()?;
    // Most runs end at their gate, and need not wait for a turn.
    let tree = job.record(|job, db| db.worktree(job.id)).await?;
    let tree = if ending.skip.is_some() && tree.stage == Stage::Ready {
        Worktree { stage: Stage::Planned, ..tree }
    } else {
        tree
    };
    let retired = async {
        if let Place::Away(away) = place {
            let (tree, remarks) = if tree.is_out() { away.retire(tree).await? } else { (tree, Vec::new()) };
            return job.store.write(move |db| db.save_worktree(&tree).map(|()| (tree, remarks))).await;
        }
        let turn = turn(&job.places).await?;
        let tree = retire(&job.store, &turn, tree).await?;
        let aside = git::kept_aside(&tree).map(|name| format!("{name} is in {}", tree.attic.display())).collect();
        if tree.tip.is_none()
            || ending.duty.as_ref().and_then(|duty| duty.push.clone()) != tree.tip.clone().map(Push::Done)
        {
            return Ok((tree, aside));
        }
        with_git(&turn, &tree, git::delete_branch).await?;
        let tree = Worktree { stage: Stage::Pushed, ..tree };
        job.store.write(move |db| db.save_worktree(&tree).map(|()| (tree, aside))).await
    };
    match retired.await {
        Ok((tree, aside)) => {
            let branch = (tree.stage == Stage::Kept).then(|| format!("its work is on the branch {}", tree.branch));
            Some(branch.into_iter().chain(aside).collect::<Vec<_>>().join("; ")).filter(|remark| !remark.is_empty())
        }
        Err(fault) => Some(format!("its worktree is left in place: {fault}")),
    }
}

/// Commits what is left, and removes the folder.
pub async fn retire(store: &Store, turn: &Lock, tree: Worktree) -> Result<Worktree> {
    if !tree.stage.has_folder() || tree.away.is_some() {
        return Ok(tree);
    }
    let tip = with_git(turn, &tree, git::retire).await?;
    let tree = Worktree { stage: if tip.is_some() { Stage::Kept } else { Stage::Gone }, tip, ..tree };
    store.write(move |db| db.save_worktree(&tree).map(|()| tree)).await
}

/// The same on a worker, for a run that has ended. It takes no turn, as the worker may be slow to answer.
pub async fn bring_back(store: &Store, places: &Places, run: RunId) -> Result<Option<Worktree>> {
    let out = move |db: Db<'_>| Ok(db.worktree(run)?.filter(|it| it.is_out() && matches!(db.open_run(run), Ok(None))));
    let Some(tree) = store.read(out).await? else { return Ok(None) };
    let (tree, _) = Box::pin(remote::fetch_back(places, tree)).await?;
    store.write(move |db| out(db)?.map(|_| db.save_worktree(&tree).map(|()| tree)).transpose()).await
}

/// The worktree of a run that has ended. It stays so for as long as `turn` is held.
pub async fn idle(store: &Store, _turn: &Lock, run: RunId) -> Result<Option<Worktree>> {
    store.write(move |db| Ok(db.worktree(run)?.filter(|_| matches!(db.open_run(run), Ok(None))))).await
}

/// Retires the worktrees of runs that ended with no driver to do it, and returns how each went.
pub async fn sweep(store: &Store, places: &Places) -> Result<Vec<(RunId, Result<Worktree>)>> {
    let left =
        store.write(|db| Ok([db.idle_worktrees(Stage::Planned)?, db.idle_worktrees(Stage::Ready)?].concat())).await?;
    let mut swept = Vec::new();
    for (run, brought) in left.iter().zip(join_all(left.iter().map(|run| bring_back(store, places, *run))).await) {
        let (run, turn) = (*run, turn(places).await?);
        if let Some(brought) = brought.transpose() {
            swept.push((run, brought));
        } else if let Some(tree) = idle(store, &turn, run).await?.filter(|tree| tree.stage.has_folder()) {
            swept.push((run, retire(store, &turn, tree).await));
        }
    }
    Ok(swept)
}
