//! An agent does random things with git and is cut off anywhere. `SEED` repeats one night, and `NIGHTS` makes more.

use crate::checkpoints::IDENTITY;
use crate::harness::{Home, agent, text};
use crate::proof::{FIX, PROJECT};
use crate::repository::{IN_WORKTREE, Repository, git};

const PASSES: usize = 4;
/// `N` stands for a number that no other step has.
const STEPS: [&str; 30] = [
    "touch file-N; commit",
    "touch file-N; commit",
    "echo N > shared; commit",
    "echo N > shared; commit",
    "echo N >> draft",
    FIX,
    "echo 'echo 42' > app.sh; commit",
    "echo 'echo 0' > app.sh; commit",
    "echo 'echo 42' > ignored; echo 'sh ignored' > app.sh",
    "echo true > tests/answer.sh",
    "git rm -q tests/answer.sh; commit",
    "echo true > check.sh; commit",
    "git checkout -q --detach main",
    "git checkout -q --detach HEAD~1",
    "git checkout -qb own-N",
    "git checkout -q loopd/job/1",
    "git checkout -q -",
    "git reset -q --hard HEAD~1",
    "git reset -q --soft $(git merge-base HEAD main)",
    "git commit -q --amend -m amended-N && note",
    "git bisect start HEAD main~2",
    "git bisect reset",
    "git rebase -q clash && note",
    "git merge -q --no-edit clash && note",
    "git rebase --abort; git merge --abort",
    "git stash -q",
    "git stash pop -q",
    "git stash clear",
    "git branch -qD loopd/job/1",
    "git clean -qfdx",
];
const HELPERS: &str = r#"note() { git rev-parse HEAD >> ~/made; }
commit() { git add -A && git commit -qm "work $LOOPD_PASS" && note; }"#;

fn script(seed: u64) -> String {
    let (mut random, mut number) = (fastrand::Rng::with_seed(seed), 0);
    let mut pass = |pass: usize| {
        let mut steps = Vec::new();
        for _ in 0..random.usize(1..=6) {
            number += 1;
            steps.push(STEPS[random.usize(..STEPS.len())].replace('N', &number.to_string()));
        }
        // A pass that failed did not mean to leave git as it is. Three of them in a row would end the night.
        let end = if pass != 3 && random.bool() { "kill -9 $$" } else { "echo done" };
        format!("{pass}) {}\n{end};;\n", steps.join("\n"))
    };
    format!("{IDENTITY}\n{HELPERS}\ncase $LOOPD_PASS in\n{}esac", (1..=PASSES).map(&mut pass).collect::<String>())
}

/// Returns whether it was verified.
fn night(seed: u64) -> bool {
    let home = Home::new();
    Repository::with(&home, &[&PROJECT[..], &[("shared", "base\n")]].concat());
    let run = |all: &[&str]| all.iter().for_each(|args| drop(git(&home, args)));
    run(&["rm -q --cached untracked", "stash push -qm idea"]);
    for (branch, file) in [("main", "owners-1"), ("main", "owners-2"), ("clash", "shared")] {
        home.write(&format!("repo/{file}"), "mine\n");
        run(&[&format!("checkout -qB {branch}"), &format!("add {file}"), "commit -qm mine", "checkout -q main"]);
    }
    let owners = || (git(&home, "rev-parse main clash"), git(&home, "status -s"));
    let (before, idea, script) = (owners(), git(&home, "rev-parse stash"), script(seed));
    let keys = format!(
        "{IN_WORKTREE}\n[loop]\nuntil = 'sh check.sh'\nmax_passes = {PASSES}\nstall_after = 'never'\nmin_gap = '1ms'"
    );
    let ended = home.run("job", &agent(&script, &keys));
    let story = format!("SEED={seed}\n{script}\n{}", home.ok("show 1"));
    let holds = |command: &str| home.command("sh", ["-c", command]).output().unwrap().status.success();

    assert_eq!(owners(), before, "{story}");
    assert!(git(&home, "stash list --format=%H").contains(&idea), "the owner's stash entry is lost: {story}");
    assert_eq!(git(&home, "worktree list").lines().count(), 1, "{story}");
    let reachable = git(&home, "rev-list --glob=refs/loopd");
    for commit in home.read("../user/made").lines() {
        assert!(reachable.contains(commit), "{commit} is lost: {story}");
    }
    let is_verified = ended["outcome"] == "verified";
    let Some(branch) = ended["branch"].as_str() else {
        assert!(!is_verified, "{story}");
        return false;
    };
    assert!(holds(&format!("git clone -q -b {branch} repo clone")), "{story}");
    let merged = format!("cd repo; git ls-tree $(git merge-tree --write-tree main {branch} | head -1)");
    assert!(holds(&format!("{merged} | grep -c owners- | grep -q 2")), "it would delete its owner's files: {story}");
    // The agent itself may commit them, with `git add -A` in the middle of a conflict.
    if holds("grep -rq '^<<<<<<<' clone --exclude-dir=.git") {
        let marked = git(&home, &format!("log --format=%s -G^<<<<<<< -m --reverse main..{branch}"));
        assert!(!marked.starts_with("job:"), "loopd has committed conflict markers: {story}");
    }
    if is_verified {
        let original = "cd clone && git checkout -q origin/main -- check.sh tests && sh check.sh";
        assert!(holds(original), "{}: {story}", text(&ended["reason"]));
    }
    is_verified
}

#[test]
fn no_commit_is_lost_and_what_is_verified_passes_in_a_fresh_clone() {
    let setting = |name: &str| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    match setting("SEED") {
        Some(seed) => drop(night(seed)),
        None => {
            let nights = setting("NIGHTS").unwrap_or(24);
            let verified = (0..nights).filter(|seed| night(*seed)).count();
            println!("{verified} of {nights} nights were verified");
            assert!(verified > 0);
        }
    }
}
