//! Giving each section of a checklist, and each list item with a cadence, its role.

use std::collections::HashSet;
use std::path::Path;

use super::empty::is_empty;
use super::heading::{self, Sort, heard, name_of, title};
use super::item::{self, Around};
use super::markdown::{Block, Kind, Source};
use super::settings::{self, role};
use super::unused::{self, Used};
use super::wording::{is_rule, is_work, without_marker};
use super::{Checklist, Part, Role};
use crate::model::text::one_line;
use crate::rules::routine::cadence::{Frame, Heard, Reading};

/// What the text of a section, and of its sub-sections, is added to.
struct Draft {
    part: Part,
    /// The heading's level. The opening has none, and takes in no section.
    level: Option<u8>,
    origin: Origin,
    /// Its cadence, if that is from its words.
    reading: Option<Reading>,
    has_list: bool,
    has_item_tasks: bool,
}

/// What gave a draft its role.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// Nothing: it is just text.
    Plain,
    Words,
    /// A `loopd` block, so it is a task even with no text under its heading.
    Settings,
    /// A `loopd` block that is broken, so none of it runs.
    Held,
    /// It reads like rules.
    Rules,
}

impl Draft {
    fn new(line: usize, title: String, role: Role, level: Option<u8>, origin: Origin) -> Self {
        let part = Part { line, title, text: String::new(), role, intro: None };
        Self { part, level, origin, reading: None, has_list: false, has_item_tasks: false }
    }
}

/// A block of a section's body.
struct Passage<'a> {
    block: &'a Block,
    text: String,
    is_rule: bool,
    task: Option<(Reading, String)>,
}

struct Reader<'a> {
    source: &'a Source,
    user_home: Option<&'a Path>,
    checklist: Checklist,
    drafts: Vec<Draft>,
    /// The drafts of the sections around this point, outermost first.
    open: Vec<usize>,
    /// What the headings around this point say of times, with their levels.
    frames: Vec<(u8, Frame)>,
    finds_rules: bool,
}

/// With an OpenClaw `tasks:` block in the file, all plain text is context. `known` has the entries that were read before.
pub fn read(source: &Source, has_block: bool, user_home: Option<&Path>, known: Checklist) -> Checklist {
    let blocks = source.blocks();
    let title = title(&blocks);
    let starts_section = |block: &Block| matches!(block.kind, Kind::Heading { .. }) && Some(block.span.start) != title;
    let read = |finds_rules| {
        let (checklist, drafts, open, frames) = (known.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut reader = Reader { source, user_home, checklist, drafts, open, frames, finds_rules };
        for section in blocks.chunk_by(|_, next| !starts_section(next)) {
            reader.section(section, !starts_section(&section[0]));
        }
        reader.finish(has_block)
    };
    let checklist = read(!has_block);
    // With no task to bind, rules are text like any other.
    if checklist.rules.is_empty() || checklist.tasks().next().is_some() || !checklist.problems.is_empty() {
        checklist
    } else {
        read(false)
    }
}

impl<'a> Reader<'a> {
    fn finish(self, has_block: bool) -> Checklist {
        let Self { drafts, mut checklist, .. } = self;
        let is_kept = |draft: &Draft| match draft.origin {
            Origin::Held => false,
            Origin::Settings if draft.part.role != Role::Context && !draft.has_item_tasks => true,
            _ => !is_empty(&draft.part.text),
        };
        let drafts: Vec<_> = drafts.into_iter().filter(is_kept).collect();
        let is_task = |part: &Part| matches!(part.role, Role::Task(_));
        let has_tasks =
            !checklist.problems.is_empty() || drafts.iter().map(|it| &it.part).chain(&checklist.parts).any(is_task);
        let first_task = drafts.iter().filter(|draft| draft.origin != Origin::Plain).map(|draft| draft.part.line).min();
        // A section's other items are work of their own, so only one of prose alone goes along with an item.
        let prose: HashSet<_> = drafts.iter().filter(|draft| !draft.has_list).map(|draft| draft.part.line).collect();
        for Draft { mut part, level, origin, has_list, .. } in drafts {
            part.intro = part.intro.filter(|line| prose.contains(line));
            let is_opening_prose =
                has_tasks && level.is_none() && !has_list && first_task.is_none_or(|line| part.line < line);
            if origin == Origin::Plain && (has_block || is_opening_prose) {
                part.role = Role::Context;
            }
            checklist.rules.extend((origin == Origin::Rules).then(|| part.title.clone()));
            checklist.parts.push(part);
        }
        checklist
    }

    fn section(&mut self, blocks: &'a [Block], is_opening: bool) {
        let line = self.source.line_of(blocks[0].span.start);
        let heading = blocks.iter().find_map(|block| match &block.kind {
            Kind::Heading { level, words } => Some((*level, &**words, self.source.line_of(block.span.start))),
            _ => None,
        });
        let (level, words, heading_line) = heading.unwrap_or((1, "", line));
        self.open.retain(|index| self.drafts[*index].level.is_some_and(|outer| outer < level));
        self.frames.retain(|(outer, _)| *outer < level);
        let outer_frame = self.frames.last().map(|(_, frame)| frame.clone()).unwrap_or_default();
        let outer_reading = self.open.last().and_then(|index| self.drafts[*index].reading.clone());

        let settings =
            settings::read(self.source, blocks, words, self.user_home).map_err(|it| self.checklist.problems.push(it));
        let is_timed = matches!(&settings, Ok(Some(settings)) if settings.cadence.is_some() || settings.is_context);
        let mut passages = self.passages(blocks);
        let (mut reading, mut doubt) = heading_cadence(words, is_opening, &outer_frame, outer_reading.as_ref());
        let own_frame = if is_opening { Frame::default() } else { heading::frame(words) };
        let sort = match heading::sort(if is_opening { "" } else { words }) {
            Sort::Other | Sort::Timetable if !is_opening && doubt.is_some() && own_frame.is_empty() => Sort::Unclear,
            Sort::Diary if reading.is_some() => Sort::Other,
            Sort::Other if self.open.last().is_some_and(|it| self.drafts[*it].origin == Origin::Rules) => Sort::Rules,
            sort => sort,
        };
        let mut frame = own_frame.within(&outer_frame);
        if !is_opening && !is_timed && sort != Sort::Rules {
            let texts: Vec<_> =
                passages.iter().filter(|it| it.is_prose_or_item()).map(|it| (it.is_item(), it.text.clone())).collect();
            let stated = item::in_body(&texts, Around { sort, frame: &frame, reading: reading.as_ref() });
            let completed = stated.and_then(|stated| match &reading {
                Some(reading) => reading.completed(&stated),
                None => stated
                    .within(&frame)
                    .reading()
                    .filter(|it| outer_reading.as_ref().is_none_or(|outer| !outer.covers(&it.frame()))),
            });
            if let Some(completed) = completed {
                doubt = doubt.filter(|_| reading.is_some() || own_frame.is_empty());
                (frame, reading) = (completed.frame(), Some(completed));
            }
        }

        let outer = self.open.last().map(|index| &self.drafts[*index]);
        let is_held = settings.is_err() || outer.is_some_and(|outer| outer.origin == Origin::Held);
        let is_context = matches!(&settings, Ok(Some(it)) if it.is_context)
            || (reading.is_none()
                && settings == Ok(None)
                && outer.is_some_and(|it| it.origin == Origin::Settings && it.part.role == Role::Context));
        if !is_held && !is_context {
            let around = Around { sort, frame: &frame, reading: reading.as_ref().or(outer_reading.as_ref()) };
            passages.iter_mut().filter(|it| it.is_item()).for_each(|it| it.task = item::task(&it.text, around));
        }
        let has_item_tasks = passages.iter().any(|it| it.task.is_some());
        let own_text = || passages.iter().filter(|it| it.task.is_none() && !is_empty(&it.text));
        // A heading's days or zone are used if they pass to the items under it.
        let is_handed_down = reading.is_none()
            && has_item_tasks
            && (own_frame.is_zone() || (own_frame.has_days() && own_text().all(|it| it.is_rule)));
        let is_moot = is_timed || is_handed_down || (is_opening && passages.iter().all(|it| !it.is_body()));
        doubt.filter(|_| !is_moot).into_iter().for_each(|text| self.checklist.warn(heading_line, text));

        let outer = self.open.last().map(|index| &self.drafts[*index]);
        let is_unscheduled = settings == Ok(None) && reading.as_ref().is_none_or(Reading::is_each_beat);
        // Under a task, rules are that task's own.
        let stands_free =
            outer.is_none_or(|it| it.origin != Origin::Rules && (it.part.role == Role::Beat || it.has_item_tasks));
        let reads_like_rules =
            sort == Sort::Rules || (!has_item_tasks && own_text().count() > 0 && own_text().all(|it| it.is_rule));
        let origin = match &settings {
            _ if is_held => Origin::Held,
            Ok(Some(_)) => Origin::Settings,
            _ if self.finds_rules && !is_opening && is_unscheduled && stands_free && reads_like_rules => Origin::Rules,
            _ if reading.is_some() => Origin::Words,
            _ => Origin::Plain,
        };
        let is_text = origin == Origin::Plain || (origin == Origin::Held && reading.is_none() && settings == Ok(None));
        let owner = self.open.last().copied().filter(|_| is_text).unwrap_or_else(|| {
            let title =
                if words.is_empty() || heading_line != line { "the opening".to_owned() } else { name_of(words) };
            let outer = self.open.last().map(|index| &self.drafts[*index].part.role);
            let settings = settings.unwrap_or_default();
            let role = if origin == Origin::Rules { Role::Context } else { role(reading.clone(), settings, outer) };
            let level = (!(is_opening && is_text)).then_some(level);
            self.drafts
                .push(Draft { reading: reading.filter(|_| !is_timed), ..Draft::new(line, title, role, level, origin) });
            self.open.push(self.drafts.len() - 1);
            self.drafts.len() - 1
        });
        self.drafts[owner].has_item_tasks |= has_item_tasks;
        self.frames.push((level, frame));
        self.body(passages, owner, if is_opening { "" } else { words });
    }

    fn passages(&self, blocks: &'a [Block]) -> Vec<Passage<'a>> {
        // After a line such as "**Rules:**", each item is one.
        let mut is_under_rules = false;
        let passage = |block: &'a Block| {
            let text = self.source.tidy(block.span.clone());
            let is_rule = match block.kind {
                Kind::Item => is_under_rules || without_marker(&text).is_some_and(is_rule),
                Kind::Prose => {
                    is_under_rules =
                        text.trim_end_matches(['*', '_']).ends_with([':', '：']) && heading::sort(&text) == Sort::Rules;
                    is_under_rules || is_rule(&text)
                }
                _ => false,
            };
            Passage { block, text, is_rule, task: None }
        };
        blocks
            .iter()
            .filter(|block| !matches!(block.kind, Kind::Settings(_) | Kind::StraySettings))
            .map(passage)
            .collect()
    }

    fn body(&mut self, passages: Vec<Passage<'_>>, mut owner: usize, heading: &str) {
        // Rules beside a list of tasks bind them all. Prose above tasks alone goes along with them as it is.
        let is_opening = self.drafts[owner].level.is_none();
        let has_item_tasks = passages.iter().any(|it| it.task.is_some());
        let sets_rules_apart =
            self.finds_rules && self.drafts[owner].part.role != Role::Context && (is_opening || has_item_tasks);
        let has_list = passages.iter().any(|it| it.is_item() && it.task.is_none() && !it.is_rule);
        let (mut last, mut is_below_task) = (None, false);
        for passage in passages {
            let (line, is_item) = (self.source.line_of(passage.block.span.start), passage.is_item());
            let titled = |text: &str| {
                if heading.is_empty() { text.to_owned() } else { format!("## {}\n\n{text}", one_line(heading, 120)) }
            };
            let is_apart = sets_rules_apart && passage.is_rule && (is_item || has_list || is_below_task || !is_opening);
            let index = match passage.task.clone() {
                // The item keeps its section's heading, gate and hours.
                Some((reading, title)) => {
                    let outer = &self.drafts[owner].part;
                    let role = role(Some(reading.clone()), None, Some(&outer.role));
                    let mut draft = Draft::new(line, title, role, Some(u8::MAX), Origin::Words);
                    (draft.part.intro, draft.reading, is_below_task) = (Some(outer.line), Some(reading), true);
                    self.push(draft)
                }
                None if is_apart => last
                    .map(|(index, _)| index)
                    .filter(|it: &usize| self.drafts[*it].origin == Origin::Rules)
                    .unwrap_or_else(|| {
                        self.push(Draft::new(
                            line,
                            one_line(&passage.text, 40),
                            Role::Context,
                            Some(u8::MAX),
                            Origin::Rules,
                        ))
                    }),
                // Prose after a task is no longer the opening.
                None if is_opening && is_below_task && !is_item && !self.drafts[owner].has_list => {
                    let draft = Draft::new(line, one_line(&passage.text, 40), Role::Beat, None, Origin::Plain);
                    owner = self.push(Draft { has_list: true, ..draft });
                    owner
                }
                None => owner,
            };
            if passage.is_prose_or_item() && self.drafts[index].origin != Origin::Held {
                self.warn_of(&passage, index);
            }
            let draft = &mut self.drafts[index];
            draft.has_list |= is_item && !is_empty(&passage.text);
            let text = match last {
                _ if draft.part.text.is_empty() && index != owner => titled(&passage.text),
                _ if draft.part.text.is_empty() => passage.text,
                Some((_, true)) if is_item => format!("\n{}", passage.text),
                _ => format!("\n\n{}", passage.text),
            };
            draft.part.text.push_str(&text);
            last = Some((index, is_item));
        }
    }

    fn push(&mut self, draft: Draft) -> usize {
        self.drafts.push(draft);
        self.drafts.len() - 1
    }

    fn warn_of(&mut self, passage: &Passage<'_>, index: usize) {
        let Draft { part, reading, origin, .. } = &self.drafts[index];
        let timing = if let Role::Task(task) = &part.role { Some(&task.timing) } else { None };
        let used = Used { reading: reading.as_ref(), timing, is_context: part.role == Role::Context };
        if *origin == Origin::Rules && passage.is_item() && without_marker(&passage.text).is_some_and(is_work) {
            let text = "this reads like work, and stands among rules, which never run by themselves; move it, or give \
                        the section a `loopd` block with context = true or false";
            self.checklist.warn(self.source.line_of(passage.block.span.start), text);
        }
        for (start, line) in self.source.lines(passage.block.span.clone()) {
            let is_done = line.contains("[x]") || line.contains("[X]");
            let is_fenced = self.source.is_code(start + line.len().saturating_sub(1)) && !line.ends_with('`');
            if is_done || is_fenced {
                continue;
            }
            match Frame::declared(line) {
                Some(frame) => self.checklist.zones.push((self.source.line_of(start), frame)),
                None => unused::warning(line, used)
                    .into_iter()
                    .for_each(|it| self.checklist.warn(self.source.line_of(start), it)),
            }
        }
    }
}

impl Passage<'_> {
    fn is_item(&self) -> bool {
        matches!(self.block.kind, Kind::Item)
    }

    fn is_prose_or_item(&self) -> bool {
        matches!(self.block.kind, Kind::Item | Kind::Prose)
    }

    fn is_body(&self) -> bool {
        !matches!(self.block.kind, Kind::Heading { .. })
    }
}

/// With a warning. A heading that only repeats the section around it, as "Weather (daily)" under "9am" does, has none.
fn heading_cadence(
    words: &str,
    is_title: bool,
    frame: &Frame,
    outer: Option<&Reading>,
) -> (Option<Reading>, Option<String>) {
    let unclear = "this heading looks like a time, and was not taken as one; state it in a `loopd` block";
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
