//! Reading runs and passes back.

use jiff::Timestamp;
use rusqlite::{ToSql, params};
use strum::VariantNames;

use super::sql::{Db, Json, Millis, instant, maybe_instant, maybe_json};
use crate::model::agent::{Metering, SessionId};
use crate::model::fan::Tally;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::pool::Posting;
use crate::model::proof::CommitId;
use crate::model::remedy::Remedy;
use crate::model::run::{Cause, Outcome, Pass, Run, RunState};
use crate::model::tokens::Spend;

/// The characters of a reply that a list holds.
pub const BRIEF: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    Whole,
    /// Cut to [`BRIEF`].
    Brief,
}

#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    pub routine: Option<RoutineName>,
    /// Those that have ended since, or are still open.
    pub since: Option<Timestamp>,
    pub outcome: Option<Outcome>,
    /// In a reason or a reply, whatever the case of its ASCII letters.
    pub grep: Option<String>,
}

/// So that a search by time alone can use the index that begins with the outcome.
pub(super) fn any_outcome() -> String {
    format!("outcome IN ('{}')", Outcome::VARIANTS.join("', '"))
}

impl Db<'_> {
    /// The row that stands for `id`.
    pub fn run(self, id: RunId) -> Result<Run> {
        self.run_with(id, Replies::Whole)
    }

    /// Of a run's last pass, or of that one.
    pub fn reply(self, run: RunId, pass: Option<u32>) -> Result<Option<String>> {
        let sql = "SELECT reply FROM passes WHERE run = ? AND number <= ? ORDER BY number DESC LIMIT 1";
        self.value(sql, params![run, pass.unwrap_or(u32::MAX)])
    }

    pub fn run_with(self, id: RunId, replies: Replies) -> Result<Run> {
        let id = self.value("SELECT run FROM folded_runs WHERE id = ?", [id])?.unwrap_or(id);
        let (usage, children) = (self.spend_of(id, None)?, self.children(id)?);
        let branch = self.worktree(id)?.filter(|it| it.stage.has_branch()).map(|it| it.branch);
        let (pr_url, pr_trouble) =
            self.proposal(id)?.map(|it| (it.opened.map(|it| it.url), it.trouble)).unwrap_or_default();
        let sql = "SELECT *, (SELECT count(*) FROM passes WHERE run = ?1) AS passes, \
                   (SELECT status FROM passes WHERE run = ?1 AND status IS NOT NULL ORDER BY number DESC LIMIT 1) AS status, \
                   (SELECT iif(?2, substr(reply, 1, ?3), reply) FROM passes WHERE run = ?1 ORDER BY number DESC LIMIT 1) \
                   AS reply FROM runs WHERE id = ?1";
        let run = self.first(sql, params![id, replies == Replies::Brief, BRIEF], |row| {
            let state = super::state::state(row)?;
            Ok(Run {
                id,
                routine: row.get("routine")?,
                revision: row.get("revision")?,
                trigger: row.get("cause")?,
                state: state.kind(),
                outcome: row.get("outcome")?,
                skip: row.get("skip")?,
                count: row.get("count")?,
                reason: row.get("reason")?,
                due_at: instant(row, "due_at")?,
                last_due_at: instant(row, "last_due_at")?,
                started_at: maybe_instant(row, "started_at")?,
                ended_at: maybe_instant(row, "ended_at")?,
                passes: row.get("passes")?,
                status: row.get("status")?,
                reply: row.get("reply")?,
                pull_request: row.get("pull")?,
                issue: row.get("issue")?,
                pr_url,
                pr_trouble,
                parent: row.get("parent")?,
                item: row.get("item")?,
                items: Some(Tally::of(&children)).filter(|tally| tally.total > 0),
                awaits: state.awaits(),
                waits_for: state.waits_for(),
                progress: maybe_json(row, "progress")?,
                pool: row.get("pool")?,
                worker: maybe_json::<Posting>(row, "posting")?.map(|posting| posting.worker),
                usage,
                branch,
            })
        })?;
        run.ok_or_else(|| {
            Fault::new(
                FaultKind::NotFound,
                format!("there is no run {id}; a skip may have folded into the row before it"),
            )
            .remedy(Remedy::SeeRuns)
        })
    }

    pub fn metering(self, run: RunId) -> Result<Option<Metering>> {
        Ok(self.value("SELECT metering FROM runs WHERE id = ?", [run])?.map(|Json(metering)| metering))
    }

    fn matching(self, filter: &RunFilter, limit: u32) -> Result<Vec<RunId>> {
        let RunFilter { routine, since, outcome, grep } = filter;
        let escaped = |text: &String| text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
        let (pattern, since) = (grep.as_ref().map(|text| format!("%{}%", escaped(text))), since.map(Millis));
        let has = |column| format!("{column} LIKE :grep ESCAPE '\\'");
        let of_passes = format!("SELECT 1 FROM passes WHERE run = runs.id AND ({} OR {})", has("reply"), has("reason"));
        let rest = [
            routine.as_ref().map(|_| "routine = :routine".to_owned()),
            pattern.as_ref().map(|_| format!("({} OR EXISTS ({of_passes}))", has("reason"))),
        ];
        let rest: String = rest.into_iter().flatten().map(|it| format!(" AND {it}")).collect();
        let values: [(&str, &dyn ToSql); 5] =
            [(":routine", routine), (":since", &since), (":outcome", outcome), (":grep", &pattern), (":limit", &limit)];
        let find = |among: &str| {
            let sql = format!("SELECT id FROM runs {among}{rest} ORDER BY id DESC LIMIT :limit");
            let values: Vec<_> = values.into_iter().filter(|(name, _)| sql.contains(name)).collect();
            self.all(&sql, &values[..], |row| row.get(0))
        };
        let (ended, open) = match (outcome, &since) {
            (Some(_), _) => ("outcome = :outcome AND ended_at >= coalesce(:since, 0)".to_owned(), None),
            (None, Some(_)) => (format!("{} AND ended_at >= :since", any_outcome()), Some("state <> 'ended'")),
            (None, None) => return find("WHERE 1"),
        };
        // The index is not in the order of ids, so it serves what is rare. What is common is among the newest.
        let either = format!("{ended} OR {}", open.unwrap_or("0"));
        let newest = find(&format!("NOT INDEXED WHERE id > (SELECT max(id) FROM runs) - 2000 AND ({either})"))?;
        if newest.len() == limit as usize {
            return Ok(newest);
        }
        let open =
            open.map(|it| format!("UNION ALL SELECT id FROM runs INDEXED BY runs_open WHERE {it}")).unwrap_or_default();
        find(&format!("WHERE id IN (SELECT id FROM runs INDEXED BY runs_by_outcome WHERE {ended} {open})"))
    }

    /// Newest first, with brief replies.
    pub fn runs(self, routine: Option<&RoutineName>, limit: u32) -> Result<Vec<Run>> {
        self.runs_where(&RunFilter { routine: routine.cloned(), ..RunFilter::default() }, limit)
    }

    pub fn runs_where(self, filter: &RunFilter, limit: u32) -> Result<Vec<Run>> {
        let ids = self.matching(filter, limit);
        let read = |id| match self.run_with(id, Replies::Brief) {
            Err(fault) if !fault.may_pass => self.damaged_run(id, &fault).transpose(),
            run => Some(run),
        };
        ids?.into_iter().filter_map(read).collect()
    }

    /// What stands in a list for a row that cannot be read.
    fn damaged_run(self, id: RunId, fault: &Fault) -> Result<Option<Run>> {
        let run = |row: &rusqlite::Row<'_>| {
            let due_at = instant(row, "due_at").unwrap_or_default();
            Ok(Run {
                id,
                routine: row.get("routine")?,
                revision: row.get("revision")?,
                trigger: row.get("cause").unwrap_or(Cause::Schedule),
                state: row.get("state").unwrap_or(RunState::Ended),
                reason: Some(format!("its record is damaged: {fault}")),
                pr_url: None,
                pr_trouble: None,
                issue: None,
                count: 1,
                due_at,
                last_due_at: due_at,
                usage: self.spend_of(id, None).unwrap_or_default(),
                outcome: None,
                skip: None,
                started_at: None,
                ended_at: None,
                passes: 0,
                status: None,
                reply: None,
                awaits: None,
                waits_for: None,
                progress: None,
                branch: None,
                pull_request: None,
                parent: None,
                item: None,
                items: None,
                pool: None,
                worker: None,
            })
        };
        Ok(self.all_readable("SELECT * FROM runs WHERE id = ?", [id], run)?.pop())
    }

    /// Those from `first` on, and those that have not ended, oldest first.
    pub fn runs_from(self, first: RunId, limit: u32) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs INDEXED BY runs_open WHERE state <> 'ended' \
                   UNION SELECT * FROM (SELECT id FROM runs WHERE id >= ? ORDER BY id LIMIT ?) ORDER BY id";
        self.all(sql, params![first, limit], |row| row.get(0))
    }

    pub fn newest_run(self) -> Result<RunId> {
        Ok(self.value("SELECT max(id) FROM runs", [])?.unwrap_or(RunId(0)))
    }

    /// Of a routine's latest runs that have ended, oldest first.
    pub fn outcomes(self, routine: &RoutineName, limit: u32) -> Result<Vec<(RunId, Outcome)>> {
        let sql = "SELECT * FROM (SELECT id, outcome FROM runs WHERE routine = ? AND outcome IS NOT NULL AND parent IS NULL \
                   ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.all_readable(sql, params![routine, limit], |row| row.try_into())
    }

    pub fn last_ended(self, routine: &RoutineName) -> Result<Option<RunId>> {
        let sql = "SELECT id FROM runs WHERE routine = ? AND ended_at IS NOT NULL AND parent IS NULL ORDER BY ended_at DESC, id DESC LIMIT 1";
        self.value(sql, [routine])
    }

    /// The latest that tells how the routine fares: no skip does, unless it found the work done.
    pub fn last_telling(self, routine: &RoutineName) -> Result<Option<RunId>> {
        let sql = "SELECT id FROM runs WHERE routine = ? AND ended_at IS NOT NULL AND parent IS NULL \
                   AND (outcome NOT IN ('skipped', 'cancelled', 'interrupted') OR skip = 'done') ORDER BY ended_at DESC, id DESC LIMIT 1";
        self.value(sql, [routine])
    }

    /// What the goal's check found last, in the routine's latest runs.
    pub fn last_check(self, routine: &RoutineName) -> Result<Option<String>> {
        let sql = "SELECT checked FROM passes WHERE checked IS NOT NULL AND run IN \
                   (SELECT id FROM runs WHERE routine = ? AND parent IS NULL ORDER BY id DESC LIMIT 10) \
                   ORDER BY run DESC, number DESC LIMIT 1";
        self.value(sql, [routine])
    }

    /// The run whose transcript a reader most likely wants: the newest that is no skip, else the newest that ran a check.
    pub fn most_telling(self, routine: &RoutineName) -> Result<Option<RunId>> {
        let sql = "SELECT coalesce( \
            (SELECT id FROM runs WHERE routine = ?1 AND ended_at IS NULL ORDER BY id LIMIT 1), \
            (SELECT id FROM runs WHERE routine = ?1 AND started_at IS NOT NULL AND skip IS NULL AND parent IS NULL ORDER BY id DESC LIMIT 1), \
            (SELECT id FROM runs WHERE routine = ?1 AND started_at IS NOT NULL ORDER BY id DESC LIMIT 1))";
        self.value(sql, [routine])
    }

    /// With brief replies.
    pub fn passes(self, run: RunId) -> Result<Vec<Pass>> {
        let sql = "SELECT number, started_at, ended_at, outcome, reason, checked, diffstat, checkpoint, session, status, \
                   agent, coalesce(model, (SELECT model FROM ledger WHERE run = passes.run AND pass = number \
                   AND model <> 'unknown' ORDER BY tokens DESC LIMIT 1)) AS model, \
                   substr(reply, 1, ?) AS reply FROM passes WHERE run = ? ORDER BY number";
        let mut passes = self.all(sql, params![BRIEF, run], |row| {
            Ok(Pass {
                number: row.get("number")?,
                started_at: instant(row, "started_at")?,
                ended_at: maybe_instant(row, "ended_at")?,
                outcome: row.get("outcome")?,
                reason: row.get("reason")?,
                check: row.get("checked")?,
                diffstat: maybe_json(row, "diffstat")?,
                commit: row.get::<_, Option<_>>("checkpoint")?.map(CommitId),
                session: row.get::<_, Option<String>>("session")?.as_deref().and_then(SessionId::checked),
                agent: row.get("agent")?,
                model: row.get("model")?,
                status: row.get("status")?,
                reply: row.get("reply")?,
                usage: Spend::default(),
            })
        })?;
        for pass in &mut passes {
            pass.usage = self.spend_of(run, Some(pass.number))?;
        }
        Ok(passes)
    }
}
