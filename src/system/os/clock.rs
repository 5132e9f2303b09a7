//! The wall clock, and a timer that follows it.

use std::io;
use std::os::fd::OwnedFd;

use jiff::Timestamp;
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::model::period::whole_millis;

#[expect(clippy::disallowed_methods, reason = "the one place that reads the clock")]
pub fn now() -> Timestamp {
    whole_millis(Timestamp::now())
}

/// Tokio's sleep stands still through a suspend and ignores clock steps. This timer is set to an absolute wall-clock
/// time, and also fires when the clock is set.
pub struct WallTimer(AsyncFd<OwnedFd>);

impl WallTimer {
    #[expect(deprecated, reason = "its successor is unsafe, to rule out a misuse that an OwnedFd cannot make")]
    pub fn new() -> io::Result<Self> {
        let fd = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        AsyncFd::new(fd).map(Self)
    }

    /// Returns at `deadline`, or earlier if the clock is set.
    pub async fn wait(&self, deadline: Option<Timestamp>) -> io::Result<()> {
        let Some(deadline) = deadline else { return std::future::pending().await };
        // Zero would disarm the timer.
        let millis = deadline.as_millisecond().max(1);
        let setting = Itimerspec {
            it_interval: Timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: Timespec { tv_sec: millis / 1000, tv_nsec: (millis % 1000 * 1_000_000) as _ },
        };
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        match timerfd_settime(self.0.get_ref(), flags, &setting) {
            Err(Errno::CANCELED) => return Ok(()),
            other => other?,
        };
        let read = |fd: &OwnedFd| match rustix::io::read(fd, &mut [0; 8]) {
            Ok(_) | Err(Errno::CANCELED) => Ok(()),
            Err(error) => Err(error.into()),
        };
        self.0.async_io(Interest::READABLE, read).await
    }
}
