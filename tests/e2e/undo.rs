//! `undo`, `diff --pass` and `attach`: what an owner does with a run's checkpoints.

use rustix::process::Signal;

use crate::harness::{Home, Said, agent, assert_has, text};
use crate::proof::{FIX, PROJECT, assert_ends};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};
use crate::steering::{assert_refused, at, ended, go, stepping, story};

/// Each pass adds a file, and the even ones commit.
fn adding(keys: &str) -> String {
    let script = format!("echo $LOOPD_PASS > file$LOOPD_PASS; [ $((LOOPD_PASS % 2)) = 1 ] || {{ {COMMIT}; }}");
    stepping(&script, keys)
}

fn delivered(home: &Home) -> String {
    git(home, "diff --name-only main loopd/job/1").replace('\n', " ")
}

#[test]
fn a_bad_pass_is_undone_while_the_loop_works_and_stays_reachable() {
    let home = Home::started();
    Repository::with(&home, &[]);
    home.add("job", &adding("dir = 'repo'\nworktree.setup = 'echo s > of-setup'\nloop.max_passes = 3"));
    ["1.1", "1.2"].iter().for_each(|step| go(&home, step));
    at(&home, "1.3");
    assert_refused(&home, "undo 1 --to 4", "from 0, the start, to 3");
    let undone = home.json("undo 1 --to 1");
    assert_has(at(&home, "1.4"), "Your owner has undone everything after pass 1");
    assert_eq!(
        ["file1", "file2", "of-setup"].map(|it| home.path(&format!("../home/worktrees/job-1/{it}")).exists()),
        [true, false, true]
    );
    go(&home, "");
    let run = ended(&home, 1);
    assert_eq!((delivered(&home), &run["usage"]["tokens"]), ("file1 file4".to_owned(), &40.into()));
    ["reflog expire --expire=now --all", "gc -q --prune=now"].iter().for_each(|args| drop(git(&home, args)));
    assert_eq!(git(&home, &format!("diff --name-only main {}", text(&undone["undone"]))), "file1\nfile2\nfile3");
    for pass in 1..=4 {
        let stat = home.ok(&format!("diff 1 --pass {pass} --stat"));
        assert!(stat.contains(&format!("file{pass}")) && stat.contains("1 file changed"), "{stat}");
    }
    assert!(story(&run, "undone").len() == 1 && !text(&run["reason"]).contains("not on its branch"), "{run}");
}

#[test]
fn a_run_that_is_undone_after_its_end_is_no_longer_verified_and_can_go_on() {
    let mut home = Home::started();
    let repo = Repository::with(&home, &[]);
    go(&home, "");
    home.add("job", &adding(&format!("{IN_WORKTREE}\nloop.until = 'test -e file3 || test -e file4'")));
    assert_eq!(ended(&home, 1)["outcome"], "verified");
    home.end(Signal::TERM);
    assert_eq!((&home.json("undo 1")["to"], delivered(&home)), (&2.into(), "file1 file2".to_owned()));
    home.start();
    assert_ends(
        &home.json("show 1"),
        "cancelled",
        "it ended verified, and then the owner put its branch back to pass 2",
    );
    assert_eq!((&home.json("undo 1")["to"], delivered(&home)), (&1.into(), "file1".to_owned()));
    assert_eq!((&home.json("undo 1")["to"], git(&home, "branch --list loopd/*")), (&0.into(), String::new()));
    assert_refused(&home, "undo 1", "at its start already");
    home.ok("undo 1 --to 2");
    repo.assert_untouched(&home);
    home.ok("continue 1");
    at(&home, "1.4");
    assert_eq!((text(&ended(&home, 1)["outcome"]), &*delivered(&home)), ("verified", "file1 file2 file4"));
    home.ok("merge 1");
    assert_refused(&home, "undo 1", "merged");
}

#[test]
fn an_undo_behind_an_earlier_merge_says_what_it_cannot_take_back() {
    let home = Home::started();
    Repository::with(&home, &[]);
    go(&home, "");
    home.add("job", &adding(&format!("{IN_WORKTREE}\nloop.max_passes = 2")));
    ended(&home, 1);
    home.ok("merge 1");
    home.ok("continue 1 --passes 1");
    at(&home, "1.3");
    ended(&home, 1);
    assert_eq!(home.json("undo 1")["warnings"], serde_json::json!([]));
    assert_has(home.ctl("undo 1").err, "main keeps what was merged into it");
}

#[test]
fn an_undo_withdraws_the_request_to_approve_what_is_undone_and_keeps_a_hold() {
    let home = Home::started();
    Repository::with(&home, &[]);
    go(&home, "");
    home.add(
        "job",
        &adding(&format!("{IN_WORKTREE}\nloop = {{ until = 'test -e file2', approve = true, max_passes = 3 }}")),
    );
    home.await_wait("job", "approval");
    home.ok("pause 1");
    assert_has(home.ok("undo 1"), "`loopctl resume 1`");
    assert_refused(&home, "approve 1", "needs nothing of you");
    assert_eq!(home.json("show 1")["waits_for"], "pause");
    home.ok("resume 1");
    assert_eq!((text(&ended(&home, 1)["outcome"]), &*delivered(&home)), ("exhausted", "file1 file3"));
}

#[test]
fn each_pass_in_the_owners_folder_has_a_diff_and_undo_names_the_way_back() {
    let home = Home::new();
    Repository::with(&home, &[]);
    home.run("job", &agent("echo x > file$LOOPD_PASS", "dir = 'repo'\nloop.max_passes = 2"));
    let diff = home.ok("diff 1 --pass 2");
    assert!(diff.contains("file2") && !diff.contains("file1") && !diff.contains("draft"), "{diff}");
    assert_refused(&home, "undo 1", "git restore --source");
}

/// With `script` in place of the owner's shell.
#[track_caller]
fn visit(home: &Home, script: &str) -> Said {
    home.write("visit.sh", script);
    let mut attach = home.command("loopctl", ["attach", "1"]);
    attach.env("LOOPCTL", env!("CARGO_BIN_EXE_loopctl"));
    let said = Said::from(attach.stdin(std::fs::File::open(home.path("visit.sh")).unwrap()).output().unwrap());
    assert_eq!(said.code, 0, "{}", said.err);
    said
}

#[test]
fn what_the_owner_changes_while_attached_is_kept_as_theirs_even_in_a_protected_test() {
    let home = Home::started();
    Repository::with(&home, &PROJECT);
    let script = "echo draft > of-agent; [ $LOOPD_PASS = 1 ] || echo 'echo 43' > app.sh";
    home.add(
        "job",
        &stepping(script, &format!("{IN_WORKTREE}\nloop = {{ until = 'sh check.sh', protect = ['tests'] }}")),
    );
    at(&home, "1.1");
    assert_has(
        visit(&home, "sed -i s/42/43/ tests/answer.sh; rm tests/exists.sh").err,
        "this is a shell in its folder",
    );
    assert_has(at(&home, "1.2"), "Your owner has changed tests/answer.sh, tests/exists.sh here");
    go(&home, "");
    let run = ended(&home, 1);
    assert_ends(&run, "verified", "");
    assert_has(&story(&run, "attached")[0], "the owner changed tests/answer.sh");
    let owners = git(&home, "log --format= --name-only --grep=owner loopd/job/1");
    assert_eq!(owners, "tests/answer.sh\ntests/exists.sh");
    assert!((1..=2).all(|pass| !home.ok(&format!("diff 1 --pass {pass}")).contains("tests/")));
}

#[test]
fn a_visit_to_a_run_that_has_ended_outlasts_a_restart_and_takes_back_its_proof_only_if_it_changes_something() {
    let mut home = Home::started();
    let repo = Repository::with(&home, &PROJECT);
    home.add("job", &agent(FIX, &format!("{IN_WORKTREE}\nloop.until = 'sh check.sh'")));
    ended(&home, 1);
    let said = visit(&home, "grep -q 42 app.sh && ! $LOOPCTL resume 1 && test -e app.sh");
    assert_has(said.err, "you are attached to run 1 in another terminal");
    assert_refused(&home, "undo 1 --to 1", "is there already");
    assert_eq!(home.json("show 1")["outcome"], "verified");
    repo.assert_untouched(&home);

    let dir = home.json("attach 1 --print")["dir"].clone();
    home.end(Signal::KILL);
    home.start();
    home.ok("gc");
    std::fs::write(format!("{}/mine", text(&dir)), "").unwrap();
    ["merge 1", "undo 1", "tell 1 more"]
        .iter()
        .for_each(|command| assert_refused(&home, command, "`loopctl resume 1`"));
    home.ok("resume 1");
    assert_ends(&home.json("show 1"), "claimed", "it ended verified, and then the owner changed mine");
    assert_eq!(delivered(&home), "app.sh mine");
    home.ok("undo 1");
    assert_eq!(delivered(&home), "app.sh");
    repo.assert_untouched(&home);
}
