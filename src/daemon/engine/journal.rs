//! What the daemon says in its log.

use tracing::{debug, info, warn};

use crate::daemon::command::{Change, Receipt};
use crate::model::id::RoutineName;
use crate::model::run::{Outcome, Run};
use crate::model::schedule_state::RoutineState;
use crate::model::text::one_line;
use crate::system::store::Closed;

pub fn changes(receipt: &Receipt) {
    for changed in receipt.routines.iter().filter(|changed| changed.change != Change::Unchanged) {
        let (routine, revision) = (changed.name.as_str(), changed.revision.0);
        info!(routine, revision, "{routine}: {}", changed.change);
    }
}

pub fn turned(name: &RoutineName, state: RoutineState, reason: &str) {
    let (routine, message) = (name.as_str(), format!("{name}: {state}: {}", one_line(reason, 300)));
    if state == RoutineState::Paused { warn!(routine, "{message}") } else { info!(routine, "{message}") }
}

pub fn ended(closed: Closed, row: &Run) {
    let (routine, run, tokens) = (row.routine.as_str(), row.id.0, row.usage.tokens.0);
    let outcome = row.outcome.map(<&str>::from);
    let spent = if tokens > 0 { format!(", {} tokens", row.usage.tokens) } else { String::new() };
    let message = format!("{routine} #{run} {}{spent}: {}", row.label(), one_line(row.gist(), 300));
    if closed.run != closed.row {
        // A skip like the last one is no news.
        debug!(routine, run, outcome, tokens, "{message}");
    } else if row.outcome.is_some_and(|outcome| outcome.is_failure() || outcome == Outcome::OverBudget) {
        warn!(routine, run, outcome, tokens, "{message}");
    } else {
        info!(routine, run, outcome, tokens, "{message}");
    }
}
