//! What a run does about its events: takes them, writes them out for its commands, and fetches and pushes their branch.

use jiff::Timestamp;
use serde::Serialize;

use super::Job;
use super::session::{Leave, Session};
use crate::model::event::{EventId, EventState, MAX_TOLD, MAX_TOLD_BYTES, Told};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::pull::Push;
use crate::model::run::Cause;
use crate::model::text::clipped;
use crate::rules::harmless;
use crate::rules::policy::{Bar, RunProgress};
use crate::system::git;
use crate::system::store::Db;
use crate::work::exec::steps::WriteEvents;

/// An entry of `LOOPD_EVENT_FILE`, but for its `data`.
#[derive(Serialize)]
struct Entry<'a> {
    id: EventId,
    kind: &'a str,
    source: &'a str,
    at: Timestamp,
    attempt: u32,
    summary: &'a str,
}

/// Gives a run that has no history yet its events, or its item and what woke its parent.
pub(super) fn first_progress(job: &Job, db: Db<'_>) -> Result<RunProgress> {
    let run = db.open_run(job.id)?;
    if let Some((parent, item)) = run.as_ref().and_then(|run| run.parent.zip(run.item.clone())) {
        let (of_parent, mut progress) = (db.progress(parent)?.unwrap_or_default(), RunProgress::default());
        (progress.woken, progress.checks.when) = (of_parent.woken, of_parent.checks.when);
        (progress.woken.duty, progress.fan.child_of) = (None, Some((parent, item)));
        return Ok(progress);
    }
    let Some(run) = run.filter(|run| matches!(run.cause, Cause::Event | Cause::Manual)) else {
        return Ok(RunProgress::default());
    };
    let ops = job.ops(db, &run);
    let (events, duty) = (ops.take_events(&run)?, run.pull.as_ref().map(|pull| ops.duty(pull)).transpose()?);
    let share = MAX_TOLD_BYTES / if run.pull.is_some() { 1 } else { events.len().clamp(1, MAX_TOLD) };
    let mut progress = RunProgress::default();
    progress.woken.untold = events.len().saturating_sub(MAX_TOLD);
    if (events.is_empty() && run.cause == Cause::Event) || duty == Some(None) {
        progress.bar = Some(Bar::NoEvents);
    }
    for event in events.into_iter().take(MAX_TOLD) {
        event.detail.issue().iter().try_for_each(|issue| db.set_issue_of(run.id, issue))?;
        let text = format!("{}\n{}", event.summary, db.event_text(event.id)?);
        progress.woken.events.push(Told { id: event.id, text: clipped(text.trim_end(), share), detail: event.detail });
    }
    progress.woken.duty = duty.flatten();
    Ok(progress)
}

/// `None` if it has no events, as a run that has been continued no longer does.
fn event_file(db: Db<'_>, run: RunId) -> Result<Option<String>> {
    let events: Vec<_> = db.events_of(run)?.into_iter().filter(|event| event.state == EventState::Taken).collect();
    // In one piece of the right size, as an event may be a large one.
    let mut file = String::with_capacity(events.iter().map(|event| event.size as usize + 1024).sum());
    for event in &events {
        let ((kind, source), attempt) = (event.source.parts(), event.failures + event.interruptions + 1);
        let entry = Entry { id: event.id, kind, source, at: event.at, attempt, summary: &event.summary };
        let entry = serde_json::to_string(&entry).map_err(|error| Fault::failed(error.to_string()))?;
        file.extend([if file.is_empty() { "[\n" } else { ",\n" }, entry.trim_end_matches('}'), ",\"data\":"]);
        let before = file.len();
        db.append_event_data(event.id, &mut file)?;
        file.push_str(if file.len() == before { "null}" } else { "}" });
    }
    Ok((!events.is_empty()).then(|| file + "\n]\n"))
}

pub(super) async fn write_events(run: &mut Session) -> Result<(), Leave> {
    if run.job.routine.on.is_empty() {
        return Ok(());
    }
    // A child on a worker cannot share its parent's file.
    let parent = run.progress.fan.child_of.as_ref().filter(|_| run.job.routine.pool.is_some());
    let owner = parent.map_or(run.job.id, |(parent, _)| *parent);
    let json = if run.progress.woken.events.is_empty() {
        None
    } else {
        run.job.store.read(move |db| event_file(db, owner)).await?
    };
    run.step(WriteEvents { json, has_none: run.progress.woken.events.is_empty() }).await?;
    if run.progress.passes.started == 0 {
        run.progress.woken.events.iter().for_each(|event| {
            run.executor.transcript().note(&format!(
                "event {}: {}",
                event.id,
                event.text.lines().next().unwrap_or_default()
            ))
        });
    }
    Ok(())
}

pub(super) async fn fetch(run: &mut Session) -> Result<(), Leave> {
    let Some(duty) = &run.progress.woken.duty else { return Ok(()) };
    let fetched = run.executor.here()?.fetch(duty).await??;
    run.progress.record_fetch(fetched);
    Ok(())
}

pub(super) async fn push(run: &mut Session) -> Result<(), Leave> {
    let push = match try_push(run).await {
        Err(Leave::Failed(fault)) => Push::Failed(fault.to_string()),
        push => push?,
    };
    run.progress.woken.duty.iter_mut().for_each(|duty| duty.push = Some(push.clone()));
    run.tell(None).await?;
    Ok(())
}

async fn try_push(run: &mut Session) -> Result<Push, Leave> {
    let (job, duty) = (run.job.clone(), run.progress.woken.duty.clone());
    let tree = job.record(|job, db| db.worktree(job.id)).await?;
    let Some(((fetched, duty), tree)) = duty.and_then(|duty| Some((duty.fetched.clone()?, duty))).zip(tree) else {
        return Ok(Push::NothingChanged);
    };
    let (name, base, claims_a_fix) = (duty.pull.name.clone(), fetched.base, run.progress.claims_a_fix());
    let workspace = run.executor.here()?;
    let is_for_issue = job.routine.tracker(None).is_some();
    let offer = workspace.git().on(tree.clone(), move |git, tree| {
        let mut offer = git::offer(git, tree, &base)?;
        if is_for_issue {
            offer.commit = git::publish::reworded(git, &offer.commit, [&base, &tree.base], harmless::plain)?;
        }
        Ok(offer)
    });
    let offer = offer.await?;
    Ok(match offer.objection {
        None if offer.commit == tree.base => Push::NothingChanged,
        _ if !claims_a_fix => Push::Withheld,
        Some(why) => Push::Failed(why),
        None if workspace.holds_secret(&offer.added) => Push::Failed("its commits hold one of your secrets".to_owned()),
        None if !duty.may.push => Push::NotAllowed(workspace.how_to_push(&duty, &offer.commit).await?),
        None if job.record(move |job, db| db.pull(&job.routine.name, &name)).await?.is_none() => {
            Push::Failed("the pull request is closed".to_owned())
        }
        None => workspace.push(&duty, &tree.base, &offer.commit).await?.map(|()| Push::Done(offer.commit))?,
    })
}
