//! The stash, which a worktree shares with its owner. Git has no way to keep them apart, so the run's git leaves a
//! trace of what it does to refs, and an entry of the owner's that the trace shows it to have taken is put back.

use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Git;
use crate::model::fault::Result;
use crate::system::os;

/// Names the file to which git appends.
pub const TRACE: &str = "GIT_TRACE_REFS";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stashed {
    id: String,
    message: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stash {
    /// As it was when last looked at, newest first.
    entries: Vec<Stashed>,
    /// The ids of those that the run made.
    own: Vec<String>,
}

impl Stash {
    /// Returns how many entries it put back.
    pub fn mend(&mut self, git: &Git, trace: &Path) -> Result<u64> {
        let lines =
            os::files::open(trace).into_iter().flat_map(|it| BufReader::new(it).split(b'\n').map_while(|it| it.ok()));
        let taken = self.taken(lines.map(|line| String::from_utf8_lossy(&line).into_owned()));
        let (mut now, mut count) = (list(git)?, 0);
        // The oldest was taken last. An id that is not known here is of another repository, such as a test's.
        for entry in taken.iter().rev() {
            if now.iter().all(|it| it.id != entry.id) && git.id(&format!("{}^{{commit}}", entry.id))?.is_some() {
                let git = git.signing()?;
                git.run(&["stash", "store", "--quiet", "--message", &entry.message, &entry.id])?;
                now.insert(0, entry.clone());
                count += 1;
            }
        }
        let _ = std::fs::remove_file(trace);
        self.own.retain(|id| now.iter().any(|entry| entry.id == *id));
        self.entries = now;
        Ok(count)
    }

    pub fn holds_work(&self) -> bool {
        !self.own.is_empty()
    }

    /// The entries that the run dropped or cleared, and had not made.
    fn taken(&mut self, trace: impl Iterator<Item = String>) -> Vec<Stashed> {
        let (mut taken, mut read, mut named) = (Vec::<Stashed>::new(), None, None);
        for line in trace {
            let Some((act, rest)) = line.split_once(" refs/stash") else { continue };
            let words: Vec<_> = rest.split([' ', ',']).filter(|word| !word.is_empty()).collect();
            let entry = |id: &str| {
                let message = rest.split_once('"').and_then(|(_, it)| it.strip_suffix('"')).unwrap_or_default();
                Stashed { id: id.to_owned(), message: message.to_owned() }
            };
            match (act.rsplit(' ').next().unwrap_or_default(), &words[..]) {
                // It finds `stash@{N}` by reading backwards, and drops it by expiring it.
                ("reflog_ent", [_, _, _, "->", id, ..]) => read = Some(entry(id)),
                ("for_each_reflog_reverse:", _) => named = read.take(),
                ("reflog_expire:", _) => taken.extend(named.take()),
                (_, [_, "->", new, ..]) if new.contains(|c| c != '0') => self.own.push((*new).to_owned()),
                // The ref also goes when its last entry has been dropped.
                (_, [old, "->", ..]) if taken.last().is_none_or(|last| last.id != *old) => {
                    let is_ours = self.entries.iter().any(|it| it.id == *old) || self.own.iter().any(|it| it == old);
                    taken.extend((!is_ours).then(|| Stashed { message: "put back by loopd".to_owned(), ..entry(old) }));
                    taken.extend(self.entries.iter().cloned());
                }
                _ => {}
            }
        }
        taken.retain(|entry| !self.own.contains(&entry.id));
        taken
    }
}

fn list(git: &Git) -> Result<Vec<Stashed>> {
    let listed = git.run(&["stash", "list", "--no-show-signature", "--format=%H %gs"])?;
    let rows = listed.lines().filter_map(|row| row.split_once(' '));
    Ok(rows.map(|(id, message)| Stashed { id: id.to_owned(), message: message.to_owned() }).collect())
}
