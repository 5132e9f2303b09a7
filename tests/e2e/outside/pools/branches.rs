//! A worker's clone, and the way back for what is done in it.

use rustix::process::Signal;

use super::farm::{Farm, POOL};
use super::{await_end, with_workers};
use crate::harness::{Said, agent, assert_has, text, until};
use crate::proof::{FIX, GOAL, PROJECT, assert_ends, shown};
use crate::provider::KEY;
use crate::repository::{COMMIT, Repository, git};
use crate::steering::{assert_refused, at, go, stepping};

/// The keys of a routine that works on a clone of the daemon's checkout.
fn cloning(farm: &Farm) -> String {
    format!("{POOL}\ndir = 'repo'\nrepo = 'file://{}'", farm.daemon.path("repo").display())
}

#[test]
#[ignore = "needs Temporal"]
fn diff_and_merge_work_on_the_daemons_machine_with_no_worker_or_server_left() {
    let mut farm = with_workers(1, "1m");
    let checkout = Repository::with(&farm.daemon, &[("code", "old\n")]);
    let script =
        format!("echo new >> code; head -c 3000000 /dev/urandom > blob; {COMMIT}; echo left > over; echo Done.");
    farm.daemon.add("job", &agent(&script, &format!("{}\nloop.until = 'test -e over'", cloning(&farm))));
    assert_eq!(await_end(&farm.daemon, 1)["outcome"], "verified");
    checkout.assert_untouched(&farm.daemon);

    farm.daemon.write("repo/later", "pushed meanwhile");
    ["add later", "commit -qm later"].iter().for_each(|args| drop(git(&farm.daemon, args)));
    let look = farm.daemon.run("look", &format!("{}\nshell = 'cat later'", cloning(&farm)));
    assert_eq!(look["reply"], "pushed meanwhile", "{look:#}");

    farm.workers[0].end(Signal::KILL);
    farm.server.end(Signal::KILL);
    ["+new", "+left"].iter().for_each(|line| assert_has(farm.daemon.ok("diff 1"), line));
    assert_has(farm.daemon.ok("diff 1 --stat"), "3 files changed");
    git(&farm.daemon, "reset -q");
    assert_has(farm.daemon.ok("merge 1"), "into main");
    assert_eq!(farm.daemon.read("repo/code"), "old\nnew\n");
    assert_eq!(farm.daemon.path("repo/blob").metadata().unwrap().len(), 3_000_000);
    assert_has(farm.daemon.ok("merge 1"), "already");
}

#[test]
#[ignore = "needs Temporal"]
fn reduce_has_the_branches_of_children_from_both_workers() {
    let farm = with_workers(2, "1m");
    Repository::with(&farm.daemon, &[]);
    let started = farm.daemon.path("started").display().to_string();
    let script = format!(
        "if [ $LOOPD_ROLE = reduce ]; then
for it in $(grep -o 'loopd/job/[0-9]*' \"$LOOPD_CHILDREN_FILE\"); do git checkout -q $it -- .; done
else echo $LOOPD_ITEM > $LOOPD_ITEM; touch {started}.$LOOPD_ITEM; for it in a b c; do hold {started}.$it; done
fi; echo Done."
    );
    let keys = format!("{}\neach = {{ items = ['a', 'b', 'c'], reduce = 'Join them.' }}", cloning(&farm));
    farm.daemon.add("job", &agent(&script, &keys));
    assert_eq!(await_end(&farm.daemon, 1)["outcome"], "ok");
    ["+a", "+b", "+c"].iter().for_each(|line| assert_has(farm.daemon.ok("diff 1"), line));
}

#[test]
#[ignore = "needs Temporal"]
fn an_experiment_on_a_worker_keeps_only_its_gains() {
    let farm = with_workers(1, "1m");
    Repository::with(&farm.daemon, &[("score", "60\n")]);
    let script = "echo $((LOOPD_PASS % 2 ? 50 - LOOPD_PASS : 99)) > score; touch try$LOOPD_PASS; echo Tried.";
    let keys = format!("{}\nloop.metric = {{ shell = 'cat score', target = 47 }}", cloning(&farm));
    farm.daemon.add("lab", &agent(script, &keys));
    assert_eq!(await_end(&farm.daemon, 1)["outcome"], "verified");
    let diff = farm.daemon.ok("diff 1");
    assert_eq!(["+47", "try1", "try2", "try3"].map(|part| diff.contains(part)), [true, true, false, true], "{diff}");
}

#[test]
#[ignore = "needs Temporal"]
fn work_that_holds_a_workers_secret_stays_there_and_a_wrong_url_is_named() {
    let farm = with_workers(1, "1m");
    Repository::with(&farm.daemon, &[]);
    let run = farm.daemon.run("leak", &format!("{}\nshell = 'echo $ANTHROPIC_API_KEY > key'", cloning(&farm)));
    assert_has(text(&run["reason"]), "hold a secret");
    for Said { code, out, err } in ["diff 1", "merge 1"].map(|args| farm.daemon.ctl(args)) {
        assert!(code != 0 && !out.contains(KEY));
        assert_has(err, "is on the worker");
    }
    let run = farm.daemon.run("wrong", &format!("{POOL}\nrepo = '/nowhere'\nshell = 'true'"));
    assert_has(text(&run["reason"]), "check `repo`");
}

#[test]
#[ignore = "needs Temporal"]
fn the_work_of_a_lost_worker_comes_back_when_it_does() {
    let mut farm = with_workers(1, "8s");
    Repository::with(&farm.daemon, &[]);
    let began = farm.daemon.path("began");
    farm.daemon.add("job", &agent(&format!("echo half > done; echo > {began:?}; sleep 600"), &cloning(&farm)));
    farm.daemon.ok("start job");
    farm.daemon.await_file("began");
    farm.workers[0].end(Signal::KILL);
    assert_eq!(await_end(&farm.daemon, 1)["outcome"], "failed");
    assert_has(farm.daemon.ctl("diff 1").err, "is on the worker");
    farm.start_worker(0);
    until("the work", || farm.daemon.ctl("gc").code == 0);
    assert_has(farm.daemon.ok("diff 1"), "+half");
}

#[test]
#[ignore = "needs Temporal"]
fn diff_shows_a_run_that_is_at_work_or_awaits_approval_and_no_secret() {
    let farm = with_workers(1, "1m");
    Repository::with(&farm.daemon, &[]);
    let [began, go] = ["began", "go"].map(|name| farm.daemon.path(name));
    let script = format!("echo $ANTHROPIC_API_KEY > work; echo > {began:?}; hold {go:?}; echo fine > work; echo Done.");
    farm.daemon.add(
        "job",
        &agent(&script, &format!("{}\nloop = {{ until = 'test -e work', approve = true }}", cloning(&farm))),
    );
    farm.daemon.await_file("began");
    assert_has(farm.daemon.ctl("diff 1").err, "hold a secret");
    assert_has(farm.daemon.ok("diff 1 --stat"), "1 file changed");
    farm.daemon.write("go", "");
    farm.daemon.await_run("job", "waiting");
    assert_has(farm.daemon.ok("diff 1"), "+fine");
    farm.daemon.ok("approve 1");
    let run = await_end(&farm.daemon, 1);
    assert!(run["outcome"] == "verified" && run["passes"] == 1, "{run:#}");
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_proves_its_work_and_keeps_what_its_agent_has_left_behind() {
    let farm = with_workers(1, "1m");
    Repository::with(&farm.daemon, &PROJECT);
    let keys = format!("{}\n{GOAL}", cloning(&farm));
    let wanders = format!(
        "if [ $LOOPD_PASS = 1 ]; then touch first; {COMMIT}; git checkout -q --detach HEAD~1; kill -9 $$; fi; {FIX}"
    );
    let run = shown(&farm.daemon, &wanders, &keys);
    assert_ends(&run, "verified", "");
    assert_eq!((&run["proof"]["clean"], &run["proof"]["tests_after"]), (&true.into(), &2.into()));
    assert!(run["pass_details"][0]["commit"].is_string(), "{run}");
    assert_has(farm.daemon.ok("diff 1 --stat"), "2 files changed");
    assert_ends(&shown(&farm.daemon, "rm -f tests/answer.sh", &keys), "claimed", "tests/answer.sh");
}

#[test]
#[ignore = "needs Temporal"]
fn a_loop_on_a_worker_is_told_held_revised_and_undone() {
    let farm = with_workers(1, "1m");
    let (home, worker) = (&farm.daemon, &farm.workers[0]);
    Repository::with(home, &[]);
    let version = |prompt| {
        stepping("echo x > file$LOOPD_PASS", &format!("prompt = '{prompt}'\n{}\nloop.max_passes = 2", cloning(&farm)))
    };
    home.add("job", &version("Old."));
    go(worker, "1.1");
    at(worker, "1.2");
    home.ok("tell 1 --now use Postgres");
    assert_has(at(worker, "1.3"), "use Postgres");
    home.ok("pause 1");
    assert_refused(home, "attach 1", "`loopctl pause 1`");
    assert_has(home.ok("diff 1 --pass 2 --stat"), "file2");
    home.ok("undo 1 --to 1");
    home.write("job.toml", version("New."));
    ["add job.toml --into 1", "resume 1"].iter().for_each(|command| drop(home.ok(command)));
    assert!(at(worker, "1.4").starts_with("New.") && at(worker, "1.4").contains("has undone"));
    assert_eq!(home.ok("logs 1 --prompt"), at(worker, "1.4"));
    go(worker, "");
    await_end(home, 1);
    let has = || ["file1", "file2", "file3", "file4"].map(|file| home.ok("diff 1").contains(file));
    assert_eq!(has(), [true, false, false, true]);
    home.ok("undo 1");
    assert_eq!(has(), [true, false, false, false]);
}
