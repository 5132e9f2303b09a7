//! Waking a routine for its checklist's tasks.

use jiff::Timestamp;

use super::{Effect, Page, Tx, plan, settle};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::period::Period;
use crate::model::run::{Cause, Ending, RunState, Skip, Stretch};
use crate::model::task::TaskState;
use crate::rules::checklist::Checklist;
use crate::rules::schedule::{Busy, Situation, tasks};
use crate::system::store::NewRun;

/// The end of a foreground run is not announced, so a task that waits for one looks again after this.
const LOOK_AGAIN: Period = Period::seconds(10);

/// Queues a run if a task is due and no other run will see to it. Returns when to look next.
pub(super) fn plan_tasks(tx: &mut Tx<'_>, page: &Page, busy: Busy) -> Result<Option<Timestamp>> {
    let (record, routine, now) = (&page.record, &page.routine, tx.at.now);
    let watched = routine.checklist().filter(|_| record.standing.is_active());
    tx.effects.push(Effect::Watch(record.name.clone(), watched.map(ToOwned::to_owned)));
    if watched.is_none() {
        return Ok(None);
    }
    let states = take_up(tx, page)?;
    match tasks::wake(&states, routine, &record.standing, now, tx.config.zone_of(routine)) {
        Some(wake) if wake > now => Ok(Some(wake)),
        Some(_) if busy != Busy::default() => Ok(Some(LOOK_AGAIN.after(now))),
        Some(_) => {
            let times = Stretch::single(now);
            tx.db.queue_run(
                &NewRun { routine: &record.name, revision: record.revision, cause: Cause::Task, times },
                now,
            )?;
            plan::align_runs(tx, page).map(|_| None)
        }
        None => Ok(None),
    }
}

/// Records the tasks' times that were missed, and returns the tasks as they then are.
fn take_up(tx: &mut Tx<'_>, page: &Page) -> Result<Vec<TaskState>> {
    let (record, routine) = (&page.record, &page.routine);
    let mut states = tx.db.tasks(&record.name)?;
    for task in states.iter_mut().filter(|_| !routine.schedule.trigger.fires_once()) {
        let (before, at) = (task.clone(), Situation { zone: tx.config.zone_of(routine), ..tx.at });
        let missed = tasks::take_up(task, routine, &record.standing, at);
        if *task != before {
            tx.db.save_task(&record.name, task)?;
        }
        if let Some((due, reason)) = missed {
            let times = Stretch::single(due);
            let run = NewRun { routine: &record.name, revision: record.revision, cause: Cause::Task, times };
            let (id, ending) = (tx.db.queue_run(&run, tx.at.now)?, Ending::skipped(Skip::Missed, reason));
            tx.db.open_run(id)?.iter().try_for_each(|run| settle::end(tx, Some(routine), run, &ending))?;
        }
    }
    Ok(states)
}

/// Takes in an edit. While a run is open it does nothing but name that run, which reads the file itself.
pub(super) fn take_in(tx: &mut Tx<'_>, name: &RoutineName, checklist: &Checklist) -> Result<()> {
    let open = tx.db.open_runs_of(name)?.into_iter().filter(|run| run.state.kind() != RunState::Waiting);
    tx.receipt.runs.extend(open.map(|run| run.id));
    let Some(mut page) = tx.page_of(name)?.filter(|_| tx.receipt.runs.is_empty()) else { return Ok(()) };
    if page.record.standing.is_active() && page.routine.checklist().is_some() {
        tx.ops(&page.routine).take_in(checklist, tx.at.now)?;
    }
    plan::replan(tx, &mut page, Vec::new())
}
