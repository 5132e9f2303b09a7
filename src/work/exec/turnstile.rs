//! A named pipe that an agent reads before each further call, so that it cannot outrun loopd's reading of its output.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};

use crate::model::fault::{Fault, Result};

/// An agent that never falls silent is let through after this many looks.
const MOST_LOOKS: u8 = 10;

pub struct Turnstile {
    pipe: PathBuf,
    /// The reader goes on when this is closed.
    held: Option<(OwnedFd, u8)>,
}

impl Turnstile {
    pub fn make(pipe: PathBuf) -> Result<Self> {
        let _ = std::fs::remove_file(&pipe);
        mkfifoat(CWD, &pipe, Mode::RUSR | Mode::WUSR).map_err(|error| Fault::io("create", &pipe, &error.into()))?;
        Ok(Self { pipe, held: None })
    }

    pub fn path(&self) -> &Path {
        &self.pipe
    }

    /// To be called at intervals, with whether all that the agent has said since the last call had been read by then.
    pub fn look(&mut self, is_caught_up: bool) {
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        self.held = match self.held.take() {
            // That fails unless somebody is there to read.
            None => open(&self.pipe, flags, Mode::empty()).ok().map(|end| (end, 0)),
            Some((end, looks)) => (!is_caught_up && looks < MOST_LOOKS).then_some((end, looks + 1)),
        };
    }
}

impl Drop for Turnstile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.pipe);
    }
}
