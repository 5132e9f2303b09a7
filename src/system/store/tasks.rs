//! What is remembered of checklists' tasks.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Json, Millis, instant, maybe_instant};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::task::TaskState;

impl Db<'_> {
    /// Those that have left the file too.
    pub fn tasks(self, routine: &RoutineName) -> Result<Vec<TaskState>> {
        self.all("SELECT * FROM tasks WHERE routine = ?", [routine], |row| {
            Ok(TaskState {
                name: row.get("name")?,
                timing: row.get::<_, Json<_>>("timing")?.0,
                in_file: row.get("in_file")?,
                since: instant(row, "since")?,
                done: maybe_instant(row, "done")?,
                failures: row.get("failures")?,
                not_before: maybe_instant(row, "not_before")?,
                forced: row.get("forced")?,
            })
        })
    }

    pub fn save_task(self, routine: &RoutineName, task: &TaskState) -> Result<()> {
        let TaskState { name, timing, in_file, since, done, failures, not_before, forced } = task;
        self.change(
            "REPLACE INTO tasks (routine, name, timing, in_file, since, done, failures, not_before, forced) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                routine,
                name,
                Json(timing),
                in_file,
                Millis(*since),
                done.map(Millis),
                failures,
                not_before.map(Millis),
                forced
            ],
        )?;
        Ok(())
    }

    pub fn force_tasks(self, routine: &RoutineName) -> Result<()> {
        self.change("UPDATE tasks SET forced = in_file WHERE routine = ?", [routine]).map(drop)
    }

    pub fn forget_tasks(self, routine: &RoutineName) -> Result<()> {
        self.change("DELETE FROM tasks WHERE routine = ?", [routine]).map(drop)
    }

    pub fn delete_tasks_gone_before(self, moment: Timestamp) -> Result<()> {
        self.change("DELETE FROM tasks WHERE NOT in_file AND coalesce(done, since) < ?", [Millis(moment)]).map(drop)
    }
}
