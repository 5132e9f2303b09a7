//! Giving each section of a checklist, and each list item with a cadence, its role.

use std::collections::HashSet;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::empty::is_empty;
use super::item::leading_cadence;
use super::markdown::{Block, Kind, Source};
use super::{Checklist, Part, Remark, Role, Task};
use crate::model::fault::Diagnostic;
use crate::model::task::{Cadence, Timing};
use crate::model::text::{one_line, quoted};
use crate::rules::routine::block;
use crate::rules::routine::cadence::{self, Heard, Reading};

const HOW_TO_STATE: &str =
    "start a list item with one (\"- every 2h: …\"), or end a heading with one (\"## Mail (daily)\")";
/// A longer heading is a paragraph that happens to stand above a rule.
const LONGEST_HEADING: usize = 300;

/// What the text of a section, and of its sub-sections, is added to.
struct Draft {
    part: Part,
    /// The heading's level. The opening has none, and takes in no section.
    level: Option<u8>,
    /// Nothing has given it its role: it is just text.
    is_plain: bool,
    /// Its `loopd` block is broken, so none of it runs.
    is_held: bool,
    /// It is a task even with no text under its heading.
    has_settings: bool,
    has_list: bool,
}

struct Reader<'a> {
    source: &'a Source,
    user_home: Option<&'a Path>,
    checklist: &'a mut Checklist,
    drafts: Vec<Draft>,
    /// The drafts of the sections around this point, outermost first.
    open: Vec<usize>,
}

/// With a `tasks:` block in the file, all plain text is context.
pub fn read(source: &Source, has_block: bool, user_home: Option<&Path>, checklist: &mut Checklist) {
    let blocks = source.blocks();
    let title = title(&blocks);
    let mut reader = Reader { source, user_home, checklist, drafts: Vec::new(), open: Vec::new() };
    let starts_section = |block: &Block| matches!(block.kind, Kind::Heading { .. }) && Some(block.span.start) != title;
    for section in blocks.chunk_by(|_, next| !starts_section(next)) {
        reader.section(section, !starts_section(&section[0]));
    }

    let Reader { drafts, checklist, .. } = reader;
    let is_kept = |draft: &Draft| {
        !draft.is_held && (!is_empty(&draft.part.text) || (draft.has_settings && draft.part.role != Role::Context))
    };
    let drafts: Vec<_> = drafts.into_iter().filter(is_kept).collect();
    let has_tasks =
        !checklist.problems.is_empty() || drafts.iter().any(|draft| matches!(draft.part.role, Role::Task(_)));
    let first_task = drafts.iter().filter(|draft| !draft.is_plain).map(|draft| draft.part.line).min();
    // A section's other items are work of their own, so only one of prose alone goes along with an item.
    let prose: HashSet<_> = drafts.iter().filter(|draft| !draft.has_list).map(|draft| draft.part.line).collect();
    for Draft { mut part, level, is_plain, has_list, .. } in drafts {
        part.intro = part.intro.filter(|line| prose.contains(line));
        let is_opening_prose =
            has_tasks && level.is_none() && !has_list && first_task.is_none_or(|line| part.line < line);
        if is_plain && (has_block || is_opening_prose) {
            part.role = Role::Context;
        }
        checklist.parts.push(part);
    }
}

/// Where the file's title is: a `#` heading before any other, unless `#` headings are what states the cadences.
fn title(blocks: &[Block]) -> Option<usize> {
    let mut headings = blocks.iter().filter_map(|block| match &block.kind {
        Kind::Heading { level, words } => Some((block.span.start, *level, words)),
        _ => None,
    });
    let (start, _, words) = headings.next().filter(|(_, level, _)| *level == 1)?;
    let states_cadence = |words: &str| matches!(heard(words), Heard::Clear(_));
    let is_one_of_a_kind = !headings.any(|(_, level, words)| level == 1 && states_cadence(words));
    (is_one_of_a_kind || !states_cadence(words) || words.to_lowercase().contains("heartbeat")).then_some(start)
}

fn heard(heading: &str) -> Heard {
    if heading.len() > LONGEST_HEADING { Heard::Nothing } else { cadence::in_heading(heading) }
}

/// A heading without its cadence, so that a change of cadence is no change of name.
fn name_of(heading: &str) -> String {
    let heading: String = one_line(heading, 120).nfc().collect();
    let marked = [" - ", ": "].iter().fold(heading.clone(), |text, mark| text.replace(mark, "|"));
    let pieces: Vec<_> =
        marked.split(|c| "()[]（）—–|：".contains(c)).map(str::trim).filter(|piece| !piece.is_empty()).collect();
    let named: Vec<_> = pieces.iter().copied().filter(|piece| cadence::exactly(piece).is_none()).collect();
    let says_something = named.iter().any(|piece| piece.contains(char::is_alphabetic));
    let name = if says_something && named.len() < pieces.len() { named.join(" ") } else { heading.clone() };
    // An emoji or a colon at either end is decoration.
    let bare = name.trim_matches(|c: char| !c.is_alphanumeric() && !"()（）".contains(c));
    if bare.is_empty() { name } else { bare.to_owned() }
}

impl Reader<'_> {
    fn section(&mut self, blocks: &[Block], is_opening: bool) {
        let line = self.source.line_of(blocks[0].span.start);
        let heading = blocks.iter().find_map(|block| match &block.kind {
            Kind::Heading { level, words } => Some((*level, &**words, self.source.line_of(block.span.start))),
            _ => None,
        });
        let (level, words, heading_line) = heading.unwrap_or((1, "", line));
        self.open.retain(|index| self.drafts[*index].level.is_some_and(|outer| outer < level));

        let settings = self.settings(blocks, words);
        let has_body = blocks.iter().any(|block| !matches!(block.kind, Kind::Heading { .. }));
        let is_timed = matches!(&settings, Ok(Some(settings)) if settings.cadence.is_some() || settings.is_context);
        let reading = self.heading_cadence(words, heading_line, is_opening, is_timed || (is_opening && !has_body));
        let is_plain = reading.is_none() && settings == Ok(None);
        let owner = self.open.last().copied().filter(|_| is_plain).unwrap_or_else(|| {
            let title =
                if words.is_empty() || heading_line != line { "the opening".to_owned() } else { name_of(words) };
            let outer = self.open.last().map(|index| &self.drafts[*index]);
            let is_held = settings.is_err() || outer.is_some_and(|outer| outer.is_held);
            let has_settings = matches!(settings, Ok(Some(_)));
            let role = role(reading, settings.unwrap_or_default(), outer.map(|outer| &outer.part.role));
            let (part, level) = (
                Part { line, title, text: String::new(), role, intro: None },
                (!(is_opening && is_plain)).then_some(level),
            );
            self.drafts.push(Draft { part, level, is_plain, is_held, has_settings, has_list: false });
            self.open.push(self.drafts.len() - 1);
            self.drafts.len() - 1
        });
        self.body(blocks, owner, if is_opening { "" } else { words });
    }

    fn heading_cadence(&mut self, words: &str, line: usize, is_title: bool, is_moot: bool) -> Option<Reading> {
        let (reading, warning) = match heard(words) {
            Heard::Nothing => (None, None),
            Heard::Clear(_) | Heard::Unclear if is_title => {
                (None, Some("a title sets no cadence; set `every` for the routine".to_owned()))
            }
            Heard::Unclear => (
                None,
                Some(
                    "this heading looks like a cadence, and was not taken as one; state it in a `loopd` block"
                        .to_owned(),
                ),
            ),
            Heard::Clear(reading) => {
                let warning =
                    reading.is_partial.then(|| format!("only \"{}\" was understood of this heading", reading.timing));
                (Some(reading), warning)
            }
        };
        self.checklist.warnings.extend(warning.filter(|_| !is_moot).map(|text| Remark { line, text }));
        reading
    }

    /// The section's `loopd` block. The error has been reported.
    fn settings(&mut self, blocks: &[Block], heading: &str) -> Result<Option<block::Block>, ()> {
        let mut found = None;
        for block in blocks {
            let line = self.source.line_of(block.span.start);
            let read = match (&block.kind, &found) {
                (Kind::Settings(text), None) => block::parse(text, self.user_home)
                    .map_err(|diagnostic| (line + diagnostic.line_in(text), diagnostic)),
                (Kind::Settings(_), Some(_)) => {
                    Err((line, Diagnostic::new("a section takes one `loopd` block", "join the two, or add a heading")))
                }
                (Kind::StraySettings, _) => Err((
                    line,
                    Diagnostic::new(
                        "a `loopd` block cannot stand inside a list",
                        "put it under a heading, with no indent",
                    ),
                )),
                _ => continue,
            };
            found = Some(read.map_err(|(line, diagnostic)| {
                let section = if heading.is_empty() { "the opening".to_owned() } else { quoted(heading) };
                self.checklist.problems.push(Remark { line, text: format!("{section} does not run: {diagnostic}") });
            })?);
        }
        Ok(found)
    }

    fn body(&mut self, blocks: &[Block], mut owner: usize, heading: &str) {
        let mut follows_item = false;
        for block in blocks.iter().filter(|block| !matches!(block.kind, Kind::Settings(_) | Kind::StraySettings)) {
            let (text, line) = (self.source.tidy(block.span.clone()), self.source.line_of(block.span.start));
            let is_item = matches!(block.kind, Kind::Item);
            let draft = &self.drafts[owner];
            let may_hold_tasks = is_item && !draft.is_held && draft.part.role != Role::Context;
            if let Some((reading, title)) = may_hold_tasks.then(|| leading_cadence(&text)).flatten() {
                self.item_task(reading, Part { line, title, text, role: Role::Beat, intro: None }, owner, heading);
                continue;
            }
            // Prose after a task is no longer the opening.
            let has_tasks_above = self.drafts.len() > owner + 1 && self.drafts[owner].level.is_none();
            if has_tasks_above && !is_item && !self.drafts[owner].has_list {
                let part =
                    Part { line, title: one_line(&text, 40), text: String::new(), role: Role::Beat, intro: None };
                self.drafts.push(Draft {
                    part,
                    level: None,
                    is_plain: true,
                    is_held: false,
                    has_settings: false,
                    has_list: true,
                });
                owner = self.drafts.len() - 1;
            }
            if matches!(block.kind, Kind::Item | Kind::Prose) && !matches!(self.drafts[owner].part.role, Role::Task(_))
            {
                self.warn_of_mentions(block);
            }
            let draft = &mut self.drafts[owner];
            draft.has_list |= is_item && !is_empty(&text);
            let gap = if draft.part.text.is_empty() {
                ""
            } else if is_item && follows_item {
                "\n"
            } else {
                "\n\n"
            };
            draft.part.text.extend([gap, &text]);
            follows_item = is_item;
        }
    }

    /// The item keeps its section's heading, gate and hours.
    fn item_task(&mut self, reading: Reading, mut part: Part, owner: usize, heading: &str) {
        let outer = &self.drafts[owner].part;
        (part.role, part.intro) = (role(Some(reading), None, Some(&outer.role)), Some(outer.line));
        if !heading.is_empty() {
            part.text = format!("## {}\n\n{}", one_line(heading, 120), part.text);
        }
        // What is left of the section is a task only if it still says something.
        self.drafts[owner].has_settings = false;
        self.drafts.push(Draft {
            part,
            level: Some(u8::MAX),
            is_plain: false,
            is_held: false,
            has_settings: false,
            has_list: true,
        });
    }

    fn warn_of_mentions(&mut self, block: &Block) {
        for (start, line) in self.source.lines(block.span.clone()) {
            let is_done = line.contains("[x]") || line.contains("[X]");
            let is_fenced = self.source.is_code(start + line.len().saturating_sub(1)) && !line.ends_with('`');
            if !is_done && !is_fenced && cadence::is_mentioned(line) {
                let text = format!("{} looks like a cadence, and was not taken as one; {HOW_TO_STATE}", quoted(line));
                self.checklist.warn(self.source.line_of(start), text);
            }
        }
    }
}

/// A block's settings beat the heading's. A part keeps the gate and the hours of the section around it, unless it has
/// its own.
fn role(reading: Option<Reading>, settings: Option<block::Block>, outer: Option<&Role>) -> Role {
    let settings = settings.unwrap_or_default();
    let (Timing { cadence, hours }, note) = match (settings.cadence, reading) {
        _ if settings.is_context => return Role::Context,
        (Some(cadence), _) => (cadence.into(), None),
        (None, Some(reading)) => (reading.timing, reading.note),
        (None, None) => (Cadence::Beat.into(), None),
    };
    let outer = if let Some(Role::Task(task)) = outer { Some(task) } else { None };
    let inherited = outer.filter(|_| hours.0.is_empty()).map(|task| task.timing.hours.clone());
    let timing = Timing { cadence, hours: settings.hours.or(inherited).unwrap_or(hours) };
    match settings.when.or_else(|| outer?.when.clone()) {
        None if timing == Cadence::Beat.into() => Role::Beat,
        when => Role::Task(Box::new(Task { timing, when, note })),
    }
}
