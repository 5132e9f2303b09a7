//! A checklist, explained.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::explain::seconds;
use crate::model::check::Check;
use crate::model::period::Instant;
use crate::model::task::{Cadence, TaskState};
use crate::rules::checklist::{Checklist, Role};
use crate::rules::schedule::tasks;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskTimes {
    pub name: String,
    /// Its cadence and hours, in a line.
    pub schedule: String,
    pub every_seconds: Option<serde_json::Number>,
    pub cron: Option<String>,
    /// Null for one that goes along with each beat, or is over.
    #[schemars(with = "Option<Instant>")]
    pub next_at: Option<Timestamp>,
    /// Failed attempts in a row.
    pub failures: u32,
}

impl TaskTimes {
    pub fn of(task: &TaskState, now: Timestamp, zone: &TimeZone) -> Self {
        Self {
            name: task.name.clone(),
            schedule: task.timing.to_string(),
            every_seconds: if let Cadence::Every(period) = task.timing.cadence { seconds(period) } else { None },
            cron: if let Cadence::Cron(cron) = &task.timing.cadence { Some(cron.to_string()) } else { None },
            next_at: tasks::next_at(task, now, zone),
            failures: task.failures,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskExplanation {
    #[serde(flatten)]
    pub times: TaskTimes,
    pub line: usize,
    pub when: Option<Check>,
    /// What was assumed in reading its cadence.
    pub note: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub line: usize,
    pub title: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Outline {
    pub tasks: Vec<TaskExplanation>,
    /// What goes along with due tasks, and never causes a call.
    pub context: Vec<Passage>,
    /// What calls the model at each beat.
    pub each_beat: Vec<Passage>,
}

/// `known` is what the database has of a routine with this name.
pub fn outline(checklist: &Checklist, known: Vec<TaskState>, now: Timestamp, zone: &TimeZone) -> Outline {
    let mut known: HashMap<_, _> = known.into_iter().map(|task| (task.name.clone(), task)).collect();
    let mut outline = Outline::default();
    for part in &checklist.parts {
        let passage = Passage { line: part.line, title: part.title.clone() };
        match &part.role {
            Role::Context => outline.context.push(passage),
            Role::Beat => outline.each_beat.push(passage),
            Role::Task(task) => {
                let times =
                    TaskTimes::of(&tasks::seen(known.remove(&part.title), &part.title, &task.timing, now), now, zone);
                outline.tasks.push(TaskExplanation {
                    times,
                    line: part.line,
                    when: task.when.clone(),
                    note: task.note.clone(),
                });
            }
        }
    }
    outline
}
