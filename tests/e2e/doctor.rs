//! `loopctl doctor`, and the choice of the default agent.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Home, Said, assert_has, text};

pub fn install(home: &Home, name: &str) {
    home.write(&format!("../bin/{name}"), "#!/bin/sh\necho 1.2.3\n");
    std::fs::set_permissions(home.path(&format!("../bin/{name}")), PermissionsExt::from_mode(0o755)).unwrap();
}

/// "ok: first detail; second detail"
fn finding(findings: &Value, name: &str) -> String {
    let it = findings.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    format!(
        "{}: {}",
        text(&it["level"]),
        it["details"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join("; ")
    )
}

#[test]
fn the_default_agent_is_the_first_that_is_installed() {
    let home = Home::new();
    home.write("job.toml", "prompt = 'p'");
    assert_has(home.ctl("check job.toml").err, "\"anthropic\" and \"openai\" are built in");
    for name in ["opencode", "gemini", "codex", "claude"] {
        install(&home, name);
        assert_eq!(home.json("check job.toml")["agent"]["name"], name);
    }
}

#[test]
fn a_new_machine_has_no_problem_and_is_left_as_it_was() {
    let home = Home::new();
    assert_has(home.ok("doctor"), "loopd is not running");
    assert_has(finding(&home.json("doctor"), "codex"), "absent: the agent `codex` is not on PATH; install it");
    assert!(!home.path("../home/loopd.db").exists());
}

#[test]
fn it_goes_by_the_daemons_keys_and_shows_none() {
    let mut home = Home::new();
    ["claude", "gemini"].iter().for_each(|name| install(&home, name));
    let config =
        "[agents.mine]\nkind = 'openai'\napi_key_env = 'MINE'\n[channels.team]\nkind = 'slack'\nurl_env = 'HOOK'";
    home.write("../home/config.toml", config);
    home.start_with(|daemon| _ = daemon.env("ANTHROPIC_API_KEY", "dummy-of-the-daemon"));
    let said = Said::from(
        home.command("loopctl", ["doctor", "--json"]).env("GEMINI_API_KEY", "dummy-of-the-shell").output().unwrap(),
    );
    assert_eq!((said.code, said.out.contains("dummy")), (1, false));
    let findings = said.out.parse().unwrap();
    for (name, part) in [
        ("claude", "ok: 1.2.3, at "),
        (
            "claude",
            "pays by API key: its key is in ANTHROPIC_API_KEY, and goes to https://api.anthropic.com; proxy meter",
        ),
        ("gemini", "stream meter, as no API key is set"),
        ("gemini", "GEMINI_API_KEY is set here, and not for the daemon"),
        ("mine", "problem: built in; MINE, which `api_key_env` names, is not set"),
        ("team", "problem: HOOK is not set"),
        ("daemon", "is running"),
        ("database", "is sound"),
    ] {
        assert_has(finding(&findings, name), part);
    }
}

#[test]
fn a_broken_config_and_a_damaged_database_are_findings() {
    let mut home = Home::started();
    home.end(Signal::TERM);
    // The daemon may have left every page in the log, where no damage to this file would show.
    let database = rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap();
    database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).unwrap();
    drop(database);
    let mut bytes = std::fs::read(home.path("../home/loopd.db")).unwrap();
    bytes[8192..12_288].fill(7);
    home.write("../home/loopd.db", bytes);
    home.write("../home/config.toml", "max_concurent = 2");
    let findings = home.json("doctor");
    assert_has(finding(&findings, "config"), "did you mean `max_concurrent`");
    assert_has(finding(&findings, "database"), "copy the newest file of backups/");
    assert_eq!(home.ctl("doctor").code, 1);
}

#[test]
fn it_says_whether_each_agent_can_make_a_call_how_it_pays_and_its_meter() {
    let home = Home::new();
    ["claude", "codex"].iter().for_each(|name| install(&home, name));
    let said = |name| finding(&home.json("doctor"), name);
    assert_has(said("claude"), "problem: 1.2.3");
    assert_has(said("claude"), "it is not logged in and has no key, so it cannot make a call; run `claude auth login`");
    assert_has(said("codex"), "warning: 1.2.3");
    assert_eq!(home.ctl("doctor").code, 1);

    let to_gateway = "agents.codex.base_url = 'http://127.0.0.1:9'";
    for (file, content, name, pays, meter) in [
        ("user/.claude/.credentials.json", r#"{"claudeAiOauth":{}}"#, "claude", "by subscription", "stream"),
        ("user/.claude/settings.json", r#"{"env":{"ANTHROPIC_API_KEY":"dummy"}}"#, "claude", "by API key", "proxy"),
        (
            "user/.claude/settings.json",
            r#"{"env":{"CLAUDE_CODE_USE_ANTHROPIC_AWS":"1"}}"#,
            "claude",
            "by its cloud",
            "stream",
        ),
        ("user/.claude/settings.json", r#"{"env":{"CLAUDE_CODE_USE_MANTLE":"1"}}"#, "claude", "by its cloud", "stream"),
        (
            "user/.claude/settings.json",
            r#"{"env":{"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD":"1"}}"#,
            "claude",
            "by its cloud",
            "stream",
        ),
        ("user/.codex/auth.json", r#"{"auth_mode":"chatgpt","tokens":{}}"#, "codex", "by subscription", "stream"),
        ("home/config.toml", to_gateway, "codex", "no ChatGPT login without send_login = true", "stream"),
        (
            "user/.codex/auth.json",
            r#"{"OPENAI_API_KEY":"dummy"}"#,
            "codex",
            "auth.json, and goes to http://127.0.0.1:9/v1",
            "proxy",
        ),
    ] {
        home.write(&format!("../{file}"), content);
        let said = said(name);
        assert!(
            said.starts_with(if content == to_gateway { "warning: " } else { "ok: " }) && !said.contains("dummy"),
            "{said}"
        );
        ["it can make a call", pays, &format!("; {meter} meter")].iter().for_each(|part| assert_has(&said, part));
    }
}
