//! The routines that `add` and `check` are given: files, and folders of them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::all_or_faults;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::routine::Snapshot;
use crate::rules::routine;
use crate::system::load;

/// What `each` makes of every routine, with every bad one reported.
pub fn routines<T>(
    paths: &[PathBuf],
    name: Option<&RoutineName>,
    mut each: impl FnMut(Snapshot) -> Result<T>,
) -> Result<Vec<T>> {
    let listed = all_or_faults(paths, |path| {
        let files = if path.is_dir() { in_folder(path)? } else { vec![path.clone()] };
        Ok(files.into_iter().map(|file| (file, path.is_dir().then(|| path.clone()))).collect::<Vec<_>>())
    })?;
    let (has_folder, mut seen, mut names) = (paths.iter().any(|path| path.is_dir()), HashSet::new(), HashMap::new());
    let made = all_or_faults(&listed.concat(), |(file, folder)| {
        let snapshot = load::snapshot(file, name.cloned())?;
        // A file may be named beside its folder.
        if has_folder && !seen.insert(snapshot.file.clone()) {
            return Ok(None);
        }
        if folder.is_some() && is_a_projects(&snapshot) {
            return Err(Fault::bad_input(format!(
                "{} is not a routine, and each *.toml in a folder counts",
                file.display()
            ))
            .fix("name the routines' files, or move them to a folder of their own"));
        }
        let name = routine::parse(&snapshot)?.routine.name;
        if let Some(other) = folder.clone().and_then(|folder| names.insert((folder, name.clone()), file.clone())) {
            return Err(Fault::bad_input(format!("{} and {} are both named {name}", other.display(), file.display()))
                .fix("give one of them another `name`"));
        }
        each(snapshot).map(Some)
    })?;
    Ok(made.into_iter().flatten().collect())
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = load::routine_files(folder).map_err(|error| {
        Fault::bad_input(format!("cannot read {}: {error}", folder.display())).fix("name a folder that you may read")
    })?;
    if files.is_empty() {
        return Err(Fault::bad_input(format!(
            "the folder {} has no routine: no *.toml is right in it",
            folder.display()
        ))
        .fix("name the folder that has them, or a checklist's own file; `loopctl init` writes a routine"));
    }
    let checklist = folder.join("HEARTBEAT.md");
    let is_named = |file: &PathBuf| load::prose(file).is_ok_and(|text| text.contains("HEARTBEAT.md"));
    if checklist.is_file() && !files.iter().any(is_named) {
        super::style::warn(&format!(
            "{} is left out, as only *.toml counts in a folder; name it to have it too",
            checklist.display()
        ));
    }
    Ok(files)
}

/// For these, the first unknown key would not say what is wrong.
fn is_a_projects(snapshot: &Snapshot) -> bool {
    let is_known = ["Cargo.toml", "pyproject.toml", "config.toml"].iter().any(|name| snapshot.file.ends_with(name));
    is_known && routine::parse(snapshot).is_err()
}
