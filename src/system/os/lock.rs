//! Locks that the kernel frees when their last holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::files::{open_dir, private_file};

/// An exclusive `flock`. A keeper that is handed the descriptor holds the lock too.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` while someone else holds it. Nothing here waits for a lock.
    pub fn try_file(path: &Path) -> io::Result<Option<Self>> {
        Self::take(private_file(path)?)
    }

    pub fn try_folder(dir: &Path) -> io::Result<Option<Self>> {
        Self::take(open_dir(dir)?)
    }

    fn take(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            // Its last holder may have removed it, and a new file then has the name.
            Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The lock is held until both are dropped.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// When in doubt it is held: a live run must never be taken for a dead one.
pub fn is_held(dir: &Path) -> bool {
    match open_dir(dir) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
    }
}
