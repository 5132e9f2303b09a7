//! The steps of a fan-out's parent: list the items, wait for the children, and `reduce`.

use std::ops::ControlFlow::{Break, Continue};

use super::{
    Next, Rule, begun, checkpointed, end, gates, is_intact, is_to_be_redone, reached, remembered, settled, wait,
};
use crate::model::fan::Each;
use crate::model::routine::Routine;
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::story::Awaited;
use crate::model::text::some_of;
use crate::rules::policy::fan;
use crate::rules::policy::limits::{barred, limit};
use crate::rules::policy::progress::{Gate, Guard, RunProgress};

pub(super) fn as_parent(routine: &Routine, each: &Each, progress: &RunProgress) -> Rule {
    match progress.fan.items {
        None => {
            gates(routine, progress)?;
            // Without worktrees, the children work in the folder in which its `until` is tried.
            if routine.worktree.is_none() {
                begun(routine, progress)?;
            }
            return Break(Next::List(each.clone()));
        }
        Some(0) if !progress.obstacles.listed.is_empty() => {
            return end(with_blocked(Ending::new(Outcome::Ok, "it has no item to start"), progress));
        }
        Some(0) => return end(Ending::skipped(Skip::NothingDue, "it has no items, or none that is left to do")),
        Some(_) => {}
    }
    let Some(gathered) = &progress.fan.gathered else { return Break(Next::Gather) };
    let mut ending = with_blocked(gathered.ending(), progress);
    if each.reduce.is_some() {
        if progress.passes.started > 0 {
            checkpointed(routine, progress)?;
        }
        if let Some(question) = progress.dialogue.question.as_ref() {
            return wait(Awaited::Reply, question.in_context());
        }
        let own = match limit(routine, progress)
            .filter(|_| !progress.passes.owes_pass && !is_to_be_redone(routine, progress))
        {
            Some(own) => own,
            None if let Some(bar) = &progress.bar => barred(bar, progress),
            None => return before_reduce(routine, progress),
        };
        if !own.outcome.is_success() {
            ending.reason += &format!("; `reduce` did not finish: {}", own.reason);
        }
        if !own.outcome.is_success() || ending.outcome == Outcome::Quiet {
            ending.outcome = fan::worst([ending.outcome, own.outcome]);
        }
        if own.outcome.is_success() {
            ending = after_reduce(routine, progress, ending)?;
        }
    }
    end(match reached(Gate::Until, routine, progress)? {
        Some(crown) if ending.outcome.is_success() && !ending.is_doubted => {
            Ending { reason: format!("{}; {}", ending.reason, crown.reason), ..crown }
        }
        crown => {
            let has_refused = progress.shortfall().is_some();
            Ending { finishes_routine: crown.is_some_and(|it| it.finishes_routine) && !has_refused, ..ending }
        }
    })
}

/// The tasks of a fan-out's list that got no child.
fn with_blocked(ending: Ending, progress: &RunProgress) -> Ending {
    let blocked @ [_, ..] = &progress.obstacles.listed[..] else { return ending };
    let reason = format!("{}; blocked: {}", ending.reason, some_of(blocked));
    Ending { outcome: fan::worst([ending.outcome, Outcome::Exhausted]), reason, ..ending }
}

fn before_reduce(routine: &Routine, progress: &RunProgress) -> Rule {
    settled(routine, progress)?;
    if progress.passes.started > 0 {
        return Continue(());
    }
    if let (Some(commands), None) = (routine.goal(true), &progress.checks.trial) {
        return Break(Next::Check(Gate::Trial, commands));
    }
    routine.guarding_loop().map_or(Continue(()), |looping| remembered(looping, progress, Guard::Patterns))?;
    begun(routine, progress)
}

/// Work that passed piece by piece need not pass as a whole. A `reduce` that only reports has delivered nothing.
fn after_reduce(routine: &Routine, progress: &RunProgress, mut ending: Ending) -> Rule<Ending> {
    if progress.recap.touched.is_empty()
        && progress.grounds.has_work != Some(true)
        && progress.grounds.half_done.is_none()
    {
        return Continue(ending);
    }
    let whole = match is_intact(progress)? && progress.grounds.half_done.is_none() {
        true if routine.goal(true).is_none() => return Continue(ending),
        true => reached(Gate::Goal, routine, progress)?,
        false => None,
    };
    let said = whole.as_ref().map_or_else(|| progress.shortfall().unwrap_or_default(), |it| it.reason.clone());
    let whole = whole.unwrap_or_else(|| Ending::new(Outcome::Failed, ""));
    ending.reason += &format!("; after `reduce`, {said}");
    let outcome = fan::worst([ending.outcome, whole.outcome]);
    Continue(Ending { outcome, proof: whole.proof, is_doubted: whole.is_doubted, ..ending })
}
