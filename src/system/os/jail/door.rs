//! Where a jail's porter reports. Without that, a jail that failed would pass for a program that exited with 1.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::model::text::last_line;
use crate::system::os::keeper::Exit;
use crate::system::os::socket;
use crate::system::os::supervised::{Output, Supervised};

pub struct Door {
    path: PathBuf,
    listener: UnixListener,
}

pub enum Entry {
    /// With a listener for each of the jail's ports, in their order.
    Started(Vec<TcpListener>),
    /// The jail stands, and its program could not be started in it.
    NoProgram(String),
    NoJail(String),
}

impl Door {
    /// The jail must be able to see `folder`.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("door-{}", uuid::Uuid::new_v4().simple()));
        Ok(Self { listener: socket::listen(&path)?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes none of the program's own output from `tree`.
    pub async fn admit(self, tree: &mut Supervised, ports: usize) -> io::Result<Entry> {
        let mut said = Vec::new();
        let mut porter = loop {
            tokio::select! {
                porter = self.listener.accept() => break porter?.0,
                output = tree.next() => match output {
                    Output::Stdout(bytes) | Output::Stderr(bytes) => said.extend(bytes),
                    Output::Ended(farewell) => return Ok(Entry::NoJail(match farewell.exit {
                        Exit::NeverStarted(why) => why,
                        _ => last_line(&String::from_utf8_lossy(&said)).unwrap_or_else(|| "bwrap ended".to_owned()),
                    })),
                },
            }
        };
        drop(self);
        let mut listeners = Vec::new();
        for _ in 0..ports {
            listeners.push(porter.async_io(Interest::READABLE, || receive(&porter)).await?);
        }
        porter.write_all(&[0]).await?;
        let mut complaint = String::new();
        porter.take(4096).read_to_string(&mut complaint).await?;
        Ok(if complaint.is_empty() { Entry::Started(listeners) } else { Entry::NoProgram(complaint) })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

fn receive(porter: &UnixStream) -> io::Result<TcpListener> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    recvmsg(porter, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let handed = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    let listener = std::net::TcpListener::from(handed.ok_or_else(|| io::Error::other("a port was not handed over"))?);
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
