//! What a loop adds to a run: its story, its task list, its allowance, its proof, and its worktree.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Json};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::limit::Limit;
use crate::model::proof::{CommitId, ProofRecord};
use crate::model::story::{Entry, Progress, TimelineEvent};
use crate::model::worktree::{Settled, Stage, Worktree};

impl Db<'_> {
    pub fn tell(self, run: RunId, pass: u32, what: TimelineEvent, at: Timestamp) -> Result<()> {
        self.change("INSERT INTO story (run, entry) VALUES (?, ?)", params![run, Json(Entry { pass, at, what })])
            .map(drop)
    }

    pub fn story(self, run: RunId) -> Result<Vec<Entry>> {
        self.all("SELECT entry FROM story WHERE run = ? ORDER BY id", [run], |row| row.get(0).map(|Json(entry)| entry))
    }

    pub fn note_checkpoint(self, run: RunId, pass: u32, commit: &CommitId) -> Result<()> {
        self.change("UPDATE passes SET checkpoint = ? WHERE run = ? AND number = ?", params![commit.0, run, pass])
            .map(drop)
    }

    /// A run that has been reopened has none until it ends again.
    pub fn proof(self, run: RunId) -> Result<Option<ProofRecord>> {
        Ok(self.value("SELECT proof FROM runs WHERE id = ? AND state = 'ended'", [run])?.map(|Json(proof)| proof))
    }

    /// For what is found out after a run has ended.
    pub fn add_to_reason(self, run: RunId, remark: &str) -> Result<()> {
        self.change("UPDATE runs SET reason = reason || '; ' || ? WHERE id = ?", params![remark, run]).map(drop)
    }

    pub fn note_tasks(self, run: RunId, progress: &Progress) -> Result<()> {
        self.change("UPDATE runs SET progress = ? WHERE id = ?", params![Json(progress), run]).map(drop)
    }

    pub fn save_allowance(self, run: RunId, allowance: &[Limit]) -> Result<()> {
        self.change("UPDATE runs SET allowance = ? WHERE id = ?", params![Json(allowance), run]).map(drop)
    }

    /// The routine's own limits hold again for every run that `continue` gave others.
    pub fn forget_allowances(self, routine: &RoutineName) -> Result<()> {
        self.change("UPDATE runs SET allowance = NULL WHERE routine = ? AND allowance IS NOT NULL", [routine]).map(drop)
    }

    pub fn allowance(self, run: RunId) -> Result<Vec<Limit>> {
        Ok(self.value("SELECT allowance FROM runs WHERE id = ?", [run])?.map(|Json(limits)| limits).unwrap_or_default())
    }

    pub fn save_worktree(self, tree: &Worktree) -> Result<()> {
        if let Some(remark) = tree.later_remark() {
            let sql = "UPDATE runs SET reason = replace(reason, ?, ?) WHERE id = ?";
            self.change(sql, params![tree.kept_remark(), remark, tree.run])?;
        }
        let sql = "REPLACE INTO worktrees (run, stage, about) VALUES (?, ?, ?)";
        self.change(sql, params![tree.run, tree.stage, Json(tree)]).map(drop)
    }

    pub fn worktree(self, run: RunId) -> Result<Option<Worktree>> {
        Ok(self.value("SELECT about FROM worktrees WHERE run = ?", [run])?.map(|Json(tree)| tree))
    }

    /// Those at this stage whose runs have ended, and are not held.
    pub fn idle_worktrees(self, stage: Stage) -> Result<Vec<RunId>> {
        let sql = "SELECT run FROM worktrees WHERE stage = ? \
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run AND (state <> 'ended' OR held IS NOT NULL)) ORDER BY run";
        self.all(sql, [stage], |row| row.get(0))
    }

    /// Those whose branches wait to be merged, newest first.
    pub fn unsettled_worktrees(self) -> Result<Vec<Worktree>> {
        let trees = self.idle_worktrees(Stage::Kept)?.into_iter().rev().filter_map(|run| self.worktree(run).ok()?);
        Ok(trees.filter(|tree| tree.settled.is_none()).collect())
    }

    /// Returns whether its branch is still kept.
    pub fn settle_worktree(self, run: RunId, how: Settled) -> Result<bool> {
        let Some(tree) = self.worktree(run)?.filter(|tree| tree.stage == Stage::Kept) else { return Ok(false) };
        self.save_worktree(&Worktree { settled: Some(how), ..tree }).map(|()| true)
    }

    pub fn delete_spent_worktrees(self) -> Result<()> {
        let sql = "DELETE FROM worktrees WHERE stage IN (?, ?, ?) AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run)";
        self.change(sql, [Stage::Merged, Stage::Pushed, Stage::Gone]).map(drop)
    }
}
