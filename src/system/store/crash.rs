//! Where the crash test kills the daemon: on either side of each commit. A release build has none of it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Signal, getpid, kill_process};

/// `LOOPD_CRASH_AT` is a count and a point's name. While it is set, each point that is passed is printed.
static PLAN: LazyLock<Option<(u32, String)>> = LazyLock::new(|| {
    let plan = std::env::var("LOOPD_CRASH_AT").ok()?;
    plan.split_once(' ').and_then(|(count, point)| Some((count.parse().ok()?, point.to_owned())))
});
static PASSED: AtomicU32 = AtomicU32::new(0);

/// `place` is the type of the closure that writes, which names the function that holds it. So no commit can be left out.
pub fn point(side: &str, place: &str) {
    if cfg!(debug_assertions)
        && let Some((count, wanted)) = &*PLAN
    {
        let point = format!("{side} {place}");
        // In one write, so that no line of the log gets into it.
        let _ = rustix::io::write(std::io::stderr(), format!("\npoint: {point}\n").as_bytes());
        if point == *wanted && PASSED.fetch_add(1, Ordering::Relaxed) + 1 == *count {
            let _ = kill_process(getpid(), Signal::KILL);
        }
    }
}
