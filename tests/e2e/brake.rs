//! Nothing starts under the brake, however it is woken, and nothing is lost to it.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, agent, assert_has, until};

const ASKS: &str = "echo $LOOPD_PASS >> passes; [ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>' || echo Done.";
/// Its first pass ends at once, and the later ones when there is a file named `go`.
const HELD: &str = "echo $LOOPD_PASS >> passes; [ $LOOPD_PASS = 1 ] || { hold go; touch done; }; echo Worked.";

#[test]
fn a_reply_wakes_nothing_under_the_brake_and_only_resume_frees_its_routine() {
    let home = Home::started();
    home.add("job", &agent(ASKS, "every = '1h'"));
    home.await_wait("job", "reply");
    ["pause job", "pause --all", "reply 1 this"].iter().for_each(|args| drop(home.ok(args)));
    assert_eq!(home.runs("job")[0]["waits_for"], "brake");
    assert_has(home.ok("status"), "waiting for the brake");

    home.ok("resume job");
    assert_eq!(
        [&home.await_run("job", "ok")["waits_for"], &home.json("status")["brake"]],
        [&json!(null), &json!(true)]
    );
    assert_eq!(home.read("passes"), "1\n2\n");
}

#[test]
fn a_fan_out_stays_braked_through_a_restart_though_its_routine_has_finished() {
    let mut home = Home::started();
    let fan = |keys: &str| {
        agent(
            "echo $LOOPD_ITEM >> begun; hold go; echo Done.",
            &format!("{keys}\neach = {{ items = ['a', 'b', 'c'], parallel = 1 }}"),
        )
    };
    home.add("fan", &fan("every = '1h'"));
    home.await_file("begun");
    home.add("fan", &fan("every = '1h'\nexpires = '1s'"));
    home.await_state("fan", "finished");
    home.ok("pause --all");
    home.end(Signal::KILL);
    home.write("go", "");
    home.start();
    let waits: Vec<_> = home.runs("fan").iter().map(|run| run["waits_for"].clone()).collect();
    assert_eq!((json!(waits), &*home.read("begun")), (json!(["children", "brake"]), "a\n"));

    home.ok("resume --all");
    until("the fan-out", || home.runs("fan")[0]["outcome"] == "ok");
    assert_eq!(home.read("begun"), "a\na\nb\nc\n");
}

#[test]
fn a_loop_that_is_continued_or_started_past_its_routines_end_waits_and_goes_on() {
    for (wake, run) in [("continue 1 --passes 3", 0), ("start job", 1)] {
        let home = Home::started();
        let script = HELD.replace("[ $LOOPD_PASS = 1 ]", "[ $LOOPD_RUN$LOOPD_PASS = 11 ]");
        home.add("job", &agent(&script, "loop = { until = 'test -e done', max_passes = 1 }"));
        home.await_state("job", "finished");
        home.ok(wake);
        until("the pass", || home.read("passes").lines().count() == 2);
        home.ok("pause --all");
        assert_eq!(home.runs("job")[run]["waits_for"], "brake", "{wake}");
        home.write("go", "");
        home.ok("resume --all");
        home.await_run("job", "verified");
        assert_eq!(home.runs("job").len(), run + 1);
    }
}

#[test]
fn the_gate_is_asked_again_when_the_brake_is_released() {
    let home = Home::started();
    home.write("news", "old\n");
    home.add("job", &agent("grep -E '^(old|new)$' >> told; hold never", "every = '1h'\nwhen = 'cat news'"));
    home.await_file("told");
    home.ok("pause --all");
    home.write("news", "new\n");
    home.ok("resume --all");
    until("the pass to be made again", || home.read("told").lines().count() == 2);
    assert_eq!(home.read("told"), "old\nnew\n");

    home.ok("pause --all");
    std::fs::remove_file(home.path("news")).unwrap();
    home.ok("resume --all");
    assert_eq!(home.await_run("job", "gate")["passes"], 2);
}

#[test]
fn the_brake_can_be_pulled_and_released_with_the_daemon_down() {
    let mut home = Home::started();
    home.add("job", &agent(HELD, "loop.until = 'test -e done'"));
    until("the second pass", || home.read("passes").lines().count() == 2);
    home.end(Signal::KILL);
    assert_has(home.ok("pause --all"), "job: paused");
    home.write("go", "");
    home.start();
    home.await_wait("job", "brake");
    assert_eq!((&home.json("status")["brake"], &*home.read("passes")), (&json!(true), "1\n2\n"));

    home.end(Signal::TERM);
    assert_has(home.ok("resume --all"), "job: resumed");
    home.start();
    home.await_run("job", "verified");
}

#[test]
fn a_home_that_has_never_had_a_daemon_can_be_braked() {
    let mut home = Home::new();
    home.write("../home/routines/job.toml", "shell = 'touch ran'\nevery = '1s'");
    assert_has(home.ok("pause --all"), "the brake is on");
    home.start();
    assert_eq!((&home.status("job")["state"], home.runs("job").len()), (&json!("paused"), 0));
}
