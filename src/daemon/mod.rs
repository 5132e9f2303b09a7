//! Conducts: operations, queries, admission, the driving of runs, sources of events and channels.

pub mod channels;
pub mod command;
pub mod engine;
pub mod ops;
#[cfg(feature = "temporal")]
pub mod pool;
pub mod report;
pub mod run;
pub mod service;
pub mod sources;
pub mod validate;
