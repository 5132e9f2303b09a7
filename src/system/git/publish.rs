//! Putting a run's branch on a remote. Nothing here forces, so no commit that is there can be lost.

use std::collections::HashMap;
use std::path::Path;

use super::Git;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::proof::CommitId;
use crate::model::proposal::{Hosted, PrRules};
use crate::model::text::one_line;
use crate::rules::address;
use crate::rules::forge::refusal;
use crate::rules::mask::Secrets;
use crate::system::load::Surroundings;
use crate::system::os::keeper::Exit;

/// What git reaches a remote by. A routine's `env` and `env_file` may set them.
#[rustfmt::skip]
const VARIABLES: [&str; 13] = [
    "GIT_SSH", "GIT_SSH_COMMAND", "SSH_AUTH_SOCK", "GIT_ASKPASS", "GIT_SSL_CAINFO", "GIT_CONFIG_GLOBAL", "GITHUB_TOKEN",
    "GH_TOKEN", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "NO_PROXY", "no_proxy",
];
/// Asked after the owner's own helpers, and for no other host. The token is in no argument.
pub(super) const TOKEN_HELPER: &str = "credential.https://github.com.helper=!f() { t=${GITHUB_TOKEN:-$GH_TOKEN}; \
    [ -z \"$t\" ] || printf 'username=x-access-token\\npassword=%s\\n' \"$t\"; }; f";

/// Each is followed by a remote and its refspecs, and touches no other ref.
pub(super) const FETCH: [&str; 7] =
    ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=", "--"];
pub(super) const PUSH: [&str; 5] = ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--"];

/// A remote of the owner's checkout.
pub struct Remote {
    git: Git,
    pub name: String,
    /// `None` if its address names none.
    pub hosted: Option<Hosted>,
    /// So that two runs' fetches keep apart.
    run: RunId,
    secrets: Secrets,
}

impl Remote {
    /// The one that `rules` name, else the one that holds `issues`, else `origin`.
    pub fn of(git: &Git, rules: &PrRules, issues: Option<&Hosted>, around: &Surroundings, run: RunId) -> Result<Self> {
        // As they are written: `insteadOf` may turn one into a mirror's.
        let written = git.output(&["config", "--get-regexp", r"^remote\..*\.url$"])?.stdout;
        let written = String::from_utf8_lossy(&written);
        let all: Vec<_> = (written.lines().filter_map(|line| line.strip_prefix("remote.")?.split_once(".url ")))
            .map(|(name, url)| (name, address::hosted(url)))
            .collect();
        let holding = all.iter().find(|(_, it)| it.is_some() && it.as_ref() == issues).map(|(name, _)| *name);
        let name = rules.remote.as_deref().or(holding).unwrap_or("origin");
        let Some((_, hosted)) = all.iter().find(|(known, _)| *known == name) else {
            let fault = Fault::failed(format!("{} has no remote named {name}", git.dir.display()));
            return Err(fault.fix("add it with `git remote add`, or set `remote` in `pr`"));
        };
        let set = VARIABLES.into_iter().filter_map(|name| Some((name, around.value(name)?)));
        Ok(Self {
            git: set.fold(git.clone(), |git, (name, value)| git.with(name, value)),
            name: name.to_owned(),
            hosted: issues.or(hosted.as_ref()).cloned(),
            secrets: around.secrets(&[], [])?,
            run,
        })
    }

    fn talk(&self, doing: &str, args: &[&str]) -> Result<String> {
        let said = self.git.output(&[&["-c", TOKEN_HELPER], args].concat());
        let said = said.map_err(|_| Fault {
            may_pass: true,
            ..Fault::failed(format!("git cannot {doing}: it was stopped, or took too long"))
        })?;
        match said.has_succeeded() {
            true => Ok(String::from_utf8_lossy(&said.stdout).into_owned()),
            false => Err(refusal::of_git(doing, &self.secrets.mask(&String::from_utf8_lossy(&said.stderr)))),
        }
    }

    fn list(&self, pattern: &str) -> Result<String> {
        self.talk(&format!("read {}", self.name), &["ls-remote", "--symref", "--", &self.name, pattern])
    }

    /// The one that `rules` name, else the remote's default.
    pub fn base(&self, rules: &PrRules) -> Result<String> {
        if let Some(base) = &rules.base {
            return Ok(base.clone());
        }
        let listed = self.list("HEAD")?;
        let head = listed.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        Ok(head.unwrap_or("main").to_owned())
    }

    pub fn has(&self, branch: &str) -> Result<bool> {
        let name = format!("refs/heads/{branch}");
        Ok(self.list(&name)?.lines().any(|line| line.split_once('\t').is_some_and(|(_, it)| it == name)))
    }

    /// Returns its last commit. None of the owner's refs moves.
    pub fn fetch(&self, branch: &str) -> Result<String> {
        let own = format!("refs/loopd/{}/fetched", self.run);
        let wanted = format!("+refs/heads/{branch}:{own}");
        self.talk(&format!("fetch {branch} from {}", self.name), &[&FETCH[..], &[&self.name, &wanted]].concat())?;
        let commit = self.git.run(&["rev-parse", "--verify", &own])?;
        self.git.run(&["update-ref", "-d", &own]).map(|_| commit)
    }

    /// Makes the branch hold `work`, beside whatever others have put on it since loopd pushed `earlier`. Returns the
    /// branch's last commit.
    pub fn push(&self, branch: &str, work: &str, earlier: Option<&CommitId>) -> Result<String> {
        let git = &self.git;
        let commit = match self.has(branch)?.then(|| self.fetch(branch)).transpose()? {
            None => work.to_owned(),
            Some(theirs) => {
                // Work that was undone or amended follows what it replaces, or a merge would bring that back.
                let ours = match earlier.filter(|it| git.is_ancestor(&it.0, &theirs) == Ok(true)) {
                    Some(earlier) if !git.is_ancestor(&earlier.0, work)? => {
                        git.commit(&git.tree_of(work)?, &[&earlier.0, work], "Replace the earlier work of this run")?
                    }
                    _ => work.to_owned(),
                };
                match git.is_ancestor(&ours, &theirs)? {
                    true => return Ok(theirs),
                    false if git.is_ancestor(&theirs, &ours)? => ours,
                    false => joined(git, branch, &theirs, &ours)?,
                }
            }
        };
        let target = format!("{commit}:refs/heads/{branch}");
        let args = [&PUSH[..], &[&self.name, &target]].concat();
        self.talk(&format!("push {branch} to {}", self.name), &args).map(|_| commit)
    }
}

pub fn origin(dir: &Path) -> Option<Hosted> {
    address::hosted(&Git::reading(dir, None).run(&["config", "--get", "remote.origin.url"]).ok()?)
}

fn joined(git: &Git, branch: &str, theirs: &str, ours: &str) -> Result<String> {
    let trial = git.output(&["merge-tree", "--write-tree", "--name-only", "--no-messages", theirs, ours])?;
    let said = String::from_utf8_lossy(&trial.stdout);
    let (tree, conflicts) = said.split_once('\n').unwrap_or_default();
    if trial.exit == Exit::Code(0) {
        return git.commit(tree, &[theirs, ours], "Merge the run's further work");
    }
    let files = one_line(&conflicts.trim().replace('\n', ", "), 400);
    let fault =
        Fault::conflict(format!("somebody's commits on the remote's {branch} conflict with the run's, in {files}"));
    Err(fault.fix("nothing was overwritten; merge them into the run's branch by hand"))
}

/// What a branch would add to `base`.
pub struct News {
    /// Its commits' messages, and the lines that they add.
    pub text: String,
    /// How many of its commits the run started with, which are its owner's.
    pub inherited: usize,
}

pub fn news(git: &Git, base: &str, start: &str, tip: &str) -> Result<News> {
    let options =
        ["log", "--format=%B", "--patch", "--diff-merges=cc", "--text", "--no-ext-diff", "--no-textconv", "--no-color"];
    let patches = git.run(&[&options[..], &[&format!("{base}..{tip}"), "--"]].concat())?;
    let text = patches.lines().filter(|line| !line.starts_with([' ', '-']) || line.starts_with(" +"));
    let inherited = git.run(&["rev-list", &format!("{base}..{start}"), "--"])?.lines().count();
    Ok(News { text: text.collect::<Vec<_>>().join("\n"), inherited })
}

pub fn has_same_files(git: &Git, one: &str, other: &str) -> bool {
    git.tree_of(one).is_ok_and(|tree| git.tree_of(other) == Ok(tree))
}

/// What stands for `tip` once each commit that `known` lack has had its message put through `reword`. The same commits
/// always give the same result, and those before the first change stay themselves.
pub fn reworded(git: &Git, tip: &str, known: [&str; 2], reword: impl Fn(&str) -> String) -> Result<String> {
    let listed = git.run(&["rev-list", "--reverse", "--topo-order", tip, "--not", known[0], known[1], "--"])?;
    let mut successors: HashMap<&str, String> = HashMap::new();
    for commit in listed.lines() {
        let old = String::from_utf8_lossy(&git.bytes(&["cat-file", "commit", commit])?).into_owned();
        let (head, message) = old.split_once("\n\n").unwrap_or((&old, ""));
        let successor = |line: &str| successors.get(line.strip_prefix("parent ")?);
        let new = reword(message);
        if new == message && head.lines().all(|line| successor(line).is_none()) {
            continue;
        }
        // A signature would no longer fit.
        let kept = head
            .lines()
            .filter(|line| ["tree ", "parent ", "author ", "committer "].iter().any(|it| line.starts_with(it)));
        let head: Vec<_> =
            kept.map(|line| successor(line).map_or(line.to_owned(), |it| format!("parent {it}"))).collect();
        let object = git.clone().fed(format!("{}\n\n{new}", head.join("\n")));
        successors.insert(commit, object.run(&["hash-object", "-w", "-t", "commit", "--stdin"])?);
    }
    Ok(successors.remove(tip).unwrap_or_else(|| tip.to_owned()))
}
