//! Having the kernel confine a process tree's writes.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

/// The first that also stops a file from being truncated: Linux 6.2.
const LEAST: ABI = ABI::V3;
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

fn writes() -> Result<Ruleset, RulesetError> {
    let writes = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(LEAST))?;
    // From Linux 6.12 it cannot signal its keeper or the daemon either.
    writes.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal)
}

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    writes()?.create()
}

pub fn is_available() -> bool {
    ruleset().is_ok()
}

/// Whether it can keep a process from a Unix socket that has a path: Linux 7.1.
pub fn guards_sockets() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::ResolveUnix).is_ok()
}

/// For good, and for this thread and the processes that it starts. A path that is not there is left out.
pub fn confine_thread(writable: &[PathBuf]) -> io::Result<()> {
    let paths = writable.iter().cloned().chain(DEVICES.map(PathBuf::from));
    enforce(ruleset().and_then(|rules| rules.add_rules(path_beneath_rules(paths, AccessFs::from_write(LEAST)))))
}

/// The same, and where the kernel can, it connects only to Unix sockets of its own. It may also write in `scratch`.
pub fn confine_jailed(writable: &[PathBuf], scratch: Option<&Path>) -> io::Result<()> {
    let (own, write) = (writable.iter().cloned().chain(DEVICES.map(PathBuf::from)), AccessFs::from_write(LEAST));
    enforce(writes().and_then(|rules| {
        let rules = rules.handle_access(AccessFs::ResolveUnix)?.scope(Scope::AbstractUnixSocket)?.create()?;
        rules
            .add_rules(path_beneath_rules(own, write | AccessFs::ResolveUnix))?
            .add_rules(path_beneath_rules(scratch, write))
    }))
}

fn enforce(rules: Result<RulesetCreated, RulesetError>) -> io::Result<()> {
    match rules.and_then(RulesetCreated::restrict_self) {
        Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        Ok(_) => Err(io::Error::other("the kernel does not enforce the sandbox")),
        Err(error) => Err(io::Error::other(format!("the kernel cannot enforce the sandbox: {error}"))),
    }
}
