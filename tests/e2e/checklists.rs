use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, agent, assert_has, text, until};

const LOGGING: &str = "cat > told$LOOPD_RUN; echo HEARTBEAT_OK";

/// The prompts that the agent has been given, oldest first.
fn prompts(home: &Home) -> Vec<String> {
    let runs = home.runs("beat").into_iter().filter(|run| run["outcome"] == "quiet");
    runs.map(|run| home.read(&format!("told{}", run["id"]))).collect()
}

#[test]
fn only_due_tasks_reach_the_prompt_and_their_times_survive_an_edit_and_a_restart() {
    let mut home = Home::started();
    let file = "# Heartbeat\nOPENING\n## Often (every 2 seconds)\nOFTEN\n## Seldom (daily)\nSELDOM\n";
    home.write("HEARTBEAT.md", file);
    home.add("beat", &agent(LOGGING, "checklist = 'HEARTBEAT.md'"));
    until("two calls", || prompts(&home).len() >= 2);
    home.end(Signal::TERM);
    home.write("HEARTBEAT.md", file.replace("(daily)\nSELDOM", "(weekly)\nSELDOM, reworded"));
    home.start();
    let before = prompts(&home).len();
    until("another call", || prompts(&home).len() > before);

    let told: Vec<_> =
        prompts(&home).iter().map(|it| ["OPENING", "OFTEN", "SELDOM"].map(|word| it.contains(word))).collect();
    assert_eq!(told[0], [true; 3]);
    assert!(told[1..].iter().all(|words| *words == [true, true, false]), "{told:?}");
    assert_has(home.ok("status beat"), "every 7d  in 6d23h");
    assert_has(home.ok("check beat.toml"), "in 6d23h");

    home.ok("pause beat");
    let all = home.json("start beat --wait --all-tasks");
    assert_has(home.read(&format!("told{}", all["id"])), "SELDOM, reworded");
}

#[test]
fn a_bare_checklist_needs_no_toml_and_an_edit_needs_no_reload() {
    let mut home = Home::new();
    home.write(
        "../home/config.toml",
        "default_agent = 'a'\n[agents.a]\nkind = 'command'\ncommand = ['sh', '-c', 'cat > told; echo did it']",
    );
    home.write("HEARTBEAT.md", "# Nothing yet\n");
    home.start();
    assert_has(home.ok("add HEARTBEAT.md"), "heartbeat: added");
    home.await_run("heartbeat", "nothing_due");
    home.write("HEARTBEAT.md", "- every 2h: water the plants\n");
    assert_eq!(home.await_run("heartbeat", "ok")["trigger"], "task");
    assert_has(home.read("told"), "water the plants");
    assert_eq!(home.read("HEARTBEAT.md"), "- every 2h: water the plants\n");
}

#[test]
fn a_task_that_the_agent_writes_does_not_wake_it_at_once() {
    let home = Home::started();
    home.write("HEARTBEAT.md", "- daily: first\n");
    home.add(
        "beat",
        &agent("echo \"- daily: job $LOOPD_RUN\" >> HEARTBEAT.md; echo HEARTBEAT_OK", "checklist = 'HEARTBEAT.md'"),
    );
    home.await_run("beat", "quiet");
    assert_has(home.ok("status beat"), "job 1  every 1d  in 29m");
}

#[test]
fn each_gate_decides_for_its_own_task_and_its_output_reaches_the_prompt() {
    let home = Home::started();
    let task = |name: &str, when: &str| format!("## {name}\n```loopd\nwhen = {when}\n```\nDo {name}.\n");
    let watch = "{ changed = 'cat state' }";
    home.write(
        "HEARTBEAT.md",
        [task("Shut", "'false'"), task("One", watch), task("Two", watch)].concat() + "```sh\ntouch ran\n```",
    );
    home.write("state", "FIRST");
    home.add("beat", &agent(LOGGING, "checklist = 'HEARTBEAT.md'"));
    home.await_run("beat", "quiet");
    assert_eq!(home.json("start beat --wait")["skip"], "gate");
    let told = &prompts(&home)[0];
    assert_eq!(
        ["Do Shut", "Do One", "Do Two", "FIRST", "loopd\nwhen"].map(|part| told.contains(part)),
        [false, true, true, true, false]
    );
    assert!(!home.path("ran").exists());
}

#[test]
fn a_broken_block_is_reported_once_and_the_other_tasks_go_on() {
    let home = Home::started();
    let file = "## Broken\n```loopd\nwhen = true'\n```\nNEVER\n## Fine\nFINE\n";
    home.write("HEARTBEAT.md", file);
    assert_has(home.add("beat", &agent(LOGGING, "checklist = 'HEARTBEAT.md'")), "line 3: `Broken` does not run");
    home.await_run("beat", "quiet");
    home.write("HEARTBEAT.md", format!("\n\n{file}"));
    home.ok("start beat --wait");
    assert!(prompts(&home).iter().all(|told| told.contains("FINE") && !told.contains("NEVER")));
    let inbox = home.json("inbox");
    assert_eq!(
        (inbox.as_array().unwrap().len(), &inbox[0]["kind"], &inbox[0]["count"]),
        (1, &json!("problem"), &json!(1))
    );
    assert_has(text(&inbox[0]["text"]), "HEARTBEAT.md:5: ");
}

#[test]
fn check_says_what_is_a_task_what_is_context_and_what_costs_at_each_beat() {
    let home = Home::new();
    let file = "# Title\nIntro.\n## Mail (2-4x/day)\nx\n## Plan — Weekly @ Monday 09:00\nx\n## Rest\n- it runs every 2 hours\n";
    home.write("HEARTBEAT.md", [b"\xef\xbb\xbf", file.replace('\n', "\r\n").as_bytes(), b"caf\xe9"].concat());
    let check = home.json("check HEARTBEAT.md");
    let tasks = check["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| json!([task["name"], task["every_seconds"], task["cron"]]));
    assert_eq!(tasks.collect::<Vec<_>>(), [json!(["Mail", 43_200, null]), json!(["Plan", null, "0 9 * * mon"])]);
    assert_eq!([&check["context"][0]["line"], &check["each_beat"][0]["line"], &check["every_seconds"]], [1, 7, 1800]);
    let shown = home.ok("check HEARTBEAT.md");
    ["the lower rate", "line 8: ", "not UTF-8", "To make a part free", "goes to the inbox"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
}

#[test]
fn the_inbox_counts_repeats_and_remembers_what_was_read() {
    let home = Home::started();
    home.add("finder", "shell = 'echo found $((LOOPD_RUN * 7)) things'");
    home.add("failer", "shell = 'exit 3'");
    home.add("quiet", "shell = 'true'");
    ["finder", "finder", "failer", "quiet"].iter().for_each(|name| drop(home.ctl(&format!("start {name} --wait"))));
    let items = |args| {
        let brief = |item: &serde_json::Value| {
            format!("{} {} {} {}: {}", item["id"], text(&item["kind"]), item["run"], item["count"], text(&item["text"]))
        };
        home.json(args).as_array().unwrap().iter().map(brief).collect::<Vec<_>>()
    };
    assert_eq!(items("inbox"), ["2 failure 3 1: the script exited with 3", "1 finding 2 2: found 14 things"]);
    assert_has(home.ok("status"), "2 unread");
    assert_eq!(home.ctl("inbox read 1 9").code, 2);
    assert_eq!(items("inbox").len(), 2);
    home.ok("inbox read 1");
    home.ok("start finder --wait");
    assert_eq!((items("inbox").len(), items("inbox --all").len()), (1, 2));
    home.ok("inbox read --all");
    assert_eq!(home.json("status")["unread"], 0);
}
