//! When a checklist's tasks are due. Each has one cursor: a task that is overdue runs once, however long for.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::period::Period;
use crate::model::routine::{Routine, Trigger};
use crate::model::schedule_state::ScheduleState;
use crate::model::task::{Cadence, TaskEnd, TaskState, Timing};

const FIRST_RETRY: Period = Period::minutes(5);
const LAST_RETRY: Period = Period::hours(1);

/// A task as the file now has it. A new one has never run, so an interval is due at once.
pub fn seen(known: Option<TaskState>, name: &str, timing: &Timing, now: Timestamp) -> TaskState {
    let (name, timing) = (name.to_owned(), timing.clone());
    match known {
        Some(task) if task.timing.cadence == timing.cadence => TaskState { timing, in_file: true, ..task },
        Some(task) => TaskState { timing, in_file: true, since: now, not_before: None, ..task },
        None => TaskState {
            name,
            timing,
            in_file: true,
            since: now,
            done: None,
            failures: 0,
            not_before: None,
            forced: false,
        },
    }
}

/// When its cadence makes it due.
fn due_at(task: &TaskState, zone: &TimeZone) -> Option<Timestamp> {
    match &task.timing.cadence {
        Cadence::Beat => None,
        Cadence::Every(period) => Some(task.done.map_or(task.since, |done| period.after(done))),
        Cadence::Cron(cron) => {
            cron.next_after(task.done.into_iter().fold(Period::TICK.before(task.since), Timestamp::max), zone)
        }
        Cadence::At(moment) => Some(moment.resolve(task.since, zone)).filter(|at| Some(*at) > task.done),
    }
}

/// When it can next run, from `now` on. `None` for a task that only goes along with a beat, or is over.
pub fn next_at(task: &TaskState, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let due = due_at(task, zone).filter(|_| task.in_file)?;
    Some(task.timing.hours.opening(task.not_before.into_iter().fold(due.max(now), Timestamp::max), zone))
}

pub fn is_due(task: &TaskState, is_beat: bool, now: Timestamp, zone: &TimeZone) -> bool {
    let with_beat = is_beat && task.timing.cadence == Cadence::Beat && task.timing.hours.is_open(now, zone);
    task.in_file && (task.forced || with_beat || next_at(task, now, zone) == Some(now))
}

/// When a task next wakes the routine. One that runs only once takes all its tasks then.
pub fn wake(
    tasks: &[TaskState],
    routine: &Routine,
    standing: &ScheduleState,
    now: Timestamp,
    zone: &TimeZone,
) -> Option<Timestamp> {
    let from = standing.backoff_until.map_or(now, |until| until.max(now));
    let first = tasks.iter().filter_map(|task| next_at(task, from, zone)).min()?;
    let wakes = standing.is_active() && !routine.schedule.trigger.fires_once();
    wakes.then(|| routine.schedule.active_hours.opening(first, zone))
}

/// Takes in what a run made of a task.
pub fn conclude(task: &mut TaskState, end: &TaskEnd, routine: &Routine, now: Timestamp, zone: &TimeZone) {
    task.forced = false;
    if !end.done {
        task.failures = task.failures.saturating_add(1);
        let backoff = beat(routine).min(FIRST_RETRY).times(1 << (task.failures - 1).min(20)).min(LAST_RETRY);
        return put_off(task, backoff, now);
    }
    (task.failures, task.not_before) = (0, None);
    // One that was run early by hand keeps its time.
    let Some(due) = due_at(task, zone).filter(|due| *due <= end.at) else { return };
    task.done = Some(match task.timing.cadence {
        // On its grid, so that it does not drift, and tasks that began together stay together.
        Cadence::Every(period) => {
            period.times(Period::between(due, end.at).as_millis() / period.as_millis()).after(due)
        }
        _ => end.at,
    });
}

/// Leaves a due task for a beat later: its run never got to it, or the agent itself wrote it. Without this it would
/// wake the routine again at once, for ever.
pub fn defer(task: &mut TaskState, routine: &Routine, now: Timestamp) {
    task.forced = false;
    put_off(task, beat(routine), now);
}

fn put_off(task: &mut TaskState, delay: Period, now: Timestamp) {
    let delay = if let Cadence::Every(period) = task.timing.cadence { delay.min(period) } else { delay };
    task.not_before = Some(delay.after(now));
}

fn beat(routine: &Routine) -> Period {
    let usual = Period::minutes(30);
    if let Trigger::Every(period) = routine.schedule.trigger { period.min(usual) } else { usual }
}
