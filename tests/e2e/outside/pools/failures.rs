//! The daemon, a worker and the server, each killed in mid-pass.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::farm::Farm;
use super::{ON_A_WORKER, await_end, endless, tokens, with_workers};
use crate::harness::{assert_has, text, until};
use crate::provider::{Provider, Step};

const BUDGET: u64 = 30_000;
const TRACE: &str = "../user/app/trace";
const PID: &str = "../user/app/pid";

/// Starts an agent that leaves a trace and a process of its own, and waits until its second call is in flight.
pub fn in_mid_pass(farm: &Farm, then: Step, keys: &str) -> Provider {
    let script = "echo $LOOPD_PASS >> trace; (setsid sh -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1 &)";
    let provider = Provider::start([
        Step::Tool("bash", json!({ "command": script })),
        Step::StallOn(Box::new(then.clone())),
        then,
    ]);
    let budget = format!("budget.tokens_per_run = {BUDGET}");
    let routine =
        format!("prompt = 'p'\naccess = 'full'\n{}\n{ON_A_WORKER}\n{budget}\n{keys}", provider.agent("anthropic"));
    farm.daemon.add("job", &routine);
    farm.daemon.ctl("start job");
    until("a call in flight", || provider.seen().len() == 2);
    assert!(farm.workers[0].is_alive(PID));
    provider
}

#[track_caller]
pub fn assert_made_once_and_booked(farm: &Farm, provider: &Provider, outcome: &str) -> Value {
    let run = await_end(&farm.daemon, 1);
    assert_eq!([&run["outcome"], &run["passes"]], [&json!(outcome), &json!(1)], "{run:#}");
    until("the agent's processes to end", || !farm.workers[0].is_alive(PID));
    assert_eq!(farm.workers.iter().map(|it| it.read(TRACE)).collect::<String>(), "1\n");
    assert!((provider.billed()..=BUDGET).contains(&tokens(&run)), "{} billed: {run:#}", provider.billed());
    run
}

#[test]
#[ignore = "needs Temporal"]
fn a_new_daemon_follows_the_pass_that_the_last_one_left() {
    for (signal, keys, outcome) in
        [(Signal::KILL, "", "ok"), (Signal::TERM, "loop.until = 'test -e trace'", "verified")]
    {
        let mut farm = with_workers(1, "1m");
        let provider = in_mid_pass(&farm, Step::Say("Done."), keys);
        for _ in 0..2 {
            let followed = farm.daemon.ok("logs 1").matches("following").count();
            farm.daemon.end(signal);
            farm.daemon.start();
            until("it to follow", || farm.daemon.ok("logs 1").matches("following").count() > followed);
        }
        provider.release();
        let run = assert_made_once_and_booked(&farm, &provider, outcome);
        assert_eq!((tokens(&run), provider.seen().len()), (provider.billed(), 2));
    }
}

#[test]
#[ignore = "needs Temporal"]
fn with_no_daemon_a_worker_keeps_to_its_allowance() {
    let mut farm = with_workers(1, "1m");
    let provider = in_mid_pass(&farm, endless(), "");
    farm.daemon.end(Signal::KILL);
    provider.release();
    until("the agent to be ended", || !farm.workers[0].is_alive(PID));
    farm.daemon.start();
    assert_eq!(tokens(&assert_made_once_and_booked(&farm, &provider, "over_budget")), provider.billed());
}

#[test]
#[ignore = "needs Temporal"]
fn a_lost_workers_pass_is_booked_at_its_allowance_and_goes_to_no_other() {
    let mut farm = with_workers(1, "8s");
    let provider = in_mid_pass(&farm, Step::Say("Done."), "loop.max_passes = 3");
    farm.add_worker(1, "");
    farm.workers[0].end(Signal::KILL);
    until("the agent to die with its meter", || !farm.workers[0].is_alive(PID));
    farm.start_worker(0);
    let run = assert_made_once_and_booked(&farm, &provider, "failed");
    assert_eq!((tokens(&run), &run["usage"]["estimated"], provider.seen().len()), (BUDGET, &json!(true), 2));
    assert_has(
        text(&run["reason"]),
        "was lost, and is booked at its allowance: the worker or the server was silent for 8s",
    );
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_that_is_stopped_reports_its_pass_and_the_loop_goes_on_when_it_is_back() {
    let mut farm = with_workers(1, "1m");
    let provider = in_mid_pass(&farm, Step::Say("Done."), "loop.until = { promise = 'Done' }\nloop.max_passes = 2");
    assert_eq!(farm.workers[0].end(Signal::TERM), Some(0));
    assert!(!farm.workers[0].is_alive(PID));
    farm.start_worker(0);
    let run = await_end(&farm.daemon, 1);
    assert_eq!([&run["outcome"], &run["passes"]], [&json!("exhausted"), &json!(2)], "{run:#}");
    assert!((provider.billed()..BUDGET).contains(&tokens(&run)), "{run:#}");
    assert_has(text(&run["pass_details"][0]["reason"]), "its worker stopped");
}

#[test]
#[ignore = "needs Temporal"]
fn a_pass_outlasts_a_short_outage_of_the_server() {
    let mut farm = with_workers(1, "2m");
    let provider = in_mid_pass(&farm, Step::Say("Done."), "");
    farm.server.end(Signal::KILL);
    until("the daemon to say so", || farm.daemon.ok("status").contains("cannot be used"));
    provider.release();
    until("the agent to finish", || !farm.workers[0].is_alive(PID));
    farm.start_server();
    assert_eq!(tokens(&assert_made_once_and_booked(&farm, &provider, "ok")), provider.billed());
}

#[test]
#[ignore = "needs Temporal"]
fn after_a_long_outage_of_the_server_a_pass_is_lost_and_its_agent_is_ended() {
    let mut farm = with_workers(1, "8s");
    let provider = in_mid_pass(&farm, Step::Say("Done."), "");
    farm.server.end(Signal::KILL);
    // The outage itself, which is to be longer than `lost_after`.
    std::thread::sleep(std::time::Duration::from_secs(9));
    farm.start_server();
    assert_eq!(tokens(&assert_made_once_and_booked(&farm, &provider, "failed")), BUDGET);
}

#[test]
#[ignore = "needs Temporal"]
fn with_no_server_a_worker_keeps_to_its_allowance_and_stop_still_ends_the_run() {
    let mut farm = with_workers(1, "1m");
    let provider = in_mid_pass(&farm, endless(), "");
    farm.server.end(Signal::KILL);
    provider.release();
    until("the agent to be ended", || !farm.workers[0].is_alive(PID));
    farm.daemon.ctl("stop job");
    assert_eq!(tokens(&assert_made_once_and_booked(&farm, &provider, "cancelled")), BUDGET);
}
