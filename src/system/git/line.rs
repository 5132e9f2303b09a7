//! What a worktree has to deliver, wherever the agent has left HEAD. `docs/worktrees.md` has the cases as a table.

use std::collections::HashSet;
use std::path::Path;

use super::Git;
use crate::model::fault::Result;
use crate::model::proof::{Operation, Parting};
use crate::model::worktree::Worktree;
use crate::system::load::prose;
use crate::system::os::keeper::Exit;

/// Of HEAD's reflog, in which a pass's commits are found even if it has moved away from them.
const MAX_MOVES: &str = "--max-count=2000";
/// These put HEAD on a commit that was there already.
const VISITS: [&str; 5] = ["checkout:", "reset:", "rebase (start)", "rebase (abort)", "rebase: checkout"];

/// Commits, and the uncommitted work on top of them.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Line {
    pub commit: String,
    pub contents: String,
    /// The other side of a merge that lacks only its commit.
    pub joins: Option<String>,
}

pub(super) struct Survey {
    pub line: Line,
    pub half_done: Option<Operation>,
    /// The folder and HEAD are not at `line`.
    pub has_strayed: bool,
    /// Some of the run's work is not in `line`.
    pub leaves_out: bool,
    /// Whatever else has to stay reachable.
    pub tips: Vec<String>,
}

pub(super) struct Surveyor<'a> {
    pub git: &'a Git,
    /// Git's own folder for the worktree.
    pub own: &'a Path,
    pub tree: &'a Worktree,
    /// As the last checkpoint found it, and that checkpoint.
    pub last: Option<&'a Line>,
    pub checkpoint: Option<&'a str>,
    pub parting: Parting,
}

/// What HEAD's reflog tells.
#[derive(Default)]
struct Moves {
    made: HashSet<String>,
    /// Those of them that no checkpoint has, newest first.
    fresh: Vec<String>,
    ends_with_reset: bool,
    /// Its newest commit replaces others.
    rewrites: bool,
    /// Some commit does, and so may stand for the base.
    has_rewritten: bool,
}

impl Surveyor<'_> {
    /// `folder` is the tree of all that is there, and `work` the same without what is left over.
    pub fn survey(&self, folder: &str, work: &str) -> Result<Survey> {
        let (git, branch) = (self.git, self.git.tip(&self.tree.branch)?);
        let earlier = self.last.map(|it| &it.commit).or(branch.as_ref()).unwrap_or(&self.tree.base).clone();
        let (tip, head, name) = (branch.unwrap_or(earlier.clone()), git.id("HEAD")?, git.checked_out()?);
        let (is_on_branch, merging) = (name.as_ref() == Some(&self.tree.branch), git.id("MERGE_HEAD")?);
        let moves = if head.is_some() { self.moves()? } else { Moves::default() };
        let tips = head.iter().chain([&tip]).chain(&merging).chain(&moves.fresh).cloned().collect();
        let head = head.or(is_on_branch.then(|| tip.clone()));
        let half_done = self.half_done(head.as_deref(), name.is_none(), merging.as_deref(), folder)?;
        let head = half_done.as_ref().and_then(|(_, before)| before.clone()).or(head).unwrap_or(tip.clone());
        let half_done = half_done.map(|(operation, _)| operation);

        let at_head = git.tree_of(&head)?;
        let has_edits = half_done.is_none() && at_head != folder && at_head != work;
        let is_finished = self.parting == Parting::Finished && half_done.is_none();
        let is_meant = is_finished && (is_on_branch || moves.ends_with_reset);
        let is_own = is_on_branch || head == earlier || moves.made.contains(&head);
        let mut commit = if is_own { head.clone() } else { tip.clone() };
        let further = match is_meant {
            // It has made a branch of its own, and come back with nothing else to show.
            true if !has_edits && !moves.fresh.is_empty() => {
                let ends = git.run(&["for-each-ref", "--format=%(objectname)", "refs/heads"])?;
                moves.fresh.iter().filter(|it| ends.contains(*it)).collect()
            }
            true => Vec::new(),
            false => moves.fresh.iter().chain([&tip, &earlier]).collect(),
        };
        for candidate in further.into_iter().chain([&self.tree.base]) {
            if *candidate != commit && git.is_ancestor(&commit, candidate)? {
                commit.clone_from(candidate);
            }
        }
        // Where two states conflict, an agent that finished is taken at its word, unless it is not on the base at all.
        let prefers_folder =
            || Ok::<_, crate::model::fault::Fault>(is_finished && git.is_ancestor(&self.tree.base, &head)?);
        if !is_on_branch && !is_meant && !git.is_ancestor(&tip, &commit)? {
            commit = match merged(git, &tip, &commit)? {
                Some(both) => git.commit(&both, &[&tip, &commit], "Merge what the run did on another branch")?,
                None if prefers_folder()? => commit,
                None => tip.clone(),
            };
        }

        let sound = match self.last.filter(|last| last.commit == commit) {
            Some(last) => last.clone(),
            None => Line { contents: git.tree_of(&commit)?, commit: commit.clone(), joins: None },
        };
        let as_it_is = Line { commit: head.clone(), contents: work.to_owned(), joins: merging };
        let mut drops_edits = false;
        let line = match has_edits {
            _ if commit == head && (has_edits || is_finished) => as_it_is.clone(),
            false => sound,
            true => {
                let [ours, theirs] = [&*sound.contents, work].map(|contents| git.commit(contents, &[&head], "a side"));
                match merged(git, &ours?, &theirs?)? {
                    Some(contents) => Line { contents, ..sound },
                    None if is_own && prefers_folder()? => as_it_is.clone(),
                    None => {
                        drops_edits = true;
                        sound
                    }
                }
            }
        };
        let line = if moves.has_rewritten { line } else { self.on_base(line)? };
        let mut leaves_out = drops_edits;
        for made in [&earlier, &tip].into_iter().chain(moves.fresh.first()).filter(|_| !moves.rewrites) {
            leaves_out |= *made != line.commit && !git.is_ancestor(made, &line.commit)?;
        }
        let is_there = line.commit == head && (line.contents == work || line.contents == folder);
        Ok(Survey { has_strayed: half_done.is_none() && !is_there, line, half_done, leaves_out, tips })
    }

    /// A merge would bring back the commits that a reset has gone behind, so the check has to meet them too.
    fn on_base(&self, line: Line) -> Result<Line> {
        let (git, base) = (self.git, &*self.tree.base);
        if line.joins.is_some() || git.is_ancestor(base, &line.commit)? {
            return Ok(line);
        }
        let edits = git.commit(&line.contents, &[&line.commit], "a side")?;
        let Some((both, contents)) = merged(git, base, &line.commit)?.zip(merged(git, base, &edits)?) else {
            return Ok(line);
        };
        let commit = git.commit(&both, &[base, &line.commit], "Merge what the run did behind its base")?;
        Ok(Line { commit, contents, joins: None })
    }

    fn moves(&self) -> Result<Moves> {
        let log = self.git.run(&[
            "log",
            "--walk-reflogs",
            MAX_MOVES,
            "--no-show-signature",
            "--format=%H %gs",
            "HEAD",
            "--",
        ])?;
        let all: Vec<_> = log.lines().filter_map(|row| row.split_once(' ')).collect();
        let is_visit = |how: &str| how.is_empty() || VISITS.iter().any(|it| how.starts_with(it));
        let made: Vec<_> = all.iter().filter(|(_, how)| !is_visit(how)).collect();
        let known = ["--not", &*self.tree.base].into_iter().chain(self.checkpoint).chain(["--"]);
        let listing: Vec<_> = ["rev-list"].into_iter().chain(made.iter().map(|(id, _)| *id)).chain(known).collect();
        let unseen = if made.is_empty() { String::new() } else { self.git.run(&listing)? };
        let mut unseen: HashSet<_> = unseen.lines().collect();
        let fresh: Vec<_> = made.iter().filter(|(id, _)| unseen.remove(id)).collect();
        let replaces = |how: &str| how.starts_with("commit (amend)") || how.starts_with("rebase");
        Ok(Moves {
            has_rewritten: made.iter().any(|(_, how)| replaces(how)),
            ends_with_reset: all.first().is_some_and(|(_, how)| how.starts_with("reset:") && !how.ends_with(" HEAD")),
            rewrites: fresh.iter().any(|(id, how)| replaces(how) && all.first().is_some_and(|it| it.0 == *id)),
            fresh: fresh.into_iter().map(|(id, _)| (*id).to_owned()).collect(),
            made: made.into_iter().map(|(id, _)| (*id).to_owned()).collect(),
        })
    }

    /// With where HEAD was before it, if it has moved HEAD.
    fn half_done(
        &self,
        head: Option<&str>,
        is_detached: bool,
        merging: Option<&str>,
        folder: &str,
    ) -> Result<Option<(Operation, Option<String>)>> {
        let has = |name: &str| self.own.join(name).exists();
        let begun_at = |file: &str| match prose(&self.own.join(file)) {
            Ok(name) => self.git.id(&format!("{}^{{commit}}", name.trim())),
            Err(_) => Ok(None),
        };
        let Some(head) = head else { return Ok(Some((Operation::Orphan, None))) };
        if has("BISECT_START") && is_detached {
            return Ok(Some((Operation::Bisect, begun_at("BISECT_START")?)));
        }
        if let Some(state) = ["rebase-merge", "rebase-apply"].into_iter().find(|it| has(it)) {
            let operation = if has("rebase-apply/applying") { Operation::Am } else { Operation::Rebase };
            return Ok(Some((operation, begun_at(&format!("{state}/orig-head"))?.filter(|_| is_detached))));
        }
        let operation = match merging {
            Some(_) => Operation::Merge,
            None if has("CHERRY_PICK_HEAD") => Operation::CherryPick,
            None if has("REVERT_HEAD") => Operation::Revert,
            None => Operation::Apply,
        };
        let is_unresolved = !self.git.bytes(&["ls-files", "--unmerged"])?.is_empty()
            || (operation != Operation::Apply && marker(self.git, folder, [head, merging.unwrap_or(head)])?.is_some());
        Ok(is_unresolved.then_some((operation, None)))
    }
}

/// `None` for a conflict, and with a git that is too old to tell.
fn merged(git: &Git, ours: &str, theirs: &str) -> Result<Option<String>> {
    let trial = git.output(&["merge-tree", "--write-tree", "--no-messages", ours, theirs])?;
    Ok((trial.exit == Exit::Code(0)).then(|| String::from_utf8_lossy(&trial.stdout).trim().to_owned()))
}

/// The place of a conflict marker that is new to both `sides`, and not alone: a heading's underline looks like one.
pub(super) fn marker(git: &Git, contents: &str, sides: [&str; 2]) -> Result<Option<String>> {
    let [ours, theirs] = sides.map(|side| -> Result<Vec<String>> {
        let said = git.output(&["diff", "--check", "--no-ext-diff", side, contents])?.stdout;
        let said = String::from_utf8_lossy(&said);
        Ok(said.lines().filter_map(|line| line.strip_suffix(": leftover conflict marker")).map(str::to_owned).collect())
    });
    let (mut new, theirs) = (ours?, theirs?);
    new.retain(|place| theirs.contains(place));
    Ok((new.len() >= 3).then(|| new.swap_remove(0)))
}

/// Makes git forget whatever was under way in a worktree.
pub(super) fn abandon(own: &Path) {
    let under_way = ["BISECT_", "MERGE_", "CHERRY_PICK_", "REVERT_", "REBASE_", "rebase-", "sequencer"];
    let entries = std::fs::read_dir(own).into_iter().flatten().flatten();
    for entry in entries.filter(|it| under_way.iter().any(|lead| it.file_name().to_string_lossy().starts_with(lead))) {
        let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
    }
}
