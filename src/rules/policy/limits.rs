//! What ends a run whose goal does not hold, and what is done as such an end comes near.

use super::progress::{Bar, RunProgress};
use crate::model::agent::Context;
use crate::model::limit::{Gauge, Unit};
use crate::model::period::Period;
use crate::model::routine::{Loop, Routine};
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::story::{Symptom, Warning};
use crate::model::text::counted;
use crate::model::tokens::Spend;

/// In a row: of passes, of reviews, or of the planner's tries.
pub(super) const FAILURES: u32 = 3;
/// Passes in a row with no `<status>`, which show that the agent has lost sight of its instructions.
const DRIFT: u32 = 2;

pub(super) fn limit(routine: &Routine, progress: &RunProgress) -> Option<Ending> {
    let barred = progress.bar.as_ref().map(|bar| barred(bar, progress));
    let Some(last) = &progress.passes.last else { return barred };
    if let Some(blocked) = progress.blocked_ending() {
        return Some(blocked);
    }
    let as_last = || Some(Ending::new(last.outcome, &last.reason));
    let Some(looping) = routine.looping.as_ref().filter(|_| last.outcome != Outcome::OverBudget) else {
        return as_last();
    };
    if let Some(review) = progress.dialogue.review.as_ref().filter(|it| it.verdict.is_none()) {
        if progress.dialogue.failed_reviews >= FAILURES || progress.needs_owner() {
            return Some(Ending::new(Outcome::Failed, review.headline()));
        }
        if barred.is_some() {
            return barred;
        }
    }
    if progress.needs_owner() {
        return as_last();
    }
    let with_shortfall = |ending: Ending| {
        let unmet = progress.shortfall().map(|unmet| format!(", and {unmet}"));
        let failure = last.outcome.is_failure().then(|| format!("; the last pass: {}", last.reason));
        Ending {
            reason: format!("{}{}{}", ending.reason, unmet.unwrap_or_default(), failure.unwrap_or_default()),
            ..ending
        }
    };
    if let Some(ending) = out_of_time(looping, progress) {
        return Some(with_shortfall(ending));
    }
    if progress.passes.failed_in_a_row >= FAILURES {
        let outcome = if last.outcome.is_failure() { last.outcome } else { Outcome::Failed };
        return Some(Ending::new(outcome, format!("{FAILURES} passes in a row failed; the last: {}", last.reason)));
    }
    let out_of_passes = progress.max_passes(looping).filter(|max| progress.passes.counted >= *max);
    let out_of_passes =
        out_of_passes.map(|max| Ending::new(Outcome::Exhausted, format!("it reached max_passes = {max}")));
    let stalled = looping.stall_after.filter(|most| progress.passes.idle_in_a_row >= *most);
    let stalled = stalled.map(|idle| {
        Ending::new(Outcome::Stalled, format!("{} changed nothing", counted(idle, "pass", "passes in a row")))
    });
    out_of_passes.or(stalled).map(with_shortfall).or(barred)
}

pub(super) fn out_of_time(looping: &Loop, progress: &RunProgress) -> Option<Ending> {
    let max = looping.max_time.filter(|_| time_left(looping, progress) == Some(Period::ZERO))?;
    Some(Ending::new(Outcome::Exhausted, format!("it reached max_time = {max}")))
}

pub fn time_left(looping: &Loop, progress: &RunProgress) -> Option<Period> {
    looping.max_time.map(|max| Period::millis((max.as_millis() - progress.passes.worked_millis).max(0)))
}

pub(super) fn barred(bar: &Bar, progress: &RunProgress) -> Ending {
    match (bar, progress.passes.started > 0 || progress.passes.has_spent) {
        (Bar::Budget(refusal), false) => Ending::skipped(Skip::Budget, refusal.to_string()),
        (Bar::Budget(refusal), true) => Ending::new(Outcome::OverBudget, refusal.to_string()),
        (Bar::NothingLeft, false) => Ending::skipped(Skip::NothingDue, "what was due has left the checklist"),
        (Bar::NothingLeft, true) => Ending::new(Outcome::Exhausted, "the checklist has nothing left for another pass"),
        (Bar::NoEvents, _) => Ending::skipped(Skip::NothingDue, "its events no longer need any work"),
        (Bar::Broken(reason), _) => Ending::new(Outcome::Failed, reason),
    }
}

/// What is running out, if the next pass is likely the last. That is so when two more of the usual size would not fit.
pub fn running_out(looping: &Loop, progress: &RunProgress, gauges: &[Gauge], spent: &Spend) -> Option<&'static str> {
    let is_short =
        |left: u64, used: u64| used.checked_div(progress.passes.started.into()).is_some_and(|usual| left / 2 < usual);
    let budget_is_short = |gauge: &Gauge| match gauge.limit.unit {
        Unit::Tokens => is_short(gauge.left(), spent.tokens.0),
        Unit::Usd => is_short(gauge.left(), spent.usd.unwrap_or_default().0),
    };
    let time_is_short =
        |left: Period| is_short(left.as_millis().unsigned_abs(), progress.passes.worked_millis.unsigned_abs());
    let limits = [
        ("budget", gauges.iter().any(budget_is_short)),
        ("time", time_left(looping, progress).is_some_and(time_is_short)),
        (
            "number of passes",
            progress.max_passes(looping).is_some_and(|max| max > 1 && progress.passes.counted + 1 >= max),
        ),
    ];
    limits.into_iter().find_map(|(what, is_short)| is_short.then_some(what))
}

/// What suggests that an open loop has lost its way, after `silent` passes in a row with no `<status>`.
pub fn symptom(routine: &Routine, progress: &RunProgress, silent: u32) -> Option<Warning> {
    let stall_after = routine.looping.as_ref().filter(|_| routine.uses_agent())?.stall_after;
    let idle = progress.passes.idle_in_a_row;
    if stall_after.is_some_and(|most| idle >= (most - 1).clamp(1, DRIFT)) {
        let text = format!("{} changed nothing", counted(idle, "pass", "passes in a row"));
        return Some(Warning { kind: Symptom::Stall, text });
    }
    let text = format!("{silent} passes in a row gave no status line, so its agent may have lost its instructions");
    (silent >= DRIFT).then_some(Warning { kind: Symptom::Drift, text })
}

/// Whether the next pass takes up the conversation, after `silent` passes in a row with no `<status>`.
pub fn keeps_conversation(routine: &Routine, progress: &RunProgress, silent: u32) -> bool {
    // One pass before the stall would end the run, so that its last chance is a fresh one.
    let stall_after = routine.looping.as_ref().and_then(|looping| looping.stall_after);
    let stalls = stall_after.is_some_and(|most| progress.passes.idle_in_a_row >= (most - 1).max(1));
    match routine.context {
        Context::Fresh => false,
        Context::Continue => true,
        Context::Auto => silent < DRIFT && !stalls,
    }
}
