//! A fan-out's items and children.

use std::collections::HashSet;

use jiff::Timestamp;
use rusqlite::params;

use super::runs::NewRun;
use super::sql::{Db, Json};
use crate::model::fan::Child;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::run::{Cause, RunState, Stretch};
use crate::rules::lifecycle::OpenRun;

impl Db<'_> {
    pub fn add_items(self, parent: RunId, items: &[String], parallel: u32, remembers: bool) -> Result<()> {
        let sql = "INSERT INTO items (parent, position, item, remembers) SELECT ?, key, value, ? FROM json_each(?)";
        if self.change(sql, params![parent, remembers, Json(items)])? > 0 {
            self.change("UPDATE runs SET parallel = ? WHERE id = ?", params![parallel, parent])?;
        }
        Ok(())
    }

    /// In the order of their items. One that its parent's end left unstarted, or that has been pruned, has ended.
    pub fn children(self, parent: RunId) -> Result<Vec<Child>> {
        let sql = "SELECT items.item, items.run, child.state, child.outcome, child.skip, \
                   items.run IS NULL AND parent.state <> 'ended' FROM items JOIN runs AS parent ON parent.id = items.parent \
                   LEFT JOIN runs AS child ON child.id = items.run WHERE items.parent = ? ORDER BY position";
        self.all(sql, [parent], |row| {
            let otherwise = if row.get(5)? { RunState::Queued } else { RunState::Ended };
            let state = row.get::<_, Option<_>>(2)?.unwrap_or(otherwise);
            Ok(Child { item: row.get(0)?, run: row.get(1)?, state, outcome: row.get(3)?, skip: row.get(4)? })
        })
    }

    /// Queues a run for the next item, if there is one.
    pub fn queue_child(self, parent: &OpenRun, now: Timestamp) -> Result<Option<RunId>> {
        let sql = "SELECT position, item FROM items WHERE parent = ? AND run IS NULL ORDER BY position LIMIT 1";
        let Some((position, item)) = self.first(sql, [parent.id], |row| <(i64, String)>::try_from(row))? else {
            return Ok(None);
        };
        let cause = if parent.cause == Cause::Foreground { Cause::Foreground } else { Cause::Parent };
        let id = self.queue_run(
            &NewRun { routine: &parent.routine, revision: parent.revision, cause, times: Stretch::single(now) },
            now,
        )?;
        self.change(
            "UPDATE runs SET parent = ?, item = ?, by_hand = ? WHERE id = ?",
            params![parent.id, item, parent.by_hand, id],
        )?;
        self.change("UPDATE items SET run = ? WHERE parent = ? AND position = ?", params![id, parent.id, position])?;
        Ok(Some(id))
    }

    /// Whether an item has yet to start, or to end.
    pub fn has_open_items(self, parent: RunId) -> Result<bool> {
        let sql = "SELECT 1 WHERE EXISTS (SELECT 1 FROM items WHERE parent = ?1 AND run IS NULL) \
                   OR EXISTS (SELECT 1 FROM runs WHERE parent = ?1 AND ended_at IS NULL)";
        Ok(self.value::<i64>(sql, [parent])?.is_some())
    }

    /// Makes the runs that were started by hand heed their routine's pause.
    pub fn heed_pause(self, routine: &RoutineName) -> Result<()> {
        self.change("UPDATE runs SET by_hand = 0 WHERE routine = ? AND ended_at IS NULL", [routine]).map(drop)
    }

    pub fn is_item_done(self, routine: &RoutineName, item: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM done_items WHERE routine = ? AND item = ?";
        Ok(self.value::<i64>(sql, params![routine, item])?.is_some())
    }

    pub(super) fn remember_item(self, child: &OpenRun) -> Result<()> {
        let sql =
            "INSERT OR IGNORE INTO done_items SELECT ?, item FROM items WHERE parent = ? AND run = ? AND remembers";
        self.change(sql, params![child.routine, child.parent, child.id]).map(drop)
    }

    /// Those of `open` that no child has done. A task that is no longer open is forgotten, so it is new if it comes back.
    pub fn undone_items(self, routine: &RoutineName, open: &[String]) -> Result<Vec<String>> {
        let sql = "DELETE FROM done_items WHERE routine = ? AND item NOT IN (SELECT value FROM json_each(?))";
        self.change(sql, params![routine, Json(open)])?;
        self.new_items(routine, open)
    }

    /// The same, but nothing is forgotten: a tracker that is down lists nothing, and its tickets are not new afterwards.
    pub fn new_items(self, routine: &RoutineName, open: &[String]) -> Result<Vec<String>> {
        let sql = "SELECT item FROM done_items WHERE routine = ? AND item IN (SELECT value FROM json_each(?))";
        let done = self.all(sql, params![routine, Json(open)], |row| row.get(0))?;
        let mut seen: HashSet<String> = done.into_iter().collect();
        Ok(open.iter().filter(|item| seen.insert((*item).clone())).cloned().collect())
    }
}
