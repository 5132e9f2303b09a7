//! Nothing that an agent does with git loses its work or its owner's, wherever it is cut off.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Home, agent, assert_has, text, until};
use crate::proof::{FIX, GOAL, PROJECT, assert_ends, shown};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};

pub const IDENTITY: &str = "export GIT_AUTHOR_NAME=n GIT_AUTHOR_EMAIL=n@example.com \
                            GIT_COMMITTER_NAME=n GIT_COMMITTER_EMAIL=n@example.com";

/// Three passes commit a file each. The fourth does `last`, and is stopped there.
fn cut_off_after(last: &str) -> (Home, Value) {
    let home = Home::started();
    Repository::with(&home, &[("shared", "base\n")]);
    for newer in ["owners-1", "owners-2", "owners-3"] {
        home.write(&format!("repo/{newer}"), "mine");
        [format!("add {newer}"), format!("commit -qm {newer} {newer}")].iter().for_each(|args| drop(git(&home, args)));
    }
    let script = format!(
        "{IDENTITY}\nif [ $LOOPD_PASS -lt 4 ]; then touch pass-$LOOPD_PASS; echo $LOOPD_PASS > shared; {COMMIT}; echo done
else {last}; echo > ~/there; sleep 600; fi"
    );
    home.add("job", &agent(&script, &format!("{IN_WORKTREE}\n[loop]\nuntil = 'test -e never'")));
    home.await_file("../user/there");
    home.ok("stop 1");
    let run = home.await_run("job", "ended");
    until("the worktree to go", || git(&home, "worktree list").lines().count() == 1);
    (home, run)
}

fn files_on(home: &Home, commit: &str) -> String {
    git(home, &format!("ls-tree -r --name-only {commit}")).replace('\n', " ")
}

#[test]
fn a_pass_that_is_cut_off_anywhere_in_git_delivers_the_work_so_far() {
    let clash = "git checkout -qb other main; echo other > shared; git commit -qam other; git checkout -q -";
    for (last, remark) in [
        ("git checkout -q --detach main".to_owned(), ""),
        ("git checkout -q --detach HEAD~2".to_owned(), ""),
        ("git reset -q --hard main".to_owned(), ""),
        ("git checkout -qb elsewhere main~2; git branch -qD loopd/job/1".to_owned(), ""),
        ("git checkout -q --orphan empty; git rm -qrf .".to_owned(), ""),
        ("git bisect start HEAD main~3; git bisect bad".to_owned(), "`git bisect` half done"),
        (format!("{clash}; git rebase other"), "`git rebase` half done"),
        (format!("{clash}; git merge other"), "`git merge` half done"),
        (format!("{clash}; git merge other; git add -A"), "`git merge` half done"),
        (format!("{clash}; git cherry-pick other"), "`git cherry-pick` half done"),
    ] {
        let (home, _) = cut_off_after(&last);
        assert_has(text(&home.json("show 1")["reason"]), remark);
        assert_has(home.ok("merge 1"), "merged loopd/job/1 into main");
        let expected = ".gitignore draft owners-1 owners-2 owners-3 pass-1 pass-2 pass-3 shared";
        assert_eq!((&*files_on(&home, "main"), &*home.read("repo/shared")), (expected, "3\n"), "{last}");
    }
}

#[test]
fn a_goal_is_not_tried_in_the_middle_of_a_bisect_and_the_next_pass_is_told() {
    let home = Home::new();
    Repository::with(&home, &PROJECT);
    let script = format!(
        "{IDENTITY}; if [ $LOOPD_PASS = 2 ]; then git bisect reset; {FIX}; else
{FIX}; {COMMIT}; echo 'echo 0' > app.sh; {COMMIT}; git bisect start HEAD main; fi"
    );
    let run = shown(&home, &script, &format!("{IN_WORKTREE}\n{GOAL}"));
    assert_eq!((text(&run["outcome"]), run["pass_details"].as_array().unwrap().len()), ("verified", 2), "{run}");
    assert_has(home.read("../user/told.2"), "A `git bisect` is half done here");
}

#[test]
fn a_reset_behind_the_base_is_no_fix_as_a_merge_would_not_undo_anything() {
    let home = Home::new();
    Repository::with(&home, &[&PROJECT[1..], &[("app.sh", "echo 42\n")]].concat());
    home.write("repo/app.sh", "echo 0\n");
    git(&home, "commit -qm break app.sh");
    let script = format!("git reset -q --hard main~1; touch made; {COMMIT}");
    assert_ne!(shown(&home, &script, &format!("{IN_WORKTREE}\n{GOAL}"))["outcome"], "verified");
    assert_eq!(git(&home, "diff --name-only main loopd/job/1"), "made");
}

#[test]
fn work_on_a_branch_of_the_agents_own_is_the_runs_and_is_not_merged_until_it_is() {
    for back in ["", "git checkout -q -"] {
        let home = Home::new();
        Repository::with(&home, &[]);
        home.run(
            "job",
            &agent(&format!("git checkout -qb feature; touch made; {COMMIT}; {back}\necho done"), IN_WORKTREE),
        );
        assert_eq!(home.json("gc")[0]["action"], "kept", "{back}");
        assert_has(home.ok("merge 1"), "merged loopd/job/1 into main");
        assert!(home.path("repo/made").exists());
    }
}

#[test]
fn a_branch_that_gc_found_in_another_can_still_be_merged() {
    let home = Home::new();
    Repository::with(&home, &[]);
    home.run("job", &agent("touch made; echo done", IN_WORKTREE));
    git(&home, "branch later loopd/job/1");
    assert_eq!(home.json("gc")[0]["action"], "deleted_branch");
    assert_has(home.ok("merge 1"), "into main");
    assert!(home.path("repo/made").exists());
}

fn with_stash() -> (Home, String) {
    let home = Home::started();
    Repository::with(&home, &[("size", "9"), ("bench.sh", "cat size"), ("notes", "")]);
    for idea in ["older", "newer"] {
        home.write("repo/notes", idea);
        git(&home, "rm -q --cached --ignore-unmatch untracked");
        git(&home, &format!("stash push -qm {idea} notes"));
    }
    let stash = stash(&home);
    (home, stash)
}

fn stash(home: &Home) -> String {
    git(home, "stash list --format=%H:%gs")
}

#[test]
fn a_run_never_costs_its_owner_a_stash_entry() {
    let experiment = "dir = 'repo'\n[loop]\nmax_passes = 1\n[loop.metric]\nshell = 'sh bench.sh'";
    for keys in [IN_WORKTREE, experiment] {
        for script in ["git stash; git stash pop", "git stash clear", "git stash drop; git stash drop"] {
            let (home, before) = with_stash();
            let run = shown(&home, &format!("{IDENTITY}; {script}"), keys);
            assert_eq!(stash(&home), before, "{script}");
            assert_has(text(&run["reason"]), "from its owner's stash");
        }
    }
    let (home, before) = with_stash();
    let run = shown(&home, &format!("{IDENTITY}; echo 1 > size; git stash; git stash pop"), IN_WORKTREE);
    assert_eq!((stash(&home), text(&run["reason"]).contains("stash")), (before, false));
}

#[test]
fn what_the_owner_does_to_the_stash_meanwhile_stands() {
    let (home, _) = with_stash();
    home.add("job", &agent("echo > ~/there; hold ~/go; touch made; echo done", IN_WORKTREE));
    home.ok("start job");
    home.await_file("../user/there");
    git(&home, "stash drop -q");
    home.write("repo/notes", "newest");
    git(&home, "stash push -qm newest notes");
    let meanwhile = stash(&home);
    home.write("../user/go", "");
    home.await_run("job", "ok");
    assert_eq!(stash(&home), meanwhile);
}

#[test]
fn a_copy_is_in_no_commit_that_is_merged() {
    let home = Home::new();
    Repository::with(&home, &[]);
    let script = format!("echo > .gitignore; touch one; {COMMIT}; touch two; {COMMIT}; echo done");
    let run = home.run("job", &agent(&script, "dir = 'repo'\nworktree.copy = ['ignored']"));
    assert_has(text(&home.json(&format!("show {}", run["id"]))["reason"]), "ignored did not belong in its commits");
    home.ok("merge 1");
    assert_eq!(git(&home, "log --format=%h main -- ignored"), "");
    assert_eq!((&*git(&home, "log --format=%s main"), &*home.read("repo/ignored")), ("work\nwork\nfirst", "mine"));
}

#[test]
fn what_setup_and_the_check_leave_is_not_the_work() {
    let keys = "dir = 'repo'
worktree.setup = 'mkdir -p node_modules/a; touch node_modules/a/index.js app.lock; echo two >> draft'
[loop]
until = 'mkdir -p .pytest_cache; date +%N | tee .pytest_cache/last > report.txt; sh check.sh'";
    for script in [FIX.to_owned(), format!("{FIX}; {COMMIT}")] {
        let home = Home::new();
        home.link("tee", &which::which("tee").unwrap());
        Repository::with(&home, &PROJECT);
        assert_ends(&shown(&home, &script, keys), "verified", "");
        assert_eq!(git(&home, "diff --name-only main loopd/job/1"), "app.sh", "{script}");
    }
}

#[test]
fn a_filter_that_fails_in_a_merge_changes_nothing() {
    let home = Home::new();
    Repository::with(&home, &[("a", "old"), ("m.big", "old"), ("z", "old"), (".gitattributes", "*.big filter=big\n")]);
    home.run("job", &agent("for f in a m.big new; do echo new > $f; done; rm z; echo done", IN_WORKTREE));
    for setting in ["clean cat", "smudge false", "required true"] {
        git(&home, &format!("config filter.big.{setting}"));
    }
    let state = || (["a", "m.big", "new", "z"].map(|it| home.read(&format!("repo/{it}"))), git(&home, "status -s -b"));
    let (before, refused) = (state(), home.ctl("merge 1"));
    assert_has(&refused.err, "nothing was changed");
    assert_eq!((refused.code, state()), (1, before));
    git(&home, "config filter.big.smudge cat");
    assert_has(home.ok("merge 1"), "merged");
}

#[test]
fn a_file_that_was_found_unchanged_is_not_read_again_in_later_passes() {
    let home = Home::new();
    Repository::with(&home, &[("m.big", "old"), (".gitattributes", "*.big filter=big\n")]);
    let filter = "[filter \"big\"]\nclean = echo read >> ~/log && cat\n";
    home.write("repo/.git/config", home.read("repo/.git/config") + filter);
    let script = "echo pass $LOOPD_PASS >> ~/log; echo $LOOPD_PASS > pass
[ $LOOPD_PASS != 1 ] || touch -t 202001010000 m.big; echo done";
    home.run("job", &agent(script, &format!("{IN_WORKTREE}\n[loop]\nuntil = 'false'\nmax_passes = 3")));
    assert_has(home.read("../user/log"), "pass 1\nread\n");
    assert_has(home.read("../user/log"), "pass 2\npass 3\n");
}

#[test]
fn a_crash_in_a_pass_that_had_left_the_branch_loses_nothing() {
    let mut home = Home::started();
    Repository::with(&home, &PROJECT);
    let script = format!(
        "if [ $LOOPD_PASS = 1 ]; then touch first; {COMMIT}; git checkout -q --detach main; echo > ~/there; sleep 600; fi
{FIX}; echo done"
    );
    home.add("job", &agent(&script, &format!("{IN_WORKTREE}\n{GOAL}")));
    home.await_file("../user/there");
    home.end(Signal::KILL);
    home.start();
    home.await_run("job", "verified");
    assert_eq!(git(&home, "diff --name-only main loopd/job/1"), "app.sh\nfirst");
}

#[test]
fn a_squash_onto_its_owners_newer_commits_does_not_undo_them() {
    let home = Home::started();
    Repository::with(&home, &[("shared", "old")]);
    let script = format!(
        "{IDENTITY}; touch made; {COMMIT}; echo > ~/there; hold ~/go; git reset --soft main; git commit -qm all; echo done"
    );
    home.add("job", &agent(&script, IN_WORKTREE));
    home.ok("start job");
    home.await_file("../user/there");
    ["shared", "newer"].iter().for_each(|name| home.write(&format!("repo/{name}"), "mine"));
    ["add newer", "commit -qm meanwhile shared newer"].iter().for_each(|args| drop(git(&home, args)));
    home.write("../user/go", "");
    home.await_run("job", "ok");
    home.ok("merge 1");
    assert_eq!((&*files_on(&home, "main"), &*home.read("repo/shared")), (".gitignore draft made newer shared", "mine"));
}

#[test]
fn checkpoints_go_with_their_run() {
    let home = Home::started();
    Repository::with(&home, &[]);
    home.run("ended", &agent("touch made; echo done", IN_WORKTREE));
    home.add("open", &agent("touch made; echo '<ask>And now?</ask>'", &format!("{IN_WORKTREE}\n{GOAL}")));
    home.await_wait("open", "reply");
    let runs = |home: &Home| {
        let refs = git(home, "for-each-ref --format=%(refname:lstrip=3) refs/loopd");
        refs.lines()
            .map(|it| it[..1].to_owned())
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<String>()
    };
    assert_eq!(runs(&home), "12");
    home.write("../home/config.toml", "keep_runs = '1ms'");
    home.ok("reload");
    until("the older run's checkpoints to go", || runs(&home) == "2");
    assert_has(files_on(&home, "loopd/ended/1"), "made");
}
