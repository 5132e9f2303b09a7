//! `NAME=value` files. The dotenv crates expand `$` inside a key and quote the line in their errors; this does neither.

use std::path::Path;

use crate::model::agent::Env;
use crate::model::fault::{Fault, Result};

pub fn parse(file: &Path, text: &str) -> Result<Env> {
    let mut env = Env::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (line, next) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            rest = next;
            continue;
        }
        let (name, value, after) = assignment(rest, line).map_err(|(cause, fix)| {
            let number = text[..text.len() - rest.len()].matches('\n').count() + 1;
            Fault::bad_input(format!("{}:{number}: {cause}", file.display())).fix(fix)
        })?;
        env.insert(name.to_owned(), value);
        rest = after;
    }
    Ok(env)
}

/// Reads the assignment that starts on `line`, the first line of `text`. A quoted value may run on.
fn assignment<'a>(text: &'a str, line: &'a str) -> Result<(&'a str, String, &'a str), (&'static str, &'static str)> {
    let malformed = ("this line sets no variable", "write NAME=value, or start a comment with #");
    let (before, bare) = line.split_once('=').ok_or(malformed)?;
    let (["export", name] | [name]) = before.split_whitespace().collect::<Vec<_>>()[..] else { return Err(malformed) };
    if !is_variable_name(name) {
        return Err(malformed);
    }
    let (value, after) = match bare.trim_start().chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let inside = &text[before.len() + 1..].trim_start()[1..];
            in_quotes(inside, quote).ok_or(("this quote is never closed", "close it"))?
        }
        Some('“' | '‘') => return Err(("this value is in curly quotes", "use straight quotes (\")")),
        _ => {
            let comment = [" #", "\t#"].into_iter().filter_map(|mark| bare.find(mark)).min();
            (bare[..comment.unwrap_or(bare.len())].trim().to_owned(), &text[line.len()..])
        }
    };
    let (tail, next) = after.split_once('\n').unwrap_or((after, ""));
    if !tail.trim().is_empty() && !tail.trim_start().starts_with('#') {
        return Err(("text follows the closing quote", "put the whole value inside the quotes"));
    }
    if value.contains('\0') {
        return Err(("this value holds a NUL", "remove it"));
    }
    Ok((name, value, next))
}

fn in_quotes(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a variable's name says that it holds a credential.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "WEBHOOK", "WEBHOOK_URL"]
        .iter()
        .any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_written() {
        let text = "# keys\nA=p$ss#1\nexport B = two words # note\n\n  C='x\\n$y'\nD=\"one\ntwo\\\"\" # end\nE=\nF=a=b";
        let env = parse(Path::new("e"), text).unwrap();
        assert_eq!(env.values().collect::<Vec<_>>(), ["p$ss#1", "two words", "x\\n$y", "one\ntwo\"", "", "a=b"]);
    }

    #[test]
    fn an_error_names_the_line_and_never_shows_it() {
        for text in ["A=1\nsk-hunter2", "A=1\nB=\"hunter2", "A=1\nB='x'hunter2", "A=1\nhunter2 B=x"] {
            let report = parse(Path::new("e"), text).unwrap_err().report();
            assert!(report.contains("e:2:") && !report.contains("hunter2"), "{report}");
        }
    }
}
