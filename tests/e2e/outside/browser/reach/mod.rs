//! The dashboard with real agents, behind a proxy, in Firefox, and after a restart.

mod agents;
mod firefox;
mod proxy;
mod reasons;
mod restart;
mod sign_in;

use crate::harness::Home;
use crate::outside::webdriver::Browser;

/// Signs in and opens a page. Returns the dashboard's root.
fn open(browser: &Browser, home: &Home, path: &str) -> String {
    let link = home.ok("ui");
    let root = link.split_once("/login").unwrap().0;
    browser.visit(link.trim());
    browser.visit(&format!("{root}{path}"));
    root.to_owned()
}
