//! Waking a routine for its checklist's tasks.

use jiff::Timestamp;

use super::{Effect, Page, Tx, plan};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::period::Period;
use crate::model::run::{Cause, RunState, Stretch};
use crate::rules::checklist::Checklist;
use crate::rules::schedule::{Busy, tasks};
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
    match tasks::wake(&tx.db.tasks(&record.name)?, routine, &record.standing, now, tx.config.zone_of(routine)) {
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
