//! Starting, stopping, pausing, resuming and removing.

use super::{Effect, Page, Tx, events, plan, settle};
use crate::daemon::command::{Change, Changed, Runs};
use crate::daemon::ops;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::remedy::Remedy;
use crate::model::run::{Cause, Ending, Outcome, Run, RunState, Stretch};
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::step::Stop;
use crate::model::story::{Extension, Word};
use crate::rules::lifecycle::{OpenRun, State};
use crate::rules::policy;
use crate::rules::schedule::phases;
use crate::system::store::{NewRun, conversation_key};

/// Queues a run. One that is queued or parked already is taken instead, so that asking twice does not run twice.
pub(super) fn start(tx: &mut Tx<'_>, name: &RoutineName, all_tasks: bool) -> Result<()> {
    let mut page = tx.named(name)?;
    refuse_if_braked(&page)?;
    if all_tasks {
        tx.db.force_tasks(name)?;
    }
    let is_unstarted = |run: &OpenRun| matches!(run.state, State::Queued { keeps_place: false, .. });
    let queued =
        tx.db.open_runs_of(name)?.into_iter().find(|run| {
            !run.is_owned() && run.parent.is_none() && (is_unstarted(run) || run.state.parked_on().is_some())
        });
    let times = Stretch::single(tx.at.now);
    let id = match queued {
        Some(run) if run.state.parked_on().is_some() => run.id,
        Some(run) => tx.db.mark_manual(run.id).map(|()| run.id)?,
        None => {
            let run = NewRun { routine: name, revision: page.record.revision, cause: Cause::Manual, times };
            let id = tx.db.queue_run(&run, tx.at.now)?;
            tx.db.set_pull_of(id, events::pull_for_start(tx, name)?.as_ref()).map(|()| id)?
        }
    };
    tx.receipt.runs.push(id);
    plan::replan(tx, &mut page, Vec::new())
}

/// Drops the routine's conversation. An open run goes on, a loop that stalled is reopened, and else a run starts.
pub(super) fn refresh(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    if !tx.named(name)?.routine.uses_agent() {
        let message = format!("`{name}` is a script, and has no context");
        return Err(Fault::refused(message).remedy(Remedy::StopAndStart { routine: name.clone() }));
    }
    tx.db.forget_conversation(&conversation_key(name, None))?;
    let open = tx.db.open_runs_of(name)?;
    if let Some(run) = open.iter().find(|run| run.cause == Cause::Foreground) {
        let message = format!("run {} belongs to `loopctl run`", run.id);
        return Err(Fault::refused(message).fix("stop it, and run it again"));
    }
    let last = tx.db.last_telling(name)?.map(|id| tx.db.run(id)).transpose()?;
    let has_stalled = |run: &Run| run.outcome == Some(Outcome::Stalled) && run.items.is_none();
    match last.filter(|run| has_stalled(run) && run.trigger != Cause::Foreground) {
        _ if !open.is_empty() => open.iter().try_for_each(|run| {
            tx.receipt.runs.push(run.id);
            tx.db.forget_conversation(&conversation_key(name, run.parent.map(|_| run.id)))
        }),
        Some(run) => reopen(tx, run.id, Extension::default()),
        None => start(tx, name, false),
    }
}

pub(super) fn stop(tx: &mut Tx<'_>, runs: &Runs) -> Result<()> {
    let mut open = match runs {
        Runs::One(id) => {
            let run = tx.db.run(*id)?;
            let of_routine = tx.db.open_runs_of(&run.routine)?.into_iter();
            of_routine.filter(|it| it.id == run.id || it.parent == Some(run.id)).collect()
        }
        Runs::Of(name) => match tx.db.open_runs_of(name)? {
            none if none.is_empty() => tx.db.named(name).map(|_| none)?,
            open => open,
        },
        Runs::All => open_runs(tx)?,
    };
    // A parent before its children, or the end of each would start the next.
    open.sort_by_key(|run| run.id);
    for run in open {
        tx.receipt.runs.push(run.id);
        match run.is_owned() {
            true => tx.db.ask_to_stop(run.id)?,
            false => tx.apart(&run.routine, Some(run.id), |tx| {
                // The end of an earlier one may have been its end too.
                let Some(run) = tx.db.open_run(run.id)? else { return Ok(()) };
                // Or its events would queue another at once.
                if let Some(page) = tx.page_of(&run.routine)?.filter(|_| run.cause == Cause::Event && !run.worked) {
                    tx.ops(&page.routine).take_events(&run)?;
                }
                settle::finish_run(tx, &run, &policy::stopped(Stop::Asked))
            })?,
        }
    }
    Ok(())
}

pub(super) fn hear(tx: &mut Tx<'_>, id: RunId, word: Word) -> Result<()> {
    let cancels = word == Word::Reject(None);
    let run = ops::hear(tx.db, id, word, tx.at.now)?;
    tx.receipt.runs.push(id);
    if run.is_owned() {
        return Ok(());
    }
    if cancels {
        return settle::finish_run(tx, &run, &Ending::new(Outcome::Cancelled, "its owner rejected it"));
    }
    plan::claim(tx, &run.routine)
}

pub(super) fn reopen(tx: &mut Tx<'_>, id: RunId, extension: Extension) -> Result<()> {
    let run = tx.db.run(id)?;
    if run.trigger == Cause::Foreground {
        let message = format!("run {id} was made by `loopctl run`");
        return Err(Fault::refused(message).fix("continue it with `loopctl continue`"));
    }
    let mut page = tx.named(&run.routine)?;
    refuse_if_braked(&page)?;
    tx.ops(&tx.revision_for(&page, Some(run.revision)).0).reopen(run.id, extension)?;
    // Its end was counted toward `max_runs`, and will be again.
    page.record.standing.runs = page.record.standing.runs.saturating_sub(run.parent.is_none().into());
    tx.receipt.runs.push(run.id);
    plan::replan(tx, &mut page, Vec::new())
}

fn refuse_if_braked(page: &Page) -> Result<()> {
    let routine = page.record.name.clone();
    if page.record.standing.is_braked {
        return Err(Fault::refused(format!("`{routine}` is held by `pause --all`")).remedy(Remedy::Resume { routine }));
    }
    Ok(())
}

pub(super) fn open_runs(tx: &Tx<'_>) -> Result<Vec<OpenRun>> {
    let states = [RunState::Running, RunState::Queued, RunState::Waiting];
    Ok(states.into_iter().map(|state| tx.db.open_runs_in(state)).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn pause(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    let mut page = tx.named(name)?;
    let standing = &mut page.record.standing;
    let fans_out = page.routine.each.is_some() && !tx.db.open_runs_of(name)?.is_empty();
    if !(standing.phase == Phase::Active || fans_out && standing.phase == Phase::Finished) {
        fans_out.then(|| tx.db.heed_pause(name)).transpose()?;
        return plan::conclude(tx, page, Vec::new(), Change::Unchanged);
    }
    // A pause takes back what `resume NAME` gave.
    standing.is_braked = tx.db.put_under_brake(name)?;
    if fans_out || standing.is_braked {
        tx.db.heed_pause(name)?;
    }
    phases::pause(standing, "by `loopctl pause`".to_owned());
    plan::conclude(tx, page, Vec::new(), Change::Paused)
}

/// Frees it from the brake, and ends a wait for its provider, for all the runs that share that. A finished routine
/// starts over, unless one of those was what held up a run of it.
pub(super) fn resume(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    let was_held = try_agents_again(tx, name)?;
    let mut page = tx.named(name)?;
    let (routine, standing) = (&page.routine, &mut page.record.standing);
    let was_braked = std::mem::take(&mut standing.is_braked);
    tx.db.free_from_brake(name)?;
    let can_continue = tx.db.last_ended(name)?.map(|id| tx.db.has_progress(id)).transpose()? == Some(true);
    let has_work = was_braked && (can_continue || !tx.db.open_runs_of(name)?.is_empty());
    let (left, change) = match standing.phase {
        Phase::Paused => (phases::resume(routine, standing, tx.at), Change::Resumed),
        Phase::Active if was_braked => (phases::resume(routine, standing, tx.at), Change::Resumed),
        Phase::Active | Phase::Finished if was_held => (Vec::new(), Change::Resumed),
        Phase::Active => (Vec::new(), Change::Unchanged),
        _ if has_work => (Vec::new(), Change::Resumed),
        Phase::Finished => {
            phases::restart(routine, routine, standing, tx.at);
            (Vec::new(), Change::Restarted)
        }
        Phase::Orphaned | Phase::Shelved | Phase::Removed => {
            let message = format!("`{name}` is finished: {}", standing.reason.as_deref().unwrap_or_default());
            return Err(Fault::refused(message).fix("put the file back, and run `loopctl reload`"));
        }
    };
    plan::conclude(tx, page, left, change)
}

/// Returns whether any of its runs waited for them. Only a `resume` that has nothing else to end casts doubt on a quota.
fn try_agents_again(tx: &mut Tx<'_>, name: &RoutineName) -> Result<bool> {
    let standing = tx.db.named(name)?.standing;
    let parked: Vec<_> = tx.db.open_runs_of(name)?.into_iter().filter(|run| run.state.parked_on().is_some()).collect();
    for run in &parked {
        tx.db.lineup(run.id)?.iter().flat_map(|it| &it.callers).try_for_each(|it| tx.db.lift_hold(&it.account))?;
        if !standing.is_braked && standing.phase != Phase::Paused {
            ops::lineup::doubt_figures(tx.db, run.id, tx.at.now)?;
        }
    }
    if !parked.is_empty() {
        tx.db.forget_lineups(name)?;
        plan::claim_parked(tx, Some(name))?;
    }
    Ok(!parked.is_empty())
}

/// It works on a routine that is damaged too, so that it can be added anew.
pub(super) fn remove(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    match tx.attempt(|tx| retire(tx, name)) {
        Err(fault) if fault.kind == FaultKind::Failed && !fault.may_pass => {
            tx.db.write_off_runs(name, "its routine was damaged, and was removed", tx.at.now)?;
            tx.db.delete_record(name)?;
            let (state, change) = (RoutineState::Finished, Change::Removed);
            let (revision, reason) = (tx.db.newest_revision(name)?.unwrap_or(Revision(1)), Some(fault.to_string()));
            tx.receipt.routines.push(Changed { name: name.clone(), change, revision, state, reason, next_at: None });
            tx.effects.push(Effect::Wake(name.clone(), None));
        }
        other => other?,
    }
    tx.db.forget_baseline(name)?;
    tx.db.forget_tasks(name)?;
    tx.db.forget_conversation(name.as_str())?;
    tx.db.undone_items(name, &[]).map(drop)
}

fn retire(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    let mut page = tx.named(name)?;
    let reason = "it was removed".to_owned();
    let left = phases::finish(&page.routine, &mut page.record.standing, Phase::Removed, reason, tx.at);
    let is_at_work = |run: &&OpenRun| run.state == State::Running && run.cause != Cause::Foreground;
    for run in tx.db.open_runs_of(name)?.iter().filter(is_at_work) {
        tx.db.ask_to_stop(run.id)?;
        tx.receipt.runs.push(run.id);
    }
    plan::conclude(tx, page, left, Change::Removed)
}
