//! Text on its way from and to a place that strangers read and write.

pub mod description;
pub mod issue;
pub mod refusal;
#[cfg(test)]
mod tests;
pub mod visible;
