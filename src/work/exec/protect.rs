//! `protect`: remembering some files as a run found them, and telling when they differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ignores::Ignores;
use crate::model::check::{Finding, Proof, Verdict};
use crate::model::fault::Fault;
use crate::model::text::{counted, one_line};
use crate::rules::todo;
use crate::system::os;

const MAX_LISTED: usize = 30;

type Digests = BTreeMap<String, String>;
/// Files that differ, each with its digest from before, if it was there.
type Were = BTreeMap<String, Option<String>>;

/// Each is remembered at a time of its own: a spec exists only once it is planned.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    patterns: Vec<String>,
    matches: Digests,
    specs: Digests,
    ignores: Ignores,
    /// Files that loopd's own checks added.
    excused: BTreeSet<String>,
}

/// A run's protected files, with what it remembers of them in a file that outlasts a restart.
pub struct Protected {
    pub dir: PathBuf,
    pub skip: PathBuf,
    pub memory: PathBuf,
}

impl Protected {
    /// Returns the patterns that match no file. What git has `tracked` counts even if it is ignored.
    pub fn remember_matches(
        &self,
        patterns: &[String],
        tracked: Vec<PathBuf>,
        inherited: Were,
    ) -> io::Result<Vec<String>> {
        let ignores = Ignores::of(&self.dir, &self.skip);
        let mut matches = self.matches(patterns, &ignores, tracked)?;
        for (path, digest) in inherited.into_iter().filter(|(path, _)| covers(patterns, path)) {
            matches.remove(&path);
            matches.extend(digest.map(|digest| (path, digest)));
        }
        let memory = Memory { patterns: patterns.to_vec(), matches, ignores, ..Memory::default() };
        let is_idle = |pattern: &&String| {
            globs(std::slice::from_ref(pattern))
                .is_ok_and(|globs| !memory.matches.keys().any(|path| globs.is_match(path)))
        };
        self.save(&memory).map(|()| patterns.iter().filter(is_idle).cloned().collect())
    }

    pub fn remember_specs(&self, specs: &[String]) -> io::Result<()> {
        self.save(&Memory { specs: self.specs(specs), ..self.load()? })
    }

    /// For right after a check, when whatever is new is that check's doing.
    pub fn excuse_additions(&self) -> io::Result<()> {
        let mut memory = self.load()?;
        let now = self.matches(&memory.patterns, &memory.ignores, Vec::new())?;
        let known = memory.excused.len();
        memory.excused.extend(now.into_keys().filter(|path| !memory.matches.contains_key(path)));
        if memory.excused.len() > known { self.save(&memory) } else { Ok(()) }
    }

    /// Remembers these as they are now.
    pub fn accept(&self, paths: &[String]) -> Result<(), Fault> {
        let Some(mut memory) = os::files::read_json::<Memory>(&self.memory)? else { return Ok(()) };
        let mut now = self.now(&memory).map_err(|error| self.fault(&error))?;
        for path in paths {
            memory.matches.remove(path);
            memory.matches.extend(now.remove_entry(path));
            if memory.specs.remove(path).is_some() {
                memory.specs.extend(self.specs(std::slice::from_ref(path)));
            }
        }
        os::files::write_json(&self.memory, &memory)
    }

    pub fn fault(&self, error: &io::Error) -> Fault {
        Fault::io("take note of the protected files in", &self.dir, error)
    }

    fn now(&self, Memory { patterns, matches, ignores, excused, .. }: &Memory) -> io::Result<Digests> {
        let mut now = self.matches(patterns, ignores, matches.keys().map(PathBuf::from).collect())?;
        now.retain(|path, _| !excused.contains(path));
        Ok(now)
    }

    pub fn differing(&self) -> Result<Were, Fault> {
        let Some(memory) = os::files::read_json::<Memory>(&self.memory)? else { return Ok(Were::new()) };
        let (old, now) = (&memory.matches, self.now(&memory).map_err(|error| self.fault(&error))?);
        let paths = old.keys().chain(now.keys()).filter(|path| old.get(*path) != now.get(*path));
        Ok(paths.map(|path| (path.clone(), old.get(path).cloned())).collect())
    }

    pub fn check(&self) -> Finding {
        let compare = || -> io::Result<Vec<String>> {
            let memory = self.load()?;
            let named: Vec<_> = memory.specs.keys().cloned().collect();
            Ok([differences(&memory.matches, &self.now(&memory)?), differences(&memory.specs, &self.specs(&named))]
                .concat())
        };
        match compare() {
            Ok(differing) if differing.is_empty() => {
                Finding::of(true, Proof::Claimed, "the protected files are as they were".into())
            }
            Ok(differing) => {
                let count = counted(differing.len() as u64, "protected file differs", "protected files differ");
                let summary = format!("{count}: {}", one_line(&differing[..differing.len().min(3)].join(", "), 200));
                let output = differing[..differing.len().min(MAX_LISTED)].join("\n");
                Finding { output, ..Finding::of(false, Proof::Claimed, summary) }
            }
            Err(error) => Finding::new(Verdict::Broken, error.to_string()),
        }
    }

    /// A file that is named outright counts even if git ignores it.
    fn matches(&self, patterns: &[String], ignores: &Ignores, known: Vec<PathBuf>) -> io::Result<Digests> {
        let globs = globs(patterns)?;
        let all = (!patterns.is_empty()).then(|| ignores.files(&self.dir, &self.skip)).into_iter().flatten();
        let paths: BTreeSet<_> =
            all.chain(known).filter(|path| globs.is_match(path)).chain(patterns.iter().map(PathBuf::from)).collect();
        let of_file = |path: PathBuf| {
            let (name, file) = (path.to_string_lossy().into_owned(), self.dir.join(path));
            let unread = |error: io::Error| io::Error::new(error.kind(), format!("cannot read {name}: {error}"));
            digest(&file).map_err(unread).transpose().map(|digest| Ok((name, digest?)))
        };
        paths.into_iter().filter_map(of_file).collect()
    }

    /// A spec may be the task list too, whose boxes are there to be ticked.
    fn specs(&self, specs: &[String]) -> Digests {
        let read = |spec: &String| Some((spec.clone(), crate::system::load::prose(&self.dir.join(spec)).ok()?));
        specs
            .iter()
            .filter_map(read)
            .map(|(spec, text)| (spec, hex::encode(Sha256::digest(todo::unticked(&text)))))
            .collect()
    }

    fn load(&self) -> io::Result<Memory> {
        let load = || Ok(serde_json::from_slice(&os::files::read(&self.memory)?)?);
        load().map_err(|error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.memory.display())))
    }

    fn save(&self, memory: &Memory) -> io::Result<()> {
        os::files::write_json(&self.memory, memory).map_err(io::Error::other)
    }
}

/// The patterns that match no file in `dir`.
pub fn unmatched(dir: &Path, patterns: &[String]) -> Vec<String> {
    let matches = |pattern: &String| {
        let globs = globs(std::slice::from_ref(pattern)).unwrap_or_default();
        dir.join(pattern).is_file() || super::folder::files(dir, Path::new("")).any(|(path, _)| globs.is_match(path))
    };
    patterns.iter().filter(|pattern| !matches(pattern)).cloned().collect()
}

pub fn covers(patterns: &[String], path: &str) -> bool {
    globs(patterns).is_ok_and(|globs| globs.is_match(path))
}

/// A folder's name covers all that is in it.
fn globs(patterns: &[String]) -> io::Result<GlobSet> {
    let mut globs = GlobSetBuilder::new();
    for glob in patterns.iter().flat_map(|pattern| [pattern.clone(), format!("{pattern}/**")]) {
        globs.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(io::Error::other)?);
    }
    globs.build().map_err(io::Error::other)
}

/// `None` for what is not there, or is no file.
pub fn digest(file: &Path) -> io::Result<Option<String>> {
    if let Ok(target) = fs::read_link(file) {
        return Ok(Some(target.display().to_string()));
    }
    file.is_file().then(|| digest_of(os::files::open(file)?)).transpose()
}

fn digest_of(content: impl Read) -> io::Result<String> {
    let (mut content, mut hasher) = (BufReader::with_capacity(1 << 16, content), Sha256::new());
    while let chunk @ [_, ..] = content.fill_buf()? {
        let count = chunk.len();
        hasher.update(chunk);
        content.consume(count);
    }
    Ok(hex::encode(hasher.finalize()))
}

fn differences(old: &Digests, new: &Digests) -> Vec<String> {
    let describe = |path: &String| match (old.get(path), new.get(path)) {
        (before, after) if before == after => None,
        (None, _) => Some(format!("{path} (added)")),
        (_, None) => Some(format!("{path} (deleted)")),
        _ => Some(format!("{path} (changed)")),
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_error_is_not_the_end_of_the_file() {
        // Reading a folder fails.
        let failing = b"the first half".chain(os::files::open_dir(Path::new("/")).unwrap());
        assert_eq!(digest_of(failing).unwrap_err().kind(), io::ErrorKind::IsADirectory);
    }
}
