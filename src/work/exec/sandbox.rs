//! Where the processes of a run may write: with `sandbox`, or in place of a sandbox that Codex cannot set up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Workspace;
use crate::model::agent::Access;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::model::routine::Timeouts;
use crate::model::step::{AgentTask, Role};
use crate::model::text::one_line;
use crate::system::git;
use crate::system::os::files::private_dir;
use crate::system::os::keeper::{Exit, Launch};
use crate::system::os::landlock;

/// Where Claude Code and most other programs look for a temporary folder.
const TEMPORARY: [&str; 4] = ["TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR"];

/// What keeps bubblewrap from working, such as the limits of a service, does not change while this process lives.
static HAS_BUBBLEWRAP: AtomicBool = AtomicBool::new(false);

impl Workspace {
    fn temporary(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub(super) fn prepare_sandbox(&mut self) -> Result<()> {
        if self.site.sandbox.is_some() {
            let folder = self.temporary();
            private_dir(&folder).map_err(|error| Fault::io("create", &folder, &error))?;
            TEMPORARY.iter().for_each(|name| self.environment.set(name, folder.display().to_string()));
        }
        Ok(())
    }

    pub(super) fn clear_sandbox(&self) {
        drop(fs::remove_dir_all(self.temporary()));
    }

    /// `None` with no sandbox. One that may not `edit` gets only the temporary folder and `own`, its own state.
    pub(super) fn writable(&self, edit: bool, own: Vec<PathBuf>) -> Option<Vec<PathBuf>> {
        let sandbox = self.site.sandbox.as_ref()?;
        let in_checkout = || [self.site.dir.clone()].into_iter().chain(git::data_folders(&self.site.dir)).collect();
        let work = self.worktree_places.clone().unwrap_or_else(in_checkout);
        let notes = self.notes.parent().map(Path::to_owned);
        let edited = work.into_iter().chain(notes).chain(sandbox.writable.clone()).filter(|_| edit);
        Some(edited.chain(own).chain([self.temporary()]).collect())
    }

    /// Codex runs each command in bubblewrap. Where that cannot start, every command fails, and Codex calls it a success.
    pub(super) async fn must_confine(&mut self, task: &AgentTask, role: Role, pass: u32) -> Result<bool> {
        let (profile, is_free) = (&task.profile, task.access == Access::Full || self.site.sandbox.is_some());
        let trial = crate::work::agent::of(profile.kind).facts().sandbox_trial;
        let Some(trial) = trial.filter(|_| !is_free && !HAS_BUBBLEWRAP.load(Ordering::Relaxed)) else {
            return Ok(false);
        };
        let args = profile.leading_args.iter().cloned().chain(trial.iter().map(|word| (*word).to_owned()));
        let env = self.environment.changes(role, pass, &profile.env);
        let launch = Launch { program: profile.program.clone(), args: args.collect(), env, ..Launch::default() };
        let tried = self.run_supervised(launch, role, pass, Timeouts { total: Period::minutes(1), idle: None }).await?;
        let complaint = tried.output.lines().find(|line| line.starts_with("bwrap: "));
        let Some(why) = complaint.filter(|_| tried.ended.exit != Exit::Code(0)).map(|line| one_line(line, 200)) else {
            HAS_BUBBLEWRAP.store(tried.ended.exit == Exit::Code(0), Ordering::Relaxed);
            return Ok(false);
        };
        if !landlock::is_available() {
            let fix = "take RestrictNamespaces= and SystemCallFilter= out of the unit, use Linux 6.2 or newer with \
                       Landlock, or set access = \"full\"";
            return Err(Fault::failed(format!("Codex cannot run a command in its sandbox here ({why})")).fix(fix));
        }
        self.note("Codex cannot set up its own sandbox here, so loopd's confines its writes; its network is open");
        Ok(true)
    }

    /// The places that Codex's own sandbox leaves open.
    pub(super) fn as_codex_would(
        &self,
        edit: bool,
        own: Vec<PathBuf>,
        env: &mut Vec<(String, Option<String>)>,
    ) -> Result<Vec<PathBuf>> {
        let (dir, temporary) = (&self.site.dir, self.temporary());
        private_dir(&temporary).map_err(|error| Fault::io("create", &temporary, &error))?;
        env.extend(TEMPORARY.map(|name| (name.to_owned(), Some(temporary.display().to_string()))));
        let notes = self.notes.parent().map(Path::to_owned);
        let edited = [dir.clone(), "/tmp".into()].into_iter().chain(git::data_folders(dir)).chain(notes);
        Ok(edited.filter(|_| edit).chain(own).chain([temporary]).collect())
    }
}
