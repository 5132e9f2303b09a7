//! The figures of each subscription, and the run that is out to learn them.

use jiff::Timestamp;
use rusqlite::params;

use super::sql::{Db, Json, Millis, maybe_json};
use crate::model::agent::{Login, LoginKey};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::period::Period;
use crate::model::quota::QuotaState;

/// One that no run has used for this long is forgotten.
const KEPT: Period = Period::hours(35 * 24);

pub struct LoginRow {
    pub key: LoginKey,
    pub agent: String,
    pub state: QuotaState,
    pub is_certain: bool,
}

impl Db<'_> {
    /// A state that cannot be read is unknown, and is learnt again.
    pub fn quota_state(self, login: &LoginKey) -> Result<QuotaState> {
        let states = self.all_readable("SELECT state FROM logins WHERE key = ?", [login], |row| row.get(0))?;
        Ok(states.into_iter().next().map(|Json(state)| state).unwrap_or_default())
    }

    /// With it, the run that went first has done its part.
    pub fn save_quota_state(self, login: &LoginKey, state: &QuotaState, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO logins (key, agent, used_at, state) VALUES (?, '', ?, ?) \
                   ON CONFLICT DO UPDATE SET state = excluded.state, scout = NULL";
        self.change(sql, params![login, Millis(now), Json(state)]).map(drop)
    }

    pub fn note_login_use(self, login: &Login, agent: &str, routine: &RoutineName, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO logins (key, agent, is_certain, used_at) VALUES (?, ?, ?, ?) \
                   ON CONFLICT DO UPDATE SET agent = excluded.agent, is_certain = excluded.is_certain, used_at = excluded.used_at";
        self.change(sql, params![login.key, agent, login.is_certain, Millis(now)])?;
        self.change("DELETE FROM logins WHERE used_at < ?", [Millis(KEPT.before(now))])?;
        self.change("INSERT OR IGNORE INTO login_users VALUES (?, ?)", params![login.key, routine]).map(drop)
    }

    pub fn logins(self, now: Timestamp) -> Result<Vec<LoginRow>> {
        let sql = "SELECT key, agent, is_certain, state FROM logins WHERE used_at >= ? ORDER BY agent, used_at DESC";
        self.all(sql, [Millis(KEPT.before(now))], |row| {
            let state = maybe_json(row, "state").ok().flatten().unwrap_or_default();
            Ok(LoginRow { key: row.get("key")?, agent: row.get("agent")?, is_certain: row.get("is_certain")?, state })
        })
    }

    pub fn login_users(self, login: &LoginKey) -> Result<Vec<RoutineName>> {
        self.all("SELECT routine FROM login_users WHERE login = ?", [login], |row| row.get(0))
    }

    pub fn send_scout(self, login: &LoginKey, run: RunId, until: Timestamp) -> Result<()> {
        let sql = "UPDATE logins SET scout = ?, scout_until = ? WHERE key = ?";
        self.change(sql, params![run, Millis(until), login]).map(drop)
    }

    /// One that has left off, or has been out too long, holds up no other.
    pub fn scout(self, login: &LoginKey, now: Timestamp) -> Result<Option<RunId>> {
        let sql = "SELECT scout FROM logins JOIN runs ON runs.id = scout \
                   WHERE key = ? AND scout_until > ? AND runs.state = 'running'";
        self.value(sql, params![login, Millis(now)])
    }

    /// For a step that has ended, whatever it learnt.
    pub fn recall_scout(self, run: RunId) -> Result<()> {
        self.change("UPDATE logins SET scout = NULL WHERE scout = ?", [run]).map(drop)
    }
}
