//! Sums over the runs that have ended since a moment.

use jiff::Timestamp;
use rusqlite::params;

use super::history::any_outcome;
use super::ledger::UsageRow;
use super::sql::{Db, Millis, SPEND_SUMS, spend};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::run::Outcome;
use crate::model::worktree::Stage;

/// Of one routine.
pub struct Failures {
    pub count: u64,
    pub latest: RunId,
}

pub struct Night {
    /// The most frequent first.
    pub outcomes: Vec<(Outcome, u64)>,
    /// Those with a branch to merge first, then the best proved.
    pub delivered: Vec<RunId>,
    /// The latest first.
    pub failures: Vec<Failures>,
    /// By routine, the dearest first.
    pub usage: Vec<UsageRow>,
}

impl Db<'_> {
    pub fn night(self, since: Timestamp) -> Result<Night> {
        let ended = |outcomes: &str| format!("runs INDEXED BY runs_by_outcome WHERE {outcomes} AND ended_at >= ?1");
        let (all, since) = (ended(&any_outcome()), Millis(since));
        let outcomes = format!("SELECT outcome, count(*) FROM {all} GROUP BY outcome ORDER BY 2 DESC");
        let delivered = format!(
            "SELECT id, id IN (SELECT run FROM worktrees WHERE stage = ?2 AND about ->> 'settled' IS NULL) AS is_kept \
             FROM {} AND (outcome <> 'ok' OR is_kept) \
             ORDER BY is_kept DESC, instr('verified reviewed claimed ok', outcome), id DESC",
            ended("outcome IN ('verified', 'reviewed', 'claimed', 'ok')")
        );
        let failures = format!(
            "SELECT count(*), id, max(ended_at) FROM {} GROUP BY routine ORDER BY 3 DESC",
            ended("outcome IN ('failed', 'timed_out', 'exhausted', 'stalled', 'over_budget', 'interrupted')")
        );
        let usage = format!(
            "SELECT routine AS key, count(*) AS calls, count(usd) AS priced, {SPEND_SUMS} \
             FROM (SELECT id, routine FROM {all} UNION ALL SELECT id, routine FROM runs INDEXED BY runs_open WHERE state <> 'ended') \
             CROSS JOIN ledger ON run = id WHERE booked_at >= ?1 GROUP BY key ORDER BY sum(usd) DESC, sum(tokens) DESC"
        );
        Ok(Night {
            outcomes: self.all_readable(&outcomes, [&since], |row| row.try_into())?,
            delivered: self.all(&delivered, params![since, Stage::Kept], |row| row.get(0))?,
            failures: self.all(&failures, [&since], |row| Ok(Failures { count: row.get(0)?, latest: row.get(1)? }))?,
            usage: self.all(&usage, [&since], |row| {
                Ok(UsageRow { key: row.get("key")?, calls: row.get("calls")?, spend: spend(row)? })
            })?,
        })
    }

    /// `None` while there is no daily digest.
    pub fn digest_told_to(self) -> Result<Option<Timestamp>> {
        Ok(self.value("SELECT told_to FROM digest", [])?.map(|Millis(moment)| moment))
    }

    pub fn set_digest_told_to(self, moment: Option<Timestamp>) -> Result<()> {
        self.change("DELETE FROM digest", [])?;
        moment.into_iter().try_for_each(|it| self.change("INSERT INTO digest VALUES (?)", [Millis(it)]).map(drop))
    }
}
