//! Routines, their revisions, and the baselines of their `changed` checks.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::brake::HOLDS;
use super::sql::{Db, Millis, Read, instant, maybe_instant};
use crate::model::check::Digests;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RoutineName};
use crate::model::remedy::Remedy;
use crate::model::routine::Snapshot;
use crate::model::schedule_state::{Origin, Phase, ScheduleState};
use crate::model::text::nearest;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub name: RoutineName,
    pub revision: Revision,
    pub origin: Origin,
    pub standing: ScheduleState,
}

impl Db<'_> {
    /// Finds a removed routine too.
    pub fn record(self, name: &RoutineName) -> Result<Option<Record>> {
        self.first(&format!("SELECT *, {HOLDS} AS is_braked FROM routines WHERE name = ?"), [name], record)
    }

    /// The routine that a user means by `name`.
    pub fn named(self, name: &RoutineName) -> Result<Record> {
        if let Some(record) = self.record(name)?.filter(|record| record.standing.phase != Phase::Removed) {
            return Ok(record);
        }
        let fault = Fault::new(FaultKind::NotFound, format!("there is no routine named `{name}`"));
        Err(match nearest(name.as_str(), self.names()?.iter().map(RoutineName::as_str)) {
            Some(near) => fault.fix(format!("did you mean `{near}`?")),
            None => fault.remedy(Remedy::SeeRoutines),
        })
    }

    /// All but the removed, by name.
    pub fn names(self) -> Result<Vec<RoutineName>> {
        self.all_readable("SELECT name FROM routines WHERE phase <> ? ORDER BY name", [Phase::Removed], |row| {
            row.get(0)
        })
    }

    /// Of those, the ones that can be read.
    pub fn records(self) -> Result<Vec<Record>> {
        let sql = format!("SELECT *, {HOLDS} AS is_braked FROM routines WHERE phase <> ? ORDER BY name");
        self.all_readable(&sql, [Phase::Removed], record)
    }

    /// The routines that came from a routines folder and have not been removed, each with its file.
    pub fn folder_files(self) -> Result<Vec<(RoutineName, PathBuf)>> {
        let sql = "SELECT name, file FROM routines JOIN revisions ON routine = name AND number = revision \
                   WHERE origin = ? AND phase <> ?";
        self.all_readable(sql, params![Origin::Folder, Phase::Removed], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?.into()))
        })
    }

    pub fn delete_record(self, name: &RoutineName) -> Result<()> {
        self.change("DELETE FROM routines WHERE name = ?", [name]).map(drop)
    }

    pub fn routine_count(self) -> Result<usize> {
        Ok(self.value("SELECT count(*) FROM routines WHERE phase <> ?", [Phase::Removed])?.unwrap_or(0))
    }

    pub fn save_record(self, record: &Record) -> Result<()> {
        let Record { name, revision, origin, standing } = record;
        let ScheduleState { phase, is_braked: _, reason, anchor, cursor, expires_at, runs, failures, backoff_until } =
            standing;
        let [cursor, expires_at, backoff_until] = [cursor, expires_at, backoff_until].map(|at| at.map(Millis));
        self.change(
            "REPLACE INTO routines \
             (name, revision, origin, phase, reason, anchor, cursor, expires_at, runs, failures, backoff_until) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                name,
                revision,
                origin,
                phase,
                reason,
                Millis(*anchor),
                cursor,
                expires_at,
                runs,
                failures,
                backoff_until
            ],
        )?;
        Ok(())
    }

    pub fn snapshot(self, name: &RoutineName, revision: Revision) -> Result<Snapshot> {
        let found =
            self.first("SELECT * FROM revisions WHERE routine = ? AND number = ?", params![name, revision], |row| {
                Ok(Snapshot {
                    file: row.get::<_, String>("file")?.into(),
                    format: row.get("format")?,
                    text: row.get("text")?,
                    name: row.get::<_, bool>("renamed")?.then(|| name.clone()),
                    path: row.get("path")?,
                    user_home: row.get::<_, Option<String>>("user_home")?.map(PathBuf::from),
                })
            })?;
        found.ok_or_else(|| Fault::failed(format!("the database has no revision {revision} of `{name}`")))
    }

    pub fn newest_snapshot(self, name: &RoutineName) -> Result<Snapshot> {
        self.snapshot(name, self.newest_revision(name)?.unwrap_or(Revision(1)))
    }

    pub fn newest_revision(self, name: &RoutineName) -> Result<Option<Revision>> {
        self.value("SELECT max(number) FROM revisions WHERE routine = ?", [name])
    }

    /// Stores a snapshot, unless it is the same as the routine's newest.
    pub fn save_snapshot(self, name: &RoutineName, snapshot: &Snapshot, now: Timestamp) -> Result<Revision> {
        let newest = self.newest_revision(name)?;
        if let Some(newest) = newest
            && self.snapshot(name, newest).is_ok_and(|it| it == *snapshot)
        {
            return Ok(newest);
        }
        let revision = Revision(newest.map_or(1, |newest| newest.0 + 1));
        let Snapshot { file, format, text, name: renamed, path, user_home } = snapshot;
        let (file, user_home) = (file.to_string_lossy(), user_home.as_ref().map(|home| home.to_string_lossy()));
        self.change(
            "INSERT INTO revisions (routine, number, accepted_at, file, format, text, renamed, path, user_home) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![name, revision, Millis(now), file, format, text, renamed.is_some(), path, user_home],
        )?;
        Ok(revision)
    }

    pub fn baseline(self, name: &RoutineName) -> Result<Digests> {
        let rows = self.all("SELECT command, digest FROM baselines WHERE routine = ?", [name], |row| row.try_into())?;
        Ok(rows.into_iter().collect::<Digests>())
    }

    pub fn save_baseline(self, name: &RoutineName, digests: &Digests) -> Result<()> {
        digests.iter().try_for_each(|(command, digest)| {
            self.change(
                "REPLACE INTO baselines (routine, command, digest) VALUES (?, ?, ?)",
                params![name, command, digest],
            )
            .map(drop)
        })
    }

    pub fn forget_baseline(self, name: &RoutineName) -> Result<()> {
        self.change("DELETE FROM baselines WHERE routine = ?", [name]).map(drop)
    }
}

fn record(row: &Row<'_>) -> Read<Record> {
    Ok(Record {
        name: row.get("name")?,
        revision: row.get("revision")?,
        origin: row.get("origin")?,
        standing: ScheduleState {
            phase: row.get("phase")?,
            is_braked: row.get("is_braked")?,
            reason: row.get("reason")?,
            anchor: instant(row, "anchor")?,
            cursor: maybe_instant(row, "cursor")?,
            expires_at: maybe_instant(row, "expires_at")?,
            runs: row.get("runs")?,
            failures: row.get("failures")?,
            backoff_until: maybe_instant(row, "backoff_until")?,
        },
    })
}
