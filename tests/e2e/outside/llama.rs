//! The `openai` agent against llama.cpp's server with a small model: a real tokenizer, and a real bill.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::mock::installed;
use crate::harness::{Home, eventually, text, until};

struct Server(Child, SocketAddr);

impl Server {
    fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = Command::new(installed("llama-server"));
        server.arg("--model").arg(installed("small.gguf")).args(["--port", &address.port().to_string()]);
        // With no cache, its own counters hold every token of every prompt.
        server.args(["--metrics", "--no-cache-prompt", "--temp", "0", "--parallel", "1", "--ctx-size", "8192"]);
        let server = Self(server.stderr(Stdio::null()).spawn().unwrap(), address);
        until("the model to load", || server.get("/health").contains("\"ok\""));
        server
    }

    fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(self.1) {
            let _ = write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer));
        }
        answer
    }

    fn counted(&self) -> [u64; 2] {
        let metrics = self.get("/metrics");
        let counter = |name| metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap();
        ["llamacpp:prompt_tokens_total", "llamacpp:tokens_predicted_total"].map(counter)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs llama.cpp and a model"]
fn a_real_model_answers_and_its_own_counters_match_the_ledger_and_stay_within_the_budget() {
    let (home, server) = (Home::started(), Server::start());
    let agent = format!("agent = {{ kind = 'openai', base_url = 'http://{}', args = ['--max-tokens=60'] }}", server.1);
    // A model this small may say anything, the prompt's own tags included.
    let to_its_end = |name: &str, keys: &str| {
        home.add(name, &format!("access = 'read'\nloop.stall_after = 'never'\n{keys}\n{agent}"));
        // A slow machine takes minutes over the whole, so each call gets the usual patience.
        let mut spent = Value::Null;
        loop {
            let run = eventually("its next call, or its end", || {
                let run = home.runs(name).pop()?;
                run["awaits"].is_string().then(|| home.ok(&format!("reply {} yes", run["id"])));
                (run["state"] == "ended" || run["usage"] != spent).then_some(run)
            });
            if run["state"] == "ended" {
                break run;
            }
            spent = run["usage"].clone();
        }
    };
    let run = to_its_end("ask", "prompt = 'What is the capital of France?'\nloop.max_passes = 1");
    println!("{}", home.ok("logs 1"));
    // It may also run on past every cap, which is no reply.
    assert!(!text(&run["reply"]).is_empty() || text(&run["reason"]).contains("ran into its cap"), "{run}");
    assert_eq!([&run["usage"]["input"], &run["usage"]["output"]], server.counted());

    // Digits and rare characters take a token for each byte, the most that there can be.
    let keys = "context = 'continue'\nloop.max_passes = 'unlimited'\nbudget.tokens_per_run = '7k'";
    let before: u64 = server.counted().iter().sum();
    let run = to_its_end("dense", &format!("prompt = 'Repeat: {}'\n{keys}", "7𓀀1ꙮ".repeat(60)));
    let billed = server.counted().iter().sum::<u64>() - before;
    println!("{billed} of 7000 tokens in {} passes", run["passes"]);
    assert_eq!((text(&run["outcome"]), run["usage"]["tokens"].as_u64()), ("over_budget", Some(billed)));
    assert!((1..=7000).contains(&billed), "{billed}");
}
