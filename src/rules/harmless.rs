//! An agent's words, made fit to post.

use pulldown_cmark::{Event, Parser, Tag};

use crate::model::text::without_mentions;

const GAP: char = '\u{200b}';

/// It mentions nobody, gives no bot a command, holds no HTML, and loads no image. Code stays as it is.
pub fn markdown(text: &str) -> String {
    let plain =
        |prose: &str| without_mentions(&without_entities(prose)).replace('<', "&lt;").replace("![", "!\u{200b}[");
    let is_code = |(event, _): &(Event<'_>, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let (mut safe, mut at) = (String::new(), 0);
    for (_, code) in Parser::new(text).into_offset_iter().filter(is_code) {
        safe += &(plain(&text[at..code.start]) + &text[code.clone()]);
        at = code.end;
    }
    (safe + &plain(&text[at..])).replace("\n/", "\n\u{200b}/")
}

/// `&#64;` and `&commat;` are an `@` too.
fn without_entities(text: &str) -> String {
    let escaped = |piece: &str| {
        let name = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#');
        if name.starts_with(';') && name.len() < piece.len() { format!("&amp;{piece}") } else { format!("&{piece}") }
    };
    let mut pieces = text.split('&');
    pieces.next().map(str::to_owned).into_iter().chain(pieces.map(escaped)).collect()
}

/// It names no issue, and so closes none. That holds in code too, as a description can become a commit's message.
pub fn without_references(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let ends_with = |lead: &&str| {
            safe.get(safe.len().saturating_sub(lead.len())..).is_some_and(|end| end.eq_ignore_ascii_case(lead))
        };
        if c.is_ascii_digit() && ["#", "gh-", "/issues/", "/pull/"].iter().any(ends_with) {
            safe.push(GAP);
        }
        safe.push(c);
    }
    safe
}

/// For a title or a commit's message, which are not Markdown.
pub fn plain(text: &str) -> String {
    without_references(&without_mentions(&text.replace(GAP, "")))
}
