//! What stands behind `verified`, and the checkpoints that keep a run's work.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::Finding;
use super::metric::{Metric, Score};
use super::routine::Timeouts;
use super::step::CheckStep;
use super::text::some_of;
use super::worktree::Worktree;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct CommitId(pub String);

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.10}", self.0)
    }
}

/// Tests that ran, whether they passed or not. Skipped ones are not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct TestCount(pub u64);

impl TestCount {
    /// `None` if there is none to add up.
    pub fn total(counts: impl IntoIterator<Item = Self>) -> Option<Self> {
        counts.into_iter().reduce(|a, b| Self(a.0.saturating_add(b.0)))
    }
}

/// How one command of a check ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub holds: bool,
    pub tests: Option<TestCount>,
    /// The whole check's verdict rests on it.
    pub is_decisive: bool,
}

/// By command.
pub type Answers = BTreeMap<String, Answer>;

/// What was proved of a run whose goal held.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProofRecord {
    /// What was tried. Null outside git.
    pub commit: Option<CommitId>,
    /// It passed in a clean checkout of that commit.
    pub clean: bool,
    /// The check's own files that the run changed or deleted.
    pub tests_changed: Vec<String>,
    /// Null where the output had no count.
    pub tests_before: Option<TestCount>,
    pub tests_after: Option<TestCount>,
    pub remarks: Vec<String>,
}

impl fmt::Display for ProofRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.commit {
            Some(commit) if self.clean => write!(f, "commit {commit}, in a clean checkout")?,
            Some(commit) => write!(f, "the folder at commit {commit} with its ignored files, not a clean checkout")?,
            None => f.write_str("the folder as it is, with no commit")?,
        }
        let shown = |count: Option<TestCount>| count.map_or("no count".to_owned(), |it| it.0.to_string());
        match (self.tests_before, self.tests_after) {
            (None, None) => f.write_str("; no count of tests in the output")?,
            (before, after) => write!(f, "; tests: {} before, {} after", shown(before), shown(after))?,
        }
        match &self.tests_changed[..] {
            [] => f.write_str("; the check's own files are unchanged"),
            changed => write!(f, "; the check's own files changed: {}", some_of(changed)),
        }
    }
}

/// A goal that holds, once the evidence has been weighed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Judged {
    pub proof: ProofRecord,
    /// Its commands pass, and that says nothing of the work. So no task counts as done, and no routine as finished.
    pub is_doubted: bool,
}

/// The keys of `[loop]` that say how much is asked of a proof.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProofRules {
    /// The run may rewrite the tests.
    pub trust_tests: bool,
    /// The goal is tried again in a clean checkout.
    pub clean_proof: bool,
    /// Commands that stand behind a task list or a promise are run after each pass that changed something.
    pub check_each_pass: bool,
}

impl Default for ProofRules {
    fn default() -> Self {
        Self { trust_tests: false, clean_proof: true, check_each_pass: true }
    }
}

/// What decides which files are a check's own, beside convention.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnRules {
    pub commands: Vec<String>,
    /// Commands whose script may well be the work itself, as a metric's is.
    pub measures: Vec<String>,
    /// The task list and the specs, which are never among them.
    pub papers: Vec<String>,
}

/// How a pass came to its end. Only one that ended by itself meant to leave git as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parting {
    Finished,
    CutOff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Operation {
    Bisect,
    Rebase,
    Merge,
    CherryPick,
    Revert,
    Am,
    #[strum(serialize = "checkout --orphan")]
    Orphan,
    /// A conflict that no other accounts for.
    #[strum(serialize = "stash pop")]
    Apply,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The folder as the pass left it.
    pub commit: CommitId,
    pub half_done: Option<Operation>,
    /// What loopd had to put right, for the next pass and for the owner.
    pub remarks: Vec<String>,
}

/// What a run finds before its first pass.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outset {
    pub is_in_git: bool,
    pub remarks: Vec<String>,
}

/// What is tried again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    /// A goal with no command has only its files.
    Commands(Option<Box<CheckStep>>),
    /// Its guard. If the check's own files changed, the metric too, which has to beat this baseline.
    Experiment(Metric, Score),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProveStep {
    pub pass: u32,
    /// No work has been done yet, so only an earlier run's edits are in question.
    pub is_before_work: bool,
    pub is_in_git: bool,
    pub subject: Subject,
    pub tree: Option<Worktree>,
    pub setup: Option<String>,
    pub timeouts: Timeouts,
    pub wants_clean: bool,
    pub trusts_tests: bool,
    pub protect: Vec<String>,
    /// For a pull request: the end of the branch that it goes into.
    pub upstream: Option<CommitId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub commit: Option<CommitId>,
    /// The try in a clean checkout of it.
    pub clean: Option<Finding>,
    /// What the run's folder has and the commit lacks, if that try failed.
    pub lacking: Vec<String>,
    /// The check's own files that differ from the start.
    pub changed: Vec<String>,
    /// The try with those as they were, or why there could be none.
    pub original: Option<Result<Finding, String>>,
    /// Whether it differs from the start in more than its task list. `None` outside git.
    pub has_work: Option<bool>,
}
