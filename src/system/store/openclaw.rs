//! The jobs in OpenClaw's database. Even a reader of a database with a WAL writes beside it, so a copy is read.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Row};
use serde_json::Value;

use crate::model::fault::{Diagnostic, Fault, Result};
use crate::rules::import::{MAX_JOBS, Record};
use crate::system::os::files;

const MAX_BYTES: u64 = 4 << 30;
const PARTS: [&str; 3] = ["", "-wal", "-journal"];
const TRIES: usize = 20;

/// A private folder that goes with its value.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// `None` if it has no table of jobs. Of too many, one more than the limit.
pub fn records(file: &Path) -> Result<Option<Vec<Record>>> {
    if fs::metadata(file).is_ok_and(|it| it.len() > MAX_BYTES) {
        let fault = Fault::bad_input(format!("{} is over the limit of 4 GiB", file.display()));
        return Err(fault.fix("import what `openclaw cron list --all --json` prints"));
    }
    let scratch = Scratch(std::env::temp_dir().join(format!("loopd-import-{}", uuid::Uuid::new_v4())));
    let copy = scratch.0.join("db");
    files::private_dir(&scratch.0)
        .and_then(|()| copy_at_rest(&file.canonicalize()?, &copy))
        .map_err(|error| Fault::io("take a copy of", file, &error))?;
    query(&copy).map_err(|error| {
        Fault::bad_input(format!("cannot read the jobs in {}: {error}", file.display()))
            .fix("name OpenClaw's state/openclaw.sqlite, or its cron/jobs.json")
    })
}

fn part(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A log that only grows meanwhile is whole up to some commit. A checkpoint changes the main file, and spoils the copy.
fn copy_at_rest(file: &Path, copy: &Path) -> io::Result<()> {
    let stamp = || fs::metadata(file).and_then(|it| Ok((it.len(), it.modified()?)));
    for _ in 0..TRIES {
        let before = stamp()?;
        for suffix in PARTS {
            let mut target = File::create(part(copy, suffix))?;
            match files::open(&part(file, suffix)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                source => drop(io::copy(&mut source?, &mut target)?),
            }
        }
        if stamp()? == before {
            return Ok(());
        }
    }
    Err(io::Error::other("it keeps changing; stop OpenClaw first"))
}

/// Its columns differ between releases.
fn query(file: &Path) -> rusqlite::Result<Option<Vec<Record>>> {
    let db = Connection::open(file)?;
    let mut names = db.prepare("SELECT name FROM pragma_table_info('cron_jobs')")?;
    let columns: Vec<String> = names.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    if columns.is_empty() {
        return Ok(None);
    }
    let [enabled, state, order] = ["enabled", "state_json", "sort_order"]
        .map(|name| if columns.iter().any(|it| it == name) { name } else { "NULL" });
    let mut jobs = db.prepare(&format!(
        "SELECT CAST(job_json AS TEXT), CAST({enabled} AS INTEGER), CAST({state} AS TEXT) FROM cron_jobs
         ORDER BY {order} LIMIT {}",
        MAX_JOBS + 1
    ))?;
    let records = jobs.query_map([], |row| Ok(record(row)))?.collect::<Result<_, _>>()?;
    Ok(Some(records))
}

fn record(row: &Row<'_>) -> Record {
    let json = |column: usize| serde_json::from_str::<Value>(&row.get::<_, String>(column).ok()?).ok();
    let Some(Value::Object(mut job)) = json(0) else {
        return Err(Diagnostic::new("its `job_json` is not a JSON object", "run `openclaw doctor`"));
    };
    if row.get::<_, i64>(1).is_ok_and(|enabled| enabled == 0) {
        job.insert("enabled".to_owned(), false.into());
    }
    job.extend(json(2).map(|state| ("state".to_owned(), state)));
    Ok(job.into())
}
