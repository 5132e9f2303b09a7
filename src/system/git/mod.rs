//! All of loopd's use of git: a run's worktree from its making to its end, and what a person then does with its branch.

mod branch;
pub mod bundle;
mod copies;
mod lint;
mod nested;
mod places;
mod remote;
mod trial;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

pub use self::branch::{Merged, delete_branch, diff, is_merged, merge};
pub use self::copies::{kept_aside, save_originals};
pub use self::lint::lint;
pub use self::places::{data_folders, writable};
pub use self::remote::{Remotes, fetched, offer};
pub use self::trial::{Candidate, candidate, record, refuse_if_moved, restore, start};
pub use self::worktree::{attach, is_attached, plan, retire};
use crate::model::fault::{Fault, Result};
use crate::model::text::last_line;
use crate::system::os::lock::Lock;

/// Left by a git hook that started loopd, these would point every command at another repository.
pub const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
/// Nothing here may ask a question, or leave a process behind.
const SETTINGS: [&str; 4] = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"];

/// A way to run git in one folder. Every call blocks.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    path: Option<String>,
    /// Each command holds it too, so that one which outlives a killed daemon is waited for.
    lock: Option<Arc<Lock>>,
    env: Vec<(&'static str, PathBuf)>,
}

impl Git {
    /// `path` is the PATH on which git is looked for.
    pub fn new(dir: &Path, path: Option<String>, lock: Lock) -> Self {
        Self { lock: Some(Arc::new(lock)), ..Self::reading(dir, path) }
    }

    /// For commands that change nothing, and so need no turn.
    pub fn reading(dir: &Path, path: Option<String>) -> Self {
        Self { dir: dir.to_owned(), path, lock: None, env: Vec::new() }
    }

    fn with(mut self, variable: &'static str, value: impl Into<PathBuf>) -> Self {
        self.env.push((variable, value.into()));
        self
    }

    fn output(&self, args: &[impl AsRef<OsStr>]) -> Result<Output> {
        let mut git = Command::new("git");
        git.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting])).args(args).current_dir(&self.dir);
        INHERITED.iter().for_each(|name| _ = git.env_remove(name));
        git.envs(self.path.as_ref().map(|path| ("PATH", path))).envs(self.env.clone());
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        let lock = self.lock.as_ref().and_then(|lock| lock.share().ok());
        git.stdin(lock.map_or(Stdio::null(), Stdio::from)).output().map_err(|error| {
            Fault::io("run git in", &self.dir, &error).fix("check that the folder exists, and that git is on PATH")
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

    fn update_index(&self, flag: &str, names: &[PathBuf]) -> Result<()> {
        names.chunks(200).try_for_each(|some| {
            let verb = ["update-index", flag, "--"].map(OsStr::new);
            self.run(&verb.into_iter().chain(some.iter().map(|name| name.as_os_str())).collect::<Vec<_>>()).map(drop)
        })
    }

    fn bytes(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let output = self.output(args)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let verb = args.first().map(|verb| verb.as_ref().to_string_lossy()).unwrap_or_default();
        let fatal =
            said.lines().find(|line| line.starts_with("fatal:")).map(str::to_owned).or_else(|| last_line(&said));
        Err(Fault::failed(format!("`git {verb}` failed in {}: {}", self.dir.display(), fatal.unwrap_or_default())))
    }

    /// The id of what `name` names, if it names anything.
    fn id(&self, name: &str) -> Result<Option<String>> {
        let output = self.output(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])?;
        match output.status.code() {
            Some(1) => Ok(None),
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())),
            _ => self.run(&["rev-parse", "--git-dir"]).map(|_| None),
        }
    }

    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.id(&format!("refs/heads/{branch}"))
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
        Ok(self.output(&["merge-base", "--is-ancestor", older, newer])?.status.success())
    }

    /// In the owner's name, or in loopd's if git knows none.
    fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut git = self.clone();
        if !self.output(&["var", "GIT_COMMITTER_IDENT"])?.status.success() {
            git = git.with("GIT_AUTHOR_NAME", "loopd").with("GIT_AUTHOR_EMAIL", "loopd@localhost");
            git = git.with("GIT_COMMITTER_NAME", "loopd").with("GIT_COMMITTER_EMAIL", "loopd@localhost");
        }
        let parents = parents.iter().flat_map(|parent| ["-p", parent]);
        git.run(&["commit-tree", tree, "-m", message].into_iter().chain(parents).collect::<Vec<_>>())
    }
}
