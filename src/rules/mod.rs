//! Text or state in, a decision out. Nothing here reads a clock, a file or the network, or is async.

pub mod address;
pub mod alert;
pub mod budget;
pub mod chat;
pub mod checklist;
pub mod complaint;
pub mod forge;
pub mod harmless;
pub mod import;
pub mod lifecycle;
pub mod mask;
pub mod policy;
pub mod proof;
pub mod quota;
pub mod routine;
pub mod schedule;
pub mod schema;
pub mod todo;
pub mod triage;
