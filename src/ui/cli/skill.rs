//! `loopctl install-skill`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Cli;
use super::style::{complain, plain};
use crate::model::agent::AgentKind;
use crate::model::fault::{Fault, Result};
use crate::system::os;
use crate::system::os::places::user_home;
use crate::work::agent::{self, route::Variables};

const SKILL: &str = include_str!("../../../skills/loopd/SKILL.md");
const SEAL: &str = "\n<!-- `loopctl install-skill` updates this file until you edit it. sha256:";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Installed,
    Updated,
    Unchanged,
    /// Its owner has edited it.
    Kept,
    Failed,
}

#[derive(Serialize)]
struct Placed {
    agent: String,
    file: PathBuf,
    action: Action,
}

impl Cli {
    pub(super) fn install_skill(&self, print: bool) -> Result<ExitCode> {
        let skill = sealed(SKILL);
        if print {
            self.print(&json!({ "text": skill }), |_| skill.trim_end().to_owned());
            return Ok(ExitCode::SUCCESS);
        }
        self.refuse_inside_run()?;
        let place = |(kind, file): (AgentKind, PathBuf)| {
            let action = put(&file, &skill).inspect_err(|error| complain(&Fault::io("write", &file, error)));
            Placed { agent: kind.to_string(), action: action.unwrap_or(Action::Failed), file }
        };
        let placed: Vec<_> = places()?.into_iter().map(place).collect();
        self.print(&placed, |placed| told(placed));
        Ok(if placed.iter().any(|it| it.action == Action::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// An agent counts as installed if it has its folder, as an editor's extension puts no program on PATH.
fn places() -> Result<Vec<(AgentKind, PathBuf)>> {
    let home = user_home().ok_or_else(|| Fault::bad_input("HOME is not set").fix("set it to your home folder"))?;
    let variable =
        |name: &str| if name == "HOME" { home.to_str().map(str::to_owned) } else { std::env::var(name).ok() };
    let place = |kind: AgentKind| {
        let skills = agent::of(kind).skills(Variables(&variable))?;
        let is_installed = which::which(kind.to_string()).is_ok() || skills.parent().is_some_and(Path::is_dir);
        is_installed.then(|| (kind, skills.join("loopd/SKILL.md")))
    };
    let places: Vec<_> = AgentKind::PROGRAMS.into_iter().filter_map(place).collect();
    if places.is_empty() {
        let names = AgentKind::PROGRAMS.map(|kind| kind.to_string()).join(", ");
        return Err(Fault::failed(format!("no agent is installed: none of {names} is on PATH or has its folder"))
            .fix("install one, or save what `loopctl install-skill --print` gives as loopd/SKILL.md among your agent's skills"));
    }
    Ok(places)
}

/// With its own digest as its last line, so that any release can tell an edited copy from an older one.
fn sealed(text: &str) -> String {
    format!("{text}{SEAL}{} -->\n", hex::encode(Sha256::digest(text)))
}

fn is_unedited(copy: &[u8]) -> bool {
    let copy = String::from_utf8_lossy(copy).replace("\r\n", "\n");
    copy.rsplit_once(SEAL).is_some_and(|(text, _)| sealed(text).trim_end() == copy.trim_end())
}

fn put(file: &Path, skill: &str) -> io::Result<Action> {
    let action = match os::files::read(file) {
        Ok(copy) if copy == skill.as_bytes() => return Ok(Action::Unchanged),
        // A full disk leaves this.
        Ok(copy) if copy.is_empty() => Action::Installed,
        Ok(copy) if is_unedited(&copy) => Action::Updated,
        Ok(_) => return Ok(Action::Kept),
        Err(error) if error.kind() == ErrorKind::NotFound => Action::Installed,
        Err(error) => return Err(error),
    };
    file.parent().map(fs::create_dir_all).transpose()?;
    fs::write(file, skill).map(|()| action)
}

fn told(placed: &[Placed]) -> String {
    let line = |Placed { agent, file, action }: &Placed| {
        let file = file.display();
        plain(match action {
            Action::Installed => format!("{agent}: wrote {file}"),
            Action::Updated => format!("{agent}: updated {file}"),
            Action::Unchanged => format!("{agent}: {file} is up to date"),
            Action::Kept => format!("{agent}: kept {file}, which has been edited; delete it to get this release's"),
            Action::Failed => format!("{agent}: {file} could not be written"),
        })
    };
    let is_new = placed.iter().any(|it| it.action == Action::Installed);
    let hint = "\nStart a new conversation with your agent, and say: keep at this overnight until the tests pass";
    placed.iter().map(line).chain(is_new.then(|| hint.to_owned())).collect::<Vec<_>>().join("\n")
}
