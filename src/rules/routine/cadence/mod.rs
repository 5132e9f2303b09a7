//! One grammar for times in plain words, wherever they stand. Words that are only partly understood give no cadence, or
//! one that is marked as partial, so that none is wrong in silence.

mod atoms;
mod cursor;
mod foreign;
mod limit;
mod once;
mod resolve;
mod segments;
mod sentence;
mod stray;
#[cfg(test)]
mod tests;
mod words;
mod zones;

use self::atoms::{Atom, Daypart};
pub use self::limit::{Limit, limit};
pub use self::once::{Due, Once, once};
use self::resolve::Facts;
use self::segments::{FILLERS, Piece, Segment, segments};
pub use self::sentence::{Place, Statement, in_sentence, is_work_verb};
pub use self::stray::{Stray, is_mentioned, strays};
use self::words::{Token, lexemes};
use crate::model::task::{Cadence, Timing};
use crate::model::text::listed;

/// These turn a cadence beside them into something else.
const DENIALS: &str =
    "not never don't dont no except excluding but skip outside than bi semi half non max maximum most";
/// These qualify it in some way that is not understood.
const QUALIFIERS: &str = "during before after until within unless if when from between per last next first second third \
    other few several minute minutes hour hours day days week weeks month months year am pm times < >";
/// These do so even from the far side of a bracket.
const RESERVATIONS: &str = "disabled paused deprecated off was except excluding skip until starting odd even alternate";
/// After "daily" and its kin, these make a heading a set of rules, as in "Daily log format".
const RULE_WORDS: &str = "format template rules limit limits guidelines policy budget quota cap mode";

#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub timing: Timing,
    /// What was assumed.
    pub note: Option<String>,
    /// Some words that qualify it were not understood.
    pub is_partial: bool,
    facts: Facts,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Heard {
    Nothing,
    Unclear,
    Clear(Box<Reading>),
}

/// What a heading or a file says of all the times under it: their days, their zone, their half of the day.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frame(Facts);

impl Reading {
    fn of(facts: Facts, is_partial: bool) -> Option<Self> {
        facts.timing().map(|(timing, note)| Self { timing, note, is_partial, facts })
    }

    /// It says that it comes round, unlike a bare day or time, which could be a diary's.
    pub fn repeats(&self) -> bool {
        self.facts.repeats()
    }

    /// With what it leaves open taken from `frame`. `None` if the two do not go together.
    pub fn within(&self, frame: &Frame) -> Option<Self> {
        Self::of(self.facts.within(&frame.0), self.is_partial)
    }

    /// With the time or the day that it lacks, from `more`.
    pub fn completed(&self, more: &Frame) -> Option<Self> {
        let (own, more) = (&self.facts, &more.0);
        let adds = (own.times.is_empty() || more.times.is_empty()) && (own.days == 0 || more.days == 0);
        Self::of(own.and(more), self.is_partial).filter(|_| adds)
    }

    /// Whether `other` says nothing that this does not.
    pub fn covers(&self, other: &Frame) -> bool {
        self.facts.and(&other.0).timing().is_some_and(|(timing, _)| timing == self.timing)
    }

    pub fn is_daily_at_most(&self) -> bool {
        match self.timing.cadence {
            Cadence::Every(period) => period >= cursor::DAY,
            Cadence::Beat => false,
            Cadence::Cron(_) | Cadence::At(_) => true,
        }
    }

    pub fn is_each_beat(&self) -> bool {
        self.timing == Cadence::Beat.into()
    }

    pub fn frame(&self) -> Frame {
        Frame(self.facts.clone())
    }
}

impl Frame {
    /// Of a heading, whether or not it states a cadence.
    pub fn of(text: &str) -> Self {
        Self(gather(&segments(text)).map(|(facts, _)| facts).unwrap_or_default())
    }

    /// Of a text that has no other words.
    pub fn exactly(text: &str) -> Option<Self> {
        let segments = segments(text);
        let is_pure = !segments.iter().any(Segment::has_words) && segments.iter().any(|it| it.atoms().next().is_some());
        is_pure.then(|| gather(&segments)).flatten().map(|(facts, _)| Self(facts))
    }

    /// Of a line that only names the zone: "Timezone: Europe/Oslo", "All times are ET".
    pub fn declared(text: &str) -> Option<Self> {
        let lower = Some(text).filter(|it| it.len() < 100)?.to_lowercase();
        (lower.contains("time") || lower.contains("zone") || lower.contains("tz")).then_some(())?;
        let (segments, mut facts) = (segments(text), Facts::default());
        segments.iter().flat_map(Segment::atoms).for_each(|atom| facts.add(atom));
        let mut others = segments.iter().flat_map(Segment::others).peekable();
        let declares = others.peek().is_some()
            && others.all(|word| listed("all time times are is zone timezone tz my below note", word));
        Some(Self(facts)).filter(|it| declares && it.is_zone())
    }

    /// It is one zone, and no more.
    pub fn is_zone(&self) -> bool {
        let mut rest = self.0.clone();
        rest.zones.pop().is_some() && rest == Facts::default()
    }

    pub fn is_empty(&self) -> bool {
        self.0 == Facts::default()
    }

    pub fn has_days(&self) -> bool {
        self.0.days != 0
    }

    pub fn zone(&self) -> Option<&jiff::tz::TimeZone> {
        self.0.zones.first()
    }

    pub fn within(&self, outer: &Self) -> Self {
        Self(self.0.within(&outer.0))
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(self.0.and(&other.0))
    }

    pub fn reading(&self) -> Option<Reading> {
        Reading::of(self.0.clone(), false)
    }
}

/// The cadence that a heading states, among other words.
pub fn in_heading(text: &str) -> Heard {
    let segments = segments(text);
    // "Always be brief" is a rule, and "3rd party mail" a name.
    let says_little = |it: &Segment| {
        it.atoms().all(|atom| matches!(atom, Atom::Beat | Atom::Nth(_, None) | Atom::Date(..))) && !it.is_explicit()
    };
    if segments.iter().all(says_little) {
        let hints = |it: &Segment| stray::leftover(it).is_some() || it.has("cron bedtime lunchtime tonight");
        return if segments.iter().any(hints) { Heard::Unclear } else { Heard::Nothing };
    }
    resolve(&segments).map_or(Heard::Unclear, |reading| Heard::Clear(Box::new(reading)))
}

/// The cadence that `text` is, with no other words.
pub fn exactly(text: &str) -> Option<Reading> {
    let segments = segments(text);
    (!segments.iter().any(Segment::has_words)).then(|| resolve(&segments)).flatten().filter(|it| !it.is_partial)
}

/// Whether a word that was not read as a zone looks like one.
pub fn is_zone(word: &str) -> bool {
    zones::is_unread(word.trim_matches(|c: char| !c.is_alphabetic()).split(['+', '-']).next().unwrap_or_default())
}

/// Whether a word adds nothing to a cadence beside it.
pub fn is_filler(word: &str) -> bool {
    let is_mute = |token: &Token| match token {
        Token::Word(word) => listed(FILLERS, word),
        Token::Dash { .. } | Token::Break => true,
        _ => false,
    };
    // The last field of a cron expression is no token by itself.
    !word.ends_with('*') && lexemes(word).iter().all(|lexeme| is_mute(&lexeme.token))
}

fn resolve(segments: &[Segment]) -> Option<Reading> {
    let (facts, is_partial) = gather(segments)?;
    // "Night summary" is no wish for two in the morning.
    let is_vague = !facts.repeats() && facts.times.is_empty() && facts.parts.contains(&Daypart::Night);
    Reading::of(facts, is_partial).filter(|_| !is_vague)
}

/// What the atoms say, and whether words beside them were not understood. `None` if those words may overturn it.
fn gather(segments: &[Segment]) -> Option<(Facts, bool)> {
    let atoms = || segments.iter().flat_map(Segment::atoms);
    let any_explicit = segments.iter().any(Segment::is_explicit);
    let repeats = any_explicit || atoms().any(|atom| matches!(atom, Atom::Adverb(_) | Atom::Habit));
    let has_time = atoms().any(|atom| matches!(atom, Atom::At(..) | Atom::Between(..) | Atom::Cron(_)));
    let (mut facts, mut is_partial) = (Facts::default(), false);
    for segment in segments {
        let is_dated = segment.atoms().any(|atom| matches!(atom, Atom::Date(..)));
        let is_one_off = is_dated || segment.has("today tomorrow tonight yesterday");
        if segment.others().any(|word| foreign::is_untranslated(word) || (has_time && zones::is_unread(word)))
            || (is_one_off && !repeats)
        {
            return None;
        }
        is_partial |= is_dated || segment.has(RESERVATIONS) || stray::leftover(segment).is_some();
        is_partial |= segment.others().eq(["0"]) && segment.0.len() == 1 && facts.repeats();
        is_partial |= segment.others().eq(["once"]) && !repeats && has_time && !atoms().any(is_part_of_day);
        // In "Daily summary (every 6 hours)", "daily" is part of the name.
        let is_title = segment.has_words() && any_explicit && !segment.is_explicit();
        let is_name = |atom: &Atom| match atom {
            Atom::Beat => !segment.is_explicit(),
            Atom::Adverb(_) => is_title && !atoms().any(|atom| matches!(atom, Atom::Days(_))),
            Atom::Nth(_, None) => segment.has_words() && !segment.has("of"),
            _ => false,
        };
        let own: Vec<_> = segment.atoms().filter(|atom| !is_name(atom)).collect();
        if !own.is_empty() && segment.has_words() {
            is_beside_words(segment, &own, repeats).then_some(())?;
            is_partial |= segment.has(QUALIFIERS);
        }
        own.into_iter().for_each(|atom| facts.add(atom));
    }
    Some((facts, is_partial))
}

fn is_part_of_day(atom: &Atom) -> bool {
    matches!(atom, Atom::Around(_))
}

/// Whether a segment's atoms mean what they say, for all the other words in it.
fn is_beside_words(segment: &Segment, own: &[&Atom], repeats: bool) -> bool {
    let pieces = &segment.0;
    let is_interval = own.iter().all(|atom| matches!(atom, Atom::Every(_) | Atom::Beat | Atom::Cron(_)));
    let is_zone = own.iter().all(|atom| matches!(atom, Atom::Zone(_)));
    let first_word = pieces.iter().position(Piece::is_other).unwrap_or_default();
    // Only what leads can be trusted in a language that is mostly not understood.
    let is_foreign = pieces[first_word..].iter().any(|it| it.is_translated && (it.atom().is_some() || it.is_other()));
    let has_odd_time = pieces.windows(2).any(|pair| pair[0].is("at @") && pair[1].is("0"));
    // "Rules for daily notes", "Update daily log"
    let mut phrases: Vec<_> = pieces.iter().collect();
    phrases.dedup_by_key(|piece| piece.span.start);
    let describes_a_thing = phrases.windows(3).any(|three| {
        matches!(three[1].atom(), Some(Atom::Adverb(_) | Atom::Around(_)))
            && three[0].word().is_some()
            && three[2].is_other()
            && (three[0].is("the a my our your for of about from with to this")
                || three[2].is("note notes log logs memory journal file files"))
    });
    let is_qualified = segment.has(QUALIFIERS) || segment.has("0") || segment.has(RULE_WORDS);
    let names_its_day = matches!(pieces[0].atom(), Some(Atom::Days(_))) && pieces[0].span.len() > "sat".len();
    (repeats || is_zone || names_its_day || own.iter().any(|atom| is_part_of_day(atom)))
        && !(is_foreign || has_odd_time || describes_a_thing || segment.has(DENIALS))
        && (is_interval || !is_qualified)
}
