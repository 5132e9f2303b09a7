use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, Said, agent, assert_has, text, until};

#[test]
fn with_the_daemon_down_reads_work_and_say_so_and_changes_exit_3() {
    let mut home = Home::new();
    assert_eq!(home.json("status")["routines"], json!([]));
    assert!(!home.path("../home/loopd.db").exists());
    home.start();
    home.add("job", "every = '1h'\nshell = 'echo hello'");
    home.await_run("job", "ok");
    home.end(Signal::TERM);

    for args in ["status", "status job", "runs", "show 1", "logs job", "usage", "next job"] {
        let said = home.ctl(args);
        assert_eq!(said.code, 0, "{args}");
        assert_has(said.err, "loopd is not running");
    }
    let status = home.json("status");
    assert_eq!(
        [&status["daemon"]["running"], &status["routines"][0]["last_run"]["reply"]],
        [&json!(false), &json!("hello")]
    );
    for args in ["add job.toml", "start job", "stop job", "pause job", "resume --all", "resume job", "rm job", "reload"]
    {
        assert_eq!(home.ctl(args).code, 3, "{args}");
    }
}

#[test]
fn a_wrong_name_or_usage_exits_2() {
    let home = Home::started();
    home.add("nightly", "shell = 'true'");
    for verb in ["status", "start", "stop", "pause", "resume", "rm", "runs", "logs", "next"] {
        let said = home.ctl(&format!("{verb} nigthly"));
        assert_eq!(said.code, 2, "{verb}");
        assert_has(said.err, "did you mean `nightly`?");
    }
    for args in [
        "show 9",
        "stop 9",
        "pause",
        "stop nightly --all",
        "status nigthly --watch",
        "merge 9",
        "usage --by week",
        "check nowhere.toml",
    ] {
        assert_eq!(home.ctl(args).code, 2, "{args}");
    }
}

#[test]
fn json_has_the_documented_fields() {
    let home = Home::started();
    home.add("job", &agent("spend 1; echo hi", "every = '90m'\nuntil = { not = 'true' }"));
    let run = home.await_run("job", "ok");
    let has = |value: &serde_json::Value, fields: &str| {
        fields.split(' ').for_each(|it| assert!(value.get(it).is_some(), "{it}: {value}"))
    };
    let run_fields = "id routine state outcome skip count reason due_at started_at ended_at passes reply usage";
    for run in [&run, &home.json("show 1"), &home.status("job")["last_run"]] {
        has(run, run_fields);
        has(&run["usage"], "input output cache_read cache_write tokens usd estimated");
        assert!(text(&run["due_at"]).ends_with('Z') && run["passes"] == 1);
    }
    let check = home.json("check job.toml");
    let expected = json!({
        "name": "job", "every_seconds": 5400, "cron": null, "prompt": "Do the work.", "until": { "not": { "shell": "true" } },
        "max_passes": null, "tasks": [], "empty": null, "warnings": [],
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(check.get(field), Some(value), "{field}"));
}

#[test]
fn next_lists_times_strictly_after_an_instant() {
    let home = Home::new();
    home.write("job.toml", "prompt = 'p'\ncron = '30 2 * * *'\ntimezone = 'America/New_York'");
    assert_eq!(
        home.ok("next job.toml --from 2027-03-13T07:30:00Z -n 2"),
        "2027-03-14T07:00:00Z\n2027-03-15T06:30:00Z\n"
    );
    home.write("job.toml", "prompt = 'p'\nevery = '5h'\ntimezone = 'UTC'\nactive_hours = '08:00-22:00'");
    let times = json!(["2027-01-04T19:00:00Z", "2027-01-05T08:00:00Z", "2027-01-05T10:00:00Z"]);
    assert_eq!(home.json("next job.toml --from 2027-01-04T14:00:00Z -n 3"), times);
}

#[test]
fn status_is_aligned_and_coloured_only_for_a_terminal() {
    let home = Home::started();
    home.add("日本語", &agent("spend 850; echo hi", "every = '1h'\n[budget]\ntokens_per_month = '1k'"));
    home.add("a-longer-name", "every = '2h'\nshell = 'exit 1'");
    home.await_run("日本語", "ok");
    home.await_run("a-longer-name", "failed");
    let status = home.ok("status");
    let column = |line: &str, word| line.find(word).map(|at| unicode_width::UnicodeWidthStr::width(&line[..at]));
    let columns: Vec<_> =
        status.lines().filter_map(|line| column(line, "SCHEDULE").or(column(line, "every"))).collect();
    assert_eq!(columns, [columns[0]; 3], "{status}");
    for part in ["in 1h5", "■■■■· 850/1k this month", "the script exited with 1"] {
        assert_has(&status, part);
    }
    assert!(!status.contains('\x1b'));
    let coloured = Said::from(home.command("loopctl", ["status"]).env("CLICOLOR_FORCE", "1").output().unwrap());
    assert_has(coloured.out, "\x1b[31mfailed\x1b[0m");
}

#[test]
fn run_and_logs_show_output_as_it_comes() {
    let home = Home::started();
    home.add("job", &agent("echo early; hold go; rm go; echo late", ""));
    home.ok("start job");
    for args in [&["logs", "-f", "job"][..], &["run", "job.toml"]] {
        let mut follower = home.command("loopctl", args).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "early"));
        home.write("go", "");
        assert_eq!(lines.filter(|line| line == "late").count(), 1);
        assert!(follower.wait().unwrap().success());
    }
}

#[test]
fn pause_lets_a_run_finish_and_starts_no_more() {
    let home = Home::started();
    home.add("job", &agent("echo x >> ran; hold go; echo ok", "every = '1s'\noverlap = 'queue'"));
    home.await_run("job", "overlap");
    home.ok("pause job");
    home.write("go", "");
    home.await_run("job", "ok");
    assert_eq!((home.read("ran"), text(&home.runs("job")[1]["state"])), ("x\n".to_owned(), "waiting"));
    home.ok("resume job");
    until("more runs", || home.read("ran").len() > 4);
}

#[test]
fn the_brake_stops_passes_and_they_go_on_after_a_restart() {
    let mut home = Home::started();
    let script = "spend 10; test $LOOPD_PASS = 2 && { echo $$ > pid; sleep 600; }; touch pass$LOOPD_PASS; echo on";
    home.add("looped", &agent(script, "[loop]\nuntil = 'test -e pass3'\nmax_passes = 2"));
    home.add("script", "every = '1h'\nshell = 'sleep 600'");
    home.add("rested", "shell = 'true'");
    home.ok("pause rested");
    assert!(home.is_alive("pid"));
    until("its second call", || home.runs("looped")[0]["usage"]["tokens"] == 20);
    home.await_run("script", "running");

    home.ok("pause --all");
    assert!(!home.is_alive("pid"));
    assert_eq!(home.runs("script")[0]["outcome"], "cancelled");
    assert_eq!(home.ctl("start script").code, 1);
    home.end(Signal::KILL);
    home.start();
    assert_eq!(home.runs("looped")[0]["state"], "waiting");

    home.ok("resume --all");
    let run = home.await_run("looped", "verified");
    assert_eq!([&run["id"], &run["passes"], &run["usage"]["tokens"]], [1, 3, 30]);
    assert_eq!([home.status("script"), home.status("rested")].map(|it| it["state"].clone()), ["active", "paused"]);
}

#[test]
fn rm_cancels_the_run_and_keeps_the_history() {
    let home = Home::started();
    home.add("job", "every = '1h'\nshell = 'echo $$ > pid; sleep 600'");
    assert!(home.is_alive("pid"));
    home.ok("rm job");
    assert!(!home.is_alive("pid"));
    assert_eq!((home.ctl("status job").code, text(&home.runs("job")[0]["outcome"])), (2, "cancelled"));
}

#[test]
fn install_service_writes_a_unit_for_this_binary_and_keeps_an_edited_one() {
    let home = Home::new();
    let unit = "../user/.config/systemd/user/loopd.service";
    home.write(unit, "# mine");
    assert_has(home.ok("install-service"), "loginctl enable-linger");
    assert_has(home.read(unit), env!("CARGO_BIN_EXE_loopd"));
    assert_has(home.read(unit), &format!("LOOPD_HOME={}", home.path("../home").display()));
    assert_eq!(home.read(&format!("{unit}.old")), "# mine");
}

#[test]
fn a_routines_name_stands_for_its_latest_run() {
    let mut home = Home::started();
    home.add("other", "shell = 'echo other'");
    assert_has(home.ctl("show other").err, "`other` has not run yet");
    assert_has(home.ctl("show otehr").err, "did you mean `other`");
    home.ok("start other --wait");
    let script = "[ $LOOPD_PASS = 1 ] && echo '<ask>Which?</ask>' || echo Done.";
    home.add("job", &agent(script, "loop = { approve = true }"));
    home.await_run("job", "waiting");
    home.ok("reply job this one");
    until("the approval", || home.json("show job")["awaits"] == "approval");
    home.ok("approve job");
    home.await_run("job", "reviewed");
    home.ok("start other --wait");
    for verb in ["continue", "reject", "diff", "merge"] {
        assert_eq!(home.ctl(&format!("{verb} job")).err, home.ctl(&format!("{verb} 2")).err);
    }
    home.end(Signal::TERM);
    assert_eq!(["job", "other"].map(|name| home.json(&format!("show {name}"))["id"].clone()), [2, 3]);
}

#[test]
fn completion_offers_names_and_ids_where_they_fit() {
    let home = Home::started();
    home.add("job", "shell = 'true'");
    home.ok("start job --wait");
    let elsewhere = format!("--home {} show", home.path("nowhere").display());
    for (words, expected) in [
        ("show", "job\n1\n"),
        ("--json logs -f", "job\n1\n"),
        ("stop", "job\n1\n"),
        ("pause", "job\n1\n"),
        ("runs -n 5", "job\n"),
        ("runs -n", ""),
        ("reply 1", ""),
        ("add", ""),
        ("nonsense", ""),
        (&elsewhere, ""),
    ] {
        assert_eq!(home.ok(&format!("complete -- loopctl {words}")), expected, "{words}");
    }
}
