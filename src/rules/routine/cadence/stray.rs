//! Whatever in a line of prose looks like a time, a day, a zone, a count or a limit. A mere length of time, as in "mail
//! from the last 24 hours", is none of those.

use std::ops::Range;

use super::atoms::Atom;
use super::resolve::Facts;
use super::segments::{Piece, Segment, segments};
use super::{Frame, foreign, zones};

const CAPS: &str = "max maximum most limit cap exceed up more after within";
const COUNTED: &str = "times x runs turns iterations passes attempts tries retries rounds tokens dollars usd per";
const NUMBERS: &str = "0 two three four five six seven eight nine ten eleven twelve fifteen twenty thirty fifty";
const UNITS: &str = "m min mins minute minutes h hr hrs hour hours d day days week weeks month months";

#[derive(Debug, Clone, PartialEq)]
pub struct Stray {
    /// As written.
    pub words: String,
    /// What it says, if it is a time that can be read.
    pub frame: Option<Frame>,
    pub is_limit: bool,
}

pub fn strays(text: &str) -> Vec<Stray> {
    let segments = segments(text);
    // "Last run: 10:32" is a diary's.
    let is_record = segments.first().is_some_and(|it| it.0[0].is("last updated created checked") && it.0.len() < 4);
    let of_segment = |segment: &Segment| {
        let asks: Vec<_> = (0..segment.0.len()).filter(|at| asks_for_a_time(&segment.0, *at)).collect();
        let time = asks.first().zip(asks.last()).map(|(first, last)| {
            let mut facts = Facts::default();
            asks.iter().filter_map(|at| segment.0[*at].atom()).for_each(|atom| facts.add(atom));
            let is_dated = segment.atoms().any(|atom| matches!(atom, Atom::Date(..)));
            let words = text[segment.0[*first].span.start..segment.0[*last].span.end].to_owned();
            let is_limit = segment.0[..*first].iter().rev().take(2).any(|it| it.is("max maximum most than"));
            Stray { words, frame: (!is_dated && !is_limit).then_some(Frame(facts)), is_limit }
        });
        let rest =
            leftover(segment).map(|(span, is_limit)| Stray { words: text[span].to_owned(), frame: None, is_limit });
        time.into_iter().chain(rest)
    };
    segments.iter().filter(|_| !is_record).flat_map(of_segment).collect()
}

/// Whether a line of prose seems to ask for a cadence.
pub fn is_mentioned(text: &str) -> bool {
    strays(text).iter().any(|stray| stray.frame.as_ref().is_some_and(|frame| frame.0.repeats()))
}

fn asks_for_a_time(pieces: &[Piece], at: usize) -> bool {
    let back = |steps: usize| at.checked_sub(steps).map(|at| &pieces[at]);
    let follows = |list: &str| back(1).is_some_and(|it| it.is(list));
    let next = pieces.get(at + 1);
    let is_beside_atom = back(1).into_iter().chain(next).any(|it| it.atom().is_some());
    let Some(atom) = pieces[at].atom().filter(|_| !follows("since last past")) else { return false };
    match atom {
        Atom::Beat | Atom::Habit => false,
        Atom::Every(_) | Atom::Cron(_) | Atom::At(..) | Atom::Between(..) | Atom::Except(_) | Atom::Zone(_) => true,
        // "the daily log" is a thing.
        // "Weekly review: …"
        Atom::Adverb(_) if at == 0 && pieces.len() == 2 => true,
        Atom::Adverb(_) => {
            pieces[at].is_translated || (next.is_none_or(|it| !it.is_other()) && !follows("the a my our"))
        }
        // "sat" and "sun" are other words too.
        Atom::Days(_) => pieces[at].span.len() > 3 || is_beside_atom || follows("on until by") || pieces.len() == 1,
        Atom::Around(_) => {
            is_beside_atom || follows("at") || (follows("the") && back(2).is_some_and(|it| it.is("in during")))
        }
        Atom::Nth(_, weekday) => is_beside_atom || (weekday.is_none() && follows("the") && next.is_none()),
        Atom::Date(..) => is_beside_atom || follows("on by until till before after starting due") || at == 0,
    }
}

/// Words of time that made no atom, and whether they set a limit.
pub(super) fn leftover(segment: &Segment) -> Option<(Range<usize>, bool)> {
    let pieces = &segment.0;
    let has_cadence = segment.is_explicit();
    (0..pieces.len()).find_map(|at| {
        let is = |step: usize, list: &str| pieces.get(at + step).is_some_and(|it| it.is(list));
        let through = |step: usize, is_limit| Some((pieces[at].span.start..pieces[at + step].span.end, is_limit));
        let word = pieces[at].word()?;
        let number = (1..=2).find(|step| is(*step, NUMBERS));
        let noun = |from: usize, list: &str| (from + 1..=from + 2).find(|step| is(*step, list));
        match word {
            _ if is(0, CAPS)
                && let Some(step) = number.and_then(|number| noun(number, COUNTED)) =>
            {
                through(step, true)
            }
            _ if is(0, CAPS)
                && let Some(step) = number.filter(|step| is(step - 1, "$")) =>
            {
                through(step, true)
            }
            "stop" | "quit" | "expire" | "expires" if is(1, "after") && is(2, "0 a an one") => through(2, true),
            _ if is(0, NUMBERS) && is(1, "times") => through(1, true),
            "twice" | "thrice" if at + 1 == pieces.len() => through(0, true),
            "x" if is(1, "0") && at + 2 == pieces.len() => through(1, true),
            "for"
                if is(1, "the")
                    && is(2, "rest")
                    && is(3, "of")
                    && let Some(step) = noun(3, "day night week") =>
            {
                through(step, true)
            }
            "between" if is(1, "0") && is(2, "and") && is(3, "0") && at + 4 == pieces.len() => through(3, false),
            "at" | "around" if at == 0 && is(1, "0") => through(1, false),
            "quarter" | "half" if is(1, "to past") && is(2, NUMBERS) => through(2, false),
            "before" | "after" if at == 0 && is(1, "breakfast lunch dinner bed bedtime work") => through(1, false),
            "every" if matches!(pieces.get(at + 1).and_then(Piece::atom), Some(Atom::Nth(..))) => through(1, false),
            "each" if is(1, "quarter") => through(1, false),
            "only" | "just" | "run" if is(1, "once twice") && !has_cadence && pieces.len() > 2 => through(1, true),
            // "Mail (30m)", "15-minute checks"
            "0" if is(1, UNITS) && (pieces.len() == 2 || is(2, "check checks tasks loop cycle interval intervals")) => {
                through(1, false)
            }
            // A nurse's "q3h".
            "q" if is(1, "0") && is(2, UNITS) => through(2, false),
            "once" if is(1, "only") => through(1, true),
            "one" if is(1, "time off") => through(1, true),
            "for" if has_cadence && let Some(step) = (1..=4).find(|step| is(*step, UNITS)) => through(step, true),
            "in" | "after" if at == 0 && is(1, "0 a an") && is(2, UNITS) => through(2, false),
            "every" if is(1, "few several other couple quarter year") || (is(1, "0") && at + 2 < pieces.len()) => {
                through(usize::from(at + 2 < pieces.len()) + 1, false)
            }
            "business" | "market" | "office" | "work" | "working" | "waking" | "trading" | "school" | "odd"
            | "even" | "alternate"
                if is(1, "hours days nights weeks") =>
            {
                through(1, false)
            }
            "end" | "start"
                if is(1, "of")
                    && let Some(step) = noun(1, "week month quarter") =>
            {
                through(step, false)
            }
            "interval" | "frequency" | "cadence" if pieces.len() == 1 => through(0, false),
            "biweekly" | "bimonthly" | "quarterly" | "yearly" | "annually" | "weeknights" | "holidays" => {
                through(0, false)
            }
            "cron" if pieces[at].span.len() > "cron".len() => through(0, false),
            _ if zones::is_unread(word) || foreign::hints_at_cadence(word) => through(0, false),
            "every"
                if pieces[at].is_translated && pieces[at + 1..].iter().take(2).any(|it| it.is("0") || it.is(UNITS)) =>
            {
                through(1, false)
            }
            _ => None,
        }
    })
}
