//! What is remembered of each agent between runs: holds for its provider, and conversations.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::{Db, Json, Millis, Read, instant, maybe_json};
use crate::model::agent::{AccountKey, SessionId};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::trouble::{HeldBy, Hold};
use crate::rules::lifecycle::{Caller, Lineup};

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

    pub fn lift_hold(self, account: &AccountKey) -> Result<()> {
        self.change("DELETE FROM holds WHERE account = ?", [&account.0]).map(drop)
    }

    pub fn save_lineup(self, run: RunId, lineup: &Lineup) -> Result<()> {
        self.change("UPDATE runs SET lineup = ? WHERE id = ?", params![Json(lineup), run]).map(drop)
    }

    /// The agents that a run waits for, if it does. One from before format 10 has only `parked_on`.
    pub fn lineup(self, run: RunId) -> Result<Option<Lineup>> {
        self.first("SELECT lineup, parked_on FROM runs WHERE id = ? AND parked_on IS NOT NULL", [run], |row| {
            let alone = Lineup { callers: vec![Caller::of(AccountKey(row.get("parked_on")?))], stamp: None };
            Ok(maybe_json(row, "lineup")?.unwrap_or(alone))
        })
    }

    /// Has each run of a routine that waits for its agents choose them anew.
    pub fn forget_lineups(self, routine: &RoutineName) -> Result<()> {
        let sql = "UPDATE runs SET lineup = ? WHERE routine = ? AND ended_at IS NULL AND parked_on IS NOT NULL";
        self.change(sql, params![Json(Lineup::default()), routine]).map(drop)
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
    Ok(Hold {
        account: AccountKey(row.get("account")?),
        by: HeldBy::Provider,
        until: instant(row, "until")?,
        reason: row.get("reason")?,
    })
}
