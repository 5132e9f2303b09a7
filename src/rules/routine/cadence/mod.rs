//! Cadences in plain words. Words that are only partly understood give no cadence, so that none is ever wrong.

mod atoms;
#[cfg(test)]
mod tests;
mod words;

use self::atoms::{Atom, Cursor, DAY, DAYS, MONTH, Time, WEEK};
use self::words::{Token, hints_at_cadence, is_foreign_time, tokens};
use crate::model::hours::ActiveHours;
use crate::model::period::Period;
use crate::model::task::{Cadence, Timing};
use crate::model::text::listed;

/// Words around a cadence that add nothing to it.
const FILLERS: &str = "a an and & / at @ on in the only check checks run runs do about around approx roughly rotate";
/// These turn a cadence beside them into something else.
const DENIALS: &str = "not never don't dont no except excluding but skip outside than bi semi half non";
/// These qualify it in some way that is not understood.
const QUALIFIERS: &str = "during before after until within unless if when from between per last next first second third \
    other few several minute minutes hour hours day days week weeks month months year am pm times < >";
/// After "daily" and its kin, these make a heading a set of rules, as in "Daily log format".
const RULE_WORDS: &str = "format template rules limit limits guidelines policy budget quota cap";
const ZONES: &str = "utc gmt et est edt pt pst pdt ct cst cdt mt mst mdt cet cest eet bst ist jst kst sgt hkt msk aest brt \
    asia europe america australia africa pacific eastern central";
const DEFAULT_TIME: Time = (9, 0);

#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub timing: Timing,
    /// What was assumed.
    pub note: Option<String>,
    /// It says that it repeats, unlike a bare day or time, which could be a diary entry.
    pub repeats: bool,
    /// Some words that qualify it were not understood.
    pub is_partial: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Heard {
    Nothing,
    Unclear,
    Clear(Reading),
}

/// A run of words between brackets or punctuation.
#[derive(Default)]
struct Segment {
    atoms: Vec<Atom>,
    /// The words that are neither part of an atom nor fillers. A number is "0".
    others: Vec<String>,
    is_foreign: bool,
    /// An adverb has other words on both sides.
    buries_adverb: bool,
    /// It has an "at 5" that could not be read.
    has_odd_time: bool,
}

impl Segment {
    fn has(&self, list: &str) -> bool {
        self.others.iter().any(|word| listed(list, word))
    }

    fn is_explicit(&self) -> bool {
        self.atoms.iter().any(|atom| matches!(atom, Atom::Every(..)) || (*atom == Atom::Beat && self.others.is_empty()))
    }

    fn is_qualified(&self) -> bool {
        self.has(QUALIFIERS) || self.has("0")
    }
}

fn segments(text: &str) -> Vec<Segment> {
    let tokens = tokens(text);
    let (mut cursor, mut done, mut open) = (Cursor(&tokens), Vec::new(), Segment::default());
    let mut adverb_follows_words = false;
    while let Some((first, rest)) = cursor.0.split_first() {
        let before = cursor.0;
        if let Some(atoms) = cursor.atoms() {
            open.is_foreign |= before[..before.len() - cursor.0.len()].contains(&Token::Foreign);
            adverb_follows_words |= matches!(atoms[0], Atom::Adverb(_)) && !open.others.is_empty();
            open.atoms.extend(atoms);
            continue;
        }
        cursor.0 = rest;
        match first {
            Token::Break | Token::Dash { spaced: true } => {
                done.push(std::mem::take(&mut open));
                adverb_follows_words = false;
            }
            Token::Foreign => open.is_foreign = true,
            Token::Number(_) | Token::Clock(..) => open.others.push("0".to_owned()),
            Token::Word(word) if listed("at @", word) => {
                open.has_odd_time |= matches!(rest.first(), Some(Token::Number(_) | Token::Clock(..)));
            }
            Token::Word(word) if !listed(FILLERS, word) => {
                open.others.push(word.clone());
                open.buries_adverb |= adverb_follows_words;
            }
            Token::Word(_) | Token::Dash { .. } => {}
        }
    }
    done.push(open);
    done
}

/// The cadence that a heading states, among other words.
pub fn in_heading(text: &str) -> Heard {
    let segments = segments(text);
    // "Morning kickoff" names a time of day and no cadence, and "Always be brief" is a rule.
    let says_little = |it: &Segment| {
        it.atoms.iter().all(|atom| matches!(atom, Atom::Around(_)) || (*atom == Atom::Beat && !it.is_explicit()))
    };
    if segments.iter().all(says_little) {
        let hints = segments.iter().any(|it| {
            it.has("biweekly fortnightly quarterly yearly annually cron")
                || (it.has("every") && (it.is_qualified() || it.is_foreign))
        });
        let hints = hints || segments.iter().flat_map(|it| &it.others).any(|word| hints_at_cadence(word));
        return if hints { Heard::Unclear } else { Heard::Nothing };
    }
    resolve(&segments).map_or(Heard::Unclear, Heard::Clear)
}

/// The cadence that `text` is, with no other words.
pub fn exactly(text: &str) -> Option<Reading> {
    let segments = segments(text);
    segments.iter().all(|segment| segment.others.is_empty()).then(|| resolve(&segments)).flatten()
}

pub fn is_zone(word: &str) -> bool {
    word.split(|c: char| !c.is_alphabetic()).next().is_some_and(|word| listed(ZONES, word))
}

/// Whether a word adds nothing to a cadence beside it.
pub fn is_filler(word: &str) -> bool {
    tokens(word).iter().all(|token| match token {
        Token::Word(word) => listed(FILLERS, word),
        Token::Number(_) | Token::Clock(..) => false,
        Token::Dash { .. } | Token::Break | Token::Foreign => true,
    })
}

/// Whether a line of prose seems to ask for a cadence.
pub fn is_mentioned(text: &str) -> bool {
    let asks = |it: &Segment, atom: &Atom| match atom {
        Atom::Every(..) => true,
        Atom::Adverb(_) => {
            it.is_foreign || it.others.is_empty() || it.atoms.iter().any(|atom| matches!(atom, Atom::At(_)))
        }
        _ => false,
    };
    text.to_lowercase().contains("interval:")
        || segments(text).iter().any(|segment| segment.atoms.iter().any(|atom| asks(segment, atom)))
}

#[derive(Default)]
struct Facts {
    beat: bool,
    periods: Vec<(Period, Option<&'static str>)>,
    days: u8,
    times: Vec<Time>,
    around: Option<Time>,
    windows: Vec<(Time, Time)>,
    /// Such as "1st", which says when in the month.
    has_ordinal: bool,
    is_partial: bool,
}

fn gather(segments: &[Segment]) -> Option<Facts> {
    let mut facts = Facts::default();
    let any_explicit = segments.iter().any(Segment::is_explicit);
    let repeats = any_explicit || segments.iter().flat_map(|it| &it.atoms).any(|atom| matches!(atom, Atom::Adverb(_)));
    let has_time = segments.iter().flat_map(|it| &it.atoms).any(|atom| matches!(atom, Atom::At(_) | Atom::Between(..)));
    for segment in segments {
        if (has_time && segment.has(ZONES)) || segment.others.iter().any(|word| is_foreign_time(word)) {
            return None;
        }
        facts.is_partial |= segment.has("disabled paused deprecated off was");
        facts.has_ordinal |= segment.has("st nd rd th");
        let has_words = !segment.others.is_empty();
        // In "Daily summary (every 6 hours)", "daily" is part of the name.
        let is_title = has_words && any_explicit && !segment.is_explicit();
        let atoms: Vec<_> =
            segment.atoms.iter().filter(|atom| !(is_title && matches!(atom, Atom::Adverb(_) | Atom::Beat))).collect();
        if atoms.is_empty() {
            continue;
        }
        let is_interval = atoms.iter().all(|atom| matches!(atom, Atom::Every(..) | Atom::Beat));
        let is_part_of_day = atoms.iter().all(|atom| matches!(atom, Atom::Around(_)));
        let is_doubtful = segment.is_foreign
            || segment.has_odd_time
            || !(repeats || is_part_of_day)
            || segment.buries_adverb
            || (!is_interval && segment.has(RULE_WORDS))
            || segment.has(DENIALS);
        if has_words && (is_doubtful || (segment.is_qualified() && !is_interval)) {
            return None;
        }
        facts.is_partial |= segment.has(QUALIFIERS);
        for atom in atoms {
            match *atom {
                Atom::Beat => facts.beat |= segment.is_explicit(),
                Atom::Every(period, note) => facts.periods.push((period, note)),
                Atom::Adverb(period) => {
                    facts.periods.push((period, (period == MONTH).then_some("a month is taken as 30 days")))
                }
                Atom::Days(days) => facts.days |= days,
                Atom::At(time) => facts.times.push(time),
                Atom::Around(time) => facts.around = Some(time),
                Atom::Between(start, end) => facts.windows.push((start, end)),
            }
        }
    }
    Some(facts)
}

fn resolve(segments: &[Segment]) -> Option<Reading> {
    let mut facts = gather(segments)?;
    // "Weekly (every Friday)" says one thing twice, and so does "Twice a day (8am, 8pm)".
    let restates = |period: Period| {
        (period == WEEK && facts.days != 0) || (facts.times.len() > 1 && period.times(facts.times.len() as i64) == DAY)
    };
    let periods: Vec<_> = facts
        .periods
        .iter()
        .map(|&(period, note)| if restates(period) { (DAY, None) } else { (period, note) })
        .collect();
    let period = periods.first().copied();
    if periods.iter().any(|other| Some(other.0) != period.map(|it| it.0)) || (facts.beat && period.is_some()) {
        return None;
    }
    let is_calendar = facts.days != 0 || !facts.times.is_empty() || facts.around.is_some();
    let (cadence, note) = match period {
        Some((DAY, _)) if is_calendar => calendar(&mut facts)?,
        // Bare "Weekdays" says when something applies, not how often.
        None if !facts.beat && (!facts.times.is_empty() || facts.days.count_ones() == 1) => calendar(&mut facts)?,
        _ if !facts.times.is_empty() || facts.around.is_some() => return None,
        Some((period, _)) if period > DAY && (facts.days != 0 || facts.has_ordinal) => return None,
        Some((period, note)) => (Cadence::Every(period), note.map(str::to_owned)),
        None => facts.beat.then_some((Cadence::Beat, None))?,
    };
    let timing = Timing { cadence, hours: hours(&facts)? };
    Some(Reading { timing, note, repeats: period.is_some() || facts.beat, is_partial: facts.is_partial })
}

/// A cron for the days and times, which it takes out of `facts`.
fn calendar(facts: &mut Facts) -> Option<(Cadence, Option<String>)> {
    let assumed = facts.times.is_empty().then(|| facts.around.unwrap_or(DEFAULT_TIME));
    let mut times: Vec<_> = facts.times.drain(..).chain(assumed).collect();
    // "Every evening at 7" is not seven in the morning.
    let is_late = facts.around.is_some_and(|(hour, _)| hour != 8) && assumed.is_none();
    if is_late && times.iter().any(|(hour, _)| (6..12).contains(hour) || (facts.around > Some((12, 0)) && *hour < 12)) {
        return None;
    }
    times.sort_unstable();
    times.dedup();
    let minute = times.first()?.1;
    if times.iter().any(|time| time.1 != minute) || !facts.windows.is_empty() {
        return None;
    }
    let hours = times.iter().map(|time| time.0.to_string()).collect::<Vec<_>>().join(",");
    let days = day_names(std::mem::take(&mut facts.days)).unwrap_or_else(|| "*".to_owned());
    let note = assumed.map(|(hour, minute)| format!("no time is given, so {hour:02}:{minute:02}"));
    Some((Cadence::Cron(format!("{minute} {hours} * * {days}").parse().ok()?), note))
}

fn day_names(days: u8) -> Option<String> {
    let names: Vec<_> = (0..7).filter(|day| days & 1 << day != 0).map(|day| &DAYS[day][..3]).collect();
    (days != 0).then(|| names.join(","))
}

fn hours(facts: &Facts) -> Option<ActiveHours> {
    let days = day_names(facts.days);
    let window = |(start, end): &(Time, Time)| {
        format!("{} {:02}:{:02}-{:02}:{:02}", days.as_deref().unwrap_or_default(), start.0, start.1, end.0, end.1)
    };
    let texts: Vec<_> = if facts.windows.is_empty() {
        days.clone().into_iter().collect()
    } else {
        facts.windows.iter().map(window).collect()
    };
    texts.iter().map(|text| text.parse().ok()).collect::<Option<_>>().map(ActiveHours)
}
