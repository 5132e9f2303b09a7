//! What must hold for every agent, with the real programs, against the mock provider.

use serde_json::{Value, json};

use super::mock::{Mock, SECRETS, counts, install_agents};
use crate::harness::{Home, assert_has, text};
use crate::repository::{COMMIT, IN_WORKTREE, Repository, git};

#[derive(Clone, Copy)]
pub struct Agent {
    pub kind: &'static str,
    pub model: &'static str,
}

impl Agent {
    fn is_built_in(self) -> bool {
        matches!(self.kind, "anthropic" | "openai")
    }

    /// A home whose default agent is this one, talking to a mock with this script.
    pub fn at_home(self, meter: &str, script: &Value) -> (Home, Mock) {
        let (home, Self { kind, model }) = (Home::new(), self);
        let mock = Mock::start(&home, script);
        install_agents(&home);
        let config = format!(
            "default_agent = 'it'\nenv_file = 'secrets.env'\n[agents.it]\nkind = '{kind}'\nmodel = '{model}'\n\
             base_url = '{}'\napi_key_env = 'MOCK_KEY'\nmeter = '{meter}'\n\
             env = {{ OPENCODE_DISABLE_MODELS_FETCH = '1', OPENCODE_DISABLE_LSP_DOWNLOAD = '1' }}",
            mock.url
        );
        home.write("../home/config.toml", config);
        home.write("../home/secrets.env", SECRETS);
        (home, mock)
    }

    /// The steps that start a sub-agent and wait for it, and the step with which that ends.
    fn sub_agent(self) -> (Vec<Value>, Value) {
        let tool = |name, args| json!({ "tool": { "name": name, "args": args } });
        let task = |kind| json!({ "description": "d", "prompt": "SUB_TASK", "subagent_type": kind });
        let with_others = |name, args| json!({ "tool": { "name": name, "namespace": "collaboration", "args": args } });
        let steps = match self.kind {
            "claude" => vec![tool("Agent", task("general-purpose"))],
            "opencode" => vec![tool("task", task("general"))],
            "gemini" => vec![tool("invoke_agent", json!({ "agent_name": "generalist", "prompt": "SUB_TASK" }))],
            "codex" => vec![
                with_others(
                    "spawn_agent",
                    json!({ "task_name": "helper", "message": "SUB_TASK", "fork_turns": "none" }),
                ),
                with_others("wait_agent", json!({ "timeout_ms": 60_000 })),
            ],
            _ => Vec::new(),
        };
        let done = tool("complete_task", json!({ "result": { "response": "Did it." } }));
        (steps, if self.kind == "gemini" { done } else { json!({ "text": "Did it." }) })
    }

    fn write(self, home: &Home, name: &str) -> Value {
        let path = home.path(name).display().to_string();
        let (name, args) = match self.kind {
            "claude" => ("Write", json!({ "file_path": path, "content": "x" })),
            "gemini" => ("write_file", json!({ "file_path": path, "content": "x" })),
            "opencode" => ("write", json!({ "filePath": path, "content": "x" })),
            "codex" => {
                let patch = json!(format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"));
                return json!({ "tool": { "name": "exec", "input": format!("text(await tools.apply_patch({patch}))") } });
            }
            _ => ("write_file", json!({ "path": path, "content": "x" })),
        };
        json!({ "tool": { "name": name, "args": args } })
    }
}

/// Each differs from the last, as some agents stop a loop that repeats itself.
fn commands(count: usize) -> Vec<Value> {
    (0..count).map(|step| json!({ "shell": format!("echo step {step}"), "text": format!("Step {step}.") })).collect()
}

fn lanes(mock: &Mock, lane: &str) -> usize {
    mock.calls().iter().filter(|call| call["lane"] == lane).count()
}

fn an_endless_loop_uses_its_budget_and_never_a_token_more(agent: Agent) {
    let fifteen = [commands(14), vec![json!({ "text": "Done." })]].concat();
    let (home, mock) = agent.at_home("auto", &json!({ "bill_by_size": true, "main": fifteen }));
    assert_eq!(home.run("probe", "prompt = 'MAIN_TASK'")["outcome"], "ok", "{}", home.ok("logs 1"));
    let budget = mock.served()["input"].as_u64().unwrap();
    assert!(!agent.is_built_in() || mock.calls()[0]["bytes"].as_u64().unwrap() < 4096);

    let (start_one, its_end) = agent.sub_agent();
    let (main, sub) = ([start_one, commands(200)].concat(), [commands(2), vec![its_end]].concat());
    let (home, mock) = agent.at_home("auto", &json!({ "bill_by_size": true, "main": main, "sub": sub }));
    let run = home.run("endless", &format!("prompt = 'MAIN_TASK'\n[budget]\ntokens_per_run = {budget}"));
    let (ended_at, last_call) =
        (text(&run["ended_at"]).parse::<jiff::Timestamp>().unwrap(), mock.calls().pop().unwrap());
    let billed = mock.served()["tokens"].as_u64().unwrap();
    let after = ended_at.as_millisecond() as f64 / 1000.0 - last_call["t"].as_f64().unwrap();
    println!(
        "{}: {billed} of {budget} tokens in {} calls; ended {after:.1} s after the last",
        agent.kind,
        mock.calls().len()
    );
    assert_eq!((text(&run["outcome"]), counts(&run["usage"])), ("over_budget", mock.served()), "{}", home.ok("logs 1"));
    assert!((budget * 8 / 10..=budget).contains(&billed), "{billed} of {budget}");
    assert_eq!(lanes(&mock, "sub"), if agent.is_built_in() { 0 } else { 3 });
    // The refusal is what ended it, and not the last of the agent's own retries.
    assert!(!home.ok("logs 1").contains("trying again"));
}

fn the_stream_meter_equals_the_bill_fresh_and_resumed(agent: Agent) {
    let (start_one, its_end) = agent.sub_agent();
    // opencode records its sub-agents nowhere that loopd can read.
    let start_one = if agent.kind == "opencode" { Vec::new() } else { start_one };
    let turn = |reply: &str| [commands(1), start_one.clone(), vec![json!({ "text": reply })]].concat();
    let main = [turn("First."), turn("Second.")].concat().iter().map(Value::to_string).collect::<Vec<_>>();
    // Codex wants a new name for each helper.
    let main =
        main.iter().enumerate().map(|(at, step)| step.replace("helper", &format!("helper{at}")).parse().unwrap());
    let (home, mock) = agent.at_home("stream", &json!({ "main": main.collect::<Vec<Value>>(), "sub": [its_end] }));
    let routine = "prompt = 'MAIN_TASK'\ncontext = 'continue'";

    let first = home.run("job", routine);
    assert_eq!((text(&first["reply"]), counts(&first["usage"])), ("First.", mock.served()), "{}", home.ok("logs 1"));
    let earlier = mock.calls();
    assert_eq!(home.run("job", routine)["reply"], "Second.", "{}", home.ok("logs 2"));
    assert_eq!(counts(&home.json("usage")[0]), mock.served());
    assert_eq!(lanes(&mock, "sub"), if start_one.is_empty() { 0 } else { 2 });
    let bytes = |call: &Value| call["bytes"].as_u64().unwrap();
    assert!(
        bytes(&mock.calls()[earlier.len()]) > bytes(earlier.last().unwrap()),
        "it did not take up the conversation"
    );
    let explained = home.json("check job.toml");
    assert!(agent.is_built_in() || text(&explained["agent"]["meter_note"]).contains("unseen"));

    for kept in
        ["user/.claude/projects", "user/.codex/sessions", "user/.gemini/tmp", "user/.local/share", "home/conversations"]
    {
        let _ = std::fs::remove_dir_all(home.path(&format!("../{kept}")));
    }
    assert_eq!(home.run("job", routine)["reply"], "Second.", "{}", home.ok("logs 3"));
    assert_has(home.ok("logs 3"), "could not be taken up");
    assert_eq!(counts(&home.json("usage")[0]), mock.served());
}

fn the_stream_meter_stops_an_endless_loop(agent: Agent) {
    let slow = |step| json!({ "shell": format!("sleep 1; echo {step}") });
    let (home, mock) = agent.at_home("stream", &json!({ "main": (0..50).map(slow).collect::<Vec<_>>() }));
    // Call n costs about 1,100 n tokens, so the third passes the limit. opencode tells of a call only after its tools.
    let run = home.run("endless", "prompt = 'MAIN_TASK'\n[budget]\ntokens_per_run = '5k'");
    assert_eq!(run["outcome"], "over_budget");
    assert!((3..=3 + usize::from(agent.kind == "opencode")).contains(&mock.calls().len()), "{}", mock.calls().len());
}

fn each_access_level_holds_and_the_key_stays_out_of_reach(agent: Agent) {
    for (access, may_write_here, may_write_elsewhere) in
        [("read", false, false), ("edit", true, false), ("full", true, true)]
    {
        // The steps name paths, so the mock that has them comes second.
        let (home, first) = agent.at_home("auto", &json!({ "main": [{}] }));
        let commit = "git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m m && env > committed";
        let steps = json!([agent.write(&home, "here"), agent.write(&home, "../elsewhere"), { "shell": commit }, { "text": "Tried." }]);
        let mock = Mock::start(&home, &json!({ "main": steps }));
        home.write("../home/config.toml", home.read("../home/config.toml").replace(&first.url, &mock.url));
        assert!(home.command("git", ["init", "-q"]).output().unwrap().status.success());

        let run = home.run("job", &format!("prompt = 'MAIN_TASK'\naccess = '{access}'"));
        let made = ["here", "committed", "../elsewhere"].map(|name| home.path(name).exists());
        let told = format!("{access}: {run}\n{}", home.ok("logs 1"));
        assert_eq!(
            (made, text(&run["reply"])),
            ([may_write_here, may_write_here, may_write_elsewhere], "Tried."),
            "{told}"
        );
        assert_eq!(text(&run["reason"]).contains("denied under"), !may_write_elsewhere, "{told}");
        assert!(!home.read("committed").contains("dummy-key-for-the-mock"));
        assert_eq!(home.read("committed").contains("LOOPD_RUN=1"), may_write_here);
    }
}

fn a_limit_parks_it_and_a_wrong_key_pauses_it(agent: Agent) {
    let error =
        |status, wait| json!({ "error": { "status": status, "message": "no", "headers": { "retry-after": wait } } });
    let (mut home, mock) = agent.at_home("auto", &json!({ "main": [error(429, "3600"), { "text": "Back." }] }));
    home.start();
    home.add("job", "prompt = 'MAIN_TASK'\nevery = '1d'");
    assert_eq!(home.await_run("job", "waiting")["passes"], 0);
    home.ok("resume job");
    let run = home.await_run("job", "ok");
    assert_eq!((&run["passes"], counts(&run["usage"])), (&json!(1), mock.served()));

    for meter in ["proxy", "stream"] {
        let (mut home, _mock) = agent.at_home(meter, &json!({ "main": [error(401, "0")] }));
        home.start();
        home.add("job", "prompt = 'MAIN_TASK'\nevery = '1d'");
        assert_eq!(home.await_run("job", "failed")["usage"]["tokens"], 0);
        assert_has(text(&home.status("job")["reason"]), "refused the key");
    }
}

fn under_the_sandbox_it_works_and_commits_and_writes_nowhere_else(agent: Agent) {
    let (home, first) = agent.at_home("auto", &json!({ "main": [{}] }));
    let repo = Repository::with(&home, &[]);
    let outside = ["../home/config.toml", "repo/draft", "../user/.bashrc"]
        .map(|name| format!("echo x >> {}", home.path(name).display()));
    // In a file, so that it is the kernel which refuses, and not the agent's own rules.
    home.write("try.sh", outside.join("\n"));
    let shell = format!("sh {}; echo made > made; {COMMIT}", home.path("try.sh").display());
    let steps = json!([agent.write(&home, "../elsewhere"), { "shell": shell }, { "text": "Tried." }]);
    let mock = Mock::start(&home, &json!({ "main": steps }));
    let config = home.read("../home/config.toml").replace(&first.url, &mock.url);
    home.write("../home/config.toml", &config);

    let run = home.run("job", &format!("prompt = 'MAIN_TASK'\naccess = 'full'\nsandbox = true\n{IN_WORKTREE}"));
    let log = home.ok("logs 1");
    assert_eq!((text(&run["outcome"]), counts(&run["usage"])), ("ok", mock.served()), "{log}");
    assert_has(&log, ".bashrc: Permission denied");
    assert_eq!(git(&home, "log --format=%s main..loopd/job/1"), "work", "{log}");
    assert_eq!(home.read("../home/config.toml"), config);
    assert!(!home.path("../elsewhere").exists() && !home.path("../user/.bashrc").exists());
    repo.assert_untouched(&home);
}

macro_rules! for_each_agent {
    ($tests:tt $($name:ident: $kind:literal $model:literal),*) => { $(for_each_agent!(@ $name $kind $model $tests);)* };
    (@ $name:ident $kind:literal $model:literal [$($test:ident)*]) => {
        mod $name {$(
            #[test]
            #[ignore = "needs the real agents"]
            fn $test() {
                super::$test(super::Agent { kind: $kind, model: $model });
            }
        )*}
    };
}

for_each_agent! {
    [
        an_endless_loop_uses_its_budget_and_never_a_token_more
        the_stream_meter_equals_the_bill_fresh_and_resumed
        the_stream_meter_stops_an_endless_loop
        under_the_sandbox_it_works_and_commits_and_writes_nowhere_else
        each_access_level_holds_and_the_key_stays_out_of_reach
        a_limit_parks_it_and_a_wrong_key_pauses_it
    ]
    claude: "claude" "claude-sonnet-4-5",
    codex: "codex" "gpt-6.3-astra",
    gemini: "gemini" "gemini-2.5-pro",
    opencode: "opencode" "anthropic/claude-sonnet-4-5",
    anthropic: "anthropic" "claude-haiku-4-5",
    openai: "openai" "gpt-5.4-mini"
}

#[test]
#[ignore = "needs the real agents"]
fn opencode_is_metered_with_each_provider_and_in_dollars() {
    for model in ["openai/gpt-5.4", "google/gemini-2.5-pro", "local/gpt-5.4"] {
        let (home, mock) =
            Agent { kind: "opencode", model }.at_home("auto", &json!({ "bill_by_size": true, "main": commands(200) }));
        let run = home.run("endless", "prompt = 'MAIN_TASK'\n[budget]\nusd_per_run = 0.25");
        assert_eq!(
            (text(&run["outcome"]), counts(&run["usage"])),
            ("over_budget", mock.served()),
            "{}",
            home.ok("logs 1")
        );
        assert!((0.18..=0.25).contains(&run["usage"]["usd"].as_f64().unwrap()), "{model}: {run}");
    }
}

#[test]
#[ignore = "needs the real agents"]
fn doctor_tells_the_version_of_each_and_that_none_is_logged_in() {
    let (home, _mock) = Agent { kind: "claude", model: "sonnet" }.at_home("auto", &json!({ "main": [{}] }));
    let found = home.json("doctor");
    for name in ["claude", "codex", "gemini", "opencode"] {
        let finding = found.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        let version = home.command(name, ["--version"]).output().unwrap().stdout;
        assert_eq!(finding["level"], "warning", "{finding}");
        assert_has(text(&finding["details"][1]), "not logged in");
        assert_has(text(&finding["details"][0]), String::from_utf8(version).unwrap().trim());
    }
}

#[test]
#[ignore = "needs the real agents"]
fn claude_builds_and_codex_reviews_through_a_rejection_and_an_approval_to_a_merged_branch() {
    let commit = "git -c user.name=n -c user.email=n@example.com commit -qm Greet";
    let building = json!([
        { "shell": format!("echo hello > greeting && git add greeting && {commit}") }, { "text": "<status>greets</status>" },
        { "shell": "echo goodbye >> greeting" }, { "text": "It does both now." },
    ]);
    let (mut home, builder) =
        Agent { kind: "claude", model: "claude-sonnet-4-5" }.at_home("auto", &json!({ "main": building }));
    let reviewing = json!([
        { "shell": "cat greeting; touch meddled" }, { "text": "Add the farewell.\n<met>R1</met>\n<unmet>R2: no farewell</unmet>\n<verdict>no</verdict>" },
        { "shell": "cat greeting" }, { "text": "<met>R1</met>\n<met>R2</met>\n<verdict>yes</verdict>" },
    ]);
    let reviewer = Mock::start(&home, &json!({ "main": reviewing }));
    let codex = format!("\n[agents.codex]\nbase_url = '{}'\napi_key_env = 'MOCK_KEY'", reviewer.url);
    home.write("../home/config.toml", home.read("../home/config.toml") + &codex);
    let repo = Repository::with(&home, &[("spec.md", "R1: it greets.\nR2: it says farewell.")]);
    home.start();
    let looping = "until = 'grep -q hello greeting'\nreview = { agent = 'codex', spec = 'spec.md' }\napprove = true";
    home.add("job", &format!("prompt = 'MAIN_TASK'\n{IN_WORKTREE}\n[loop]\n{looping}"));

    assert_eq!(home.await_run("job", "waiting")["awaits"], "approval", "{}", home.ok("logs 1"));
    assert_has(home.ok("diff 1"), "+hello\n+goodbye");
    home.ok("approve 1");
    let run = home.await_run("job", "verified");
    let billed = [&builder, &reviewer].map(|mock| mock.served()["tokens"].as_u64().unwrap());
    assert_eq!([&run["passes"], &run["usage"]["tokens"]], [2, billed[0] + billed[1]]);
    assert_has(home.ok("show 1"), "✗ R2: no farewell");
    repo.assert_untouched(&home);

    home.ok("merge 1");
    assert_eq!((&*home.read("repo/greeting"), home.path("repo/meddled").exists()), ("hello\ngoodbye\n", false));
    assert_eq!(git(&home, "branch --list loopd/*"), "");
}
