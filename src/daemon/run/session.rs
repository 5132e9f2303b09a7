//! What every kind of step needs of its run: a way to have something performed, and a way to record it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Job;
use super::executor::{Charge, Executor};
use crate::daemon::ops::LeftOff;
use crate::model::fault::Fault;
use crate::model::step::Stop;
use crate::model::story::TimelineEvent;
use crate::rules::policy::RunProgress;
use crate::system::os::clock;
use crate::system::os::stop::{StopSignal, stopped};
use crate::system::store::Db;
use crate::work::exec::steps::Step;

/// Why a run leaves off before its policy ends it.
pub enum Leave {
    Stopped(Stop),
    Waits(LeftOff),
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

/// A run's time with one driver.
pub(super) struct Session {
    pub job: Job,
    pub progress: RunProgress,
    pub executor: Box<dyn Executor>,
    stop: StopSignal,
    /// Monotonic, so that a suspend counts toward no limit.
    counted_to: Instant,
}

impl Session {
    pub fn new(job: Job, progress: RunProgress, executor: Box<dyn Executor>, stop: StopSignal) -> Self {
        Self { job, progress, executor, stop, counted_to: Instant::now() }
    }

    pub fn stop(&self) -> Option<Stop> {
        *self.stop.borrow()
    }

    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    pub async fn sleep(&mut self, time: Duration) -> Result<(), Stop> {
        tokio::time::timeout(time, stopped(&mut self.stop)).await.map_or(Ok(()), Err)
    }

    pub fn note(&mut self, text: &str) {
        self.executor.transcript().note(text);
    }

    pub fn dir(&self) -> &Path {
        self.executor.dir()
    }

    pub async fn step<S: Step>(&mut self, step: S) -> Result<S::Report, Leave> {
        self.perform(step, None).await
    }

    pub async fn perform<S: Step>(&mut self, step: S, charge: Option<Charge>) -> Result<S::Report, Leave> {
        let pass = charge.as_ref().map_or(self.progress.passes.started, |charge| charge.pass);
        Ok(S::report(self.executor.perform(&self.job, step.into(), pass, charge).await?)?)
    }

    /// Takes up the loop's limits as they now are.
    pub fn heed_terms(&mut self) {
        let terms = self.job.terms.borrow_and_update();
        let revised = terms.has_changed().then(|| Arc::new(self.job.routine.brought_up_to(&terms.routine)));
        drop(terms);
        self.job.routine = revised.unwrap_or_else(|| Arc::clone(&self.job.routine));
    }

    pub fn count_time(&mut self) {
        let millis = self.counted_to.elapsed().as_millis() as u64;
        self.counted_to += Duration::from_millis(millis);
        self.progress.passes.worked_millis += millis.cast_signed();
    }

    /// The time since it was last counted was no work.
    pub fn skip_time(&mut self) {
        self.counted_to = Instant::now();
    }

    /// Records a step. A loop's progress goes with it, so that a restart takes the loop up from just there.
    pub async fn commit<T: Send + 'static>(
        &mut self,
        work: impl Fn(&Job, Db<'_>) -> Result<T, Fault> + Clone + Send + 'static,
    ) -> Result<T, Fault> {
        self.count_time();
        let progress = self.job.routine.is_taken_up().then(|| Arc::new(self.progress.clone()));
        let with_progress = move |job: &Job, db: Db<'_>| {
            progress.iter().try_for_each(|progress| db.save_progress(job.id, progress))?;
            work(job, db)
        };
        self.job.record(with_progress).await
    }

    /// Commits the progress, with what has just happened.
    pub async fn tell(&mut self, events: impl IntoIterator<Item = TimelineEvent>) -> Result<(), Fault> {
        let (pass, events): (_, Vec<_>) = (self.progress.passes.started, events.into_iter().collect());
        self.commit(move |job, db| events.iter().try_for_each(|it| db.tell(job.id, pass, it.clone(), clock::now())))
            .await
    }
}
