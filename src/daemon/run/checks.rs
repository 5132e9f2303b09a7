//! The steps that look before and after a pass.

use std::sync::Arc;

use super::agents::{self, Setback};
use super::executor::Charge;
use super::session::{Leave, Session};
use super::{Job, worktree};
use crate::model::check::{Check, Digests, Finding, Verdict};
use crate::model::step::{CheckReport, CheckStep, Role};
use crate::model::story::TimelineEvent;
use crate::model::text::quoted;
use crate::rules::checklist::Checklist;
use crate::rules::policy::{Bar, Gate, Guard};
use crate::system::os::clock;
use crate::system::store::Db;
use crate::work::exec::steps::{self, CheckProtected, ExcuseAdditions, RememberMatches, RememberSpecs};

pub(super) async fn survey(run: &mut Session) -> Result<(), Leave> {
    let checklist = run.job.routine.checklist().map(|file| run.executor.here()?.read_checklist(file));
    let agenda = match checklist.unwrap_or_else(|| Ok(Checklist::default())).map(Arc::new) {
        Ok(checklist) => {
            let survey = move |job: &Job, db: Db<'_>| {
                db.open_run(job.id)?.map(|run| job.ops(db, &run).agenda(&checklist, &run)).transpose()
            };
            run.job.record(survey).await?.ok_or_else(|| "its row has left the database".to_owned())
        }
        Err(fault) => Err(fault.to_string()),
    };
    match agenda {
        Ok(agenda) => run.progress.checklist.agenda = Some(agenda),
        Err(why) => run.progress.bar = Some(Bar::Broken(why)),
    }
    Ok(())
}

pub(super) fn step(run: &Session, label: String, check: Check) -> CheckStep {
    let (routine, passes) = (&run.job.routine, &run.progress.passes);
    let (reply, agent, timeouts) = (passes.reply.clone(), routine.wants(None), routine.timeouts);
    let (words, blocked) = (run.progress.steering.words.clone(), run.progress.obstacles.said.clone());
    let (pass, baseline) = (passes.started, Digests::new());
    CheckStep { pass, label, check, baseline, reply, agent, timeouts, tree: None, words, blocked }
}

pub(super) async fn check(run: &mut Session, gate: Gate, check: Check) -> Result<(), Leave> {
    let (job, pass) = (run.job.clone(), run.progress.passes.started);
    let mut baseline = Digests::new();
    if check.watches_change() {
        let (scope, all) = (run.progress.scope(gate), job.record(|job, db| db.baseline(&job.routine.name)).await?);
        baseline
            .extend(all.into_iter().filter_map(|(key, digest)| Some((key.strip_prefix(&scope)?.to_owned(), digest))));
    }
    let label = match (gate, run.progress.task_of(gate)) {
        (_, Some(task)) => format!("when, of \"{task}\""),
        (Gate::When, _) => "when".to_owned(),
        (Gate::Trial, _) => "until, on trial".to_owned(),
        (Gate::Along, _) => "until, so far".to_owned(),
        _ => "until".to_owned(),
    };
    let (mut judges, mut own_agent) = (Vec::new(), job.routine.wants(None));
    for judge in check.judges() {
        let Ok(lined_up) = agents::line_up(run, judge).await else { continue };
        // With no room in the budget its free parts are still tried, and the judge is not asked.
        let (agent, _) = agents::admit(run, &lined_up).await?;
        if judge.is_none() {
            own_agent = agent.wanted.clone();
        }
        judges.push((lined_up, agent));
    }
    let metering = judges.first().map(|(_, agent)| agent.chosen.metering.clone());
    let charge =
        (!check.is_free()).then(|| Charge { pass, role: Role::Judge, label: check.to_string(), may_spend: true });
    // An experiment's folder is reset after each check.
    let may_write = check.leaves().iter().any(|leaf| matches!(leaf, Check::Shell { .. } | Check::Changed { .. }));
    let tree = if may_write && job.routine.metric().is_none() { worktree::current(run).await? } else { None };
    let step = CheckStep { baseline, tree, agent: own_agent, ..step(run, label, check) };
    let CheckReport { finding, unbooked, trouble, denied } = run.perform(steps::Check { step }, charge).await?;
    run.progress.record_denial(denied.as_ref());

    if run.progress.checks.protect.as_ref().is_some_and(|it| matches!(it.verdict, Verdict::Yes(_))) {
        run.step(ExcuseAdditions {}).await?;
    }
    let setback = trouble.as_ref().and_then(|(account, trouble)| {
        let (lined_up, agent) = judges.iter().find(|(_, agent)| agent.chosen.account == *account)?;
        Setback::of(run, lined_up, agent, trouble)
    });
    let found = finding.clone().ok().filter(|_| setback.is_none());
    let headline = found.as_ref().map(Finding::headline).filter(|_| matches!(gate, Gate::Until | Gate::Goal));
    let along = found.as_ref().filter(|_| gate == Gate::Along);
    let along = along.map(|it| TimelineEvent::Check { holds: it.holds(), text: it.summary.clone() });
    if let Some(finding) = found {
        run.progress.provider.trouble = trouble.map(|(_, trouble)| trouble.kind).or(run.progress.provider.trouble);
        run.progress.record_check(gate, finding);
    }
    // Only a gate that has cost nothing can be tried again in place of being recorded.
    if pass > 0 || metering.is_some() {
        let setback = setback.clone();
        run.commit(move |job, db| {
            job.book(db, pass, &unbooked)?;
            job.warn_of_denial(db, denied.as_ref())?;
            db.recall_scout(job.id)?;
            setback.iter().try_for_each(|setback| setback.record(job, db))?;
            metering.iter().try_for_each(|metering| db.note_metering(job.id, metering))?;
            along.iter().try_for_each(|along| db.tell(job.id, pass, along.clone(), clock::now()))?;
            headline.iter().try_for_each(|found| db.note_check(job.id, pass, found))
        })
        .await?;
    }
    finding?;
    setback.map_or(Ok(()), Setback::go_on)
}

pub(super) async fn remember(run: &mut Session, guard: Guard) -> Result<(), Leave> {
    let routine = Arc::clone(&run.job.routine);
    let Some(looping) = routine.guarding_loop() else { return Ok(()) };
    if guard == Guard::Specs {
        run.step(RememberSpecs { specs: looping.specs() }).await?;
    } else {
        for pattern in run.step(RememberMatches { patterns: looping.protect.clone() }).await? {
            run.note(&format!("protect: no file matches {}, so none may be added", quoted(&pattern)));
        }
    }
    run.progress.checks.guard = guard;
    run.tell(None).await?;
    Ok(())
}

pub(super) async fn protect(run: &mut Session) -> Result<(), Leave> {
    let finding = run.step(CheckProtected {}).await?;
    let differs =
        matches!(finding.verdict, Verdict::No(_)).then(|| TimelineEvent::Protect { text: finding.summary.clone() });
    run.progress.record_protect(finding);
    if differs.is_some() {
        run.tell(differs).await?;
    }
    Ok(())
}
