//! `loopctl check`

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Cli;
use super::style::{self, BOLD, DIM, GOOD, WARY, paint, plain};
use crate::daemon::report::{
    AgentExplanation, EachExplanation, Explanation, FallbackExplanation, QuotaStatus, TriggerMeaning, WorstDay,
    explain, words,
};
use crate::daemon::validate::{Source, validate};
use crate::model::agent::{AgentChoice, Context, Payment};
use crate::model::event::Pacing;
use crate::model::fan::Items;
use crate::model::fault::Result;
use crate::model::limit::{Unit, Window};
use crate::model::metric::{Goal, Margin, Metric, Score};
use crate::model::proposal::PrRules;
use crate::model::routine::{Planner, Reviewer};
use crate::model::text::{counted, quoted};
use crate::model::worktree::WorktreeRules;
use crate::system::load;
use crate::system::os::clock;
use crate::work::agent::models;

impl Cli {
    pub(super) fn check(&self, files: &[PathBuf]) -> Result<()> {
        let (config, now) = (load::config(&self.places)?, clock::now());
        let understood = super::files::routines(files, None, |snapshot| {
            Ok(explain(&validate(&snapshot, Source::Hand, &config, now)?, &config, &self.places, now))
        })?;
        let text = |it: &Explanation| {
            format!("{} is {}\n{}", paint(BOLD, &it.name), paint(GOOD, "valid"), facts(it, &it.next))
        };
        match &understood[..] {
            [one] if !files.iter().any(|path| path.is_dir()) => self.print(one, text),
            _ => self.print(&understood, |all| all.iter().map(text).collect::<Vec<_>>().join("\n\n")),
        }
        Ok(())
    }
}

pub fn facts(it: &Explanation, next: &[Timestamp]) -> String {
    let now = clock::now();
    let zone = it.timezone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system);
    let times = next
        .iter()
        .map(|at| format!("{} {}", style::local(*at, &zone), paint(DIM, format!("({})", style::relative(*at, now)))));
    let lines = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
    let noted = |text: String, note: Option<&String>| {
        plain(text) + &note.map(|note| paint(DIM, format!(" ({note})"))).unwrap_or_default()
    };
    let empty = if it.empty == Some(true) { ", which is empty: no model is called until it holds work" } else { "" };
    let passes = it
        .max_passes
        .map_or("any number of passes".to_owned(), |max| format!("up to {}", counted(max, "pass", "passes")));
    let time = it.max_time.map(|time| format!(", for {time} at most")).unwrap_or_default();
    let goal = it.loop_until.as_ref().map(|goal| format!(", until {goal}")).unwrap_or_default();
    let agent = it.agent.as_ref();
    let is_uncapped = !it.budget.is_empty() && it.budget.iter().all(|limit| limit.window != Window::Run);
    let uncapped = is_uncapped.then(|| paint(DIM, "with no limit on a run, one run may use it all"));
    let who = |agent: &AgentExplanation| {
        let program = Some(&agent.program).filter(|program| **program != agent.name);
        listed([Some(&agent.name), program, agent.base_url.as_ref()].map(Option::<&String>::cloned))
    };
    let pays = |it: &AgentExplanation| if it.can_call { plain(&it.pays_note) } else { paint(WARY, &it.pays_note) };
    let is_on_plan =
        agent.is_some_and(|it| it.pays == Some(Payment::Subscription)) && it.fallback.iter().all(|it| !it.costs_money);
    let in_dollars = it.budget.iter().any(|limit| limit.unit == Unit::Usd);
    let open_price =
        in_dollars.then(|| "not known until it runs; a model with none counts at a high estimate".to_owned());
    let nobody = it.budget.is_empty().then(|| "none: no model is called".to_owned());
    let facts = style::facts([
        ("about", it.description.as_ref().map(plain)),
        ("work", Some(plain(format!("{}{empty}", it.work)))),
        (
            "pool",
            it.pool.as_ref().map(|pool| {
                format!("{pool}; its worker has the folder, the agent and the key, unchecked here, and its own `~`")
            }),
        ),
        ("in", Some(plain(it.repo.as_ref().map_or(it.dir.display().to_string(), |repo| format!("a clone of {repo}"))))),
        ("schedule", Some(plain(&it.schedule))),
        ("on", lines(it.on.iter().map(trigger).collect())),
        ("next", lines(times.collect())),
        ("only if", it.when.as_ref().map(plain)),
        ("worktree", it.worktree.as_ref().map(|rules| worktree(rules, it))),
        ("plan", it.plan.as_ref().map(planner)),
        ("loop", it.loops.then(|| plain(format!("{passes}{time}{goal}")))),
        (
            "stalls",
            it.stall_after.map(|idle| format!("after {} with no change", counted(idle, "pass", "passes in a row"))),
        ),
        ("metric", it.metric.as_ref().map(metric)),
        ("each", it.each.as_ref().map(each)),
        ("sandbox", it.sandbox.as_ref().map(plain)),
        ("protect", (!it.protect.is_empty()).then(|| plain(it.protect.join(", ")))),
        ("review", it.review.as_ref().map(reviewer)),
        ("approve", it.approve.then(|| "you have the last word".to_owned())),
        ("pr", it.pr.as_ref().map(pr)),
        ("finishes", it.until.as_ref().filter(|_| it.finishes).map(|until| plain(format!("when {until}")))),
        ("agent", agent.map(who).or(nobody)),
        ("model", agent.and_then(model)),
        ("pays", agent.map(pays)),
        ("fallback", lines(it.fallback.iter().map(fallback).collect())),
        ("notifies", notifies(it)),
        ("access", agent.map(|agent| noted(agent.access.to_string(), agent.access_note.as_ref()))),
        (
            "allow",
            agent.filter(|it| !it.allow.is_empty()).map(|it| listed(it.allow.iter().map(|it| Some(it.to_string())))),
        ),
        ("context", agent.filter(|agent| agent.context != Context::Fresh).map(|agent| agent.context.to_string())),
        (
            "meter",
            agent.map(|it| {
                noted(format!("{}, as {}", it.metering.meter, it.metering.why), Some(&style::METERS.to_owned()))
            }),
        ),
        ("price", agent.and_then(|agent| price(agent).or(open_price))),
        ("budget", lines(it.budget.iter().map(plain).chain(uncapped).collect())),
        ("quota", lines(QuotaStatus::lines(&it.quota, now).into_iter().map(|(line, _)| plain(line)).collect())),
        (
            "overage",
            (!it.quota.is_empty()).then(|| if it.quota_limits.overage { "allowed" } else { "never" }.to_owned()),
        ),
        ("worst day", it.worst_day.as_ref().map(|worst| worst_day(worst, is_on_plan))),
        ("warning", lines(it.warnings.iter().map(|warning| paint(WARY, warning)).collect())),
    ]);
    facts + &super::outline::text(it, now)
}

fn notifies(it: &Explanation) -> Option<String> {
    let to = (!it.channels.is_empty()).then(|| plain(it.channels.join(", ")));
    if !it.notifies_always {
        return to;
    }
    Some(format!("{}, of every reply, repeats too", to.as_deref().unwrap_or("the inbox alone")))
}

fn trigger(it: &TriggerMeaning) -> String {
    let Pacing { min_gap, max_per_hour, batch, retries } = it.pacing;
    let pacing = listed([
        Some(format!("runs {min_gap} apart or more")),
        max_per_hour.map(|most| format!("{most} an hour at most")),
        Some(format!("{} each at most", counted(batch, "event", "events"))),
        Some(counted(retries, "retry", "retries")),
    ]);
    format!("{}\n  {}", plain(format!("{}: {}", it.source, it.text)), paint(DIM, pacing))
}

fn model(agent: &AgentExplanation) -> Option<String> {
    let name = agent.resolved_model.as_ref().or(agent.model.as_ref())?;
    let whence = match agent.model_source {
        Some(models::Source::Default) => Some("the agent's default".to_owned()),
        Some(models::Source::Settings) => Some("from the agent's own settings".to_owned()),
        _ => agent.model.as_ref().filter(|written| *written != name).map(|written| format!("for {}", quoted(written))),
    };
    let note = agent.model_note.iter().flat_map(|note| note.lines()).map(|line| format!("\n{}", paint(WARY, line)));
    Some(listed([Some(name.clone()), whence]) + &note.collect::<String>())
}

fn price(agent: &AgentExplanation) -> Option<String> {
    let estimate = if agent.price_estimated { "a high estimate, " } else { "" };
    let covered = if agent.pays == Some(Payment::Subscription) { "; what the API would charge" } else { "" };
    let unit = paint(DIM, format!("({estimate}for a million tokens{covered})"));
    agent.price.map(|rates| format!("{} in, {} out {unit}", rates.input, rates.output))
}

fn fallback(it: &FallbackExplanation) -> String {
    listed([
        Some(it.name.clone()),
        it.model.clone(),
        Some(format!("on the {} meter", it.meter)),
        Some(format!("paid {}", it.pays_note)),
    ])
}

fn worst_day(worst: &WorstDay, is_on_plan: bool) -> String {
    let label = if is_on_plan { format!(" ({})", words::NOT_CHARGED) } else { String::new() };
    let most =
        [worst.tokens.map(|tokens| format!("{tokens} tokens")), worst.usd.map(|usd| format!("{usd} at most{label}"))];
    format!("{}; {} binds first", most.into_iter().flatten().collect::<Vec<_>>().join(", "), worst.bound_by)
}

fn listed(parts: impl IntoIterator<Item = Option<String>>) -> String {
    plain(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn worktree(rules: &WorktreeRules, it: &Explanation) -> String {
    let for_pulls = it.on.iter().any(|on| on.source.parts().0 == "github_pr");
    let usual = match (&it.repo, &it.pr) {
        (Some(_), _) => "the default branch of `repo`",
        (None, Some(_)) => "the pull request's base, as the remote has it",
        (None, None) => "the last commit of `dir`",
    };
    let base = if for_pulls { Some("the pull request's head") } else { rules.base.as_deref() };
    listed([
        Some(format!("a branch for each run, from {}", base.unwrap_or(usual))),
        (!rules.copy.is_empty()).then(|| format!("with a copy of {}", rules.copy.join(" and "))),
        rules.setup.as_ref().map(|setup| format!("after {}", quoted(setup))),
    ])
}

fn pr(it: &PrRules) -> String {
    let (kind, base) = (if it.draft { "a draft" } else { "one" }, it.base.as_deref().unwrap_or("the default branch"));
    listed([
        Some(format!("{kind} into {base} for each run that ends verified or reviewed")),
        it.remote.as_ref().map(|remote| format!("through {remote}")),
        (!it.labels.is_empty()).then(|| format!("labelled {}", it.labels.join(" and "))),
        it.max_open.map(|most| format!("at most {most} open")),
        it.babysit.then(|| "looked after until it is closed".to_owned()),
    ])
}

fn metric(it: &Metric) -> String {
    let cases = if it.cases.is_empty() { String::new() } else { format!(" for {}", it.cases.join(" and ")) };
    listed([
        Some(format!("{}; {} is better", quoted(&it.shell), if it.goal == Goal::Min { "lower" } else { "higher" })),
        (it.repeat > 1).then(|| format!("the median of {}", it.repeat)),
        (it.min_gain != Margin::Absolute(Score::ZERO)).then(|| format!("a gain is {} or more", it.min_gain)),
        it.target.map(|target| format!("the target is {target}")),
        it.guard.as_ref().map(|guard| format!("guarded by {}{cases}", quoted(guard))),
    ])
}

fn each(it: &EachExplanation) -> String {
    let items = match &it.items {
        Items::Listed(items) => format!("each of {}", counted(items.len() as u64, "item", "items")),
        Items::Shell(script) => format!("each line of {}", quoted(script)),
        Items::Tasks(file) => format!("each open task in {file}"),
    };
    listed([
        Some(format!("a run for {items}, {} at once", it.parallel)),
        it.once.then(|| "none that has succeeded before".to_owned()),
        it.reduce.as_ref().map(|it| format!("then {}", quoted(it))),
    ])
}

fn adviser(agent: Option<&AgentChoice>) -> String {
    match agent {
        Some(AgentChoice::Named(name)) => name.clone(),
        Some(AgentChoice::Inline(profile)) => profile.program.clone(),
        None | Some(AgentChoice::Default) => "the same agent".to_owned(),
    }
}

fn planner(it: &Planner) -> String {
    let writes = format!("{} writes {} if it is missing", adviser(it.agent.as_ref()), it.spec);
    listed([Some(writes), it.approve.then(|| "for your approval".to_owned())])
}

fn reviewer(it: &Reviewer) -> String {
    listed([
        Some(format!("by {}, against {}", adviser(it.agent.as_ref()), it.spec.as_deref().unwrap_or("the prompt"))),
        it.fork.then(|| "reading the conversation".to_owned()),
        it.answers.then(|| "answering questions".to_owned()),
        (it.fork && it.answers).then(|| "after every pass".to_owned()),
    ])
}
