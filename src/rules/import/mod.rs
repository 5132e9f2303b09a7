//! Other tools' jobs as routines: their text and the time in; a routine's text, and what did not carry over, out.

mod claude;
mod codex;
mod draft;
mod fields;
mod hermes;
mod job;
mod openclaw;
mod recurrence;
mod secrets;
mod times;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;

pub use self::draft::Draft;
use self::fields::Fields;
pub use self::hermes::zone_in_config;
pub use self::job::Job;
use self::secrets::Scrubber;
pub use self::times::Comparison;
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::text::{one_line, quoted};

pub const MAX_JOBS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Tool {
    OpenClaw,
    Hermes,
    Codex,
    Claude,
}

impl Tool {
    pub fn title(self) -> &'static str {
        match self {
            Self::OpenClaw => "OpenClaw",
            Self::Hermes => "Hermes",
            Self::Codex => "Codex",
            Self::Claude => "Claude Code",
        }
    }
}

/// What a job leaves to the place where it is kept.
pub struct Setting {
    /// The tool's home, a Hermes profile's, or Claude Code's project, if the file is in its place there.
    pub home: Option<PathBuf>,
    /// Where a job that names no folder works.
    pub workspace: Option<PathBuf>,
    pub profile: Option<String>,
    pub zone: TimeZone,
    /// The credentials that the tool and this process have.
    pub secrets: Vec<String>,
    pub now: Timestamp,
}

/// A job as its tool stores it, if that much could be read.
pub type Record = Result<Value, Diagnostic>;

/// A job that cannot become a routine.
pub struct Broken {
    pub label: String,
    pub why: Diagnostic,
}

/// The jobs in one of the tool's text files. No error shows a line, as it may hold a secret.
pub fn records(tool: Tool, file: &Path, text: &str) -> Result<Vec<Record>> {
    let foreign = |what: String| {
        Fault::bad_input(format!("{}{what}", file.display()))
            .fix(format!("mend it, or name the file in which {} keeps its jobs", tool.title()))
    };
    let key = match tool {
        Tool::OpenClaw | Tool::Hermes => "jobs",
        Tool::Claude => "tasks",
        Tool::Codex => {
            let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
                let line = Diagnostic::new("", "").at(error.span()).line_in(text);
                foreign(format!(":{line}: this is not TOML: {}", one_line(error.message(), 80)))
            })?;
            return Ok(vec![serde_json::to_value(table).map_err(|it| Diagnostic::new(it.to_string(), "mend it"))]);
        }
    };
    let document: Value = jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| foreign(format!(":{}: this is not JSON: {}", error.line_display(), error.kind())))?;
    let list = match document {
        Value::Object(mut top) => top.remove(key).unwrap_or_default(),
        other => other,
    };
    match list {
        Value::Array(jobs) => Ok(jobs.into_iter().map(Ok).collect()),
        _ => Err(foreign(format!(" has no list of `{key}`"))),
    }
}

/// One job for each routine that the record makes. Its secrets go first, so that nothing later can show one.
pub fn jobs(tool: Tool, record: Record, number: usize, setting: &Setting) -> Result<Vec<Job>, Broken> {
    let unnamed = |why| Broken { label: format!("job {number}"), why };
    let record = record.map_err(unnamed)?;
    let record = Scrubber::new(&record, &setting.secrets).map_err(unnamed)?.value(record);
    let name = ["name", "id"].into_iter().find_map(|key| record[key].as_str()).map(quoted);
    let read = || {
        let fields = Fields::of(record)?;
        match tool {
            Tool::OpenClaw => openclaw::job(fields, setting).map(|job| vec![job]),
            Tool::Hermes => hermes::job(fields, setting).map(|job| vec![job]),
            Tool::Codex => codex::jobs(fields, setting),
            Tool::Claude => claude::job(fields, setting).map(|job| vec![job]),
        }
    };
    read().map_err(|why| match name {
        Some(name) => Broken { label: format!("job {number}, {name}"), why },
        None => unnamed(why),
    })
}
