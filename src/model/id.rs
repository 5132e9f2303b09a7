//! Names and numbers that identify things.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::text::quoted;

/// Safe as a file name and in a URL path, and never mistaken for a run id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RoutineName(Arc<str>);

impl RoutineName {
    const MAX_BYTES: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name for a file that states none: its stem, with dashes for what a name cannot hold.
    pub fn from_stem(stem: &str) -> Result<Self, Diagnostic> {
        let words: Vec<_> = stem.split(|c| !Self::allows(c)).filter(|word| !word.is_empty()).collect();
        let joined = words.join("-");
        let name = joined.trim_start_matches(['.', '-', '_']);
        let name = &name[..name.floor_char_boundary(Self::MAX_BYTES - 10)];
        name.parse().or_else(|_| format!("routine-{name}").trim_end_matches('-').parse())
    }

    fn allows(c: char) -> bool {
        c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
    }
}

impl FromStr for RoutineName {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let valid = text.starts_with(char::is_alphanumeric)
            && text.len() <= Self::MAX_BYTES
            && text.chars().all(Self::allows)
            && !text.bytes().all(|b| b.is_ascii_digit());
        valid.then(|| Self(text.into())).ok_or_else(|| {
            Diagnostic::new(
                format!("{} cannot be a routine's name", quoted(text)),
                "use up to 100 letters, digits, `-`, `_` and `.`, starting with a letter or digit, and not digits alone",
            )
        })
    }
}

impl TryFrom<String> for RoutineName {
    type Error = Diagnostic;

    fn try_from(text: String) -> Result<Self, Diagnostic> {
        text.parse()
    }
}

impl fmt::Display for RoutineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct RunId(pub i64);

impl FromStr for RunId {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let id = text.parse().map(Self);
        id.map_err(|_| {
            Diagnostic::new(format!("{} is not a run id", quoted(text)), "take a number from `loopctl runs`")
        })
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Counts a routine's accepted snapshots, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revision(pub u32);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An argument that may name a routine or one run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Routine(RoutineName),
    Run(RunId),
}

impl FromStr for Target {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        text.parse().map(Self::Run).or_else(|_| text.parse().map(Self::Routine))
    }
}
