//! Other agents that carry on while a routine's own has to wait.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, assert_has, text, until};
use crate::provider::{KEY, Provider, Step};
use crate::quota::{calls, claude, report, subscribed, warnings};

const LOOP: &str = "loop = { until = 'echo not yet; test -e done', max_passes = 1 }";

fn limit() -> Step {
    Step::Fail(429, "retry-after: 7200\r\n", json!({ "type": "rate_limit_error", "message": "slow down" }))
}

fn script(name: &str, script: &str) -> String {
    format!("[agents.{name}]\nkind = 'command'\ncommand = ['sh', '-c', '''{script}''']\n")
}

fn passes(home: &Home, run: &Value) -> Vec<String> {
    let details = home.json(&format!("show {}", run["id"]))["pass_details"].clone();
    details
        .as_array()
        .unwrap()
        .iter()
        .map(|it| ["agent", "model", "outcome"].map(|key| text(&it[key])).join(" "))
        .collect()
}

#[test]
fn a_fallback_that_is_added_to_a_waiting_run_gets_all_that_the_first_agent_had() {
    let mut home = subscribed();
    let spends = r#"echo '{"type":"usage","model":"m","input_tokens":800}'"#;
    home.write(
        "../home/config.toml",
        script("local", &format!("cat > prompt; echo \"[$LOOPD_MODEL]\" > done; {spends}; echo Done.")),
    );
    report(&home, 0.95, 0.1, 9999);
    home.start();
    let keys = format!("model = 'haiku'\n{LOOP}");
    home.add("job", &claude("touch half; work", &keys));
    home.await_wait("job", "quota");
    home.ok("tell 1 Mind-the-gap");
    home.end(Signal::TERM);
    home.write("../home/config.toml", format!("fallback = ['gemini', 'local']\n{}", home.read("../home/config.toml")));
    home.start();

    let run = home.await_run("job", "verified");
    assert_eq!(passes(&home, &run), ["claude claude-haiku-5-5 cancelled", "local m ok"]);
    assert_eq!((&run["usage"]["tokens"], home.read("done"), calls(&home)), (&json!(10_000), "[]\n".to_owned(), 1));
    for part in
        ["Mind-the-gap", "not yet", "Notes that you keep", "Another agent made the last pass", "pass 1 of at most 1"]
    {
        assert_has(home.read("prompt"), part);
    }
    assert_has(home.ok("logs 1"), "`local` stands in; for `claude`, it waits until");
}

#[test]
fn a_providers_limit_hands_over_the_pass_and_its_judge_and_the_first_agent_comes_back() {
    let (mut home, provider) = (Home::new(), Provider::start([limit(), Step::Say("Mine.\n<verdict>yes</verdict>")]));
    home.write("../home/config.toml", script("local", "echo Theirs.; echo '<verdict>yes</verdict>'"));
    home.start();
    let keys = "fallback = 'local'\ncron = '@yearly'\nwhen = 'echo >> gates'\nloop.until = { judge = 'It is done.' }";
    home.add("job", &format!("prompt = 'p'\n{}\n{keys}", provider.agent("openai")));
    let run = home.json("start job --wait");
    assert_eq!((text(&run["outcome"]), passes(&home, &run)), ("reviewed", vec!["local  ok".to_owned()]));
    assert_eq!((provider.seen().len(), home.read("gates")), (1, "\n".to_owned()));

    home.add("other", &format!("prompt = 'p'\naccess = 'read'\n{}", provider.agent("openai")));
    home.ok("start other");
    home.await_wait("other", "provider");
    home.ok("resume other");
    assert_eq!(passes(&home, &home.json("start job --wait")), ["openai m ok"]);
}

#[test]
fn a_failure_or_a_spent_budget_is_no_reason_to_fall_back_and_one_budget_covers_all() {
    let home = subscribed();
    let spends = r#"echo '{"type":"usage","input_tokens":2000}'"#;
    home.write(
        "../home/config.toml",
        format!("fallback = ['local']\n{}", script("local", &format!("touch stood-in; {spends}; sleep 999"))),
    );
    assert_eq!(home.run("fails", &claude("call tool_use; exit 1", ""))["outcome"], "failed");
    assert_eq!(
        home.run("dear", &claude("call tool_use; sleep 999", "budget.tokens_per_run = 100"))["outcome"],
        "over_budget"
    );
    assert!(!home.path("stood-in").exists());
    report(&home, 0.1, 0.8, 9999);
    let run = home.run("both", &claude("work", "budget.tokens_per_run = '10k'"));
    assert_eq!((text(&run["outcome"]), &run["usage"]["tokens"]), ("over_budget", &json!(11_200)));
    assert_has(&warnings(&home)[0], "Meanwhile `local` carries on");
}

#[test]
fn a_fallback_that_cannot_work_costs_no_pass_and_the_run_waits_for_its_own_agent() {
    let mut home = subscribed();
    let refuses = Provider::start([Step::Fail(401, "", json!({ "type": "authentication_error", "message": "no" }))]);
    let paid = format!("[agents.paid]\nkind = 'anthropic'\nbase_url = '{}'\napi_key_env = 'KEY'", refuses.url);
    home.write("../home/config.toml", format!("env_file = 'secrets.env'\n{paid}"));
    home.write("../home/secrets.env", format!("KEY={KEY}"));
    report(&home, 0.1, 0.8, 9999);
    home.start();
    let keys = format!("fallback = ['codex', 'paid']\n{LOOP}");
    let told = home.add("job", &claude("work; touch done; finish Done.", &keys));
    assert_has(&told, "the fallback `paid` costs money, and `claude` does not");
    assert_has(&told, "the fallback `codex` is passed over: the agent `codex` is not on PATH");
    assert_has(text(&home.await_wait("job", "quota")["reason"]), "; for `paid`, it waits until");
    assert!(
        warnings(&home).iter().any(|it| it.starts_with("The fallback `paid` cannot work")) && refuses.seen().len() == 1
    );

    report(&home, 0.1, 0.1, 9999);
    home.add("job", &claude("work; touch done; finish Done.", &format!("{keys}\nbudget.quota_week = '95%'")));
    until("its end", || home.runs("job")[0]["outcome"] == "verified");
}

#[test]
fn a_fallback_that_cannot_start_is_passed_over_and_named() {
    let mut home = subscribed();
    let broken = "[agents.broken]\nkind = 'acp'\ncommand = ['sh', '-c', 'echo not logged in >&2; exit 3']\n";
    home.write("../home/config.toml", script("local", "touch done; echo Done.") + broken);
    report(&home, 0.95, 0.1, 9999);
    home.start();
    home.add("job", &claude("work", &format!("fallback = ['broken', 'local']\n{LOOP}")));
    assert_eq!(home.await_run("job", "ended")["outcome"], "verified");
    assert_has(warnings(&home).concat(), "The fallback `broken` cannot work");
}
