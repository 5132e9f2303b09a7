//! What the dashboard shows and offers, as far as that needs no browser.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, eventually, text, until};
use crate::http::{Answer, Port};
use crate::provider::{Provider, Step};
use crate::repository::{IN_WORKTREE, Repository, git};

pub const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

#[test]
fn every_page_has_an_empty_state_and_shows_outside_text_as_text() {
    let home = Home::started();
    let port = Port::of(&home);
    for (path, said) in [("/", "No routines yet"), ("/inbox", "Nothing needs you"), ("/spend?days=0", "Nothing spent")]
    {
        assert_has(port.ok(&format!("GET {path}"), "").text, said);
    }
    for path in ["/runs/9", "/routines/none", "/nowhere"] {
        let page = port.send(&format!("GET {path}"), &[&port.bearer], "");
        assert_eq!(page.status, 404, "{path}");
        assert_has(page.text, "<h1>There is no ");
    }

    Repository::with(&home, &[]);
    let script = format!(
        r#"it='{MARKUP}'; echo "{{\"type\":\"usage\",\"model\":\"$it\",\"input_tokens\":5}}"
[ $LOOPD_ROLE = review ] && {{ echo "<unmet>$it</unmet>"; echo '<verdict>no</verdict>'; exit; }}
echo "$it" > '"><img src=x>'; printf '> %s\n< \342\200\256%s\n' "$it" "$it"; echo "<status>$it</status>""#
    );
    let keys = format!(
        "description = '{MARKUP}'\n{IN_WORKTREE}\n[loop]\nmax_passes = 1\nreview = true\n[each]\nitems = ['{MARKUP}']"
    );
    home.add("job", &agent(&script, &keys));
    home.await_state("job", "finished");
    let line = json!({ "line": MARKUP, "dir": "/" }).to_string();
    let pages =
        ["/", "/?q=%22%3E%3Cimg", "/routines/job", "/runs/1", "/runs/2", "/runs/2/transcript", "/inbox", "/spend"];
    for (line, body) in
        pages.map(|path| (format!("GET {path}"), "")).into_iter().chain([("POST /preview".to_owned(), &*line)])
    {
        let page = port.ok(&line, body).text;
        assert!(
            page.contains("&lt;img") && !["<img src=x", "<script>", "\u{202e}"].iter().any(|it| page.contains(it)),
            "{line}: {page}"
        );
    }
}

#[track_caller]
fn warning(home: &Home) -> Value {
    eventually("a warning", || Some(home.status("job")["warning"]["kind"].clone()).filter(|kind| !kind.is_null()))
}

#[test]
fn a_stall_is_a_warning_and_a_restart_goes_on_in_the_same_run() {
    let home = Home::started();
    let script = r#"echo $$ > "$HOME/pid.$LOOPD_PASS"; [ $LOOPD_PASS != 3 ] || hold never; [ $LOOPD_PASS != 7 ] || touch done; echo hm"#;
    home.add("job", &agent(script, "until = 'test -e done'"));
    home.await_file("../user/pid.3");
    assert_eq!(warning(&home), "stall");
    assert_has(Port::of(&home).ok("GET /", "").text, "Restart on a fresh context");
    assert_has(home.ok("status"), "`loopctl restart job`");
    home.ok("restart job");
    assert_eq!(home.await_run("job", "stalled")["passes"], 6);
    assert!(!home.is_alive("../user/pid.3"));
    assert_eq!(warning(&home), "stall");
    home.ok("restart job");
    assert_eq!((&home.await_run("job", "verified")["id"], &home.status("job")["warning"]), (&1.into(), &Value::Null));
    home.add("script", "shell = 'true'");
    assert_has(home.ctl("restart script").err, "has no context");
}

#[test]
fn an_agent_that_stops_giving_its_status_has_drifted_and_a_restart_drops_its_conversation() {
    let (home, provider) = (Home::started(), Provider::start([Step::Say("Mumble.")]));
    let looping = "[loop]\nmax_passes = 3\nstall_after = 'never'\nuntil = 'echo >> checks; while [ $(wc -l < checks) = 3 ] && [ ! -e go ]; do sleep 0.02; done; false'";
    home.add("job", &format!("prompt = 'p'\ncontext = 'continue'\n{}\n{looping}", provider.agent("openai")));
    until("the second pass's check", || home.read("checks").len() == 3);
    assert_eq!(warning(&home), "drift");
    home.ok("restart job");
    home.await_run("job", "exhausted");
    let turns: Vec<_> = provider.seen().iter().map(|call| call.body["messages"].as_array().unwrap().len()).collect();
    assert_eq!(turns, [2, 4, 2]);
}

#[test]
fn watch_prints_the_status_again_when_it_changes() {
    let home = Home::started();
    let mut watch = home.command("loopctl", ["status", "--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["routines"], json!([]));
    home.add("job", "shell = 'true'");
    assert_eq!(text(&next()["routines"][0]["name"]), "job");
    drop(lines);
    home.ok("rm job");
    assert!(watch.wait().unwrap().success());
}

#[test]
fn it_says_why_a_run_waits_and_never_advises_a_command() {
    let home = Home::started();
    let port = Port::of(&home);
    home.add("asker", &agent("echo '<ask>Which?</ask>'", "every = '1h'\naccess = 'read'"));
    home.add("broken", &agent("exit 1", "every = '1s'\npause_after = 1\naccess = 'read'"));
    home.add("worker", &agent("echo begun > begun; hold never", "every = '1h'"));
    home.await_wait("asker", "reply");
    home.await_state("broken", "paused");
    home.await_file("begun");
    home.write("asker.toml", "shell = 'true'");
    home.ok("pause --all");
    assert_has(port.ok("GET /", "").text, "waiting for the brake");
    for path in ["/", "/inbox", "/routines/asker", "/routines/broken", "/routines/worker", "/runs/1", "/runs/99"] {
        let page = port.send(&format!("GET {path}"), &[&port.bearer], "").text;
        // The transcript is a record of what was said, and the notice of a lost daemon has no other way to offer.
        let shown = page.split("<main").nth(1).unwrap().split("id=\"log\"").next().unwrap();
        assert!(!shown.contains("loopctl"), "{path}: {shown}");
    }

    let refusal =
        |headers: &[&str]| port.send("POST /v1/routines/asker/start", headers, "").text.parse::<Value>().unwrap();
    let [for_script, for_page] = [refusal(&[&port.bearer]), refusal(&[&port.bearer, "X-Loopd-Dashboard: 1"])];
    assert_eq!(for_script["error"]["remedy"], json!({ "action": "resume", "routine": "asker" }));
    assert_eq!(for_script["error"]["fix"], "run `loopctl resume asker` first");
    assert_eq!(for_page["error"]["fix"], "press Resume on the page of asker first");
}

fn save(port: &Port, name: &str, change: impl Fn(&str) -> String) -> Answer {
    let old = port.ok(&format!("GET /v1/routines/{name}/text"), "").json();
    let body = json!({ "text": change(text(&old["text"])), "version": old["version"] });
    port.send(&format!("POST /v1/routines/{name}/text"), &[&port.bearer], &body.to_string())
}

#[test]
fn each_kind_of_routine_can_be_edited_and_a_refused_edit_changes_nothing() {
    let home = crate::lines::with_agent("echo HEARTBEAT_OK");
    let port = Port::of(&home);
    home.write("HEARTBEAT.md", "\u{feff}- daily: look\n");
    home.write("kept/own.toml", "shell = 'true'\n");
    std::fs::set_permissions(home.path("kept/own.toml"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(home.path("kept/own.toml"), home.path("../home/routines/linked.toml")).unwrap();
    ["add HEARTBEAT.md", "loop 1h look --name line", "reload"].iter().for_each(|args| drop(home.ok(args)));

    let draft =
        port.ok("POST /routines/heartbeat/check", &json!({ "text": "- hourly: look, max 3 times" }).to_string());
    ["look, max 3 times: every 1h", "line 1: "].iter().for_each(|part| assert_has(&draft.text, part));
    assert_eq!(save(&port, "heartbeat", |old| old.replace("daily", "hourly")).status, 200);
    assert_eq!(home.read("HEARTBEAT.md"), "\u{feff}- hourly: look\n");
    assert_eq!(save(&port, "line", |old| old.replace("1h", "2h")).status, 200);
    assert_eq!(home.status("line")["schedule"], "every 2h");

    for (text, cause) in [
        ("shell = 'true'\nname = 'other'", "another routine"),
        ("prompt = 'p'", "must say where its agent works"),
        ("shell = 'true'\non = [{ after = 'linked' }]", "cycle"),
        (&"#".repeat(2 << 20), "limit"),
    ] {
        assert_has(save(&port, "linked", |_| text.to_owned()).text, cause);
        assert_eq!(home.read("kept/own.toml"), "shell = 'true'\n");
    }
    home.add("follower", "shell = 'true'\non = [{ after = 'linked' }]");
    assert_has(save(&port, "linked", |old| format!("{old}on = [{{ after = 'follower' }}]")).text, "cycle");
    assert_eq!(save(&port, "linked", |old| format!("{old}# Mine.")).status, 200);
    let mode = home.path("kept/own.toml").metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((&*home.read("kept/own.toml"), mode), ("shell = 'true'\n# Mine.", 0o640));
    assert_has(home.ok("reload"), "no routine changed");
}

#[test]
fn an_answer_to_a_request_that_has_been_followed_by_another_is_refused() {
    let home = Home::started();
    let port = Port::of(&home);
    home.add("job", &agent("echo \"<ask>Question $LOOPD_PASS?</ask>\"", "access = 'read'\nloop.max_passes = 5"));
    home.await_wait("job", "reply");
    let body = json!({ "text": "yes", "item": home.json("inbox")[0]["id"] }).to_string();
    port.ok("POST /v1/runs/1/reply", &body);
    until("another question", || home.json("inbox").to_string().contains("Question 2?"));
    assert_eq!(port.send("POST /v1/runs/1/reply", &[&port.bearer], &body).status, 409);
}

#[test]
fn what_holds_a_run_back_is_named_and_the_way_on_comes_when_it_has_gone() {
    let home = Home::started();
    let port = Port::of(&home);
    Repository::with(&home, &[]);
    let routine = |limit| {
        agent(
            "spend 60; echo $LOOPD_PASS > untracked",
            &format!("{IN_WORKTREE}\nloop.until = 'false'\nbudget.tokens_per_day = {limit}"),
        )
    };
    home.add("job", &routine(100));
    home.await_run("job", "over_budget");
    home.ctl("start job --wait");
    let parts = || {
        let page = port.ok("GET /runs/1", "").text;
        ["obstacle", "continue", "uncommitted", "detached", "merge-1"]
            .into_iter()
            .filter(|id| page.contains(&format!("id=\"{id}\"")))
            .collect::<Vec<_>>()
    };
    until("the limit", || parts() == ["obstacle", "uncommitted", "merge-1"]);
    assert_eq!(home.json("digest")["needs_you"]["total"], 1);
    home.add("job", &routine(1000));
    git(&home, "checkout -q --detach");
    until("the way on", || parts() == ["continue", "detached"]);
    assert_eq!(home.json("digest")["needs_you"]["total"], 0);
    home.ok("pause --all");
    until("the brake", || parts() == ["obstacle", "detached"]);
    assert_has(port.send("GET /inbox?page=x", &[&port.bearer], "").text, "Back to the first page");
}

#[test]
fn a_branch_waits_until_its_work_is_in_or_it_is_gone_and_then_the_reason_says_so() {
    let home = Home::started();
    Repository::with(&home, &[]);
    for name in ["merged", "squashed", "picked", "deleted", "waits"] {
        home.add(name, &format!("shell = 'echo 1 > {name}; echo Done.'\n{IN_WORKTREE}\nevery = '1h'"));
        home.await_run(name, "ok");
    }
    home.ok("merge 1");
    git(&home, "reset -q --hard");
    [
        "merge -q --squash loopd/squashed/2",
        "commit -qm squash",
        "cherry-pick loopd/picked/3",
        "branch -D loopd/deleted/4",
    ]
    .iter()
    .for_each(|args| drop(git(&home, args)));
    let digest = home.ok("digest");
    assert_eq!([1, 2, 3, 4, 5].map(|run| digest.contains(&format!("merge {run}"))), [false, false, false, false, true]);
    let merged = "its work is merged";
    for (run, remark) in (1..).zip([merged, merged, merged, "its branch was deleted", "on the branch loopd/waits/5"]) {
        assert_has(text(&home.json(&format!("show {run}"))["reason"]), remark);
    }
    // Its own commits are on no other branch.
    assert_has(home.ok("gc"), "kept loopd/squashed/2");
}
