//! An agent as its owner has set it up, in its own files and variables.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::route::Variables;
use crate::model::agent::Payment;

/// Claude Code keeps the history of every project in the file that lists its servers.
const MAX_SETTINGS: usize = 32 << 20;

#[derive(Clone)]
pub struct Key {
    /// The variable, or its name in the file.
    pub name: String,
    pub file: Option<PathBuf>,
    pub value: String,
}

impl Key {
    /// The first of these variables that is set.
    pub fn in_variables(names: &[&str], variables: Variables<'_>) -> Option<Self> {
        names.iter().find_map(|name| Some(Self { name: (*name).to_owned(), file: None, value: variables.get(name)? }))
    }

    pub fn in_file(name: &str, file: &Path, value: Option<&str>) -> Option<Self> {
        let value = value.map(str::trim).filter(|value| !value.is_empty())?.to_owned();
        Some(Self { name: name.to_owned(), file: Some(file.to_owned()), value })
    }

    /// Where it is, in words.
    pub fn place(&self) -> String {
        self.file.as_ref().map_or(self.name.clone(), |file| format!("{} of {}", self.name, file.display()))
    }
}

/// Where an agent would send its calls if loopd left it alone.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Address {
    #[default]
    Vendor,
    Custom(String),
    /// The switch that sends it to a cloud's own API.
    Cloud(&'static str),
    /// Its settings hold more than an address, which the proxy could not stand in for.
    Unknown,
}

#[derive(Clone, Default)]
pub struct Own {
    pub address: Address,
    pub key: Option<Key>,
    /// What it pays with when loopd has no key for it.
    pub login: Option<Payment>,
}

/// Null for a file that cannot be read, as the agent then does without it too.
pub fn json(file: &Path) -> Value {
    let text = crate::system::load::prose_up_to(file, MAX_SETTINGS).unwrap_or_default();
    // No agent takes more than comments and trailing commas.
    let options = jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    jsonc_parser::parse_to_serde_value(&text, &options).unwrap_or_default()
}

pub fn is_on(switch: Option<String>) -> bool {
    switch.is_some_and(|value| !matches!(&*value.to_lowercase(), "" | "0" | "false"))
}

pub fn keys_of(object: &Value) -> impl Iterator<Item = String> {
    object.as_object().into_iter().flatten().map(|(key, _)| key.clone())
}

/// The same for every spelling of one folder.
pub fn real_path(folder: &Path) -> String {
    folder.canonicalize().as_deref().unwrap_or(folder).display().to_string()
}
