//! What a run has learnt so far. It stays small however long the run is, and is stored while the run waits, and at each
//! step of a loop.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agenda::Agenda;
use super::blocked::Obstacles;
use super::experiment::ExperimentLog;
use super::fan::Gathered;
use super::proof::Grounds;
use super::steering::Steering;
use super::tags;
use crate::model::agent::AccountKey;
use crate::model::check::{Digests, Finding, Proof, Verdict};
use crate::model::event::Told;
use crate::model::id::RunId;
use crate::model::limit::Refusal;
use crate::model::pull::PullWork;
use crate::model::routine::{Loop, Routine};
use crate::model::run::{Outcome, Pace};
use crate::model::step::{Stop, WorkEnd, WorkReport};
use crate::model::story::{Review, Ruling};
use crate::model::task::Subject;
use crate::model::text::{clipped, one_line};
use crate::model::tool::Denied;
use crate::model::trouble::ProviderErrorKind;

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
    /// The same after a pass, while the rest of the goal does not hold.
    Along,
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
pub struct RunProgress {
    pub passes: Passes,
    pub provider: ProviderRecord,
    pub checks: Checks,
    pub dialogue: Dialogue,
    pub recap: Recap,
    pub checklist: ChecklistWork,
    pub woken: Woken,
    pub fan: Fan,
    pub lab: Option<ExperimentLog>,
    #[serde(default)]
    pub grounds: Grounds,
    #[serde(default)]
    pub steering: Steering,
    #[serde(default)]
    pub obstacles: Obstacles,
    #[serde(skip)]
    pub bar: Option<Bar>,
    /// This process has gone into the worktree.
    #[serde(skip)]
    pub is_settled: bool,
}

/// What every run has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passes {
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
    /// Something was spent that `started` does not count, as by a pass that was turned away halfway.
    pub has_spent: bool,
    pub last: Option<PassResult>,
    /// The last pass's final message, if it ended by itself.
    pub reply: String,
    pub pace: Option<Pace>,
}

/// How its provider has answered lately.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderRecord {
    /// Waits for a provider since a pass last ended.
    pub waits: u32,
    /// What a provider had against the last pass, or against its judge.
    pub trouble: Option<ProviderErrorKind>,
    /// The fallbacks that have turned it away, and until when each is left alone.
    pub set_aside: BTreeMap<AccountKey, Timestamp>,
    /// The agent of the pass that began last, and of the last that was recorded.
    pub at_work: Option<AccountKey>,
    pub worked_last: Option<AccountKey>,
}

/// What its gate, its goals and `protect` have found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checks {
    pub when: Option<Finding>,
    /// As found since the last pass.
    pub until: Option<Finding>,
    pub goal: Option<Finding>,
    pub trial: Option<Finding>,
    /// The latest, which stands until a pass has changed something.
    pub along: Option<Finding>,
    pub protect: Option<Finding>,
    pub guard: Guard,
    pub digests: Digests,
}

/// Its dealings with a planner, a reviewer and its owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialogue {
    pub plan: Plan,
    pub failed_reviews: u32,
    pub review: Option<Review>,
    pub question: Option<Question>,
    pub is_approved: bool,
    /// The reviewer's latest, which stand until it has looked again.
    pub corrections: Option<String>,
    /// The latest questions with their answers, and rejections.
    pub exchanges: Vec<String>,
}

/// What the next pass, and in the end its owner, is told of the passes so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recap {
    /// Some of the files that its passes changed.
    pub touched: BTreeSet<String>,
    /// A line for each of the latest passes.
    pub summaries: Vec<String>,
    pub remarks: Vec<String>,
    /// The latest that any of its agents was denied.
    pub denied: Option<String>,
    /// The most tasks that its list has had, and how many it has now.
    pub task_counts: (u64, u64),
}

/// For a checklist.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChecklistWork {
    pub agenda: Option<Agenda>,
    pub relayed: Vec<(Subject, String)>,
}

/// For a run that events started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Woken {
    pub events: Vec<Told>,
    /// How many more it has than its prompt shows.
    pub untold: usize,
    pub duty: Option<PullWork>,
}

/// For a fan-out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fan {
    /// For a child of a fan-out: its parent, and its item.
    pub child_of: Option<(RunId, String)>,
    /// For a parent: how many items it has listed.
    pub items: Option<usize>,
    #[serde(skip)]
    pub gathered: Option<Gathered>,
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
            self.checks.digests.extend(digests);
        }
        if matches!(gate, Gate::Until | Gate::Goal | Gate::Along) && !finding.holds() {
            self.add_to_summary(&finding.summary);
        }
        if gate == Gate::Trial || (matches!(gate, Gate::Until | Gate::Goal) && self.is_before_work()) {
            self.grounds.at_start.extend(finding.answers.clone());
        }
        let slot = match gate {
            Gate::When => Some(&mut self.checks.when),
            Gate::Until => Some(&mut self.checks.until),
            Gate::Goal => Some(&mut self.checks.goal),
            Gate::Trial => {
                finding.output.clear();
                Some(&mut self.checks.trial)
            }
            Gate::Along => Some(&mut self.checks.along),
            Gate::Task(index) => {
                self.checklist.agenda.as_mut().and_then(|it| it.tasks.get_mut(index)).map(|task| &mut task.finding)
            }
        };
        if let Some(slot) = slot {
            *slot = Some(finding);
        }
    }

    /// Of the routine's `until`, or else of the loop's.
    pub fn finding(&self, gate: Gate) -> Option<&Finding> {
        if gate == Gate::Until { self.checks.until.as_ref() } else { self.checks.goal.as_ref() }
    }

    /// What goes before a `changed` command in the baselines, so that each task has its own.
    pub fn scope(&self, gate: Gate) -> String {
        self.task_of(gate).map(|name| format!("{name}\n")).unwrap_or_default()
    }

    pub fn task_of(&self, gate: Gate) -> Option<&str> {
        let Gate::Task(index) = gate else { return None };
        Some(&self.checklist.agenda.as_ref()?.tasks.get(index)?.name)
    }

    /// For a run that has to wait before any work: what woke it may be over by then, so it is looked at again.
    pub fn forget_checks(&mut self) {
        if self.passes.started == 0 && !self.passes.has_spent {
            let Self { provider, is_settled, woken, lab, fan, checks, .. } = std::mem::take(self);
            let (provider, fan) =
                (ProviderRecord { trouble: None, ..provider }, Fan { child_of: fan.child_of, ..Fan::default() });
            *self = Self { provider, is_settled, woken, lab, fan, ..Self::default() };
            // What woke its parent is not a child's to look at.
            self.checks.when = checks.when.filter(|_| self.fan.child_of.is_some());
        }
    }

    /// For a run that may wait for long. Until a pass has ended by itself, it is its gates that say whether there is work.
    pub fn forget_gates(&mut self) {
        self.forget_checks();
        if self.passes.last.is_none() && self.fan.items.is_none() {
            // A child's is its parent's.
            self.checks.when.take_if(|_| self.fan.child_of.is_none());
            self.checklist.agenda.iter_mut().flat_map(|agenda| &mut agenda.tasks).for_each(|task| task.finding = None);
        }
    }

    pub fn record_protect(&mut self, finding: Finding) {
        if !matches!(finding.verdict, Verdict::Yes(_)) {
            self.add_to_summary(&finding.summary);
            // An approval was for the folder as it was then.
            (self.dialogue.is_approved, self.checks.until, self.checks.goal, self.dialogue.review) =
                (false, None, None, None);
        }
        self.checks.protect = Some(finding);
    }

    /// Has the free checks that held tried again, as the folder may have changed since.
    pub fn doubt_checks(&mut self) {
        self.checks.protect = None;
        for slot in [&mut self.checks.goal, &mut self.checks.until] {
            slot.take_if(|finding| matches!(finding.verdict, Verdict::Yes(Proof::Verified | Proof::Claimed)));
        }
    }

    /// What its owner should know before trusting the outcome.
    pub(super) fn cautions(&self) -> Vec<String> {
        let (most, now) = self.recap.task_counts;
        let shrank = (now < most).then(|| format!("its task list shrank from {most} tasks to {now}"));
        let found = self.grounds.outset.iter().flat_map(|it| &it.remarks);
        self.recap.denied.iter().chain(found).cloned().chain(shrank).chain(self.steering.caution()).collect()
    }

    pub fn record_denial(&mut self, denied: Option<&Denied>) {
        self.recap.denied = denied.map(|denied| denied.remark.clone()).or(self.recap.denied.take());
    }

    /// Adds to the line on the last pass what was found of it.
    pub(super) fn add_to_summary(&mut self, found: &str) {
        let line = self.recap.summaries.last_mut().filter(|line| line.len() < 1500);
        line.into_iter().for_each(|line| *line += &format!("; then {}", one_line(found, 300)));
    }

    /// Lets nothing more start, and says why.
    pub fn bar_by(&mut self, refusal: Refusal) -> String {
        let why = refusal.to_string();
        self.bar = Some(Bar::Budget(refusal));
        why
    }

    pub fn max_passes(&self, looping: &Loop) -> Option<u32> {
        self.passes.pass_limit.or(looping.max_passes)
    }

    /// What a goal's check found, if that was no "yes".
    pub fn unmet(&self) -> Option<&Finding> {
        self.checks.goal.iter().chain(&self.checks.until).find(|finding| !matches!(finding.verdict, Verdict::Yes(_)))
    }

    /// What stood between the last pass and success.
    pub(super) fn shortfall(&self) -> Option<String> {
        let differing = self.checks.protect.as_ref().filter(|finding| !matches!(finding.verdict, Verdict::Yes(_)));
        let refusal =
            self.dialogue.review.as_ref().filter(|review| review.verdict != Some(Ruling::Yes)).map(Review::headline);
        let half_done = self.grounds.half_done.map(|operation| format!("a `git {operation}` is half done"));
        let failing = self.checks.along.iter().filter(|it| !it.holds()).map(|it| format!(", and {}", it.summary));
        let unmet = self.unmet().map(|it| it.summary.clone() + &failing.collect::<String>());
        differing.map(|it| it.summary.clone()).or(unmet).or(refusal).or(half_done)
    }

    pub fn needs_owner(&self) -> bool {
        // A limit comes this far only once a day of waiting has not lifted it.
        self.provider.trouble.is_some_and(|kind| kind.needs_owner() || matches!(kind, ProviderErrorKind::Limit(_)))
    }

    pub fn record_pass(&mut self, routine: &Routine, report: &WorkReport) -> PassResult {
        let result = super::outcome::of_pass(routine, report);
        self.passes.started += 1;
        self.grounds.record_pass(routine, report, result.outcome);
        self.checks.along.take_if(|_| self.grounds.has_news);
        self.provider.worked_last.clone_from(&self.provider.at_work);
        if !matches!(report.end, WorkEnd::HeldUp(_)) {
            self.provider.waits = 0;
        }
        self.provider.trouble = if let WorkEnd::Troubled(trouble) = &report.end { Some(trouble.kind) } else { None };
        (self.checks.until, self.checks.goal, self.checks.protect, self.dialogue.review) = (None, None, None, None);
        (self.passes.is_in_pass, self.dialogue.is_approved) = (false, false);
        if !report.remarks.is_empty() {
            self.recap.remarks.clone_from(&report.remarks);
        }
        self.record_denial(report.denied.as_ref());
        self.passes.reply = if report.end == WorkEnd::Exited { report.reply.clone() } else { String::new() };
        self.passes.pace = tags::pace(&self.passes.reply);
        self.record_decisions();
        self.record_blocked(routine);
        self.steering.record_pass(report);
        self.dialogue.question = Question::of(&self.passes.reply).filter(|_| routine.uses_agent());
        let paths = report.changes.iter().flat_map(|changes| changes.paths.iter().cloned());
        self.recap.touched.extend(paths.take(KEPT_PATHS.saturating_sub(self.recap.touched.len())));
        if let WorkEnd::Relayed(findings) = &report.end {
            self.checklist.relayed.clone_from(findings);
        }
        let said =
            if result.outcome.is_success() { result.status.as_ref().unwrap_or(&report.reply) } else { &result.reason };
        let changes = report.changes.as_ref().map(|changes| format!(", {changes}"));
        self.recap.summaries.push(format!(
            "pass {} ({}{}): {}",
            self.passes.started,
            result.outcome,
            changes.unwrap_or_default(),
            one_line(said, 600)
        ));
        self.recap.summaries.drain(..self.recap.summaries.len().saturating_sub(KEPT_SUMMARIES));
        match report.end {
            // It counts, so that no run of crashes is endless. It says nothing of the agent.
            WorkEnd::Stopped(Stop::Shutdown) => {}
            WorkEnd::Stopped(_) | WorkEnd::HeldUp(_) => return result,
            _ => {
                let is_idle = report.changes.as_ref().is_some_and(|changes| changes.is_nothing());
                self.passes.idle_in_a_row = if is_idle { self.passes.idle_in_a_row + 1 } else { 0 };
                self.passes.failed_in_a_row =
                    if result.outcome.is_failure() { self.passes.failed_in_a_row + 1 } else { 0 };
            }
        }
        (self.passes.counted, self.passes.owes_pass, self.passes.last) =
            (self.passes.counted + 1, false, Some(result.clone()));
        result
    }
}
