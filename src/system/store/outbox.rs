//! Messages on their way to a channel.

use jiff::Timestamp;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Db, Json, Millis, instant};
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::notice::Message;
use crate::rules::alert::Retry;

#[derive(Debug, Clone)]
pub struct Parcel {
    pub id: i64,
    pub channel: String,
    /// `None` for a row that cannot be read.
    pub message: Option<Message>,
    pub due_at: Timestamp,
    pub attempts: u32,
    /// When it may next be tried.
    pub ready_at: Timestamp,
}

/// What waits for one channel.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Backlog {
    pub channel: String,
    pub waiting: u64,
    /// Why the newest attempt that failed did.
    pub error: Option<String>,
}

impl Db<'_> {
    pub fn post(self, channel: &str, message: &Message, due_at: Timestamp) -> Result<()> {
        self.change(
            "INSERT INTO outbox (channel, message, due_at) VALUES (?, ?, ?)",
            params![channel, Json(message), Millis(due_at)],
        )
        .map(drop)
    }

    /// Each channel's next message: the oldest of those that can go first.
    pub fn next_parcels(self, now: Timestamp) -> Result<Vec<Parcel>> {
        let sql = "SELECT *, max(due_at, coalesce(retry_at, 0), ?2, \
                   coalesce((SELECT max(retry_at) FROM outbox WHERE channel = ?1 AND holds_up), 0)) AS ready_at \
                   FROM outbox WHERE channel = ?1 ORDER BY ready_at, id LIMIT 1";
        let next = |backlog: Backlog| {
            self.first(sql, params![backlog.channel, Millis(now)], |row| {
                Ok(Parcel {
                    id: row.get("id")?,
                    channel: row.get("channel")?,
                    message: row.get("message").ok().map(|Json(message)| message),
                    due_at: instant(row, "due_at")?,
                    attempts: row.get("attempts")?,
                    ready_at: instant(row, "ready_at")?,
                })
            })
        };
        self.backlogs()?.into_iter().filter_map(|backlog| next(backlog).transpose()).collect()
    }

    pub fn delete_parcel(self, id: i64) -> Result<()> {
        self.change("DELETE FROM outbox WHERE id = ?", [id]).map(drop)
    }

    pub fn postpone_parcel(self, id: i64, retry: Retry, error: &str) -> Result<()> {
        let sql = "UPDATE outbox SET attempts = attempts + 1, retry_at = ?, holds_up = ?, is_limit = ?, error = ? WHERE id = ?";
        self.change(sql, params![Millis(retry.at), retry.holds_up_channel, retry.is_limit, error, id]).map(drop)
    }

    /// Gives a new time to the routine's messages that are not due by `now`.
    pub fn reschedule_parcels(self, routine: &RoutineName, now: Timestamp, due_at: Timestamp) -> Result<()> {
        let sql = "UPDATE outbox SET due_at = ? WHERE due_at > ? AND message ->> 'routine' = ?";
        self.change(sql, params![Millis(due_at), Millis(now), routine]).map(drop)
    }

    /// Drops every wait but those that a service asked for.
    pub fn hasten_parcels(self) -> Result<()> {
        self.change("UPDATE outbox SET retry_at = NULL WHERE retry_at IS NOT NULL AND NOT is_limit", []).map(drop)
    }

    pub fn backlogs(self) -> Result<Vec<Backlog>> {
        let sql = "SELECT channel, count(*), (SELECT error FROM outbox WHERE channel = it.channel AND error IS NOT NULL \
                   ORDER BY retry_at DESC LIMIT 1) FROM outbox AS it GROUP BY channel";
        self.all(sql, [], |row| Ok(Backlog { channel: row.get(0)?, waiting: row.get(1)?, error: row.get(2)? }))
    }
}
