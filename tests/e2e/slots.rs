//! A slot is held for a pass, and a long wait is told.

use serde_json::json;

use crate::harness::{Home, agent, assert_has, until};

fn with_one_slot() -> Home {
    let mut home = Home::new();
    home.write("../home/config.toml", "max_concurrent = 1");
    home.start();
    home
}

#[test]
fn a_script_waits_for_no_agent_and_a_reminder_only_for_a_pass() {
    let home = with_one_slot();
    home.add("night", &agent("echo night >> order; hold go$LOOPD_PASS; echo Worked.", "loop.until = 'false'"));
    home.await_file("order");
    home.add("monitor", "shell = 'echo monitor >> order'\nevery = '1h'");
    home.await_run("monitor", "quiet");
    home.add("reminder", &agent("echo reminder >> order; hold reminded; echo Call.", "at = 'in 1s'\naccess = 'read'"));
    home.await_wait("reminder", "slot");
    assert_has(home.ok("status"), "waiting for a slot");

    home.write("go1", "");
    home.await_run("reminder", "running");
    assert_eq!(home.runs("night")[0]["waits_for"], "slot");
    // A pause lets a run at work go on, and one that has lent its slot is still at work.
    home.ok("pause night");
    home.write("reminded", "");
    until("the loop's next pass", || home.read("order").lines().count() == 4);
    assert_eq!(home.read("order"), "night\nmonitor\nreminder\nnight\n");
}

#[test]
fn a_loop_lends_its_slot_for_its_min_gap_and_still_keeps_the_gap() {
    let home = with_one_slot();
    home.add("slow", &agent("echo slow >> order; echo Worked.", "loop = { until = 'false', min_gap = '1h' }"));
    home.await_file("order");
    home.add("reminder", &agent("echo Call.", "at = 'in 1s'\naccess = 'read'"));
    home.await_run("reminder", "ok");
    assert_eq!(home.runs("slow")[0]["reason"], "it waits out its `min_gap`");
    assert_has(home.ok("stop slow"), "cancelled");
    assert_eq!(home.read("order"), "slow\n");
}

#[test]
fn a_loop_keeps_its_folder_between_passes_and_a_wait_that_costs_a_due_time_is_told() {
    let home = with_one_slot();
    home.add("night", &agent("echo night >> order; hold go$LOOPD_PASS; echo Worked.", "loop.max_passes = 2"));
    home.await_file("order");
    home.add("sharer", &agent("echo sharer >> order; echo Done.", "every = '1s'\nmax_runs = 1"));
    home.add("other", &agent("echo other >> order; echo Done.", "every = '1s'\nmax_runs = 1\naccess = 'read'"));
    home.await_wait("sharer", "folder");
    until("both waits to be told", || home.json("status")["unread"] == 2);
    ["for its folder", "for a slot, as max_concurrent = 1"].iter().for_each(|part| assert_has(home.ok("inbox"), part));
    assert!(home.json("inbox").as_array().unwrap().iter().all(|item| item["count"] == json!(1)));

    ["go1", "go2"].iter().for_each(|file| home.write(file, ""));
    home.await_state("sharer", "finished");
    assert_eq!(home.read("order"), "night\nother\nnight\nsharer\n");
}
