//! Takes a request, and shows an answer. It decides nothing, and opens no transaction.

pub mod api;
pub mod cli;
pub mod loopd;
pub mod web;
