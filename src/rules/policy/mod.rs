//! What a run does next, from what it has done so far.

pub mod ack;
mod agenda;
mod blocked;
mod ending;
pub mod experiment;
mod fan;
mod limits;
mod next;
mod outcome;
mod progress;
mod promise;
pub mod prompt;
mod proof;
mod provider;
mod pull_request;
mod review;
pub mod steering;
mod stored;
pub mod tags;
#[cfg(test)]
mod tests;

pub use agenda::{Agenda, DueTask};
pub use ending::{complete, stopped};
pub use fan::Gathered;
pub use limits::{keeps_conversation, running_out, symptom, time_left};
pub use next::{Next, next};
pub use progress::{Bar, Gate, Guard, PassResult, Plan, RunProgress};
pub use provider::wait_until;
