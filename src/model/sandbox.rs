//! What a routine's `sandbox` asks for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sandbox {
    /// Beside what every run may write.
    pub writable: Vec<PathBuf>,
}

impl std::fmt::Display for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it can write only its folder, its git data, its notes, a temporary folder and the agent's state")?;
        self.writable.iter().try_for_each(|path| write!(f, ", and {}", path.display()))
    }
}
