//! The steps that make `verified` a proof: the outset, a checkpoint after each pass, and the last tries.

use std::sync::Arc;

use super::session::{Leave, Session};
use super::{checks, worktree};
use crate::model::proof::{CommitId, Parting, ProveStep, Subject};
use crate::model::run::{Ending, Outcome};
use crate::rules::policy::Gate;
use crate::work::exec::steps::{Begin, PassOn, Prove, TakeCheckpoint};

pub(super) async fn begin(run: &mut Session) -> Result<(), Leave> {
    let (tree, routine) = (worktree::current(run).await?, &run.job.routine);
    let outset = run.step(Begin { tree, rules: routine.own_rules(), writes: routine.may_write() }).await?;
    outset.remarks.iter().for_each(|remark| run.note(remark));
    run.progress.grounds.outset = Some(outset);
    Ok(())
}

pub(super) async fn checkpoint(run: &mut Session) -> Result<(), Leave> {
    let (tree, pass) = (worktree::current(run).await?, run.progress.passes.started);
    let parting = run.progress.grounds.parting.unwrap_or(Parting::CutOff);
    let taken = match run.step(TakeCheckpoint { tree, pass, parting }).await {
        // The work is still in the folder, which is not removed unless git can take it.
        Err(Leave::Failed(fault)) if run.stop().is_none() => {
            run.note(&format!("pass {pass} has no checkpoint: {fault}"));
            None
        }
        taken => taken?,
    };
    let commit = taken.as_ref().map(|it| it.commit.clone());
    run.progress.record_checkpoint(&run.job.routine, taken);
    Ok(run.commit(move |job, db| commit.iter().try_for_each(|commit| db.note_checkpoint(job.id, pass, commit))).await?)
}

/// `None` is an experiment loop's gain.
pub(super) async fn prove(run: &mut Session, gate: Option<Gate>) -> Result<(), Leave> {
    let (routine, tree) = (Arc::clone(&run.job.routine), worktree::current(run).await?);
    let (progress, rules) = (&run.progress, routine.proof_rules());
    let subject = match (gate, routine.metric().zip(progress.lab.as_ref())) {
        (None, Some((metric, lab))) => Subject::Experiment(metric.clone(), lab.baseline),
        _ => {
            let held = gate.and_then(|gate| routine.goal(gate == Gate::Goal).zip(progress.finding(gate)));
            let commands = held.and_then(|(goal, finding)| goal.decided_by(&finding.answers));
            Subject::Commands(commands.map(|commands| Box::new(checks::step(run, String::new(), commands))))
        }
    };
    let step = ProveStep {
        pass: progress.passes.started,
        is_before_work: progress.passes.started == 0 && progress.fan.items.is_none(),
        is_in_git: progress.grounds.is_in_git(&routine) && (tree.is_some() || routine.worktree.is_none()),
        setup: routine.worktree.as_ref().and_then(|it| it.setup.clone()),
        timeouts: routine.timeouts,
        wants_clean: rules.clean_proof && routine.metric().is_none_or(|it| it.guard.is_some() || gate.is_some()),
        trusts_tests: rules.trust_tests,
        protect: routine.guarding_loop().map(|it| it.protect.clone()).unwrap_or_default(),
        upstream: progress.woken.duty.as_ref().and_then(|duty| Some(CommitId(duty.fetched.as_ref()?.base.clone()))),
        subject,
        tree,
    };
    let pass = step.pass;
    let evidence = run.step(Prove { step }).await??;
    run.progress.record_evidence(&routine, gate, &evidence);
    let refusal = gate.and_then(|gate| run.progress.finding(gate)).filter(|it| !it.holds()).map(|it| it.headline());
    refusal.iter().for_each(|refusal| run.note(&format!("proof: {refusal}")));
    if pass > 0 {
        run.commit(move |job, db| refusal.iter().try_for_each(|found| db.note_check(job.id, pass, found))).await?;
    }
    Ok(())
}

/// For a driver that leaves off. What fails here is tried again if the run goes on.
pub(super) async fn keep_last_pass(run: &mut Session) {
    let routine = &run.job.routine;
    if run.progress.lacks_checkpoint(routine) && (run.progress.is_settled || routine.worktree.is_none()) {
        let _ = checkpoint(run).await;
    }
}

/// For a run that is ending, however it does. Nothing here can change that.
pub(super) async fn wind_up(run: &mut Session, ending: &Ending) {
    let routine = Arc::clone(&run.job.routine);
    keep_last_pass(run).await;
    let has_worked = run.progress.passes.started > 0 || run.progress.fan.items.is_some();
    if has_worked && routine.worktree.is_none() && run.progress.grounds.outset.is_some() && routine.may_write() {
        let accepts = ending.outcome == Outcome::Verified || routine.proof_rules().trust_tests;
        if let Err(Leave::Failed(fault)) = run.step(PassOn { accepts }).await {
            run.note(&format!("the next run will take the check's own files as they are: {fault}"));
        }
    }
}
