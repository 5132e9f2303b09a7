//! Reading a check: which files are its own, and how many tests it ran.

mod counts;
mod own;
mod parts;
pub mod shell;

pub use self::counts::Counter;
pub use self::own::{Own, OwnFiles};
pub use self::parts::Part;
