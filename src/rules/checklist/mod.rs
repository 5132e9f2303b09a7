//! Markdown checklists: which parts are tasks with times of their own, which are context, and which are due at each beat.

mod changes;
mod empty;
#[cfg(test)]
mod field_tests;
mod heading;
mod item;
mod markdown;
mod openclaw;
mod section;
mod sections;
mod settings;
#[cfg(test)]
mod tests;
mod unused;
mod wording;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use self::markdown::Source;
use crate::model::check::Check;
use crate::model::task::{Cadence, Timing};
use crate::rules::routine::cadence::{self, Frame, is_work_verb};

const MAX_WARNINGS: usize = 50;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checklist {
    /// In the order of the file.
    pub parts: Vec<Part>,
    pub warnings: Vec<Remark>,
    /// `loopd` blocks that cannot be read. Their sections do not run.
    pub problems: Vec<Remark>,
    /// The titles of the parts that are context because they read like rules.
    pub rules: Vec<String>,
    /// The lines that name a zone for the whole file.
    zones: Vec<(usize, Frame)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub line: usize,
    /// For a task, its name.
    pub title: String,
    pub text: String,
    pub role: Role,
    /// For a list item, the line of the prose section that it stands in, which goes along with it.
    pub intro: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    /// Goes along with whatever is due, and never causes a call.
    Context,
    /// Due at each beat of the routine.
    Beat,
    Task(Box<Task>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub timing: Timing,
    pub when: Option<Check>,
    /// What was assumed in reading its cadence.
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

/// Never fails: prose that is not understood is still prose.
pub fn parse(text: &str, user_home: Option<&Path>) -> Checklist {
    // Pasted from a web page, "## Daily" may have a no-break space, and would be no heading.
    let mut source = Source::new(&text.replace(['\u{a0}', '\u{202f}', '\u{3000}'], " "));
    let mut checklist = Checklist::default();
    let has_block = openclaw::take_blocks(&mut source, &mut checklist);
    let front_matter = source.lines(0..source.text.len() - empty::without_front_matter(&source.text).len());
    for (start, _) in front_matter.filter(|(_, line)| item::keyed(line).is_some()) {
        checklist.warn(source.line_of(start), "front matter sets no time; set `every` or `cron` for the routine");
    }
    source.hide_front_matter();
    let mut checklist = sections::read(&source, has_block, user_home, checklist);
    checklist.apply_zone();
    checklist.parts.sort_by_key(|part| part.line);
    checklist.number_namesakes();
    let doubts = checklist.tasks().filter_map(|(part, task)| match &task.timing.cadence {
        Cadence::Cron(cron) => Some(Remark { line: part.line, text: cron.doubt()? }),
        _ => None,
    });
    checklist.warnings.splice(..0, doubts.collect::<Vec<_>>());

    if checklist.is_empty() && checklist.problems.is_empty() {
        checklist.warnings.extend(commented_tasks(text));
    } else if checklist.problems.is_empty() && !has_block && checklist.parts.iter().all(|part| part.role == Role::Beat)
    {
        // With nothing to choose between, the agent gets the file as it was written.
        checklist.parts.iter_mut().for_each(|part| part.text.clear());
        checklist.parts.iter_mut().take(1).for_each(|part| text.clone_into(&mut part.text));
    }
    checklist.warnings.sort_by_key(|warning| warning.line);
    checklist.warnings.dedup_by_key(|warning| warning.line);
    if let Some(first) = checklist.warnings.get(MAX_WARNINGS) {
        let more =
            Remark { line: first.line, text: format!("and {} more warnings", checklist.warnings.len() - MAX_WARNINGS) };
        checklist.warnings.splice(MAX_WARNINGS.., [more]);
    }
    checklist
}

impl Checklist {
    /// Nothing in it can ever be due.
    pub fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| part.role == Role::Context)
    }

    pub fn has_beat_text(&self) -> bool {
        self.parts.iter().any(|part| part.role == Role::Beat)
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&Part, &Task)> {
        self.parts
            .iter()
            .filter_map(|part| if let Role::Task(task) = &part.role { Some((part, &**task)) } else { None })
    }

    /// The parts that are due, without the context.
    pub fn due<'a>(&'a self, tasks: &'a HashSet<&str>, beat: bool) -> impl Iterator<Item = &'a Part> {
        self.parts.iter().filter(move |part| part.is_due(tasks, beat))
    }

    /// The due parts with the context, in the order of the file. `None` if no part is due.
    pub fn brief(&self, tasks: &HashSet<&str>, beat: bool) -> Option<String> {
        self.due(tasks, beat).next()?;
        let intros: HashSet<_> = self.due(tasks, beat).filter_map(|part| part.intro).collect();
        let goes = |part: &&Part| part.role == Role::Context || intros.contains(&part.line) || part.is_due(tasks, beat);
        let parts = self.parts.iter().filter(goes);
        Some(parts.map(|part| part.text.trim_end()).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n"))
    }

    /// A zone that the file names is that of each time in it that has none.
    fn apply_zone(&mut self) {
        let zones = std::mem::take(&mut self.zones);
        let zone = zones.first().filter(|first| zones.iter().all(|it| it.1 == first.1)).and_then(|it| it.1.zone());
        let mut is_used = false;
        for part in self.parts.iter_mut().filter(|_| zone.is_some()) {
            if let Role::Task(task) = &mut part.role
                && task.timing.follows_a_clock()
            {
                task.timing.zone = task.timing.zone.take().or(zone.cloned());
                is_used = true;
            }
        }
        for (line, _) in zones.iter().filter(|_| !is_used) {
            self.warn(*line, "this zone was not used; write it after a task's time, or set `timezone` for the routine");
        }
    }

    /// Tasks are remembered by name, so no two may share one, and none may depend on how an editor spells an accent.
    fn number_namesakes(&mut self) {
        let mut seen: HashMap<String, usize> = HashMap::new();
        for part in self.parts.iter_mut().filter(|part| matches!(part.role, Role::Task(_))) {
            part.title = part.title.nfc().collect();
            let base = part.title.clone();
            while let Some(count) = seen.contains_key(&part.title).then(|| seen.get_mut(&base)).flatten() {
                *count += 1;
                part.title = format!("{base} ({count})");
            }
            seen.insert(part.title.clone(), 1);
        }
    }

    fn warn(&mut self, line: usize, text: impl Into<String>) {
        self.warnings.push(Remark { line, text: text.into() });
    }
}

impl Part {
    fn is_due(&self, tasks: &HashSet<&str>, beat: bool) -> bool {
        match self.role {
            Role::Context => false,
            Role::Beat => beat,
            Role::Task(_) => tasks.contains(&*self.title),
        }
    }
}

/// In a file with no work, the `#` lines that read like work.
fn commented_tasks(text: &str) -> impl Iterator<Item = Remark> {
    let reads_like_task = |comment: &str| {
        let first = comment.split_whitespace().next().unwrap_or_default().to_lowercase();
        let has_object = comment.split_whitespace().nth(1).is_some();
        has_object && (matches!(&*first, "-" | "*" | "1.") || is_work_verb(&first) || cadence::is_mentioned(comment))
    };
    let lines = (1..).zip(text.lines()).filter(move |(_, line)| {
        line.trim_start().strip_prefix('#').is_some_and(|it| reads_like_task(it.trim_start_matches('#')))
    });
    lines.map(|(line, _)| Remark {
        line,
        text: "this reads like a task, and will not run: a `#` line is a heading or a comment".to_owned(),
    })
}
