//! The steps of an experiment loop. A verdict is committed before the folder is made to match it.

use super::driver::{Driver, Leave};
use crate::model::fault::{Fault, Result};
use crate::model::metric::{Experiment, Metric, Score, Verdict, change};
use crate::model::story::TimelineEvent;
use crate::model::text::quoted;
use crate::model::worktree::Worktree;
use crate::rules::policy::Plan;
use crate::rules::policy::experiment::{self, ExperimentLog};
use crate::system::git::Candidate;
use crate::system::os::clock;
use crate::work::exec::steps::{Commit, FindCandidate, Guard, Restore, Sample, StartTrials};

impl Driver<'_> {
    async fn tree(&mut self) -> Result<Worktree> {
        self.job.record(|job, db| db.worktree(job.id)).await.ok_or_else(|| Fault::failed("its worktree is gone"))
    }

    /// With the samples so far. The first that gives no score ends it.
    async fn measure(&mut self, metric: &Metric) -> Result<(Vec<Score>, Result<Score, String>), Leave> {
        let mut samples = Vec::new();
        for _ in 0..metric.repeat {
            match self.step(Sample { metric: metric.clone(), pass: self.progress.passes.started }).await?? {
                Ok(sample) => samples.push(sample),
                Err(why) => return Ok((samples, Err(why))),
            }
        }
        let median = experiment::median(&samples).ok_or_else(|| "it gave no score".to_owned());
        Ok((samples, median))
    }

    /// Stores the verdict, and with it the commit that the branch is to be left on.
    async fn report(&mut self, experiment: Experiment, measured: Option<String>) {
        let (pass, score) = (self.progress.passes.started, experiment.score.map(|score| format!(", {score}")));
        self.place.note(&format!("experiment: {}{}", experiment.result, score.unwrap_or_default()));
        self.commit(move |job, db| {
            if let Some(tree) = db.worktree(job.id)?.filter(|_| measured.is_some()) {
                db.save_worktree(&Worktree { measured: measured.clone(), ..tree })?;
            }
            db.tell(job.id, pass, TimelineEvent::Experiment(experiment.clone()), clock::now())
        })
        .await;
    }

    pub async fn take_baseline(&mut self, metric: &Metric) -> Result<(), Leave> {
        let tree = self.tree().await?;
        let start = self.step(StartTrials { tree }).await?;
        let (samples, score) = self.measure(metric).await?;
        let score = score.map_err(|why| {
            Fault::failed(format!("{} gave no baseline: {why}", quoted(&metric.shell)))
                .fix("have it exit with 0, and print one number last")
        })?;
        let measured = Some(start.clone()).filter(|_| self.progress.dialogue.plan != Plan::NotNeeded);
        self.progress.lab = Some(ExperimentLog::new(score, start, self.progress.passes.started));
        let baseline = Experiment::new(String::new(), Verdict::Baseline, "");
        self.report(Experiment { score: Some(score), samples, ..baseline }, measured).await;
        Ok(())
    }

    pub async fn experiment(&mut self, metric: &Metric) -> Result<(), Leave> {
        let Some(lab) = self.progress.lab.clone() else { return Ok(()) };
        let tried = match self.progress.unmeasurable() {
            Some(discarded) => discarded,
            None => self.try_out(metric, lab).await?,
        };
        let pass = self.progress.passes.started;
        self.progress.lab.iter_mut().for_each(|lab| lab.record(pass, &tried));
        let kept = tried.commit.clone();
        self.report(tried, kept).await;
        Ok(())
    }

    async fn try_out(&mut self, metric: &Metric, lab: ExperimentLog) -> Result<Experiment, Leave> {
        let (hypothesis, best, earlier) = (self.progress.hypothesis(), lab.commit.clone(), lab.candidate.clone());
        let tree = self.tree().await?;
        let candidate = match earlier {
            Some(contents) => {
                self.step(Restore { tree: tree.clone(), best, contents: contents.clone() }).await?;
                Candidate::Tree(contents)
            }
            None => self.step(FindCandidate { tree: tree.clone(), best }).await?,
        };
        let contents = match candidate {
            Candidate::Tree(contents) => contents,
            Candidate::Unchanged => return Ok(Experiment::new(hypothesis, Verdict::NoChange, "")),
            Candidate::Nested(name) => {
                let why = format!("{} is a repository of its own, and a commit cannot hold work in it", name.display());
                return Ok(Experiment::new(hypothesis, Verdict::Protected, why));
            }
        };
        self.progress.lab.iter_mut().for_each(|lab| lab.candidate = Some(contents.clone()));
        self.tell(None).await;

        let (samples, score) = match self.measure(metric).await? {
            (samples, Ok(score)) => (samples, score),
            (samples, Err(why)) => {
                return Ok(Experiment { samples, ..Experiment::new(hypothesis, Verdict::Crashed, why) });
            }
        };
        let tried = Experiment {
            score: Some(score),
            samples,
            ..Experiment::new(hypothesis, experiment::compare(metric, lab.best, score), "")
        };
        if tried.result != Verdict::Kept {
            return Ok(tried);
        }
        let failures = self.step(Guard { metric: metric.clone(), pass: self.progress.passes.started }).await??;
        if !failures.is_empty() {
            return Ok(Experiment { result: Verdict::GuardFailed, text: failures.join("\n\n"), ..tried });
        }
        let subject = if tried.hypothesis.is_empty() {
            format!("Experiment {}", self.progress.passes.started)
        } else {
            tried.hypothesis.clone()
        };
        let message = format!("{subject}\n\nScore: {} -> {score} {}", lab.best, change(lab.best, score));
        let commit =
            self.step(Commit { tree, contents, parent: lab.commit, message: message.trim_end().to_owned() }).await?;
        Ok(Experiment { commit: Some(commit), ..tried })
    }

    /// Undoes a change that is not kept, and whatever the measuring left behind.
    pub async fn restore(&mut self) -> Result<(), Leave> {
        let Some(best) = self.progress.lab.as_ref().map(|lab| lab.commit.clone()) else { return Ok(()) };
        let tree = self.tree().await?;
        self.step(Restore { tree, contents: best.clone(), best }).await?;
        self.progress.lab.iter_mut().for_each(|lab| lab.is_restored = true);
        self.progress.checks.protect = None;
        Ok(())
    }
}
