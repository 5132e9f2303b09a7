//! Finding a line's cadence, its one moment and its limits among its words, and taking them out.

use super::pieces::{Kind, Piece, join, trim_end};
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::task::{Cadence, Timing};
use crate::model::text::{listed, quoted};
use crate::rules::routine::cadence::{self, Heard, Limit, Once, Place};

/// The most words that a phrase takes.
const LONGEST: usize = 12;
/// Further into a long prompt, a time is its own business, and at most warned of.
const MOST_TRIES: usize = 30;
/// After one of these, a moment may belong to the work: "make the build finish in 5 minutes".
const RELATERS: &str = "that which whether if what what's who is are was were be make makes finish finishes due expire \
    expires expiring starting scheduled for from since by about of meeting under";

const DOINGS: &str = "runs fires crashes happens fails occurs restarts resets executes triggers breaks";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct When {
    /// With the words that gave it.
    pub timing: Option<(Timing, String)>,
    pub once: Option<(Once, String)>,
    pub count: Option<u32>,
    pub time: Option<Period>,
}

pub fn two_readings(one: &str, other: &str) -> Diagnostic {
    Diagnostic::new(
        format!("this line reads two ways: {one}, or {other}"),
        "put the time first, as in `every 10m` or `at 3pm`, and the prompt in quotes after it",
    )
}

fn time_or_prompt(words: &str, meaning: &str) -> Diagnostic {
    two_readings(&format!("{} is {meaning}", quoted(words)), "it is part of the prompt, and the agent paces itself")
}

fn cadence_or_prompt(words: &str, timing: &Timing) -> Diagnostic {
    time_or_prompt(words, &format!("the cadence ({timing})"))
}

fn unreadable(words: &str) -> Diagnostic {
    Diagnostic::new(
        format!("{} looks like a cadence, and cannot be read as one", quoted(words)),
        "write one such as `every 10m` (1 s at least), `every day at 9am Europe/Oslo` or `at 3pm`, with --expires for an \
         end; if it is part of the prompt, put the prompt in quotes",
    )
}

/// The text of words that are all plain. A slash command is the prompt's, whatever its name.
fn plain_text(words: &[Piece]) -> Option<String> {
    let texts = words.iter().map(|piece| piece.plain().filter(|_| !piece.is_command()).map(|_| &*piece.text));
    Some(texts.collect::<Option<Vec<_>>>()?.join(" "))
}

/// The cadence that these words are. A filler at either end belongs to the prompt.
fn exactly(words: &[Piece]) -> Option<Timing> {
    if let [one @ Piece { kind: Kind::Quoted | Kind::Code, .. }] = words {
        return one.inside().parse().ok().map(|cron| Cadence::Cron(cron).into());
    }
    let text = plain_text(words)?;
    let is_bare_length = text.starts_with(|c: char| c.is_ascii_digit()) && !text.ends_with('M');
    let as_length = || cadence::exactly(&format!("every {text}")).filter(|_| is_bare_length);
    let timing = cadence::exactly(&text).filter(cadence::Reading::repeats).or_else(as_length)?.timing;
    let (first, last) = (words.first()?, words.last()?);
    let is_padded = (cadence::is_filler(&first.text) && !first.is("at on")) || cadence::is_filler(&last.text);
    (!is_padded && timing.cadence != Cadence::Beat).then_some(timing)
}

fn once(words: &[Piece]) -> Option<Once> {
    cadence::once(&plain_text(words)?)
}

/// The longest phrase that `words` start with, and how many of them it takes. A colon ends it: in "every day: 9am
/// standup notes" the time is the prompt's.
fn at_start<T>(words: &[Piece], read: impl Fn(&[Piece]) -> Option<T>) -> Option<(usize, T)> {
    let colon = words.iter().take(LONGEST).position(|piece| piece.text.ends_with(':'));
    (1..=colon.map_or(words.len().min(LONGEST), |at| at + 1))
        .rev()
        .find_map(|count| Some((count, read(&words[..count])?)))
}

/// The longest phrase that `words` end with, and where it starts.
fn at_end<T>(words: &[Piece], read: impl Fn(usize) -> Option<T>) -> Option<(usize, T)> {
    (words.len().saturating_sub(LONGEST)..words.len()).find_map(|start| Some((start, read(start)?)))
}

fn drop_start(words: &mut Vec<Piece>, count: usize) {
    let dash = words.get(count).is_some_and(|piece| piece.is("- – — :"));
    words.drain(..count + usize::from(dash));
}

fn is_verb(piece: &Piece) -> bool {
    piece.plain().is_some_and(|word| cadence::is_work_verb(&word))
}

/// As "report the totals" does, and "report is missing" does not.
fn starts_work(words: &[Piece]) -> bool {
    words.first().is_some_and(is_verb) && !words.get(1).is_some_and(|it| it.is("is was are were has"))
}

fn is_closed(piece: &Piece) -> bool {
    piece.text.ends_with([',', ':', ';', '.']) || piece.is("- – —")
}

impl When {
    pub fn leading(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        self.leading_limit(words, false)?;
        self.leading_once(words)?;
        // Chinese has no spaces to cut a line at.
        if let Some(word) = words.first_mut().filter(|it| it.plain().is_some() && !it.text.is_ascii())
            && let Some(it) = cadence::in_sentence(&word.text).filter(|it| it.place == Place::Leads)
            && it.reading.repeats()
            && !it.reading.is_each_beat()
            && !it.rest.is_empty()
        {
            return self.take(it.reading.timing, std::mem::replace(&mut word.text, it.rest));
        }
        let first = words.first().and_then(Piece::plain).unwrap_or_default();
        let Some((count, timing)) = at_start(words, exactly) else {
            let opening = join(&words[..words.len().min(3)]);
            let is_attempt = first == "every" && cadence::in_heading(&opening) == Heard::Unclear;
            // "5 check the mail" has lost its unit.
            let is_bare = first.parse::<u32>().is_ok() && words.get(1).is_some_and(|it| it.is_command() || is_verb(it));
            let is_length = first.parse::<Period>().is_ok() || is_bare;
            return if is_attempt || is_length { Err(unreadable(&opening)) } else { Ok(()) };
        };
        let text = join(&words[..count]);
        let next =
            words.get(count).filter(|next| !next.is_command() && !is_closed(&words[count - 1])).and_then(Piece::plain);
        // "daily summary", "every second PR", "3 days of logs"
        let is_adjective = (count == 1 && first.ends_with("ly") && !starts_work(&words[count..]))
            || text.eq_ignore_ascii_case("every second");
        let is_amount =
            first != "every" && next.as_deref().is_some_and(|next| listed("of ago worth before after", next));
        if next.is_some() && (is_adjective || is_amount) {
            return Err(cadence_or_prompt(&text, &timing));
        }
        let opening = join(&words[..words.len().min(count + 3)]);
        drop_start(words, count);
        self.leading_limit(words, true)?;
        if next.is_some() && goes_on(words) {
            return Err(unreadable(&opening));
        }
        self.take(timing, text)
    }

    fn take(&mut self, timing: Timing, text: String) -> Result<(), Diagnostic> {
        let reading = |words, timing| format!("{} is the cadence ({timing})", quoted(words));
        match (&self.timing, &self.once) {
            (Some((other, earlier)), _) if *other != timing => {
                Err(two_readings(&reading(earlier, other), &reading(&text, &timing)))
            }
            (_, Some((_, once))) => {
                Err(two_readings(&format!("it runs once, {}", quoted(once)), &reading(&text, &timing)))
            }
            _ => {
                self.timing = Some((timing, text));
                Ok(())
            }
        }
    }

    fn leading_once(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        let Some((count, once)) =
            at_start(words, once).filter(|(count, _)| at_start(words, exactly).is_none_or(|it| it.0 < *count))
        else {
            return Ok(());
        };
        let (text, next) = (join(&words[..count]), words.get(count));
        let is_set_off = is_closed(&words[count - 1]) || next.is_none_or(|it| it.is_command() || it.plain().is_none());

        // "Friday release notes"
        if once.is_vague()
            && !is_set_off
            && !starts_work(&words[count..])
            && !words[0].is("tomorrow tonight on in this next")
        {
            return Ok(());
        }
        if !is_set_off && next.is_some_and(|it| it.is("of worth")) {
            return Err(time_or_prompt(&text, "the time of its one run"));
        }
        if !is_set_off && goes_on(&words[count..]) {
            return Err(unreadable(&join(&words[..words.len().min(count + 2)])));
        }
        drop_start(words, count);
        self.once = Some((once, text));
        Ok(())
    }

    pub fn trailing(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        self.trailing_limits(words)?;
        let opens = |start: usize| {
            let is_number = words[start].text.starts_with(|c: char| c.is_ascii_digit());
            words[start].plain().is_some() && !is_number && !(start == 0 && words[start].is("at on"))
        };
        let Some((start, timing)) = at_end(words, |start| exactly(&words[start..]).filter(|_| opens(start))) else {
            return Ok(());
        };
        let text = join(&words[start..]);
        // "write the daily", "run it not hourly"
        // "fix the job that runs every hour"
        let is_anothers = match &words[..start] {
            [.., subject, verb] if verb.is(DOINGS) => !subject.is("the all new ci failed workflow"),
            [.., last] => last.is("the a my our not than"),
            [] => false,
        };
        if is_anothers && self.timing.is_none() {
            return Err(cadence_or_prompt(&text, &timing));
        }
        // "5m look for mail sent on weekends"
        let only_names_days =
            words[start..].iter().all(|it| !it.is("every each") && !it.text.trim_end_matches('.').ends_with("ly"))
                && words[start].is("on at weekdays weekends");
        if only_names_days && self.timing.is_some() {
            return Ok(());
        }
        words.truncate(start);
        trim_end(words);
        self.take(timing, text)?;
        self.trailing_limits(words)
    }

    /// A time among the words of a prompt that has no other: "remind me at 3pm to call", "check it in 20 minutes".
    pub fn within(&mut self, words: &mut Vec<Piece>, is_reminder: bool) -> Result<(), Diagnostic> {
        let may_open = |at: &usize| {
            words[at - 1].is("me us") || words[*at].is("every in after at on tomorrow tonight today this next")
        };
        let starts: Vec<_> =
            (1..words.len()).filter(|_| self.timing.is_none()).filter(may_open).take(MOST_TRIES).collect();
        for start in starts {
            let (is_addressed, rest) = (words[start - 1].is("me us"), &words[start..]);
            let ends = |count: usize| rest.get(count).is_none_or(|next| next.is("to that whether if about"));
            let is_longer = |count: usize| at_start(rest, once).is_none_or(|it| it.0 <= count);
            if let Some((count, timing)) =
                at_start(rest, exactly).filter(|it| (is_addressed || rest[0].is("every")) && is_longer(it.0))
            {
                let text = join(&rest[..count]);
                if !is_addressed || !ends(count) || start > 3 {
                    return Err(cadence_or_prompt(&text, &timing));
                }
                words.drain(start..start + count);
                return self.take(timing, text);
            }
            let Some((count, found)) = at_start(rest, once).filter(|(count, _)| ends(*count)) else { continue };
            let text = join(&rest[..count]);
            let is_related = !is_reminder && words[..start].iter().any(|word| word.is(RELATERS));
            let found = match &self.once {
                // "remind me tomorrow to call at 3pm"
                Some((day, earlier)) => {
                    cadence::once(&format!("{earlier} {text}")).filter(|_| day.is_vague() && !is_related)
                }
                None if found.is_vague() && !is_reminder && (is_related || !rest[0].is("tomorrow on next")) => None,
                None if is_related => return Err(time_or_prompt(&text, "the time of its one run")),
                None => Some(found),
            };
            let Some(found) = found else { continue };
            words.drain(start..start + count);
            trim_end(words);
            let is_first = self.once.replace((found, text)).is_none();
            return if is_first { self.within(words, is_reminder) } else { Ok(()) };
        }
        Ok(())
    }

    fn leading_limit(&mut self, words: &mut Vec<Piece>, follows_cadence: bool) -> Result<(), Diagnostic> {
        let read = |words: &[Piece]| {
            let is_set_off = follows_cadence || words.last().is_some_and(is_closed);
            cadence::limit(&plain_text(words)?, is_set_off).filter(|_| is_set_off)
        };
        let Some((count, limit)) = at_start(words, read) else { return Ok(()) };
        drop_start(words, count);
        self.take_limit(limit)
    }

    fn trailing_limits(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        // A count and a time.
        for _ in 0..2 {
            let read = |start: usize| {
                let before = &words[..start];
                let is_to_come =
                    self.timing.is_some() && join(&words[start..]).to_lowercase().starts_with("for the next ");
                let is_set_off = is_to_come
                    || before.last().is_some_and(is_closed)
                    || at_end(before, |at| exactly(&before[at..]).filter(|_| before[at].is("every each"))).is_some();
                cadence::limit(&plain_text(&words[start..])?, is_set_off).filter(|_| start > 0)
            };
            let Some((start, limit)) = at_end(words, read) else { break };
            words.truncate(start);
            trim_end(words);
            self.take_limit(limit)?;
        }
        Ok(())
    }

    fn take_limit(&mut self, limit: Limit) -> Result<(), Diagnostic> {
        let is_second = match limit {
            Limit::Count(count) => self.count.replace(count).is_some_and(|other| other != count),
            Limit::Time(time) => self.time.replace(time).is_some_and(|other| other != time),
        };
        if is_second { Err(Diagnostic::new("this line has two limits of one kind", "keep one")) } else { Ok(()) }
    }
}

/// Whether the words after a time qualify it in a way that was not understood: "CST", "on the 1st", "except holidays".
fn goes_on(rest: &[Piece]) -> bool {
    let [first, second, third] = [0, 1, 2].map(|at| rest.get(at).and_then(Piece::plain).unwrap_or_default());
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let is_time = |word: &str| is_number(word) || cadence::in_heading(word) != Heard::Nothing;
    match &*first {
        "except" | "excluding" => true,
        "at" | "on" | "between" | "from" | "starting" => is_time(&second) || (second == "the" && is_number(&third)),
        "until" | "till" => cadence::once(&second).is_some(),
        word => cadence::is_zone(word),
    }
}

/// The cadence that a goal starts with, which no goal does.
pub fn opening_cadence(words: &[Piece]) -> Option<String> {
    let mut when = When::default();
    when.leading(&mut words.to_vec()).ok()?;
    let cadence = when.timing.map(|it| it.1).filter(|it| !it.contains(' ') || words[0].is("every each"));
    cadence.or(when.once.filter(|it| !it.0.is_vague()).map(|it| it.1))
}

/// A moment that was left among a prompt's words.
pub fn unused_moment(words: &[Piece]) -> Option<String> {
    let is_time = |words: &[Piece]| {
        let is_deadline = || {
            words[0].is("within")
                && plain_text(&words[1..]).is_some_and(|it| cadence::once(&format!("in {it}")).is_some())
        };
        (once(words).is_some() || is_deadline()).then_some(())
    };
    let mut starts = (0..words.len()).filter(|at| words[*at].is("in after within tomorrow tonight")).take(MOST_TRIES);
    starts.find_map(|start| at_start(&words[start..], is_time).map(|(count, ())| join(&words[start..start + count])))
}
