//! The inbox.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::sql::{Db, Json, Millis, Read, instant};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RoutineName;
use crate::model::notice::{Item, ItemId, Kind};
use crate::model::remedy::Remedy;

impl Db<'_> {
    /// The alert with this key, unless it has been cleared.
    pub fn standing_item(self, routine: &RoutineName, key: &str) -> Result<Option<Item>> {
        self.first("SELECT * FROM inbox WHERE routine = ? AND key = ? AND NOT cleared", params![routine, key], item)
    }

    pub fn standing_items(self, routine: &RoutineName, kind: Kind) -> Result<Vec<Item>> {
        self.all(
            "SELECT * FROM inbox WHERE routine = ? AND kind = ? AND NOT cleared ORDER BY id",
            params![routine, kind],
            item,
        )
    }

    /// An item whose id is [`ItemId::NEW`] gets one.
    pub fn save_item(self, item: &Item) -> Result<()> {
        let Item {
            id,
            routine,
            key,
            run,
            kind,
            outcome,
            text,
            about,
            count,
            first_at,
            last_at,
            raised_at,
            read,
            sent,
            cleared,
        } = item;
        let [first_at, last_at, raised_at] = [first_at, last_at, raised_at].map(|at| Millis(*at));
        let id = Some(id).filter(|id| **id != ItemId::NEW);
        self.change(
            "REPLACE INTO inbox \
             (id, routine, key, run, kind, outcome, text, about, count, first_at, last_at, raised_at, read, sent, cleared) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id, routine, key, run, kind, outcome, text, Json(about), count, first_at, last_at, raised_at, read, sent, cleared
            ],
        )?;
        Ok(())
    }

    /// Newest first.
    pub fn inbox(self, with_read: bool, limit: u32) -> Result<Vec<Item>> {
        self.inbox_from(with_read, 0, limit)
    }

    pub fn inbox_from(self, with_read: bool, skipped: u32, limit: u32) -> Result<Vec<Item>> {
        let filter = if with_read { "" } else { "WHERE NOT read" };
        self.all_readable(
            &format!("SELECT * FROM inbox {filter} ORDER BY raised_at DESC, id DESC LIMIT ? OFFSET ?"),
            [limit, skipped],
            item,
        )
    }

    /// The questions and the requests for approval that are open, read or not, oldest first.
    pub fn requests(self) -> Result<Vec<Item>> {
        self.all_readable(
            "SELECT * FROM inbox WHERE NOT cleared AND kind IN ('question', 'approval') ORDER BY id",
            [],
            item,
        )
    }

    pub fn unread(self) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM inbox WHERE NOT read", [])?.unwrap_or(0))
    }

    pub fn count_items(self) -> Result<u64> {
        Ok(self.value("SELECT count(*) FROM inbox", [])?.unwrap_or(0))
    }

    pub fn unread_until(self, moment: Timestamp) -> Result<Vec<ItemId>> {
        self.all("SELECT id FROM inbox WHERE NOT read AND raised_at <= ?", [Millis(moment)], |row| row.get(0))
    }

    /// `None` is every item.
    pub fn mark_read(self, ids: Option<&[ItemId]>) -> Result<()> {
        let Some(ids) = ids else { return self.change("UPDATE inbox SET read = 1 WHERE NOT read", []).map(drop) };
        let mark = |id: &ItemId| {
            let unknown =
                || Fault::new(FaultKind::NotFound, format!("the inbox has no item {}", id.0)).remedy(Remedy::SeeInbox);
            (self.change("UPDATE inbox SET read = 1 WHERE id = ?", [id])? == 1).then_some(()).ok_or_else(unknown)
        };
        ids.iter().try_for_each(mark)
    }

    /// A problem that still stands is kept, or it would be reported again. So is what a run still waits for.
    pub fn delete_items_before(self, moment: Timestamp) -> Result<()> {
        self.change(
            "DELETE FROM inbox WHERE last_at < ? AND (cleared OR kind NOT IN (?, ?, ?))",
            params![Millis(moment), Kind::Problem, Kind::Question, Kind::Approval],
        )
        .map(drop)
    }
}

fn item(row: &Row<'_>) -> Read<Item> {
    Ok(Item {
        id: row.get("id")?,
        routine: row.get("routine")?,
        key: row.get("key")?,
        run: row.get("run")?,
        kind: row.get("kind")?,
        outcome: row.get("outcome")?,
        text: row.get("text")?,
        about: row.get::<_, Json<_>>("about")?.0,
        count: row.get("count")?,
        first_at: instant(row, "first_at")?,
        last_at: instant(row, "last_at")?,
        raised_at: instant(row, "raised_at")?,
        read: row.get("read")?,
        sent: row.get("sent")?,
        cleared: row.get("cleared")?,
    })
}
