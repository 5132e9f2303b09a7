//! Pruning and backups.

use std::fs::{self, File};
use std::path::Path;

use jiff::Timestamp;
use rusqlite::{ffi, params};

use super::open::for_reading;
use super::sql::{Db, Millis};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::system::os::places::private_file;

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

    pub fn runs_ended_before(self, moment: Timestamp, limit: u32) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE routine IN (SELECT routine FROM revisions) AND ended_at < ? LIMIT ?";
        self.all(sql, params![Millis(moment), limit], |row| row.get(0))
    }

    /// Their passes and ledger rows go with them. The roll-ups stay, so no budget is loosened. A row that a new
    /// skip has folded into since it was listed is spared.
    pub fn delete_runs(self, ids: &[RunId], ended_before: Timestamp) -> Result<()> {
        let delete =
            |id| self.change("DELETE FROM runs WHERE id = ? AND ended_at < ?", params![id, Millis(ended_before)]);
        ids.iter().try_for_each(|id| delete(id).map(drop))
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
