//! Takes files out of every commit that the agent made. The same commits always give the same result.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use super::Git;
use super::index::Index;
use crate::model::fault::{Fault, Result};

/// The files that any commit after `footing`, up to `line`, adds.
pub(super) fn added(git: &Git, footing: &str, line: &str) -> Result<BTreeSet<PathBuf>> {
    if footing == line {
        return Ok(BTreeSet::new());
    }
    let options = ["--format=", "--name-only", "-z", "--no-renames", "--diff-merges=separate", "--no-show-signature"];
    let names =
        git.names(&[&["log", "--diff-filter=A"], &options[..], &[&format!("{footing}..{line}"), "--"]].concat());
    names.map(BTreeSet::from_iter)
}

/// Returns what stands for `line`. Authors, dates and messages stay; a signature would no longer fit.
pub(super) fn without(git: &Git, footing: &str, line: &str, files: &[PathBuf], scratch: &Path) -> Result<String> {
    let (index, file) = (Index::empty(git, scratch.join("scrub-index")), scratch.join("scrub-commit"));
    let mut successors: HashMap<String, String> = HashMap::new();
    let listed =
        git.run(&["rev-list", "--reverse", "--topo-order", "--parents", &format!("{footing}..{line}"), "--"])?;
    for (commit, parents) in listed.lines().map(|row| row.split_once(' ').unwrap_or((row, ""))) {
        index.load(commit)?;
        index.set(files.iter().map(|file| (file.clone(), None)).collect())?;
        let (contents, parents) = (index.tree()?, parents.split_whitespace());
        if contents == git.tree_of(commit)? && !parents.clone().any(|parent| successors.contains_key(parent)) {
            continue;
        }
        let parents = parents.map(|it| format!("parent {}\n", successors.get(it).map_or(it, String::as_str)));
        let mut object = format!("tree {contents}\n{}", parents.collect::<String>()).into_bytes();
        let old = git.bytes(&["cat-file", "commit", commit])?;
        let (head, message) = old.split_at(memchr::memmem::find(&old, b"\n\n").map_or(old.len(), |at| at + 1));
        let is_kept =
            |line: &&[u8]| ["author ", "committer ", "encoding "].iter().any(|it| line.starts_with(it.as_bytes()));
        object.extend(head.split_inclusive(|byte| *byte == b'\n').filter(is_kept).flatten().chain(message));
        fs::write(&file, object).map_err(|error| Fault::io("write", &file, &error))?;
        successors.insert(commit.to_owned(), git.run(&["hash-object", "-w", "-t", "commit", &file.to_string_lossy()])?);
    }
    let _ = fs::remove_file(file);
    Ok(successors.remove(line).unwrap_or_else(|| line.to_owned()))
}
