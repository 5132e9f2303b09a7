//! A checklist as Markdown: its top-level blocks, with their places.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::empty::without_front_matter;

/// The text, with what has been dealt with blanked out so that every place stays where it was.
pub struct Source {
    pub text: String,
    line_starts: Vec<usize>,
    /// Where the code blocks and spans are, in order.
    code: Vec<Range<usize>>,
}

pub struct Block {
    pub span: Range<usize>,
    pub kind: Kind,
}

pub enum Kind {
    Heading {
        level: u8,
        words: String,
    },
    /// One top-level item of a list.
    Item,
    /// A `loopd` fence, with its content.
    Settings(String),
    /// A `loopd` fence inside a list, which belongs to no section.
    StraySettings,
    Code,
    Prose,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut source = Self { text: text.to_owned(), line_starts, code: code_spans(text) };
        let mut from = 0;
        while let Some(start) = text[from..].find("<!--").map(|at| from + at) {
            from = start + 4;
            if !source.is_code(start) {
                let Some(length) = text[from..].find("-->") else { break };
                from += length + 3;
                source.hide(start..from);
            }
        }
        // A fence inside a comment is gone now.
        source.code = code_spans(&source.text);
        source
    }

    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    pub fn is_code(&self, offset: usize) -> bool {
        let after = self.code.partition_point(|span| span.end <= offset);
        self.code.get(after).is_some_and(|span| span.contains(&offset))
    }

    /// Text after a hidden span on the same line moves up to its start, so that it is not taken for indented code.
    pub fn hide(&mut self, span: Range<usize>) {
        let end =
            self.text[span.end..].bytes().take(400).position(|byte| byte == b'\n').map_or(span.end, |at| span.end + at);
        let blank: String =
            self.text[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        let (lines, last) = blank.split_at(blank.rfind('\n').map_or(0, |at| at + 1));
        let kept = &self.text[span.end..end];
        let replacement = if kept.contains("<!--") { format!("{blank}{kept}") } else { format!("{lines}{kept}{last}") };
        self.text.replace_range(span.start..end, &replacement);
    }

    pub fn hide_front_matter(&mut self) {
        self.hide(0..self.text.len() - without_front_matter(&self.text).len());
    }

    /// Each line with its offset.
    pub fn lines(&self, span: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
        self.text[span.clone()].split_inclusive('\n').scan(span.start, |at, line| {
            let start = std::mem::replace(at, *at + line.len());
            Some((start, line.trim_end()))
        })
    }

    /// A block's text, without the blanks that hiding has left.
    pub fn tidy(&self, span: Range<usize>) -> String {
        let line_start = self.line_starts[self.line_of(span.start) - 1];
        let start = if self.text[line_start..span.start].trim().is_empty() { line_start } else { span.start };
        self.lines(start..span.end).map(|(_, line)| line).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut open): (Vec<Block>, Vec<TagEnd>) = (Vec::new(), Vec::new());
        for (event, span) in Parser::new_ext(&self.text, Options::ENABLE_TASKLISTS).into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    let is_settings = matches!(&tag, Tag::CodeBlock(CodeBlockKind::Fenced(info)) if names_loopd(info));
                    let kind = match (&open[..], &tag) {
                        ([], Tag::List(_)) => None,
                        ([], Tag::Heading { level, .. }) => {
                            Some(Kind::Heading { level: *level as u8, words: String::new() })
                        }
                        ([], _) if is_settings => Some(Kind::Settings(String::new())),
                        ([], Tag::CodeBlock(CodeBlockKind::Fenced(_))) => Some(Kind::Code),
                        ([], _) => Some(Kind::Prose),
                        ([TagEnd::List(_)], _) => Some(Kind::Item),
                        // In a quotation it is an example.
                        ([TagEnd::List(_), ..], _) if is_settings => Some(Kind::StraySettings),
                        _ => None,
                    };
                    blocks.extend(kind.map(|kind| Block { span, kind }));
                    open.push(tag.to_end());
                }
                Event::End(_) => drop(open.pop()),
                Event::Text(text) | Event::Code(text) => {
                    if let Some(Kind::Heading { words, .. } | Kind::Settings(words)) =
                        blocks.last_mut().map(|it| &mut it.kind)
                    {
                        words.push_str(&text);
                    }
                }
                _ => {}
            }
        }
        self.with_gaps(blocks)
    }

    /// The parser reports nothing for a line such as `[note]: text`, which it takes for a link's definition.
    fn with_gaps(&self, blocks: Vec<Block>) -> Vec<Block> {
        let (mut all, mut end) = (Vec::new(), 0);
        let gap = |span: Range<usize>| {
            let text = self.text.get(span.clone())?;
            let start = span.end - text.trim_start().len();
            text.contains(char::is_alphanumeric).then_some(Block { span: start..span.end, kind: Kind::Prose })
        };
        for block in blocks {
            all.extend(gap(end..block.span.start));
            end = end.max(block.span.end);
            all.push(block);
        }
        all.extend(gap(end..self.text.len()));
        all
    }
}

fn names_loopd(info: &str) -> bool {
    let words: Vec<_> = info.split_whitespace().map(str::to_lowercase).filter(|word| word != "toml").collect();
    words == ["loopd"]
}

fn code_spans(text: &str) -> Vec<Range<usize>> {
    let is_code =
        |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
    Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event)).map(|(_, span)| span).collect()
}
