//! The brake: whether it is on, and which routines have been freed from it.

use jiff::Timestamp;

use super::sql::{Db, Millis};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::schedule_state::Phase;

/// Whether it holds a row of `routines`.
pub(super) const HOLDS: &str = "EXISTS (SELECT 1 FROM brake) AND NOT EXISTS (SELECT 1 FROM freed WHERE routine = name)";

impl Db<'_> {
    pub fn is_braked(self) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM brake", [], |_| Ok(()))?.is_some())
    }

    /// For every routine. `None` releases it.
    pub fn set_brake(self, since: Option<Timestamp>) -> Result<()> {
        self.change("DELETE FROM brake", [])?;
        self.change("DELETE FROM freed", [])?;
        self.change("INSERT INTO brake (since) SELECT ?1 WHERE ?1 IS NOT NULL", [since.map(Millis)]).map(drop)
    }

    /// Those that may work though it is on.
    pub fn freed_routines(self) -> Result<Vec<RoutineName>> {
        let sql = "SELECT name FROM freed JOIN routines ON name = routine WHERE phase <> ? ORDER BY name";
        self.all_readable(sql, [Phase::Removed], |row| row.get(0))
    }

    pub fn free_from_brake(self, routine: &RoutineName) -> Result<()> {
        self.change("INSERT OR IGNORE INTO freed SELECT ? FROM brake", [routine]).map(drop)
    }

    /// Undoes that, and returns whether the brake now holds it.
    pub fn put_under_brake(self, routine: &RoutineName) -> Result<bool> {
        self.change("DELETE FROM freed WHERE routine = ?", [routine]).and_then(|_| self.is_braked())
    }
}
