//! Waking a routine for its events, and passing the end of a run on to the routines that follow it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Effect, Page, Tx, plan};
use crate::daemon::command::{Change, Retry};
use crate::model::event::{Event, EventState, Source, SourceId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::notice::{Alert, Kind};
use crate::model::period::Period;
use crate::model::pull::PullRef;
use crate::model::remedy::Remedy;
use crate::model::routine::Routine;
use crate::model::run::{Cause, Run, Stretch};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::rules::schedule::phases;
use crate::rules::triage::{chain, pacing};
use crate::system::store::{NewRun, SourceRow};

/// Queues a run if events wait and may start one. Returns when to look next.
pub(super) fn plan_events(tx: &mut Tx<'_>, page: &Page) -> Result<Option<Timestamp>> {
    let (record, routine, now) = (&page.record, &page.routine, tx.at.now);
    let (name, phase) = (&record.name, record.standing.phase);
    let is_changed = page.stored.as_ref().is_none_or(|it| {
        (it.revision, it.standing.phase, it.standing.is_braked) != (record.revision, phase, record.standing.is_braked)
    });
    if !is_changed && routine.on.is_empty() {
        return Ok(None);
    }
    if is_changed {
        let wanted = routine.on.iter().filter(|_| phase != Phase::Removed).map(|it| it.source.id());
        tx.db.set_sources(name, &wanted.collect::<Vec<_>>(), now)?;
        // The edit or the resume may be the cure.
        tx.db.hasten_events(name, now)?;
    }
    let is_active = record.standing.is_active();
    // A run that is at work in a paused routine still stops with its label, and still has its outcome told.
    let has_issues =
        || Ok::<_, Fault>(routine.tracker(None).is_some() && tx.db.live_issues(name)?.iter().any(|it| !it.is_settled));
    let may_ask = phase != Phase::Removed && !record.standing.is_braked;
    let polls = is_active || (phase == Phase::Finished && tx.db.has_acts_due(name)?) || (may_ask && has_issues()?);
    if page.stored.is_some() || !routine.on.is_empty() {
        tx.effects.push(Effect::Listen(Arc::clone(routine), record.revision, record.standing.state(), polls));
    }
    let open: Vec<_> = tx.db.open_runs_of(name)?.into_iter().filter(|run| run.cause != Cause::Foreground).collect();
    let is_idle = is_active && open.iter().all(|run| run.state.awaits().is_some() || run.waits_for_pull_requests());
    let is_full = tx.ops(routine).room_for_proposals(&open)? == Some(0);
    if !is_idle && phase.state() != RoutineState::Finished && !is_changed {
        return Ok(None);
    }
    let mut earliest: Option<(Timestamp, Option<PullRef>)> = None;
    for queue in tx.db.queues(name)? {
        let known = routine.subscription(&queue.source).filter(|_| phase.state() != RoutineState::Finished);
        let Some((subscription, row)) = known.zip(tx.db.source(name, &queue.source)?) else {
            cancel_events(tx, page, tx.db.waiting_events(name, &queue.source, queue.pull.as_ref())?)?;
            continue;
        };
        // Two runs on one branch would undo each other.
        if !is_idle || open.iter().any(|run| run.pull.is_some() && run.pull == queue.pull) {
            continue;
        }
        if is_full && queue.pull.is_none() {
            continue;
        }
        let opening = pacing::opening(&subscription.pacing, &row.starts, now);
        if opening.is_flooded {
            warn_of_flood(tx, routine, row, queue.count)?;
        }
        let at = opening.at.max(queue.ready_at).max(record.standing.backoff_until.unwrap_or(now));
        let at = routine.schedule.active_hours.opening(at, tx.config.zone_of(routine));
        if earliest.as_ref().is_none_or(|(other, _)| at < *other) {
            earliest = Some((at, queue.pull));
        }
    }
    match earliest {
        Some((at, pull)) if at <= now => {
            let run =
                NewRun { routine: name, revision: record.revision, cause: Cause::Event, times: Stretch::single(now) };
            tx.db.set_pull_of(tx.db.queue_run(&run, now)?, pull.as_ref())?;
            plan::align_runs(tx, page).map(|_| None)
        }
        later => Ok(later.map(|(at, _)| at)),
    }
}

fn cancel_events(tx: &Tx<'_>, page: &Page, mut events: Vec<Event>) -> Result<()> {
    let standing = &page.record.standing;
    let why = standing.reason.as_ref().filter(|_| standing.phase.state() == RoutineState::Finished);
    let why = why.map_or("their trigger was removed".to_owned(), |why| format!("the routine finished: {why}"));
    for event in &mut events {
        (event.state, event.reason) = (EventState::Cancelled, Some(why.clone()));
        event.key.take_if(|_| event.pull_request.is_some() && page.routine.subscription(&event.source).is_none());
        tx.db.save_event(event)?;
    }
    if standing.phase == Phase::Removed { Ok(()) } else { tx.ops(&page.routine).report_unhandled(&events, None) }
}

fn warn_of_flood(tx: &Tx<'_>, routine: &Routine, row: SourceRow, waiting: u64) -> Result<()> {
    if row.warned_at.is_some_and(|at| routine.notify.repeat_after.max(Period::hours(1)).after(at) > tx.at.now) {
        return Ok(());
    }
    let text = format!(
        "`{}` has started {} runs in an hour, which is its max_per_hour. Its events ({waiting} now) wait.",
        row.source,
        row.starts.len(),
    );
    tx.ops(routine).raise(Alert::new(Kind::Warning, &text))?;
    tx.db.save_source(&routine.name, &SourceRow { warned_at: Some(tx.at.now), ..row })
}

/// The pull request that a run started by hand is for: the one whose events wait, else the only one.
pub(super) fn pull_for_start(tx: &Tx<'_>, name: &RoutineName) -> Result<Option<PullRef>> {
    if let Some(queue) = tx.db.queues(name)?.into_iter().min_by_key(|queue| queue.ready_at) {
        return Ok(queue.pull);
    }
    let watched: Vec<_> = tx.db.pulls(name)?.into_iter().filter(|it| it.source != SourceId::babysit()).collect();
    Ok(<[_; 1]>::try_from(watched).ok().map(|[only]| only.name))
}

pub(super) fn tell_followers(tx: &mut Tx<'_>, run: &Run) -> Result<()> {
    let source = SourceId::after(&run.routine);
    for name in tx.db.listeners_of(&source)? {
        tx.apart(&name, None, |tx| {
            let page = tx.page_of(&name)?.filter(|it| it.record.standing.phase.state() != RoutineState::Finished);
            let followed = page.as_ref().and_then(|it| Some(&it.routine.subscription(&source)?.source));
            let Some(Source::After(chain)) = followed else { return Ok(()) };
            let mut last = tx.db.memory(&name, &source)?.flatten();
            if let Some(arrival) = chain::follow(chain, &mut last, run) {
                tx.db.add_event(&name, &source, &arrival, tx.at.now)?;
                tx.effects.push(Effect::Wake(name.clone(), Some(tx.at.now)));
            }
            tx.db.save_memory(&name, &source, &last)
        })?;
    }
    Ok(())
}

pub(super) fn refuse_cycle(tx: &Tx<'_>, routine: &Routine, origin: &str) -> Result<()> {
    let leaders_of = |name: &RoutineName| {
        let sources = tx.db.sources(name)?;
        let followed = sources.iter().map(|row| row.source.parts()).filter(|(kind, _)| *kind == "after");
        Ok(followed.filter_map(|(_, leader)| leader.parse().ok()).collect())
    };
    let Some(circle) = chain::cycle(&routine.name, routine.leaders().cloned().collect(), leaders_of)? else {
        return Ok(());
    };
    let circle = circle.iter().map(RoutineName::as_str).collect::<Vec<_>>().join(" after ");
    Err(Fault::bad_input(format!("{origin}: `after` would make a cycle: {circle}"))
        .fix("remove one of those triggers; to repeat work until a check holds, use [loop]"))
}

/// Queues events again that got no run, or none that succeeded.
pub(super) fn retry(tx: &mut Tx<'_>, which: &Retry) -> Result<()> {
    let is_lost = |event: &Event| matches!(event.state, EventState::Failed | EventState::Cancelled);
    let events = match which {
        Retry::One(id) => vec![tx.db.event(*id)?],
        Retry::Of(name) => {
            tx.db.events(Some(&tx.db.named(name)?.name), u32::MAX)?.into_iter().filter(is_lost).collect()
        }
    };
    let Some(name) = events.first().map(|event| event.routine.clone()) else { return Ok(()) };
    let mut page = tx.page(tx.db.named(&name)?)?;
    let refuse = |why: String, remedy| Err(Fault::refused(why).remedy(remedy));
    if page.record.standing.phase.state() == RoutineState::Finished {
        return refuse(format!("`{name}` is finished"), Remedy::Resume { routine: name });
    }
    for event in events {
        let is_closed = event.pull_request.as_ref().map(|pull| tx.db.pull(&name, pull)).transpose()? == Some(None);
        let obstacle = match page.routine.subscription(&event.source) {
            _ if !is_lost(&event) && event.state != EventState::Skipped => Some(format!("it is {}", event.state)),
            None => Some("its routine no longer has that trigger".to_owned()),
            Some(_) if tx.ops(&page.routine).is_withdrawn(&event)? => {
                Some("its issue does not ask for it; set the label anew".to_owned())
            }
            Some(_) => is_closed.then(|| "its pull request is closed".to_owned()),
        };
        match (obstacle, which) {
            (Some(why), Retry::One(id)) => {
                let remedy =
                    if event.detail.issue().is_some() { Remedy::SeeEvents } else { Remedy::Start { routine: name } };
                return refuse(format!("event {id} cannot be retried: {why}"), remedy);
            }
            (Some(_), Retry::Of(_)) => continue,
            (None, _) => tx.receipt.events.push(event.id),
        }
        let (state, not_before) = (EventState::Waiting, tx.at.now);
        tx.db.save_event(&Event { state, not_before, failures: 0, interruptions: 0, reason: None, ..event })?;
    }
    plan::replan(tx, &mut page, Vec::new())
}

pub(super) fn finish(tx: &mut Tx<'_>, name: &RoutineName, reason: String) -> Result<()> {
    let Some(mut page) = tx.page_of(name)?.filter(|page| page.record.standing.phase == Phase::Active) else {
        return Ok(());
    };
    let left = phases::finish(&page.routine, &mut page.record.standing, Phase::Finished, reason, tx.at);
    plan::conclude(tx, page, left, Change::Finished)
}
