//! A rough reading of a shell command: enough to see which programs and files it names, and never used to run it.

use crate::model::text::listed;

/// Words that only say how the next one is run.
const WRAPPERS: &str = "! if then else elif do while until { env exec time timeout nice nohup command xvfb-run \
                        uv poetry pipenv pdm hatch bundle run npx pnpx bunx";
const INTERPRETERS: &str = "sh bash dash zsh . source python node deno bun tsx ts-node ruby perl php lua Rscript bats";
const COMPARERS: &str = "grep egrep diff cmp test [ jq";

#[derive(Debug, PartialEq, Eq)]
pub struct Command<'a> {
    pub words: Vec<&'a str>,
    /// Something else judges what it prints, so it is what is tested, and not the test.
    pub is_examined: bool,
}

pub fn commands(text: &str) -> Vec<Command<'_>> {
    let mut all: Vec<Command<'_>> = Vec::new();
    let (mut opener, mut is_captured) = ("", false);
    let lines = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#'));
    for piece in lines.flat_map(|line| line.split_inclusive([';', '&', '|', '(', ')', '`', '\n'])) {
        let body = piece.trim_end_matches([';', '&', '|', '(', ')', '`', '\n']);
        let words = body.split_whitespace().map(|word| word.trim_matches(['"', '\'', '@']));
        let command = Command { words: words.filter(|word| !word.is_empty()).collect(), is_examined: is_captured };
        let compares = command.program().is_some_and(|program| listed(COMPARERS, program));
        if let Some(feeder) = all.last_mut().filter(|_| compares && opener.ends_with('|') && opener != "|") {
            feeder.is_examined = true;
        }
        all.extend((!command.words.is_empty()).then_some(command));
        is_captured = piece.ends_with("$(") || piece.ends_with("<(") || (piece.ends_with('`') && !is_captured);
        opener = piece;
    }
    all
}

impl<'a> Command<'a> {
    /// From its program on.
    pub fn proper(&self) -> &[&'a str] {
        let leads = |word: &&str| {
            listed(WRAPPERS, word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        &self.words[self.words.iter().position(|word| !leads(word)).unwrap_or(self.words.len())..]
    }

    /// Without its folder or its version.
    pub fn program(&self) -> Option<&'a str> {
        let name = self.proper().first()?.rsplit('/').next()?;
        Some(if name.starts_with("python") { "python" } else { name })
    }

    /// The file that it runs, if it names one.
    pub fn script(&self) -> Option<&'a str> {
        let (first, rest) = self.proper().split_first()?;
        if !listed(INTERPRETERS, self.program()?) {
            return first.contains('/').then_some(first);
        }
        let script = rest.iter().find(|word| !word.starts_with('-') && **word != "run")?;
        (!rest.contains(&"-m")).then_some(script)
    }
}
