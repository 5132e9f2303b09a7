//! The daemon's Unix socket.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

use super::files::private_dir;

/// A path to the socket that fits the kernel's 108 bytes, however deep the home is.
pub struct Address {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl Address {
    pub fn of(socket: &Path) -> Self {
        let folder = socket.parent().filter(|_| socket.as_os_str().len() > 100).and_then(|dir| File::open(dir).ok());
        let path = match (&folder, socket.file_name()) {
            (Some(folder), Some(name)) => Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            _ => socket.to_owned(),
        };
        Self { path, _folder: folder }
    }
}

/// Takes the place of a socket that a dead daemon left, and never of a live one.
pub fn listen(socket: &Path) -> io::Result<UnixListener> {
    socket.parent().map(private_dir).transpose()?;
    let address = Address::of(socket);
    if std::os::unix::net::UnixStream::connect(&address.path).is_ok() {
        return Err(io::Error::new(io::ErrorKind::AddrInUse, "another loopd is already running there"));
    }
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(&address.path)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}
