//! A scratch home with the real binaries in it. Everything runs with an empty environment and a PATH of plain tools, so
//! no test can reach a real agent or a real key.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

const TOOLS: &str = "sh cat cp sleep setsid head tail tr cut df wc yes env touch rm ls grep mkdir date git sed";
const PATIENCE: Duration = Duration::from_secs(120);

/// Every process of a test is in this zone. It is about noon there, so no test meets the turn of a day, a week or a month.
/// It is never UTC, so a test that takes UTC for granted fails at any hour.
pub static ZONE: LazyLock<String> = LazyLock::new(|| match TimeZone::UTC.to_datetime(now()).hour() - 12 {
    0 => "Etc/GMT+1".to_owned(),
    behind => format!("Etc/GMT{behind:+}"),
});

pub fn now() -> Timestamp {
    SystemTime::now().try_into().unwrap()
}

/// Polls until `probe` has an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Some(answer) => return answer,
            None if start.elapsed() > PATIENCE => panic!("gave up waiting for {what}"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Makes an HTTP request. The status, or `None` if no answer came.
pub fn send(address: &str, line: &str, headers: &[&str], body: &[u8]) -> Option<u16> {
    let mut stream = TcpStream::connect(address).ok()?;
    let length = (!headers.concat().contains("Length")).then(|| format!("Content-Length: {}\r\n", body.len()));
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).chain(length).collect();
    let head = format!("{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{headers}\r\n");
    // A refusal may come before the whole body has gone.
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    let mut start = [0; 12];
    stream.read_exact(&mut start).ok()?;
    str::from_utf8(&start[9..]).ok()?.parse().ok()
}

/// A field of `/proc/PID/status`.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with(field));
    line.map_or(0.0, |line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0)
}

pub struct Said {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Said {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), out, err }
    }
}

pub struct Home {
    daemon: Option<Child>,
    root: TempDir,
}

impl Home {
    /// `home/` is loopd's, `work/` holds the routines' files and is where commands run, and `bin/` is the PATH.
    pub fn new() -> Self {
        let home =
            Self { root: tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap(), daemon: None };
        for dir in ["home/routines", "work", "bin", "user"] {
            fs::create_dir_all(home.root.path().join(dir)).unwrap();
        }
        let path = std::env::var_os("PATH").unwrap();
        for tool in TOOLS.split(' ') {
            home.link(
                tool,
                &std::env::split_paths(&path).map(|dir| dir.join(tool)).find(|file| file.is_file()).expect(tool),
            );
        }
        // With it, a benchmark needs no release build of its own.
        let others = std::env::var_os("TEST_BINARIES").map(PathBuf::from);
        for (name, own) in [("loopctl", env!("CARGO_BIN_EXE_loopctl")), ("loopd", env!("CARGO_BIN_EXE_loopd"))] {
            home.link(name, &others.as_ref().map_or(own.into(), |dir| dir.join(name)));
        }
        home
    }

    pub fn started() -> Self {
        let mut home = Self::new();
        home.start();
        home
    }

    pub fn link(&self, name: &str, program: &Path) {
        std::os::unix::fs::symlink(program, self.path(&format!("../bin/{name}"))).unwrap();
    }

    /// Relative to `work/`.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("../")
            .map_or_else(|| self.root.path().join("work").join(name), |name| self.root.path().join(name))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn command(&self, program: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(self.path(&format!("../bin/{program}")));
        command.args(args).current_dir(self.path("")).stdin(Stdio::null()).env_clear().env("TZ", &*ZONE);
        command
            .env("PATH", self.path("../bin"))
            .env("HOME", self.path("../user"))
            .env("LOOPD_HOME", self.path("../home"));
        command
    }

    pub fn start(&mut self) {
        self.start_with(|_| {});
    }

    pub fn start_with(&mut self, adjust: impl Fn(&mut Command)) {
        let mut daemon = self.command("loopd", [""; 0]);
        adjust(&mut daemon);
        self.start_as(daemon);
    }

    pub fn start_as(&mut self, mut daemon: Command) {
        let log = File::options().create(true).append(true).open(self.path("../daemon.log")).unwrap();
        let mut status = self.command("loopctl", ["status", "--json"]);
        for (name, value) in daemon.get_envs() {
            status.envs(value.map(|value| (name, value)));
        }
        if daemon.get_envs().all(|(name, _)| name != "LOOPD_HOME") {
            status.env_remove("LOOPD_HOME");
        }
        self.launch(daemon.stderr(log));
        until("the daemon", || {
            assert!(self.daemon.as_mut().unwrap().try_wait().unwrap().is_none(), "the daemon exited");
            Said::from(status.output().unwrap()).out.contains("\"running\": true")
        });
    }

    /// Without waiting for it to answer.
    pub fn launch(&mut self, daemon: &mut Command) {
        self.daemon = Some(daemon.spawn().unwrap());
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().id()
    }

    /// A field of the daemon's `/proc/PID/status`.
    #[allow(dead_code, reason = "for the benchmarks")]
    pub fn mebibytes(&self, field: &str) -> f64 {
        mebibytes(self.pid(), field)
    }

    /// Signals the daemon, and returns its exit code.
    pub fn end(&mut self, with: Signal) -> Option<i32> {
        signal(self.pid(), with);
        self.daemon.take().unwrap().wait().unwrap().code()
    }

    pub fn ctl(&self, args: &str) -> Said {
        self.command("loopctl", args.split(' ')).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, args: &str) -> String {
        let said = self.ctl(args);
        assert_eq!(said.code, 0, "loopctl {args}:\n{}{}", said.out, said.err);
        said.out
    }

    /// The output of a command with `--json`, whatever its exit code.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        let said = self.ctl(&format!("{args} --json"));
        serde_json::from_str(&said.out).unwrap_or_else(|_| panic!("loopctl {args}:\n{}{}", said.out, said.err))
    }

    #[track_caller]
    pub fn add(&self, name: &str, toml: &str) -> String {
        self.write(&format!("{name}.toml"), toml);
        self.ok(&format!("add {name}.toml"))
    }

    /// Runs a routine once in the foreground.
    #[track_caller]
    pub fn run(&self, name: &str, toml: &str) -> Value {
        self.write(&format!("{name}.toml"), toml);
        self.json(&format!("run {name}.toml"))
    }

    /// Oldest first.
    #[track_caller]
    pub fn runs(&self, name: &str) -> Vec<Value> {
        self.json(&format!("runs {name} -n 1000")).as_array().unwrap().iter().rev().cloned().collect()
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.json(&format!("status {name}"))["routines"][0].clone()
    }

    /// Waits for a run whose state, outcome or skip is `word`.
    #[track_caller]
    pub fn await_run(&self, name: &str, word: &str) -> Value {
        let is_it = |run: &Value| ["state", "outcome", "skip"].iter().any(|field| run[field] == word);
        eventually(&format!("a run of {name} that is {word}"), || self.runs(name).into_iter().find(is_it))
    }

    /// Waits for a run that waits for `what`.
    #[track_caller]
    pub fn await_wait(&self, name: &str, what: &str) -> Value {
        let is_it = |run: &Value| run["waits_for"] == what;
        eventually(&format!("a run of {name} that waits for {what}"), || self.runs(name).into_iter().find(is_it))
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        eventually(&format!("{name} to be {state}"), || {
            Some(self.status(name)).filter(|status| status["state"] == state)
        })
    }

    /// Waits for a file to hold a whole line.
    #[track_caller]
    pub fn await_file(&self, name: &str) -> String {
        eventually(name, || Some(self.read(name)).filter(|text| text.ends_with('\n')))
    }

    pub fn is_alive(&self, pid_file: &str) -> bool {
        self.process_state(pid_file).is_some_and(|state| state != 'Z')
    }

    /// The kernel's letter for the process whose id is in the file.
    pub fn process_state(&self, pid_file: &str) -> Option<char> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.await_file(pid_file).trim()));
        stat.ok()?.rsplit_once(") ")?.1.chars().next()
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            signal(self.pid(), Signal::CONT);
            self.end(Signal::TERM);
        }
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.read("../daemon.log"));
        }
    }
}

/// A routine whose agent is a shell script. In it, `spend N` reports a call of N input tokens, and `hold FILE` waits for
/// that file.
pub fn agent(script: &str, keys: &str) -> String {
    let helpers = r#"spend() { echo "{\"type\":\"usage\",\"model\":\"m\",\"input_tokens\":$1}"; }
hold() { until [ -e "$1" ]; do sleep 0.02; done; }"#;
    let work = if keys.contains("prompt") || keys.contains("checklist") { "" } else { "prompt = 'Do the work.'" };
    format!("{work}\nagent = {{ kind = 'command', command = ['sh', '-c', '''\n{helpers}\n{script}\n'''] }}\n{keys}\n")
}
