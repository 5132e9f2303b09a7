//! Where a run of a pool is, and the step that it has there.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Db, Json};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::money::Usd;
use crate::model::pool::{PoolName, Posting};
use crate::model::tokens::Tokens;

impl Db<'_> {
    pub fn station(self, run: RunId, pool: &PoolName, posting: Option<&Posting>) -> Result<()> {
        self.change("UPDATE runs SET pool = ?, posting = ? WHERE id = ?", params![pool, posting.map(Json), run])
            .map(drop)
    }

    pub fn posting(self, run: RunId) -> Result<Option<Posting>> {
        Ok(self.value("SELECT posting FROM runs WHERE id = ?", [run])?.map(|Json(posting)| posting))
    }

    /// Whether any run is at work on a worker of this pool, with no trouble.
    pub fn is_served(self, pool: &PoolName) -> Result<bool> {
        let sql = "SELECT 1 FROM runs INDEXED BY runs_open WHERE state <> 'ended' AND state = 'running' \
                   AND pool = ? AND posting IS NOT NULL AND reason IS NULL";
        Ok(self.value::<u8>(sql, [pool])?.is_some())
    }

    pub fn send_away(self, run: RunId, errand: &impl Serialize) -> Result<()> {
        self.change("UPDATE runs SET errand = ?, is_away = 1 WHERE id = ?", params![Json(errand), run]).map(drop)
    }

    /// Its errand stays, as its report may have to be fetched again.
    pub fn welcome_back(self, run: RunId) -> Result<()> {
        self.change("UPDATE runs SET is_away = 0 WHERE id = ?", [run]).map(drop)
    }

    pub fn remote_step<T: DeserializeOwned>(self, run: RunId) -> Result<Option<T>> {
        Ok(self.value("SELECT errand FROM runs WHERE id = ?", [run])?.map(|Json(errand)| errand))
    }

    /// Without its children.
    pub fn booked_to(self, run: RunId) -> Result<(Tokens, Usd)> {
        Ok(self.first("SELECT tokens, usd FROM runs WHERE id = ?", [run], |row| row.try_into())?.unwrap_or_default())
    }

    pub fn note_status(self, run: RunId, pass: u32, status: &str) -> Result<()> {
        let sql = "UPDATE passes SET status = ? WHERE run = ? AND number = ? AND ended_at IS NULL";
        self.change(sql, params![status, run, pass]).map(drop)
    }
}
