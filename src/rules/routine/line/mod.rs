//! `/loop` lines. A line becomes the text of a routine file, so the two can never mean different things.

mod flags;
mod grammar;
mod pieces;
#[cfg(test)]
mod tests;

use std::path::Path;

use toml::Value;

pub use self::flags::Flags;
use self::grammar::Sentence;
use self::pieces::Piece;
use super::encoding::too_large;
use crate::model::check::Check;
use crate::model::fault::Diagnostic;
use crate::model::id::RoutineName;
use crate::model::limit::{Unit, Window};
use crate::model::period::Moment;
use crate::model::routine::MAX_FILE_BYTES;
use crate::model::task::Cadence;
use crate::model::text::quoted;

/// Where the work is, for a line with no prompt and no goal: the first of these that exists.
pub const FALLBACKS: [(&str, &str); 2] = [("prompt_file", ".claude/loop.md"), ("checklist", "HEARTBEAT.md")];

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub flags: Flags,
    sentence: Sentence,
    is_ralph: bool,
}

pub fn parse(args: &[String]) -> Result<Line, Diagnostic> {
    if args.iter().map(String::len).sum::<usize>() > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let (flags, mut words) = flags::split(args)?;
    let command = words.first().and_then(Piece::plain).unwrap_or_default();
    let is_ralph = matches!(&*command, "/ralph-loop" | "/ralph-loop:ralph-loop");
    if command == "/goal" {
        words[0] = Piece::word("until:");
    } else if is_ralph || command == "/loop" {
        words.remove(0);
    }
    // A Ralph line is all prompt, as it is to the plugin.
    let all_prompt =
        || Sentence { prompt: Some(pieces::join(&words)).filter(|it| !it.is_empty()), ..Sentence::default() };
    let sentence = if is_ralph { all_prompt() } else { grammar::read(words)? };
    Ok(Line { flags, sentence, is_ralph })
}

impl Line {
    /// With no prompt, the goal is the prompt.
    pub fn prompt(&self) -> Option<String> {
        let to_pass = |command: &str| format!("Make this command succeed: `{command}`");
        let goal = self.sentence.goal.as_ref().map(|(check, words)| match check {
            Check::Shell { shell, .. } => to_pass(shell),
            _ => words.clone(),
        });
        self.sentence.prompt.clone().or(goal).or_else(|| self.flags.get("--until-shell").map(to_pass))
    }

    /// `--name`, else the first words of what it is about.
    pub fn name(&self) -> Result<RoutineName, Diagnostic> {
        let Sentence { prompt, goal, .. } = &self.sentence;
        let about = prompt
            .as_deref()
            .or(goal.as_ref().map(|goal| &*goal.1))
            .or(self.flags.get("--until-shell"))
            .unwrap_or_default();
        let about: String = about.chars().take(200).flat_map(char::to_lowercase).collect();
        let words = about
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !["", "the", "a", "an", "is", "and", "of", "to"].contains(word));
        let stem: String = words.take(3).collect::<Vec<_>>().join("-").chars().take(24).collect();
        self.flags
            .get("--name")
            .map_or_else(|| RoutineName::from_stem(if stem.is_empty() { "loop" } else { &stem }), str::parse)
    }

    /// The routine file that says the same. `fallback` is one of [`FALLBACKS`].
    pub fn toml(&self, name: &RoutineName, dir: &Path, fallback: Option<(&str, &str)>) -> Result<String, Diagnostic> {
        let (flags, timing) = (&self.flags, self.sentence.timing.as_ref());
        let prompt = self.prompt();
        let work = prompt.as_deref().map(|prompt| ("prompt", prompt)).or(fallback).ok_or_else(|| {
            Diagnostic::new(
                "the line has no prompt, and the folder has no .claude/loop.md or HEARTBEAT.md",
                "say what the agent should do",
            )
        })?;
        let (goal, iterations) = (self.goal()?, self.iterations()?);
        let is_loop = timing.is_none() && (goal.is_some() || iterations.is_some() || self.is_ralph);
        let text = |text: &str| Some(Value::from(text));
        let (every, cron) = match timing.map(|timing| &timing.cadence) {
            Some(Cadence::Every(period)) => (text(&period.to_string()), None),
            Some(Cadence::Cron(cron)) => (None, text(&cron.to_string())),
            _ => (text("auto").filter(|_| !is_loop), None),
        };
        let expires = flags.get("--expires").map_or(Some("7d"), |expires| Some(expires).filter(|it| *it != "never"));
        expires.map(str::parse::<Moment>).transpose()?;

        let mut file = entries([
            ("name", text(name.as_str())),
            ("dir", text(&dir.display().to_string())),
            ("agent", flags.get("--agent").and_then(text)),
            ("model", flags.get("--model").and_then(text)),
            (work.0, text(work.1)),
            ("worktree", flags.has("--worktree").then(|| true.into())),
            ("every", every),
            ("cron", cron),
            (
                "active_hours",
                timing.map(|it| &it.hours).filter(|it| !it.0.is_empty()).and_then(|it| Value::try_from(it).ok()),
            ),
            ("until", goal.clone().filter(|_| !is_loop)),
            // With a cadence, each run is one iteration.
            ("max_runs", iterations.clone().filter(|count| !is_loop && count.is_integer())),
            ("expires", expires.and_then(text)),
        ]);
        if is_loop {
            file += &format!("\n[loop]\n{}", entries([("until", goal), ("max_passes", iterations)]));
        }
        if let Some(budget) = flags.get("--budget") {
            let unit = Unit::of(budget);
            Unit::read_either(budget)?;
            let key = unit.key(if is_loop { Window::Run } else { Window::Total });
            file += &format!("\n[budget]\n{}", entries([(&*key, text(budget))]));
        }
        Ok(file)
    }

    /// Every goal that the line gives must hold.
    fn goal(&self) -> Result<Option<Value>, Diagnostic> {
        let mut goals: Vec<_> = self.sentence.goal.iter().map(|(check, _)| check.clone()).collect();
        goals.extend(
            self.flags.get("--until-shell").map(|shell| Check::Shell { shell: shell.to_owned(), timeout: None }),
        );
        goals.extend(
            self.flags.get("--completion-promise").map(|promise| Check::Promise { promise: promise.to_owned() }),
        );
        let goal = if goals.len() > 1 { Some(Check::All { all: goals }) } else { goals.pop() };
        goal.map(Value::try_from)
            .transpose()
            .map_err(|error| Diagnostic::new(error.to_string(), "word the goal another way"))
    }

    /// As in the Ralph plugin, 0 is no limit.
    fn iterations(&self) -> Result<Option<Value>, Diagnostic> {
        let read = |text: &str| match text.parse::<u32>() {
            Ok(0) => Ok(Value::from("unlimited")),
            Ok(count) => Ok(Value::from(count)),
            Err(_) => Err(Diagnostic::new(
                format!("--max-iterations cannot be {}", quoted(text)),
                "give a whole number, or 0 for no limit",
            )),
        };
        self.flags.get("--max-iterations").map(read).transpose()
    }
}

fn entries<const N: usize>(entries: [(&str, Option<Value>); N]) -> String {
    entries.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect()
}
