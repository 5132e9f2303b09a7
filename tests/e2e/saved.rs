//! Files, dates and replies as people and agents really leave them; folders of routines; and `always`.

use serde_json::{Value, json};

use crate::harness::{Home, agent, assert_has, text, until};

const PRD: &str = "```json\n// the plan\n{\"stories\": [\n  {\"id\": \"A\", \"title\": \"Sign in\", \"passes\": true},\n  \
                   {\"id\": \"B\", \"title\": \"Sign out\", \"passes\" : false,}, /* last */\n]}\n```\n";

#[test]
fn a_loose_prd_drives_a_loop_and_a_fan_out_and_is_never_rewritten() {
    let home = Home::new();
    home.write("prd.json", PRD);
    let run = home.run("fan", "shell = 'echo \"$LOOPD_ITEM\" >> items'\neach.tasks = 'prd.json'");
    assert_eq!((&*home.read("items"), &*home.read("prd.json")), ("B Sign out\n", PRD), "{run}");

    // As the spec it is protected, but for its marks.
    let script = "if [ $LOOPD_ROLE = work ]; then cat > told; sed -i s/false/true/ prd.json; fi; echo yes";
    let looping = "[loop]\nuntil = { tasks = 'prd.json' }\nreview = { spec = 'prd.json' }\nmax_passes = 1";
    let run = home.run("job", &agent(script, looping));
    assert_eq!(run["outcome"], "reviewed", "{run}");
    assert_has(home.read("told"), "1/2 tasks in prd.json are done");
    assert_eq!(home.read("prd.json"), PRD.replace("false", "true"));

    home.write("prd.json", r#"{"stories": [{"passes": true}], "bugs": [{"passes": false}]}"#);
    assert_has(home.ok("check job.toml"), "each of `bugs`, `stories` could be the task list");
    assert_eq!(home.json("run job.toml")["outcome"], "failed");
}

#[test]
fn at_takes_a_months_name_and_an_ambiguous_date_is_refused_at_its_line() {
    let home = Home::new();
    let write = |at: &str| home.write("job.toml", format!("shell = 'true'\ntimezone = 'Europe/Rome'\nat = '{at}'"));
    for at in ["January 5th, 2027 2:30 PM", "Tue 5 Jan 14:30", "5 Jan 8:30am New_York"] {
        write(&at.replace("New_York", "America/New_York"));
        assert_eq!(home.json("next job.toml --from 2026-06-01"), json!(["2027-01-05T13:30:00Z"]), "{at}");
    }
    write("01/02/2027");
    let said = home.ctl("check job.toml");
    assert_eq!(said.code, 2);
    ["job.toml:3", "1 February or 2 January"].iter().for_each(|part| assert_has(&said.err, part));

    // In any year, one weekday fits.
    let fits = |day: &&str| {
        write(&format!("{day} Feb 29 23:59"));
        home.ctl("check job.toml").code == 0
    };
    assert_eq!(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].into_iter().filter(fits).count(), 1);
}

#[test]
fn a_promise_in_prose_ends_a_loop_and_an_acknowledgement_in_lower_case_is_quiet() {
    let home = Home::new();
    let script = "[ $LOOPD_PASS = 1 ] && echo 'I will print <promise>SHIPPED</promise> when it is green.' \
                  || echo 'The suite is green. <promise>SHIPPED</promise>'";
    let run = home.run("job", &agent(script, "until = { promise = 'SHIPPED' }"));
    assert_eq!((text(&run["outcome"]), &run["passes"]), ("claimed", &json!(2)));
    assert_eq!(home.run("beat", &agent("echo heartbeat_ok", ""))["outcome"], "quiet");
    assert_eq!(home.run("beat", &agent("echo heartbeat_ok is false on db1", ""))["outcome"], "ok");
}

#[test]
fn a_cron_step_that_is_no_interval_is_added_with_a_warning() {
    let home = Home::started();
    for said in [home.add("job", "shell = 'true'\ncron = '*/75 * * * *'"), home.ok("check job.toml")] {
        ["once each hour", "every = \"75m\""].iter().for_each(|part| assert_has(&said, part));
    }
    assert_eq!(home.status("job")["state"], "active");
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| text(&it["name"])).collect()
}

#[test]
fn a_folder_stands_for_the_routines_that_the_daemon_would_find_in_it() {
    let home = Home::started();
    ["README.md", ".hidden.toml", "a.toml~", "sub/c.toml"]
        .iter()
        .for_each(|name| home.write(&format!("r/{name}"), "- x"));
    let said = home.ctl("check r");
    assert_eq!(said.code, 2);
    assert_has(said.err, "the folder r has no routine");
    ["x.toml", "HEARTBEAT.md"].iter().for_each(|file| home.write(&format!("both/{file}"), "shell = 'true'"));
    assert_has(home.ctl("check both").err, "HEARTBEAT.md is left out");

    home.write("r/b.TOML", "shell = 'true'");
    assert_eq!(names(&home.json("check r")), ["b"]);
    for flag in ["--name x", "--into 1"] {
        assert_has(home.ctl(&format!("add r {flag}")).err, "fits one file only, and r is a folder");
    }
    home.write("r/a.toml", "shell = 'true'");
    for (file, content, cause) in [
        ("r/bad.toml", "shell = 'true'\nevery = 'often'", "bad.toml:2"),
        ("r/Cargo.toml", "[package]", "Cargo.toml is not a routine"),
        ("r/twin.toml", "shell = 'true'\nname = 'a'", "twin.toml are both named a"),
    ] {
        home.write(file, content);
        for said in ["add r", "check r"].map(|command| home.ctl(command)) {
            assert_eq!(said.code, 2);
            assert_has(said.err, cause);
        }
        std::fs::remove_file(home.path(file)).unwrap();
    }
    ["x", "y"].iter().for_each(|it| home.write(&format!("lost/{it}.toml"), format!("shell = 'true'\ndir = 'no-{it}'")));
    ["no-x", "no-y"].iter().for_each(|dir| assert_has(home.ctl("add lost").err, dir));
    assert_eq!(home.json("status")["routines"], json!([]));
    home.ok("add r/ r/a.toml");
    assert_eq!(names(&home.json("status")["routines"]), ["a", "b"]);
}

#[test]
fn with_always_each_reply_is_sent_and_no_acknowledgement_is_offered() {
    let mut home = Home::new();
    home.write("../home/config.toml", "[channels.file]\nkind = 'command'\ncommand = ['sh', '-c', 'cat >> sent']");
    home.write("list.md", "- look at the weather");
    home.start();
    let talks = |keys| agent("cat > told.$LOOPD_ROUTINE; echo HEARTBEAT_OK", keys);
    let routines = [
        ("prompt", talks("")),
        ("list", talks("checklist = 'list.md'\ncron = '0 0 29 2 *'")),
        ("script", "shell = 'echo HEARTBEAT_OK'".to_owned()),
    ];
    for (name, routine) in &routines {
        assert_has(home.add(name, &format!("{routine}\n[notify]\nalways = true")), "file, of every reply");
        (0..2).for_each(|_| assert_eq!(home.json(&format!("start {name} --wait"))["outcome"], "ok"));
    }
    until("the outbox to empty", || home.json("status")["outbox"] == json!([]));
    let sent: Vec<Value> = home.read("../home/sent").lines().map(|line| line.parse().unwrap()).collect();
    let told = |it: &Value| format!("{}: {}", text(&it["title"]), text(&it["text"]));
    let wanted = ["prompt", "prompt", "list", "list", "script", "script"].map(|name| format!("{name}: HEARTBEAT_OK"));
    assert_eq!(sent.iter().map(told).collect::<Vec<_>>(), wanted);
    for prompt in ["told.prompt", "told.list"].map(|file| home.read(file)) {
        assert!(prompt.contains("is sent to your owner") && !prompt.contains("HEARTBEAT_OK"), "{prompt}");
    }
    assert_has(home.add("odd", "shell = 'true'\nnotify = { always = true, on = 'failed' }"), "`on` leaves out");
}
