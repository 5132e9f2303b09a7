//! Following the logs that an agent keeps in its own folder, where it records usage that its output leaves out.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::model::lines::Lines;
use crate::system::os;

/// What a folder holds, by name. One that cannot be read is empty.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    entries
}

/// How far each file has been read.
#[derive(Default)]
pub struct Logs(BTreeMap<PathBuf, (u64, Lines)>);

impl Logs {
    /// Passes over what these hold already, which was booked when it was written.
    pub fn from_now(files: Vec<PathBuf>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), (size_of(&file), Lines::default()))).collect())
    }

    /// Calls `each` with every line that has been added to `files` since the last time.
    pub fn read_on(&mut self, files: Vec<PathBuf>, mut each: impl FnMut(&Path, &[u8])) {
        for path in files.into_iter().filter(|path| path.extension().is_some_and(|it| it == "jsonl")) {
            let (size, (read, lines)) = (size_of(&path), self.0.entry(path.clone()).or_default());
            let Some(mut file) = (size > *read).then(|| os::files::open(&path).ok()).flatten() else { continue };
            let mut chunk = vec![0; 64 * 1024];
            let _ = file.seek(SeekFrom::Start(*read));
            while *read < size
                && let Ok(count @ 1..) = file.read(&mut chunk)
            {
                *read += count as u64;
                lines.feed(&chunk[..count], |line| line.into_iter().for_each(|line| each(&path, line)));
            }
        }
    }
}

fn size_of(file: &Path) -> u64 {
    fs::metadata(file).map_or(0, |it| it.len())
}
