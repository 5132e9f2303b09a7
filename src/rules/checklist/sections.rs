//! Giving each section of a checklist, and each list item with a cadence, its role.

use std::collections::HashSet;
use std::path::Path;

use super::empty::is_empty;
use super::heading::{Sort, name_of, title};
use super::item::Around;
use super::markdown::{Block, Kind, Source};
use super::section::{Above, Passage, Section};
use super::settings::{self, role};
use super::unused::{self, Used};
use super::wording::{is_work, without_marker};
use super::{Checklist, Part, Role};
use crate::model::text::one_line;
use crate::rules::routine::cadence::{Frame, Reading};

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

impl Reader<'_> {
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

    fn section(&mut self, blocks: &[Block], is_opening: bool) {
        let line = self.source.line_of(blocks[0].span.start);
        let heading = blocks.iter().find_map(|block| match &block.kind {
            Kind::Heading { level, words } => Some((*level, &**words, self.source.line_of(block.span.start))),
            _ => None,
        });
        let (level, words, heading_line) = heading.unwrap_or((1, "", line));
        self.open.retain(|index| self.drafts[*index].level.is_some_and(|outer| outer < level));
        self.frames.retain(|(outer, _)| *outer < level);

        let settings = settings::read(self.source, blocks, words, self.user_home);
        let settings = settings.map_err(|problem| self.checklist.problems.push(problem));
        let block = settings.as_ref().ok().and_then(Option::as_ref);
        let outer = self.open.last().map(|index| &self.drafts[*index]);
        let outer_is = |origin| outer.is_some_and(|it| it.origin == origin);
        let is_held = settings.is_err() || outer_is(Origin::Held);
        let is_in_context = outer_is(Origin::Settings) && outer.is_some_and(|it| it.part.role == Role::Context);
        let is_timed = block.is_some_and(|it| it.cadence.is_some() || it.is_context);
        let around = Around {
            sort: if outer_is(Origin::Rules) { Sort::Rules } else { Sort::Other },
            frame: &self.frames.last().map(|(_, frame)| frame.clone()).unwrap_or_default(),
            reading: outer.and_then(|it| it.reading.as_ref()),
        };
        let may_hold_tasks = !is_held && !block.map_or(is_in_context, |it| it.is_context);
        let section =
            Section::read(self.source, blocks, words, Above { outer: around, is_opening, is_timed, may_hold_tasks });

        // Under a task, rules are that task's own.
        let stands_free =
            !outer_is(Origin::Rules) && outer.is_none_or(|it| it.part.role == Role::Beat || it.has_item_tasks);
        let origin = match block {
            _ if settings.is_err() => Origin::Held,
            Some(_) => Origin::Settings,
            None if self.finds_rules && !is_opening && stands_free && section.reads_like_rules() => Origin::Rules,
            None if section.reading.is_some() => Origin::Words,
            None => Origin::Plain,
        };
        let role = match origin {
            Origin::Rules => Role::Context,
            _ => role(section.reading.clone(), block.cloned(), outer.map(|it| &it.part.role)),
        };
        let owner = self.open.last().copied().filter(|_| origin == Origin::Plain).unwrap_or_else(|| {
            let title =
                if words.is_empty() || heading_line != line { "the opening".to_owned() } else { name_of(words) };
            let level = (!(is_opening && origin == Origin::Plain)).then_some(level);
            let draft = Draft::new(line, title, role, level, if is_held { Origin::Held } else { origin });
            let index = self.push(Draft { reading: section.reading.clone().filter(|_| !is_timed), ..draft });
            self.open.push(index);
            index
        });
        self.drafts[owner].has_item_tasks |= section.has_item_tasks();
        section.warning.into_iter().for_each(|text| self.checklist.warn(heading_line, text));
        self.frames.push((level, section.frame));
        self.body(section.passages, owner, if is_opening { "" } else { words });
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
