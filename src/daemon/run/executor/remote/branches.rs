//! Branches on their way from a worker, and from here to the worker of a fan-out's `reduce`.

use std::fs;
use std::io::Write;
use std::time::Duration;

use tokio::time::Instant;

use super::Remote;
use crate::daemon::pool::{Line, Link, News, Request, Visitor, Yield};
use crate::daemon::run::Job;
use crate::daemon::run::session::Leave;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::pool::Bytes;
use crate::model::proof::CommitId;
use crate::model::step::Site;
use crate::model::worktree::Worktree;
use crate::system::git::bundle::Files;
use crate::system::load;
use crate::system::os;
use crate::system::os::files::private_file;
use crate::system::os::places::Places;
use crate::system::store::Db;
use crate::work::exec::remote::Returned;
use crate::work::exec::steps::{AnyStep, Export, Import, Peek, Step, Undo, UpdateClone};

/// For a worker to take a step that no driver asks for. The upkeep or the owner asks again.
const PATIENCE: Duration = Duration::from_secs(5);
/// No run has this id, so a step in its name ends no run's own.
const ONLOOKER: RunId = RunId(0);

/// Puts the work in the run's folder here, and returns the row as it then is, with what has stayed on the worker.
fn keep(places: &Places, tree: Worktree, Returned { remains, work }: Returned) -> Result<(Worktree, Vec<String>)> {
    let Files { bundle, patch } = Files::in_folder(&places.run(tree.run));
    let files = [bundle, patch];
    files.iter().for_each(|file| drop(fs::remove_file(file)));
    for (file, Bytes(bytes)) in files.iter().zip(work.into_iter().flatten()) {
        let written = private_file(file).and_then(|mut open| open.write_all(&bytes).and_then(|()| open.sync_all()));
        written.map_err(|error| Fault::io("write", file, &error))?;
    }
    Ok(tree.retired(remains))
}

pub async fn fetch_back(places: &Places, tree: Worktree) -> Result<(Worktree, Vec<String>)> {
    let returned = ask(places, &tree, tree.run, Export { tree: tree.clone() }).await?;
    keep(places, tree, returned)
}

pub async fn peek(places: &Places, tree: &Worktree, pass: Option<u32>, options: &[&str]) -> Result<Vec<u8>> {
    let options = options.iter().map(|option| (*option).to_owned()).collect();
    Ok(ask(places, tree, ONLOOKER, Peek { tree: tree.clone(), pass, options }).await?.0)
}

pub async fn undo(places: &Places, tree: &Worktree, to: u32) -> Result<CommitId> {
    ask(places, tree, tree.run, Undo { tree: tree.clone(), to }).await
}

/// Has the worker of `tree` perform a step that no driver asks for, in the name of `run`.
async fn ask<S: Step>(places: &Places, tree: &Worktree, run: RunId, step: S) -> Result<S::Report> {
    let away = tree.away.as_ref().ok_or_else(|| Fault::failed("its folder is on no worker"))?;
    let line = Line::new(Link::of(&load::config(places)?)?, &away.posting, Visitor::new(places, run));
    let site = Site { env_file: away.env_file.clone(), ..Site::bare(tree.routine.clone(), run) };
    let step: AnyStep = step.into();
    let reader = step.reader();
    let mut call = line.call(line.visitor.remote_step(), Some(Request::new(step, site)));
    let (worker, mut heard_at) = (&away.posting.worker, Instant::now());
    let silent = format!("the work of run {} is on the worker {worker}, which does not answer", tree.run);
    let fault = loop {
        match call.next().await {
            News::AtWork(_) => heard_at = Instant::now(),
            News::Queued if heard_at.elapsed() < PATIENCE => {}
            News::Unreachable(fault) => break fault,
            News::Queued | News::Over(Err(_)) => break Fault::conflict(silent).fix("start that worker, and try again"),
            News::Over(Ok(reply)) => match reply.yielded {
                Yield::Report(report) => return S::report(reader(report).map_err(super::unreadable)?),
                Yield::Failed(fault) => break fault,
                Yield::Stopped => break Fault::conflict(silent),
            },
        }
    };
    call.cancel();
    Err(fault)
}

pub(super) async fn export(remote: &mut Remote, tree: Worktree) -> Result<(Worktree, Vec<String>)> {
    match remote.step(Export { tree: tree.clone() }).await {
        Ok(returned) => keep(&remote.job.places, tree, returned),
        Err(Leave::Failed(fault)) if remote.gone.is_none() => Err(fault),
        Err(_) => Err(Fault::failed(format!("its work comes back when {} does", remote.worker()))),
    }
}

/// So that `reduce` can merge them.
pub(super) async fn import_children(remote: &mut Remote) -> Result<(), Leave> {
    let routine = remote.job.routine.clone();
    if routine.worktree.is_none() || routine.each.as_ref().is_none_or(|each| each.reduce.is_none()) {
        return Ok(());
    }
    let trees = |job: &Job, db: Db<'_>| {
        db.children(job.id)?.iter().filter_map(|child| db.worktree(child.run?).transpose()).collect::<Result<Vec<_>>>()
    };
    if let Some(url) = routine.pool.as_ref().and_then(|pool| pool.repo.clone()) {
        remote.step(UpdateClone { url }).await??;
    }
    for tree in remote.job.record(trees).await? {
        let Ok(bundle) = os::files::read(&Files::in_folder(&remote.job.places.run(tree.run)).bundle) else { continue };
        let branch = tree.branch.clone();
        match remote.step(Import { tree, bundle: Bytes(bundle) }).await {
            Err(Leave::Failed(fault)) => remote.note(&format!("the branch {branch} is not here: {fault}")),
            imported => imported?,
        }
    }
    Ok(())
}
