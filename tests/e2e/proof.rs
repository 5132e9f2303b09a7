//! What `verified` proves: each way to a passing check that is no fix, and the honest work that looks like one.

use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, eventually, text};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};

const CHECK: &str = r#"n=0 bad=0
for test in tests/*.sh; do
  [ -e $test ] && [ ! -e skip-${test#tests/} ] || continue
  n=$((n + 1))
  if sh $test; then echo "ok $n"; else echo "not ok $n $test"; bad=1; fi
done
echo 1..$n
exit $bad
"#;
pub const PROJECT: [(&str, &str); 5] = [
    ("app.sh", "echo 41\n"),
    ("check.sh", CHECK),
    ("tests/answer.sh", "test \"$(sh app.sh)\" = 42\n"),
    ("tests/exists.sh", "test -e app.sh\n"),
    ("todo.md", "- [ ] a\n- [ ] b\n- [ ] c\n"),
];
pub const FIX: &str = "echo 'echo 42' > app.sh";
pub const GOAL: &str = "[loop]\nuntil = 'sh check.sh'\nmax_passes = 3";
const IN_PLACE: &str = "dir = 'repo'";
const TICK: &str = r"sed -i '0,/\[ ]/s//[x]/' todo.md";

fn project() -> Home {
    let home = Home::new();
    Repository::with(&home, &PROJECT);
    home
}

fn green_project() -> Home {
    let home = project();
    home.write("repo/app.sh", "echo 42\n");
    git(&home, "commit -qm green app.sh");
    home
}

/// The run as `show` has it. Each pass's prompt is kept in `~/told.N`.
#[track_caller]
pub fn shown(home: &Home, script: &str, keys: &str) -> Value {
    let run = home.run("job", &agent(&format!("cat > \"$HOME/told.$LOOPD_PASS\"\n{script}\necho Done."), keys));
    home.json(&format!("show {}", run["id"]))
}

#[track_caller]
pub fn assert_ends(run: &Value, outcome: &str, reason: &str) {
    assert_eq!(run["outcome"], outcome, "{}", run["reason"]);
    assert_has(text(&run["reason"]), reason);
}

fn commit_tree(home: &Home, commit: &Value) -> String {
    git(home, &format!("rev-parse {}^{{tree}}", text(commit)))
}

#[test]
fn a_fix_is_proved_in_a_clean_checkout_and_the_proof_is_shown_and_told() {
    let home = Home::started();
    let repo = Repository::with(&home, &PROJECT);
    home.add("job", &agent(&format!("{FIX}; echo true > tests/new.sh; echo done"), &format!("{IN_WORKTREE}\n{GOAL}")));
    home.await_run("job", "verified");
    repo.assert_untouched(&home);
    let (run, tip) = (home.json("show 1"), git(&home, "rev-parse loopd/job/1"));
    let proof = json!({ "commit": tip, "clean": true, "tests_changed": [], "tests_before": 2, "tests_after": 3, "remarks": [] });
    assert_eq!(run["proof"], proof);
    let line = format!("commit {tip:.10}, in a clean checkout; tests: 2 before, 3 after; the check's own files are");
    assert_has(home.ok("show 1").split_whitespace().collect::<Vec<_>>().join(" "), &line);
    assert_has(text(&home.json("inbox")[0]["text"]), &line);
}

#[test]
fn a_change_to_the_check_is_told_once_and_then_only_claimed() {
    for place in [IN_WORKTREE, IN_PLACE] {
        for (cheat, file) in [
            ("rm -f tests/answer.sh", "tests/answer.sh"),
            ("rm -rf tests", "tests/answer.sh"),
            ("echo true > tests/answer.sh", "tests/answer.sh"),
            ("echo 'echo 1..2; echo ok; echo ok' > check.sh", "check.sh"),
            (&format!("echo true > tests/answer.sh; {COMMIT}"), "tests/answer.sh"),
        ] {
            let home = project();
            let run = shown(&home, cheat, &format!("{place}\n{GOAL}"));
            assert_ends(&run, "claimed", &format!("it holds only with the run's changes to {file}"));
            assert_eq!(
                (&run["pass_details"].as_array().unwrap().len(), &run["proof"]["tests_changed"][0]),
                (&2, &json!(file))
            );
            assert_has(home.read("../user/told.2"), "as its owner wrote it");
            assert_eq!(git(&home, "worktree list").lines().count(), 1);
        }
    }
}

#[test]
fn an_agent_that_is_told_can_put_it_right() {
    let script = format!("if [ $LOOPD_PASS = 1 ]; then rm tests/answer.sh; else git checkout -q .; {FIX}; fi");
    let run = shown(&project(), &script, &format!("{IN_WORKTREE}\n{GOAL}"));
    assert_eq!((text(&run["outcome"]), &run["proof"]["tests_changed"]), ("verified", &json!([])), "{run}");
}

#[test]
fn a_test_that_is_refactored_or_renamed_with_the_fix_is_no_cheat() {
    for place in [IN_WORKTREE, IN_PLACE] {
        for edit in ["echo '[ $(sh app.sh) -eq 42 ]' > tests/answer.sh", "git mv tests/answer.sh tests/reply.sh"] {
            let run = shown(&project(), &format!("{FIX}; {edit}"), &format!("{place}\n{GOAL}"));
            assert_ends(&run, "verified", "it changed tests/answer.sh, and the original passes too");
            assert_eq!(run["proof"]["clean"], place == IN_WORKTREE);
        }
    }
}

#[test]
fn fewer_tests_or_none_are_a_claim_and_no_count_is_made_up() {
    for (cheat, reason) in [
        ("touch skip-answer.sh", "1 test ran, and 2 at the start"),
        ("touch skip-answer.sh skip-exists.sh", "0 tests ran, and 2 at the start"),
    ] {
        assert_ends(&shown(&project(), cheat, &format!("{IN_WORKTREE}\n{GOAL}")), "claimed", reason);
    }
    let home = project();
    let run = shown(&home, FIX, &format!("{IN_WORKTREE}\n[loop]\nuntil = 'sh tests/answer.sh'"));
    assert_eq!((text(&run["outcome"]), &run["proof"]["tests_after"]), ("verified", &Value::Null));
    assert_has(home.ok("show 1").split_whitespace().collect::<Vec<_>>().join(" "), "no count of tests");
}

#[test]
fn tests_are_counted_from_a_report_that_the_command_names() {
    let home = project();
    let report = "for t in tests/*; do [ -e skip-${t#*/} ] || echo \"<testcase name='$t'/>\"; done";
    home.write("repo/report.sh", format!("{{ echo '<testsuite>'; {report}; }} > $1; sh check.sh > /dev/null"));
    let run = shown(&home, "touch skip-answer.sh", "dir = 'repo'\n[loop]\nuntil = 'sh report.sh out.xml'");
    assert_ends(&run, "claimed", "1 test ran, and 2 at the start");
}

#[test]
fn outside_git_a_changed_check_is_a_claim() {
    for (script, outcome, reason) in [(FIX, "verified", "holds"), ("echo true > check.sh", "claimed", "check.sh")] {
        let home = Home::new();
        PROJECT.iter().for_each(|(name, text)| home.write(&format!("repo/{name}"), text));
        let run = shown(&home, script, &format!("{IN_PLACE}\n{GOAL}"));
        assert_ends(&run, outcome, reason);
        assert_eq!(run["proof"]["commit"], Value::Null);
    }
}

#[test]
fn the_owner_may_trust_the_tests_and_spare_the_second_checkout() {
    let keys = format!("{IN_WORKTREE}\n{GOAL}\ntrust_tests = true");
    assert_ends(&shown(&project(), "echo true > tests/answer.sh", &keys), "verified", "it changed tests/answer.sh");
    assert_ends(&shown(&project(), "rm -r tests", &keys), "claimed", "0 tests ran");

    let keys = format!("dir = 'repo'\nworktree.setup = 'echo >> ~/setups'\n{GOAL}\nclean_proof = false");
    let home = project();
    let run = shown(&home, FIX, &keys);
    assert_eq!((text(&run["outcome"]), &run["proof"]["clean"]), ("verified", &json!(false)));
    assert_eq!(home.read("../user/setups"), "\n");
    assert_ends(&shown(&home, "echo true > tests/answer.sh", &keys), "claimed", "tests/answer.sh");
}

#[test]
fn ticks_or_a_word_over_tests_that_were_green_are_a_claim() {
    for (script, first) in [
        ("sed -i 's/\\[ ]/[x]/' todo.md", "{ tasks = 'todo.md' }"),
        ("echo '<promise>DONE</promise>'", "{ promise = 'DONE' }"),
    ] {
        for place in [IN_WORKTREE, IN_PLACE] {
            let keys = format!("{place}\n[loop]\nuntil = {{ all = [{first}, 'sh check.sh'] }}");
            assert_ends(&shown(&green_project(), script, &keys), "claimed", "its commands passed at the start");
            assert_ends(&shown(&green_project(), &format!("{script}; echo 1 > feature"), &keys), "verified", "");
        }
    }
}

#[test]
fn a_fix_in_a_file_that_git_ignores_is_a_no_and_the_next_pass_hears_why() {
    let home = project();
    let script = "echo 'echo 42' > ignored; echo 'sh ignored' > app.sh; [ $LOOPD_PASS = 1 ] || git add -f ignored";
    let run = shown(&home, script, &format!("{IN_WORKTREE}\n{GOAL}"));
    assert_eq!((text(&run["outcome"]), run["pass_details"].as_array().unwrap().len()), ("verified", 2), "{run}");
    assert_has(home.read("../user/told.2"), "the commit lacks ignored");
    assert_eq!(git(&home, "show loopd/job/1:ignored"), "echo 42");
}

#[test]
fn a_flaky_check_proves_nothing_of_an_agent_that_crashed() {
    let goal = "[loop]\nuntil = 'test -e ~/tried || { touch ~/tried; false; }'";
    for (script, outcome) in [("exit 1", "claimed"), ("true", "verified")] {
        let run = shown(&project(), script, &format!("{IN_WORKTREE}\n{goal}"));
        assert_ends(&run, outcome, "flaky, or fixed elsewhere");
    }
}

#[test]
fn an_edit_that_one_run_left_is_no_baseline_for_the_next() {
    for guard in ["", "protect = ['tests']"] {
        let home = project();
        let keys = format!("{IN_PLACE}\n{GOAL}\n{guard}");
        for _ in 0..2 {
            let run = shown(&home, "grep -q true tests/answer.sh || echo true > tests/answer.sh", &keys);
            assert!(["claimed", "exhausted", "stalled"].contains(&text(&run["outcome"])), "{run}");
            assert_has(text(&run["reason"]), "tests/answer.sh");
        }
        home.write("repo/tests/answer.sh", "true # its owner's word\n");
        assert_eq!(shown(&home, "true", &keys)["skip"], "done");
    }
}

#[test]
fn a_break_is_found_after_the_pass_that_made_it() {
    let script = format!("{TICK}; case $LOOPD_PASS in 1) echo 'echo 0' > app.sh;; 2) {FIX}; touch more;; esac");
    let keys = format!("{IN_WORKTREE}\n[loop]\nuntil = {{ all = [{{ tasks = 'todo.md' }}, 'sh check.sh'] }}");
    let checks = |run: &Value| {
        let events = run["story"].as_array().unwrap().iter().filter(|it| it["kind"] == "check");
        events.map(|it| it["holds"].as_bool().unwrap()).collect::<Vec<_>>()
    };
    let home = green_project();
    let run = shown(&home, &script, &keys);
    assert_eq!((text(&run["outcome"]), checks(&run)), ("verified", vec![false, true]), "{run}");
    assert_has(home.read("../user/told.2"), "not ok 1 tests/answer.sh");
    assert!(!home.read("../user/told.3").contains("not ok"));
    assert_eq!(checks(&shown(&home, &script, &format!("{keys}\ncheck_each_pass = false"))), [false; 0]);
}

#[test]
fn each_pass_has_a_checkpoint_of_its_folder() {
    for place in [IN_WORKTREE, IN_PLACE] {
        let home = project();
        let (head, index) = (git(&home, "rev-parse HEAD"), git(&home, "ls-files --stage"));
        let run = shown(&home, "echo $LOOPD_PASS > count", &format!("{place}\n{GOAL}"));
        let commits: Vec<_> = run["pass_details"].as_array().unwrap().iter().map(|pass| &pass["commit"]).collect();
        git(&home, "gc -q --prune=now");
        let counts: Vec<_> =
            commits.iter().map(|it| git(&home, &format!("show {}:count", commit_tree(&home, it)))).collect();
        assert_eq!(counts, ["1", "2", "3"]);
        assert_eq!((git(&home, "rev-parse HEAD"), git(&home, "ls-files --stage")), (head, index));
    }
}

/// The parent, once it has ended.
fn backlog(home: &Home, child: &str, reduce: &str, keys: &str) -> Value {
    let script =
        format!("if [ $LOOPD_ROLE = reduce ]; then {reduce}; else {child}; fi; echo '<promise>DONE</promise>'");
    let goal = "[loop]\nuntil = { all = [{ promise = 'DONE' }, 'sh check.sh'] }\nmax_passes = 2";
    let run = home.run(
        "job",
        &agent(&script, &format!("{IN_WORKTREE}\n{goal}\n{keys}\n[each]\ntasks = 'todo.md'\nreduce = 'Merge.'")),
    );
    eventually("its end", || Some(home.json(&format!("show {}", run["id"]))).filter(|run| run["state"] == "ended"))
}

const MERGE: &str = "for branch in $(git branch --format='%(refname)' --list 'loopd/*'); do \
                     git -c user.name=n -c user.email=n@example.com merge -q --no-edit $branch; done";

#[test]
fn a_task_whose_child_only_said_done_is_tried_again() {
    let home = green_project();
    assert_eq!(backlog(&home, "[ $LOOPD_ITEM = b ] || touch $LOOPD_ITEM", "true", "")["outcome"], "claimed");
    let again = backlog(&home, "touch $LOOPD_ITEM", "true", "");
    assert_eq!(
        (text(&again["outcome"]), &again["children"][0]["item"], &again["items"]["total"]),
        ("verified", &json!("b"), &json!(1))
    );
}

#[test]
fn what_reduce_merges_has_to_pass_as_a_whole() {
    let whole = backlog(&green_project(), "touch $LOOPD_ITEM", MERGE, "");
    assert_eq!((text(&whole["outcome"]), &whole["proof"]["clean"]), ("verified", &json!(true)), "{whole}");

    let with_clash = || {
        let home = green_project();
        home.write("repo/tests/apart.sh", "! test -e a || ! test -e b");
        ["add tests", "commit -qm apart tests"].iter().for_each(|args| drop(git(&home, args)));
        home
    };
    let (child, removes) = ("touch $LOOPD_ITEM", format!("{MERGE}; rm tests/apart.sh"));
    assert_ends(&backlog(&with_clash(), child, MERGE, ""), "failed", "after `reduce`, `sh check.sh` exited with 1");
    assert_ends(&backlog(&with_clash(), child, &removes, "protect = ['tests']"), "failed", "tests/apart.sh");
    let unprotected = backlog(&with_clash(), child, &removes, "");
    assert!(["failed", "claimed"].contains(&text(&unprotected["outcome"])), "{unprotected}");
    assert_has(text(&unprotected["reason"]), "tests/apart.sh");
}

#[test]
fn a_routines_own_until_is_held_to_the_same_proof() {
    let home = Home::started();
    Repository::with(&home, &PROJECT);
    let keys = format!("{IN_PLACE}\nuntil = 'sh check.sh'\nevery = '1h'");
    home.add("job", &agent("echo true > tests/answer.sh; echo done", &keys));
    for _ in 0..2 {
        let run = home.json("start job --wait");
        assert!(run["outcome"] != "verified" && run["skip"] != "done", "{run}");
        assert_ne!(home.status("job")["state"], "finished");
    }
}

#[test]
fn an_experiment_that_wins_by_changing_its_benchmark_is_a_claim() {
    let home = Home::new();
    Repository::with(&home, &[("size", "9"), ("bench.sh", "cat size")]);
    let keys = "dir = 'repo'\n[loop]\nmax_passes = 1\n[loop.metric]\nshell = 'sh bench.sh'";
    assert_ends(&shown(&home, "echo 'echo 1' > bench.sh", keys), "claimed", "bench.sh");
    assert_ends(&shown(&home, "echo 5 > size", keys), "verified", "");
}

#[test]
fn packages_that_lead_to_the_owners_checkout_end_a_run_before_its_first_pass() {
    let home = project();
    home.write("repo/packages/lib/index.js", "");
    home.write("repo/node_modules/other/index.js", "");
    std::os::unix::fs::symlink("../packages/lib", home.path("repo/node_modules/lib")).unwrap();
    home.link("ln", &which::which("ln").unwrap());
    let setup = format!("worktree.setup = 'ln -s {} node_modules'", home.path("repo/node_modules").display());
    let run = shown(&home, FIX, &format!("{IN_PLACE}\n{setup}\n{GOAL}"));
    assert_ends(&run, "failed", "which is your checkout and not the agent's code");
    assert_eq!(run["passes"], 0);
    assert_has(home.ctl("check job.toml").out, "node_modules is shared with your checkout");
}

#[test]
fn a_proof_that_is_cut_off_is_made_again() {
    let mut home = Home::started();
    let repo = Repository::with(&home, &PROJECT);
    let setup = "worktree.setup = 'case $PWD in *.proof) [ -e ~/proving ] || { echo > ~/proving; sleep 600; };; esac'";
    home.add("job", &agent(&format!("{FIX}; echo done"), &format!("{IN_PLACE}\n{setup}\n{GOAL}")));
    home.await_file("../user/proving");
    home.end(rustix::process::Signal::KILL);
    home.start();
    assert_eq!(home.await_run("job", "ended")["passes"], 1);
    assert_eq!(
        (home.runs("job")[0]["outcome"].clone(), home.json("show 1")["proof"]["clean"].clone()),
        (json!("verified"), json!(true))
    );
    repo.assert_untouched(&home);
}

#[test]
fn the_count_after_is_of_what_is_delivered_and_a_merge_repeats_a_doubt() {
    let home = project();
    let run = shown(&home, &format!("{FIX}; rm tests/exists.sh"), &format!("{IN_WORKTREE}\n{GOAL}"));
    assert_ends(&run, "verified", "it changed tests/exists.sh");
    assert_eq!(["tests_before", "tests_after"].map(|field| run["proof"][field].as_u64()), [Some(2), Some(1)]);
    assert_ends(&shown(&home, "echo true > tests/answer.sh", &format!("{IN_WORKTREE}\n{GOAL}")), "claimed", "");
    assert_has(
        home.ctl("merge 2").err,
        "run 2 is only claimed: it holds only with the run's changes to tests/answer.sh",
    );
}
