//! The built-in agents, against the mock provider.

use serde_json::{Value, json};

use crate::harness::{Home, assert_has, text};
use crate::provider::{KEY, Provider, Step, last_result};

const KINDS: [&str; 2] = ["anthropic", "openai"];

#[test]
fn the_tools_do_a_job_and_a_request_stays_small() {
    for kind in KINDS {
        let provider = Provider::start([
            Step::Tool("write_file", json!({ "path": "src/a.txt", "content": "one\ntwo\n" })),
            Step::Tool("edit_file", json!({ "path": "src/a.txt", "old": "o", "new": "0" })),
            Step::Tool("edit_file", json!({ "path": "src/a.txt", "old": "two", "new": "Fixed" })),
            Step::Tool("search", json!({ "text": "FIXED", "path": "src" })),
            Step::Tool("read_file", json!({ "path": "src/a.txt", "line": 2 })),
            Step::Tool("read_file", json!({ "path": "src" })),
            Step::Tool("read_file", json!({ "path": "/dev/zero" })),
            Step::Tool("bash", json!({})),
            Step::Tool("bash", json!({ "command": "sleep 600 & echo $! > pid; echo out; echo err >&2; exit 3" })),
            Step::Say("Done."),
        ]);
        let home = Home::new();
        let run =
            home.run("job", &format!("prompt = 'p'\nuntil = 'grep -q Fixed src/a.txt'\n{}", provider.agent(kind)));
        assert_eq!((text(&run["outcome"]), &run["usage"]["tokens"]), ("verified", &json!(provider.billed())), "{run}");
        let seen = provider.seen();
        let expected = [
            "wrote 8 bytes",
            "error: `old` occurs 2 times",
            "wrote 10 bytes",
            "src/a.txt:2: Fixed\n",
            "Fixed\n",
            "a.txt\n",
            "error: this is not a plain file of 16 MiB at most",
            "error: `command` is missing, or was cut off",
            "out\nerr\n[exit status: 3]",
        ];
        assert_eq!(seen[1..].iter().map(last_result).collect::<Vec<_>>(), expected);
        assert!(seen[0].body.to_string().len() < 4096 && !home.is_alive("pid"));
    }
}

#[test]
fn access_decides_what_is_offered_and_where_a_write_may_land() {
    let write = |path| Step::Tool("write_file", json!({ "path": path, "content": "x" }));
    for (access, tools, made) in
        [("read", 2, [false; 4]), ("edit", 5, [true, false, false, true]), ("full", 5, [true; 4])]
    {
        let touch = Step::Tool("bash", json!({ "command": "touch touched" }));
        let provider =
            Provider::start([write("here"), write("new/../../up"), write("link/linked"), touch, Step::Say("Tried.")]);
        let home = Home::new();
        std::os::unix::fs::symlink("../user", home.path("link")).unwrap();
        let run = home.run("job", &format!("prompt = 'p'\naccess = '{access}'\n{}", provider.agent("openai")));
        assert_eq!(
            ["here", "../up", "../user/linked", "touched"].map(|name| home.path(name).exists()),
            made,
            "{access}"
        );
        assert_eq!(
            ["(here)", "/up)", "/linked)", "touched)"].map(|it| !text(&run["reason"]).contains(it)),
            made,
            "{run}"
        );
        assert_eq!(provider.seen()[0].body["tools"].as_array().unwrap().len(), tools);
    }
}

#[test]
fn it_tries_again_after_an_overload_and_a_broken_stream_under_either_meter() {
    for (kind, meter) in KINDS.into_iter().zip(["proxy", "stream"]) {
        let provider = Provider::start([
            Step::Fail(529, "", json!("busy")),
            Step::Drop,
            Step::Tool("bash", json!({ "command": "env" })),
            Step::Say("Done."),
        ]);
        let home = Home::new();
        home.write("keys.env", format!("{}_API_KEY={KEY}", kind.to_uppercase()));
        let agent = provider.agent(kind).replace(" }", &format!(", meter = '{meter}' }}"));
        let run = home.run("job", &format!("prompt = 'p'\nenv_file = 'keys.env'\n{agent}"));
        assert_eq!((text(&run["reply"]), &run["usage"]["estimated"]), ("Done.", &json!(true)), "{run}");
        let last = provider.seen().pop().unwrap();
        assert!(
            last.head.contains(KEY) && last_result(&last).contains("LOOPD_RUN=1") && !last_result(&last).contains(KEY)
        );
    }
}

#[test]
fn a_conversation_goes_on_across_passes_and_runs_until_it_overflows() {
    let overflow = Step::Fail(400, "", json!({ "code": "context_length_exceeded" }));
    let provider =
        Provider::start([Step::Say("One."), Step::Say("Two."), Step::Say("Three."), overflow, Step::Say("Anew.")]);
    let (home, keys) = (Home::new(), format!("prompt = 'p'\ncontext = 'continue'\n{}", provider.agent("anthropic")));
    assert_eq!(home.run("job", &format!("{keys}\nloop.max_passes = 2"))["reply"], "Two.");
    assert_eq!(["Three.", "Anew.", "Anew."].map(|reply| home.run("job", &keys)["reply"] == reply), [true; 3]);
    home.run("job", &keys.replace("continue", "fresh"));
    let lengths: Vec<_> = provider.seen().iter().map(|call| call.body["messages"].as_array().unwrap().len()).collect();
    assert_eq!(lengths, [1, 3, 5, 7, 1, 3, 1]);
}

#[test]
fn a_conversation_too_large_for_any_run_gives_way_to_a_new_one() {
    let provider =
        Provider::start([Step::Tool("bash", json!({ "command": "yes | head -c 9000" })), Step::Say("Done.")]);
    let (home, keys) = (Home::new(), format!("prompt = 'p'\ncontext = 'continue'\n{}", provider.agent("openai")));
    home.run("job", &keys);
    assert_eq!(home.run("job", &format!("{keys}\nbudget.tokens_per_run = '9k'"))["reply"], "Done.");
    assert_eq!(provider.seen()[2].body["messages"].as_array().unwrap().len(), 2);
}

#[test]
fn a_server_that_is_down_or_a_missing_key_is_named() {
    let home = Home::started();
    // Bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    home.add(
        "down",
        &format!("prompt = 'p'\nevery = '1h'\npause_after = 1\nagent = {{ kind = 'openai', base_url = '{url}' }}"),
    );
    let run = home.await_run("down", "failed");
    assert_eq!((text(&home.status("down")["state"]), &run["usage"]["tokens"]), ("active", &json!(0)));
    assert_has(text(&run["reason"]), &format!("cannot be reached: {url}/v1: Connection refused"));

    assert_has(
        text(&home.run("keyless", "prompt = 'p'\nagent = 'anthropic'")["reason"]),
        "put ANTHROPIC_API_KEY in an `env_file`",
    );
    assert_has(home.ok("check keyless.toml"), "the `anthropic` agent has no key");
}

fn with_model(provider: &Provider, kind: &str, model: &str) -> String {
    format!("prompt = 'p'\nmodel = '{model}'\n{}", provider.agent(kind))
}

#[test]
fn a_model_that_takes_no_tools_in_chat_gets_responses_and_keeps_its_reasoning() {
    let provider = Provider::start([Step::Tool("bash", json!({ "command": "echo ran" })), Step::Say("Done.")]);
    let (home, keeps) = (Home::new(), "context = 'continue'");
    let run = home.run("job", &format!("{keeps}\n{}", with_model(&provider, "openai", "gpt-6-astra")));
    assert_eq!((text(&run["reply"]), &run["usage"]["tokens"]), ("Done.", &json!(provider.billed())));
    let second = &provider.seen()[1];
    assert!(second.head.starts_with("post /v1/responses ") && last_result(second).starts_with("ran"));
    assert_eq!([&second.body["store"], &second.body["input"][1]["encrypted_content"]], [&json!(false), &json!("x")]);

    // What was said in one dialect is not sent in the other.
    assert_eq!(home.run("job", &format!("{keeps}\n{}", with_model(&provider, "openai", "qwen3")))["reply"], "Done.");
    let third = &provider.seen()[2];
    assert!(third.head.starts_with("post /v1/chat/completions "));
    assert_eq!(third.body["messages"].as_array().unwrap().len(), 2);
}

fn chat(delta: Value, reason: &str) -> Step {
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 9 });
    Step::Events(
        json!([{ "choices": [{ "delta": delta }] }, { "choices": [{ "finish_reason": reason }], "usage": usage }]),
    )
}

#[test]
fn reasoning_goes_back_with_every_message_that_calls_a_tool_even_where_there_was_none() {
    let calls = json!([{ "id": "t", "function": { "name": "bash", "arguments": "{\"command\":\"true\"}" } }]);
    let provider = Provider::start([
        chat(json!({ "reasoning_content": "Hm.", "tool_calls": calls }), "tool_calls"),
        chat(json!({ "tool_calls": calls }), "tool_calls"),
        Step::Say("Done."),
    ]);
    assert_eq!(Home::new().run("job", &with_model(&provider, "openai", "thinker"))["reply"], "Done.");
    let sent = &provider.seen()[2].body["messages"];
    assert_eq!([2, 4].map(|at| sent[at]["reasoning_content"].clone()), ["Hm.", ""]);
}

#[test]
fn half_a_reply_is_finished_or_fails_and_says_why() {
    let usage = json!({ "input_tokens": 9, "output_tokens": 9 });
    let anthropic = |reason| {
        Step::Events(json!([
            { "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "Half " } },
            { "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage },
        ]))
    };
    let responses = |reason| {
        let whole = json!({ "status": "incomplete", "incomplete_details": { "reason": reason }, "usage": usage });
        Step::Events(json!([
            { "type": "response.output_text.delta", "delta": "Half " }, { "type": "response.incomplete", "response": whole },
        ]))
    };
    let half = || json!({ "content": "Half " });
    for (kind, model, cut, stopped) in [
        (
            "anthropic",
            "m",
            anthropic("max_tokens"),
            vec![("refusal", anthropic("refusal")), ("too long", anthropic("model_context_window_exceeded"))],
        ),
        ("openai", "m", chat(half(), "length"), vec![("content_filter", chat(half(), "content_filter"))]),
        (
            "openai",
            "gpt-6-astra",
            responses("max_output_tokens"),
            vec![("content_filter", responses("content_filter"))],
        ),
    ] {
        let run = |steps: Vec<Step>| Home::new().run("job", &with_model(&Provider::start(steps), kind, model));
        assert_eq!(run(vec![cut.clone(), Step::Say("and whole.")])["reply"], "Half and whole.");
        for (why, step) in stopped.into_iter().chain([("--max-tokens=N", cut)]) {
            let run = run(vec![step]);
            assert_eq!(run["outcome"], "failed", "{run}");
            assert_has(text(&run["reason"]), why);
        }
    }
}
