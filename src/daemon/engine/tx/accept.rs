//! Taking in routines: from `loopctl add`, and from the routines folders.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Page, Tx};
use crate::daemon::engine::command::{Change, Offer};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RoutineName;
use crate::model::routine::{Format, MAX_ROUTINES, Snapshot};
use crate::model::schedule_state::{Origin, Phase, RoutineState, ScheduleState};
use crate::rules::routine;
use crate::rules::schedule::phases;
use crate::system::store::Record;

/// What the routines folders hold.
#[derive(Debug, Default)]
pub struct Scan {
    /// Only the text of each: a whole fleet, parsed, would take several times the memory.
    pub files: Vec<(RoutineName, Snapshot)>,
    pub problems: Vec<Fault>,
}

impl Tx<'_> {
    pub fn add(&mut self, offers: Vec<Offer>, replace: bool) -> Result<()> {
        let mut files: HashMap<RoutineName, PathBuf> = HashMap::new();
        for offer in offers {
            let (name, file) = (&offer.routine.name, &offer.snapshot.file);
            if let Some(other) = files.insert(name.clone(), file.clone()).filter(|other| other != file) {
                let message = format!("{} and {} are both named `{name}`", other.display(), file.display());
                return Err(Fault::bad_input(message).fix("give one of them another `name`"));
            }
            self.accept(offer, Origin::Added, |_, _| replace)?;
        }
        Ok(())
    }

    /// A broken file is no offer and is not gone, so its last good revision runs on.
    pub fn sync_folders(&mut self, scan: Scan, exists: impl Fn(&Path) -> bool) -> Result<()> {
        let names: HashMap<_, _> =
            scan.files.iter().map(|(name, snapshot)| (snapshot.file.clone(), name.clone())).collect();
        let left_by = |record: &Record, file: &Path| match names.get(file) {
            _ if record.origin != Origin::Folder => None,
            Some(name) => (*name != record.name).then(|| format!("its file now defines `{name}`")),
            None => (!exists(file)).then(|| "its file was deleted".to_owned()),
        };
        self.receipt.problems = scan.problems;
        for (_, snapshot) in scan.files {
            let offer = routine::parse(&snapshot).map(|parsed| Offer { routine: parsed.routine, snapshot });
            match offer.and_then(|it| self.accept(it, Origin::Folder, |record, file| left_by(record, file).is_some())) {
                Err(fault) if fault.kind == FaultKind::BadInput => self.receipt.problems.push(fault),
                other => other?,
            }
        }
        for record in
            self.db.records()?.into_iter().filter(|record| record.standing.phase.state() != RoutineState::Finished)
        {
            let Some(reason) = left_by(&record, &self.db.snapshot(&record.name, record.revision)?.file) else {
                continue;
            };
            let Some(mut page) = self.page_of(&record.name)? else { continue };
            let phase = if record.standing.phase == Phase::Paused { Phase::Shelved } else { Phase::Orphaned };
            let left = phases::finish(&page.routine, &mut page.record.standing, phase, reason, self.at);
            self.conclude(page, left, Change::Finished)?;
        }
        Ok(())
    }

    /// `may_take` says whether a name may be taken from the routine, and the file, that hold it. It changes nothing
    /// before it refuses.
    fn accept(&mut self, offer: Offer, origin: Origin, may_take: impl Fn(&Record, &Path) -> bool) -> Result<()> {
        let Offer { snapshot, routine } = offer;
        let (name, at) = (routine.name.clone(), self.at);
        self.refuse_cycle(&routine, &snapshot.origin())?;
        let Some(stored) = self.db.record(&name)? else {
            self.make_room(&name)?;
            let revision = self.db.save_snapshot(&name, &snapshot, at.now)?;
            let mut record = Record { name, revision, origin, standing: phases::fresh(&routine, at.now, at.zone) };
            self.hold_under_brake(&mut record.standing)?;
            return self.conclude(Page { record, routine: Arc::new(routine), stored: None }, Vec::new(), Change::Added);
        };

        let before = self.db.snapshot(&name, stored.revision)?;
        let (moved, edited) = (before.file != snapshot.file, before.text != snapshot.text);
        // A line that has been written to a file is the same routine.
        let is_saved_line = before.format == Format::Line && !edited;
        let phase = stored.standing.phase;
        match phase {
            Phase::Removed if origin == Origin::Folder && !moved && !edited => return Ok(()),
            Phase::Removed => self.make_room(&name)?,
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
            Phase::Active | Phase::Paused | Phase::Braked if !replaced && (edited || moved) => {
                (phases::revise(&old, &routine, standing, at), Change::Updated)
            }
            Phase::Orphaned | Phase::Shelved if !edited && !replaced => {
                (phases::resume(&routine, standing, at), Change::Resumed)
            }
            _ if edited || replaced || phase == Phase::Removed => {
                let left = phases::finish(&old, standing, Phase::Finished, String::new(), at);
                phases::restart(&old, &routine, standing, at);
                let restarted =
                    if phase.state() == RoutineState::Finished { Change::Restarted } else { Change::Updated };
                (left, if phase == Phase::Removed { Change::Added } else { restarted })
            }
            _ => (Vec::new(), Change::Unchanged),
        };
        if standing.phase == Phase::Active && phase != Phase::Active {
            match phase {
                Phase::Shelved => phases::pause(standing, Phase::Paused, "as it was before its file went".to_owned()),
                _ => self.hold_under_brake(standing)?,
            }
        }
        if old.notify.quiet_hours != routine.notify.quiet_hours {
            self.ops(&routine).review_quiet_hours()?;
        }
        if before != snapshot {
            record.revision = self.db.save_snapshot(&name, &snapshot, at.now)?;
        }
        if moved || origin == Origin::Folder {
            record.origin = origin;
        }
        self.conclude(Page { record, routine: Arc::new(routine), stored: Some(stored) }, left, change)
    }

    /// No file starts work while the brake is on.
    fn hold_under_brake(&self, standing: &mut ScheduleState) -> Result<()> {
        if self.db.is_braked()? {
            phases::brake(standing);
        }
        Ok(())
    }

    fn make_room(&mut self, name: &RoutineName) -> Result<()> {
        let count = self.routine_count.map_or_else(|| self.db.routine_count(), Ok)?;
        if count >= MAX_ROUTINES {
            return Err(Fault::bad_input(format!("`{name}` would pass the limit of 100,000 routines"))
                .fix("remove some with `loopctl rm`"));
        }
        self.routine_count = Some(count + 1);
        Ok(())
    }

    /// To be called while the old default zone is still in force.
    pub fn leave_zone(&mut self) -> Result<()> {
        for record in self.db.records()? {
            let Some(mut page) = self.page_of(&record.name)? else { continue };
            let left = phases::leave_zone(&page.routine, &mut page.record.standing, self.at);
            self.replan(&mut page, left)?;
        }
        Ok(())
    }
}

fn name_is_held(name: &RoutineName, offered: &Snapshot, holder: &Snapshot, origin: Origin) -> Fault {
    let fix = match origin {
        Origin::Added => "choose another with --name, or take it over with --replace".to_owned(),
        Origin::Folder => format!("give this file another `name`, or run `loopctl rm {name}` and reload"),
    };
    Fault::bad_input(format!("{}: the name `{name}` is held by {}", offered.origin(), holder.origin())).fix(fix)
}
