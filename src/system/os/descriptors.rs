//! The limit on open files.

use std::io;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static INHERITED: OnceLock<Option<u64>> = OnceLock::new();

/// The limit that this process was started with. Its children get that one, as some programs break under a higher.
pub fn inherited_limit() -> u64 {
    INHERITED.get_or_init(|| getrlimit(Resource::Nofile).current).unwrap_or(u64::MAX)
}

/// A run at work takes seven descriptors, so the usual 1,024 would not do for 200.
pub fn raise_limit() {
    inherited_limit();
    getrlimit(Resource::Nofile).maximum.into_iter().for_each(set_limit);
}

/// If it cannot be set, the one in force will do.
pub fn set_limit(limit: u64) {
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) });
}

/// Such an error says nothing about the file.
pub fn have_run_out(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}
