//! A run's life: its states, the one rule that lets it work, and the queue in which it waits its turn.

mod admission;
mod lineup;
mod open_run;
mod queue;
mod state;

pub use self::admission::{Facts, Verdict, admit};
pub use self::lineup::{Caller, CallerFacts, Lineup, Obstacle, Pick, pick};
pub use self::open_run::OpenRun;
pub use self::queue::{Lane, Queue, Ticket};
pub use self::state::{Effect, Event, State, Turn, Wait, next};
