//! OpenClaw's `tasks:` block. It looks like YAML, and real ones seldom are, so it is read line by line.

use super::markdown::Source;
use super::unused::{self, Used};
use super::{Checklist, Part, Role, Task};
use crate::model::period::Period;
use crate::model::task::{Cadence, Timing};
use crate::model::text::{listed, one_line, quoted};
use crate::rules::routine::cadence;

const KEYS: [&str; 3] = ["name", "interval", "prompt"];
const SYNONYMS: &str = "every schedule cron frequency";

struct Field {
    line: usize,
    /// In lower case.
    key: String,
    written: String,
    /// The column of the key. Deeper lines continue the value.
    indent: usize,
    lines: Vec<String>,
}

/// Adds each block's entries to `checklist`, and hides the block. Returns whether one had OpenClaw's own `tasks:` line.
pub fn take_blocks(source: &mut Source, checklist: &mut Checklist) -> bool {
    let lines: Vec<_> = source.lines(0..source.text.len()).collect();
    let (mut spans, mut index, mut has_own_line) = (Vec::new(), 0, false);
    while let Some(&(start, line)) = lines.get(index) {
        let is_label = line.trim().trim_matches(['*', '_', ':']).eq_ignore_ascii_case("tasks");
        let is_entry = field(line).is_some_and(|(is_first, _, key, _)| is_first && (key == "name" || key == "id"));
        let first = index + usize::from(is_label);
        index += 1;
        if !is_label && !is_entry {
            continue;
        }
        let (entries, used) = entries(&lines[first..], first + 1);
        let has = |key| entries.iter().flatten().any(|field| field.key == key);
        // With no label, "- name: x" and "- schedule: daily" may be two facts of a section.
        let is_whole = entries.first().is_some_and(|fields| fields.len() > 1);
        let is_block = (is_label || is_whole) && (has("interval") || has("prompt"));
        if is_block && source.is_code(start + line.len() - 1) {
            checklist.warn(index, "these tasks are inside a code fence, so they are plain text; remove the fence");
        } else if is_block {
            entries.iter().for_each(|fields| add_entry(fields, checklist));
            spans.push(start..lines.get(first + used).map_or(source.text.len(), |(end, _)| *end - 1));
            has_own_line |= line.trim().eq_ignore_ascii_case("tasks:");
        }
        index = index.max(first + used);
    }
    spans.iter().for_each(|span| source.hide(span.clone()));
    has_own_line
}

/// A `key: value` line: whether a bullet starts it, the key's column, the key and the value.
fn field(line: &str) -> Option<(bool, usize, String, &str)> {
    let bulleted = line.trim_start().strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(char::is_whitespace));
    let rest = bulleted.unwrap_or(line).trim_start();
    let (key, value) = rest.split_once(':')?;
    let key = key.trim_end();
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let key = Some(key.to_lowercase()).filter(|key| !listed(SYNONYMS, key)).unwrap_or_else(|| "interval".to_owned());
    is_key.then(|| (bulleted.is_some(), line.len() - rest.len(), key, value.trim()))
}

/// The entries that `lines` start with, and how many lines they take.
fn entries(lines: &[(usize, &str)], first_line: usize) -> (Vec<Vec<Field>>, usize) {
    let (mut entries, mut used): (Vec<Vec<Field>>, _) = (Vec::new(), 0);
    for (index, (_, line)) in lines.iter().enumerate() {
        let indent = line.len() - line.trim_start().len();
        let open = entries.last_mut().and_then(|fields| fields.last_mut());
        let is_deeper = open.as_ref().is_some_and(|open| indent > open.indent);
        let takes_any_line = open.as_ref().is_some_and(|open| open.key == "prompt" || !KEYS.contains(&&*open.key));
        let field = field(line).filter(|_| !(is_deeper && takes_any_line));
        match (field, open) {
            (_, open) if line.is_empty() => {
                open.into_iter().for_each(|open| open.lines.push(String::new()));
                continue;
            }
            (Some((is_first, indent, key, value)), open)
                if belongs(is_first, indent, &key, open.is_some(), &lines[index + 1..]) =>
            {
                entries.extend(is_first.then(Vec::new));
                let written = line[indent..].split(':').next().unwrap_or_default().trim_end().to_owned();
                let field = Field { line: first_line + index, key, written, indent, lines: vec![value.to_owned()] };
                if let Some(fields) = entries.last_mut() {
                    fields.push(field);
                }
            }
            (_, Some(open)) if is_deeper => open.lines.push((*line).to_owned()),
            // At the margin it may be a heading, which is part of the block only if an entry follows.
            _ if line.trim_start().starts_with('#') && indent == 0 => continue,
            _ if line.trim_start().starts_with('#') => {}
            _ => break,
        }
        used = index + 1;
    }
    (entries, used)
}

/// Whether a `key: value` line is part of an entry, and not prose such as "- Note: be brief".
fn belongs(is_first: bool, indent: usize, key: &str, in_entry: bool, later: &[(usize, &str)]) -> bool {
    let known_key_follows =
        || later.first().and_then(|(_, line)| field(line)).is_some_and(|it| !it.0 && KEYS.contains(&&*it.2));
    if is_first { KEYS.contains(&key) || known_key_follows() } else { in_entry && (indent > 0 || KEYS.contains(&key)) }
}

impl Field {
    fn value(&self) -> String {
        let (first, more) = (&self.lines[0], &self.lines[1..]);
        if first.starts_with(['|', '>']) && first.len() <= 3 {
            let margin =
                more.iter().filter(|line| !line.is_empty()).map(|line| line.len() - line.trim_start().len()).min();
            let lines = more.iter().map(|line| line.get(margin.unwrap_or(0)..).unwrap_or(line.trim_start()));
            return lines.collect::<Vec<_>>().join("\n").trim().to_owned();
        }
        let joined = self.lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n");
        // In a prompt a `#` is more likely part of the text than a comment.
        let text = if self.key == "prompt" { &joined } else { joined.split(" #").next().unwrap_or_default() }.trim();
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let double = inside('"', '"').map(|inner| serde_json::from_str(text).unwrap_or_else(|_| inner.to_owned()));
        double
            .or_else(|| inside('\'', '\'').or(inside('“', '”')).map(|inner| inner.replace("''", "'")))
            .unwrap_or_else(|| text.to_owned())
    }
}

fn add_entry(fields: &[Field], checklist: &mut Checklist) {
    let find = |key| fields.iter().find(|field| field.key == key);
    let value = |key| find(key).map(Field::value).filter(|value| !value.is_empty());
    let line = fields.first().map_or(0, |field| field.line);
    let (name, prompt) = (value("name"), value("prompt"));
    let Some(title) = name.as_ref().or(prompt.as_ref()).map(|title| one_line(title, 80)) else {
        return checklist.warn(line, "this entry has no `name` and no `prompt`, so there is nothing to run");
    };
    if value("enabled").is_some_and(|enabled| listed("false no off 0", &enabled.to_lowercase())) {
        return checklist.warn(line, format!("{} is not enabled, so it does not run", quoted(&title)));
    }
    for extra in fields.iter().filter(|field| !KEYS.contains(&&*field.key) && field.key != "enabled") {
        checklist.warn(
            extra.line,
            format!("{} is ignored: an entry has `name`, `interval` and `prompt`", quoted(&extra.written)),
        );
    }
    if let Some(second) = fields.iter().filter(|field| field.key == "interval").nth(1) {
        checklist.warn(second.line, format!("{} is ignored: an entry has one interval", quoted(&second.written)));
    }
    let role = match value("interval").and_then(|text| interval(&text)) {
        Some(timing) => Role::Task(Box::new(Task { timing, when: None, note: None })),
        None => {
            let text = format!(
                "{} has no interval that can be read, so it is due at each beat; write one such as 30m",
                quoted(&title)
            );
            checklist.warn(find("interval").map_or(line, |field| field.line), text);
            Role::Beat
        }
    };
    let timing = if let Role::Task(task) = &role { Some(&task.timing) } else { None };
    let used = Used { timing, ..Used::default() };
    for (line, text) in find("prompt").into_iter().flat_map(|field| (field.line..).zip(&field.lines)) {
        unused::warning(text, used).into_iter().for_each(|warning| checklist.warn(line, warning));
    }
    checklist.parts.push(Part {
        line,
        text: format!("## {title}\n\n{}", prompt.unwrap_or_default()),
        title,
        role,
        intro: None,
    });
}

/// A bare number is minutes.
fn interval(text: &str) -> Option<Timing> {
    let period = text.parse::<u32>().map(|minutes| Period::minutes(minutes.into())).ok().or_else(|| text.parse().ok());
    let every = period.filter(|period| *period >= Period::seconds(1)).map(Cadence::Every);
    let plain = every.or_else(|| text.parse().ok().map(Cadence::Cron)).map(Timing::from);
    plain.or_else(|| cadence::exactly(text).map(|reading| reading.timing))
}
