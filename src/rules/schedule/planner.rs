//! Gives each due time its one fate.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::phases;
use super::timetable::Timetable;
use crate::model::id::RunId;
use crate::model::period::Period;
use crate::model::routine::{Missed, Overlap, Routine, Schedule, Trigger};
use crate::model::run::{Skip, Stretch};
use crate::model::schedule_state::{Phase, RoutineState, ScheduleState};

/// A running daemon that is this late was asleep; less is only a busy machine.
pub(super) const ON_TIME: Period = Period::seconds(30);
const OUTSIDE_HOURS: &str = "outside the active hours";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Run { due: Timestamp },
    Skip { times: Stretch, skip: Skip, reason: String },
}

#[derive(Debug, Clone, Copy)]
pub struct Situation<'a> {
    pub now: Timestamp,
    /// When this daemon started. What fell due earlier was missed, however recently.
    pub up_since: Timestamp,
    pub zone: &'a TimeZone,
}

/// The routine's runs that have not ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Busy {
    pub running: bool,
    pub queued: bool,
    pub waiting: bool,
    /// When to look again at those that wait for an agent.
    pub parked: Option<Timestamp>,
    /// One of them that waits for its owner.
    pub asking: Option<RunId>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    pub fates: Vec<Fate>,
    /// When to plan again, if nothing else happens first.
    pub wake: Option<Timestamp>,
}

/// Moves the cursor over every time that gets a fate, and finishes a routine that has nothing left.
pub fn plan(routine: &Routine, standing: &mut ScheduleState, busy: Busy, at: Situation<'_>) -> Plan {
    if standing.phase.state() == RoutineState::Finished {
        return Plan::default();
    }
    if let Some(reason) = phases::spent(routine, standing, at.now) {
        return Plan { fates: phases::finish(routine, standing, Phase::Finished, reason, at), wake: None };
    }
    if !standing.is_active() {
        return Plan { fates: Vec::new(), wake: standing.expires_at };
    }

    let table = Timetable::new(routine, standing, at.zone);
    let mut fates = Vec::new();
    if let Some(ripe) = table.ripe_stretch(standing.cursor, at.now) {
        if let Some(older) = table.stretch(standing.cursor, Period::TICK.before(ripe.last)) {
            fates.push(overtaken(&table, older));
            standing.cursor = Some(older.last);
        }
        if let Some(fate) = newest(&table, ripe.last, standing, busy, at) {
            fates.push(fate);
            standing.cursor = Some(ripe.last);
        }
    }

    let mut pending = table.due_after(standing.cursor);
    let idle = busy == Busy::default() && !fates.iter().any(|fate| matches!(fate, Fate::Run { .. }));
    if pending.is_none() && idle && routine.runs_once() {
        let reason = if fates.is_empty() { "its one run is over" } else { "its one time was skipped" };
        phases::finish(routine, standing, Phase::Finished, reason.to_owned(), at);
        return Plan { fates, wake: None };
    }
    if pending.is_none() && idle && routine.schedule.trigger == Trigger::Auto {
        pending = Some(phases::pace(routine, standing, None, at.now));
    }
    let (next, opening) = match pending {
        // It is ripe and has no fate, so it waits for the opening, unless the next one takes its place first.
        Some(held) if table.ripe_at(held) <= at.now => (table.due_after(Some(held)), Some(table.opening(at.now))),
        next => (next, None),
    };
    let wake = [next.map(|due| table.ripe_at(due)), opening, standing.expires_at].into_iter().flatten().min();
    Plan { fates, wake }
}

/// The fate of times that a newer one has replaced.
fn overtaken(table: &Timetable<'_>, times: Stretch) -> Fate {
    let (skip, reason) = if table.opening(table.ripe_at(times.first)) > table.ripe_at(times.last) {
        (Skip::InactiveHours, OUTSIDE_HOURS)
    } else {
        (Skip::Missed, "loopd was down or asleep, or could not record a run")
    };
    Fate::Skip { times, skip, reason: reason.to_owned() }
}

/// The fate of the newest ripe time, or `None` while it waits for the active hours.
fn newest(
    table: &Timetable<'_>,
    due: Timestamp,
    standing: &ScheduleState,
    busy: Busy,
    at: Situation<'_>,
) -> Option<Fate> {
    let schedule = &table.routine.schedule;
    let skip = |skip, reason: &str| Some(Fate::Skip { times: Stretch::single(due), skip, reason: reason.to_owned() });
    let ripe = table.ripe_at(due);
    let start = if schedule.trigger.waits_for_opening() { table.opening(ripe) } else { ripe };
    if let Some(reason) = too_late(schedule, start, at) {
        return skip(Skip::Missed, &reason);
    }
    match at_start(table.routine, at) {
        Start::Now => {}
        Start::At(_) => return None,
        Start::Never(reason) => return skip(Skip::InactiveHours, reason),
    }
    // A routine with one time has no later chance, so that time waits its turn.
    if schedule.trigger.fires_once() {
        return Some(Fate::Run { due });
    }
    if standing.backoff_until.is_some_and(|until| at.now < until) {
        return skip(Skip::Backoff, &format!("backing off after {} failed runs in a row", standing.failures));
    }
    match schedule.overlap {
        // Else they would pile up, and all start at the reset.
        _ if busy.parked.is_some() => skip(Skip::Backoff, "an earlier run was waiting for its provider or its quota"),
        _ if let Some(run) = busy.asking => skip(Skip::Overlap, &held_by_question(run)),
        _ if busy.queued => skip(Skip::Overlap, "an earlier run was still waiting its turn"),
        Overlap::Skip if busy.running => skip(Skip::Overlap, "an earlier run was still going"),
        Overlap::Skip | Overlap::Queue => Some(Fate::Run { due }),
    }
}

/// Each further run would ask again, at a price.
pub fn held_by_question(run: RunId) -> String {
    format!("run {run} was still waiting for your answer")
}

/// Why a run that should have started at `start` no longer will.
pub fn too_late(schedule: &Schedule, start: Timestamp, at: Situation<'_>) -> Option<String> {
    let late = Period::between(start, at.now);
    match schedule.missed {
        _ if start >= at.up_since && late <= ON_TIME => None,
        Missed::Skip => Some("it was missed, and missed = \"skip\"".to_owned()),
        Missed::Once => (late > schedule.late_limit)
            .then(|| format!("it was missed by {}, over the late_limit of {}", late.rounded(), schedule.late_limit)),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Now,
    At(Timestamp),
    Never(&'static str),
}

/// Whether the active hours let a scheduled run start. Asked again when its turn really comes.
pub fn at_start(routine: &Routine, at: Situation<'_>) -> Start {
    let schedule = &routine.schedule;
    match schedule.active_hours.opening(at.now, schedule.timezone.as_ref().unwrap_or(at.zone)) {
        opening if opening == at.now => Start::Now,
        opening if schedule.trigger.waits_for_opening() => Start::At(opening),
        _ => Start::Never(OUTSIDE_HOURS),
    }
}

/// When the routine will next start a run, as far as can be told now.
pub fn next_start(routine: &Routine, standing: &ScheduleState, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let table = Timetable::new(routine, standing, zone);
    let cursor = standing.cursor.max(standing.backoff_until.map(|until| Period::TICK.before(until)));
    let start = table.starts(cursor).next().filter(|_| standing.is_active())?;
    let held = start < now && routine.schedule.trigger.waits_for_opening() && !table.is_open(now);
    Some(if held { table.opening(now) } else { start })
}
