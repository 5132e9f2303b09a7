//! Performs the steps of one run in its folder. It knows nothing of the store, and spends only through a `Ledger`.

mod agent;
mod capture;
mod check;
mod environment;
mod folder;
mod follow;
mod glob;
mod guards;
mod halting;
mod http;
mod ignores;
mod jail;
mod judge;
mod launch;
mod live_words;
mod originals;
mod process;
pub mod prompts;
mod protect;
mod prove;
mod pull_request;
mod record;
pub mod remote;
mod reports;
mod sandbox;
mod script;
pub mod steps;
mod streams;
mod trail;
pub mod transcript;
mod turnstile;
mod worktree;

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{OnceCell, watch};

pub use self::capture::too_many;
use self::environment::Environment;
use self::guards::Look;
pub use self::protect::unmatched;
use self::transcript::Transcript;
pub use self::worktree::RunGit;
use crate::model::agent::AccountKey;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::sandbox::Destination;
use crate::model::steering::LiveWord;
use crate::model::step::{Ledger, Role, Site, Task, WorkEnd, WorkReport, WorkStep};
use crate::model::task::Subject;
use crate::model::tokens::Call;
use crate::model::tool::Denied;
use crate::model::trouble::ProviderError;
use crate::rules::checklist::Checklist;
use crate::system::git::{self, Bounds};
use crate::system::os::files::private_file;
use crate::system::os::jail::Refused;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::stop::StopSignal;

/// What every process of a run carries in its environment.
pub fn mark(places: &Places, run: RunId) -> String {
    format!("{}:{run}", places.tag())
}

pub struct Workspace {
    site: Site,
    /// The run's own folder under `runs/`.
    folder: PathBuf,
    /// Of the machine that it is on.
    config: Arc<Config>,
    places: Arc<Places>,
    notes: PathBuf,
    conversation: PathBuf,
    /// In a worktree: what a sandbox lets it write there.
    worktree_places: Option<Vec<PathBuf>>,
    /// The routine's `dir`, wherever the run works.
    checkout: PathBuf,
    event_file: PathBuf,
    mark: String,
    locks: Vec<Lock>,
    environment: Environment,
    transcript: Transcript,
    stop: StopSignal,
    words: watch::Receiver<Vec<LiveWord>>,
    last_look: Arc<Look>,
    /// What its jails have turned away in the step that is under way, and in the one before.
    refusals: Refused,
    refused: Vec<Destination>,
    git_identity: OnceCell<Vec<(String, Option<String>)>>,
}

impl Workspace {
    /// Every keeper that it starts shares `locks`: the run's own, then its turn in the folder.
    pub fn new(
        site: Site,
        config: Arc<Config>,
        places: Arc<Places>,
        transcript: Transcript,
        locks: Vec<Lock>,
        stop: StopSignal,
    ) -> Self {
        let notes = places.notes(&site.routine);
        Self {
            folder: places.run(site.run),
            mark: mark(&places, site.run),
            environment: Environment::new(&site, &config, places.home.as_deref(), &notes),
            notes,
            words: watch::channel(Vec::new()).1,
            last_look: Arc::default(),
            refusals: Refused::default(),
            refused: Vec::new(),
            git_identity: OnceCell::new(),
            conversation: match site.child_of {
                Some(_) => places.run(site.run).join("conversation/kept.json"),
                None => places.conversation(&site.routine),
            },
            worktree_places: None,
            checkout: site.dir.clone(),
            event_file: places.run(site.child_of.as_ref().map_or(site.run, |(parent, _)| *parent)).join("events.json"),
            site,
            config,
            places,
            locks,
            transcript,
            stop,
        }
    }

    /// With what its owner says while a pass is at work.
    pub fn hearing(self, words: watch::Receiver<Vec<LiveWord>>) -> Self {
        Self { words, ..self }
    }

    pub fn mask(&self, text: &str) -> String {
        self.environment.secrets.mask(text)
    }

    pub fn git(&self) -> RunGit {
        let bounds = Bounds::of_run(self.site.timeout, self.stop.clone());
        RunGit { places: Arc::clone(&self.places), path: self.site.path.clone(), bounds }
    }

    fn find_folder(&self) -> Result<()> {
        let missing = || Fault::failed(format!("there is no folder {}", self.site.dir.display()));
        self.site.dir.is_dir().then_some(()).ok_or_else(|| missing().fix("create it, or correct `dir`"))
    }

    /// The first step: whether there is anything to work with.
    pub fn prepare(&mut self) -> Result<()> {
        self.find_folder()?;
        self.prepare_notes()?;
        self.prepare_sandbox()?;
        self.prepare_jail()?;
        self.environment.read_files(&self.site, &self.config)
    }

    fn prepare_notes(&self) -> Result<()> {
        let Err(error) = private_file(&self.notes) else { return Ok(()) };
        let fault = Fault::io("write", &self.notes, &error);
        // A pipe or a socket holds nothing, and would fail every later run too.
        let is_hollow =
            self.notes.symlink_metadata().is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket());
        Err(match is_hollow && std::fs::remove_file(&self.notes).is_ok() {
            true => fault.fix("it has been removed, so the next run begins with no notes"),
            false if fault.fix.is_none() && !fault.may_pass => fault.fix("move it away"),
            false => fault,
        })
    }

    /// Holds this turn in the folder from now on, or none.
    pub fn hold_turn(&mut self, turn: Option<Lock>) {
        self.locks.truncate(1);
        self.locks.extend(turn);
    }

    /// Every later step happens there.
    fn move_to(&mut self, dir: PathBuf, writable: Vec<PathBuf>) {
        self.worktree_places = Some(writable);
        self.environment.move_to(&dir);
        self.site.dir = dir;
    }

    /// Writes `LOOPD_EVENT_FILE`. With no `json`, an earlier one stands, unless the run `has_none`.
    pub fn write_events(&mut self, json: Option<&str>, has_none: bool) -> Result<()> {
        // A child is sent its parent's events if that may be on another machine.
        let file = json.map_or(self.event_file.clone(), |_| self.folder.join("events.json"));
        self.environment.set("LOOPD_EVENT_FILE", file.display().to_string());
        if self.site.child_of.is_some() && json.is_none() {
            return Ok(());
        }
        json.or((has_none || !file.exists()).then_some("[]\n")).map_or(Ok(()), |json| self.save(&file, json))
    }

    pub fn write_children(&mut self, json: &str) -> Result<()> {
        let file = self.folder.join("children.json");
        self.environment.set("LOOPD_CHILDREN_FILE", file.display().to_string());
        self.save(&file, json)
    }

    pub fn transcript(&mut self) -> &mut Transcript {
        &mut self.transcript
    }

    pub fn notes(&self) -> &Path {
        &self.notes
    }

    /// A prompt file, as it is now. One that is to travel is masked.
    pub fn read(&self, file: &Path, is_masked: bool) -> Result<String> {
        self.refuse_planted_link(file)?;
        crate::system::load::prose(file).map(|text| if is_masked { self.environment.secrets.mask(&text) } else { text })
    }

    pub fn read_checklist(&self, file: &Path) -> Result<Checklist> {
        self.refuse_planted_link(file)?;
        let mut checklist = crate::system::load::checklist(file)?;
        checklist.problems.iter_mut().for_each(|problem| problem.text = self.environment.secrets.mask(&problem.text));
        Ok(checklist)
    }

    fn relay(&mut self, findings: &[(Subject, String)]) -> WorkReport {
        let findings: Vec<_> =
            findings.iter().map(|(subject, text)| (subject.clone(), self.environment.secrets.mask(text))).collect();
        let reply = findings.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n\n");
        self.transcript.line(&reply);
        WorkReport { reply, ..WorkReport::new(WorkEnd::Relayed(findings)) }
    }

    pub async fn work(&mut self, step: &WorkStep, ledger: &impl Ledger) -> WorkReport {
        self.transcript.note(&if step.role == Role::Work {
            format!("pass {}", step.pass)
        } else {
            step.role.to_string()
        });
        // Just before, so that what a check left behind is not taken for progress.
        let before = if step.measures { self.look().await } else { None };
        let resumed = if let Task::Agent(task) = &step.task { task.resume.clone() } else { None };
        if matches!(step.role, Role::Work | Role::Reduce) && git::has_trail(&self.folder) {
            self.environment.set(git::TRACE, self.git_trace().display().to_string());
        }
        let report = match &step.task {
            Task::Script(script) => self.script(script, step).await,
            Task::Agent(task) => match self.profile(&task.profile) {
                Ok(profile) => self.agent(&task.given_to(profile), step.role, step.pass, step.timeouts, ledger).await,
                Err(fault) => Err(fault),
            },
            Task::Relay(findings) => Ok(self.relay(findings)),
        };
        self.environment.loopd.remove(git::TRACE);
        let mut report = report.unwrap_or_else(|fault| WorkReport {
            session: resumed,
            ..WorkReport::new(WorkEnd::Failed(fault.to_string()))
        });
        if let Some(before) = before {
            report.changes = self.look().await.and_then(|after| after.since(&before));
            let paths = report.changes.iter_mut().flat_map(|changes| &mut changes.paths);
            paths.for_each(|path| *path = self.environment.secrets.mask(path));
        }
        report.remarks.extend(self.transcript.trouble().into_iter().chain(self.refusal_remark()));
        report
    }

    pub fn note(&mut self, text: &str) {
        self.transcript.note(text);
    }

    /// Ends the transcript with a line on how the run ended. The locks are the caller's to hold until that is recorded.
    pub fn close(mut self, last_words: &str) -> Vec<Lock> {
        self.transcript.note(last_words);
        self.clear_sandbox();
        self.locks
    }
}
