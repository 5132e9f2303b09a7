//! Namespaces for a process tree, from bubblewrap: a view of the files with places left out, and a network of its own.
//!
//! The keeper starts bubblewrap, and that starts this binary as the porter. The porter reports to the owner's `Door`,
//! hands over the ports that are the only ways out, puts itself under Landlock, and becomes the program.

mod door;
mod filter;
pub mod porter;
mod probe;
mod request;
mod view;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

pub use self::door::{Door, Entry};
pub use self::filter::{Filter, Refused};
pub use self::probe::bubblewrap;
pub use self::view::{View, Wishes, bound_sockets, leads_out};
use super::processes::THIS_BINARY;

/// With its own processes, it cannot look into those outside through `/proc`.
const ALWAYS: &str = "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";
const OWN_NETWORK: &str = "--unshare-net";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Jail {
    pub bubblewrap: PathBuf,
    pub view: View,
    /// The socket of its `Door`.
    pub door: PathBuf,
    /// If set, it has a network of its own, where its owner listens at these.
    pub ports: Option<Vec<SocketAddr>>,
}

/// What the porter is told.
#[derive(Serialize, Deserialize)]
struct Orders {
    door: PathBuf,
    ports: Vec<SocketAddr>,
    writable: Vec<PathBuf>,
    scratch: Option<PathBuf>,
    program: String,
    name: String,
}

impl Jail {
    /// The program's arguments are still to be added. The file must stay open until the command has started.
    pub(super) fn command(self, program: &str, name: &str, dir: PathBuf) -> io::Result<(Command, File)> {
        // By its descriptor, as its path may be out of view, or may have been given to a newer version.
        let binary = File::open(THIS_BINARY)?;
        fcntl_setfd(&binary, FdFlags::empty())?;
        let mut command = Command::new(self.bubblewrap);
        command.args(ALWAYS.split(' ')).args(self.ports.as_ref().map(|_| OWN_NETWORK)).args(self.view.options());
        command.args([OsString::from("--chdir"), dir.into()]).current_dir("/");
        let orders = Orders {
            door: self.door,
            ports: self.ports.unwrap_or_default(),
            writable: self.view.writable(),
            scratch: self.view.scratch,
            program: program.to_owned(),
            name: name.to_owned(),
        };
        let porter = format!("{}{}", porter::FOLDER, binary.as_raw_fd());
        command.args(["--", &porter, porter::NAME, &serde_json::to_string(&orders)?]);
        Ok((command, binary))
    }
}
