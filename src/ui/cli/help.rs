//! The examples in `--help`, and what is generated from the command line: completions, man pages and schemas.

use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::{Command, CommandFactory};

use super::args::{Args, Document};
use crate::model::fault::{Fault, Result};
use crate::rules::schema;
use crate::ui::api;
use crate::ui::loopd;

/// Each goes to the command that it begins with.
const EXAMPLES: &str = "\
add fix.toml
add HEARTBEAT.md --name morning
add fix.toml --into 12
add routines
tell 12 use Postgres
tell fix --now leave the schema alone
undo 12
undo 12 --to 2
attach 12
attach 12 --print
digest
digest --since 22:00
loop 10m check the deploy
loop 'every 10m fix lint until: `make lint`'
loop /goal the docs cover every flag --budget 1M
check fix.toml
check routines
import openclaw
import claude ~/code/app --to routines
install-skill
next fix -n 10
run fix.toml
status
status fix --watch
ui
start fix --wait
restart fix
stop 12
stop --all
continue 12 --passes 5 --budget 500k
reply 12 use Postgres
approve 12
reject 12 the error case has no test
diff 12 --stat
diff 12 --pass 3
merge 12
pr 12
gc
init ralph night.toml
init fix-tests --test ./run-tests.sh
pause fix
pause 12
pause --all
resume 12
resume --all
rm fix
reload
runs fix -n 50
runs --since 8h --outcome failed --grep timeout
events deploy
retry 7
show 12 --json
show fix
logs -f fix
logs 12 --prompt --pass 2
usage --by day --since 2027-01-04
inbox --all
inbox read 3 4
notify-test team
doctor
install-service
token > loopd.token
schema routine > routine.schema.json
completions bash > loopctl.bash
completions fish | source
complete -- loopctl show
man ~/.local/share/man/man1";

fn with_examples(command: Command, above: &str) -> Command {
    let path = format!("{above}{} ", command.get_name());
    let lines = EXAMPLES.lines().map(|line| format!("loopctl {line}"));
    let own = |line: &String| match above {
        "" => ["loopctl add fix.toml", "loopctl status", "loopctl ui"].contains(&&**line),
        _ => format!("{line} ").starts_with(&path),
    };
    let examples: String = lines.filter(own).map(|line| format!("\n  {line}")).collect();
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command.after_help(format!("{before}Examples:{examples}")).mut_subcommands(|verb| with_examples(verb, &path))
}

pub fn command() -> Command {
    with_examples(Args::command(), "").help_template(super::groups::template())
}

/// This output is saved as a file, so a write that fails must not pass for a whole one.
pub fn emit(bytes: &[u8]) -> Result<()> {
    let failure = std::io::stdout().write_all(bytes).err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
    failure.map_or(Ok(()), |error| Err(Fault::failed(format!("cannot write the output: {error}"))))
}

fn write_pages(command: &Command, dir: &Path) -> std::io::Result<()> {
    let (man, mut page) = (clap_mangen::Man::new(command.clone()), Vec::new());
    man.render(&mut page)?;
    // What follows the options is laid out in columns, which filling would undo.
    let page = String::from_utf8_lossy(&page).replace(".SH EXTRA\n", ".SH NOTES\n.nf\n");
    std::fs::write(dir.join(man.get_filename()), page)?;
    command.get_subcommands().filter(|verb| !verb.is_hide_set()).try_for_each(|verb| write_pages(verb, dir))
}

pub fn man(dir: &Path) -> Result<()> {
    let write = |command: Command| {
        let mut command = command.disable_help_subcommand(true);
        command.build();
        std::fs::create_dir_all(dir).and_then(|()| write_pages(&command, dir))
    };
    [command(), loopd::Args::command()]
        .into_iter()
        .try_for_each(write)
        .map_err(|error| Fault::io("write in", dir, &error))
}

pub fn schema(which: Document) -> Result<()> {
    let mut document = match which {
        Document::Routine => schema::routine(),
        Document::Config => schema::config(),
        Document::Openapi => api::openapi(),
    };
    document.sort_all_objects();
    emit(format!("{document:#}\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group_as_an_example_that_parses() {
        let examples =
            super::super::groups::GROUPS.iter().flat_map(|(_, rows)| rows.iter().map(|(example, _)| *example));
        let examples: Vec<_> = examples.filter(|it| !it.starts_with("help ")).collect();
        let mut listed: Vec<_> = examples.iter().filter_map(|it| it.split(' ').next()).collect();
        let all = command();
        let mut names: Vec<_> = all.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name).collect();
        listed.sort_unstable();
        names.sort_unstable();
        assert_eq!(listed, names);
        for example in examples {
            command().try_get_matches_from(["loopctl"].into_iter().chain(example.split(' '))).unwrap();
        }
    }

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let mut commands = vec![command()];
        while let Some(command) = commands.pop() {
            assert!(command.get_after_help().unwrap().to_string().contains("Examples:\n  loopctl "), "{command}");
            commands.extend(command.get_subcommands().cloned());
        }
        for line in EXAMPLES.lines() {
            let words = ["loopctl"].into_iter().chain(line.split(' ').take_while(|word| !matches!(*word, ">" | "|")));
            command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
