//! `pr` and `loopctl pr`, with a mock of GitHub and a bare repository as the remote.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::babysitter::{items, on_remote, push_from_elsewhere};
use crate::github::{Github, TOKEN};
use crate::harness::{Home, agent, assert_has, eventually, text, until};
use crate::repository::{COMMIT, Repository, git};

pub const GOAL: &str = "dir = 'repo'\nloop.until = 'grep -q fixed code'";

/// Gives the checkout in `repo/` a remote that git takes for acme/app on GitHub.
pub fn connect(home: &Home) -> Github {
    let rewrite = format!("config url.{}.insteadOf https://github.com/acme/app", home.path("remote.git").display());
    let origin = "remote add origin https://github.com/acme/app";
    for args in ["clone -q --bare . ../remote.git", origin, &rewrite, "clone -q ../remote.git ../elsewhere"] {
        git(home, args);
    }
    let github = Github::with_tracker(home.path("remote.git"));
    let known = home.read("../home/secrets.env");
    home.write("../home/secrets.env", format!("{known}\nGITHUB_TOKEN={TOKEN}\nGITHUB_API_URL={}", github.url));
    github
}

pub fn hosted() -> (Home, Github) {
    let home = Home::new();
    Repository::with(&home, &[("code", "old\n")]);
    home.write("../home/config.toml", "env_file = 'secrets.env'");
    let github = connect(&home);
    (home, github)
}

pub fn pulls(github: &Github) -> Vec<Value> {
    github.state().tracker().pulls.clone()
}

#[track_caller]
pub fn await_url(home: &Home, run: u64) -> Value {
    eventually("a pull request", || Some(home.json(&format!("show {run}"))).filter(|it| it["pr_url"].is_string()))
}

fn refuse_pushes(home: &Home, words: &str) {
    home.write("remote.git/hooks/pre-receive", format!("#!/bin/sh\necho '{words}' >&2; exit 1"));
    std::fs::set_permissions(home.path("remote.git/hooks/pre-receive"), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn proved_work_is_opened_from_the_remotes_base_with_its_proof_and_no_process_has_the_token() {
    let (mut home, github) = hosted();
    push_from_elsewhere(&home, "main", "newer\n");
    git(&home, "commit -qam unpushed");
    // Another home's run 1.
    push_from_elsewhere(&home, "loopd/job/1", "theirs\n");
    home.start();
    let script = r#"spend 70; echo "agent $GITHUB_TOKEN" >> "$HOME/tokens"; git push -q origin HEAD:refs/heads/sneaky
echo fixed >> code; printf 'Mended, @ann. Fixes #3.\n```\nopen fence'"#;
    let keys = r#"dir = 'repo'
prompt = "Mend the code.\nWith care."
pr.labels = ['night']
until = 'echo "check $GITHUB_TOKEN" >> "$HOME/tokens"; grep -q fixed code'"#;
    home.add("job", &agent(script, keys));
    let run = await_url(&home, 1);
    let [pull] = &pulls(&github)[..] else { panic!() };
    assert_eq!([&run["pr_url"], &run["outcome"]], [&pull["html_url"], &json!("verified")]);
    assert_eq!(
        json!([pull["title"], pull["draft"], pull["head"]["ref"], pull["base"]["ref"], pull["labels"]]),
        json!(["Mend the code.", true, "loopd/job/1-2", "main", ["night"]])
    );
    let proved = &text(&run["proof"]["commit"])[..10];
    for part in ["> With care.", "@\u{200b}ann. Fixes #\u{200b}3.", "`verified`", proved, "1 pass, 70 tokens"] {
        assert_has(text(&pull["body"]), part);
    }
    assert!(!text(&pull["body"]).contains("other commits"), "{pull:#}");
    assert_eq!(
        on_remote(&home, "show loopd/job/1-2:code loopd/job/1-2:draft loopd/job/1:code"),
        "newer\nfixed\none\ntheirs"
    );
    assert_eq!(on_remote(&home, "branch --list sneaky"), "");
    let tokens = home.read("../user/tokens");
    assert!(tokens.contains("agent \ncheck \n") && !tokens.contains(TOKEN), "{tokens}");
    until("the notice", || items(&home, "finding").concat().contains(text(&pull["html_url"])));
    assert_has(home.ok("digest"), text(&pull["html_url"]));
    assert_eq!((&home.json("pr 1")["created"], pulls(&github).len()), (&json!(false), 1));
}

#[test]
fn unproved_work_waits_for_its_owner_and_a_continued_run_keeps_a_persons_commits_and_words() {
    let (mut home, github) = hosted();
    home.start();
    let script = "if [ $LOOPD_PASS = 1 ]; then echo half > half; else echo fixed > other; fi; echo Pass $LOOPD_PASS.";
    home.add("job", &agent(script, "dir = 'repo'\npr = true\nloop = { until = 'test -e other', max_passes = 1 }"));
    home.await_run("job", "exhausted");
    assert_eq!((items(&home, "failure").len(), pulls(&github).len()), (1, 0));
    assert_has(home.ctl("pr 1").err, "its work is not proved");
    let body = text(&pulls(&github)[0]["body"]).to_owned();
    assert_has(&body, "**this work is not proved**");

    push_from_elsewhere(&home, "loopd/job/1", "by a person\n");
    github.state().tracker().pulls[0]["body"] = json!(format!("Ann was here.\n\n{body}"));
    home.ok("continue 1 --passes 1");
    let body = eventually("the update", || {
        Some(text(&pulls(&github)[0]["body"]).to_owned()).filter(|it| it.contains("Pass 2."))
    });
    ["Ann was here.", "`verified`", "not a part of this proof"].iter().for_each(|part| assert_has(&body, part));
    assert_eq!(on_remote(&home, "show loopd/job/1:code loopd/job/1:other"), "by a person\nfixed");

    // The owner amends the run's branch, in a way that conflicts with the person's commit.
    git(&home, "worktree add -q ../mine loopd/job/1");
    home.write("mine/code", "mine\n");
    git(&home, "-C ../mine commit -q --amend -am amended");
    let before = on_remote(&home, "rev-parse loopd/job/1");
    assert_has(home.ctl("pr 1").err, "conflict with the run's, in code");
    assert_eq!(on_remote(&home, "rev-parse loopd/job/1"), before);
    // What it takes back does not return with the merge.
    ["checkout -q main -- code", "rm -q other", "commit -q --amend --allow-empty -m again"]
        .iter()
        .for_each(|it| drop(git(&home, &format!("-C ../mine {it}"))));
    home.ok("pr 1");
    assert_eq!(on_remote(&home, "ls-tree --name-only loopd/job/1 other half"), "half");
    assert_eq!((on_remote(&home, "show loopd/job/1:code"), pulls(&github).len()), ("by a person".to_owned(), 1));
}

#[test]
fn a_refusal_names_the_permission_and_keeps_the_branch_and_a_secret_is_not_pushed() {
    let (mut home, github) = hosted();
    refuse_pushes(&home, "refusing to allow a Personal Access Token to create or update workflow `x.yml`");
    home.start();
    home.add("job", &agent("echo fixed > code; echo Done.", &format!("{GOAL}\npr = true")));
    let told = eventually("the refusal", || items(&home, "escalation").pop());
    ["\"Workflows: write\"", "`loopctl pr 1` tries again"].iter().for_each(|part| assert_has(&told, part));
    assert_has(home.ok("show 1"), "Workflows: write");
    refuse_pushes(&home, "error: GH006: Protected branch update failed");
    assert_has(home.ctl("pr 1").err, "that branch is protected");
    std::fs::remove_file(home.path("remote.git/hooks/pre-receive")).unwrap();
    github.state().forbidden.push("POST /repos/acme/app/pulls");
    assert_has(home.ctl("pr 1").err, "the token needs the permission \"Pull requests: write\"");
    github.state().forbidden.clear();
    home.end(rustix::process::Signal::TERM);
    assert_eq!(home.json("pr 1")["created"], true);
    assert_eq!(home.json("show 1")["pr_trouble"], Value::Null);

    let leak = format!("echo fixed > code; echo $LONG > leak; {COMMIT}; rm leak; echo Done.");
    home.write("../home/secrets.env", home.read("../home/secrets.env") + "\nLONG=a-secret-of-some-length");
    home.write("leaky.toml", agent(&leak, &format!("{GOAL}\npr = true")));
    let run = home.ctl("run leaky.toml");
    assert_has(run.out, "hold one of your secrets");
    assert_eq!(
        (run.code, on_remote(&home, "branch --list loopd/leaky/*"), pulls(&github).len()),
        (1, String::new(), 1)
    );
}

#[test]
fn what_is_due_waits_out_an_outage_and_the_brake() {
    let (mut home, github) = hosted();
    github.state().refusals.extend(vec![(502, String::new()); 99]);
    home.start();
    home.add("job", &agent("echo fixed > code; echo Done.", &format!("{GOAL}\npr = true")));
    until("a failed try", || home.json("show job")["pr_trouble"].is_string());
    home.ok("pause --all");
    home.end(rustix::process::Signal::KILL);
    github.state().refusals.clear();
    home.start();
    assert_eq!((items(&home, "escalation").len(), pulls(&github).len()), (0, 0));
    home.ok("resume --all");
    await_url(&home, 1);
}

#[test]
fn max_open_holds_children_and_starts_back_before_they_cost_anything() {
    let (mut home, github) = hosted();
    home.start();
    let script = "spend 5; echo \"$LOOPD_ITEM\" >> \"$HOME/called\"; echo fixed > code; echo Done.";
    let fan = format!("{GOAL}\npr.max_open = 2\non = {{ github_issue = 'acme/app', poll = '1s' }}");
    home.add("job", &agent(script, &fan));
    ["start job --wait", "start job --wait", "start job"].iter().for_each(|args| drop(home.ok(args)));
    home.await_wait("job", "pull_requests");
    until("the notice", || items(&home, "warning").concat().contains("2 pull requests are open"));
    assert_eq!((home.read("../user/called").lines().count(), pulls(&github).len()), (2, 2));
    assert_has(home.ctl("run job.toml").err, "as many open pull requests as its max_open");
    github.state().tracker().pulls[0]["state"] = json!("closed");
    await_url(&home, 3);

    home.add("fan", &agent(script, &format!("{GOAL}\npr.max_open = 2\neach.items = ['a', 'b', 'c']")));
    until("two more", || pulls(&github).len() == 5);
    assert_eq!(home.await_wait("fan", "pull_requests")["item"], "c");
    home.add("fan", &agent(script, &format!("{GOAL}\npr.max_open = 3\neach.items = ['a', 'b', 'c']")));
    until("the last", || pulls(&github).iter().any(|it| it["title"] == "c"));
}

#[test]
fn the_babysitter_mends_it_marks_it_ready_once_and_finishes_with_its_merge() {
    let (mut home, github) = hosted();
    home.start();
    let script = "cat > \"$HOME/told\"; echo fixed $LOOPD_RUN >> code; echo Done.";
    home.add("job", &agent(script, &format!("{GOAL}\npr = {{ babysit = true, poll = '1s', max_open = 1 }}")));
    await_url(&home, 1);
    github.state().check("test", Some("failure"));
    until("the mend", || on_remote(&home, "show loopd/job/1:code").contains("fixed 2"));
    assert_has(home.read("../user/told"), "this pull request is its result");
    assert_eq!(pulls(&github)[0]["draft"], true);
    github.state().check("test", Some("success"));
    until("it to be ready", || pulls(&github)[0]["draft"] == false);
    assert_eq!(items(&home, "ready").len(), 1);

    let polls = github.state().polls();
    github.state().tracker().pulls[0]["draft"] = json!(true);
    until("more polls", || github.state().polls() > polls + 3);
    assert_eq!((&pulls(&github)[0]["draft"], pulls(&github).len()), (&json!(true), 1));
    github.state().tracker().pulls[0]["state"] = json!("closed");
    home.await_state("job", "finished");
}

#[test]
fn slips_in_the_keys_are_refused_with_their_cure() {
    let (home, _github) = hosted();
    for (keys, cure) in [
        ("pr = true\nworktree = false", "`pr` always works in a worktree"),
        ("pr.base = '--force'", "such as \"main\""),
        ("pr.bots = ['lint']", "add babysit = true"),
        ("pr.babysit = true\neach.items = ['a']", "cannot fan out"),
        ("on = { github_issue = 'acme/app#3' }", "a label picks the issues"),
        ("on = { github_issue = 'acme/app', label = 'a,b' }", "name one label"),
        ("on = { github_issue = 'acme/app', push = true }", "it goes with `github_pr`"),
        ("sandbox.network = false", "[]"),
        ("each = { tasks = 'todo.md', once = false }", "remove `once`"),
    ] {
        home.write("job.toml", agent("", &format!("dir = 'repo'\n{keys}")));
        let said = home.ctl("check job.toml");
        assert_eq!(said.code, 2, "{keys}");
        assert_has(said.err, cure);
    }
    assert_has(text(&home.run("job", &agent("", "dir = 'repo'\npr.base = 'master'"))["reason"]), "set `base` in `pr`");
    home.write("../home/secrets.env", "");
    home.write(
        "job.toml",
        agent("", "dir = 'repo'\npr.remote = 'upstream'\nworktree.setup = 'npm ci'\nsandbox.network = []"),
    );
    let warnings = home.json("check job.toml")["warnings"].to_string();
    ["opens nothing by itself", "no remote named upstream", "no token for GitHub", "can download nothing"]
        .iter()
        .for_each(|part| assert_has(&warnings, part));
    home.run("plain", "shell = 'true'\ndir = 'repo'\nworktree = true");
    assert_has(home.ctl("pr 2").err, "it changed nothing");
}
