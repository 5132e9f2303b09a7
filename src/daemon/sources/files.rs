//! Looking at the files that a `file` trigger watches.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::event::FileWatch;
use crate::system::load::glob;
use crate::system::os;

const MAX_FILES: usize = 100_000;
const MAX_READ: u64 = 64 << 20;
/// What editors and downloads write on their way to the real file.
const LEAVINGS: [&str; 7] = ["~", "#", ".swp", ".swx", ".tmp", ".part", ".crdownload"];

/// Changes whenever the file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    modified: (i64, i64),
    /// Unlike the time of writing, a rename sets it, and no program can.
    pub changed_at: Timestamp,
}

pub struct Scan {
    pub files: BTreeMap<String, Stamp>,
    /// A change that matters shows in one of these.
    pub folders: Vec<PathBuf>,
    /// A file that matches, and cannot be passed on.
    pub unnameable: Option<String>,
}

/// `skip` is loopd's own folder.
pub fn scan(dir: &Path, watch: &FileWatch, skip: &Path) -> Result<Scan, String> {
    let compile = |pattern: &String| {
        // As in .gitignore, one with no slash holds at any depth.
        let pattern = if pattern.contains('/') { pattern.clone() } else { format!("**/{pattern}") };
        GlobBuilder::new(pattern.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build()
    };
    let ignored = watch.ignore.iter().map(compile).collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    let ignored = ignored.map_err(|error| error.to_string())?;
    let is_left_out = |path: &Path| {
        let is_leaving =
            |end: &&str| path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()) && !watch.pattern.ends_with(end);
        let from_dir = path.strip_prefix(dir).unwrap_or(path);
        let is_office_lock = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"~$"));
        path == skip || is_office_lock || LEAVINGS.iter().any(is_leaving) || ignored.is_match(from_dir)
    };
    let found = glob::search(dir, &watch.pattern, MAX_FILES + 1, is_left_out)?;
    if found.files.len() > MAX_FILES {
        return Err("it matches over the limit of 100,000 files; narrow it, or use `ignore`".to_owned());
    }
    let stamp = |path: String| {
        let it = dir.join(&path).metadata().ok()?;
        let changed_at = Timestamp::new(it.ctime(), it.ctime_nsec().try_into().ok()?).ok()?;
        Some((path, Stamp { size: it.len(), modified: (it.mtime(), it.mtime_nsec()), changed_at }))
    };
    let unnameable = found.files.iter().find(|path| path.contains('\u{fffd}') && !dir.join(path).exists()).cloned();
    Ok(Scan { unnameable, files: found.files.into_iter().filter_map(stamp).collect(), folders: found.folders })
}

/// The same while the content is. An empty file goes by its time, so that `touch` is a signal, and so does one that is
/// too large to read.
pub fn digest(file: &Path, stamp: &Stamp) -> String {
    let by_content = || {
        let mut file = os::files::open(file).ok().filter(|_| (1..=MAX_READ).contains(&stamp.size))?;
        let (mut hasher, mut chunk) = (Sha256::new(), [0; 1 << 16]);
        while let count @ 1.. = file.read(&mut chunk).ok()? {
            hasher.update(&chunk[..count]);
        }
        Some(hex::encode(&hasher.finalize()[..16]))
    };
    by_content().unwrap_or_else(|| format!("{} {:?}", stamp.size, stamp.modified))
}
