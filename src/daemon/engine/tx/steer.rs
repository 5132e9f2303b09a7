//! An owner's orders to one run: a word, a hold, a newer revision, and the record of an undo or a visit.

use super::{Effect, Tx, accept, control, plan};
use crate::daemon::command::{Offer, Runs};
use crate::daemon::ops::ways_to_answer;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::proof::CommitId;
use crate::model::remedy::Remedy;
use crate::model::routine::Routine;
use crate::model::run::{Cause, Ending, Outcome, Run, RunState, WaitsFor};
use crate::model::steering::{Held, LiveWord, MAX_WORDS, Order, OrderId, OwnersWork, Steer};
use crate::model::step::Stop;
use crate::model::story::{Extension, TimelineEvent};
use crate::model::text::some_of;
use crate::rules::lifecycle::{Event, OpenRun};
use crate::rules::policy::steering::{end_of, has_new_guards, other_job};
use crate::rules::routine;

pub(super) fn obey(tx: &mut Tx<'_>, id: RunId, steer: Steer) -> Result<()> {
    let run = tx.db.run(id)?;
    match steer {
        Steer::Tell { text, now } => tell(tx, &run, text.trim(), now),
        Steer::Pause if run.state == RunState::Ended => Err(has_ended(&run)),
        Steer::Pause | Steer::Seize => hold(tx, &run),
        Steer::Resume(visit) => resume(tx, &run, visit),
        Steer::Undone { to, kept } => undone(tx, &run, to, &kept),
    }?;
    tx.receipt.runs = vec![run.id];
    plan::claim(tx, &run.routine)
}

fn routine_of(tx: &Tx<'_>, run: &Run) -> Result<Routine> {
    Ok(routine::parse(&tx.db.snapshot(&run.routine, run.revision)?)?.routine)
}

fn has_ended(run: &Run) -> Fault {
    let Run { id, routine, .. } = run;
    let reopen = if run.went_well() { format!("tell {id} TEXT") } else { format!("continue {id}") };
    Fault::refused(format!("run {id} has ended {}", run.label()))
        .fix(format!("`loopctl {reopen}` reopens a loop, and `loopctl start {routine}` starts a new run"))
}

fn refuse_foreground(run: &Run, fix: &str) -> Result<()> {
    let fault = || Fault::refused(format!("run {} belongs to `loopctl run`", run.id)).fix(fix);
    if run.trigger == Cause::Foreground && run.state != RunState::Ended { Err(fault()) } else { Ok(()) }
}

fn refuse_single_pass(run: &Run, routine: &Routine) -> Result<()> {
    let fix = format!("edit its file, `loopctl add` that, and `loopctl start {}`", run.routine);
    let fault = || Fault::refused(format!("run {} is no loop, so it has no next pass", run.id)).fix(fix);
    routine.goes_on().then_some(()).ok_or_else(fault)
}

fn note(tx: &Tx<'_>, run: &Run, what: TimelineEvent) -> Result<()> {
    tx.db.tell(run.id, run.passes, what, tx.at.now)
}

fn tell(tx: &mut Tx<'_>, run: &Run, text: &str, now: bool) -> Result<()> {
    let (id, routine) = (run.id, routine_of(tx, run)?);
    let into = format!("edit its file, and run `loopctl add FILE --into {id}`");
    if text.is_empty() {
        return Err(Fault::bad_input("the text is empty").fix("write what the agent should know"));
    }
    refuse_single_pass(run, &routine)?;
    if !routine.uses_agent() && (run.parent.is_some() || routine.each.as_ref().is_none_or(|it| it.reduce.is_none())) {
        return Err(Fault::refused(format!("run {id} is a script, which reads no prompt")).fix(into));
    }
    if text.len() + tx.db.words(id, OrderId::default())?.concat().len() > MAX_WORDS {
        return Err(Fault::bad_input(format!("that would pass the 16 KiB that run {id} can be told in all")).fix(into));
    }
    if now {
        refuse_foreground(run, "leave out --now, and its next pass gets the word")?;
    }
    let order = tx.db.add_order(id, &Order::Tell { text: text.to_owned() })?;
    note(tx, run, TimelineEvent::Told { text: text.to_owned() })?;
    match run.state {
        RunState::Ended if run.pull_request.is_some() && run.went_well() => {
            Err(Fault::refused(format!("run {id} has pushed its work")).fix("comment on its pull request"))
        }
        RunState::Ended
            if run.items.is_some()
                && routine.each.as_ref().is_some_and(|it| it.reduce.is_none())
                && run.outcome != Some(Outcome::Cancelled) =>
        {
            let fix = format!("tell one of its children, which `loopctl show {id}` lists");
            Err(Fault::refused(format!("the fan-out of run {id} has ended")).fix(fix))
        }
        // Its caller goes on with it.
        RunState::Ended if run.trigger == Cause::Foreground => Ok(()),
        RunState::Ended => control::reopen(tx, id, Extension::default()).map_err(|fault| {
            let fix = match fault.remedy.as_deref() {
                Some(Remedy::Continue { budget, .. }) => {
                    Some(format!("`loopctl continue {id} --budget '{budget}'` gives it more; then tell it again"))
                }
                _ => fault.fix.clone(),
            };
            Fault { message: format!("nothing is told: {}", fault.message), fix, ..fault }
        }),
        _ => {
            tx.effects.push(match now && (routine.uses_agent() || run.state == RunState::Running) {
                true => Effect::Stop(Runs::One(id), Stop::Steer),
                false => Effect::Tell(id, LiveWord { id: order, text: text.to_owned() }),
            });
            Ok(())
        }
    }
}

/// A word that came while its driver was ending the run reopens it, as one a moment later would.
pub(super) fn after_end(tx: &mut Tx<'_>, run: &OpenRun, ending: &Ending) -> Result<()> {
    if !run.loops || ending.outcome == Outcome::Cancelled || ending.skip.is_some() {
        return Ok(());
    }
    let heard = tx.db.progress(run.id).ok().flatten().map(|it| it.steering.heard);
    if heard.map(|heard| tx.db.words(run.id, heard)).transpose()?.is_none_or(|words| words.is_empty()) {
        return Ok(());
    }
    let runs = std::mem::take(&mut tx.receipt.runs);
    let reopened = tx.attempt(|tx| control::reopen(tx, run.id, Extension::default()));
    tx.receipt.runs = runs;
    match reopened {
        Err(fault) if !fault.may_pass => tx.db.add_to_reason(run.id, "no pass has acted on its owner's last word"),
        reopened => reopened,
    }
}

/// Itself, and its children that are open.
fn family(tx: &Tx<'_>, run: &Run) -> Result<Vec<RunId>> {
    let children = tx.db.open_runs_of(&run.routine)?.into_iter().filter(|it| it.parent == Some(run.id));
    Ok([run.id].into_iter().chain(children.map(|it| it.id)).collect())
}

fn hold(tx: &mut Tx<'_>, run: &Run) -> Result<()> {
    refuse_foreground(run, &format!("`loopctl stop {0}` ends it, and `loopctl continue {0}` goes on", run.id))?;
    let routine = routine_of(tx, run)?;
    if run.state == RunState::Running && !routine.goes_on() && !routine.uses_agent() {
        let message = format!("run {} is a script at work, and half of one cannot be taken up again", run.id);
        return Err(Fault::refused(message).remedy(Remedy::Stop { run: run.id }));
    }
    for id in family(tx, run)? {
        tx.db.set_held(id, Some(&tx.db.held(id)?.unwrap_or(Held::Pause)))?;
    }
    tx.effects.push(Effect::Stop(Runs::One(run.id), Stop::Pause));
    Ok(())
}

fn resume(tx: &mut Tx<'_>, run: &Run, visit: Option<OwnersWork>) -> Result<()> {
    let (id, held) = (run.id, tx.db.held(run.id)?);
    match (&held, run.awaits, run.waits_for) {
        (None, ..) if run.state == RunState::Ended => return Err(has_ended(run)),
        (None, Some(awaited), _) => {
            return Err(Fault::refused(format!("run {id} waits for you")).remedy(ways_to_answer(id, awaited)));
        }
        (None, _, Some(WaitsFor::Quota)) => {
            let fault = Fault::refused(format!("run {id} is not held, and waits for its quota"));
            return Err(
                fault.fix(format!("`loopctl status {}` names the limit; raise that under [budget]", run.routine))
            );
        }
        (None, _, Some(what @ (WaitsFor::Provider | WaitsFor::Brake))) => {
            let fault = Fault::refused(format!("run {id} is not held, and waits for {}", what.words()));
            return Err(fault.fix(format!("`loopctl resume {}` ends that wait", run.routine)));
        }
        _ => {}
    }
    if let (Some(Held::Visit(_)), Some(work)) = (held, visit) {
        let text = match (&work.commit, &work.paths[..]) {
            (None, _) => "the owner was in its folder".to_owned(),
            (Some(_), []) => "the owner changed nothing".to_owned(),
            (Some(commit), paths) => format!("the owner changed {}, as of the commit {commit}", some_of(paths)),
        };
        let changed = !work.paths.is_empty();
        if changed {
            no_longer_proved(tx, run, &text, Outcome::Claimed)?;
        }
        if work.commit.is_none() || changed {
            tx.db.add_order(id, &Order::Visit(work))?;
        }
        note(tx, run, TimelineEvent::Attached { changed, text })?;
    }
    for member in family(tx, run)? {
        // A child in whose folder its owner is stays held.
        if member == id || !matches!(tx.db.held(member)?, Some(Held::Visit(_))) {
            tx.db.let_go(member)?;
        }
    }
    Ok(())
}

/// For a run that has ended, and whose branch is no longer what it ended with. A success becomes `outcome`.
fn no_longer_proved(tx: &mut Tx<'_>, run: &Run, why: &str, outcome: Outcome) -> Result<()> {
    let Some(before) = run.outcome.filter(|_| tx.db.worktree(run.id).is_ok_and(|tree| tree.is_some())) else {
        return Ok(());
    };
    if !before.is_success() {
        return tx.db.add_to_reason(run.id, why);
    }
    let reason = format!("it ended {before}, and then {why}");
    tx.db.advance(run.id, &Event::Reopen, None, tx.at.now)?;
    tx.db.advance(run.id, &Event::End(outcome, None), Some(&reason), tx.at.now)?;
    tx.db.forget_success(&run.routine, run.id)
}

fn undone(tx: &mut Tx<'_>, run: &Run, to: u32, kept: &CommitId) -> Result<()> {
    let text = format!("the owner put its branch back to {}; what was undone is the commit {kept}", end_of(to));
    tx.db.add_order(run.id, &Order::Undo { to })?;
    no_longer_proved(tx, run, &text, Outcome::Cancelled)?;
    // What it asked was about the work that is undone.
    tx.db.advance(run.id, &Event::Answer, None, tx.at.now)?;
    note(tx, run, TimelineEvent::Undone { to, text })
}

/// `add --into`
pub(super) fn revise(tx: &mut Tx<'_>, id: RunId, offers: Vec<Offer>, replace: bool) -> Result<()> {
    let run = tx.db.run(id)?;
    let (name, old) = (&run.routine, routine_of(tx, &run)?);
    let Ok([offer]) = <[Offer; 1]>::try_from(offers) else {
        return Err(Fault::bad_input("--into fits one file only").fix("add the files one at a time"));
    };
    if offer.routine.name != *name {
        let message = format!("run {id} is of `{name}`, and this file is `{}`", offer.routine.name);
        return Err(Fault::bad_input(message).fix(format!("name the right file, or add --name {name} --replace")));
    }
    if run.trigger == Cause::Foreground {
        return Err(Fault::refused(format!("run {id} was made by `loopctl run`")).fix("run the new file with that"));
    }
    refuse_single_pass(&run, &old)?;
    if let Some(key) = other_job(&old, &offer.routine) {
        let fix = format!("put that back, or leave out --into and run `loopctl stop {id}` and `loopctl start {name}`");
        return Err(Fault::refused(format!("run {id} cannot go on with another `{key}`")).fix(fix));
    }
    let has_new_guards = has_new_guards(&old, &offer.routine);
    accept::add_for_run(tx, offer, replace)?;
    let revision = tx.db.named(name)?.revision;
    if revision != run.revision {
        tx.db.add_order(id, &Order::Revise { revision, has_new_guards })?;
        note(tx, &run, TimelineEvent::Revised { text: format!("from revision {} to {revision}", run.revision) })?;
        // One that is queued may have been handed to a driver already, which then makes the change itself.
        if matches!(run.state, RunState::Waiting | RunState::Ended) {
            tx.db.set_revision(id, revision)?;
            tx.db.forget_lineups(name)?;
        }
    }
    tx.receipt.runs.push(id);
    plan::claim(tx, name)
}
