//! The real opencode and Gemini CLI, through the Agent Client Protocol.

use serde_json::{Value, json};

use super::mock::{Mock, SECRETS, counts, install_agents, installed};
use crate::harness::{Home, assert_has, text};

const OPENCODE: &str = "command = ['opencode', 'acp']\nmodel = 'anthropic/claude-sonnet-4-5'
env = { OPENCODE_DISABLE_MODELS_FETCH = '1', OPENCODE_DISABLE_LSP_DOWNLOAD = '1' }";
const GEMINI: &str = "command = ['gemini', '--acp']\nmodel = 'gemini-2.5-pro'";

fn at_home(profile: &str, script: &Value) -> (Home, Mock) {
    let home = Home::new();
    install_agents(&home);
    let mock = Mock::start(&home, script);
    let config = "default_agent = 'it'\nenv_file = 'secrets.env'\n[agents.it]\nkind = 'acp'\napi_key_env = 'MOCK_KEY'";
    home.write("../home/config.toml", format!("{config}\nbase_url = '{}'\n{profile}", mock.url));
    home.write("../home/secrets.env", SECRETS);
    (home, mock)
}

fn finishes_a_loop_in_one_conversation_and_holds_its_limit(profile: &str) {
    let steps = [
        json!({ "shell": "echo one > one" }),
        json!({ "text": "ZEBRA" }),
        json!({ "shell": "env > two" }),
        json!({ "text": "Done." }),
    ];
    let endless = (0..99).map(|step| json!({ "shell": format!("echo step {step}") }));
    let script = json!({ "bill_by_size": true, "keeps_bodies": true, "main": steps.into_iter().chain(endless).collect::<Vec<_>>() });
    let (home, mock) = at_home(profile, &script);
    let run = home.run(
        "job",
        "prompt = 'MAIN_TASK'\ncontext = 'continue'\nuntil = 'cat one two'\nbudget.tokens_per_run = '200k'",
    );
    let log = home.ok("logs 1");
    assert_eq!(
        (text(&run["outcome"]), text(&run["reply"]), counts(&run["usage"])),
        ("verified", "Done.", mock.served()),
        "{log}"
    );
    assert!(log.contains("echo one > one") && log.matches("\nZEBRA").count() == 1, "{log}");
    assert!(home.read("two").contains("LOOPD_RUN") && !home.read("two").contains("dummy-key"));
    let passes = &home.json("show 1")["pass_details"];
    assert!(passes[0]["session"].is_string() && passes[0]["session"] == passes[1]["session"], "{log}");

    let before = mock.served()["tokens"].as_u64().unwrap();
    let run = home.run("more", "prompt = 'MAIN_TASK'\nbudget.tokens_per_run = '100k'");
    let spent = mock.served()["tokens"].as_u64().unwrap() - before;
    assert_eq!(
        (text(&run["outcome"]), &run["usage"]["tokens"]),
        ("over_budget", &json!(spent)),
        "{}",
        home.ok("logs 2")
    );
    assert!((50_000..=100_000).contains(&spent), "{spent}");
}

#[test]
#[ignore = "needs opencode"]
fn opencode_finishes_a_loop_under_a_limit_that_holds() {
    finishes_a_loop_in_one_conversation_and_holds_its_limit(OPENCODE);
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini_finishes_a_loop_under_a_limit_that_holds() {
    finishes_a_loop_in_one_conversation_and_holds_its_limit(GEMINI);
}

#[test]
#[ignore = "needs Gemini CLI and an MCP server"]
fn a_program_that_loopd_does_not_know_is_metered_and_gets_only_what_is_allowed() {
    let read_graph = json!({ "tool": { "name": "mcp_memory_read_graph", "args": {} } });
    let steps = json!([read_graph, { "shell": "touch made" }, { "text": "Looked." }]);
    let steps = [steps.as_array().unwrap().clone(), steps.as_array().unwrap().clone()].concat();
    let profile = "command = ['stranger', '--acp', '--skip-trust', '--model={model}']\nmodel = 'gemini-2.5-pro'
        env = { GEMINI_CLI_AUTH_OVERRIDE = 'gemini-api-key', GEMINI_CLI_NO_RELAUNCH = 'true' }";
    let (home, mock) = at_home(profile, &json!({ "main": steps }));
    home.link("stranger", &installed("gemini"));
    ["config.toml", "secrets.env"]
        .map(|it| format!("../home/{it}"))
        .iter()
        .for_each(|it| home.write(it, home.read(it).replace("MOCK_KEY", "GEMINI_API_KEY")));
    let mut settings: Value = home.read("../user/.gemini/settings.json").parse().unwrap();
    settings["mcpServers"] = json!({ "memory": { "command": installed("mcp-server-memory") } });
    home.write("../user/.gemini/settings.json", settings.to_string());

    let run = home.run("job", "prompt = 'MAIN_TASK'\naccess = 'read'");
    assert!(!home.path("made").exists() && counts(&run["usage"]) == mock.served(), "{}", home.ok("logs 1"));
    assert_has(home.json("inbox").to_string(), r#"allow = [\"mcp__memory__read_graph\", \"Bash\"]"#);
    let run = home.run("job", "prompt = 'MAIN_TASK'\naccess = 'read'\nallow = ['mcp__memory', 'Bash']");
    assert!(home.path("made").exists() && !text(&run["reason"]).contains("denied"), "{}", home.ok("logs 2"));
    assert_has(home.ok("logs 2"), "entities");
}
