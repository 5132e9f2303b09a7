//! `after`: whether the end of one routine's run is an event for another.

use std::collections::hash_map::{Entry, HashMap};

use serde_json::json;

use crate::model::event::{Arrival, Chain};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::run::{Outcome, Run, Skip};

/// `last` is the latest outcome that said how things stand, and is brought up to date.
pub fn follow(chain: &Chain, last: &mut Option<Outcome>, run: &Run) -> Option<Arrival> {
    let outcome = run.outcome?;
    let is_listed = chain.outcomes.as_ref().map_or(outcome.is_success(), |listed| listed.contains(&outcome));
    // A failure before and after a restart or an overlap is one failure.
    let says_nothing = matches!(outcome, Outcome::Skipped | Outcome::Cancelled | Outcome::Interrupted)
        && !matches!(run.skip, Some(Skip::Gate | Skip::Done));
    let has_changed = (is_listed || !says_nothing) && last.replace(outcome) != Some(outcome);
    if !is_listed || (chain.on_change && !has_changed) {
        return None;
    }
    let Run { routine, id, reason, reply, branch, .. } = run;
    let text = [reason, reply].into_iter().flatten().cloned().collect::<Vec<_>>().join("\n\n");
    let data = json!({ "routine": routine, "run": id, "outcome": outcome, "reason": reason, "reply": reply, "branch": branch });
    let summary = format!("run {id} of {routine} ended {outcome}");
    Some(Arrival { summary, text, data: data.to_string(), ..Arrival::default() })
}

/// The circle that `name` would close by following `leaders`, from `name` back to it.
pub fn cycle(
    name: &RoutineName,
    leaders: Vec<RoutineName>,
    leaders_of: impl Fn(&RoutineName) -> Result<Vec<RoutineName>>,
) -> Result<Option<Vec<RoutineName>>> {
    let mut follower_of = HashMap::new();
    let mut open: Vec<_> = leaders.into_iter().map(|leader| (leader, name.clone())).collect();
    while let Some((leader, follower)) = open.pop() {
        if leader == *name {
            let mut circle = vec![leader, follower];
            while let Some(next) = circle.last().and_then(|last| follower_of.remove(last)) {
                circle.push(next);
            }
            circle.reverse();
            return Ok(Some(circle));
        }
        if let Entry::Vacant(slot) = follower_of.entry(leader.clone()) {
            open.extend(leaders_of(&leader)?.into_iter().map(|next| (next, leader.clone())));
            slot.insert(follower);
        }
    }
    Ok(None)
}
