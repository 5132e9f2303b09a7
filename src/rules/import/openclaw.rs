//! A job of OpenClaw's, from `jobs.json` or from the table `cron_jobs`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Setting;
use super::fields::{Fields, Read};
use super::job::{Job, Work};
use super::times::{Due, Times};
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::text::{quoted, shell_word, some_of};

const BOOKKEEPING: &str = "updatedAtMs declarationKey owner configRevision displayName";

pub fn job(mut fields: Fields, setting: &Setting) -> Read<Job> {
    let (mut schedule, mut payload) = (fields.need("schedule", Fields::table)?, fields.need("payload", Fields::table)?);
    let created = fields.moment("createdAtMs", &TimeZone::UTC)?;
    let next = fields.table("state").ok().flatten().and_then(|mut it| it.moment("nextRunAtMs", &TimeZone::UTC).ok()?);
    let kind = schedule.need("kind", Fields::word)?.to_lowercase();
    let times = times(&kind, &mut schedule, next.or(created), setting)?;
    let id = fields.word("id")?.or(fields.word("jobId")?);
    let mut job = Job::new(id, fields.word("name")?, work(&mut payload)?, times);
    job.description = fields.word("description")?;
    job.dir = payload.word("cwd")?.map(Into::into).or(setting.workspace.clone());
    job.timeout = payload.period("timeoutSeconds", Period::seconds(1))?;
    job.idle_timeout = payload.period("noOutputTimeoutSeconds", Period::seconds(1))?;
    payload.word("model")?.inspect(|model| job.ask_for(model));

    if fields.flag("enabled")? == Some(false) {
        job.off.push("it is disabled in OpenClaw".to_owned());
    }
    if matches!(job.times.due, Due::Never) {
        job.off.push(format!("loopd has no {} schedule; wake it with `on`, or `loopctl start`", quoted(&kind)));
    }
    if fields.had("trigger") {
        job.off.push("its `trigger` is a script that only OpenClaw runs; write the condition as `when`".to_owned());
    }
    if let Some(names) = payload.table("env")?.map(Fields::keys).filter(|names| !names.is_empty()) {
        job.off.push(format!("the values of its `env` are not copied; set {} in an `env_file`", some_of(&names)));
    }
    if fields.flag("deleteAfterRun")? == Some(true) && kind != "at" {
        job.lost.push("`deleteAfterRun` is not carried over; `max_runs` ends a routine".to_owned());
    }
    session(&mut fields, &mut job)?;
    if let Some(mut delivery) = fields.table("delivery")? {
        match delivery.word("mode")?.as_deref() {
            Some("none") => job.is_silent = true,
            _ => job.lost.push("`delivery` is not carried over; replies go to the inbox and your channels".to_owned()),
        }
        job.lost.extend(delivery.rest("channel to threadId accountId bestEffort"));
    }
    job.lost.extend([schedule.rest(""), payload.rest(""), fields.rest(BOOKKEEPING)].concat());
    Ok(job)
}

fn times(kind: &str, schedule: &mut Fields, seen: Option<Timestamp>, setting: &Setting) -> Read<Times> {
    let Setting { zone, now, .. } = setting;
    match kind {
        "at" => {
            let at = schedule.moment("atMs", &TimeZone::UTC)?.or(schedule.moment("at", &TimeZone::UTC)?);
            Ok(Times::once(at.ok_or_else(|| schedule.wrong("at", "is missing"))?, zone, *now))
        }
        "every" => {
            let period = schedule.period("everyMs", Period::TICK)?;
            let period = period.ok_or_else(|| schedule.wrong("everyMs", "is not 1 or more"))?;
            Ok(Times::interval(period, schedule.moment("anchorMs", &TimeZone::UTC)?.or(seen), zone, *now))
        }
        "cron" => {
            let text = schedule.word("expr")?.map_or_else(|| schedule.word("cron"), |text| Ok(Some(text)))?;
            let text = text.ok_or_else(|| schedule.wrong("expr", "is missing"))?;
            let times = Times::cron(&text, schedule.zone("tz")?.as_ref().unwrap_or(zone), *now)?;
            Ok(Times { jitter: schedule.period("staggerMs", Period::TICK)?, ..times })
        }
        _ => Ok(Times::new(Due::Never, zone, Vec::new())),
    }
}

fn work(payload: &mut Fields) -> Read<Work> {
    let kind = payload.need("kind", Fields::word)?;
    match &*kind.to_lowercase() {
        "agentturn" => payload.need("message", Fields::text).map(Work::Prompt),
        "systemevent" => payload.need("text", Fields::text).map(Work::Prompt),
        "command" => {
            let argv = payload.texts("argv")?;
            let (program, args) = argv.split_first().ok_or_else(|| payload.wrong("argv", "is missing"))?;
            // A bare first word with `=` would set a variable.
            let program = match shell_word(program) {
                bare if bare == *program && bare.contains('=') => format!("'{bare}'"),
                word => word,
            };
            let command = [program].into_iter().chain(args.iter().map(|arg| shell_word(arg)));
            let input = payload.text("input")?.map(|input| format!("printf %s {} | ", shell_word(&input)));
            Ok(Work::Shell(input.unwrap_or_default() + &command.collect::<Vec<_>>().join(" ")))
        }
        "heartbeat" => {
            Err(Diagnostic::new("it is OpenClaw's heartbeat", "run `loopctl add HEARTBEAT.md` in its workspace"))
        }
        _ => Err(Diagnostic::new(
            format!("only OpenClaw runs a payload of the kind {}", quoted(&kind)),
            "write its routine by hand, with `shell` or `prompt`",
        )),
    }
}

fn session(fields: &mut Fields, job: &mut Job) -> Read<()> {
    let target = fields.word("sessionTarget")?.filter(|it| !it.eq_ignore_ascii_case("isolated"));
    let waits = fields.word("wakeMode")?.is_some_and(|mode| mode != "now");
    if let (Some(target), Work::Prompt(_)) = (target, &job.work) {
        job.keeps_conversation = target.starts_with("session:");
        job.lost.push(format!("it ran in the session {}, whose history is not carried over", quoted(&target)));
        job.lost.extend(waits.then(|| "`wakeMode` is not carried over: it waits for no heartbeat".to_owned()));
    }
    if let Some(agent) = fields.word("agentId")?.filter(|agent| agent != "main") {
        job.lost.push(format!("the workspace and settings of its agent {} are not carried over", quoted(&agent)));
    }
    Ok(())
}
