//! A task list in JSON, as agents and people leave it: with comments, trailing commas or a fence, under any key.

use std::collections::BTreeMap;
use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::Value;

use super::{Mark, Task};
use crate::model::text::{listed, one_line, quoted, some_of};

/// Ralph's key, which settles any doubt.
const RALPH: &str = "userStories";
/// These are as `folded` spells them.
const LISTS: &str = "userstories stories tasks features todos todo items backlog tickets";
const FLAGS: &str = "passes passed passing done isdone completed complete";
const STATES: &str = "status state";

/// `user_stories`, `UserStories` and `user-stories` are one key.
fn folded(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A box, `[ ] task`, starts with a bracket too.
pub fn starts(text: &str) -> bool {
    let text = text.trim_start();
    let is_array = |rest: &str| ["{", "//", "/*"].iter().any(|start| rest.trim_start().starts_with(start));
    text.starts_with(['{', '/']) || text.strip_prefix('[').is_some_and(is_array)
}

/// Where the JSON is: all of the text, or its one fenced block of JSON.
fn place(text: &str) -> Result<Option<Range<usize>>, String> {
    if starts(text) {
        return Ok(Some(0..text.trim_end().trim_end_matches('`').len()));
    }
    let (mut blocks, mut inside) = (Vec::new(), None::<Range<usize>>);
    for (event, at) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_)) => inside = None,
            Event::Text(_) => inside = Some(inside.map_or(at.start, |it| it.start)..at.end),
            Event::End(TagEnd::CodeBlock) => blocks.extend(inside.take().filter(|it| starts(&text[it.clone()]))),
            _ => {}
        }
    }
    match blocks.len() {
        0 | 1 => Ok(blocks.pop()),
        count => Err(format!("it has {count} blocks of JSON, and any could be the task list; keep one")),
    }
}

/// By `priority`, the lowest number first. None for a text with no list in JSON.
pub fn tasks(text: &str) -> Result<Vec<Task>, String> {
    let Some(place) = place(text)? else { return Ok(Vec::new()) };
    // So that an error has the file's own line.
    let json = "\n".repeat(text[..place.start].matches('\n').count()) + &text[place];
    let file: Value = jsonc_parser::parse_to_serde_value(&json, &ParseOptions::default())
        .map_err(|error| format!("it is not valid JSON: {error}; correct it there"))?;
    let mut tasks = Vec::new();
    for List { path, entries } in the_list(&file)? {
        let mut entries: Vec<_> = entries.iter().collect();
        entries.sort_by(|a, b| priority(a).total_cmp(&priority(b)));
        for entry in entries {
            let text = words_of(entry, path == RALPH);
            tasks.push(Task { mark: mark(entry, &text)?, text, heading: None });
        }
    }
    Ok(tasks)
}

struct List<'a> {
    /// The keys that lead to it. The lists of all phases or epics have the same.
    path: String,
    entries: &'a [Value],
}

impl List<'_> {
    fn has(&self, keys: &str) -> bool {
        self.entries.iter().any(|entry| fields(entry, keys).next().is_some())
    }

    fn is_named(&self) -> bool {
        self.path.is_empty() || listed(LISTS, &folded(self.path.rsplit('.').next().unwrap_or_default()))
    }
}

/// In several parts if the file groups its tasks.
fn the_list(file: &Value) -> Result<Vec<List<'_>>, String> {
    if let Some(entries) = file[RALPH].as_array().filter(|entries| !entries.is_empty()) {
        return Ok(vec![List { path: RALPH.to_owned(), entries }]);
    }
    let mut lists = lists_in(file, "");
    // Risks and milestones have a status too.
    if lists.iter().any(|list| list.has(FLAGS)) {
        lists.retain(|list| list.has(FLAGS) || list.is_named());
    }
    let mut paths: Vec<_> = lists.iter().map(|list| quoted(&list.path)).collect();
    paths.sort();
    paths.dedup();
    if paths.len() > 1 {
        return Err(format!("each of {} could be the task list; merge them, or name one `{RALPH}`", some_of(&paths)));
    }
    Ok(lists)
}

fn lists_in<'a>(value: &'a Value, path: &str) -> Vec<List<'a>> {
    match value {
        Value::Object(object) => object
            .iter()
            .flat_map(|(key, value)| lists_in(value, format!("{path}.{}", one_line(key, 40)).trim_start_matches('.')))
            .collect(),
        Value::Array(entries) if entries.iter().any(Value::is_object) => {
            let own = List { path: path.to_owned(), entries };
            if own.has(FLAGS) {
                return vec![own];
            }
            let inner: Vec<_> = entries.iter().flat_map(|entry| lists_in(entry, path)).collect();
            let is_list = (own.has(STATES) || own.is_named()) && !inner.iter().any(List::is_named);
            if is_list { vec![own] } else { inner }
        }
        _ => Vec::new(),
    }
}

fn fields<'a>(entry: &'a Value, keys: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    entry.as_object().into_iter().flatten().filter(move |(key, _)| listed(keys, &folded(key)))
}

fn priority(entry: &Value) -> f64 {
    let priority = fields(entry, "priority").next().map_or(&Value::Null, |(_, value)| value);
    let in_text = || priority.as_str()?.trim().trim_start_matches(['P', 'p']).parse().ok();
    priority.as_f64().or_else(in_text).unwrap_or(f64::MAX)
}

/// A fan-out remembers a task by its text, so that of Ralph's stories has only Ralph's keys.
fn words_of(entry: &Value, is_ralph: bool) -> String {
    let words = |value: &Value| value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string));
    let get = |key: &str, others: &str| {
        let other = || others.split(' ').find_map(|key| Some(fields(entry, key).next()?.1)).filter(|_| !is_ralph);
        entry.get(key).or_else(other).unwrap_or(&Value::Null)
    };
    let head = [entry, get("id", "id key"), get("title", "title name task story feature summary text content")];
    let head = head.into_iter().filter_map(words).collect::<Vec<_>>().join(" ");
    let criteria = get("acceptanceCriteria", "acceptancecriteria acceptance criteria steps").as_array();
    let criteria = criteria.into_iter().flatten().filter_map(words).map(|it| format!("- {it}"));
    let lines = [head].into_iter().chain(words(get("description", "description details"))).chain(criteria);
    let text = lines.collect::<Vec<_>>().join("\n");
    if !text.trim().is_empty() {
        return text;
    }
    let is_mark = |key: &str| listed(FLAGS, &folded(key)) || listed(STATES, &folded(key));
    let rest: BTreeMap<_, _> = entry.as_object().into_iter().flatten().filter(|(key, _)| !is_mark(key)).collect();
    serde_json::to_string(&rest).unwrap_or_default()
}

/// `passes` has the last word. Where other keys differ, the task is open.
fn mark(entry: &Value, text: &str) -> Result<Mark, String> {
    let flag = |(key, value): (&String, &Value)| match value {
        Value::Bool(true) => Ok(Mark::Done),
        Value::Bool(false) | Value::Null => Ok(Mark::Open),
        _ => Err(format!("{} of the story {} is neither true nor false", quoted(key), super::title(text))),
    };
    if let Some(passes) = fields(entry, "passes").next() {
        return flag(passes);
    }
    let state = |(_, value): (&String, &Value)| match &*folded(value.as_str().unwrap_or_default()) {
        "done" | "complete" | "completed" | "finished" | "passed" | "passing" | "closed" => Mark::Done,
        "blocked" => Mark::Blocked,
        _ => Mark::Open,
    };
    // `completed` may hold a date, beside a status.
    let has_state = fields(entry, STATES).next().is_some();
    let flags = fields(entry, FLAGS).filter(|(_, value)| value.is_boolean() || !has_state).map(flag);
    let marks = flags.chain(fields(entry, STATES).map(state).map(Ok)).collect::<Result<Vec<_>, _>>()?;
    Ok(match marks {
        marks if marks.contains(&Mark::Blocked) => Mark::Blocked,
        marks if marks.is_empty() || marks.contains(&Mark::Open) => Mark::Open,
        _ => Mark::Done,
    })
}

/// The text with each task's mark as `false`, and all else as it is written.
pub fn unticked(text: &str) -> Option<String> {
    tasks(text).ok().filter(|tasks| !tasks.is_empty())?;
    let place = place(text).ok()??;
    let json = &text[place.clone()];
    let root = parse_to_ast(json, &CollectOptions::default(), &ParseOptions::default()).ok()?.value?;
    let (mut marks, mut open, mut from) = (marks_in(&root, false), text[..place.start].to_owned(), 0);
    marks.sort_by_key(|at| at.start);
    for at in marks {
        open.extend([&json[from..at.start], "false"]);
        from = at.end;
    }
    Some(open + &text[place.start + from..])
}

fn marks_in(node: &ast::Value<'_>, is_entry: bool) -> Vec<Range<usize>> {
    let fields = match node {
        ast::Value::Array(array) => return array.elements.iter().flat_map(|it| marks_in(it, true)).collect(),
        ast::Value::Object(object) => &object.properties,
        _ => return Vec::new(),
    };
    let has_passes = fields.iter().any(|field| folded(field.name.as_str()) == "passes");
    let (flags, states) = if has_passes { ("passes", "") } else { (FLAGS, STATES) };
    let of_field = |field: &ast::ObjectProp<'_>| {
        let keys = match &field.value {
            ast::Value::BooleanLit(_) | ast::Value::NullKeyword(_) => flags,
            ast::Value::StringLit(_) => states,
            inner => return marks_in(inner, false),
        };
        let is_mark = is_entry && listed(keys, &folded(field.name.as_str()));
        is_mark.then(|| field.value.start()..field.value.end()).into_iter().collect()
    };
    fields.iter().flat_map(of_field).collect()
}
