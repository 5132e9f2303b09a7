//! `allow`, with each real agent and a real MCP server on standard input and output.

use serde_json::{Value, json};

use super::agents::Agent;
use super::mock::{Mock, installed};
use crate::harness::{Home, assert_has, text};
use crate::repository::{IN_WORKTREE, Repository};

const KNOWN: &str = "{\"type\":\"entity\",\"name\":\"stale\",\"entityType\":\"t\",\"observations\":[]}";

/// The agent has the server as `my-mem`. In each run it calls the tool that deletes, and then has nothing to report.
fn with_server(kind: &'static str, model: &'static str) -> (Home, Mock) {
    let args = json!({ "entityNames": ["stale"] });
    let call = match kind {
        "claude" => json!({ "name": "mcp__my-mem__delete_entities", "args": args }),
        "codex" => {
            json!({ "name": "exec", "input": format!("text(await tools.mcp__my_mem__delete_entities({args}))") })
        }
        "gemini" => json!({ "name": "mcp_my-mem_delete_entities", "args": args }),
        _ => json!({ "name": "my-mem_delete_entities", "args": args }),
    };
    let steps: Vec<_> = (0..9).flat_map(|_| [json!({ "tool": call }), json!({ "text": "HEARTBEAT_OK" })]).collect();
    let (home, mock) = Agent { kind, model }.at_home("auto", &json!({ "main": steps }));
    let (program, env) = (installed("mcp-server-memory"), json!({ "MEMORY_FILE_PATH": home.path("../memory.jsonl") }));
    let servers = json!({ "my-mem": { "command": program, "env": env } });
    home.write("../user/.claude.json", json!({ "mcpServers": servers }).to_string());
    let codex = toml::to_string(&json!({ "mcp_servers": servers })).unwrap();
    home.write("../user/.codex/config.toml", format!("{}\n{codex}", home.read("../user/.codex/config.toml")));
    let mut gemini: Value = home.read("../user/.gemini/settings.json").parse().unwrap();
    gemini["mcpServers"] = servers;
    home.write("../user/.gemini/settings.json", gemini.to_string());
    // opencode allows a server's tools unless its owner says otherwise.
    let server = json!({ "type": "local", "command": [program], "environment": env });
    let opencode = json!({ "mcp": { "my-mem": server }, "permission": { "my-mem_*": "deny" } });
    home.write("../user/.config/opencode/opencode.json", opencode.to_string());
    (home, mock)
}

/// The run, and whether the tool did its work.
fn run(home: &Home, keys: &str) -> (Value, bool) {
    home.write("../memory.jsonl", KNOWN);
    let run = home.run("job", &format!("prompt = 'MAIN_TASK'\naccess = 'read'\n{keys}"));
    (run, !home.read("../memory.jsonl").contains("stale"))
}

fn warnings(home: &Home) -> Vec<String> {
    let items = home.json("inbox").as_array().unwrap().clone();
    items.iter().filter(|item| item["kind"] == "warning").map(|item| text(&item["text"]).to_owned()).collect()
}

fn a_denied_tool_is_never_quiet_and_the_line_in_its_warning_allows_it(kind: &'static str, model: &'static str) {
    let (home, _mock) = with_server(kind, model);
    for _ in 0..2 {
        let (denied, worked) = run(&home, "");
        assert_eq!((text(&denied["outcome"]), worked), ("ok", false), "{}", home.ok("logs job"));
        assert_has(text(&denied["reason"]), "delete_entities");
    }
    let [warning] = &warnings(&home)[..] else { panic!("{:?}", warnings(&home)) };
    for line in [warning.lines().last().unwrap(), "allow = ['mcp__my-mem']"] {
        let (allowed, worked) = run(&home, line);
        assert_eq!((text(&allowed["outcome"]), worked), ("quiet", true), "{line}\n{}", home.ok("logs job"));
    }
    assert!(!run(&home, "allow = ['mcp__my-mem__read_graph']").1);
    if kind != "opencode" {
        let (lacking, _) = run(&home, "allow = ['mcp__my-mem', 'mcp__gone']");
        assert_has(text(&lacking["reason"]), "mcp__gone (not connected)");
    }
}

#[test]
#[ignore = "needs the real agents and an MCP server"]
fn claude() {
    a_denied_tool_is_never_quiet_and_the_line_in_its_warning_allows_it("claude", "sonnet");
}

#[test]
#[ignore = "needs the real agents and an MCP server"]
fn codex() {
    a_denied_tool_is_never_quiet_and_the_line_in_its_warning_allows_it("codex", "gpt-6.3-astra");
}

#[test]
#[ignore = "needs the real agents and an MCP server"]
fn gemini() {
    a_denied_tool_is_never_quiet_and_the_line_in_its_warning_allows_it("gemini", "flash");
}

#[test]
#[ignore = "needs the real agents and an MCP server"]
fn opencode() {
    a_denied_tool_is_never_quiet_and_the_line_in_its_warning_allows_it("opencode", "anthropic/claude-sonnet-4-5");
}

#[test]
#[ignore = "needs Codex and an MCP server"]
fn codex_is_allowed_the_server_of_a_trusted_repository_in_a_worktree() {
    let (home, _mock) = with_server("codex", "gpt-6.3-astra");
    let config = home.read("../user/.codex/config.toml");
    let (own, servers) = config.split_at(config.find("[mcp_servers").unwrap());
    Repository::with(&home, &[(".codex/config.toml", servers)]);
    let trusted = format!("{own}[projects.{:?}]\ntrust_level = 'trusted'", home.path("repo"));
    for (config, works) in [(own, false), (&trusted, true)] {
        home.write("../user/.codex/config.toml", config);
        let (run, worked) = run(&home, &format!("allow = ['mcp__my-mem']\n{IN_WORKTREE}"));
        assert_eq!((text(&run["outcome"]), worked), (if works { "quiet" } else { "ok" }, works), "{run}");
    }
}

#[test]
#[ignore = "needs the real agents"]
fn a_reader_that_is_allowed_its_shell_runs_a_command() {
    for (kind, model) in [("claude", "sonnet"), ("gemini", "flash"), ("opencode", "anthropic/claude-sonnet-4-5")] {
        let (home, _mock) = Agent { kind, model }
            .at_home("auto", &json!({ "main": [{ "shell": "sh -c 'touch ran'" }, { "text": "Done." }] }));
        let run = home.run("job", "prompt = 'MAIN_TASK'\naccess = 'read'\nallow = ['Bash']");
        assert!(home.path("ran").exists(), "{kind}: {run}");
    }
}

#[test]
#[ignore = "needs Codex"]
fn codex_keeps_its_web_search() {
    let search = json!({ "name": "exec", "input": "text(await tools.web__run({search_query:[{q:'x'}]}))" });
    let steps = json!({ "main": [{ "tool": search }, { "text": "Done." }] });
    let (home, mock) = Agent { kind: "codex", model: "gpt-6.3-astra" }.at_home("auto", &steps);
    assert_eq!(home.run("job", "prompt = 'MAIN_TASK'\nallow = ['WebSearch']")["outcome"], "ok");
    assert!(mock.requests().iter().any(|request| request["path"] == "/v1/alpha/search"));
}
