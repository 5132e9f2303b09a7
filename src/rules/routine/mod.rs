//! Text in, a valid definition or a diagnostic out: routines, `/loop` lines, `config.toml` and env files.

mod agent;
pub mod block;
mod budget;
pub mod cadence;
mod check;
pub mod config;
pub mod definition;
mod each;
pub mod encoding;
pub mod env_file;
pub mod line;
mod looping;
mod notify;
mod on;
mod paths;
mod pool;
mod pr;
mod sandbox;
mod schedule;
mod table;
#[cfg(test)]
pub mod tests;

pub use definition::{Parsed, parse};
pub use table::Spans;
