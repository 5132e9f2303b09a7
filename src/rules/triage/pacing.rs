//! When waiting events may start a run, and which of them it takes.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::event::{Event, MAX_TOLD, MAX_TOLD_BYTES, Pacing};
use crate::model::period::Period;
use crate::model::routine::Routine;

const HOUR: Period = Period::hours(1);
const MAX_BATCH_BYTES: u64 = 32 << 20;

/// When a trigger whose runs began at `starts`, oldest first, may start the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Opening {
    pub at: Timestamp,
    /// It is the flood guard that holds it back.
    pub is_flooded: bool,
}

pub fn opening(pacing: &Pacing, starts: &[Timestamp], now: Timestamp) -> Opening {
    // A start in the future was before the clock went back, and holds up nothing.
    let starts = &starts[..starts.partition_point(|start| *start <= now)];
    let after_gap = starts.last().map(|last| pacing.min_gap.after(*last));
    let oldest = pacing.max_per_hour.and_then(|most| starts.len().checked_sub(most as usize));
    let after_flood = oldest.map(|index| HOUR.after(starts[index])).filter(|end| *end > now);
    Opening { at: after_gap.max(after_flood).map_or(now, |at| at.max(now)), is_flooded: after_flood.is_some() }
}

/// Adds a start, and forgets those that no longer matter.
pub fn note_start(pacing: &Pacing, starts: &mut Vec<Timestamp>, now: Timestamp) {
    starts.retain(|start| *start <= now && HOUR.after(*start) > now && pacing.max_per_hour.is_some());
    starts.push(now);
}

/// Those of `waiting` that one run takes, oldest first. One that waits for a retry is taken early only `by_hand`.
pub fn batch(routine: &Routine, mut waiting: Vec<Event>, by_hand: bool, now: Timestamp) -> Vec<Event> {
    let (mut counts, mut bytes, mut total) = (HashMap::new(), 0, 0);
    let mut has_issue = false;
    waiting.retain(|event| {
        let Some(subscription) = routine.subscription(&event.source) else { return false };
        // An issue has a run to itself.
        let is_issue = event.detail.issue().is_some();
        if total > 0 && (is_issue || has_issue) {
            return false;
        }
        // Each event of a pull request needs an answer, so each must be in the prompt, whole.
        let (most, most_bytes) = if event.pull_request.is_some() {
            (MAX_TOLD, MAX_TOLD_BYTES as u64)
        } else {
            (usize::MAX, MAX_BATCH_BYTES)
        };
        let count = counts.entry(event.source.clone()).or_insert(0);
        let fits =
            *count < subscription.pacing.batch && total < most && (total == 0 || bytes + event.size <= most_bytes);
        let is_taken = fits && (by_hand || event.failures == 0 || event.not_before <= now);
        if is_taken {
            has_issue = is_issue;
            (*count, total, bytes) = (*count + 1, total + 1, bytes + event.size);
        }
        is_taken
    });
    waiting
}
