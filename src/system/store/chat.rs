//! The codes that buttons carry, and what has been heard from each chat.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::{Db, Millis, Read, instant};
use crate::model::chat::{Code, Offered, PostId, UpdateId};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::notice::ItemId;

impl Db<'_> {
    pub fn add_code(self, channel: &str, request: Option<(RunId, ItemId)>, now: Timestamp) -> Result<Code> {
        let (code, (run, item)) = (Code::random(), request.unzip());
        let sql = "INSERT INTO codes (code, channel, run, item, made_at) VALUES (?, ?, ?, ?, ?)";
        self.change(sql, params![code, channel, run, item, Millis(now)]).map(|_| code)
    }

    pub fn offered(self, channel: &str, code: &Code) -> Result<Option<Offered>> {
        self.first("SELECT * FROM codes WHERE channel = ? AND code = ?", params![channel, code], offered)
    }

    pub fn offered_in(self, channel: &str, post: &PostId) -> Result<Option<Offered>> {
        let sql = "SELECT * FROM codes WHERE code = (SELECT code FROM chat_posts WHERE channel = ? AND post = ?)";
        self.first(sql, params![channel, post], offered)
    }

    pub fn note_post(self, channel: &str, post: &PostId, code: &Code) -> Result<()> {
        let sql = "REPLACE INTO chat_posts SELECT ?, ?, code FROM codes WHERE code = ?";
        self.change(sql, params![channel, post, code]).map(drop)
    }

    pub fn note_braked_by(self, code: &Code) -> Result<()> {
        self.change("UPDATE codes SET has_braked = 1 WHERE code = ?", [code]).map(drop)
    }

    /// Returns whether it is new.
    pub fn note_heard(self, channel: &str, id: &UpdateId, now: Timestamp) -> Result<bool> {
        Ok(self.change("INSERT OR IGNORE INTO chat_heard VALUES (?, ?, ?)", params![channel, id, Millis(now)])? == 1)
    }

    pub fn last_heard(self, channel: &str) -> Result<Option<(UpdateId, Timestamp)>> {
        let sql = "SELECT id, at FROM chat_heard WHERE channel = ? ORDER BY rowid DESC LIMIT 1";
        self.first(sql, [channel], |row| Ok((row.get("id")?, instant(row, "at")?)))
    }

    /// The code of a request that is still open stays.
    pub fn delete_chat_before(self, moment: Timestamp) -> Result<()> {
        self.change("DELETE FROM chat_heard WHERE at < ?", [Millis(moment)])?;
        let sql =
            "DELETE FROM codes WHERE made_at < ? AND NOT EXISTS (SELECT 1 FROM inbox WHERE id = item AND NOT cleared)";
        self.change(sql, [Millis(moment)]).map(drop)
    }
}

fn offered(row: &Row<'_>) -> Read<Offered> {
    let (run, item): (Option<_>, Option<_>) = (row.get("run")?, row.get("item")?);
    Ok(Offered {
        code: row.get("code")?,
        request: run.zip(item),
        made_at: instant(row, "made_at")?,
        has_braked: row.get("has_braked")?,
    })
}
