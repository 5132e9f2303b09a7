//! A user's checkout in `repo/`, with staged, unstaged and untracked work in it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::harness::{Home, Said, until};

pub const IN_WORKTREE: &str = "dir = 'repo'\nworktree = true";
/// For a script, in an environment where git knows nobody.
pub const COMMIT: &str = "git add -A && git -c user.name=n -c user.email=n@example.com commit -qm work";

#[track_caller]
pub fn git(home: &Home, args: &str) -> String {
    let identity = "-C repo -c user.name=n -c user.email=n@example.com".split(' ');
    let said = Said::from(home.command("git", identity.chain(args.split(' '))).output().unwrap());
    assert_eq!(said.code, 0, "git {args}: {}", said.err);
    said.out.trim().to_owned()
}

pub struct Repository(BTreeMap<PathBuf, Vec<u8>>);

impl Repository {
    pub fn with(home: &Home, committed: &[(&str, &str)]) -> Self {
        let write = |(name, text): &(&str, &str)| home.write(&format!("repo/{name}"), text);
        committed.iter().chain(&[("draft", "one\n"), (".gitignore", "ignored\n")]).for_each(write);
        ["init -q -b main", "add -A", "commit -qm first"].iter().for_each(|args| drop(git(home, args)));
        [("draft", "one\nuncommitted\n"), ("untracked", "mine"), ("ignored", "mine")].iter().for_each(write);
        git(home, "add --intent-to-add untracked");
        Self::as_it_is(home)
    }

    /// Every file, and of git's own all but what a new branch adds.
    pub fn as_it_is(home: &Home) -> Self {
        let shared = ["objects", "worktrees", "refs/heads/loopd", "logs/refs/heads/loopd", "refs/loopd", "packed-refs"];
        let is_shared =
            |path: &PathBuf| shared.iter().any(|it| path.starts_with(home.path(&format!("repo/.git/{it}"))));
        let paths = walkdir::WalkDir::new(home.path("repo")).into_iter().flatten().map(walkdir::DirEntry::into_path);
        Self(
            paths
                .filter(|path| !is_shared(path))
                .filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?)))
                .collect(),
        )
    }

    /// And no worktree is left.
    #[track_caller]
    pub fn assert_untouched(&self, home: &Home) {
        until("the worktrees to go", || {
            std::fs::read_dir(home.path("../home/worktrees")).map_or(0, Iterator::count) == 0
        });
        let now = Self::as_it_is(home).0;
        let differing: Vec<_> =
            now.keys().chain(self.0.keys()).filter(|path| now.get(*path) != self.0.get(*path)).collect();
        assert_eq!(differing, Vec::<&PathBuf>::new());
        assert_eq!(git(home, "worktree list").lines().count(), 1);
    }
}
