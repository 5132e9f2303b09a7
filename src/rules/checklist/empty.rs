//! Whether a piece of Markdown asks for anything.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// True for a file of only headings, comments, rules, front matter, empty bullets and ticked boxes.
pub fn is_empty(text: &str) -> bool {
    let text = without_comments(without_front_matter(text));
    let mut reader = Reader::default();
    let mut events = Parser::new_ext(&text, Options::ENABLE_TASKLISTS).into_offset_iter();
    // "[todo]: mail" defines a link to Markdown, and is work to its writer. "[//]: # (…)" is a way to write a comment.
    if events.reference_definitions().iter().any(|(_, link)| !matches!(&*link.dest, "#" | "")) {
        return false;
    }
    !events.any(|(event, span)| reader.is_work(event, &text[span.clone()], &text[..span.start]))
}

#[derive(Default)]
struct Reader {
    in_heading: bool,
    in_fence: bool,
    /// Whether each list item around this point is ticked.
    items: Vec<bool>,
}

impl Reader {
    fn is_work(&mut self, event: Event<'_>, source: &str, before: &str) -> bool {
        let unindented = before.is_empty() || before.ends_with('\n');
        match event {
            // A sentence that happens to stand above a `---` rule is still a sentence; only `#` and `===` make titles.
            Event::Start(Tag::Heading { .. }) => {
                self.in_heading = source.starts_with('#') || source.trim_end().ends_with('=')
            }
            Event::End(TagEnd::Heading(_)) => self.in_heading = false,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => self.in_fence = true,
            Event::End(TagEnd::CodeBlock) => self.in_fence = false,
            Event::Start(Tag::Item) => self.items.push(false),
            Event::End(TagEnd::Item) => drop(self.items.pop()),
            Event::TaskListMarker(ticked) => self.items.last_mut().into_iter().for_each(|item| *item = ticked),
            _ if self.in_heading => {}
            // Unindented text right under a ticked item is part of it to Markdown, and a new line to its writer.
            _ if self.items.last() == Some(&true) && !unindented => {}
            Event::Text(text) if self.in_fence => {
                return text.lines().any(|line| says_something(line) && !is_hash_line(line));
            }
            // A comment with no space after its `#`, unlike "#123 needs a review".
            Event::Text(text) if unindented && is_hash_line(&text) => {
                return text.trim_start_matches('#').starts_with(|c: char| c.is_ascii_digit());
            }
            Event::Text(text) | Event::Code(text) | Event::Html(text) => return says_something(&text),
            _ => {}
        }
        false
    }
}

fn says_something(text: &str) -> bool {
    text.chars().any(|c| c.is_alphanumeric() || (!c.is_ascii() && !c.is_whitespace() && c != '•'))
}

fn is_hash_line(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// Front matter is a block between `---` lines at the top, whose first entry reads `key:`.
pub fn without_front_matter(text: &str) -> &str {
    let Some((first, body)) = text.trim_start().split_once('\n') else { return text };
    let opening = body.lines().find(|line| !line.trim().is_empty() && !is_hash_line(line));
    let keyed = opening.and_then(|line| line.split_once(':')).is_some_and(|(key, _)| !key.trim().contains(' '));
    if first.trim() != "---" || !keyed {
        return text;
    }
    let mut read = 0;
    for line in body.split_inclusive('\n') {
        read += line.len();
        if matches!(line.trim_end(), "---" | "...") {
            return &body[read..];
        }
    }
    text
}

/// Comments go first, as they also count inside a fence. One that is never closed stays, and so counts as text.
fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, (_, after))) = text.split_once("<!--").and_then(|(a, b)| Some((a, b.split_once("-->")?))) {
        kept.push_str(before);
        text = after;
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::is_empty;

    #[test]
    fn templates_are_empty() {
        for text in [
            "",
            " \n\n",
            "# HEARTBEAT.md\n\n# Keep this file empty to skip the call.\n# Add tasks below.\n",
            "Title\n=====\n\n***\n",
            "<!-- add\n\n- tasks\nhere -->\n",
            "```markdown\n# Keep this file empty\n\n<!-- or not -->\n```\n",
            "---\ntitle: x\nread_when:\n  - always\n---\n# Tasks\n",
            "## Tasks\n-\n* \n- [ ]\n- [ ] \n1.\n",
            "- [x] renew the `cert`\n- [X] pay\n  the bill\n",
            "- [x] loose\n\n- [x] list\n",
            "#Tasks\n#add them below\n",
        ] {
            assert!(is_empty(text), "{text:?}");
        }
    }

    #[test]
    fn anything_else_is_work() {
        for text in [
            "Check the mail.",
            "# Tasks\n- [ ] check the mail\n",
            "- [x] done\n  - [ ] but not this\n",
            "- [x] done\nNow check the mail.\n",
            "<!-- note --> check the mail\n",
            "<!-- never closed\n- check the mail\n",
            "---\n- check the mail\n---\n",
            "Check the mail\n---\n",
            "```\ndf -h\n```\n",
            "- 检查邮件\n",
            "<p>check the mail</p>\n",
            "#123 needs a review\n",
        ] {
            assert!(!is_empty(text), "{text:?}");
        }
    }
}
