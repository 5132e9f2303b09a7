//! What a run's folder holds, to tell what a pass changed. It reads the files themselves, so it works outside git, and
//! counts committed, dirty and untracked work alike. It writes nothing.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::model::story::Diffstat;
use crate::model::worktree::CACHES;
use crate::system::os;

/// Beyond these, a file is known by its size and its time alone.
const MAX_FILE: u64 = 16 << 20;
const MAX_READ: u64 = 1 << 30;
/// Beyond this many in all, a file that changes adds no lines to the diffstat.
const MAX_LINES: usize = 1_000_000;
pub const MAX_FILES: usize = 200_000;
/// A file that was written this recently could be written again and keep its time.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Contents {
    files: BTreeMap<PathBuf, File>,
    /// It holds more files than were looked at.
    is_partial: bool,
}

#[derive(Clone)]
struct File {
    /// `None` if it cannot be trusted to change with the file.
    stamp: Option<Stamp>,
    digest: u64,
    /// A hash of each line, sorted.
    lines: Option<Box<[u32]>>,
}

type Stamp = (u64, u64, i64, i64);

/// What is under `dir` that git would not ignore. `skip` is loopd's own folder.
pub fn walk(dir: &Path, skip: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let skip = skip.to_owned();
    let is_in_git = dir.ancestors().any(|dir| dir.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.hidden(false).ignore(false).require_git(is_in_git).parents(is_in_git).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| entry.path() != skip && CACHES.iter().all(|name| entry.file_name() != *name));
    walk.build().flatten()
}

/// The files among that, by their path from `dir`.
pub fn files(dir: &Path, skip: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let root = dir.to_owned();
    walk(dir, skip).filter_map(move |entry| {
        let metadata = entry.metadata().ok().filter(|it| it.is_file() || it.is_symlink())?;
        Some((entry.path().strip_prefix(&root).ok()?.to_owned(), metadata))
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Contents {
    /// Reads only the files that have been touched since `self` was taken.
    pub fn again(&self, dir: &Path, skip: &Path) -> Self {
        let (mut new, mut bytes_left, mut lines_left) = (Self::default(), MAX_READ, MAX_LINES);
        for (path, it) in files(dir, skip) {
            if new.files.len() == MAX_FILES {
                return Self { is_partial: true, ..new };
            }
            let stamp = (it.ino(), it.len(), it.ctime(), it.ctime_nsec());
            let is_read = it.len() <= MAX_FILE.min(bytes_left);
            bytes_left -= if is_read { it.len() } else { 0 };
            let known = self.files.get(&path).filter(|known| known.stamp == Some(stamp)).cloned();
            let mut file = known.unwrap_or_else(|| File::read(&dir.join(&path), &it, stamp, is_read));
            file.lines = file.lines.filter(|lines| lines.len() <= lines_left);
            lines_left -= file.lines.as_ref().map_or(0, |lines| lines.len());
            new.files.insert(path, file);
        }
        new
    }

    /// `None` where nothing is known to have changed, and something may have.
    pub fn since(&self, old: &Self) -> Option<Diffstat> {
        let mut stat = Diffstat::default();
        let gone = old.files.keys().filter(|path| !self.files.contains_key(*path));
        for path in self.files.keys().chain(gone) {
            let (before, after) = (old.files.get(path), self.files.get(path));
            if before.map(|it| it.digest) != after.map(|it| it.digest) {
                let lines = [before, after].map(|file| file.map_or(Some(&[][..]), |it| it.lines.as_deref()));
                let [removed, added] = lines[0].zip(lines[1]).map_or([0, 0], |(before, after)| unshared(before, after));
                stat.add(path, added, removed);
            }
        }
        (stat.files > 0 || !self.is_partial).then_some(stat)
    }
}

impl File {
    fn read(path: &Path, it: &Metadata, stamp: Stamp, is_read: bool) -> Self {
        let changed_at = SystemTime::UNIX_EPOCH + Duration::from_secs(it.ctime().unsigned_abs());
        let stamp = Some(stamp).filter(|_| changed_at.elapsed().is_ok_and(|age| age > SETTLED));
        let content = match it.is_symlink() {
            true => fs::read_link(path).ok().map(|target| target.into_os_string().into_encoded_bytes()),
            false => is_read.then(|| os::files::read(path).ok()).flatten(),
        };
        let Some(content) = content else {
            return Self { stamp, digest: hash((it.len(), it.mtime(), it.mtime_nsec())), lines: None };
        };
        let lines = memchr::memchr(0, &content).is_none().then(|| {
            let mut lines: Box<[_]> =
                content.split_inclusive(|byte| *byte == b'\n').map(|line| hash(line) as u32).collect();
            lines.sort_unstable();
            lines
        });
        Self { stamp, digest: hash((&content, it.mode() & 0o100)), lines }
    }
}

/// How many items each of two sorted lists has that the other lacks.
fn unshared(a: &[u32], b: &[u32]) -> [u64; 2] {
    let mut others = b.iter().peekable();
    let is_shared = |item: &&u32| {
        while others.next_if(|other| other < item).is_some() {}
        others.next_if_eq(item).is_some()
    };
    let shared = a.iter().filter(is_shared).count();
    [a, b].map(|list| (list.len() - shared) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_contents_counts() {
        let folder = tempfile::tempdir().unwrap();
        let (dir, own) = (folder.path(), folder.path().join(".loopd"));
        let write = |name: &str, text: &str| {
            fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
            fs::write(dir.join(name), text).unwrap();
        };
        [("a", "1\n2\n3\n"), ("gone", "x\n"), (".gitignore", "/out\n")]
            .iter()
            .for_each(|(name, text)| write(name, text));
        let before = Contents::default().again(dir, &own);

        ["out/log", ".loopd/db", "sub/__pycache__/m"].iter().for_each(|name| write(name, "noise"));
        write("a", "1\n2\n3\n");
        assert_eq!(before.again(dir, &own).since(&before), Some(Diffstat::default()));

        write("a", "1\n5\n3\n");
        write(".hidden/new", "y\nz");
        write("binary", "\0\n");
        fs::remove_file(dir.join("gone")).unwrap();
        assert_eq!(before.again(dir, &own).since(&before).unwrap().to_string(), "4 files changed, +3 -2");
    }
}
