//! The real agents, in the sandbox, from a label to a pull request that is ready.

use serde_json::json;

use super::agents::Agent;
use crate::babysitter::on_remote;
use crate::harness::{assert_has, text, until};
use crate::issues::{await_comment, label};
use crate::proposals::{await_url, connect, pulls};
use crate::repository::Repository;

fn delivers_a_draft_and_mends_it(kind: &'static str, model: &'static str) {
    let steps = [json!({ "shell": "sh work.sh" }), json!({ "text": "Mended." })];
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
