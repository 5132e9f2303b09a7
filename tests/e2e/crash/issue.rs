//! Kills the daemon on each side of each commit between an issue's label and its pull request.

use std::collections::HashMap;
use std::fs::File;

use crate::harness::{agent, until};
use crate::issues::{FROM_ISSUES, label};
use crate::proposals::{hosted, pulls};

#[test]
#[ignore = "takes a minute"]
fn leaves_one_run_one_pull_request_and_one_comment() {
    let (mut home, github) = hosted();
    let keys = format!(
        "{FROM_ISSUES}\npr = {{ max_open = 'unlimited', labels = ['a'] }}\nloop = {{ until = 'test -e new', max_passes = 99, stall_after = 'never' }}"
    );
    home.start();
    home.add("job", &agent("echo $LOOPD_RUN > new; echo Done.", &keys));
    home.end(rustix::process::Signal::TERM);

    let mut issues = 0;
    let is_done = |number: u64| number == 0 || github.state().tracker().said(100 + number).concat().contains("/pull/");
    // Until it dies as planned, or its issue is done. Returns whether it died.
    let mut life = |plan: &str| {
        if is_done(issues) {
            issues += 1;
            label(&github, 100 + issues, "Mend it");
        }
        let log = File::create(home.path("life.log")).unwrap();
        let mut daemon = home.command("loopd", [""; 0]).env("LOOPD_CRASH_AT", plan).stderr(log).spawn().unwrap();
        until(plan, || daemon.try_wait().unwrap().is_some() || is_done(issues));
        let has_died = daemon.try_wait().unwrap().is_some();
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        has_died
    };
    life("0 none");
    // A poller's writes share one name, so each of the first few passings is a point of its own.
    let (calm, mut counts) = (home.read("life.log"), HashMap::new());
    let plans = calm.lines().filter_map(|line| line.strip_prefix("point: ")).filter_map(|point| {
        let count = counts.entry(point).and_modify(|count| *count += 1).or_insert(1);
        (*count <= if point.contains("sources") { 12 } else { 2 }).then(|| format!("{count} {point}"))
    });
    let plans: Vec<_> = plans.collect();
    let kills = plans.iter().filter(|plan| life(plan)).count();
    life("0 none");

    println!("{kills} kills at {} points, over {issues} issues", plans.len());
    assert!(kills >= 40 && plans.iter().any(|plan| plan.contains("publish")));
    let runs = home.runs("job");
    assert!(runs.iter().all(|run| run["outcome"] == "verified" && run["pr_url"].is_string()), "{runs:#?}");
    assert_eq!([runs.len(), pulls(&github).len()], [issues as usize; 2]);
    assert!(pulls(&github).iter().all(|pull| pull["labels"][0] == "a"));
    assert!((1..=issues).all(|number| github.state().tracker().said(100 + number).len() == 1));
}
