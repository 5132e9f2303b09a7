//! The one thread that writes. Work that arrives together shares a commit, and hears back only once that is durable.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot, watch};

use super::sql::Db;
use super::{crash, open};
use crate::model::fault::{Fault, Result};

const MAX_BATCH: usize = 256;

/// Takes the open transaction, or the reason that there is none. Returns whether to keep its changes.
type Work = Box<dyn FnOnce(Result<Db<'_>>) -> (bool, Answer) + Send>;
/// Takes the result of the commit.
type Answer = Box<dyn FnOnce(Result<()>)>;

/// When a commit is on the disk, and so outlasts a power cut. Either way it outlasts the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    /// With the next one that is flushed, as the log is written in order. For what nothing is done on before that.
    Later,
    Now,
}

struct Job {
    flush: Flush,
    work: Work,
}

#[derive(Clone)]
pub struct Store {
    file: Arc<PathBuf>,
    /// `None` asks the thread to close the database.
    jobs: mpsc::UnboundedSender<Option<Job>>,
    /// Marked as changed by each commit of this process.
    pub commits: watch::Receiver<()>,
}

impl Store {
    pub fn open(file: &Path) -> Result<Self> {
        let connection = open::for_writing(file)?;
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (committed, commits) = watch::channel(());
        let thread =
            std::thread::Builder::new().name("store".to_owned()).spawn(move || serve(connection, inbox, &committed));
        thread.map_err(|error| Fault::io("start a thread for", file, &error))?;
        Ok(Self { file: Arc::new(file.to_owned()), jobs, commits })
    }

    /// Runs `work` atomically. On an error nothing of it is kept.
    pub async fn write<T: Send + 'static>(&self, work: impl FnOnce(Db<'_>) -> Result<T> + Send + 'static) -> Result<T> {
        self.write_with(Flush::Now, work).await
    }

    pub async fn write_with<T: Send + 'static>(
        &self,
        flush: Flush,
        work: impl FnOnce(Db<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((reply, replied), place) = (oneshot::channel(), std::any::type_name_of_val(&work));
        let work: Work = Box::new(move |db| {
            let result = db.and_then(work);
            crash::point("before", place);
            let is_kept = result.is_ok();
            let answer = move |commit: Result<()>| {
                crash::point("after", place);
                drop(reply.send(result.and_then(|value| commit.map(|()| value))));
            };
            (is_kept, Box::new(answer))
        });
        let _ = self.jobs.send(Some(Job { flush, work }));
        replied.await.unwrap_or_else(|_| Err(Fault::failed("the database is closed")))
    }

    /// For use inside a write: `then` runs once that has been committed, or undone.
    pub fn afterwards(&self, then: impl FnOnce() + Send + 'static) {
        let work: Work = Box::new(move |_| (true, Box::new(move |_| then())));
        let _ = self.jobs.send(Some(Job { flush: Flush::Later, work }));
    }

    pub async fn read<T: Send + 'static>(&self, query: impl FnOnce(Db<'_>) -> Result<T> + Send + 'static) -> Result<T> {
        let file = Arc::clone(&self.file);
        let reading = tokio::task::spawn_blocking(move || open::read(&file, query));
        reading.await.unwrap_or_else(|error| Err(Fault::failed(format!("a read was cut off: {error}"))))
    }

    /// Folds the write-ahead log into the file, so that the file alone is a whole copy.
    pub async fn close(self) {
        let _ = self.jobs.send(None);
        self.jobs.closed().await;
    }
}

fn serve(connection: Connection, mut inbox: mpsc::UnboundedReceiver<Option<Job>>, committed: &watch::Sender<()>) {
    let mut arrived = Vec::new();
    while inbox.blocking_recv_many(&mut arrived, MAX_BATCH) > 0 {
        let closing = arrived.iter().any(Option::is_none);
        let flush = arrived.iter().flatten().map(|job| job.flush).max().unwrap_or(Flush::Now);
        commit_together(&connection, flush, arrived.drain(..).flatten().map(|job| job.work));
        committed.send_replace(());
        if closing {
            break;
        }
    }
    drop(connection);
}

fn commit_together(connection: &Connection, flush: Flush, jobs: impl Iterator<Item = Work>) {
    let sql = |statement| Db(connection).change(statement, []).map(drop);
    // Never cached: a pragma acts when it is prepared.
    let level = if flush == Flush::Now { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" };
    let mut transaction = connection.execute_batch(level).map_err(Fault::from).and_then(|()| sql("BEGIN IMMEDIATE"));
    let mut answers = Vec::new();
    for job in jobs {
        transaction = transaction.and_then(|()| sql("SAVEPOINT job"));
        let (keep, answer) =
            job(transaction.clone().map(|()| Db(connection)).map_err(|fault| Fault { may_pass: true, ..fault }));
        answers.push(answer);
        // A full disk can undo the whole transaction. These then fail, and with them the batch.
        transaction = transaction
            .and_then(|()| if keep { Ok(()) } else { sql("ROLLBACK TO job") })
            .and_then(|()| sql("RELEASE job"));
    }
    let commit = transaction.and_then(|()| sql("COMMIT"));
    if commit.is_err() {
        let _ = sql("ROLLBACK");
        // Lets the log start over in the space that it already has.
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
    // What fails a whole commit is not the fault of each piece of work in it.
    let commit = commit.map_err(|fault| Fault { may_pass: true, ..fault });
    answers.into_iter().for_each(|answer| answer(commit.clone()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_commit_is_flushed_if_any_of_its_work_asks_for_that() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("loopd.db")).unwrap();
        let is_flushed = |db: Db<'_>| Ok(db.0.pragma_query_value(None, "synchronous", |row| row.get(0)) == Ok(2));
        for flush in [Flush::Later, Flush::Now, Flush::Later] {
            assert_eq!(store.write_with(flush, is_flushed).await, Ok(flush == Flush::Now));
        }
        // The first holds the writer until the others are all waiting.
        let (go, held) = std::sync::mpsc::channel::<()>();
        let (_, _, urgent, _, ()) = tokio::join!(
            biased;
            store.write_with(Flush::Later, move |_| Ok(held.recv())),
            store.write_with(Flush::Later, is_flushed),
            store.write(is_flushed),
            store.write_with(Flush::Later, is_flushed),
            async { drop(go) },
        );
        assert_eq!(urgent, Ok(true));
    }
}
