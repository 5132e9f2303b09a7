//! Pruning and backups.

use std::fs::{self, File};
use std::path::Path;

use jiff::Timestamp;
use rusqlite::{ffi, params};

use super::open::for_reading;
use super::sql::{Db, Millis};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::system::os::files::private_file;

/// Whether `head` has no parent, and ended before ?1 as all its children did.
const IS_OLD: &str = "ended_at < ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE id = head.parent) \
    AND NOT EXISTS (SELECT 1 FROM runs WHERE parent = head.id AND (ended_at IS NULL OR ended_at >= ?1))";

impl Db<'_> {
    /// Reads the whole file, looking for damage.
    pub fn verify(self) -> Result<()> {
        match self.value::<String>("PRAGMA quick_check(1)", [])?.filter(|found| found != "ok") {
            Some(damage) => {
                Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(damage)).into())
            }
            None => Ok(()),
        }
    }

    /// A fan-out's budget is the sum of its rows, so a parent and its children are listed together or not at all.
    pub fn runs_ended_before(self, moment: Timestamp, families: u32) -> Result<Vec<RunId>> {
        let sql = format!(
            "WITH heads AS (SELECT id FROM runs AS head WHERE routine IN (SELECT routine FROM revisions) AND {IS_OLD} LIMIT ?2) \
             SELECT id FROM heads UNION ALL SELECT id FROM runs WHERE parent IN heads"
        );
        self.all(&sql, params![Millis(moment), families], |row| row.get(0))
    }

    /// Their passes and ledger rows go with them. The roll-ups stay, so no budget is loosened. What has been reopened
    /// since it was listed, or has had a new skip fold into it, is spared.
    pub fn delete_runs(self, ids: &[RunId], ended_before: Timestamp) -> Result<()> {
        let head = format!("DELETE FROM runs AS head WHERE {IS_OLD} AND id = ?2");
        for id in ids {
            if self.change(&head, params![Millis(ended_before), id])? > 0 {
                self.change("DELETE FROM runs WHERE parent = ?", [id])?;
            }
        }
        Ok(())
    }

    /// Deletes old revisions that nothing names. A routine's newest stays, so that numbers are never used twice.
    pub fn delete_revisions_before(self, moment: Timestamp) -> Result<()> {
        let sql = "DELETE FROM revisions AS old WHERE accepted_at < ? \
                   AND EXISTS (SELECT 1 FROM revisions WHERE routine = old.routine AND number > old.number) \
                   AND NOT EXISTS (SELECT 1 FROM routines WHERE name = old.routine AND revision = old.number) \
                   AND NOT EXISTS (SELECT 1 FROM runs WHERE routine = old.routine AND revision = old.number)";
        self.change(sql, [Millis(moment)]).map(drop)
    }
}

/// Writes a consistent copy of the database. `target` appears whole or not at all.
pub fn back_up(database: &Path, target: &Path) -> Result<()> {
    let Some((connection, _)) = for_reading(database)? else { return Ok(()) };
    let partial = target.with_file_name("partial");
    let failed = |error| Fault::io("write", target, &error);
    let _ = fs::remove_file(&partial);
    let copy = || {
        private_file(&partial).map_err(failed)?;
        connection.execute("VACUUM INTO ?", [partial.to_string_lossy()])?;
        File::open(&partial)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&partial, target))
            .map_err(failed)
    };
    copy().inspect_err(|_| drop(fs::remove_file(&partial)))
}
