//! Questions, approvals, a planner's interview, a supervisor, and `continue`.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, Said, agent, assert_has, eventually, text, until};
use crate::repository::{IN_WORKTREE, Repository, git};

/// Each process finds what it was told in the file `$told`, which is `$HOME/ROLE.PASS`.
fn listening(script: &str, keys: &str) -> String {
    agent(&format!("told=$HOME/$LOOPD_ROLE.$LOOPD_PASS; cat > \"$told\"\n{script}"), keys)
}

/// The inbox's request that holds `part`.
fn request(home: &Home, part: &str) -> Value {
    let holds =
        |item: &&Value| matches!(text(&item["kind"]), "question" | "approval") && text(&item["text"]).contains(part);
    eventually(part, || home.json("inbox").as_array().unwrap().iter().find(holds).cloned())
}

#[test]
fn a_question_holds_no_slot_is_sent_once_and_outlasts_restarts() {
    let mut home = Home::new();
    let channel = "[channels.c]\nkind = 'command'\ncommand = ['sh', '-c', 'cat >> \"$HOME/sent\"']";
    home.write("../home/config.toml", format!("max_concurrent = 1\n{channel}"));
    home.start();
    let script =
        "spend 1; grep -q 'answered: the blue one' \"$told\" && echo Painted. || echo '<ask>Which colour?</ask>'";
    home.add("job", &listening(script, "at = 'in 1ms'\nnotify.on = ['failed']"));
    assert_eq!(request(&home, "Which colour?")["run"], 1);
    home.add("other", &agent("echo HEARTBEAT_OK", ""));
    home.ok("start other --wait");
    until("the message to be recorded as sent", || home.json("status")["outbox"] == json!([]));
    for signal in [Signal::KILL, Signal::TERM] {
        home.end(signal);
        assert_eq!(home.ctl("reply 1 red").code, 3);
        home.start();
    }
    assert_has(home.ok("status"), "waiting for you");
    assert_has(home.ctl("approve 1").err, "`loopctl reply 1 TEXT`");

    home.ok("reply 1 the blue one");
    let run = home.await_run("job", "ok");
    assert_eq!([&run["reply"], &run["passes"], &run["usage"]["tokens"]], [&json!("Painted."), &json!(2), &json!(2)]);
    assert_eq!(home.read("../user/sent").matches("\"question\"").count(), 1);
    assert!(home.json("inbox").as_array().unwrap().iter().all(|item| item["kind"] == "finding"));
    assert_eq!(home.ctl("reply 1 again").code, 1);
}

#[test]
fn a_run_that_waits_outlasts_its_routines_end() {
    let home = Home::started();
    let job = |keys| agent("[ $LOOPD_PASS = 1 ] && echo '<ask>Well?</ask>' || echo Fine.", keys);
    home.add("job", &job("every = '1h'"));
    home.await_run("job", "waiting");
    home.add("job", &job("every = '1h'\nexpires = '1s'"));
    home.await_state("job", "finished");
    home.ok("reply 1 yes");
    until("the first run to end", || home.runs("job")[0]["reply"] == "Fine.");
}

#[test]
fn a_planner_interviews_and_the_owner_has_the_last_word_on_the_spec_and_the_work() {
    let home = Home::started();
    let repo = Repository::with(&home, &[]);
    let script = r#"case $LOOPD_ROLE in
        plan) if ! grep -q 'answered: CSV' "$told" && [ ! -e spec.md ]; then echo '<ask>Which format?</ask>'
              elif ! grep -q 'answered: comma' "$told" && [ ! -e spec.md ]; then echo '<ask>Which separator?</ask>'
              else echo 'R1: CSV' > spec.md; grep -q 'add a header' "$told" && echo 'R2: header' >> spec.md; echo Written.; fi;;
        work) cat spec.md > built; grep -q 'said: sign it' "$told" && echo signed >> built; echo Built.;;
        review) echo '<verdict>yes</verdict>';;
        esac"#;
    let looping = "plan = { spec = 'spec.md', approve = true }\nuntil = 'test -s built'\nreview = true\napprove = true\nmax_passes = 1";
    home.add("job", &listening(script, &format!("{IN_WORKTREE}\n[loop]\n{looping}")));
    for (asked, answer) in [
        ("Which format?", "reply 1 CSV"),
        ("Which separator?", "reply 1 comma"),
        ("The spec is written", "reject 1 add a header"),
        ("The spec is written", "approve 1"),
        ("holds after 1 pass", "reject 1 sign it"),
        ("holds after 2 passes", "approve 1"),
    ] {
        request(&home, asked);
        assert_eq!(home.ctl("merge 1").code, 1);
        home.ok(answer);
    }
    assert_eq!(home.await_run("job", "verified")["passes"], 2);
    assert_eq!(git(&home, "show loopd/job/1:built"), "R1: CSV\nR2: header\nsigned");
    let story: Vec<_> =
        home.json("show 1")["story"].as_array().unwrap().iter().map(|it| text(&it["kind"]).to_owned()).collect();
    assert_eq!(
        story.join(" "),
        "question answer question answer planned rejected planned approved review rejected review approved"
    );
    repo.assert_untouched(&home);
}

#[test]
fn a_rejection_with_no_text_cancels_and_keeps_the_work() {
    let home = Home::started();
    let repo = Repository::with(&home, &[]);
    home.add("job", &agent("echo x > made; echo Done.", &format!("{IN_WORKTREE}\nloop.approve = true")));
    assert_has(text(&request(&home, "Done.")["text"]), "`loopctl diff 1`");
    assert_eq!(home.json("reject 1")["outcome"], "cancelled");
    assert_eq!(home.json("inbox"), json!([]));
    repo.assert_untouched(&home);
    assert_eq!(git(&home, "show loopd/job/1:made"), "x");
}

#[test]
fn a_supervisor_reads_the_conversation_steers_answers_and_passes_on() {
    let home = Home::started();
    let script = r#"case $LOOPD_ROLE.$LOOPD_PASS in
        work.1) echo 'thinking aloud' >&2; echo 'Shall I go ahead?';;
        review.1) printf 'Yes, go ahead.\n<verdict>no</verdict>';;
        work.2) touch a; echo '<ask>Tabs?</ask>';;
        review.2) echo '<answer>Spaces.</answer>';;
        work.3) touch b; echo '<ask>Drop the database?</ask>';;
        review.3) echo 'That is for the owner.';;
        work.4) touch done; echo Finished.;;
        review.4) echo '<verdict>yes</verdict>';;
        esac"#;
    home.add("job", &listening(script, "[loop]\nuntil = 'test -e done'\nreview = { fork = true, answers = true }"));
    request(&home, "Drop the database?");
    assert_eq!(home.json("inbox").as_array().unwrap().len(), 1);
    home.ok("reply 1 No.");
    assert_eq!(home.await_run("job", "verified")["passes"], 4);
    for (who, part) in [
        ("review.1", "thinking aloud"),
        ("review.1", "still fails"),
        ("work.2", "Yes, go ahead."),
        ("work.3", "You asked: Tabs?\nThe reviewer answered, for the owner: Spaces."),
        ("work.4", "The owner answered: No."),
    ] {
        assert_has(home.read(&format!("../user/{who}")), part);
    }
}

#[test]
fn continue_reopens_a_loop_with_its_id_its_branch_and_its_counters() {
    let home = Home::started();
    let repo = Repository::with(&home, &[]);
    let keys = format!("{IN_WORKTREE}\nbudget.tokens_per_run = 30\n[loop]\nuntil = 'grep -q 5 log'\nmax_passes = 2");
    home.add("job", &agent("echo $LOOPD_PASS >> log; spend 10; echo more", &keys));
    home.await_run("job", "exhausted");
    home.await_state("job", "finished");
    home.ok("continue 1 --passes 9");
    assert_eq!(home.await_run("job", "over_budget")["passes"], 3);
    assert_has(home.ctl("continue 1").err, "give it more with --budget");
    home.ok("continue 1 --budget 25");
    assert_eq!(home.await_run("job", "verified")["usage"]["tokens"], 50);
    assert_eq!((home.runs("job").len(), git(&home, "show loopd/job/1:log")), (1, "1\n2\n3\n4\n5".into()));
    assert_has(home.ctl("continue 1").err, "not a loop that a limit stopped");
    repo.assert_untouched(&home);
}

#[test]
fn a_foreground_run_is_answered_and_continued_with_no_daemon() {
    let home = Home::new();
    let script = "date +%N > noise; [ $LOOPD_PASS = 1 ] && echo '<ask>Well?</ask>' || echo more";
    home.write("job.toml", agent(script, "[loop]\nuntil = 'test $LOOPD_PASS = 3'\nmax_passes = 1"));
    let run = || home.command("loopctl", ["run", "job.toml"]).stdout(Stdio::piped()).spawn().unwrap();
    let owner = run();
    request(&home, "Well?");
    home.ok("reply 1 fine");
    let said = Said::from(owner.wait_with_output().unwrap());
    assert_has(&said.out, "`loopctl reply 1 TEXT` answers");
    assert_has(said.out, "exhausted");
    assert_eq!(home.json("continue 1")["outcome"], "verified");

    let mut owner = run();
    request(&home, "reply 2");
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert_eq!(home.json("show 2")["outcome"], "interrupted");
}

#[test]
fn a_run_that_has_begun_keeps_its_revision_through_an_edit_a_restart_and_its_routines_end() {
    let mut home = Home::started();
    let repo = Repository::with(&home, &[]);
    let script =
        "touch $LOOPD_PASS; case $LOOPD_PASS in 1) echo 'A or B.'; echo '<ask>Which?</ask>';; *) echo done;; esac";
    home.add("job", &agent(script, &format!("{IN_WORKTREE}\nuntil = 'test -e 2'")));
    request(&home, "A or B.");
    home.add("job", &agent(script, "dir = 'repo'\nuntil = 'false'"));
    home.ok("reply 1 A");
    assert_eq!(home.await_run("job", "verified")["revision"], 1);
    repo.assert_untouched(&home);

    let script = "touch $LOOPD_PASS; echo > began; [ $LOOPD_PASS = 2 ] || sleep 600; echo done";
    home.add("late", &agent(script, "expires = '3s'\nuntil = 'test -e 2'"));
    home.await_file("began");
    home.await_state("late", "finished");
    home.end(Signal::KILL);
    home.start();
    home.await_run("late", "verified");
}

#[test]
fn a_foreground_run_that_waits_gives_up_its_folder_and_is_checked_again_when_approved() {
    let home = Home::started();
    home.write(
        "job.toml",
        agent("touch fixed; echo done", "[loop]\nuntil = 'test -e fixed'\napprove = true\nmax_passes = 1"),
    );
    let mut run =
        home.command("loopctl", ["run", "job.toml"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    request(&home, "holds after 1 pass");
    home.add("other", &agent("rm fixed; echo done", ""));
    home.ok("start other --wait");
    home.ok("approve 1");
    assert_eq!((run.wait().unwrap().code(), text(&home.runs("job")[0]["outcome"])), (Some(1), "exhausted"));
}
