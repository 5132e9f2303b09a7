//! Tests that need real outside programs, or root. `.ci/run` sets each group up and runs it.

mod acp;
mod agents;
mod browser;
mod claude;
mod disk;
mod first_night;
mod import;
mod issue_to_pull;
mod jail;
mod llama;
mod mock;
mod ntfy;
pub mod pools;
mod projects;
mod sandbox;
mod set_ups;
mod shells;
mod skill;
mod steering;
mod subscriptions;
mod systemd;
mod tools;
pub mod webdriver;
