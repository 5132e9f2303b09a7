//! How soon each page loads in Chromium, with 1,000 routines and runs of 500 passes. Fails past a second.

#![expect(clippy::unwrap_used, reason = "in a benchmark, a panic is the report")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/e2e/outside/webdriver/session.rs"]
mod session;

use std::time::{Duration, Instant};

use harness::{Home, agent, eventually, until};
use serde_json::Value;
use session::Browser;

const ROUTINES: usize = 1000;
const PASSES: usize = 500;
const LIMIT_MS: f64 = 1000.0;

/// Each has run once, and one in five has left a failure in the inbox.
fn fleet() -> Home {
    let mut home = Home::new();
    for number in 0..ROUTINES - 2 {
        let end = if number % 5 == 0 { "echo no luck >&2; false" } else { "echo All is well." };
        let keys = format!("description = 'Looks after part {number}'\nevery = '1d'\nshell = '{end}'");
        home.write(&format!("../home/routines/r{number}.toml"), keys);
    }
    home.write("repo/score", "0");
    for args in ["init -q", "add -A", "-c user.name=n -c user.email=n@example.com commit -qm first"] {
        assert!(home.command("git", format!("-C repo {args}").split(' ')).output().unwrap().status.success());
    }
    home.start();
    let looping = format!("[loop]\nmax_passes = {PASSES}\nmin_gap = '0s'\nstall_after = 'never'");
    let reply = r#"spend 100; yes '- a **line** of `Markdown` in a reply' | head -n 40; echo "<status>at $LOOPD_PASS</status>""#;
    home.add("long", &agent(reply, &format!("{looping}\nuntil = 'echo 1 failed; false'")));
    let idea = r#"spend 100; echo $((LOOPD_PASS * (LOOPD_PASS % 3))) > score; echo "<hypothesis>idea $LOOPD_PASS</hypothesis>""#;
    home.add(
        "lab",
        &agent(idea, &format!("dir = 'repo'\n{looping}\nmetric = {{ shell = 'cat score', goal = 'max' }}")),
    );
    home
}

/// The page of the routine's run, once that has made all its passes.
fn finished(home: &Home, name: &str) -> String {
    loop {
        let passes = home.runs(name).pop().map(|run| run["passes"].clone());
        // Patience is counted from the last sign of progress.
        let run = eventually("a pass", || {
            std::thread::sleep(Duration::from_millis(500));
            home.runs(name).pop().filter(|run| run["state"] == "ended" || Some(&run["passes"]) != passes.as_ref())
        });
        if run["state"] == "ended" {
            assert_eq!(run["passes"], PASSES, "{run}");
            return format!("/runs/{}", run["id"]);
        }
    }
}

/// From the navigation to the end of the load event, in ms, and the page's size in bytes.
fn load(browser: &Browser, url: &str) -> (f64, u64) {
    browser.visit(url);
    let script = "return performance.getEntriesByType('navigation')[0].toJSON()";
    let has_loaded = |timing: &Value| timing["loadEventEnd"].as_f64() > Some(0.0);
    let timing = eventually(url, || Some(browser.script(script)).filter(has_loaded));
    assert_eq!(timing["responseStatus"], 200, "{url}");
    (timing["loadEventEnd"].as_f64().unwrap(), timing["decodedBodySize"].as_u64().unwrap())
}

fn main() {
    let (began, home) = (Instant::now(), fleet());
    let [long, lab] = ["long", "lab"].map(|name| finished(&home, name));
    let has_run = |routine: &Value| routine["last_run"].is_object();
    until("every run", || {
        home.json("status")["routines"].as_array().unwrap().iter().filter(|it| has_run(it)).count() == ROUTINES
    });
    println!("{ROUTINES} routines and two runs of {PASSES} passes, made in {:.0} s", began.elapsed().as_secs_f64());

    let (browser, link) = (Browser::start(), home.ok("ui"));
    load(&browser, link.trim());
    println!("{:<16}{:>12}{:>13}{:>8}", "page", "median, ms", "slowest, ms", "KiB");
    let pages = [
        ("/", "/"),
        ("/inbox", "/inbox"),
        ("/spend", "/spend"),
        ("a routine", "/routines/long"),
        ("a run", &long),
        ("an experiment", &lab),
    ];
    let mut slow = Vec::new();
    for (name, path) in pages {
        let mut tries = [(); 5].map(|()| load(&browser, &format!("{}{path}", link.split_once("/login").unwrap().0)));
        tries.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [.., (median, bytes), _, (slowest, _)] = tries;
        println!("{name:<16}{median:>12.0}{slowest:>13.0}{:>8}", bytes / 1024);
        // One try on a shared machine may be slow through no fault of the page.
        slow.extend((median > LIMIT_MS).then_some(name));
    }
    assert!(slow.is_empty(), "over a second: {slow:?}");
}
