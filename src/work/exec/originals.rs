//! A check's own files as a run found them. In a folder that outlasts the run, what it leaves changed is passed on to
//! the next, which would otherwise take an agent's edit for its owner's word.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{folder, protect};
use crate::model::fault::{Fault, Result};
use crate::model::proof::{CommitId, OwnRules};
use crate::model::steering::OwnersWork;
use crate::rules::proof::{Own, OwnFiles, Part};
use crate::system::os::files;

/// By path from the run's `dir`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Originals {
    pub rules: OwnRules,
    pub files: BTreeMap<String, Original>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Original {
    /// `None` if there was no such file.
    pub digest: Option<String>,
    /// Where git has it, if that is not the run's own start.
    pub commit: Option<CommitId>,
}

impl Originals {
    pub fn take(rules: OwnRules, dir: &Path, skip: &Path) -> Result<Self> {
        let own = OwnFiles::new(&rules);
        let found = folder::files(dir, skip).take(folder::MAX_FILES).map(|(path, _)| path);
        let paths: BTreeSet<_> = found.filter(|path| own.kind(path).is_some()).chain(own.named().cloned()).collect();
        let mut files = BTreeMap::new();
        for path in paths.iter().filter_map(|path| path.to_str()) {
            // Code with no tests in it can only gain some.
            let is_bare = |digest: &String| path.ends_with(".rs") && *digest == of_text("");
            let digest = digest(&own, dir, path)?.filter(|digest| !is_bare(digest));
            files.extend(digest.map(|digest| (path.to_owned(), Original { digest: Some(digest), commit: None })));
        }
        Ok(Self { rules, files })
    }

    /// Returns whether `work` has any of them.
    pub fn accept(&mut self, rules: OwnRules, work: &OwnersWork, dir: &Path) -> Result<bool> {
        let own = OwnFiles::new(&rules);
        let owners: Vec<_> = work.paths.iter().filter(|path| own.kind(Path::new(path)).is_some()).cloned().collect();
        let named = own
            .named()
            .filter_map(|it| it.to_str())
            .filter(|it| !self.files.contains_key(*it) && dir.join(it).exists());
        let mut has_changed = false;
        for path in named.map(str::to_owned).chain(owners).collect::<Vec<_>>() {
            let now = Original { digest: digest(&own, dir, &path)?, commit: work.commit.clone() };
            let before = self.files.insert(path.clone(), now.clone()).and_then(|it| it.digest);
            has_changed |= work.paths.contains(&path) && before.is_some() && before != now.digest;
        }
        self.rules = rules;
        Ok(has_changed)
    }

    pub fn changed(&self, dir: &Path) -> Result<BTreeMap<String, Original>> {
        let (own, mut changed) = (OwnFiles::new(&self.rules), BTreeMap::new());
        for (path, original) in &self.files {
            if digest(&own, dir, path)? != original.digest {
                changed.insert(path.clone(), original.clone());
            }
        }
        Ok(changed)
    }

    pub fn has_tests(&self) -> bool {
        let own = OwnFiles::new(&self.rules);
        self.files.keys().any(|path| matches!(own.kind(Path::new(path)), Some(Own::Test | Own::Part(Part::Rust))))
    }
}

fn digest(own: &OwnFiles<'_>, dir: &Path, path: &str) -> Result<Option<String>> {
    let file = dir.join(path);
    let digest = match own.kind(Path::new(path)) {
        Some(Own::Part(part)) if file.is_file() => {
            files::read(&file).map(|bytes| Some(of_text(&part.within(&String::from_utf8_lossy(&bytes), &own.words()))))
        }
        _ => protect::digest(&file),
    };
    digest.map_err(|error| Fault::io("read", &file, &error))
}

fn of_text(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// What a run left changed, each as it was before. Its owner accepts a file by touching it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Unaccepted {
    dir: PathBuf,
    pub own: Originals,
    pub protected: BTreeMap<String, Original>,
    /// When each was last written. `None` if it is gone.
    times: BTreeMap<String, Option<(i64, i64)>>,
}

impl Unaccepted {
    pub fn read(file: &Path, dir: &Path) -> Result<Self> {
        let mut it = files::read_json::<Self>(file)?.filter(|it| it.dir == dir).unwrap_or_default();
        for files in [&mut it.own.files, &mut it.protected] {
            files.retain(|path, _| it.times.get(path) == Some(&time(&dir.join(path))));
        }
        Ok(it)
    }

    pub fn write(file: &Path, dir: &Path, own: Originals, protected: BTreeMap<String, Original>) -> Result<()> {
        let paths = own.files.keys().chain(protected.keys());
        let times: BTreeMap<_, _> = paths.map(|path| (path.clone(), time(&dir.join(path)))).collect();
        if times.is_empty() {
            let _ = std::fs::remove_file(file);
            return Ok(());
        }
        files::write_json(file, &Self { dir: dir.to_owned(), own, protected, times })
    }
}

fn time(file: &Path) -> Option<(i64, i64)> {
    file.symlink_metadata().ok().map(|it| (it.mtime(), it.mtime_nsec()))
}
