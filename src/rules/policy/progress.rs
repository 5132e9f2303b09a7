//! What a run has learnt so far. It stays small however long the run is, and is stored while the run waits, and at each
//! step of a loop.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ack::is_quiet;
use super::agenda::Agenda;
use super::experiment::ExperimentLog;
use super::fan::Gathered;
use super::tags;
use crate::model::check::{Digests, Finding, Proof, Verdict};
use crate::model::event::Told;
use crate::model::id::RunId;
use crate::model::limit::Refusal;
use crate::model::pull::PullWork;
use crate::model::routine::{Loop, Routine};
use crate::model::run::{Outcome, Pace};
use crate::model::step::{Stop, WorkEnd, WorkReport};
use crate::model::story::{Progress, Review, Ruling};
use crate::model::task::Subject;
use crate::model::text::{clipped, one_line};
use crate::model::tool::Denied;
use crate::model::trouble::{ProviderError, ProviderErrorKind};

const KEPT_SUMMARIES: usize = 5;
const KEPT_PATHS: usize = 60;

/// Which of a routine's checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    When,
    /// The routine's `until`.
    Until,
    /// The loop's `until`.
    Goal,
    /// The commands of a loop's goal, tried before any pass to see that they can run.
    Trial,
    /// The `when` of the task at this place in the agenda.
    Task(usize),
}

/// Why the next pass cannot start.
#[derive(Debug, Clone, PartialEq)]
pub enum Bar {
    Budget(Refusal),
    /// The checklist has lost what was due.
    NothingLeft,
    /// What it was started for needs no work any more.
    NoEvents,
    Broken(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassResult {
    pub outcome: Outcome,
    pub reason: String,
    pub status: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    #[default]
    NotNeeded,
    /// With the planner's tries in a row that came to nothing, and why the last did.
    Drafting {
        failures: u32,
        why: String,
    },
    /// With the spec's whole path.
    Drafted(String),
    Approved,
}

/// Which protected files are remembered, each with those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    #[default]
    Nothing,
    Patterns,
    Specs,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// The rest of the message, which may hold the choices.
    pub context: String,
    /// The reviewer has left it to the owner.
    pub is_passed_on: bool,
}

impl Question {
    pub(super) fn of(reply: &str) -> Option<Self> {
        let context = clipped(&tags::without_tags(reply), 4096);
        tags::question(reply).map(|text| Self { text: clipped(&text, 4096), context, is_passed_on: false })
    }

    pub fn in_context(&self) -> String {
        format!("{}\n\n{}", self.text, self.context).trim_end().to_owned()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunProgress {
    /// Passes begun, which numbers them.
    pub started: u32,
    /// What `max_passes` limits: all but those that a person stopped or answered.
    pub counted: u32,
    /// In place of `max_passes`, once the run has been continued.
    pub pass_limit: Option<u32>,
    /// What `max_time` limits.
    pub worked_millis: i64,
    /// Set in the copy that is stored as a pass begins. A run that is taken up with it set was cut off in that pass.
    pub is_in_pass: bool,
    /// A person has asked for another pass, whatever the checks and the limits say.
    pub owes_pass: bool,
    pub failed_in_a_row: u32,
    pub idle_in_a_row: u32,
    pub failed_reviews: u32,
    pub plan: Plan,
    pub guard: Guard,
    /// Waits for a provider since a pass last ended.
    pub waits: u32,
    /// What a provider had against the last pass, or against its judge.
    pub trouble: Option<ProviderErrorKind>,
    /// Something was spent that `started` does not count, as by a pass that was turned away halfway.
    pub has_spent: bool,
    pub last: Option<PassResult>,
    /// The last pass's final message, if it ended by itself.
    pub reply: String,
    pub pace: Option<Pace>,
    pub agenda: Option<Agenda>,
    pub events: Vec<Told>,
    /// How many more it has than its prompt shows.
    pub untold: usize,
    pub duty: Option<PullWork>,
    pub lab: Option<ExperimentLog>,
    /// For a child of a fan-out: its parent, and its item.
    pub child_of: Option<(RunId, String)>,
    /// For a parent: how many items it has listed.
    pub items: Option<usize>,
    #[serde(skip)]
    pub gathered: Option<Gathered>,
    pub relayed: Vec<(Subject, String)>,
    pub when: Option<Finding>,
    /// As found since the last pass.
    pub until: Option<Finding>,
    pub goal: Option<Finding>,
    pub trial: Option<Finding>,
    pub protect: Option<Finding>,
    pub review: Option<Review>,
    pub question: Option<Question>,
    pub is_approved: bool,
    /// The reviewer's latest, which stand until it has looked again.
    pub corrections: Option<String>,
    /// The latest questions with their answers, and rejections.
    pub exchanges: Vec<String>,
    /// Some of the files that its passes changed.
    pub touched: BTreeSet<String>,
    /// A line for each of the latest passes.
    pub summaries: Vec<String>,
    pub remarks: Vec<String>,
    /// The latest that any of its agents was denied.
    pub denied: Option<String>,
    /// The most tasks that its list has had, and how many it has now.
    pub task_counts: (u64, u64),
    pub digests: Digests,
    #[serde(skip)]
    pub bar: Option<Bar>,
    /// This process has gone into the worktree.
    #[serde(skip)]
    pub is_settled: bool,
}

impl RunProgress {
    pub fn record_check(&mut self, gate: Gate, mut finding: Finding) {
        // What a check leaves behind is no part of the next experiment.
        self.lab.iter_mut().for_each(|lab| lab.is_restored = false);
        let scope = self.scope(gate);
        let digests = std::mem::take(&mut finding.digests)
            .into_iter()
            .map(|(command, digest)| (format!("{scope}{command}"), digest));
        // A task that does not go on keeps its baseline, even if the others make the run a success.
        if scope.is_empty() || matches!(finding.verdict, Verdict::Yes(_)) {
            self.digests.extend(digests);
        }
        if matches!(gate, Gate::Until | Gate::Goal) && !matches!(finding.verdict, Verdict::Yes(_)) {
            self.add_to_summary(&finding.summary);
        }
        let slot = match gate {
            Gate::When => Some(&mut self.when),
            Gate::Until => Some(&mut self.until),
            Gate::Goal => Some(&mut self.goal),
            Gate::Trial => {
                finding.output.clear();
                Some(&mut self.trial)
            }
            Gate::Task(index) => {
                self.agenda.as_mut().and_then(|it| it.tasks.get_mut(index)).map(|task| &mut task.finding)
            }
        };
        if let Some(slot) = slot {
            *slot = Some(finding);
        }
    }

    /// What goes before a `changed` command in the baselines, so that each task has its own.
    pub fn scope(&self, gate: Gate) -> String {
        self.task_of(gate).map(|name| format!("{name}\n")).unwrap_or_default()
    }

    pub fn task_of(&self, gate: Gate) -> Option<&str> {
        let Gate::Task(index) = gate else { return None };
        Some(&self.agenda.as_ref()?.tasks.get(index)?.name)
    }

    /// For a run that has to wait before any work: what woke it may be over by then, so it is looked at again.
    pub fn forget_checks(&mut self) {
        if self.started == 0 && !self.has_spent {
            let Self { waits, is_settled, events, untold, duty, lab, child_of, .. } = std::mem::take(self);
            *self = Self { waits, is_settled, events, untold, duty, lab, child_of, ..Self::default() };
        }
    }

    pub fn record_protect(&mut self, finding: Finding) {
        if !matches!(finding.verdict, Verdict::Yes(_)) {
            self.add_to_summary(&finding.summary);
            // An approval was for the folder as it was then.
            (self.is_approved, self.until, self.goal, self.review) = (false, None, None, None);
        }
        self.protect = Some(finding);
    }

    /// Has the free checks that held tried again, as the folder may have changed since.
    pub fn doubt_checks(&mut self) {
        self.protect = None;
        for slot in [&mut self.goal, &mut self.until] {
            slot.take_if(|finding| matches!(finding.verdict, Verdict::Yes(Proof::Verified | Proof::Claimed)));
        }
    }

    pub fn record_progress(&mut self, progress: Option<&Progress>) {
        progress.iter().for_each(|it| self.task_counts = (self.task_counts.0.max(it.total), it.total));
    }

    /// What its owner should know before trusting the outcome.
    pub(super) fn cautions(&self) -> Vec<String> {
        let (most, now) = self.task_counts;
        let shrank = (now < most).then(|| format!("its task list shrank from {most} tasks to {now}"));
        self.denied.iter().cloned().chain(shrank).collect()
    }

    pub fn record_denial(&mut self, denied: Option<&Denied>) {
        self.denied = denied.map(|denied| denied.remark.clone()).or(self.denied.take());
    }

    /// Adds to the line on the last pass what was found of it.
    pub(super) fn add_to_summary(&mut self, found: &str) {
        let line = self.summaries.last_mut().filter(|line| line.len() < 1500);
        line.into_iter().for_each(|line| *line += &format!("; then {}", one_line(found, 300)));
    }

    /// Lets nothing more start, and says why.
    pub fn bar_by(&mut self, refusal: Refusal) -> String {
        let why = refusal.to_string();
        self.bar = Some(Bar::Budget(refusal));
        why
    }

    pub fn max_passes(&self, looping: &Loop) -> Option<u32> {
        self.pass_limit.or(looping.max_passes)
    }

    /// What a goal's check found, if that was no "yes".
    pub fn unmet(&self) -> Option<&Finding> {
        self.goal.iter().chain(&self.until).find(|finding| !matches!(finding.verdict, Verdict::Yes(_)))
    }

    /// What stood between the last pass and success.
    pub(super) fn shortfall(&self) -> Option<String> {
        let differing = self.protect.as_ref().filter(|finding| !matches!(finding.verdict, Verdict::Yes(_)));
        let refusal = self.review.as_ref().filter(|review| review.verdict != Some(Ruling::Yes)).map(Review::headline);
        differing.or(self.unmet()).map(|it| it.summary.clone()).or(refusal)
    }

    pub fn needs_owner(&self) -> bool {
        // A limit comes this far only once a day of waiting has not lifted it.
        self.trouble.is_some_and(|kind| kind.needs_owner() || matches!(kind, ProviderErrorKind::Limit(_)))
    }

    pub fn record_pass(&mut self, routine: &Routine, report: &WorkReport) -> PassResult {
        let result = judge(routine, report);
        self.started += 1;
        self.waits = 0;
        self.trouble = if let WorkEnd::Troubled(trouble) = &report.end { Some(trouble.kind) } else { None };
        (self.until, self.goal, self.protect, self.review) = (None, None, None, None);
        (self.is_in_pass, self.is_approved) = (false, false);
        if !report.remarks.is_empty() {
            self.remarks.clone_from(&report.remarks);
        }
        self.record_denial(report.denied.as_ref());
        self.reply = if report.end == WorkEnd::Exited { report.reply.clone() } else { String::new() };
        self.pace = tags::pace(&self.reply);
        self.record_decisions();
        self.question = Question::of(&self.reply).filter(|_| routine.uses_agent());
        let paths = report.changes.iter().flat_map(|changes| changes.paths.iter().cloned());
        self.touched.extend(paths.take(KEPT_PATHS.saturating_sub(self.touched.len())));
        if let WorkEnd::Relayed(findings) = &report.end {
            self.relayed.clone_from(findings);
        }
        let said =
            if result.outcome.is_success() { result.status.as_ref().unwrap_or(&report.reply) } else { &result.reason };
        let changes = report.changes.as_ref().map(|changes| format!(", {changes}"));
        self.summaries.push(format!(
            "pass {} ({}{}): {}",
            self.started,
            result.outcome,
            changes.unwrap_or_default(),
            one_line(said, 600)
        ));
        self.summaries.drain(..self.summaries.len().saturating_sub(KEPT_SUMMARIES));
        match report.end {
            // It counts, so that no run of crashes is endless. It says nothing of the agent.
            WorkEnd::Stopped(Stop::Shutdown) => {}
            WorkEnd::Stopped(_) => return result,
            _ => {
                let is_idle = report.changes.as_ref().is_some_and(|changes| changes.is_nothing());
                self.idle_in_a_row = if is_idle { self.idle_in_a_row + 1 } else { 0 };
                self.failed_in_a_row = if result.outcome.is_failure() { self.failed_in_a_row + 1 } else { 0 };
            }
        }
        (self.counted, self.owes_pass, self.last) = (self.counted + 1, false, Some(result.clone()));
        result
    }
}

/// What one pass amounts to, leaving goals aside.
fn judge(routine: &Routine, report: &WorkReport) -> PassResult {
    let silent = report.reply.trim().is_empty();
    let prose = tags::without_tags(&report.reply);
    let is_ack = prose.is_empty() || is_quiet(&prose, routine.notify.ack_max_chars);
    let (outcome, reason) = match &report.end {
        WorkEnd::Relayed(_) => {
            (Outcome::Ok, "there is no agent on this machine, so what was due went to the inbox".to_owned())
        }
        WorkEnd::Failed(reason) => (Outcome::Failed, reason.clone()),
        WorkEnd::TimedOut(reason) => (Outcome::TimedOut, reason.clone()),
        WorkEnd::OverBudget(refusal) => (Outcome::OverBudget, refusal.to_string()),
        WorkEnd::Troubled(trouble @ ProviderError { kind: ProviderErrorKind::Limit(_), .. }) => {
            (Outcome::Failed, format!("no wait has helped, and {trouble}"))
        }
        WorkEnd::Troubled(trouble) => (Outcome::Failed, trouble.to_string()),
        // On a worker, a pass outlasts its daemon.
        WorkEnd::Stopped(Stop::Shutdown) if routine.pool.is_some() => {
            (Outcome::Interrupted, "its worker stopped during this pass".to_owned())
        }
        WorkEnd::Stopped(stop) => {
            let ending = super::stopped(*stop);
            (ending.outcome, ending.reason)
        }
        WorkEnd::Exited => {
            let (outcome, reason) = match (routine.uses_agent(), silent) {
                (false, true) => (Outcome::Quiet, "the script printed nothing"),
                (false, false) => (Outcome::Ok, "the script had something to say"),
                (true, true) => (Outcome::Failed, "the agent's reply was empty"),
                _ if tags::question(&report.reply).is_some() => (Outcome::Ok, "the agent asked a question"),
                _ if prose.is_empty() && report.changes.as_ref().is_some_and(|it| !it.is_nothing()) => {
                    (Outcome::Ok, "the agent changed files")
                }
                _ if is_ack => (Outcome::Quiet, "the agent had nothing to report"),
                (true, false) => (Outcome::Ok, "the agent replied"),
            };
            (outcome, reason.to_owned())
        }
    };
    PassResult { outcome, reason, status: tags::status(&report.reply).filter(|_| report.end == WorkEnd::Exited) }
}
