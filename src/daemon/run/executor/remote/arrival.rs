//! Finding a run's worker, and reading its routine as that worker would.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Remote, WORTH_TELLING};
use crate::daemon::pool::{Line, Link, Visitor};
use crate::daemon::run::Job;
use crate::daemon::run::executor::{Executor, Kit, site};
use crate::daemon::run::session::Leave;
use crate::model::fan::Part;
use crate::model::fault::{Fault, Result};
use crate::model::pool::{Pool, PoolName, Posting, WorkerName};
use crate::model::routine::Snapshot;
use crate::model::step::{Site, Stop};
use crate::rules::policy::RunProgress;
use crate::rules::routine;
use crate::system::os::stop::stopped;
use crate::system::store::Db;
use crate::work::exec::steps::{FindHome, UpdateClone};

const FIRST_LOOK: Duration = Duration::from_millis(20);
const SLOWEST_LOOK: Duration = Duration::from_secs(1);

/// Returns the job with the worker's paths in it.
pub async fn arrive(
    job: &Job,
    progress: &RunProgress,
    Kit { transcript, locks, stop }: Kit,
) -> (Box<dyn Executor>, Result<Job, Leave>) {
    let mut away = Box::new(Remote {
        job: job.clone(),
        checkout: job.routine.dir.clone(),
        site: Site::bare(job.routine.name.clone(), job.id),
        seat: None,
        stance: None,
        transcript,
        locks,
        stop,
        earlier_stop: None,
        left: None,
        caught: None,
        gone: None,
        is_doubted: false,
        delay: None,
        sightings: Vec::new(),
    });
    let arrived = settle_in(&mut away, progress).await;
    (away, arrived)
}

async fn settle_in(remote: &mut Remote, progress: &RunProgress) -> Result<Job, Leave> {
    let job = remote.job.clone();
    let pool = job.routine.pool.clone().ok_or_else(|| Fault::failed("its routine has no pool"))?;
    let (name, has_begun) = (pool.name.clone(), progress.passes.started > 0);
    let recall = move |job: &Job, db: Db<'_>| {
        let run = db.open_run(job.id)?;
        // One that has done nothing yet may as well go to any worker.
        let posting = db.posting(job.id)?.filter(|_| has_begun || run.as_ref().is_some_and(|it| it.keeps_revision()));
        db.station(job.id, &name, posting.as_ref())?;
        let left = db.remote_step(job.id)?.map(|remote_step| (remote_step, run.is_some_and(|run| run.is_away)));
        Ok((posting, left, earlier_stop(job, db)?, db.snapshot(&job.routine.name, job.revision)?))
    };
    let (known, snapshot);
    (known, remote.left, remote.earlier_stop, snapshot) = job.record(recall).await?;
    let link = Link::of(&job.config)?;
    let posting = match known {
        Some(posting) => posting,
        None => find_worker(remote, &link, pool).await?,
    };
    remote.seat = Some((posting.clone(), Line::new(link, &posting, Visitor::new(&job.places, job.id))));

    let snapshot = Snapshot { user_home: posting.user_home, path: None, ..snapshot };
    let there = routine::definition::parse_in(&snapshot, posting.clone.as_deref())?.routine;
    let there = there.brought_up_to(&job.routine);
    remote.job.routine = Arc::new(there).for_run(job.routine.part == Part::Child);
    (remote.site, remote.stance) = (site(&remote.job, progress), None);
    Ok(remote.job.clone())
}

async fn find_worker(remote: &mut Remote, link: &Link, pool: Pool) -> Result<Posting, Leave> {
    let visitor = Visitor::new(&remote.job.places, remote.job.id);
    let worker = claim(remote, link, &pool.name, &visitor).await.inspect_err(|_| link.cancel(&visitor.claim()))?;
    remote.note(&format!("on the worker {worker}, of the pool {}", pool.name));
    let mut posting = Posting { pool: pool.name, worker, user_home: None, clone: None };
    remote.seat = Some((posting.clone(), Line::new(link.clone(), &posting, visitor)));
    posting.user_home = remote.step(FindHome {}).await?;
    if let Some(url) = pool.repo {
        posting.clone = Some(remote.step(UpdateClone { url }).await??);
    }
    let stored = posting.clone();
    remote.job.record(move |job, db| db.station(job.id, &stored.pool, Some(&stored))).await?;
    Ok(posting)
}

async fn claim(remote: &mut Remote, link: &Link, pool: &PoolName, visitor: &Visitor) -> Result<WorkerName, Stop> {
    let (began, mut rest) = (Instant::now(), Duration::ZERO);
    loop {
        let look = async {
            tokio::time::sleep(rest).await;
            link.claim(pool, visitor).await
        };
        let claimed = tokio::select! {
            biased;
            stop = stopped(&mut remote.stop) => return Err(stop),
            claimed = look => claimed,
        };
        rest = (2 * rest).clamp(FIRST_LOOK, SLOWEST_LOOK);
        let name = pool.clone();
        let delay = match claimed {
            Ok(Some(worker)) => {
                remote.tell_delay(None).await;
                return Ok(worker);
            }
            Err(fault) => fault.to_string(),
            Ok(None) if began.elapsed() < WORTH_TELLING => continue,
            Ok(None) if remote.job.store.read(move |db| db.is_served(&name)).await == Ok(true) => {
                format!("the workers of the pool `{pool}` are full")
            }
            Ok(None) => {
                format!("the pool `{pool}` has no worker with room; `loopd worker --pool {pool}` starts one")
            }
        };
        remote.tell_delay(Some(delay)).await;
    }
}

fn earlier_stop(job: &Job, db: Db<'_>) -> Result<Option<Stop>> {
    let is_away = db.open_run(job.id)?.is_some_and(|run| run.is_away);
    let is_braked = db.record(&job.routine.name)?.is_some_and(|record| record.standing.is_braked);
    let waits = is_braked.then_some(Stop::Brake).or(db.held(job.id)?.map(|_| Stop::Pause));
    Ok(db.is_asked_to_stop(job.id)?.then_some(Stop::Asked).or(waits).filter(|_| is_away))
}
