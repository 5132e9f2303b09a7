//! Locks that the kernel frees when their last holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use super::places::private_file;

/// An exclusive `flock`. A keeper that is handed the descriptor holds the lock too.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` while someone else holds it.
    pub fn try_file(path: &Path) -> io::Result<Option<Self>> {
        let file = private_file(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Waits for whoever holds it.
    pub fn file(path: &Path) -> io::Result<Self> {
        let file = private_file(path)?;
        file.lock().map(|()| Self(file))
    }

    /// The lock is held until both are dropped.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// For a child to hold, as a descriptor that it never reads.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// Locks a run's folder. It only ever waits for an [`is_held`] in progress.
    pub fn folder(dir: &Path) -> io::Result<Self> {
        let file = File::open(dir)?;
        file.lock()?;
        Ok(Self(file))
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// When in doubt it is held: a live run must never be taken for a dead one.
pub fn is_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}
