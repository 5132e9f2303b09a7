//! Keeping a run's worktree and its row in step. The row is written first when a folder is made, and last when it goes.

use std::sync::Arc;

use futures_util::future::join_all;

use super::review;
use super::session::{Leave, Session};
use crate::system::git::{Bounds, Turn};

use super::pools;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::pull::Push;
use crate::model::run::Ending;
use crate::model::step::WorkEnd;
use crate::model::worktree::{Purpose, Stage, Worktree, WorktreeRules};
use crate::rules::policy::Plan;
use crate::system::git::{self, Git};
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::{Db, Store};
use crate::work::exec::steps::{Enter, MakeWorktree, PlanWorktree, SaveOriginals, SetUp};

/// Runs git in the owner's checkout, for a run that has no driver.
pub async fn with_git<T: Send + 'static>(
    turn: &Arc<Turn>,
    tree: &Worktree,
    work: impl FnOnce(&Git, &Worktree) -> Result<T> + Send + 'static,
) -> Result<T> {
    let checkout = tree.away.as_ref().map_or(&tree.repository, |away| &away.checkout);
    let (git, tree) = (Git::new(checkout, tree.path.clone(), Arc::clone(turn), Bounds::LONGEST), tree.clone());
    blocking(move || work(&git, &tree)).await
}

/// The one that the run has gone into.
pub(super) async fn current(run: &mut Session) -> Result<Option<Worktree>> {
    let is_in_one = run.job.routine.worktree.is_some() && run.progress.is_settled;
    if is_in_one { run.job.record(|job, db| db.worktree(job.id)).await } else { Ok(None) }
}

pub(super) async fn settle(run: &mut Session) -> Result<(), Leave> {
    let routine = &Arc::clone(&run.job.routine);
    if let Some(rules) = &routine.worktree {
        // Until here only the owner's own commands have run, such as a `when` that asks GitHub.
        if routine.acts_on_github() {
            run.executor.here()?.withhold_tokens();
        }
        enter(run, rules).await?;
    }
    let planner = routine.looping.as_ref().and_then(|looping| looping.plan.as_ref());
    let is_new = run.progress.passes.started == 0 && run.progress.dialogue.plan == Plan::NotNeeded;
    if let Some(planner) = planner.filter(|_| is_new)
        && !review::has_spec(run, &planner.spec).await?
    {
        run.progress.dialogue.plan = Plan::Drafting { failures: 0, why: String::new() };
        run.tell(None).await?;
    }
    run.progress.is_settled = true;
    Ok(())
}

async fn enter(run: &mut Session, rules: &WorktreeRules) -> Result<(), Leave> {
    let job = run.job.clone();
    let save = async |tree: Worktree| job.record(move |_, db| db.save_worktree(&tree)).await;
    let mut tree = match job.record(|job, db| db.worktree(job.id)).await? {
        // One that came to nothing is planned anew, as what it lacked may be committed by now.
        Some(tree)
            if tree.stage != Stage::Gone
                || run.progress.passes.started > 0
                || run.progress.passes.has_spent
                || run.progress.lab.is_some() =>
        {
            tree
        }
        _ => {
            let head = run.progress.woken.duty.as_ref().and_then(|duty| Some(duty.fetched.as_ref()?.head.clone()));
            let base = match (head.or(rules.base.clone()), &job.routine.pr) {
                // What its owner has not pushed is no part of a pull request.
                (None, Some(pr)) => {
                    let issue = run.progress.woken.events.iter().find_map(|event| event.detail.issue());
                    let issues = job.routine.tracker(issue).cloned();
                    Some(run.executor.here()?.fetch_base(pr.clone(), issues).await?)
                }
                (base, _) => base,
            };
            let rules = WorktreeRules { base, ..rules.clone() };
            let is_jailed = job.routine.sandbox.as_ref().is_some_and(|it| it.needs_jail());
            let purpose =
                Purpose { rules, is_jailed, papers: job.routine.papers(), is_measured: job.routine.metric().is_some() };
            let away = run.executor.whereabouts();
            Worktree { away, ..run.step(PlanWorktree { purpose }).await? }
        }
    };
    if run.step(Enter { tree: tree.clone() }).await? {
        return Ok(());
    }
    if run.progress.passes.started == 0 {
        // Those were of the owner's checkout, which has more than is committed.
        run.progress.grounds.at_start.clear();
    }
    tree.stage = Stage::Planned;
    save(tree.clone()).await?;
    if !run.step(MakeWorktree { tree: tree.clone() }).await? {
        return Err(Fault::failed(format!("{} is gone", tree.folder.display())).into());
    }
    if let Some(setup) = &rules.setup {
        let ready = Some(Worktree { stage: Stage::Ready, ..tree.clone() });
        match run.step(SetUp { script: setup.clone(), timeouts: job.routine.timeouts, tree: ready }).await? {
            WorkEnd::Exited => {}
            WorkEnd::Stopped(stop) => return Err(stop.into()),
            failure => {
                let refused = run.executor.here().map(|it| it.refused().to_vec()).unwrap_or_default();
                let line =
                    job.routine.sandbox.as_ref().filter(|_| !refused.is_empty()).map(|it| it.line_allowing(&refused));
                let fix = line.map(|line| format!("the sandbox refused a host, which {line} allows"));
                return Err(Fault { fix, ..Fault::failed(failure.to_string()) }.into());
            }
        }
    }
    if tree.measured.is_some() {
        run.step(SaveOriginals { tree: tree.clone() }).await?;
    }
    save(Worktree { stage: Stage::Ready, ..tree }).await?;
    Ok(())
}

/// Retires the worktree of a run that is ending, and says where its work is.
pub(super) async fn leave(run: &mut Session, ending: &Ending) -> Option<String> {
    run.job.routine.worktree.as_ref()?;
    match retire_own(run, ending).await {
        Ok(remarks) => Some(remarks.join("; ")).filter(|remark| !remark.is_empty()),
        Err(_) if run.stop().is_some() && run.job.routine.pool.is_none() => {
            Some("its work is still being put on its branch".to_owned())
        }
        Err(fault) => Some(format!("its worktree is left in place: {fault}")),
    }
}

async fn retire_own(run: &mut Session, ending: &Ending) -> Result<Vec<String>> {
    let job = run.job.clone();
    let save = async |tree: Worktree| job.store.write(move |db| db.save_worktree(&tree).map(|()| tree)).await;
    // Most runs end at their gate, and have none.
    let Some(mut tree) = job.record(|job, db| db.worktree(job.id)).await? else { return Ok(Vec::new()) };
    // What is in that of a run which did nothing was left by its checks.
    let has_worked = run.progress.passes.started > 0 || run.progress.passes.has_spent;
    if ending.skip.is_some() && !has_worked && tree.stage == Stage::Ready {
        tree.stage = Stage::Planned;
    }
    let (tree, aside) = if tree.stage.has_folder() { run.executor.retire(tree).await? } else { (tree, Vec::new()) };
    let tree = save(tree).await?;
    if tree.tip.is_some() && ending.duty.as_ref().and_then(|duty| duty.push.clone()) == tree.tip.clone().map(Push::Done)
    {
        run.executor.here()?.git().on(tree.clone(), git::delete_branch).await?;
        return save(Worktree { stage: Stage::Pushed, ..tree }).await.map(|_| aside);
    }
    let branch = (tree.stage == Stage::Kept).then(|| tree.kept_remark());
    Ok(branch.into_iter().chain(aside).collect())
}

/// Commits what is left, and removes the folder.
pub async fn retire(store: &Store, turn: &Arc<Turn>, tree: Worktree) -> Result<Worktree> {
    if !tree.stage.has_folder() || tree.away.is_some() {
        return Ok(tree);
    }
    let remains = with_git(turn, &tree, git::retire).await?;
    let (tree, remarks) = tree.retired(remains);
    let record = move |db: Db<'_>| {
        remarks.iter().try_for_each(|remark| db.add_to_reason(tree.run, remark))?;
        db.save_worktree(&tree).map(|()| tree)
    };
    store.write(record).await
}

/// The same on a worker, for a run that has ended. It takes no turn, as the worker may be slow to answer.
pub async fn bring_back(store: &Store, places: &Places, run: RunId) -> Result<Option<Worktree>> {
    let out = move |db: Db<'_>| Ok(db.worktree(run)?.filter(|it| it.is_out() && is_idle(db, run)));
    let Some(tree) = store.read(out).await? else { return Ok(None) };
    let (tree, _) = pools("a worker's folder")?.fetch_back(places, tree).await?;
    store.write(move |db| out(db)?.map(|_| db.save_worktree(&tree).map(|()| tree)).transpose()).await
}

/// The worktree of a run that has ended. It stays so for as long as `turn` is held.
pub async fn idle(store: &Store, _turn: &Turn, run: RunId) -> Result<Option<Worktree>> {
    store.write(move |db| Ok(db.worktree(run)?.filter(|_| is_idle(db, run)))).await
}

fn is_idle(db: Db<'_>, run: RunId) -> bool {
    matches!((db.open_run(run), db.held(run)), (Ok(None), Ok(None)))
}

/// Retires the worktrees of runs that ended with no driver to do it, and returns how each went.
pub async fn sweep(store: &Store, places: &Places) -> Result<Vec<(RunId, Result<Worktree>)>> {
    let left =
        store.write(|db| Ok([db.idle_worktrees(Stage::Planned)?, db.idle_worktrees(Stage::Ready)?].concat())).await?;
    let one = async |run| match bring_back(store, places, run).await? {
        Some(tree) => Ok(Some(tree)),
        None => {
            let turn = Turn::take(places, run, Bounds::BRIEF).await?;
            let Some(tree) = idle(store, &turn, run).await?.filter(|it| it.stage.has_folder()) else { return Ok(None) };
            retire(store, &turn, tree).await.map(Some)
        }
    };
    // Side by side, so that a git which hangs, or a worker that is away, holds up no other.
    let swept = join_all(left.iter().map(|run| one(*run))).await;
    Ok(left.into_iter().zip(swept).filter_map(|(run, result)| Some((run, result.transpose()?))).collect())
}
