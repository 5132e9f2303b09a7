//! A pull request's branch on its remote. The commands that go over the network are only spelt here: a keeper runs them.

use super::line::marker;
use super::publish::{FETCH, PUSH, TOKEN_HELPER};
use super::{Git, Moment, Trail};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::pull::{Fetched, PullWork};
use crate::model::worktree::Worktree;

/// The remotes of a checkout that hold a pull request.
pub struct Remotes {
    base: String,
    /// `None` is a fork that is no remote here.
    pub head: Option<String>,
}

impl Remotes {
    pub fn of(git: &Git, duty: &PullWork) -> Result<Self> {
        let listed = git.run(&["remote", "-v"])?;
        let all: Vec<_> = listed.lines().filter_map(|line| line.rsplit_once(' ')?.0.split_once('\t')).collect();
        let holding = |repository: &str| {
            let holds = |url: &str| {
                let url = url.to_lowercase();
                url.trim_end_matches('/')
                    .trim_end_matches(".git")
                    .strip_suffix(repository)
                    .is_some_and(|it| it.ends_with(['/', ':']))
            };
            all.iter().find(|(_, url)| holds(url)).map(|(name, _)| (*name).to_owned())
        };
        let base =
            duty.remote.clone().or_else(|| holding(&duty.pull.name.repository)).unwrap_or_else(|| "origin".to_owned());
        if all.iter().all(|(name, _)| *name != base) {
            let message = format!("{} has no remote named {base}", git.dir.display());
            return Err(Fault::failed(message)
                .fix(format!("make `dir` a clone of {}, or set `remote`", duty.pull.name.repository)));
        }
        let head = duty.pull.fork.as_deref().map_or(Some(base.clone()), holding);
        Ok(Self { base, head })
    }

    /// Settings with which a push to any remote of the checkout fails.
    pub fn closing(git: &Git) -> Result<Vec<(String, String)>> {
        // As they are written, since that is what git rewrites. It applies no `pushInsteadOf` to a `pushurl`.
        let written = git.output(&["config", "--get-regexp", r"^remote\..*\.(push)?url$"])?.stdout;
        let written = String::from_utf8_lossy(&written);
        let closing = written.lines().filter_map(|line| line.split_once(' ')).map(|(key, url)| {
            let rule = if key.ends_with(".pushurl") { "insteadOf" } else { "pushInsteadOf" };
            (format!("url./only-loopd-pushes-here/.{rule}"), url.to_owned())
        });
        Ok(closing.collect())
    }

    /// Into refs of the run's own, so that none of the owner's moves.
    pub fn fetch(&self, duty: &PullWork, run: RunId) -> Vec<String> {
        let (pull, [head, base]) = (&duty.pull, refs(run));
        let theirs = if pull.fork.is_some() {
            format!("pull/{}/head", pull.name.number)
        } else {
            format!("heads/{}", pull.head_branch)
        };
        let (head, base) = (format!("+refs/{theirs}:{head}"), format!("+refs/heads/{}:{base}", pull.base_branch));
        command(&[&FETCH[..], &[&self.base, &head, &base]].concat())
    }

    /// One command that prints where the branch is, and one that pushes `commit` to it.
    pub fn push(&self, duty: &PullWork, commit: &str) -> Result<[Vec<String>; 2]> {
        let remote = self.head.as_deref().ok_or_else(|| {
            Fault::failed(format!("the branch is in {}", duty.pull.fork.as_deref().unwrap_or_default()))
                .fix("add that as a remote of `dir`")
        })?;
        let branch = format!("refs/heads/{}", duty.pull.head_branch);
        Ok([
            command(&["ls-remote", "--", remote, &branch]),
            command(&[&PUSH[..], &[remote, &format!("{commit}:{branch}")]].concat()),
        ])
    }
}

fn command(args: &[&str]) -> Vec<String> {
    super::SETTINGS
        .into_iter()
        .chain([TOKEN_HELPER])
        .flat_map(|setting| ["-c", setting])
        .chain(args.iter().copied())
        .map(str::to_owned)
        .collect()
}

fn refs(run: RunId) -> [String; 2] {
    ["head", "base"].map(|end| format!("refs/loopd/{run}/{end}"))
}

/// What the fetch brought. Its refs are deleted.
pub fn fetched(git: &Git, run: RunId) -> Result<Fetched> {
    let [head, base] = refs(run).map(|name| {
        git.run(&["rev-parse", "--verify", &name]).and_then(|id| git.run(&["update-ref", "-d", &name]).map(|_| id))
    });
    Ok(Fetched { head: head?, base: base? })
}

/// What a run has for its pull request.
pub struct Offer {
    pub commit: String,
    /// The lines that its commits add.
    pub added: String,
    /// Why it is not fit to be pushed.
    pub objection: Option<String>,
}

/// `base` is the end of the branch that the pull request goes into.
pub fn offer(git: &Git, tree: &Worktree, base: &str) -> Result<Offer> {
    let mut trail = Trail::of_worktree(git, tree)?;
    let conflict = trail
        .git
        .names(&["diff", "--name-only", "-z", "--diff-filter=U", "--ignore-submodules=all"])?
        .into_iter()
        .next();
    let conflict = conflict.map(|name| format!("the conflict in {} is not resolved", name.display()));
    let marked = |commit: &str| {
        marker(git, commit, [&tree.base, base]).map(|at| at.map(|at| format!("a conflict marker is left at {at}")))
    };
    let folder = trail.checkpoint(Moment::Now)?;
    if let Some(operation) = folder.half_done {
        let why = conflict.or(marked(&folder.commit.0)?).unwrap_or(format!("a `git {operation}` is left half done"));
        return Ok(Offer { commit: tree.base.clone(), added: String::new(), objection: Some(why) });
    }
    let commit = trail.to_push()?.0;
    let (new, [old_head, old_base]) = (&*commit, [&*tree.base, base].map(|it| format!("^{it}")));
    let patches = git.run(&[
        "log",
        "--format=",
        "--patch",
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        new,
        &old_head,
        &old_base,
    ])?;
    let added = patches.lines().filter(|line| line.starts_with('+')).collect::<Vec<_>>().join("\n");
    let made = trail.line().unwrap_or(new);
    let names = git.names(&["log", "--format=", "--name-only", "-z", "--diff-filter=A", made, &old_head, &old_base])?;
    let objection = match names.iter().find(|name| trail.sieve(None).is_copy(name)) {
        Some(name) => Some(format!("a commit holds your {}; have git ignore it", name.display())),
        None if !git.is_ancestor(&tree.base, new)? => {
            Some("the agent rewrote the branch's history, and loopd never pushes by force".to_owned())
        }
        None => marked(new)?,
    };
    Ok(Offer { commit, added, objection })
}
