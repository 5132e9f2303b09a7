//! `tell`, a hold on one run, `add --into`, and `continue` after a stop.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Home, agent, assert_has, eventually, text, until};

/// Keeps each prompt as `~/told.RUN.PASS`, and ends the pass once `~/go.RUN.PASS` or `~/go` is there.
pub fn stepping(script: &str, keys: &str) -> String {
    let step = "$LOOPD_RUN.$LOOPD_PASS";
    let wait = format!("until [ -e ~/go.{step} ] || [ -e ~/go ]; do sleep 0.02; done");
    agent(&format!("cat > ~/told.{step}; spend 10\n{script}\necho > ~/at.{step}; {wait}\necho Done."), keys)
}

/// Waits until that pass, such as "1.2", has done its work, and returns its prompt.
#[track_caller]
pub fn at(home: &Home, step: &str) -> String {
    home.await_file(&format!("../user/at.{step}"));
    home.read(&format!("../user/told.{step}"))
}

pub fn go(home: &Home, step: &str) {
    home.write(format!("../user/go.{step}").trim_end_matches('.'), "");
}

#[track_caller]
pub fn ended(home: &Home, id: u32) -> Value {
    eventually("the run's end", || Some(home.json(&format!("show {id}"))).filter(|run| run["state"] == "ended"))
}

pub fn story(run: &Value, kind: &str) -> Vec<String> {
    run["story"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == kind)
        .map(|it| text(&it["text"]).to_owned())
        .collect()
}

#[track_caller]
pub fn assert_refused(home: &Home, command: &str, part: &str) {
    let said = home.ctl(command);
    assert_ne!(said.code, 0, "{command}: {}", said.out);
    [part, "fix: "].iter().for_each(|part| assert_has(&said.err, part));
}

const WORKS: &str = "echo $LOOPD_PASS > work";

#[test]
fn a_word_reaches_each_later_pass_once_across_a_kill() {
    let mut home = Home::started();
    home.add("job", &stepping(WORKS, "loop.max_passes = 3"));
    assert!(!at(&home, "1.1").contains("Postgres"));
    assert_eq!(home.json("tell job use Postgres")["id"], 1);
    home.end(Signal::KILL);
    go(&home, "");
    home.start();
    let run = ended(&home, 1);
    assert_eq!((story(&run, "told"), &run["passes"]), (vec!["use Postgres".to_owned()], &3.into()));
    assert_eq!(["1.2", "1.3"].map(|step| at(&home, step).matches("use Postgres").count()), [1, 1]);
    assert_eq!(home.ok("logs 1 --prompt --pass 2"), at(&home, "1.2"));
    assert_eq!(home.json("logs job --prompt")["pass"], 3);
    assert_refused(&home, "logs 1 --prompt --pass 4", "from 1 to 3");
}

#[test]
fn a_word_now_cuts_the_pass_short_and_costs_no_pass() {
    let home = Home::started();
    home.add("job", &stepping(&format!("{WORKS}; echo $$ > pid.$LOOPD_PASS"), "loop.max_passes = 2"));
    at(&home, "1.1");
    home.ok("tell 1 --now turn back");
    assert_has(at(&home, "1.2"), "This is pass 1 of at most 2");
    assert!(at(&home, "1.2").contains("turn back") && !home.is_alive("pid.1"));
    go(&home, "");
    assert_eq!([&ended(&home, 1)["passes"], &ended(&home, 1)["usage"]["tokens"]], [3, 30]);
}

#[test]
fn a_word_in_the_last_pass_or_after_the_end_gets_a_pass() {
    let home = Home::started();
    home.add("job", &stepping(WORKS, "loop = { until = 'test -e work', max_passes = 1 }"));
    at(&home, "1.1");
    home.ok("tell 1 first");
    go(&home, "");
    assert_eq!([&ended(&home, 1)["outcome"], &ended(&home, 1)["passes"]], [&Value::from("verified"), &2.into()]);
    assert_refused(&home, "continue 1", "not a loop that a limit stopped");
    assert_has(home.ok("tell 1 second"), "reopened");
    assert_has(at(&home, "1.3"), "first\n\nsecond");
    assert_eq!((text(&ended(&home, 1)["outcome"]), home.runs("job").len()), ("verified", 1));
}

#[test]
fn the_judge_and_the_reviewer_hear_the_word_too() {
    let home = Home::started();
    let script =
        "cat > told.$LOOPD_ROLE; [ $LOOPD_ROLE != work ] || { echo > at; hold go; }; echo '<verdict>yes</verdict>'";
    home.add("job", &agent(script, "loop = { until = { judge = 'It is good.' }, review = true }"));
    home.await_file("at");
    home.ok("tell 1 no globals");
    home.write("go", "");
    assert_eq!(ended(&home, 1)["outcome"], "reviewed");
    ["judge", "review"].iter().for_each(|role| assert_has(home.read(&format!("told.{role}")), "no globals"));
}

#[test]
fn a_fan_outs_children_get_its_words_and_are_held_and_continued_with_it() {
    let home = Home::started();
    home.add(
        "job",
        &stepping("", "access = 'read'\neach = { items = ['a', 'b', 'c'], parallel = 2, reduce = 'Sum up.' }"),
    );
    ["2.1", "3.1"].iter().for_each(|step| drop(at(&home, step)));
    home.ok("tell 1 --now be brief");
    ["2.2", "3.2"].iter().for_each(|step| assert_has(at(&home, step), "be brief"));
    home.ok("pause 1");
    until("both children to wait", || home.runs("job").iter().filter(|run| run["waits_for"] == "pause").count() == 2);
    home.ok("resume 1");
    ["2.3", "3.3"].iter().for_each(|step| drop(at(&home, step)));
    home.ok("stop 1");
    go(&home, "");
    home.ok("continue 1");
    assert_eq!(ended(&home, 1)["outcome"], "ok", "{}", home.ok("show 1"));
    ["2.4", "3.4", "4.1", "1.1"].iter().for_each(|step| assert_eq!(at(&home, step).matches("be brief").count(), 1));
    assert!(!home.ok("show 1").contains("last word"));
}

#[test]
fn a_held_run_stays_held_through_a_restart_and_the_brake_and_holds_no_other() {
    let mut home = Home::started();
    home.add("job", &stepping("echo $$ > pid", "loop.max_passes = 1"));
    at(&home, "1.1");
    assert_has(home.ok("pause 1"), "`loopctl resume 1`");
    assert!(!home.is_alive("pid"));
    home.add("other", &agent("echo Done.", ""));
    home.ok("start other");
    home.await_run("other", "ok");
    home.end(Signal::KILL);
    home.start();
    ["pause --all", "resume --all", "tell 1 hurry"].iter().for_each(|command| drop(home.ok(command)));
    let run = home.json("show 1");
    assert_eq!((text(&run["waits_for"]), &run["passes"], &run["held"]), ("pause", &1.into(), &true.into()));
    home.ok("pause --all");
    assert_eq!(home.json("resume 1")["waits_for"], "brake");
    go(&home, "");
    home.ok("resume --all");
    assert_eq!(ended(&home, 1)["passes"], 2);
}

#[test]
fn a_run_takes_a_new_revision_only_when_it_is_told_to() {
    let home = Home::started();
    let version = |prompt: &str, keys: &str| stepping(WORKS, &format!("prompt = '{prompt}'\n{keys}"));
    home.add("job", &version("Old.", "loop.until = 'false'"));
    at(&home, "1.1");
    home.write(
        "job.toml",
        version("New.", "env.WANTED = '3'\nloop = { until = 'grep -q $WANTED work', protect = ['law'] }"),
    );
    assert_has(home.ctl("add job.toml").err, "run 1 keeps its old revision");
    go(&home, "1.1");
    assert!(at(&home, "1.2").starts_with("Old."));
    assert_eq!(home.ctl("add job.toml --into 1").err, "");
    go(&home, "");
    let run = ended(&home, 1);
    assert!(at(&home, "1.3").starts_with("New.") && at(&home, "1.3").contains("law"));
    assert_eq!([&run["passes"], &run["revision"], &run["usage"]["tokens"]], [3, 2, 30]);
    assert_eq!((text(&run["outcome"]), story(&run, "revised").len()), ("verified", 1));

    home.write("job.toml", version("Newer.", "loop.until = 'grep -q 4 work'"));
    assert_has(home.ok("add job.toml --into job"), "`loopctl tell 1 TEXT`");
    home.ok("tell 1 once more");
    assert!(at(&home, "1.4").starts_with("Newer."));
    assert_eq!((text(&ended(&home, 1)["outcome"]), home.runs("job").len()), ("verified", 1));
    home.write("job.toml", version("Newer.", "dir = '..'\nloop.until = 'false'"));
    assert_refused(&home, "add job.toml --into 1", "another `dir`");
    assert_eq!(home.status("job")["revision"], 3);
}

#[test]
fn a_loop_that_was_stopped_goes_on_at_work_or_in_the_queue() {
    let home = Home::started();
    ["job", "behind"].iter().for_each(|name| drop(home.add(name, &stepping(WORKS, "loop.max_passes = 1"))));
    at(&home, "1.1");
    ["stop 2", "stop 1"].iter().for_each(|command| drop(home.ok(command)));
    go(&home, "");
    ["continue 1", "continue 2"].iter().for_each(|command| drop(home.ok(command)));
    assert_eq!([1, 2].map(|id| ended(&home, id)["passes"].clone()), [2, 1]);
}

#[test]
fn a_word_past_the_budget_is_refused_and_not_kept() {
    let home = Home::started();
    go(&home, "");
    home.add("job", &stepping(WORKS, "loop.max_passes = 5\nbudget.tokens_per_run = 10"));
    assert_eq!(ended(&home, 1)["outcome"], "over_budget");
    assert_refused(&home, "tell 1 more", "no budget left");
    assert_eq!(story(&ended(&home, 1), "told"), [""; 0]);
}

#[test]
fn a_run_in_the_foreground_is_told_with_no_daemon() {
    let home = Home::new();
    home.write("job.toml", stepping(WORKS, "loop.max_passes = 1"));
    let mut run =
        home.command("loopctl", ["run", "job.toml"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    at(&home, "1.1");
    assert_refused(&home, "pause 1", "belongs to `loopctl run`");
    home.ok("tell 1 first");
    go(&home, "");
    run.wait().unwrap();
    assert_eq!(home.json("tell 1 second")["passes"], 3);
    assert_has(at(&home, "1.3"), "first\n\nsecond");
}

#[test]
fn a_wrong_run_or_state_is_told_what_can_be_done() {
    let home = Home::started();
    home.add("once", &agent("echo Done.", ""));
    home.add("script", "shell = 'echo > at; sleep 600'");
    ["start once", "start script"].iter().for_each(|command| drop(home.ok(command)));
    home.add("scripts", "shell = 'true'\nloop.max_passes = 1");
    home.add("job", &stepping("", "loop.max_passes = 1"));
    at(&home, "4.1");
    home.await_file("at");
    [1, 3].into_iter().for_each(|id| drop(ended(&home, id)));
    for (command, part) in [
        ("tell 9 x", "there is no run 9"),
        ("tell 1 x", "is no loop"),
        ("tell 3 x", "reads no prompt"),
        ("tell 4 \t", "empty"),
        (&format!("tell 4 {}", "x".repeat(20_000)), "16 KiB"),
        ("pause 1", "has ended ok"),
        ("resume 1", "has ended ok"),
        ("pause 2", "half of one"),
        ("undo 4", "your own folder"),
        ("diff 1 --pass 1", "no checkpoint"),
        ("logs 2 --prompt", "a script has none"),
        ("add once.toml --into 4", "is of `job`"),
    ] {
        assert_refused(&home, command, part);
    }
    assert_eq!(home.json("show 4")["state"], "running");
}

#[test]
fn a_kept_prompt_has_no_secret() {
    let home = Home::new();
    home.write("keys.env", "TOKEN=hunter2-hunter2");
    home.write("prompt.md", "Use hunter2-hunter2.");
    home.run("job", &agent("echo Done.", "prompt_file = 'prompt.md'\nenv_file = 'keys.env'"));
    assert!(home.ok("logs 1 --prompt").starts_with("Use [secret]."));
}

#[test]
fn a_wrapper_that_reads_all_its_input_before_it_starts_claude_still_gets_its_end() {
    let home = Home::new();
    let script = r#"cat > told; echo '{"type":"result","subtype":"success","result":"Done."}'"#;
    let agent = format!("agent = {{ kind = 'claude', meter = 'stream', command = ['sh', '-c', '''{script} '''] }}");
    let run = home.run("job", &format!("prompt = 'The work.'\n{agent}\nloop.until = 'grep -q work told'"));
    assert_eq!(run["outcome"], "verified", "{run}");
}

#[test]
fn an_agent_is_shown_its_whole_goal() {
    let (home, goal) = (Home::new(), format!("test -e {}", "x".repeat(200)));
    home.run(
        "job",
        &agent(
            "echo Done.",
            &format!("loop = {{ until.all = [{{ shell = '{goal}' }}, {{ shell = 'true' }}], max_passes = 1 }}"),
        ),
    );
    assert_has(home.ok("logs 1 --prompt"), &format!("The work is done when (`{goal}` succeeds"));
}

#[test]
fn a_word_that_no_budget_is_left_for_is_not_kept() {
    let home = Home::started();
    home.add("job", &agent("spend 500", "loop.until = 'false'\nbudget.tokens_per_run = 100"));
    assert_eq!(ended(&home, 1)["outcome"], "over_budget");
    ["nothing is told", "`loopctl continue 1 --budget"].iter().for_each(|it| assert_refused(&home, "tell 1 more", it));
    assert!(story(&home.json("show 1"), "told").is_empty());
}
