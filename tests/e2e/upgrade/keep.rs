//! Run this when a format is released: `cargo test --features temporal --test e2e -- --ignored keep_a_database`.

#![cfg(feature = "temporal")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::json;

use super::{CONFIG, KEPT, ROOT, configure, counts, move_root};
use crate::babysitter::babysitter;
use crate::chat::{OWNER, Telegram, asking};
use crate::github::TOKEN;
use crate::harness::{agent, send, text, until};
use crate::outside::pools::farm::{Farm, POOL};
use crate::provider::{Provider, Step};
use crate::quota::{claude, report, subscribe};

#[test]
#[ignore = "writes a fixture, and needs Temporal"]
fn keep_a_database_of_this_format() {
    let (mut home, github) = babysitter("echo fixed > code; echo Mended.", "github_pr = 'acme/app#7'");
    configure(&home, &github);
    let mut farm = Farm::new("1m");
    farm.add_worker(1, "");
    let bot = Telegram::new(OWNER);
    let phone = format!(
        "kind = 'telegram', token_env = 'TELEGRAM', chat_id = {OWNER}, answers = true, url = '{}'",
        bot.service.url
    );
    let config = format!("{CONFIG}\ntemporal.address = '127.0.0.1:{}'\nchannels.phone = {{ {phone} }}", farm.port);
    home.write("../home/config.toml", config);
    home.end(Signal::TERM);
    home.start();
    github.state().check("test", Some("failure"));
    home.await_run("pr", "ok");

    let limit =
        Step::Fail(429, "retry-after: 86400\r\n", json!({ "type": "rate_limit_error", "message": "Slow down." }));
    let [talks, limits, stalls] = [Step::Say("Hello."), limit, Step::Stall].map(|step| Provider::start([step]));
    let model = |provider: &Provider| format!("prompt = 'p'\naccess = 'read'\n{}", provider.agent("anthropic"));
    let asks = "if [ $LOOPD_PASS = 1 ]; then echo '<ask>Which colour?</ask>'; else touch painted; echo Done.; fi";
    let reviewer = "{ kind = 'command', command = ['sh', '-c', 'echo \"<verdict>yes</verdict>\"'] }";
    let away = format!("{POOL}\ndir = 'repo'\nrepo = {:?}", home.path("repo"));
    for (name, routine, end) in [
        ("away", agent("spend 7; echo new > code; echo Done.", &away), "ok"),
        ("shut", "shell = 'true'\nwhen = 'false'".to_owned(), "gate"),
        ("broken", "shell = 'echo no; exit 1'\ncron = '@yearly'".to_owned(), "failed"),
        ("watcher", "shell = 'echo it changed'\nwhen = { changed = 'echo 1' }".to_owned(), "ok"),
        (
            "files",
            "shell = 'true'\non = [{ file = 'inbox/*', settle = '0s' }, { after = 'watcher' }]".to_owned(),
            "quiet",
        ),
        ("heartbeat", agent("echo HEARTBEAT_OK", "checklist = 'HEARTBEAT.md'\nevery = '520w'"), "quiet"),
        ("spender", agent("spend 90; echo '<status>fine</status>'", "budget.tokens_total = 100"), "quiet"),
        ("fan", agent("spend 5; echo Did it.", "each = { tasks = 'todo.md', reduce = 'Sum up.' }"), "ok"),
        (
            "lab",
            agent("echo 1 > n; echo Halved.", "dir = 'repo'\nloop.metric = { shell = 'cat n || echo 2', target = 1 }"),
            "verified",
        ),
        ("talker", format!("context = 'continue'\n{}", model(&talks)), "ok"),
        ("limited", model(&limits), "waiting"),
        (
            "asker",
            agent(asks, &format!("loop = {{ until = 'test -e painted', approve = true, review.agent = {reviewer} }}")),
            "waiting",
        ),
    ] {
        home.add(name, &routine);
        if home.runs(name).is_empty() {
            home.ctl(&format!("start {name}"));
        }
        home.await_run(name, end);
    }
    home.add(
        "hook",
        "shell = 'grep -c 1.4 \"$LOOPD_EVENT_FILE\"'\non = [{ webhook = 'h', secret_env = 'GITHUB_TOKEN' }]",
    );
    let tracker = crate::github::Github::with_tracker(home.path("remote.git"));
    crate::issues::label(&tracker, 12, "Mend it");
    let keys = format!(
        "{}\npr = true\nloop.until = 'true'\nenv.GITHUB_API_URL = '{}'",
        crate::issues::FROM_ISSUES,
        tracker.url
    );
    home.add("issues", &agent("echo new > new; echo Done.", &keys));
    crate::issues::await_comment(&tracker, 12, "pull/7");
    subscribe(&home);
    report(&home, 0.1, 0.9, 86_400);
    home.add(
        "subscribed",
        &claude("work", "agent = 'claude'\naccess = 'read'\nuntil = 'false'\nenv.ANTHROPIC_API_KEY = ''"),
    );
    home.await_wait("subscribed", "quota");
    home.add("steered", &asking());
    bot.press(OWNER, &bot.service.post("May I drop it?", 1), "No");
    bot.service.post("Which name?", 1);
    let steered = &home.runs("steered")[0]["id"];
    [format!("pause {steered}"), format!("tell {steered} Hurry")].iter().for_each(|args| drop(home.ok(args)));
    until("the fan-out", || home.status("fan")["open_run"].is_null());
    ["start shut --wait", "pause hook", "token"].iter().for_each(|args| drop(home.ok(args)));
    let (status, bearer) = (home.json("status"), format!("Authorization: Bearer {TOKEN}"));
    // Long enough to be stored in parts.
    let body = json!({ "a": "x".repeat(270_000), "v": "1.4" }).to_string();
    assert_eq!(send(text(&status["daemon"]["listen"]), "POST /hooks/h", &[&bearer], body.as_bytes()), Some(202));

    // The reason of a run that waits for its quota has a date, which a later daemon words anew.
    let runs = home.json("runs -n 99").as_array().unwrap().clone();
    let shows =
        runs.iter().filter(|run| run["waits_for"] != "quota").map(|run| format!("show {}", run["id"])).collect();
    let asked: [Vec<_>; 2] = [shows, ["events", "usage spender", "usage talker"].map(str::to_owned).into()];
    let said: BTreeMap<_, _> = asked.concat().into_iter().map(|args| (args.clone(), home.json(&args))).collect();
    home.add("in-flight", &model(&stalls));
    home.ok("start in-flight");
    until("a call in flight", || !stalls.seen().is_empty());
    home.end(Signal::KILL);

    let database = Connection::open(home.path("../home/loopd.db")).unwrap();
    // No daemon leaves a call in flight behind the brake, and no later one may start anything before it is looked at.
    database.execute_batch("INSERT INTO brake VALUES (0); INSERT INTO freed VALUES ('in-flight')").unwrap();
    let format: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    let (file, root) = (Path::new(KEPT).join(format!("{format}.db")), home.path("../").display().to_string());
    assert_eq!(counts(&home.path("../home/loopd.db")).iter().find(|(_, rows)| **rows == 0), None);
    database.execute("VACUUM INTO ?", [file.to_str()]).unwrap();
    let worker = farm.workers[0].path("../").display().to_string();
    move_root(&file, &root, ROOT);
    move_root(&file, &worker, "/srv/worker/");
    let lines: Vec<_> = said.iter().map(|(args, said)| format!("{}: {said}", json!(args))).collect();
    let lines = lines.join(",\n").replace(&root, ROOT).replace(&worker, "/srv/worker/");
    fs::write(file.with_extension("json"), format!("{{\n{lines}\n}}\n")).unwrap();
}
