//! The async runtime, and the signals that it listens for.

use tokio::signal::unix::{Signal, SignalKind};

use crate::model::fault::{Fault, Result};

/// Runs `main` on this thread, with two workers for the runs.
pub fn block_on<T>(main: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Fault::failed(format!("cannot start threads: {error}")))?;
    let result = runtime.block_on(main);
    // A backup or a slow glob must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Runs work that blocks on a thread of its own.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Fault::failed(format!("a step was cut off: {error}"))))
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caught {
    Quit,
    Hangup,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let on = |kind| {
            tokio::signal::unix::signal(kind).map_err(|error| Fault::failed(format!("cannot catch signals: {error}")))
        };
        Ok(Self {
            terminate: on(SignalKind::terminate())?,
            interrupt: on(SignalKind::interrupt())?,
            hangup: on(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) -> Caught {
        tokio::select! {
            _ = self.terminate.recv() => Caught::Quit,
            _ = self.interrupt.recv() => Caught::Quit,
            _ = self.hangup.recv() => Caught::Hangup,
        }
    }
}
