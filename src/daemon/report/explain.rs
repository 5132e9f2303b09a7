//! What loopd understands a routine to mean.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::QuotaStatus;
use super::agent::{AgentExplanation, agent_of};
use super::fallback::{FallbackExplanation, agents_of};
use super::tasks::{Outline, outline};
use super::triggers::{self, TriggerMeaning};
use crate::model::check::Check;
use crate::model::config::Config;
use crate::model::fan::{Each, Items};
use crate::model::id::RoutineName;
use crate::model::limit::{Amount, Limit, Scope, Unit};
use crate::model::metric::Metric;
use crate::model::money::{Price, Usd};
use crate::model::period::{Instant, Period};
use crate::model::pool::PoolName;
use crate::model::proposal::PrRules;
use crate::model::quota::QuotaLimits;
use crate::model::routine::{Planner, Reviewer, Routine, Sandbox, Trigger, Work};
use crate::model::task::Cadence;
use crate::model::text::one_line;
use crate::model::tokens::Tokens;
use crate::model::worktree::WorktreeRules;
use crate::rules::budget;
use crate::rules::checklist::Checklist;
use crate::rules::routine::Parsed;
use crate::rules::schedule::{Timetable, phases};
use crate::system::load;
use crate::system::os::places::Places;
use crate::system::store;

const DAY: Period = Period::hours(24);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub name: RoutineName,
    pub description: Option<String>,
    pub dir: PathBuf,
    pub pool: Option<PoolName>,
    pub repo: Option<String>,
    /// The work, in a line.
    pub work: String,
    pub prompt: Option<String>,
    #[serde(flatten)]
    pub outline: Outline,
    /// Whether a checklist is empty.
    pub empty: Option<bool>,
    /// The trigger and what qualifies it, in a line.
    pub schedule: String,
    pub on: Vec<TriggerMeaning>,
    pub every_seconds: Option<serde_json::Number>,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    /// The first starts, were it added now.
    #[schemars(with = "Vec<Instant>")]
    pub next: Vec<Timestamp>,
    pub when: Option<Check>,
    /// The routine's goal, else the loop's.
    pub until: Option<Check>,
    /// The loop's goal.
    pub loop_until: Option<Check>,
    /// Whether `until` finishes the routine.
    pub finishes: bool,
    pub loops: bool,
    pub max_passes: Option<u32>,
    pub max_time: Option<Period>,
    pub stall_after: Option<u32>,
    pub protect: Vec<String>,
    pub plan: Option<Planner>,
    pub review: Option<Reviewer>,
    pub approve: bool,
    pub metric: Option<Metric>,
    pub each: Option<EachExplanation>,
    pub sandbox: Option<Sandbox>,
    #[serde(default)]
    pub pr: Option<PrRules>,
    pub worktree: Option<WorktreeRules>,
    pub agent: Option<AgentExplanation>,
    /// Empty with a `pool`, whose workers have agents of their own.
    #[serde(default)]
    pub fallback: Vec<FallbackExplanation>,
    /// Of each subscription that its agents use.
    #[serde(default)]
    pub quota: Vec<QuotaStatus>,
    #[serde(default)]
    pub quota_limits: QuotaLimits,
    /// Where its alerts go, besides the inbox.
    pub channels: Vec<String>,
    /// `always` under `[notify]`.
    #[serde(default)]
    pub notifies_always: bool,
    pub budget: Vec<Limit>,
    pub worst_day: Option<WorstDay>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct EachExplanation {
    #[serde(flatten)]
    pub items: Items,
    #[serde(default)]
    pub once: bool,
    pub parallel: u32,
    pub reduce: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct WorstDay {
    /// Null where only dollars are limited.
    pub tokens: Option<Tokens>,
    /// Null where only tokens are limited, and the price is not known.
    pub usd: Option<Usd>,
    /// The limit that binds first.
    pub bound_by: Limit,
}

/// Tokens are priced as the dearest class, to be compared with dollars.
fn worst_day(limits: &[Limit], runs: Option<u64>, price: Option<&Price>) -> Option<WorstDay> {
    let [tokens, dollars] = Unit::ALL.map(|unit| budget::worst_day(limits, unit, runs));
    let count = |(most, _): (Amount, Limit)| most.count();
    let tokens_cost =
        tokens.zip(price).map(|(tokens, price)| (Amount::Usd(price.of_budget(Tokens(count(tokens)))), tokens.1));
    let usd = dollars.into_iter().chain(tokens_cost).min_by_key(|it| count(*it));
    let bound_by = usd.or(tokens)?.1;
    Some(WorstDay { tokens: tokens.map(count).map(Tokens), usd: usd.map(count).map(Usd), bound_by })
}

pub fn explain(parsed: &Parsed, config: &Config, places: &Places, now: Timestamp) -> Explanation {
    explain_with(parsed, parsed.routine.checklist().and_then(|file| load::checklist(file).ok()), config, places, now)
}

pub fn explain_with(
    parsed: &Parsed,
    checklist: Option<Checklist>,
    config: &Config,
    places: &Places,
    now: Timestamp,
) -> Explanation {
    let Parsed { routine, warnings, .. } = parsed;
    let table = Timetable::new(routine, &phases::fresh(routine, now, &config.timezone), &config.timezone);
    let next: Vec<_> = table.starts(None).take(3).collect();
    let limits = budget::limits(routine, config);
    // A worker has agents and keys of its own.
    let is_here = routine.pool.is_none();
    let runs = runs_a_day(&table, checklist.as_ref(), now);
    let (agent, price) = is_here.then(|| agent_of(routine, config, runs)).flatten().unzip();
    let others =
        if is_here && routine.calls_model() { agents_of(routine, config, places, now) } else { Default::default() };
    // A judge of its own, or a fallback, may cost more than the agent does.
    let price =
        price.flatten().filter(|_| routine.advisers().iter().all(Option::is_none) && others.fallback.is_empty());
    let of_all: Vec<_> = limits.iter().copied().filter(|limit| limit.scope != Scope::Child).collect();
    let worst_day = worst_day(&of_all, runs, price.as_ref());
    let (work, prompt) = work(routine);
    let known = || store::read(&places.database(), |db| db.tasks(&routine.name)).unwrap_or_default();
    let (trigger, looping) = (&routine.schedule.trigger, routine.looping.as_ref());
    let mut warnings = [warnings.clone(), others.warnings].concat();
    let remarks = checklist.iter().flat_map(|it| it.problems.iter().chain(&it.warnings));
    warnings.extend(remarks.map(|remark| format!("line {}: {}", remark.line, remark.text)));
    if let Some(each) = routine.each.as_ref().filter(|each| is_here && each.parallel as usize > config.max_concurrent) {
        warnings.push(format!(
            "only {} of its {} children run at once; that is max_concurrent in config.toml",
            config.max_concurrent, each.parallel
        ));
    }
    if routine.calls_model() && limits.is_empty() {
        warnings.push("no budget limits this routine".to_owned());
    }
    if next.is_empty() && *trigger != Trigger::Manual {
        warnings.push("it expires before its first run".to_owned());
    }
    if next.len() == 1 && routine.expires.is_some() && matches!(trigger, Trigger::Every(_) | Trigger::Cron(_)) {
        warnings.push("it expires before its second run".to_owned());
    }
    Explanation {
        name: routine.name.clone(),
        description: routine.description.clone(),
        dir: routine.dir.clone(),
        pool: routine.pool.as_ref().map(|pool| pool.name.clone()),
        repo: routine.pool.as_ref().and_then(|pool| pool.repo.clone()),
        outline: checklist.as_ref().map(|it| outline(it, known(), now, table.zone)).unwrap_or_default(),
        schedule: schedule(routine),
        on: routine.on.iter().map(triggers::meaning).collect(),
        every_seconds: if let Trigger::Every(period) = trigger { seconds(*period) } else { None },
        cron: if let Trigger::Cron(cron) = trigger { Some(cron.to_string()) } else { None },
        timezone: table.zone.iana_name().map(str::to_owned),
        when: routine.when.clone(),
        until: routine.until.as_ref().or(routine.loop_goal()).cloned(),
        loop_until: routine.loop_goal().cloned(),
        finishes: routine.until.is_some(),
        loops: routine.looping.is_some(),
        max_passes: looping.and_then(|it| it.max_passes),
        max_time: looping.and_then(|it| it.max_time),
        stall_after: looping.and_then(|it| it.stall_after),
        protect: looping.map(|it| [it.protect.clone(), it.specs()].concat()).unwrap_or_default(),
        plan: looping.and_then(|it| it.plan.clone()),
        review: looping.and_then(|it| it.review.clone()),
        approve: looping.is_some_and(|it| it.approve),
        metric: routine.metric().cloned(),
        each: routine.each.clone().map(|Each { items, once, parallel, reduce, .. }| EachExplanation {
            items,
            once,
            parallel,
            reduce,
        }),
        sandbox: routine.sandbox.clone(),
        pr: routine.pr.clone(),
        worktree: routine.worktree.clone(),
        agent,
        fallback: others.fallback,
        quota: others.quota,
        quota_limits: QuotaLimits::of(routine.quota, config.quota),
        channels: config.channels_for(routine),
        notifies_always: routine.notify.always,
        budget: limits,
        worst_day,
        work,
        prompt,
        empty: checklist.map(|it| it.is_empty() && it.problems.is_empty()),
        next,
        warnings,
    }
}

pub fn seconds(period: Period) -> Option<serde_json::Number> {
    let millis = period.as_millis();
    if millis % 1000 == 0 {
        Some((millis / 1000).into())
    } else {
        serde_json::Number::from_f64(period.as_duration().as_secs_f64())
    }
}

fn work(routine: &Routine) -> (String, Option<String>) {
    match &routine.work {
        Work::Shell(script) => (format!("script: {}", one_line(script, 80)), None),
        Work::Prompt(text) => (format!("prompt: {}", one_line(text, 80)), Some(text.clone())),
        Work::PromptFile(file) => (format!("the prompt in {}", file.display()), load::prose(file).ok()),
        Work::Checklist(file) => (format!("the checklist {}", file.display()), None),
    }
}

fn schedule(routine: &Routine) -> String {
    let schedule = &routine.schedule;
    let parts = [
        Some(match &schedule.trigger {
            Trigger::Manual if !routine.on.is_empty() => "on events".to_owned(),
            Trigger::Manual => "only by `loopctl start`".to_owned(),
            Trigger::Once => "once, when added".to_owned(),
            Trigger::Auto => format!("the agent picks each delay, from {} to {}", schedule.pace.0, schedule.pace.1),
            trigger => trigger.to_string(),
        }),
        (!schedule.active_hours.0.is_empty()).then(|| format!("within {}", schedule.active_hours)),
        (schedule.jitter > Period::ZERO).then(|| format!("up to {} late", schedule.jitter)),
        routine.max_runs.map(|max| format!("max_runs {max}")),
        routine.expires.map(|moment| format!("expires {moment}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// At most, leaving `loopctl start` and retries aside. A beat counts only if something goes with it.
fn runs_a_day(table: &Timetable<'_>, checklist: Option<&Checklist>, now: Timestamp) -> Option<u64> {
    let schedule = &table.routine.schedule;
    let every = |period: Period| DAY.as_millis().unsigned_abs().div_ceil(period.as_millis().unsigned_abs());
    let beats = match &schedule.trigger {
        Trigger::Manual if table.routine.on.is_empty() => return None,
        Trigger::Manual => 0,
        Trigger::Once | Trigger::At(_) => return Some(1 + triggers::runs_a_day(table.routine)?),
        Trigger::Every(period) => every(*period),
        Trigger::Auto => every(schedule.pace.0),
        Trigger::Cron(cron) => cron.fires_a_day(now),
    };
    let cadences = || checklist.into_iter().flat_map(Checklist::tasks).map(|(_, task)| &task.timing.cadence);
    let beats_count =
        checklist.is_none_or(Checklist::has_beat_text) || cadences().any(|cadence| *cadence == Cadence::Beat);
    let tasks = cadences().map(|cadence| match cadence {
        Cadence::Beat => 0,
        Cadence::Every(period) => every(*period),
        Cadence::Cron(cron) => cron.fires_a_day(now),
        Cadence::At(_) => 1,
    });
    let runs = tasks.sum::<u64>() + if beats_count { beats } else { 0 } + triggers::runs_a_day(table.routine)?;
    Some(table.routine.max_runs.map_or(runs, |max| runs.min(max.into())))
}
