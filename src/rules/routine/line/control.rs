//! Lines such as `/loop stop`, which are meant for the loops that exist and are no prompt.

use super::pieces::{Piece, join};
use crate::model::fault::Diagnostic;
use crate::model::text::{listed, quoted};

const CURES: [(&str, &str); 6] = [
    (
        "stop cancel kill end abort quit exit halt off clear reset delete remove rm del /cancel-ralph /ralph-loop:cancel-ralph",
        "`loopctl rm NAME` ends a loop, and `loopctl pause --all` stops them all",
    ),
    ("list ls status show info ps", "`loopctl status` lists the loops"),
    ("pause disable suspend", "`loopctl pause NAME` pauses a loop"),
    ("resume unpause enable continue restart start on", "`loopctl resume NAME` lets a loop go on"),
    ("log logs history", "`loopctl logs NAME` shows what a loop did"),
    ("help -h ? usage", "`loopctl loop --help` shows how a line is written"),
];
const OBJECTS: &str = "all it the this that my every everything them loop loops looping goal goals job jobs task tasks \
    active running current now please";

pub fn refuse(words: &[Piece]) -> Result<(), Diagnostic> {
    let polite = words.iter().take_while(|word| word.is("please ok okay now just")).count();
    let Some((first, rest)) = words[polite..].split_first() else { return Ok(()) };
    let named: Vec<_> = rest.iter().filter(|word| !word.is(OBJECTS)).collect();
    let is_control = match named[..] {
        [] => true,
        // A loop's name, or its id in another tool.
        [name] => {
            let is_id = name.text.contains(|c: char| c.is_ascii_digit() || c == '-');
            is_id || (first.is("stop cancel kill pause resume rm") && !rest[0].is("the my all every"))
        }
        _ => false,
    };
    let cure = CURES.iter().find(|(verbs, _)| first.is(verbs) || listed(verbs, &first.text)).filter(|_| is_control);
    cure.map_or(Ok(()), |(_, cure)| {
        let cause = format!("{} is a command to a loop, and no prompt", quoted(&join(words)));
        Err(Diagnostic::new(cause, format!("{cure}. If it is a prompt, put it in quotes inside the line")))
    })
}
