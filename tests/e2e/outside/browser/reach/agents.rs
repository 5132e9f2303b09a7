//! The real agents, seen and restarted from the page.

use serde_json::{Value, json};

use super::open;
use crate::harness::{Home, until};
use crate::outside::agents::Agent;
use crate::outside::mock::Mock;
use crate::outside::webdriver::{Browser, at_each_width};

const AGENTS: [Agent; 4] = [
    Agent { kind: "claude", model: "claude-sonnet-4-5" },
    Agent { kind: "codex", model: "gpt-6.3-astra" },
    Agent { kind: "gemini", model: "gemini-2.5-pro" },
    Agent { kind: "opencode", model: "anthropic/claude-sonnet-4-5" },
];

/// Only a shell that really ran the call can have said this.
const RESULT: &str = "MARMOT";

/// A mock's script of one tool call, and then replies.
fn script() -> Value {
    json!({ "keeps_bodies": true, "main": [{ "shell": "echo marmot | tr a-z A-Z" }, { "text": "It whistles." }] })
}

/// The open page shows a run of that script.
fn see_transcript(browser: &Browser) {
    for (class, part) in [("call", "echo marmot"), ("result", RESULT), ("agent", "It whistles.")] {
        let shows = format!(
            "return [...document.querySelectorAll('#log .{class}')].some(it => it.textContent.includes({part:?}))"
        );
        until(&format!("a .{class} with {part:?}"), || browser.script(&shows) == true);
    }
}

fn at_work(agent: Agent, keys: &str) -> (Home, Mock) {
    let (mut home, mock) = agent.at_home("auto", &script());
    home.start();
    home.add("job", &format!("prompt = 'MAIN_TASK'\naccess = 'full'\n{keys}"));
    (home, mock)
}

#[test]
#[ignore = "needs the real agents, Chromium and chromedriver"]
fn each_agents_call_its_result_and_its_reply_are_on_the_runs_page() {
    let homes = AGENTS.map(|agent| at_work(agent, "every = '1d'"));
    at_each_width(|browser| {
        for (agent, (home, _)) in AGENTS.iter().zip(&homes) {
            println!("{}", agent.kind);
            assert_eq!(home.await_run("job", "ended")["outcome"], "ok", "{}", home.ok("logs 1"));
            open(browser, home, "/runs/1");
            see_transcript(browser);
            browser.see("#pass-1", "It whistles.");
        }
    });
}

#[test]
#[ignore = "needs the real agents, Chromium and chromedriver"]
fn the_restart_button_drops_a_real_agents_conversation() {
    // The check after the second pass waits, with the warning of drift on the page.
    let keys = "context = 'continue'\n[loop]\nmax_passes = 3\nmin_gap = '0s'\nstall_after = 'never'\n\
                until = 'echo >> checks; while [ $(wc -l < checks) = 3 ]; do sleep 0.1; done; false'";
    // One agent at each width.
    let agents = std::cell::RefCell::new(AGENTS.into_iter());
    at_each_width(|browser| {
        let (home, mock) = at_work(agents.borrow_mut().next().unwrap(), keys);
        until("the second pass's check", || home.read("checks").len() == 3);
        open(browser, &home, "/routines/job");
        browser.click("Restart on a fresh context");
        assert_eq!(home.await_run("job", "ended")["passes"], 3);
        let calls = mock.calls().into_iter().zip(mock.bodies()).filter(|(call, _)| call["lane"] == "main");
        // Two calls of the first pass, one of the second, and one after the restart.
        assert_eq!(calls.map(|(_, body)| body.contains(RESULT)).collect::<Vec<_>>(), [false, true, true, false]);
    });
}
