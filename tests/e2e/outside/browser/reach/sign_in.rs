//! What somebody who is not let in is told.

use super::open;
use crate::harness::Home;
use crate::http;
use crate::outside::webdriver::at_each_width;

/// Takes every token to just past its end.
fn expire(home: &Home) {
    let db = rusqlite::Connection::open(home.path("../home/loopd.db")).unwrap();
    db.execute("UPDATE tokens SET expires_at = ?", [crate::harness::now().as_millisecond() - 1]).unwrap();
}

#[test]
#[ignore = "needs Chromium, chromedriver and axe-core"]
fn a_link_or_a_sign_in_that_has_ended_says_why_and_what_to_do() {
    at_each_width(|browser| {
        let home = Home::started();
        let is_told = |url: &str, why: &str| {
            browser.visit(url.trim());
            browser.see("#why", why);
            browser.see("main", "loopctl ui");
        };
        home.write("browse", "echo $1 > opened");
        home.command("loopctl", ["ui"]).env("BROWSER", "sh browse").output().unwrap();
        let (once, old) = (home.await_file("opened"), home.ok("ui"));
        assert_eq!(http::send("GET", once.trim(), &[], "").status, 303);
        is_told(&once, "has been used");
        browser.see("main", "loopctl token --revoke");
        browser.assert_sound();

        expire(&home);
        // A newer link does not make the daemon forget the old one.
        let newer = home.ok("ui");
        is_told(&old, "This link has expired");
        is_told(&newer[..newer.len() - 9], "does not know this link");
        browser.assert_sound();

        let root = open(browser, &home, "/");
        // Whoever is signed in needs no link.
        browser.visit(once.trim());
        assert_eq!(browser.script("return location.pathname"), "/");
        expire(&home);
        is_told(&root, "Your sign-in has expired");

        let revoked = home.ok("ui");
        browser.visit(revoked.trim());
        home.ok("token --revoke");
        is_told(&root, "Your sign-in was revoked");
        is_told(&revoked, "It was revoked");

        let log = home.read("../daemon.log");
        assert!([once, old, newer, revoked].iter().all(|link| !log.contains(link.trim().rsplit('=').next().unwrap())));
    });
}
