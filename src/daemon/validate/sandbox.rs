//! Whether a routine can be confined here as it asks.

use std::path::PathBuf;

use crate::model::config::Config;
use crate::model::fault::Diagnostic;
use crate::model::routine::Routine;
use crate::system::os::{jail, landlock};

pub fn sandbox(routine: &Routine, config: &Config, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
    let Some(sandbox) = &routine.sandbox else { return Ok(()) };
    if !landlock::is_available() {
        let fix = "use Linux 6.2 or newer with `landlock` among its security modules, or remove `sandbox`";
        return Err(Diagnostic::new("this kernel cannot enforce `sandbox`", fix));
    }
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    for open in sandbox.writable.iter().chain(routine.worktree.is_none().then_some(&routine.dir)).map(real) {
        if let Some(own) =
            config.own_folders.iter().map(real).find(|own| own.starts_with(&open) || open.starts_with(own))
        {
            let cause = format!(
                "the sandbox would let a run write in {}, and so in loopd's own {}",
                open.display(),
                own.display()
            );
            return Err(Diagnostic::new(
                cause,
                "name a folder apart from that in `dir` and `writable`, or set worktree = true",
            ));
        }
    }
    let missing = sandbox.writable.iter().filter(|path| !path.exists());
    warnings.extend(
        missing
            .map(|path| format!("`writable` names {}, which is not there, and a run cannot make it", path.display())),
    );
    let missing = sandbox.readable.iter().flatten().filter(|path| !path.exists());
    warnings.extend(missing.map(|path| format!("`readable` names {}, which is not there", path.display())));
    // No error, as the process that runs it may be another, and the cure needs no change to the routine.
    if let Some(Err(lack)) = sandbox.needs_jail().then(jail::bubblewrap) {
        warnings.push(format!("its runs will be refused, as {lack}"));
    }
    Ok(())
}
