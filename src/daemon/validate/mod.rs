//! Whether a well-formed routine can run here: its folder, its files, its agent and its times.

mod sandbox;

use jiff::Timestamp;

use crate::model::agent::{Access, AgentChoice, Context};
use crate::model::check::Check;
use crate::model::config::Config;
use crate::model::event;
use crate::model::fan::Items;
use crate::model::fault::{Diagnostic, Result};
use crate::model::period::Period;
use crate::model::routine::{Format, Loop, Routine, Snapshot, Trigger, Work};
use crate::rules::routine::env_file::looks_secret;
use crate::rules::routine::{self, Parsed, Spans, encoding};
use crate::rules::schedule::{Timetable, phases};
use crate::rules::todo;
use crate::system::git;
use crate::system::github::{api_url, doubt_on_token};
use crate::system::leaks;
use crate::system::load::{self, Surroundings, as_diagnostic, read_env};
use crate::system::project;
use crate::work::agent::{self, choice};
use crate::work::exec;

/// How the routine is being offered, which decides how strict its times are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// `loopctl add` or `check`: a time that has passed is a slip.
    Hand,
    /// A routines folder: its times may have passed while the daemon was down.
    Folder,
    /// `loopctl run`: its times do not matter.
    Foreground,
}

pub fn validate(snapshot: &Snapshot, source: Source, config: &Config, now: Timestamp) -> Result<Parsed> {
    let mut parsed = routine::parse(snapshot)?;
    let Parsed { routine, spans, warnings } = &mut parsed;
    let mut test = || {
        warnings.extend(at_odds(routine));
        if let (Format::Line, Work::Prompt(prompt)) = (snapshot.format, &routine.work) {
            warnings.extend(routine::line::warnings(prompt));
        }
        test_command(routine).map_err(|diagnostic| diagnostic.at(spans.of(&["until", "loop"])))?;
        channels(routine, config).map_err(|diagnostic| diagnostic.at(spans.of(&["notify"])))?;
        if routine.pool.is_some() {
            pool(routine, spans, config)?;
            // The rest is the worker's to find.
            return times(routine, spans, source, config, now);
        }
        folder(routine, spans, source)?;
        repository(routine, warnings)
            .map_err(|diagnostic| diagnostic.at(spans.of(&["worktree", "pr", "on", "loop"])))?;
        loop_files(routine, warnings);
        warnings.extend(routine.on.iter().filter_map(|it| folder_for_glob(routine, &it.source)));
        // These take a while, and a folder's warnings have no reader.
        if source != Source::Folder {
            warnings
                .extend(git::lint(routine).into_iter().chain(idle_patterns(routine)).chain(foreseen_leaks(routine)));
            warnings.extend(commands(routine).filter_map(|command| project::doubt_on(command, &routine.dir)).take(1));
            if routine.acts_on_github() {
                // Only a warning, as the daemon may have variables that this process lacks.
                warnings.extend(doubt_on_token(&Surroundings::of(config, Some(routine))));
            }
        }
        work_file(routine, warnings).map_err(|diagnostic| diagnostic.at(spans.of(&["prompt_file", "checklist"])))?;
        own_env(routine, warnings).map_err(|diagnostic| diagnostic.at(spans.of(&["env_file"])))?;
        agents(routine, spans, source, config, warnings)?;
        sandbox::sandbox(routine, config, warnings).map_err(|diagnostic| diagnostic.at(spans.of(&["sandbox"])))?;
        github(routine, config).map_err(|diagnostic| diagnostic.at(spans.of(&["on"])))?;
        times(routine, spans, source, config, now)
    };
    test().map_err(|diagnostic| diagnostic.in_file(snapshot.origin().as_ref(), &snapshot.text))?;
    Ok(parsed)
}

/// Those of its goals.
fn commands(routine: &Routine) -> impl Iterator<Item = &str> {
    routine.goals().flat_map(Check::leaves).filter_map(Check::command)
}

fn test_command(routine: &Routine) -> Result<(), Diagnostic> {
    let fix = format!("write the command that runs this project's tests in place of {}", project::TO_FILL_IN);
    let is_open = commands(routine).any(|command| command == project::TO_FILL_IN);
    if is_open { Err(Diagnostic::new("`until` has no test command yet", fix)) } else { Ok(()) }
}

fn pool(routine: &Routine, spans: &Spans, config: &Config) -> Result<(), Diagnostic> {
    let diagnostic = match &config.temporal {
        _ if let Err(lack) = crate::daemon::run::pools("`pool`") => lack,
        None => Diagnostic::no_temporal_server(),
        Some(_) if routine.calls_model() && spans.of(&["dir", "repo"]).is_none() => Diagnostic::new(
            "a routine with a `pool` must say where its agent works",
            "add repo = \"URL\", or a `dir` that each worker has",
        ),
        Some(_) => return Ok(()),
    };
    Err(diagnostic.at(spans.of(&["pool"])))
}

fn folder(routine: &Routine, spans: &Spans, source: Source) -> Result<(), Diagnostic> {
    if source == Source::Folder
        && (routine.uses_agent() || routine.each.iter().any(|it| it.reduce.is_some()))
        && spans.of(&["dir"]).is_none()
    {
        let diagnostic = Diagnostic::new(
            "a routine in a routines folder must say where its agent works, or the agent could edit the routines",
            "add a line such as dir = \"~/code/app\"",
        );
        return Err(diagnostic.at(spans.of(&["prompt", "prompt_file", "checklist", "each"])));
    }
    if !routine.dir.is_dir() {
        let cause = format!("there is no folder {}", routine.dir.display());
        return Err(Diagnostic::new(cause, "create it, or correct `dir`").at(spans.of(&["dir"])));
    }
    Ok(())
}

fn repository(routine: &Routine, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
    let Some(rules) = &routine.worktree else { return Ok(()) };
    if !routine.dir.ancestors().any(|dir| dir.join(".git").exists()) {
        let cause = format!("{} is not in a git repository", routine.dir.display());
        let fix = "set `dir` to a checkout, or run `git init` there and commit; a worktree needs one";
        return Err(Diagnostic::new(cause, fix));
    }
    let missing = rules.copy.iter().filter(|name| !routine.dir.join(name).exists());
    warnings.extend(missing.map(|name| format!("`copy` names {name}, which is not there; a run fails without it")));
    Ok(())
}

/// Only warnings, as a planner, a `setup` or another branch may provide them.
fn loop_files(routine: &Routine, warnings: &mut Vec<String>) {
    let looping = routine.looping.as_ref();
    if looping.is_some_and(|looping| looping.plan.is_some()) {
        return;
    }
    let read = |file: &str| load::prose(&routine.dir.join(file)).map_err(|fault| fault.message);
    let specs = looping.map(Loop::specs).unwrap_or_default().into_iter().filter_map(|spec| read(&spec).err());
    let items =
        routine.each.as_ref().and_then(|each| if let Items::Tasks(file) = &each.items { Some(&**file) } else { None });
    let tasks = routine.task_list().or(items).and_then(|file| {
        read(file).and_then(|text| todo::progress(&text, &[]).map_err(|why| format!("{file}: {why}"))).err()
    });
    warnings.extend(specs.chain(tasks).map(|why| format!("a run would fail now: {why}")));
}

/// Keys that are each right, and defeat one another.
fn at_odds(routine: &Routine) -> Vec<String> {
    let is_idle = routine.metric().is_some() && routine.uses_agent() && routine.access == Access::Read;
    let idle = is_idle.then(|| "with access = \"read\" an experiment can change nothing".to_owned());
    let of_children = routine.each.iter().flat_map(|each| &each.budget).filter_map(|(key, amount)| {
        let (child, all) = ((*amount)?, (*routine.budget.get(key)?)?);
        (child.count() > all.count())
            .then(|| format!("each child may spend {child}, and all of them together only {all}"))
    });
    idle.into_iter().chain(of_children).collect()
}

fn folder_for_glob(routine: &Routine, source: &event::Source) -> Option<String> {
    let event::Source::File(event::FileWatch { pattern, .. }) = source else { return None };
    (pattern.ends_with('/') || routine.dir.join(pattern).is_dir())
        .then(|| format!("{pattern} is a folder, and only files are events; write {}/*", pattern.trim_end_matches('/')))
}

fn foreseen_leaks(routine: &Routine) -> Vec<String> {
    let Some((worktree, rules)) = routine.worktree.as_ref().zip(routine.own_rules()) else { return Vec::new() };
    let inherited = leaks::VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let env = inherited.chain(routine.path.clone().map(|path| ("PATH".to_owned(), path))).chain(routine.env.clone());
    leaks::foreseen(&routine.dir, worktree, &rules, &env.collect()).iter().map(ToString::to_string).collect()
}

fn idle_patterns(routine: &Routine) -> Vec<String> {
    let idle = routine.looping.iter().flat_map(|looping| exec::unmatched(&routine.dir, &looping.protect));
    let hint = |pattern: &str| {
        if pattern.starts_with("*.") { format!("; **/{pattern} looks in folders too") } else { String::new() }
    };
    idle.map(|pattern| format!("`protect` has {pattern}, which matches no file{}", hint(&pattern))).collect()
}

fn work_file(routine: &Routine, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
    let (Work::PromptFile(file) | Work::Checklist(file)) = &routine.work else { return Ok(()) };
    if !encoding::decode(&load::bytes(file).map_err(as_diagnostic)?).1 {
        warnings.push(format!("{} is not UTF-8, so some of its characters are lost; save it as UTF-8", file.display()));
    }
    Ok(())
}

/// The routine's own `env_file`.
fn own_env(routine: &Routine, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
    let env = read_env(routine.env_file.as_deref())?;
    let is_plain = |value: &str| {
        let is_one_kind = value.bytes().all(|b| b.is_ascii_lowercase()) || value.bytes().all(|b| b.is_ascii_digit());
        is_one_kind && (4..=11).contains(&value.len()) && !matches!(value, "true" | "false")
    };
    let names = env.iter().filter(|(name, value)| is_plain(value) && !looks_secret(name)).map(|(name, _)| name);
    warnings.extend(names.map(|name| {
        format!("the value of {name} is masked wherever it appears; if it is no secret, move it to `env`")
    }));
    Ok(())
}

fn agents(
    routine: &Routine,
    spans: &Spans,
    source: Source,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), Diagnostic> {
    let around = Surroundings::of(config, Some(routine));
    for choice in routine.fallback.iter().flatten() {
        let at = |diagnostic: Diagnostic| diagnostic.at(spans.of(&["fallback"]));
        let profile = choice::profile(config, routine, Some(choice)).map_err(at)?;
        agent::of(profile.kind).fits(&profile, Context::Fresh).map_err(at)?;
    }
    let is_needed = routine.uses_agent() || routine.each.as_ref().is_some_and(|each| each.reduce.is_some());
    let work =
        is_needed.then_some((None, routine.context, &["agent", "prompt", "prompt_file", "checklist", "each"][..]));
    let judges = routine.advisers().into_iter().map(|judge| (judge, Context::Fresh, &["until", "loop"][..]));
    for (judge, context, keys) in work.into_iter().chain(judges) {
        let at = |first: &[&str]| spans.of(first).filter(|_| judge.is_none()).or(spans.of(keys));
        let profile = choice::profile(config, routine, judge).map_err(|diagnostic| diagnostic.at(at(&[])))?;
        let is_named = judge.is_some() || routine.agent != AgentChoice::Default;
        if !around.has(&profile) {
            let diagnostic = choice::missing_program(&profile, is_named || config.default_agent.is_some());
            if keys[0] != "agent" || !config.may_go_without_agent(routine) {
                return Err(diagnostic.at(at(&[])));
            }
            warnings.push(format!("{}, so what is due goes to the inbox as it is", diagnostic.cause));
            continue;
        }
        agent::of(profile.kind).fits(&profile, context).map_err(|diagnostic| diagnostic.at(at(&[])))?;
        // The rest reads the agent's own files, and a folder may hold many thousands of routines.
        if source == Source::Folder {
            continue;
        }
        let route = choice::route(&around, &profile);
        let is_chosen = is_named || routine.model.is_none();
        let vendor =
            choice::right_vendor(&profile, &route, is_chosen).map_err(|diagnostic| diagnostic.at(at(&["model"])))?;
        let price =
            choice::model(&around, &profile).and_then(|model| choice::doubt_on_price(config, routine, &model, &route));
        let tight = choice::too_tight(config, routine, &profile, &route);
        let tools = match keys[0] {
            "agent" => choice::doubts_on_tools(&around, &profile, routine.access, &work_text(routine)),
            _ => choice::doubts_on_tools(&around, &profile, Access::Read, ""),
        };
        // Only a warning, as the daemon may have variables that this process lacks.
        for warning in [route.problem.map(|diagnostic| diagnostic.to_string()), vendor, price, tight]
            .into_iter()
            .flatten()
            .chain(tools)
        {
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
        }
    }
    Ok(())
}

fn work_text(routine: &Routine) -> String {
    match &routine.work {
        Work::Prompt(text) => text.clone(),
        Work::PromptFile(file) | Work::Checklist(file) => load::prose(file).unwrap_or_default(),
        Work::Shell(_) => String::new(),
    }
}

fn github(routine: &Routine, config: &Config) -> Result<(), Diagnostic> {
    routine.on.iter().try_for_each(|subscription| match &subscription.source {
        event::Source::GithubPr(watch) => api_url(&watch.host, &Surroundings::of(config, Some(routine))).map(drop),
        event::Source::GithubIssue(watch) => {
            api_url(&watch.hosted.host, &Surroundings::of(config, Some(routine))).map(drop)
        }
        _ => Ok(()),
    })
}

fn channels(routine: &Routine, config: &Config) -> Result<(), Diagnostic> {
    let Some(name) = routine.notify.to.iter().flatten().find(|name| !config.channels.contains_key(*name)) else {
        return Ok(());
    };
    Err(config.unknown_channel(name))
}

fn times(routine: &Routine, spans: &Spans, source: Source, config: &Config, now: Timestamp) -> Result<(), Diagnostic> {
    if source != Source::Hand {
        return Ok(());
    }
    let at = if let Trigger::At(moment) = routine.schedule.trigger { Some(moment) } else { None };
    for (key, moment) in [("at", at), ("expires", routine.expires)] {
        let fits = moment.map_or(Ok(()), |moment| moment.fits(now, config.zone_of(routine)));
        fits.map_err(|diagnostic| diagnostic.at(spans.of(&[key])))?;
    }
    let mut standing = phases::fresh(routine, now, &config.timezone);
    let refuse = |key, cause: &str, fix: &str| Err(Diagnostic::new(cause, fix).at(spans.of(&[key])));
    if standing.expires_at.take().is_some_and(|end| end <= now) {
        return refuse("expires", "`expires` has passed", "write a later moment, or a length of time such as \"7d\"");
    }
    let table = Timetable::new(routine, &standing, &config.timezone);
    let Some(first) = table.due_after(None) else { return Ok(()) };
    if matches!(routine.schedule.trigger, Trigger::At(_)) && first < Period::minutes(1).before(now) {
        return refuse("at", "`at` has passed", "write a later moment, or one such as \"in 2h\"");
    }
    if table.starts(None).next().is_none() {
        return refuse(
            "active_hours",
            "the schedule never fires within `active_hours`",
            "widen the hours, or move the schedule",
        );
    }
    Ok(())
}
