//! The real agents, and a mock provider for them to talk to.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::harness::{Home, until};

/// Never one found on PATH, which may be logged in.
pub fn installed(program: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TEST_PROGRAMS").expect("TEST_PROGRAMS names the folder of the outside programs"))
        .join(program)
}

/// With settings that keep them from calling home.
pub fn install_agents(home: &Home) {
    ["claude", "codex", "gemini", "opencode", "node"].iter().for_each(|name| home.link(name, &installed(name)));
    home.link("bash", "/bin/bash".as_ref());
    let quiet = json!({ "privacy": { "usageStatisticsEnabled": false }, "general": { "enableAutoUpdate": false, "maxAttempts": 2 } });
    home.write("../user/.gemini/settings.json", quiet.to_string());
    // Codex lets a command write anywhere under /tmp, where all of a test's folders are.
    let codex = "analytics.enabled = false\nfeedback.enabled = false\nsandbox_workspace_write.exclude_slash_tmp = true";
    home.write("../user/.codex/config.toml", codex);
}

pub struct Mock {
    server: Child,
    log: PathBuf,
    pub url: String,
}

impl Mock {
    pub fn start(home: &Home, script: &Value) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let [script_file, log] = ["json", "log"].map(|end| home.path(&format!("../mock-{}.{end}", address.port())));
        std::fs::write(&script_file, script.to_string()).unwrap();
        let mut server = Command::new("python3");
        server.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/mock_model.py"));
        server.args(["--port", &address.port().to_string(), "--script"]).arg(script_file).arg("--log").arg(&log);
        if script["keeps_bodies"] == true {
            std::fs::create_dir(log.with_extension("bodies")).unwrap();
            server.arg("--dump").arg(log.with_extension("bodies"));
        }
        let mock = Self { server: server.spawn().unwrap(), log, url: format!("http://{address}") };
        until("the mock", || TcpStream::connect(address).is_ok());
        mock
    }

    pub fn requests(&self) -> Vec<Value> {
        std::fs::read_to_string(&self.log).unwrap_or_default().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Those of the calls that it billed, if its script has `keeps_bodies`.
    pub fn bodies(&self) -> Vec<String> {
        let file = |call: &Value| {
            self.log.with_extension("bodies").join(format!("req{:03}.json", call["seq"].as_u64().unwrap()))
        };
        self.calls().iter().map(|call| std::fs::read_to_string(file(call)).unwrap_or_default()).collect()
    }

    /// The requests that it billed.
    pub fn calls(&self) -> Vec<Value> {
        self.requests().into_iter().filter(|call| call["usage"].is_object()).collect()
    }

    /// Its whole bill, as [`counts`] gives a run's.
    pub fn served(&self) -> Value {
        let calls = self.calls();
        let each = |class: &'static str| calls.iter().map(move |call| call["usage"][class].as_u64().unwrap());
        let [input, output, cache_read, cache_write] =
            ["fresh", "output", "cache_read", "cache_write"].map(|it| each(it).sum::<u64>());
        let tokens = input + output + cache_write + each("cache_read").map(|count| count.div_ceil(10)).sum::<u64>();
        json!({
            "input": input, "output": output, "cache_read": cache_read, "cache_write": cache_write,
            "tokens": tokens, "estimated": false,
        })
    }

    /// A `config.toml` whose default agent talks to this mock. It needs `secrets.env` beside it.
    pub fn config(&self) -> String {
        format!("env_file = 'secrets.env'\n[agents.claude]\nbase_url = '{}'\napi_key_env = 'MOCK_KEY'\n", self.url)
    }
}

/// A run's `usage`, or a row of `loopctl usage`, without the dollars.
pub fn counts(usage: &Value) -> Value {
    ["input", "output", "cache_read", "cache_write", "tokens", "estimated"]
        .map(|it| (it, usage[it].clone()))
        .into_iter()
        .collect()
}

pub const SECRETS: &str = "MOCK_KEY=dummy-key-for-the-mock";

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
