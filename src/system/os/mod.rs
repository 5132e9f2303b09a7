//! Everything that is particular to Linux: processes, locks, timers, sockets and systemd.

pub mod clock;
pub mod descriptors;
pub mod files;
pub mod fs_watch;
pub mod helper;
pub mod http;
pub mod jail;
pub mod keeper;
mod keeper_pool;
pub mod landlock;
pub mod lock;
pub mod logging;
pub mod places;
pub mod processes;
pub mod runtime;
pub mod socket;
pub mod stop;
pub mod supervised;
pub mod systemd;
