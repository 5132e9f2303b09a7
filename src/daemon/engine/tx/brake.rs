//! Pulling the brake, and releasing it.

use super::{Effect, Tx, control, plan};
use crate::daemon::command::Change;
use crate::model::fault::Result;
use crate::model::run::{Cause, RunState};
use crate::model::schedule_state::Phase;
use crate::rules::lifecycle::State;

/// It is for the engine to stop the runs at work. A routine that is damaged cannot keep it from being pulled.
pub(super) fn pull(tx: &mut Tx<'_>) -> Result<()> {
    let (records, open) = (tx.db.records()?, control::open_runs(tx)?);
    tx.db.set_brake(Some(tx.at.now))?;
    for record in records {
        let name = &record.name;
        tx.apart(name, None, |tx| match record.standing.phase {
            Phase::Active if !record.standing.is_braked => {
                tx.page_of(name)?.map_or(Ok(()), |page| plan::conclude(tx, page, Vec::new(), Change::Paused))
            }
            // What the brake catches stays with a pause that outlasts it.
            Phase::Paused if !record.standing.is_braked => tx.db.heed_pause(name),
            _ => Ok(()),
        })?;
    }
    for run in open {
        match run.state {
            _ if run.cause == Cause::Foreground => tx.db.ask_to_stop(run.id)?,
            State::Running => {}
            State::Queued { .. } => {
                plan::claim(tx, &run.routine)?;
                continue;
            }
            State::Waiting(_) | State::Ended(..) => continue,
        }
        tx.receipt.runs.push(run.id);
    }
    Ok(())
}

/// Releases the brake if it is on, which leaves alone what was paused for a reason of its own. Else resumes all.
pub(super) fn resume_all(tx: &mut Tx<'_>) -> Result<()> {
    let was_on = tx.db.is_braked()?;
    // One at a time and under the brake still, so that none is planned before the times that it missed are closed.
    for record in tx.db.records()? {
        let name = &record.name;
        tx.apart(name, None, |tx| match (record.standing.phase, tx.page_of(name)?) {
            (Phase::Paused, Some(page)) if was_on => plan::conclude(tx, page, Vec::new(), Change::Unchanged),
            (Phase::Paused, Some(_)) => control::resume(tx, name),
            (Phase::Active, Some(_)) if record.standing.is_braked => control::resume(tx, name),
            _ => Ok(()),
        })?;
    }
    tx.db.set_brake(None)?;
    tx.effects.push(Effect::Publish);
    let mut waiting: Vec<_> = tx.db.open_runs_in(RunState::Waiting)?.into_iter().map(|run| run.routine).collect();
    waiting.sort();
    waiting.dedup();
    waiting.iter().try_for_each(|name| plan::claim(tx, name))
}
