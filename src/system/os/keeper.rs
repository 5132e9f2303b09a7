//! The keeper: this same binary, run again as the parent of one child at a time.
//!
//! Agents start their tools in new sessions, so killing a process group leaks them. The keeper is a subreaper, which
//! no descendant can escape. With each child it gets a socket to its owner, and it ends the whole tree when the child
//! ends, when it is told to, or when that socket closes because the owner died. While the owner is stopped it meters
//! nothing, so the keeper stops the tree too. Once the tree is gone it takes the next child from its standard input.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, setsid, wait};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::jail::Jail;
use super::processes::{is_parent_stopped, kill_grandchildren, signal_descendants};
use super::{descriptors, landlock};

/// Without "loopd" in it, so that `pkill -9 loopd` leaves the keepers to clean up.
pub const NAME: &str = "loop-keeper";
/// What comes with a child: the socket to its owner, its two outputs, its input, and up to four locks.
pub const MAX_HANDED: usize = 8;
const LOOK_AT_OWNER: Duration = Duration::from_millis(200);
const GRACE: Duration = Duration::from_secs(2);
/// Enough for a tool to remove its lock file, and too little for another model call.
const SHORT_GRACE: Duration = Duration::from_millis(200);
/// A process of another user, or one stuck in the kernel, must not hold a run open for ever.
const GIVE_UP: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub program: String,
    /// What it is told that it is called, if not `program`.
    pub name: Option<String>,
    pub args: Vec<String>,
    /// Further arguments, which need not be UTF-8.
    pub raw_args: Vec<OsString>,
    pub dir: PathBuf,
    /// Changes to the keeper's own environment, in order. `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    pub input: Option<String>,
    /// Its owner writes `input` itself, and may write more.
    pub keeps_input_open: bool,
    /// If set, the only places where it may write.
    pub writable: Option<Vec<PathBuf>>,
    /// If set, it says what may be written, in place of `writable`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jail: Option<Jail>,
    /// It spends nothing, and half its work is worse than all: it gets a moment to finish before it is asked to end.
    pub may_finish: bool,
}

impl Launch {
    /// In this process's folder.
    pub fn of(program: &Path, args: &[&str]) -> Self {
        let (program, args) = (program.display().to_string(), args.iter().map(|arg| (*arg).to_owned()).collect());
        Self { program, args, dir: ".".into(), ..Self::default() }
    }
}

/// The owner's one-byte order to end the tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Haste {
    Gently = b'g',
    /// The child is killed outright, as every moment may cost money.
    Now = b'n',
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NeverStarted(String),
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Farewell {
    pub exit: Exit,
    /// The child was still running when it was told to end.
    pub cut_short: bool,
    /// Some process could not be killed.
    pub survivors: bool,
}

impl Farewell {
    pub fn of(exit: Exit) -> Self {
        Self { exit, cut_short: false, survivors: false }
    }
}

/// Runs the keeper if this process was started as one.
pub fn run_if_called() -> Option<ExitCode> {
    let called = std::env::args_os().next().is_some_and(|name| name == NAME);
    called.then(|| if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve() -> io::Result<()> {
    rustix::thread::set_name(c"loop-keeper")?;
    // Out of the terminal's reach: Ctrl-C goes to the owner, which decides.
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    std::env::args().nth(2).and_then(|limit| limit.parse().ok()).into_iter().for_each(descriptors::set_limit);
    let (deaths, pleas) = (signal_pipe(&[SIGCHLD])?, signal_pipe(&[SIGTERM, SIGINT, SIGHUP])?);
    loop {
        let mut handed = receive(&pleas)?.into_iter();
        let (Some(owner), Some(stdout), Some(stderr)) = (handed.next(), handed.next(), handed.next()) else {
            return Ok(());
        };
        let (owner, mut line) = (UnixStream::from(owner), String::new());
        let mut orders = BufReader::new(&owner);
        orders.read_line(&mut line)?;
        let launch: Launch = serde_json::from_str(&line)?;
        // Before the start, so that an owner who does not get it knows that nothing has started.
        (&owner).write_all(b" ")?;
        let (may_finish, is_jailed) = (launch.may_finish, launch.jail.is_some());
        let stdin = launch.keeps_input_open.then(|| handed.next()).flatten();
        let farewell = match start(launch, stdin, stdout, stderr) {
            Ok(child) => {
                let mut tree = Tree { child, is_jailed, exit: None, deaths: &deaths };
                let haste = tree.watch(&mut orders, &pleas);
                if may_finish && tree.exit.is_none() {
                    tree.outlasts(GRACE);
                }
                tree.end(haste)
            }
            Err(error) => Farewell::of(Exit::NeverStarted(error.to_string())),
        };
        // The rest are the run's locks, which told recovery that the tree was not gone yet.
        drop(handed);
        (&owner).write_all(&serde_json::to_vec(&farewell)?)?;
        if farewell.survivors {
            return Ok(());
        }
    }
}

/// Waits for the next child's descriptors. There are none if the owner has gone, or the keeper is asked to go.
fn receive(pleas: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let door = io::stdin();
    let mut fds = [PollFd::new(pleas, PollFlags::IN), PollFd::new(&door, PollFlags::IN)];
    retry_on_intr(|| poll(&mut fds, None))?;
    if !fds[0].revents().is_empty() {
        return Ok(Vec::new());
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_HANDED))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&door, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let handed = rights.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    Ok(handed.flatten().collect())
}

fn signal_pipe(signals: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for signal in signals {
        signal_hook::low_level::pipe::register(*signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

fn start(launch: Launch, stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Pid> {
    let name = launch.name.as_ref().unwrap_or(&launch.program);
    let (mut command, writable, _porter) = match launch.jail {
        Some(jail) => jail.command(&launch.program, name, launch.dir).map(|(it, porter)| (it, None, Some(porter)))?,
        None => {
            let mut command = Command::new(&launch.program);
            command.arg0(name).current_dir(&launch.dir);
            (command, launch.writable, None)
        }
    };
    // A group of its own, so that a script's `kill 0` spares the keeper.
    command.args(&launch.args).args(&launch.raw_args).process_group(0);
    command.stdin(stdin.map_or(Stdio::null(), Stdio::from)).stdout(stdout).stderr(stderr);
    for (name, value) in launch.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(input) = launch.input {
        let (reader, mut writer) = io::pipe()?;
        // On a thread, because the child may never read.
        std::thread::Builder::new().spawn(move || writer.write_all(input.as_bytes()))?;
        command.stdin(reader);
    }
    let mut spawn = move || command.spawn().map(|child| Pid::from_child(&child));
    let Some(writable) = writable else { return spawn() };
    // On a thread of its own, so that the keeper stays outside.
    let confined =
        std::thread::Builder::new().spawn(move || landlock::confine_thread(&writable).and_then(|()| spawn()))?;
    confined.join().unwrap_or_else(|_| Err(io::Error::other("the sandbox could not be set up")))
}

struct Tree<'a> {
    child: Pid,
    /// The child is bubblewrap, whose own child is the parent of the program.
    is_jailed: bool,
    exit: Option<Exit>,
    deaths: &'a UnixStream,
}

impl Tree<'_> {
    /// Returns when the tree should end.
    fn watch(&mut self, orders: &mut BufReader<&UnixStream>, pleas: &UnixStream) -> Haste {
        let (mut frozen, mut next_look) = (false, Instant::now() + LOOK_AT_OWNER);
        while self.reap() && self.exit.is_none() {
            if Instant::now() >= next_look {
                next_look = Instant::now() + LOOK_AT_OWNER;
                let was_frozen = std::mem::replace(&mut frozen, is_parent_stopped());
                // Again at each look, for whatever forked as the last one was made.
                if frozen || was_frozen {
                    signal_descendants(&[if frozen { Signal::STOP } else { Signal::CONT }]);
                }
            }
            let mut fds = [*orders.get_ref(), pleas, self.deaths].map(|fd| PollFd::new(fd, PollFlags::IN));
            let buffered = !orders.buffer().is_empty();
            let wait = next_look.saturating_duration_since(Instant::now());
            if !buffered && poll(&mut fds, wait.try_into().ok().as_ref()).is_err_and(|error| error != Errno::INTR) {
                break;
            }
            let [ordered, pleaded, _] = fds.map(|fd| !fd.revents().is_empty());
            if buffered || ordered {
                let now = orders.fill_buf().is_ok_and(|order| order.first() == Some(&(Haste::Now as u8)));
                return if now { Haste::Now } else { Haste::Gently };
            }
            if pleaded {
                break;
            }
        }
        Haste::Gently
    }

    /// Ask, wait, kill.
    fn end(mut self, haste: Haste) -> Farewell {
        let mut alive = self.reap();
        let cut_short = self.exit.is_none();
        if alive {
            if haste == Haste::Now && cut_short {
                if self.is_jailed {
                    kill_grandchildren(self.child);
                }
                let _ = kill_process(self.child, Signal::KILL);
            }
            signal_descendants(&[Signal::TERM, Signal::CONT]);
            alive = self.outlasts(if haste == Haste::Now { SHORT_GRACE } else { GRACE });
        }
        let give_up = Instant::now() + GIVE_UP;
        while alive && Instant::now() < give_up {
            signal_descendants(&[Signal::KILL]);
            alive = self.outlasts(Duration::from_millis(20));
        }
        Farewell { exit: self.exit.unwrap_or(Exit::Unknown), cut_short, survivors: alive }
    }

    /// Waits for the tree to die out, and says whether it has not.
    fn outlasts(&mut self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while self.reap() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return true };
            let _ = poll(&mut [PollFd::new(self.deaths, PollFlags::IN)], left.try_into().ok().as_ref());
        }
        false
    }

    /// Collects the dead, and says whether anything lives.
    fn reap(&mut self) -> bool {
        while self.deaths.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.child && self.exit.is_none() => {
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}
