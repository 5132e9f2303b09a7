//! How a fan-out ends, and what its `reduce` is told.

use crate::model::fan::{Child, Tally};
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::text::{counted, one_line, some_of};

/// Among successes, the one with the least proof is the worst.
const WORST_FIRST: [Outcome; 12] = {
    use Outcome::*;
    [Failed, TimedOut, OverBudget, Stalled, Exhausted, Interrupted, Cancelled, Ok, Claimed, Reviewed, Verified, Quiet]
};

/// A fan-out whose children have all ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gathered {
    pub children: Vec<Child>,
    /// Each child's item, outcome, branch and reply, cut to fit a prompt.
    pub reports: Vec<String>,
}

pub fn worst(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
    let rank = |outcome: &Outcome| WORST_FIRST.iter().position(|it| it == outcome);
    outcomes.into_iter().min_by_key(rank).unwrap_or(Outcome::Quiet)
}

fn outcome_of(child: &Child) -> Outcome {
    match (child.outcome, child.skip) {
        (_, Some(Skip::Done)) => Outcome::Quiet,
        (_, Some(Skip::Budget)) => Outcome::OverBudget,
        (Some(outcome), None) => outcome,
        _ => Outcome::Interrupted,
    }
}

impl Gathered {
    pub(super) fn ending(&self) -> Ending {
        let Tally { total, failed, stopped, .. } = Tally::of(&self.children);
        let failed = failed + stopped;
        let named = |child: &Child| format!("{} ({})", one_line(&child.item, 40), outcome_of(child));
        let named: Vec<_> = self.children.iter().filter(|child| !child.went_well()).take(3).map(named).collect();
        let reason = match failed {
            0 => format!("{} went well", counted(total, "item", "items")),
            _ => format!(
                "{failed} of {} did not go well: {}{}",
                counted(total, "item", "items"),
                named.join(", "),
                if failed > 3 { ", …" } else { "" }
            ),
        };
        let claimed = self.children.iter().filter(|child| child.outcome == Some(Outcome::Claimed));
        let reason = match claimed.map(|child| one_line(&child.item, 40)).collect::<Vec<_>>() {
            none if none.is_empty() => reason,
            claimed => format!("{reason}; only claimed, and not proved: {}", some_of(&claimed)),
        };
        Ending::new(worst(self.children.iter().map(outcome_of)), reason)
    }
}
