//! Starting Chromium or Firefox under its driver, and setting its screen.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{text, until};

const DESK: Screen = Screen { width: 1280, height: 900, is_phone: false };
const PHONE: Screen = Screen { width: 390, height: 844, is_phone: true };

struct Screen {
    width: u32,
    height: u32,
    is_phone: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Scheme {
    Light,
    Dark,
}

#[derive(Clone, Copy)]
enum Make {
    Chromium,
    Firefox,
}

pub struct Browser {
    make: Make,
    driver: Child,
    address: String,
    session: String,
}

pub fn programs() -> PathBuf {
    std::env::var_os("TEST_PROGRAMS").expect("TEST_PROGRAMS, which .ci/run sets").into()
}

/// Runs the scenario on a desk's screen and then on a phone's.
pub fn at_each_width(scenario: impl Fn(&Browser)) {
    let browser = Browser::start();
    for screen in [DESK, PHONE] {
        // Shown if the test fails.
        println!("at a width of {} px", screen.width);
        // A window cannot be as narrow as a phone.
        let metrics = json!({ "width": screen.width, "height": screen.height, "mobile": screen.is_phone, "deviceScaleFactor": 1 });
        browser.devtools("Emulation.setDeviceMetricsOverride", metrics);
        scenario(&browser);
        browser.visit("about:blank");
        browser.devtools("Network.clearBrowserCookies", json!({}));
        // Reading the console empties it.
        browser.call("/se/log", json!({ "type": "browser" })).unwrap();
    }
}

impl Browser {
    pub fn start() -> Self {
        let flags = "--headless --disable-gpu --disable-quic --disable-component-update --window-size=1280,900";
        // Chromium's sandbox does not start as root.
        let args: Vec<_> =
            flags.split(' ').chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "ALL" } });
        Self::open(Make::Chromium, Command::new("chromedriver").arg("--port=0"), "successfully on port ", wanted)
    }

    pub fn firefox() -> Self {
        let options = json!({
            "binary": which::which("firefox-esr").unwrap(),
            "args": ["--headless", "--width=1280", "--height=900"],
        });
        let mut driver = Command::new(programs().join("geckodriver"));
        // The colour scheme is a setting of the browser, out of a page's reach.
        driver.args(["--port=0", "--websocket-port=0", "--allow-system-access"]).stderr(Stdio::null());
        Self::open(Make::Firefox, &mut driver, "Listening on 127.0.0.1:", json!({ "moz:firefoxOptions": options }))
    }

    /// The driver prints its port after `before_port`.
    fn open(make: Make, driver: &mut Command, before_port: &str, mut wanted: Value) -> Self {
        let mut driver = driver.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once(before_port)?.1.trim_end_matches('.').to_owned()));
        // A full pipe would hold the browser up.
        std::thread::spawn(move || lines.count());
        let mut browser =
            Self { make, driver, address: format!("127.0.0.1:{}", port.unwrap()), session: "/session".to_owned() };
        // A test answers each question itself, and signs its own certificates.
        wanted["unhandledPromptBehavior"] = json!("ignore");
        wanted["acceptInsecureCerts"] = json!(true);
        wanted["timeouts"] = json!({ "script": 110_000 });
        let id = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", text(&id["sessionId"]));
        browser
    }

    /// With no HTTP library, which the benchmark would take long to link.
    fn exchange(&self, method: &str, path: &str, body: &str) -> io::Result<Value> {
        let Self { address, session, .. } = self;
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        let headers = format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{method} {session}{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())?;
        let mut answer = BufReader::new(stream);
        let head = answer.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
        let length = length.last().ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(serde_json::from_reader(answer.take(length))?)
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<Value, String> {
        let value = self.exchange(method, path, body).unwrap()["value"].take();
        if value["error"].is_string() && value["stacktrace"].is_string() {
            Err(text(&value["message"]).to_owned())
        } else {
            Ok(value)
        }
    }

    pub fn call(&self, path: &str, body: Value) -> Result<Value, String> {
        self.send("POST", path, &body.to_string())
    }

    pub(super) fn get(&self, path: &str) -> Result<Value, String> {
        self.send("GET", path, "")
    }

    pub fn visit(&self, url: &str) {
        self.call("/url", json!({ "url": url })).unwrap();
    }

    #[track_caller]
    pub fn script(&self, script: &str) -> Value {
        self.call("/execute/sync", json!({ "script": script, "args": [] })).unwrap()
    }

    fn devtools(&self, command: &str, params: Value) {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": params })).unwrap();
    }

    pub(super) fn prefer(&self, scheme: Scheme) {
        let (name, setting) = match scheme {
            Scheme::Dark => ("dark", 0),
            Scheme::Light => ("light", 1),
        };
        match self.make {
            Make::Chromium => self.devtools(
                "Emulation.setEmulatedMedia",
                json!({ "features": [{ "name": "prefers-color-scheme", "value": name }] }),
            ),
            Make::Firefox => {
                self.call("/moz/context", json!({ "context": "chrome" })).unwrap();
                self.script(&format!(
                    "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', {setting})"
                ));
                self.call("/moz/context", json!({ "context": "content" })).unwrap();
            }
        }
        let holds = format!("return matchMedia('(prefers-color-scheme: {name})').matches");
        until(name, || self.script(&holds) == true);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.exchange("DELETE", "", "");
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
