//! All of loopd's use of git: a run's worktree from its making to its end, and what a person then does with its branch.

mod branch;
pub mod bundle;
mod copies;
mod index;
mod leftovers;
mod line;
mod lint;
mod merge;
mod nested;
mod places;
pub mod publish;
mod remote;
mod scrub;
mod side;
mod stash;
mod steer;
mod trail;
mod trial;
mod turn;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::branch::{Branches, branches, delete_branch, diff, is_merged};
pub use self::copies::{kept_aside, save_originals};
pub use self::lint::lint;
pub use self::merge::{Merged, conflicts, in_the_way, is_absorbed, merge};
pub use self::places::{data_folders, writable};
pub use self::remote::{Remotes, fetched, offer};
pub use self::side::Side;
pub use self::stash::TRACE;
pub use self::steer::{diff_of_pass, holders_of_undone, reopen, undo};
pub use self::trail::{Moment, Trail, forget, has_trail};
pub use self::trial::{Candidate, candidate, record, refuse_if_moved, restore, start};
pub use self::turn::{Bounds, Turn};
pub use self::worktree::{attach, is_attached, plan, retire};
use crate::model::fault::{Fault, Result};
use crate::model::text::last_line;
use crate::system::os::helper::{Finished, Helper, Unfinished};
use crate::system::os::keeper::{Exit, Launch};
use crate::system::os::lock::Lock;

/// Left by a git hook that started loopd, these would point every command at another repository.
pub const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
/// Nothing here may ask a question, or leave a process behind. The last gives each worktree a reflog, in which the commits
/// are found that an agent has moved away from.
const SETTINGS: [&str; 6] = [
    "core.quotePath=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.logAllRefUpdates=true",
];

/// A way to run git in one folder. Every call blocks, within its bounds.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    path: Option<String>,
    turn: Option<Arc<Turn>>,
    /// Beside the turn's.
    repository_lock: Option<Arc<Lock>>,
    bounds: Bounds,
    env: Vec<(&'static str, PathBuf)>,
    input: Option<String>,
    /// It looks at no file in a nested repository, as git would then run the filters that the config there names.
    is_wary: bool,
}

impl Git {
    /// `path` is the PATH on which git is looked for.
    pub fn new(dir: &Path, path: Option<String>, turn: Arc<Turn>, bounds: Bounds) -> Self {
        Self { turn: Some(turn), ..Self::reading(dir, path).within(bounds) }
    }

    /// For commands that change nothing, and so need no turn.
    pub fn reading(dir: &Path, path: Option<String>) -> Self {
        let (turn, repository_lock, env, input) = Default::default();
        Self { dir: dir.to_owned(), path, turn, repository_lock, bounds: Bounds::BRIEF, env, input, is_wary: false }
    }

    pub fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    /// For the few commands that two runs must not give at once in a repository. It lets go when it is dropped.
    fn alone_for(&self, purpose: &str) -> Result<Self> {
        let Some(turn) = &self.turn else { return Ok(self.clone()) };
        let repository = data_folders(&self.dir).pop().unwrap_or_else(|| self.dir.clone());
        let lock = self.bounds.lock(&turn.places.repository_lock(&repository, purpose), "the repository")?;
        Ok(Self { repository_lock: Some(Arc::new(lock)), ..self.clone() })
    }

    /// Git fails on a worktree that is half made or half gone. None of these commands runs a filter, so none is slow.
    fn alone_on_worktrees(&self) -> Result<Self> {
        self.alone_for("worktrees")
    }

    fn with(mut self, variable: &'static str, value: impl Into<PathBuf>) -> Self {
        self.env.push((variable, value.into()));
        self
    }

    fn fed(self, input: String) -> Self {
        Self { input: Some(input), ..self }
    }

    fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Finished> {
        let set = self.env.iter().map(|(name, value)| (*name, value.display().to_string()));
        let quiet = [("GIT_TERMINAL_PROMPT", "0".to_owned()), ("GIT_OPTIONAL_LOCKS", "0".to_owned())];
        let set = set.chain(self.path.clone().map(|path| ("PATH", path))).chain(quiet);
        let env = INHERITED.map(|name| (name, None)).into_iter().chain(set.map(|(name, value)| (name, Some(value))));
        let launch = Launch {
            raw_args: args.iter().map(|arg| arg.as_ref().to_owned()).collect(),
            dir: self.dir.clone(),
            env: env.map(|(name, value)| (name.to_owned(), value)).collect(),
            input: self.input.clone(),
            may_finish: true,
            ..Launch::of(Path::new("git"), &SETTINGS.map(|setting| ["-c", setting]).concat())
        };
        // Its keeper holds the locks too, so that the next daemon waits until it has gone.
        let held = self.turn.iter().map(|turn| &turn.lock).chain(self.repository_lock.as_deref());
        let locks = held.map(Lock::try_clone).collect::<Result<_, _>>();
        let locks = locks.map_err(|error| Fault::io("run git in", &self.dir, &error))?;
        let Bounds { limit, stop } = self.bounds.clone();
        let git = Helper { launch, limit: limit.as_duration(), locks, stop, max_stdout: usize::MAX };
        git.run_blocking().map_err(|why| {
            let verb = verb(args);
            let fault = Fault::failed(format!("`git {verb}` in {} {why}", self.dir.display()));
            match why {
                Unfinished::NeverStarted(_) => fault.fix("check that the folder exists, and that git is on PATH"),
                Unfinished::Late(_) => fault.fix("look for a filter in its config that hangs, or a slow disk"),
                Unfinished::NoKeeper(_) | Unfinished::Stopped => fault,
            }
        })
    }

    /// What it printed, without the last line end.
    fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<String> {
        let bytes = self.bytes(args)?;
        Ok(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned())
    }

    /// For a command that ends each name with a NUL.
    fn names(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<PathBuf>> {
        let bytes = self.bytes(args)?;
        Ok(bytes
            .split(|byte| *byte == 0)
            .filter(|name| !name.is_empty())
            .map(|it| OsStr::from_bytes(it).into())
            .collect())
    }

    /// The names in the index whose line from `ls-files FLAG` is `wanted`. The name follows the first `gap`.
    fn listed(&self, flag: &str, wanted: impl Fn(&[u8]) -> bool, gap: u8) -> Result<Vec<PathBuf>> {
        let lines = self.bytes(&["ls-files", "-z", flag])?;
        let name = |line: &[u8]| Some(OsStr::from_bytes(line.splitn(2, |byte| *byte == gap).nth(1)?).into());
        Ok(lines.split(|byte| *byte == 0).filter(|line| wanted(line)).filter_map(name).collect())
    }

    /// The submodules and nested repositories that the index names.
    fn gitlinks(&self) -> Result<Vec<PathBuf>> {
        self.listed("--stage", |head| head.starts_with(b"160000"), b'\t')
    }

    fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let output = self.output(args)?;
        if output.has_succeeded() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let verb = verb(args);
        let fatal =
            said.lines().find(|line| line.starts_with("fatal:")).map(str::to_owned).or_else(|| last_line(&said));
        Err(Fault::failed(format!("`git {verb}` failed in {}: {}", self.dir.display(), fatal.unwrap_or_default())))
    }

    /// The id of what `name` names, if it names anything.
    fn id(&self, name: &str) -> Result<Option<String>> {
        let output = self.output(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])?;
        match output.exit {
            Exit::Code(1) => Ok(None),
            Exit::Code(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
            _ => self.run(&["rev-parse", "--git-dir"]).map(|_| None),
        }
    }

    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.id(&format!("refs/heads/{branch}"))
    }

    fn tree_of(&self, commit: &str) -> Result<String> {
        self.run(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
    }

    /// The branch's name. `None` if HEAD is detached.
    fn checked_out(&self) -> Result<Option<String>> {
        let said = self.output(&["symbolic-ref", "--quiet", "HEAD"])?.stdout;
        Ok(String::from_utf8_lossy(&said).trim_end().strip_prefix("refs/heads/").map(str::to_owned))
    }

    /// What the checked-out commit holds. `None` outside git.
    pub fn committed(&self) -> Option<String> {
        self.id("HEAD:./").ok().flatten()
    }

    /// The files under the folder that git has in its index. None outside git.
    pub fn tracked(&self) -> Vec<PathBuf> {
        self.names(&["ls-files", "-z"]).unwrap_or_default()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(older == newer || self.output(&["merge-base", "--is-ancestor", older, newer])?.has_succeeded())
    }

    /// In the owner's name, or in loopd's if git knows none.
    fn signing(&self) -> Result<Self> {
        if self.output(&["var", "GIT_COMMITTER_IDENT"])?.has_succeeded() {
            return Ok(self.clone());
        }
        let git = self.clone().with("GIT_AUTHOR_NAME", "loopd").with("GIT_AUTHOR_EMAIL", "loopd@localhost");
        Ok(git.with("GIT_COMMITTER_NAME", "loopd").with("GIT_COMMITTER_EMAIL", "loopd@localhost"))
    }

    fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        self.signing()?.run(&["commit-tree", tree, "-m", message].into_iter().chain(parents).collect::<Vec<_>>())
    }
}

fn verb(args: &[impl AsRef<OsStr>]) -> String {
    args.iter().map(|arg| arg.as_ref().display().to_string()).find(|arg| !arg.starts_with('-')).unwrap_or_default()
}
