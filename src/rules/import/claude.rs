//! A scheduled task of Claude Code's, from a project's `.claude/scheduled_tasks.json`.

use std::path::PathBuf;

use super::Setting;
use super::fields::{Fields, Read};
use super::job::{Job, Work};
use super::times::Times;
use crate::model::agent::AgentKind;
use crate::model::period::Period;

const BOOKKEEPING: &str = "lastFiredAt createdBySessionId createdByPid createdByProcStart createdUnderSignIn";
const USUAL_AGE: Period = Period::hours(30 * 24);

pub fn job(mut fields: Fields, setting: &Setting) -> Read<Job> {
    let Setting { zone, now, .. } = setting;
    let cron = fields.need("cron", Fields::word)?;
    let created = fields.moment("createdAt", zone)?.unwrap_or(*now);
    let age = fields.period("maxAgeMs", Period::TICK)?.unwrap_or(USUAL_AGE);
    let expires = (fields.flag("permanent")? != Some(true)).then(|| age.after(created));
    let times = if fields.flag("recurring")? == Some(true) {
        Times { expires, ..Times::cron(&cron, zone, *now)? }
    } else {
        // Its one time is the first after it was made, and not the next from now, which may be a year on.
        let first = Times::cron(&cron, zone, created)?.original.first().copied();
        Times::once(first.ok_or_else(|| fields.wrong("cron", "never fires"))?, zone, *now)
    };
    let mut job = Job::new(fields.word("id")?, None, Work::Prompt(fields.need("prompt", Fields::text)?), times);
    job.agent = Some(AgentKind::Claude);
    // A project that has moved took its tasks along.
    job.dir = setting.workspace.clone().or(fields.word("createdInProject")?.map(PathBuf::from));
    if fields.flag("enabled")? == Some(false) {
        job.off.push("it is disabled in Claude Code".to_owned());
    }
    job.lost.extend(fields.rest(BOOKKEEPING));
    Ok(job)
}
