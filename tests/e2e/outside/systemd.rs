//! These run one at a time, beside a private `systemd --user` in a mount namespace of its own.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::mock::{Mock, SECRETS, installed};
use crate::harness::{Home, Said, assert_has, eventually, signal, until};

const UNIT: &str = "/run/home/.config/systemd/user/loopd.service";

/// Runs a script as the manager's user would in a shell.
#[track_caller]
fn sh(script: &str) -> String {
    assert_eq!(std::env::var("HOME").unwrap(), "/run/home", "run this under .ci/with-systemd");
    let path = format!("{}:/usr/bin:/bin", Path::new(env!("CARGO_BIN_EXE_loopctl")).parent().unwrap().display());
    let said = Said::from(
        Command::new("sh").args(["-ec", script]).env("PATH", path).current_dir("/run/home").output().unwrap(),
    );
    assert_eq!(said.code, 0, "{script}:\n{}{}", said.out, said.err);
    said.out + &said.err
}

fn shipped(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("systemd").join(kind).join("loopd.service")
}

fn property(name: &str) -> String {
    sh(&format!("systemctl --user show loopd --value -p {name}")).trim().to_owned()
}

fn daemon_pid() -> Option<u32> {
    let status: Value = serde_json::from_str(&sh("loopctl status --json 2> /dev/null")).unwrap();
    status["daemon"]["pid"].as_u64().map(|pid| pid as u32)
}

/// Leaves the user as they were, whatever the test did.
struct Clean;

impl Drop for Clean {
    fn drop(&mut self) {
        sh(
            "systemctl --user disable --now loopd || true; rm -rf .config/loopd .config/systemd/user/loopd* .local .cargo",
        );
    }
}

/// Collects what is sent to the journal's socket.
fn journal() -> Arc<Mutex<String>> {
    sh("mkdir -p /run/systemd/journal; rm -f /run/systemd/journal/*");
    let (socket, entries) =
        (UnixDatagram::bind("/run/systemd/journal/socket").unwrap(), Arc::new(Mutex::new(String::new())));
    let stream = std::os::unix::net::UnixListener::bind("/run/systemd/journal/stdout").unwrap();
    std::thread::spawn(move || stream.incoming().collect::<Vec<_>>());
    let sink = Arc::clone(&entries);
    std::thread::spawn(move || {
        let mut entry = vec![0; 1 << 16];
        while let Ok(size) = socket.recv(&mut entry) {
            // A value is sent either as NAME=value, or as a line with the name, eight bytes of length, and the value.
            let mut rest = &entry[..size];
            while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
                let (name, after) = (String::from_utf8_lossy(&rest[..end]), &rest[end + 1..]);
                let (field, next) = match after.split_first_chunk().filter(|_| !name.contains('=')) {
                    Some((length, after)) => {
                        let (value, next) = after.split_at(u64::from_le_bytes(*length) as usize);
                        (format!("{name}={}\n", String::from_utf8_lossy(value)), &next[1..])
                    }
                    None => (format!("{name}\n"), after),
                };
                sink.lock().unwrap().push_str(&field);
                rest = next;
            }
        }
    });
    entries
}

#[test]
#[ignore = "needs systemd"]
fn the_shipped_user_unit_runs_reloads_logs_and_comes_back() {
    let (_clean, journal) = (Clean, journal());
    sh(&format!(
        "install -D \"$(command -v loopd)\" .cargo/bin/loopd; install -D -m 644 {} {UNIT}",
        shipped("user").display()
    ));
    assert_eq!(sh(&format!("systemd-analyze --user verify {UNIT}")), "");
    sh("systemctl --user daemon-reload; systemctl --user enable --now loopd");
    // It is ready when systemctl returns, and is found with no variable but HOME, as from cron.
    assert_has(sh("env -i HOME=$HOME \"$(command -v loopctl)\" status"), "loopd is running");

    fs::write("/run/home/.config/loopd/routines/job.toml", "every = '1s'\nshell = 'echo ${NOTIFY_SOCKET-unset}'")
        .unwrap();
    sh("systemctl --user reload loopd");
    until("a structured entry", || {
        let entries = journal.lock().unwrap();
        ["ROUTINE=job\n", "RUN=1\n", "OUTCOME=ok\n", "MESSAGE=job #1 ok: unset\n"]
            .iter()
            .all(|field| entries.contains(field))
    });
    until("the reload to end", || property("ActiveState") == "active");

    let first = daemon_pid().unwrap();
    signal(first, Signal::KILL);
    let second = eventually("a new daemon", || daemon_pid().filter(|pid| *pid != first));
    assert_eq!([property("MainPID"), property("NRestarts")], [second.to_string(), "1".to_owned()]);
    assert_has(sh("loopctl start job --wait"), "ok");
    sh("systemctl --user stop loopd");
    assert_eq!(property("Result"), "success");
}

#[test]
#[ignore = "needs systemd"]
fn an_installed_unit_feeds_the_watchdog_and_is_restarted_when_it_hangs() {
    let _clean = Clean;
    sh(&format!(
        "loopctl install-service; mkdir {UNIT}.d; printf '[Service]\\nWatchdogSec=3\\nLimitCORE=0\\n' > {UNIT}.d/test.conf"
    ));
    assert_eq!(sh(&format!("systemd-analyze --user verify {UNIT}")), "");
    sh("systemctl --user daemon-reload && systemctl --user enable --now loopd");
    let first = daemon_pid().unwrap();
    let mut pings = std::collections::BTreeSet::new();
    until("more pings than fit in the limit", || {
        pings.insert(property("WatchdogTimestampMonotonic")) && pings.len() > 5
    });
    assert_eq!(daemon_pid(), Some(first));

    signal(first, Signal::STOP);
    until("a restart", || property("NRestarts") == "1" && property("ActiveState") == "active");
    assert_ne!(daemon_pid().unwrap(), first);
}

/// A user manager that runs as root applies the same sandbox as the system's, so the unit is changed only in
/// its user, in who makes its state folder, and in ProtectHome, which would hide this manager's own socket.
#[test]
#[ignore = "needs systemd and the real agents"]
fn the_system_unit_is_valid_and_claude_code_and_codex_work_inside_its_sandbox() {
    let (_clean, scratch) = (Clean, Home::new());
    let script = json!({ "main": [{ "shell": "touch made; touch /usr/local/bin/escaped" }, { "text": "Done." }] });
    let mock = Mock::start(&scratch, &script);
    sh(&format!(
        "mount -t tmpfs tmpfs /usr/local/bin; mount -t tmpfs tmpfs /var/lib; mkdir -p /var/lib/loopd/work
         cp -a /run/user/0/systemd/inaccessible /run/systemd
         install \"$(command -v loopd)\" {} /usr/local/bin",
        installed("claude").display()
    ));
    assert_eq!(sh(&format!("systemd-analyze verify {}", shipped("system").display())), "");

    let unit =
        fs::read_to_string(shipped("system")).unwrap().replace("StateDirectory=loopd", "ReadWritePaths=/var/lib/loopd");
    sh("mkdir -p .config/systemd/user");
    fs::write(UNIT, unit.replace("User=loopd\nGroup=loopd\n", "").replace("ProtectHome=yes\n", "")).unwrap();
    let routine = "dir = '../work'\nprompt = 'MAIN_TASK'\nuntil = 'test -e made'";
    sh("mkdir /var/lib/loopd/routines");
    for (file, text) in [("config.toml", &*mock.config()), ("secrets.env", SECRETS), ("routines/job.toml", routine)] {
        fs::write(Path::new("/var/lib/loopd").join(file), text).unwrap();
    }
    sh("systemctl --user daemon-reload; systemctl --user start loopd");
    assert_has(sh("loopctl --home /var/lib/loopd logs -f job"), "'/usr/local/bin/escaped': Read-only file system");
    assert_has(sh("loopctl --home /var/lib/loopd show 1"), "verified");
    sh(
        "mkdir /var/lib/apart; echo \"dir = '/var/lib/apart'\nshell = 'touch /var/lib/loopd/x'\nsandbox = true\" > /var/lib/apart/a.toml",
    );
    assert_has(
        sh(
            "loopctl --home /var/lib/loopd add /var/lib/apart/a.toml; loopctl --home /var/lib/loopd start a --wait || true",
        ),
        "Permission denied",
    );

    // Codex cannot start bubblewrap here.
    let script = json!({ "main": [{ "shell": "touch by-codex; touch ../escaped" }, { "text": "Done." }] });
    let mock = Mock::start(&scratch, &script);
    let native = "../@openai/codex-linux-*/vendor/*";
    sh(&format!("cp -a \"$(dirname \"$(readlink {})\")\"/{native} /var/lib/codex", installed("codex").display()));
    let agent = format!(
        "kind = 'codex', command = '/var/lib/codex/bin/codex', base_url = '{}', api_key_env = 'MOCK_KEY'",
        mock.url
    );
    let routine = format!("dir = '../work'\nprompt = 'MAIN_TASK'\nuntil = 'test -e by-codex'\nagent = {{ {agent} }}");
    fs::write("/var/lib/loopd/routines/codex.toml", routine).unwrap();
    let log = sh("loopctl --home /var/lib/loopd reload; loopctl --home /var/lib/loopd logs -f codex");
    ["'../escaped': Permission denied", "verified: "].iter().for_each(|part| assert_has(&log, part));

    // The cure that it names is all that it takes, save that root needs a capability to map its own id.
    fs::write("/var/lib/apart/b.toml", "shell = 'echo jailed'\nsandbox.network = []").unwrap();
    let refused = sh("export LOOPD_HOME=/var/lib/loopd; loopctl add /var/lib/apart/b.toml; loopctl doctor || true");
    let cure = refused.split_once(" give it ").and_then(|(_, rest)| rest.split_once(',')).expect(&refused).0;
    sh(&format!(
        "mkdir {UNIT}.d; printf '%s\\n' '[Service]' {cure} CapabilityBoundingSet=CAP_SETFCAP > {UNIT}.d/cure.conf
         systemctl --user daemon-reload; systemctl --user restart loopd"
    ));
    assert_has(sh("loopctl --home /var/lib/loopd start b --wait"), "jailed");
    sh("systemctl --user stop loopd; umount /var/lib /usr/local/bin");
}

#[test]
#[cfg(feature = "temporal")]
#[ignore = "needs systemd and Temporal"]
fn the_workers_unit_serves_its_pool_and_comes_back() {
    use super::pools::farm::{Farm, POOL};

    let (_clean, farm, unit) = (Clean, Farm::new("1m"), "loopd-worker@builders");
    sh(&format!(
        "install -D \"$(command -v loopd)\" .cargo/bin/loopd; install -D -t .config/loopd {:?}
         install -D -m 644 -t .config/systemd/user {:?}; systemctl --user daemon-reload; systemctl --user start {unit}",
        farm.daemon.path("../home/config.toml"),
        shipped("user").with_file_name("loopd-worker@.service"),
    ));
    farm.daemon.add("job", &format!("{POOL}\ndir = '~'\nshell = 'pwd'"));
    let first = farm.daemon.json("start job --wait");
    assert_eq!(first["reply"], "/run/home", "{first:#}");
    sh(&format!("systemctl --user kill -s KILL {unit}"));
    until("a restart", || sh(&format!("systemctl --user show {unit} --value -p NRestarts")).trim() == "1");
    assert_eq!(farm.daemon.json("start job --wait")["worker"], first["worker"]);
    assert_has(sh(&format!("systemctl --user stop {unit}; systemctl --user show {unit} -p Result")), "success");
}
