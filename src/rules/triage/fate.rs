//! What becomes of an event when its run ends.

use jiff::Timestamp;

use crate::model::event::{Event, EventState};
use crate::model::period::Period;
use crate::model::run::{Ending, Outcome, Skip};

/// So that a run which itself brings the daemon down is not started for ever.
pub const MAX_INTERRUPTIONS: u32 = 10;
/// For what is no fault of the event's, and costs nothing to try.
const LATER: Period = Period::minutes(10);

/// `is_braked` tells the brake from a person's `stop`.
pub fn conclude(event: &mut Event, ending: &Ending, retries: u32, is_braked: bool, now: Timestamp) {
    let (state, delay) = match ending.outcome {
        outcome if outcome.is_success() => (EventState::Handled, Period::ZERO),
        Outcome::Skipped if ending.skip == Some(Skip::Budget) => (EventState::Waiting, LATER),
        Outcome::Skipped => (EventState::Skipped, Period::ZERO),
        Outcome::Cancelled if is_braked => (EventState::Waiting, Period::ZERO),
        Outcome::Cancelled => (EventState::Cancelled, Period::ZERO),
        Outcome::Interrupted => {
            event.interruptions += 1;
            (
                if event.interruptions < MAX_INTERRUPTIONS { EventState::Waiting } else { EventState::Failed },
                Period::ZERO,
            )
        }
        _ if ending.needs_owner || ending.is_blameless => (EventState::Waiting, LATER),
        _ => return fail(event, &ending.reason, retries, now),
    };
    let reason = (state != EventState::Handled).then(|| ending.reason.clone());
    (event.state, event.not_before, event.reason) = (state, delay.after(now), reason);
}

/// Retries come after 5, 20, 80… seconds, and at least hourly.
pub fn fail(event: &mut Event, why: &str, retries: u32, now: Timestamp) {
    let delay = Period::seconds(5).times(1 << (2 * event.failures.min(10))).min(Period::hours(1));
    event.failures += 1;
    event.state = if event.failures > retries { EventState::Failed } else { EventState::Waiting };
    (event.not_before, event.reason) = (delay.after(now), Some(why.to_owned()));
}
