//! The first program inside a jail. Landlock forbids mounts, so it has to come after bubblewrap, from in here.

use std::convert::Infallible;
use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::Orders;
use crate::system::os::landlock;
use crate::system::os::socket::Address;

/// It is started from here, with its name as the first argument: older bubblewraps cannot rename a program.
pub(super) const FOLDER: &str = "/proc/self/fd/";
pub(super) const NAME: &str = "loop-porter";

/// Becomes the jail's program, if this process was started as a porter.
pub fn run_if_called() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    args.next().filter(|path| path.as_encoded_bytes().starts_with(FOLDER.as_bytes()))?;
    args.next().filter(|name| name == NAME)?;
    let Err(error) = enter(args);
    let _ = writeln!(io::stderr(), "{error}");
    Some(ExitCode::FAILURE)
}

fn enter(mut args: std::env::ArgsOs) -> io::Result<Infallible> {
    let orders: Orders = serde_json::from_slice(args.next().unwrap_or_default().as_encoded_bytes())?;
    let listen = |port| {
        TcpListener::bind(port).map_err(|error| io::Error::other(format!("{port} cannot be offered inside: {error}")))
    };
    let listeners = orders.ports.iter().map(listen).collect::<io::Result<Vec<_>>>()?;
    let mut door = UnixStream::connect(Address::of(&orders.door).path.as_path())?;
    listeners.into_iter().try_for_each(|listener| hand_over(&door, &listener))?;
    // Until its owner knows that it is in, any output is taken for bubblewrap's.
    door.read_exact(&mut [0])?;
    let error = match landlock::confine_jailed(&orders.writable, orders.scratch.as_deref()) {
        // If that works, the door closes with nothing said.
        Ok(()) => Command::new(&orders.program).arg0(&orders.name).args(args).exec(),
        Err(error) => error,
    };
    door.write_all(error.to_string().as_bytes())?;
    Err(error)
}

fn hand_over(door: &UnixStream, listener: &TcpListener) -> io::Result<()> {
    let (mut space, fds) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [listener.as_fd()]);
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&fds));
    sendmsg(door, &[IoSlice::new(&[0])], &mut rights, SendFlags::NOSIGNAL)?;
    Ok(())
}
