//! Keepers between children. Starting one costs more than a small job does, so one that is done takes the next.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::process::{Child, Command};
use tokio::time::Instant;

use super::processes::THIS_BINARY;
use super::systemd::PRIVATE_VARIABLES;
use super::{descriptors, keeper};

/// After this, all but one go.
const IDLE: Duration = Duration::from_secs(2);

/// The one that has waited longest is first. A process serves one home, so they all have the same tag.
static SPARES: Mutex<Vec<(Instant, Keeper)>> = Mutex::new(Vec::new());

fn spares() -> MutexGuard<'static, Vec<(Instant, Keeper)>> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it lets the process go, once its tree has.
pub struct Keeper {
    process: Child,
    door: UnixStream,
    /// It has the whole environment, which the next child may need.
    is_for_any_child: bool,
}

impl Keeper {
    /// A child can read its parent's environment, so what is `hidden` from the one is hidden from the other.
    pub fn start(tag: &str, hidden: &[&str]) -> io::Result<Self> {
        let (door, theirs) = UnixStream::pair()?;
        let mut command = Command::new(THIS_BINARY);
        PRIVATE_VARIABLES.iter().chain(hidden).for_each(|name| _ = command.env_remove(name));
        command.arg0(keeper::NAME).args([tag, &descriptors::inherited_limit().to_string()]);
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { process, door, is_for_any_child: hidden.is_empty() })
    }

    pub fn spare() -> Option<Self> {
        spares().pop().map(|(_, keeper)| keeper)
    }

    pub fn pid(&self) -> Option<i32> {
        self.process.id()?.try_into().ok()
    }

    pub fn hand(&self, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(keeper::MAX_HANDED))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        if !rights.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(io::Error::other("too many locks for one keeper"));
        }
        sendmsg(&self.door, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// For one whose whole tree is gone.
    pub fn put_back(self) {
        if !self.is_for_any_child {
            return self.retire();
        }
        let mut all = spares();
        all.push((Instant::now(), self));
        if all.len() > 1 {
            tokio::spawn(async {
                tokio::time::sleep(IDLE).await;
                let mut all = spares();
                let idle = all.partition_point(|(since, _)| since.elapsed() >= IDLE).min(all.len().saturating_sub(1));
                all.drain(..idle).for_each(|(_, keeper)| keeper.retire());
            });
        }
    }

    pub fn retire(self) {
        let Self { mut process, .. } = self;
        tokio::spawn(async move { process.wait().await });
    }
}
