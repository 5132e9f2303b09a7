//! Telling a rule from a piece of work by its first words.

use crate::model::text::listed;
use crate::rules::routine::cadence::{Place, in_sentence, is_work_verb};

const MANNERS: &str =
    "be ask use reply respond answer stay prefer confirm include cite mention speak remain follow respect";

/// A list item without its bullet and its box. `None` for one that is ticked.
pub fn without_marker(item: &str) -> Option<&str> {
    let body = item.trim_start().split_once(char::is_whitespace)?.1.trim_start();
    let is_ticked = body.starts_with("[x]") || body.starts_with("[X]");
    (!is_ticked).then(|| body.strip_prefix("[ ]").unwrap_or(body).trim_start())
}

pub fn words(text: &str) -> Vec<String> {
    let text = text[..text.floor_char_boundary(300)].to_lowercase().replace('’', "'");
    let words =
        text.split(|c: char| !c.is_alphabetic() && c != '\'' && c != '_').map(|word| word.trim_matches(['_', '\'']));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

pub fn is_work(text: &str) -> bool {
    let words = words(text);
    words.len() > 1 && is_work_verb(&words[0]) && !is_rule(text)
}

/// It says how to work, or what not to do, and asks for nothing by itself.
pub fn is_rule(text: &str) -> bool {
    let words = words(text);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let labels = "important note rule warning remember reminder please you critical";
    let start = words.iter().take_while(|word| listed(labels, word)).count();
    match &words[start..] {
        ["don't" | "never", "forget", ..] | ["do", "not", "forget", ..] => false,
        ["never" | "don't" | "dont" | "avoid" | "no" | "nunca" | "niemals" | "jamais", _, ..]
        | ["do" | "must" | "may" | "should", "not" | "never", ..]
        | ["be" | "stay" | "prefer" | "respect", _, ..]
        | ["ask", "me" | "before" | "first", ..]
        | ["if" | "when", "nothing" | "unsure" | "in", ..]
        | ["keep", "it" | "replies" | "messages" | "alerts" | "answers" | "responses" | "reports", ..]
        | ["only", "message" | "notify" | "alert" | "ping" | "report" | "reply" | "tell" | "contact", ..] => true,
        ["always" | "must", verb, ..] => listed(MANNERS, verb),
        ["reply" | "respond" | "answer", rest @ ..] => rest.first() == Some(&"in") || rest.contains(&"heartbeat_ok"),
        [first, ..] => ["不要", "禁止", "切勿", "严禁", "不得"].iter().any(|start| first.starts_with(start)),
        [] => false,
    }
}

/// Also one for certain times: "On Fridays, never deploy".
pub fn is_rule_at_times(text: &str) -> bool {
    let line = text[..text.floor_char_boundary(300)].lines().next().unwrap_or_default();
    is_rule(text) || in_sentence(line).is_some_and(|it| it.place == Place::Leads && is_rule(&it.rest))
}

/// "checked the mail", "backup done"
pub fn is_past(text: &str) -> bool {
    let words = words(text);
    let is_past = |word: &String| {
        (word.ends_with("ed") && !word.ends_with("eed"))
            || listed("sent ran did done wrote found got saw made was ok", word)
    };
    let is_report = words.len() <= 2 && !is_work(text);
    words.first().into_iter().chain(words.last().filter(|_| is_report)).any(is_past)
}
