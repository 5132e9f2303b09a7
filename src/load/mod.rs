//! Reading the user's files, and testing what they name against this machine.

mod agents;
mod files;
pub mod glob;
pub mod project;
mod vet;

pub use agents::{Pricing, Surroundings, choose, missing_program, pricing, profile};
pub use files::{checklist, config, env_file, prose, prose_up_to, routine_files, snapshot};
pub use vet::{Source, vet};
