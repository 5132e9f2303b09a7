use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Home, agent, assert_has, now, signal, text, until};

fn instant(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// The rows of an `every = "1s"` routine cover its grid with no gap and no overlap.
fn assert_one_fate_each(runs: &[Value]) {
    let mut due = instant(&runs[0]["due_at"]);
    for run in runs {
        assert_eq!(instant(&run["due_at"]), due, "{runs:#?}");
        due += SignedDuration::from_secs(run["count"].as_i64().unwrap());
    }
}

#[test]
fn an_agent_runs_on_its_schedule_until_the_check_holds() {
    let home = Home::started();
    home.add(
        "job",
        &agent("spend 100; echo x >> work; echo did some", "every = '1s'\nuntil = 'test $(cat work | wc -l) = 3'"),
    );
    assert_has(text(&home.await_state("job", "finished")["reason"]), "`until` holds");

    let runs = home.runs("job");
    let worked: Vec<_> = runs.iter().filter(|run| run["passes"] == 1).map(|run| text(&run["outcome"])).collect();
    assert_eq!(worked, ["ok", "ok", "verified"]);
    assert_one_fate_each(&runs);
    assert_eq!(home.json("usage")[0]["tokens"], 300);
    assert_eq!(home.status("job")["next_at"], Value::Null);
}

#[test]
fn every_due_time_has_one_fate_across_a_kill_and_a_freeze() {
    let mut home = Home::started();
    home.add("tick", "every = '1s'\nshell = 'echo $LOOPD_RUN >> ran'");
    let three_seconds_pass = || {
        let end = now() + SignedDuration::from_secs(3);
        until("three due times", || now() > end);
    };
    home.await_run("tick", "quiet");
    home.end(Signal::KILL);
    three_seconds_pass();
    home.start();
    home.await_run("tick", "missed");
    signal(home.pid(), Signal::STOP);
    three_seconds_pass();
    signal(home.pid(), Signal::CONT);
    home.ok("rm tick");

    let runs = home.runs("tick");
    assert_one_fate_each(&runs);
    assert!(
        runs.iter().filter(|run| run["skip"] == "missed").map(|run| run["count"].as_u64().unwrap()).sum::<u64>() >= 4
    );
    let ran: Vec<u64> = home.read("ran").lines().map(|id| id.parse().unwrap()).collect();
    assert!(ran.windows(2).all(|pair| pair[0] < pair[1]), "{ran:?}");
}

#[test]
fn a_restart_a_read_and_an_edit_of_another_key_move_no_due_time() {
    let mut home = Home::started();
    home.add("job", "every = '1h'\nshell = 'true'");
    home.await_run("job", "quiet");
    let next = home.status("job")["next_at"].clone();
    assert_eq!(home.end(Signal::TERM), Some(0));
    assert_eq!(home.status("job")["next_at"], next);
    home.start();
    assert_has(home.add("job", "every = '1h'\nshell = 'echo edited'"), "updated to revision 2");
    assert_eq!([&home.status("job")["next_at"], &home.json("next job")[0]], [&next, &next]);
    assert_eq!(home.runs("job").len(), 1);
}

#[test]
fn overlaps_fold_into_one_row_and_a_queue_holds_one() {
    let home = Home::started();
    for overlap in ["skip", "queue"] {
        home.add(overlap, &format!("every = '1s'\noverlap = '{overlap}'\nshell = 'sleep 600'"));
    }
    for (name, open) in [("skip", &["running"][..]), ("queue", &["running", "queued"])] {
        until("two overlaps in a row", || {
            home.runs(name).iter().any(|run| run["skip"] == "overlap" && run["count"].as_u64() > Some(1))
        });
        let runs = home.runs(name);
        assert_eq!(
            runs.iter().map(|run| text(&run["state"])).filter(|state| *state != "ended").collect::<Vec<_>>(),
            open
        );
        assert_one_fate_each(&runs);
    }
}

#[test]
fn runs_beyond_max_concurrent_wait_oldest_first_even_across_a_restart() {
    let mut home = Home::new();
    home.write("../home/config.toml", "max_concurrent = 1");
    home.start();
    home.add("first", "shell = 'echo first >> order; sleep 600'");
    for name in ["b", "a"] {
        home.add(name, &format!("shell = 'echo {name} >> order'"));
    }
    for name in ["first", "b", "a", "b"] {
        home.ok(&format!("start {name}"));
    }
    assert_eq!((home.await_file("order"), text(&home.runs("b")[0]["state"])), ("first\n".to_owned(), "queued"));
    home.end(Signal::TERM);
    home.start();
    home.await_run("a", "quiet");
    assert_eq!(home.read("order"), "first\nb\na\n");
    assert_eq!(home.runs("first")[0]["outcome"], "interrupted");
}

#[test]
fn at_expires_and_max_runs_finish_a_routine() {
    let home = Home::started();
    home.add("once", "at = 'in 1s'\nshell = 'echo x >> once'");
    home.add(
        "twice",
        "cron = '* * * * * *'\nmax_runs = 2\nshell = 'echo x >> twice'\nwhen = 'test -e seen || ! touch seen'",
    );
    home.add("brief", "every = '1h'\nexpires = '1s'\nshell = 'true'");
    for (name, reason) in [("once", "one run"), ("twice", "max_runs"), ("brief", "expired")] {
        assert_has(text(&home.await_state(name, "finished")["reason"]), reason);
    }
    assert_eq!([home.read("once"), home.read("twice")], ["x\n", "x\nx\n"]);
    home.await_run("twice", "gate");

    assert_has(home.ok("add once.toml"), "unchanged; it is finished");
    home.ok("resume once");
    until("its second life", || home.read("once") == "x\nx\n");
}

#[test]
fn outside_its_hours_a_routine_waits_unless_it_is_started_by_hand() {
    let home = Home::started();
    let hour = |ahead| (now() + SignedDuration::from_hours(ahead)).strftime("%H:00").to_string();
    let opening = hour(3);
    let hours = format!("timezone = 'UTC'\nactive_hours = '{opening}-{}'", hour(5));
    home.add("job", &format!("every = '1s'\n{hours}\nshell = 'echo x >> ran'"));
    home.await_run("job", "inactive_hours");
    assert_has(text(&home.status("job")["next_at"]), &format!("T{opening}:00Z"));
    assert_eq!(home.read("ran"), "");
    home.ok("start job --wait");
    assert_eq!(home.read("ran"), "x\n");
}

#[test]
fn a_failing_agent_backs_off_and_pauses_and_a_failing_script_goes_on() {
    let home = Home::started();
    home.add("agent", &agent("echo out of luck >&2; exit 3", "every = '1s'\npause_after = 3"));
    home.add("script", "every = '1s'\npause_after = 1\nshell = 'exit 3'");
    assert_has(
        text(&home.await_state("agent", "paused")["reason"]),
        "3 runs in a row failed; the last: the agent exited with 3: out of luck",
    );
    let failures = |name| home.runs(name).iter().filter(|run| run["outcome"] == "failed").count();
    assert_eq!(failures("agent"), 3);
    assert!(home.runs("agent").iter().any(|run| run["skip"] == "backoff"));
    until("three failed scripts", || failures("script") >= 3);
    assert_eq!(home.status("script")["state"], "active");
}
