//! Telling a line's time, prompt and goal apart. A line that reads two ways is refused with both.

use super::control;
use super::pieces::{Kind, Piece, join, trim_end};
use super::when::{When, opening_cadence};
use crate::model::check::Check;
use crate::model::fault::Diagnostic;
use crate::model::text::quoted;

/// After a command in backticks, these only say what a command's success means anyway.
const SUCCESS: [&str; 6] = ["passes", "succeeds", "is green", "exits 0", "exits with 0", "returns 0"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sentence {
    pub when: When,
    pub prompt: Option<String>,
    /// The check, and the words that it was read from.
    pub goal: Option<(Check, String)>,
    pub is_reminder: bool,
}

pub fn read(mut words: Vec<Piece>) -> Result<Sentence, Diagnostic> {
    let is_until = |piece: &Piece| piece.plain().as_deref() == Some("until:");
    control::refuse(&words[words.iter().take(1).filter(|it| is_until(it)).count()..])?;
    let mut when = When::default();
    when.leading(&mut words)?;
    when.trailing(&mut words)?;
    let (mut prompt, mut goal) = match words.iter().position(is_until) {
        Some(at) => (words[..at].to_vec(), Some(words[at + 1..].to_vec())),
        // "until CI is green every 5m: fix it"
        None if words.first().is_some_and(|piece| piece.is("until")) => {
            let colon = words.iter().position(|piece| piece.plain().is_some_and(|word| word.ends_with(':')));
            let prompt = words.split_off(colon.map_or(words.len(), |at| at + 1));
            (prompt, Some(words.split_off(1)))
        }
        None => (words, None),
    };
    if let Some(goal) = &mut goal {
        trim_end(goal);
        when.trailing(goal)?;
        trim_end(&mut prompt);
        when.trailing(&mut prompt)?;
        if let Some(cadence) = opening_cadence(goal).filter(|_| when.timing.is_none()) {
            let cause = format!("{} is a time, and a goal is a state to reach", quoted(&cadence));
            return Err(Diagnostic::new(
                cause,
                format!("write `/loop {cadence} PROMPT`, with `until: GOAL` after it if it has one"),
            ));
        }
    }
    let is_reminder = prompt.iter().take(3).any(|word| word.is("remind reminder"));
    when.within(&mut prompt, is_reminder)?;
    let is_bare = |three: &[Piece]| three[0].is("remind") && three[2].is("to about of");
    let has_condition = prompt.iter().any(|word| word.is("when whenever if once until"));
    if when == When::default() && goal.is_none() && !has_condition && prompt.windows(3).take(2).any(is_bare) {
        return Err(Diagnostic::new(
            "this reminder has no time that can be read",
            "say when, as in `remind me at 3pm to …`",
        ));
    }
    let prompt = Some(join(&prompt)).filter(|prompt| !prompt.is_empty());
    Ok(Sentence { when, prompt, goal: goal.as_deref().map(goal_of).transpose()?, is_reminder })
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
