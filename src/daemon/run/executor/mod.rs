//! Where a run's steps are performed: here, or on a worker.

#[cfg(feature = "temporal")]
mod remote;

use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::Job;
use super::account::Account;
use super::session::Leave;
use crate::model::config::Config;
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::pool::PoolName;
use crate::model::proof::CommitId;
use crate::model::step::{Role, Site, WorkReport};
use crate::model::worktree::{Away, Worktree};
use crate::rules::policy::RunProgress;
use crate::system::git;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::stop::StopSignal;
use crate::work::exec::Workspace;
use crate::work::exec::steps::{AnyReport, AnyStep};
use crate::work::exec::transcript::Transcript;

/// A worktree's row once its folder has gone, with what its owner should know of it.
pub type Retired = (Worktree, Vec<String>);

pub trait Executor: Send + Sync {
    /// What it spends is booked to `pass`.
    fn perform<'a>(
        &'a mut self,
        job: &'a Job,
        step: AnyStep,
        pass: u32,
        charge: Option<Charge>,
    ) -> BoxFuture<'a, Result<AnyReport, Leave>>;

    /// Commits what is left in it, and removes the folder.
    fn retire(&mut self, tree: Worktree) -> BoxFuture<'_, Result<Retired>>;

    fn transcript(&mut self) -> &mut Transcript;

    fn dir(&self) -> &Path;

    fn notes(&self) -> &Path;

    /// Holds this turn in the folder from now on, or none.
    fn hold_turn(&mut self, turn: Option<Lock>);

    /// The locks are the caller's to hold until the run's conclusion is recorded.
    fn close(self: Box<Self>, last_words: &str) -> Vec<Lock>;

    /// For the steps of what cannot go with `pool`.
    fn here(&mut self) -> Result<&mut Workspace> {
        Err(Fault::failed("a worker cannot do this step"))
    }

    fn whereabouts(&self) -> Option<Away> {
        None
    }

    /// The end of a pass that has gone on since the last daemon left it.
    fn catch_up<'a>(
        &'a mut self,
        _: &'a RunProgress,
    ) -> BoxFuture<'a, Result<Option<Result<WorkReport, Leave>>, Leave>> {
        async { Ok(None) }.boxed()
    }

    /// Makes sure that `reduce` has the children's branches.
    fn import_children(&mut self) -> BoxFuture<'_, Result<(), Leave>> {
        async { Ok(()) }.boxed()
    }

    /// Gives up what it holds only while it works.
    fn rise(&mut self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

/// Workers, and the way to them.
pub trait Pools: Sync {
    /// Finds the run its worker, and returns the job with that worker's paths in it.
    fn arrive<'a>(
        &self,
        job: &'a Job,
        progress: &'a RunProgress,
        kit: Kit,
    ) -> BoxFuture<'a, (Box<dyn Executor>, Result<Job, Leave>)>;

    /// For a run that ended with no driver, or while its worker was away.
    fn fetch_back<'a>(&self, places: &'a Places, tree: Worktree) -> BoxFuture<'a, Result<Retired>>;

    /// What a run that is still on its worker has changed so far, or what one pass did. `options` are for `git diff`.
    fn peek<'a>(
        &self,
        places: &'a Places,
        tree: &'a Worktree,
        pass: Option<u32>,
        options: &'a [&str],
    ) -> BoxFuture<'a, Result<Vec<u8>>>;

    /// As [`git::undo`] does here.
    fn undo<'a>(&self, places: &'a Places, tree: &'a Worktree, to: u32) -> BoxFuture<'a, Result<CommitId>>;

    /// Whether the server answers.
    fn probe<'a>(&self, config: &'a Config) -> BoxFuture<'a, Result<()>>;

    /// Is a worker, until it is told to quit.
    fn serve(&self, places: Places, config: &Config, pool: &PoolName, seats: usize) -> Result<()>;
}

/// The error is that this build has none, which `what` needs.
pub fn pools(what: &str) -> Result<&'static dyn Pools, Diagnostic> {
    let pools: Option<&'static dyn Pools> = cfg_select! {
        feature = "temporal" => Some(&remote::Temporal),
        _ => None,
    };
    pools.ok_or_else(|| Diagnostic::without_temporal(what))
}

/// What any executor begins with.
pub struct Kit {
    pub transcript: Transcript,
    pub locks: Vec<Lock>,
    pub stop: StopSignal,
}

/// Names a step that does the work or may spend, and so must not be made twice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub pass: u32,
    pub role: Role,
    /// Tells it from others of the same pass and role.
    pub label: String,
    pub may_spend: bool,
}

pub(super) async fn open(job: &Job, progress: &RunProgress, kit: Kit) -> (Box<dyn Executor>, Result<Job, Leave>) {
    let arrived = match job.routine.pool.as_ref().map(|_| pools("`pool`")) {
        Some(Ok(pools)) => return pools.arrive(job, progress, kit).await,
        // Another build has accepted its routine.
        Some(Err(lack)) => Err(Fault::from(lack).into()),
        None => Ok(job.clone()),
    };
    let (Kit { transcript, locks, stop }, config, places) = (kit, job.config.clone(), job.places.clone());
    let workspace = Workspace::new(site(job, progress), config, places, transcript, locks, stop);
    (Box::new(Here(workspace.hearing(job.words.clone()))), arrived)
}

fn site(job: &Job, progress: &RunProgress) -> Site {
    let routine = &job.routine;
    Site {
        routine: routine.name.clone(),
        run: job.id,
        dir: routine.dir.clone(),
        path: routine.path.clone(),
        env_file: routine.env_file.clone(),
        env: routine.env.clone(),
        secret_variables: job.config.secret_variables(routine),
        child_of: progress.fan.child_of.clone(),
        sandbox: routine.sandbox.clone(),
        prices: job.config.prices.clone(),
        timeout: Some(routine.timeouts.total),
    }
}

struct Here(Workspace);

impl Executor for Here {
    fn perform<'a>(
        &'a mut self,
        job: &'a Job,
        step: AnyStep,
        pass: u32,
        _: Option<Charge>,
    ) -> BoxFuture<'a, Result<AnyReport, Leave>> {
        async move {
            let report = step.perform(&mut self.0, &Account { job, pass }).await;
            job.warn_of_refusals(self.0.refused()).await;
            Ok(report?)
        }
        .boxed()
    }

    fn retire(&mut self, tree: Worktree) -> BoxFuture<'_, Result<Retired>> {
        let retire = |git: &git::Git, tree: &Worktree| {
            let (tree, mut remarks) = tree.clone().retired(git::retire(git, tree)?);
            remarks.extend(git::kept_aside(&tree).map(|name| format!("{name} is in {}", tree.attic.display())));
            Ok((tree, remarks))
        };
        self.0.git().on(tree, retire).boxed()
    }

    fn transcript(&mut self) -> &mut Transcript {
        self.0.transcript()
    }

    fn dir(&self) -> &Path {
        self.0.dir()
    }

    fn notes(&self) -> &Path {
        self.0.notes()
    }

    fn hold_turn(&mut self, turn: Option<Lock>) {
        self.0.hold_turn(turn);
    }

    fn close(self: Box<Self>, last_words: &str) -> Vec<Lock> {
        self.0.close(last_words)
    }

    fn here(&mut self) -> Result<&mut Workspace> {
        Ok(&mut self.0)
    }
}
