//! The routines for which something cannot be read or written, however often it is tried.

use std::collections::{BTreeMap, HashMap};

use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;

/// How long a damaged routine rests before it is planned again.
pub const RETRY: Period = Period::minutes(10);

#[derive(Default)]
pub struct Damage {
    routines: BTreeMap<RoutineName, String>,
    /// Runs whose state cannot be changed. They are left alone until a reload.
    stuck: HashMap<RunId, RoutineName>,
    has_changed: bool,
}

impl Damage {
    pub fn note(&mut self, name: RoutineName, run: Option<RunId>, why: String) {
        self.stuck.extend(run.map(|id| (id, name.clone())));
        if self.routines.insert(name.clone(), why.clone()).as_ref() != Some(&why) {
            tracing::error!(routine = name.as_str(), "{name} is damaged: {why}");
            self.has_changed = true;
        }
    }

    pub fn note_planned(&mut self, name: &RoutineName) {
        if self.stuck.values().all(|routine| routine != name) {
            self.has_changed |= self.routines.remove(name).is_some();
        }
    }

    pub fn forget_routine(&mut self, name: &RoutineName) {
        self.stuck.retain(|_, routine| routine != name);
        self.note_planned(name);
    }

    pub fn forget(&mut self) -> impl Iterator<Item = RoutineName> + use<> {
        std::mem::take(self).routines.into_keys()
    }

    pub fn stuck_runs(&self) -> impl Iterator<Item = RunId> {
        self.stuck.keys().copied()
    }

    /// All of them, if they have changed since this was last asked.
    pub fn news(&mut self) -> Option<BTreeMap<RoutineName, String>> {
        std::mem::take(&mut self.has_changed).then(|| self.routines.clone())
    }
}
