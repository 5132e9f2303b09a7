//! The dashboard in a real browser.

mod morning;
mod reach;
mod truth;

use serde_json::json;

use super::webdriver::Browser;
use crate::dashboard::MARKUP;
use crate::harness::{Home, agent, text, until};
use crate::http::Port;
use crate::repository::{IN_WORKTREE, Repository, git};

/// A new daemon, with its first page open.
fn signed_in(browser: &Browser) -> Home {
    let home = Home::started();
    browser.visit(home.ok("ui").trim());
    home
}

fn go(browser: &Browser, path: &str) {
    browser.visit(&format!("{}{path}", text(&browser.script("return origin"))));
}

#[track_caller]
fn assert_advises_no_command(browser: &Browser) {
    let shown = browser.script("return document.body.innerText");
    assert!(!["loopctl", " --"].iter().any(|it| text(&shown).contains(it)), "{shown}");
}

/// No markup has come alive, the page is the one that was loaded, and no script or rule of the policy has failed.
#[track_caller]
fn assert_calm(browser: &Browser) {
    assert_eq!(
        browser.script("return [window.loaded, document.querySelectorAll('main img, main script').length]"),
        json!([true, 0])
    );
    assert_eq!(browser.call("/se/log", json!({ "type": "browser" })).unwrap(), json!([]));
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_run_is_watched_answered_approved_and_merged_with_no_reload() {
    let (home, browser) = (Home::started(), Browser::start());
    Repository::with(&home, &[]);
    browser.visit(&Port::of(&home).base);
    browser.see("h1", "Sign in");
    browser.call("/se/log", json!({ "type": "browser" })).unwrap();
    browser.visit(home.ok("ui").trim());
    browser.see("main", "No routines yet");
    assert_eq!(browser.script("window.loaded = true; return [document.cookie, location.search]"), json!(["", ""]));

    let script = format!(
        r#"if [ $LOOPD_PASS = 1 ]; then echo First words; hold "$HOME/go"; echo '> Bash ls'; echo '{MARKUP}'
hold "$HOME/ask"; echo '<ask>Which colour?</ask>'
else grep -o 'deep teal' > colour; echo '{MARKUP}' > page.html; echo Painted.; fi"#
    );
    home.add(
        "job",
        &agent(
            &script,
            &format!("description = '{MARKUP}'\n{IN_WORKTREE}\n[loop]\nuntil = 'test -s colour'\napprove = true"),
        ),
    );
    browser.see("#routine-job", MARKUP);
    browser.see("#routine-job .state", "running");
    assert_calm(&browser);

    browser.click("running");
    browser.see("#log", "First words");
    browser.script("window.loaded = true");
    home.write("../user/go", "");
    browser.see("#log .call", "Bash ls");
    browser.see("#log", MARKUP);
    home.write("../user/ask", "");
    browser.see(".request", "Which colour?");
    browser.fill("text", "deep");
    // What is being typed outlasts an update of the page.
    home.add("other", "shell = 'false'\nevery = '1h'");
    browser.see(".count", "2");
    assert_eq!(browser.script("return document.activeElement.value"), "deep");
    browser.fill("text", " teal");
    browser.click("Reply");
    browser.see("#diff", MARKUP);
    browser.see("#pass-2", "Painted.");
    assert_calm(&browser);

    browser.click("Inbox");
    browser.see("#requests", "Waits for your approval");
    browser.script("window.loaded = true");
    browser.click("Approve");
    browser.click("Merge");
    browser.confirm();
    browser.see("#toast", "merged loopd/job/1 into main");
    assert_eq!((&*git(&home, "show main:colour"), text(&home.json("show 1")["outcome"])), ("deep teal", "verified"));
    browser.click("Mark these as read");
    browser.see("main", "Nothing needs you");
    assert_calm(&browser);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_line_is_previewed_and_added_and_its_routine_is_controlled() {
    let (mut home, browser) = (Home::new(), Browser::start());
    home.write(
        "../home/config.toml",
        "default_agent = 'own'\nagents.own = { kind = 'command', command = ['sleep', '600'] }",
    );
    home.start();
    browser.visit(home.ok("ui").trim());
    browser.script("window.loaded = true");
    browser.fill("line", "/loop every 10m check the deploy");
    browser.see("#preview", "no folder");
    browser.fill("dir", &home.path("").display().to_string());
    browser.see("#preview", "every 10m");
    assert_eq!(home.json("status")["routines"], json!([]));
    browser.fill("line", "\n");
    browser.see(".state", "running");
    for (button, state) in [("Stop", "active"), ("Pause", "paused"), ("Resume", "active"), ("Start", "running")] {
        browser.click(button);
        if button == "Stop" {
            browser.confirm();
        }
        browser.see(".state", state);
    }
    browser.click("Brake");
    browser.confirm();
    browser.see("#braked", "The brake is on");
    assert_eq!(home.json("status")["brake"], true);
    browser.click("Release");
    browser.see(".state", "pass 2");
    assert_calm(&browser);
    home.end(rustix::process::Signal::TERM);
    until("a warning", || browser.script("return document.getElementById('offline').hidden") == false);
}

#[test]
#[ignore = "needs curl"]
fn a_runs_own_agent_cannot_edit_a_routine_or_get_into_the_dashboard() {
    let home = Home::started();
    home.link("curl", &which::which("curl").unwrap());
    let (socket, base) = (home.path("../home/loopd.sock"), Port::of(&home).base);
    let script = format!(
        "loopctl ui --no-open; loopctl token
        curl -s --unix-socket {} -d '{{}}' http://loopd/v1/routines/job/text; curl -s -d '{{}}' {base}/v1/routines/job/text",
        socket.display()
    );
    home.add("job", &agent(&format!("{{ {script}; }} > ~/said 2>&1; echo Tried."), "every = '1h'"));
    home.await_run("job", "ok");
    let said = home.read("../user/said");
    assert_eq!(
        (said.matches("inside a run may not").count(), said.matches("needs a valid token").count()),
        (3, 1),
        "{said}"
    );
}
