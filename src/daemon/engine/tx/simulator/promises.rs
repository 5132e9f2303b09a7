//! What must hold, by the account of a witness who sees what happens and never looks at the engine's own state.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;

use super::drivers::CALL;
use super::world::{World, name};
use super::{Act, ROUTINES, Reply};
use crate::daemon::command::Command;
use crate::daemon::ops::Ops;
use crate::model::event::{EventId, EventState};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::routine::Routine;
use crate::model::run::{Cause, Outcome, Run};
use crate::model::schedule_state::Phase;
use crate::rules::lifecycle::{Lane, OpenRun, State, Turn, Wait};
use crate::rules::policy::Gate;
use crate::rules::routine::tests::routine;
use crate::system::store::Grouping;

#[derive(Default)]
pub struct Witness {
    /// While the brake is on: the routines that have been freed from it.
    freed: Option<HashSet<RoutineName>>,
    pub limits: HashMap<RoutineName, u64>,
    /// The routine, the family and the day of each.
    calls: Vec<(RoutineName, RunId, Date)>,
    pub limited_until: Option<Timestamp>,
    pub used_up_until: Option<Timestamp>,
    /// Those whose gate has held since the brake was last pulled.
    let_in: HashSet<RunId>,
    /// Those whose agent has done the work, and those whose check has then found so.
    pub done: HashSet<RunId>,
    proved: HashSet<RunId>,
    pub events: Vec<EventId>,
    /// Those that `continue` may take.
    pub limited: Vec<RunId>,
    /// Each word that was accepted, and how many each run's latest pass has had.
    pub words: Vec<(RunId, String)>,
    briefed: HashMap<RunId, usize>,
    pub held: BTreeSet<RunId>,
    /// Those that `add --into` has given.
    pub revisions: HashMap<RunId, Revision>,
    pub updates: HashSet<u8>,
    has_removed: bool,
}

impl Witness {
    pub fn hears(&mut self, command: &Command) {
        match command {
            Command::Brake => (self.freed, self.let_in) = (Some(HashSet::new()), HashSet::new()),
            Command::ResumeAll => (self.freed, self.limited_until) = (None, None),
            Command::Resume(name) => {
                self.freed.iter_mut().for_each(|freed| freed.extend([name.clone()]));
                (self.limited_until, self.used_up_until) = (None, None);
            }
            Command::Remove(_) => self.has_removed = true,
            _ => {}
        }
    }

    fn holds_back(&self, routine: &RoutineName) -> bool {
        self.freed.as_ref().is_some_and(|freed| !freed.contains(routine))
    }

    pub fn sees_start(&self, run: &OpenRun, is_at_work: bool) {
        assert!(!self.holds_back(&run.routine), "run {} has started under the brake", run.id);
        assert!(!self.held.contains(&run.id), "run {} has started though it is held", run.id);
        assert!(!is_at_work, "run {} has started twice", run.id);
    }

    /// Returns what it finds.
    pub fn sees_check(&mut self, run: RunId, gate: Gate, is_gate_open: bool) -> bool {
        let (holds, seen) = if gate == Gate::When {
            (is_gate_open, &mut self.let_in)
        } else {
            (self.done.contains(&run), &mut self.proved)
        };
        seen.extend(holds.then_some(run));
        holds
    }

    pub fn sees_pass(&self, run: RunId, routine: &Routine, is_first: bool) {
        assert!(!self.holds_back(&routine.name), "a pass of run {run} has begun under the brake");
        let is_gated = routine.when.is_some() && is_first;
        assert!(!is_gated || self.let_in.contains(&run), "run {run} acts on a `when` from before the brake");
    }

    pub fn sees_own_agent(&self, run: RunId, now: Timestamp) {
        assert!(self.limited_until <= Some(now), "run {run} does not wait for its provider");
        assert!(self.used_up_until <= Some(now), "run {run} does not wait for its quota");
    }

    pub fn sees_brief(&mut self, run: RunId, parent: Option<RunId>, words: &[String], revision: Revision) {
        let is_meant = |to: &RunId| *to == run || Some(*to) == parent;
        let told: Vec<_> = self.words.iter().filter(|(to, _)| is_meant(to)).map(|(_, word)| word.clone()).collect();
        assert_eq!(words, told, "a pass of run {run} lacks a word, or has one twice");
        let mut given = self.revisions.iter().filter(|(to, _)| is_meant(to));
        assert!(
            given.all(|(_, given)| given.0 <= revision.0),
            "run {run} works under the revision that it was to leave"
        );
        self.briefed.insert(run, words.len());
    }

    pub fn sees_call(&mut self, routine: &RoutineName, family: RunId, day: Date) {
        self.calls.push((routine.clone(), family, day));
        let is_daily = matches!(routine.as_str(), "beat" | "hook");
        let counted =
            self.calls.iter().filter(|it| it.0 == *routine && if is_daily { it.2 == day } else { it.1 == family });
        assert!(counted.count() as u64 * CALL <= self.limits[routine], "run {family} has spent past its newest limit");
    }

    pub fn sees_end(&mut self, run: &Run) {
        assert!(
            run.outcome != Some(Outcome::Verified) || self.proved.contains(&run.id),
            "run {} was never checked",
            run.id
        );
        self.held.remove(&run.id);
        let unheard = self.words.iter().filter(|(to, _)| *to == run.id).count()
            > *self.briefed.get(&run.id).unwrap_or(&usize::MAX);
        let says_so = run.reason.as_deref().is_some_and(|why| why.contains("its owner's last word"));
        assert!(
            !unheard || says_so || !run.went_well(),
            "run {} has ended well, and no pass had its owner's word",
            run.id
        );
        let is_lost = run.reason.as_deref().is_some_and(|why| why.starts_with("its routine finished"));
        assert!(!is_lost || self.has_removed, "run {} was cancelled, and nobody had asked for that", run.id);
        if matches!(run.outcome, Some(Outcome::Exhausted | Outcome::OverBudget | Outcome::Failed))
            && run.routine == name(1)
        {
            self.limited.push(run.id);
        }
    }
}

pub fn check(world: &World<'_>) {
    let (db, open) = (world.db, world.open_runs());
    let booked: u64 = db.usage(Grouping::Routine, None, None).unwrap().iter().map(|row| row.spend.tokens.0).sum();
    assert_eq!(booked, world.witness.calls.len() as u64 * CALL, "the ledger is not the bill");

    let running: Vec<_> = open.iter().filter(|run| run.state == State::Running).map(|run| run.id).collect();
    assert_eq!(
        running,
        world.drivers.keys().copied().collect::<Vec<_>>(),
        "each agent has its row, and each row its agent"
    );
    let taken = |lane| world.drivers.values().filter(|driver| Lane::of(&driver.routine) == lane).count();
    for lane in Lane::ALL {
        assert!(taken(lane) <= world.config.max_concurrent, "there are more passes than slots");
        assert!(
            !world.is_wanted[lane as usize] || taken(lane) == world.config.max_concurrent,
            "a run waits beside a free slot"
        );
    }
    let writers = world.drivers.values().filter(|driver| driver.routine.takes_turns());
    assert!(writers.count() <= 1, "two agents work in one folder");
    let asking = open.iter().filter(|run| run.cause == Cause::Schedule && !run.by_hand && run.state.awaits().is_some());
    assert!(asking.filter(|run| run.routine == name(0)).count() <= 1, "a schedule goes on past an open question");

    open.iter().for_each(|run| assert!(will_be_woken(world, run, &open), "nothing will wake {run:?}"));
    for event in world.witness.events.iter().map(|id| db.event(*id).unwrap()) {
        let has_run = |is: &dyn Fn(&OpenRun) -> bool| open.iter().any(is);
        let is_in_hand = match event.state {
            EventState::Taken => has_run(&|run| Some(run.id) == event.run),
            EventState::Waiting => {
                let is_active = db.record(&event.routine).unwrap().unwrap().standing.is_active();
                !is_active || world.wakes.of(&event.routine).is_some() || has_run(&|run| run.routine == event.routine)
            }
            _ => true,
        };
        assert!(is_in_hand, "{event:?} is forgotten");
    }
}

fn will_be_woken(world: &World<'_>, run: &OpenRun, open: &[OpenRun]) -> bool {
    let standing = || world.db.record(&run.routine).unwrap().unwrap().standing;
    let has_other = |is: &dyn Fn(&OpenRun) -> bool| open.iter().any(|other| other.id != run.id && is(other));
    match &run.state {
        State::Running => true,
        State::Ended(..) => false,
        State::Queued { turn: Turn::EarlierRun, .. } => has_other(&|other| other.routine == run.routine),
        State::Queued { .. } => world.queue.contains(run.id) && !world.drivers.is_empty(),
        State::Waiting(Wait::Brake) => world.witness.freed.is_some() && standing().is_braked,
        State::Waiting(Wait::Pause) => standing().phase == Phase::Paused || world.witness.held.contains(&run.id),
        State::Waiting(Wait::Person(_)) => world.db.requests().unwrap().iter().any(|item| item.run == Some(run.id)),
        State::Waiting(Wait::Provider(_) | Wait::Quota(_)) => {
            let routine = &routine("prompt = 'p'");
            let hold = Ops { db: world.db, config: &world.config, routine, now: world.now, sends: false }
                .hold_of(run.id)
                .unwrap();
            hold.zip(world.wakes.of(&run.routine)).is_some_and(|(hold, wake)| wake <= hold.until)
        }
        State::Waiting(Wait::Children) => {
            has_other(&|other| other.parent == Some(run.id))
                || world.witness.held.contains(&run.id)
                || standing().is_braked
                || standing().phase == Phase::Paused
        }
    }
}

/// With an owner who lets everything go on and answers every question, whatever is open now comes to its end.
pub fn everything_can_end(world: &mut World<'_>) {
    let open: Vec<_> = world.open_runs().into_iter().map(|run| run.id).collect();
    for _ in 0..10 * ROUTINES.len() {
        let now = world.open_runs();
        if now.iter().all(|run| !open.contains(&run.id)) {
            return;
        }
        world.play(match () {
            () if !world.drivers.is_empty() => Act::Work(0, Reply::Done),
            () if !world.witness.held.is_empty() => Act::LetGo(0),
            () if now.iter().any(|run| run.state.awaits().is_some()) => Act::Answer(0),
            () if now.iter().any(|run| run.state.parked_on().is_some()) => Act::Minutes(30),
            () => Act::Release,
        });
    }
    panic!("these never end: {:?}", world.open_runs());
}
