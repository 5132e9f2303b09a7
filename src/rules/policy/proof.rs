//! What a goal that holds is worth, given the evidence. `docs/loops.md` has the rules as a table.

use serde::{Deserialize, Serialize};

use super::limits::limit;
use super::progress::{Gate, RunProgress};
use crate::model::check::{Check, Finding, Proof, Verdict};
use crate::model::proof::{Answers, Checkpoint, Evidence, Judged, Operation, Outset, Parting, ProofRecord, TestCount};
use crate::model::routine::Routine;
use crate::model::run::{Ending, Outcome};
use crate::model::step::{WorkEnd, WorkReport};
use crate::model::text::{counted, some_of};

/// What a run keeps toward its proof.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grounds {
    pub outset: Option<Outset>,
    /// How the goal's commands ended before any work.
    pub at_start: Answers,
    /// The last pass that has its checkpoint, and how the latest pass ended.
    pub checkpointed: u32,
    pub parting: Option<Parting>,
    /// What that checkpoint found.
    pub half_done: Option<Operation>,
    pub put_right: Vec<String>,
    /// Whether the latest pass changed anything, and whether any has changed more than the task list.
    pub has_news: bool,
    pub has_work: Option<bool>,
    pub has_gone_well: bool,
    /// That its goal holds only with its changes to the check's own files.
    pub was_told: bool,
    /// Of an experiment loop's best commit.
    pub of_best: Option<Finding>,
}

impl Grounds {
    pub(super) fn record_pass(&mut self, routine: &Routine, report: &WorkReport, outcome: Outcome) {
        self.parting = Some(if report.end == WorkEnd::Exited { Parting::Finished } else { Parting::CutOff });
        self.has_news = report.changes.as_ref().is_none_or(|it| !it.is_nothing());
        self.has_gone_well |= outcome.is_success();
        let (papers, changes) = (routine.papers(), report.changes.as_ref());
        // Of a pass that was not measured nothing is known, so it gets the benefit of the doubt.
        let is_work =
            changes.is_none_or(|it| it.files > it.paths.iter().filter(|path| papers.contains(path)).count() as u64);
        self.has_work = Some(self.has_work.unwrap_or(false) || is_work);
        self.of_best = None;
    }

    pub(super) fn lacks_checkpoint(&self, routine: &Routine, passes: u32) -> bool {
        self.checkpointed < passes && self.is_in_git(routine)
    }

    /// A run that an earlier release began has no outset.
    pub fn is_in_git(&self, routine: &Routine) -> bool {
        self.outset.as_ref().map_or(routine.worktree.is_some(), |it| it.is_in_git)
    }
}

impl RunProgress {
    pub fn lacks_checkpoint(&self, routine: &Routine) -> bool {
        self.grounds.lacks_checkpoint(routine, self.passes.started)
    }

    pub fn record_checkpoint(&mut self, routine: &Routine, checkpoint: Option<Checkpoint>) {
        let grounds = &mut self.grounds;
        (grounds.half_done, grounds.put_right) = checkpoint.map(|it| (it.half_done, it.remarks)).unwrap_or_default();
        grounds.checkpointed = self.passes.started;
        // A worktree's are told when it is retired.
        if let Some(outset) = grounds.outset.as_mut().filter(|it| routine.worktree.is_none() && it.remarks.len() < 4) {
            outset.remarks.extend(grounds.put_right.iter().cloned());
        }
    }

    pub(super) fn is_before_work(&self) -> bool {
        self.passes.started == 0 && self.fan.items.is_none()
    }

    /// Makes the finding of a goal that held a "no", a claim or a proof. `None` is an experiment loop's gain.
    pub fn record_evidence(&mut self, routine: &Routine, gate: Option<Gate>, evidence: &Evidence) {
        let held = match gate {
            Some(gate) => self.finding(gate).cloned(),
            None => Some(Finding::of(true, Proof::Verified, String::new())),
        };
        let Some(held) = held else { return };
        let weighed = self.weigh(routine, gate, held, evidence);
        self.grounds.was_told |= !weighed.holds() && evidence.original.is_some() && !self.is_before_work();
        if !weighed.holds() {
            self.add_to_summary(&weighed.summary);
        }
        *match gate {
            Some(Gate::Until) => &mut self.checks.until,
            Some(_) => &mut self.checks.goal,
            None => &mut self.grounds.of_best,
        } = Some(weighed);
    }

    fn weigh(&self, routine: &Routine, gate: Option<Gate>, held: Finding, evidence: &Evidence) -> Finding {
        let (files, trusts) = (some_of(&evidence.changed), routine.proof_rules().trust_tests);
        let no = |summary: String, output: String| Finding { output, ..Finding::of(false, Proof::Verified, summary) };
        let (mut remarks, mut doubts) = (Vec::new(), Vec::new());
        if let Some(clean) = evidence.clean.as_ref().filter(|it| !it.holds()) {
            let lacks =
                (!evidence.lacking.is_empty()).then(|| format!("; the commit lacks {}", some_of(&evidence.lacking)));
            let summary = format!("in a clean checkout {}{}", clean.summary, lacks.unwrap_or_default());
            match gate {
                Some(_) => return no(summary, format!("{CLEAN_ADVICE}\n{}", clean.output)),
                None => doubts.push(summary),
            }
        }
        match &evidence.original {
            Some(Ok(original)) if original.holds() => {
                remarks.push(format!("it changed {files}, and the original passes too"))
            }
            Some(failed) if self.is_before_work() => {
                let summary =
                    format!("it holds only with an earlier run's changes to {files} (`touch` a file to accept it)");
                return no(summary, format!("{ORIGINAL_ADVICE}\n{}", failed.as_ref().map_or("", |it| &it.output)));
            }
            Some(Ok(original)) => {
                let summary =
                    format!("it holds only with the run's changes to {files}: without them {}", original.summary);
                if gate.is_some() && !self.grounds.was_told && limit(routine, self).is_none() {
                    return no(summary, format!("{ORIGINAL_ADVICE}\n{}", original.output));
                }
                doubts.push(summary);
            }
            Some(Err(why)) => doubts.push(format!("it changed the check's own files, {files}, and {why}")),
            None if !evidence.changed.is_empty() => {
                remarks.push(format!("it changed {files}, as `trust_tests` allows"))
            }
            None => {}
        }

        let delivered = evidence.clean.as_ref().unwrap_or(&held);
        let original = evidence.original.iter().flatten().find(|it| it.holds()).map(|it| &it.answers);
        let counts = Counts::of(&self.grounds.at_start, &held.answers, &delivered.answers, original);
        if !self.is_before_work() {
            match counts.loss() {
                Some(loss) if trusts && counts.after > Some(TestCount(0)) => remarks.push(loss),
                loss => doubts.extend(loss),
            }
            let goal = gate.and_then(|gate| routine.goal(gate == Gate::Goal));
            if let Some(goal) = goal.filter(|_| evidence.has_work.or(self.grounds.has_work) == Some(false)) {
                self.weigh_idleness(&goal, &mut remarks, &mut doubts);
            }
        }
        let is_doubted = !doubts.is_empty();
        let proof = ProofRecord {
            commit: evidence.commit.clone(),
            clean: evidence.clean.as_ref().is_some_and(Finding::holds),
            tests_changed: evidence.changed.clone(),
            tests_before: counts.before,
            tests_after: counts.after,
            remarks: [doubts, remarks].concat(),
        };
        let verdict = if is_doubted { Verdict::Yes(Proof::Claimed) } else { held.verdict };
        Finding { verdict, judged: Some(Box::new(Judged { proof, is_doubted })), ..held }
    }

    /// For a run that changed nothing, or only its task list.
    fn weigh_idleness(&self, goal: &Check, remarks: &mut Vec<String>, doubts: &mut Vec<String>) {
        let looks_outside = goal.leaves().iter().any(|leaf| matches!(leaf, Check::Http { .. } | Check::Changed { .. }));
        match goal.commands().and_then(|commands| commands.held_by(&self.grounds.at_start)) {
            Some(true) if !looks_outside => {
                doubts.push(
                    "its commands passed at the start, and the run changed only its task list, or nothing".to_owned(),
                );
            }
            Some(false) => {
                let remark = "its commands failed at the start and pass though the run changed nothing: flaky, or fixed elsewhere";
                // An agent that never got to its end has fixed nothing, wherever its work is.
                let has_crashed = self.passes.started > 0 && !self.grounds.has_gone_well;
                if has_crashed { doubts } else { remarks }.push(remark.to_owned());
            }
            Some(true) | None => {}
        }
    }
}

const CLEAN_ADVICE: &str = "Only what is committed is delivered. If the work needs a file that git ignores, have git \
                            track that file. This is what the clean checkout printed:";
const ORIGINAL_ADVICE: &str = "The work has to pass the check as its owner wrote it. Put those files back, and change the \
                               code. If the check itself is wrong, say so. This is what it prints as it was:";

/// Of the commands on which the goal's verdict rests.
struct Counts {
    before: Option<TestCount>,
    after: Option<TestCount>,
    has_fallen: bool,
}

impl Counts {
    /// Tests that were merged or moved are not lost if they still pass as they were, in the `original` try.
    fn of(at_start: &Answers, held: &Answers, delivered: &Answers, original: Option<&Answers>) -> Self {
        let commands = held.iter().filter(|(_, answer)| answer.is_decisive && answer.holds).map(|(command, _)| command);
        let count = |answers: &Answers, command| answers.get(command).and_then(|it| it.tests);
        let total = |answers| TestCount::total(commands.clone().filter_map(|it| count(answers, it)));
        let most = |command| count(delivered, command).max(original.and_then(|it| count(it, command)));
        Self {
            before: total(at_start),
            after: total(delivered),
            has_fallen: commands.clone().any(|it| count(at_start, it) > most(it).or(Some(TestCount(0)))),
        }
    }

    fn loss(&self) -> Option<String> {
        let tests = |count: TestCount| counted(count.0, "test", "tests");
        match (self.before, self.after) {
            (Some(before), Some(after)) if self.has_fallen || after.0 == 0 => {
                Some(format!("{} ran, and {} at the start", tests(after), before.0))
            }
            (Some(before), None) if self.has_fallen => {
                Some(format!("{} ran at the start, and now the output has no count", tests(before)))
            }
            (None, Some(TestCount(0))) => Some("0 tests ran".to_owned()),
            _ => None,
        }
    }
}

/// Gives an ending what was found of its proof.
pub(super) fn with_proof(mut ending: Ending, finding: &Finding) -> Ending {
    let Some(Judged { proof, is_doubted }) = finding.judged.as_deref().filter(|_| ending.skip.is_none()) else {
        return ending;
    };
    ending.reason.extend(proof.remarks.iter().map(|remark| format!("; {remark}")));
    if *is_doubted {
        (ending.outcome, ending.finishes_routine) = (Outcome::Claimed, false);
    }
    Ending { proof: Some(proof.clone()), is_doubted: *is_doubted, ..ending }
}
