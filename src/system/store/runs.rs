//! Writing a run's life: queued, running, waiting, its passes, and its end.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::providers::conversation_key;
use super::sql::{Db, Json, Millis, Read, instant};
use crate::model::agent::Metering;
use crate::model::fault::{Fault, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::pull::PullRef;
use crate::model::run::{Cause, Ending, RunState, Skip, Stretch};
use crate::model::step::WorkReport;
use crate::model::story::Awaited;
use crate::rules::policy::{PassResult, RunProgress};

pub struct NewRun<'a> {
    pub routine: &'a RoutineName,
    pub revision: Revision,
    pub cause: Cause,
    pub times: Stretch,
}

/// A run that has not ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenRun {
    pub id: RunId,
    pub routine: RoutineName,
    pub revision: Revision,
    pub cause: Cause,
    pub state: RunState,
    pub due_at: Timestamp,
    /// It has begun a pass, spent something, or fanned out.
    pub worked: bool,
    /// It left off for its provider.
    pub is_parked: bool,
    pub awaits: Option<Awaited>,
    /// A person started it, or told it to go on.
    pub by_hand: bool,
    /// A restart takes it up again.
    pub loops: bool,
    /// A step of it is on a worker, which goes on with it while no daemon looks.
    pub is_away: bool,
    pub has_worktree: bool,
    pub pull: Option<PullRef>,
    pub parent: Option<RunId>,
    pub item: Option<String>,
    /// How many children it has at work at once, if it has listed its items.
    pub parallel: Option<u32>,
}

impl OpenRun {
    /// Some process holds its lock, unless that process has died. `loopctl run` does so even while the run waits.
    pub fn is_owned(&self) -> bool {
        self.state == RunState::Running || self.cause == Cause::Foreground
    }

    /// What it has done so far was done under its revision, so it goes on under that.
    pub fn keeps_revision(&self) -> bool {
        self.worked || self.is_away || self.has_worktree || self.parent.is_some()
    }

    /// The fan-out that it is, or is a child of.
    pub fn family(&self) -> Option<RunId> {
        self.parent.or(self.parallel.map(|_| self.id))
    }

    pub fn goes_on_after_restart(&self) -> bool {
        self.loops && self.cause != Cause::Foreground
    }
}

/// A run that has just ended, and the row that stands for it: its own, or the earlier one that it folded into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Closed {
    pub run: RunId,
    pub row: RunId,
}

const OPEN: &str = "SELECT id, routine, revision, cause, state, due_at, parked_on IS NOT NULL AS is_parked, \
    awaits, by_hand, loops, is_away, pull, parent, item, parallel, EXISTS (SELECT 1 FROM worktrees WHERE run = runs.id) AS has_worktree, \
    tokens > 0 OR parallel IS NOT NULL OR EXISTS (SELECT 1 FROM passes WHERE run = runs.id) AS worked FROM runs";

impl Db<'_> {
    pub fn queue_run(self, run: &NewRun<'_>) -> Result<RunId> {
        let Stretch { first, last, count } = run.times;
        self.change(
            "INSERT INTO runs (routine, revision, cause, state, count, due_at, last_due_at, by_hand) \
             VALUES (?1, ?2, ?3, 'queued', ?4, ?5, ?6, ?3 = 'manual')",
            params![run.routine, run.revision, run.cause, count, Millis(first), Millis(last)],
        )?;
        Ok(RunId(self.0.last_insert_rowid()))
    }

    /// Moves a queued run to running, and returns whether it was still queued. Another revision's history is dropped.
    pub fn start_run(self, id: RunId, revision: Revision, loops: bool, now: Timestamp) -> Result<bool> {
        let sql = "UPDATE runs SET state = 'running', reason = NULL, parked_on = NULL, revision = ?1, loops = ?2, \
                   history = iif(revision = ?1, history, NULL), started_at = coalesce(started_at, ?3) \
                   WHERE id = ?4 AND state = 'queued'";
        Ok(self.change(sql, params![revision, loops, Millis(now), id])? == 1)
    }

    /// Puts an open run in the queue, or takes it out to wait.
    pub fn move_run(self, id: RunId, state: RunState, reason: Option<&str>) -> Result<()> {
        self.change(
            "UPDATE runs SET state = ?, reason = ? WHERE id = ? AND state <> 'ended'",
            params![state, reason, id],
        )
        .map(drop)
    }

    pub fn mark_manual(self, id: RunId) -> Result<()> {
        self.change("UPDATE runs SET cause = ?, by_hand = 1 WHERE id = ?", params![Cause::Manual, id]).map(drop)
    }

    pub fn save_progress(self, id: RunId, progress: &RunProgress) -> Result<()> {
        self.change("UPDATE runs SET history = ? WHERE id = ?", params![Json(progress.stored()), id]).map(drop)
    }

    pub fn progress(self, id: RunId) -> Result<Option<RunProgress>> {
        let stored = self.value("SELECT history FROM runs WHERE id = ?", [id])?;
        let damaged = |error| Fault::failed(format!("the stored progress of run {id} cannot be read: {error}"));
        stored.map(|Json(stored)| RunProgress::from_stored(&stored).map_err(damaged)).transpose()
    }

    pub fn ask_to_stop(self, id: RunId) -> Result<()> {
        self.change("UPDATE runs SET stop_asked = 1 WHERE id = ?", [id]).map(drop)
    }

    pub fn is_asked_to_stop(self, id: RunId) -> Result<bool> {
        Ok(self.value("SELECT stop_asked FROM runs WHERE id = ?", [id])?.unwrap_or(false))
    }

    /// Ends an open run. A skip folds into the routine's previous row, if that is a like one.
    pub fn end_run(self, run: &OpenRun, ending: &Ending, now: Timestamp) -> Result<Closed> {
        self.cut_off(run.id, ending, now)?;
        if run.awaits.is_some() {
            self.stop_awaiting(run.id)?;
        }
        let (id, may_go_on) = (run.id, run.loops && ending.can_continue());
        self.change(
            "UPDATE runs SET state = 'ended', is_away = 0, outcome = ?, skip = ?, reason = ?, ended_at = ?, \
             history = iif(?, history, NULL) WHERE id = ?",
            params![ending.outcome, ending.skip, ending.reason, Millis(now), may_go_on, id],
        )?;
        if run.parent.is_some() {
            self.forget_conversation(&conversation_key(&run.routine, Some(id)))?;
            if ending.outcome.is_success() || ending.skip == Some(Skip::Done) {
                self.remember_item(run)?;
            }
            return Ok(Closed { run: id, row: id });
        }
        if ending.outcome.is_success() {
            self.save_baseline(&run.routine, &ending.digests)?;
        }
        let like = self.value(
            "SELECT id FROM (SELECT id, skip, revision, parent FROM runs WHERE routine = ? AND id < ? ORDER BY id DESC LIMIT 1) \
             WHERE skip = ? AND revision = ? AND parent IS NULL",
            params![run.routine, id, ending.skip, run.revision],
        )?;
        // One that worked before it had to wait keeps its row, and with it its calls.
        let like = like.filter(|_| !run.worked);
        if let Some(earlier) = like {
            self.fold(run, earlier)?;
        }
        Ok(Closed { run: id, row: like.unwrap_or(id) })
    }

    /// Ends the pass that a run left open, and books the calls that it left in flight.
    pub fn cut_off(self, run: RunId, ending: &Ending, now: Timestamp) -> Result<()> {
        self.forfeit(run, now)?;
        let sql = "UPDATE passes SET ended_at = ?, outcome = ?, reason = ? WHERE run = ? AND ended_at IS NULL";
        self.change(sql, params![Millis(now), ending.outcome, ending.reason, run]).map(drop)
    }

    fn fold(self, run: &OpenRun, earlier: RunId) -> Result<()> {
        self.change(
            "UPDATE runs SET count = runs.count + new.count, last_due_at = new.last_due_at, ended_at = new.ended_at, \
             reason = new.reason FROM (SELECT * FROM runs WHERE id = ?) AS new WHERE runs.id = ?",
            [run.id, earlier],
        )?;
        if matches!(run.cause, Cause::Manual | Cause::Foreground) {
            self.change("INSERT INTO folded_runs (id, run) VALUES (?, ?)", [run.id, earlier])?;
        }
        self.change("DELETE FROM runs WHERE id = ?", [run.id]).map(drop)
    }

    pub fn open_run(self, id: RunId) -> Result<Option<OpenRun>> {
        self.first(&format!("{OPEN} WHERE id = ? AND state <> 'ended'"), [id], open_run)
    }

    /// Oldest first.
    pub fn open_runs_of(self, name: &RoutineName) -> Result<Vec<OpenRun>> {
        self.all(&format!("{OPEN} WHERE routine = ? AND ended_at IS NULL ORDER BY id"), [name], open_run)
    }

    pub fn open_runs_in(self, state: RunState) -> Result<Vec<OpenRun>> {
        self.all(
            &format!("{OPEN} INDEXED BY runs_open WHERE state <> 'ended' AND state = ? ORDER BY id"),
            [state],
            open_run,
        )
    }

    pub fn owned_runs(self) -> Result<Vec<OpenRun>> {
        let open = [self.open_runs_in(RunState::Running)?, self.open_runs_in(RunState::Waiting)?].concat();
        Ok(open.into_iter().filter(OpenRun::is_owned).collect())
    }

    pub fn begin_pass(self, run: RunId, number: u32, now: Timestamp) -> Result<()> {
        self.change("REPLACE INTO passes (run, number, started_at) VALUES (?, ?, ?)", params![run, number, Millis(now)])
            .map(drop)
    }

    pub fn end_pass(
        self,
        run: RunId,
        number: u32,
        result: &PassResult,
        report: &WorkReport,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE passes SET ended_at = ?, outcome = ?, reason = ?, status = ?, reply = nullif(?, ''), diffstat = ? \
                   WHERE run = ? AND number = ?";
        self.change(
            sql,
            params![
                Millis(now),
                result.outcome,
                result.reason,
                result.status,
                report.reply,
                report.changes.as_ref().map(Json),
                run,
                number
            ],
        )
        .map(drop)
    }

    /// Takes back a pass that its provider turned away, unless it had spent something. Returns whether it did.
    pub fn withdraw_pass(self, run: RunId, number: u32) -> Result<bool> {
        let sql = "DELETE FROM passes WHERE run = ?1 AND number = ?2 \
                   AND NOT EXISTS (SELECT 1 FROM ledger WHERE run = ?1 AND pass = ?2)";
        Ok(self.change(sql, params![run, number])? > 0)
    }

    /// The first that is noted stands, which is the worker's if the routine has one.
    pub fn note_metering(self, run: RunId, metering: &Metering) -> Result<()> {
        self.change("UPDATE runs SET metering = ? WHERE id = ? AND metering IS NULL", params![Json(metering), run])
            .map(drop)
    }

    pub fn note_check(self, run: RunId, number: u32, found: &str) -> Result<()> {
        self.change("UPDATE passes SET checked = ? WHERE run = ? AND number = ?", params![found, run, number]).map(drop)
    }
}

fn open_run(row: &Row<'_>) -> Read<OpenRun> {
    Ok(OpenRun {
        id: row.get("id")?,
        routine: row.get("routine")?,
        revision: row.get("revision")?,
        cause: row.get("cause")?,
        state: row.get("state")?,
        due_at: instant(row, "due_at")?,
        worked: row.get("worked")?,
        is_parked: row.get("is_parked")?,
        awaits: row.get("awaits")?,
        by_hand: row.get("by_hand")?,
        loops: row.get("loops")?,
        is_away: row.get("is_away")?,
        pull: row.get("pull")?,
        parent: row.get("parent")?,
        item: row.get("item")?,
        parallel: row.get("parallel")?,
        has_worktree: row.get("has_worktree")?,
    })
}
