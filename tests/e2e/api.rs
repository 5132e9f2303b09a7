//! The TCP port: who gets in, the API against its OpenAPI file, the stream and the metrics.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, text};
use crate::http::{self, Port};
use crate::repository::{IN_WORKTREE, Repository};
use crate::shipped::assert_fits;

fn operations(openapi: &Value) -> Vec<(String, String)> {
    let paths = openapi["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, it)| it.as_object().unwrap().keys().map(|verb| (verb.to_uppercase(), path.clone())))
        .collect()
}

#[test]
fn nothing_but_a_probe_is_open_without_a_token_or_to_another_site() {
    let home = Home::started();
    home.add("job", "shell = 'true'");
    let port = Port::of(&home);
    let pages = "/ /inbox /spend /runs/1 /runs/1/transcript /runs/1/diff /runs/1/passes/1/prompt /routines/job \
        /routines/job/edit /app.js /app.css /none";
    let posts = ["/preview", "/routines/job/check", "/told/start"].map(|path| ("POST", path));
    let pages =
        pages.split(' ').map(|path| ("GET", path)).chain(posts).map(|(verb, path)| (verb.to_owned(), path.to_owned()));
    for (method, path) in operations(&home.json("schema openapi")).into_iter().chain(pages) {
        let line = format!("{method} {}", path.replace("{id}", "1").replace("{name}", "job"));
        let status = |headers: &[&str]| port.send(&line, headers, "").status;
        assert_eq!(
            [status(&[]), status(&["Authorization: Bearer "]), status(&[&format!("{}0", port.bearer)])],
            [401; 3],
            "{line}"
        );
        for foreign in ["Origin: http://evil.example", "Origin: http://127.0.0.1:1", "Host: evil.example"] {
            assert_eq!(status(&[&port.bearer, foreign]), 403, "{line} with {foreign}");
        }
    }
    assert_eq!((home.runs("job").len(), text(&home.status("job")["state"])), (0, "active"));
    assert_eq!(port.send("GET /healthz", &["Host: pod"], "").text, "ok\n");
    assert_eq!(port.send("POST /v1/tokens", &[&port.bearer], "").status, 404);
    let page = port.ok("GET /", "");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));

    home.write("../home/config.toml", "hosts = 'https://Box.example:8443/'");
    home.ok("reload");
    assert_eq!(
        port.send("POST /v1/reload", &[&port.bearer, "Host: box.example", "Origin: https://box.example"], "").status,
        200
    );
}

#[test]
fn a_link_signs_in_and_no_token_is_stored_or_survives_its_revocation() {
    let mut home = Home::new();
    home.write("../home/config.toml", "listen = '127.0.0.1:0'");
    home.write("browse", "echo $1 > opened");
    home.start();
    let printed = home.command("loopctl", ["ui"]).env("BROWSER", "sh browse").output().unwrap().stdout;
    let (printed, opened) = (String::from_utf8(printed).unwrap(), home.await_file("opened"));
    assert_has(&printed, text(&home.json("status")["daemon"]["listen"]));
    let follow = |link: &str| http::send("GET", link.trim(), &[], "");
    assert_eq!([&opened, &opened, &printed, &printed].map(|link| follow(link).status), [303, 401, 303, 303]);
    let [kept, left] = [(); 2].map(|()| {
        let answer = follow(&printed);
        assert_has(answer.header("set-cookie"), "HttpOnly; SameSite=Lax");
        format!("Cookie: other=1; {}", answer.header("set-cookie").split(';').next().unwrap())
    });

    let bearer = Port::of(&home).bearer;
    home.end(Signal::TERM);
    let stored = home.read("../home/loopd.db") + &home.read("../daemon.log");
    [printed.trim(), &kept, &bearer].iter().for_each(|it| assert!(!stored.contains(&it[it.len() - 64..])));
    home.start();
    let port = Port::of(&home);
    assert_eq!(port.send("POST /logout", &[&left], "").status, 303);
    let statuses = || [&kept, &bearer, &left].map(|header| port.send("GET /v1/status", &[header], "").status);
    assert_eq!(statuses(), [200, 200, 401]);
    home.ok("token --revoke");
    assert_eq!(statuses(), [401; 3]);

    let inside = home.run("job", "shell = 'loopctl token || loopctl ui'");
    assert_has(text(&inside["reason"]), "run this from your own shell");
}

#[test]
fn every_route_answers_as_the_openapi_file_says() {
    let home = Home::started();
    Repository::with(&home, &[]);
    let _github = crate::proposals::connect(&home);
    home.write("../home/config.toml", "env_file = 'secrets.env'");
    home.ok("reload");
    let (port, openapi) = (Port::of(&home), home.json("schema openapi"));
    let mut untried: BTreeSet<_> = operations(&openapi).into_iter().collect();
    let id = std::cell::Cell::new(1);
    let mut call = |method: &str, route: &str, body: Value| {
        let path = route.replace("{id}", &id.get().to_string()).replace("{name}", "job");
        let answer = port.ok(&format!("{method} {path}"), &body.to_string()).json();
        let operation = &openapi["paths"][route][method.to_lowercase()];
        for (value, described) in [(&body, &operation["requestBody"]), (&answer, &operation["responses"]["200"])] {
            if let Some(schema) = described.pointer("/content/application~1json/schema") {
                assert_fits(value, &json!({ "allOf": [schema], "components": openapi["components"] }));
            }
        }
        untried.remove(&(method.to_owned(), route.to_owned()));
        answer
    };
    let script = "spend 9; echo $LOOPD_PASS > n; [ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>' || echo done";
    let keys = format!(
        "name = 'job'\n{IN_WORKTREE}\n[loop]\napprove = true\nmax_passes = 1\nmetric = {{ shell = 'cat n || echo 0', goal = 'max' }}"
    );
    let file = json!({ "file": home.path("job.toml"), "format": "toml", "text": agent(script, &keys) });
    call("POST", "/v1/routines", json!({ "routines": [file] }));
    let awaits = |what: &str| crate::harness::until(what, || home.json("show 1")["awaits"] == what);
    for (what, verb, body) in [
        ("reply", "reply", json!({ "text": "a" })),
        ("approval", "reject", json!({ "text": "b" })),
        ("approval", "approve", json!({})),
    ] {
        awaits(what);
        call("GET", "/v1/status", json!({}));
        call("POST", &format!("/v1/runs/{{id}}/{verb}"), body);
    }
    home.await_run("job", "verified");
    call("POST", "/v1/runs/{id}/continue", json!({ "passes": 1, "budget": 500 }));
    awaits("approval");
    call("POST", "/v1/routines/{name}/restart", json!({}));
    call("POST", "/v1/runs/{id}/stop", json!({}));
    assert_has(text(&call("GET", "/v1/runs/{id}/diff", json!({}))["diff"]), "+4");
    assert_eq!(call("POST", "/v1/runs/{id}/pr", json!({}))["created"], true);
    call("POST", "/v1/runs/{id}/dismiss", json!({}));
    assert_eq!(port.send("POST /v1/runs/1/merge", &[&port.bearer], r#"{"into":"other"}"#).status, 409);
    assert_eq!(call("POST", "/v1/runs/{id}/merge", json!({ "into": "main" }))["into"], "main");
    assert_has(text(&call("GET", "/v1/runs/{id}/transcript", json!({}))["text"]), "Which?");

    home.link("claude", &home.path("../bin/cat"));
    let line = json!({ "line": "/loop every 1h look until: `true` --budget 5k", "dir": home.path("") });
    assert_eq!(call("POST", "/v1/lines/preview", line.clone())["every_seconds"], 3600);
    assert_eq!(call("POST", "/v1/lines", line)["routines"][0]["name"], "look");
    home.write("in/a", "");
    home.add("files", "shell = 'false'\non = [{ file = 'in/*', settle = '0s', retries = 0 }]");
    crate::events::await_event(&home, "files", "in/a", "failed");
    for route in [
        "usage",
        "quota",
        "setup",
        "openapi.json",
        "runs",
        "runs/{id}",
        "events",
        "inbox",
        "routines/{name}/next",
        "routines/{name}/latest",
    ] {
        call("GET", &format!("/v1/{route}"), json!({}));
    }
    for route in ["events/{id}/retry", "inbox/read", "stop", "pause", "release", "resume", "reload"] {
        call("POST", &format!("/v1/{route}"), json!({}));
    }
    home.write("../home/config.toml", "channels.own = { kind = 'command', command = 'cat' }");
    home.ok("reload");
    call("POST", "/v1/channels/test", json!({}));
    ["start", "pause", "resume", "stop", "retry"]
        .iter()
        .for_each(|verb| drop(call("POST", &format!("/v1/routines/{{name}}/{verb}"), json!({}))));
    assert_eq!(port.send("POST /v1/release", &[&port.bearer], "").status, 409);
    home.write("job.toml", "shell = 'true'");
    let version = call("GET", "/v1/routines/{name}/text", json!({}))["version"].take();
    call("POST", "/v1/routines/{name}/text", json!({ "text": "shell = ':'", "version": version }));
    call("DELETE", "/v1/routines/{name}", json!({}));

    let steered =
        agent("echo $LOOPD_PASS > m; echo '<ask>Next?</ask>'", &format!("{IN_WORKTREE}\nloop.max_passes = 3"));
    home.add("steered", &steered);
    id.set(home.await_wait("steered", "reply")["id"].as_u64().unwrap());
    assert_has(text(&call("GET", "/v1/runs/{id}/prompt", json!({}))["prompt"]), "<ask>");
    assert_has(call("GET", "/v1/digest", json!({})).to_string(), "Next?");
    call("POST", "/v1/runs/{id}/tell", json!({ "text": "c" }));
    for verb in ["pause", "undo", "attach", "resume"] {
        call("POST", &format!("/v1/runs/{{id}}/{verb}"), json!({}));
    }
    let others: Vec<_> = untried.iter().map(|(_, route)| route).collect();
    assert_eq!(others, ["/v1/tokens", "/metrics", "/v1/stream", "/v1/tokens", "/v1/ui"]);
}

#[test]
fn the_stream_tells_each_change_and_a_client_that_returns_misses_no_runs_end() {
    let home = Home::started();
    let port = Port::of(&home);
    let open = |more: &[&str]| {
        http::open("GET", &format!("{}/v1/stream", port.base), &[&[&*port.bearer], more].concat(), "").unwrap()
    };
    let mut stream = open(&[]);
    http::read_until(&mut stream, r#""brake":false,"unread":0"#);
    home.add("job", &agent("hold go; echo done", "every = '1h'"));
    let seen = http::read_until(&mut stream, r#""state":"running""#);
    assert_has(&seen, "event: routine\ndata: {\"type\":\"routine\",\"name\":\"job\",\"state\":\"active\"");
    let bookmark = seen.lines().rev().find_map(|line| line.strip_prefix("id: ")).unwrap();
    drop(stream);

    home.write("go", "");
    home.await_run("job", "ok");
    home.ok("start job --wait");
    let mut stream = open(&[&format!("Last-Event-ID: {bookmark}")]);
    assert_eq!(http::read_until(&mut stream, r#""id":2"#).matches(r#""outcome":"ok""#).count(), 2);
    home.run("own", "shell = 'false'");
    http::read_until(&mut stream, r#""outcome":"failed""#);
}

#[test]
fn metrics_follow_the_ledger_and_a_models_name_stays_inside_its_label() {
    let home = Home::started();
    let script = r#"echo '{"type":"usage","model":"a\"} 1","input_tokens":7,"output_tokens":2}'; echo done"#;
    home.add("job", &agent(script, "budget.tokens_per_day = 100"));
    (0..2).for_each(|_| drop(home.ok("start job --wait")));
    let metrics = Port::of(&home).ok("GET /metrics", "").text;
    for line in [
        r#"loopd_runs_total{routine="job",outcome="ok"} 2.0"#,
        r#"loopd_tokens_total{routine="job",class="input"} 14.0"#,
        r#"loopd_budget_spent{routine="job",window="day",unit="tokens"} 18.0"#,
        r#"loopd_model_budget_tokens_total{model="a\"} 1"} 18.0"#,
        "# EOF",
    ] {
        assert_has(&metrics, &format!("\n{line}\n"));
    }
}
