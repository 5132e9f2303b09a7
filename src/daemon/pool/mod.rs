//! Steps on other machines. Temporal queues and routes them, notices a lost worker, and carries a cancellation.

mod host;
mod line;
mod link;
mod seats;
mod visit;
mod wire;
pub mod worker;

pub use self::line::{Call, Line, News};
pub use self::link::{Link, Miss};
pub use self::wire::{Pulse, RemoteStepId, Reply, Request, Visitor, Yield};
