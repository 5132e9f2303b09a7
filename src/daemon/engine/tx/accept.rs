//! Taking in routines: from `loopctl add`, and from the routines folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Effect, Page, Tx, events, plan};
use crate::daemon::command::{Change, Offer};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::limit::Window;
use crate::model::routine::{Format, MAX_ROUTINES, Routine, Snapshot};
use crate::model::run::Cause;
use crate::model::schedule_state::{Origin, Phase, RoutineState};
use crate::rules::budget;
use crate::rules::lifecycle::OpenRun;
use crate::rules::routine;
use crate::rules::schedule::phases;
use crate::system::store::{Once, Record};

/// What a look at the routines folders has found.
#[derive(Debug, Clone)]
pub enum Finding {
    /// Only its text: a whole fleet, parsed, would take several times the memory. With the file that held its name, if
    /// that has let go of it.
    File { snapshot: Snapshot, in_place_of: Option<PathBuf> },
    /// The file that a routine came from no longer defines it.
    Left { name: RoutineName, file: PathBuf, reason: String },
}

pub(super) fn add(tx: &mut Tx<'_>, offers: Vec<Offer>, replace: bool) -> Result<()> {
    let (mut files, mut count) = (HashMap::<RoutineName, PathBuf>::new(), None);
    for offer in offers {
        let (name, file) = (&offer.routine.name, &offer.snapshot.file);
        if let Some(other) = files.insert(name.clone(), file.clone()).filter(|other| other != file) {
            let message = format!("{} and {} are both named `{name}`", other.display(), file.display());
            return Err(Fault::bad_input(message).fix("give one of them another `name`"));
        }
        let name = name.clone();
        accept(tx, offer, Origin::Added, |_, _| replace, Purpose::NewRuns, &mut count)?;
        note_runs_behind(tx, &name)?;
    }
    Ok(())
}

/// For a run that is to take it, so a routine that has finished does not start over.
pub(super) fn add_for_run(tx: &mut Tx<'_>, offer: Offer, replace: bool) -> Result<()> {
    accept(tx, offer, Origin::Added, |_, _| replace, Purpose::OneRun, &mut None)
}

#[derive(PartialEq)]
enum Purpose {
    NewRuns,
    OneRun,
}

fn note_runs_behind(tx: &mut Tx<'_>, name: &RoutineName) -> Result<()> {
    let has_begun = |run: &OpenRun| run.loops && (run.keeps_revision() || run.state.is_at_work());
    let open = tx.db.open_runs_of(name)?.into_iter();
    for run in open.filter(|run| has_begun(run) && run.parent.is_none() && run.cause != Cause::Foreground) {
        let page = tx.named(name)?;
        let own = Routine {
            path: page.routine.path.clone(),
            ..Routine::clone(&tx.revision_for(&page, Some(run.revision)).0)
        };
        tx.receipt.behind.extend((own.goes_on() && own != *page.routine).then_some(run.id));
    }
    Ok(())
}

/// A broken file is no finding, so its last good revision runs on.
pub fn sync(tx: &mut Tx<'_>, findings: Vec<Finding>) -> Result<()> {
    let mut count = None;
    for finding in findings {
        let taken = tx.attempt(|tx| match finding {
            Finding::File { snapshot, in_place_of } => {
                let offer = Offer { routine: routine::parse(&snapshot)?.routine, snapshot };
                let may_take = |record: &Record, file: &Path| {
                    record.origin == Origin::Folder && in_place_of.as_deref() == Some(file)
                };
                accept(tx, offer, Origin::Folder, may_take, Purpose::NewRuns, &mut count)
            }
            Finding::Left { name, file, reason } => leave(tx, &name, &file, reason),
        });
        match taken {
            Err(fault) if !fault.may_pass => tx.receipt.problems.push(fault),
            other => other?,
        }
    }
    Ok(())
}

/// Unless it has been given another file since the look.
fn leave(tx: &mut Tx<'_>, name: &RoutineName, file: &Path, reason: String) -> Result<()> {
    let Some(mut page) = tx.page_of(name)? else { return Ok(()) };
    let Record { revision, origin, standing, .. } = &mut page.record;
    let is_over = standing.phase.state() == RoutineState::Finished;
    if is_over || *origin != Origin::Folder || tx.db.snapshot(name, *revision)?.file != file {
        return Ok(());
    }
    let phase = if standing.phase == Phase::Paused { Phase::Shelved } else { Phase::Orphaned };
    let left = phases::finish(&page.routine, standing, phase, reason, tx.at);
    plan::conclude(tx, page, left, Change::Finished)
}

/// `may_take` says whether a name may be taken from the routine, and the file, that hold it. It changes nothing
/// before it refuses.
fn accept(
    tx: &mut Tx<'_>,
    offer: Offer,
    origin: Origin,
    may_take: impl Fn(&Record, &Path) -> bool,
    purpose: Purpose,
    count: &mut Option<usize>,
) -> Result<()> {
    let Offer { snapshot, routine } = offer;
    let (name, at) = (routine.name.clone(), tx.at);
    events::refuse_cycle(tx, &routine, &snapshot.origin())?;
    let Some(stored) = tx.db.record(&name)? else {
        make_room(tx, &name, count)?;
        let revision = tx.db.save_snapshot(&name, &snapshot, at.now)?;
        if routine.checklist().is_some() {
            tx.db.is_first_telling(Once::Reading(&name))?;
        }
        let mut record = Record { name, revision, origin, standing: phases::fresh(&routine, at.now, at.zone) };
        record.standing.is_braked = tx.db.put_under_brake(&record.name)?;
        return plan::conclude(
            tx,
            Page { record, routine: Arc::new(routine), stored: None },
            Vec::new(),
            Change::Added,
        );
    };

    let before = tx.db.snapshot(&name, stored.revision)?;
    let (moved, edited) = (before.file != snapshot.file, before.text != snapshot.text);
    // A line that has been written to a file is the same routine.
    let is_saved_line = before.format == Format::Line && !edited;
    let phase = stored.standing.phase;
    match phase {
        Phase::Removed if origin == Origin::Folder && !moved && !edited => return Ok(()),
        Phase::Removed => make_room(tx, &name, count)?,
        _ if moved && !is_saved_line && !may_take(&stored, &before.file) => {
            return Err(name_is_held(&name, &snapshot, &before, origin));
        }
        _ => {}
    }

    let old = routine::parse(&before).map_or_else(|_| routine.clone(), |parsed| parsed.routine);
    let mut record = stored.clone();
    let standing = &mut record.standing;
    // A file that was renamed inside a folder is the same routine; one put in another's place by hand is not.
    let replaced = moved && origin == Origin::Added && !is_saved_line;
    let (left, change) = match phase {
        Phase::Active | Phase::Paused if !replaced && (edited || moved) => {
            (phases::revise(&old, &routine, standing, at), Change::Updated)
        }
        // The room that it makes is for the run that needed it, and not for a new one.
        Phase::Finished if !replaced && old.differs_only_in_limits(&routine) => (Vec::new(), Change::Updated),
        Phase::Finished if edited && purpose == Purpose::OneRun => (Vec::new(), Change::Updated),
        Phase::Orphaned | Phase::Shelved if !edited && !replaced => {
            (phases::resume(&routine, standing, at), Change::Resumed)
        }
        _ if edited || replaced || phase == Phase::Removed => {
            let left = phases::finish(&old, standing, Phase::Finished, String::new(), at);
            phases::restart(&old, &routine, standing, at);
            let restarted = if phase.state() == RoutineState::Finished { Change::Restarted } else { Change::Updated };
            (left, if phase == Phase::Removed { Change::Added } else { restarted })
        }
        _ => (Vec::new(), Change::Unchanged),
    };
    if standing.phase == Phase::Active && phase != Phase::Active {
        // No file starts work while the brake is on.
        standing.is_braked = tx.db.put_under_brake(&name)?;
        if phase == Phase::Shelved {
            phases::pause(standing, "as it was before its file went".to_owned());
        }
    }
    let per_run = |it: &Routine| {
        let limits = budget::limits(it, tx.config).into_iter();
        limits.filter(|limit| limit.window == Window::Run).collect::<Vec<_>>()
    };
    if edited && per_run(&old) != per_run(&routine) {
        tx.db.forget_allowances(&name)?;
    }
    if (&old.agent, &old.model, &old.fallback, &old.env_file)
        != (&routine.agent, &routine.model, &routine.fallback, &routine.env_file)
    {
        tx.db.forget_lineups(&name)?;
    }
    if routine.checklist().is_some() && (change == Change::Added || old.checklist() != routine.checklist()) {
        tx.db.is_first_telling(Once::Reading(&name))?;
    }
    if old.notify.quiet_hours != routine.notify.quiet_hours {
        tx.ops(&routine).review_quiet_hours()?;
    }
    if before != snapshot {
        record.revision = tx.db.save_snapshot(&name, &snapshot, at.now)?;
    }
    if moved || origin == Origin::Folder {
        record.origin = origin;
    }
    let routine = Arc::new(routine);
    tx.effects.extend(edited.then(|| Effect::Revised(Arc::clone(&routine))));
    plan::conclude(tx, Page { record, routine, stored: Some(stored) }, left, change)
}

/// `count` is that of the routines, once it is known.
fn make_room(tx: &Tx<'_>, name: &RoutineName, count: &mut Option<usize>) -> Result<()> {
    let before = count.map_or_else(|| tx.db.routine_count(), Ok)?;
    if before >= MAX_ROUTINES {
        return Err(Fault::bad_input(format!("`{name}` would pass the limit of 100,000 routines"))
            .fix("remove some with `loopctl rm`"));
    }
    *count = Some(before + 1);
    Ok(())
}

/// To be called while the old default zone is still in force.
pub fn leave_zone(tx: &mut Tx<'_>) -> Result<()> {
    for record in tx.db.records()? {
        tx.apart(&record.name, None, |tx| {
            let Some(mut page) = tx.page_of(&record.name)? else { return Ok(()) };
            let left = phases::leave_zone(&page.routine, &mut page.record.standing, tx.at);
            plan::replan(tx, &mut page, left)
        })?;
    }
    Ok(())
}

fn name_is_held(name: &RoutineName, offered: &Snapshot, holder: &Snapshot, origin: Origin) -> Fault {
    let fix = match origin {
        Origin::Added => "choose another with --name, or take it over with --replace".to_owned(),
        Origin::Folder => format!("give this file another `name`, or run `loopctl rm {name}` and reload"),
    };
    Fault::bad_input(format!("{}: the name `{name}` is held by {}", offered.origin(), holder.origin())).fix(fix)
}
