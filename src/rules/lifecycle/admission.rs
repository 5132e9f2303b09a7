//! The one rule that admits work. It is asked whenever something changes for a run that is not at work, in the commit
//! that starts it, and before each pass, judge, planner, reviewer and `reduce`. No way of waking a run has a say of its own.

use super::{OpenRun, State, Turn, Wait};
use crate::model::id::RunId;
use crate::model::limit::Gauge;
use crate::model::schedule_state::{Phase, RoutineState};
use crate::model::trouble::Hold;

#[derive(Debug, Clone)]
pub struct Facts {
    /// Its routine's.
    pub phase: Phase,
    pub is_braked: bool,
    /// It has items that have not ended.
    pub has_children: bool,
    /// Another run of its routine that waits for its owner.
    pub asking: Option<RunId>,
    /// On the agent that it is about to call, or that turned it away, when no fallback can work either.
    pub hold: Option<Hold>,
    /// One of its newest limits that has no room left.
    pub spent: Option<Gauge>,
    /// `None` if it has its slot and its folder, and may keep them.
    pub turn: Option<Turn>,
}

impl Facts {
    /// With nothing else against it.
    pub fn of(phase: Phase, is_braked: bool) -> Self {
        Self { phase, is_braked, has_children: false, asking: None, hold: None, spent: None, turn: None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Go,
    Queue(Turn),
    Wait(Wait),
    Refuse(Gauge),
    /// Its routine has finished.
    Cancel,
    /// That run's question holds the routine.
    Skip(RunId),
}

impl Verdict {
    /// Only its turn stands in its way, if anything.
    pub fn lets_it_queue(&self) -> bool {
        matches!(self, Self::Go | Self::Queue(_))
    }
}

pub fn admit(run: &OpenRun, facts: &Facts) -> Verdict {
    let in_its_turn = facts.turn.map_or(Verdict::Go, Verdict::Queue);
    let (state, is_running) = (facts.phase.state(), run.state == State::Running);
    // A pause starts no more runs, and lets be one that is at work, or that a person has asked for.
    let is_wanted = run.state.is_at_work() || run.by_hand;
    let has_begun = (run.loops && run.worked) || run.parent.is_some();
    match &run.state {
        // What is at work on a worker needs its driver, if only to be stopped.
        State::Queued { .. } if run.is_away => in_its_turn,
        _ if facts.phase == Phase::Removed && !is_running => Verdict::Cancel,
        // These outlast the routine's last run.
        State::Waiting(person @ Wait::Person(_)) => Verdict::Wait(person.clone()),
        State::Waiting(Wait::Children) if facts.has_children => Verdict::Wait(Wait::Children),
        _ if run.is_held => Verdict::Wait(Wait::Pause),
        _ if state == RoutineState::Finished && !is_wanted && !has_begun => Verdict::Cancel,
        _ if let Some(asking) = facts.asking.filter(|_| run.is_mere_due_time()) => Verdict::Skip(asking),
        // What would end it is not put off. An own wait comes before the brake, so that it is not forgotten under it.
        _ if let Some(gauge) = facts.spent => Verdict::Refuse(gauge),
        _ if let Some(hold) = &facts.hold => Verdict::Wait(Wait::out(hold)),
        _ if facts.is_braked => Verdict::Wait(Wait::Brake),
        _ if state == RoutineState::Paused && !is_wanted => Verdict::Wait(Wait::Pause),
        _ => in_its_turn,
    }
}
