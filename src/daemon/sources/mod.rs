//! Where events come from: a file or a folder for each source. None of it knows the store.

pub mod files;
pub mod webhook;
