//! Telling a line's cadence, prompt and goal apart. A line that reads two ways is refused with both.

use super::pieces::{Kind, Piece, join};
use crate::model::check::Check;
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::task::{Cadence, Timing};
use crate::model::text::{listed, quoted};
use crate::rules::routine::cadence::{self, Heard};

/// The most words that a cadence takes.
const LONGEST: usize = 9;
/// After a command in backticks, these only say what a command's success means anyway.
const SUCCESS: [&str; 6] = ["passes", "succeeds", "is green", "exits 0", "exits with 0", "returns 0"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sentence {
    pub timing: Option<Timing>,
    pub prompt: Option<String>,
    /// The check, and the words that it was read from.
    pub goal: Option<(Check, String)>,
}

pub fn read(mut words: Vec<Piece>) -> Result<Sentence, Diagnostic> {
    let mut found = Found(None);
    found.leading(&mut words)?;
    found.trailing(&mut words)?;
    let is = |piece: &Piece, word: &str| piece.plain().as_deref() == Some(word);
    let (mut prompt, mut goal) = match words.iter().position(|piece| is(piece, "until:")) {
        Some(at) => (words[..at].to_vec(), Some(words[at + 1..].to_vec())),
        // "until CI is green every 5m: fix it"
        None if words.first().is_some_and(|piece| is(piece, "until")) => {
            let colon = words.iter().position(|piece| piece.plain().is_some_and(|word| word.ends_with(':')));
            let prompt = words.split_off(colon.map_or(words.len(), |at| at + 1));
            (prompt, Some(words.split_off(1)))
        }
        None => (words, None),
    };
    if let Some(goal) = &mut goal {
        trim_end(goal);
        found.trailing(goal)?;
        trim_end(&mut prompt);
        found.trailing(&mut prompt)?;
    }
    if found.0.is_none() {
        refuse_buried_cadence(&prompt)?;
    }
    let prompt = Some(join(&prompt)).filter(|prompt| !prompt.is_empty());
    Ok(Sentence { timing: found.0.map(|(timing, _)| timing), prompt, goal: goal.as_deref().map(goal_of).transpose()? })
}

fn goal_of(words: &[Piece]) -> Result<(Check, String), Diagnostic> {
    let text = join(words);
    let check = match words {
        _ if text.trim_matches('`').trim().is_empty() => {
            return Err(Diagnostic::new(
                "`until` has no goal after it",
                "write the goal in words, or a command in backticks",
            ));
        }
        [code, rest @ ..] if code.kind == Kind::Code && is_success(&join(rest)) => {
            Check::Shell { shell: code.inside().to_owned(), timeout: None }
        }
        _ => Check::Judge { judge: text.clone(), agent: None },
    };
    Ok((check, text))
}

fn is_success(words: &str) -> bool {
    let words = words.trim_end_matches('.').to_lowercase();
    words.is_empty() || SUCCESS.contains(&&*words)
}

/// Takes off the comma or colon that led to something which has been cut away.
fn trim_end(words: &mut Vec<Piece>) {
    if let Some(last) = words.last_mut().filter(|last| last.plain().is_some()) {
        last.text.truncate(last.text.trim_end_matches([',', ':', ';']).len());
    }
    words.pop_if(|last| last.text.is_empty());
}

fn two_readings(one: &str, other: &str) -> Diagnostic {
    Diagnostic::new(
        format!("this line reads two ways: {one}, or {other}"),
        "put the cadence first, as in `every 10m`, and the prompt in quotes after it",
    )
}

fn cadence_or_prompt(words: &str, timing: &Timing) -> Diagnostic {
    two_readings(
        &format!("{} is the cadence ({timing})", quoted(words)),
        "it is part of the prompt, and the agent paces itself",
    )
}

/// The cadence that these plain words are. A filler at either end belongs to the prompt.
fn exactly(words: &[Piece]) -> Option<Timing> {
    let text = words.iter().map(|piece| piece.plain().map(|_| &*piece.text)).collect::<Option<Vec<_>>>()?.join(" ");
    let is_bare_length = text.starts_with(|c: char| c.is_ascii_digit()) && !text.ends_with('M');
    let as_length = || cadence::exactly(&format!("every {text}")).filter(|_| is_bare_length);
    let timing = cadence::exactly(&text).filter(|it| it.repeats).or_else(as_length)?.timing;
    let is_padded = [words.first()?, words.last()?].iter().any(|piece| cadence::is_filler(&piece.text));
    (!is_padded && timing.cadence != Cadence::Beat).then_some(timing)
}

/// The line's cadence, with the words that gave it.
struct Found(Option<(Timing, String)>);

impl Found {
    fn leading(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        let first = words.first().and_then(Piece::plain).unwrap_or_default();
        // Punctuation ends a cadence: in "every day: 9am standup notes" the time is the prompt's.
        let reach = words
            .iter()
            .take(LONGEST)
            .position(|piece| piece.text.ends_with(':'))
            .map_or(words.len().min(LONGEST), |at| at + 1);
        let Some((count, timing)) = (1..=reach).rev().find_map(|count| Some((count, exactly(&words[..count])?))) else {
            let opening = join(&words[..words.len().min(3)]);
            let is_attempt = first == "every" && cadence::in_heading(&opening) == Heard::Unclear;
            let is_length = first.parse::<Period>().is_ok();
            return if is_attempt || is_length { Err(unreadable(&opening)) } else { Ok(()) };
        };
        let text = join(&words[..count]);
        let next = words.get(count).and_then(Piece::plain).filter(|_| !text.ends_with([',', ':']));
        // "daily summary", "every second PR", "3 days of logs"
        let is_adjective = (count == 1 && first.ends_with("ly")) || text.eq_ignore_ascii_case("every second");
        let is_amount =
            first != "every" && next.as_deref().is_some_and(|next| listed("of ago worth before after", next));
        if next.is_some() && (is_adjective || is_amount) {
            return Err(cadence_or_prompt(&text, &timing));
        }
        if next.is_some() && goes_on(&timing, &words[count..]) {
            return Err(unreadable(&join(&words[..words.len().min(count + 3)])));
        }
        words.drain(..count);
        if words.first().is_some_and(|piece| ["-", "–", "—", ":"].contains(&&*piece.text)) {
            words.remove(0);
        }
        self.0 = Some((timing, text));
        Ok(())
    }

    fn trailing(&mut self, words: &mut Vec<Piece>) -> Result<(), Diagnostic> {
        let opens = |piece: &Piece| {
            piece
                .plain()
                .is_some_and(|word| !word.starts_with(|c: char| c.is_ascii_digit()) && !["at", "on"].contains(&&*word))
        };
        let starts = (words.len().saturating_sub(LONGEST)..words.len()).filter(|start| opens(&words[*start]));
        let mut candidates = starts.filter_map(|start| Some((start, exactly(&words[start..])?)));
        let Some((start, timing)) = candidates.next() else { return Ok(()) };
        let text = join(&words[start..]);
        if let Some((other, earlier)) = self.0.as_ref().filter(|(other, _)| *other != timing) {
            let reading = |words, timing| format!("{} is the cadence ({timing})", quoted(words));
            return Err(two_readings(&reading(earlier, other), &reading(&text, &timing)));
        }
        // "write the daily", "run it not hourly"
        if words[..start]
            .last()
            .and_then(Piece::plain)
            .is_some_and(|word| ["the", "a", "my", "our", "not", "than"].contains(&&*word))
        {
            return Err(cadence_or_prompt(&text, &timing));
        }
        words.truncate(start);
        trim_end(words);
        self.0 = Some((timing, text));
        Ok(())
    }
}

/// Whether the words after a cadence qualify it in a way that was not understood: "ET", "on the 1st", "for 2 hours".
fn goes_on(timing: &Timing, rest: &[Piece]) -> bool {
    let [first, second, third] = [0, 1, 2].map(|at| rest.get(at).and_then(Piece::plain).unwrap_or_default());
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let is_time = |word: &str| is_number(word) || cadence::in_heading(word) != Heard::Nothing;
    match &*first {
        "except" => true,
        "at" | "on" | "between" | "from" => is_time(&second) || (second == "the" && is_number(&third)),
        "for" => is_number(&second) || (second == "the" && third == "next"),
        word => matches!(timing.cadence, Cadence::Cron(_)) && cadence::is_zone(word),
    }
}

fn unreadable(words: &str) -> Diagnostic {
    Diagnostic::new(
        format!("{} looks like a cadence, and cannot be read as one", quoted(words)),
        "write one such as `every 10m` (1 s at least) or `every day at 9am` (in loopd's zone), with --expires for an end; \
         if it is part of the prompt, put the prompt in quotes",
    )
}

/// "check the deploy every 5m and tell me"
fn refuse_buried_cadence(words: &[Piece]) -> Result<(), Diagnostic> {
    for start in (0..words.len()).filter(|at| words[*at].plain().as_deref() == Some("every")) {
        if !cadence::is_mentioned(&join(&words[start..words.len().min(start + LONGEST)])) {
            continue;
        }
        let mut ends = (start + 2..=words.len().min(start + LONGEST)).rev();
        if let Some((end, timing)) = ends.find_map(|end| Some((end, exactly(&words[start..end])?))) {
            return Err(cadence_or_prompt(&join(&words[start..end]), &timing));
        }
    }
    Ok(())
}
