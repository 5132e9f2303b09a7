//! What a person sees of an issue. Whoever set the label has vouched for that, and for no more.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn is_invisible(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// For a title, which GitHub shows as it is.
pub fn characters(text: &str) -> String {
    text.replace(is_invisible, "")
}

/// Where a browser is in the HTML so far. A comment or a tag that is left open hides the Markdown after it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Html {
    #[default]
    Text,
    Comment,
    /// With the quotation mark of the value that it is in.
    Tag(Option<char>),
}

#[derive(Default)]
struct Page {
    text: String,
    html: Html,
    /// How many images and footnotes it is in.
    hidden: usize,
    /// Of each link that it is in: where its text begins, and its address.
    links: Vec<(usize, String)>,
    lists: usize,
}

/// Markdown, written anew from what is rendered. So it lacks comments, tags, a link's title, an image's text, link
/// definitions, footnotes, what follows a fence on its line, and a table's surplus cells.
pub fn markdown(source: &str) -> String {
    let mut page = Page::default();
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
    Parser::new_ext(source, options).for_each(|event| page.take(event));
    characters(&page.text).trim().to_owned()
}

impl Page {
    fn show(&mut self, text: &str) {
        if self.html == Html::Text && self.hidden == 0 {
            self.text.push_str(text);
        }
    }

    fn end_line(&mut self, ends: usize) {
        let present = self.text.len() - self.text.trim_end_matches('\n').len();
        self.show(&"\n".repeat(ends.saturating_sub(present)));
    }

    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) => self.show(&text),
            Event::Code(code) => self.show(&format!("`{code}`")),
            Event::Html(html) | Event::InlineHtml(html) => self.take_html(&html),
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::TableHead | TagEnd::TableRow) => self.show("\n"),
            Event::Start(Tag::Heading { level, .. }) => self.show(&format!("{} ", "#".repeat(level as usize))),
            Event::Start(Tag::BlockQuote(_)) => self.show("> "),
            Event::Start(Tag::List(_)) => self.lists += 1,
            Event::End(TagEnd::List(_)) => {
                self.lists -= 1;
                self.end_line(if self.lists == 0 { 2 } else { 1 });
            }
            Event::Start(Tag::Item) => {
                self.end_line(1);
                self.show(&format!("{}- ", "  ".repeat(self.lists.clamp(1, 8) - 1)));
            }
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                self.end_line(1);
                self.show("```\n");
            }
            Event::Start(Tag::Link { dest_url, .. }) => self.links.push((self.text.len(), dest_url.to_string())),
            Event::End(TagEnd::Link) => {
                let (start, address) = self.links.pop().unwrap_or_default();
                let words = characters(&self.text[start..]);
                if !words.trim().is_empty() && words != address && is_address(&address) {
                    self.show(&format!(" ({address})"));
                }
            }
            Event::Start(Tag::Image { .. }) => {
                self.show("[image]");
                self.hidden += 1;
            }
            Event::Start(Tag::FootnoteDefinition(_)) => self.hidden += 1,
            Event::End(TagEnd::Image | TagEnd::FootnoteDefinition) => self.hidden -= 1,
            Event::End(TagEnd::TableCell) => self.show(" | "),
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Table | TagEnd::HtmlBlock) => self.end_line(2),
            _ => {}
        }
    }

    fn take_html(&mut self, mut rest: &str) {
        while let Some(c) = rest.chars().next() {
            let after = &rest[c.len_utf8()..];
            let opens_tag = c == '<' && after.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c));
            (self.html, rest) = match self.html {
                Html::Text if let Some(inside) = rest.strip_prefix("<!--") => (Html::Comment, inside),
                Html::Text if opens_tag => (Html::Tag(None), after),
                // A character by its number may be one that nobody sees.
                Html::Text if let Some(number) = rest.strip_prefix("&#") => {
                    let end = number.trim_start_matches(['x', 'X']).trim_start_matches(|c: char| c.is_ascii_hexdigit());
                    (Html::Text, end.strip_prefix(';').unwrap_or(end))
                }
                Html::Text => {
                    self.show(&rest[..c.len_utf8()]);
                    (Html::Text, after)
                }
                Html::Comment if let Some(outside) = rest.strip_prefix("-->") => (Html::Text, outside),
                Html::Tag(None) if c == '>' => (Html::Text, after),
                Html::Tag(None) if matches!(c, '"' | '\'') => (Html::Tag(Some(c)), after),
                Html::Tag(Some(mark)) if c == mark => (Html::Tag(None), after),
                unchanged => (unchanged, after),
            };
        }
    }
}

fn is_address(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://"))
        && text.len() <= 200
        && !text.contains(char::is_whitespace)
}
