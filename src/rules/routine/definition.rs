//! A routine file.

use std::path::Path;

use super::budget::{self, budget};
use super::check::{check, gate};
use super::env_file::looks_secret;
use super::notify::{self, notify};
use super::on::on;
use super::paths::Paths;
use super::pool::{fits_a_pool, pool};
use super::schedule::schedule;
use super::table::{Keys, Spans, Table, Value, document};
use super::{agent, each, encoding, looping, pr, sandbox};
use crate::model::agent::{Access, AgentChoice, Context};
use crate::model::check::Check;
use crate::model::event::{Source, Subscription};
use crate::model::fan::Part;
use crate::model::fault::{Diagnostic, Result};
use crate::model::id::RoutineName;
use crate::model::period::Period;
use crate::model::routine::{Format, Loop, MAX_FILE_BYTES, Routine, Snapshot, Timeouts, Trigger, Work};
use crate::model::worktree::WorktreeRules;

#[rustfmt::skip]
pub const TOP_LEVEL: &[&str] = &[
    "name", "description", "dir", "agent", "model", "access", "allow", "context", "prompt", "prompt_file", "checklist",
    "shell", "every", "cron", "at", "timezone", "active_hours", "jitter", "missed", "late_limit", "overlap", "pace",
    "on", "when", "until", "expires", "max_runs", "timeout", "idle_timeout", "pause_after", "env", "env_file",
    "worktree", "sandbox", "pr", "pool", "repo", "fallback", "loop", "each", "budget", "notify",
];
const KEYS: Keys = Keys {
    known: TOP_LEVEL,
    misplaced: &[
        (budget::KEYS, "put it under a [budget] line, at the end of the file"),
        (looping::KEYS, "put it under a [loop] line, at the end of the file"),
        (each::KEYS, "put it under an [each] line, at the end of the file"),
        (notify::KEYS, "put it under a [notify] line, at the end of the file"),
    ],
};
pub const NO_HOSTS_FOR_SETUP: &str = "with network = [] `setup` can download nothing; list the hosts of your package index and of its files in `network`";
const ABOVE: &[(&[&str], &str)] =
    &[(TOP_LEVEL, "move it above the first [table] line: a table takes every key below it")];

#[derive(Debug, Clone)]
pub struct Parsed {
    pub routine: Routine,
    pub spans: Spans,
    pub warnings: Vec<String>,
}

pub fn parse(snapshot: &Snapshot) -> Result<Parsed> {
    parse_in(snapshot, None)
}

/// With `dir` in place of the one that it names.
pub fn parse_in(snapshot: &Snapshot, dir: Option<&Path>) -> Result<Parsed> {
    read(snapshot, dir).map_err(|diagnostic| diagnostic.in_file(snapshot.origin().as_ref(), &snapshot.text))
}

fn read(snapshot: &Snapshot, dir: Option<&Path>) -> Result<Parsed, Diagnostic> {
    if snapshot.text.len() > MAX_FILE_BYTES {
        return Err(encoding::too_large());
    }
    let entries = document(&snapshot.text)?;
    let table = Table::new(&entries, &KEYS)?;
    let folder = snapshot.file.parent().unwrap_or(Path::new("/"));
    let beside_file = Paths { base: folder, user_home: snapshot.user_home.as_deref() };
    let named = table.read("dir", |value| beside_file.path(value))?;
    let dir = dir.map(Path::to_owned).or(named).unwrap_or_else(|| folder.to_owned());
    let paths = Paths { base: &dir, ..beside_file };

    let work = match snapshot.format {
        Format::Toml | Format::Line => work(table, paths)?,
        Format::Checklist => Work::Checklist(snapshot.file.clone()),
    };
    let mut until = table.read("until", |value| check(value, paths))?;
    let mut looping = table.read("loop", |value| looping::looping(value, paths, ABOVE))?;
    let mut on = table.read("on", |value| on(value, paths, !matches!(work, Work::Shell(_))))?.unwrap_or_default();
    let each = table.read("each", |value| match work {
        Work::Checklist(_) => {
            Err(Diagnostic::new("a checklist cannot fan out", "use `prompt`, with tasks = \"FILE\" under [each]"))
        }
        _ if has_pulls(&on) => {
            Err(Diagnostic::new("a run on a pull request cannot fan out", "remove [each], or `github_pr`"))
        }
        _ if on.iter().any(|it| it.source.issues().is_some()) => {
            Err(Diagnostic::new("a run on an issue cannot fan out", "remove [each], or `github_issue`"))
        }
        _ => each::each(value, paths, ABOVE),
    })?;
    let unscheduled = match work {
        _ if !on.is_empty() => Trigger::Manual,
        _ if until.is_some() || looping.is_some() || each.is_some() => Trigger::Once,
        Work::Checklist(_) => Trigger::Every(Period::minutes(30)),
        _ => Trigger::Manual,
    };
    let schedule = schedule(table, unscheduled)?;
    let pr = table
        .read("pr", |value| match pr::pr(value, &mut on)? {
            Some(rules) if rules.babysit && each.is_some() => Err(value.diagnostic(
                "a run on a pull request cannot fan out",
                "remove `babysit`, and watch them with `github_pr` in another routine",
            )),
            rules => Ok(rules),
        })?
        .flatten();
    if let Some(goal) = until.take_if(|_| schedule.trigger == Trigger::Once) {
        looping =
            Some(with_goal(looping, goal).map_err(|diagnostic| diagnostic.at(table.get("until").map(Value::span)))?);
    }
    // A script may rightly be silent for hours, so only an agent has an idle limit by default.
    let default_idle = (!matches!(work, Work::Shell(_))).then_some(Period::minutes(15));

    let routine = Routine {
        name: name(table, snapshot)?,
        description: table.read("description", Value::raw)?,
        agent: table.read("agent", |value| agent::choice(value, paths))?.unwrap_or(AgentChoice::Default),
        model: table.read("model", Value::trimmed)?,
        fallback: table.read("fallback", |value| agent::fallback(value, paths))?,
        access: table.read("access", Value::choice)?.unwrap_or(Access::Edit),
        allow: table.read("allow", agent::allow)?.unwrap_or_default(),
        context: table.read("context", Value::choice)?.unwrap_or(Context::Fresh),
        when: table.read("when", |value| gate(value, paths))?,
        worktree: worktree(table, &on, looping.as_ref(), pr.is_some())?,
        sandbox: table.read("sandbox", |value| sandbox::sandbox(value, paths))?.flatten(),
        pool: pool(table)?,
        part: Part::Whole,
        each,
        pr,
        expires: table.read("expires", Value::parse)?,
        max_runs: table.read("max_runs", |value| value.count_or("unlimited"))?.flatten(),
        pause_after: table.read("pause_after", |value| value.count_or("never"))?.unwrap_or(Some(5)),
        timeouts: Timeouts {
            total: table.read("timeout", Value::period)?.unwrap_or(Period::hours(1)),
            idle: table.read("idle_timeout", Value::period)?.or(default_idle),
        },
        path: snapshot.path.clone(),
        env: table.read("env", agent::env)?.unwrap_or_default(),
        env_file: table.read("env_file", |value| paths.path(value))?,
        budget: table.read("budget", |value| budget(value, ABOVE))?.unwrap_or_default(),
        quota: table.read("budget", budget::quota)?.unwrap_or_default(),
        notify: table.read("notify", |value| notify(value, ABOVE))?.unwrap_or_default(),
        work,
        schedule,
        on,
        until,
        looping,
        dir,
    };
    if routine.leaders().any(|leader| *leader == routine.name) {
        let diagnostic =
            Diagnostic::new("a routine that runs after itself is a cycle", "to repeat its work, use [loop] or `every`");
        return Err(diagnostic.at(table.get("on").map(Value::span)));
    }
    routine.pool.iter().try_for_each(|_| fits_a_pool(&routine, table))?;
    Ok(Parsed { warnings: warnings(&routine, table), routine, spans: table.spans() })
}

fn name(table: Table<'_>, snapshot: &Snapshot) -> Result<RoutineName, Diagnostic> {
    if let Some(name) = snapshot.name.clone().or(table.read("name", Value::parse)?) {
        return Ok(name);
    }
    let stem = snapshot.file.file_stem().unwrap_or_default().to_string_lossy();
    RoutineName::from_stem(&if snapshot.format == Format::Checklist { stem.to_lowercase() } else { stem.into_owned() })
}

fn work(table: Table<'_>, paths: Paths<'_>) -> Result<Work, Diagnostic> {
    let kinds = ["prompt", "prompt_file", "checklist", "shell"];
    let Some(value) =
        table.one_of(&kinds, "kinds of work", "keep one; a command that guards a prompt goes in `when`")?
    else {
        let fix = "add one of `prompt`, `prompt_file`, `checklist` or `shell`, above any [table] line";
        return Err(Diagnostic::new("this routine has no work", fix).at(0..0));
    };
    match value.key {
        "prompt" => value.text().map(Work::Prompt),
        "prompt_file" => paths.path(value).map(Work::PromptFile),
        "checklist" => paths.path(value).map(Work::Checklist),
        _ => value.text().map(Work::Shell),
    }
}

fn has_pulls(on: &[Subscription]) -> bool {
    on.iter().any(|it| matches!(it.source, Source::GithubPr(_)))
}

fn worktree(
    table: Table<'_>,
    on: &[Subscription],
    looping: Option<&Loop>,
    has_pr: bool,
) -> Result<Option<WorktreeRules>, Diagnostic> {
    let is_measured = looping.is_some_and(|looping| looping.metric.is_some());
    let needs =
        [("pr", has_pr), ("github_pr", has_pulls(on)), ("metric", is_measured), ("repo", table.get("repo").is_some())];
    let needs = needs.into_iter().find_map(|(key, is_set)| is_set.then_some(key));
    let read = |value: Value<'_>| match (looping::worktree(value)?, needs) {
        (None, Some(key)) => Err(value.diagnostic(format!("`{key}` always works in a worktree"), "remove this line")),
        (rules, _) => Ok(rules),
    };
    Ok(table.read("worktree", read)?.flatten().or(needs.map(|_| WorktreeRules::default())))
}

fn with_goal(looping: Option<Loop>, goal: Check) -> Result<Loop, Diagnostic> {
    match looping {
        Some(Loop { until: Some(_), .. }) => Err(Diagnostic::new(
            "with no schedule, `until` is the loop's goal, and [loop] has one too",
            "keep one, or join them with { all = […] }",
        )),
        looping => Ok(Loop { until: Some(goal), ..looping.unwrap_or_default() }),
    }
}

/// What is valid, and probably not what its writer meant.
fn warnings(routine: &Routine, table: Table<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut idle_keys = |keys: &[&str], why: &str| {
        warnings.extend(
            keys.iter().filter(|key| table.get(key).is_some()).map(|key| format!("`{key}` has no effect {why}")),
        );
    };
    if !routine.uses_agent() {
        let reduces = routine.each.as_ref().is_some_and(|each| each.reduce.is_some());
        idle_keys(&["access", "context", "pause_after"][usize::from(reduces)..], "on a `shell` routine");
    }
    if !routine.calls_model() {
        idle_keys(&["agent", "model", "fallback", "allow", "budget"], "on a `shell` routine");
    }
    if routine.schedule.trigger == Trigger::Manual {
        let keys = ["jitter", "overlap", "active_hours"];
        idle_keys(&keys[..if routine.on.is_empty() { 3 } else { 2 }], "with no `every`, `cron` or `at`");
    }
    if let Some(looping) = &routine.looping {
        if routine.goals().next().is_none() && looping.review.is_none() && !looping.approve && looping.metric.is_none()
        {
            warnings.push("the loop has no `until`, so it uses all its passes and ends `exhausted`".to_owned());
        }
        if routine.uses_agent() && routine.access == Access::Read && looping.stall_after == Loop::default().stall_after
        {
            warnings
                .push("a loop that only reads changes nothing, so it stalls; set stall_after = \"never\"".to_owned());
        }
    }
    let has_last_word =
        routine.looping.as_ref().is_some_and(|it| it.review.is_some() || it.approve || it.metric.is_some());
    if routine.pr.is_some() && routine.goals().next().is_none() && !has_last_word {
        warnings.push("with no `until` no run ends verified, so `pr` opens nothing by itself".to_owned());
    }
    let has_no_hosts = routine.sandbox.as_ref().is_some_and(|it| it.network.as_ref().is_some_and(Vec::is_empty));
    if has_no_hosts && routine.worktree.as_ref().is_some_and(|it| it.setup.is_some()) {
        warnings.push(NO_HOSTS_FOR_SETUP.to_owned());
    }
    if routine.tracker(None).is_some() {
        if routine.worktree.is_none() && routine.may_write() {
            warnings.push(
                "a run on a stranger's issue can write your checkout's git hooks; set worktree = true".to_owned(),
            );
        }
        if routine.until.is_some() {
            warnings
                .push("this `until` finishes the whole routine; the goal for each issue goes under [loop]".to_owned());
        }
        if routine.uses_agent()
            && routine.sandbox.as_ref().is_none_or(|it| it.network.is_none() || it.readable.is_none())
        {
            warnings.push("strangers write issues, and this agent can read your files or send them; add sandbox = { network = [], readable = [] }".to_owned());
        }
    }
    if routine.takes_turns() && routine.each.as_ref().is_some_and(|each| each.parallel > 1) {
        warnings.push(
            "its children may write in one folder, so they take turns; set worktree = true, or access = \"read\""
                .to_owned(),
        );
    }
    if routine.until.iter().chain(routine.loop_goal()).any(Check::watches_change) {
        warnings.push("`changed` holds the first time, so as a goal it can be met before any work".to_owned());
    }
    if let Trigger::Cron(cron) = &routine.schedule.trigger {
        warnings.extend(cron.doubt());
    }
    warnings.extend(notify::doubts(&routine.notify));
    let quiet_hours = &routine.notify.quiet_hours;
    if !quiet_hours.0.is_empty() && quiet_hours.closing(jiff::Timestamp::UNIX_EPOCH, &jiff::tz::TimeZone::UTC).is_none()
    {
        warnings.push("`quiet_hours` never end, so they are ignored; to = [] sends nothing".to_owned());
    }
    let agent_env = if let AgentChoice::Inline(profile) = &routine.agent { Some(&profile.env) } else { None };
    for name in routine.env.keys().chain(agent_env.into_iter().flat_map(|env| env.keys())) {
        if looks_secret(name) {
            warnings.push(format!("`env` is stored in the database; move {name} to an `env_file`"));
        }
        if TOP_LEVEL.contains(&&**name) {
            warnings.push(format!("`{name}` stands under [env], so it is a variable; move it up to make it a setting"));
        }
    }
    warnings
}
