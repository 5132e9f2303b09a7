//! The page never says what is not so.

use rustix::process::Signal;
use serde_json::json;

use super::{go, signed_in};
use crate::harness::{agent, assert_has, signal, text, until};
use crate::outside::webdriver::at_each_width;
use crate::repository::{IN_WORKTREE, Repository, git};

const IS_IN_VIEW: &str =
    "const box = it.getBoundingClientRect(); return !it.hidden && box.top >= 0 && box.bottom <= innerHeight";

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_brake_and_each_button_say_what_really_happened() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        home.add("job", &agent("hold never", "every = '1h'"));
        home.add("gated", "shell = 'true'\nwhen = 'false'");
        home.add("by-hand", "shell = 'true'");
        home.ok("pause by-hand");
        browser.press("#go-gated");
        browser.see("#toast", "Nothing ran: run 2 was skipped (gate)");

        browser.click("Brake");
        browser.confirm();
        browser.see("#braked", "nothing runs");
        browser.press("#go-gated");
        browser.see("#toast", "`gated` is held by the brake; press Resume");
        browser.press("#hold-job");
        browser.see("#routine-job .state", "pass 2");
        browser.see("#braked", "The brake is on, but not for job.");
        browser.assert_sound();
        browser.click("Brake");
        browser.confirm();
        browser.see("#braked", "nothing runs");

        browser.double_click("Release");
        browser.see("#toast", "The brake is off");
        assert_eq!((&home.json("status")["brake"], text(&home.status("by-hand")["state"])), (&json!(false), "paused"));

        // A page that has not caught up yet.
        browser.see("#hold-gated", "Pause");
        browser.script("holdStill(1e9)");
        home.ok("pause gated");
        browser.script("document.getElementById('hold-gated').click()");
        browser.see("#toast", "Nothing has changed for gated: it is paused");
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_double_click_is_one_act_on_what_was_shown_and_a_reason_reaches_the_agent() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        home.add("job", "shell = 'sleep 600'");
        browser.double_click("Pause");
        browser.see("#toast", "job is paused");
        assert_eq!(home.status("job")["state"], "paused");
        browser.double_click("Start");
        browser.see("#toast", "Run 1 of job is at work");
        assert_eq!((home.runs("job").len(), &home.runs("job")[0]["state"]), (1, &json!("running")));

        for name in ["one", "two"] {
            let script = "cat > ~/told.$LOOPD_ROUTINE; echo Done.";
            home.add(name, &agent(script, "access = 'read'\nloop = { approve = true, stall_after = 'never' }"));
            home.await_wait(name, "approval");
            home.add(&format!("news-{name}"), "shell = 'echo news'\nevery = '1h'");
            home.await_run(&format!("news-{name}"), "ok");
        }
        go(browser, "/inbox");
        browser.assert_sound();
        browser.double_click("Mark as read");
        browser.see(".count", "3");
        browser.double_click("Approve");
        browser.see("#toast", "Approved");
        home.await_state("one", "finished");
        assert_eq!(home.runs("two")[0]["awaits"], "approval");
        assert_eq!(home.json("inbox").to_string().matches("\"text\":\"news\"").count(), 1);

        until("the approved one to go", || browser.script("return document.getElementsByName('text').length") == 1);
        browser.fill("text", "Use teal");
        browser.click("Reject");
        browser.see("#toast", "with your reason");
        until("the reason", || home.read("../user/told.two").contains("Use teal"));
        until("a new request", || home.runs("two")[0]["passes"] == 2 && home.runs("two")[0]["awaits"] == "approval");
        go(browser, "/inbox");
        browser.click("Reject");
        assert_has(browser.question(), "Cancel run");
        browser.confirm();
        home.await_run("two", "cancelled");
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn trouble_shows_until_a_run_succeeds_and_sorts_first() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        (0..12).for_each(|number| drop(home.add(&format!("fine-{number}"), "shell = 'true'")));
        home.write("open", "");
        home.add("zed", "shell = 'test -e mended || { echo no route >&2; exit 1; }'\nwhen = 'test -e open'");
        home.ctl("start zed --wait");
        std::fs::remove_file(home.path("open")).unwrap();
        home.ok("start zed --wait");
        go(browser, "/");
        browser.see("#fleet tbody tr .pill.bad", "failed");
        browser.see("#fleet tbody tr", "no route");
        browser.see("#failed", "zed");
        assert_has(home.ok("status zed"), "no route");
        browser.assert_sound();

        browser.click("Trouble 1");
        browser.gone("#routine-fine-1");
        browser.press("#show-all");
        browser.fill("q", "fine-11");
        browser.gone("#routine-zed");
        browser.see("#fleet", "fine-11");

        go(browser, "/");
        // Its row moves from first to last.
        browser.script("document.getElementById('hold-zed').focus()");
        ["open", "mended"].iter().for_each(|file| home.write(file, ""));
        home.ok("start zed --wait");
        browser.see("#routine-zed .pill.good", "active");
        assert_eq!(
            browser.script("return [document.activeElement.id, document.querySelector('tbody tr:last-child').id]"),
            json!(["hold-zed", "routine-zed"])
        );
        browser.keys("\n");
        browser.see("#hold-zed", "Resume");
        assert_eq!(browser.script("return document.activeElement.id"), "hold-zed");

        browser.script("scrollTo(0, document.body.scrollHeight)");
        let is_marked =
            || browser.script(&format!("const it = document.getElementById('offline'); {IS_IN_VIEW}")) == true;
        signal(home.pid(), Signal::STOP);
        until("a warning in view", is_marked);
        signal(home.pid(), Signal::CONT);
        until("the warning to go", || !is_marked());
        signal(home.pid(), Signal::KILL);
        until("a warning in view", is_marked);
        assert_eq!(browser.script("return scrollY > 0"), true);
        browser.assert_sound();
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_diff_and_the_list_follow_a_pass_at_work() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        Repository::with(&home, &[]);
        let script = r#"echo "pass $LOOPD_PASS" > n; [ $LOOPD_PASS != 1 ] || hold ~/on
[ $LOOPD_PASS != 3 ] || { hold ~/edit; yes big | head -n 9000 > a-huge; echo small > 'zäh 日本.txt'; hold never; }; echo Did it."#;
        home.add("job", &agent(script, &format!("{IN_WORKTREE}\nloop.max_passes = 30")));
        home.await_run("job", "running");
        go(browser, "/runs/1");
        browser.see("#diff", "+pass 1");
        home.write("../user/on", "");
        browser.see("#timeline > li", "Pass 3");
        browser.see("#diff", "+pass 3");
        home.write("../user/edit", "");
        browser.see("#diff", "zäh 日本.txt");
        browser.see("#diff", "+small");
        browser.assert_sound();
        browser.press("#files details:not([open]) summary");
        until("the huge file", || browser.script("return document.querySelectorAll('#diff .added').length") == 9002);

        home.add("long", &agent("echo Did it.", "loop = { max_passes = 21, stall_after = 'never' }"));
        home.await_run("long", "exhausted");
        go(browser, "/runs/2");
        browser.see("#timeline > li", "Pass 21");
        browser.click("Next");
        browser.see("#timeline > li", "Pass 1\n");
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_inbox_lets_go_of_what_is_dealt_with_and_reaches_every_item() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        Repository::with(&home, &[]);
        for name in ["merged", "dismissed"] {
            home.add(name, &format!("shell = 'echo 1 > {name}; echo Done.'\n{IN_WORKTREE}\nevery = '1h'"));
            home.await_run(name, "ok");
        }
        go(browser, "/inbox");
        browser.see("#branches", "loopd/merged/1");
        git(&home, "merge -q loopd/merged/1");
        browser.gone("#branch-1");
        assert!(!home.ok("digest").contains("merge 1"));
        browser.press("#dismiss-2");
        browser.gone("#branches");
        assert_eq!(git(&home, "branch --list loopd/*").lines().count(), 2);

        home.add("asker", &agent("echo '<ask>Which?</ask>'", "every = '1h'\naccess = 'read'"));
        browser.click("Dismiss");
        browser.see("#dismissed", "still wait");
        let copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 128)
            INSERT INTO inbox (routine, key, kind, text, about, count, first_at, last_at, raised_at, read, sent, cleared)
            SELECT routine, i, 'finding', 'news ' || i || '.', about, 1, first_at, last_at, raised_at - i, 0, 0, 0 FROM n, inbox WHERE id = 1";
        rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap().execute(copies, []).unwrap();
        go(browser, "/inbox");
        assert_eq!(
            (browser.script("return document.querySelector('.count').innerText"), &home.json("status")["unread"]),
            (json!("130"), &json!(130))
        );
        for page in ["page 2 of 3", "page 3 of 3"] {
            browser.click("Next");
            browser.see(".pager", page);
        }
        browser.see("#news", "news 128.");
        browser.assert_sound();
        browser.click("Mark all 130");
        browser.gone(".count");
        assert_eq!(home.json("status")["unread"], 0);
    });
}
