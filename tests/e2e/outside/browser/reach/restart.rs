//! The port of a daemon with no `listen`, through restarts.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use super::open;
use crate::harness::{Home, assert_has};
use crate::http::Port;
use crate::outside::webdriver::at_each_width;

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn an_open_page_recovers_by_itself() {
    at_each_width(|browser| {
        let mut home = Home::started();
        open(browser, &home, "/");
        browser.script("window.loaded = true");
        home.end(Signal::TERM);
        browser.gone("#offline[hidden]");
        home.start();
        home.add("later", "shell = 'true'");
        browser.see("#routine-later", "later");
        browser.gone("#offline:not([hidden])");
        assert_eq!(browser.script("return window.loaded"), true);
    });
}

#[test]
fn the_port_is_opened_again_only_for_a_sign_in_and_only_if_it_is_free() {
    let mut home = Home::started();
    let address = |home: &Home| Port::of(home).base.replace("http://", "");
    let restart = |home: &mut Home| {
        home.end(Signal::TERM);
        home.start();
    };
    let first = address(&home);
    restart(&mut home);
    assert!(TcpStream::connect(&first).is_ok());

    home.ok("token --revoke");
    home.ok("token");
    restart(&mut home);
    assert!(TcpStream::connect(&first).is_err());
    assert_eq!(address(&home), first);

    home.end(Signal::KILL);
    let _holder = TcpListener::bind(&first).unwrap();
    home.start();
    assert_has(home.read("../daemon.log"), "`loopctl ui` opens another port");
    let second = address(&home);
    assert_ne!(second, first);
    restart(&mut home);
    assert!(TcpStream::connect(&second).is_ok());

    home.write("../home/dashboard-port", "nonsense");
    restart(&mut home);
    assert_eq!(Port::of(&home).send("GET /healthz", &[], "").text, "ok\n");
}
