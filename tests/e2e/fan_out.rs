//! `[each]`: children, their budget, `reduce`, and what stops or cuts them off.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, eventually, text, until};
use crate::provider::{Provider, Step};
use crate::repository::{IN_WORKTREE, Repository, git};

fn with_slots(count: u32) -> Home {
    let mut home = Home::new();
    home.write("../home/config.toml", format!("max_concurrent = {count}"));
    home.start();
    home
}

#[track_caller]
fn ended(home: &Home, id: impl std::fmt::Display) -> Value {
    eventually("the run's end", || Some(home.json(&format!("show {id}"))).filter(|run| run["state"] == "ended"))
}

fn outcomes(parent: &Value) -> Vec<&str> {
    parent["children"].as_array().unwrap().iter().map(|child| text(&child["outcome"])).collect()
}

#[test]
fn a_hundred_items_with_failures_and_a_kill_each_finish_once_and_only_the_failed_are_redone() {
    let mut home = with_slots(8);
    let tasks: String = (1..=100).map(|number| format!("- [ ] {number}\n")).collect();
    let repo = Repository::with(&home, &[("todo.md", &format!("- [x] done before\n{tasks}"))]);
    let script = r#"spend 100; echo > "$HOME/began.$LOOPD_ITEM"
[ $LOOPD_ITEM -le 40 ] || hold "$HOME/go"
[ $((LOOPD_ITEM % 10)) != 0 ] || [ -e "$HOME/mended" ] || exit 1
echo $LOOPD_ITEM > made; echo $LOOPD_ITEM >> "$HOME/finished"; echo done"#;
    home.add(
        "job",
        &agent(
            script,
            &format!("{IN_WORKTREE}\nbudget.tokens_per_run = 11000\n[each]\ntasks = 'todo.md'\nparallel = 8"),
        ),
    );
    (41..=48).for_each(|item| drop(home.await_file(&format!("../user/began.{item}"))));
    let status = home.status("job");
    assert_eq!(
        (&status["open_run"]["items"], status["children"].as_array().unwrap().len()),
        (&json!({ "total": 100, "ended": 40, "failed": 4, "stopped": 0 }), 8)
    );
    ["running", "40/100 items, 4 failed", "├ 41", "└ 48"].iter().for_each(|part| assert_has(home.ok("status"), part));
    home.end(Signal::KILL);
    until("its agents to go", || {
        home.json("runs job -n 200").as_array().unwrap().iter().all(|run| run["state"] != "running")
    });
    home.write("../user/go", "");
    home.start();

    let parent = ended(&home, 1);
    let expected: Vec<_> = (1..=100).map(|item| if item % 10 == 0 { "failed" } else { "ok" }).collect();
    assert_eq!((text(&parent["outcome"]), outcomes(&parent)), ("failed", expected));
    assert_has(text(&parent["reason"]), "10 of 100 items did not go well: 10 (failed), ");
    assert!((10_000..=10_800).contains(&parent["usage"]["tokens"].as_u64().unwrap()), "{}", parent["usage"]);
    assert_eq!((home.runs("job").len(), home.json("inbox").as_array().unwrap().len()), (101, 1));
    assert_eq!(git(&home, "branch --list loopd/*").lines().count(), 90);
    repo.assert_untouched(&home);

    home.write("../user/mended", "");
    let again = home.json("start job --wait");
    assert_eq!((text(&again["outcome"]), &again["items"]["total"]), ("ok", &10.into()));
    let mut finished: Vec<u32> = home.read("../user/finished").lines().map(|item| item.parse().unwrap()).collect();
    finished.sort_unstable();
    assert_eq!(finished, (1..=100).collect::<Vec<_>>());
    assert_eq!(home.json("start job --wait")["skip"], "nothing_due");
}

#[test]
fn one_slot_is_enough_and_reduce_gets_every_outcome_and_reply() {
    let script = r#"if [ $LOOPD_ROLE = reduce ]; then cat > "$HOME/told"; cp "$LOOPD_CHILDREN_FILE" "$HOME/all"; echo Summed.
else echo $LOOPD_PASS > "count"; echo "report on $LOOPD_ITEM"; fi"#;
    let each = r#"[loop]
until = 'test "$LOOPD_ITEM" != b && grep -q 2 count'
max_passes = 2
[each]
shell = "printf 'a %%\r\n\nb\n' 2>&-; echo noise >&2"
reduce = 'Sum up.'"#;
    for is_foreground in [false, true] {
        let home = with_slots(1);
        let repo = Repository::with(&home, &[]);
        home.write("job.toml", agent(script, &format!("{IN_WORKTREE}\n{each}")));
        home.ctl(if is_foreground { "run job.toml" } else { "add job.toml" });
        let parent = ended(&home, 1);
        assert_eq!(
            (text(&parent["outcome"]), text(&parent["reply"]), outcomes(&parent)),
            ("exhausted", "Summed.", vec!["verified", "exhausted"])
        );
        let told = home.read("../user/told");
        ["Sum up.", "a %: verified, on the branch loopd/job/", "report on a %", "max_passes = 2"]
            .iter()
            .for_each(|part| assert_has(&told, part));
        assert_eq!(serde_json::from_str::<Value>(&home.read("../user/all")).unwrap()[1]["reply"], "report on b");
        repo.assert_untouched(&home);
    }
}

#[test]
fn children_at_once_never_pass_their_own_budget_or_their_parents() {
    let (home, provider) = (with_slots(8), Provider::start([Step::Tool("read_file", json!({ "path": "job.toml" }))]));
    let agent = provider.agent("openai").replace(" }", ", args = ['--max-tokens=1100'] }");
    let each = "[each]\nshell = 'yes item | head -12'\nparallel = 8\nbudget.tokens_per_run = '8k'";
    home.add("job", &format!("prompt = 'p'\naccess = 'read'\nbudget.tokens_per_run = '40k'\n{agent}\n{each}"));
    let parent = ended(&home, 1);
    assert_eq!((text(&parent["outcome"]), &parent["usage"]["tokens"]), ("over_budget", &provider.billed().into()));
    assert!((35_000..=40_000).contains(&provider.billed()), "{}", provider.billed());
    assert!(home.runs("job").iter().skip(1).all(|child| child["usage"]["tokens"].as_u64() <= Some(8000)));
}

#[test]
fn stop_the_brake_and_a_second_start_cover_the_whole_tree() {
    let home = with_slots(4);
    let script = "echo $$ > pid.$LOOPD_ITEM; hold go; echo done";
    home.add("job", &agent(script, "access = 'read'\n[each]\nitems = ['a', 'b', 'c', 'd']\nparallel = 2"));
    ["pid.a", "pid.b"].iter().for_each(|file| drop(home.await_file(file)));
    home.ok("stop 2");
    home.await_file("pid.c");
    home.ok("pause --all");
    assert!(!home.is_alive("pid.b") && !home.is_alive("pid.c"));
    home.ok("resume --all");
    until("both again", || home.is_alive("pid.b") && home.is_alive("pid.c"));
    let second = home.json("start job")["id"].clone();
    assert_eq!(home.json(&format!("show {second}"))["state"], "queued");
    home.ok("stop 1");
    let parent = ended(&home, 1);
    assert_eq!(
        (text(&parent["outcome"]), outcomes(&parent)),
        ("cancelled", vec!["cancelled", "cancelled", "cancelled", ""])
    );
    assert_has(home.ok("show 1"), "4/4 items, 4 stopped");
    home.write("go", "");
    assert_eq!(outcomes(&ended(&home, second)), ["ok"; 4]);
}

#[test]
fn a_child_that_asks_holds_up_no_sibling() {
    let home = with_slots(1);
    let script = "if [ $LOOPD_ITEM.$LOOPD_PASS = a.1 ]; then echo '<ask>Which?</ask>'; else echo done; fi";
    home.add("job", &agent(script, "[each]\nitems = ['a', 'b']\nparallel = 1"));
    home.await_run("job", "ok");
    assert_eq!(home.json("show 1")["state"], "waiting");
    assert_has(home.ok("status"), "waiting for you");
    home.ok("reply 2 This");
    assert_eq!(outcomes(&ended(&home, 1)), ["ok"; 2]);
}

#[test]
fn items_that_cannot_be_listed_fail_the_parent_and_start_nothing() {
    let home = Home::new();
    for (each, said) in [
        ("shell = 'echo a; false'", "lists the items, exited with 1"),
        ("shell = 'yes | head -1001'", "limit of 1,000"),
        ("tasks = 'none.md'", "does not exist"),
    ] {
        let run = home.run("job", &format!("shell = 'touch ran'\n[each]\n{each}"));
        assert_eq!((text(&run["outcome"]), home.path("ran").exists()), ("failed", false));
        assert_has(text(&run["reason"]), said);
    }
}

#[test]
fn a_pause_holds_a_fan_out_that_was_started_by_hand_and_no_second_one_runs_beside_it() {
    let home = with_slots(4);
    home.write("go", "");
    let script = "echo > began.$LOOPD_RUN; hold go; echo done";
    home.add("job", &agent(script, "access = 'read'\n[each]\nitems = ['a', 'b']\nparallel = 1"));
    home.await_state("job", "finished");
    std::fs::remove_file(home.path("go")).unwrap();
    home.ok("start job");
    home.await_file("began.5");
    assert_has(home.ctl("run job.toml").err, "one fan-out at a time, and run 4 is open");
    home.ok("pause job");
    home.write("go", "");
    ended(&home, 5);
    assert_eq!(home.json("show 4")["children"][1]["run"], Value::Null);
    home.ok("resume job");
    assert_eq!(outcomes(&ended(&home, 4)), ["ok"; 2]);
    home.await_state("job", "finished");
    assert_eq!(home.runs("job").len(), 6);
}

#[test]
fn continue_makes_a_failed_reduce_again_and_no_task_that_is_done() {
    let home = with_slots(2);
    home.write("todo.md", "- [ ] a\n- [ ] b\n");
    let script =
        r#"echo "$LOOPD_ROLE $LOOPD_ITEM" >> done; [ "$LOOPD_ITEM" = a ] || [ -e mended ] || exit 1; echo fine"#;
    let keys = "[loop]\nmax_passes = 1\nuntil = 'grep -q \"k $LOOPD_ITEM\" done && test $LOOPD_ITEM = a -o -e again'";
    home.write("done", "");
    home.add("job", &agent(script, &format!("{keys}\n[each]\ntasks = 'todo.md'\nparallel = 1\nreduce = 'Sum up.'")));
    assert_has(text(&ended(&home, 1)["reason"]), "`reduce` did not finish");
    home.write("mended", "");
    home.ok("continue 1");
    let parent = ended(&home, 1);
    assert_eq!((text(&parent["reply"]), &*home.read("done")), ("fine", "work a\nwork b\nreduce \nreduce \n"));
    home.write("again", "");
    home.ok("start job --wait");
    assert_has(home.ctl("continue 3").err, "another run has done the task of run 3");
}

#[test]
fn children_that_end_while_others_start_are_each_started_once() {
    let home = with_slots(16);
    let items: Vec<_> = (0..300).map(|item| item.to_string()).collect();
    home.add("job", &format!("shell = 'echo $LOOPD_ITEM >> ran'\neach = {{ items = {items:?}, parallel = 8 }}"));
    assert_eq!(ended(&home, 1)["outcome"], "quiet");
    let mut ran: Vec<u32> = home.read("ran").lines().map(|item| item.parse().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, (0..300).collect::<Vec<_>>());
}

#[test]
fn with_once_a_ticket_that_has_succeeded_is_never_done_again_and_one_that_failed_is() {
    let home = Home::started();
    let script = "echo \"$LOOPD_ITEM\" >> \"$HOME/done\"; [ -e \"broken-$LOOPD_ITEM\" ] && exit 1; touch \"did-$LOOPD_ITEM\"; echo Did it.";
    // Its goal holds before any work, as a project's tests do.
    let keys = "cron = '@yearly'\neach = { shell = 'cat tickets', once = true }\nloop = { until = '! test -e broken-$(tail -1 ~/done)', max_passes = 1 }";
    home.add("job", &agent(script, keys));
    home.write("broken-b", "");
    let round = |tickets: &str| {
        home.write("tickets", tickets);
        let skip = home.json("start job --wait")["skip"].clone();
        (home.read("../user/done").replace('\n', ""), skip)
    };
    assert_eq!(round("a\nb\na\n").0, "ab");
    // The tracker is down.
    assert_eq!(round(""), ("ab".to_owned(), json!("nothing_due")));
    std::fs::remove_file(home.path("broken-b")).unwrap();
    assert_eq!(round("a\nb\nc\n").0, "abbc");
    assert_eq!(round("c\nb\na\n"), ("abbc".to_owned(), json!("nothing_due")));
}
