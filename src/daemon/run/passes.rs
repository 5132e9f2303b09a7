//! The step in which the work is done.

use std::sync::Arc;

use tokio::time::Instant;

use super::driver::{Driver, Leave};
use super::place::{Charge, Place, read};
use super::{Job, Wait};
use crate::model::agent::{Chosen, SessionId};
use crate::model::fan::Part;
use crate::model::limit::{Refusal, Window};
use crate::model::period::Period;
use crate::model::step::{Role, Stop, Task, WorkEnd, WorkReport, WorkStep};
use crate::model::story::{Progress, TimelineEvent};
use crate::model::trouble::Hold;
use crate::rules::policy::{self, Bar};
use crate::system::os::clock;
use crate::system::store::Db;
use crate::work::exec::steps::{Choose, ReadProgress, Work};
use crate::work::exec::stopped;

enum Admission {
    /// With the conversation to take up.
    Begun(Option<SessionId>),
    Barred(Bar),
    Held(Hold),
}

impl Driver<'_> {
    async fn read_tasks(&mut self) -> Option<Progress> {
        let tasks = self.step(ReadProgress { file: self.job.routine.task_list()?.to_owned() }).await.ok().flatten();
        self.progress.record_tasks(tasks.as_ref());
        tasks
    }

    pub async fn pass(&mut self) -> Result<(), Leave> {
        let (job, pass) = (self.job, self.progress.passes.started + 1);
        let mut running_out = None;
        if let Some(looping) = &job.routine.looping {
            let since = self.last_pass_ended.take().map(|ended| ended.elapsed());
            if let Some(rest) = since.and_then(|since| looping.min_gap.as_duration().checked_sub(since)) {
                // The policy is then asked again, as the time may be up.
                let left = policy::time_left(looping, &self.progress).map(|left| left.as_duration());
                return Ok(self.sleep(left.map_or(rest, |left| left.min(rest))).await?);
            }
            let (gauges, spent) = job.record(|job, db| Ok((job.gauges(db)?, db.spend_of(job.id, None)?))).await;
            running_out = policy::running_out(looping, &self.progress, &gauges, &spent);
        }
        let tasks = self.read_tasks().await;
        let admitted = match self.task(tasks.as_ref(), running_out).await {
            Ok(Some((task, agent))) => self.begin(pass, task, agent.clone(), tasks).await?.map(|task| (task, agent)),
            Ok(None) => Err(Bar::NothingLeft),
            Err(Leave::Failed(fault)) => Err(Bar::Broken(fault.to_string())),
            Err(leave) => return Err(leave),
        };
        match admitted {
            Ok((task, agent)) => self.work(pass, task, agent).await,
            Err(bar) => {
                self.progress.bar = Some(bar);
                Ok(())
            }
        }
    }

    /// Commits the pass before it starts, in the transaction that checks the budget and the agent's hold.
    async fn begin(
        &mut self,
        pass: u32,
        mut task: Task,
        chosen: Option<Chosen>,
        tasks: Option<Progress>,
    ) -> Result<Result<Task, Bar>, Leave> {
        let agent = if let Task::Agent(task) = &mut task { Some(task) } else { None };
        let mut progress = self.progress.clone();
        progress.passes.is_in_pass = true;
        let (progress, dir) = (Arc::new(progress), self.place.dir().to_owned());
        let begin = self.job.record(move |job, db| {
            if let Some(bar) = job.budget_bar(db)? {
                return Ok(Admission::Barred(bar));
            }
            let mut resume = None;
            if let Some(Chosen { account, metering, identity }) = &chosen {
                if let Some(hold) = db.hold_on(account, clock::now())? {
                    return Ok(Admission::Held(hold));
                }
                db.note_metering(job.id, metering)?;
                resume = job.conversation(db, identity, &dir)?;
            }
            if job.routine.is_taken_up() {
                db.save_progress(job.id, &progress)?;
            }
            tasks.iter().try_for_each(|tasks| db.note_tasks(job.id, tasks))?;
            db.begin_pass(job.id, pass, clock::now()).map(|()| Admission::Begun(resume))
        });
        let admission = tokio::select! {
            biased;
            stop = stopped(&mut self.stop) => return Err(stop.into()),
            admission = begin => admission,
        };
        match admission {
            Admission::Barred(bar) => Ok(Err(bar)),
            Admission::Held(hold) => {
                self.progress.forget_checks();
                Err(Leave::Waits(Wait::Provider(hold)))
            }
            Admission::Begun(resume) => {
                agent.into_iter().for_each(|agent| agent.resume = resume.clone());
                Ok(Ok(task))
            }
        }
    }

    async fn work(&mut self, pass: u32, task: Task, agent: Option<Chosen>) -> Result<(), Leave> {
        let (job, timeouts) = (self.job, self.timeouts());
        let measures = job.routine.looping.is_some() || job.routine.worktree.is_some();
        let role = if let Part::Parent(_) = job.routine.part { Role::Reduce } else { Role::Work };
        let charge = Charge { pass, role, label: String::new(), may_spend: agent.is_some() };
        let mut report =
            self.perform(Work { step: WorkStep { pass, role, timeouts, measures, task } }, Some(charge)).await;
        self.count_time();
        let time_left = job.routine.looping.as_ref().and_then(|looping| policy::time_left(looping, &self.progress));
        if let Ok(WorkReport { end: WorkEnd::TimedOut(why), .. }) = &mut report
            && time_left == Some(Period::ZERO)
            && timeouts != job.routine.timeouts
        {
            "`max_time` cut it off".clone_into(why);
        }
        self.end_pass(pass, report, agent).await
    }

    /// Sees to the pass that the last daemon left. One on a worker has gone on meanwhile.
    pub async fn pick_up(&mut self) -> Result<(), Leave> {
        let routine = &self.job.routine;
        let caught = if let Place::Away(away) = &mut self.place { away.catch_up(&self.progress).await? } else { None };
        let Some(report) = caught else {
            if self.progress.passes.is_in_pass {
                let report = WorkReport::new(WorkEnd::Stopped(Stop::Shutdown));
                self.progress.record_pass(routine, &report);
            }
            return Ok(());
        };
        let is_asked = routine.uses_agent() && report.is_ok();
        let agent = if is_asked { self.step(Choose { agent: routine.wants(None) }).await.ok() } else { None };
        self.end_pass(self.progress.passes.started + 1, report.and_then(|report| Ok(read(report)?)), agent).await
    }

    async fn end_pass(
        &mut self,
        pass: u32,
        report: Result<WorkReport, Leave>,
        agent: Option<Chosen>,
    ) -> Result<(), Leave> {
        let (job, waits) = (self.job, self.progress.provider.waits);
        let (account, identity) = agent.map(|it| (it.account, it.identity)).unzip();
        // It stays set if the pass is left at work on its worker.
        self.progress.passes.is_in_pass = matches!(report, Err(Leave::Waits(_)));
        // Its worker could not make it, or was lost. No further pass may hide that.
        let failure = if let Err(Leave::Failed(fault)) = &report { Some(fault.clone()) } else { None };
        let mut report = match report {
            Err(Leave::Failed(fault)) => WorkReport::new(WorkEnd::Failed(fault.to_string())),
            Err(Leave::Stopped(stop)) => WorkReport::new(WorkEnd::Stopped(stop)),
            report => report?,
        };
        if let WorkEnd::Stopped(stop) = &mut report.end {
            *stop = self.stop.borrow().unwrap_or(*stop);
        }
        let report = Arc::new(report);
        self.last_pass_ended = Some(Instant::now());

        // The proxy leaves a remainder of a window, so it takes a call that does not fit to show that one is used up.
        if let WorkEnd::OverBudget(refusal @ Refusal::NoRoom(gauge, _)) = &report.end
            && gauge.limit.window != Window::Run
            && report.unbooked.is_empty()
            && self.commit(move |job, db| db.withdraw_pass(job.id, pass)).await
        {
            self.progress.bar = Some(Bar::Budget(refusal.clone()));
            return Ok(());
        }
        let hold = match (&report.end, &account) {
            (WorkEnd::Troubled(trouble), Some(account)) => job.hold_for(account, trouble, waits),
            _ => None,
        };
        // A pass that the provider turned away is no pass: the next has its number.
        let result = hold.clone().map_or_else(|| Ok(self.progress.record_pass(&job.routine, &report)), Err);
        self.progress.provider.waits += u32::from(hold.is_some());
        let stop = if let WorkEnd::Stopped(stop) = report.end { Err(stop) } else { Ok(()) };
        let (progress, dir) = (Arc::new(self.progress.clone()), self.place.dir().to_owned());
        let tasks = self.read_tasks().await;
        let checklist = job.routine.checklist().and_then(|file| self.place.here().ok()?.read_checklist(file).ok());
        let checklist = Arc::new(checklist);
        let ended_at = clock::now();
        let record = move |job: &Job, db: Db<'_>| {
            job.book(db, pass, &report.unbooked)?;
            job.warn_of_denial(db, report.denied.as_ref())?;
            identity.iter().try_for_each(|identity| job.keep_conversation(db, identity, &dir, &report, &progress))?;
            tasks.iter().try_for_each(|tasks| db.note_tasks(job.id, tasks))?;
            if let Some((checklist, run)) = Option::as_ref(&checklist).zip(db.open_run(job.id)?) {
                job.ops(db, &run).take_in_after_pass(checklist)?;
            }
            let result = match &result {
                Ok(result) => result,
                Err(hold) => return job.put_on_hold(db, hold, waits).and_then(|()| db.withdraw_pass(job.id, pass)),
            };
            let question =
                progress.dialogue.question.iter().map(|it| TimelineEvent::Question { text: it.text.clone() });
            question.into_iter().try_for_each(|question| db.tell(job.id, pass, question, ended_at))?;
            db.end_pass(job.id, pass, result, &report, ended_at).map(|()| false)
        };
        self.progress.passes.has_spent |= !self.commit(record).await;
        self.progress.forget_checks();
        failure.map_or(Ok(()), Err)?;
        hold.map_or(Ok(stop?), |hold| Err(Leave::Waits(Wait::Provider(hold))))
    }
}
