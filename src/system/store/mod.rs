//! All the SQL. One thread of each process writes; readers open connections of their own.

mod access;
mod brake;
mod chat;
mod crash;
mod digest;
mod events;
mod history;
mod inbox;
mod items;
mod ledger;
mod logins;
mod loops;
mod open;
pub mod openclaw;
mod orders;
mod outbox;
mod proposals;
mod providers;
mod remote_steps;
mod reservations;
mod routines;
mod runs;
mod sources;
mod sql;
mod state;
mod tasks;
mod upkeep;
mod warnings;
mod writer;

pub use digest::Failures;
pub use history::{BRIEF, Replies, RunFilter};
pub use ledger::{Grouping, Payer, UsageRow};
pub use logins::LoginRow;
#[cfg(test)]
pub use open::in_memory;
pub use open::read;
pub use outbox::{Backlog, Parcel};
pub use providers::conversation_key;
pub use routines::Record;
pub use runs::{Closed, NewRun};
pub use sources::SourceRow;
pub use sql::Db;
pub use upkeep::back_up;
pub use warnings::Once;
pub use writer::{Flush, Store};
