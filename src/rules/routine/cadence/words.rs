//! Cutting text into the tokens of a time phrase, each with its place.

use std::ops::Range;

use jiff::civil::Date;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::foreign;
use crate::model::cron::Cron;
use crate::model::text::listed;

const AREAS: &str = "africa america asia atlantic australia europe indian pacific us etc";

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    Number(f64),
    Clock {
        hour: u8,
        minute: u8,
        /// "09:00" is in the morning, and "9:00" need not be.
        is_padded: bool,
    },
    Date(Date),
    Cron(Cron),
    /// In lower case, and in English if it is a word of time.
    Word(String),
    /// Part of a range, or else, with spaces around it, a break.
    Dash {
        spaced: bool,
    },
    /// A bracket or punctuation.
    Break,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lexeme {
    pub token: Token,
    pub span: Range<usize>,
    pub is_translated: bool,
}

pub fn lexemes(text: &str) -> Vec<Lexeme> {
    let (mut found, mut rest): (Vec<Lexeme>, _) = (Vec::new(), without_numbering(text));
    let mut before = ' ';
    while let Some(c) = rest.chars().next().map(narrow) {
        let follows_number = matches!(found.last(), Some(Lexeme { token: Token::Number(_), .. }));
        let starts_chunk = before.is_whitespace() || "`\"'“([".contains(before);
        let word = |word: &str| Token::Word(word.to_owned());
        let (tokens, length, is_translated) = match c {
            _ if c.is_whitespace() => (Vec::new(), first_length(rest), false),
            _ if starts_chunk && let Some((token, length)) = cron(rest).or_else(|| name(rest)) => {
                (vec![token], length, false)
            }
            // The offset of "09:00 -05:00", and the minute of "at :15", which is no hour.
            '-' if before == ' ' && rest.starts_with("-0") => {
                (vec![word("utc"), Token::Dash { spaced: false }], 1, false)
            }
            ':' if before == ' ' && rest[first_length(rest)..].starts_with(|c: char| c.is_ascii_digit()) => {
                (vec![Token::Number(-1.0)], first_length(rest), false)
            }
            '0'..='9' => {
                let follows =
                    |it: &str| matches!(found.last(), Some(Lexeme { token: Token::Word(word), .. }) if word == it);
                let (token, length) = number(rest, follows("at"));
                (vec![token], length, false)
            }
            _ if let Some((count, length)) = foreign::numeral(rest) => (vec![Token::Number(count)], length, true),
            _ if let Some((english, length)) = foreign::phrase(rest, follows_number) => {
                (english.split(' ').map(word).collect(), length, true)
            }
            _ if c.is_alphabetic() => {
                let (written, length) = letters(rest);
                let english = foreign::word(&written);
                (english.unwrap_or(&written).split(' ').map(word).collect(), length, english.is_some())
            }
            _ => (mark(c, before, &rest[first_length(rest)..]).into_iter().collect(), first_length(rest), false),
        };
        let span = text.len() - rest.len()..text.len() - rest.len() + length;
        found.extend(tokens.into_iter().map(|token| Lexeme { token, span: span.clone(), is_translated }));
        before = rest[..length].chars().next_back().map_or(c, narrow);
        rest = &rest[length..];
    }
    found
}

fn first_length(text: &str) -> usize {
    text.chars().next().map_or(0, char::len_utf8)
}

fn narrow(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

fn mark(c: char, before: char, after: &str) -> Option<Token> {
    let starts_sentence = || after.strip_prefix(' ').is_some_and(|next| next.starts_with(char::is_uppercase));
    match c {
        '-' | '–' | '—' | '−' => Some(Token::Dash { spaced: before.is_whitespace() || c == '—' }),
        '(' | ')' | '[' | ']' | ':' | ',' | ';' | '|' | '、' | '【' | '】' | '·' | '。' | '→' => {
            Some(Token::Break)
        }
        '.' | '!' | '?' if starts_sentence() => Some(Token::Break),
        '@' | '/' | '×' | '&' | '+' | '<' | '>' | '$' => Some(Token::Word(c.to_string())),
        _ => None,
    }
}

fn letters(text: &str) -> (String, usize) {
    let starts_with = |start: &str| text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    if let Some(half) = ["a.m.", "p.m.", "a.m", "p.m"].into_iter().find(|half| starts_with(half)) {
        return (half.replace('.', ""), half.len());
    }
    let ends = |&(at, c): &(usize, char)| {
        !(c.is_alphabetic() || is_combining_mark(c) || matches!(c, '\'' | '’'))
            || foreign::phrase(&text[at..], false).is_some()
    };
    let length = text.char_indices().skip(1).find(ends).map_or(text.len(), |(at, _)| at);
    (text[..length].to_lowercase().replace('’', "'").trim_end_matches('\'').nfc().collect(), length)
}

/// A path, an address or a zone's name is one word, whatever it holds: "memory/daily.md" is no cadence.
fn name(text: &str) -> Option<(Token, usize)> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_.-+:~?=%#".contains(byte);
    let chunk = text[..text.bytes().take_while(is_part).count()].trim_end_matches(['.', ':', '?', '_']);
    let joins = |mark: u8, after: fn(&u8) -> bool| {
        chunk.as_bytes().windows(4).any(|it| it[0].is_ascii_alphabetic() && it[1] == mark && it[2..].iter().all(after))
    };
    let is_zone = chunk.split_once('/').is_some_and(|(area, _)| listed(AREAS, &area.to_ascii_lowercase()));
    let is_address = chunk.contains("://") || chunk.matches('.').count() > 2;
    (is_zone || is_address || joins(b'.', u8::is_ascii_lowercase) || joins(b'_', u8::is_ascii_alphabetic))
        .then(|| (Token::Word(chunk.to_ascii_lowercase()), chunk.len()))
}

/// One that is not valid is the word "cron", so that it is noticed.
fn cron(text: &str) -> Option<(Token, usize)> {
    let is_numeric = |field: &str| {
        field.starts_with(|c: char| c.is_ascii_digit() || "*?".contains(c))
            && !field.contains("**")
            && field.chars().all(|c| c.is_ascii_digit() || "*/,-?#L".contains(c))
    };
    let is_name = |part: &str| {
        listed("mon tue wed thu fri sat sun jan feb mar apr may jun jul aug sep oct nov dec", &part.to_lowercase())
    };
    let is_field = |field: &str| is_numeric(field) || field.split([',', '-']).all(is_name);
    let head = Some(&text[..text.floor_char_boundary(120)])
        .filter(|it| it.starts_with(|c: char| c.is_ascii_digit() || c == '*'))?;
    let head = head.split(|c| "`\"'”)]:|".contains(c)).next()?;
    let mut ends = Vec::new();
    for chunk in head.split_inclusive(' ').scan(0, |at, chunk| Some((std::mem::replace(at, *at + chunk.len()), chunk)))
    {
        let field = chunk.1.trim_end_matches([' ', ',', '.']);
        match field {
            "" => {}
            _ if ends.len() < 6 && is_field(field) => ends.push((chunk.0 + field.len(), field)),
            _ => break,
        }
    }
    // In "0 9 * * * 5 things to do" the sixth is no field.
    ends.pop_if(|(end, field)| {
        head[..*end].split_whitespace().count() == 6 && !field.contains('*') && !head[*end..].trim().is_empty()
    });
    let length = ends.last().filter(|_| ends.len() >= 5 && ends.iter().any(|it| it.1.contains('*')))?.0;
    Some((head[..length].parse().map_or_else(|_| Token::Word("cron".to_owned()), Token::Cron), length))
}

/// "4. Daily checks" has no number in its cadence.
fn without_numbering(text: &str) -> &str {
    let text = text.trim_start();
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered =
        rest.len() < text.len() && [". ", ") ", "\u{fe0f}", "\u{20e3}"].iter().any(|mark| rest.starts_with(mark));
    if is_numbered { rest } else { text }
}

/// The number, date or time of day that `text` starts with, and its length.
fn number(text: &str, is_announced: bool) -> (Token, usize) {
    let head: String = text.chars().map(narrow).take(24).take_while(char::is_ascii).collect::<String>().to_lowercase();
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits(&head);
    let more = head.get(whole + 1..).map_or(0, digits);
    let end = whole + 1 + more;
    let after = head.get(end..).unwrap_or_default();
    let clock = |hour| {
        let minute = head[whole + 1..end].parse().unwrap_or(u8::MAX);
        Token::Clock { hour, minute, is_padded: head.starts_with('0') }
    };
    let has_half = || ["am", "pm", "a.m", "p.m", "uhr"].iter().any(|half| after.trim_start().starts_with(half));
    let (token, count) = match (head.as_bytes().get(whole), head[..whole].parse()) {
        _ if whole == 4
            && let Some(Ok(date)) = head.get(..10).map(|it| it.replace('/', "-").parse()) =>
        {
            (Token::Date(date), 10 + usize::from(head[10..].starts_with('t')))
        }
        (Some(b':'), Ok(hour)) if more == 2 => (clock(hour), if after.starts_with(":00") { end + 3 } else { end }),
        (Some(b'.' | b'h'), Ok(hour)) if more == 2 && (is_announced || has_half()) => (clock(hour), end),
        (Some(b'.' | b','), _) if more == 1 || (more == 2 && head.as_bytes()[whole] == b'.') => {
            (Token::Number(head[..end].replace(',', ".").parse().unwrap_or(0.0)), end)
        }
        _ => (Token::Number(head[..whole].parse().unwrap_or(0.0)), whole),
    };
    (token, text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}
