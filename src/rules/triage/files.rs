//! Whose change to a watched file it is. Linux tells no unprivileged program who wrote a file, so this goes by when it
//! changed, and by whether the run had named it.

use std::path::Path;

use serde_json::json;

use crate::model::event::{Arrival, Detail};
use crate::model::id::RunId;
use crate::model::period::Period;

/// With this many echoes, the owner is told.
pub const SUSPECT: u32 = 3;

/// What is known of a run that was at work when a file changed.
#[derive(Debug, Clone, Default)]
pub struct Witness {
    /// The files that woke it, each with its echoes.
    pub woken_by: Vec<(String, u32)>,
    /// Its script and its tool calls, up to the change.
    pub commands: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Own(RunId),
    /// With the echoes: 0 if no run was at work, so that it was surely somebody else.
    Other(u32),
}

pub struct Change<'a> {
    /// As the pattern spells it.
    pub path: &'a str,
    pub is_new: bool,
    /// Its last change was the routine's own.
    pub was_own: bool,
}

/// A new file is the run's own only if the run named it before it was there. One that the run was woken by, and that is
/// new again, has been dropped in a second time.
pub fn author(change: &Change<'_>, dir: &Path, run: RunId, witness: &Witness) -> Author {
    let woke_it = witness.woken_by.iter().any(|(path, _)| path == change.path);
    let is_named = names(&witness.commands, change.path, dir);
    let is_own = if change.is_new { is_named && !woke_it } else { is_named || woke_it || change.was_own };
    let echoes = witness.woken_by.iter().map(|(_, echoes)| *echoes).min().unwrap_or(0);
    if is_own { Author::Own(run) } else { Author::Other(echoes + 1) }
}

fn names(commands: &str, path: &str, dir: &Path) -> bool {
    let (path, dir) = (path.trim_start_matches("./"), format!("{}/", dir.display()));
    let in_name = |c: char| c.is_alphanumeric() || "-_./~".contains(c);
    commands.match_indices(path).any(|(at, _)| {
        let before = &commands[..at];
        let before = before.strip_suffix(&dir).or_else(|| before.strip_suffix("./")).unwrap_or(before);
        !before.ends_with(in_name) && !commands[at + path.len()..].starts_with(in_name)
    })
}

pub fn arrival(change: &Change<'_>, author: Author) -> Arrival {
    let (path, how) = (change.path, if change.is_new { "created" } else { "changed" });
    let (summary, data) = (format!("{path} was {how}"), json!({ "path": path, "change": how }).to_string());
    match author {
        Author::Own(run) => Arrival {
            key: Some(format!("own {run} {path}")),
            skip: Some(format!("it is taken for a write of run {run}")),
            detail: Detail::File { path: path.to_owned(), echoes: 0 },
            summary,
            data,
            ..Arrival::default()
        },
        // A routine that feeds itself slows down to a run a day, and a busy folder loses nothing.
        Author::Other(echoes) => Arrival {
            delay: echoes.checked_sub(SUSPECT).map(|n| Period::minutes(1 << (2 * n.min(6))).min(Period::hours(24))),
            detail: Detail::File { path: path.to_owned(), echoes },
            summary,
            data,
            ..Arrival::default()
        },
    }
}
