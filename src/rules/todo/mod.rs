//! Task lists that a loop works through: Markdown boxes, Spec Kit's `tasks.md`, and Ralph's `prd.json`.

mod json;

use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::model::story::{Blocked, Progress};
use crate::model::text::{clipped, one_line, printable};

const MAX_TASK: usize = 2000;
const MAX_BLOCKED: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Open,
    Blocked,
    Done,
}

struct Task {
    mark: Mark,
    text: String,
    /// The one above it.
    heading: Option<String>,
}

/// The error is why the text is no task list.
fn tasks(text: &str) -> Result<Vec<Task>, String> {
    let tasks = markdown(text).map_or_else(|| json::tasks(text), Ok)?;
    if tasks.is_empty() {
        return Err("it has no tasks; write each as `- [ ] text`, or list them under `userStories`".to_owned());
    }
    Ok(tasks)
}

/// Beside boxes, JSON in a fence is an example.
fn markdown(text: &str) -> Option<Vec<Task>> {
    (!json::starts(text)).then(|| boxes(text)).filter(|tasks| !tasks.is_empty())
}

/// Tasks with the same words are told apart by their headings, then by their order, whichever of them are ticked.
pub fn open(text: &str) -> Result<Vec<String>, String> {
    let tasks = tasks(text)?;
    let words: Vec<_> = tasks.iter().map(|task| clipped(&printable(task.text.trim()), MAX_TASK)).collect();
    let (mut alike, mut seen) = (HashMap::<_, u32>::new(), HashMap::<_, u32>::new());
    words.iter().for_each(|words| *alike.entry(words).or_default() += 1);
    let name = |(task, words): (&Task, &String)| {
        let name = match task.heading.as_ref().filter(|_| alike[words] > 1) {
            Some(heading) => format!("{words} (under {heading})"),
            None => words.clone(),
        };
        let nth = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        (task.mark == Mark::Open).then(|| if nth > 1 { format!("{name} (number {nth})") } else { name })
    };
    Ok(tasks.iter().zip(&words).filter_map(name).collect())
}

/// What a task is known by while an agent writes notes under it.
pub fn title(task: &str) -> String {
    one_line(task.trim().lines().next().unwrap_or_default(), 200)
}

/// Each of `said` stands for one task: the first with its title that is not done.
pub fn progress(text: &str, said: &[Blocked]) -> Result<Progress, String> {
    let (tasks, mut said) = (tasks(text)?, said.iter().collect::<Vec<_>>());
    let done = tasks.iter().filter(|task| task.mark == Mark::Done).count() as u64;
    let mut progress = Progress { done, total: tasks.len() as u64, next: None, blocked: Vec::new() };
    for Task { mark, text, .. } in tasks.iter().filter(|task| task.mark != Mark::Done) {
        let (text, title) = (text.trim(), title(text));
        match said.iter().position(|it| it.task == title).map(|at| said.remove(at)) {
            Some(Blocked { why, .. }) => progress.blocked.push(format!("{title} ({why})")),
            None if *mark == Mark::Blocked => progress.blocked.push(title),
            None => drop(progress.next.get_or_insert_with(|| text[..text.floor_char_boundary(MAX_TASK)].to_owned())),
        }
    }
    progress.blocked.truncate(MAX_BLOCKED);
    Ok(progress)
}

/// The same text for a list whatever is ticked in it.
pub fn unticked(text: &str) -> String {
    let ticks = [
        ("[x]", "[ ]"),
        ("[X]", "[ ]"),
        ("[-]", "[ ]"),
        ("\"passes\": true", "\"passes\": false"),
        ("\"passes\":true", "\"passes\":false"),
    ];
    let text = markdown(text).is_none().then(|| json::unticked(text)).flatten().unwrap_or_else(|| text.to_owned());
    ticks.into_iter().fold(text, |text, (ticked, open)| text.replace(ticked, open))
}

/// Each line that starts with a box, with the lines indented below it. It goes by lines, as Markdown would take a
/// badly indented task for code. One in a code fence, a comment or a quote is an example.
fn boxes(text: &str) -> Vec<Task> {
    let text = text.replace('\u{a0}', " ").replace('\u{feff}', "");
    let is_example = |(event, place): &(Event<'_>, Range<usize>)| match (event, text[place.clone()].trim()) {
        // One that is never closed would hide the rest of the list.
        (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), block) => {
            block.contains('\n') && block.ends_with(['`', '~'])
        }
        (Event::Start(Tag::HtmlBlock), block) => block.starts_with("<!--") && block.contains("-->"),
        (event, _) => matches!(event, Event::Start(Tag::BlockQuote(_))),
    };
    let mut examples = Parser::new(&text).into_offset_iter().filter(is_example).map(|(_, place)| place).peekable();
    let (mut tasks, mut at, mut indent): (Vec<Task>, _, _) = (Vec::new(), 0, None);
    let mut heading = None;
    for line in text.split_inclusive('\n') {
        let depth = line.len() - line.trim_start().len();
        while examples.next_if(|place| place.end <= at + depth).is_some() {}
        let is_shown = examples.peek().is_none_or(|place| place.start > at + depth);
        match (task_in(line).filter(|_| is_shown), tasks.last_mut()) {
            (Some(task), _) => {
                tasks.push(Task { heading: heading.clone(), ..task });
                indent = Some(depth);
            }
            (None, Some(last)) if indent.is_some_and(|indent| depth > indent || line.trim().is_empty()) => {
                last.text += line
            }
            _ if is_shown && line.starts_with('#') => {
                (indent, heading) = (None, Some(one_line(line.trim_matches(['#', '\r', '\n']), 100)));
            }
            _ => indent = None,
        }
        at += line.len();
    }
    tasks
}

/// People also write `[]`, `[ x ]` and marks such as `[~]`. Only an x or a check mark is done: in doubt a task is open.
fn task_in(line: &str) -> Option<Task> {
    let is_lead = |c: char| c.is_whitespace() || c.is_ascii_digit() || "-*+•–#_.)\\".contains(c);
    let (mark, rest) = line.trim_start_matches(is_lead).strip_prefix('[')?.split_once(']')?;
    let mark = match &*mark.trim_matches([' ', '\\', '\u{fe0f}']).to_lowercase() {
        mark if rest.starts_with(['(', '[', ':']) && !mark.is_empty() => return None,
        "x" | "✓" | "✔" | "✅" | "☑" | "done" => Mark::Done,
        "-" | "blocked" => Mark::Blocked,
        "" | "wip" | "todo" | "in progress" => Mark::Open,
        mark if mark.chars().count() == 1 && !mark.starts_with(char::is_alphanumeric) => Mark::Open,
        _ => return None,
    };
    Some(Task { mark, text: rest.to_owned(), heading: None }).filter(|task| !task.text.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        progress(text, &[]).map_or_else(|why| why, |it| format!("{it} {}", it.next.as_deref().unwrap_or("-")))
    }

    #[test]
    fn boxes_count_at_any_depth_and_examples_do_not() {
        let spec_kit = "# Tasks\n## Format: `[ID] [P?]`\n- **[P]**: parallel\n- [X] T001 Set up\n- [ ] T002 [P] [US1] Add the model\n  in src/\n";
        assert_eq!(read(spec_kit), "1/2 T002 [P] [US1] Add the model\n  in src/");
        assert_eq!(
            read("1. [x] a\n   * [x] b\n\n+ [ x ] c\n```\n- [ ] example\n```\n<!--\n- [ ] old\n-->\n> - [ ] quoted"),
            "3/3 -"
        );
        assert_eq!(
            read("- [x](http://link)\n- [1] note\n- [ ]\n- [~] begun\n-\u{a0}[\u{a0}] spaced\n- [] bare"),
            "0/3 begun"
        );
    }

    #[test]
    fn a_task_that_is_written_badly_is_still_open() {
        let lines = ["\t\t- [ ] b", "-[ ] b", "- [❌] b", "- [WIP] b", "- \\[ \\] b", "• [ ] b", "[ ] b", "## [ ] b"];
        for line in lines.into_iter().chain(["\u{feff}- [ ] b", "```\n- [ ] b", "\n# More\n\n    - [ ] b"]) {
            assert_eq!(read(&format!("- [x] a\n{line}")), "1/2 b", "{line}");
        }
        let prd = r#"{"userStories": [{"id": 1, "priority": "10"}, {"id": 2, "priority": "P9"}, {"Passes": true}]}"#;
        assert_eq!(read(prd), "1/3 2");
    }

    #[test]
    fn tasks_with_the_same_words_stay_apart_whichever_is_ticked() {
        let list = "# API\n- [ ] Test\n- [ ] Ship\n## Web\r\n- [ ] Test\n- [ ] Test\n";
        let names = ["Test (under API)", "Ship", "Test (under Web)", "Test (under Web) (number 2)"];
        assert_eq!(open(list).unwrap(), names);
        assert_eq!(open(&list.replacen("[ ]", "[x]", 3)).unwrap(), names[3..]);
    }

    #[test]
    fn a_blocked_task_is_passed_over_and_its_twin_is_not() {
        let said = ["Deploy", "Test"].map(|task| Blocked { task: task.to_owned(), why: "no key".to_owned() });
        let found = progress("- [-] Sign\n- [-] Deploy\n- [ ] Test\n  a note\n- [ ] Test\n- [x] Ship", &said).unwrap();
        assert_eq!((found.to_string(), found.next.as_deref()), ("1/5".to_owned(), Some("Test")));
        assert_eq!(found.blocked, ["Sign", "Deploy (no key)", "Test (no key)"]);
        assert_eq!(open("- [-] Sign\n- [ ] Test").unwrap(), ["Test"]);
    }

    #[test]
    fn stories_go_by_priority() {
        let prd = r#"{"userStories": [
            {"id": "US-1", "title": "Late", "priority": 3, "passes": false},
            {"id": "US-2", "title": "Soon", "description": "As a user", "acceptanceCriteria": ["Fast"], "priority": 2},
            {"id": "US-3", "title": "Done", "priority": 1, "passes": true}]}"#;
        assert_eq!(read(prd), "1/3 US-2 Soon\nAs a user\n- Fast");
        assert_eq!(unticked(prd), prd.replace("true", "false"));
    }

    #[test]
    fn a_list_that_cannot_be_read_is_never_done() {
        for (text, why) in [
            ("", "no tasks"),
            ("- a plain bullet", "no tasks"),
            (r#"{"userStories": []}"#, "no tasks"),
            (r#"{"userStories": [{"passes": true},"#, "line 1"),
            ("Here:\n```json\n{\"stories\": [\n{\"passes\": tru}]}\n```", "line 4"),
            (r#"{"stories": [{"passes": true}], "bugs": [{"passes": false}]}"#, "each of `bugs`, `stories` could be"),
            (r#"{"tasks": [{"title": "a"}], "archive": [{"done": true}]}"#, "each of `archive`, `tasks` could be"),
            ("```\n[{\"passes\": true}]\n```\n```\n[{\"passes\": false}]\n```", "2 blocks"),
            (r#"{"name": "app", "authors": [{"name": "A"}]}"#, "no tasks"),
            ("[]", "no tasks"),
            (&"[{\"a\":".repeat(100_000), "not valid JSON"),
            (r#"{"userStories": [{"id": 7, "passes": "true"}]}"#, "story 7"),
        ] {
            assert!(progress(text, &[]).unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn json_is_read_as_it_is_left_and_only_its_marks_may_change() {
        let list = r#"[{"id": "A", "title": "In", "passes": true}, {"id": "B", "title": "Out", "passes": false}]"#;
        let forms = [
            "LIST",
            r#"{"stories": LIST}"#,
            r#"{"User_Stories": LIST,}"#,
            r#"{"userStories": LIST, "old": [{"passes": false}]}"#,
            r#"{"prd": {"work": LIST}, "risks": [{"status": "open"}], "people": [{"name": "A"}]}"#,
            r#"{"phases": [{"status": "done", "tasks": LIST}]}"#,
            "// The plan\n{ /* mine */ features: LIST // so far\n}",
            "```json\n{\"stories\": LIST}\n```\n",
            "Here it is:\r\n\r\n~~~\r\nLIST\r\n~~~\r\nGood luck!",
            "```jsonc\nLIST",
            "LIST\n```",
        ];
        let lists = [
            list.to_owned(),
            list.replace("e}", "e,}").replace("}]", "},]"),
            list.replace("\"passes\": ", "'Passes' :\n /* é */ "),
            list.replace("passes", "completed").replace("title", "name"),
            list.replace("passes", "status").replace("true", "\"Done\"").replace("false", "\"in-progress\""),
        ];
        let ticked = |text: &str| text.replace("false", "true").replace("in-progress", "done");
        for (form, list) in forms.iter().flat_map(|form| lists.iter().map(move |list| (form, list))) {
            let is_ralph = form.contains("userStories");
            if form.contains("risks") && list.contains("status") {
                continue;
            }
            let (text, done) = (form.replace("LIST", list), form.replace("LIST", &ticked(list)));
            let next = if is_ralph && list.contains("name") { "1/2 B" } else { "1/2 B Out" };
            assert_eq!([read(&text), read(&done)], [next, "2/2 -"], "{text}");
            assert_eq!(unticked(&text), unticked(&done), "{text}");
            assert_ne!(unticked(&text), unticked(&text.replace("Out", "Off")), "{text}");
        }
    }

    #[test]
    fn a_task_in_json_has_words_whatever_its_keys_and_in_doubt_is_open() {
        assert_eq!(read(r#"[{"description": "Chat", "steps": ["Open"], "passes": false}]"#), "0/1 Chat\n- Open");
        assert_eq!(read(r#"[{"what": "Chat", "done": true, "status": "review"}]"#), r#"0/1 {"what":"Chat"}"#);
        assert_eq!(open(r#"[{"id": 1, "status": "blocked"}, {"id": 2}, "three"]"#).unwrap(), ["2", "three"]);
        assert_eq!(read("[/] begun\n```json\n[{\"passes\": true}]\n```"), "0/1 begun");
    }
}
