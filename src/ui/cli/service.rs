//! `loopctl install-service`

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Cli;
use super::style::{BOLD, paint, plain, say};
use crate::model::fault::{Fault, Result};
use crate::system::os::places::user_home;

const TEMPLATE: &str = include_str!("../../../systemd/user/loopd.service");

impl Cli {
    pub(super) fn install_service(&self, print: bool) -> Result<()> {
        let unit = unit(&daemon_binary()?, self.places.home.as_deref(), |name| std::env::var(name).ok());
        if print {
            say(unit.trim_end());
            return Ok(());
        }
        self.refuse_inside_run()?;
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let config =
            config.or_else(|| Some(user_home()?.join(".config"))).ok_or_else(|| Fault::bad_input("HOME is not set"))?;
        let folder = config.join("systemd/user");
        let file = folder.join("loopd.service");
        let kept = fs::read(&file).is_ok_and(|old| old != unit.as_bytes()).then(|| folder.join("loopd.service.old"));
        let write = || {
            fs::create_dir_all(&folder)?;
            kept.iter().try_for_each(|kept| fs::rename(&file, kept))?;
            fs::write(&file, &unit)
        };
        write().map_err(|error| Fault::io("write", &file, &error))?;

        self.print(&json!({ "unit": file, "previous": kept }), |_| {
            let previous = kept.as_ref().map(|kept| format!(" The one before it is in {}.", kept.display())).unwrap_or_default();
            let start = if kept.is_some() { "enable loopd && systemctl --user restart loopd" } else { "enable --now loopd" };
            format!(
                "{}\n\nStart it now, and at each login:\n  {}\n\n\
                 systemd stops your services when you log out, and starts none at boot, unless lingering is on:\n  {}\n\n\
                 The service has this shell's PATH and none of its other variables. Put API keys in a file of NAME=value\n\
                 lines, and name it with env_file = \"secrets.env\" in {}.",
                plain(format!("Wrote {}.{previous}", file.display())),
                paint(BOLD, format!("systemctl --user daemon-reload && systemctl --user {start}")),
                paint(BOLD, "loginctl enable-linger"),
                plain(self.places.config_file().display()),
            )
        });
        Ok(())
    }
}

fn daemon_binary() -> Result<PathBuf> {
    let beside = std::env::current_exe().ok().map(|loopctl| loopctl.with_file_name("loopd"));
    let on_path: Vec<_> =
        std::env::var_os("PATH").iter().flat_map(std::env::split_paths).map(|dir| dir.join("loopd")).collect();
    beside.into_iter().chain(on_path).find(|file| file.is_absolute() && file.is_file()).ok_or_else(|| {
        Fault::failed("there is no loopd beside loopctl, or on PATH").fix("install both with `cargo install --path .`")
    })
}

/// The shipped unit, with this machine's binary and the variables that decide where things are.
fn unit(binary: &Path, home: Option<&Path>, variable: impl Fn(&str) -> Option<String>) -> String {
    let places: &[&str] = if home.is_some() { &[] } else { &["XDG_CONFIG_HOME", "XDG_STATE_HOME"] };
    let inherited = ["PATH"].iter().chain(places).filter_map(|name| Some(format!("{name}={}", variable(name)?)));
    let variables = inherited.chain(home.map(|home| format!("LOOPD_HOME={}", home.display())));
    let environment: String = variables.map(|variable| format!("Environment={}\n", quoted(&variable))).collect();
    let line = |line: &str| match line.split_once('=') {
        Some(("ExecStart", _)) => format!("ExecStart={}\n", quoted(&binary.display().to_string())),
        Some(("Environment", _)) => environment.clone(),
        _ => format!("{line}\n"),
    };
    TEMPLATE.lines().map(line).collect()
}

fn quoted(word: &str) -> String {
    let escaped = word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%");
    if word.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c)) { format!("\"{escaped}\"") } else { escaped }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_stay_one_word() {
        let unit = unit("/my apps/100%/loopd".as_ref(), Some("/a\"b\nc".as_ref()), |name| Some(format!("/{name}")));
        let changed: Vec<_> = unit.lines().filter(|line| !TEMPLATE.lines().any(|shipped| shipped == *line)).collect();
        assert_eq!(
            changed,
            [r#"ExecStart="/my apps/100%%/loopd""#, "Environment=PATH=/PATH", r#"Environment="LOOPD_HOME=/a\"b\nc""#]
        );
    }
}
