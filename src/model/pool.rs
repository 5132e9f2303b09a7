//! Runs on other machines: their pool, their worker, and the server between.

use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::period::Period;
use super::text::quoted;

/// The name of a task queue, and of a systemd unit's instance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolName(String);

impl FromStr for PoolName {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
        let is_valid = is_plain && text.len() <= 100 && text.starts_with(char::is_alphanumeric);
        is_valid.then(|| Self(text.to_owned())).ok_or_else(|| {
            let fix = "use up to 100 ASCII letters, digits, `-`, `_` and `.`, starting with a letter or digit";
            Diagnostic::new(format!("{} cannot be a pool's name", quoted(text)), fix)
        })
    }
}

/// One for each worker's home, which it keeps across restarts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerName(pub String);

impl std::fmt::Display for PoolName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::fmt::Display for WorkerName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A routine's `pool` and `repo`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pool {
    pub name: PoolName,
    pub repo: Option<String>,
}

/// The worker that holds a run's folder, and what the routine's paths mean there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posting {
    pub pool: PoolName,
    pub worker: WorkerName,
    pub user_home: Option<PathBuf>,
    /// Its clone of `repo`.
    pub clone: Option<PathBuf>,
}

/// `[temporal]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Temporal {
    /// A host and a port.
    pub address: String,
    pub namespace: String,
    pub tls: Option<Tls>,
    pub api_key_env: Option<String>,
    /// How long a worker may be silent.
    pub lost_after: Period,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    /// This machine's certificate, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
}

impl Diagnostic {
    pub fn without_temporal(what: &str) -> Self {
        Self::new(
            format!("{what} needs Temporal, and this loopd was built without it"),
            "build it with `cargo install --locked --features temporal --path .`",
        )
    }

    pub fn no_temporal_server() -> Self {
        Self::new("config.toml names no Temporal server", "add [temporal] to it, with address = \"HOST:7233\"")
    }
}

/// Base64 in JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Bytes(pub Vec<u8>);

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes.0)
    }
}

impl TryFrom<String> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).map(Self)
    }
}
