//! The outside: all SQL, all git, all Linux, the user's files, and GitHub. It knows nothing of runs at work.

pub mod git;
pub mod github;
pub mod leaks;
pub mod load;
pub mod os;
pub mod project;
pub mod store;
