//! The steps of an experiment loop. A verdict is committed before the folder is made to match it.

use super::session::{Leave, Session};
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

async fn tree(run: &mut Session) -> Result<Worktree> {
    run.job.record(|job, db| db.worktree(job.id)).await?.ok_or_else(|| Fault::failed("its worktree is gone"))
}

/// With the samples so far. The first that gives no score ends it.
async fn measure(run: &mut Session, metric: &Metric) -> Result<(Vec<Score>, Result<Score, String>), Leave> {
    let mut samples = Vec::new();
    for _ in 0..metric.repeat {
        match run.step(Sample { metric: metric.clone(), pass: run.progress.passes.started }).await?? {
            Ok(sample) => samples.push(sample),
            Err(why) => return Ok((samples, Err(why))),
        }
    }
    let median = experiment::median(&samples).ok_or_else(|| "it gave no score".to_owned());
    Ok((samples, median))
}

/// Stores the verdict, and with it the commit that the branch is to be left on.
async fn report(run: &mut Session, experiment: Experiment, measured: Option<String>) -> Result<()> {
    let (pass, score) = (run.progress.passes.started, experiment.score.map(|score| format!(", {score}")));
    run.note(&format!("experiment: {}{}", experiment.result, score.unwrap_or_default()));
    run.commit(move |job, db| {
        if let Some(tree) = db.worktree(job.id)?.filter(|_| measured.is_some()) {
            db.save_worktree(&Worktree { measured: measured.clone(), ..tree })?;
        }
        db.tell(job.id, pass, TimelineEvent::Experiment(experiment.clone()), clock::now())
    })
    .await
}

pub(super) async fn take_baseline(run: &mut Session, metric: &Metric) -> Result<(), Leave> {
    let tree = tree(run).await?;
    let start = run.step(StartTrials { tree }).await?;
    let (samples, score) = measure(run, metric).await?;
    let score = score.map_err(|why| {
        Fault::failed(format!("{} gave no baseline: {why}", quoted(&metric.shell)))
            .fix("have it exit with 0, and print one number last")
    })?;
    let measured = Some(start.clone()).filter(|_| run.progress.dialogue.plan != Plan::NotNeeded);
    run.progress.lab = Some(ExperimentLog::new(score, start, run.progress.passes.started));
    let baseline = Experiment::new(String::new(), Verdict::Baseline, "");
    report(run, Experiment { score: Some(score), samples, ..baseline }, measured).await?;
    Ok(())
}

pub(super) async fn experiment(run: &mut Session, metric: &Metric) -> Result<(), Leave> {
    let Some(lab) = run.progress.lab.clone() else { return Ok(()) };
    let tried = match run.progress.unmeasurable() {
        Some(discarded) => discarded,
        None => try_out(run, metric, lab).await?,
    };
    let pass = run.progress.passes.started;
    run.progress.lab.iter_mut().for_each(|lab| lab.record(pass, &tried));
    let kept = tried.commit.clone();
    report(run, tried, kept).await?;
    Ok(())
}

async fn try_out(run: &mut Session, metric: &Metric, lab: ExperimentLog) -> Result<Experiment, Leave> {
    let (hypothesis, best, earlier) = (run.progress.hypothesis(), lab.commit.clone(), lab.candidate.clone());
    let tree = tree(run).await?;
    let candidate = match earlier {
        Some(contents) => {
            run.step(Restore { tree: tree.clone(), best, contents: contents.clone() }).await?;
            Candidate::Tree(contents)
        }
        None => run.step(FindCandidate { tree: tree.clone(), best }).await?,
    };
    let contents = match candidate {
        Candidate::Tree(contents) => contents,
        Candidate::Unchanged => return Ok(Experiment::new(hypothesis, Verdict::NoChange, "")),
        Candidate::Nested(name) => {
            let why = format!("{} is a repository of its own, and a commit cannot hold work in it", name.display());
            return Ok(Experiment::new(hypothesis, Verdict::Protected, why));
        }
    };
    run.progress.lab.iter_mut().for_each(|lab| lab.candidate = Some(contents.clone()));
    run.tell(None).await?;

    let (samples, score) = match measure(run, metric).await? {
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
    let failures = run.step(Guard { metric: metric.clone(), pass: run.progress.passes.started }).await??;
    if !failures.is_empty() {
        return Ok(Experiment { result: Verdict::GuardFailed, text: failures.join("\n\n"), ..tried });
    }
    let subject = if tried.hypothesis.is_empty() {
        format!("Experiment {}", run.progress.passes.started)
    } else {
        tried.hypothesis.clone()
    };
    let message = format!("{subject}\n\nScore: {} -> {score} {}", lab.best, change(lab.best, score));
    let commit =
        run.step(Commit { tree, contents, parent: lab.commit, message: message.trim_end().to_owned() }).await?;
    Ok(Experiment { commit: Some(commit), ..tried })
}

/// Undoes a change that is not kept, and whatever the measuring left behind.
pub(super) async fn restore(run: &mut Session) -> Result<(), Leave> {
    let Some(best) = run.progress.lab.as_ref().map(|lab| lab.commit.clone()) else { return Ok(()) };
    let tree = tree(run).await?;
    run.step(Restore { tree, contents: best.clone(), best }).await?;
    run.progress.lab.iter_mut().for_each(|lab| lab.is_restored = true);
    run.progress.checks.protect = None;
    Ok(())
}
