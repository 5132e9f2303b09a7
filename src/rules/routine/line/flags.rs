//! The flags of a `/loop` line, wherever they stand in it.

use std::collections::BTreeMap;

use super::pieces::{Kind, Piece, cut};
use crate::model::fault::Diagnostic;
use crate::model::text::{nearest, quoted};

const WITH_VALUE: [&str; 10] = [
    "--max-iterations",
    "--completion-promise",
    "--until-shell",
    "--name",
    "--agent",
    "--model",
    "--dir",
    "--budget",
    "--expires",
    "--home",
];
const SWITCHES: [&str; 6] = ["--worktree", "--dry-run", "--toml", "--json", "--replace", "--help"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Flags {
    values: BTreeMap<&'static str, String>,
    /// Those that follow a slash command, and may have been meant for it.
    doubtful: Vec<&'static str>,
}

impl Flags {
    pub fn get(&self, flag: &str) -> Option<&str> {
        self.values.get(flag).map(String::as_str)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.values.contains_key(flag)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.doubtful
            .iter()
            .map(|flag| format!("{flag} is taken as loopd's; if it is the command's, put the command in quotes"))
    }
}

/// The flags, and the rest of the line.
pub fn split(args: &[String]) -> Result<(Flags, Vec<Piece>), Diagnostic> {
    let (mut flags, mut rest) = (Flags::default(), Vec::new());
    let mut pieces = pieces(args).into_iter();
    let mut has_command = false;
    while let Some(piece) = pieces.next() {
        let is_flag = piece.kind == Kind::Word
            && piece.text.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
        if !is_flag || (has_command && is_anothers(piece.text.trim_end_matches('='))) {
            has_command |= piece.is_command() && !(rest.is_empty() && is_ours(&piece));
            rest.push(piece);
            continue;
        }
        let flag = known(piece.text.trim_end_matches('='))?;
        let is_value = |value: &Piece| value.kind != Kind::Word || !value.text.starts_with("--");
        let value = match SWITCHES.contains(&flag) {
            true if piece.text.ends_with('=') => {
                return Err(Diagnostic::new(format!("{flag} takes no value"), "write it alone"));
            }
            true => String::new(),
            false => pieces
                .next()
                .filter(is_value)
                .map(|value| value.inside().to_owned())
                .filter(|value| !value.trim().is_empty())
                .ok_or_else(|| {
                    Diagnostic::new(
                        format!("{flag} has no value"),
                        format!("write {flag} VALUE, with quotes around several words"),
                    )
                })?,
        };
        flags
            .doubtful
            .extend((has_command && ["--name", "--model", "--agent", "--dir"].contains(&flag)).then_some(flag));
        if flags.values.insert(flag, value).is_some() && !SWITCHES.contains(&flag) {
            return Err(Diagnostic::new(format!("{flag} is given twice"), "keep one"));
        }
    }
    Ok((flags, rest))
}

fn is_ours(command: &Piece) -> bool {
    command.is("/loop /goal /ralph-loop /ralph-loop:ralph-loop")
}

/// After a slash command, a flag is that command's, unless it is one of the line's or a slip for a long one.
fn is_anothers(flag: &str) -> bool {
    let flag = &flag[..flag.floor_char_boundary(40)];
    WITH_VALUE.into_iter().chain(SWITCHES).all(|known| strsim::levenshtein(known, flag) > known.len() / 10)
}

fn known(flag: &str) -> Result<&'static str, Diagnostic> {
    let all = || WITH_VALUE.into_iter().chain(SWITCHES);
    all().find(|known| *known == flag).ok_or_else(|| {
        let guess = nearest(&flag[2..], all().map(|known| &known[2..]))
            .map(|near| format!("did you mean --{near}? "))
            .unwrap_or_default();
        Diagnostic::new(
            format!("unknown flag {}", quoted(flag)),
            format!("{guess}If it is part of the prompt, put the prompt in quotes"),
        )
    })
}

/// One argument is the whole line. Among several, each is as the shell made it: a flag's value is whole, and no flag
/// hides inside an argument of several words.
fn pieces(args: &[String]) -> Vec<Piece> {
    let whole = |text: &str| Piece { kind: Kind::Quoted, ..Piece::word(&format!("\"{text}\"")) };
    let is_flag =
        |arg: &str| arg.starts_with("--") && !arg.split('=').next().unwrap_or(arg).contains(char::is_whitespace);
    let is_value = |index: usize| index > 0 && WITH_VALUE.contains(&&*args[index - 1]) && !is_flag(&args[index]);
    let is_text = |index: &usize| !is_flag(&args[*index]) && !is_value(*index);
    let is_one_line = (0..args.len()).filter(is_text).count() == 1;
    let each = |(index, arg): (usize, &String)| match arg.split_once('=') {
        _ if is_value(index) => vec![whole(arg)],
        Some((flag, value)) if is_flag(arg) && !is_anothers(flag) => {
            [cut(&format!("{flag}="), Kind::Word), vec![whole(value)]].concat()
        }
        _ => cut(arg, if is_one_line || is_flag(arg) { Kind::Word } else { Kind::Kept }),
    };
    rejoin(args.iter().enumerate().flat_map(each).collect())
}

/// A command in backticks may have been cut at its spaces by the shell.
fn rejoin(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut joined: Vec<Piece> = Vec::new();
    let mut opened = None;
    for piece in pieces {
        let (is_word, text) = (piece.plain().is_some(), &piece.text);
        match opened {
            Some(start) if is_word && text.ends_with('`') => {
                let code = joined.drain(start..).chain([piece]).map(|piece| piece.text).collect::<Vec<_>>().join(" ");
                joined.push(Piece { kind: Kind::Code, ..Piece::word(&code) });
                opened = None;
                continue;
            }
            None if is_word && text.starts_with('`') => opened = Some(joined.len()),
            _ => {}
        }
        joined.push(piece);
    }
    joined
}
