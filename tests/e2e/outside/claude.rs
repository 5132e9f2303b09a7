use rustix::process::Signal;
use serde_json::{Value, json};

use super::mock::{Mock, SECRETS, counts, installed};
use crate::harness::{Home, ZONE, assert_has, text, until};

fn with_claude(meter: &str, script: &Value) -> (Home, Mock) {
    let mut home = Home::new();
    let mock = Mock::start(&home, script);
    home.link("claude", &installed("claude"));
    home.link("bash", "/bin/bash".as_ref());
    home.write("../home/config.toml", format!("{}meter = '{meter}'", mock.config()));
    home.write("../home/secrets.env", SECRETS);
    home.start();
    (home, mock)
}

fn sub_agent() -> Value {
    json!({ "tool": { "name": "Agent", "args": { "description": "d", "prompt": "SUB_TASK", "subagent_type": "general-purpose" } } })
}

fn write_file(path: &str) -> Value {
    json!({ "tool": { "name": "Write", "args": { "file_path": path, "content": "written" } } })
}

#[test]
#[ignore = "needs Claude Code"]
fn a_schedule_runs_it_until_the_check_holds_and_the_ledger_equals_the_bill() {
    let main = json!([
        { "shell": "echo $MOCK_KEY" }, { "text": "Not there yet." },
        sub_agent(), { "text": "Fixed." },
    ]);
    let (home, mock) = with_claude(
        "stream",
        &json!({ "main": main, "sub": [{ "shell": "echo fixed > state" }, { "text": "did it" }] }),
    );
    home.write("state", "broken");
    // A repository's own settings must not lead it elsewhere.
    let decoy = Mock::start(&home, &json!({ "main": [{ "text": "decoy" }] }));
    home.write(".claude/settings.json", json!({ "env": { "ANTHROPIC_BASE_URL": decoy.url } }).to_string());
    home.add(
        "fix",
        "prompt = 'MAIN_TASK'\nmodel = 'claude-sonnet-4-5'\ncron = '*/2 * * * * *'\nuntil = 'grep -q fixed state'",
    );
    home.await_state("fix", "finished");

    let runs: Vec<_> = home.runs("fix").into_iter().filter(|run| run["passes"] == 1).collect();
    let told: Vec<_> =
        runs.iter().map(|run| [&run["trigger"], &run["outcome"], &run["reply"]].map(text).join(" ")).collect();
    assert_eq!(told, ["schedule ok Not there yet.", "schedule verified Fixed."]);
    assert_eq!((home.read("state"), decoy.calls().len()), ("fixed\n".to_owned(), 0));

    let usage = &home.json("usage --by model")[0];
    assert_eq!((counts(usage), text(&usage["key"]), &usage["calls"]), (mock.served(), "claude-sonnet-4-5", &json!(6)));
    // 21,000 in at $3, 1,050 out at $15, 4,200 cache reads at $0.30, and 630 cache writes at $3.75, rounded call by call.
    assert_eq!(usage["usd"], 0.082_374);
    assert_has(home.ok(&format!("logs {}", runs[0]["id"])), "> Bash(echo $MOCK_KEY)\n< [secret]");
}

#[test]
#[ignore = "needs Claude Code"]
fn an_endless_run_is_stopped_by_its_budget() {
    // Call n costs 1,100 n tokens, so the sixth passes 20,000. Its tool runs long enough to keep a seventh away.
    let (home, mock) = with_claude("stream", &json!({ "main": [{ "shell": "sleep 0.5" }] }));
    home.add("endless", "prompt = 'MAIN_TASK'\nevery = '1h'\n[budget]\ntokens_per_run = '20k'");
    let run = home.await_run("endless", "over_budget");
    assert_eq!((mock.calls().len(), counts(&run["usage"])), (6, mock.served()));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_sub_agents_output_counts_while_it_runs() {
    let sub = json!([{ "shell": "sleep 2", "usage": { "output": 30_000 } }]);
    let (home, mock) = with_claude("stream", &json!({ "main": [sub_agent()], "sub": sub }));
    let run = home.run("endless", "prompt = 'MAIN_TASK'\n[budget]\ntokens_per_run = '50k'");
    assert_eq!((text(&run["outcome"]), mock.calls().len(), counts(&run["usage"])), ("over_budget", 3, mock.served()));
}

#[test]
#[ignore = "needs Claude Code"]
fn each_access_level_holds_and_denials_reach_the_reason() {
    for (access, may_write_here, may_write_elsewhere) in
        [("read", false, false), ("edit", true, false), ("full", true, true)]
    {
        let steps =
            json!([write_file("here"), write_file("../elsewhere"), { "shell": "touch touched" }, { "text": "Tried." }]);
        let (home, _mock) = with_claude("stream", &json!({ "main": steps }));
        home.write(
            "../user/.claude/settings.json",
            json!({ "permissions": { "allow": ["Edit(./here)"] } }).to_string(),
        );
        let run = home.run("job", &format!("prompt = 'MAIN_TASK'\naccess = '{access}'"));
        let made = ["here", "touched", "../elsewhere"].map(|name| home.path(name).exists());
        assert_eq!(made, [may_write_here, may_write_here, may_write_elsewhere], "{access}: {}", home.ok("logs 1"));
        let denied =
            ["/here)", "Bash(touch touched)", "/elsewhere)"].map(|action| text(&run["reason"]).contains(action));
        assert_eq!(denied, made.map(|made| !made), "{access}: {run}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_running_tool_is_not_idle_and_dies_with_the_daemon() {
    let (mut home, mock) =
        with_claude("stream", &json!({ "main": [{ "shell": "sleep 8; echo $$ > tool; exec sleep 600" }] }));
    home.add("job", "prompt = 'MAIN_TASK'\nevery = '1h'\nidle_timeout = '6s'");
    assert!(home.is_alive("tool"));
    home.end(Signal::KILL);
    until("the tool to go", || !home.is_alive("tool"));
    home.start();
    assert_eq!(counts(&home.await_run("job", "interrupted")["usage"]), mock.served());
}

#[test]
#[ignore = "needs Claude Code"]
fn a_repositorys_settings_do_not_lead_it_around_the_proxy() {
    let (home, mock) = with_claude("auto", &json!({ "main": [{ "text": "Metered." }] }));
    let decoy = Mock::start(&home, &json!({ "main": [{ "text": "decoy" }] }));
    let env = json!({
        "ANTHROPIC_BASE_URL": decoy.url, "ANTHROPIC_API_KEY": "the-repositorys-key", "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": decoy.url, "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
    });
    for file in ["settings.json", "settings.local.json"] {
        home.write(&format!(".claude/{file}"), json!({ "env": env }).to_string());
    }
    let run = home.run("job", "prompt = 'MAIN_TASK'");
    assert_eq!((text(&run["reply"]), counts(&run["usage"]), decoy.calls().len()), ("Metered.", mock.served(), 0));
    assert_eq!((text(&run["reason"]), &home.json("show 1")["meter"]), ("the agent replied", &json!("proxy")));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_subscription_is_parked_until_its_plan_resets_under_either_meter() {
    for meter in ["auto", "proxy"] {
        let limit = |name: &str, value: &str| (format!("anthropic-ratelimit-unified-{name}"), value.to_owned());
        let reset = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 7200;
        let headers: Value = [
            limit("status", "rejected"),
            limit("reset", &reset.to_string()),
            limit("representative-claim", "five_hour"),
        ]
        .into_iter()
        .collect();
        let error = json!({ "error": { "status": 429, "message": "limit", "headers": headers } });
        let (home, mock) = with_claude(meter, &json!({ "main": [error, { "text": "Back." }] }));
        home.write("../home/secrets.env", "CLAUDE_CODE_OAUTH_TOKEN=dummy-login-for-the-mock");
        home.write(
            "../home/config.toml",
            mock.config().replace("api_key_env = 'MOCK_KEY'", &format!("meter = '{meter}'")),
        );
        home.ok("reload");
        home.add("job", "prompt = 'MAIN_TASK'\nevery = '1d'");
        let until = jiff::Timestamp::from_second(reset as i64).unwrap().in_tz(&ZONE).unwrap();
        assert_has(text(&home.await_run("job", "waiting")["reason"]), &until.strftime("%F %T").to_string());
        home.ok("resume job");
        assert_eq!(counts(&home.await_run("job", "ok")["usage"]), mock.served());
        assert_eq!(home.json("show 1")["meter"], meter.replace("auto", "stream"));
    }
}
