use serde_json::{Value, json};

use crate::harness::{Home, Said, agent, assert_has, text};

/// A daemon whose default agent runs the file `agent.sh`.
pub fn with_agent(script: &str) -> Home {
    let mut home = Home::new();
    home.write(
        "../home/config.toml",
        "default_agent = 'a'\n[agents.a]\nkind = 'command'\ncommand = ['sh', 'agent.sh']",
    );
    home.write("agent.sh", script);
    home.start();
    home
}

pub fn line(home: &Home, args: &[&str]) -> Said {
    home.command("loopctl", ["loop"]).args(args).output().unwrap().into()
}

#[test]
fn the_printed_toml_is_the_same_routine_and_nothing_is_added_by_looking() {
    let home = with_agent("echo hi");
    let without_times = |mut it: Value| {
        it.as_object_mut().unwrap().remove("next");
        it
    };
    for words in [
        "/loop every 10m say \"hi\" \\ '''\n{{x}} until: `test \"$A\" = 'b'`",
        "/ralph-loop \"Fix login\" --max-iterations=3 --completion-promise FIXED --budget 500k",
        "/goal the docs are whole --model m",
        "review every PR",
    ] {
        home.write("elsewhere/saved.toml", line(&home, &[words, "--toml"]).out);
        let dry: Value = serde_json::from_str(&line(&home, &["--dry-run", words, "--json"]).out).unwrap();
        assert_eq!(without_times(dry), without_times(home.json("check elsewhere/saved.toml")), "{words}");
    }
    assert_eq!(home.json("status")["routines"], json!([]));
    let refused = line(&home, &["5m remind me every hour"]);
    assert_eq!(refused.code, 2);
    assert_has(refused.err, "reads two ways");
}

#[test]
fn a_line_runs_in_the_callers_folder_and_never_replaces_another() {
    let home = with_agent("cat > told; echo hi");
    assert_has(home.ok("loop /loop 1h check the deploy"), "check-deploy: added");
    home.await_run("check-deploy", "ok");
    assert!(home.read("told").starts_with("check the deploy\n"));
    assert_has(home.ok("status check-deploy"), "(in 6d23h)");
    assert_has(home.ok("loop 1h check the deploy"), "check-deploy: unchanged");
    assert_has(home.ok("loop 2h check the deploy"), "check-deploy-2: added");
    assert_has(home.ctl("loop 3h other --name check-deploy").err, "held by a /loop line");

    home.write("saved.toml", home.ok("loop 1h check the deploy --toml"));
    home.ok("add saved.toml");
    assert_eq!(home.runs("check-deploy").len(), 1);
}

#[test]
fn with_no_prompt_the_work_is_the_folders_own_file() {
    let home = with_agent("echo hi");
    assert_has(home.ctl("loop 5m").err, "no .claude/loop.md or HEARTBEAT.md");
    home.write("HEARTBEAT.md", "- look");
    assert_has(home.ok("loop 5m --toml"), "checklist = \"HEARTBEAT.md\"");
    home.write(".claude/loop.md", "tend the branch");
    assert_eq!(home.json("loop --dry-run")["prompt"], "tend the branch");
}

#[test]
fn a_ralph_loop_ends_on_the_promise_and_not_on_a_mention() {
    let script = "cat; case $LOOPD_PASS in 1) echo 'I will not say <promise>FIXED</promise> yet';; 2) echo '<status>nearly</status>';;
        *) echo '<promise>FIXED</promise>';; esac";
    let home = with_agent(script);
    home.ok("loop /ralph-loop Fix login --completion-promise FIXED --max-iterations 5");
    let run = home.await_run("fix-login", "ended");
    assert_eq!([&run["outcome"], &run["passes"], &run["status"]], [&json!("claimed"), &json!(3), &json!("nearly")]);
    assert_has(text(&run["reply"]), "pass 2 (ok, nothing changed): nearly");
}

#[test]
fn an_agent_sets_its_own_pace_and_says_how_it_stands() {
    let home = with_agent("echo HEARTBEAT_OK; echo '<status>3 PRs open</status>'; cat next");
    home.write("next", "<next>45m</next>");
    home.ok("loop review every PR --name prs");
    home.await_run("prs", "quiet");
    let status = home.ok("status");
    ["in 44m", "3 PRs open"].iter().for_each(|part| assert_has(&status, part));
    home.write("next", "<next>never</next>");
    home.ok("start prs --wait");
    assert_eq!(home.status("prs")["state"], "finished");
}

#[test]
fn a_judge_is_a_second_read_only_metered_agent_that_comes_after_the_work() {
    let home = Home::new();
    let script = "spend 10; echo $LOOPD_ROLE $LOOPD_ACCESS >> roles; cat > told-$LOOPD_ROLE
        if [ $LOOPD_ROLE = work ]; then echo I did it; else head -n $LOOPD_PASS verdicts | tail -n 1 | tr '|' '\\n'; fi";
    let judged = |verdicts: &str, until: &str, more: &str| {
        home.write("roles", "");
        home.write("verdicts", verdicts);
        let run = home.run("job", &agent(script, &format!("[loop]\nuntil = {until}\nmax_passes = 3\n{more}")));
        format!("{} {} {}", text(&run["outcome"]), run["passes"], run["usage"]["tokens"])
    };
    let judge = "{ judge = 'the docs are whole' }";
    assert_eq!(
        judged("yes, maybe\nThe index is missing.|<verdict>no</verdict>\n<verdict>yes</verdict>", judge, ""),
        "reviewed 3 60"
    );
    assert_eq!(home.read("roles"), "work edit\njudge read\n".repeat(3));
    assert_has(home.read("told-work"), "The index is missing.");
    ["the docs are whole", "I did it"].iter().for_each(|part| assert_has(home.read("told-judge"), part));

    assert_eq!(judged("<verdict>impossible</verdict>", judge, ""), "exhausted 1 20");
    assert_eq!(judged("mumble", &format!("{{ not = {judge} }}"), ""), "exhausted 3 60");
    assert_eq!(judged("yes", &format!("{{ all = [{judge}, 'false'] }}"), ""), "exhausted 3 30");
    assert_eq!(judged("yes", &format!("{{ all = [{judge}, 'true'] }}"), ""), "verified 1 20");
    assert_eq!(judged("yes", judge, "[budget]\ntokens_per_run = 10"), "over_budget 1 10");
}
