//! Steering the real agents.

use serde_json::{Value, json};

use super::agents::Agent;
use super::mock::{SECRETS, counts};
use crate::harness::{Home, Said, assert_has, text, until};
use crate::repository::{IN_WORKTREE, Repository, git};
use crate::steering::ended;

const CLAUDE: Agent = Agent { kind: "claude", model: "claude-sonnet-4-5" };
const WORD: &str = "USE_POSTGRES";

/// A command that says that it has begun, and ends once `go` is there.
fn waiting(home: &Home, first: &str) -> Value {
    json!({ "shell": format!("{first}; echo > at; until [ -e {} ]; do sleep 0.1; done; rm at", home.path("go").display()) })
}

/// `unattended` makes the command for the agent's own interface one that takes a prompt and exits.
fn is_told_undone_and_attached_to(agent: Agent, unattended: fn(&str) -> String) {
    let signals = Home::new();
    let steps = json!([
        { "shell": "echo good > good" }, { "text": "One." },
        waiting(&signals, "echo bad > bad"), { "text": "TWO_IS_DONE" },
    ]);
    let (mut home, mock) = agent.at_home("auto", &json!({ "main": steps, "keeps_bodies": true }));
    Repository::with(&home, &[]);
    home.start();
    home.add("job", &format!("prompt = 'MAIN_TASK'\n{IN_WORKTREE}\nloop.max_passes = 2"));
    home.await_file("../home/worktrees/job-1/at");
    home.ok(&format!("tell 1 {WORD}"));
    let is_live = agent.kind == "claude";
    until("the word to be passed on", || !is_live || home.ok("logs 1").contains("its owner's word is passed on"));
    signals.write("go", "");
    let run = ended(&home, 1);
    let carried: Vec<_> = mock.bodies().iter().map(|body| body.matches(WORD).count()).collect();
    assert_eq!(carried, if is_live { &[0, 0, 0, 1][..] } else { &[0, 0, 0, 0, 1] }, "{}", home.ok("logs 1"));
    assert_eq!((&run["passes"], counts(&run["usage"])), (&(3 - u8::from(is_live)).into(), mock.served()));
    assert_has(home.ok("logs 1 --prompt"), WORD);

    home.ok("undo 1 --to 1");
    assert_eq!(git(&home, "diff --name-only main loopd/job/1"), "good");

    let printed = home.ctl("attach 1 --print");
    let session = text(&run["pass_details"].as_array().unwrap().last().unwrap()["session"]);
    assert!(
        !session.is_empty() && printed.out.contains(session) && !printed.out.contains("dummy-key"),
        "{}",
        printed.out
    );
    assert_has(printed.err, "not metered");
    let script = format!("export {SECRETS}; {} 'WHERE_ARE_WE MAIN_TASK'", unattended(printed.out.trim()));
    let said = Said::from(home.command("sh", ["-c", &script]).output().unwrap());
    let asked = mock.bodies().pop().unwrap();
    assert!(
        ["WHERE_ARE_WE", "TWO_IS_DONE", "worktrees/job-1"].iter().all(|it| asked.contains(it)),
        "{script}\n{}{}",
        said.out,
        said.err
    );
    home.ok("resume 1");
}

#[test]
#[ignore = "needs the real agents"]
fn claude_is_told_in_the_middle_of_a_pass_undone_and_attached_to() {
    is_told_undone_and_attached_to(CLAUDE, |command| format!("{command} -p"));
}

#[test]
#[ignore = "needs the real agents"]
fn codex_is_told_undone_and_attached_to() {
    is_told_undone_and_attached_to(Agent { kind: "codex", model: "gpt-6.3-astra" }, |it| {
        // `exec` would find the key without this, and the interface would not.
        assert_has(it, "env_key=");
        it.replace("codex resume", "codex exec resume")
    });
}

#[test]
#[ignore = "needs the real agents"]
fn gemini_is_told_undone_and_attached_to() {
    is_told_undone_and_attached_to(Agent { kind: "gemini", model: "gemini-2.5-pro" }, |it| {
        format!("{it} --skip-trust -p")
    });
}

#[test]
#[ignore = "needs the real agents"]
fn opencode_is_told_undone_and_attached_to() {
    let agent = Agent { kind: "opencode", model: "anthropic/claude-sonnet-4-5" };
    is_told_undone_and_attached_to(agent, |it| it.replace("opencode --session", "opencode run --session"));
}

#[test]
#[ignore = "needs the real agents"]
fn a_word_during_claudes_last_call_is_acted_on_once() {
    let steps = json!([{ "text": "First.", "delay": 3 }, { "text": "Second." }]);
    let (mut home, mock) = CLAUDE.at_home("stream", &json!({ "main": steps, "keeps_bodies": true }));
    home.start();
    home.add("job", "prompt = 'MAIN_TASK'\nloop.max_passes = 1");
    until("the first call", || !mock.calls().is_empty());
    home.ok(&format!("tell 1 {WORD}"));
    let run = ended(&home, 1);
    assert_eq!(mock.bodies().iter().map(|body| body.matches(WORD).count()).collect::<Vec<_>>(), [0, 1]);
    assert_eq!((text(&run["reply"]), counts(&run["usage"])), ("Second.", mock.served()));
}
