//! Tasks that cannot be done, so that one of them does not hold up the rest of a list.

use serde::{Deserialize, Serialize};

use super::progress::RunProgress;
use super::tags;
use crate::model::routine::Routine;
use crate::model::run::{Ending, Outcome};
use crate::model::story::{Blocked, Progress};
use crate::rules::todo;

/// Its owner hears of no more than these one by one.
const MAX_TOLD: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Obstacles {
    /// The title of the task that the pass at work, or the next, is pointed at.
    present: Option<String>,
    /// What its agents have said.
    pub said: Vec<Blocked>,
    /// What its list showed last, and those of them that its owner has yet to hear of.
    pub listed: Vec<String>,
    pub unannounced: Vec<String>,
    /// With no list, the whole job is the task.
    of_job: Option<String>,
}

impl RunProgress {
    pub fn record_tasks(&mut self, tasks: Option<&Progress>) {
        let (Some(tasks), own) = (tasks, &mut self.obstacles) else { return };
        self.recap.task_counts = (self.recap.task_counts.0.max(tasks.total), tasks.total);
        own.present = tasks.next.as_deref().map(todo::title);
        let new = tasks.blocked.iter().filter(|it| !own.listed.contains(it));
        own.unannounced.extend(new.take(MAX_TOLD.saturating_sub(own.listed.len())).cloned());
        // Setting a task aside is a step through the list, though no file changes.
        if tasks.blocked.len() > own.listed.len() {
            self.passes.idle_in_a_row = 0;
        }
        own.listed.clone_from(&tasks.blocked);
    }

    pub(super) fn record_blocked(&mut self, routine: &Routine) {
        let why = tags::blocked(&self.passes.reply).filter(|_| routine.uses_agent() && routine.goes_on());
        match routine.task_list() {
            Some(_) => {
                let said = self.obstacles.present.take().zip(why).map(|(task, why)| Blocked { task, why });
                self.obstacles.said.extend(said);
            }
            None => self.obstacles.of_job = why,
        }
    }

    pub(super) fn blocked_ending(&self) -> Option<Ending> {
        self.obstacles.of_job.as_ref().map(|why| Ending::new(Outcome::Exhausted, format!("it is blocked: {why}")))
    }
}
