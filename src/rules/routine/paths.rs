//! Turning the paths that a file names into absolute ones.

use std::path::{Path, PathBuf};

use super::table::Value;
use crate::model::fault::Diagnostic;

#[derive(Clone, Copy)]
pub struct Paths<'a> {
    pub base: &'a Path,
    pub user_home: Option<&'a Path>,
}

impl Paths<'_> {
    pub fn path(self, value: Value<'_>) -> Result<PathBuf, Diagnostic> {
        Ok(self.base.join(self.expand(value)?).components().collect())
    }

    /// Replaces a leading `~`, and nothing else.
    pub fn expand(self, value: Value<'_>) -> Result<String, Diagnostic> {
        let text = value.trimmed()?;
        match (text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')), self.user_home) {
            (Some(rest), Some(home)) => Ok(format!("{}{rest}", home.display())),
            (Some(_), None) => {
                Err(value.diagnostic("`~` stands for nothing, as HOME is not set", "write the whole path"))
            }
            (None, _) => Ok(text),
        }
    }

    /// A bare name is left for PATH.
    pub fn program(self, value: Value<'_>) -> Result<String, Diagnostic> {
        let text = value.trimmed()?;
        if text.contains('/') { Ok(self.path(value)?.display().to_string()) } else { Ok(text) }
    }
}
