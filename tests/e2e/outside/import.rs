//! Importing what the real Claude Code wrote.

use serde_json::json;

use super::mock::{Mock, installed};
use crate::harness::{Home, Said, assert_has, text};
use crate::import::{assert_same_times, import};

#[test]
#[ignore = "needs Claude Code"]
fn the_tasks_that_claude_code_writes_become_routines() {
    let home = Home::new();
    let create = |cron, prompt, recurring| {
        let args = json!({ "cron": cron, "prompt": prompt, "recurring": recurring, "durable": true });
        json!({ "tool": { "name": "CronCreate", "args": args } })
    };
    let steps =
        [create("7 9 * * 1-5", "Check CI", true), create("30 3 28 2 *", "Tag it", false), json!({ "text": "Set." })];
    let mock = Mock::start(&home, &json!({ "main": steps }));
    home.link("claude", &installed("claude"));
    let mut claude = home.command("claude", ["-p", "MAIN_TASK", "--allowedTools", "CronCreate"]);
    claude.env("ANTHROPIC_BASE_URL", &mock.url).env("ANTHROPIC_API_KEY", "dummy-key-for-the-mock");
    let said = Said::from(claude.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").output().unwrap());
    assert_eq!(said.code, 0, "{}{}", said.out, said.err);

    let source = home.read(".claude/scheduled_tasks.json");
    let all = import(&home, "claude");
    assert_same_times(&all["check-ci"], 10);
    assert_same_times(&all["tag-it"], 1);
    assert_eq!(all["check-ci"]["keys"]["cron"], "7 9 * * 1-5");
    assert!(all["check-ci"]["keys"]["expires"].is_string());
    assert_has(text(&all["tag-it"]["keys"]["at"]), "-02-28T03:30:00");
    all.values().for_each(|it| assert_eq!(it["notes"], json!([]), "it writes a field that is not known"));
    assert_eq!(home.read(".claude/scheduled_tasks.json"), source);
}
