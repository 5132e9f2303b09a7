//! `loopctl init`

use std::fs::OpenOptions;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Cli;
use super::style::{self, BOLD, paint, plain};
use crate::model::fault::{Fault, Result};
use crate::model::pull::GITHUB;
use crate::model::text::{nearest, quoted};
use crate::rules::routine::definition::NO_HOSTS_FOR_SETUP;
use crate::system::git::publish;
use crate::system::project::{self, TO_FILL_IN, Tests};

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../routines/examples/", $name, ".toml")))),*] };
}

pub const TEMPLATES: [(&str, &str); 18] = templates![
    "fix-tests",
    "ralph",
    "spec",
    "supervisor",
    "faster",
    "backlog",
    "nightly-fix",
    "review-commits",
    "self-paced",
    "ticket-folder",
    "issues",
    "tracker",
    "babysitter",
    "health",
    "on-call",
    "deploy-hook",
    "watch-deploy",
    "any-program"
];

/// What `faster` works on.
const SMALL_PROGRAM: [(&str, &str); 3] = [
    ("primes.sh", include_str!("../../../routines/faster/primes.sh")),
    ("bench.sh", include_str!("../../../routines/faster/bench.sh")),
    ("check.sh", include_str!("../../../routines/faster/check.sh")),
];

/// What the examples have in place of the project's own.
const EXAMPLE_COMMAND: &str = "\"cargo test -q\"";
const ANY_REPOSITORY: &str = "github_issue = \"owner/repo\"";
const BARE_WORKTREE: &str = "\nworktree = true";

/// What its user says of the project's tests.
#[derive(clap::Args)]
pub struct Given {
    /// The command that runs the project's tests [default: the one that its files tell]
    #[arg(long, value_name = "CMD")]
    test: Option<String>,
    /// The command that makes a new worktree ready for them
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
}

/// The template for the project in `dir`, with what its user should hear of that.
fn fitted(template: &str, dir: &Path, given: Given, may_ask: bool) -> (String, Option<Tests>, Vec<String>) {
    let (has_goal, has_worktree) = (template.contains(EXAMPLE_COMMAND), template.contains(BARE_WORKTREE));
    if !has_goal && !has_worktree {
        return (template.to_owned(), None, Vec::new());
    }
    let mut found = project::tests_in(dir).into_iter();
    let (first, mut notes) = (found.next(), Vec::new());
    let asked = || (first.is_none() && has_goal && may_ask).then(ask).flatten();
    let tests = match given.test.filter(|test| !test.trim().is_empty()).or_else(asked) {
        Some(command) => Some(Tests::new("your command", command, first.as_ref().and_then(|it| it.setup.as_deref()))),
        None => {
            notes.extend(first.iter().map(|it| format!("Found {}.", it.found)));
            notes.extend(found.map(|it| format!("Also found {}; for that, write `{}`.", it.found, it.command)));
            first
        }
    };
    let command = tests.as_ref().map(|it| if has_worktree { &*it.in_worktree } else { &*it.command });
    let mut text = template.replace(EXAMPLE_COMMAND, &as_toml(command.unwrap_or(TO_FILL_IN)));
    notes.extend(has_goal.then(|| match command {
        Some(command) => format!("The tests run with `{command}`."),
        None => format!("No test command was found here. Which one runs the tests? Write it in place of {TO_FILL_IN}."),
    }));
    if let Some(setup) = given.setup.or(tests.as_ref().and_then(|it| it.setup.clone())).filter(|_| has_worktree) {
        let line = text.find(BARE_WORKTREE).map_or(0, |at| at + 1);
        let end = text[line..].find('\n').map_or(text.len(), |at| line + at);
        let comment = text[line..end].find('#').map(|at| format!("{}\n", &text[line + at..end])).unwrap_or_default();
        text.replace_range(line..end, &format!("{comment}worktree = {{ setup = {} }}", as_toml(&setup)));
        notes.push(format!("Each worktree is set up with `{setup}`."));
        notes.extend(text.contains("network = []").then(|| format!("But {NO_HOSTS_FOR_SETUP}.")));
    }
    let unready = tests.as_ref().filter(|it| it.needs_setup && !has_worktree).and_then(|it| it.setup.as_ref());
    notes.extend(unready.map(|setup| format!("They cannot run here yet. First run `{setup}`.")));
    (text, tests, notes)
}

fn as_toml(text: &str) -> String {
    // JSON's strings are TOML's basic ones, which stay on a line.
    json!(text).to_string()
}

fn ask() -> Option<String> {
    std::io::stdin().is_terminal().then_some(())?;
    eprint!("No test command was found here. Which one runs the tests? ");
    let answer = std::io::stdin().lines().next()?.ok()?;
    Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
}

fn create(file: &Path, text: &str) -> std::io::Result<()> {
    OpenOptions::new().write(true).create_new(true).open(file)?.write_all(text.as_bytes())
}

fn description(text: &str) -> Option<String> {
    text.parse::<toml::Table>().ok()?.get("description")?.as_str().map(str::to_owned)
}

impl Cli {
    pub(super) fn init(&self, template: Option<&str>, file: Option<PathBuf>, given: Given) -> Result<()> {
        let Some(wanted) = template.map(|name| name.trim_end_matches(".toml").to_lowercase()) else {
            let rows = TEMPLATES.map(|(name, text)| vec![paint(BOLD, name), description(text).unwrap_or_default()]);
            let list = TEMPLATES.map(|(name, text)| json!({ "name": name, "description": description(text) }));
            self.print(&list, |_| {
                style::table(&["TEMPLATE", ""], &[], rows) + "\n\n`loopctl init TEMPLATE` writes one here."
            });
            return Ok(());
        };
        let Some((name, text)) = TEMPLATES.into_iter().find(|(name, _)| *name == wanted) else {
            let near = nearest(&wanted, TEMPLATES.map(|(name, _)| name)).map(|near| format!("did you mean `{near}`?"));
            let fault = Fault::bad_input(format!("there is no template named {}", quoted(&wanted)));
            return Err(fault.fix(near.unwrap_or_else(|| "`loopctl init` lists them".to_owned())));
        };
        let file = file.unwrap_or_else(|| format!("{name}.toml").into());
        let dir = file.parent().filter(|dir| *dir != Path::new("")).unwrap_or(Path::new("."));
        let (mut text, tests, mut notes) = fitted(text, dir, given, !self.json && !file.exists());
        if let Some(origin) = text.contains(ANY_REPOSITORY).then(|| publish::origin(dir)).flatten() {
            let address = if origin.host == GITHUB {
                origin.repository
            } else {
                format!("{}/{}", origin.host, origin.repository)
            };
            text = text.replace(ANY_REPOSITORY, &format!("github_issue = {}", as_toml(&address)));
            notes.push(format!("It takes the issues of {address}."));
        }
        create(&file, &text).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Fault::bad_input(format!("{} exists already", file.display()))
                .fix(format!("name another: loopctl init {name} FILE")),
            _ => Fault::io("write", &file, &error),
        })?;
        let wrote = format!("Wrote {0}. Edit it, then run `loopctl check {0}` and `loopctl add {0}`.", file.display());
        let mut next = notes.into_iter().chain([wrote]).collect::<Vec<_>>().join("\n");
        let scripts = SMALL_PROGRAM.map(|(script, text)| (file.with_file_name(script), text));
        if name == "faster" && !scripts.iter().any(|(script, _)| script.exists()) {
            for (script, text) in &scripts {
                create(script, text).map_err(|error| Fault::io("write", script, &error))?;
            }
            next += "\nTo try it as it is, first commit primes.sh, bench.sh and check.sh, which are now beside it.";
        }
        self.print(&json!({ "file": file, "tests": tests }), |_| plain(next));
        Ok(())
    }
}
