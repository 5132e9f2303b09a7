//! A text as runs of atoms and words between its punctuation.

use std::ops::Range;

use super::atoms::{Atom, Expected};
use super::cursor::Cursor;
use super::words::{Token, lexemes};
use crate::model::text::listed;

/// Words around a cadence that add nothing to it.
pub const FILLERS: &str =
    "a an and & / at @ on in the only check checks run runs do about around approx roughly rotate sharp local";

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Atom(Atom),
    /// A number that is part of no atom is "0".
    Word(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Piece {
    pub item: Item,
    pub span: Range<usize>,
    pub is_translated: bool,
}

/// Never empty.
#[derive(Debug, Clone, Default)]
pub struct Segment(pub Vec<Piece>);

impl Piece {
    pub fn atom(&self) -> Option<&Atom> {
        if let Item::Atom(atom) = &self.item { Some(atom) } else { None }
    }

    pub fn word(&self) -> Option<&str> {
        if let Item::Word(word) = &self.item { Some(word) } else { None }
    }

    pub fn is(&self, list: &str) -> bool {
        self.word().is_some_and(|word| listed(list, word))
    }

    /// Neither an atom nor a filler.
    pub fn is_other(&self) -> bool {
        self.word().is_some() && !self.is(FILLERS)
    }
}

impl Segment {
    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.0.iter().filter_map(Piece::atom)
    }

    pub fn others(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|piece| piece.is_other()).filter_map(Piece::word)
    }

    pub fn has_words(&self) -> bool {
        self.0.iter().any(Piece::is_other)
    }

    pub fn has(&self, list: &str) -> bool {
        self.0.iter().any(|piece| piece.is(list))
    }

    /// It says how often in so many words.
    pub fn is_explicit(&self) -> bool {
        let states = |atom: &Atom| matches!(atom, Atom::Every(_) | Atom::Cron(_));
        self.atoms().any(|atom| states(atom) || (*atom == Atom::Beat && !self.has_words()))
    }
}

pub fn segments(text: &str) -> Vec<Segment> {
    let lexemes = lexemes(text);
    let (mut cursor, mut done, mut open) = (Cursor(&lexemes), Vec::new(), Vec::new());
    let mut expected = Expected::No;
    while let Some((first, rest)) = cursor.0.split_first() {
        let before = cursor.0;
        let is_alone = open.is_empty() && rest.first().is_none_or(|next| next.token == Token::Break);
        // In "every 2h: Central logs" the word is no zone, as it is in "9am (ET)".
        let here = match expected {
            Expected::No if is_alone => Expected::Apart,
            _ if open.is_empty() && !is_alone => Expected::No,
            expected => expected,
        };
        if let Some(atoms) = cursor.atoms(here) {
            let read = &before[..before.len() - cursor.0.len()];
            let span = first.span.start..read.last().map_or(first.span.end, |last| last.span.end);
            let is_translated = read.iter().any(|lexeme| lexeme.is_translated);
            let is_time = matches!(atoms[0], Atom::At(..) | Atom::Between(..) | Atom::Cron(_));
            expected = if is_time { Expected::AfterTime } else { Expected::No };
            open.extend(atoms.into_iter().map(|it| Piece { item: Item::Atom(it), span: span.clone(), is_translated }));
            continue;
        }
        cursor.0 = rest;
        let word = match &first.token {
            Token::Break | Token::Dash { spaced: true } => {
                done.push(Segment(std::mem::take(&mut open)));
                continue;
            }
            Token::Dash { spaced: false } => continue,
            Token::Word(word) => word.clone(),
            _ => "0".to_owned(),
        };
        expected = if listed("are timezone zone", &word) { Expected::AfterTime } else { Expected::No };
        open.push(Piece { item: Item::Word(word), span: first.span.clone(), is_translated: first.is_translated });
    }
    done.push(Segment(open));
    done.retain(|segment| !segment.0.is_empty());
    done
}
