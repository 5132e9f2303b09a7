//! The steps of the planner and the reviewer. Each is a process with a conversation of its own, and no pass.

use std::sync::Arc;

use super::agents::{self, Agent, Agents, Setback};
use super::brief;
use super::executor::Charge;
use super::session::{Leave, Session};
use crate::model::agent::{Access, AgentChoice};
use crate::model::routine::{Loop, Reviewer, Routine};
use crate::model::step::{AgentTask, Role, Task, WorkEnd, WorkReport, WorkStep};
use crate::model::story::{Review, TimelineEvent};
use crate::rules::policy::prompt::{self, Exhibits};
use crate::rules::policy::tags;
use crate::work::exec::steps::{ReadOwn, Work};

/// How much of the builder's conversation `fork` shows.
const MAX_CONVERSATION: u64 = 48 * 1024;

/// The agent's final message, or why it has none.
async fn consult(
    run: &mut Session,
    role: Role,
    agent: Option<&AgentChoice>,
    prompt: String,
) -> Result<Result<String, String>, Leave> {
    let report = loop {
        let lined_up = agents::line_up(run, agent).await?;
        let agent = match agents::admit(run, &lined_up).await? {
            (_, Some(refusal)) => return Ok(Err(run.progress.bar_by(refusal))),
            (agent, None) => agent,
        };
        match ask(run, role, &lined_up, agent, prompt.clone()).await? {
            (_, Some(setback)) => setback.go_on()?,
            (report, None) => break report,
        }
    };
    let (provider, has_passes) = (&mut run.progress.provider, run.progress.passes.started > 0);
    let trouble = if let WorkEnd::Troubled(trouble) = &report.end { Some(trouble.kind) } else { None };
    (provider.waits, provider.trouble) = (0, trouble.or(provider.trouble.filter(|_| has_passes)));
    Ok(match report.end {
        WorkEnd::Stopped(stop) => return Err(stop.into()),
        WorkEnd::Exited => Ok(report.reply),
        WorkEnd::OverBudget(refusal) => Err(run.progress.bar_by(refusal)),
        end => Err(end.to_string()),
    })
}

async fn ask(
    run: &mut Session,
    role: Role,
    lined_up: &Agents,
    agent: Agent,
    prompt: String,
) -> Result<(WorkReport, Option<Setback>), Leave> {
    let (job, pass, profile) = (run.job.clone(), run.progress.passes.started, agent.wanted.clone());
    let access = if role == Role::Plan { job.routine.access.max(Access::Edit) } else { Access::Read };
    let task =
        Task::Agent(Box::new(AgentTask { profile, access, prompt, resume: None, is_kept: false, listens_after: None }));
    let step = WorkStep { pass, role, timeouts: job.routine.timeouts, measures: role == Role::Review, task };
    // An answer has a question, and a review none.
    let label = run.progress.dialogue.question.as_ref().map(|it| it.text.clone()).unwrap_or_default();
    let report = run.perform(Work { step }, Some(Charge { pass, role, label, may_spend: true })).await?;
    let setback = Setback::after(run, lined_up, &agent, &report.end);
    let (unbooked, denied, to_record) = (report.unbooked.clone(), report.denied.clone(), setback.clone());
    run.progress.record_denial(denied.as_ref());
    job.record(move |job, db| {
        job.book(db, pass, &unbooked)?;
        job.warn_of_denial(db, denied.as_ref())?;
        db.recall_scout(job.id)?;
        to_record.iter().try_for_each(|setback| setback.record(job, db))?;
        if role == Role::Review { db.note_metering(job.id, &agent.chosen.metering) } else { Ok(()) }
    })
    .await?;

    if let Some(changes) = report.changes.as_ref().filter(|changes| !changes.is_nothing()) {
        run.progress.recap.remarks.push(format!("the reviewer was not to write, but {changes}"));
        run.progress.doubt_checks();
    }
    run.progress.passes.has_spent = true;
    Ok((report, setback))
}

pub(super) async fn plan(run: &mut Session) -> Result<(), Leave> {
    let routine = &Arc::clone(&run.job.routine);
    let Some(planner) = routine.looping.as_ref().and_then(|looping| looping.plan.as_ref()) else { return Ok(()) };
    let text = brief::text(run).await?.unwrap_or_default();
    let prompt = prompt::for_planner(&text, routine, &planner.spec, &run.progress);
    let reply = consult(run, Role::Plan, planner.agent.as_ref(), prompt).await?;
    let written = has_spec(run, &planner.spec).await?.then(|| run.dir().join(&planner.spec).display().to_string());
    let planned = run.progress.record_plan(reply.as_deref().map_err(String::clone), written);
    let asked = run.progress.dialogue.question.as_ref().map(|it| TimelineEvent::Question { text: it.in_context() });
    run.tell(planned.or(asked)).await?;
    Ok(())
}

pub(super) async fn has_spec(run: &mut Session, spec: &str) -> Result<bool, Leave> {
    Ok(run.step(ReadOwn { file: spec.to_owned() }).await?.is_some_and(|text| !text.trim().is_empty()))
}

/// With the work in its owner's words.
async fn exhibits(run: &mut Session, reviewer: &Reviewer) -> Result<(String, Exhibits), Leave> {
    let mut spec = None;
    if let Some(file) = &reviewer.spec {
        // One that the builder has deleted is for `protect` to report.
        spec = Some((file.clone(), run.step(ReadOwn { file: file.clone() }).await?.unwrap_or_default()));
    }
    let exhibits = Exhibits {
        spec,
        conversation: reviewer.fork.then(|| run.executor.transcript().tail(MAX_CONVERSATION)),
        base: run.job.record(|job, db| db.worktree(job.id)).await?.map(|tree| tree.base),
    };
    Ok((brief::text(run).await?.unwrap_or_default(), exhibits))
}

pub(super) async fn review(run: &mut Session) -> Result<(), Leave> {
    let routine = Arc::clone(&run.job.routine);
    let Some((looping, reviewer)) = reviewer(&routine) else { return Ok(()) };
    let (text, exhibits) = exhibits(run, reviewer).await?;
    let prompt = prompt::for_reviewer(&text, looping, &run.progress, &exhibits);
    let reply = consult(run, Role::Review, reviewer.agent.as_ref(), prompt).await?;
    let has_failed = reply.is_err();
    let review = reply.map_or_else(Review::without_verdict, |reply| tags::review(&reply));
    run.note(&review.headline());
    run.progress.record_review(review.clone(), has_failed);
    run.tell([TimelineEvent::Review(review)]).await?;
    Ok(())
}

pub(super) async fn answer(run: &mut Session) -> Result<(), Leave> {
    let routine = Arc::clone(&run.job.routine);
    let Some(((_, reviewer), question)) = reviewer(&routine).zip(run.progress.dialogue.question.clone()) else {
        return Ok(());
    };
    let (text, exhibits) = exhibits(run, reviewer).await?;
    let prompt = prompt::for_answer(&text, &question.text, &run.progress, &exhibits);
    let reply = consult(run, Role::Review, reviewer.agent.as_ref(), prompt).await?;
    // What went wrong for the reviewer is no reason to fail a run that a person can still answer.
    run.progress.provider.trouble = None;
    let answered = run.progress.record_answer(reply.ok().and_then(|reply| tags::answer(&reply)));
    run.tell(answered).await?;
    Ok(())
}

fn reviewer(routine: &Routine) -> Option<(&Loop, &Reviewer)> {
    routine.looping.as_ref().and_then(|looping| Some((looping, looping.review.as_ref()?)))
}
