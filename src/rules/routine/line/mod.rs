//! `/loop` lines. A line becomes the text of a routine file, so the two can never mean different things.

mod control;
mod flags;
mod grammar;
mod pieces;
#[cfg(test)]
mod tests;
mod when;

use std::path::Path;

use jiff::ZonedDateTime;
use toml::Value;

pub use self::flags::Flags;
use self::grammar::Sentence;
use self::pieces::{Kind, Piece};
use super::cadence::{self, Due};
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

/// Else the agent would set about making a reminder of its own.
const REMINDER: &str = "The time for this reminder is now, and your reply is what the user gets.";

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
    let sentence = if is_ralph { control::refuse(&words).map(|()| all_prompt()) } else { grammar::read(words) }?;
    Ok(Line { flags, sentence, is_ralph })
}

/// Of each time and limit that is left in a line's prompt.
pub fn warnings(prompt: &str) -> Vec<String> {
    let strays = prompt.lines().flat_map(cadence::strays).map(|stray| (stray.words, stray.is_limit));
    let mut unused: Vec<_> = strays.take(5).collect();
    if unused.is_empty() {
        unused.extend(when::unused_moment(&pieces::cut(prompt, Kind::Word)).map(|words| (words, false)));
    }
    let warning = |(words, is_limit): (String, bool)| {
        let (what, cure) = if is_limit {
            ("a limit", "--max-iterations, --expires and --budget set one")
        } else {
            ("a time", "to have it count, put it first")
        };
        format!("{} looks like {what}, and is only part of the prompt; {cure}", quoted(&words))
    };
    unused.into_iter().map(warning).collect()
}

impl Line {
    /// With no prompt, the goal is the prompt.
    pub fn prompt(&self) -> Option<String> {
        let to_pass = |command: &str| format!("Make this command succeed: `{command}`");
        let goal = self.sentence.goal.as_ref().map(|(check, words)| match check {
            Check::Shell { shell, .. } => to_pass(shell),
            _ => words.clone(),
        });
        let Sentence { prompt, when, is_reminder, .. } = &self.sentence;
        let is_due = *is_reminder && (when.once.is_some() || when.timing.is_some());
        let prompt = prompt.as_ref().map(|it| if is_due { format!("{it}\n\n{REMINDER}") } else { it.clone() });
        prompt.or(goal).or_else(|| self.flags.get("--until-shell").map(to_pass))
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
            .filter(|word| !["", "the", "a", "an", "is", "and", "of", "to", "me"].contains(word));
        let stem: String = words.take(3).collect::<Vec<_>>().join("-").chars().take(24).collect();
        self.flags
            .get("--name")
            .map_or_else(|| RoutineName::from_stem(if stem.is_empty() { "loop" } else { &stem }), str::parse)
    }

    /// The routine file that says the same. `fallback` is one of [`FALLBACKS`].
    pub fn toml(
        &self,
        name: &RoutineName,
        dir: &Path,
        fallback: Option<(&str, &str)>,
        now: &ZonedDateTime,
    ) -> Result<String, Diagnostic> {
        let (flags, when) = (&self.flags, &self.sentence.when);
        let timing = when.timing.as_ref().map(|(timing, _)| timing);
        let prompt = self.prompt();
        let work = prompt.as_deref().map(|prompt| ("prompt", prompt)).or(fallback).ok_or_else(|| {
            Diagnostic::new(
                "the line has no prompt, and the folder has no .claude/loop.md or HEARTBEAT.md",
                "say what the agent should do",
            )
        })?;
        let (goal, iterations, at) = (self.goal()?, self.iterations()?, self.moment(now)?);
        let is_loop = timing.is_none() && (goal.is_some() || iterations.is_some() || self.is_ralph);
        let text = |text: &str| Some(Value::from(text));
        let (every, cron) = match timing.map(|timing| &timing.cadence) {
            Some(Cadence::Every(period)) => (text(&period.to_string()), None),
            Some(Cadence::Cron(cron)) => (None, text(&cron.to_string())),
            _ => (text("auto").filter(|_| !is_loop && at.is_none()), None),
        };
        let zone = timing.and_then(|it| it.zone.as_ref()).or(when.once.as_ref().and_then(|(once, _)| once.zone()));
        let time = when.time.map(|time| time.to_string());
        let expires = match (flags.get("--expires"), time.as_deref().filter(|_| !is_loop)) {
            (Some(_), Some(_)) => {
                return Err(Diagnostic::new("the line and --expires both say when it ends", "keep one"));
            }
            (None, Some(_)) if at.is_some() => {
                return Err(Diagnostic::new(
                    "one run, later, cannot last a given time",
                    "give it a goal, or use `timeout` in a routine",
                ));
            }
            (Some(expires), None) | (None, Some(expires)) => Some(expires).filter(|it| *it != "never"),
            (None, None) => at.is_none().then_some("7d"),
        };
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
            ("at", at.as_deref().and_then(text)),
            ("timezone", zone.and_then(|zone| text(zone.iana_name()?))),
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
            let keys =
                entries([("until", goal), ("max_passes", iterations), ("max_time", time.as_deref().and_then(text))]);
            file += &format!("\n[loop]\n{keys}");
        }
        if prompt.as_ref().is_some_and(|prompt| prompt.ends_with(REMINDER)) {
            file += "\n[notify]\nalways = true\n";
        }
        if let Some(budget) = flags.get("--budget") {
            let unit = Unit::of(budget);
            Unit::read_either(budget)?;
            let key = unit.key(if is_loop { Window::Run } else { Window::Total });
            file += &format!("\n[budget]\n{}", entries([(&*key, text(budget))]));
        }
        Ok(file)
    }

    /// Its one run's `at`.
    fn moment(&self, now: &ZonedDateTime) -> Result<Option<String>, Diagnostic> {
        let Some((once, words)) = &self.sentence.when.once else { return Ok(None) };
        let fix = "write a time to come, such as `at 3pm`, `tomorrow at 15:00` or `in 20 minutes`";
        Ok(Some(match once.moment(now).map_err(|why| Diagnostic::new(format!("{} {why}", quoted(words)), fix))? {
            Due::After(period) => format!("in {period}"),
            Due::At(time) => time.strftime("%F %R").to_string(),
        }))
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
        match (self.flags.get("--max-iterations").map(read).transpose()?, self.sentence.when.count.map(Value::from)) {
            (Some(flag), Some(words)) if flag != words => {
                Err(Diagnostic::new(format!("the line says {words}, and --max-iterations {flag}"), "keep one"))
            }
            (flag, words) => Ok(flag.or(words)),
        }
    }
}

fn entries<const N: usize>(entries: [(&str, Option<Value>); N]) -> String {
    entries.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect()
}
