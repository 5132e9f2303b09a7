//! Completions for the shells. Their scripts ask `loopctl complete` for what only the database knows.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command};
use clap_complete::Shell;

use super::args::LOOP_HELP;
use super::help::{command, emit};
use super::init::TEMPLATES;
use crate::daemon::report::Reports;
use crate::model::fault::Result;
use crate::system::os::places::Places;

const LATEST_RUNS: u32 = 30;

const BASH: &str = r#"
_loopctl() {
    _loopctl_fixed "$@"
    local word cur=${COMP_WORDS[COMP_CWORD]} live=()
    [[ $cur == -* ]] && return 0
    while IFS= read -r word; do
        [[ $word == "$cur"* ]] && live+=("$word")
    done < <("${COMP_WORDS[0]}" complete -- "${COMP_WORDS[@]:0:COMP_CWORD}" 2>/dev/null)
    [[ ${#live[@]} -eq 0 ]] || COMPREPLY=("${live[@]}")
}
"#;
const ZSH: &str = r#"
_loopctl_live() {
    local -a before=(${(Q)${(z)LBUFFER}})
    [[ $LBUFFER == *' ' ]] || before[-1]=()
    compadd -- ${(f)"$(loopctl complete -- $before 2>/dev/null)"}
}
"#;
const FISH: &str = "complete -c loopctl -k -a '(loopctl complete -- (commandline -opc) 2>/dev/null)'\n";

/// With what the parser takes as free text: the templates' names, and the flags of a `/loop` line.
fn for_completion() -> Command {
    let flags = LOOP_HELP.split_whitespace().filter_map(|word| word.trim_end_matches(',').strip_prefix("--"));
    let templates = PossibleValuesParser::new(TEMPLATES.map(|(name, _)| name));
    command()
        .mut_subcommand("loop", |verb| {
            verb.args(flags.map(|flag| Arg::new(flag).long(flag).action(ArgAction::SetTrue)))
        })
        .mut_subcommand("init", |verb| {
            verb.mut_args(|arg| if arg.get_id() == "template" { arg.value_parser(templates.clone()) } else { arg })
        })
}

pub fn script(shell: Shell) -> Result<()> {
    let (mut script, mut command) = (Vec::new(), for_completion());
    clap_complete::generate(shell, &mut command, "loopctl", &mut script);
    // The generator gives fish no positional argument's values.
    for verb in command.get_subcommands().filter(|_| shell == Shell::Fish) {
        let values: Vec<_> = verb.get_positionals().flat_map(Arg::get_possible_values).collect();
        let words = values.iter().map(|value| value.get_name()).collect::<Vec<_>>().join(" ");
        if !words.is_empty() {
            script.extend(
                format!("complete -c loopctl -n '__fish_seen_subcommand_from {verb}' -f -a '{words}'\n").bytes(),
            );
        }
    }
    emit(with_live_words(shell, &String::from_utf8_lossy(&script)).as_bytes())
}

fn with_live_words(shell: Shell, script: &str) -> String {
    match shell {
        Shell::Bash => script.replacen("_loopctl() {", "_loopctl_fixed() {", 1) + BASH,
        Shell::Fish => script.to_owned() + FISH,
        Shell::Zsh => {
            let is_live = |line: &str| {
                let name = line.trim_start_matches(['\'', ':']).split([':', ' ']).next().unwrap_or_default();
                line.starts_with("':") && matches!(name, "run" | "name" | "target")
            };
            let line = |it: &str| if is_live(it) { it.replace(":_default'", ":_loopctl_live'") } else { it.to_owned() };
            let lines = script.lines().map(|it| line(it) + "\n").collect::<String>();
            lines.replacen("\n_loopctl() {", &format!("{ZSH}\n_loopctl() {{"), 1)
        }
        _ => script.to_owned(),
    }
}

/// Prints what may follow `words`, a line each. It reads the database itself, and is silent where it cannot.
pub fn offer(words: &[String], home: Option<PathBuf>) -> Result<()> {
    let start = words.iter().rposition(|word| word.ends_with("loopctl")).unwrap_or(0);
    // Bash splits `--home=DIR` in three.
    let mut words = words[start..].iter().filter(|word| *word != "=");
    let command = command().ignore_errors(true);
    let Ok(matches) = command.clone().try_get_matches_from(words.clone()) else { return Ok(()) };
    let Some((verb, given)) =
        matches.subcommand().and_then(|(name, given)| Some((command.find_subcommand(name)?, given)))
    else {
        return Ok(());
    };
    let last = words.next_back().filter(|word| word.starts_with('-') && !word.contains('='));
    let is_flag = |arg: &Arg, word: &str| {
        arg.get_long().is_some_and(|long| word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    let mut options = verb.get_arguments().chain(command.get_arguments()).filter(|arg| arg.get_action().takes_values());
    let wants_value = last.is_some_and(|word| options.any(|arg| is_flag(arg, word)));
    let next = verb.get_positionals().find(|arg| !given.contains_id(arg.get_id().as_str())).filter(|_| !wants_value);
    let takes_runs = match next.map(|arg| arg.get_id().as_str()) {
        Some("run" | "target") => verb.get_name() != "retry",
        Some("name") => false,
        _ => return Ok(()),
    };
    let known = |places| -> Result<String> {
        let reports = Reports::alone(std::sync::Arc::new(places));
        let runs = if takes_runs { reports.runs(None, LATEST_RUNS)? } else { Vec::new() };
        let names = reports.names()?.into_iter().map(|name| format!("{name}\n"));
        Ok(names.chain(runs.iter().map(|run| format!("{}\n", run.id))).collect())
    };
    let home = matches.get_one::<PathBuf>("home").cloned().or(home);
    emit(Places::find(home).and_then(known).unwrap_or_default().as_bytes())
}
