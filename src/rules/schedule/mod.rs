//! What is due, and what becomes of it. State and the time go in; fates and the next deadline come out.

pub mod phases;
mod planner;
pub mod tasks;
#[cfg(test)]
mod tests;
mod timetable;

pub use planner::{Busy, Fate, Situation, Start, at_start, held_by_question, next_start, plan, too_late};
pub use timetable::Timetable;
