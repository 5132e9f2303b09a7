//! Taking in the ends of runs, including those whose owner died.

use super::{Effect, Tx, events, plan, steer};
use crate::daemon::ops::{Conclusion, Ops};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::model::run::{Cause, Ending, Outcome, RunState, Skip};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::step::Stop;
use crate::rules::lifecycle::{Event, OpenRun, State};
use crate::rules::policy;
use crate::rules::schedule::{phases, too_late};

/// A conclusion that can never be recorded fails its run. If that cannot be recorded either, its routine is damaged.
pub fn settle(tx: &mut Tx<'_>, id: RunId, conclusion: &Conclusion) -> Result<()> {
    let fault = match tx.attempt(|tx| take_in(tx, id, conclusion)) {
        Err(fault) if !fault.may_pass => fault,
        other => return other,
    };
    let failure = Ending::new(Outcome::Failed, format!("how it went could not be recorded: {fault}")).into();
    tx.db.routine_of(id)?.map_or(Ok(()), |name| tx.apart(&name, Some(id), |tx| take_in(tx, id, &failure)))
}

fn take_in(tx: &mut Tx<'_>, id: RunId, conclusion: &Conclusion) -> Result<()> {
    let Some(run) = tx.db.open_run(id)? else { return Ok(()) };
    match conclusion {
        Conclusion::Ended(ending) => finish_run(tx, &run, ending).and_then(|()| steer::after_end(tx, &run, ending)),
        _ if tx.db.is_asked_to_stop(id)? && !run.is_away => finish_run(tx, &run, &policy::stopped(Stop::Asked)),
        Conclusion::Waits(progress, left_off) => {
            // With a revision that no longer reads, there is nothing to go on with.
            let Some(mut page) = tx.page_of(&run.routine)? else {
                return finish_run(tx, &run, &Ending::abandoned(run.cause));
            };
            left_off.record(tx.ops(&page.routine), id, progress)?;
            plan::replan(tx, &mut page, Vec::new())
        }
    }
}

pub(super) fn finish_run(tx: &mut Tx<'_>, run: &OpenRun, ending: &Ending) -> Result<()> {
    let page = tx.page_of(&run.routine)?;
    end(tx, page.as_ref().map(|page| &*page.routine), run, ending)?;
    let Some(mut page) = page else { return Ok(()) };
    let mut left = Vec::new();
    if run.cause == Cause::Parent && ending.needs_owner && page.record.standing.phase == Phase::Active {
        phases::pause(&mut page.record.standing, ending.reason.clone());
        tx.db.heed_pause(&run.routine)?;
        plan::tell_new_state(tx, &page, RoutineState::Active)?;
    } else if !matches!(run.cause, Cause::Foreground | Cause::Parent) {
        // An `until` that has been edited since, or moved to another folder, is for the next run to try.
        let is_current = || {
            let (own, newest) = (tx.revision_for(&page, Some(run.revision)).0, &page.routine);
            (&own.until, &own.dir, &own.env) == (&newest.until, &newest.dir, &newest.env)
        };
        let ending = Ending { finishes_routine: ending.finishes_routine && is_current(), ..ending.clone() };
        let state = page.record.standing.phase.state();
        left = phases::after_run(&page.routine, &mut page.record.standing, &ending, run.worked, tx.at);
        plan::tell_new_state(tx, &page, state)?;
    }
    plan::replan(tx, &mut page, left)
}

/// With no `routine` to go by, there are no tasks to settle and nobody to tell.
pub(super) fn end(tx: &mut Tx<'_>, routine: Option<&Routine>, run: &OpenRun, ending: &Ending) -> Result<()> {
    let (closed, row) = match routine {
        Some(routine) => Ops { sends: run.cause != Cause::Foreground, ..tx.ops(routine) }.close(run, ending)?,
        None => {
            tx.db.give_back_events(run.id)?;
            tx.db.end_run(run, ending, tx.at.now).and_then(|closed| Ok((closed, tx.db.run(closed.row)?)))?
        }
    };
    if !matches!(run.cause, Cause::Foreground | Cause::Parent) {
        events::tell_followers(tx, &row)?;
    }
    tx.effects.extend([Effect::Unqueue(run.id), Effect::Ended(closed, Box::new(row))]);
    Ok(())
}

/// Sees to each run whose owner `is_dead`, and returns the other running ones that are not `own`.
pub fn recover(tx: &mut Tx<'_>, own: impl Fn(RunId) -> bool, is_dead: impl Fn(RunId) -> bool) -> Result<Vec<OpenRun>> {
    let others = tx.db.owned_runs()?.into_iter().filter(|run| !own(run.id));
    let (dead, alive): (Vec<_>, Vec<_>) = others.partition(|run| is_dead(run.id));
    let is_over = |run: &&OpenRun| run.cause != Cause::Foreground && !run.loops;
    tx.dying = alive.iter().chain(&dead).filter(is_over).map(|run| run.id).collect();
    for run in dead {
        tx.apart(&run.routine, Some(run.id), |tx| {
            let event = match run.goes_on_after_restart() {
                false => return finish_run(tx, &run, &Ending::abandoned(run.cause)),
                true if run.is_away => Event::Leave,
                true if tx.db.is_asked_to_stop(run.id)? => return finish_run(tx, &run, &policy::stopped(Stop::Asked)),
                true => Event::Orphan,
            };
            tx.db.advance(run.id, &event, None, tx.at.now).and_then(|_| plan::claim(tx, &run.routine))
        })?;
    }
    Ok(alive.into_iter().filter(|run| run.state == State::Running).collect())
}

/// Takes over the last daemon's queue. A due time in it never started, so it counts as missed.
pub fn adopt_queue(tx: &mut Tx<'_>) -> Result<()> {
    for run in tx.db.open_runs_in(RunState::Queued)?.into_iter().filter(|run| !run.is_owned()) {
        tx.apart(&run.routine, Some(run.id), |tx| {
            let Some(page) = tx.page_of(&run.routine)? else { return Ok(()) };
            // Its routine may have been planned already, for a run that was recovered.
            tx.effects.push(Effect::Wake(run.routine.clone(), Some(tx.at.now)));
            let has_a_time = run.is_mere_due_time() && run.due_at < tx.at.up_since;
            match too_late(&page.routine.schedule, run.due_at, tx.at).filter(|_| has_a_time) {
                Some(reason) => end(tx, Some(&page.routine), &run, &Ending::skipped(Skip::Missed, reason)),
                None => tx.db.advance(run.id, &Event::Adopt, None, tx.at.now).map(drop),
            }
        })?;
    }
    Ok(())
}
