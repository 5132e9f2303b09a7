//! What the words of one section say: its cadence, its items' own, and which of its lines are rules.

use super::empty::is_empty;
use super::heading::{self, Sort, heard};
use super::item::{self, Around};
use super::markdown::{Block, Kind, Source};
use super::wording::{is_rule, is_rule_at_times, without_marker};
use crate::rules::routine::cadence::{Frame, Heard, Reading};

/// A block of a section.
pub struct Passage<'a> {
    pub block: &'a Block,
    pub text: String,
    pub is_rule: bool,
    /// An item's cadence, and its name.
    pub task: Option<(Reading, String)>,
}

pub struct Section<'a> {
    pub passages: Vec<Passage<'a>>,
    pub reading: Option<Reading>,
    /// For the times under it.
    pub frame: Frame,
    /// Of its heading.
    pub warning: Option<String>,
    sort: Sort,
}

/// What stands above a section's words.
#[derive(Clone, Copy)]
pub struct Above<'a> {
    pub outer: Around<'a>,
    /// It is the file's opening, and its heading the title.
    pub is_opening: bool,
    /// A `loopd` block has said when it runs.
    pub is_timed: bool,
    pub may_hold_tasks: bool,
}

impl Passage<'_> {
    pub fn is_item(&self) -> bool {
        matches!(self.block.kind, Kind::Item)
    }

    pub fn is_prose_or_item(&self) -> bool {
        matches!(self.block.kind, Kind::Item | Kind::Prose)
    }
}

impl<'a> Section<'a> {
    pub fn read(source: &Source, blocks: &'a [Block], heading: &str, above: Above<'_>) -> Self {
        let (reading, warning) = heading_cadence(heading, above.is_opening, above.outer.frame, above.outer.reading);
        let heading = if above.is_opening { "" } else { heading };
        let own = heading::frame(heading);
        let sort = match heading::sort(heading) {
            Sort::Other | Sort::Timetable if !heading.is_empty() && warning.is_some() && own.is_empty() => {
                Sort::Unclear
            }
            Sort::Diary if reading.is_some() => Sort::Other,
            Sort::Other if above.outer.sort == Sort::Rules => Sort::Rules,
            sort => sort,
        };
        let frame = own.within(above.outer.frame);
        let mut it = Self { passages: passages(source, blocks), reading, frame, warning, sort };
        if !above.is_opening && !above.is_timed && sort != Sort::Rules {
            it.complete_from_body(above.outer.reading, !own.is_empty());
        }
        let around = Around { sort, frame: &it.frame, reading: it.reading.as_ref().or(above.outer.reading) };
        for item in it.passages.iter_mut().filter(|passage| passage.is_item() && above.may_hold_tasks) {
            item.task = item::task(&item.text, around);
        }
        // A heading's days or zone are used if they pass to the items under it.
        let is_handed_down = it.reading.is_none()
            && it.has_item_tasks()
            && (own.is_zone() || (own.has_days() && it.own_text().all(|passage| passage.is_rule)));
        let is_bare_title = above.is_opening && blocks.iter().all(|block| matches!(block.kind, Kind::Heading { .. }));
        it.warning.take_if(|_| above.is_timed || is_handed_down || is_bare_title);
        it
    }

    fn complete_from_body(&mut self, outer: Option<&Reading>, has_frame: bool) {
        let body = self.passages.iter().filter(|it| it.is_prose_or_item()).map(|it| (it.is_item(), &*it.text));
        let around = Around { sort: self.sort, frame: &self.frame, reading: self.reading.as_ref() };
        let Some(stated) = item::in_body(&body.collect::<Vec<_>>(), around) else { return };
        let completed = match &self.reading {
            Some(reading) => reading.completed(&stated),
            None => {
                stated.within(&self.frame).reading().filter(|it| !outer.is_some_and(|outer| outer.covers(&it.frame())))
            }
        };
        if let Some(completed) = completed {
            self.warning.take_if(|_| self.reading.is_none() && has_frame);
            (self.frame, self.reading) = (completed.frame(), Some(completed));
        }
    }

    pub fn has_item_tasks(&self) -> bool {
        self.passages.iter().any(|it| it.task.is_some())
    }

    /// By its heading, or by all that it says.
    pub fn reads_like_rules(&self) -> bool {
        let is_all_rules = || self.own_text().next().is_some() && self.own_text().all(|it| it.is_rule);
        self.reading.as_ref().is_none_or(Reading::is_each_beat)
            && (self.sort == Sort::Rules || (!self.has_item_tasks() && is_all_rules()))
    }

    fn own_text(&self) -> impl Iterator<Item = &Passage<'a>> {
        self.passages.iter().filter(|it| it.task.is_none() && !is_empty(&it.text))
    }
}

fn passages<'a>(source: &Source, blocks: &'a [Block]) -> Vec<Passage<'a>> {
    // After a line such as "**Rules:**", each item is one.
    let mut is_under_rules = false;
    let passage = |block: &'a Block| {
        let text = source.tidy(block.span.clone());
        let is_rule = match block.kind {
            Kind::Item => is_under_rules || without_marker(&text).is_some_and(is_rule_at_times),
            Kind::Prose => {
                let is_label = text.trim_end_matches(['*', '_']).ends_with([':', '：']) && !text.contains('\n');
                is_under_rules = is_label && heading::sort(&text) == Sort::Rules;
                is_under_rules || is_rule(&text)
            }
            _ => false,
        };
        Passage { block, text, is_rule, task: None }
    };
    blocks.iter().filter(|block| !matches!(block.kind, Kind::Settings(_) | Kind::StraySettings)).map(passage).collect()
}

/// With a warning. A heading that only repeats the section around it, as "Weather (daily)" under "9am" does, has none.
fn heading_cadence(
    words: &str,
    is_title: bool,
    frame: &Frame,
    outer: Option<&Reading>,
) -> (Option<Reading>, Option<String>) {
    let unclear = "this heading looks like a time and was not understood, so its text runs as if it had none; reword it, \
                   or state the time in a `loopd` block";
    match heard(words) {
        Heard::Nothing => (None, None),
        Heard::Clear(_) | Heard::Unclear if is_title => {
            (None, Some("a title sets no cadence; set `every` for the routine".to_owned()))
        }
        Heard::Clear(own) if outer.is_some_and(|it| it.timing != own.timing && it.covers(&own.frame())) => (None, None),
        Heard::Clear(own) if let Some(reading) = own.within(frame) => {
            let warning =
                reading.is_partial.then(|| format!("only \"{}\" was understood of this heading", reading.timing));
            (Some(reading), warning)
        }
        Heard::Clear(_) | Heard::Unclear => (None, Some(unclear.to_owned())),
    }
}
