//! How a routine's standing changes: added, edited, paused, resumed, finished. A change that leaves due times behind
//! returns their fate.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::planner::{Fate, Situation};
use super::timetable::Timetable;
use crate::model::period::{Moment, Period};
use crate::model::routine::{Routine, Trigger};
use crate::model::run::{Ending, Pace, Skip};
use crate::model::schedule_state::{Phase, RoutineState, ScheduleState};
use crate::model::text::counted;

const LONGEST_BACKOFF: Period = Period::hours(1);
const USUAL_PACE: Period = Period::minutes(10);

pub fn fresh(routine: &Routine, now: Timestamp, zone: &TimeZone) -> ScheduleState {
    ScheduleState {
        phase: Phase::Active,
        is_braked: false,
        reason: None,
        anchor: now,
        cursor: None,
        expires_at: expiry(routine, now, zone),
        runs: 0,
        failures: 0,
        backoff_until: None,
    }
}

fn expiry(routine: &Routine, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    routine.expires.map(|moment| moment.resolve(now, routine.schedule.timezone.as_ref().unwrap_or(zone)))
}

/// Starts a finished routine over. A fixed moment that has had its fate does not get a second.
pub fn restart(old: &Routine, new: &Routine, standing: &mut ScheduleState, at: Situation<'_>) {
    let mut next = ScheduleState {
        anchor: new_anchor(standing, at.now),
        is_braked: standing.is_braked,
        ..fresh(new, at.now, at.zone)
    };
    if same_times(old, new)
        && matches!(new.schedule.trigger, Trigger::At(Moment::Exact(_) | Moment::Local(_) | Moment::Coming(_)))
    {
        next.cursor = standing.cursor;
    }
    *standing = next;
}

/// Later than every time that has a fate, even when the clock has gone back.
fn new_anchor(standing: &ScheduleState, now: Timestamp) -> Timestamp {
    standing.cursor.map_or(now, |cursor| now.max(Period::TICK.after(cursor)))
}

fn same_times(old: &Routine, new: &Routine) -> bool {
    let zoned = matches!(new.schedule.trigger, Trigger::Cron(_) | Trigger::At(Moment::Local(_) | Moment::Coming(_)));
    old.schedule.trigger == new.schedule.trigger && (!zoned || old.schedule.timezone == new.schedule.timezone)
}

/// Takes an edit of a routine that is active or paused. Only a change to its times moves the anchor.
pub fn revise(old: &Routine, new: &Routine, standing: &mut ScheduleState, at: Situation<'_>) -> Vec<Fate> {
    let mut fates = Vec::new();
    if !same_times(old, new) {
        fates = close_out(old, standing, "the schedule changed first", at);
        (standing.anchor, standing.cursor) = (new_anchor(standing, at.now), None);
    }
    if old.expires != new.expires {
        standing.expires_at = expiry(new, at.now, at.zone);
    }
    // The edit may be the cure, so it is tried at the next due time.
    standing.backoff_until = None;
    fates
}

/// Leaves the default zone in `at`, so that the new zone's earlier hours are not taken for missed times.
pub fn leave_zone(routine: &Routine, standing: &mut ScheduleState, at: Situation<'_>) -> Vec<Fate> {
    let follows = routine.schedule.timezone.is_none() && matches!(routine.schedule.trigger, Trigger::Cron(_));
    if !follows || standing.phase.state() == RoutineState::Finished {
        return Vec::new();
    }
    let fates = close_out(routine, standing, "the time zone changed first", at);
    standing.cursor = standing.cursor.max(Some(at.now));
    fates
}

pub fn pause(standing: &mut ScheduleState, reason: String) {
    (standing.phase, standing.reason) = (Phase::Paused, Some(reason));
}

/// Times that passed meanwhile are missed. A routine's only time is left for its `missed` rule.
pub fn resume(routine: &Routine, standing: &mut ScheduleState, at: Situation<'_>) -> Vec<Fate> {
    let reason = if standing.phase.has_lost_its_file() { "its file was gone" } else { "the routine was paused" };
    let fates =
        if routine.schedule.trigger.fires_once() { Vec::new() } else { close_out(routine, standing, reason, at) };
    *standing =
        ScheduleState { phase: Phase::Active, reason: None, failures: 0, backoff_until: None, ..standing.clone() };
    fates
}

pub fn finish(
    routine: &Routine,
    standing: &mut ScheduleState,
    phase: Phase,
    reason: String,
    at: Situation<'_>,
) -> Vec<Fate> {
    let fates = match standing.state() {
        RoutineState::Active => close_out(routine, standing, "the routine finished first", at),
        RoutineState::Paused => close_out(routine, standing, "the routine was paused", at),
        RoutineState::Finished => Vec::new(),
    };
    (standing.phase, standing.reason) = (phase, Some(reason));
    fates
}

/// Records every due time up to now that has no fate yet as missed.
fn close_out(routine: &Routine, standing: &mut ScheduleState, reason: &str, at: Situation<'_>) -> Vec<Fate> {
    let Some(times) = Timetable::new(routine, standing, at.zone).stretch(standing.cursor, at.now) else {
        return Vec::new();
    };
    standing.cursor = Some(times.last);
    vec![Fate::Skip { times, skip: Skip::Missed, reason: reason.to_owned() }]
}

/// Why `expires` or `max_runs` finishes the routine now.
pub fn spent(routine: &Routine, standing: &ScheduleState, now: Timestamp) -> Option<String> {
    if standing.expires_at.is_some_and(|end| end <= now) {
        return Some("it expired".to_owned());
    }
    let reached = routine.max_runs.filter(|max| standing.runs >= *max);
    reached.map(|max| format!("it reached max_runs, after {}", counted(max, "run", "runs")))
}

/// Takes in the end of a run. `worked` is whether the run got as far as a pass.
pub fn after_run(
    routine: &Routine,
    standing: &mut ScheduleState,
    ending: &Ending,
    worked: bool,
    at: Situation<'_>,
) -> Vec<Fate> {
    if standing.phase.state() == RoutineState::Finished {
        return Vec::new();
    }
    standing.runs = standing.runs.saturating_add(worked.into());
    if ending.finishes_routine {
        return finish(routine, standing, Phase::Finished, format!("`until` holds: {}", until_of(routine)), at);
    }
    match ending.pace.filter(|_| routine.schedule.trigger == Trigger::Auto) {
        Some(Pace::Never) => {
            return finish(routine, standing, Phase::Finished, "its agent asked for no further run".to_owned(), at);
        }
        // A time that has come and has no fate yet is not taken back.
        Some(Pace::After(delay)) if standing.cursor >= Some(standing.anchor) || standing.anchor > at.now => {
            pace(routine, standing, Some(delay), at.now);
        }
        _ => {}
    }
    if ending.outcome.is_success() {
        (standing.failures, standing.backoff_until) = (0, None);
    } else if ending.needs_owner {
        pause(standing, ending.reason.clone());
        // Its one run did nothing, so resuming gives it another.
        if routine.schedule.trigger == Trigger::Once {
            standing.anchor = new_anchor(standing, at.now);
        }
    } else if ending.outcome.is_failure() && !ending.is_blameless && routine.uses_agent() && !routine.runs_once() {
        standing.failures = standing.failures.saturating_add(1);
        standing.backoff_until = backoff(routine, standing, at);
        if routine.pause_after.is_some_and(|limit| standing.failures >= limit) {
            let count = counted(standing.failures, "run", "runs in a row");
            pause(standing, format!("{count} failed; the last: {}", ending.reason));
        }
    }
    Vec::new()
}

/// Sets the next due time of `every = "auto"`, whose anchor that is. With no `delay` asked for, failures lengthen it.
pub(super) fn pace(
    routine: &Routine,
    standing: &mut ScheduleState,
    delay: Option<Period>,
    now: Timestamp,
) -> Timestamp {
    let (shortest, longest) = routine.schedule.pace;
    let delay = delay.unwrap_or(USUAL_PACE.times(1 << standing.failures.saturating_sub(1).min(20)));
    standing.anchor = new_anchor(standing, delay.clamp(shortest, longest).after(now));
    standing.anchor
}

fn until_of(routine: &Routine) -> String {
    routine.until.iter().map(ToString::to_string).collect()
}

/// One failure costs nothing. Further ones sit out 1, 3, 7… due times, for an hour at most.
fn backoff(routine: &Routine, standing: &ScheduleState, at: Situation<'_>) -> Option<Timestamp> {
    let table = Timetable::new(routine, standing, at.zone);
    let next = table.due_after(Some(at.now))?;
    let gap = Period::between(next, table.due_after(Some(next))?);
    let sit_out = (1 << (standing.failures - 1).min(20)) - 1;
    (sit_out > 0).then(|| gap.times(sit_out).min(LONGEST_BACKOFF).after(at.now))
}
