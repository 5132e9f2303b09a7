//! What a provider's limits and refusals do to runs and routines.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, text, until};
use crate::provider::{Provider, Step};

fn limit() -> Step {
    Step::Fail(429, "retry-after: 7200\r\n", json!({ "type": "rate_limit_error", "message": "slow down" }))
}

fn kinds(home: &Home) -> Vec<String> {
    let mut kinds: Vec<_> =
        home.json("inbox").as_array().unwrap().iter().map(|item| text(&item["kind"]).to_owned()).collect();
    kinds.sort();
    kinds
}

#[test]
fn a_limit_parks_every_run_of_that_agent_and_no_other_and_costs_no_pass() {
    let provider = Provider::start([Step::Tool("bash", json!({ "command": "true" })), limit(), Step::Say("Done.")]);
    let mut home = Home::new();
    home.write("../home/config.toml", "max_concurrent = 1");
    home.start();
    let keys = format!("prompt = 'p'\npause_after = 1\n{}", provider.agent("openai"));
    home.add("first", &format!("{keys}\nloop = {{ max_passes = 1, until = {{ promise = 'Done.' }} }}"));
    assert_has(text(&home.await_run("first", "waiting")["reason"]), "429 slow down");
    home.write("woken", "");
    home.add("second", &format!("{keys}\nevery = '1s'\nwhen = {{ file = 'woken' }}"));
    home.await_run("second", "backoff");
    home.add("other", &agent("echo fine", ""));
    home.ok("start other --wait");

    home.end(Signal::KILL);
    home.start();
    let waiting = |name| home.runs(name).iter().filter(|run| run["state"] == "waiting").count();
    assert_eq!((waiting("first"), waiting("second"), provider.seen().len()), (1, 1, 2));
    assert_has(home.ok("status"), "second: it waits until");
    assert_eq!(kinds(&home), ["finding", "warning"]);

    std::fs::remove_file(home.path("woken")).unwrap();
    home.ok("resume first");
    let run = home.await_run("first", "claimed");
    assert_eq!([&run["passes"], &run["usage"]["tokens"]], [1, provider.billed()]);
    until("the second to look at its gate again", || home.runs("second")[0]["skip"] == "gate");
    assert_eq!(provider.seen().len(), 3);
}

#[test]
fn a_parked_run_goes_on_by_itself_at_the_reset_with_a_daemon_or_without() {
    // One more than a built-in agent retries by itself.
    let script = || vec![Step::Fail(429, "retry-after: 0\r\n", Value::Null); 4].into_iter().chain([Step::Say("Done.")]);
    let (home, provider, other) = (Home::started(), Provider::start(script()), Provider::start(script()));
    home.add("job", &format!("prompt = 'p'\n{}", provider.agent("anthropic")));
    home.ok("start job");
    let foreground = home.run("here", &format!("prompt = 'p'\naccess = 'read'\n{}", other.agent("anthropic")));
    for run in [home.await_run("job", "ok"), foreground] {
        assert_eq!((text(&run["outcome"]), &run["passes"]), ("ok", &json!(1)));
        assert_has(home.ok(&format!("logs {}", run["id"])), "it waits until");
    }
}

#[test]
fn an_overload_backs_off_and_a_waiting_run_can_be_stopped() {
    let (home, provider) =
        (Home::started(), Provider::start([Step::Fail(529, "", json!({ "type": "overloaded_error" }))]));
    home.add("job", &format!("prompt = 'p'\nevery = '1h'\n{}", provider.agent("anthropic")));
    assert_has(text(&home.await_run("job", "waiting")["reason"]), "overloaded");
    assert_eq!(home.json("start job")["id"], 1);
    home.ok("stop job");
    assert_eq!((home.await_run("job", "cancelled")["passes"].as_u64(), kinds(&home).len()), (Some(0), 0));
}

#[test]
fn a_judges_limit_parks_the_run_and_the_work_is_not_done_twice() {
    let (home, provider) = (Home::started(), Provider::start([limit(), Step::Say("<verdict>yes</verdict>")]));
    home.add(
        "job",
        &agent("echo x >> worked; echo did it", &format!("until = {{ judge = 'done', {} }}", provider.agent("openai"))),
    );
    home.await_run("job", "waiting");
    home.ok("resume job");
    assert_eq!((home.await_run("job", "reviewed")["passes"].as_u64(), &*home.read("worked")), (Some(1), "x\n"));
}

#[test]
fn a_refused_key_or_an_empty_account_pauses_at_once_and_tells_the_owner() {
    for (error, said, keys) in [
        (
            Step::Fail(401, "", json!({ "message": "bad key" })),
            "refused the key or the login: 401 bad key",
            "every = '1s'\npause_after = 'never'",
        ),
        (Step::Fail(429, "", json!({ "type": "insufficient_quota" })), "no credit", "until = { promise = 'Done.' }"),
    ] {
        let (home, provider) = (Home::started(), Provider::start([error, Step::Say("Done.")]));
        home.add("job", &format!("prompt = 'p'\n{keys}\n{}", provider.agent("openai")));
        assert_has(text(&home.await_state("job", "paused")["reason"]), said);
        assert_eq!((kinds(&home), provider.seen().len()), (vec!["failure".to_owned(), "pause".to_owned()], 1));
        home.ok("resume job");
        until("a run that works", || home.runs("job").iter().any(|run| run["reply"] == "Done."));
    }
}

#[test]
fn what_an_agent_says_of_limits_and_keys_changes_nothing() {
    let home = Home::started();
    home.add("job", &agent("echo '429 rate_limit_error 401 authentication_error'; exit 173", "every = '1h'"));
    home.await_run("job", "failed");
    assert_eq!(home.status("job")["state"], "active");
}

#[test]
fn a_limit_that_no_wait_lifts_ends_the_run_and_one_on_the_account_pauses_the_routine() {
    let home = Home::started();
    let too_large = json!({ "code": "rate_limit_exceeded", "message": "Request too large for m" });
    let anthropic = |status, kind, message| Step::Fail(status, "", json!({ "type": kind, "message": message }));
    let no_quota = json!({
        "status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded for metric: m, limit: 0, model: m",
        "details": [{ "retryDelay": "120s" }],
    });
    let codes = ["api_key_spend", "project_spend", "organization_spend", "organization_usage"].map(|whose| {
        (
            Step::Fail(429, "", json!({ "code": format!("{whose}_limit_exceeded"), "message": "Spent." })),
            "Spent.",
            "paused",
        )
    });
    let worded = [
        (
            Step::Events(json!([{ "type": "response.failed", "response": { "error": too_large } }])),
            "too large",
            "active",
        ),
        (
            anthropic(429, "rate_limit_error", "Extra usage is required for long context requests."),
            "long context",
            "active",
        ),
        (
            anthropic(429, "rate_limit_error", "Usage credits are required for long context requests."),
            "long context",
            "active",
        ),
        (Step::Fail(429, "", no_quota), "limit: 0", "paused"),
        (
            anthropic(400, "invalid_request_error", "You have reached your specified API usage limits."),
            "usage limits",
            "paused",
        ),
        (
            anthropic(400, "invalid_request_error", "You have reached your specified workspace API usage limits."),
            "usage limits",
            "paused",
        ),
    ];
    for (number, (step, why, state)) in worded.into_iter().chain(codes).enumerate() {
        let (name, provider) = (format!("job{number}"), Provider::start([step]));
        home.add(&name, &format!("prompt = 'p'\nmodel = 'gpt-6-astra'\nevery = '1d'\n{}", provider.agent("openai")));
        assert_has(text(&home.await_run(&name, "failed")["reason"]), why);
        assert_eq!((text(&home.status(&name)["state"]), provider.seen().len()), (state, 1), "{why}");
    }
}

#[test]
fn a_limit_that_names_no_reset_is_not_waited_for_without_end() {
    let (home, provider) = (Home::started(), Provider::start([Step::Fail(429, "retry-after: 90\r\n", json!("No."))]));
    home.add("job", &format!("prompt = 'p'\nuntil = 'false'\n{}", provider.agent("openai")));
    for wait in 1..=30 {
        until("the next wait", || provider.seen().len() == wait && home.runs("job")[0]["state"] == "waiting");
        home.ok("resume job");
    }
    assert_has(text(&home.await_run("job", "failed")["reason"]), "no wait has helped");
    assert_eq!(provider.seen().len(), 31);
}
