//! The runs that wait their turn, and who has the slots and the folders.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::{OpenRun, State, Turn};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::routine::Routine;
use crate::model::run::{Cause, Ending, Skip};
use crate::rules::schedule::{Situation, Start, at_start};

/// A queued run, with the revision that it will use.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub run: OpenRun,
    pub routine: Arc<Routine>,
    pub revision: Revision,
}

/// Each has slots of its own, so that none waits behind another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Agents,
    /// Work that calls no model.
    Scripts,
    /// Its workers have limits of their own.
    Pools,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Agents, Self::Scripts, Self::Pools];

    pub fn of(routine: &Routine) -> Self {
        match routine {
            Routine { pool: Some(_), .. } => Self::Pools,
            _ if routine.calls_model() => Self::Agents,
            _ => Self::Scripts,
        }
    }
}

/// The longest wait goes first.
type Place = (Timestamp, RunId);

/// What a run has from its start until it leaves off for more than a slot.
struct Seat {
    routine: RoutineName,
    parent: Option<RunId>,
    folder: Option<PathBuf>,
    /// `None` while it has lent its slot.
    lane: Option<Lane>,
    not_before: Option<Timestamp>,
}

#[derive(Default)]
pub struct Queue {
    lanes: [BTreeMap<Place, Ticket>; 3],
    places: HashMap<RunId, (Lane, Place)>,
    /// Those that wait for something other than a slot.
    turns: HashMap<RunId, Turn>,
    seats: HashMap<RunId, Seat>,
}

#[derive(Debug, Default)]
pub struct Round {
    /// They have their seats.
    pub starts: Vec<Ticket>,
    pub skips: Vec<(RunId, Ending)>,
    /// Those that now wait for something else.
    pub turns: Vec<(RunId, Turn)>,
    /// When the clock next lets one start.
    pub opening: Option<Timestamp>,
    /// For each lane: some run lacks only a slot.
    pub is_wanted: [bool; 3],
}

impl Queue {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    #[cfg(test)]
    pub fn contains(&self, id: RunId) -> bool {
        self.places.contains_key(&id)
    }

    pub fn insert(&mut self, ticket: Ticket) {
        let (id, lane) = (ticket.run.id, Lane::of(&ticket.routine));
        self.take(id);
        if let State::Queued { turn, .. } = ticket.run.state {
            self.mark(id, turn);
        }
        self.places.insert(id, (lane, (ticket.run.queued_at, id)));
        self.lanes[lane as usize].insert((ticket.run.queued_at, id), ticket);
    }

    /// Returns whether it gave up a place that it had kept.
    pub fn remove(&mut self, id: RunId) -> bool {
        self.take(id);
        self.seats.get(&id).is_some_and(|seat| seat.lane.is_none()) && self.seats.remove(&id).is_some()
    }

    fn take(&mut self, id: RunId) -> Option<Ticket> {
        self.turns.remove(&id);
        self.places.remove(&id).and_then(|(lane, place)| self.lanes[lane as usize].remove(&place))
    }

    /// Returns whether that is news.
    fn mark(&mut self, id: RunId, turn: Turn) -> bool {
        let before = if turn == Turn::Slot { self.turns.remove(&id) } else { self.turns.insert(id, turn) };
        before.unwrap_or(Turn::Slot) != turn
    }

    pub fn leave(&mut self, id: RunId) {
        self.seats.remove(&id);
    }

    pub fn lend_slot(&mut self, id: RunId, not_before: Option<Timestamp>) {
        self.seats.entry(id).and_modify(|seat| (seat.lane, seat.not_before) = (None, not_before));
    }

    /// Gives the free slots away. A lane is walked only as far as the first run that lacks nothing but a slot.
    /// `strangers` are at work under another process, which may also keep `take_folder` from succeeding.
    pub fn dispatch(
        &mut self,
        slots: usize,
        at: Situation<'_>,
        strangers: &[OpenRun],
        mut take_folder: impl FnMut(&Ticket) -> bool,
    ) -> Round {
        let mut round = Round::default();
        for lane in Lane::ALL {
            let taken = self.seats.values().filter(|seat| seat.lane == Some(lane)).count();
            let mut free = if lane == Lane::Pools { usize::MAX } else { slots.saturating_sub(taken) };
            let mut after = Bound::Unbounded;
            while let Some((&place, ticket)) = self.lanes[lane as usize].range((after, Bound::Unbounded)).next() {
                let (id, seat) = (place.1, self.seats.get(&place.1));
                after = Bound::Excluded(place);
                // A commit that comes before a run's own start queues it again.
                if seat.is_some_and(|seat| seat.lane.is_some()) {
                    continue;
                }
                let turn = match self.obstacle(ticket, at, strangers, &mut round.opening) {
                    Err(ending) => {
                        round.skips.push((id, *ending));
                        self.take(id);
                        continue;
                    }
                    Ok(Some(turn)) => turn,
                    Ok(None) if free == 0 => {
                        round.is_wanted[lane as usize] = true;
                        self.review_turns(lane, place, at, strangers, &mut round);
                        break;
                    }
                    Ok(None) if seat.is_none() && !take_folder(ticket) => Turn::Folder,
                    Ok(None) => {
                        let (routine, parent, folder) =
                            (ticket.run.routine.clone(), ticket.run.parent, ticket.routine.turn());
                        self.seats.insert(id, Seat { routine, parent, folder, lane: Some(lane), not_before: None });
                        round.starts.extend(self.take(id));
                        free -= 1;
                        continue;
                    }
                };
                round.turns.extend(self.mark(id, turn).then_some((id, turn)));
            }
        }
        round
    }

    /// Of those from `first` on, which the walk does not reach, only the few that wait for more than a slot can change.
    fn review_turns(&mut self, lane: Lane, first: Place, at: Situation<'_>, strangers: &[OpenRun], round: &mut Round) {
        let places = self.turns.keys().filter_map(|id| self.places.get(id));
        let unreached = places.filter(|(own, place)| *own == lane && *place >= first);
        let tickets = unreached.filter_map(|(_, place)| self.lanes[lane as usize].get(place));
        let turn_of = |ticket: &Ticket| {
            (
                ticket.run.id,
                self.obstacle(ticket, at, strangers, &mut round.opening).ok().flatten().unwrap_or(Turn::Slot),
            )
        };
        let mut turns: Vec<_> = tickets.map(turn_of).collect();
        turns.retain(|(id, turn)| self.mark(*id, *turn));
        round.turns.extend(turns);
    }

    /// What keeps it from starting, apart from a slot. The error is the end of one whose hours have gone by.
    fn obstacle(
        &self,
        Ticket { run, routine, .. }: &Ticket,
        at: Situation<'_>,
        strangers: &[OpenRun],
        opening: &mut Option<Timestamp>,
    ) -> Result<Option<Turn>, Box<Ending>> {
        let mut until = |moment: Timestamp, turn| {
            *opening = Some(opening.map_or(moment, |other| other.min(moment)));
            Ok(Some(turn))
        };
        if let Some(own) = self.seats.get(&run.id) {
            return own.not_before.filter(|it| *it > at.now).map_or(Ok(None), |moment| until(moment, Turn::Gap));
        }
        let is_earlier =
            |seat: &Seat| seat.routine == run.routine && (run.parent.is_none() || seat.parent != run.parent);
        if self.seats.values().any(is_earlier) || strangers.iter().any(|other| other.routine == run.routine) {
            return Ok(Some(Turn::EarlierRun));
        }
        let folder = routine.turn();
        if folder.is_some() && self.seats.values().any(|seat| seat.folder == folder) {
            return Ok(Some(Turn::Folder));
        }
        let schedule = &routine.schedule;
        let start = match run.cause {
            _ if run.worked || run.by_hand || run.is_away => Start::Now,
            Cause::Schedule | Cause::Task => at_start(routine, at),
            Cause::Event => {
                Start::At(schedule.active_hours.opening(at.now, schedule.timezone.as_ref().unwrap_or(at.zone)))
            }
            Cause::Manual | Cause::Foreground | Cause::Parent => Start::Now,
        };
        match start {
            Start::At(moment) if moment > at.now => until(moment, Turn::Hours),
            Start::At(_) | Start::Now => Ok(None),
            Start::Never(reason) => Err(Box::new(Ending::skipped(Skip::InactiveHours, reason))),
        }
    }
}
