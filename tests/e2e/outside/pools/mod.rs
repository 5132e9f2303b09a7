//! Runs on workers, through a real Temporal server.

#![cfg(feature = "temporal")]

mod branches;
pub mod failures;
#[path = "../../../harness/farm.rs"]
pub mod farm;
mod link;
mod page;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::farm::{Farm, POOL};
use crate::harness::{Home, agent, assert_has, eventually, text, until};
use crate::http::Port;
use crate::provider::{KEY, Provider, Step};
use crate::quota;

const ON_A_WORKER: &str = "pool = 'builders'\ndir = '~/app'";

fn with_workers(count: usize, lost_after: &str) -> Farm {
    let mut farm = Farm::new(lost_after);
    (0..count).for_each(|_| drop(farm.add_worker(2, &format!("ANTHROPIC_API_KEY={KEY}"))));
    farm
}

/// A tool loop that only a budget ends.
fn endless() -> Step {
    Step::Tool("read_file", json!({ "path": "README" }))
}

fn tokens(run: &Value) -> u64 {
    run["usage"]["tokens"].as_u64().unwrap()
}

fn await_end(home: &Home, run: u32) -> Value {
    eventually("the run's end", || Some(home.json(&format!("show {run}"))).filter(|run| run["state"] == "ended"))
}

/// Whether the text has gone through the server.
fn was_sent(farm: &Farm, text: &str) -> bool {
    ["server.db", "server.db-wal"].iter().any(|file| farm.server.read(file).contains(text))
}

#[test]
#[ignore = "needs Temporal"]
fn a_fan_out_spreads_over_two_workers_under_one_budget_and_sends_no_key() {
    const BUDGET: u64 = 80_000;
    let (farm, provider) = (
        with_workers(2, "1m"),
        Provider::start(vec![Step::StallOn(Box::new(endless())); 4].into_iter().chain([endless()])),
    );
    let each = "each = { items = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'], parallel = 4 }";
    let keys = format!("{ON_A_WORKER}\naccess = 'read'\n{each}\nbudget.tokens_per_run = {BUDGET}");
    farm.daemon.add("fan", &format!("prompt = 'Look for marmots.'\n{}\n{keys}", provider.agent("anthropic")));
    // Only both workers together have four seats.
    until("four calls at once", || provider.seen().len() == 4);
    provider.release();

    let parent = await_end(&farm.daemon, 1);
    assert_eq!(parent["outcome"], "over_budget", "{parent:#}");
    assert_eq!(tokens(&parent), provider.billed());
    assert!((BUDGET / 2..=BUDGET).contains(&provider.billed()), "{}", provider.billed());
    let runs = farm.daemon.runs("fan");
    assert_eq!(runs[1..5].iter().map(|run| text(&run["worker"])).collect::<BTreeSet<_>>().len(), 2, "{runs:#?}");
    assert!(provider.seen().iter().all(|call| call.head.contains(KEY)));
    assert!(was_sent(&farm, "marmots") && !was_sent(&farm, KEY));
}

#[test]
#[ignore = "needs Temporal"]
fn a_run_says_that_it_has_no_worker_then_where_it_is_and_how_it_goes() {
    let mut farm = Farm::new("1m");
    let script = "echo $$ > pid; spend 70; echo \"<status>halfway, with $TOKEN</status>\"; hold go; echo Finished.";
    farm.daemon.add("job", &agent(script, ON_A_WORKER));
    farm.daemon.ok("start job");
    let port = Port::of(&farm.daemon);
    let shows = |farm: &Farm, part: &str| {
        until(part, || farm.daemon.ok("status").contains(part) && port.ok("GET /", "").text.contains(part));
    };
    shows(&farm, "has no worker");
    ["logs 1", "doctor"].iter().for_each(|args| assert_has(farm.daemon.ctl(args).out, "has no worker"));

    let worker = farm.add_worker(1, "TOKEN=a-workers-secret");
    [&*format!("on {worker}"), "halfway"].iter().for_each(|part| shows(&farm, part));
    until("the usage", || tokens(&farm.daemon.json("show 1")) == 70);
    farm.daemon.add("next", &format!("{POOL}\nshell = 'echo Here.'"));
    farm.daemon.ok("start next");
    shows(&farm, "are full");

    farm.workers[0].write("../user/app/go", "");
    assert_eq!([1, 2].map(|run| await_end(&farm.daemon, run)["outcome"].clone()), ["ok", "ok"]);
    assert_eq!(tokens(&farm.daemon.json("show 1")), 70);
    let transcript = farm.daemon.ok("logs 1");
    assert_has(&transcript, "Finished.\n");
    assert!(was_sent(&farm, "halfway") && !was_sent(&farm, "a-workers-secret") && !transcript.contains("a-workers"));
}

#[test]
#[ignore = "needs Temporal"]
fn a_workers_subscription_stops_at_its_share_and_its_fallback_carries_on() {
    // With no key, which would pay in the login's place.
    let mut farm = Farm::new("1m");
    farm.add_worker(1, "");
    let (daemon, worker) = (&farm.daemon, &farm.workers[0]);
    quota::subscribe(worker);
    quota::report(worker, 0.1, 0.85, 9999);
    let keys = format!("{ON_A_WORKER}\nuntil = 'test -e done'");
    daemon.add("job", &quota::claude("work", &keys));
    daemon.await_wait("job", "quota");
    assert_eq!(daemon.json("status")["quota"][1]["used"], 0.85);
    let fallback = "fallback = { kind = 'command', command = ['sh', '-c', 'touch done; echo Done.'] }";
    daemon.add("job", &quota::claude("work", &format!("{keys}\n{fallback}")));
    let run = await_end(daemon, 1);
    assert_eq!(
        (text(&run["outcome"]), text(&run["pass_details"][1]["agent"]), quota::calls(worker)),
        ("verified", "command", 1)
    );
}

#[test]
#[ignore = "needs Temporal"]
fn stop_and_the_brake_end_a_remote_agents_whole_tree() {
    let farm = with_workers(1, "1m");
    let script = "(setsid sh -c 'echo $$ > pid$LOOPD_RUN; exec sleep 600' &); spend 5; hold go; echo Done.";
    farm.daemon.add("job", &agent(script, ON_A_WORKER));
    for (run, order, end) in [(1, "stop job", "cancelled"), (2, "pause --all", "waiting")] {
        let pid = format!("../user/app/pid{run}");
        farm.daemon.ok("start job");
        assert!(farm.workers[0].is_alive(&pid));
        until("the usage", || tokens(&farm.daemon.json(&format!("show {run}"))) == 5);
        farm.daemon.ok(order);
        assert_eq!(tokens(&farm.daemon.await_run("job", end)), 5);
        assert!(!farm.workers[0].is_alive(&pid));
    }
    farm.workers[0].write("../user/app/go", "");
    farm.daemon.ok("resume --all");
    assert_eq!(await_end(&farm.daemon, 2)["outcome"], "ok");
}

#[test]
#[ignore = "needs Temporal and Landlock"]
fn a_confined_loop_stays_on_its_worker_through_a_question_and_a_review() {
    let farm = with_workers(2, "1m");
    let script = "[ $LOOPD_ROLE = review ] && { echo '<verdict>yes</verdict>'; exit; }
touch ../escaped; echo $LOOPD_PASS >> passes; echo noted >> \"$LOOPD_NOTES\"
if [ $LOOPD_PASS = 1 ]; then echo '<ask>Which colour?</ask>'; else echo Painted.; fi";
    let until = "until = 'test $(cat passes \"$LOOPD_NOTES\" | wc -l) = 6'";
    let keys = format!("{ON_A_WORKER}\nsandbox = true\n[loop]\n{until}\nreview = true\nprotect = ['README']");
    farm.daemon.add("job", &agent(script, &keys));
    farm.daemon.await_run("job", "waiting");
    farm.daemon.ok("reply 1 blue");
    let run = await_end(&farm.daemon, 1);
    assert_eq!(run["outcome"], "verified", "{run:#}");
    let passes: BTreeSet<_> = farm.workers.iter().map(|it| it.read("../user/app/passes")).collect();
    assert_eq!(passes, ["", "1\n2\n3\n"].map(str::to_owned).into());
    assert!(farm.workers.iter().all(|it| !it.path("../user/escaped").exists()));
}

#[test]
#[ignore = "needs Temporal"]
fn what_is_too_large_for_a_payload_arrives_and_what_a_worker_lacks_is_named() {
    let farm = with_workers(1, "1m");
    farm.workers[0].write("../user/app/prompt.md", "\u{1}".repeat(1 << 20));
    let keys = format!("{ON_A_WORKER}\nprompt_file = '~/app/prompt.md'\nbudget.tokens_per_run = '9M'");
    farm.daemon.add("big", &agent("yes noise | head -c 9000000 >&2; tr -cd '\\001' | wc -c", &keys));
    assert_eq!(farm.daemon.json("start big --wait")["reply"], (1 << 20).to_string());
    let transcript = farm.daemon.ok("logs big");
    assert!(transcript.len() < 1_100_000 && transcript.contains("left out"), "{}", transcript.len());

    for (keys, lack) in [("dir = '~/none'\nshell = 'true'", "/user/none"), ("dir = '~/app'\nprompt = 'p'", "`claude`")]
    {
        let run = farm.daemon.run("job", &format!("{POOL}\n{keys}"));
        assert_eq!(run["outcome"], "failed");
        assert_has(text(&run["reason"]), lack);
    }
}

#[test]
#[ignore = "needs Temporal"]
fn a_folder_on_a_worker_is_not_the_daemons_folder_of_that_name() {
    let farm = with_workers(1, "1m");
    farm.daemon.write("../user/app/README", "");
    farm.daemon.add("there", &agent("echo $$ > pid; sleep 600", ON_A_WORKER));
    farm.daemon.ok("start there");
    assert!(farm.workers[0].is_alive("../user/app/pid"));
    farm.daemon.add("here", &agent("echo Done.", "dir = '~/app'"));
    farm.daemon.ok("start here");
    farm.daemon.await_run("here", "ok");
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_keeps_a_dollar_limit_for_a_model_with_no_price_and_tells_of_a_denial() {
    let denied = Step::Tool("write_file", json!({ "path": "a", "content": "" }));
    let (farm, provider) = (with_workers(1, "1m"), Provider::start([denied, Step::Write(1_000_000)]));
    let keys = format!("{ON_A_WORKER}\naccess = 'read'\nuntil = 'false'\nbudget.usd_per_run = 1");
    farm.daemon.add("job", &format!("prompt = 'p'\n{}\n{keys}", provider.agent("anthropic").replace("'m'", "'new'")));
    let run = await_end(&farm.daemon, 1);
    let millionths: u64 = provider.seen().iter().map(|call| 16 * call.input + 80 * call.output).sum();
    assert_eq!((text(&run["outcome"]), &run["usage"]["usd"]), ("over_budget", &json!(millionths as f64 / 1e6)));
    assert!(millionths <= 1_000_000);
    let inbox = farm.daemon.ok("inbox");
    ["[prices.\"new\"]", "access = \"edit\""]
        .iter()
        .for_each(|part| assert_eq!(inbox.matches(part).count(), 1, "{inbox}"));
}

#[test]
#[ignore = "needs Temporal"]
fn a_lowered_limit_holds_from_a_workers_next_pass() {
    let farm = with_workers(1, "1m");
    let keys = |limit| format!("{ON_A_WORKER}\nloop.until = 'false'\nbudget.tokens_per_run = {limit}");
    let job = |limit| agent("spend 100; echo begun > begun; hold go; echo Worked.", &keys(limit));
    farm.daemon.add("job", &job(9000));
    farm.workers[0].await_file("../user/app/begun");
    farm.daemon.add("job", &job(100));
    farm.workers[0].write("../user/app/go", "");
    let run = await_end(&farm.daemon, 1);
    assert_eq!((&run["outcome"], tokens(&run)), (&json!("over_budget"), 100));
}
