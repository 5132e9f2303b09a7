//! What a loop adds to a run: its story, its waits for people, its progress, its reopening, and its worktree.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Json};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::limit::Limit;
use crate::model::story::{Awaited, Entry, Progress, TimelineEvent};
use crate::model::worktree::{Stage, Worktree};

impl Db<'_> {
    pub fn tell(self, run: RunId, pass: u32, what: TimelineEvent, at: Timestamp) -> Result<()> {
        self.change("INSERT INTO story (run, entry) VALUES (?, ?)", params![run, Json(Entry { pass, at, what })])
            .map(drop)
    }

    pub fn story(self, run: RunId) -> Result<Vec<Entry>> {
        self.all("SELECT entry FROM story WHERE run = ? ORDER BY id", [run], |row| row.get(0).map(|Json(entry)| entry))
    }

    pub fn await_person(self, run: RunId, awaited: Awaited, reason: &str) -> Result<()> {
        let sql = "UPDATE runs SET state = 'waiting', awaits = ?, reason = ? WHERE id = ? AND state <> 'ended'";
        self.change(sql, params![awaited, reason, run]).map(drop)
    }

    /// Ends the wait for a person, and takes the request out of the inbox.
    pub fn stop_awaiting(self, run: RunId) -> Result<()> {
        self.change("UPDATE runs SET awaits = NULL, by_hand = 1 WHERE id = ?", [run])?;
        let sql = "UPDATE inbox SET read = 1, cleared = 1 WHERE NOT cleared AND kind IN ('question', 'approval') \
                   AND run = ?1 AND routine = (SELECT routine FROM runs WHERE id = ?1)";
        self.change(sql, [run]).map(drop)
    }

    pub fn note_tasks(self, run: RunId, progress: &Progress) -> Result<()> {
        self.change("UPDATE runs SET progress = ? WHERE id = ?", params![Json(progress), run]).map(drop)
    }

    /// Puts a run that has ended back in the queue.
    pub fn reopen_run(self, run: RunId, allowance: &[Limit]) -> Result<()> {
        let sql = "UPDATE runs SET state = 'queued', outcome = NULL, reason = NULL, ended_at = NULL, stop_asked = 0, \
                   by_hand = 1, allowance = ? WHERE id = ?";
        self.change(sql, params![Json(allowance), run]).map(drop)
    }

    pub fn allowance(self, run: RunId) -> Result<Vec<Limit>> {
        Ok(self.value("SELECT allowance FROM runs WHERE id = ?", [run])?.map(|Json(limits)| limits).unwrap_or_default())
    }

    pub fn save_worktree(self, tree: &Worktree) -> Result<()> {
        let sql = "REPLACE INTO worktrees (run, stage, about) VALUES (?, ?, ?)";
        self.change(sql, params![tree.run, tree.stage, Json(tree)]).map(drop)
    }

    pub fn worktree(self, run: RunId) -> Result<Option<Worktree>> {
        Ok(self.value("SELECT about FROM worktrees WHERE run = ?", [run])?.map(|Json(tree)| tree))
    }

    /// Those at this stage whose runs have ended.
    pub fn idle_worktrees(self, stage: Stage) -> Result<Vec<RunId>> {
        let sql = "SELECT run FROM worktrees WHERE stage = ? \
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND state <> 'ended') ORDER BY run";
        self.all(sql, [stage], |row| row.get(0))
    }

    pub fn delete_spent_worktrees(self) -> Result<()> {
        let sql = "DELETE FROM worktrees WHERE stage IN (?, ?, ?) AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run)";
        self.change(sql, [Stage::Merged, Stage::Pushed, Stage::Gone]).map(drop)
    }
}
