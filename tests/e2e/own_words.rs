//! People's own words, through the real binaries.

use jiff::ToSpan;
use jiff::tz::TimeZone;
use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, Said, agent, assert_has, now, text, until};
use crate::lines::{line, with_agent};

const LOGGING: &str = "cat > told$LOOPD_RUN; echo HEARTBEAT_OK";

fn prompts(home: &Home, name: &str) -> Vec<String> {
    let runs = home.runs(name).into_iter().filter(|run| run["outcome"] == "quiet");
    runs.map(|run| home.read(&format!("told{}", run["id"]))).collect()
}

#[test]
fn rules_bind_each_task_and_cause_no_call() {
    let home = Home::started();
    home.write("HEARTBEAT.md", "# Heartbeat\n\n## Sweep (every 2 seconds)\n- SWEEP\n\n## Rules\n- Never touch KEEP.\n");
    home.add("beat", &agent(LOGGING, "checklist = 'HEARTBEAT.md'\nevery = '1s'"));
    home.await_run("beat", "nothing_due");
    until("two calls", || prompts(&home, "beat").len() >= 2);
    let told = prompts(&home, "beat");
    assert!(told.iter().all(|it| it.contains("SWEEP") && it.contains("KEEP")), "{told:?}");
}

#[test]
fn a_task_keeps_its_own_zone_and_check_tells_what_it_did_not_use() {
    let home = Home::started();
    let file =
        "## Rates (daily at 06:00 Asia/Kathmandu)\n- fetch them, max 3 attempts\n## Prune\n- `*/75 * * * *` prune\n";
    home.write("HEARTBEAT.md", file);
    let added = home.add("beat", &agent(LOGGING, "checklist = 'HEARTBEAT.md'"));
    ["line 2: `max 3 attempts` looks like a limit", "line 4: "].iter().for_each(|part| assert_has(&added, part));
    assert_has(text(&home.json("check beat.toml")["tasks"][0]["next_at"]), "T00:15:00Z");
    until("the stored task", || home.status("beat")["tasks"].to_string().contains("T00:15:00Z"));
}

#[test]
fn a_tasks_time_that_passes_while_the_daemon_is_down_follows_missed() {
    let mut home = Home::started();
    home.write("list.md", "## Lunch\n```loopd\ncron = '0 0 1 1 *'\n```\nORDER\n## Tick (every 1 second)\nTICK");
    for missed in ["skip", "once"] {
        home.add(missed, &agent(LOGGING, &format!("checklist = 'list.md'\nmissed = '{missed}'\nlate_limit = '400d'")));
        home.await_run(missed, "quiet");
    }
    home.end(Signal::TERM);
    let last_year = "UPDATE tasks SET since = since - 366 * 86400000 WHERE name = 'Lunch'";
    assert_eq!(Connection::open(home.path("../home/loopd.db")).unwrap().execute(last_year, []), Ok(2));
    let before = prompts(&home, "skip").len();
    home.start();

    until("the late order", || prompts(&home, "once").iter().any(|it| it.contains("ORDER")));
    until("later calls", || prompts(&home, "skip").len() > before + 1);
    assert!(prompts(&home, "skip").iter().all(|it| !it.contains("ORDER")));
    assert_has(home.json("runs skip -n 999").to_string(), "Lunch\\\": it was missed");
}

#[test]
fn a_routine_of_an_earlier_version_is_told_once_of_its_new_reading() {
    let mut home = Home::started();
    home.write("changed.md", "## Backups (daily)\nLook.\n## Evening close\nLog.\n## Rules\n- Never delete.");
    home.write("same.md", "## Backups (daily)\nLook.");
    for name in ["changed", "same"] {
        home.add(name, &agent(LOGGING, &format!("checklist = '{name}.md'")));
        home.await_run(name, "quiet");
    }
    assert_eq!(home.json("inbox"), json!([]), "`add` has shown a new routine's reading");
    home.end(Signal::TERM);
    let as_it_was = "DELETE FROM warned; DELETE FROM tasks WHERE name = 'Evening close'";
    Connection::open(home.path("../home/loopd.db")).unwrap().execute_batch(as_it_was).unwrap();
    for _ in 0..2 {
        home.start();
        ["start changed --wait", "start same --wait"].iter().for_each(|args| drop(home.ctl(args)));
        let inbox = home.json("inbox");
        assert_eq!((inbox.as_array().unwrap().len(), &inbox[0]["count"]), (1, &json!(1)), "{inbox}");
        ["`Evening close` is now a task: cron 0 18", "`Rules` now goes along"]
            .iter()
            .for_each(|it| assert_has(text(&inbox[0]["text"]), it));
        home.end(Signal::TERM);
    }
}

#[test]
fn a_reminder_is_one_run_whose_reply_arrives() {
    let home = with_agent("cat > told; echo Call the bank.");
    home.ok("loop remind me in 1 second to call the bank --name bank");
    home.await_state("bank", "finished");
    assert_eq!((home.runs("bank").len(), &home.json("inbox")[0]["text"]), (1, &json!("Call the bank.")));
    assert!(
        home.read("told").starts_with("remind me to call the bank\n") && !home.read("told").contains("HEARTBEAT_OK")
    );

    let Said { out, .. } = line(&home, &["remind me tomorrow at 3pm UTC to call", "--dry-run", "--json"]);
    let tomorrow = now().to_zoned_datetime(TimeZone::UTC).date() + 1.day();
    let next = &serde_json::from_str::<Value>(&out).unwrap()["next"];
    // Midnight may pass between the two looks at the clock.
    assert!([tomorrow, tomorrow - 1.day()].iter().any(|day| *next == json!([format!("{day}T15:00:00Z")])), "{next}");
}

#[test]
fn a_control_word_makes_no_routine_and_a_time_in_the_prompt_is_told_of() {
    let home = with_agent("echo hi");
    let refused = line(&home, &["/loop stop"]);
    assert_eq!((refused.code, &home.json("status")["routines"]), (2, &json!([])));
    assert_has(refused.err, "loopctl rm NAME");
    assert_has(home.ok("loop 1h look until 5pm"), "`5pm` looks like a time");
    assert_has(line(&home, &["1h look until 5pm", "--toml"]).err, "`5pm` looks like a time");
}
