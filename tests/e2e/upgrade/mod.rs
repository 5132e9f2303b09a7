//! A database of each format from 7 on, with what its version said of it. Neither file ever changes.

mod history;
mod keep;
mod midway;
mod moments;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;

use crate::events::await_event;
use crate::github::{Github, TOKEN};
use crate::harness::{Home, assert_has, until};
use crate::provider::KEY;

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/databases");
/// Stands for the scratch folder in the paths of a kept database.
const ROOT: &str = "/srv/fixture/";
const CONFIG: &str = "keep_runs = 'forever'\ntimezone = 'UTC'\nenv_file = 'secrets.env'\nlisten = '127.0.0.1:0'
prices.m = { input = 3, output = 15 }\nchannels.down = { kind = 'command', command = ['sh', '-c', 'exit 1'] }
digest = { at = '07:30', to = ['down'] }";

fn strings(database: &Connection, sql: &str) -> Vec<String> {
    database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn tables(database: &Connection) -> Vec<String> {
    strings(database, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
}

fn counts(file: &Path) -> BTreeMap<String, u64> {
    let database = Connection::open(file).unwrap();
    let count = |table: &str| database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
    tables(&database).into_iter().map(|table| (table.clone(), count(&table).unwrap())).collect()
}

fn move_root(file: &Path, from: &str, to: &str) {
    let database = Connection::open(file).unwrap();
    for table in tables(&database) {
        for column in strings(&database, &format!("SELECT name FROM pragma_table_info('{table}') WHERE type = 'TEXT'"))
        {
            let sql = format!(
                "UPDATE {table} SET \"{column}\" = replace(\"{column}\", ?1, ?2) WHERE instr(\"{column}\", ?1)"
            );
            database.execute(&sql, [from, to]).unwrap();
        }
    }
    database.execute_batch("VACUUM").unwrap();
}

fn configure(home: &Home, github: &Github) {
    home.write("HEARTBEAT.md", "## Backups (daily)\nLook at them.");
    home.write("todo.md", "- [ ] one\n- [ ] two");
    home.write("inbox/a.md", "news");
    home.write("../home/config.toml", CONFIG);
    let keys = format!(
        "GITHUB_TOKEN={TOKEN}\nGITHUB_API_URL={}\nANTHROPIC_API_KEY={KEY}\nTELEGRAM=7:secret-token",
        github.url
    );
    home.write("../home/secrets.env", keys);
}

/// A later version may add fields, and no more.
#[track_caller]
fn assert_within(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), _) => {
            old.iter().for_each(|(key, it)| assert_within(it, &new[key], &format!("{place}.{key}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_within(old, new, place));
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[test]
fn each_kept_database_opens_whole_and_its_open_runs_go_on() {
    let files = fs::read_dir(KEPT).unwrap().map(|entry| entry.unwrap().path());
    let kept: Vec<_> = files.filter(|file| file.extension().is_some_and(|end| end == "db")).collect();
    assert!(!kept.is_empty());
    for original in kept {
        let (mut home, github) = (Home::new(), Github::start(PathBuf::new()));
        let (file, root) = (home.path("../home/loopd.db"), home.path("../").display().to_string());
        fs::write(&file, fs::read(&original).unwrap()).unwrap();
        move_root(&file, ROOT, &root);
        let age = moments::bring_forward(&file);
        let before = counts(&file);
        configure(&home, &github);
        home.start();

        let said = fs::read_to_string(original.with_extension("json")).unwrap().replace(ROOT, &root);
        for (args, mut old) in serde_json::from_str::<BTreeMap<String, Value>>(&said).unwrap() {
            moments::move_in(&mut old, age);
            assert_within(&old, &home.json(&args), &args);
        }
        let after = counts(&file);
        // The call that was in flight is booked now, and messages and tokens may have run out.
        for (table, rows) in before.iter().filter(|(it, _)| !["reservations", "outbox", "tokens"].contains(&&***it)) {
            assert!(after[table] >= *rows, "{table}");
        }
        assert_eq!(home.await_run("in-flight", "interrupted")["usage"]["estimated"], true);

        if before.contains_key("logins") {
            assert_eq!(home.json("status")["quota"][1]["used"], 0.9);
            crate::quota::subscribe(&home);
            crate::quota::report(&home, 0.1, 0.9, 86_400);
        }
        if before.contains_key("proposals") {
            assert_has(home.runs("issues")[0]["pr_url"].to_string(), "/pull/7");
            home.ok("rm issues");
        }
        // These speak to mocks that have gone.
        ["rm pr", "rm limited", "rm in-flight", "resume --all"].iter().for_each(|args| drop(home.ok(args)));
        home.ok(&format!("reply {} blue", home.await_run("asker", "waiting")["id"]));
        until("the approval", || home.runs("asker")[0]["awaits"] == "approval");
        home.ok(&format!("approve {}", home.runs("asker")[0]["id"]));
        assert_eq!(home.await_run("asker", "verified")["passes"], 2);
        if before.contains_key("orders") {
            let id = &home.await_wait("steered", "reply")["id"];
            home.ok(&format!("reply {id} Sam"));
            home.await_wait("steered", "pause");
            home.ok(&format!("resume {id}"));
            home.await_wait("steered", "approval");
            assert_has(home.ok(&format!("logs {id} --prompt")), "Hurry");
        }
        if before.contains_key("logins") {
            home.await_wait("subscribed", "quota");
        }
        home.ok("resume hook");
        await_event(&home, "hook", "", "handled");
        assert_eq!(home.json("status")["daemon"]["trouble"], Value::Null);
    }
}
