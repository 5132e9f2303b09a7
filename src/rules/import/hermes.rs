//! A job of Hermes's, from a profile's `cron/jobs.json`.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Setting;
use super::fields::{Fields, Read};
use super::job::{Job, Work};
use super::times::Times;
use crate::model::check::Check;
use crate::model::period::Period;
use crate::model::text::{listed, quoted, shell_word, some_of};

const BOOKKEEPING: &str = "schedule_display updated_at paused_at paused_reason last_status last_error \
    last_delivery_error last_delivery_unverified last_dispatch last_fire_error failure_streak monitor_state origin \
    provider_snapshot model_snapshot fire_claim run_claim pending_slot latest_execution";

/// The top-level `timezone` of a `config.yaml`.
pub fn zone_in_config(yaml: &str) -> Option<&str> {
    let value = yaml.lines().find_map(|line| line.strip_prefix("timezone:"))?.split('#').next()?;
    Some(value.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty() && !listed("null ~", name))
}

pub fn job(mut fields: Fields, setting: &Setting) -> Read<Job> {
    let mut schedule = fields.need("schedule", Fields::table)?;
    let seen = ["next_run_at", "last_run_at", "created_at"].map(|key| fields.moment(key, &setting.zone).ok().flatten());
    let mut times = times(&mut schedule, seen.into_iter().flatten().next(), setting)?;
    if let Some(mut repeat) = fields.table("repeat")? {
        let done = repeat.number("completed")?.unwrap_or(0.0);
        times.runs_left = repeat.number("times")?.filter(|all| *all > 0.0).map(|all| (all - done) as u32);
    }
    let interpreter = fields.word("interpreter")?;
    let script = fields.word("script")?.map(|file| command(&file, interpreter.as_deref(), setting));
    let mut skills = fields.texts("skills")?;
    skills.extend(fields.word("skill")?.filter(|skill| !skills.contains(skill)));
    let prompt = fields.text("prompt")?;
    let (work, feed) = match fields.flag("no_agent")? {
        Some(true) => (Work::Shell(script.ok_or_else(|| fields.wrong("script", "is missing"))?), None),
        _ => {
            let asked = (!skills.is_empty()).then(|| format!("Use these skills: {}.", skills.join(", ")));
            let bare = script.as_ref().map(|_| "Report on the script's output.".to_owned());
            let text = [asked, prompt.or(bare)].into_iter().flatten().reduce(|a, b| format!("{a}\n\n{b}"));
            (Work::Prompt(text.ok_or_else(|| fields.wrong("prompt", "is missing"))?), script)
        }
    };
    let mut job = Job::new(fields.word("id")?, fields.word("name")?, work, times);
    if let Some(profile) = &setting.profile {
        (job.id, job.name) = (format!("{profile}/{}", job.id), format!("{profile} {}", job.name));
    }
    job.dir = fields.word("workdir")?.map(Into::into);
    let model = fields.word("model")?;
    match job.work {
        Work::Shell(_) => job.dir = job.dir.or(setting.home.as_ref().map(|home| home.join("scripts"))),
        Work::Prompt(_) => model.iter().for_each(|model| job.ask_for(model)),
    }
    if !skills.is_empty() {
        job.lost.push(format!("its skills are not copied; install them for your agent: {}", some_of(&skills)));
    }
    gate(&mut fields, feed, &mut job, setting)?;

    let state = fields.word("state")?.map(|it| it.to_lowercase()).filter(|it| listed("paused completed disabled", it));
    if fields.flag("enabled")? == Some(false) || state.is_some() {
        job.off.push(format!("it is {} in Hermes", state.as_deref().unwrap_or("disabled")));
    }
    match &fields.texts("deliver")?[..] {
        [] => {}
        [only] if only == "local" => job.is_silent = true,
        _ => job.lost.push("`deliver` is not carried over; replies go to the inbox and your channels".to_owned()),
    }
    job.lost.extend([schedule.rest("display"), fields.rest(BOOKKEEPING)].concat());
    Ok(job)
}

fn times(schedule: &mut Fields, seen: Option<Timestamp>, setting: &Setting) -> Read<Times> {
    let Setting { zone, now, .. } = setting;
    match &*schedule.need("kind", Fields::word)?.to_lowercase() {
        "once" => Ok(Times::once(schedule.need("run_at", |it, key| it.moment(key, zone))?, zone, *now)),
        "interval" => {
            let period = schedule.period("minutes", Period::minutes(1))?;
            Ok(Times::interval(period.ok_or_else(|| schedule.wrong("minutes", "is not 1 or more"))?, seen, zone, *now))
        }
        "cron" => {
            let text = schedule.need("expr", Fields::word)?;
            let mut fields: Vec<_> = text.split_whitespace().collect();
            // Its library, croniter, has the seconds last.
            if fields.len() == 6 {
                fields.rotate_right(1);
            }
            Times::cron(&fields.join(" "), zone, *now)
        }
        other => Err(schedule.wrong("kind", &format!("is {}, and not once, interval or cron", quoted(other)))),
    }
}

/// Hermes goes by a script's extension, and keeps its scripts in one folder.
fn command(file: &str, interpreter: Option<&str>, setting: &Setting) -> String {
    let scripts = setting.home.as_ref().map_or(PathBuf::from("~/.hermes"), PathBuf::clone).join("scripts");
    let path = if file.starts_with("~/") { file.into() } else { scripts.join(file) };
    let is_shell = Path::new(file).extension().is_some_and(|it| it == "sh" || it == "bash");
    let word = |path: &str| path.strip_prefix("~/").map_or(shell_word(path), |rest| format!("~/{}", shell_word(rest)));
    let program = if is_shell { "bash" } else { interpreter.unwrap_or("python3") };
    format!("{} {}", word(program), word(&path.to_string_lossy()))
}

/// A prompt gets the output of its `when`, as in Hermes it gets that of its script.
fn gate(fields: &mut Fields, feed: Option<String>, job: &mut Job, setting: &Setting) -> Read<()> {
    let script = fields.word("monitor_script")?.map(|file| command(&file, None, setting));
    let page = fields.word("monitor_url")?.map(|url| format!("curl -fsSL --url {}", shell_word(&url)));
    if feed.is_some() {
        job.lost.push("its script is now `when`: a failure skips the run, and `wakeAgent` is not read".to_owned());
    }
    let monitors = script.into_iter().chain(page).map(|changed| Check::Changed { changed, timeout: None });
    let mut all: Vec<_> = monitors.chain(feed.map(|shell| Check::Shell { shell, timeout: None })).collect();
    job.when = if all.len() > 1 { Some(Check::All { all }) } else { all.pop() };
    Ok(())
}
