//! Glue between loopd's types and SQLite's.

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};

use crate::model::access::TokenKind;
use crate::model::agent::LoginKey;
use crate::model::chat::{Code, PostId, UpdateId};
use crate::model::event::{EventId, EventState, SourceId};
use crate::model::fault::{Fault, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::money::Usd;
use crate::model::notice::{ItemId, Kind};
use crate::model::pool::PoolName;
use crate::model::pull::PullRef;
use crate::model::routine::Format;
use crate::model::run::{Cause, Outcome, RunState, Skip};
use crate::model::schedule_state::{Origin, Phase};
use crate::model::steering::OrderId;
use crate::model::tokens::{Spend, Tokens, Usage};
use crate::model::worktree::Stage;

/// The database, inside a transaction.
#[derive(Clone, Copy)]
pub struct Db<'a>(pub(super) &'a Connection);

impl Db<'_> {
    pub(super) fn change(self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn first<T>(
        self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Read<T>,
    ) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Read<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Read<_>>()?)
    }

    /// Without the rows that cannot be read, so that one of them does not hide the rest.
    pub(super) fn all_readable<T>(
        self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Read<T>,
    ) -> Result<Vec<T>> {
        Ok(self.all(sql, params, |row| Ok(read(row).ok()))?.into_iter().flatten().collect())
    }

    /// On an error nothing of `work` is kept, and the rest of the transaction stands.
    pub fn attempt<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.change("SAVEPOINT attempt", [])?;
        let result = work();
        let undone = if result.is_ok() { Ok(0) } else { self.change("ROLLBACK TO attempt", []) };
        // Both fail where a full disk has undone the whole transaction, which the first error tells better.
        let released = undone.and_then(|_| self.change("RELEASE attempt", []));
        result.and_then(|value| released.map(|_| value))
    }

    /// The first column of the first row, with NULL as `None`.
    pub(super) fn value<T: FromSql>(self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }
}

pub type Read<T> = rusqlite::Result<T>;

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let fix = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Some("check that its disk has free space"),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Some("close the program that holds it locked"),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Some("stop loopd, move loopd.db* away, and copy the newest file of backups/ to loopd.db")
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => {
                Some("check that you own it, and may write to its folder")
            }
            _ => None,
        };
        // The others are about one row or one statement, and would come again however often it was tried.
        let may_pass = fix.is_some() || error.sqlite_error_code() == Some(ErrorCode::OutOfMemory);
        Self { fix: fix.map(str::to_owned), may_pass, ..Self::failed(format!("the database failed: {error}")) }
    }
}

/// An instant, as a column.
pub struct Millis(pub Timestamp);

impl ToSql for Millis {
    fn to_sql(&self, slot: Assign) -> Read<()> {
        self.0.as_millisecond().to_sql(slot)
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let millis = value.as_i64()?;
        Timestamp::from_millisecond(millis).map(Self).map_err(|_| FromSqlError::OutOfRange(millis))
    }
}

/// A value as JSON text, as a column.
pub struct Json<T>(pub T);

impl<T: serde::Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> Read<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(slot)
    }
}

impl<T: serde::de::DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

pub fn maybe_json<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: &str) -> Read<Option<T>> {
    Ok(row.get::<_, Option<_>>(column)?.map(|Json(value)| value))
}

pub fn instant(row: &Row<'_>, column: &str) -> Read<Timestamp> {
    row.get(column).map(|Millis(instant)| instant)
}

pub fn maybe_instant(row: &Row<'_>, column: &str) -> Read<Option<Timestamp>> {
    Ok(row.get::<_, Option<_>>(column)?.map(|Millis(instant)| instant))
}

/// Sums rows of `ledger` or `spend`. With `calls` and `priced`, it is what [`spend`] reads.
pub const SPEND_SUMS: &str = "sum(input) AS input, sum(output) AS output, sum(cache_read) AS cache_read, \
    sum(cache_write) AS cache_write, sum(tokens) AS tokens, sum(usd) AS usd, sum(plan_usd) AS plan_usd, \
    sum(estimated) AS estimated";

pub fn spend(row: &Row<'_>) -> Read<Spend> {
    let count = |column| row.get::<_, Option<u64>>(column).map(Option::unwrap_or_default);
    let (calls, priced) = (count("calls")?, count("priced")?);
    Ok(Spend {
        usage: Usage {
            input: count("input")?,
            output: count("output")?,
            cache_read: count("cache_read")?,
            cache_write: count("cache_write")?,
        },
        tokens: Tokens(count("tokens")?),
        usd: Some(Usd(count("usd")?)).filter(|_| priced > 0 || calls == 0),
        subscription_usd: Usd(count("plan_usd")?),
        unpriced: calls.saturating_sub(priced),
        estimated: count("estimated")? > 0,
    })
}

fn parsed<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    value: ValueRef<'_>,
) -> FromSqlResult<T> {
    value.as_str()?.parse().map_err(|error| FromSqlError::Other(Box::new(error)))
}

macro_rules! column {
    ($($kind:ty),* => |$this:ident| $to:expr, |$value:ident| $from:expr) => {$(
        impl ToSql for $kind {
            fn to_sql(&self, slot: Assign) -> Read<()> {
                let $this = self;
                $to.to_sql(slot)
            }
        }

        impl FromSql for $kind {
            fn column_result($value: ValueRef<'_>) -> FromSqlResult<Self> {
                $from
            }
        }
    )*};
}

column!(PoolName, PullRef => |name| name.to_string(), |value| parsed(value));
column!(LoginKey, SourceId, Code, PostId, UpdateId => |source| source.0, |value| FromSql::column_result(value).map(Self));
column!(EventState, TokenKind, Stage, Cause, Format, Kind, Origin, Outcome, Phase, RunState, Skip => |word| <&str>::from(*word), |value| parsed(value));
column!(RoutineName => |name| name.as_str(), |value| parsed(value));
column!(EventId, ItemId, OrderId, RunId, Revision, Tokens, Usd => |number| number.0, |value| FromSql::column_result(value).map(Self));
