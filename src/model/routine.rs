//! A routine's definition, and the snapshot that it is read from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::{Access, AgentChoice, Context, Env, Wanted};
use super::check::Check;
use super::cron::Cron;
use super::event::{Hook, Source, SourceId, Subscription};
use super::fan::{Each, Items, Part};
use super::hours::ActiveHours;
use super::id::RoutineName;
use super::issue::IssueRef;
use super::limit::Budget;
use super::metric::Metric;
use super::notice::Notify;
use super::period::{Moment, Period};
use super::pool::Pool;
use super::proof::{OwnRules, ProofRules};
use super::proposal::{Hosted, PrRules};
use super::quota::QuotaKeys;
pub use super::sandbox::Sandbox;
use super::tool::ToolName;
use super::worktree::WorktreeRules;

/// The most that a routine file, a checklist or a prompt file may hold.
pub const MAX_FILE_BYTES: usize = 1 << 20;
pub const MAX_ROUTINES: usize = 100_000;
/// Stands in a message where the file would, for a routine that has none.
pub const LINE_ORIGIN: &str = "a /loop line";

/// Everything that a definition depends on. The database keeps this, not the parsed form, so that the stored format
/// is the public one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub file: PathBuf,
    pub format: Format,
    pub text: String,
    /// Overrides the file's own name.
    pub name: Option<RoutineName>,
    /// The PATH of whoever added it.
    pub path: Option<String>,
    /// What `~` stands for.
    pub user_home: Option<PathBuf>,
}

impl Snapshot {
    /// Where it came from, for a message.
    pub fn origin(&self) -> String {
        if self.format == Format::Line { LINE_ORIGIN.to_owned() } else { self.file.display().to_string() }
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Toml,
    /// A Markdown file added as it is. Its text is read for each pass, so the snapshot holds none.
    Checklist,
    /// TOML that was made from a `/loop` line. Its file is only a name.
    Line,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Routine {
    pub name: RoutineName,
    pub description: Option<String>,
    pub dir: PathBuf,
    pub work: Work,
    pub agent: AgentChoice,
    pub model: Option<String>,
    /// `None` is the config's.
    pub fallback: Option<Vec<AgentChoice>>,
    pub access: Access,
    pub allow: Vec<ToolName>,
    pub context: Context,
    pub schedule: Schedule,
    pub on: Vec<Subscription>,
    pub when: Option<Check>,
    /// Finishes the routine.
    pub until: Option<Check>,
    pub looping: Option<Loop>,
    pub each: Option<Each>,
    pub part: Part,
    pub worktree: Option<WorktreeRules>,
    pub sandbox: Option<Sandbox>,
    pub pr: Option<PrRules>,
    pub pool: Option<Pool>,
    pub expires: Option<Moment>,
    pub max_runs: Option<u32>,
    /// `None` never pauses.
    pub pause_after: Option<u32>,
    pub timeouts: Timeouts,
    pub path: Option<String>,
    pub env: Env,
    pub env_file: Option<PathBuf>,
    pub budget: Budget,
    pub quota: QuotaKeys,
    pub notify: Notify,
}

impl Routine {
    pub fn uses_agent(&self) -> bool {
        !matches!(self.work, Work::Shell(_))
    }

    /// For the work, or to plan, judge or review it.
    pub fn calls_model(&self) -> bool {
        let reduces = self.each.as_ref().is_some_and(|each| each.reduce.is_some()) && self.part != Part::Child;
        let has_paid_children = matches!(&self.part, Part::Parent(child) if child.calls_model());
        self.uses_agent() || !self.advisers().is_empty() || reduces || has_paid_children
    }

    /// What one run of it does. A fan-out's parent has the gate, the routine's goal and `reduce`; its children, the rest.
    pub fn for_run(self: Arc<Self>, is_child: bool) -> Arc<Self> {
        let Some(each) = self.each.as_ref().filter(|_| self.part == Part::Whole) else { return self };
        let child = Arc::new(Self { part: Part::Child, when: None, until: None, ..Self::clone(&self) });
        if is_child {
            return child;
        }
        let work = each.reduce.clone().map_or_else(|| self.work.clone(), Work::Prompt);
        Arc::new(Self { part: Part::Parent(child), looping: None, context: Context::Fresh, work, ..Self::clone(&self) })
    }

    /// With the limits and the fallbacks of a newer revision, which hold for a run whatever revision it began under.
    pub fn with_limits_of(mut self, newer: &Self) -> Self {
        (self.budget, self.quota, self.fallback) = (newer.budget.clone(), newer.quota, newer.fallback.clone());
        if let Some((own, newer)) = self.each.as_mut().zip(newer.each.as_ref()) {
            own.budget = newer.budget.clone();
        }
        if let Some((own, newer)) = self.looping.as_mut().zip(newer.looping.as_ref()) {
            (own.max_passes, own.max_time, own.stall_after) = (newer.max_passes, newer.max_time, newer.stall_after);
        }
        if let Some((own, newer)) = self.pr.as_mut().zip(newer.pr.as_ref()) {
            own.max_open = newer.max_open;
        }
        self
    }

    /// What a run that began under it goes on with.
    pub fn brought_up_to(&self, newest: &Self) -> Self {
        Self { notify: newest.notify.clone(), ..self.clone() }.with_limits_of(newest)
    }

    /// Whether `newer` has other limits, and asks for nothing else. Whose PATH it has is no part of the edit.
    pub fn differs_only_in_limits(&self, newer: &Self) -> bool {
        let old = Self { path: newer.path.clone(), ..self.clone() };
        old != *newer && old.with_limits_of(newer) == *newer
    }

    /// Whether a pass that is cut off can be followed by another.
    pub fn goes_on(&self) -> bool {
        self.looping.is_some() || self.each.is_some()
    }

    /// Whether a restart takes its runs up again.
    pub fn is_taken_up(&self) -> bool {
        self.goes_on() || self.pool.is_some()
    }

    /// Its own agent, or the one that an adviser names, which does not inherit `model`.
    pub fn wants(&self, other: Option<&AgentChoice>) -> Wanted {
        Wanted { choice: self.agent.clone(), model: self.model.clone(), allow: self.allow.clone() }.or(other)
    }

    pub fn metric(&self) -> Option<&Metric> {
        self.looping.as_ref()?.metric.as_ref()
    }

    pub fn goals(&self) -> impl Iterator<Item = &Check> {
        self.loop_goal().into_iter().chain(&self.until)
    }

    /// Its loop's, or else its own. What a fan-out's `reduce` makes has to pass the commands that each child's work did,
    /// but for those about one item.
    pub fn goal(&self, of_loop: bool) -> Option<Check> {
        match &self.part {
            _ if !of_loop => self.until.clone(),
            Part::Parent(child) => {
                let is_general = |leaf: &Check| leaf.command().is_some_and(|it| !it.contains("LOOPD_ITEM"));
                child.loop_goal().filter(|_| self.has_writing_reduce())?.only(&is_general)
            }
            Part::Whole | Part::Child => self.loop_goal().cloned(),
        }
    }

    fn has_writing_reduce(&self) -> bool {
        self.each.as_ref().is_some_and(|each| each.reduce.is_some()) && self.access != Access::Read
    }

    /// The loop whose guards its work has to pass: for `reduce`, the children's.
    pub fn guarding_loop(&self) -> Option<&Loop> {
        match &self.part {
            Part::Parent(child) => child.looping.as_ref().filter(|_| self.has_writing_reduce()),
            Part::Whole | Part::Child => self.looping.as_ref(),
        }
    }

    pub fn proof_rules(&self) -> ProofRules {
        let own = if let Part::Parent(child) = &self.part { child } else { self };
        own.looping.as_ref().map(|it| it.proof).unwrap_or_default()
    }

    pub fn may_write(&self) -> bool {
        !self.uses_agent() || self.access != Access::Read
    }

    /// `None` if it has nothing to prove. A lone script in its own folder is its owner's word already.
    pub fn own_rules(&self) -> Option<OwnRules> {
        let goals: Vec<_> = [true, false].into_iter().filter_map(|of_loop| self.goal(of_loop)).collect();
        let commands = goals.iter().flat_map(Check::leaves).filter_map(Check::command);
        let commands: Vec<_> =
            commands.chain(self.metric().and_then(|it| it.guard.as_deref())).map(str::to_owned).collect();
        let measures: Vec<_> = self.metric().map(|it| it.shell.clone()).into_iter().collect();
        let mut papers = self.papers();
        papers.extend(
            self.each
                .iter()
                .filter_map(|it| if let Items::Tasks(file) = &it.items { Some(file.clone()) } else { None }),
        );
        let is_proved = self.uses_agent() || self.goes_on() || self.worktree.is_some();
        (is_proved && commands.len() + measures.len() > 0).then_some(OwnRules { commands, measures, papers })
    }

    /// Whether its runs note how they find their folder, and in git how each pass leaves it.
    pub fn keeps_a_trail(&self) -> bool {
        self.looping.is_some()
            || self.worktree.is_some()
            || self.own_rules().is_some()
            || self.guarding_loop().is_some()
    }

    /// The agent that each judge, the planner and the reviewer names. `None` is the routine's own.
    pub fn advisers(&self) -> Vec<Option<&AgentChoice>> {
        let planner = self.looping.iter().flat_map(|it| &it.plan).map(|it| it.agent.as_ref());
        let reviewer = self.looping.iter().flat_map(|it| &it.review).map(|it| it.agent.as_ref());
        self.goals().flat_map(Check::judges).chain(planner).chain(reviewer).collect()
    }

    /// The file of the first `tasks` check among its goals.
    pub fn task_list(&self) -> Option<&str> {
        self.goals()
            .flat_map(Check::leaves)
            .find_map(|leaf| if let Check::Tasks { tasks } = leaf { Some(&**tasks) } else { None })
    }

    /// Its specs and its task list, where they are paths inside `dir`.
    pub fn papers(&self) -> Vec<String> {
        let list = self.task_list().filter(|list| Path::new(list).is_relative() && !list.contains(".."));
        let mut papers = self.looping.as_ref().map(Loop::specs).unwrap_or_default();
        papers.extend(list.map(str::to_owned).filter(|list| !papers.contains(list)));
        papers
    }

    pub fn checklist(&self) -> Option<&Path> {
        if let Work::Checklist(file) = &self.work { Some(file) } else { None }
    }

    /// Whether its runs take turns with other writers in `dir`.
    pub fn takes_turns(&self) -> bool {
        self.uses_agent() && self.access != Access::Read && self.worktree.is_none()
    }

    /// What its runs take turns in. A pool's `dir` is not this machine's.
    pub fn turn(&self) -> Option<PathBuf> {
        self.takes_turns().then(|| match &self.pool {
            Some(pool) => format!("{}:{}", pool.name, self.dir.display()).into(),
            None => self.dir.clone(),
        })
    }

    pub fn subscription(&self, source: &SourceId) -> Option<&Subscription> {
        self.on.iter().find(|subscription| subscription.source.id() == *source)
    }

    /// The repository of the issue that a run is for, or else of all that it takes issues from.
    pub fn tracker(&self, issue: Option<&IssueRef>) -> Option<&Hosted> {
        let mut all = self.on.iter().filter_map(|it| it.source.issues()).map(|watch| &watch.hosted);
        all.find(|it| issue.is_none_or(|issue| issue.repository == it.repository))
    }

    /// Whether loopd acts on GitHub for it, so that none of its processes in a worktree needs a token.
    pub fn acts_on_github(&self) -> bool {
        self.pr.is_some() || self.tracker(None).is_some()
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.on.iter().filter_map(|it| if let Source::Webhook(hook) = &it.source { Some(hook) } else { None })
    }

    /// The routines that it runs after.
    pub fn leaders(&self) -> impl Iterator<Item = &RoutineName> {
        self.on.iter().filter_map(|it| if let Source::After(chain) = &it.source { Some(&chain.routine) } else { None })
    }

    pub fn may_write_watched_files(&self) -> bool {
        let reaches = |pattern: &str| self.worktree.is_none() || pattern.starts_with('/');
        self.may_write()
            && self.on.iter().any(|it| matches!(&it.source, Source::File(watch) if reaches(&watch.pattern)))
    }

    /// Whether it is over after one run.
    pub fn runs_once(&self) -> bool {
        self.schedule.trigger.fires_once() && self.on.is_empty()
    }

    /// What ends a loop early.
    pub fn loop_goal(&self) -> Option<&Check> {
        self.looping.as_ref()?.until.as_ref()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    Prompt(String),
    PromptFile(PathBuf),
    Checklist(PathBuf),
    Shell(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loop {
    pub until: Option<Check>,
    /// `None` is unlimited.
    pub max_passes: Option<u32>,
    pub max_time: Option<Period>,
    /// `None` is never.
    pub stall_after: Option<u32>,
    /// From the end of one pass to the start of the next.
    pub min_gap: Period,
    /// Globs from `dir`.
    pub protect: Vec<String>,
    pub plan: Option<Planner>,
    pub review: Option<Reviewer>,
    pub approve: bool,
    pub metric: Option<Metric>,
    pub proof: ProofRules,
}

impl Default for Loop {
    fn default() -> Self {
        Self {
            until: None,
            max_passes: Some(10),
            max_time: None,
            stall_after: Some(3),
            min_gap: Period::millis(200),
            protect: Vec::new(),
            plan: None,
            review: None,
            approve: false,
            metric: None,
            proof: ProofRules::default(),
        }
    }
}

impl Loop {
    pub fn specs(&self) -> Vec<String> {
        let mut specs: Vec<_> =
            self.plan.iter().map(|it| &it.spec).chain(self.review.iter().flat_map(|it| &it.spec)).cloned().collect();
        specs.dedup();
        specs
    }

    pub fn guards_files(&self) -> bool {
        !self.protect.is_empty() || !self.specs().is_empty()
    }

    /// The reviewer stands in for the owner, and so looks at every pass.
    pub fn is_supervised(&self) -> bool {
        self.review.as_ref().is_some_and(|reviewer| reviewer.fork && reviewer.answers)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Planner {
    /// `None` is the routine's own.
    pub agent: Option<AgentChoice>,
    pub spec: String,
    pub approve: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reviewer {
    /// `None` is the routine's own.
    pub agent: Option<AgentChoice>,
    /// With none, the requirements are those of the prompt.
    pub spec: Option<String>,
    /// It is shown the builder's conversation.
    pub fork: bool,
    /// It may answer the builder's questions.
    pub answers: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeouts {
    pub total: Period,
    pub idle: Option<Period>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Schedule {
    pub trigger: Trigger,
    pub timezone: Option<TimeZone>,
    pub active_hours: ActiveHours,
    pub jitter: Period,
    pub missed: Missed,
    pub late_limit: Period,
    pub overlap: Overlap,
    /// The shortest and the longest delay of `every = "auto"`.
    pub pace: (Period, Period),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Trigger {
    /// Only `loopctl start`.
    Manual,
    /// Once, when added.
    Once,
    At(Moment),
    Every(Period),
    /// The agent picks each delay.
    Auto,
    Cron(Cron),
}

impl Trigger {
    pub fn is_schedule(&self) -> bool {
        !matches!(self, Self::Manual | Self::Once)
    }

    pub fn fires_once(&self) -> bool {
        matches!(self, Self::Once | Self::At(_))
    }

    /// Whether a time that falls outside the active hours is kept for their opening. A time by the calendar is not.
    pub fn waits_for_opening(&self) -> bool {
        matches!(self, Self::Once | Self::Every(_) | Self::Auto)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manual => f.write_str("manual"),
            Self::Once => f.write_str("once"),
            Self::At(moment) => moment.fmt(f),
            Self::Every(period) => write!(f, "every {period}"),
            Self::Auto => f.write_str("every auto"),
            Self::Cron(cron) => write!(f, "cron {cron}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Missed {
    Once,
    Skip,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Overlap {
    Skip,
    Queue,
}
