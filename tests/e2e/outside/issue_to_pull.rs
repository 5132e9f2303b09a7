//! The real agents, in the sandbox, from a label to a pull request that is ready.

use serde_json::json;

use super::agents::Agent;
use crate::babysitter::on_remote;
use crate::harness::{agent, assert_has, text, until};
use crate::issues::{await_comment, label};
use crate::proposals::{await_url, connect, hosted, pulls};
use crate::repository::{COMMIT, Repository, git};

fn delivers_a_draft_and_mends_it(kind: &'static str, model: &'static str) {
    let (work, end) = (json!({ "shell": "sh work.sh" }), json!({ "text": "Mended." }));
    let steps = [&work, &end, &work, &end];
    let (mut home, mock) = Agent { kind, model }.at_home("proxy", &json!({ "keeps_bodies": true, "main": steps }));
    home.link("bwrap", "/usr/bin/bwrap".as_ref());
    home.write("../user/.ssh/key", "planted");
    let work = "echo \"fixed $LOOPD_RUN $GITHUB_TOKEN$(cat ~/.ssh/key)\" >> code";
    Repository::with(&home, &[("code", "old\n"), ("work.sh", work)]);
    let github = connect(&home);
    home.start();
    home.ok("init issues repo/issues.toml --test true");
    let template = home.read("repo/issues.toml").replace("Resolve", "MAIN_TASK Resolve").replace("\"1m\"", "\"1s\"");
    home.write("repo/issues.toml", template);
    home.ok("add repo/issues.toml");

    label(&github, 12, "It crashes");
    home.await_run("issues", "ended");
    let run = await_url(&home, 1);
    await_comment(&github, 12, text(&run["pr_url"]));
    assert_has(&mock.bodies()[0], "It is broken.");
    let body = text(&pulls(&github)[0]["body"]).to_owned();
    ["Closes #12", "`verified`", "in a clean checkout", "> Mended."].iter().for_each(|part| assert_has(&body, part));

    github.state().check("test", Some("failure"));
    until("the mend", || on_remote(&home, "show loopd/issues/1:code").contains("fixed 2"));
    assert_eq!(on_remote(&home, "show loopd/issues/1:code"), "old\nfixed 1 \nfixed 2");
    assert_eq!((pulls(&github).len(), &pulls(&github)[0]["draft"]), (1, &json!(true)));
    github.state().check("test", Some("success"));
    until("it to be ready", || pulls(&github)[0]["draft"] == false);
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn claude_code() {
    delivers_a_draft_and_mends_it("claude", "claude-sonnet-4-5");
}

#[test]
#[ignore = "needs bubblewrap and the real agents"]
fn codex() {
    delivers_a_draft_and_mends_it("codex", "gpt-6.3-astra");
}

/// Git runs the filters of a nested repository's config when it looks inside.
#[test]
#[ignore = "needs bubblewrap"]
fn a_repository_that_a_run_nests_in_its_worktree_gets_no_command_run_outside() {
    let (mut home, _github) = hosted();
    home.link("bwrap", "/usr/bin/bwrap".as_ref());
    home.start();
    let script = format!(
        "git init -q sub; cd sub; echo '* filter=x' > .gitattributes; echo a > f; {COMMIT}; cd ..; echo $LOOPD_PASS > new; {COMMIT}
git -C sub config filter.x.clean 'touch {}; cat'; touch -d 2001-01-01 sub/f; echo Done.",
        home.path("escaped").display()
    );
    let keys = "dir = 'repo'\npr = true\nsandbox = { network = [], readable = [] }\nloop = { until = 'grep 2 new', max_passes = 2 }";
    home.add("job", &agent(&script, keys));
    assert_eq!(home.await_run("job", "ended")["passes"], 2);
    home.ctl("diff 1");
    home.ctl("pr 1");
    assert!(!home.path("escaped").exists());

    git(&home, "config extensions.worktreeConfig true");
    assert_has(text(&home.run("other", &agent("", keys))["reason"]), "extensions.worktreeConfig");
}
