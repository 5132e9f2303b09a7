//! The owner's side of a keeper.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::net::{SendFlags, send};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Semaphore;

use super::keeper::{Exit, Farewell, Haste, Launch};
use super::keeper_pool::Keeper;
use super::lock::Lock;
use super::processes::{MARK, kill_strays};
use super::systemd::PRIVATE_VARIABLES;

const CHUNK: usize = 64 * 1024;
/// Once the tree is gone, a pipe that stays open is held by some outside process, and is not waited for.
const LINGER: Duration = Duration::from_millis(100);
const MAX_LINGERING_CHUNKS: usize = 64;
/// A keeper that is slower than this to answer holds up no other.
const LONGEST_TURN: Duration = Duration::from_millis(100);

/// Starts take turns, so that in a rush the later ones find the keepers of the earlier ones free.
static TURNS: Semaphore = Semaphore::const_new(2);

pub enum Output {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The whole tree is gone, and all its output has been returned.
    Ended(Farewell),
}

/// A child's input, with what it has not taken yet. Dropping this ends it.
pub struct Input {
    pipe: Sender,
    unsent: Vec<u8>,
}

impl Input {
    /// It goes out while [`Supervised::next`] is awaited.
    pub fn say(&mut self, text: &str) {
        self.unsent.extend(text.as_bytes());
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn is_read(&self) -> bool {
        self.unsent.is_empty() && rustix::io::ioctl_fionread(&self.pipe) == Ok(0)
    }
}

/// A process tree under a keeper. Dropping this ends the tree.
pub struct Supervised {
    /// Until its tree is gone.
    keeper: Option<Keeper>,
    mark: String,
    control: UnixStream,
    pub input: Option<Input>,
    stdout: Option<Receiver>,
    stderr: Option<Receiver>,
    heard: Vec<u8>,
    farewell: Option<Farewell>,
    lingered: usize,
}

impl Supervised {
    /// `mark` is the home's tag, a colon and the run's id.
    pub async fn spawn(mut launch: Launch, mark: &str, locks: &[Lock]) -> io::Result<Self> {
        launch.env.push((MARK.to_owned(), Some(mark.to_owned())));
        let (input, its_input) = match launch.input.take_if(|_| launch.keeps_input_open) {
            Some(text) => {
                let (reader, writer) = io::pipe()?;
                (Some(Input { pipe: Sender::from_owned_fd(writer.into())?, unsent: text.into_bytes() }), Some(reader))
            }
            None => (None, None),
        };
        let held: Vec<_> = its_input.iter().map(AsFd::as_fd).chain(locks.iter().map(Lock::as_fd)).collect();
        let line = format!("{}\n", serde_json::to_string(&launch)?);
        let removed = launch.env.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.as_str());
        let hidden: Vec<_> =
            removed.filter(|name| !PRIVATE_VARIABLES.contains(name) && std::env::var_os(name).is_some()).collect();
        let turn = TURNS.acquire().await;
        let mut starting = std::pin::pin!(async {
            // A spare may have been killed while it waited.
            if let Some(spare) = hidden.is_empty().then(Keeper::spare).flatten()
                && let Ok(supervised) = Self::under(spare, &line, mark, &held).await
            {
                return Ok(supervised);
            }
            Self::under(Keeper::start(mark.split(':').next().unwrap_or(mark), &hidden)?, &line, mark, &held).await
        });
        let in_turn = tokio::time::timeout(LONGEST_TURN, starting.as_mut()).await;
        drop(turn);
        let started = if let Ok(started) = in_turn { started } else { starting.await };
        started.map(|supervised| Self { input, ..supervised })
    }

    /// After an error, nothing has started.
    async fn under(keeper: Keeper, launch: &str, mark: &str, held: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let ((stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?);
        let (stdout, stderr) = (Receiver::from_owned_fd(stdout.into())?, Receiver::from_owned_fd(stderr.into())?);
        ours.set_nonblocking(true)?;
        // As much as fits goes ahead, so that the keeper wakes once.
        let sent = send(&ours, launch.as_bytes(), SendFlags::NOSIGNAL)?;
        let mut control = UnixStream::from_std(ours)?;
        let ends = [theirs.as_fd(), its_stdout.as_fd(), its_stderr.as_fd()];
        keeper.hand(&[&ends[..], held].concat())?;
        drop((theirs, its_stdout, its_stderr));
        control.write_all(&launch.as_bytes()[sent..]).await?;
        control.read_u8().await.map_err(|_| io::Error::other("its keeper ended first"))?;
        Ok(Self {
            keeper: Some(keeper),
            mark: mark.to_owned(),
            input: None,
            stdout: Some(stdout),
            stderr: Some(stderr),
            control,
            heard: Vec::new(),
            farewell: None,
            lingered: 0,
        })
    }

    pub fn end(&self, haste: Haste) {
        // It fails only when the keeper has gone, which `next` will report.
        let _ = send(&self.control, &[haste as u8], SendFlags::NOSIGNAL);
    }

    /// Safe to cancel: nothing is lost.
    pub async fn next(&mut self) -> Output {
        loop {
            let drained = self.stdout.is_none() && self.stderr.is_none();
            if let Some(farewell) = self.farewell.as_ref().filter(|_| drained || self.lingered > MAX_LINGERING_CHUNKS) {
                return Output::Ended(farewell.clone());
            }
            let output = tokio::select! {
                chunk = read(&mut self.stdout) => chunk.map(Output::Stdout),
                chunk = read(&mut self.stderr) => chunk.map(Output::Stderr),
                () = write(&mut self.input) => None,
                count = self.control.read_buf(&mut self.heard), if self.farewell.is_none() => {
                    if !count.is_ok_and(|count| count > 0) {
                        self.farewell = Some(self.last_words());
                    }
                    None
                }
                () = tokio::time::sleep(LINGER), if self.farewell.is_some() => {
                    (self.stdout, self.stderr) = (None, None);
                    None
                }
            };
            if let Some(output) = output {
                self.lingered += usize::from(self.farewell.is_some());
                return output;
            }
        }
    }

    fn last_words(&mut self) -> Farewell {
        let (keeper, said) = (self.keeper.take(), serde_json::from_slice::<Farewell>(&self.heard).ok());
        if said.is_none() {
            kill_strays(&self.mark, keeper.as_ref().and_then(Keeper::pid));
        }
        let is_clean = said.as_ref().is_some_and(|farewell| !farewell.survivors);
        keeper.into_iter().for_each(if is_clean { Keeper::put_back } else { Keeper::retire });
        said.unwrap_or(Farewell { cut_short: true, ..Farewell::of(Exit::Unknown) })
    }
}

/// Returns when some of it has gone.
async fn write(input: &mut Option<Input>) {
    let Some(open) = input.as_mut().filter(|it| !it.unsent.is_empty()) else { return std::future::pending().await };
    match open.pipe.write(&open.unsent).await {
        Ok(count) => drop(open.unsent.drain(..count)),
        Err(_) => *input = None,
    }
}

/// `None` once, at the end of the pipe; after that it never returns.
async fn read(pipe: &mut Option<Receiver>) -> Option<Vec<u8>> {
    let Some(open) = pipe else { return std::future::pending().await };
    // Or a process that never stops printing would keep this thread from the other runs.
    tokio::task::coop::consume_budget().await;
    while open.readable().await.is_ok() {
        // Only now, so that a silent process costs no buffer.
        let mut chunk = Vec::with_capacity(CHUNK);
        match open.try_read_buf(&mut chunk) {
            Ok(1..) => return Some(chunk),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => break,
        }
    }
    *pipe = None;
    None
}
