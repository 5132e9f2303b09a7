//! Writing a run: its row, its progress, its passes, and its end.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::providers::conversation_key;
use super::sql::{Db, Json, Millis, Read, instant};
use crate::model::agent::{Chosen, Metering, SessionId};
use crate::model::fault::{Fault, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::run::{Cause, Ending, RunState, Skip, Stretch};
use crate::model::steering::Held;
use crate::model::step::WorkReport;
use crate::rules::lifecycle::{Event, OpenRun};
use crate::rules::policy::{PassResult, RunProgress};

pub struct NewRun<'a> {
    pub routine: &'a RoutineName,
    pub revision: Revision,
    pub cause: Cause,
    pub times: Stretch,
}

/// A run that has just ended, and the row that stands for it: its own, or the earlier one that it folded into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Closed {
    pub run: RunId,
    pub row: RunId,
}

const OPEN: &str = "SELECT id, routine, revision, cause, state, wait, parked_on, keeps_place, due_at, \
    coalesce(queued_at, due_at) AS queued_at, is_wait_told, by_hand, held IS NOT NULL AS is_held, loops, is_away, pull, parent, item, parallel, \
    EXISTS (SELECT 1 FROM worktrees WHERE run = runs.id) AS has_worktree, \
    tokens > 0 OR parallel IS NOT NULL OR EXISTS (SELECT 1 FROM passes WHERE run = runs.id) AS worked FROM runs";

impl Db<'_> {
    pub fn queue_run(self, run: &NewRun<'_>, now: Timestamp) -> Result<RunId> {
        let Stretch { first, last, count } = run.times;
        self.change(
            "INSERT INTO runs (routine, revision, cause, state, wait, count, due_at, last_due_at, by_hand, queued_at) \
             VALUES (?1, ?2, ?3, 'queued', 'slot', ?4, ?5, ?6, ?3 = 'manual', ?7)",
            params![run.routine, run.revision, run.cause, count, Millis(first), Millis(last), Millis(now)],
        )?;
        Ok(RunId(self.0.last_insert_rowid()))
    }

    /// Returns whether it was still queued. Another revision's progress is dropped.
    pub fn start_run(self, id: RunId, revision: Revision, loops: bool, now: Timestamp) -> Result<bool> {
        let sql = "UPDATE runs SET revision = ?1, loops = ?2, history = iif(revision = ?1, history, NULL), \
                   started_at = coalesce(started_at, ?3) WHERE id = ?4";
        Ok(self.advance(id, &Event::Start, None, now)?
            && self.change(sql, params![revision, loops, Millis(now), id])? == 1)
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
        let (id, may_go_on) = (run.id, run.loops && ending.skip.is_none());
        self.advance(id, &Event::End(ending.outcome, ending.skip), Some(&ending.reason), now)?;
        self.change(
            "UPDATE runs SET is_away = 0, history = iif(?, history, NULL), is_complete = ?, proof = ?, \
             held = nullif(held, ?) WHERE id = ?",
            params![may_go_on, !ending.can_continue(), ending.proof.as_ref().map(Json), Json(Held::Pause), id],
        )?;
        if run.parent.is_some() {
            self.forget_conversation(&conversation_key(&run.routine, Some(id)))?;
            if (ending.outcome.is_success() && !ending.is_doubted) || ending.skip == Some(Skip::Done) {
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

    /// Like the next, it leaves out a row that cannot be read, which is found when its routine is planned.
    pub fn open_runs_in(self, state: RunState) -> Result<Vec<OpenRun>> {
        let sql = format!("{OPEN} INDEXED BY runs_open WHERE state <> 'ended' AND state = ? ORDER BY id");
        self.all_readable(&sql, [state], open_run)
    }

    /// Those whose lock some process holds, unless it has died.
    pub fn owned_runs(self) -> Result<Vec<OpenRun>> {
        let owned = "INDEXED BY runs_owned WHERE state = 'running' OR (cause = 'foreground' AND state <> 'ended')";
        self.all_readable(&format!("{OPEN} {owned} ORDER BY id"), [], open_run)
    }

    pub fn routine_of(self, id: RunId) -> Result<Option<RoutineName>> {
        self.value("SELECT routine FROM runs WHERE id = ?", [id])
    }

    /// Whether `continue` could reopen it.
    pub fn has_progress(self, id: RunId) -> Result<bool> {
        Ok(self.value("SELECT history IS NOT NULL AND NOT is_complete FROM runs WHERE id = ?", [id])?.unwrap_or(false))
    }

    pub fn begin_pass(self, run: RunId, number: u32, agent: Option<&Chosen>, now: Timestamp) -> Result<()> {
        let (name, model) = (agent.map(|it| &it.name), agent.and_then(|it| it.model.as_ref()));
        let sql = "REPLACE INTO passes (run, number, started_at, agent, model) VALUES (?, ?, ?, ?, ?)";
        self.change(sql, params![run, number, Millis(now), name, model]).map(drop)
    }

    pub fn end_pass(
        self,
        run: RunId,
        number: u32,
        result: &PassResult,
        report: &WorkReport,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "UPDATE passes SET ended_at = ?, outcome = ?, reason = ?, status = ?, reply = nullif(?, ''), diffstat = ?, \
                   session = ? \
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
                report.session.as_ref().map(SessionId::as_str),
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
        state: super::state::state(row)?,
        queued_at: instant(row, "queued_at")?,
        is_wait_told: row.get("is_wait_told")?,
        due_at: instant(row, "due_at")?,
        worked: row.get("worked")?,
        by_hand: row.get("by_hand")?,
        is_held: row.get("is_held")?,
        loops: row.get("loops")?,
        is_away: row.get("is_away")?,
        pull: row.get("pull")?,
        parent: row.get("parent")?,
        item: row.get("item")?,
        parallel: row.get("parallel")?,
        has_worktree: row.get("has_worktree")?,
    })
}
