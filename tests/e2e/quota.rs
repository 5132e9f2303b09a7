//! Shares of a subscription's allowance, with a script that prints what Claude Code does.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, assert_has, now, text, until};
use crate::http::Port;

/// `call REASON` is a model call that reports the figures in `~/plan`, and `finish TEXT` the last one. `work` stands for
/// a call after which it would go on for ever, unless the figures leave room.
const CLAUDE: &str = r#"#!/bin/sh
read -r prompt
event() { echo "{\"type\":\"stream_event\",\"event\":{\"type\":\"$1\"$2}}"; }
call() {
  echo "$LOOPD_ROUTINE" >> ~/calls
  event message_start ",\"message\":{\"id\":\"$(wc -l < ~/calls)\",\"model\":\"claude-haiku-4-5\",\"usage\":{\"input_tokens\":9000}}"
  event message_delta ",\"delta\":{\"stop_reason\":\"$1\"},\"usage\":{\"output_tokens\":200}"
  event message_stop
  cat ~/plan
}
hold() { until [ -e "$1" ]; do sleep 0.02; done; }
finish() { call end_turn; echo "{\"type\":\"result\",\"subtype\":\"success\",\"result\":\"$1\"}"; }
work() { call tool_use; if [ -e ~/full ]; then sleep 999; fi; }
eval "$DOES"
"#;

pub fn subscribed() -> Home {
    let home = Home::new();
    subscribe(&home);
    home
}

pub fn subscribe(home: &Home) {
    home.write("../bin/claude", CLAUDE);
    std::fs::set_permissions(home.path("../bin/claude"), std::fs::Permissions::from_mode(0o755)).unwrap();
    home.write("../user/.claude/.credentials.json", r#"{"claudeAiOauth":{}}"#);
    report(home, 0.1, 0.1, 9999);
}

fn info(home: &Home, info: Value) {
    home.write("../user/plan", format!("{}\n", json!({ "type": "rate_limit_event", "rate_limit_info": info })));
}

/// The week resets in so many seconds.
pub fn report(home: &Home, short: f64, week: f64, seconds: i64) {
    let window = |used, seconds| json!({ "utilization": used, "resetsAt": now().as_second() + seconds });
    let windows = json!({ "five_hour": window(short, 3600), "seven_day": window(week, seconds) });
    info(home, json!({ "status": "allowed", "overageStatus": "rejected", "unifiedWindows": windows }));
    let _ = std::fs::remove_file(home.path("../user/full"));
    if short >= 0.9 || week >= 0.8 {
        home.write("../user/full", "");
    }
}

pub fn claude(script: &str, keys: &str) -> String {
    format!("prompt = 'Do the work.'\nenv.DOES = '''{script}'''\n{keys}\n")
}

pub fn calls(home: &Home) -> usize {
    home.read("../user/calls").lines().count()
}

pub fn warnings(home: &Home) -> Vec<String> {
    let items = home.json("inbox").as_array().unwrap().clone();
    items.iter().filter(|item| item["kind"] == "warning").map(|item| text(&item["text"]).to_owned()).collect()
}

const ONE_PASS: &str = "loop = { until = 'test -e done', max_passes = 1 }";

#[test]
fn a_share_stops_every_profile_of_the_login_and_a_higher_one_lets_that_routine_go_on() {
    let mut home = subscribed();
    home.write("../home/config.toml", "[agents.cheap]\nkind = 'claude'\nmodel = 'haiku'\nenv.OTHER = 1");
    report(&home, 0.2, 0.85, 9999);
    home.start();
    home.add("first", &claude("work; touch done; finish Done.", ONE_PASS));
    assert_has(
        text(&home.await_wait("first", "quota")["reason"]),
        "`claude` has used 85% of its week, and quota_week = \"80%\"",
    );
    home.add("second", &claude("finish Seen.", "agent = 'cheap'\naccess = 'read'\nevery = '1s'"));
    home.await_run("second", "backoff");

    home.end(Signal::KILL);
    let quota = home.json("status")["quota"].clone();
    let rows: Vec<_> =
        quota.as_array().unwrap().iter().map(|it| json!([it["window"], it["used"], it["limit"]])).collect();
    assert_eq!(rows, [json!(["short", 0.2, 0.9]), json!(["week", 0.85, 0.8])]);
    assert_eq!(home.status("first")["next_at"], quota[1]["resets_at"]);
    for command in ["status", "usage", "digest", "check first.toml"] {
        assert_has(home.ok(command), "week 85% used, limit 80%, resets in 2h4");
    }
    ["usage", "runs", "show 1", "digest"]
        .iter()
        .for_each(|it| assert_has(home.ok(it), "what the API would have charged"));
    home.start();
    ["resume first", "pause --all", "resume --all", "start first"].iter().for_each(|it| drop(home.ok(it)));
    home.await_wait("first", "quota");
    let [warning] = &warnings(&home)[..] else { panic!("{:?}", warnings(&home)) };
    assert!(warning.ends_with("\nquota_week = \"unlimited\"") && calls(&home) == 1, "{warning}");

    std::fs::remove_file(home.path("../user/full")).unwrap();
    home.add("first", &claude("work; touch done; finish Done.", &format!("{ONE_PASS}\nbudget.quota_week = '90%'")));
    assert_eq!(home.await_run("first", "ended")["outcome"], "verified");
    assert_eq!((&home.runs("second")[0]["waits_for"], calls(&home)), (&json!("quota"), 3));
    home.write("../home/config.toml", home.read("../home/config.toml") + "\n[budget]\nquota_week = 'unlimited'");
    home.ok("reload");
    home.await_run("second", "ok");
}

#[test]
fn while_the_figure_is_unknown_one_pass_goes_first() {
    let mut home = subscribed();
    report(&home, 0.95, 0.1, 9999);
    home.start();
    let fan_out = "access = 'read'\neach = { items = ['a', 'b', 'c', 'd'], parallel = 4 }";
    home.add("fan", &claude("hold go; work", fan_out));
    let waiting = |why| {
        home.runs("fan").iter().filter(|it| it["waits_for"] == "quota" && text(&it["reason"]).contains(why)).count()
    };
    until("three to wait for the first", || waiting("learns how much") == 3);
    home.write("go", "");
    until("all to wait for the reset", || waiting("quota_short") == 4);
    assert_eq!(calls(&home), 1);
}

#[test]
fn a_figure_that_is_missing_or_odd_is_unknown_and_holds_nothing_up() {
    let mut home = subscribed();
    let odd = json!({ "five_hour": { "utilization": "full" }, "seven_day": { "utilization": 85, "resetsAt": [] } });
    info(&home, json!({ "status": 7, "unifiedWindows": odd }));
    home.start();
    let fan_out = "access = 'read'\neach = { items = ['a', 'b'] }";
    home.add("fan", &claude("work; touch $LOOPD_ITEM; hold a; hold b; finish Met.", fan_out));
    until("the fan-out", || home.runs("fan")[0]["outcome"] == "ok");
    assert_eq!(
        home.json("status")["quota"].as_array().unwrap().iter().map(|it| &it["used"]).collect::<Vec<_>>(),
        [&Value::Null; 2]
    );
    assert_has(home.ok("status"), "short window unknown, limit 90%; week unknown, limit 80%");
}

#[test]
fn another_runs_figure_stops_a_pass_at_work_and_a_last_call_is_never_thrown_away() {
    let mut home = subscribed();
    home.start();
    home.add("slow", &claude("work; echo $$ > pid; sleep 999", ONE_PASS));
    home.await_file("pid");
    report(&home, 0.1, 0.8, 9999);
    let run = home.run("beat", &claude("finish News.", "access = 'read'"));
    assert_eq!([&run["outcome"], &run["reply"]], ["ok", "News."]);
    home.await_wait("slow", "quota");
    assert!(!home.is_alive("pid"));
}

#[test]
fn at_the_reset_a_judge_goes_on_in_the_foreground_and_no_pass_is_made_again() {
    let home = subscribed();
    let window = r#"{\"utilization\":0.9,\"resetsAt\":$(($(date +%s) + 4))}"#;
    let fill = format!(
        r#"echo "{{\"type\":\"rate_limit_event\",\"rate_limit_info\":{{\"unifiedWindows\":{{\"seven_day\":{window}}}}}}}" > ~/plan"#
    );
    let script = format!(
        "if [ -e built ]; then : > ~/plan; finish '<verdict>yes</verdict>'; else touch built; {fill}; finish Built.; fi"
    );
    let run = home.run("job", &claude(&script, "until = { judge = 'It is built.' }"));
    assert_eq!(
        (text(&run["outcome"]), &run["passes"], calls(&home)),
        ("reviewed", &json!(1), 2),
        "{}",
        home.ok("logs 1")
    );
    assert_has(home.ok("logs 1"), "has used 90% of its week");
}

#[test]
fn overage_is_told_at_its_first_sign_and_is_real_money_once_it_is_allowed() {
    let mut home = subscribed();
    info(&home, json!({ "status": "rejected", "isUsingOverage": true, "resetsAt": now().as_second() + 9999 }));
    home.start();
    home.add("job", &claude("finish Done.", ""));
    home.ok("start job --wait");
    assert_has(&warnings(&home)[0], "overage = true");
    home.ok("start job");
    home.await_wait("job", "quota");
    assert_eq!((calls(&home), warnings(&home).len()), (1, 1));
    assert_has(
        home.add("job", &claude("finish Done.", "budget.overage = true")),
        "its shares stop it before any overage",
    );
    until("the second run", || home.runs("job")[1]["outcome"] == "ok");
    assert_eq!(home.runs("job")[1]["usage"]["subscription_usd"], Value::Null);
}

#[test]
fn spare_works_only_while_less_of_the_allowance_is_gone_than_of_the_week() {
    let mut home = subscribed();
    home.write("../home/config.toml", "listen = '127.0.0.1:0'\nbudget.quota_week = 'spare'");
    home.start();
    report(&home, 0.1, 0.84, 86_400);
    assert_eq!(home.run("late", &claude("call tool_use; finish Done.", ""))["outcome"], "ok");
    report(&home, 0.1, 0.5, 5 * 86_400);
    home.add("early", &claude("call tool_use; sleep 999", ONE_PASS));
    home.await_wait("early", "quota");
    let next: jiff::Timestamp = text(&home.status("early")["next_at"]).parse().unwrap();
    assert_eq!((next.as_second() - now().as_second() + 1800) / 3600, 36);
    assert_has(home.ok("status"), "week 50% used, limit 28% for now (spare)");
    let metrics = Port::of(&home).ok("GET /metrics", "").text;
    let has = |name: &str, value: &str| {
        metrics.lines().any(|it| it.starts_with(name) && it.contains(&format!("\"week\"}} {value}")))
    };
    assert!(
        has("loopd_quota_used", "0.5") && has("loopd_quota_limit", "0.28") && has("loopd_quota_reset", "1"),
        "{metrics}"
    );
}

#[test]
fn a_share_that_could_be_misread_is_refused_at_its_line() {
    let home = subscribed();
    for (keys, fix) in [
        ("[budget]\nquota_week = 80", "write one from \"1%\" to \"100%\""),
        ("[budget]\nquota_short = 'spare'", "only a week"),
        ("[budget]\noverage = 'sometimes'", "true or false"),
        ("\nquota_week = '70%'", "under a [budget] line"),
        ("each.items = ['a']\neach.budget.overage = true", "the others go under [budget]"),
        ("\nfallback = ['codx']", "did you mean `codex`"),
    ] {
        home.write("job.toml", format!("prompt = 'p'\n{keys}"));
        let said = home.ctl("check job.toml");
        assert!(said.code == 2 && said.err.contains("job.toml:3") && said.err.contains(fix), "{keys}: {}", said.err);
    }
}
