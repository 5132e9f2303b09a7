//! The end of every change to a routine: its due times get their fates, and each of its runs is put to admission.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Effect, Page, Tx, events, settle, tasks};
use crate::daemon::command::{Change, Changed};
use crate::daemon::ops::LeftOff;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::notice::{Alert, Kind};
use crate::model::period::Period;
use crate::model::run::{Cause, Ending, Outcome, RunState, Skip, Stretch};
use crate::model::schedule_state::RoutineState;
use crate::model::trouble::Hold;
use crate::rules::lifecycle::{Event, Facts, Lineup, OpenRun, State, Ticket, Turn, Verdict, Wait, admit};
use crate::rules::quota;
use crate::rules::schedule::{self, Busy, Fate};
use crate::system::store::{NewRun, Record};

/// A wait for a slot or a folder is told after this long,
const LONG_WAIT: Period = Period::minutes(10);
/// or after this, if it has cost a due time.
const COSTLY_WAIT: Period = Period::seconds(5);

pub fn claim(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    tx.apart(name, None, |tx| match tx.page_of(name)? {
        Some(mut page) => replan(tx, &mut page, Vec::new()),
        None => {
            tx.effects.push(Effect::Wake(name.clone(), None));
            Ok(())
        }
    })
}

/// Records what the queue has found a run to wait for.
pub fn note_turn(tx: &mut Tx<'_>, id: RunId, turn: Turn) -> Result<()> {
    let Some(name) = tx.db.routine_of(id)? else { return Ok(()) };
    tx.apart(&name, Some(id), |tx| match tx.db.open_run(id)?.map(|run| run.state) {
        Some(State::Queued { .. }) => {
            tx.db.advance(id, &Event::Queue(turn), turn.reason(), tx.at.now).and_then(|_| claim(tx, &name))
        }
        _ => Ok(()),
    })
}

/// Like [`replan`], for a change that someone asked for.
pub(super) fn conclude(tx: &mut Tx<'_>, mut page: Page, left: Vec<Fate>, change: Change) -> Result<()> {
    replan(tx, &mut page, left)?;
    let Record { name, revision, standing, .. } = page.record;
    tx.receipt.routines.push(Changed {
        next_at: schedule::next_start(&page.routine, &standing, tx.at.zone, tx.at.now),
        name,
        change,
        revision,
        state: standing.state(),
        reason: standing.why(),
    });
    Ok(())
}

/// Records the fates that a change has `left`, plans from the routine as it now is, and saves it.
pub(super) fn replan(tx: &mut Tx<'_>, page: &mut Page, left: Vec<Fate>) -> Result<()> {
    let state = page.record.standing.phase.state();
    record_fates(tx, page, left)?;
    queue_children(tx, page)?;
    let busy = align_runs(tx, page)?;
    let plan = schedule::plan(&page.routine, &mut page.record.standing, busy, tx.at);
    let is_overtaken = plan.fates.iter().any(|fate| matches!(fate, Fate::Skip { skip: Skip::Overlap, .. }));
    let is_unchanged = plan.fates.is_empty() && state == page.record.standing.phase.state();
    record_fates(tx, page, plan.fates)?;
    tell_new_state(tx, page, state)?;
    let busy = if is_unchanged { busy } else { align_runs(tx, page)? };
    let wakes = [
        plan.wake,
        busy.parked,
        tasks::plan_tasks(tx, page, busy)?,
        events::plan_events(tx, page)?,
        tell_long_waits(tx, page, if is_overtaken { COSTLY_WAIT } else { LONG_WAIT })?,
    ];
    if page.routine.worktree.is_some() && !tx.db.live_proposals_of(&page.record.name)?.is_empty() {
        tx.effects.push(Effect::Publish);
    }
    if page.stored.as_ref() != Some(&page.record) {
        tx.db.save_record(&page.record)?;
    }
    tx.effects.push(Effect::Wake(page.record.name.clone(), wakes.into_iter().flatten().min()));
    Ok(())
}

pub(super) fn tell_new_state(tx: &mut Tx<'_>, page: &Page, before: RoutineState) -> Result<()> {
    let (name, standing) = (&page.record.name, &page.record.standing);
    let (state, reason) = (standing.phase.state(), standing.reason.clone().unwrap_or_default());
    if state == before {
        return Ok(());
    }
    if state == RoutineState::Paused {
        tx.ops(&page.routine)
            .raise(Alert::new(Kind::Pause, &format!("{reason}\n\n`loopctl resume {name}` goes on.")))?;
    }
    tx.effects.push(Effect::Turned(name.clone(), state, reason));
    Ok(())
}

fn record_fates(tx: &mut Tx<'_>, page: &Page, fates: Vec<Fate>) -> Result<()> {
    let Record { name, revision, .. } = &page.record;
    for fate in fates {
        let (times, ending) = match fate {
            Fate::Run { due } => (Stretch::single(due), None),
            Fate::Skip { times, skip, reason } => (times, Some(Ending::skipped(skip, reason))),
        };
        let run = NewRun { routine: name, revision: *revision, cause: Cause::Schedule, times };
        let id = tx.db.queue_run(&run, tx.at.now)?;
        if let Some(ending) = ending {
            tx.db.open_run(id)?.iter().try_for_each(|run| settle::end(tx, Some(&page.routine), run, &ending))?;
        }
    }
    Ok(())
}

fn facts_of(page: &Page) -> Facts {
    Facts::of(page.record.standing.phase, page.record.standing.is_braked)
}

/// Gives a fan-out's items their runs, a few at a time, while its parent could work itself. A child that waits for a
/// person does not count toward `parallel`.
fn queue_children(tx: &Tx<'_>, page: &Page) -> Result<()> {
    let open = tx.db.open_runs_of(&page.record.name)?;
    let is_parent = |run: &&OpenRun| run.state == State::Waiting(Wait::Children) && !run.is_owned();
    for parent in open.iter().filter(is_parent).filter(|run| admit(run, &facts_of(page)).lets_it_queue()) {
        let at_work = open.iter().filter(|run| run.parent == Some(parent.id) && run.state.awaits().is_none()).count();
        for _ in at_work..parent.parallel.unwrap_or(0) as usize {
            if tx.db.queue_child(parent, tx.at.now)?.is_none() {
                break;
            }
        }
    }
    Ok(())
}

/// Puts each run that has no owner to admission, and says what is left open.
pub(super) fn align_runs(tx: &mut Tx<'_>, page: &Page) -> Result<Busy> {
    let open = tx.db.open_runs_of(&page.record.name)?;
    let is_about_to = |run: &OpenRun| run.cause == Cause::Foreground && page.routine.each.is_some();
    let fan_out = open.iter().find_map(|run| run.family().or(is_about_to(run).then_some(run.id)));
    let asks = |run: &&OpenRun| run.state.awaits().is_some() && !run.is_owned();
    let mut busy = Busy { asking: open.iter().find(asks).map(|run| run.id), ..Busy::default() };
    let mut room = tx.ops(&page.routine).room_for_proposals(&open)?;
    for run in open {
        let wants_room = run.pull.is_none() && !run.has_begun();
        let lacks_room = wants_room && room == Some(0);
        room = room.map(|room| room.saturating_sub(wants_room.into()));
        let has_children = run.parallel.is_some() && tx.db.has_open_items(run.id)?;
        let hold = hold_on(tx, page, &run)?;
        // The earliest, as each may be waiting for another agent. Another routine's call may also bring a lower figure.
        let look_again = hold.as_ref().map(|hold| hold.until.min(quota::FRESH.after(tx.at.now)));
        busy.parked = busy.parked.into_iter().chain(look_again).min();
        // Two fan-outs at once would do the same items twice.
        let is_second = run.parent.is_none() && fan_out.is_some_and(|id| id != run.id);
        let turn = match run.state {
            _ if is_second => Turn::EarlierRun,
            _ if lacks_room => Turn::PullRequests,
            State::Queued { turn, .. } if turn != Turn::PullRequests => turn,
            _ => Turn::Slot,
        };
        // A routine's only time has no later one to stand for it.
        let asking = busy.asking.filter(|_| !page.routine.schedule.trigger.fires_once());
        let facts = Facts { has_children, asking, hold, turn: Some(turn), ..facts_of(page) };
        let Some(run) = (if run.is_owned() { Some(run) } else { follow(tx, page, run, &facts)? }) else { continue };
        // A task's run leaves out the text that is due at a beat, so the beat must not be skipped for it.
        *match run.state {
            _ if has_children || run.is_held => &mut busy.running,
            _ if run.cause == Cause::Task || tx.dying.contains(&run.id) => &mut busy.waiting,
            ref state if state.is_at_work() => &mut busy.running,
            State::Queued { .. } => &mut busy.queued,
            _ => &mut busy.waiting,
        } = true;
        tx.effects.push(match run.state {
            State::Queued { .. } if !is_second && !lacks_room && !run.is_owned() => {
                let (routine, revision) = tx.revision_for(page, run.keeps_revision().then_some(run.revision));
                Effect::Queue(Box::new(Ticket { routine: routine.for_run(run.parent.is_some()), run, revision }))
            }
            _ => Effect::Unqueue(run.id),
        });
    }
    Ok(busy)
}

fn hold_on(tx: &Tx<'_>, page: &Page, run: &OpenRun) -> Result<Option<Hold>> {
    let lineup = run.state.parked_on().map(|_| tx.db.lineup(run.id)).transpose()?.flatten();
    let is_current = |it: &Lineup| it.stamp.as_ref().is_none_or(|stamp| *stamp == Lineup::stamp_of(tx.config));
    let Some(lineup) = lineup.filter(is_current) else { return Ok(None) };
    let ops = tx.ops(&page.routine);
    let pick = ops.pick(run.id, &lineup)?;
    let hold = ops.hold(&lineup, &pick);
    if let Some(hold) = hold.as_ref().filter(|_| !run.is_owned()) {
        ops.tell_of_quota(run.id, &lineup, &pick)?;
        tx.db.reword_wait(run.id, &hold.reason)?;
    }
    Ok(hold)
}

/// Plans each routine with a run that waits for its agents, as what holds them up may have changed.
pub fn claim_parked(tx: &mut Tx<'_>, but: Option<&RoutineName>) -> Result<()> {
    let parked = tx.db.open_runs_in(RunState::Waiting)?.into_iter().filter(|run| run.state.parked_on().is_some());
    parked
        .map(|run| run.routine)
        .filter(|name| Some(name) != but)
        .collect::<BTreeSet<_>>()
        .iter()
        .try_for_each(|name| claim(tx, name))
}

/// Does with a run as admission says, and returns it unless that was its end.
fn follow(tx: &mut Tx<'_>, page: &Page, run: OpenRun, facts: &Facts) -> Result<Option<OpenRun>> {
    let held = LeftOff::Held.describe(run.id);
    let (event, reason) = match (admit(&run, facts), &run.state) {
        (Verdict::Wait(Wait::Pause), _) if run.is_held => (Event::Hold(Wait::Pause), Some(&*held)),
        (Verdict::Queue(new), State::Queued { turn, .. }) if new == *turn => return Ok(Some(run)),
        (Verdict::Wait(new), State::Waiting(wait)) if new == *wait => return Ok(Some(run)),
        (Verdict::Go | Verdict::Refuse(_), _) => return Ok(Some(run)),
        (Verdict::Queue(turn), _) => (Event::Queue(turn), turn.reason()),
        (Verdict::Wait(wait), _) => {
            (Event::Hold(wait.clone()), wait.reason().or(facts.hold.as_ref().map(|it| &*it.reason)))
        }
        (Verdict::Cancel, _) => {
            let why = format!("its routine finished: {}", page.record.standing.reason.as_deref().unwrap_or_default());
            return settle::end(tx, Some(&page.routine), &run, &Ending::new(Outcome::Cancelled, why)).map(|()| None);
        }
        (Verdict::Skip(asking), _) => {
            let ending = Ending::skipped(Skip::Overlap, schedule::held_by_question(asking));
            return settle::end(tx, Some(&page.routine), &run, &ending).map(|()| None);
        }
    };
    tx.db.advance(run.id, &event, reason, tx.at.now)?;
    tx.db.open_run(run.id)
}

/// Returns when the next wait will have been long.
fn tell_long_waits(tx: &Tx<'_>, page: &Page, long: Period) -> Result<Option<Timestamp>> {
    let mut next = None;
    for run in tx.db.open_runs_of(&page.record.name)?.into_iter().filter(|run| !run.is_wait_told && !run.is_owned()) {
        let State::Queued { turn: turn @ (Turn::Slot | Turn::Folder), .. } = run.state else { continue };
        if long.after(run.queued_at) > tx.at.now {
            next = next.into_iter().chain([LONG_WAIT.after(run.queued_at)]).min();
            continue;
        }
        let what = match turn {
            Turn::Folder => format!(
                "its folder, {}, in which another agent works. With worktree = true they would work side by side",
                page.routine.dir.display()
            ),
            _ => format!("a slot, as max_concurrent = {} and each is taken", tx.config.max_concurrent),
        };
        let waited = Period::between(run.queued_at, tx.at.now).rounded();
        let alert = Alert::new(Kind::Warning, &format!("Run {} has waited {waited} for {what}.", run.id));
        tx.ops(&page.routine).raise(Alert { run: Some(run.id), key: format!("waits: {turn:?}"), ..alert })?;
        tx.db.note_wait_told(run.id)?;
    }
    Ok(next)
}
