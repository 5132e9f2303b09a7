//! The one function that steers a run. After a pass the order is `protect`, `until`, review, approval, and only then the
//! limits, so that success on the last pass is success.

mod parent;

use std::ops::ControlFlow::{self, Break, Continue};

use self::parent::as_parent;
use super::agenda::Agenda;
use super::ending::complete;
use super::limits::{self, barred, limit};
use super::progress::{Bar, Gate, Guard, Plan, RunProgress};
use super::proof::with_proof;
use super::pull_request::after_push;
use crate::model::check::{Check, Finding, Proof, Verdict};
use crate::model::fan::{Each, Part};
use crate::model::metric::Metric;
use crate::model::pull::PullWork;
use crate::model::routine::{Loop, Routine};
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::story::{Awaited, Request, Ruling};
use crate::model::text::{counted, one_line};

/// So that an item which itself brings the daemon down is not started for ever.
const MAX_TRIES: u32 = 10;

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    /// Find what is due in the checklist.
    Survey,
    Check(Gate, Check),
    /// Get the pull request's branch.
    Fetch,
    /// Go into the worktree, and see whether the spec is there.
    Settle,
    /// Remember protected files as they are now.
    Remember(Guard),
    /// Compare them with that.
    Protect,
    /// Note how the run finds its folder and its check's own files.
    Begin,
    /// Take what its owner has changed or named since for a part of that.
    Accept,
    /// Keep the folder as the last pass left it.
    Checkpoint,
    /// Gather the evidence for a goal that holds, or with `None` for an experiment loop's gain.
    Prove(Option<Gate>),
    Plan,
    /// Measure the folder as it is at the start.
    Baseline(Metric),
    /// Measure what the last pass changed.
    Experiment(Metric),
    /// Make the folder hold the best so far.
    Restore,
    /// Find a fan-out's items.
    List(Each),
    /// Wait for its children, and read what they made.
    Gather,
    Pass,
    Review,
    /// Put the builder's question to the reviewer.
    Answer,
    Wait(Request),
    /// Commit what is left, and push it to the pull request if that is allowed.
    Push,
    End(Box<Ending>),
}

/// `Break` is the answer; `Continue` leaves it to the next rule.
type Rule<T = ()> = ControlFlow<Next, T>;

pub fn next(routine: &Routine, progress: &RunProgress) -> Next {
    let rule = match (&routine.part, &routine.each) {
        (Part::Parent(_), Some(each)) => as_parent(routine, each, progress),
        _ if progress.passes.started == 0 => before_work(routine, progress),
        _ => after_pass(routine, progress),
    };
    match rule {
        Continue(()) => Next::Pass,
        Break(next) if progress.puts_off(&next) => Next::Pass,
        Break(Next::End(ending)) => {
            let ending = match progress.woken.duty.as_ref().filter(|_| ending.outcome.is_success()) {
                Some(PullWork { push: None, .. }) => return Next::Push,
                Some(duty @ PullWork { push: Some(push), .. }) => after_push(*ending, duty, push),
                None => *ending,
            };
            Next::End(Box::new(complete(ending, progress)))
        }
        Break(next) => next,
    }
}

fn end<T>(ending: Ending) -> Rule<T> {
    Break(Next::End(Box::new(ending)))
}

fn wait<T>(awaited: Awaited, text: String) -> Rule<T> {
    Break(Next::Wait(Request { awaited, text }))
}

/// The one pass of a child or of `reduce`, which a restart has cut off. A loop simply goes on.
fn is_to_be_redone(routine: &Routine, progress: &RunProgress) -> bool {
    let was_cut_off = progress.passes.last.as_ref().is_some_and(|last| last.outcome == Outcome::Interrupted);
    routine.each.is_some() && routine.looping.is_none() && was_cut_off && progress.passes.started < MAX_TRIES
}

/// What decides whether there is work at all.
fn gates(routine: &Routine, progress: &RunProgress) -> Rule {
    reached(Gate::Until, routine, progress)?.map_or(Continue(()), end)?;
    // A beat with nothing due needs no budget, so that is looked at first.
    if routine.checklist().is_some() && !matches!(progress.bar, Some(Bar::Broken(_))) {
        progress
            .checklist
            .agenda
            .as_ref()
            .map_or(Break(Next::Survey), |agenda| agenda.nothing_due().map_or(Continue(()), end))?;
    }
    unbarred(progress)?;
    asked(routine, progress)
}

/// The routine's `when`, and those of its tasks.
fn asked(routine: &Routine, progress: &RunProgress) -> Rule {
    match (&routine.when, &progress.checks.when) {
        (Some(check), None) => Break(Next::Check(Gate::When, check.clone())),
        (_, Some(Finding { verdict: Verdict::No(_), summary, .. })) => {
            end(Ending::skipped(Skip::Gate, format!("`when` does not hold: {summary}")))
        }
        (_, Some(finding @ Finding { verdict: Verdict::NoAnswer | Verdict::Broken, .. })) => broken("when", finding),
        _ => Continue(()),
    }?;
    progress.checklist.agenda.iter().try_for_each(task_gates)
}

fn before_work(routine: &Routine, progress: &RunProgress) -> Rule {
    gates(routine, progress)?;
    if progress.woken.duty.as_ref().is_some_and(|duty| duty.fetched.is_none()) {
        return Break(Next::Fetch);
    }
    settled(routine, progress)?;
    accepted(progress)?;
    // With a spec still to be written, nobody knows yet what the goal stands for.
    let unless_done = || match progress.dialogue.plan == Plan::NotNeeded && !is_asked_for(routine, progress) {
        true => reached(Gate::Goal, routine, progress)?.map_or_else(|| tried(routine, progress), end),
        false => Continue(()),
    };
    // A baseline comes first, or it would take in what the check leaves behind.
    if routine.metric().is_none() {
        unless_done()?;
    }
    if let Some(looping) = &routine.looping {
        remembered(looping, progress, Guard::Patterns)?;
        planned(looping, progress)?;
        remembered(looping, progress, Guard::Specs)?;
        measured(routine, progress)?.map_or_else(unless_done, end)?;
    }
    sounded(routine, progress)?;
    begun(routine, progress)
}

/// Tests that pass before any work do not answer a reviewer's feedback, an issue or a ticket.
fn is_asked_for(routine: &Routine, progress: &RunProgress) -> bool {
    let is_about_item = |leaf: &Check| leaf.command().is_some_and(|it| it.contains("LOOPD_ITEM"));
    let is_ticket = routine.each.as_ref().is_some_and(|each| each.once)
        && !routine.goals().flat_map(Check::leaves).any(is_about_item);
    is_ticket
        || progress.woken.duty.is_some()
        || progress.woken.events.iter().any(|event| event.detail.issue().is_some())
}

/// A proof compares the commands with how they did at the start, in the folder that the work is done in.
fn sounded(routine: &Routine, progress: &RunProgress) -> Rule {
    let checks = &progress.checks;
    let is_known =
        checks.trial.is_some() || checks.goal.is_some() || (checks.until.is_some() && routine.worktree.is_none());
    let commands =
        routine.goals().next().and_then(Check::early_parts).filter(|_| !is_known && routine.own_rules().is_some());
    commands.map_or(Continue(()), |commands| Break(Next::Check(Gate::Trial, commands)))
}

fn begun(routine: &Routine, progress: &RunProgress) -> Rule {
    if routine.keeps_a_trail() && progress.grounds.outset.is_none() { Break(Next::Begin) } else { Continue(()) }
}

fn checkpointed(routine: &Routine, progress: &RunProgress) -> Rule {
    settled(routine, progress)?;
    if progress.lacks_checkpoint(routine) { Break(Next::Checkpoint) } else { accepted(progress) }
}

fn accepted(progress: &RunProgress) -> Rule {
    if progress.steering.to_accept.is_some() { Break(Next::Accept) } else { Continue(()) }
}

/// A break in one pass must not be built on all night, with the tests behind a task list.
fn checked_along(routine: &Routine, gate: Gate, progress: &RunProgress) -> Rule {
    let is_wanted = routine.looping.as_ref().is_some_and(|it| it.proof.check_each_pass && it.metric.is_none());
    let is_untried = progress
        .finding(gate)
        .is_some_and(|it| !it.holds() && it.answers.is_empty() && it.verdict != Verdict::NoAnswer);
    let is_due = is_wanted && is_untried && progress.grounds.has_news && progress.checks.along.is_none();
    let commands = routine.goals().next().and_then(Check::late_commands).filter(|_| is_due);
    commands.map_or(Continue(()), |commands| Break(Next::Check(Gate::Along, commands)))
}

/// An experiment loop's success, once its best commit has been put to the proof.
fn proved_gain(progress: &RunProgress, success: Option<Ending>) -> Rule<Option<Ending>> {
    let Some(success) = success else { return Continue(None) };
    progress.grounds.of_best.as_ref().map_or(Break(Next::Prove(None)), |it| Continue(Some(with_proof(success, it))))
}

/// A command that cannot run must not be found out only when the night's work is done.
fn tried(routine: &Routine, progress: &RunProgress) -> Rule {
    let commands = routine.goals().next().filter(|_| routine.looping.is_some()).and_then(Check::late_commands);
    match (commands, &progress.checks.trial) {
        (Some(commands), None) => Break(Next::Check(Gate::Trial, commands)),
        (_, Some(finding @ Finding { verdict: Verdict::Broken, .. })) => broken("until", finding),
        _ => Continue(()),
    }
}

/// Gives the last pass of an experiment loop its verdict, and returns the ending that the target makes.
fn measured(routine: &Routine, progress: &RunProgress) -> Rule<Option<Ending>> {
    let Some(metric) = routine.metric() else { return Continue(None) };
    let Some(lab) = &progress.lab else { return Break(Next::Baseline(metric.clone())) };
    if lab.judged < progress.passes.started {
        // One that was being measured has passed this, and the metric may since have written anything.
        if lab.candidate.is_none() {
            is_intact(progress)?;
        }
        return Break(Next::Experiment(metric.clone()));
    }
    if lab.is_restored { Continue(lab.at_target(metric, progress.passes.started)) } else { Break(Next::Restore) }
}

fn unbarred(progress: &RunProgress) -> Rule {
    progress.bar.as_ref().map_or(Continue(()), |bar| end(barred(bar, progress)))
}

fn task_gates(agenda: &Agenda) -> Rule {
    match agenda.next_gate() {
        Some((index, check)) => Break(Next::Check(Gate::Task(index), check.clone())),
        None => agenda.all_gated().map_or(Continue(()), end),
    }
}

fn settled(routine: &Routine, progress: &RunProgress) -> Rule {
    let plans = routine.looping.as_ref().is_some_and(|looping| looping.plan.is_some());
    if !progress.is_settled && (routine.worktree.is_some() || plans) { Break(Next::Settle) } else { Continue(()) }
}

fn remembered(looping: &Loop, progress: &RunProgress, guard: Guard) -> Rule {
    if looping.guards_files() && progress.checks.guard < guard { Break(Next::Remember(guard)) } else { Continue(()) }
}

fn planned(looping: &Loop, progress: &RunProgress) -> Rule {
    let Some(planner) = &looping.plan else { return Continue(()) };
    match (&progress.dialogue.plan, &progress.dialogue.question) {
        (Plan::Drafting { .. }, Some(question)) => wait(Awaited::Reply, question.in_context()),
        (Plan::Drafting { failures, why }, None) if *failures >= limits::FAILURES || progress.needs_owner() => {
            end(Ending::new(Outcome::Failed, format!("the planner wrote no {}: {why}", planner.spec)))
        }
        (Plan::Drafting { .. }, None) => limits::out_of_time(looping, progress).map_or(Break(Next::Plan), end),
        (Plan::Drafted(file), _) if planner.approve => wait(Awaited::Approval, format!("The spec is written: {file}")),
        (Plan::NotNeeded | Plan::Drafted(_) | Plan::Approved, _) => Continue(()),
    }
}

fn after_pass(routine: &Routine, progress: &RunProgress) -> Rule {
    checkpointed(routine, progress)?;
    // For a run that has been given a revision with other guards.
    if let Some(looping) = routine.looping.as_ref().filter(|_| progress.checks.guard < Guard::Specs) {
        remembered(looping, progress, Guard::Patterns)?;
        remembered(looping, progress, Guard::Specs)?;
    }
    let at_target = measured(routine, progress)?;
    if progress.passes.owes_pass || is_to_be_redone(routine, progress) {
        return unbarred(progress);
    }
    // In the middle of a bisect or a rebase the folder is not the work. An experiment's has been restored by now.
    let is_intact = is_intact(progress)? && (progress.grounds.half_done.is_none() || progress.lab.is_some());
    // A loop with no goal of its own works toward the routine's.
    let gate = if routine.loop_goal().is_some() { Gate::Goal } else { Gate::Until };
    let goal = routine.goals().next();
    // No judge is paid to look at work that its own agent calls unfinished.
    // And tests that passed at the start say nothing of work that was cut off, or whose agent has failed or asks.
    let has_finished = progress.passes.last.as_ref().is_some_and(|last| last.outcome.is_success())
        && progress.dialogue.question.is_none();
    let may_try = is_intact
        && (has_finished || !is_asked_for(routine, progress))
        && (progress.dialogue.question.is_none() || goal.is_some_and(Check::is_free));
    let found = match at_target.filter(|_| is_intact) {
        None if may_try => reached(gate, routine, progress)?,
        at_target => proved_gain(progress, at_target)?,
    };
    if found.is_none() && may_try {
        checked_along(routine, gate, progress)?;
    }
    let at_limit = || {
        progress
            .lab
            .as_ref()?
            .at_limit(&limit(routine, progress)?)
            .filter(|_| is_intact && progress.dialogue.question.is_none())
    };
    let found = if found.is_some() { found } else { proved_gain(progress, at_limit())? };
    let went_well = progress.passes.last.as_ref().is_some_and(|last| last.outcome.is_success())
        && !progress.passes.reply.is_empty();
    let confirms = routine.looping.as_ref().filter(|looping| looping.review.is_some() || looping.approve);

    let ending = match (found, confirms) {
        (Some(success), Some(looping)) if success.outcome.is_success() => {
            match confirmed(looping, progress, Some(success))? {
                None if progress.dialogue.question.is_some() => answered(routine, progress)?,
                ending => ending,
            }
        }
        (Some(ending), _) => Some(ending),
        (None, _) if progress.dialogue.question.is_some() => answered(routine, progress)?,
        (None, Some(looping)) if goal.is_none() && looping.metric.is_none() && is_intact && went_well => {
            confirmed(looping, progress, None)?
        }
        (None, Some(looping)) if looping.is_supervised() && went_well && limit(routine, progress).is_none() => {
            reviewed(progress)?.err()
        }
        (None, _) => None,
    };
    let Some(ending) = ending.or_else(|| limit(routine, progress)) else {
        // Its first pass was stopped, and what called for it may be over.
        return if progress.passes.last.is_none() { asked(routine, progress) } else { Continue(()) };
    };
    // The routine's own goal can crown a run, and cannot overrule its guards.
    if gate == Gate::Goal && is_intact && !ending.is_doubted && (ending.outcome.is_success() || confirms.is_none()) {
        reached(Gate::Until, routine, progress)?.map_or(Continue(()), end)?;
    }
    end(ending)
}

fn is_intact(progress: &RunProgress) -> Rule<bool> {
    match &progress.checks.protect {
        _ if progress.checks.guard == Guard::Nothing => Continue(true),
        None => Break(Next::Protect),
        Some(finding @ Finding { verdict: Verdict::Broken, .. }) => broken("protect", finding),
        Some(finding) => Continue(matches!(finding.verdict, Verdict::Yes(_))),
    }
}

/// Whether the reviewer says yes. The error is the end of a run that it finds impossible.
fn reviewed(progress: &RunProgress) -> Rule<Result<bool, Ending>> {
    let Some(review) = &progress.dialogue.review else { return Break(Next::Review) };
    Continue(match review.verdict {
        Some(Ruling::Impossible) => Err(Ending::new(Outcome::Exhausted, review.headline())),
        verdict => Ok(verdict == Some(Ruling::Yes)),
    })
}

/// Takes work that the checks accept past the reviewer and the owner.
fn confirmed(looping: &Loop, progress: &RunProgress, checked: Option<Ending>) -> Rule<Option<Ending>> {
    let mut ending = checked.unwrap_or_else(|| {
        Ending::new(
            Outcome::Reviewed,
            format!("it is done after {}", counted(progress.passes.started, "pass", "passes")),
        )
    });
    if looping.review.is_some() {
        match reviewed(progress)? {
            Ok(true) => {
                ending.reason.extend(progress.dialogue.review.iter().map(|review| format!("; {}", review.headline())))
            }
            refused => return Continue(refused.err()),
        }
        if ending.outcome == Outcome::Claimed && !ending.is_doubted {
            ending.outcome = Outcome::Reviewed;
        }
    }
    match (looping.approve, progress.dialogue.is_approved) {
        (true, false) => {
            let said = one_line(&super::tags::without_tags(&progress.passes.reply), 1000);
            wait(Awaited::Approval, format!("{}\n\n{said}", ending.reason).trim_end().to_owned())
        }
        (true, true) => {
            Continue(Some(Ending { reason: format!("{}; its owner approved it", ending.reason), ..ending }))
        }
        (false, _) => Continue(Some(ending)),
    }
}

/// A person's answer always buys another pass. The reviewer's does not, so it is asked only while the limits allow one.
fn answered(routine: &Routine, progress: &RunProgress) -> Rule<Option<Ending>> {
    let answers = routine.looping.as_ref().and_then(|it| it.review.as_ref()).is_some_and(|reviewer| reviewer.answers);
    match &progress.dialogue.question {
        Some(question) if !answers || question.is_passed_on => wait(Awaited::Reply, question.in_context()),
        _ => limit(routine, progress).map_or(Break(Next::Answer), |ending| Continue(Some(ending))),
    }
}

/// The ending that a goal gives when it holds, or never can. A goal that times out is a "no": a hang may be what the work is to fix.
fn reached(gate: Gate, routine: &Routine, progress: &RunProgress) -> Rule<Option<Ending>> {
    let (check, finding) = (routine.goal(gate == Gate::Goal), progress.finding(gate));
    let Some(check) =
        check.filter(|check| progress.passes.last.is_some() || progress.fan.items.is_some() || check.can_go_first())
    else {
        return Continue(None);
    };
    let Some(finding) = finding else { return Break(Next::Check(gate, check)) };
    let ending = match finding.verdict {
        Verdict::Yes(proof) if finding.judged.is_none() && needs_proof(routine, progress, &check, proof) => {
            return Break(Next::Prove(Some(gate)));
        }
        Verdict::Broken => return broken("until", finding),
        Verdict::No(_) if finding.is_impossible => {
            return Continue(Some(Ending::new(Outcome::Exhausted, &finding.summary)));
        }
        Verdict::No(_) | Verdict::NoAnswer => return Continue(None),
        Verdict::Yes(_) if progress.is_before_work() => {
            Ending::skipped(Skip::Done, format!("`until` already holds: {}", finding.summary))
        }
        Verdict::Yes(proof) => Ending::new(
            match proof {
                Proof::Verified => Outcome::Verified,
                Proof::Reviewed => Outcome::Reviewed,
                Proof::Claimed => Outcome::Claimed,
            },
            match progress.fan.items {
                Some(_) => format!("`until` holds: {}", finding.summary),
                None => {
                    format!(
                        "`until` holds after {}: {}",
                        counted(progress.passes.started, "pass", "passes"),
                        finding.summary
                    )
                }
            },
        ),
    };
    Continue(Some(with_proof(Ending { finishes_routine: gate == Gate::Until, ..ending }, finding)))
}

fn needs_proof(routine: &Routine, progress: &RunProgress, goal: &Check, proof: Proof) -> bool {
    if progress.is_before_work() {
        // It may hold by what an earlier run did to the same folder.
        let is_guarded = routine.own_rules().is_some() || routine.guarding_loop().is_some_and(Loop::guards_files);
        return is_guarded && routine.worktree.is_none() && routine.may_write();
    }
    proof == Proof::Verified && goal.commands().is_some() && routine.own_rules().is_some()
}

fn broken<T>(key: &str, finding: &Finding) -> Rule<T> {
    end(Ending::new(Outcome::Failed, format!("`{key}` could not be evaluated: {}", finding.summary)))
}
