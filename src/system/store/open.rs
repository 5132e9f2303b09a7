//! Opening the database, and bringing it up to date.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use rustix::fs::Access;
use rustix::io::Errno;

use super::sql::Db;
use crate::model::fault::{Fault, Result};
use crate::system::os::files::private_dir;

/// Format N is the first N of these. One that has been released never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_tasks_and_inbox.sql"),
    include_str!("migrations/003_dollars_and_providers.sql"),
    include_str!("migrations/004_loops.sql"),
    include_str!("migrations/005_events.sql"),
    include_str!("migrations/006_fan_outs.sql"),
    include_str!("migrations/007_tokens.sql"),
    include_str!("migrations/008_pools_and_backlogs.sql"),
    include_str!("migrations/009_lifecycle.sql"),
    include_str!("migrations/010_quotas_and_proposals.sql"),
];
/// "loop"
const APPLICATION_ID: i32 = 0x6c6f_6f70;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `query` on one consistent view. A database that does not exist yet reads as empty, and is not made.
pub fn read<T>(file: &Path, query: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
    let mut connection = match for_reading(file)? {
        Some((connection, format)) if format == MIGRATIONS.len() => connection,
        Some((_, 1..)) => {
            return Err(
                Fault::failed(format!("{} has an older format", file.display())).fix("start loopd, which upgrades it")
            );
        }
        _ => in_memory()?,
    };
    // In KiB. A reader lives for one query, and each thread that has served one keeps the memory.
    connection.pragma_update(None, "cache_size", -512)?;
    let view = connection.transaction()?;
    query(Db(&view))
}

pub fn in_memory() -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    migrate(&mut connection, MIGRATIONS)?;
    Ok(connection)
}

/// A connection that cannot write, with the file's format. A newer or foreign file is refused.
pub(super) fn for_reading(file: &Path) -> Result<Option<(Connection, usize)>> {
    if !file.try_exists().map_err(|error| Fault::io("read", file, &error))? {
        return Ok(None);
    }
    let look = || -> Result<_> {
        let connection =
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let format = format_of(&connection, MIGRATIONS)?;
        Ok(Some((connection, format)))
    };
    look().map_err(|fault| naming(file, fault))
}

pub(super) fn for_writing(file: &Path) -> Result<Connection> {
    // SQLite would quietly open it for reading, and stay so.
    if let Err(error @ (Errno::ACCESS | Errno::PERM | Errno::ROFS)) = rustix::fs::access(file, Access::WRITE_OK) {
        return Err(
            Fault::io("write", file, &error.into()).fix("check that you own it, and may write to it and its disk")
        );
    }
    // Looked at read-only first, so that a file which is refused stays as it was.
    drop(for_reading(file)?);
    // SQLite gives its side files this file's mode. An existing one is not opened: closing it would drop SQLite's locks.
    let create = || OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    match file.parent().map(private_dir).transpose().and_then(|_| create()) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(Fault::io("create", file, &error)),
        other => drop(other),
    }
    let open = || -> Result<_> {
        let mut connection = Connection::open(file)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(128);
        use_wal(&connection)?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8388608",
        )?;
        migrate(&mut connection, MIGRATIONS)?;
        Ok(connection)
    };
    open().map_err(|fault| naming(file, fault))
}

/// The switch ignores the busy time-out when two processes make a new database together.
fn use_wal(connection: &Connection) -> Result<()> {
    let switch = || connection.pragma_update(None, "journal_mode", "WAL");
    for _ in 0..100 {
        match switch() {
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            other => return Ok(other?),
        }
    }
    Ok(switch()?)
}

fn naming(file: &Path, fault: Fault) -> Fault {
    Fault { message: format!("{}: {}", file.display(), fault.message), ..fault }
}

fn format_of(connection: &Connection, migrations: &[&str]) -> Result<usize> {
    let (format, application, tables): (i64, i32, i64) = connection.query_row(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) \
         FROM pragma_user_version, pragma_application_id",
        [],
        |row| row.try_into(),
    )?;
    let known = migrations.len();
    match usize::try_from(format) {
        Ok(format) if format > known => {
            let message =
                format!("a newer loopd wrote this database (format {format}; this version reads up to {known})");
            Err(Fault::failed(message).fix("upgrade loopd; the file was not changed"))
        }
        Ok(format) if application == APPLICATION_ID || tables == 0 => Ok(format),
        _ => Err(Fault::failed("this is not a loopd database").fix("move it away, or choose another --home")),
    }
}

/// All the steps share one transaction, so a failed upgrade leaves the old format whole.
fn migrate(connection: &mut Connection, migrations: &[&str]) -> Result<()> {
    let upgrade = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let format = format_of(&upgrade, migrations)?;
    if format < migrations.len() {
        migrations[format..].iter().try_for_each(|step| upgrade.execute_batch(step))?;
        upgrade.pragma_update(None, "application_id", APPLICATION_ID)?;
        upgrade.pragma_update(None, "user_version", migrations.len())?;
    }
    Ok(upgrade.commit()?)
}

#[cfg(test)]
impl<'a> From<&'a Connection> for Db<'a> {
    fn from(connection: &'a Connection) -> Self {
        Self(connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_of_the_first_format_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("loopd.db");
        let mut old = Connection::open(&file).unwrap();
        migrate(&mut old, &MIGRATIONS[..1]).unwrap();
        let rows = "INSERT INTO revisions VALUES ('r', 1, 0, '/r.toml', 'toml', '', 0, NULL, NULL);
            INSERT INTO runs VALUES (7, 'r', 1, 'manual', 'ended', 'ok', NULL, '', 1, 0, 0, 0, 0, 0, NULL, 0);
            INSERT INTO passes VALUES (7, 1, 0, 0, 'ok', '', NULL, 'kept');
            INSERT INTO ledger VALUES (7, 1, 'c', 0, '1970-01-01', 'm', 5, 0, 0, 0, 5, 0);
            INSERT INTO spend VALUES ('r', '1970-01-01', 'm', 1, 5, 0, 0, 0, 5, 0)";
        old.execute_batch(rows).unwrap();
        assert!(read(&file, |db| db.unread()).unwrap_err().message.contains("older format"));

        drop(for_writing(&file).unwrap());
        let (runs, unread) = read(&file, |db| Ok((db.runs(None, 9)?, db.unread()?))).unwrap();
        assert_eq!((runs[0].id.0, runs[0].reply.as_deref(), unread), (7, Some("kept"), 0));
        let total = read(&file, |db| db.usage(crate::system::store::Grouping::Day, None, None)).unwrap()[0].spend;
        assert_eq!((total, total.tokens.0, total.usd, total.unpriced), (runs[0].usage, 5, None, 1));
    }

    #[test]
    fn an_upgrade_runs_only_the_new_steps_and_all_or_none_of_them() {
        let steps = ["CREATE TABLE t (a); INSERT INTO t VALUES (7)", "ALTER TABLE t ADD b DEFAULT 8", "nonsense"];
        let mut connection = Connection::open_in_memory().unwrap();
        migrate(&mut connection, &steps[..1]).unwrap();

        assert!(migrate(&mut connection, &steps).is_err());
        assert_eq!(format_of(&connection, &steps), Ok(1));

        migrate(&mut connection, &steps[..2]).unwrap();
        let rows = Db(&connection).all("SELECT a, b FROM t", [], |row| <(u8, u8)>::try_from(row));
        assert_eq!(rows, Ok(vec![(7, 8)]));
        assert!(migrate(&mut connection, &steps[..1]).unwrap_err().message.contains("newer"));
    }
}
