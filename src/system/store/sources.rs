//! What each trigger remembers: its recent runs, its trouble, its files and its pull requests.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Db, Json, Millis, instant, maybe_instant, maybe_json};
use crate::model::event::SourceId;
use crate::model::fault::Result;
use crate::model::id::RoutineName;
use crate::model::pull::{Pull, PullRef};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceRow {
    pub source: SourceId,
    pub since: Timestamp,
    pub starts: Vec<Timestamp>,
    pub warned_at: Option<Timestamp>,
    pub trouble: Option<String>,
    pub is_over: bool,
}

impl Db<'_> {
    /// Keeps what is known of the `wanted`, and forgets the others.
    pub fn set_sources(self, routine: &RoutineName, wanted: &[SourceId], now: Timestamp) -> Result<()> {
        let unwanted = "routine = ?1 AND source NOT IN (SELECT value FROM json_each(?2))";
        for source in wanted {
            let sql = "INSERT INTO sources (routine, source, since) VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
            if self.change(sql, params![routine, source, Millis(now)])? > 0 && source.parts().0 == "file" {
                // A glob that has been edited does not make old files new.
                let sql = format!(
                    "INSERT OR IGNORE INTO files SELECT routine, ?3, path, known FROM files WHERE {unwanted} AND path NOT IN \
                     (SELECT detail ->> 'path' FROM events WHERE routine = ?1 AND state = 'waiting' AND detail ->> 'kind' = 'file')"
                );
                self.change(&sql, params![routine, Json(wanted), source])?;
            }
        }
        self.change(&format!("DELETE FROM sources WHERE {unwanted}"), params![routine, Json(wanted)]).map(drop)
    }

    pub fn sources(self, routine: &RoutineName) -> Result<Vec<SourceRow>> {
        self.all(
            "SELECT source, since, starts, warned_at, trouble, is_over FROM sources WHERE routine = ?",
            [routine],
            |row| {
                Ok(SourceRow {
                    source: row.get("source")?,
                    since: instant(row, "since")?,
                    starts: maybe_json(row, "starts")?.unwrap_or_default(),
                    warned_at: maybe_instant(row, "warned_at")?,
                    trouble: row.get("trouble")?,
                    is_over: row.get("is_over")?,
                })
            },
        )
    }

    pub fn source(self, routine: &RoutineName, source: &SourceId) -> Result<Option<SourceRow>> {
        Ok(self.sources(routine)?.into_iter().find(|row| row.source == *source))
    }

    pub fn save_source(self, routine: &RoutineName, row: &SourceRow) -> Result<()> {
        let sql =
            "UPDATE sources SET starts = ?, warned_at = ?, trouble = ?, is_over = ? WHERE routine = ? AND source = ?";
        self.change(
            sql,
            params![Json(&row.starts), row.warned_at.map(Millis), row.trouble, row.is_over, routine, row.source],
        )
        .map(drop)
    }

    pub fn listeners_of(self, source: &SourceId) -> Result<Vec<RoutineName>> {
        self.all("SELECT routine FROM sources WHERE source = ?", [source], |row| row.get(0))
    }

    pub fn memory<T: DeserializeOwned>(self, routine: &RoutineName, source: &SourceId) -> Result<Option<T>> {
        let sql = "SELECT memory FROM sources WHERE routine = ? AND source = ?";
        Ok(self.value(sql, params![routine, source])?.map(|Json(memory)| memory))
    }

    pub fn save_memory(self, routine: &RoutineName, source: &SourceId, memory: &impl Serialize) -> Result<()> {
        let sql = "UPDATE sources SET memory = ?1 WHERE routine = ?2 AND source = ?3 AND memory IS NOT ?1";
        self.change(sql, params![Json(memory), routine, source]).map(drop)
    }

    pub fn files<T: DeserializeOwned>(self, routine: &RoutineName, source: &SourceId) -> Result<BTreeMap<String, T>> {
        let sql = "SELECT path, known FROM files WHERE routine = ? AND source = ?";
        let rows = self.all(sql, params![routine, source], |row| Ok((row.get(0)?, row.get::<_, Json<T>>(1)?.0)))?;
        Ok(rows.into_iter().collect())
    }

    /// `None` is a file that has gone.
    pub fn save_file(
        self,
        routine: &RoutineName,
        source: &SourceId,
        path: &str,
        known: Option<&impl Serialize>,
    ) -> Result<()> {
        match known {
            Some(known) => {
                self.change("REPLACE INTO files VALUES (?, ?, ?, ?)", params![routine, source, path, Json(known)])
            }
            None => self.change(
                "DELETE FROM files WHERE routine = ? AND source = ? AND path = ?",
                params![routine, source, path],
            ),
        }
        .map(drop)
    }

    pub fn pulls(self, routine: &RoutineName) -> Result<Vec<Pull>> {
        self.all("SELECT about FROM pulls WHERE routine = ?", [routine], |row| row.get(0).map(|Json(pull)| pull))
    }

    pub fn pull(self, routine: &RoutineName, name: &PullRef) -> Result<Option<Pull>> {
        let sql = "SELECT about FROM pulls WHERE routine = ? AND pull = ?";
        Ok(self.value(sql, params![routine, name])?.map(|Json(pull)| pull))
    }

    pub fn save_pull(self, routine: &RoutineName, pull: &Pull) -> Result<()> {
        self.change("REPLACE INTO pulls VALUES (?, ?, ?, ?)", params![routine, pull.name, pull.source, Json(pull)])
            .map(drop)
    }

    pub fn forget_pull(self, routine: &RoutineName, name: &PullRef) -> Result<()> {
        self.change("DELETE FROM pulls WHERE routine = ? AND pull = ?", params![routine, name]).map(drop)
    }
}
