//! Cutting a `/loop` line into words, quotations and code.

use crate::model::text::listed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A word of an argument that the shell was told to keep together, so it is no flag.
    Kept,
    /// Text in quotes, which is never a flag, a cadence or a keyword.
    Quoted,
    /// Text in backticks.
    Code,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    pub kind: Kind,
    /// As written, with its quotes.
    pub text: String,
    /// The white space before it.
    pub lead: String,
}

impl Piece {
    pub fn word(text: &str) -> Self {
        Self { kind: Kind::Kept, text: text.to_owned(), lead: " ".to_owned() }
    }

    /// In lower case, if it is a plain word.
    pub fn plain(&self) -> Option<String> {
        matches!(self.kind, Kind::Word | Kind::Kept).then(|| self.text.to_lowercase())
    }

    /// Whether it is one of these plain words, whatever punctuation follows it.
    pub fn is(&self, words: &str) -> bool {
        self.plain()
            .is_some_and(|word| listed(words, &word) || listed(words, word.trim_end_matches([',', '.', ':', '!'])))
    }

    /// "/tidy", "/ops:sweep", and no path.
    pub fn is_command(&self) -> bool {
        let name = self.text.strip_prefix('/').filter(|_| self.plain().is_some());
        name.is_some_and(|name| name.starts_with(char::is_alphabetic) && !name.contains('/'))
    }

    pub fn inside(&self) -> &str {
        let mut chars = self.text.chars();
        if matches!(self.kind, Kind::Quoted | Kind::Code) {
            chars.next();
            chars.next_back();
        }
        chars.as_str()
    }
}

pub fn cut(mut text: &str, words_are: Kind) -> Vec<Piece> {
    let mut pieces = Vec::new();
    // A mark that is not closed once is not closed later, and looking again would be quadratic.
    let mut unclosed = Vec::new();
    loop {
        let rest = text.trim_start();
        let Some(first) = rest.chars().next() else { return pieces };
        let closing = closing_mark(first).filter(|_| !unclosed.contains(&first));
        let enclosed = closing.and_then(|mark| enclosed_length(rest, first, mark));
        unclosed.extend(closing.filter(|_| enclosed.is_none()).map(|_| first));
        let (kind, length) = match enclosed {
            Some(length) => (if first == '`' { Kind::Code } else { Kind::Quoted }, length),
            None => (words_are, word_length(rest)),
        };
        let lead = if pieces.is_empty() { " " } else { &text[..text.len() - rest.len()] };
        pieces.push(Piece { kind, text: rest[..length].to_owned(), lead: lead.to_owned() });
        text = &rest[length..];
    }
}

fn closing_mark(opening: char) -> Option<char> {
    [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')]
        .into_iter()
        .find(|pair| pair.0 == opening)
        .map(|pair| pair.1)
}

/// A quote that a letter follows is an apostrophe.
fn enclosed_length(text: &str, opening: char, closing: char) -> Option<usize> {
    let body = opening.len_utf8();
    let mut ends = text[body..].match_indices(closing).map(|(at, mark)| body + at + mark.len());
    ends.find(|end| closing == '`' || !text[*end..].starts_with(char::is_alphanumeric))
}

/// "until:" and "--flag=" end a word, so that what is stuck to them is read for itself.
fn word_length(text: &str) -> usize {
    let word = &text[..text.find(char::is_whitespace).unwrap_or(text.len())];
    match word.split_once('=') {
        _ if word.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("until:")) => 6,
        Some((flag, _)) if flag.starts_with("--") => flag.len() + 1,
        _ => word.len(),
    }
}

/// The pieces as they were written. One quotation alone loses its quotes.
pub fn join(pieces: &[Piece]) -> String {
    match pieces {
        [one] if one.kind == Kind::Quoted => one.inside().trim().to_owned(),
        _ => pieces.iter().flat_map(|piece| [&*piece.lead, &*piece.text]).collect::<String>().trim().to_owned(),
    }
}

/// Takes off the comma or colon that led to something which has been cut away.
pub fn trim_end(words: &mut Vec<Piece>) {
    if let Some(last) = words.last_mut().filter(|last| last.plain().is_some()) {
        last.text.truncate(last.text.trim_end_matches([',', ':', ';']).len());
    }
    words.pop_if(|last| last.text.is_empty() || last.is("- – —"));
}
