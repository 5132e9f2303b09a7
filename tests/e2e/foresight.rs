//! What `check`, `add` and `status` tell before a night is spent on it.

use serde_json::json;

use crate::doctor::install;
use crate::harness::{Home, agent, assert_has, text, until};

#[test]
fn check_names_the_model_that_will_run_and_the_cost_of_a_day() {
    let home = Home::new();
    ["claude", "codex", "gemini"].iter().for_each(|name| install(&home, name));
    for (keys, file, content, expected) in [
        ("", "", "", json!(["claude-opus-5-6", "default", 20.0])),
        ("model = 'sonnet'", "", "", json!(["claude-sonnet-5-6", "named", 10.0])),
        ("agent = 'codex'", "", "", json!(["gpt-6.3-astra", "default", 40.0])),
        (
            "agent = 'codex'",
            "../user/.codex/config.toml",
            "model = 'gpt-6.2-sol'",
            json!(["gpt-6.2-sol", "settings", 10.0]),
        ),
        ("agent = { kind = 'codex', args = ['-m', 'gpt-6.2-astra'] }", "", "", json!(["gpt-6.2-astra", "named", 40.0])),
        ("", ".claude/settings.json", r#"{"model":"fable"}"#, json!(["claude-fable-5-2", "settings", 40.0])),
        (
            "model = 'opus'",
            "../user/.claude/settings.json",
            r#"{"env":{"ANTHROPIC_DEFAULT_OPUS_MODEL":"claude-haiku-4-5"}}"#,
            json!(["claude-haiku-4-5", "named", 5.0]),
        ),
    ] {
        [file].iter().filter(|file| !file.is_empty()).for_each(|file| home.write(file, content));
        home.write("job.toml", format!("prompt = 'p'\nevery = '1d'\n{keys}"));
        let explained = home.json("check job.toml");
        let it = &explained["agent"];
        assert_eq!(json!([it["resolved_model"], it["model_source"], it["price"]["output"]]), expected, "{keys}");
        // Two million tokens, all of them output, which OpenAI bills higher in a long context.
        let millions = if keys.contains("codex") { 3.0 } else { 2.0 };
        assert_eq!(explained["worst_day"]["usd"], millions * expected[2].as_f64().unwrap());
    }
}

#[test]
fn a_bare_checklist_is_told_of_its_dear_model_and_of_the_meter_in_a_line() {
    let home = Home::started();
    install(&home, "claude");
    home.ok("pause --all");
    home.write("HEARTBEAT.md", "- Look at the deploy.");
    for told in [home.ok("check HEARTBEAT.md"), home.ok("add HEARTBEAT.md")] {
        for part in [
            "claude-opus-5-6, the agent's default",
            "48 runs a day: about $2.35 a day",
            "model = \"haiku\"",
            "cannot make a call",
        ] {
            assert_has(&told, part);
        }
        assert_has(&told, "stream, as no API key is set (see docs/budgets.md#meters)\n  price ");
    }
    home.write("../home/config.toml", "[agents.claude]\nmodel = \"haiku\"");
    let it = home.json("check HEARTBEAT.md")["agent"].clone();
    assert_eq!(json!([it["resolved_model"], it["model_note"]]), json!(["claude-haiku-5-5", null]));
}

#[test]
fn a_model_of_another_vendor_is_refused_unless_a_gateway_may_serve_it() {
    let home = Home::new();
    install(&home, "codex");
    for model in ["claude-sonnet-5-6", "haiku", "gemini-3.8-flash"] {
        home.write("job.toml", format!("prompt = 'p'\nmodel = '{model}'"));
        let refused = home.ctl("check job.toml");
        assert_eq!(refused.code, 2);
        ["job.toml:2", "would go to `codex`, the default agent here", "write agent = "]
            .iter()
            .for_each(|it| assert_has(&refused.err, it));
    }
    home.write("../home/config.toml", "env_file = 'keys'\nagents.codex.base_url = 'http://127.0.0.1:9/v1'");
    home.write("../home/keys", "OPENAI_API_KEY=a-Dummy-key");
    let told = home.ok("check job.toml");
    assert_has(&told, "which is another vendor's");
    assert_has(&told, "its key is in OPENAI_API_KEY, and goes to http://127.0.0.1:9/v1");
    home.write("job.toml", "prompt = 'p'\nagent = 'codex'\nmodel = 'claude-sonnet-5-6'");
    assert_eq!(home.json("check job.toml")["warnings"], json!([]));
}

#[test]
fn check_says_what_allow_cannot_give_and_what_the_work_seems_to_need() {
    let home = Home::new();
    ["claude", "codex"].iter().for_each(|name| install(&home, name));
    home.write(".mcp.json", r#"{"mcpServers":{"sentry":{}}}"#);
    home.write("../home/config.toml", "agents.claude.allow = 'WebSearch'");
    for (keys, expected) in [
        ("", "add allow = [\"WebSearch\", \"mcp__sentry\"]"),
        ("allow = ['mcp__sentry__get_issue']", ""),
        ("allow = ['mcp__sentry', 'Write']\naccess = 'read'", "cannot give it Write: `access` decides"),
        ("agent = 'codex'\nallow = ['mcp__sentry']", "`codex` has no MCP server of that name"),
        ("agent = 'codex'\nallow = ['Skill']", "Codex takes only"),
        ("agent = { kind = 'openai', base_url = 'http://127.0.0.1:9' }\nallow = ['mcp__sentry']", "has no MCP"),
    ] {
        home.write("job.toml", format!("prompt = 'Summarise new Sentry errors.'\n{keys}"));
        let warnings = home.json("check job.toml")["warnings"].clone();
        assert_eq!(warnings.as_array().unwrap().len(), usize::from(!expected.is_empty()), "{warnings}");
        assert_has(text(&warnings[0]), expected);
    }
    home.write("job.toml", "prompt = 'p'\nallow = ['Read',\n'--dangerous']");
    ["job.toml:3", "is not a tool's name"].iter().for_each(|part| assert_has(home.ctl("check job.toml").err, part));
}

#[test]
fn status_shows_a_goal_that_fails_run_after_run() {
    let home = Home::started();
    home.add("job", &agent("echo Tried.", "every = '1d'\nuntil = 'test -e fixed || ! echo 2 tests failed'"));
    home.await_run("job", "ok");
    assert_eq!(home.status("job")["goal"]["holds"], false);
    for shown in [home.ok("status"), home.ok("status job")] {
        ["goal not met", "exited with 1: 2 tests failed"].iter().for_each(|part| assert_has(&shown, part));
    }
    home.write("fixed", "");
    home.ok("start job --wait");
    until("the goal", || home.status("job")["goal"]["holds"] == true);
    assert!(!home.ok("status").contains("not met"));
}

#[test]
fn a_command_behind_a_task_list_or_a_promise_is_tried_before_any_pass() {
    let home = Home::new();
    let run = |goal: &str| {
        home.write("todo.md", "- [ ] one");
        let script = "echo '- [x] one' > todo.md; echo $LOOPD_RUN > made; echo '<promise>DONE</promise>'";
        home.run("job", &agent(script, &format!("until = {{ all = [{goal}] }}")))
    };
    for goal in [
        "{ tasks = 'todo.md' }, 'pytset -q'",
        "{ promise = 'DONE' }, 'pytset -q'",
        "{ tasks = 'todo.md' }, 'echo python3: No module named pytest; false'",
    ] {
        let run = run(goal);
        assert_eq!(json!([run["outcome"], run["passes"], run["usage"]["tokens"]]), json!(["failed", 0, 0]), "{goal}");
        assert_has(text(&run["reason"]), "install it or correct the command");
    }
    // One that the work is yet to make can wait behind a `file`, and one that passes already ends nothing.
    for goal in ["{ tasks = 'todo.md' }, { file = 'made' }, 'test -e made || pytset'", "{ tasks = 'todo.md' }, 'true'"]
    {
        let run = run(goal);
        assert_eq!(json!([run["outcome"], run["passes"]]), json!(["verified", 1]), "{goal}");
    }
}

#[test]
fn a_loop_whose_command_was_missing_goes_on_once_it_is_there() {
    let home = Home::started();
    home.write("todo.md", "- [ ] one");
    home.add(
        "job",
        &agent(
            "echo '- [x] one' > todo.md; touch made; echo Done.",
            "until.all = [{ tasks = 'todo.md' }, 'run-tests']",
        ),
    );
    home.await_run("job", "failed");
    install(&home, "run-tests");
    home.ok("continue job");
    assert_eq!(home.await_run("job", "verified")["id"], 1);
}

#[test]
fn an_agents_settings_are_read_with_their_comments_and_at_any_likely_size() {
    let home = Home::new();
    ["claude", "gemini"].iter().for_each(|name| install(&home, name));
    home.write("../user/.claude.json", json!({ "history": "x".repeat(3 << 20), "primaryApiKey": "k" }).to_string());
    home.write("job.toml", "prompt = 'p'");
    assert_eq!(home.json("check job.toml")["agent"]["meter"], "proxy");
    home.write(
        "../user/.gemini/settings.json",
        "\u{feff}{\r\n// mine\r\n\"mcpServers\": { \"a\": { \"url\": \"http://h\" } } }",
    );
    home.write("../user/.gemini/extensions/x/gemini-extension.json", r#"{"mcpServers":{"b":{}}}"#);
    home.write("job.toml", "prompt = 'p'\nagent = 'gemini'\nallow = ['mcp__a', 'mcp__b']");
    assert_eq!(home.json("check job.toml")["warnings"], json!([]));
}
