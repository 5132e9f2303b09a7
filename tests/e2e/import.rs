//! `loopctl import`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Home, ZONE, assert_has, now, text};

const OPENCLAW: &str = include_str!("../fixtures/import/openclaw.json");
const HERMES: &str = include_str!("../fixtures/import/hermes.json");
const CODEX: &str = include_str!("../fixtures/import/automation.toml");
/// As Claude Code wrote it, but for the project's path.
const CLAUDE: &str = include_str!("../fixtures/import/scheduled_tasks.json");

fn with_agents(names: &[&str]) -> Home {
    let home = Home::new();
    names.iter().for_each(|name| home.link(name, &home.path("../bin/cat")));
    home
}

/// What was written, by the file's stem. Each file passes `check`.
#[track_caller]
pub fn import(home: &Home, args: &str) -> BTreeMap<String, Value> {
    let report = home.json(&format!("import {args} --to out"));
    let checked = |it: &Value| {
        let file = text(&it["file"]);
        home.ok(&format!("check {file}"));
        let mut it = it.clone();
        it["keys"] = json!(home.read(file).parse::<toml::Table>().unwrap());
        (file.strip_prefix("out/").unwrap().strip_suffix(".toml").unwrap().to_owned(), it)
    };
    assert_eq!(report["failed"], json!([]));
    report["written"].as_array().unwrap().iter().map(checked).collect()
}

#[track_caller]
pub fn assert_same_times(it: &Value, count: usize) {
    assert_eq!(it["times"]["original"], it["times"]["routine"], "{it:#}");
    assert_eq!((it["times"]["routine"].as_array().unwrap().len(), &it["off"]), (count, &json!([])), "{it:#}");
}

fn next(home: &Home, name: &str, count: usize) -> String {
    home.ok(&format!("next out/{name}.toml --from 2027-01-01T00:00:00Z -n {count}")).trim().replace('\n', " ")
}

/// OpenClaw jobs that differ from a plain one in these fields.
fn write_jobs(home: &Home, jobs: impl IntoIterator<Item = Value>) {
    let whole = |changes: Value| {
        let mut job = json!({
            "schedule": { "kind": "cron", "expr": "0 9 * * *" }, "payload": { "kind": "agentTurn", "message": "Look" },
        });
        job.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        job
    };
    home.write("jobs.json", json!({ "jobs": jobs.into_iter().map(whole).collect::<Vec<_>>() }).to_string());
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|it| it.unwrap().into_path());
    files.map(|file| (file.clone(), std::fs::read(file).unwrap_or_default())).collect()
}

#[test]
fn openclaws_jobs_keep_their_work_and_their_times() {
    let home = with_agents(&["claude"]);
    home.write("../user/.openclaw/cron/jobs.json", OPENCLAW);
    home.write("../user/.openclaw/workspace/AGENTS.md", "");
    let all = import(&home, "openclaw");
    let keys = json!({
        "description": "CI", "dir": home.path("../user/.openclaw/workspace"), "agent": "claude", "timeout": "10m",
        "model": "claude-sonnet-4-5", "prompt": "Check CI.\nSay \"fine\" if it is — på norsk.",
        "cron": "0 9 * * 1-5", "timezone": "Europe/Oslo",
    });
    assert_eq!(all["ci"]["keys"], keys);
    let delivery = "`delivery` is not carried over; replies go to the inbox and your channels";
    assert_eq!(all["ci"]["notes"], json!([delivery, "`payload.thinking` is not carried over"]));
    [("ci", 10), ("disk", 10), ("renew", 1)].iter().for_each(|(name, count)| assert_same_times(&all[*name], *count));
    assert_eq!(next(&home, "disk", 2), "2027-01-01T00:07:23Z 2027-01-01T00:37:23Z");
    assert_eq!(next(&home, "renew", 2), "2999-03-01T08:00:00Z");
    assert_eq!(all["disk"]["keys"]["notify"], json!({ "to": [] }));
}

#[test]
fn a_disabled_job_stays_off_once_added_until_its_lines_are_restored() {
    let mut home = with_agents(&["claude"]);
    home.write("jobs.json", OPENCLAW);
    assert_eq!(import(&home, "openclaw jobs.json")["old"]["off"], json!(["it is disabled in OpenClaw"]));
    home.start();
    home.ok("add out/old.toml");
    assert_eq!((&home.status("old")["next_at"], home.json("next old")), (&Value::Null, json!([])));
    let file = home.read("out/old.toml");
    let (head, schedule) = file.split_once("these lines:").unwrap();
    home.write("out/old.toml", format!("{head}{}", schedule.replace("# ", "")));
    home.ok("add out/old.toml");
    home.await_run("old", "quiet");
    assert!(home.path("out/ran").exists());
}

#[test]
fn a_live_database_is_read_whole_and_left_as_it_is() {
    let home = with_agents(&["claude"]);
    home.write("claw/cron/jobs.json", OPENCLAW.replace("\"CI\"", "\"Stale\""));
    home.write("claw/state/openclaw.sqlite", "");
    let db = rusqlite::Connection::open(home.path("claw/state/openclaw.sqlite")).unwrap();
    db.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE other (a)").unwrap();
    assert_has(home.ok("import openclaw claw --to older"), "older/stale.toml");
    db.execute_batch(
        "CREATE TABLE cron_jobs (job_json, enabled, sort_order); INSERT INTO cron_jobs VALUES ('{', 1, 9)",
    )
    .unwrap();
    for (at, job) in OPENCLAW.parse::<Value>().unwrap()["jobs"].as_array().unwrap().iter().enumerate() {
        db.execute("INSERT INTO cron_jobs VALUES (?, ?, ?)", (job.to_string(), at != 1, 4 - at as i64)).unwrap();
    }
    // One as a crash leaves it, with a log and no index.
    for name in ["openclaw.sqlite", "openclaw.sqlite-wal"] {
        home.write(&format!("claw/crashed/{name}"), std::fs::read(home.path(&format!("claw/state/{name}"))).unwrap());
    }
    let before = contents(&home.path("claw"));
    for (path, to) in [("claw", "a"), ("claw/state", "b"), ("claw/crashed/openclaw.sqlite", "c")] {
        let report = home.json(&format!("import openclaw {path} --to {to}"));
        let written = report["written"].as_array().unwrap().iter();
        let jobs: Vec<_> = written.map(|it| (text(&it["job"]), it["off"] == json!([]))).collect();
        assert_eq!(jobs, [("Old", false), ("Renew", true), ("Disk", false), ("CI", true)]);
        assert_has(text(&report["failed"][0]["error"]), "job 5: its `job_json` is not a JSON object");
    }
    assert!(before == contents(&home.path("claw")));
}

#[test]
fn hermess_profiles_have_their_own_zones_and_scripts() {
    let home = with_agents(&["claude"]);
    home.link("bash", &home.path("../bin/sh"));
    home.write("../user/.hermes/cron/jobs.json", HERMES);
    home.write("../user/.hermes/config.yaml", "model:\n  timezone: no\ntimezone: \"Asia/Tokyo\" # mine\n");
    home.write("../user/.hermes/scripts/watch dog.sh", "echo all is well");
    home.write("../user/.hermes/profiles/work/cron/jobs.json", HERMES);
    let all = import(&home, "hermes");
    assert_eq!(all.keys().collect::<Vec<_>>(), ["call", "ci", "watchdog", "work-call", "work-ci", "work-watchdog"]);
    assert_same_times(&all["ci"], 3);
    assert_same_times(&all["watchdog"], 10);
    assert_eq!((next(&home, "ci", 1), &all["ci"]["keys"]["max_runs"]), ("2027-01-01T00:30:15Z".to_owned(), &json!(3)));
    assert_eq!(next(&home, "watchdog", 2), "2027-01-01T01:15:00Z 2027-01-01T03:15:00Z");
    assert_eq!(all["work-ci"]["keys"]["timezone"], **ZONE);
    assert_eq!(all["call"]["times"]["original"], json!(["2999-02-28T23:00:00Z"]));
    assert_eq!(all["call"]["off"], json!(["it is paused in Hermes"]));
    let feed = format!("python3 {}", home.path("../user/.hermes/scripts/feed.py").display());
    let when = json!([{ "changed": "curl -fsSL --url https://example.com/status" }, { "shell": feed }]);
    assert_eq!(all["ci"]["keys"]["when"]["all"], when);
    ["deepseek-v4", "github", "wakeAgent", "`deliver`"]
        .iter()
        .for_each(|it| assert_has(all["ci"]["notes"].to_string(), it));
    assert_has(text(&home.json("run out/watchdog.toml")["reply"]), "all is well");
    for (path, count) in [("", 6), ("/.hermes/cron", 3), ("/.hermes/profiles", 3), ("/.hermes/profiles/work", 3)] {
        assert_eq!(
            home.json(&format!("import hermes ../user{path} --to out"))["kept"].as_array().unwrap().len(),
            count
        );
    }
}

#[test]
fn an_automation_gets_a_routine_for_each_folder() {
    let home = with_agents(&["codex"]);
    home.write("../user/.codex/automations/ci/automation.toml", CODEX);
    let paused =
        CODEX.replace("ACTIVE", "PAUSED").replace("\"ci\"", "\"b\"").replace("\"~/app\", \"~/site\"", "'/gone'");
    home.write("../user/.codex/automations/b/automation.toml", paused);
    home.write("../user/app/.git/HEAD", "");
    home.write("../user/site/index.html", "");
    let all = import(&home, "codex");
    let keys = json!({
        "description": "CI app", "dir": "~/app", "worktree": true, "agent": "codex", "model": "gpt-5.4",
        "prompt": "Check CI", "cron": "0 9 * * mon,fri", "timezone": *ZONE,
    });
    assert_eq!(
        (&all["ci-app"]["keys"], &all["ci-app"]["notes"]),
        (&keys, &json!(["`reasoning_effort` is not carried over"]))
    );
    assert_same_times(&all["ci-site"], 10);
    assert_has(all["ci-site"]["notes"].to_string(), "gets no worktree");
    assert_eq!(
        all["ci"]["off"],
        json!(["its status in Codex is `PAUSED`", "there is no folder `/gone`; correct `dir`, and take its # off"])
    );
}

#[test]
fn a_recurrence_rule_becomes_the_schedule_that_says_it_or_the_difference_is_listed() {
    let home = with_agents(&["codex"]);
    let same = [
        ("RRULE:FREQ=HOURLY;INTERVAL=1;BYMINUTE=0;BYDAY=SU,MO", "0 * * * mon,sun"),
        ("FREQ=MINUTELY;INTERVAL=20", "5-59/20 * * * *"),
        ("FREQ=MINUTELY;INTERVAL=120", "5 */2 * * *"),
        ("FREQ=HOURLY;INTERVAL=24", "5 8 * * *"),
        ("FREQ=HOURLY;INTERVAL=6;BYMINUTE=30", "30 2-23/6 * * *"),
        ("freq=daily;byhour=9,17;byminute=0;bysecond=30", "30 0 9,17 * * *"),
        ("FREQ=WEEKLY", "5 8 * * mon"),
        ("FREQ=MONTHLY;BYMONTHDAY=-1", "5 8 L * *"),
        ("FREQ=MONTHLY;INTERVAL=3;BYDAY=2TU", "5 8 * 1,4,7,10 2#2"),
        ("FREQ=MONTHLY;BYDAY=FR;BYSETPOS=-1", "5 8 * * 5L"),
        ("FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13", "5 8 13 * +fri"),
        ("FREQ=YEARLY;UNTIL=29990101", "5 8 6 1 *"),
    ];
    let others = [
        "FREQ=WEEKLY;INTERVAL=2",
        "FREQ=MONTHLY;BYDAY=MO,TU;BYSETPOS=1",
        "FREQ=DAILY;COUNT=1",
        "FREQ=MINUTELY;INTERVAL=45;BYDAY=MO,TU",
    ];
    let rules =
        same.iter().map(|it| it.0).chain(others).map(|it| format!("DTSTART;TZID=Asia/Tokyo:20200106T080500\n{it}"));
    let later = [1, 3].map(|count| format!("DTSTART:29990106T080500Z\nRRULE:FREQ=DAILY;COUNT={count}"));
    for (at, rule) in rules.chain(later).enumerate() {
        home.write(
            &format!("all/{at}/automation.toml"),
            format!("name = 'r{at}'\nprompt = 'p'\nrrule = {}", json!(rule)),
        );
    }
    let all = import(&home, "codex all");
    for (at, (rule, cron)) in same.into_iter().enumerate() {
        assert_eq!(all[&format!("r{at}")]["keys"]["cron"], cron, "{rule}");
        assert_same_times(&all[&format!("r{at}")], 10);
    }
    let [fortnight, first_day, past, gaps, once, early] =
        [0, 1, 2, 3, 4, 5].map(|at| &all[&format!("r{}", same.len() + at)]);
    assert_eq!(fortnight["keys"]["every"], "14d");
    assert_has(fortnight["notes"].to_string(), "its due times differ: number 1 was Mon");
    assert_has(first_day["off"].to_string(), "no cron says its rule");
    assert_has(gaps["off"].to_string(), "no cron says its rule");
    assert_has(home.read(text(&gaps["file"])), "# every = \"45m\"");
    assert_eq!(past["off"], json!(["it has had all its runs"]));
    assert_eq!(once["keys"]["at"], "2999-01-06T08:05:00+00:00");
    assert_eq!(early["off"], json!(["it starts on 2999-01-06; turn it on then"]));
    assert_has(home.ok("import codex all --to told"), "IS, IF ADDED NOW");
}

#[test]
fn claude_codes_tasks_expire_and_fire_once_as_they_would() {
    let home = with_agents(&["claude"]);
    let mut file: Value = CLAUDE.parse().unwrap();
    let made = Timestamp::from_second(now().as_second()).unwrap();
    let old = file["tasks"].as_array().unwrap().clone();
    let at = |mut task: Value, millis: i64| {
        task["createdAt"] = millis.into();
        task
    };
    let tasks =
        [made.as_millisecond(), 1_000_000_000_000].map(|millis| old.iter().map(move |it| at(it.clone(), millis)));
    file["tasks"] = tasks.into_iter().flatten().collect();
    home.write(".claude/scheduled_tasks.json", file.to_string());
    let all = import(&home, "claude");
    assert_same_times(&all["check-ci"], 10);
    assert_same_times(&all["tag-the-release"], 1);
    let keys = &all["check-ci"]["keys"];
    assert_eq!(text(&keys["expires"]).parse::<Timestamp>().unwrap(), made + SignedDuration::from_hours(720));
    assert_eq!((Path::new(text(&keys["dir"])), &all["check-ci"]["notes"]), (&*home.path(""), &json!([])));
    assert_has(text(&all["tag-the-release"]["keys"]["at"]), "-02-28T14:30:00");
    assert_eq!(all["check-ci-2"]["off"], json!(["it has expired"]));
    assert_eq!(all["tag-the-release-2"]["off"], json!(["its time has passed"]));
}

#[test]
fn either_day_may_match_and_an_odd_interval_is_listed() {
    let home = with_agents(&["claude"]);
    let every =
        |name, millis: i64| json!({ "name": name, "schedule": { "kind": "every", "everyMs": millis, "anchorMs": 0 } });
    let days = json!({ "name": "days", "schedule": { "kind": "cron", "expr": "0 0 */10 * mon", "tz": "UTC" } });
    write_jobs(&home, [days, every("week", 604_800_000), every("odd", 3_155_760_000_000)]);
    let all = import(&home, "openclaw jobs.json");
    assert_same_times(&all["days"], 10);
    assert_same_times(&all["week"], 10);
    assert_eq!(
        next(&home, "days", 4),
        ["04", "11", "18", "21"].map(|day| format!("2027-01-{day}T00:00:00Z")).join(" ")
    );
    assert_eq!(next(&home, "week", 1), "2027-01-07T00:00:00Z");
    assert_has(home.read("out/odd.toml"), "# Note: its due times differ: number 1 was");
    let first: Timestamp = text(&all["odd"]["times"]["original"][0]).parse().unwrap();
    assert_eq!(TimeZone::UTC.to_datetime(first).hour(), 0);
}

#[test]
fn no_secret_reaches_a_file_or_the_output() {
    let home = with_agents(&["claude"]);
    let prompts = [
        "Use sk-ant-api03-HUNTER2abcdefghij.",
        "密钥ghp_HUNTER2abcdefghijklmnop。",
        "Post to https://hooks.slack.com/services/T0/B0/HUNTER2",
        "Post to https://discord.com/api/webhooks/123456789/HUNTER2",
        "GET https://api.telegram.org/bot123456:AAHUNTER2qTcvCH1vGWJxfSeofSAs0K5PALDsaw/send",
        "Open postgres://me:HUNTER2@db/app",
        "Open https://example.com/?a=1&api_key=HUNTER2&b=2",
        "curl -H 'Authorization: Bearer HUNTER2' -u me:HUNTER2",
        "DB_PASSWORD=\"HUNTER\" make, with {\"token\": \"HUNTER2\"}",
        "The password is HUNTER2.",
        "**Token:** HUNTER2",
        "password: hunter",
        "密码：HUNTER2",
        "login --password='my HUNTER horse' && GH_PAT=HUNTER gh",
        "mysql -pHUNTER db; sshpass -p HUNTER ssh",
        "Clone https://hunter0123456789abcdef@github.com/a/b",
        "-----BEGIN RSA PRIVATE KEY-----\nHUNTER\n-----END RSA PRIVATE KEY-----",
        "Log in with HUNTER-of-the-home",
    ];
    let plain = "Count the token usage; key: results. Read $API_KEY, --token \"$TOKEN\", task-1234567890123456, \
        https://github.com/a/webhook-relay/pull/12345678, key PROJ-1234, basic HTML5-only, max_token=4096 and commit 3f786850e387550fdab836ed7e6dc881de23001b.";
    let prompt = |text: &&str| json!({ "payload": { "kind": "agentTurn", "message": text } });
    let command = json!({ "kind": "command", "argv": ["x", "--api-key", "HUNTER", "it's HUNTER"], "env": { "A_KEY": "it's HUNTER" } });
    let hook =
        json!({ "name": "hook", "delivery": { "mode": "webhook", "to": "https://a.example/HUNTER" }, "odd": "HUNTER" });
    let mut harmless = prompt(&plain);
    harmless["name"] = "plain".into();
    write_jobs(&home, prompts.iter().map(prompt).chain([json!({ "name": "env", "payload": command }), hook, harmless]));
    home.write("claw/cron/jobs.json", home.read("jobs.json"));
    home.write("claw/.env", "SITE_PASSWORD=HUNTER-of-the-home");
    let all = import(&home, "openclaw claw");
    let files = contents(&home.path("out")).into_values().map(|it| String::from_utf8(it).unwrap());
    for shown in files.chain([json!(all).to_string(), home.ok("import openclaw claw --to told")]) {
        assert!(!shown.to_lowercase().contains("hunter"), "{shown}");
    }
    assert_eq!(
        all.iter().filter(|(_, it)| it["off"] == json!([])).map(|it| it.0).collect::<Vec<_>>(),
        ["hook", "plain"]
    );
    assert_eq!((all.len(), text(&all["plain"]["keys"]["prompt"])), (prompts.len() + 3, plain));
    assert_has(all["env"]["off"].to_string(), "set A_KEY in an `env_file`");
    assert_has(all["hook"]["notes"].to_string(), "`odd` is not carried over");
}

#[test]
fn outside_text_stays_text() {
    let home = with_agents(&["claude"]);
    let odd = "'''\"\"\"\nshell = 'x'\r\n\u{1b}]0;t\u{7}\u{7f}\\";
    let words = ["a b", "$(touch made)", "it's", "*", ""];
    let argv = [&["sh", "-c", "cat; printf '<%s>' \"$@\"", "sh"][..], &words].concat();
    let names = ["../../up", "Café", "cafe\u{301}", "每日", "42", "🙂", &"long".repeat(100)];
    let jobs = [
        json!({ "id": odd, "name": odd, odd: 1, "payload": { "kind": "agentTurn", "message": odd, "cwd": odd } }),
        json!({ "name": "argv", "payload": { "kind": "command", "argv": argv, "input": "`in`" } }),
    ];
    write_jobs(&home, jobs.into_iter().chain(names.map(|name| json!({ "name": name }))));
    let all = import(&home, "openclaw jobs.json");
    let stems = ["argv", "café", "café-2", "job", "job-42", &"long".repeat(12), "shell-x-0-t", "up", "每日"];
    assert_eq!(all.keys().collect::<Vec<_>>(), stems);
    assert_eq!(all["shell-x-0-t"]["keys"]["prompt"], odd);
    assert_eq!(home.json("run out/argv.toml")["reply"], "`in`<a b><$(touch made)><it's><*><>");
    assert!(!(home.ok("import openclaw jobs.json --to told") + &home.read("out/shell-x-0-t.toml")).contains('\u{1b}'));
}

#[test]
fn nothing_is_overwritten_and_a_second_import_writes_only_what_is_new() {
    let home = with_agents(&["claude"]);
    home.write("out/ci.toml", "mine");
    home.write("out/other.toml", "name = 'ci-2'\nshell = 'true'");
    write_jobs(&home, [json!({ "id": "a", "name": "CI" })]);
    assert_eq!(import(&home, "openclaw jobs.json").keys().collect::<Vec<_>>(), ["ci-3"]);
    home.write("out/ci-3.toml", home.read("out/ci-3.toml") + "max_runs = 1\n");
    let before = contents(&home.path("out"));
    write_jobs(&home, [json!({ "id": "b", "name": "CI" }), json!({ "id": "a", "name": "Renamed" })]);
    assert_has(home.ok("import openclaw jobs.json --to out"), "Wrote 1 routine, 1 imported before.");
    let mut after = contents(&home.path("out"));
    assert!(after.remove(&home.path("out/ci-4.toml")).is_some() && after == before);
}

#[test]
fn a_broken_job_does_not_stop_the_rest() {
    let home = with_agents(&["claude"]);
    let broken = [
        (
            json!({ "name": "Bad", "schedule": { "kind": "cron", "expr": "61 * * * *" } }),
            "job 1, `Bad`: `61 * * * *` is not",
        ),
        (
            json!({ "schedule": { "kind": "cron", "expr": "@daily", "tz": "Mars" } }),
            "`schedule.tz` is not the IANA name",
        ),
        (json!({ "schedule": { "kind": "every", "everyMs": 1e300 } }), "`schedule.everyMs` is too long"),
        (json!({ "payload": { "kind": "script", "script": "x" } }), "only OpenClaw runs"),
        (json!({ "payload": null }), "`payload` is missing"),
        (json!({ "enabled": "perhaps" }), "`enabled` is not true or false"),
    ];
    let gpt = json!({ "name": "gpt", "payload": { "kind": "agentTurn", "message": "m", "model": "openai/gpt-5.4" } });
    let gated =
        json!({ "name": "gated", "trigger": { "script": "x" }, "schedule": { "kind": "on-exit", "command": "c" } });
    write_jobs(&home, broken.iter().map(|it| it.0.clone()).chain([gpt, gated]));
    let said = home.ctl("import openclaw jobs.json");
    assert_eq!(said.code, 1);
    let others =
        ["needs `codex`, which cannot run", "no `on-exit` schedule", "its `trigger`", "2 routines, 1 off, 6 not"];
    broken.iter().map(|it| it.1).chain(others).for_each(|part| assert_has(&said.out, part));
    home.ok("check gpt.toml gated.toml");

    home.write("automation.toml", CODEX);
    let said = home.ctl("import codex .");
    assert_eq!(said.code, 1);
    assert_has(said.out, "the agent `codex` is not on PATH");
}

#[test]
fn a_source_opens_as_people_save_it_or_is_refused_with_its_place() {
    let home = with_agents(&["claude"]);
    let edited = format!("\u{feff}// mine\n{}", OPENCLAW.replace("600\n", "600,\n")).replace('\n', "\r\n");
    home.write("jobs.json", edited.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(import(&home, "OpenClaw .").len(), 4);

    home.write("cut.json", "{\"jobs\": [\n{\"token\": \"HUNTER");
    home.write("bad.toml", "id = 'a'\nprompt = \"HUNTER");
    home.write("bad.sqlite", "SQLite format 3\0 and no more");
    home.write("huge.json", vec![b' '; (16 << 20) + 1]);
    home.write("many.json", json!(vec![0; 10_001]).to_string());
    home.write("deep.json", "[".repeat(100_000));
    for (args, part) in [
        ("openclaw cut.json", "cut.json:2: this is not JSON"),
        ("codex bad.toml", "bad.toml:2: this is not TOML"),
        ("openclaw bad.sqlite", "cannot read the jobs in"),
        ("hermes huge.json", "limit of 16 MiB"),
        ("hermes many.json", "limit of 10000"),
        ("hermes deep.json", "deep.json:1"),
        ("claude jobs.json", "has no list of `tasks`"),
        ("claude", "Claude Code has no jobs in"),
        ("hermes", ".hermes does not exist"),
        ("openclaw jobs.json --to cut.json", "is not a folder"),
        ("cron", "openclaw, hermes, codex, claude"),
    ] {
        let said = home.ctl(&format!("import {args}"));
        assert_has(&said.err, part);
        assert!(said.code == 2 && !said.err.contains("HUNTER"), "{args}: {}", said.err);
    }
}
