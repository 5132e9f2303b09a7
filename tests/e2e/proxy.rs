//! The metering proxy. A `command` agent hands over its address and waits, and the test makes the calls.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, assert_has, eventually, text, until};
use crate::provider::{KEY, Provider, Step};

pub struct Pass {
    address: String,
    token: String,
}

impl Pass {
    /// It ends when the file `NAME.end` appears.
    pub fn start(home: &Home, provider: &Provider, name: &str, keys: &str) -> Self {
        home.write(&format!("{name}.toml"), routine(home, provider, name, keys));
        home.ok(&format!("add {name}.toml"));
        home.ok(&format!("start {name}"));
        Self::of(home, name)
    }

    fn of(home: &Home, name: &str) -> Self {
        let url = home.await_file(&format!("{name}.url"));
        let (address, token) = url.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
        Self { address: address.to_owned(), token: token.to_owned() }
    }

    /// Sends a request, and leaves its answer unread. In `head`, TOKEN stands for the pass's token.
    fn open(&self, head: &str, body: &Value) -> TcpStream {
        let (mut stream, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let head = head.replace("TOKEN", &self.token);
        let (line, headers) =
            head.split_once('\n').map_or((&*head, String::new()), |(line, it)| (line, format!("{it}\r\n")));
        write!(stream, "{line} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    }

    pub fn call(&self, head: &str, body: &Value) -> (u16, String) {
        answer(self.open(head, body))
    }
}

fn routine(home: &Home, provider: &Provider, name: &str, keys: &str) -> String {
    home.write("keys.env", format!("MY_KEY={KEY}\nCOPY='Bearer {KEY}'"));
    let script = format!(
        "env > {name}.env; echo $LOOPD_BASE_URL | cat > {name}.url; until [ -e {name}.end ]; do sleep 0.02; done; \
         echo $LOOPD_BASE_URL; echo '{{\"type\":\"usage\",\"input_tokens\":5}}'"
    );
    format!(
        "prompt = 'p'\naccess = 'read'\nenv_file = 'keys.env'\n{keys}\n[agent]\nkind = 'command'\nmeter = 'proxy'\n\
         base_url = '{}/api'\napi_key_env = 'MY_KEY'\ncommand = ['sh', '-c', '''{script} ''']",
        provider.url
    )
}

fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    let answer = String::from_utf8(answer).unwrap();
    (answer.get(9..12).map_or(0, |status| status.parse().unwrap()), answer)
}

const MESSAGES: &str = "POST /TOKEN/v1/messages";

fn message(cap: u64) -> Value {
    json!({ "model": "m", "max_tokens": cap, "stream": true, "messages": [{ "content": "word ".repeat(200) }] })
}

fn gauge(home: &Home, name: &str) -> [u64; 2] {
    ["spent", "reserved"].map(|field| home.status(name)["budget"][0][field].as_u64().unwrap())
}

#[test]
fn each_api_is_capped_and_booked_streamed_and_not_and_gets_the_real_key() {
    let (home, provider) = (Home::started(), Provider::start([Step::Say("Hello.")]));
    let pass = Pass::start(&home, &provider, "job", "");
    for stream in [true, false] {
        let gemini = if stream { "streamGenerateContent?alt=sse&key=TOKEN" } else { "generateContent" };
        for (head, path, key, cap) in [
            ("POST /v1/messages\nx-api-key: TOKEN", "/v1/messages", "x-api-key:", 32_000),
            ("POST /responses\nAuthorization: Bearer TOKEN", "/responses", "authorization: bearer", 32_000),
            (
                "POST /TOKEN/chat/completions\nAuthorization: Bearer unused",
                "/chat/completions",
                "authorization: bearer",
                8192,
            ),
            (&format!("POST /TOKEN/models/m:{gemini}"), "/models/m:", "x-goog-api-key:", 32_000),
        ] {
            let (status, reply) =
                pass.call(head, &json!({ "model": "m", "stream": stream && !head.contains("/models/") }));
            let seen = provider.seen().pop().unwrap();
            assert_eq!((status, reply.contains("Hello."), seen.cap), (200, true, Some(cap)), "{head}: {reply}");
            assert_has(&seen.head, &format!("post /api{path}"));
            assert_has(&seen.head, &format!("{key} {KEY}"));
            assert!(!seen.head.contains(&pass.token) && !seen.head.contains("unused"), "{}", seen.head);
            assert_eq!(
                reply.contains("sage"),
                !(stream && path.contains("chat")),
                "usage that nobody asked for: {reply}"
            );
            assert_eq!(gauge(&home, "job"), [provider.billed(), 0], "{head}");
        }
    }
    home.write("job.end", "");
    let run = home.await_run("job", "ok");
    assert_eq!([&run["usage"]["tokens"], &run["usage"]["estimated"]], [&json!(provider.billed()), &json!(false)]);
    assert!(text(&run["reply"]).ends_with("/[secret]"));
    assert!(!home.read("job.env").contains(KEY));
    assert_has(home.read("job.env"), &format!("MY_KEY={}", pass.token));
    assert_has(home.ok("show 1"), "proxy, as its profile has meter");
}

#[test]
fn only_a_live_passs_token_opens_it_and_only_metered_calls_get_through() {
    let (home, provider) = (Home::started(), Provider::start([Step::Say("Hello.")]));
    let (pass, other) = (Pass::start(&home, &provider, "job", ""), Pass::start(&home, &provider, "other", ""));
    for (head, expected) in [
        ("POST /v1/messages", 401),
        (&format!("POST /v1/messages\nx-api-key: {KEY}"), 401),
        (&format!("POST /{}/v1/messages", other.token), 401),
        ("POST /TOKEN/v1/messages/batches", 404),
        ("POST /TOKEN/v1/embeddings", 404),
        ("POST /TOKEN/../v1/messages", 404),
        ("POST /TOKEN/%2E%2e/v1/messages", 404),
        ("GET /TOKEN/responses\nupgrade: websocket", 426),
    ] {
        assert_eq!(pass.call(head, &message(9)).0, expected, "{head}");
    }
    assert_eq!(pass.call(MESSAGES, &json!("no object")).0, 400);
    assert!(provider.seen().is_empty());

    assert_eq!(pass.call("POST /TOKEN/v1/messages/count_tokens", &message(9)).0, 200);
    assert_eq!((provider.seen().len(), gauge(&home, "job")), (1, [0, 0]));
    home.write("job.end", "");
    home.await_run("job", "ok");
    until("its port to close", || TcpStream::connect(&pass.address).is_err());
}

#[test]
fn a_redirect_is_not_followed_by_the_proxy_or_the_agent() {
    let moved = Step::Fail(307, "location: /elsewhere/v1/messages\r\n", Value::Null);
    let (home, provider) = (Home::started(), Provider::start([moved]));
    let (status, reply) = Pass::start(&home, &provider, "job", "").call(MESSAGES, &message(9));
    assert_eq!((status, reply.contains("location"), provider.seen().len()), (400, false, 1));
}

#[test]
fn the_cap_is_lowered_to_fit_and_then_the_call_is_refused() {
    let (home, provider) = (Home::started(), Provider::start([Step::Write(4000)]));
    let pass = Pass::start(&home, &provider, "job", "budget.tokens_per_run = '10k'");
    let statuses = [(); 4].map(|()| pass.call(MESSAGES, &message(5000)).0);
    assert_eq!(statuses[..3], [200; 3]);
    let caps: Vec<_> = provider.seen().iter().map(|call| call.cap.unwrap()).collect();
    assert!(matches!(caps[..], [5000, 5000, 1024..1300]), "{caps:?}");

    let run = home.await_run("job", "over_budget");
    assert_eq!(run["usage"]["tokens"], provider.billed());
    assert!((9950..=10_000).contains(&provider.billed()), "{}", provider.billed());
    assert_has(text(&run["reason"]), "the next call needs room for 1.");
}

#[test]
fn a_call_waits_for_one_in_flight_and_keeps_its_cap() {
    let (mut home, provider) = (Home::new(), Provider::start([Step::Stall, Step::Say("Second.")]));
    home.write("../home/config.toml", "budget.tokens_per_day = '10k'");
    home.start();
    let (first, second) = (Pass::start(&home, &provider, "first", ""), Pass::start(&home, &provider, "second", ""));
    let stalled = first.open(MESSAGES, &message(6000));
    until("the first call", || provider.seen().len() == 1);
    let waiting = second.open(MESSAGES, &message(6000));
    // One that fits beside the first goes at once, and shows that the proxy has had its turn.
    assert_eq!(second.call(MESSAGES, &message(1)).0, 200);
    assert_eq!(provider.seen().len(), 2);

    provider.release();
    assert_eq!([answer(stalled).0, answer(waiting).0], [200, 200]);
    assert_eq!(provider.seen()[2].cap, Some(6000));
}

#[test]
fn a_call_that_is_cut_off_costs_its_reservation_and_one_that_is_turned_away_nothing() {
    for cut in ["agent", "provider", "daemon"] {
        let step = if cut == "provider" { Step::Drop } else { Step::Stall };
        let (mut home, provider) = (Home::started(), Provider::start([Step::Fail(400, "", json!("bad")), step]));
        let pass = Pass::start(&home, &provider, "job", "");
        assert_eq!((pass.call(MESSAGES, &message(7000)).0, gauge(&home, "job")), (400, [0, 0]));

        let call = pass.open(MESSAGES, &message(7000));
        until("the call", || provider.seen().len() == 2);
        match cut {
            "agent" => drop(call),
            "daemon" => {
                home.end(Signal::KILL);
                assert_eq!(home.await_run("job", "interrupted")["usage"]["output"], 7000);
                home.start();
            }
            _ => {}
        }
        let usage = eventually("the booking", || home.json("usage").get(0).cloned());
        assert_eq!(
            [&usage["output"], &usage["calls"], &usage["estimated"]],
            [&json!(7000), &json!(1), &json!(true)],
            "{cut}"
        );
        assert!(usage["tokens"].as_u64().unwrap() > provider.billed());
        assert_eq!(gauge(&home, "job")[1], 0);
    }
}

#[test]
fn with_no_daemon_a_dead_runs_reservation_holds_nobody_up() {
    let (home, provider) = (Home::new(), Provider::start([Step::Stall, Step::Say("Done.")]));
    home.write("../home/config.toml", "budget.tokens_per_day = '12k'");
    home.write("dead.toml", routine(&home, &provider, "dead", ""));
    let mut owner = home.command("loopctl", ["run", "dead.toml"]).stdout(std::process::Stdio::null()).spawn().unwrap();
    let _call = Pass::of(&home, "dead").open(MESSAGES, &message(5000));
    until("the call", || provider.seen().len() == 1);
    owner.kill().unwrap();
    owner.wait().unwrap();

    assert_eq!(home.run("job", &format!("prompt = 'p'\n{}", provider.agent("openai")))["reply"], "Done.");
    assert!(provider.seen()[1].cap.unwrap() < 5000);
}

#[test]
fn eight_routines_racing_for_one_budget_never_pass_it_however_the_daemon_is_killed() {
    const BUDGET: u64 = 150_000;
    let (mut home, provider) = (Home::new(), Provider::start([Step::Tool("read_file", json!({ "path": "r0.toml" }))]));
    home.write("../home/config.toml", format!("max_concurrent = 8\nbudget.tokens_per_day = {BUDGET}"));
    home.start();
    for number in 0..8 {
        let agent =
            provider.agent(["openai", "anthropic"][number % 2]).replace(" }", ", args = ['--max-tokens=1500'] }");
        // A limit on each run, so that the first to start cannot take it all.
        let keys = "prompt = 'p'\naccess = 'read'\nevery = '1s'\nbudget.tokens_per_run = '12k'";
        home.add(&format!("r{number}"), &format!("{keys}\n{agent}"));
        if number == 0 {
            home.ok("pause --all");
        }
    }
    home.ok("resume --all");
    for kill in 1..=5 {
        until("more spend", || provider.billed() > kill * BUDGET / 12);
        home.end(Signal::KILL);
        home.start();
    }
    let was_refused =
        |number| home.runs(&format!("r{number}")).iter().any(|run| text(&run["reason"]).contains("tokens_per_day"));
    until("each to be refused", || (0..8).all(was_refused));
    home.end(Signal::TERM);

    let rows = home.json("usage");
    let booked: u64 = rows.as_array().unwrap().iter().map(|row| row["tokens"].as_u64().unwrap()).sum();
    assert!(provider.billed() <= booked && booked <= BUDGET, "billed {}, booked {booked}", provider.billed());
    assert!(booked > BUDGET * 9 / 10 && rows.as_array().unwrap().len() >= 4, "{rows}");
}
