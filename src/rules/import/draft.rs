//! A job as the text of a routine file. One that must not run yet has its schedule in comments, so it is off wherever
//! its file goes.

use jiff::Timestamp;
use toml::Value;

use super::Tool;
use super::job::{Job, Work};
use super::secrets::MARK;
use super::times::Comparison;
use crate::model::routine::Routine;
use crate::model::text::{one_line, printable};

pub struct Draft {
    job: Job,
    /// Why its schedule is in comments.
    pub off: Vec<String>,
    pub lost: Vec<String>,
}

type Entry = (&'static str, Option<Value>);

impl Draft {
    pub fn new(job: Job, now: Timestamp) -> Self {
        let (mut off, mut lost) = (job.off.clone(), job.lost.clone());
        off.extend(job.times.hindrance(now).or_else(|| job.times.too_early(now)));
        if lines(work(&job)).contains(MARK) {
            off.push(format!("a secret in it became {MARK}; put it in an `env_file`, and name its variable there"));
        }
        if job.dir.is_none() && job.missing_dir.is_none() {
            lost.push("it names no folder, so it works in that of this file; set `dir`".to_owned());
        }
        Self { job, off, lost }
    }

    /// The first line of its file, by which a later import knows it.
    pub fn mark(tool: Tool, id: &str) -> String {
        format!("# Imported from {}: {}", tool.title(), one_line(id, 400))
    }

    /// The file that it would be with its schedule on.
    pub fn as_if_on(&self) -> String {
        self.body(&lines(self.job.times.entries()))
    }

    /// `routine` is what [`Self::as_if_on`] says.
    pub fn compare(&mut self, routine: &Routine, now: Timestamp) -> Comparison {
        let comparison = self.job.times.compare(routine, now);
        self.lost.extend(comparison.difference());
        comparison
    }

    pub fn text(&self, mark: &str) -> String {
        let comment = |label: &str, text: &String| format!("# {label}: {}\n", one_line(text, 400));
        let off = self.off.iter().map(|why| comment("Off", why));
        let notes: String = off.chain(self.lost.iter().map(|what| comment("Note", what))).collect();
        let mut schedule = lines(self.job.times.entries());
        if !self.off.is_empty() && !schedule.is_empty() {
            schedule = format!("# To turn it on, take the # off these lines:\n{}", commented(&schedule));
        }
        format!("{mark}\n{notes}\n{}", self.body(&schedule))
    }

    fn body(&self, schedule: &str) -> String {
        let job = &self.job;
        let dir = |dir: &Option<std::path::PathBuf>| dir.as_ref().map(|dir| Value::from(&*dir.to_string_lossy()));
        let place = |it| lines([("dir", dir(it)), ("worktree", job.worktree.then_some(true.into()))]);
        let description = job.description.as_ref().map_or(job.name.clone(), |it| format!("{}: {it}", job.name));
        [
            lines([("description", Some(one_line(&description, 2000).into()))]),
            if job.missing_dir.is_some() { commented(&place(&job.missing_dir)) } else { place(&job.dir) },
            lines([
                ("agent", job.agent.map(|it| it.to_string().into())),
                ("model", job.model.clone().map(Value::from)),
                ("context", job.keeps_conversation.then(|| "continue".into())),
                ("timeout", job.timeout.map(|it| it.to_string().into())),
                ("idle_timeout", job.idle_timeout.map(|it| it.to_string().into())),
            ]),
            lines(work(job)),
            if schedule.is_empty() { String::new() } else { format!("\n{schedule}") },
            if job.is_silent { "\n[notify]\nto = []\n".to_owned() } else { String::new() },
        ]
        .concat()
    }
}

fn work(job: &Job) -> [Entry; 2] {
    let when = ("when", job.when.as_ref().and_then(|check| Value::try_from(check).ok()));
    match &job.work {
        Work::Prompt(text) => [when, ("prompt", Some(text.clone().into()))],
        Work::Shell(text) => [when, ("shell", Some(text.clone().into()))],
    }
}

fn lines(entries: impl IntoIterator<Item = Entry>) -> String {
    entries.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect()
}

fn commented(text: &str) -> String {
    printable(text).lines().map(|line| format!("# {line}\n")).collect()
}
