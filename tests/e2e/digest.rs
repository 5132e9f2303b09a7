//! The night on one screen, the daily digest, the filters of `runs`, and where links lead.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, Said, ZONE, agent, assert_has, now, text, until};
use crate::proof::{FIX, GOAL, PROJECT};
use crate::repository::{IN_WORKTREE, Repository};
use crate::steering::ended;

const TO_FILE: &str = "[channels.file]\nkind = 'command'\ncommand = ['sh', '-c', 'cat >> sent']\n";

fn sent(home: &Home) -> Vec<Value> {
    home.read("../home/sent").lines().filter_map(|line| line.parse().ok()).collect()
}

fn ids(home: &Home, filters: &str) -> Vec<u64> {
    home.json(&format!("runs {filters}")).as_array().unwrap().iter().map(|run| run["id"].as_u64().unwrap()).collect()
}

#[test]
fn the_digest_has_what_needs_its_owner_what_is_proved_what_failed_and_the_cost() {
    let mut home = Home::started();
    assert_has(
        home.ok("digest"),
        "no run has ended\nNeeds you: nothing\nDelivered: nothing\nFailed: nothing\nCost: nothing",
    );
    Repository::with(&home, &PROJECT);
    home.add("cheat", &agent("spend 100; echo true > tests/answer.sh", &format!("{IN_WORKTREE}\n{GOAL}")));
    home.add("fix", &agent(&format!("spend 5000; {FIX}"), &format!("{IN_WORKTREE}\n{GOAL}")));
    home.add("broken", r#"shell = 'printf "no \033[2Jdisk"; exit 1'"#);
    home.add("asks", &agent("spend 50; echo '<ask>Which one?</ask>'", ""));
    ["start broken", "start asks"].iter().for_each(|command| drop(home.ok(command)));
    (1..=3).for_each(|id| drop(ended(&home, id)));
    home.await_wait("asks", "reply");

    let lines: Vec<_> =
        home.ok("digest --since 1h").lines().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let wanted = [
        "In the last 1h: 1 claimed, 1 failed, 1 verified",
        "Needs you:",
        "loopctl reply 4 TEXT asks: it asks: Which one?",
        "Delivered:",
        "loopctl merge 2 fix: verified in a clean checkout, tests 2 → 2",
        "loopctl merge 1 cheat: claimed: it holds only with the run's changes to tests/answer.sh",
        "Failed:",
        "loopctl show 3 broken: failed: the script exited with 1: no ␛[2Jdisk",
        "Cost: 5.25k tokens (fix 5k, cheat 200, asks 50)",
    ];
    assert!(
        lines.len() == wanted.len() && lines.iter().zip(wanted).all(|(line, it)| line.starts_with(it)),
        "{lines:#?}"
    );

    home.end(Signal::TERM);
    let later = home.json(&format!("digest --since {}", now()));
    assert_eq!([&later["older_branches"], &later["delivered"]["total"], &later["usage"]["tokens"]], [2, 0, 0]);
    assert_eq!(later["needs_you"]["lines"][0]["text"], "loopd is not running");
}

#[test]
fn many_runs_of_many_routines_fit_one_screen() {
    let mut home = Home::new();
    for number in 0..8 {
        home.write(
            &format!("../home/routines/fails{number}.toml"),
            "shell = 'false'\neach.shell = 'yes | head -n 20 | grep -n y'",
        );
        let asks = agent("echo '<ask>Why?</ask>'", "dir = '~'\nloop.max_passes = 2");
        home.write(&format!("../home/routines/asks{number}.toml"), asks);
        home.write(
            &format!("../home/routines/works{number}.toml"),
            format!("shell = 'touch {number}'\nloop.until = 'test -e {number}'"),
        );
    }
    home.start();
    until("the night's end", || {
        let digest = home.json("digest");
        digest["outcomes"] == json!({ "failed": 168, "verified": 8 }) && digest["needs_you"]["total"] == 8
    });
    let digest = home.ok("digest");
    assert!(digest.lines().count() <= 22 && digest.matches("these and 3 more").count() == 3, "{digest}");
}

#[test]
fn runs_are_found_by_time_outcome_and_text() {
    let home = Home::new();
    home.run("a", "shell = 'echo 100% Sure'");
    home.run("b", "shell = 'echo 1000 sure; false'");
    let between = now();
    home.run("a", "shell = 'echo pass $LOOPD_PASS'\nloop.max_passes = 2");
    for (filters, found) in [
        ("--grep SURE".to_owned(), vec![2, 1]),
        ("--grep 100%".to_owned(), vec![1]),
        ("--grep max_passes".to_owned(), vec![3]),
        ("--outcome failed --since 1h --grep sure".to_owned(), vec![2]),
        ("a --outcome failed".to_owned(), vec![]),
        ("--since yesterday -n 2".to_owned(), vec![3, 2]),
        (format!("--since {between}"), vec![3]),
    ] {
        assert_eq!(ids(&home, &filters), found, "{filters}");
    }
    let earlier_pass = Said::from(home.command("loopctl", ["runs", "--grep", "pass 1"]).output().unwrap());
    assert_has(earlier_pass.out, "exhausted");
    ["--since soon", "--since 9000-01-01", "--outcome lost"]
        .iter()
        .for_each(|it| assert_eq!(home.ctl(&format!("runs {it}")).code, 2));
}

#[test]
fn a_daily_digest_that_was_missed_is_sent_once_though_nothing_happened() {
    let mut home = Home::new();
    let an_hour_ago = (now() - jiff::SignedDuration::from_hours(1)).in_tz(&ZONE).unwrap().strftime("%R").to_string();
    home.write("../home/config.toml", format!("{TO_FILE}[digest]\nat = '{an_hour_ago}'\nto = ['file']"));
    home.start();
    let database = rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap();
    // As if it had last been up two days ago.
    until("the digest's first mark", || {
        database.execute("UPDATE digest SET told_to = told_to - 172800000", []) == Ok(1)
    });
    for tests in 1..=2 {
        home.end(Signal::TERM);
        home.start();
        until("the digest", || sent(&home).iter().any(|it| it["kind"] == "digest"));
        home.ok("notify-test");
        until("the test", || sent(&home).iter().filter(|it| it["kind"] == "test").count() == tests);
    }
    let digests: Vec<_> = sent(&home).into_iter().filter(|it| it["kind"] == "digest").collect();
    assert_eq!(digests.len(), 1);
    assert_has(text(&digests[0]["text"]), "In the last 2d: no run has ended");
}

#[test]
fn alerts_and_the_sign_in_lead_to_the_configured_address() {
    let mut home = Home::new();
    home.write("../home/config.toml", format!("listen = 0\nurl = 'https://loopd.example.net/'\n{TO_FILE}"));
    home.start();
    home.add("job", "shell = 'false'");
    home.ok("start job");
    until("the alert", || !sent(&home).is_empty());
    assert_eq!(sent(&home)[0]["url"], "https://loopd.example.net/runs/1");
    assert!(home.ok("ui --no-open").starts_with("https://loopd.example.net/login?token="));
    home.write("../home/config.toml", "listen = 0\nhosts = ['box.example.net']");
    home.ok("reload");
    let said = home.ctl("ui --no-open");
    assert!(said.out.starts_with("https://box.example.net/login?token=") && said.err.contains("http://127.0.0.1:"));
}

#[test]
fn each_mistake_in_the_config_gets_its_cause_and_fix() {
    let home = Home::new();
    home.write("job.toml", "shell = 'true'");
    let telegram = "[channels.c]\nkind = 'telegram'\ntoken_env = 'T'\nanswers = true\nchat_id";
    for (config, cause) in [
        ("url = 'example.net'".to_owned(), "not a web address"),
        ("url = 'https://example.net/loopd'".to_owned(), "has a path"),
        ("[digest]\nat = '7:30'".to_owned(), "no channel"),
        (format!("{TO_FILE}[digest]\nat = 'dawn'"), "not a time of day"),
        (format!("{TO_FILE}[digest]\nat = '7:30'\nto = ['fil']"), "did you mean `file`"),
        (format!("{TO_FILE}answers = true"), "no use for `answers`"),
        (format!("{telegram} = -100"), "has no `users`"),
        (format!("{telegram} = '@news'"), "the chat's number"),
        (format!("{telegram} = -100\nusers = ['@me']"), "the user's id"),
        ("[channels.c]\nkind = 'ntfy'\nurl = 'https://n.example/a'\nanswers = true".to_owned(), "a second topic"),
        ("[channels.c]\nkind = 'slack'\nurl_env = 'HOOK'\nanswers = true".to_owned(), "has no `token_env`"),
    ] {
        home.write("../home/config.toml", &config);
        let said = home.ctl("check job.toml");
        assert_eq!(said.code, 2, "{config}");
        [cause, "config.toml:", "fix: "].iter().for_each(|part| assert_has(&said.err, part));
    }
}
