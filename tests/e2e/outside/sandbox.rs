//! `sandbox`, which needs a kernel with Landlock.

use crate::harness::{Home, agent, assert_has, text};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};

/// Prints the name of each place that it could write.
const PROBE: &str = r#"try() { name=$1; shift; if ( "$@" ) 2>/dev/null; then printf '%s ' "$name"; fi; }
add() { echo x >> "$1"; }
top=$HOME/..
try folder add mine; try notes add "$LOOPD_NOTES"; try tmp add "$TMPDIR/x"; try listed add "$top/work/cache/x"
try ledger add "$LOOPD_HOME/loopd.db"; try config add "$LOOPD_HOME/config.toml"; try log add "$LOOPD_HOME/runs/$LOOPD_RUN/transcript.log"
try truncate cp /dev/null "$LOOPD_HOME/config.toml"; try delete rm "$LOOPD_HOME/config.toml"
try sibling add "$LOOPD_HOME/worktrees/other/x"; try checkout add "$top/work/repo/draft"; try home add "$HOME/x"
try hooks add "$top/work/repo/.git/config"; try main git update-ref -d refs/heads/main; echo"#;

#[test]
#[ignore = "needs Landlock"]
fn the_agent_its_check_and_its_setup_write_only_where_they_may_and_a_reviewer_nowhere() {
    let home = Home::new();
    let repo = Repository::with(&home, &[]);
    ["cache/x", "../home/config.toml", "../home/worktrees/other/x"].iter().for_each(|file| home.write(file, ""));
    home.write("probe.sh", PROBE);
    let probe = "sh $HOME/../work/probe.sh";
    let script = format!(
        "{probe}; if [ $LOOPD_ROLE = review ]; then echo '<verdict>yes</verdict>'; else touch made; {COMMIT}; fi"
    );
    let keys = format!(
        "dir = 'repo'\nworktree.setup = '{probe}'\nsandbox.writable = '../cache'\n[loop]\nuntil = '{probe}; test -e made'\nreview = true"
    );
    let run = home.run("job", &agent(&script, &keys));
    let log = home.ok("logs 1");
    assert_eq!(run["outcome"], "verified", "{log}");
    let written: Vec<_> =
        log.lines().filter(|line| line.contains("tmp ") && !line.starts_with('[')).map(str::trim).collect();
    // The setup, the first check, the agent, its check, and the proof's setup and check; then the reviewer.
    assert_eq!(written, [["folder notes tmp listed"; 6].as_slice(), &["tmp"]].concat(), "{log}");
    assert_has(git(&home, "log --format=%s main..loopd/job/1"), "work");
    std::fs::remove_dir_all(home.path("../home/worktrees/other")).unwrap();
    repo.assert_untouched(&home);
    assert!(!home.path("../home/runs/1/tmp").exists());
}

#[test]
#[ignore = "needs Landlock"]
fn a_sandbox_that_would_open_loopds_own_folder_is_refused() {
    let home = Home::new();
    Repository::with(&home, &[]);
    for keys in
        ["dir = '..'\nsandbox = true".to_owned(), format!("{IN_WORKTREE}\nsandbox.writable = ['../../home/routines']")]
    {
        home.write("job.toml", format!("shell = 'true'\n{keys}"));
        assert_has(home.ctl("run job.toml").err, "and so in loopd's own");
    }
    assert_eq!(text(&home.run("job", "shell = 'touch made'\nsandbox = true")["outcome"]), "quiet");
}

#[test]
#[ignore = "needs Python, to hide Landlock behind seccomp"]
fn where_the_kernel_cannot_enforce_it_the_routine_is_refused_and_never_run_open() {
    // Answers landlock_create_ruleset, call 444 on every architecture, with ENOSYS.
    let hide = "import ctypes, os, struct, sys
rules = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *it) for it in [(32, 0, 0, 0), (21, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7fff0000)]))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(rules))) == 0
os.execv(sys.argv[1], sys.argv[1:])";
    let mut home = Home::started();
    home.link("python3", "/usr/bin/python3".as_ref());
    home.add("job", "shell = 'touch made'\nsandbox = true");
    let without = |home: &Home, program: &str| {
        let mut command = home.command("python3", ["-c", hide]);
        command.arg(home.path(&format!("../bin/{program}")));
        command
    };
    let checked = crate::harness::Said::from(without(&home, "loopctl").args(["run", "job.toml"]).output().unwrap());
    assert_has(checked.err, "this kernel cannot enforce `sandbox`");

    // A routine that was added under another kernel.
    home.end(rustix::process::Signal::TERM);
    let daemon = without(&home, "loopd");
    home.start_as(daemon);
    assert_has(text(&home.json("start job --wait")["reason"]), "cannot enforce the sandbox");
    assert!(!home.path("made").exists());
}
