//! The cadence that a sentence gives to its own work, as against one that it merely speaks of.

use std::ops::Range;

use super::atoms::Atom;
use super::segments::{Piece, Segment, segments};
use super::{DENIALS, RULE_WORDS, Reading, resolve};
use crate::model::text::listed;

/// Before a cadence, these show that it belongs to something else: "check that the backup runs every night".
const RELATERS: &str = "that which who why whether if unless when is are was were be been runs ran fires should must will can has \
    have gets comes arrives happens resets expires updates refreshes scheduled set sure ensure verify confirm expect \
    least limit to from of for since by";
const WORK: &str = "check review run scan send remind summarize summarise look monitor watch report read verify tell alert \
    fetch update post list clean prune sync write ping poll fix triage test build deploy back archive collect refresh see";
const SUBJECTS: &str = "the a an my our your it it's this these there i we you he she they";
/// A label with one of these states a fact or a rule.
const FACTS: &str = "last next updated created since start end deadline due expires quiet example note status";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// "every 2h: look", "At 17:45, sum up"
    Leads,
    /// "Link check: every 3 hours", "Mail (hourly): look"
    AfterLabel,
    /// "Archive the logs every Sunday"
    Inside,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Statement {
    pub reading: Reading,
    pub place: Place,
    /// The sentence without its cadence.
    pub rest: String,
}

pub fn is_work_verb(word: &str) -> bool {
    listed(WORK, word)
}

pub fn in_sentence(text: &str) -> Option<Statement> {
    let segments = segments(text);
    let (place, span, reading) = leading(text, &segments)
        .or_else(|| after_label(&segments))
        .or_else(|| in_label(&segments))
        .or_else(|| inside(&segments))?;
    let marks = |c: char| c.is_whitespace() || ":：,，-–—)）]*_|".contains(c);
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let after =
        after.strip_prefix(|c| "`\"".contains(c) && before.ends_with(c)).unwrap_or(after).trim_start_matches(marks);
    let before = before.trim_end_matches(['(', '（', '[', '`', '"']).trim_matches(marks);
    let rest = match place {
        Place::Leads => after.to_owned(),
        Place::AfterLabel => before.to_owned(),
        Place::Inside => format!("{before} {after}").trim_end_matches(['.', ' ']).to_owned(),
    };
    Some(Statement { reading, place, rest })
}

type Found = (Place, Range<usize>, Reading);

fn is_pure(segment: &Segment) -> bool {
    !segment.has_words() && segment.atoms().next().is_some()
}

fn span(first: &Piece, last: &Piece) -> Range<usize> {
    first.span.start..last.span.end
}

/// Words right after a phrase that go on with it, and were not understood: "every day except holidays".
fn goes_on(rest: &[Piece]) -> bool {
    let segment = Segment(rest.iter().take(4).cloned().collect());
    let first = rest.iter().find(|piece| !piece.is("at on in the"));
    first.is_some_and(|it| it.is("except excluding but until") || (it.is("0") && rest[0].is("at on")))
        || first
            .and_then(Piece::word)
            .is_some_and(|it| super::zones::is_unread(it) || super::foreign::goes_on_with_a_time(it))
        || (first.is_some_and(|it| it.is("during")) && super::stray::leftover(&segment).is_some())
}

fn leading(text: &str, segments: &[Segment]) -> Option<Found> {
    let whole = segments.iter().take_while(|it| is_pure(it)).count();
    // A colon ends it: in "every day: 9am notes" the time is the work's.
    let colon = (1..=whole).find(|count| {
        let gap = |next: &Segment| Some(&text[segments[count - 1].0.last()?.span.end..next.0[0].span.start]);
        segments.get(*count).and_then(gap).is_some_and(|gap| gap.contains([':', '：']))
    });
    let mut lead = segments[..colon.unwrap_or(whole)].to_vec();
    let mut rest = segments.get(lead.len()).map_or(&[][..], |it| &it.0);
    if colon.is_none() {
        let reach = rest.iter().position(Piece::is_other).unwrap_or(rest.len());
        let count = rest[..reach].iter().rposition(|it| it.atom().is_some()).map_or(0, |at| at + 1);
        // "Daily notes go in memory/", "Friday is pay day", "Always be brief"
        let is_adjective = |it: &Piece| {
            matches!(
                it.atom(),
                Some(Atom::Adverb(_) | Atom::Around(_) | Atom::Days(_) | Atom::Nth(..) | Atom::Habit | Atom::Beat)
            ) && !it.is_translated
        };
        let is_opened = rest.first().is_some_and(|it| it.is("on in @"));
        if count > 0 && (is_opened || !rest[..count].iter().all(|it| it.word().is_some() || is_adjective(it))) {
            lead.push(Segment(rest[..count].to_vec()));
            rest = &rest[count..];
        }
        if goes_on(rest) || rest.first().is_some_and(|it| it.is("is are was were")) {
            return None;
        }
    }
    let reading = resolve(&lead).filter(|it| !it.is_partial)?;
    Some((Place::Leads, span(&lead.first()?.0[0], lead.last()?.0.last()?), reading))
}

fn after_label(segments: &[Segment]) -> Option<Found> {
    let at = segments.iter().take(3).position(is_pure).filter(|at| *at > 0)?;
    let end = at + segments[at..].iter().take_while(|it| is_pure(it)).count();
    let is_name = |it: &Segment| {
        it.0.len() <= 8 && ![DENIALS, RULE_WORDS, FACTS, "that if is are runs"].iter().any(|list| it.has(list))
    };
    // The label may hold the other half: "Weekly report: Friday 5pm".
    let reading = resolve(&segments[..end]).filter(|_| segments[..at].iter().all(is_name))?;
    let is_over = !segments.get(end).is_some_and(|next| goes_on(&next.0));
    is_over.then_some((Place::AfterLabel, span(&segments[at].0[0], segments[end - 1].0.last()?), reading))
}

/// "Monthly review: check the skills". The phrase is left in the name.
fn in_label(segments: &[Segment]) -> Option<Found> {
    let [label, work, ..] = segments else { return None };
    let is_label = matches!(label.0[0].atom(), Some(Atom::Adverb(_))) && label.0.len() <= 4;
    let end = label.0.last()?.span.end;
    let reading =
        resolve(&segments[..1]).filter(|_| is_label && work.0[0].is(WORK) && work.atoms().next().is_none())?;
    Some((Place::AfterLabel, end..end, reading))
}

fn inside(segments: &[Segment]) -> Option<Found> {
    let states = |it: &Piece| matches!(it.atom(), Some(Atom::Every(_) | Atom::Cron(_) | Atom::Habit | Atom::Adverb(_)));
    let index = segments.iter().take(3).position(|it| it.0.iter().any(states))?;
    let pieces = &segments[index].0;
    let core = pieces.iter().rposition(states)?;
    let is_part = |it: &&Piece| it.atom().is_some() || it.is("at on in the and &");
    let around = core - pieces[..core].iter().rev().take_while(is_part).count()
        ..core + pieces[core..].iter().take_while(is_part).count();
    let start = around.start + pieces[around.clone()].iter().position(|it| !it.is("the and &"))?;
    let end = around.start + pieces[around].iter().rposition(|it| it.atom().is_some())? + 1;
    let before = || segments[..index].iter().flat_map(|it| &it.0).chain(&pieces[..start]);
    let first = pieces[..start].first()?;
    // "for", "of" and their kin relate only the phrase that they stand right before.
    let is_related = before().any(|it| it.is(DENIALS) || (it.is(RELATERS) && !it.is("to from of for since by")))
        || before().next_back().is_some_and(|it| it.is(RELATERS) || it.is("the a an my our your"));
    // "the daily log", "every second PR"
    let describes = pieces.get(end).is_some_and(|next| !next.is("and then to so for if"));
    let is_foreign = pieces[start..end].iter().any(|it| it.is_translated);
    let goes_on = goes_on(&pieces[end..]) || segments.get(index + 1).is_some_and(|it| is_pure(it) || goes_on(&it.0));
    if first.is(SUBJECTS) || is_related || describes || is_foreign || goes_on {
        return None;
    }
    let reading = resolve(&[Segment(pieces[start..end].to_vec())])?;
    Some((Place::Inside, span(&pieces[start], &pieces[end - 1]), reading))
}
