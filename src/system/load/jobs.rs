//! Finding and reading the files in which other tools keep their jobs.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::files::{env_file, prose, unreadable};
use crate::model::fault::{Fault, Result};
use crate::model::text::quoted;
use crate::rules::import::{Setting, Tool, zone_in_config};
use crate::rules::routine::encoding;
use crate::rules::routine::env_file::looks_secret;
use crate::system::os;
use crate::system::os::places::user_home;

const MAX_BYTES: u64 = 16 << 20;

/// Where its jobs are from a folder, which may be the one that holds them, the tool's home, or the user's.
fn places(tool: Tool) -> [&'static str; 2] {
    match tool {
        Tool::OpenClaw => [".openclaw/state/openclaw.sqlite", ".openclaw/cron/jobs.json"],
        Tool::Hermes => [".hermes/cron/jobs.json", ".hermes/profiles/*/cron/jobs.json"],
        Tool::Codex => [".codex/automations/*/automation.toml", "automation.toml"],
        Tool::Claude => [".claude/scheduled_tasks.json", "scheduled_tasks.json"],
    }
}

fn usual_folder(tool: Tool) -> PathBuf {
    let (variable, folder) = match tool {
        Tool::OpenClaw => ("OPENCLAW_STATE_DIR", ".openclaw"),
        Tool::Hermes => ("HERMES_HOME", ".hermes"),
        Tool::Codex => ("CODEX_HOME", ".codex"),
        Tool::Claude => return ".".into(),
    };
    let named = std::env::var_os(variable).filter(|it| !it.is_empty());
    named.map_or_else(|| user_home().unwrap_or_default().join(folder), PathBuf::from)
}

/// At least one file, with OpenClaw's database before its `jobs.json`.
pub fn find(tool: Tool, path: Option<&Path>) -> Result<Vec<PathBuf>> {
    let given = path.map_or_else(|| usual_folder(tool), Path::to_owned);
    let [place, _] = places(tool);
    let fix = format!("name the file, such as {place}, or a folder on the way to it");
    let path = match given.canonicalize() {
        Ok(path) if path.is_dir() => path,
        // A link to a file belongs to the folder that holds the link.
        Ok(path) => {
            let folder = std::path::absolute(&given).ok().and_then(|it| it.parent()?.canonicalize().ok());
            return Ok(vec![folder.zip(given.file_name()).map_or(path, |(folder, name)| folder.join(name))]);
        }
        Err(error) => return Err(unreadable(&given, &error).fix(fix)),
    };
    let mut files = Vec::new();
    for place in places(tool) {
        let parts: Vec<_> = place.split('/').collect();
        // A profile's own folder is a home, and is found by the first place.
        let starts = if place.contains("profiles") { 3 } else { parts.len() };
        let found = (0..starts).map(|from| matching(&path, &parts[from..])).find(|it| !it.is_empty());
        let new: Vec<_> = found.into_iter().flatten().filter(|file| !files.contains(file)).collect();
        files.extend(new);
    }
    if files.is_empty() {
        return Err(Fault::bad_input(format!("{} has no jobs in {}", tool.title(), path.display())).fix(fix));
    }
    Ok(files)
}

fn matching(from: &Path, parts: &[&str]) -> Vec<PathBuf> {
    match parts {
        [] => from.is_file().then(|| from.to_owned()).into_iter().collect(),
        ["*", rest @ ..] => {
            let mut folders: Vec<_> = fs::read_dir(from).into_iter().flatten().flatten().collect();
            folders.retain(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
            folders.sort_by_key(fs::DirEntry::file_name);
            folders.iter().flat_map(|folder| matching(&folder.path(), rest)).collect()
        }
        [name, rest @ ..] => matching(&from.join(name), rest),
    }
}

pub fn is_database(file: &Path) -> bool {
    let mut start = [0; 16];
    os::files::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok() && &start == b"SQLite format 3\0"
}

pub fn text(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = os::files::open(file).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(file, &error))? as u64 > MAX_BYTES {
        return Err(Fault::bad_input(format!("{} is over the limit of 16 MiB", file.display())).fix("split it"));
    }
    encoding::exact(file, &bytes)
}

/// What the files around `file` say of its jobs.
pub fn setting(tool: Tool, file: &Path, now: Timestamp) -> Result<Setting> {
    let is_in = |path: &Path, name: &str| path.parent().and_then(Path::file_name).is_some_and(|it| it == name);
    let is_in_place = ["cron", "state", ".claude"].iter().any(|name| is_in(file, name));
    let home = file.ancestors().nth(2).filter(|_| is_in_place);
    let mut env = home.and_then(|home| env_file(&home.join(".env")).ok()).unwrap_or_default();
    env.extend(std::env::vars_os().filter_map(|(name, it)| Some((name.into_string().ok()?, it.into_string().ok()?))));
    let config = home.filter(|_| tool == Tool::Hermes).and_then(|home| prose(&home.join("config.yaml")).ok());
    let named = env.get("HERMES_TIMEZONE").map(|it| it.trim()).filter(|it| tool == Tool::Hermes && !it.is_empty());
    let zone = match named.or(config.as_deref().and_then(zone_in_config)) {
        Some(name) => TimeZone::get(name).map_err(|_| {
            Fault::bad_input(format!("{}: its profile's zone, {}, is unknown", file.display(), quoted(name)))
                .fix("write an IANA name as `timezone` in its config.yaml, or in HERMES_TIMEZONE")
        })?,
        None => TimeZone::system(),
    };
    Ok(Setting {
        workspace: match tool {
            Tool::OpenClaw => home.map(|home| home.join("workspace")).filter(|it| it.is_dir()),
            Tool::Claude => home.map(Path::to_owned),
            Tool::Hermes | Tool::Codex => None,
        },
        profile: home.filter(|home| is_in(home, "profiles")).and_then(|it| Some(it.file_name()?.to_str()?.to_owned())),
        home: home.map(Path::to_owned),
        // A short value may be an ordinary word.
        secrets: env.into_iter().filter(|(name, it)| looks_secret(name) && it.len() >= 8).map(|(_, it)| it).collect(),
        zone,
        now,
    })
}
