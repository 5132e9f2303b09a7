//! What a morning needs, with no terminal.

use serde_json::json;

use super::{assert_advises_no_command, go, signed_in};
use crate::dashboard::MARKUP;
use crate::harness::{agent, assert_has, text, until};
use crate::issues::{FROM_ISSUES, label};
use crate::outside::webdriver::at_each_width;
use crate::proposals::{await_url, hosted};
use crate::quota::{claude, report, subscribe};
use crate::repository::{IN_WORKTREE, Repository, git};

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_routine_is_shown_edited_and_removed() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        let file = "# Mine.\r\nprompt = 'Look at the café.'\r\nagent = { kind = 'command', command = 'cat' }\r\nmodel = 'm'\r\n\
                    when = 'false' # never\r\nuntil = 'test -e done'\r\nevery = '1h'\r\n[budget]\r\n";
        home.add("job", file);
        browser.click("job");
        for fact in [
            "Look at the café.",
            &home.path("job.toml").parent().unwrap().display().to_string(),
            "command (cat), with edit access",
            "Model\nm",
            "test -e done",
            "tokens",
        ] {
            browser.see("#facts", fact);
        }
        browser.assert_sound();

        browser.click("Edit");
        browser.fill("text", "tokens_per_dy = '7k'");
        browser.see("#preview", "job.toml:9: unknown key `tokens_per_dy`");
        browser.click("Save");
        browser.see("#toast", "unknown key");
        assert_eq!(home.read("job.toml"), file);
        browser.script("const it = document.getElementById('text'); it.value = it.value.replace('_dy', '_day')");
        browser.fill("text", "\n");
        browser.see("#preview", "7k tokens a day at most");
        browser.assert_sound();
        browser.click("Save");
        browser.see("#toast", "job is now at revision 2");
        browser.see("#facts", "7k");
        assert_eq!(home.read("job.toml"), format!("{file}tokens_per_day = '7k'\r\n"));

        browser.click("Edit");
        browser.fill("text", "# Late.");
        let newer = format!("{file}# Newer.");
        home.write("job.toml", &newer);
        browser.click("Save");
        browser.see("#toast", "has changed since you opened it");
        assert_has(text(&browser.script("isEdited = false; return document.getElementById('text').value")), "# Late.");
        assert_eq!(home.read("job.toml"), newer);

        browser.click("Cancel");
        browser.see("#about", "its file differs");
        assert_advises_no_command(browser);
        browser.click("Remove");
        browser.confirm();
        browser.see("#toast", "job is removed");
        assert_eq!(home.json("status")["routines"], json!([]));
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_run_is_told_held_undone_continued_and_merged_through_a_conflict() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        Repository::with(&home, &[("code", "old\n")]);
        let script = r#"cat > ~/told; spend 100; echo "pass $LOOPD_PASS" > code; echo $LOOPD_PASS > ~/pass
[ $LOOPD_PASS != 2 ] || hold never; [ ! -e ~/finish ] || touch done
if grep -q 'Merge that branch' ~/told; then git -c user.name=n -c user.email=n@example.com commit -qam more; git -c user.name=n -c user.email=n@example.com merge -q -X ours -m mend main; fi; echo Did it."#;
        home.add(
            "job",
            &agent(script, &format!("{IN_WORKTREE}\nloop.until = 'test -e done'\nbudget.tokens_per_run = 300")),
        );
        until("the second pass", || home.read("../user/pass") == "2\n");
        go(browser, "/runs/1");
        assert_eq!(browser.script("return document.getElementById('continue')"), json!(null));
        browser.see("#pass-1", "test -e done");
        browser.press("#prompt-1 summary");
        browser.see("#prompt-1", "Do the work.");
        browser.press("#diff-1 summary");
        browser.see("#diff-1", "+pass 1");
        browser.click("Stop");
        assert_has(browser.question(), "Stop run 1?");
        browser.decline();
        browser.click("Pause");
        browser.see("#wait", "waiting for a resume");
        browser.fill("text", "Mind the gap\n");
        browser.see("#timeline", "Told Mind the gap");
        browser.press("#undo-1");
        browser.confirm();
        browser.see("#toast", "back at the end of pass 1");
        assert_eq!(git(&home, "show loopd/job/1:code"), "pass 1");
        assert_advises_no_command(browser);
        browser.assert_sound();

        browser.click("Resume");
        browser.see("#heading", "over budget");
        assert_has(home.read("../user/told"), "Mind the gap");
        home.write("../user/finish", "");
        browser.script("document.querySelector('[name=budget]').value = ''");
        browser.fill("budget", "5k");
        browser.click("Continue");
        browser.see("#proof", "in a clean checkout");
        browser.gone("#continue");
        browser.see("#merge-1", "Merge into main");

        go(browser, "/inbox");
        home.write("repo/code", "mine\n");
        git(&home, "commit -qm mine code");
        browser.click("Merge into main");
        assert_has(browser.question(), "loopd/job/1 into main?");
        browser.confirm();
        browser.see("#merge li", "code");
        browser.see("#merge", "git merge loopd/job/1");
        assert_advises_no_command(browser);
        browser.assert_sound();
        browser.click("Have the agent resolve it");
        browser.gone("#merge");
        browser.click("Merge into main");
        browser.confirm();
        browser.see("#toast", "merged loopd/job/1 into main");
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_reply_is_whole_markdown_and_an_issues_title_is_harmless() {
    at_each_width(|browser| {
        let (mut home, github) = hosted();
        home.start();
        let reply = format!(
            "## Found\n\n| a | b |\n|:-:|--|\n| **bold** | `c` |\n\n{MARKUP}\n\n![pixel]({0}/pixel) [bad](javascript:alert(1)) [good]({0}/page)\n\n{1}THE END",
            "https://pictures.invalid",
            "A long line of it.\n".repeat(1500)
        );
        home.write("../user/reply", reply);
        let script = "echo 1 > '\"><img src=x>'; cat ~/reply";
        home.add("job", &agent(script, &format!("{FROM_ISSUES}\npr = true\nloop.until = 'true'")));
        label(&github, 12, MARKUP);
        home.await_run("job", "verified");
        let url = await_url(&home, 1)["pr_url"].clone();
        browser.visit(home.ok("ui").trim());
        browser.see("#ready", "verified");
        for path in ["/routines/job", "/inbox", "/runs/1"] {
            go(browser, path);
            let alive = "return document.querySelectorAll('main :is(img, script, a[href^=javascript])').length";
            assert_eq!(browser.script(alive), 0, "{path}");
            if path == "/routines/job" {
                browser.see("#events", "<img src=x");
                continue;
            }
            browser.see(".markdown td strong", "bold");
            let whole = "const it = document.querySelector('.markdown:has(table)');
                return [it.innerText.endsWith('THE END'), it.offsetHeight > 20000, it.closest('.card').offsetHeight > 20000, it.querySelectorAll('a').length]";
            assert_eq!(browser.script(whole), json!([true, true, true, 2]), "{path}");
            let fetched =
                "return performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(origin)).length";
            assert_eq!(browser.script(fetched), 0);
            browser.assert_sound();
        }
        browser.see("#diff", "<img src=x>");
        assert_eq!(browser.script("return document.querySelector('#about a[href^=http]').href"), url);
    });
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn the_digest_the_spend_and_an_experiment_can_be_read() {
    at_each_width(|browser| {
        let home = signed_in(browser);
        Repository::with(&home, &[("n", "100\n")]);
        let script = "spend 50; set -- 99 90000 98; shift $((LOOPD_PASS - 1)); echo $1 > n
            echo '<hypothesis>A smaller table of buckets will do for the usual keys</hypothesis>'";
        home.add("lab", &agent(script, "dir = 'repo'\nloop = { max_passes = 3, metric = { shell = 'cat n' } }"));
        home.await_state("lab", "finished");
        for number in 0..17 {
            home.add(&format!("r{number}"), &agent("spend 7; echo HEARTBEAT_OK", "every = '1h'\naccess = 'read'"));
        }
        subscribe(&home);
        report(&home, 0.1, 0.42, 3 * 86_400 + 1800);
        home.add("plan", &claude("finish Done.", "every = '1h'\naccess = 'read'"));
        home.add("asker", &agent("echo '<ask>Which colour?</ask>'", "every = '1h'\naccess = 'read'"));
        home.add("broken", "shell = 'exit 3'\nevery = '1h'");
        for (part, words) in
            [("needs-you", "Which colour?"), ("ready", "lab"), ("failed", "exited with 3"), ("cost", "42% used")]
        {
            browser.see(&format!("#{part}"), words);
        }
        assert_advises_no_command(browser);
        browser.assert_sound();

        let long_ago = "UPDATE spend SET day = '2020-01-05' WHERE routine = 'r0'";
        assert_eq!(rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap().execute(long_ago, []), Ok(1));
        let routines = || browser.script("return document.querySelectorAll('#by-routine a').length");
        browser.click("Spend");
        browser.see("#quotas", "week 42% used, limit 80%, resets in 3d");
        assert_eq!(routines(), 19);
        browser.click("All time");
        browser.see("main", "Jan 2020");
        assert_eq!(routines(), 20);
        browser.assert_sound();

        go(browser, "/runs/1");
        browser.see("#lab", "off the scale");
        let shape =
            "return [document.querySelectorAll('#lab .off').length, document.querySelectorAll('#lab circle').length,
            document.querySelector('#lab li .grow').offsetWidth > 280]";
        assert_eq!(browser.script(shape), json!([1, 3, true]));
        browser.assert_sound();
    });
}
