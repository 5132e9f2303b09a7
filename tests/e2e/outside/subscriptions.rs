//! The real Claude Code and Codex, logged in with dummy subscriptions, at their quotas.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::mock::{Mock, counts, install_agents};
use super::set_ups::log_in_to_chatgpt;
use crate::harness::{Home, assert_has, now, text, until};
use crate::repository::{IN_WORKTREE, Repository, git};

/// Seconds from the call that reaches a limit to its reset.
const SOON: u64 = 8;
const FAR: u64 = 99_999;

fn log_in(home: &Home, kind: &str, mock: &Mock) {
    let url = &mock.url;
    if kind == "claude" {
        let expires = (now().as_second() + 864_000) * 1000;
        let login = json!({ "accessToken": "sk-ant-oat01-dummy", "refreshToken": "dummy", "expiresAt": expires,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": "max" });
        home.write("../user/.claude/.credentials.json", json!({ "claudeAiOauth": login }).to_string());
        return home
            .write("../user/.claude/settings.json", json!({ "env": { "ANTHROPIC_BASE_URL": url } }).to_string());
    }
    log_in_to_chatgpt(home);
    let provider = format!(
        "chatgpt_base_url = '{url}/backend-api'\nmodel_provider = 'g'\n\
         model_providers.g = {{ name = 'g', base_url = '{url}/backend-api/codex', requires_openai_auth = true }}"
    );
    home.write("../user/.codex/config.toml", format!("{provider}\n{}", home.read("../user/.codex/config.toml")));
}

fn subscribed(kind: &str, script: &Value) -> (Home, Mock) {
    let mut home = Home::new();
    install_agents(&home);
    let mock = Mock::start(&home, script);
    log_in(&home, kind, &mock);
    home.start();
    (home, mock)
}

/// Codex cannot be made to wait for loopd, so on a busy machine its next call can get out first.
fn slack(kind: &str) -> usize {
    usize::from(kind == "codex")
}

fn seconds(call: &Value) -> f64 {
    call["t"].as_f64().unwrap()
}

fn stops_at_each_share_and_goes_on_after_the_reset(kind: &str) {
    let at = |name: &str, plan: Value| json!({ "shell": format!("touch {name}"), "plan": plan });
    let (week, short) =
        (json!({ "week": 0.8, "resets": [FAR, SOON] }), json!({ "short": 0.93, "resets": [SOON, FAR] }));
    let steps = [
        at("a", json!({ "week": 0.79 })),
        at("b", week),
        at("c", json!({})),
        at("d", json!({ "short": 0.5 })),
        at("e", short),
    ];
    let steps = [&steps[..], &[at("f", json!({})), at("done", json!({})), json!({ "text": "Done." })]].concat();
    let (mut home, mock) = subscribed(kind, &json!({ "plan": { "week": 0.1 }, "main": steps }));
    home.add(
        "job",
        &format!("prompt = 'MAIN_TASK'\nagent = '{kind}'\nloop = {{ until = 'test -e done', max_passes = 1 }}"),
    );
    for (limit, file) in [("quota_week = \"80%\"", "b"), ("quota_short = \"90%\"", "e")] {
        let waits = |run: &Value| run["waits_for"] == "quota" && text(&run["reason"]).contains(limit);
        until(limit, || home.runs("job").iter().any(waits));
        assert!(home.path(file).exists(), "the work of the call that was paid for is lost");
        home.end(Signal::KILL);
        home.start();
    }
    let run = home.await_run("job", "ended");
    assert_eq!(run["outcome"], "verified", "{}", home.ok("logs 1"));
    let calls = mock.calls();
    for limited in [1, 4] {
        let before_reset =
            calls[limited + 1..].iter().filter(|it| seconds(it) < seconds(&calls[limited]) + SOON as f64 - 1.0);
        assert!(before_reset.count() <= slack(kind), "{}", home.ok("logs 1"));
    }
    assert_eq!(run["usage"]["subscription_usd"], run["usage"]["usd"]);
}

fn makes_no_call_after_the_one_that_reveals_overage(kind: &str) {
    let (home, mock) =
        subscribed(kind, &json!({ "plan": { "short": 1, "overage": true }, "main": [{ "shell": "true" }] }));
    home.add("job", &format!("prompt = 'MAIN_TASK'\nagent = '{kind}'\nevery = '1d'\nbudget.quota_short = 'unlimited'"));
    home.await_wait("job", "quota");
    assert_has(home.json("inbox").to_string(), "overage = true");
    if kind == "claude" {
        assert_eq!(home.runs("job")[0]["usage"].get("subscription_usd"), None, "its call is charged");
    }
    println!("{kind} made {} calls in overage", mock.calls().len());
    assert!(mock.calls().len() <= 1 + slack(kind), "{}", home.ok("logs 1"));
}

fn four_loops_go_over_by_a_call_each_at_most(kind: &str) {
    let steps: Vec<_> = (0..99).map(|step| json!({ "shell": format!("echo {step}"), "delay": 0.5 })).collect();
    let (home, mock) = subscribed(kind, &json!({ "plan": { "week": 0.6, "rise": 0.01 }, "main": steps }));
    home.add("job", &format!("prompt = 'MAIN_TASK'\nagent = '{kind}'\naccess = 'read'\neach = {{ items = ['a', 'b', 'c', 'd'], parallel = 4 }}"));
    let is_at_the_limit = |run: &&Value| run["waits_for"] == "quota" && text(&run["reason"]).contains("quota_week");
    until("all four to wait", || home.runs("job").iter().filter(is_at_the_limit).count() == 4);
    let calls = mock.calls();
    println!("{kind} made {} calls after the one that reached the limit", calls.len() - 20);
    assert!(calls.len() - 20 <= 3 + slack(kind), "{}", calls.len());
}

macro_rules! for_each_subscription {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            #[ignore = "needs Claude Code"]
            fn claude() {
                super::$test("claude");
            }

            #[test]
            #[ignore = "needs Codex"]
            fn codex() {
                super::$test("codex");
            }
        }
    )*};
}

for_each_subscription!(
    stops_at_each_share_and_goes_on_after_the_reset,
    makes_no_call_after_the_one_that_reveals_overage,
    four_loops_go_over_by_a_call_each_at_most
);

#[test]
#[ignore = "needs the real agents"]
fn a_loop_goes_from_claude_to_codex_and_back() {
    let mut home = Home::new();
    install_agents(&home);
    let repository = Repository::with(&home, &[]);
    let full = json!({ "short": 0.95, "resets": [SOON, FAR] });
    let steps = json!([{ "shell": "echo one > one; echo 'Mind the gap.' >> \"$LOOPD_NOTES\"", "plan": full }, { "shell": "echo three > three" }, { "text": "Done." }]);
    let claude = Mock::start(&home, &json!({ "keeps_bodies": true, "plan": { "short": 0.1 }, "main": steps }));
    let steps = json!([{ "shell": "cat one \"$LOOPD_NOTES\" > two" }, { "text": "Some of it.", "delay": SOON }]);
    let codex = Mock::start(&home, &json!({ "keeps_bodies": true, "plan": { "short": 0.1 }, "main": steps }));
    log_in(&home, "claude", &claude);
    log_in(&home, "codex", &codex);
    home.start();
    let keys = "agent = 'claude'\nmodel = 'sonnet'\ncontext = 'continue'\nfallback = ['codex']";
    home.add(
        "job",
        &format!(
            "prompt = 'MAIN_TASK'\n{IN_WORKTREE}\n{keys}\nloop = {{ until = 'cat one two three', max_passes = 2 }}"
        ),
    );

    assert_eq!(home.await_run("job", "ended")["outcome"], "verified", "{}", home.ok("logs 1"));
    let passes = home.json("show 1")["pass_details"].as_array().unwrap().clone();
    let told: Vec<_> =
        passes.iter().map(|it| ["agent", "model", "outcome"].map(|key| text(&it[key])).join(" ")).collect();
    assert_eq!(told, ["claude claude-sonnet-5-6 cancelled", "codex gpt-6.3-astra ok", "claude claude-sonnet-5-6 ok"]);
    assert_eq!(git(&home, "show loopd/job/1:two"), "one\nMind the gap.");
    ["Another agent made the last pass", "two: No such file"]
        .iter()
        .for_each(|part| assert_has(&codex.bodies()[0], part));
    assert_has(&claude.bodies()[1], "three: No such file");
    repository.assert_untouched(&home);
    let rows = home.json("usage --by model");
    for (model, mock) in [("claude-sonnet-5-6", &claude), ("gpt-6.3-astra", &codex)] {
        assert_eq!(counts(rows.as_array().unwrap().iter().find(|row| row["key"] == model).unwrap()), mock.served());
    }
}
