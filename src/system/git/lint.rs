//! What would surprise the owner of a routine that works in a worktree.

use std::path::Path;

use super::Git;
use crate::model::event::Source;
use crate::model::pull::{PullWatch, Which};
use crate::model::routine::Routine;
use crate::model::text::quoted;

pub fn lint(routine: &Routine) -> Vec<String> {
    let git = Git::reading(&routine.dir, routine.path.clone());
    let Some(rules) = &routine.worktree else { return Vec::new() };
    let base = rules.base.as_deref().unwrap_or("HEAD");
    match git.id(&format!("{base}^{{commit}}")) {
        Ok(Some(_)) => {}
        Ok(None) => return vec![format!("a run would fail now: {} names no commit", quoted(base))],
        Err(_) => return Vec::new(),
    }
    let holds = |args: &[&str]| git.output(args).is_ok_and(|output| output.has_succeeded());
    let is_committed = |name: &str| git.id(&format!("{base}:./{name}")).is_ok_and(|id| id.is_some());
    let is_copied = |name: &str| rules.copy.iter().any(|copy| Path::new(name).starts_with(copy));
    let papers = routine.papers();
    let mut doubts = Vec::new();
    for name in papers.iter().filter(|name| routine.dir.join(name).exists()) {
        if !is_committed(name) && !is_copied(name) {
            doubts.push(format!("{name} is not committed, so the worktree will not have it; commit it, or `copy` it"));
        } else if is_committed(name) && !holds(&["diff", "--quiet", base, "--", name]) {
            doubts.push(format!("{name} has changes that the worktree will not have; commit them"));
        }
    }
    let watched = routine.on.iter().filter_map(|it| match &it.source {
        Source::GithubPr(PullWatch { remote, which: Which::One(_) | Which::Mine, .. }) => Some(remote),
        _ => None,
    });
    for remote in watched.chain(routine.pr.iter().map(|it| &it.remote)) {
        match remote {
            Some(name) if !holds(&["remote", "get-url", "--", name]) => {
                doubts.push(format!("`dir` has no remote named {name}"))
            }
            None if git.run(&["remote"]).is_ok_and(|all| all.is_empty()) => {
                doubts.push("`dir` has no remote to fetch from".to_owned())
            }
            _ => {}
        }
    }
    let outside = routine.task_list().filter(|list| !papers.iter().any(|paper| paper == list));
    doubts.extend(outside.map(|list| format!("{list} is not in the worktree; write a path from `dir`")));
    for name in rules.copy.iter().filter(|name| routine.dir.join(name).is_file() && !papers.contains(name)) {
        if is_committed(name) {
            doubts.push(format!("{name} is committed, and `copy` replaces no committed file"));
        } else if !holds(&["check-ignore", "--quiet", "--", name]) {
            doubts.push(format!("git does not ignore {name}, so an agent may commit its copy; add it to .gitignore"));
        }
    }
    doubts
}
