//! What hangs or is damaged harms its own run or routine, and no other.

use std::fs::File;

use rusqlite::Connection;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, agent, assert_has, text, until};
use crate::repository::{IN_WORKTREE, Repository, git};

const ASKS: &str = "[ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>' || echo Done.";

fn sql(home: &Home, statements: &str) {
    let database = Connection::open(home.path("../home/loopd.db")).unwrap();
    database.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    database.execute_batch(statements).unwrap();
}

fn assert_others_work(home: &Home) {
    home.add("other", "shell = 'echo fine'\ncron = '@yearly'");
    assert_has(home.ok("start other --wait"), "fine");
    assert_eq!(home.json("status")["daemon"]["trouble"], json!(null));
}

/// The checkout of the first worktree never ends.
fn with_a_filter_that_hangs(keys: &str) -> Home {
    let home = Home::started();
    Repository::with(&home, &[(".gitattributes", "code filter=slow\n"), ("code", "x\n")]);
    home.write(
        "smudge",
        format!("cd {}; mkdir once || exec cat; echo $$ > filter; exec sleep 9000", home.path("").display()),
    );
    let config = home.read("repo/.git/config");
    home.write(
        "repo/.git/config",
        format!("{config}[filter \"slow\"]\nsmudge = sh {}\n", home.path("smudge").display()),
    );
    home.add("hangs", &agent("echo Done.", &format!("{IN_WORKTREE}\nevery = '1h'\n{keys}")));
    home.await_file("filter");
    home
}

#[test]
fn a_git_that_hangs_holds_up_no_other_worktree_and_dies_with_the_daemon() {
    let mut home = with_a_filter_that_hangs("");
    home.add("other", &agent("echo new > code; echo Done.", &format!("{IN_WORKTREE}\nevery = '1h'")));
    assert_eq!(git(&home, &format!("show {}:code", text(&home.await_run("other", "ok")["branch"]))), "new");
    assert!(home.is_alive("filter"));
    home.end(Signal::KILL);
    until("the filter to die", || !home.is_alive("filter"));
}

#[test]
fn stop_ends_it() {
    let home = with_a_filter_that_hangs("");
    assert_has(home.ok("stop hangs"), "cancelled");
    assert!(!home.is_alive("filter"));
}

#[test]
fn and_so_does_its_limit() {
    let home = with_a_filter_that_hangs("timeout = '5s'");
    assert_has(text(&home.await_run("hangs", "failed")["reason"]), "took over 30s");
    assert!(!home.is_alive("filter"));
}

#[test]
fn a_pipe_in_place_of_one_of_its_files_fails_only_that_run() {
    for (file, heals) in [("notes/job/notes.md", true), ("runs/1/transcript.log", false)] {
        let (home, file) = (Home::started(), format!("../home/{file}"));
        home.add("job", &agent(ASKS, "every = '1h'"));
        home.await_run("job", "waiting");
        std::fs::remove_file(home.path(&file)).unwrap();
        mkfifoat(CWD, home.path(&file), Mode::RWXU).unwrap();
        home.ok("reply 1 this");
        assert_has(text(&home.await_run("job", "failed")["reason"]), "is not a regular file");
        assert_others_work(&home);
        assert_eq!(home.path(&file).exists(), !heals);
        home.ok("start job");
        home.await_wait("job", "reply");
    }
}

#[test]
fn a_row_that_cannot_be_read_marks_its_routine_as_damaged() {
    let damages = [
        "UPDATE routines SET phase = 'nonsense' WHERE name = 'job'",
        "UPDATE runs SET cause = 'nonsense' WHERE id = 1",
        "UPDATE runs SET progress = '{' WHERE id = 1",
        "UPDATE runs SET history = '[]' WHERE id = 1",
    ];
    for damage in damages {
        let mut home = Home::started();
        let job = agent(ASKS, "every = '1h'");
        home.add("job", &job);
        home.await_run("job", "waiting");
        home.end(Signal::TERM);
        sql(&home, damage);
        home.start();
        assert!(home.status("job")["damaged"].is_string(), "{damage}");
        assert_has(home.ok("status"), "job: it is damaged");
        assert_others_work(&home);
        assert_eq!(home.json("runs").as_array().unwrap().len(), 2);
        ["pause --all", "resume --all", "reload", "rm job"].iter().for_each(|args| drop(home.ok(args)));

        home.add("job", &job);
        home.await_wait("job", "reply");
    }
}

#[test]
fn a_write_that_can_never_succeed_fails_its_run() {
    let home = Home::started();
    sql(
        &home,
        "CREATE TRIGGER t BEFORE UPDATE ON passes WHEN new.reply = 'poison' BEGIN SELECT raise(ABORT, 'never'); END",
    );
    home.add("job", "shell = 'echo poison'\nevery = '1h'");
    assert_has(text(&home.await_run("job", "failed")["reason"]), "never");
    assert_has(home.ok("inbox"), "never");
    assert_others_work(&home);
}

#[test]
fn an_end_that_can_never_be_recorded_is_told_and_is_tried_again_at_a_reload() {
    let home = Home::started();
    let refuses = "WHEN new.routine = 'job' AND new.state = 'ended' BEGIN SELECT raise(ABORT, 'never'); END";
    sql(&home, &format!("CREATE TRIGGER t BEFORE UPDATE ON runs {refuses}"));
    home.add("job", "shell = 'true'\nevery = '1h'");
    until("the damage to show", || home.status("job")["damaged"].is_string());
    assert_others_work(&home);
    let inbox = home.json("inbox");
    let told = inbox.as_array().unwrap().iter().find(|item| item["routine"] == "job").unwrap();
    assert_eq!((text(&told["text"]).contains("never"), &told["count"]), (true, &json!(1)));

    sql(&home, "DROP TRIGGER t");
    home.ok("reload");
    home.await_run("job", "interrupted");
    assert_eq!(home.status("job")["damaged"], json!(null));
}

#[test]
fn a_lock_that_somebody_holds_blocks_nothing_and_fails_its_run() {
    let home = Home::started();
    home.add("job", &agent(ASKS, "every = '1h'"));
    home.await_run("job", "waiting");
    let folder = File::open(home.path("../home/runs/1")).unwrap();
    folder.lock().unwrap();
    home.ok("reply 1 this");
    assert_others_work(&home);
    assert_has(text(&home.await_run("job", "failed")["reason"]), "another process holds the lock");
    assert_has(home.ok("inbox"), "another process holds the lock");
}

#[test]
fn a_protected_file_that_cannot_be_read_is_an_error() {
    let home = Home::new();
    // It is a regular file, and reading its first byte fails.
    std::os::unix::fs::symlink("/proc/self", home.path("own")).unwrap();
    let run =
        home.run("job", &agent("touch done; echo Done.", "loop = { until = 'test -e done', protect = ['own/mem'] }"));
    assert_eq!(run["outcome"], "failed");
    assert_has(text(&run["reason"]), "cannot read own/mem");
}
