//! Each real agent finds the skill where `install-skill` puts it.

use serde_json::json;

use super::agents::Agent;
use crate::harness::text;

fn finds_it(kind: &'static str, model: &'static str) {
    let script = json!({ "keeps_bodies": true, "main": [{ "text": "Done." }] });
    let (home, mock) = Agent { kind, model }.at_home("auto", &script);
    // opencode reads Claude Code's skills too, which would hide a wrong place.
    for other in home.json("install-skill").as_array().unwrap().iter().filter(|it| it["agent"] != kind) {
        std::fs::remove_file(text(&other["file"])).unwrap();
    }
    assert_eq!(home.run("job", "prompt = 'MAIN_TASK'")["outcome"], "ok", "{}", home.ok("logs 1"));
    // Codex gives its model no skill's description, not even those of its own.
    let sign = if kind == "codex" { "/loopd/SKILL.md" } else { "keep at this overnight until the tests pass" };
    assert!(mock.bodies().iter().any(|body| body.contains(sign)));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_finds_it() {
    finds_it("claude", "claude-sonnet-4-5");
}

#[test]
#[ignore = "needs Codex"]
fn codex_finds_it() {
    finds_it("codex", "gpt-6.3-astra");
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini_finds_it() {
    finds_it("gemini", "gemini-2.5-pro");
}

#[test]
#[ignore = "needs opencode"]
fn opencode_finds_it() {
    finds_it("opencode", "anthropic/claude-sonnet-4-5");
}
