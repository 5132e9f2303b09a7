//! What a heading says of its section.

use unicode_normalization::UnicodeNormalization;

use super::markdown::{Block, Kind};
use super::wording::words;
use crate::model::text::{listed, one_line};
use crate::rules::routine::cadence::{self, Frame, Heard, is_work_verb};

/// A longer heading is a paragraph that happens to stand above a rule.
const LONGEST_HEADING: usize = 300;
const RULES: &str = "rule rules guidelines guardrails constraints policy policies principles boundaries restrictions \
    conventions etiquette preferences don'ts donts style tone format behavior behaviour regeln reglas regras règles правила";
/// "Release notes" and "Context size" are work, so these count only alone, or after one another.
const RULES_ALONE: &str = "notes note context background important general additional other standing global safety limits \
    never always do not don't dos and warning warnings caution about me persona personality output response instructions";
const TIMETABLES: &str =
    "schedule schedules scheduled timetable tasks jobs routine routines recurring cron checks times";
const DIARIES: &str =
    "log logs history diary journal done completed last status state examples example reminders upcoming once";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// It binds the work, and is none.
    Rules,
    /// Its bare times are times to work at.
    Timetable,
    /// Its times are past.
    Diary,
    /// It has a time that was not understood, which those under it may depend on.
    Unclear,
    Other,
}

pub fn sort(heading: &str) -> Sort {
    let name = heading.split(['(', '（', ':', '—']).next().unwrap_or_default().split(" - ").next().unwrap_or_default();
    let words = words(name);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_rules = match &words[..] {
        [] | ["instructions" | "other" | "general" | "important" | "always" | "output" | "do"] => false,
        ["quiet", "hours", ..] | ["when" | "how" | "what", "not", ..] | ["rules", "for" | "of" | "to", ..] => true,
        ["when" | "how", "to", verb, ..] => {
            listed("reach message notify alert stay report respond reply speak behave", verb)
        }
        ["only", _, "if" | "when"] | ["stay", "silent" | "quiet", ..] | ["if", "nothing", ..] => true,
        [.., "avoid" | "forbidden" | "prohibited" | "remember"] | [.., "off", "limits"] | [.., "in", "mind"] => true,
        ["execution" | "usage" | "operating" | "operational" | "agent" | "heartbeat", "notes"]
        | ["check" | "heartbeat", "state"]
        | ["state", "tracking"] => true,
        [first, ..] if is_work_verb(first) && words.len() > 2 => false,
        ["check" | "review" | "update" | "fix" | "verify" | "test" | "sync", ..] => false,
        [.., last]
            if ["规则", "規則", "注意事项", "注意事項", "原则", "ルール"].iter().any(|it| last.ends_with(it)) =>
        {
            true
        }
        [first, .., _] if listed("rules guidelines guardrails constraints", first) => true,
        [.., last] => listed(RULES, last) || words.iter().all(|word| listed(RULES_ALONE, word)),
    };
    match () {
        () if is_rules => Sort::Rules,
        () if words.iter().any(|word| listed(TIMETABLES, word))
            && !words.iter().any(|it| listed("done completed last", it)) =>
        {
            Sort::Timetable
        }
        () if words.last().is_some_and(|word| listed(DIARIES, word))
            || heading.starts_with("20") && words.is_empty() =>
        {
            Sort::Diary
        }
        () => Sort::Other,
    }
}

pub fn frame(heading: &str) -> Frame {
    if heading.len() > LONGEST_HEADING { Frame::default() } else { Frame::of(heading) }
}

/// Where the file's title is: a `#` heading before any other, unless `#` headings are what states the cadences.
pub fn title(blocks: &[Block]) -> Option<usize> {
    let mut headings = blocks.iter().filter_map(|block| match &block.kind {
        Kind::Heading { level, words } => Some((block.span.start, *level, words)),
        _ => None,
    });
    let (start, _, words) = headings.next().filter(|(_, level, _)| *level == 1)?;
    let states_cadence = |words: &str| matches!(heard(words), Heard::Clear(_));
    let is_one_of_a_kind = !headings.any(|(_, level, words)| level == 1 && states_cadence(words));
    (is_one_of_a_kind || !states_cadence(words) || words.to_lowercase().contains("heartbeat")).then_some(start)
}

pub fn heard(heading: &str) -> Heard {
    if heading.len() > LONGEST_HEADING { Heard::Nothing } else { cadence::in_heading(heading) }
}

/// A heading without its cadence, so that a change of cadence is no change of name.
pub fn name_of(heading: &str) -> String {
    let heading: String = one_line(heading, 120).nfc().collect();
    let marked = [" - ", ": "].iter().fold(heading.clone(), |text, mark| text.replace(mark, "|"));
    let pieces: Vec<_> =
        marked.split(|c| "()[]（）—–|：".contains(c)).map(str::trim).filter(|piece| !piece.is_empty()).collect();
    let named: Vec<_> = pieces.iter().copied().filter(|piece| Frame::exactly(piece).is_none()).collect();
    let says_something = named.iter().any(|piece| piece.contains(char::is_alphabetic));
    let name = if says_something && named.len() < pieces.len() { named.join(" ") } else { heading.clone() };
    // An emoji or a colon at either end is decoration.
    let bare = name.trim_matches(|c: char| !c.is_alphanumeric() && !"()（）".contains(c));
    if bare.is_empty() { name } else { bare.to_owned() }
}
