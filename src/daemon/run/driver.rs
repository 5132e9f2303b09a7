//! The loop of one run.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::place::{Place, site};
use super::{Conclusion, Job, Opened, Wait, remote, take_turn, worktree};
use crate::model::fan::Child;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::model::routine::Timeouts;
use crate::model::run::{Ending, Outcome, RunState};
use crate::model::step::Stop;
use crate::model::story::TimelineEvent;
use crate::rules::policy::{self, Next, RunProgress};
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::store::Db;
use crate::work::exec::steps::Prepare;
use crate::work::exec::{StopSignal, Workspace, stopped};

/// How often a run that waits in place looks whether it may go on.
const POLL: Duration = Duration::from_millis(200);

/// Returns the run's locks too, which the caller holds until the conclusion is recorded.
pub async fn drive(job: &Job, opened: Opened, turn: Option<Lock>, stop: StopSignal) -> (Conclusion, Vec<Lock>) {
    let Opened { lock, transcript, progress, waits_in_place } = opened;
    let locks = [lock].into_iter().chain(turn).collect();
    let (place, arrived) = if job.routine.pool.is_some() {
        Box::pin(remote::arrive(job, &progress, transcript, locks, stop.clone())).await
    } else {
        let (config, places) = (Arc::clone(&job.config), Arc::clone(&job.places));
        let workspace = Workspace::new(site(job, &progress), config, places, transcript, locks, stop.clone());
        (Place::Here(Box::new(workspace)), Ok(job.clone()))
    };
    let job = &arrived.as_ref().unwrap_or(job).clone();
    let mut driver =
        Driver { job, place, progress, stop, waits_in_place, counted_to: Instant::now(), last_pass_ended: None };
    let left = match arrived {
        Ok(_) => Box::pin(driver.run()).await,
        Err(leave) => Err(leave),
    };
    driver.count_time();
    let Driver { mut place, mut progress, stop, .. } = driver;
    // A worker is told to stop, and not why.
    let own_stop = *stop.borrow();
    let left = left.map_err(|leave| if let Leave::Stopped(it) = leave { own_stop.unwrap_or(it).into() } else { leave });
    if matches!(left, Err(Leave::Stopped(Stop::Refresh))) {
        progress.passes.idle_in_a_row = 0;
    }
    let loops = job.routine.goes_on();
    let was_cut_off = progress.passes.last.as_ref().is_some_and(|pass| pass.outcome == Outcome::Interrupted);
    let waits = |wait| Conclusion::Waits(Box::new(progress.clone()), wait);
    let mut conclusion = match left {
        Ok(ending) => ending.into(),
        Err(Leave::Failed(fault)) => {
            policy::complete(Ending::new(Outcome::Failed, fault.to_string()), &progress).into()
        }
        Err(Leave::Waits(wait)) => waits(wait),
        // Half a script cannot be taken up again, and running it anew would do that half twice.
        Err(Leave::Stopped(Stop::Brake)) if loops || job.routine.uses_agent() => waits(Wait::Brake),
        Err(Leave::Stopped(Stop::Refresh)) => waits(Wait::Refresh),
        Err(Leave::Stopped(Stop::Shutdown)) if loops || (job.routine.is_taken_up() && !was_cut_off) => {
            waits(Wait::Restart)
        }
        Err(Leave::Stopped(Stop::Shutdown)) if own_stop.is_none() && job.routine.pool.is_some() => {
            Ending::new(Outcome::Interrupted, "its worker stopped during this run").into()
        }
        Err(Leave::Stopped(stop)) => policy::stopped(stop).into(),
    };
    let last_words = match &mut conclusion {
        Conclusion::Ended(ending) => {
            ending.reason.extend(worktree::leave(job, &mut place, ending).await.map(|remark| format!("; {remark}")));
            if loops && ending.can_continue() {
                job.record(move |job, db| db.save_progress(job.id, &progress)).await;
            }
            format!("{}: {}", ending.outcome, ending.reason)
        }
        Conclusion::Waits(_, wait) => wait.describe(job.id),
    };
    place.rise().await;
    (conclusion, place.close(&last_words))
}

/// Why a run leaves off before its policy ends it.
pub(super) enum Leave {
    Stopped(Stop),
    Waits(Wait),
    Failed(Fault),
}

impl From<Stop> for Leave {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl From<Fault> for Leave {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

pub(super) struct Driver<'a> {
    pub job: &'a Job,
    pub place: Place,
    pub progress: RunProgress,
    pub stop: StopSignal,
    waits_in_place: bool,
    /// Monotonic, so that a suspend counts toward no limit.
    counted_to: Instant,
    pub last_pass_ended: Option<Instant>,
}

impl Driver<'_> {
    async fn run(&mut self) -> Result<Ending, Leave> {
        self.pick_up().await?;
        self.step(Prepare {}).await?;
        self.write_events().await?;
        if let Some(duty) = &self.progress.woken.duty {
            self.place.here()?.keep_agents_off(duty).await?;
        }
        loop {
            self.count_time();
            let (next, stop) = (policy::next(&self.job.routine, &self.progress), *self.stop.borrow());
            let step = match next {
                Next::End(ending) => return Ok(*ending),
                Next::Wait(request) => Err(Leave::Waits(Wait::Person(request))),
                _ if let Some(stop) = stop => Err(stop.into()),
                Next::Survey => self.survey().await,
                Next::Check(gate, check) => self.check(gate, check).await,
                Next::Fetch => self.fetch().await,
                Next::Push => self.push().await,
                Next::Settle => self.settle().await,
                Next::Remember(guard) => self.remember(guard).await,
                Next::Protect => self.protect().await,
                Next::Plan => self.plan().await,
                Next::Baseline(metric) => self.take_baseline(&metric).await,
                Next::Experiment(metric) => self.experiment(&metric).await,
                Next::Restore => self.restore().await,
                Next::List(each) => self.list(&each).await,
                Next::Gather => self.gather().await,
                Next::Pass => self.pass().await,
                Next::Review => self.review().await,
                Next::Answer => self.answer().await,
            };
            match step {
                Err(Leave::Waits(wait)) if self.waits_in_place => self.sit_out(wait).await?,
                step => step?,
            }
        }
    }

    pub fn count_time(&mut self) {
        let millis = self.counted_to.elapsed().as_millis() as u64;
        self.counted_to += Duration::from_millis(millis);
        self.progress.passes.worked_millis += millis.cast_signed();
    }

    /// Records a step. A loop's history goes with it, so that a restart takes the loop up from just there.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        work: impl Fn(&Job, Db<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> T {
        self.count_time();
        let progress = self.job.routine.is_taken_up().then(|| Arc::new(self.progress.clone()));
        let with_progress = move |job: &Job, db: Db<'_>| {
            progress.iter().try_for_each(|progress| db.save_progress(job.id, progress))?;
            work(job, db)
        };
        self.job.record(with_progress).await
    }

    /// Commits the history, with what has just happened.
    pub async fn tell(&mut self, happenings: impl IntoIterator<Item = TimelineEvent>) {
        let (pass, happenings): (_, Vec<_>) = (self.progress.passes.started, happenings.into_iter().collect());
        self.commit(move |job, db| {
            happenings.iter().try_for_each(|it| db.tell(job.id, pass, it.clone(), clock::now()))
        })
        .await;
    }

    pub async fn sleep(&mut self, time: Duration) -> Result<(), Stop> {
        tokio::time::timeout(time, stopped(&mut self.stop)).await.map_or(Ok(()), Err)
    }

    async fn sit_out(&mut self, wait: Wait) -> Result<(), Leave> {
        let (job, progress) = (self.job, Arc::new(self.progress.clone()));
        self.place.note(&wait.describe(job.id));
        let has_children = wait == Wait::Children;
        job.record(move |job, db| {
            db.open_run(job.id)?.iter().try_for_each(|run| wait.record(job.ops(db, run), job.id, &progress))
        })
        .await;
        self.place.hold_turn(None);
        self.place.rise().await;
        if has_children {
            self.raise_children().await?;
        }
        let id = job.id;
        let waits = move |db: Db<'_>| {
            let is_open = |child: &Child| child.state != RunState::Ended;
            let awaits = db.open_run(id)?.is_some_and(|run| run.awaits.is_some());
            Ok(awaits || db.hold_of(id, clock::now())?.is_some() || db.children(id)?.iter().any(is_open))
        };
        while job.store.read(waits).await.unwrap_or(true) {
            self.sleep(POLL).await?;
        }
        loop {
            match take_turn(&job.routine, &job.places)? {
                Some(turn) => break self.place.hold_turn(turn),
                None => self.sleep(POLL).await?,
            }
        }
        let resume =
            |job: &Job, db: Db<'_>| db.move_run(job.id, RunState::Running, None).and_then(|()| db.progress(job.id));
        let is_settled = self.progress.is_settled;
        self.progress = RunProgress { is_settled, ..job.record(resume).await.unwrap_or_default() };
        self.counted_to = Instant::now();
        Ok(())
    }

    /// The routine's time-outs, cut to what is left of `max_time`.
    pub fn timeouts(&self) -> Timeouts {
        let routine = &self.job.routine;
        let left = routine.looping.as_ref().and_then(|looping| policy::time_left(looping, &self.progress));
        // One that a person has asked for past the limit gets its usual time.
        let total = left
            .filter(|left| *left > Period::ZERO)
            .map_or(routine.timeouts.total, |left| left.min(routine.timeouts.total));
        Timeouts { total, ..routine.timeouts }
    }
}
