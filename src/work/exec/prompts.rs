//! What each pass was sent, in its run's folder.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::model::fault::{Fault, Result};
use crate::system::os::files;

/// Of a run's latest passes.
pub const KEPT: u32 = 500;

fn file(run: &Path, pass: u32) -> PathBuf {
    run.join(format!("prompts/{pass}.txt"))
}

/// A pass that its provider turned away leaves its number to the next.
pub fn keep(run: &Path, pass: u32, prompt: &str) -> Result<()> {
    [Some(pass), pass.checked_sub(KEPT)].into_iter().flatten().for_each(|old| drop(fs::remove_file(file(run, old))));
    add(run, pass, prompt)
}

pub(super) fn add(run: &Path, pass: u32, text: &str) -> Result<()> {
    let file = file(run, pass);
    files::private_file(&file)
        .and_then(|mut open| open.write_all(text.as_bytes()))
        .map_err(|it| Fault::io("write", &file, &it))
}

pub fn read(run: &Path, pass: u32) -> Result<Option<String>> {
    match files::read(&file(run, pass)) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Fault::io("read", &file(run, pass), &error)),
    }
}
