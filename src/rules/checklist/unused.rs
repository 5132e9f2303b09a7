//! Warnings of what looks like a time or a limit in a line, and was not used.

use super::item;
use crate::model::task::Timing;
use crate::model::text::quoted;
use crate::rules::routine::cadence::{self, Frame, Reading, Stray};

const HOW_TO_STATE: &str =
    "start a list item with its time (\"- every 2h: …\"), or end a heading with one (\"## Mail (daily)\")";
const HOW_TO_LIMIT: &str =
    "only the agent sees it; a routine's `max_runs`, `expires`, `active_hours` and [budget] hold";

/// When a line's part runs.
#[derive(Clone, Copy, Default)]
pub struct Used<'a> {
    pub reading: Option<&'a Reading>,
    pub timing: Option<&'a Timing>,
    /// It goes along with other parts, so its times are bounds.
    pub is_context: bool,
}

pub fn warning(line: &str, used: Used<'_>) -> Option<String> {
    // What is in backticks is a command, unless it is a cron expression.
    let prose: Vec<_> = line.split('`').enumerate().filter(|(at, text)| at % 2 == 0 || text.contains("* *")).collect();
    let prose = prose.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" ` ");
    let is_used = |frame: &Frame| {
        used.reading.is_some_and(|reading| reading.covers(frame))
            || frame.reading().is_some_and(|reading| Some(&reading.timing) == used.timing)
    };
    let keyed = item::keyed(line.trim_start_matches(['-', '+', ' ']));
    let whole = |(_, frame)| vec![Stray { words: line.trim().to_owned(), frame: Some(frame), is_limit: false }];
    let mut strays = keyed.map_or_else(|| cadence::strays(&prose), whole);
    strays.retain(|it| !it.frame.as_ref().is_some_and(is_used));
    let words: Vec<_> = strays.iter().take(3).map(|it| quoted(&it.words)).collect();
    let (what, cure) = match () {
        () if strays.iter().all(|it| it.is_limit) => ("a limit", HOW_TO_LIMIT),
        () if used.is_context => ("a time", HOW_TO_LIMIT),
        () if line.starts_with(char::is_whitespace) => {
            ("a time", "only an item at the margin can be a task of its own")
        }
        () => ("a time", HOW_TO_STATE),
    };
    (!words.is_empty()).then(|| format!("{} looks like {what}, and was not taken as one; {cure}", words.join(" with ")))
}
