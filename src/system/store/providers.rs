//! What is remembered of each agent between runs: holds for its provider, and conversations.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::{Db, Json, Millis, Read, instant};
use crate::model::agent::{AccountKey, SessionId};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::trouble::Hold;

/// Each child of a fan-out has a conversation of its own.
pub fn conversation_key(routine: &RoutineName, child: Option<RunId>) -> String {
    child.map_or(routine.to_string(), |run| format!("{routine}/{run}"))
}

impl Db<'_> {
    /// An earlier end never shortens a hold.
    pub fn put_on_hold(self, hold: &Hold) -> Result<()> {
        let sql = "INSERT INTO holds (account, until, reason) VALUES (?, ?, ?) \
                   ON CONFLICT DO UPDATE SET until = excluded.until, reason = excluded.reason WHERE excluded.until > until";
        self.change(sql, params![hold.account.0, Millis(hold.until), hold.reason]).map(drop)
    }

    pub fn hold_on(self, account: &AccountKey, now: Timestamp) -> Result<Option<Hold>> {
        self.first("SELECT * FROM holds WHERE account = ? AND until > ?", params![account.0, Millis(now)], hold)
    }

    /// The hold that a run waits for, while it lasts.
    pub fn hold_of(self, run: RunId, now: Timestamp) -> Result<Option<Hold>> {
        let sql = "SELECT * FROM holds WHERE account = (SELECT parked_on FROM runs WHERE id = ?) AND until > ?";
        self.first(sql, params![run, Millis(now)], hold)
    }

    /// Ends the holds that a routine's runs wait for, and returns whether there were any.
    pub fn lift_holds(self, routine: &RoutineName, now: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM holds WHERE until > ? \
                   AND account IN (SELECT parked_on FROM runs WHERE routine = ? AND ended_at IS NULL)";
        Ok(self.change(sql, params![Millis(now), routine])? > 0)
    }

    /// With the number of its latest passes that gave no `<status>`.
    pub fn conversation(self, key: &str, agent: &AccountKey, dir: &Path) -> Result<Option<(SessionId, u32)>> {
        let sql = "SELECT session, silent FROM conversations WHERE routine = ? AND account = ? AND dir = ?";
        let found = self.first(sql, params![key, agent.0, dir.to_string_lossy()], |row| row.try_into())?;
        Ok(found.map(|(Json(session), silent)| (session, silent)))
    }

    /// How many passes in a row of this conversation gave no `<status>`.
    pub fn silence(self, key: &str) -> Result<u32> {
        Ok(self.value("SELECT max(silent) FROM conversations WHERE routine = ?", [key])?.unwrap_or(0))
    }

    pub fn save_conversation(
        self,
        key: &str,
        agent: &AccountKey,
        dir: &Path,
        id: &SessionId,
        silent: u32,
    ) -> Result<()> {
        let sql = "REPLACE INTO conversations (routine, account, dir, session, silent) VALUES (?, ?, ?, ?, ?)";
        self.change(sql, params![key, agent.0, dir.to_string_lossy(), Json(id), silent]).map(drop)
    }

    pub fn forget_conversation(self, key: &str) -> Result<()> {
        self.change("DELETE FROM conversations WHERE routine = ?", [key]).map(drop)
    }
}

fn hold(row: &Row<'_>) -> Read<Hold> {
    Ok(Hold { account: AccountKey(row.get("account")?), until: instant(row, "until")?, reason: row.get("reason")? })
}
