//! Reading the user's files.

mod files;
pub mod glob;
pub mod jobs;
mod surroundings;

pub use files::{as_diagnostic, bytes, checklist, config, env_file, prose, prose_up_to, routine_files, snapshot};
pub use surroundings::{Surroundings, read_env};
