//! An automation of the Codex app's, from its `automation.toml`.

use std::path::Path;

use super::fields::{Fields, Read};
use super::job::{Job, Work};
use super::{Setting, recurrence};
use crate::model::agent::AgentKind;
use crate::model::text::quoted;

const BOOKKEEPING: &str = "version updated_at last_run_at next_run_at";
const MAX_FOLDERS: usize = 100;

/// It runs in each of its folders, and a routine has one.
pub fn jobs(mut fields: Fields, setting: &Setting) -> Read<Vec<Job>> {
    let created = fields.moment("created_at", &setting.zone)?.unwrap_or(setting.now);
    let rule = recurrence::read(&fields.need("rrule", Fields::text)?, created, &setting.zone, setting.now)?;
    let work = Work::Prompt(fields.need("prompt", Fields::text)?);
    let mut job = Job::new(fields.word("id")?, fields.word("name")?, work, rule.times);
    (job.agent, job.model, job.off) = (Some(AgentKind::Codex), fields.word("model")?, rule.off);
    if let Some(status) = fields.word("status")?.filter(|it| !it.eq_ignore_ascii_case("active")) {
        job.off.push(format!("its status in Codex is {}", quoted(&status)));
    }
    match fields.word("execution_environment")?.map(|it| it.to_lowercase()).as_deref() {
        Some("worktree") => job.worktree = true,
        Some("local") | None => {}
        Some(other) => job.lost.push(format!("the environment {} is not carried over", quoted(other))),
    }
    match (fields.word("kind")?.map(|it| it.to_lowercase()).as_deref(), fields.had("target_thread_id")) {
        (Some("heartbeat"), _) | (_, true) => {
            job.keeps_conversation = true;
            job.lost.push("its thread is not carried over; the routine keeps a conversation of its own".to_owned());
        }
        (Some("cron") | None, _) => {}
        (Some(other), _) => job.lost.push(format!("the kind {} is not carried over", quoted(other))),
    }
    let folders = fields.texts("cwds")?;
    if folders.len() > MAX_FOLDERS {
        return Err(fields.wrong("cwds", &format!("is over the limit of {MAX_FOLDERS} folders")));
    }
    job.lost.extend(fields.rest(BOOKKEEPING));
    let in_folder = |dir: &String| {
        let last = Path::new(dir).file_name().unwrap_or_default().to_string_lossy();
        Job {
            id: format!("{} in {dir}", job.id),
            name: format!("{} {last}", job.name),
            dir: Some(dir.into()),
            ..job.clone()
        }
    };
    Ok(match &folders[..] {
        [] | [_] => vec![Job { dir: folders.first().map(Into::into), ..job }],
        _ => folders.iter().map(in_folder).collect(),
    })
}
