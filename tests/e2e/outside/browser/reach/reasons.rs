//! Why a command failed, on the page and in `status`.

use super::open;
use crate::harness::{Home, agent, assert_has, text};
use crate::outside::webdriver::at_each_width;
use crate::repository::Repository;

/// A bar on standard error before the error and after it, and standard output that comes last.
const FAILS: &str =
    r"printf '10%%\r20%%\r' >&2; echo 'the disk is full' >&2; printf '30%%\r' >&2; echo 'copied a file'; exit 3";
const REASON: &str = "exited with 3: the disk is full";

#[test]
fn every_kind_of_command_fails_with_its_error_and_not_its_progress() {
    let home = Home::new();
    Repository::with(&home, &[]);
    home.write("../user/fails", FAILS);
    let fails = "sh ~/fails";
    let lab = |metric: &str| {
        agent(
            "echo > new; echo Done.",
            &format!("dir = 'repo'\nloop = {{ max_passes = 1, metric = {{ goal = 'max', {metric} }} }}"),
        )
    };
    for (name, routine) in [
        ("script", format!("shell = '{fails}'")),
        ("agent", agent(fails, "")),
        ("setup", format!("shell = 'true'\ndir = 'repo'\nworktree = {{ setup = '{fails}' }}")),
        ("gate", format!("shell = 'true'\nwhen = '{fails}'")),
        ("goal", agent("echo Done.", &format!("loop = {{ until = '{fails}', max_passes = 1 }}"))),
        ("items", format!("shell = 'true'\neach = {{ shell = '{fails}' }}")),
        ("metric", lab(&format!("shell = '{fails}'"))),
        ("guard", lab(&format!("shell = 'ls | wc -l', guard = '{fails}'"))),
    ] {
        let run = home.run(name, &routine);
        // A guard's failure ends an experiment, and not the run.
        let told = if name == "guard" { home.ok("show guard") } else { text(&run["reason"]).to_owned() };
        assert_has(format!("{name}: {told}"), REASON);
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_page_and_status_give_the_error() {
    let home = Home::started();
    home.add("job", &format!("shell = '''{FAILS}'''"));
    home.ctl("start job --wait");
    assert_has(home.ok("status"), REASON);
    at_each_width(|browser| {
        let root = open(browser, &home, "/");
        browser.see("#routine-job", REASON);
        browser.visit(&format!("{root}/runs/1"));
        browser.see("#about", REASON);
    });
}
