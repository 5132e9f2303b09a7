//! What one run of a checklist has to do.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::check::{Check, Finding, Verdict};
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::task::{Subject, TaskEnd};
use crate::model::text::last_line;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agenda {
    pub at: Timestamp,
    /// The text with no cadence is due.
    pub beat: bool,
    /// Nothing in the file can ever be due.
    pub is_empty: bool,
    pub tasks: Vec<DueTask>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DueTask {
    pub name: String,
    pub when: Option<Check>,
    pub finding: Option<Finding>,
}

impl DueTask {
    fn verdict(&self) -> Option<Verdict> {
        self.finding.as_ref().map(|finding| finding.verdict)
    }

    pub fn has_work(&self) -> bool {
        self.when.is_none() || matches!(self.verdict(), Some(Verdict::Yes(_)))
    }

    /// Why its `when` gave no answer.
    pub fn trouble(&self) -> Option<String> {
        let finding = self.finding.as_ref().filter(|finding| finding.verdict.proof().is_none())?;
        Some(format!("the `when` of \"{}\" could not be evaluated: {}", self.name, finding.summary))
    }
}

impl Agenda {
    pub fn with_work(&self) -> HashSet<&str> {
        self.tasks.iter().filter(|task| task.has_work()).map(|task| &*task.name).collect()
    }

    pub fn worked_on(&self) -> Vec<Subject> {
        let tasks = self.tasks.iter().filter(|task| task.has_work()).map(|task| Some(task.name.clone()));
        tasks.chain(self.beat.then_some(None)).collect()
    }

    pub fn gated_off(&self) -> impl Iterator<Item = Subject> {
        self.tasks
            .iter()
            .filter(|task| matches!(task.verdict(), Some(Verdict::No(_))))
            .map(|task| Some(task.name.clone()))
    }

    /// The next gate to try, with its task's index.
    pub fn next_gate(&self) -> Option<(usize, &Check)> {
        self.tasks
            .iter()
            .enumerate()
            .find_map(|(index, task)| Some((index, task.when.as_ref().filter(|_| task.finding.is_none())?)))
    }

    pub fn nothing_due(&self) -> Option<Ending> {
        let reason = if self.is_empty { "the checklist is empty" } else { "no task is due" };
        (!self.beat && self.tasks.is_empty()).then(|| Ending::skipped(Skip::NothingDue, reason))
    }

    /// How the run ends when the gates have left it nothing to do.
    pub fn all_gated(&self) -> Option<Ending> {
        if self.beat || self.tasks.iter().any(DueTask::has_work) {
            return None;
        }
        let troubles: Vec<_> = self.tasks.iter().filter_map(DueTask::trouble).collect();
        if !troubles.is_empty() {
            // One task's broken gate must not pause the others.
            return Some(Ending { is_blameless: true, ..Ending::new(Outcome::Failed, troubles.join("; ")) });
        }
        // What a gate printed may be the only sign of a slip in it.
        let named = |task: &DueTask| match task.finding.as_ref().and_then(|finding| last_line(&finding.output)) {
            Some(line) => format!("{} ({line})", task.name),
            None => task.name.clone(),
        };
        let names: Vec<_> = self.tasks.iter().take(5).map(named).collect();
        let more = if self.tasks.len() > names.len() { ", …" } else { "" };
        Some(Ending::skipped(Skip::Gate, format!("`when` does not hold for {}{more}", names.join(", "))))
    }

    /// A task that is left out was not got to.
    pub fn ends(&self, outcome: Outcome) -> Vec<TaskEnd> {
        let end = |task: &DueTask| {
            let done = match task.verdict() {
                Some(Verdict::No(_)) => true,
                _ if task.trouble().is_some() => false,
                _ if task.has_work() && outcome != Outcome::Skipped => outcome.is_success(),
                _ => return None,
            };
            Some(TaskEnd { name: task.name.clone(), done, at: self.at })
        };
        self.tasks.iter().filter_map(end).collect()
    }
}
