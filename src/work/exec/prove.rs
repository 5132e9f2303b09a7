//! Gathering the evidence for a goal that holds: a try in a clean checkout, and one with the check's own files as
//! they were. `rules/policy/proof.rs` weighs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::originals::{Original, Originals};
use super::{Workspace, check};
use crate::model::check::{Finding, Proof, Verdict};
use crate::model::fault::{Fault, Result};
use crate::model::metric::{self, Metric};
use crate::model::proof::{CommitId, Evidence, OwnRules, ProveStep, Subject};
use crate::model::step::{CheckStep, Ledger, Stop, WorkEnd};
use crate::model::text::{one_line, quoted};
use crate::rules::policy::experiment;
use crate::rules::proof::{Own, OwnFiles};
use crate::system::git::{Moment, Side, Trail};
use crate::system::os::files;
use crate::system::os::runtime::blocking;

const MAX_NAMED: usize = 200;

/// How the check's own files differ from the start.
#[derive(Clone, Default)]
struct Edits {
    rules: OwnRules,
    changed: BTreeMap<String, Original>,
    added_tests: Vec<PathBuf>,
    /// All that count as the owner's, though some may be newer than the start.
    known: BTreeSet<String>,
}

enum Halt {
    Stopped(Stop),
    Failed(Fault),
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

struct Prover<'a, L> {
    workspace: &'a mut Workspace,
    step: &'a ProveStep,
    ledger: &'a L,
}

pub(super) async fn run(
    workspace: &mut Workspace,
    step: &ProveStep,
    ledger: &impl Ledger,
) -> Result<Result<Evidence, Stop>> {
    let (dir, places) = (workspace.site.dir.clone(), workspace.worktree_places.clone());
    let mut prover = Prover { workspace, step, ledger };
    let mut evidence = Evidence::default();
    let gathered = prover.gather(&mut evidence).await;
    if workspace.site.dir != dir {
        workspace.move_to(dir, Vec::new());
        workspace.worktree_places = places;
    }
    if evidence.commit.is_some()
        && let Err(fault) = workspace.on_trail(step.tree.as_ref(), Trail::remove_side).await
    {
        workspace.note(&format!("the second checkout is left in place: {fault}"));
    }
    for names in [&mut evidence.changed, &mut evidence.lacking] {
        names.truncate(MAX_NAMED);
        names.iter_mut().for_each(|name| *name = workspace.environment.secrets.mask(name));
    }
    match gathered {
        Ok(()) => Ok(Ok(evidence)),
        Err(Halt::Stopped(stop)) => Ok(Err(stop)),
        Err(Halt::Failed(fault)) => Err(fault),
    }
}

impl<L: Ledger> Prover<'_, L> {
    async fn gather(&mut self, evidence: &mut Evidence) -> Result<(), Halt> {
        let step = self.step;
        let (mut edits, has_tests) = self.edits().await?;
        if step.is_before_work && edits.changed.is_empty() {
            return Ok(());
        }
        if step.is_in_git || step.is_before_work {
            let (upstream, mut found) = (step.upstream.clone(), edits.clone());
            let look = move |trail: &mut Trail| {
                trail.checkpoint(Moment::Now)?;
                let commit = if upstream.is_some() { trail.to_push()? } else { trail.work()? };
                let has_work = found.complete(trail, &commit, upstream.as_ref(), has_tests)?;
                Ok((commit, has_work, found))
            };
            if let Some((commit, has_work, found)) = self.on_trail(look).await? {
                (evidence.commit, evidence.has_work, edits) = (Some(commit), has_work, found);
            }
        }
        evidence.changed = edits.changed.keys().cloned().collect();
        let has_commands = !matches!(&step.subject, Subject::Commands(None));
        let wants_original = !edits.changed.is_empty() && (!step.trusts_tests || step.is_before_work);
        let Some(commit) = evidence.commit.clone().filter(|_| has_commands) else {
            let why = if has_commands {
                "outside git there is no copy of them as they were"
            } else {
                "no command tries them"
            };
            evidence.original = wants_original.then(|| Err(why.to_owned()));
            return Ok(());
        };
        let is_clean = step.wants_clean && step.tree.is_some();
        if is_clean {
            let found = self.in_clean_checkout(&commit).await?;
            let holds = found.holds();
            evidence.clean = Some(found);
            if !holds {
                evidence.lacking = self.on_trail(move |trail| trail.lacking(&commit)).await?.unwrap_or_default();
                return Ok(());
            }
        }
        if wants_original {
            evidence.original = Some(match self.with_originals(commit, edits, is_clean).await {
                Err(Halt::Failed(fault)) if self.workspace.stop.borrow().is_none() => Err(fault.message),
                tried => Ok(tried?),
            });
        }
        if step.is_before_work && evidence.original.iter().flatten().any(Finding::holds) {
            let _ = fs::remove_file(self.workspace.places.unaccepted(&self.workspace.site.routine));
        }
        Ok(())
    }

    fn on_trail<T: Send + 'static, F: FnOnce(&mut Trail) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<Option<T>>> + Send + use<T, F, L> {
        self.workspace.on_trail(self.step.tree.as_ref(), work)
    }

    /// With whether there were tests at the start.
    async fn edits(&mut self) -> Result<(Edits, bool)> {
        if self.step.is_before_work {
            let left = self.workspace.unaccepted()?;
            let own = left.own.files.into_iter().filter(|_| !self.step.trusts_tests);
            let protected =
                left.protected.into_iter().filter(|(path, _)| super::protect::covers(&self.step.protect, path));
            return Ok((
                Edits { rules: left.own.rules, changed: own.chain(protected).collect(), ..Edits::default() },
                false,
            ));
        }
        let (file, dir) = (self.workspace.originals_file(), self.workspace.site.dir.clone());
        blocking(move || {
            let originals: Originals = files::read_json(&file)?.unwrap_or_default();
            let (changed, has_tests) = (originals.changed(&dir)?, originals.has_tests());
            let known = originals.files.into_keys().collect();
            Ok((Edits { rules: originals.rules, changed, added_tests: Vec::new(), known }, has_tests))
        })
        .await
    }

    async fn move_beside(
        &mut self,
        make: fn(&mut Trail, PathBuf, &CommitId) -> Result<Side>,
        commit: &CommitId,
    ) -> Result<()> {
        let site = &self.workspace.site;
        let (folder, commit) = (self.workspace.places.worktree(&site.routine, site.run), commit.clone());
        let side = self.on_trail(move |trail| make(trail, folder.with_added_extension("proof"), &commit)).await?;
        let side = side.ok_or_else(|| Fault::failed("its folder is no longer in git"))?;
        self.workspace.move_to(side.dir, side.writable);
        Ok(())
    }

    async fn in_clean_checkout(&mut self, commit: &CommitId) -> Result<Finding, Halt> {
        self.workspace.note(&format!("proof: a clean checkout of {commit}"));
        self.move_beside(Trail::clean_checkout, commit).await?;
        if let Some(setup) = &self.step.setup {
            match self.workspace.set_up(setup, self.step.timeouts, None).await? {
                WorkEnd::Exited => {}
                WorkEnd::Stopped(stop) => return Err(stop.into()),
                failure => return Ok(Finding::of(false, Proof::Verified, failure.to_string())),
            }
        }
        let commit = commit.clone();
        self.on_trail(move |trail| trail.lend_submodules(&commit)).await?;
        self.attempt("until, in a clean checkout", false).await
    }

    async fn with_originals(&mut self, commit: CommitId, edits: Edits, is_clean: bool) -> Result<Finding, Halt> {
        if !is_clean {
            self.move_beside(Trail::copy, &commit).await?;
        }
        let (dir, added) = (self.workspace.site.dir.clone(), edits.added_tests.clone());
        self.on_trail(move |trail| edits.undo(trail, &dir, is_clean)).await?;
        let found = self.attempt("until, with its own files as they were", true).await?;
        if found.holds() || added.is_empty() {
            return Ok(found);
        }
        // A new test may need a helper as the run has changed it, and a renamed one may clash with its old self.
        added.iter().for_each(|path| drop(fs::remove_file(self.workspace.site.dir.join(path))));
        let alone = self.attempt("until, without the tests that the run added", true).await?;
        Ok(if alone.holds() { alone } else { found })
    }

    async fn attempt(&mut self, label: &str, measures: bool) -> Result<Finding, Halt> {
        match &self.step.subject {
            Subject::Commands(Some(step)) => {
                let step = CheckStep { label: label.to_owned(), ..CheckStep::clone(step) };
                Ok(check::run(self.workspace, &step, self.ledger).await.finding?)
            }
            Subject::Commands(None) => Ok(Finding::new(Verdict::NoAnswer, "it has no command")),
            Subject::Experiment(metric, baseline) => self.experiment(metric, measures.then_some(*baseline)).await,
        }
    }

    async fn experiment(&mut self, metric: &Metric, baseline: Option<metric::Score>) -> Result<Finding, Halt> {
        let no = |summary: String| Ok(Finding::of(false, Proof::Verified, summary));
        if let Some(failure) = self.workspace.guard(metric, self.step.pass).await??.first() {
            return no(one_line(failure.lines().next().unwrap_or_default(), 300));
        }
        let mut samples = Vec::new();
        for _ in (0..metric.repeat).filter(|_| baseline.is_some()) {
            match self.workspace.sample(metric, self.step.pass).await?? {
                Ok(sample) => samples.push(sample),
                Err(why) => return no(format!("{} gave no score: {why}", quoted(&metric.shell))),
            }
        }
        match baseline.zip(experiment::median(&samples)) {
            Some((baseline, score)) if experiment::compare(metric, baseline, score) != metric::Verdict::Kept => {
                no(format!("the score is {score}, which is no gain on {baseline}"))
            }
            _ => Ok(Finding::of(true, Proof::Verified, "the gain holds".to_owned())),
        }
    }
}

impl Edits {
    /// Adds what only git can tell. Returns whether `commit` differs from the start in more than the task list.
    fn complete(
        &mut self,
        trail: &Trail,
        commit: &CommitId,
        upstream: Option<&CommitId>,
        has_tests: bool,
    ) -> Result<Option<bool>> {
        let Some(start) = trail.start() else { return Ok(None) };
        let (own, differences) = (OwnFiles::new(&self.rules), trail.differences(&start, commit)?);
        for (path, _) in differences.iter().filter(|(path, is_new)| *is_new && !path.starts_with("..")) {
            match own.kind(path).filter(|_| !self.known.contains(&*path.to_string_lossy())) {
                Some(Own::Test) => self.added_tests.push(path.clone()),
                // With no tests at the start, the run had to say how its own are run.
                Some(Own::Setting) if has_tests => {
                    self.changed.insert(path.display().to_string(), Original { digest: None, commit: None });
                }
                _ => {}
            }
        }
        // What a merge of the pull request's base has brought is not the run's edit.
        if let Some(upstream) = upstream
            && trail.holds(commit, upstream)?
            && !trail.holds(&start, upstream)?
        {
            let beyond = trail.differences(upstream, commit)?;
            self.changed.retain(|path, _| beyond.iter().any(|(it, _)| it == Path::new(path)));
        }
        let is_paper = |path: &PathBuf| self.rules.papers.iter().any(|paper| path == Path::new(paper));
        Ok(Some(differences.iter().any(|(path, _)| !is_paper(path))))
    }

    /// In the second folder, whose `dir` this is.
    fn undo(&self, trail: &Trail, dir: &Path, is_clean: bool) -> Result<()> {
        let (own, start) = (OwnFiles::new(&self.rules), trail.start());
        for (path, Original { digest, commit }) in &self.changed {
            let file = dir.join(path);
            let read =
                || files::read(&file).ok().filter(|_| !file.is_symlink()).and_then(|it| String::from_utf8(it).ok());
            let part = if let Some(Own::Part(part)) = own.kind(Path::new(path)) {
                read().map(|new| (part, new))
            } else {
                None
            };
            if digest.is_none() {
                let _ = fs::remove_file(&file);
            } else if commit.as_ref().or(start.as_ref()).map(|commit| trail.put_back(commit, path)).transpose()?
                != Some(true)
            {
                // A clean checkout has it fresh from `copy` or `setup`.
                is_clean.then_some(()).ok_or_else(|| Fault::failed(format!("git has no copy of {path} as it was")))?;
            } else if let Some(both) =
                part.zip(read()).and_then(|((part, new), old)| part.graft(&old, &new, &own.words()))
            {
                fs::write(&file, both).map_err(|error| Fault::io("write", &file, &error))?;
            }
        }
        Ok(())
    }
}
