//! Lines that state a cadence: for a list item its own, and in a section's body the section's.

use super::heading::Sort;
use super::wording::{is_past, is_rule, is_work, without_marker};
use crate::model::text::{listed, one_line};
use crate::rules::routine::cadence::{self, Frame, Place, Reading, Statement};

/// Beyond this many bytes, a line's times are its work's own.
const REACH: usize = 300;
const HOW_OFTEN: &str = "every interval frequency cadence";
const WHEN: &str = "schedule scheduled when time at cron run runs trigger day days timezone";

/// What stands around a line.
#[derive(Clone, Copy)]
pub struct Around<'a> {
    pub sort: Sort,
    pub frame: &'a Frame,
    /// The cadence of its section.
    pub reading: Option<&'a Reading>,
}

fn first_line(text: &str) -> &str {
    text[..text.floor_char_boundary(REACH)].lines().next().unwrap_or_default()
}

/// The cadence that an item states, and the task's name.
pub fn task(item: &str, around: Around<'_>) -> Option<(Reading, String)> {
    let body = without_marker(item)?;
    let line = first_line(body);
    let statement = statement(line, around).filter(|_| keyed(line).is_none())?;
    let reading = statement.reading.within(around.frame)?;
    let repeats_its_section = around.reading.is_some_and(|outer| {
        outer.covers(&statement.reading.frame()) && (statement.place != Place::Leads || outer.timing != reading.timing)
    });
    let below =
        || body[line.len()..].trim_start_matches(|c: char| c.is_whitespace() || "-*".contains(c)).lines().next();
    let name = Some(&*statement.rest).filter(|rest| !rest.is_empty()).or_else(below)?;
    (!repeats_its_section).then(|| (reading, one_line(name, 80)))
}

fn statement(line: &str, around: Around<'_>) -> Option<Statement> {
    let it = cadence::in_sentence(line)?;
    // "Always: be brief" is a rule.
    let is_always = line.trim_start_matches(['*', '_']).get(..6).is_some_and(|it| it.eq_ignore_ascii_case("always"));
    let is_meant = match (it.place, it.reading.repeats(), around.sort) {
        // "On Fridays, never deploy"
        (Place::Leads, ..) if is_rule(&it.rest) => false,
        (Place::Leads, true, sort) => !is_always && (sort != Sort::Rules || is_work(&it.rest)),
        (_, _, Sort::Rules | Sort::Diary) => false,
        (_, true, _) => !is_rule(line),
        // A bare day or time, as in "10:32: checked the mail".
        (_, false, Sort::Unclear) => false,
        (place, false, sort) => {
            let is_listed = sort == Sort::Timetable
                || around.reading.is_some_and(Reading::is_daily_at_most)
                || around.frame.has_days();
            let has_part_of_day = || !Frame::of(&it.rest).is_empty();
            !is_past(&it.rest) && (place == Place::Leads || is_listed || has_part_of_day())
        }
    };
    is_meant.then_some(it)
}

/// "**Schedule:** daily at 9", with its key.
pub fn keyed(line: &str) -> Option<(String, Frame)> {
    let (key, value) = line.split_once([':', '：'])?;
    let key = key.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let key = key.strip_prefix("check ").or(key.strip_prefix("run ")).unwrap_or(&key);
    let value = value.strip_prefix("**").unwrap_or(value);
    let as_length = || listed(HOW_OFTEN, key).then(|| Frame::exactly(&format!("every {value}"))).flatten();
    let frame = (listed(HOW_OFTEN, key) || listed(WHEN, key)).then(|| Frame::exactly(value).or_else(as_length))??;
    Some((key.to_owned(), frame))
}

/// What a section's body says of the section's own time: in lines such as "Schedule: …", or in its opening sentence.
/// Each block comes with whether it is a list item.
pub fn in_body(blocks: &[(bool, &str)], around: Around<'_>) -> Option<Frame> {
    let lines = |of_items: bool| {
        let blocks = blocks.iter().filter(move |(is_item, _)| *is_item == of_items);
        blocks.flat_map(move |(_, text)| if of_items { without_marker(text).unwrap_or_default() } else { text }.lines())
    };
    let keys: Vec<_> = lines(false).chain(lines(true)).filter_map(|line| keyed(first_line(line))).take(8).collect();
    if let Some((_, first)) = keys.first() {
        let are_distinct = (1..keys.len()).all(|at| keys[..at].iter().all(|other| other.0 != keys[at].0));
        return are_distinct.then(|| keys.iter().fold(first.clone(), |all, (_, frame)| all.and(frame)));
    }
    let opening = blocks.first().filter(|(is_item, text)| !is_item && !text.starts_with(['>', '|']))?;
    let alone = || Frame::exactly(first_line(opening.1));
    let stated = || statement(first_line(opening.1), around).filter(|it| it.place != Place::AfterLabel);
    let frame = stated().map(|it| it.reading.frame()).or_else(alone)?;
    // Paragraphs with times of their own share none.
    lines(false).skip(1).all(|line| statement(first_line(line), around).is_none()).then_some(frame)
}
