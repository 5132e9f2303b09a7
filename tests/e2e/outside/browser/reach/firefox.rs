//! The main flow in a second make of browser.

use super::open;
use crate::harness::{Home, agent, assert_has};
use crate::outside::webdriver::Browser;
use crate::repository::{IN_WORKTREE, Repository, git};

#[test]
#[ignore = "needs Firefox, geckodriver and axe-core"]
fn a_run_is_started_watched_and_merged() {
    let (home, browser) = (Home::started(), Browser::firefox());
    Repository::with(&home, &[]);
    let root = open(&browser, &home, "/");
    let script = r#"echo First words; hold "$HOME/go"; echo teal > colour; echo Painted."#;
    home.add("job", &agent(script, IN_WORKTREE));
    browser.see("#routine-job", "job");
    browser.assert_sound();

    browser.visit(&format!("{root}/routines/job"));
    browser.click("Start");
    home.await_run("job", "running");
    browser.visit(&format!("{root}/runs/1"));
    browser.see("#log", "First words");
    browser.script("window.loaded = true");
    home.write("../user/go", "");
    for (part, shown) in [("#log", "Painted."), ("#pass-1", "Painted."), ("#diff", "teal")] {
        browser.see(part, shown);
    }
    browser.assert_sound();

    browser.click("Merge");
    assert_has(browser.question(), "Merge");
    browser.confirm();
    browser.see("#toast", "loopd/job/1 into main");
    assert_eq!((&*git(&home, "show main:colour"), browser.script("return window.loaded")), ("teal", true.into()));
}
