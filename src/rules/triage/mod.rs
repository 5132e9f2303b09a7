//! The rules for events: which are news, when they start a run, and what becomes of them afterwards.

pub mod chain;
pub mod checks;
pub mod decisions;
pub mod fate;
pub mod files;
pub mod github;
pub mod pacing;
pub mod pull;
#[cfg(test)]
mod tests;
