//! Opening files that an agent could have replaced. Opening a pipe or a device can block for ever, so none is taken.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::fault::Fault;

fn regular(options: &mut OpenOptions, file: &Path) -> io::Result<File> {
    match options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(file) {
        Ok(open) if open.metadata()?.is_file() => Ok(open),
        // The last is what a pipe with no reader, or a socket, gives.
        Err(error) if Errno::from_io_error(&error) != Some(Errno::NXIO) => Err(error),
        Ok(_) | Err(_) => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

pub fn open(file: &Path) -> io::Result<File> {
    regular(OpenOptions::new().read(true), file)
}

pub fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(file)?.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn open_dir(dir: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(OFlags::DIRECTORY.bits().cast_signed()).open(dir)
}

/// Makes the folder and its parents, for the owner alone.
pub fn private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Opens a file to append to, for the owner alone, and makes its folder.
pub fn private_file(file: &Path) -> io::Result<File> {
    file.parent().map(private_dir).transpose()?;
    regular(OpenOptions::new().create(true).append(true).mode(0o600), file)
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(file: &Path) -> Result<Option<T>, Fault> {
    match read(file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| Fault::io("read", file, &error)),
    }
}

/// For a file of the user's. It keeps its mode, a link to it stays a link, and it is never half written.
pub fn replace(file: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let write = || {
        let real = file.canonicalize()?;
        // A rename would not heed a file that is read-only.
        let mode = regular(OpenOptions::new().write(true), &real)?.metadata()?.permissions();
        let partial = real.with_file_name(format!(".loopd-{}", uuid::Uuid::new_v4().simple()));
        let fill = || {
            let mut open = private_file(&partial)?;
            open.write_all(bytes).and_then(|()| open.set_permissions(mode)).and_then(|()| open.sync_all())?;
            std::fs::rename(&partial, &real)
        };
        fill().inspect_err(|_| drop(std::fs::remove_file(&partial)))
    };
    write().map_err(|error| Fault::io("write", file, &error))
}

/// The file is the old one or the new one, whatever happens.
pub fn write_json(file: &Path, value: &impl Serialize) -> Result<(), Fault> {
    let partial = file.with_extension("partial");
    let write = || {
        let mut open = private_file(&partial)?;
        open.set_len(0)?;
        open.write_all(&serde_json::to_vec(value)?)?;
        open.sync_all()?;
        std::fs::rename(&partial, file)
    };
    write().map_err(|error| Fault::io("write", file, &error))
}
