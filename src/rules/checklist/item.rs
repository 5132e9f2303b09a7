//! List items that start with a cadence.

use crate::model::text::one_line;
use crate::rules::routine::cadence::{self, Heard, Reading};

/// No cadence takes more bytes than this to state.
const LEAD: usize = 100;

/// The cadence that the item starts with, and the task's name.
pub fn leading_cadence(item: &str) -> Option<(Reading, String)> {
    let body = item.trim_start().split_once(char::is_whitespace)?.1.trim_start();
    if body.starts_with("[x]") || body.starts_with("[X]") {
        return None;
    }
    let body = body.strip_prefix("[ ]").unwrap_or(body).trim_start();
    let line = body[..body.floor_char_boundary(LEAD)].lines().next()?;
    let (reading, end) = before_punctuation(line).or_else(|| before_a_word(line))?;
    let name =
        body[end..].trim_start_matches(|c: char| c.is_whitespace() || ":：,-–—)]*_".contains(c)).lines().next()?;
    Some((reading, one_line(name, 80)))
}

/// "every 2h: …", "**Daily** — …". The longest lead wins, so that "Every day, at 9: …" keeps its time.
fn before_punctuation(line: &str) -> Option<(Reading, usize)> {
    let ends_lead = |&(at, mark): &(usize, char)| match mark {
        ':' => !line[at + 1..].starts_with(|c: char| c.is_ascii_digit()),
        '-' | '–' => line[..at].ends_with(' '),
        _ => "：,—)]".contains(mark),
    };
    let last_colon = line.char_indices().filter(ends_lead).find(|(_, mark)| ":：".contains(*mark)).map(|(at, _)| at);
    let mut ends = line
        .char_indices()
        .rev()
        .filter(ends_lead)
        .map(|(at, _)| at)
        .filter(|at| last_colon.is_none_or(|colon| *at <= colon));
    let (reading, end) = ends.find_map(|end| Some((cadence::exactly(&line[..end])?, end)))?;
    // "Always: be brief" is a rule, and "10:32: checked the mail" a diary.
    let is_task = reading.repeats && !line.to_lowercase().trim_start_matches(['*', '_']).starts_with("always");
    (is_task && agrees(&reading, &line[..last_colon.unwrap_or(end)])).then_some((reading, end))
}

/// "Every 2 hours check the mail".
fn before_a_word(line: &str) -> Option<(Reading, usize)> {
    if !line.trim_start_matches(['*', '_']).get(..6)?.eq_ignore_ascii_case("every ") {
        return None;
    }
    let spaces: Vec<_> = line.match_indices(' ').map(|(at, _)| at).collect();
    let (reading, _) = spaces.iter().rev().find_map(|end| Some((cadence::exactly(&line[..*end])?, end)))?;
    // The shortest lead that says as much, so that the task keeps its verb.
    let end = *spaces.iter().find(|end| cadence::exactly(&line[..**end]).as_ref() == Some(&reading))?;
    agrees(&reading, line).then_some((reading, end))
}

/// Whether the words after a lead leave its meaning alone, unlike those of "every day, except Sunday".
fn agrees(reading: &Reading, longer: &str) -> bool {
    matches!(cadence::in_heading(longer), Heard::Clear(whole) if whole.timing == reading.timing)
}
