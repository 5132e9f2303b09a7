//! A home of format 8 whose daemon was killed in the middle of a night, with a run in every open state.

use std::fs;

use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::json;

use super::{ROOT, moments, move_root};
use crate::harness::{Home, agent, until};
use crate::provider::{Provider, Step};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/midway-8.db");
const CONFIG: &str = "max_concurrent = 2\nenv_file = 'secrets.env'";

/// The provider's address is a variable, as it is another one each time.
fn configure(home: &Home, provider: &Provider) {
    home.write("../home/config.toml", CONFIG);
    home.write("../home/secrets.env", format!("ANTHROPIC_BASE_URL={}", provider.url));
}

#[test]
#[ignore = "writes a fixture, and is for the binaries of format 8"]
fn keep_a_night_that_is_under_way() {
    let limit = json!({ "type": "rate_limit_error", "message": "Slow down." });
    let (mut home, provider) = (Home::new(), Provider::start([Step::Fail(429, "retry-after: 86400\r\n", limit)]));
    configure(&home, &provider);
    home.start();
    let add = |name: &str, script: &str, keys: &str| {
        home.add(name, &agent(&format!("spend 10; {script}; echo Done."), &format!("access = 'read'\n{keys}")))
    };
    let second_pass = "[ $LOOPD_PASS = 1 ] || { echo > $LOOPD_RUN.begun; hold go; touch $LOOPD_RUN.done; }";
    let until_done = "loop = { until = 'test -e $LOOPD_RUN.done', stall_after = 'never' }";
    add("braked", second_pass, until_done);
    home.await_file("1.begun");
    home.ok("pause --all");
    add("asker", "[ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>'", "");
    let start = |name| ["resume", "start"].iter().for_each(|verb| drop(home.ok(&format!("{verb} {name}"))));
    start("asker");
    home.await_run("asker", "waiting");
    home.add("parked", "prompt = 'p'\naccess = 'read'\nagent = { kind = 'anthropic', model = 'm' }");
    start("parked");
    home.await_run("parked", "waiting");
    add("looping", second_pass, until_done);
    home.ok("resume looping");
    home.await_file("4.begun");
    let child = "echo $LOOPD_ITEM >> items; [ $LOOPD_ITEM = a ] || hold go";
    add("fan", child, "each = { items = ['a', 'b', 'c'], parallel = 1 }");
    home.ok("resume fan");
    until("the second child", || home.read("items") == "a\nb\n");
    add("queued", "true", "");
    start("queued");
    home.await_run("queued", "queued");
    home.end(Signal::KILL);

    let database = Connection::open(home.path("../home/loopd.db")).unwrap();
    assert_eq!(database.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(8));
    database.execute("VACUUM INTO ?", [FILE]).unwrap();
    move_root(FILE.as_ref(), &home.path("../").display().to_string(), ROOT);
}

#[test]
fn each_of_its_runs_carries_on() {
    let (mut home, provider) = (Home::new(), Provider::start([Step::Say("Hello.")]));
    let file = home.path("../home/loopd.db");
    fs::write(&file, fs::read(FILE).unwrap()).unwrap();
    move_root(&file, ROOT, &home.path("../").display().to_string());
    moments::bring_forward(&file);
    configure(&home, &provider);
    home.write("go", "");
    home.start();

    assert_eq!(home.await_run("looping", "verified")["passes"], 3);
    home.await_run("queued", "ok");
    home.await_state("fan", "finished");
    assert_eq!((&home.runs("fan")[0]["outcome"], &*home.read("items")), (&json!("ok"), "b\nc\n"));
    let waits = ["braked", "asker", "parked"].map(|name| home.runs(name)[0]["waits_for"].clone());
    assert_eq!(
        (json!(waits), &home.status("braked")["state"]),
        (json!(["brake", "reply", "provider"]), &json!("paused"))
    );

    ["reply asker this", "resume parked", "resume --all"].iter().for_each(|args| drop(home.ok(args)));
    let ends = [("asker", "ok"), ("parked", "ok"), ("braked", "verified")]
        .map(|(name, end)| home.await_run(name, end)["id"].clone());
    assert_eq!(ends, [2, 3, 1]);
    assert_eq!(home.runs("braked")[0]["usage"]["tokens"], 30);
}
