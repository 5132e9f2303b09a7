//! A checkout and a branch that one run has to itself.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::id::{RoutineName, RunId};
use super::pool::Posting;

/// Running a test leaves these behind, and not every folder has a .gitignore that says so.
pub const CACHES: [&str; 6] = [".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules"];

pub fn is_a_runs_branch(name: &str) -> bool {
    name.starts_with("loopd/")
}

/// A routine's `worktree`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorktreeRules {
    /// `None` is what the owner has checked out.
    pub base: Option<String>,
    pub setup: Option<String>,
    /// Paths from `dir`.
    pub copy: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// Its folder may be half made, and holds no work.
    Planned,
    Ready,
    /// The folder is gone, and the branch holds the work.
    Kept,
    Merged,
    /// Its commits are on a pull request's branch, and its own is deleted.
    Pushed,
    /// Nothing is left: nothing changed, or somebody deleted the branch.
    Gone,
}

impl Stage {
    pub fn has_branch(self) -> bool {
        self.has_folder() || self == Self::Kept
    }

    pub fn has_folder(self) -> bool {
        matches!(self, Self::Planned | Self::Ready)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub run: RunId,
    pub routine: RoutineName,
    /// The top of the owner's checkout.
    pub repository: PathBuf,
    /// The routine's `dir`, from that top.
    pub inside: PathBuf,
    pub folder: PathBuf,
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// The branch's last commit when the folder was removed, if that differed from `base`.
    pub tip: Option<String>,
    /// In an experiment loop: the commit that the branch is left on, whatever the folder holds.
    pub measured: Option<String>,
    pub copies: Vec<String>,
    /// The specs and the task list, from `dir`.
    pub papers: Vec<String>,
    /// Where those of them that git does not hold outlast the folder.
    pub attic: PathBuf,
    /// The PATH of whoever added the routine.
    pub path: Option<String>,
    pub stage: Stage,
    /// Set if the paths above are a worker's.
    pub away: Option<Away>,
    /// Those that held its work when the folder was removed, so that they are not taken for a merge.
    #[serde(default)]
    pub agents_branches: Vec<String>,
    /// Its run has a sandbox that it must not get out of by way of loopd's git.
    #[serde(default)]
    pub is_jailed: bool,
    /// Why a branch that is kept waits for nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled: Option<Settled>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settled {
    MergedByHand,
    Deleted,
    Dismissed,
}

/// What is left of a worktree once its folder has gone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remains {
    /// Its branch's last commit, if it has changed anything.
    pub tip: Option<String>,
    pub agents_branches: Vec<String>,
    /// What its owner should know.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Away {
    pub posting: Posting,
    /// Where the owner's checkout on this machine is thought to be.
    pub checkout: PathBuf,
    /// The routine's, on the worker. Its values must stay there.
    pub env_file: Option<PathBuf>,
}

/// What a new worktree is made for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    pub rules: WorktreeRules,
    pub papers: Vec<String>,
    pub is_measured: bool,
    #[serde(default)]
    pub is_jailed: bool,
}

impl Worktree {
    /// With the remarks for its owner.
    pub fn retired(self, Remains { tip, agents_branches, remarks }: Remains) -> (Self, Vec<String>) {
        let stage = if tip.is_some() { Stage::Kept } else { Stage::Gone };
        (Self { stage, tip, agents_branches, settled: None, ..self }, remarks)
    }

    /// Its run's own, under `runs/`.
    pub fn run_folder(&self) -> PathBuf {
        self.attic.with_file_name("").components().collect()
    }

    /// By loopd or by hand.
    pub fn is_merged(&self) -> bool {
        self.stage == Stage::Merged || (self.stage, self.settled) == (Stage::Kept, Some(Settled::MergedByHand))
    }

    /// Neither a run's, nor one that its agent made.
    pub fn is_owners_branch(&self, name: &str) -> bool {
        !is_a_runs_branch(name) && !self.agents_branches.iter().any(|it| it == name)
    }

    /// What its run's reason says when the run ends.
    pub fn kept_remark(&self) -> String {
        format!("its work is on the branch {}", self.branch)
    }

    /// What takes the place of that, once the branch no longer waits.
    pub fn later_remark(&self) -> Option<&'static str> {
        let is_deleted = self.settled == Some(Settled::Deleted) || (self.stage == Stage::Gone && self.tip.is_some());
        if self.is_merged() { Some("its work is merged") } else { is_deleted.then_some("its branch was deleted") }
    }

    /// The owner's, on this machine.
    pub fn checkout(&self) -> &Path {
        self.away.as_ref().map_or(&self.repository, |away| &away.checkout)
    }

    /// Its folder is still on a worker.
    pub fn is_out(&self) -> bool {
        self.away.is_some() && self.stage.has_folder()
    }

    /// Where the work is done.
    pub fn dir(&self) -> PathBuf {
        self.folder.join(&self.inside).components().collect()
    }
}
