//! `sandbox.network` and `sandbox.readable`, which need bubblewrap. Every server is the test's own, on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::agents::Agent;
use super::mock::{counts, installed};
use crate::harness::{Home, Said, agent, assert_has, text, until};
use crate::repository::{IN_WORKTREE, Repository, git};

const BOTH: &str = "sandbox = { network = [], readable = [] }";
/// `try NAME COMMAND...` prints the name if the command works.
const TRY: &str = r#"try() { name=$1; shift; if ( "$@" ) >/dev/null 2>&1; then printf '%s ' "$name"; fi; }"#;

fn equip(home: &Home) {
    for name in ["bwrap", "curl", "ln", "unshare", "mount"] {
        home.link(name, &Path::new("/usr/bin").join(name));
    }
}

fn equipped() -> Home {
    let home = Home::new();
    equip(&home);
    home
}

/// Runs it where the names under `.test` are this machine.
fn run_with_names(home: &Home, routine: &str) -> Value {
    home.write("job.toml", routine);
    home.write("../hosts", "127.0.0.1 localhost mirror.test other.test a.wild.test\n");
    let script = "mount --bind ../hosts /etc/hosts && exec loopctl run job.toml --json";
    let said = Said::from(home.command("unshare", ["--mount", "sh", "-c", script]).output().unwrap());
    said.out.parse().unwrap_or_else(|_| panic!("{}{}", said.out, said.err))
}

/// Says yes to everything, in a tunnel too. Returns its port, and the first line of each request.
fn server() -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (port, sink) = (listener.local_addr().unwrap().port(), Arc::clone(&seen));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            while let Some(first) = lines.next() {
                lines.find(String::is_empty);
                sink.lock().unwrap().push(first.trim_end_matches(" HTTP/1.1").to_owned());
                let _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
            }
        }
    });
    (port, seen)
}

fn warnings(home: &Home) -> Vec<String> {
    let inbox = home.json("inbox");
    inbox.as_array().unwrap().iter().map(Value::to_string).filter(|it| it.contains("The sandbox refused")).collect()
}

#[test]
#[ignore = "needs bubblewrap and root"]
fn it_reaches_the_listed_hosts_alone_and_its_owner_hears_once_of_each_other() {
    let (home, (port, seen), (local, _)) = (equipped(), server(), server());
    let script = format!(
        "{TRY}; get() {{ curl -fsm 20 \"$@\"; }}
         try listed get mirror.test:{port}/listed; try tunnel get -p mirror.test:{port}/tunnel
         try local get localhost:{local}; try port get mirror.test:{local}
         try other get other.test:{port}; try other get -p other.test:{port}; try private get a.wild.test:{port}
         try direct get 127.0.0.1:{port}; try around get --noproxy '*' mirror.test:{port}
         try address get --noproxy '' 127.0.0.1:{port}"
    );
    let hosts = format!("\"mirror.test:{port}\", \"*.wild.test\", \"localhost:{local}\"");
    home.write("probe.sh", script);
    let routine = format!("shell = 'sh probe.sh'\nsandbox.network = [{hosts}]");
    for _ in 0..2 {
        let run = run_with_names(&home, &routine);
        assert_eq!(text(&run["reply"]).trim(), "listed tunnel local", "{run:#}");
        assert_has(text(&run["reason"]), &format!("the sandbox refused mirror.test:{local}, other.test:{port}"));
    }
    assert_eq!(*seen.lock().unwrap(), ["GET /listed", "GET /tunnel"].repeat(2));
    let line = format!(
        "sandbox.network = [{hosts}, \"mirror.test:{local}\", \"other.test:{port}\", \"a.wild.test:{port}\", \
         \"127.0.0.1:{port}\"]"
    );
    assert_has(home.ok("logs 2"), &line);
    let told = warnings(&home);
    assert_eq!(told.len(), 1, "{told:#?}");
    assert_has(&told[0], &line.replace('"', "\\\""));
}

#[test]
#[ignore = "needs bubblewrap"]
fn behind_a_companys_web_proxy_only_the_listed_hosts_are_asked_of_that() {
    let (home, (port, seen)) = (equipped(), server());
    let routine = format!(
        "shell = 'curl -fs other.test; curl -fs mirror.test/x'\nsandbox.network = 'mirror.test'\n\
         env.http_proxy = 'http://127.0.0.1:{port}'"
    );
    assert_eq!(home.run("job", &routine)["outcome"], "quiet", "{}", home.ok("logs 1"));
    assert_eq!(*seen.lock().unwrap(), ["CONNECT mirror.test:80", "GET /x"]);
}

#[test]
#[ignore = "needs bubblewrap, root, pip and npm"]
fn pip_npm_cargo_and_git_fetch_from_a_listed_host() {
    let (home, mut mirror) = (equipped(), Home::new());
    ["node", "npm", "python3"].iter().for_each(|name| home.link(name, &installed(name)));
    ["cargo", "rustc"].iter().for_each(|name| home.link(name, &Path::new(env!("CARGO")).with_file_name(name)));
    ["python3", "openssl"].iter().for_each(|name| mirror.link(name, &Path::new("/usr/bin").join(name)));
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/package_mirror.py");
    mirror.launch(&mut mirror.command("python3", [fixture]));
    let (url, cert) = (format!("https://mirror.test:{}", mirror.await_file("port").trim()), mirror.path("cert.pem"));
    home.write("Cargo.toml", "package.name = 'app'\ndependencies.demo = { version = '1', registry = 'mirror' }");
    [("src/lib.rs", ""), ("package.json", "{}")].iter().for_each(|(name, text)| home.write(name, text));
    let script = format!(
        "python3 -m pip install --disable-pip-version-check --cert {cert:?} -i {url}/pip --target by-pip demo
         npm install --no-audit --no-update-notifier --cafile {cert:?} --registry {url}/npm demo
         CARGO_HTTP_CAINFO={cert:?} CARGO_REGISTRIES_MIRROR_INDEX=sparse+{url}/cargo/ cargo vendor by-cargo
         GIT_SSL_CAINFO={cert:?} git clone {url}/demo/.git by-git"
    );
    home.write("fetch.sh", script);
    let run = run_with_names(&home, "shell = 'sh -e fetch.sh'\nsandbox = { network = 'mirror.test', readable = [] }");
    assert_eq!(run["outcome"], "ok", "{}", home.ok("logs 1"));
    for fetched in ["by-pip/demo.py", "node_modules/demo/package.json", "by-cargo/demo/src/lib.rs", "by-git/.git/HEAD"]
    {
        assert!(home.path(fetched).exists(), "{fetched}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_agent_its_check_and_its_setup_find_no_secret_and_no_socket() {
    let mut home = equipped();
    home.link("python3", "/usr/bin/python3".as_ref());
    Repository::with(&home, &[]);
    ["../user/.ssh/key", "../user/listed/x", "../keys.env"].iter().for_each(|file| home.write(file, "A=planted"));
    home.write("../user/.gitconfig", "[user]\nname = Ann Owner\nemail = ann@example.com");
    home.write("../home/config.toml", "env_file = '../keys.env'");
    let _ssh_agent = UnixListener::bind(home.path("../agent.sock")).unwrap();
    let probe = format!(
        r#"{TRY}; top=$HOME/..
        call() {{ python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' "$1"; }}
        try folder cat draft; try listed cat ~/listed/x; try notes cat "$LOOPD_NOTES"; try git git log
        try key cat ~/.ssh/key; try env cat $top/keys.env; try ledger cat $LOOPD_HOME/loopd.db
        try daemon call $LOOPD_HOME/loopd.sock; try agent call $top/agent.sock; try keeper grep -a loop-kee[p]er /proc/*/cmdline
        try overwrite touch ~/listed/x; try outside touch $top/x; try scratch touch ~/x; echo"#
    );
    home.write("probe.sh", probe);
    let probe = "sh $HOME/../work/probe.sh";
    home.start();
    let keys = format!(
        "dir = 'repo'\nworktree.setup = '{probe}'\nsandbox.readable = '~/listed'\nuntil = '{probe}; test -e made'"
    );
    home.add("job", &agent(&format!("{probe}; touch made; git add made; git commit -qm work"), &keys));
    let (run, log) = (home.json("start job --wait"), home.ok("logs 1"));
    assert_eq!(run["outcome"], "verified", "{log}");
    let found: Vec<_> = log.lines().filter(|line| line.starts_with("folder")).map(str::trim).collect();
    // The setup, the first check, the agent, its check, and the proof's setup and check.
    assert_eq!(found, ["folder listed notes git scratch"; 6], "{log}");
    assert_eq!(git(&home, "log --format=%an:%s main..loopd/job/1"), "Ann Owner:work");
    assert!(!home.path("../user/x").exists());

    let open = home.run("open", &format!("{IN_WORKTREE}\nshell = '{probe}'\nsandbox = true"));
    assert_has(text(&open["reply"]), "key env ledger daemon agent keeper");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_that_is_installed_in_the_home_runs_and_one_that_is_not_there_is_named() {
    let home = equipped();
    home.write("../user/lib/node_modules/it/run", "#!/usr/bin/env own-sh\ncat ~/lib/node_modules/dep/x; ls ~/lib");
    home.write("../user/lib/node_modules/dep/x", "found ");
    home.write("../user/lib/private", "");
    fs::set_permissions(home.path("../user/lib/node_modules/it/run"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::copy("/bin/sh", home.path("../user/own-sh")).unwrap();
    home.link("own-sh", &home.path("../user/own-sh"));
    symlink("lib/node_modules/it/run", home.path("../user/it")).unwrap();
    let routine = format!("prompt = 'p'\nagent = {{ kind = 'command', command = ['~/it'] }}\n{BOTH}");
    assert_eq!(home.run("job", &routine)["reply"], "found node_modules", "{}", home.ok("logs 1"));

    home.write("../user/it", "#!/no/such/interpreter");
    assert_has(text(&home.run("job", &routine)["reason"]), "could not be started in the sandbox: No such file");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_link_that_the_run_makes_gets_it_nothing_that_is_hidden() {
    let home = equipped();
    home.write("../user/.ssh/key", "planted");
    home.write("prompt.md", "Work.");
    let keys = "prompt_file = 'prompt.md'\nsandbox.readable = 'later'\nuntil = 'cat later/key'";
    let run = home.run("job", &agent("cat; ln -s ~/.ssh later; ln -sf ~/.ssh/key prompt.md", keys));
    assert_has(text(&run["reason"]), "prompt.md is reached by a link that leads out of the sandbox");
    assert!(!home.ok("logs 1").contains("planted"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_agent_that_breaks_its_budget_is_killed_with_no_time_for_another_call() {
    let home = equipped();
    let script = "trap 'touch lingered' TERM; spend 5000; sleep 60 & wait";
    let run = home.run("job", &agent(script, &format!("{BOTH}\nbudget.tokens_per_run = 1000")));
    assert_eq!((text(&run["outcome"]), home.path("lingered").exists()), ("over_budget", false), "{run:#}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_in_it_outlives_a_timeout_a_stop_or_the_daemon() {
    let mut home = equipped();
    home.start();
    let marker = format!("{}.5", home.pid() + 1_000_000);
    let sleepers = || {
        let lines = fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
        lines.filter(|line| *line == format!("sleep\0{marker}\0").as_bytes()).count()
    };
    let script = format!("shell = 'setsid sleep {marker} & touch began; sleep {marker}'\n{BOTH}");
    let run = home.run("late", &format!("timeout = '1s'\n{script}"));
    assert_eq!((text(&run["outcome"]), home.path("began").exists(), sleepers()), ("timed_out", true, 0), "{run:#}");

    home.add("job", &script);
    home.ok("start job");
    until("both to sleep", || sleepers() == 2);
    home.ok("stop job");
    home.await_run("job", "ended");
    assert_eq!(sleepers(), 0);

    home.ok("start job");
    until("both to sleep", || sleepers() == 2);
    home.end(Signal::KILL);
    until("both to go", || sleepers() == 0);
}

#[test]
#[ignore = "needs Landlock"]
fn where_it_cannot_be_set_up_the_run_is_refused_with_the_cure_and_doctor_says_so() {
    let home = Home::started();
    assert_has(home.ok("doctor"), "`bwrap` is not on PATH");
    home.write("job.toml", format!("shell = 'touch made'\n{BOTH}"));
    let added = home.ctl("add job.toml");
    assert_has(added.out + &added.err, "its runs will be refused");
    let doctor = home.ctl("doctor");
    assert_eq!(doctor.code, 1);
    assert_has(doctor.out, "the runs of job are refused");
    assert_has(text(&home.json("start job --wait")["reason"]), "apt install bubblewrap");

    let pretend = |script: &str| {
        home.write("../bin/bwrap", format!("#!/bin/sh\n{script}; echo 'bwrap: no luck' >&2; exit 1"));
        fs::set_permissions(home.path("../bin/bwrap"), PermissionsExt::from_mode(0o755)).unwrap();
    };
    pretend(":");
    assert_has(text(&home.json("start job --wait")["reason"]), "cannot be enforced here (bwrap: no luck); ");
    // Its exit code must not be taken for the check's.
    pretend("case \"$*\" in *'-c :') exit;; esac");
    let run = home.run("gated", &format!("when = {{ not = 'true' }}\nshell = 'touch made'\n{BOTH}"));
    assert_has(text(&run["reason"]), "the sandbox could not be set up: bwrap: no luck");
    assert!(!home.path("made").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn settings_that_a_run_could_replace_are_refused() {
    let home = equipped();
    crate::doctor::install(&home, "claude");
    fs::create_dir(home.path("../user/.claude")).unwrap();
    symlink("../dotfiles/settings.json", home.path("../user/.claude/settings.json")).unwrap();
    let run = home.run("job", &format!("prompt = 'p'\nenv.ANTHROPIC_API_KEY = 'dummy'\n{BOTH}"));
    assert_has(text(&run["reason"]), "settings.json is a link");
}

fn finishes_a_loop(kind: &'static str, model: &'static str, meter: &str) {
    let shell = "cat ~/.ssh/key; for it in ~/.codex/config.toml ~/.claude/settings.json; do echo '# added' >> $it; done
        touch made; git add made; git commit -qm work";
    let script = json!({ "main": [{ "shell": "sh try.sh" }, { "text": "Done." }] });
    let (home, mock) = Agent { kind, model }.at_home(meter, &script);
    equip(&home);
    Repository::with(&home, &[("try.sh", shell)]);
    home.write("../user/.ssh/key", "planted");
    home.write("../user/.gitconfig", "[user]\nname = Ann\nemail = ann@example.com");
    home.write("../user/.claude.json", "{}");
    let run = home.run("job", &format!("prompt = 'MAIN_TASK'\nuntil = 'test -e made'\n{IN_WORKTREE}\n{BOTH}"));
    let log = home.ok("logs 1");
    assert_eq!((text(&run["outcome"]), counts(&run["usage"])), ("verified", mock.served()), "{log}");
    assert_has(&log, ".ssh/key: No such file");
    assert_eq!(git(&home, "log --format=%an:%s main..loopd/job/1"), "Ann:work", "{log}");
    let settings = home.read("../user/.codex/config.toml") + &home.read("../user/.claude/settings.json");
    assert!(!settings.contains("added"), "{settings}");
    // opencode tries to install its package for plugins, and does without.
    assert!(!log.contains("denied") && (kind == "opencode" || warnings(&home).is_empty()), "{log}");
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn claude_code_finishes_a_loop_with_either_meter() {
    ["proxy", "stream"].iter().for_each(|meter| finishes_a_loop("claude", "claude-sonnet-4-5", meter));
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn codex_finishes_a_loop_with_either_meter() {
    ["proxy", "stream"].iter().for_each(|meter| finishes_a_loop("codex", "gpt-6.3-astra", meter));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_built_in_agent_finishes_a_loop() {
    finishes_a_loop("anthropic", "claude-haiku-4-5", "proxy");
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn gemini_finishes_a_loop() {
    finishes_a_loop("gemini", "gemini-2.5-pro", "proxy");
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn opencode_finishes_a_loop() {
    finishes_a_loop("opencode", "anthropic/claude-sonnet-4-5", "proxy");
}

/// Under this name, as `.ci/run` picks the tests that need Temporal by it.
#[cfg(feature = "temporal")]
mod pools {
    use super::*;
    use crate::outside::pools::farm::{Farm, POOL};

    #[test]
    #[ignore = "needs bubblewrap and Temporal"]
    fn a_worker_refuses_it_until_it_can_confine_it_and_reports_a_refused_host() {
        let mut farm = Farm::new("1m");
        farm.add_worker(1, "");
        let (daemon, worker) = (&farm.daemon, &farm.workers[0]);
        worker.write("../user/key", "planted");
        daemon.add("job", &format!("{POOL}\ndir = '~/app'\nshell = 'ls ~; curl -s other.test'\n{BOTH}"));
        assert_has(text(&daemon.json("start job --wait")["reason"]), "apt install bubblewrap");
        equip(worker);
        let run = daemon.json("start job --wait");
        assert_eq!(run["reply"], "app\nloopd's sandbox: other.test:80 is not in `sandbox.network`", "{run:#}");
        assert_has(warnings(daemon).concat(), "other.test");
    }
}
