//! When each routine next needs planning.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use crate::model::id::RoutineName;

#[derive(Default)]
pub struct Wakes {
    in_order: BTreeSet<(Timestamp, RoutineName)>,
    by_name: HashMap<RoutineName, Timestamp>,
}

impl Wakes {
    pub fn set(&mut self, name: RoutineName, wake: Option<Timestamp>) {
        if let Some(old) = self.by_name.remove(&name) {
            self.in_order.remove(&(old, name.clone()));
        }
        if let Some(wake) = wake {
            self.by_name.insert(name.clone(), wake);
            self.in_order.insert((wake, name));
        }
    }

    #[cfg(test)]
    pub fn of(&self, name: &RoutineName) -> Option<Timestamp> {
        self.by_name.get(name).copied()
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        self.in_order.first().map(|(wake, _)| *wake)
    }

    /// They stay due until they are set again, so a failed commit loses none.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = &RoutineName> {
        self.in_order.iter().take_while(move |(wake, _)| *wake <= now).map(|(_, name)| name)
    }
}
