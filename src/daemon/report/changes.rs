//! What has changed between two looks at the database, for the event stream.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Reports;
use crate::model::fault::Result;
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::run::{Run, RunState};
use crate::model::schedule_state::RoutineState;

/// New runs in one look. The rest come with the next.
const AT_ONCE: u32 = 500;

/// An event of the stream. `type` is also the event's name.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "StreamEvent")]
pub enum Change {
    /// It comes first, and again whenever one of its fields changes.
    Fleet { brake: bool, unread: u64 },
    /// A run is new, or has moved on.
    Run { run: Box<Run> },
    /// `state` and `revision` are null for one that was removed.
    Routine { name: RoutineName, state: Option<RoutineState>, revision: Option<Revision> },
}

/// What the last look found.
#[derive(Default)]
pub struct Seen {
    fleet: Option<Change>,
    routines: Option<BTreeMap<RoutineName, (RoutineState, Revision)>>,
    open: BTreeMap<RunId, Run>,
    /// The first id that has not been looked at. `None` starts after the newest.
    next: Option<RunId>,
}

impl Seen {
    pub fn from_run(next: Option<RunId>) -> Self {
        Self { next, ..Self::default() }
    }

    /// Going on from this run misses no run's end.
    pub fn bookmark(&self) -> Option<RunId> {
        self.open.keys().next().copied().into_iter().chain(self.next).min()
    }
}

impl Reports {
    pub fn changes(&self, seen: &mut Seen) -> Result<Vec<Change>> {
        self.view(|view| {
            let (db, mut changes) = (view.db, Vec::new());
            let fleet = Change::Fleet { brake: db.is_braked()?, unread: db.unread()? };
            changes.extend((seen.fleet.replace(fleet.clone()).as_ref() != Some(&fleet)).then_some(fleet));

            let now = db.records()?.into_iter().map(|it| (it.name, (it.standing.state(), it.revision))).collect();
            if let Some((before, now)) = seen.routines.replace(now).zip(seen.routines.as_ref()) {
                let removed = before.keys().filter(|name| !now.contains_key(name));
                for name in now.keys().filter(|name| before.get(name) != now.get(name)).chain(removed) {
                    let (state, revision) = now.get(name).copied().unzip();
                    changes.push(Change::Routine { name: name.clone(), state, revision });
                }
            }

            let first = seen.next.map_or_else(|| db.newest_run().map(|id| RunId(id.0 + 1)), Ok)?;
            let before = std::mem::take(&mut seen.open);
            let mut ids: Vec<_> = db.runs_from(first, AT_ONCE)?.into_iter().chain(before.keys().copied()).collect();
            ids.sort_unstable();
            ids.dedup();
            // An open run may lie beyond the new ones that fitted.
            let new = ids.iter().filter(|id| **id >= first).take(AT_ONCE as usize).last();
            seen.next = Some(new.map_or(first, |id| RunId(id.0 + 1)));
            // A skip that has folded into the row before it is gone.
            for run in ids.into_iter().filter_map(|id| view.run(id).ok()) {
                changes.extend((before.get(&run.id) != Some(&run)).then(|| Change::Run { run: Box::new(run.clone()) }));
                seen.open.extend((run.state != RunState::Ended).then_some((run.id, run)));
            }
            Ok(changes)
        })
    }
}
