//! A run's checkpoints. Each is a commit of the folder under `refs/loopd/`, whose parents are every commit that the
//! run has made, so that nothing an agent does with git afterwards can lose them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::index::{Index, changes};
use super::leftovers::{Leftovers, Sieve};
use super::line::{Line, Survey, Surveyor};
use super::stash::Stash;
use super::{Git, scrub, worktree};
use crate::model::fault::{Fault, Result};
use crate::model::proof::{Checkpoint, CommitId, Parting};
use crate::model::text::{counted, some_of};
use crate::model::worktree::Worktree;
use crate::system::os;
use crate::system::os::places::fingerprint;

const MEMORY: &str = "trail.json";
/// Of the untracked files in the owner's own checkout, which may be anything. Beyond these they are left out.
const MAX_UNTRACKED: usize = 20_000;
const MAX_UNTRACKED_BYTES: u64 = 16 << 20;
const MAX_REMARKS: usize = 4;
/// Trailers of a checkpoint: the work as it was before, and as it now is, where that is not simply the folder.
pub(super) const FROM: &str = "From";
pub(super) const DELIVERS: &str = "Delivers";

/// Where a checkpoint stands in its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Start,
    After(u32, Parting),
    /// For a proof, or for the run's end.
    Now,
    /// Its owner has been at work in the folder.
    Visit,
}

/// In the run's folder, so that it goes when that does, on a worker too.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    repository: PathBuf,
    path: Option<String>,
    pub refs: String,
    /// A second checkout that a crash may have left.
    pub side: Option<PathBuf>,
    trace: PathBuf,
    start: Option<String>,
    last: Option<String>,
    line: Option<Line>,
    /// What stands for `line`: its commits without what does not belong in them, then those and the rest.
    scrubbed: Option<String>,
    work: Option<String>,
    pub leftovers: Leftovers,
    /// The folder's tree, while `setup` or a check runs.
    watched: Option<(String, bool)>,
    stash: Stash,
    remarks: Vec<String>,
}

pub struct Trail {
    /// At the top of the folder.
    pub(super) git: Git,
    /// In the owner's checkout.
    pub(super) outer: Git,
    /// Git's own folder for it.
    pub(super) own: PathBuf,
    pub(super) tree: Option<Worktree>,
    /// From the top: where the run works, and loopd's own state if that is in there.
    pub(super) inside: PathBuf,
    pub(super) skip: Option<PathBuf>,
    run: PathBuf,
    pub(super) memory: Memory,
}

/// A worktree at one moment.
struct Taken {
    index: Index,
    folder: String,
    survey: Survey,
    footing: String,
}

impl Trail {
    /// No process of its run may be alive.
    pub fn of_worktree(git: &Git, tree: &Worktree) -> Result<Self> {
        let is_there = worktree::is_attached(git, tree)?;
        let trail = Self::beside_agent(git, tree)?.filter(|_| is_there);
        let mut trail = trail.ok_or_else(|| Fault::failed(format!("{} is gone", tree.folder.display())))?;
        trail.unwatch().map(|()| trail)
    }

    pub(super) fn beside_agent(outer: &Git, tree: &Worktree) -> Result<Option<Self>> {
        let Some((git, own)) = worktree::inside(outer, tree)? else { return Ok(None) };
        let (run, outer, inside) = (tree.run_folder(), outer.clone(), tree.inside.clone());
        let memory = Memory::of(&run, &outer)?;
        Ok(Some(Self { git, outer, own, tree: Some(tree.clone()), inside, skip: None, run, memory }))
    }

    /// For a run in its owner's own folder. `None` if git does not look after that.
    pub fn in_place(git: &Git, run: PathBuf, state: &Path) -> Result<Option<Self>> {
        if super::data_folders(&git.dir).is_empty() || git.output(&["check-ignore", "--quiet", "."])?.has_succeeded() {
            return Ok(None);
        }
        let said = git.run(&["rev-parse", "--show-toplevel", "--absolute-git-dir", "--show-prefix"])?;
        let [top, own, inside] = [0, 1, 2].map(|at| PathBuf::from(said.lines().nth(at).unwrap_or_default()));
        let skip = state.canonicalize().ok().and_then(|state| Some(state.strip_prefix(&top).ok()?.to_owned()));
        let git = Git { dir: top, ..git.clone() };
        let memory = Memory::of(&run, &git)?;
        Ok(Some(Self { outer: git.clone(), git, own, tree: None, inside, skip, run, memory }))
    }

    /// The commit against which the run's changes are told.
    pub fn start(&self) -> Option<CommitId> {
        self.memory.start.clone().or(self.tree.as_ref().map(|tree| tree.base.clone())).map(CommitId)
    }

    /// What would be delivered, as of the last checkpoint. Outside a worktree, that checkpoint.
    pub fn work(&self) -> Result<CommitId> {
        let measured = self.tree.as_ref().and_then(|tree| tree.measured.clone());
        let work = measured.or(self.memory.work.clone()).or(self.memory.last.clone());
        work.map(CommitId).ok_or_else(|| Fault::failed("the run has no checkpoint"))
    }

    /// For a pull request. An agent that commits its own work has left out an untracked file on purpose.
    pub fn to_push(&self) -> Result<CommitId> {
        let (line, base) = (self.memory.line.as_ref(), self.tree.as_ref().map(|tree| &tree.base));
        let is_committed = line.is_some_and(|line| line.joins.is_none() && Some(&line.commit) != base)
            && self
                .git
                .run(&["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty"])?
                .is_empty();
        self.memory.scrubbed.clone().filter(|_| is_committed).map_or_else(|| self.work(), |it| Ok(CommitId(it)))
    }

    pub fn holds(&self, commit: &CommitId, older: &CommitId) -> Result<bool> {
        self.git.is_ancestor(&older.0, &commit.0)
    }

    /// The agent's last commit, as it made it.
    pub(super) fn line(&self) -> Option<&str> {
        self.memory.line.as_ref().map(|line| &*line.commit)
    }

    /// The paths from the run's `dir` that differ, each with whether it is new.
    pub fn differences(&self, from: &CommitId, to: &CommitId) -> Result<Vec<(PathBuf, bool)>> {
        let from_dir = |path: PathBuf| match path.strip_prefix(&self.inside) {
            Ok(below) => below.to_owned(),
            Err(_) => self.inside.iter().map(|_| Path::new("..")).chain([&*path]).collect(),
        };
        Ok(changes(&self.git, &from.0, &to.0)?.into_iter().map(|it| (from_dir(it.path), it.old.is_none())).collect())
    }

    /// The run's git is to write its trace to `trace`.
    pub fn begin(&mut self, trace: PathBuf) -> Result<()> {
        self.memory.trace = trace;
        self.checkpoint(Moment::Start)?;
        self.memory.start = Some(self.work()?.0);
        self.save()
    }

    pub fn checkpoint(&mut self, moment: Moment) -> Result<Checkpoint> {
        let (name, parting) = match moment {
            Moment::Start => ("0".to_owned(), Parting::Finished),
            Moment::After(pass, parting) => (pass.to_string(), parting),
            Moment::Now => ("latest".to_owned(), Parting::CutOff),
            Moment::Visit => ("latest".to_owned(), Parting::Finished),
        };
        let (name, mut remarks) = (format!("{}/{name}", self.memory.refs), Vec::new());
        let mut trailers: Vec<_> = self.work().iter().map(|before| format!("{FROM}: {}", before.0)).collect();
        let mended = self.memory.stash.mend(&self.git, &self.memory.trace)?;
        remarks.extend((mended > 0).then(|| {
            let entries = counted(mended, "entry", "entries");
            format!("the run took {entries} from its owner's stash; loopd has put that back, and the changes may be in the work too")
        }));
        let Some(tree) = self.tree.clone() else {
            let (_, folder) = self.snapshot()?;
            let tips = self.git.id("HEAD")?.into_iter().collect();
            return self.keep(&name, &folder, tips, &trailers, remarks).map(|(commit, remarks)| Checkpoint {
                commit,
                half_done: None,
                remarks,
            });
        };
        if matches!(moment, Moment::After(..)) {
            // Git doubts every file that was checked out in the second in which the index was written.
            Index::real(&self.git).refresh();
        }
        let Taken { index, folder, survey, footing } = self.take(&tree, parting)?;
        let Survey { line, half_done, has_strayed, leaves_out, mut tips } = survey;
        // An experiment's branch follows its verdicts.
        let delivers = tree.measured.is_none();
        if delivers {
            remarks.extend(self.settle(&tree, &line, &footing, moment)?);
            trailers.push(format!("{DELIVERS}: {}", self.work()?.0));
            tips.extend([self.work()?.0, line.commit.clone()]);
            remarks
                .extend(leaves_out.then(|| format!("some of what it did is not on its branch, and is kept in {name}")));
        }
        let (commit, mut remarks) = self.keep(&name, &folder, tips, &trailers, remarks)?;
        let branch = format!("refs/heads/{}", tree.branch);
        if delivers && has_strayed {
            // The folder first: with HEAD there and the folder not, a crash would leave what looks like deletions.
            index.check_out(&line.contents)?;
            self.git.run(&["update-ref", &branch, &line.commit])?;
            self.git.run(&["symbolic-ref", "HEAD", &branch])?;
            self.git.run(&["reset", "--quiet"])?;
            remarks.push(
                "the folder had gone back from the run's latest work, and loopd has returned it to that".to_owned(),
            );
        } else if delivers && half_done.is_none() {
            self.git.run(&["update-ref", &branch, &line.commit])?;
        }
        Ok(Checkpoint { commit, half_done, remarks })
    }

    /// The tree that would be delivered now. It leaves the worktree alone.
    pub(super) fn preview(&self, tree: &Worktree) -> Result<String> {
        Ok(self.take(tree, Parting::CutOff)?.survey.line.contents)
    }

    /// Puts the branch and the index on `commit`, which is then all of the work. With `is_reset`, the folder too.
    pub(super) fn rest_on(&mut self, tree: &Worktree, commit: &str, is_reset: bool) -> Result<()> {
        let branch = format!("refs/heads/{}", tree.branch);
        if is_reset {
            self.take(tree, Parting::CutOff)?.index.check_out(commit)?;
            super::line::abandon(&self.own);
        }
        self.git.run(&["update-ref", &branch, commit])?;
        self.git.run(&["symbolic-ref", "HEAD", &branch])?;
        self.git.run(&["reset", "--quiet"])?;
        self.memory.line = Some(Line { commit: commit.to_owned(), contents: self.git.tree_of(commit)?, joins: None });
        (self.memory.scrubbed, self.memory.work) = (Some(commit.to_owned()), Some(commit.to_owned()));
        self.save()
    }

    /// Puts all the work on the branch. Returns its commit, and what the owner should know.
    pub(super) fn deliver(&mut self, tree: &Worktree) -> Result<(String, Vec<String>)> {
        let Checkpoint { commit, half_done, .. } = self.checkpoint(Moment::Now)?;
        let work = self.work()?.0;
        self.git.run(&["update-ref", &format!("refs/heads/{}", tree.branch), &work])?;
        let unfinished = half_done.filter(|_| tree.measured.is_none()).map(|operation| {
            format!("it left a `git {operation}` half done, which is not on its branch; the folder is kept as the commit {commit}")
        });
        let stashed = self.memory.stash.holds_work().then(|| "some of its work is in `git stash list`".to_owned());
        Ok((work, self.memory.remarks.iter().cloned().chain(unfinished).chain(stashed).collect()))
    }

    /// What changes from now until [`Self::unwatch`] is not the run's work.
    pub fn watch(&mut self, is_early: bool) -> Result<()> {
        self.memory.watched = Some((self.snapshot()?.1, is_early));
        self.save()
    }

    fn unwatch(&mut self) -> Result<()> {
        let Some((before, is_early)) = self.memory.watched.take() else { return Ok(()) };
        let (index, after) = self.snapshot()?;
        let mut left = changes(&self.git, &before, &after)?;
        if self.tree.as_ref().is_some_and(|tree| tree.measured.is_some()) {
            // Each verdict resets the folder, so what `setup` has changed has to be a part of the start.
            left.retain(|it| it.old.is_none() && it.new.as_ref().is_some_and(|new| !new.is_submodule()));
            let (untracked, mut sieve) = (index.untracked(Path::new(""))?, self.sieve(self.base()));
            let caches = untracked.iter().filter_map(|it| Some(sieve.cache_of(it)?.to_str()?.to_owned())).collect();
            self.memory.leftovers.folders = caches;
        }
        self.memory.leftovers.record(left, is_early);
        self.save()
    }

    /// For a folder that is made anew: the branch is what counts, and nothing is left over.
    pub(super) fn start_over(git: &Git, tree: &Worktree) -> Result<()> {
        let run = tree.run_folder();
        let memory = Memory::of(&run, git)?;
        let start = memory.start.clone().filter(|_| memory.last.is_some());
        let (leftovers, remarks) = Default::default();
        Memory { line: None, scrubbed: None, work: None, watched: None, start, leftovers, remarks, ..memory }.save(&run)
    }

    fn base(&self) -> Option<&str> {
        self.tree.as_ref().map(|tree| &*tree.base)
    }

    pub(super) fn sieve<'a>(&'a self, footing: Option<&'a str>) -> Sieve<'a> {
        Sieve::new(&self.git, self.tree.as_ref(), &self.memory.leftovers, footing)
    }

    /// All that git does not ignore, but for caches and copies.
    pub(super) fn snapshot(&self) -> Result<(Index, String)> {
        let index = Index::copy(&self.git, &self.own.join("index"), self.run.join("index"))?;
        let mut new = index.untracked(if self.tree.is_some() { Path::new("") } else { &self.inside })?;
        let mut sieve = self.sieve(self.base().or(Some("HEAD")));
        new.retain(|path| !sieve.is_copy(path) && sieve.cache_of(path).is_none());
        if self.tree.is_none() {
            new.retain(|path| self.skip.as_ref().is_none_or(|skip| !path.starts_with(skip)));
            new.truncate(MAX_UNTRACKED);
            new.retain(|path| {
                self.git.dir.join(path).symlink_metadata().is_ok_and(|it| it.len() <= MAX_UNTRACKED_BYTES)
            });
        }
        index.stage(new)?;
        index.tree().map(|tree| (index, tree))
    }

    /// Leaves only the work in `index`, which holds `contents`, and returns that.
    pub(super) fn sift(&self, index: &Index, contents: &str, line: &str, footing: &str) -> Result<String> {
        let corrections = self.sieve(Some(footing)).corrections(contents, line)?;
        if corrections.is_empty() {
            Ok(contents.to_owned())
        } else {
            index.set(corrections).and_then(|()| index.tree())
        }
    }

    fn take(&self, tree: &Worktree, parting: Parting) -> Result<Taken> {
        let (index, folder) = self.snapshot()?;
        let head = self.git.id("HEAD")?.unwrap_or(tree.base.clone());
        // What the agent has merged of its owner's newer work is no more the run's than the base is.
        let owners = self.outer.id("HEAD")?.filter(|it| *it != tree.base);
        let shared = owners.and_then(|owners| self.git.run(&["merge-base", &owners, &head]).ok());
        let footing = shared.filter(|it| self.git.is_ancestor(&tree.base, it) == Ok(true)).unwrap_or(tree.base.clone());
        let work = self.sift(&index, &folder, &head, &footing)?;
        let (last, checkpoint) = (self.memory.line.as_ref(), self.memory.last.as_deref());
        let mut survey =
            Surveyor { git: &self.git, own: &self.own, tree, last, checkpoint, parting }.survey(&folder, &work)?;
        if survey.line.contents != work {
            let other = Index::empty(&self.git, self.run.join("other-index"));
            other.load(&survey.line.contents)?;
            survey.line.contents = self.sift(&other, &survey.line.contents, &survey.line.commit, &footing)?;
        }
        Ok(Taken { index, folder, survey, footing })
    }

    /// Makes the commit that delivers `line`, unless the last one does. Returns a remark if it had to rewrite any.
    fn settle(&mut self, tree: &Worktree, line: &Line, footing: &str, moment: Moment) -> Result<Option<String>> {
        if self.memory.line.as_ref() == Some(line) {
            return Ok(None);
        }
        let added = scrub::added(&self.git, footing, &line.commit)?;
        let now = if added.is_empty() { Vec::new() } else { changes(&self.git, footing, &line.contents)? };
        let kept: std::collections::HashSet<_> = now.iter().map(|it| &it.path).collect();
        let mut sieve = self.sieve(Some(footing));
        let is_found = |path: &Path| self.git.id(&format!("{footing}:{}", path.display())) != Ok(None);
        let is_foreign = |path: &PathBuf| !kept.contains(path) && sieve.is_foreign(path, None);
        let mut foreign: Vec<_> = added.into_iter().filter(is_foreign).collect();
        foreign.retain(|path| sieve.cache_of(path).is_some() || !is_found(path));
        let scrubbed = match foreign.is_empty() {
            true => line.commit.clone(),
            false => scrub::without(&self.git, footing, &line.commit, &foreign, &self.run)?,
        };
        let mut names: Vec<_> =
            foreign.iter().map(|it| sieve.cache_of(it).unwrap_or(it).display().to_string()).collect();
        names.dedup();
        let work = if line.joins.is_none() && self.git.tree_of(&scrubbed)? == line.contents {
            scrubbed.clone()
        } else {
            let parents: Vec<_> = [&*scrubbed].into_iter().chain(line.joins.as_deref()).collect();
            let message = match moment {
                Moment::Visit => format!("{}: what its owner changed while attached to run {}", tree.routine, tree.run),
                _ => format!("{}: what run {} left uncommitted", tree.routine, tree.run),
            };
            self.git.commit(&line.contents, &parents, &message)?
        };
        (self.memory.line, self.memory.scrubbed, self.memory.work) = (Some(line.clone()), Some(scrubbed), Some(work));
        let remark = format!("{} did not belong in its commits, and loopd leaves that out of them", some_of(&names));
        Ok(Some(remark).filter(|remark| !names.is_empty() && !self.memory.remarks.contains(remark)))
    }

    fn keep(
        &mut self,
        name: &str,
        folder: &str,
        mut tips: Vec<String>,
        trailers: &[String],
        remarks: Vec<String>,
    ) -> Result<(CommitId, Vec<String>)> {
        // One of this name is another run's, from before a restore from a backup.
        tips.extend(self.git.id(name)?);
        tips.extend(self.memory.last.as_ref().and_then(|last| self.git.id(&format!("{last}^{{commit}}")).ok()?));
        let listing: Vec<_> =
            ["merge-base", "--independent"].into_iter().chain(tips.iter().map(String::as_str)).collect();
        let parents = if tips.len() > 1 { self.git.run(&listing)? } else { tips.concat() };
        let message = format!("Checkpoint {name}\n\n{}", trailers.join("\n"));
        let commit = self.git.commit(folder, &parents.lines().collect::<Vec<_>>(), message.trim_end())?;
        // First, so that no ref is made that nothing would prune.
        self.memory.last.get_or_insert_with(|| commit.clone());
        self.save()?;
        let _ = fs::remove_file(
            super::data_folders(&self.outer.dir).pop().unwrap_or_default().join(format!("{name}.lock")),
        );
        self.git.run(&["update-ref", name, &commit])?;
        self.memory.last = Some(commit.clone());
        self.memory.remarks.extend(remarks.iter().cloned());
        self.memory.remarks.drain(..self.memory.remarks.len().saturating_sub(MAX_REMARKS));
        self.save().map(|()| (CommitId(commit), remarks))
    }

    pub(super) fn save(&self) -> Result<()> {
        self.memory.save(&self.run)
    }
}

impl Memory {
    fn of(run: &Path, git: &Git) -> Result<Self> {
        let known = os::files::read_json(&run.join(MEMORY))?;
        Ok(known.unwrap_or_else(|| Self {
            repository: git.dir.clone(),
            path: git.path.clone(),
            // Another home has the same ids.
            refs: format!(
                "refs/loopd/{:.8}/{}",
                fingerprint(run.parent().unwrap_or(run)),
                run.file_name().unwrap_or_default().display()
            ),
            ..Self::default()
        }))
    }

    fn save(&self, run: &Path) -> Result<()> {
        os::files::write_json(&run.join(MEMORY), self)
    }
}

/// Whether the run with this folder has checkpoints.
pub fn has_trail(run: &Path) -> bool {
    run.join(MEMORY).exists()
}

/// Git in the repository that has the checkpoints of the run with this folder, and the start of their names.
pub(super) fn checkpoints(run: &Path) -> Result<Option<(Git, String)>> {
    Ok(os::files::read_json::<Memory>(&run.join(MEMORY))?.map(|it| (Git::reading(&it.repository, it.path), it.refs)))
}

/// Deletes the checkpoints of the run whose folder is about to go.
pub fn forget(run: &Path) -> Result<()> {
    let Some(memory) = os::files::read_json::<Memory>(&run.join(MEMORY))? else { return Ok(()) };
    let _ = fs::remove_file(&memory.trace);
    if !memory.repository.is_dir() {
        return Ok(());
    }
    let git = Git::reading(&memory.repository, memory.path);
    memory.side.iter().try_for_each(|folder| worktree::remove_folder(&git, folder))?;
    let deletions = git.run(&["for-each-ref", "--format=delete %(refname)", &format!("{}/", memory.refs)])?;
    if deletions.is_empty() { Ok(()) } else { git.fed(deletions + "\n").run(&["update-ref", "--stdin"]).map(drop) }
}
