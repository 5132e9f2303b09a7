//! The state machine. `docs/architecture.md` has it as a diagram.

use crate::model::agent::AccountKey;
use crate::model::run::{Outcome, RunState, Skip, WaitsFor};
use crate::model::story::Awaited;
use crate::model::trouble::{HeldBy, Hold};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    /// It may work, and waits its turn. One that `keeps_place` has only lent its slot between two passes: it still has
    /// its folder, and still counts as its routine's run at work.
    Queued {
        turn: Turn,
        keeps_place: bool,
    },
    Running,
    Waiting(Wait),
    Ended(Outcome, Option<Skip>),
}

/// What stands between a queued run and its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Turn {
    Slot,
    Folder,
    /// Another run of its routine.
    EarlierRun,
    Hours,
    /// The loop's `min_gap`.
    Gap,
    /// Its routine's `max_open`.
    PullRequests,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wait {
    Person(Awaited),
    Children,
    Provider(AccountKey),
    Quota(AccountKey),
    Pause,
    Brake,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// Admission, of a run that is not at work.
    Queue(Turn),
    Hold(Wait),
    Start,
    /// Its driver leaves off: to lend its slot, to be taken up anew, or for something that it needs.
    Yield,
    Leave,
    Wait(Wait),
    /// Its owner has died in the middle of a step.
    Orphan,
    /// A new daemon finds it in the queue.
    Adopt,
    Answer,
    End(Outcome, Option<Skip>),
    Reopen,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// End the pass that it left open, and book the calls that it left in flight.
    CutOff,
    /// Take its question, or its request for approval, out of the inbox.
    CloseRequest,
    /// A person has told it to go on, so it heeds no pause and outlasts its routine.
    CountAsByHand,
    ForgetStop,
    /// From now it is last in the queue, and its wait has not been told.
    Line,
}

/// `None` for what cannot happen in that state.
pub fn next(state: &State, event: &Event) -> Option<(State, &'static [Effect])> {
    use Effect::*;
    let queued = |turn| State::Queued { turn, keeps_place: false };
    Some(match (state, event) {
        (State::Ended(..), Event::Reopen) => (queued(Turn::Slot), &[CountAsByHand, ForgetStop, Line]),
        (State::Ended(..), _) => return None,

        (State::Waiting(Wait::Person(_)), Event::Answer) => (queued(Turn::Slot), &[CloseRequest, CountAsByHand, Line]),
        (State::Waiting(Wait::Person(_)), Event::End(outcome, skip)) => {
            (State::Ended(*outcome, *skip), &[CutOff, CloseRequest])
        }
        // Nothing else speaks for a person, and only the run itself asks one.
        (State::Waiting(Wait::Person(_)), _) | (_, Event::Hold(Wait::Person(_))) => return None,
        (_, Event::End(outcome, skip)) => (State::Ended(*outcome, *skip), &[CutOff]),

        (&State::Queued { turn: before, keeps_place }, &Event::Queue(turn)) => {
            (State::Queued { turn, keeps_place }, if before.is_for_others() { &[] } else { &[Line] })
        }
        (State::Waiting(_), Event::Queue(turn)) => (queued(*turn), &[Line]),
        (State::Queued { .. } | State::Waiting(_), Event::Hold(wait)) => (State::Waiting(wait.clone()), &[]),
        (State::Queued { .. }, Event::Start) => (State::Running, &[]),
        (State::Queued { .. }, Event::Adopt) | (State::Running, Event::Leave) => (queued(Turn::Slot), &[Line]),

        (State::Running, Event::Yield) => (State::Queued { turn: Turn::Slot, keeps_place: true }, &[Line]),
        (State::Running, Event::Wait(wait)) => (State::Waiting(wait.clone()), &[]),
        (State::Running, Event::Orphan) => (queued(Turn::Slot), &[CutOff, Line]),
        _ => return None,
    })
}

impl State {
    pub fn kind(&self) -> RunState {
        match self {
            Self::Queued { .. } => RunState::Queued,
            Self::Running => RunState::Running,
            Self::Waiting(_) => RunState::Waiting,
            Self::Ended(..) => RunState::Ended,
        }
    }

    pub fn waits_for(&self) -> Option<WaitsFor> {
        Some(match self {
            Self::Running | Self::Ended(..) => return None,
            Self::Queued { turn: Turn::Folder, .. } => WaitsFor::Folder,
            Self::Queued { turn: Turn::PullRequests, .. } => WaitsFor::PullRequests,
            Self::Queued { .. } => WaitsFor::Slot,
            Self::Waiting(Wait::Person(Awaited::Reply)) => WaitsFor::Reply,
            Self::Waiting(Wait::Person(Awaited::Approval)) => WaitsFor::Approval,
            Self::Waiting(Wait::Children) => WaitsFor::Children,
            Self::Waiting(Wait::Provider(_)) => WaitsFor::Provider,
            Self::Waiting(Wait::Quota(_)) => WaitsFor::Quota,
            Self::Waiting(Wait::Pause) => WaitsFor::Pause,
            Self::Waiting(Wait::Brake) => WaitsFor::Brake,
        })
    }

    pub fn awaits(&self) -> Option<Awaited> {
        if let Self::Waiting(Wait::Person(awaited)) = self { Some(*awaited) } else { None }
    }

    pub fn parked_on(&self) -> Option<&AccountKey> {
        if let Self::Waiting(Wait::Provider(account) | Wait::Quota(account)) = self { Some(account) } else { None }
    }

    /// Running, or between two passes.
    pub fn is_at_work(&self) -> bool {
        matches!(self, Self::Running | Self::Queued { keeps_place: true, .. })
    }
}

impl Turn {
    /// It waits for other routines' work, which its owner did not ask for.
    pub fn is_for_others(self) -> bool {
        matches!(self, Self::Slot | Self::Folder)
    }

    pub fn reason(self) -> Option<&'static str> {
        match self {
            Self::Slot => None,
            Self::Folder => Some("it waits for its folder, in which another agent works"),
            Self::EarlierRun => Some("it waits for an earlier run of its routine"),
            Self::Hours => Some("it waits for its active hours"),
            Self::Gap => Some("it waits out its `min_gap`"),
            Self::PullRequests => Some("it waits until fewer than `max_open` of its routine's pull requests are open"),
        }
    }
}

impl Wait {
    pub fn out(hold: &Hold) -> Self {
        match hold.by {
            HeldBy::Provider => Self::Provider(hold.account.clone()),
            HeldBy::Quota => Self::Quota(hold.account.clone()),
        }
    }

    /// For the waits that admission imposes. The others have words of their own.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Pause => Some("its routine is paused"),
            Self::Brake => Some("the brake is on, and it goes on when that is released"),
            Self::Children => Some("it waits for its children"),
            Self::Person(_) | Self::Provider(_) | Self::Quota(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits() -> [Wait; 6] {
        let account = AccountKey("a".to_owned());
        [
            Wait::Person(Awaited::Reply),
            Wait::Children,
            Wait::Provider(account.clone()),
            Wait::Quota(account),
            Wait::Pause,
            Wait::Brake,
        ]
    }

    fn states() -> Vec<State> {
        let queued = [true, false].map(|keeps_place| State::Queued { turn: Turn::Folder, keeps_place });
        [State::Running, State::Ended(Outcome::Ok, None)]
            .into_iter()
            .chain(queued)
            .chain(waits().map(State::Waiting))
            .collect()
    }

    fn moves() -> impl Iterator<Item = (State, Event, State)> {
        use Event::*;
        let plain = [Queue(Turn::Slot), Start, Yield, Leave, Orphan, Adopt, Answer, End(Outcome::Failed, None), Reopen];
        let events: Vec<_> = plain.into_iter().chain(waits().map(Hold)).chain(waits().map(Wait)).collect();
        let pairs =
            states().into_iter().flat_map(move |state| events.clone().into_iter().map(move |it| (state.clone(), it)));
        pairs.filter_map(|(state, event)| next(&state, &event).map(|(after, _)| (state, event, after)))
    }

    #[test]
    fn the_only_way_to_work_is_through_the_queue() {
        let starts = moves().filter(|(.., after)| *after == State::Running);
        assert_eq!(
            starts.map(|(state, event, _)| (state.kind(), event)).collect::<Vec<_>>(),
            vec![(RunState::Queued, Event::Start); 2]
        );
    }

    #[test]
    fn only_an_answer_or_its_end_closes_a_question() {
        let ways: Vec<_> = moves().filter(|(state, ..)| state.awaits().is_some()).map(|(_, event, _)| event).collect();
        assert_eq!(ways, [Event::Answer, Event::End(Outcome::Failed, None)]);
    }

    #[test]
    fn every_open_run_can_end_and_none_ends_twice() {
        for state in states() {
            let end = next(&state, &Event::End(Outcome::Cancelled, None));
            assert_eq!(
                end.is_some_and(|(_, effects)| effects.contains(&Effect::CutOff)),
                state.kind() != RunState::Ended
            );
        }
    }
}
