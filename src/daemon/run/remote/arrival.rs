//! Finding a run's worker, and reading its routine as that worker would.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Away, WORTH_TELLING};
use crate::daemon::pool::{Line, Link, Visitor};
use crate::daemon::run::Job;
use crate::daemon::run::driver::Leave;
use crate::daemon::run::place::{Place, site};
use crate::model::fan::Part;
use crate::model::fault::{Fault, Result};
use crate::model::pool::{Pool, PoolName, Posting, WorkerName};
use crate::model::routine::{Routine, Snapshot};
use crate::model::schedule_state::Phase;
use crate::model::step::{Site, Stop};
use crate::rules::policy::RunProgress;
use crate::rules::routine;
use crate::system::os::lock::Lock;
use crate::system::store::Db;
use crate::work::exec::steps::{FindHome, UpdateClone};
use crate::work::exec::transcript::Transcript;
use crate::work::exec::{StopSignal, stopped};

const FIRST_LOOK: Duration = Duration::from_millis(20);
const SLOWEST_LOOK: Duration = Duration::from_secs(1);

/// Returns the job with the worker's paths in it.
pub async fn arrive(
    job: &Job,
    progress: &RunProgress,
    transcript: Transcript,
    locks: Vec<Lock>,
    stop: StopSignal,
) -> (Place, Result<Job, Leave>) {
    let mut away = Box::new(Away {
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
    });
    let arrived = away.settle_in(progress).await;
    (Place::Away(away), arrived)
}

impl Away {
    async fn settle_in(&mut self, progress: &RunProgress) -> Result<Job, Leave> {
        let job = self.job.clone();
        let pool = job.routine.pool.clone().ok_or_else(|| Fault::failed("its routine has no pool"))?;
        let (name, has_begun) = (pool.name.clone(), progress.passes.started > 0);
        let recall = move |job: &Job, db: Db<'_>| {
            let run = db.open_run(job.id)?;
            // One that has done nothing yet may as well go to any worker.
            let posting =
                db.posting(job.id)?.filter(|_| has_begun || run.as_ref().is_some_and(|it| it.keeps_revision()));
            db.station(job.id, &name, posting.as_ref())?;
            let left = db.remote_step(job.id)?.map(|remote_step| (remote_step, run.is_some_and(|run| run.is_away)));
            Ok((posting, left, earlier_stop(job, db)?, db.snapshot(&job.routine.name, job.revision)?))
        };
        let (known, snapshot);
        (known, self.left, self.earlier_stop, snapshot) = job.record(recall).await;
        let link = Link::of(&job.config)?;
        let posting = match known {
            Some(posting) => posting,
            None => self.find_worker(&link, pool).await?,
        };
        self.seat = Some((posting.clone(), Line::new(link, &posting, Visitor::new(&job.places, job.id))));

        let snapshot = Snapshot { user_home: posting.user_home, path: None, ..snapshot };
        let there = routine::parse_in(&snapshot, posting.clone.as_deref())?.routine;
        let there = Routine { budget: job.routine.budget.clone(), notify: job.routine.notify.clone(), ..there };
        self.job.routine = Arc::new(there).for_run(job.routine.part == Part::Child);
        (self.site, self.stance) = (site(&self.job, progress), None);
        Ok(self.job.clone())
    }

    async fn find_worker(&mut self, link: &Link, pool: Pool) -> Result<Posting, Leave> {
        let visitor = Visitor::new(&self.job.places, self.job.id);
        let worker = self.claim(link, &pool.name, &visitor).await.inspect_err(|_| link.cancel(&visitor.claim()))?;
        self.note(&format!("on the worker {worker}, of the pool {}", pool.name));
        let mut posting = Posting { pool: pool.name, worker, user_home: None, clone: None };
        self.seat = Some((posting.clone(), Line::new(link.clone(), &posting, visitor)));
        posting.user_home = self.step(FindHome {}).await?;
        if let Some(url) = pool.repo {
            posting.clone = Some(self.step(UpdateClone { url }).await??);
        }
        let stored = posting.clone();
        self.job.record(move |job, db| db.station(job.id, &stored.pool, Some(&stored))).await;
        Ok(posting)
    }

    async fn claim(&mut self, link: &Link, pool: &PoolName, visitor: &Visitor) -> Result<WorkerName, Stop> {
        let (began, mut rest) = (Instant::now(), Duration::ZERO);
        loop {
            let look = async {
                tokio::time::sleep(rest).await;
                link.claim(pool, visitor).await
            };
            let claimed = tokio::select! {
                biased;
                stop = stopped(&mut self.stop) => return Err(stop),
                claimed = look => claimed,
            };
            rest = (2 * rest).clamp(FIRST_LOOK, SLOWEST_LOOK);
            let name = pool.clone();
            let delay = match claimed {
                Ok(Some(worker)) => {
                    self.tell_delay(None).await;
                    return Ok(worker);
                }
                Err(fault) => fault.to_string(),
                Ok(None) if began.elapsed() < WORTH_TELLING => continue,
                Ok(None) if self.job.store.read(move |db| db.is_served(&name)).await == Ok(true) => {
                    format!("the workers of the pool `{pool}` are full")
                }
                Ok(None) => {
                    format!("the pool `{pool}` has no worker with room; `loopd worker --pool {pool}` starts one")
                }
            };
            self.tell_delay(Some(delay)).await;
        }
    }
}

fn earlier_stop(job: &Job, db: Db<'_>) -> Result<Option<Stop>> {
    let is_away = db.open_run(job.id)?.is_some_and(|run| run.is_away);
    let is_braked = db.record(&job.routine.name)?.is_some_and(|record| record.standing.phase == Phase::Braked);
    Ok(db.is_asked_to_stop(job.id)?.then_some(Stop::Asked).or(is_braked.then_some(Stop::Brake)).filter(|_| is_away))
}
