use serde_json::json;

use crate::harness::{Home, Said, assert_has};

#[test]
fn a_wrong_routine_gets_its_file_line_cause_and_fix_and_changes_nothing() {
    let home = Home::started();
    home.add("job", "shell = 'echo good'");
    home.write("other.toml", "shell = 'true'");
    home.write("big.md", "x".repeat((1 << 20) + 1));
    home.write("bad.env", "just words");
    for (lines, cause) in [
        ("shell = 'x'\nevry = '1h'", "unknown key `evry`"),
        ("shell = 'x'\ntimezone = 'Mars/Base'", "not a time zone"),
        ("shell = 'x'\ncron = '0 0 31 4 *'", "never fires"),
        ("shell = 'x'\nprompt = 'p'", "two kinds of work"),
        ("shell = 'x'\ndir = 'nowhere'", "there is no folder"),
        ("shell = 'x'\nat = '2020-01-01 09:00'", "has passed"),
        ("shell = 'x'\nenv_file = 'bad.env'", "bad.env:1: this line sets no variable"),
        ("cron = '0 3 * * *'\nactive_hours = '8:00-9:00'\nshell = 'x'", "never fires within"),
        ("\nprompt = 'p'", "`claude` is not on PATH"),
        ("prompt = 'p'\nagent = 'nobody'", "no agent named `nobody`"),
        ("prompt = 'p'\nagent = { kind = 'command', command = ['./absent'] }", "missing or not executable"),
        ("\nprompt_file = 'absent.md'", "does not exist"),
        ("\nchecklist = 'big.md'", "limit of 1 MiB"),
    ] {
        home.write("job.toml", lines);
        for args in ["check job.toml", "add other.toml job.toml"] {
            let said = home.ctl(args);
            assert_eq!(said.code, 2, "{args}: {lines}");
            [cause, "job.toml:2:", "fix: "].iter().for_each(|part| assert_has(&said.err, part));
        }
    }
    assert_eq!(home.json("status")["routines"].as_array().unwrap().len(), 1);
    assert_eq!([&home.status("job")["revision"], &home.json("start job --wait")["reply"]], [&json!(1), &json!("good")]);
}

#[test]
fn a_routine_file_may_be_one_mebibyte_and_no_more() {
    let home = Home::started();
    let padded = |size: usize| format!("shell = 'true'\n#{}", "x".repeat(size - 16));
    home.add("job", &padded(1 << 20));
    home.write("job.toml", padded((1 << 20) + 1));
    for args in ["add job.toml", "check job.toml", "run job.toml"] {
        assert_has(home.ctl(args).err, "limit of 1 MiB");
    }
    assert_has(home.ctl("run ../work").err, "not a regular file");
}

#[test]
fn a_wrong_config_stops_the_daemon_before_it_touches_anything() {
    let home = Home::new();
    home.write("../home/config.toml", "\n[budget]\ntokens_per_day = 'plenty'");
    let said = Said::from(home.command("loopd", [""; 0]).output().unwrap());
    assert_eq!(said.code, 2);
    ["config.toml:3:", "not a number of tokens", "fix: "].iter().for_each(|part| assert_has(&said.err, part));
    assert!(!home.path("../home/loopd.db").exists());
}

#[test]
fn a_folder_or_an_agent_that_goes_missing_later_fails_the_run() {
    let home = Home::started();
    home.write("sub/keep", "");
    home.link("helper", &home.path("../bin/cat"));
    home.add("homeless", "dir = 'sub'\nshell = 'true'");
    home.add("alone", "prompt = 'p'\nagent = { kind = 'command', command = 'helper' }");
    std::fs::remove_dir_all(home.path("sub")).unwrap();
    std::fs::remove_file(home.path("../bin/helper")).unwrap();
    assert_has(home.ctl("start homeless --wait").out, "failed: there is no folder");
    assert_has(home.ctl("start alone --wait").out, "failed: the agent `helper` could not be started");
}
