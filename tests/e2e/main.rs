//! Behaviour, through the real binaries.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod acp;
mod agents;
mod api;
mod babysitter;
mod bad_input;
mod billing;
mod blocked;
mod brake;
mod budgets;
mod built_in;
mod channels;
mod chat;
mod chat_services;
mod checklists;
mod checkpoints;
mod checks;
mod commands;
mod crash;
mod dashboard;
mod digest;
mod doctor;
mod dollars;
mod events;
mod experiments;
mod fallback;
mod fan_out;
mod folders;
mod foresight;
#[expect(dead_code, reason = "the poller's own tests use the rest")]
#[path = "../harness/github.rs"]
mod github;
#[path = "../harness/mod.rs"]
mod harness;
mod http;
mod import;
mod init;
mod isolation;
mod issues;
mod keeper;
mod layers;
mod limits;
mod lines;
mod loops;
mod output;
mod outside;
mod own_words;
mod people;
mod pools;
mod proof;
mod proposals;
mod provider;
mod proxy;
mod quota;
mod random_git;
mod readme;
mod repository;
mod saved;
mod schedules;
mod shipped;
mod skill;
mod slots;
mod steering;
mod store;
mod torture;
mod trouble;
mod undo;
mod upgrade;
mod webhooks;
mod worktrees;
