//! When a checklist's tasks are due. Each has one cursor, so one that is overdue runs once at most.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::planner::{ON_TIME, Situation, too_late};
use crate::model::period::Period;
use crate::model::routine::{Missed, Routine, Trigger};
use crate::model::schedule_state::ScheduleState;
use crate::model::task::{Cadence, TaskEnd, TaskState, Timing};

const FIRST_RETRY: Period = Period::minutes(5);
const LAST_RETRY: Period = Period::hours(1);

/// A task as the file now has it. A new one has never run, so an interval is due at once.
pub fn seen(known: Option<TaskState>, name: &str, timing: &Timing, now: Timestamp) -> TaskState {
    let (name, timing) = (name.to_owned(), timing.clone());
    match known {
        Some(task) if (&task.timing.cadence, &task.timing.zone) == (&timing.cadence, &timing.zone) => {
            TaskState { timing, in_file: true, ..task }
        }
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
    let zone = task.timing.zone_or(zone);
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
    let earliest = task.not_before.into_iter().fold(due.max(now), Timestamp::max);
    Some(task.timing.hours.opening(earliest, task.timing.zone_or(zone)))
}

pub fn is_due(task: &TaskState, is_beat: bool, now: Timestamp, zone: &TimeZone) -> bool {
    let with_beat =
        is_beat && task.timing.cadence == Cadence::Beat && task.timing.hours.is_open(now, task.timing.zone_or(zone));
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

/// Judges a task that has fallen due, once: by the routine's `missed` it is either taken up, and then waits for its run
/// however long that takes, or passed over. Returns the time that was passed over, and why.
pub fn take_up(
    task: &mut TaskState,
    routine: &Routine,
    standing: &ScheduleState,
    at: Situation<'_>,
) -> Option<(Timestamp, String)> {
    let (schedule, now) = (&routine.schedule, at.now);
    let due = due_at(task, at.zone).filter(|due| *due <= now && task.in_file && !task.forced)?;
    let may_miss = match task.timing.cadence {
        // An interval has no time of its own to be stale for.
        Cadence::Every(_) => schedule.missed == Missed::Skip && task.done.is_some(),
        _ => true,
    };
    if !may_miss || task.not_before.is_some_and(|mark| mark >= due && mark >= at.up_since) {
        return None;
    }
    let start_of = |due: Timestamp| {
        let earliest = task.not_before.into_iter().chain(standing.backoff_until).fold(due, Timestamp::max);
        schedule.active_hours.opening(task.timing.hours.opening(earliest, task.timing.zone_or(at.zone)), at.zone)
    };
    if start_of(due) > now {
        return None;
    }
    // The newest time counts, and the first that is recent enough stands for it.
    let reach = if schedule.missed == Missed::Skip {
        ON_TIME.before(now).max(at.up_since)
    } else {
        schedule.late_limit.before(now)
    };
    let recent = match &task.timing.cadence {
        Cadence::Cron(cron) => cron.next_after(Period::TICK.before(reach.max(due)), task.timing.zone_or(at.zone)),
        Cadence::Every(period) => Some(on_grid(*period, due, now)),
        Cadence::Beat | Cadence::At(_) => None,
    };
    let Some(why) = too_late(schedule, start_of(recent.filter(|it| *it <= now).unwrap_or(due)), at) else {
        task.not_before = Some(now);
        return None;
    };
    conclude(task, &TaskEnd { name: task.name.clone(), done: true, at: now }, routine, now, at.zone);
    Some((due, format!("\"{}\": {why}", task.name)))
}

/// The last time up to `now` on the grid that `due` is on.
fn on_grid(period: Period, due: Timestamp, now: Timestamp) -> Timestamp {
    period.times(Period::between(due, now).as_millis() / period.as_millis()).after(due)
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
        Cadence::Every(period) => on_grid(period, due, end.at),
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
