//! Having the kernel confine a process tree's writes.

use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

/// The first that also stops a file from being truncated: Linux 6.2.
const LEAST: ABI = ABI::V3;
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    let writes = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(LEAST))?;
    // From Linux 6.12 it cannot signal its keeper or the daemon either.
    writes.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)?.create()
}

pub fn is_available() -> bool {
    ruleset().is_ok()
}

/// For good, and for this thread and the processes that it starts. A path that is not there is left out.
pub fn confine_thread(writable: &[PathBuf]) -> io::Result<()> {
    let paths = writable.iter().cloned().chain(DEVICES.map(PathBuf::from));
    let status = ruleset()
        .and_then(|rules| rules.add_rules(path_beneath_rules(paths, AccessFs::from_write(LEAST)))?.restrict_self());
    match status {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        Ok(_) => Err(io::Error::other("the kernel does not enforce the sandbox")),
        Err(error) => Err(io::Error::other(format!("the kernel cannot enforce the sandbox: {error}"))),
    }
}
