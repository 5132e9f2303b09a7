//! Keeping the tasks' times in step with the file and with the runs.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Ops;
use crate::model::fault::Result;
use crate::model::notice::{Alert, Kind};
use crate::model::run::{Cause, Ending, Skip};
use crate::model::task::TaskState;
use crate::model::text::shell_word;
use crate::rules::checklist::Checklist;
use crate::rules::lifecycle::OpenRun;
use crate::rules::policy::{Agenda, DueTask};
use crate::rules::schedule::tasks;
use crate::system::store::Once;

impl Ops<'_> {
    /// Takes in the file as its owner left it. New tasks start from `since`.
    pub fn take_in(self, checklist: &Checklist, since: Timestamp) -> Result<HashMap<String, TaskState>> {
        self.report_problems(&checklist.problems)?;
        self.tell_of_new_reading(checklist)?;
        self.sync(checklist, |task| task.since = since)
    }

    /// The stored tasks are what an earlier version made of the file, if this one has not read it yet.
    fn tell_of_new_reading(self, checklist: &Checklist) -> Result<()> {
        let (name, Some(file)) = (&self.routine.name, self.routine.checklist()) else { return Ok(()) };
        if checklist.parts.is_empty()
            || self.db.record(name)?.is_none()
            || !self.db.is_first_telling(Once::Reading(name))?
        {
            return Ok(());
        }
        let changes = checklist.changes_from(&self.db.tasks(name)?, self.routine.schedule.missed);
        if changes.is_empty() {
            return Ok(());
        }
        let text = format!(
            "this version of loopd reads {} differently:\n- {}\n\n`loopctl check {}` shows how it is read.",
            file.display(),
            changes.join("\n- "),
            shell_word(&file.display().to_string())
        );
        self.raise(Alert::new(Kind::Warning, &text))
    }

    /// Takes in the file after a pass. A task that is new now may be the agent's own, and must not wake it at once.
    pub fn take_in_after_pass(self, checklist: &Checklist) -> Result<()> {
        self.sync(checklist, |task| tasks::defer(task, self.routine, self.now)).map(drop)
    }

    fn sync(self, checklist: &Checklist, if_new: impl Fn(&mut TaskState)) -> Result<HashMap<String, TaskState>> {
        let routine = &self.routine.name;
        let mut known: HashMap<_, _> =
            self.db.tasks(routine)?.into_iter().map(|task| (task.name.clone(), task)).collect();
        let mut current = HashMap::new();
        for (part, task) in checklist.tasks() {
            let before = known.remove(&part.title);
            let mut state = tasks::seen(before.clone(), &part.title, &task.timing, self.now);
            if before.is_none() {
                if_new(&mut state);
            }
            if before.as_ref() != Some(&state) {
                self.db.save_task(routine, &state)?;
            }
            current.insert(part.title.clone(), state);
        }
        for gone in known.into_values().filter(|task| task.in_file) {
            self.db.save_task(routine, &TaskState { in_file: false, ..gone })?;
        }
        Ok(current)
    }

    /// What `run` has to do.
    pub fn agenda(self, checklist: &Checklist, run: &OpenRun) -> Result<Agenda> {
        // From the run's own due time, so that the tasks' grids fall on the routine's.
        let states = self.take_in(checklist, run.due_at.min(self.now))?;
        let (is_beat, zone) = (run.cause != Cause::Task, self.config.zone_of(self.routine));
        let takes_all = self.routine.schedule.trigger.fires_once();
        let is_due =
            |name| takes_all || states.get(name).is_some_and(|state| tasks::is_due(state, is_beat, self.now, zone));
        let due = checklist.tasks().filter(|(part, _)| is_due(&part.title));
        Ok(Agenda {
            at: self.now,
            beat: is_beat && checklist.has_beat_text(),
            is_empty: checklist.is_empty() && checklist.problems.is_empty(),
            tasks: due
                .map(|(part, task)| DueTask { name: part.title.clone(), when: task.when.clone(), finding: None })
                .collect(),
        })
    }

    /// Returns whether some task is still failing.
    pub(super) fn settle_tasks(self, ending: &Ending) -> Result<bool> {
        let had_no_chance =
            matches!(ending.skip, Some(Skip::Missed | Skip::Overlap | Skip::InactiveHours | Skip::Backoff));
        if self.routine.checklist().is_none() || had_no_chance {
            return Ok(false);
        }
        let ends: HashMap<_, _> = ending.tasks.iter().map(|end| (&end.name, end)).collect();
        let zone = self.config.zone_of(self.routine);
        let mut is_failing = false;
        for mut task in self.db.tasks(&self.routine.name)? {
            let before = task.clone();
            match ends.get(&task.name) {
                Some(end) => tasks::conclude(&mut task, end, self.routine, self.now, zone),
                // One that fell due after the run had looked is for the next run, at once.
                None if tasks::is_due(&before, false, ending.looked_at.unwrap_or(self.now), zone)
                    && !(task.forced && ending.looked_at.is_some()) =>
                {
                    tasks::defer(&mut task, self.routine, self.now);
                }
                None => {}
            }
            is_failing |= task.in_file && task.failures > 0;
            if task != before {
                self.db.save_task(&self.routine.name, &task)?;
            }
        }
        Ok(is_failing)
    }
}
