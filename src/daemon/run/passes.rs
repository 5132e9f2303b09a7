//! The step in which the work is done.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::agents::{self, Agent, Agents, Setback};
use super::executor::Charge;
use super::session::{Leave, Session};
use super::{Job, brief};
use crate::daemon::ops::LeftOff;
use crate::daemon::ops::admission::Admission;
use crate::model::fan::Part;
use crate::model::limit::{Refusal, Window};
use crate::model::period::Period;
use crate::model::routine::Timeouts;
use crate::model::step::{Role, Stop, Task, WorkEnd, WorkReport, WorkStep};
use crate::model::story::{Progress, TimelineEvent};
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::rules::budget;
use crate::rules::lifecycle::Turn;
use crate::rules::policy::{self, Bar, RunProgress, prompt};
use crate::system::os::clock;
use crate::system::os::stop::stopped;
use crate::system::store::Db;
use crate::work::exec::prompts;
use crate::work::exec::steps::{ReadProgress, Work};

/// A shorter `min_gap` is sat out with the slot in hand.
const WORTH_LENDING: Duration = Duration::from_secs(1);

/// The passes of one session.
#[derive(Default)]
pub(super) struct Pacing {
    /// Until the gap after it has been kept.
    last_ended: Option<Instant>,
    /// A run makes a pass before it lends its slot, so that every turn gets something done.
    has_made_one: bool,
}

/// Sits out what is left of `min_gap`, unless another run wants the slot meanwhile.
async fn keep_gap(run: &mut Session, rest: Duration) -> Result<(), Leave> {
    let (mut is_wanted, until) =
        (run.job.is_slot_wanted.clone(), Period::millis(rest.as_millis() as i64).after(clock::now()));
    tokio::select! {
        slept = run.sleep(rest) => Ok(slept?),
        Ok(_) = is_wanted.wait_for(|it| *it).map_ok(drop), if rest > WORTH_LENDING => {
            Err(Leave::Waits(LeftOff::Slot { not_before: Some(until) }))
        }
    }
}

/// The routine's time-outs, cut to what is left of `max_time`.
fn timeouts(run: &Session) -> Timeouts {
    let routine = &run.job.routine;
    let left = routine.looping.as_ref().and_then(|looping| policy::time_left(looping, &run.progress));
    // One that a person has asked for past the limit gets its usual time.
    let total = left
        .filter(|left| *left > Period::ZERO)
        .map_or(routine.timeouts.total, |left| left.min(routine.timeouts.total));
    Timeouts { total, ..routine.timeouts }
}

async fn read_tasks(run: &mut Session) -> Option<Progress> {
    let (file, blocked) = (run.job.routine.task_list()?.to_owned(), run.progress.obstacles.said.clone());
    let tasks = run.step(ReadProgress { file, blocked }).await.ok().flatten();
    run.progress.record_tasks(tasks.as_ref());
    tasks
}

pub(super) async fn pass(run: &mut Session, pacing: &mut Pacing) -> Result<(), Leave> {
    let (job, pass) = (run.job.clone(), run.progress.passes.started + 1);
    let mut running_out = None;
    if let Some(looping) = &job.routine.looping {
        let since = pacing.last_ended.take().map(|ended| ended.elapsed());
        if let Some(rest) = since.and_then(|since| looping.min_gap.as_duration().checked_sub(since)) {
            // The policy is then asked again, as the time may be up.
            let left = policy::time_left(looping, &run.progress).map(|left| left.as_duration());
            return keep_gap(run, left.map_or(rest, |left| left.min(rest))).await;
        }
        let (gauges, spent) = job.record(|job, db| Ok((job.gauges(db)?, db.spend_of(job.id, None)?))).await?;
        running_out = policy::running_out(looping, &run.progress, &gauges, &spent);
    }
    let (tasks, turn) =
        (read_tasks(run).await, (pacing.has_made_one && *job.is_slot_wanted.borrow()).then_some(Turn::Slot));
    let admitted = match brief::task(run, tasks.as_ref(), running_out).await {
        Ok(Some((task, lined_up))) => begin(run, task, lined_up, tasks, turn).await?,
        Ok(None) => Err(Bar::NothingLeft),
        Err(Leave::Failed(fault)) => Err(Bar::Broken(fault.to_string())),
        Err(leave) => return Err(leave),
    };
    match admitted {
        Ok((task, worker)) => {
            let worked = work(run, pass, task, worker).await;
            *pacing = Pacing { last_ended: Some(Instant::now()), has_made_one: true };
            worked
        }
        Err(bar) => {
            run.progress.bar = Some(bar);
            Ok(())
        }
    }
}

/// A pass's agent, and those that it was picked from.
type Worker = Option<(Agents, Agent)>;

/// Commits the pass before it starts, in the transaction that admits it.
async fn begin(
    run: &mut Session,
    mut task: Task,
    lined_up: Agents,
    tasks: Option<Progress>,
    turn: Option<Turn>,
) -> Result<Result<(Task, Worker), Bar>, Leave> {
    let (pass, dir, mut stop) = (run.progress.passes.started + 1, run.dir().to_owned(), run.stop_signal());
    let (progress, agents) = (Arc::new(run.progress.clone()), Arc::new(lined_up.clone()));
    let begin = move |job: &Job, db: Db<'_>| {
        let (admission, mut resume) = (job.admit(db, &agents.lineup, turn)?, None);
        let Admission::Go(place, _) = admission else { return Ok((admission, None)) };
        let chosen = agents.all.get(place).map(|agent| &agent.chosen);
        if let Some(chosen) = chosen {
            db.note_metering(job.id, &chosen.metering)?;
            resume = job.conversation(db, &chosen.identity, &dir)?;
        }
        if job.routine.is_taken_up() {
            let mut progress = RunProgress::clone(&progress);
            (progress.passes.is_in_pass, progress.provider.at_work) = (true, chosen.map(|it| it.account.clone()));
            db.save_progress(job.id, &progress)?;
        }
        tasks.iter().try_for_each(|tasks| db.note_tasks(job.id, tasks))?;
        db.begin_pass(job.id, pass, chosen, clock::now()).map(|()| (admission, resume))
    };
    let (admission, resume) = tokio::select! {
        biased;
        stop = stopped(&mut stop) => return Err(stop.into()),
        begun = run.job.record(begin) => begun?,
    };
    match admission {
        Admission::Refused(gauge) => Ok(Err(Bar::Budget(Refusal::Spent(gauge)))),
        Admission::Waits(left_off) => {
            run.progress.forget_checks();
            Err(Leave::Waits(left_off))
        }
        Admission::Go(place, why) => {
            why.iter().for_each(|why| run.note(why));
            let (agent, provider) = (lined_up.all.get(place).cloned(), &mut run.progress.provider);
            provider.at_work = agent.as_ref().map(|it| it.chosen.account.clone());
            if let (Task::Agent(task), Some(agent)) = (&mut task, &agent) {
                (task.profile, task.resume) = (agent.wanted.clone(), resume);
                let takes_over = provider.worked_last.as_ref().is_some_and(|last| *last != agent.chosen.account);
                task.prompt.extend((takes_over && task.resume.is_none()).then_some(prompt::HANDOVER));
            }
            Ok(Ok((task, agent.map(|agent| (lined_up, agent)))))
        }
    }
}

async fn work(run: &mut Session, pass: u32, task: Task, worker: Worker) -> Result<(), Leave> {
    let (job, timeouts) = (run.job.clone(), timeouts(run));
    let measures = job.routine.keeps_a_trail();
    let role = if let Part::Parent(_) = job.routine.part { Role::Reduce } else { Role::Work };
    let charge = Charge { pass, role, label: String::new(), may_spend: worker.is_some() };
    if let Task::Agent(task) = &task {
        // One for a worker has been masked, as it is to travel.
        let prompt = run.executor.here().map_or_else(|_| task.prompt.clone(), |here| here.mask(&task.prompt));
        if let Err(fault) = prompts::keep(&job.places.run(job.id), pass, &prompt) {
            run.note(&format!("its prompt is not kept: {fault}"));
        }
    }
    let mut report = run.perform(Work { step: WorkStep { pass, role, timeouts, measures, task } }, Some(charge)).await;
    run.count_time();
    let time_left = job.routine.looping.as_ref().and_then(|looping| policy::time_left(looping, &run.progress));
    if let Ok(WorkReport { end: WorkEnd::TimedOut(why), .. }) = &mut report
        && time_left == Some(Period::ZERO)
        && timeouts != job.routine.timeouts
    {
        "`max_time` cut it off".clone_into(why);
    }
    end_pass(run, pass, report, worker).await
}

/// Sees to the pass that the last daemon left. One on a worker has gone on meanwhile.
pub(super) async fn pick_up(run: &mut Session) -> Result<(), Leave> {
    let routine = &Arc::clone(&run.job.routine);
    let caught = run.executor.catch_up(&run.progress).await?;
    let Some(report) = caught else {
        if run.progress.passes.is_in_pass {
            let report = WorkReport::new(WorkEnd::Stopped(Stop::Shutdown));
            run.progress.record_pass(routine, &report);
        }
        return Ok(());
    };
    let is_asked = routine.uses_agent() && report.is_ok();
    let lined_up = if is_asked { agents::line_up(run, None).await.ok() } else { None };
    let worker = lined_up.map(|it| {
        let at_work = it.all.iter().find(|agent| Some(&agent.chosen.account) == run.progress.provider.at_work.as_ref());
        let agent = at_work.unwrap_or(&it.all[0]).clone();
        (it, agent)
    });
    end_pass(run, run.progress.passes.started + 1, report, worker).await
}

async fn end_pass(
    run: &mut Session,
    pass: u32,
    report: Result<WorkReport, Leave>,
    worker: Worker,
) -> Result<(), Leave> {
    let (job, identity) = (run.job.clone(), worker.as_ref().map(|(_, agent)| agent.chosen.identity.clone()));
    // It stays set if the pass is left at work on its worker.
    run.progress.passes.is_in_pass = matches!(report, Err(Leave::Waits(_)));
    // Its worker could not make it, or was lost. No further pass may hide that.
    let failure = if let Err(Leave::Failed(fault)) = &report { Some(fault.clone()) } else { None };
    let mut report = match report {
        Err(Leave::Failed(fault)) => WorkReport::new(WorkEnd::Failed(fault.to_string())),
        Err(Leave::Stopped(stop)) => WorkReport::new(WorkEnd::Stopped(stop)),
        report => report?,
    };
    if let WorkEnd::Stopped(stop) = &mut report.end {
        *stop = run.stop().unwrap_or(*stop);
    }
    // A worker's pass that nobody here has stopped may have been cut off for a limit that was lowered meanwhile.
    if matches!(report.end, WorkEnd::Stopped(_))
        && run.stop().is_none()
        && let Some(gauge) = budget::exceeded(&job.record(|job, db| job.gauges(db)).await?)
    {
        report.end = WorkEnd::OverBudget(Refusal::Spent(gauge));
    }
    // A fallback that fails before it has spent or said anything cannot start, and that says nothing of the task.
    if let WorkEnd::Failed(why) = &report.end
        && worker.as_ref().is_some_and(|(_, agent)| agent.is_fallback)
        && failure.is_none()
        && report.reply.is_empty()
        && job.record(move |job, db| db.spend_of(job.id, Some(pass))).await?.tokens.0 == 0
    {
        report.end = WorkEnd::Troubled(ProviderError::new(ProviderErrorKind::Unreachable, why));
    }
    let setback = worker.and_then(|(lined_up, agent)| Setback::after(run, &lined_up, &agent, &report.end));
    let tries_again = setback.as_ref().is_some_and(Setback::tries_again);
    // What it has done stays on record as its own, as the next pass may be another agent's.
    if let WorkEnd::Troubled(trouble) = &report.end
        && tries_again
        && job.record(move |job, db| db.spend_of(job.id, Some(pass))).await?.tokens.0 > 0
    {
        report.end = WorkEnd::HeldUp(trouble.clone());
    }
    let report = Arc::new(report);

    // The proxy leaves a remainder of a window, so it takes a call that does not fit to show that one is used up.
    if let WorkEnd::OverBudget(refusal @ Refusal::NoRoom(gauge, _)) = &report.end
        && gauge.limit.window != Window::Run
        && report.unbooked.is_empty()
        && run.commit(move |job, db| db.withdraw_pass(job.id, pass)).await?
    {
        run.progress.bar = Some(Bar::Budget(refusal.clone()));
        return Ok(());
    }
    // A pass that the provider turned away is no pass: the next has its number.
    let is_withdrawn = setback.is_some() && matches!(report.end, WorkEnd::Troubled(_));
    let (result, to_record) =
        ((!is_withdrawn).then(|| run.progress.record_pass(&job.routine, &report)), setback.clone());
    let stop = if let WorkEnd::Stopped(stop) = report.end { Err(stop) } else { Ok(()) };
    let (progress, dir) = (Arc::new(run.progress.clone()), run.dir().to_owned());
    let tasks = read_tasks(run).await;
    let checklist = job.routine.checklist().and_then(|file| run.executor.here().ok()?.read_checklist(file).ok());
    let checklist = Arc::new(checklist);
    let ended_at = clock::now();
    let record = move |job: &Job, db: Db<'_>| {
        job.book(db, pass, &report.unbooked)?;
        job.warn_of_denial(db, report.denied.as_ref())?;
        // An agent that was turned away at once leaves the conversation of the one before it alone.
        let mut identity = identity.iter().filter(|_| !(is_withdrawn && tries_again));
        identity.try_for_each(|identity| job.keep_conversation(db, identity, &dir, &report, &progress))?;
        tasks.iter().try_for_each(|tasks| db.note_tasks(job.id, tasks))?;
        if let Some((checklist, run)) = Option::as_ref(&checklist).zip(db.open_run(job.id)?) {
            job.ops(db, &run).take_in_after_pass(checklist)?;
        }
        db.recall_scout(job.id)?;
        to_record.iter().try_for_each(|setback| setback.record(job, db))?;
        let Some(result) = &result else { return db.withdraw_pass(job.id, pass) };
        let question = progress.dialogue.question.iter().map(|it| TimelineEvent::Question { text: it.text.clone() });
        question.into_iter().try_for_each(|question| db.tell(job.id, pass, question, ended_at))?;
        db.end_pass(job.id, pass, result, &report, ended_at).map(|()| false)
    };
    run.progress.passes.has_spent |= !run.commit(record).await?;
    if !tries_again {
        run.progress.forget_checks();
    }
    failure.map_or(Ok(()), Err)?;
    setback.map_or(Ok(stop?), Setback::go_on)
}
