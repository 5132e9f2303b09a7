//! Answers through a real ntfy server.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::Value;

use super::mock::installed;
use crate::chat::asking;
use crate::harness::{Home, eventually, text, until};
use crate::http;
use crate::steering::{ended, story};

struct Server {
    process: Home,
    address: String,
}

impl Server {
    fn new() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut server = Self { process: Home::new(), address };
        server.process.link("ntfy", &installed("ntfy"));
        server.start();
        server
    }

    fn start(&mut self) {
        let options = [
            "--listen-http",
            &self.address,
            "--cache-file",
            "cache.db",
            "--visitor-request-limit-exempt-hosts",
            "127.0.0.1",
        ];
        let mut serve = self.process.command("ntfy", ["--log-level", "error", "serve"].into_iter().chain(options));
        self.process.launch(&mut serve);
        until("ntfy", || TcpStream::connect(&self.address).is_ok());
    }

    /// Waits for the `nth` message, from 1, with this in its title or its text.
    #[track_caller]
    fn message(&self, part: &str, nth: usize) -> Value {
        eventually(part, || {
            let all = http::send("GET", &format!("http://{}/alerts/json?poll=1", self.address), &[], "").text;
            all.lines().filter(|line| line.contains(part)).nth(nth - 1).map(|line| line.parse().unwrap())
        })
    }

    fn write(&self, text: &str) {
        assert_eq!(http::send("POST", &format!("http://{}/replies", self.address), &[], text).status, 200);
    }
}

/// As the phone does it.
fn press(message: &Value, label: &str) {
    let action = message["actions"].as_array().unwrap().iter().find(|it| it["label"] == label).unwrap();
    assert_eq!(http::send("POST", text(&action["url"]), &[], text(&action["body"])).status, 200);
}

#[test]
#[ignore = "needs ntfy"]
fn a_button_answers_once_across_a_kill_of_the_daemon_and_of_the_server() {
    let (mut server, mut home) = (Server::new(), Home::new());
    let topics = format!("url = 'http://{0}/alerts'\nreply_url = 'http://{0}/replies'", server.address);
    home.write(
        "../home/config.toml",
        format!("url = 'https://l.example'\n[channels.phone]\nkind = 'ntfy'\nanswers = true\n{topics}"),
    );
    home.start();
    home.add("job", &asking());
    let first = server.message("May I drop it?", 1);
    assert_eq!(first["click"], "https://l.example/runs/1");
    ["/brake", "/reply 1 from a stranger", "0123456789ab:yes"].iter().for_each(|text| server.write(text));
    home.end(Signal::KILL);
    press(&first, "No");
    home.start();
    let second = server.message("Which name?", 1);
    home.end(Signal::KILL);
    home.start();
    press(&first, "Yes");
    server.message("has been answered already", 1);

    server.process.end(Signal::KILL);
    server.start();
    let hint = text(&second["message"]).rsplit(": ").next().unwrap();
    server.write(&hint.replace("TEXT", "Call it Größe."));
    press(&server.message("waits for approval", 1), "Approve");
    let run = ended(&home, 1);
    assert_eq!(
        (story(&run, "answer"), text(&run["outcome"])),
        (vec!["No.".to_owned(), "Call it Größe.".to_owned()], "reviewed")
    );
}
