//! How a checklist's reading differs from the one that its stored tasks came from.

use std::collections::HashMap;

use super::Checklist;
use crate::model::routine::Missed;
use crate::model::task::{Cadence, TaskState};
use crate::model::text::quoted;

const SHOWN: usize = 20;

impl Checklist {
    /// A line for each.
    pub fn changes_from(&self, stored: &[TaskState], missed: Missed) -> Vec<String> {
        let mut stored: HashMap<_, _> =
            stored.iter().filter(|it| it.in_file).map(|it| (&it.name, &it.timing)).collect();
        let mut changes = Vec::new();
        for (part, task) in self.tasks() {
            let (name, timing) = (quoted(&part.title), &task.timing);
            changes.extend(match stored.remove(&part.title) {
                None => Some(format!("{name} is now a task: {timing}")),
                Some(before) => (before != timing).then(|| format!("{name} is now {timing}, and was {before}")),
            });
        }
        let mut gone: Vec<_> = stored.into_keys().collect();
        gone.sort();
        changes.extend(gone.into_iter().map(|name| format!("{} is no longer a task of its own", quoted(name))));
        let bound = |title: &String| format!("{} now goes along with every task, and never runs alone", quoted(title));
        changes.extend(self.rules.iter().map(bound));
        if missed == Missed::Skip && self.tasks().any(|(_, task)| task.timing.cadence != Cadence::Beat) {
            changes.push("its tasks now follow missed = \"skip\", and do not run late".to_owned());
        }
        if changes.len() > SHOWN {
            changes.splice(SHOWN.., [format!("and {} more", changes.len() - SHOWN)]);
        }
        changes
    }
}
