//! Whether this process can make a jail, and the cure if it cannot.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::{ALWAYS, OWN_NETWORK};
use crate::model::fault::Diagnostic;
use crate::model::text::last_line;
use crate::system::os::landlock;

/// Only a success is kept, so that a cure needs no restart.
static PROVEN: OnceLock<PathBuf> = OnceLock::new();

const CANNOT: &str = "`sandbox.network` and `sandbox.readable` cannot be enforced here";

/// One that has been seen to work. It is looked for on this process's own PATH, as a routine's may lead into folders
/// that its agent writes.
pub fn bubblewrap() -> Result<PathBuf, Diagnostic> {
    if let Some(program) = PROVEN.get() {
        return Ok(program.clone());
    }
    if !landlock::is_available() {
        let fix = "use Linux 6.2 or newer with `landlock` among its security modules";
        return Err(Diagnostic::new(format!("{CANNOT}: the kernel has no Landlock"), fix));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).map(|dir| dir.join("bwrap"));
    let Some(program) = candidates.find(|file| file.is_file()) else {
        let fix = "install bubblewrap, as with `sudo apt install bubblewrap`";
        return Err(Diagnostic::new(format!("{CANNOT}: `bwrap` is not on PATH"), fix));
    };
    let mut trial = Command::new(&program);
    trial.args(ALWAYS.split(' ')).args([OWN_NETWORK, "--", "/bin/sh", "-c", ":"]).current_dir("/").env_clear();
    match trial.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(PROVEN.get_or_init(|| program).clone()),
        Ok(output) => {
            let said = last_line(&String::from_utf8_lossy(&output.stderr));
            Err(diagnosis(&said.unwrap_or_else(|| format!("bwrap ended with {}", output.status))))
        }
        Err(error) => Err(diagnosis(&format!("{} cannot be started: {error}", program.display()))),
    }
}

fn diagnosis(said: &str) -> Diagnostic {
    let has_line = |file, line| fs::read_to_string(file).is_ok_and(|text| text.lines().any(|it| it == line));
    let is_in_strict_unit = std::env::var_os("INVOCATION_ID").is_some() && has_line("/proc/self/status", "Seccomp:\t2");
    let has_apparmor_rule = has_line("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
    Diagnostic::new(format!("{CANNOT} ({said})"), cure(is_in_strict_unit, has_apparmor_rule))
}

fn cure(is_in_strict_unit: bool, has_apparmor_rule: bool) -> String {
    let unit = "the unit forbids namespaces: with `systemctl edit` give it RestrictNamespaces=no SystemCallFilter=@mount \
                RestrictSUIDSGID=no ProtectKernelTunables=no ProtectKernelLogs=no ProtectHostname=no, and restart it";
    let apparmor = "AppArmor keeps namespaces from bwrap: install apparmor-profiles, copy bwrap-userns-restrict from \
                    /usr/share/apparmor/extra-profiles to /etc/apparmor.d, and run `sudo systemctl reload apparmor`";
    let otherwise = "allow user namespaces: see the sysctls user.max_user_namespaces and \
                     kernel.unprivileged_userns_clone, and in a container its seccomp profile and its masks on /proc";
    match (is_in_strict_unit, has_apparmor_rule) {
        (true, true) => format!("{unit}; also, {apparmor}"),
        (true, false) => unit.to_owned(),
        (false, true) => apparmor.to_owned(),
        (false, false) => otherwise.to_owned(),
    }
}
