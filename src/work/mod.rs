//! Performs one step in a folder. It never touches the store.

pub mod agent;
pub mod builtin;
pub mod exec;
pub mod meter;
