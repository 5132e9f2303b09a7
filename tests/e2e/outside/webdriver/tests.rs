//! The dashboard's tests lean on the driver to find flaws, so it is shown to find them.

use std::cell::RefCell;

use serde_json::json;

use super::{Browser, at_each_width};
use crate::harness::assert_has;

const PAGE: &str = "data:text/html,<!doctype html><html lang=en><title>Page</title>\
    <meta name=viewport content='width=device-width'><main><h1>Page</h1><input aria-label=Words>\
    <button style='margin:150vh 0' onclick='clicks.push(event.isTrusted)'>Count</button>\
    <button id=ask onclick='confirm(`Sure?`) ? this.remove() : this.innerText = `Kept`'>Ask</button></main>\
    <script>clicks = []</script>";

fn exercise(browser: &Browser) {
    browser.visit(PAGE);
    browser.assert_sound();
    browser.keys("\tab");
    assert_eq!(browser.script("return document.activeElement.value"), "ab");
    browser.double_click("Count");
    assert_eq!(browser.script("return clicks"), json!([true, true]));
    browser.press("#ask");
    assert_eq!(browser.question(), "Sure?");
    browser.decline();
    browser.click("Kept");
    browser.confirm();
    browser.gone("#ask");

    browser.script("document.querySelector('h1').style = 'width:200vw;color-scheme:light dark;background:white;color:light-dark(black,snow)'");
    let flaws = browser.flaws();
    assert_has(&flaws, "px wide, in a viewport of");
    assert_has(&flaws, "Dark:\ncolor-contrast");
    assert!(!flaws.contains("Light:"), "{flaws}");
}

#[test]
#[ignore = "needs Chromium, chromedriver and axe-core"]
fn chromium_acts_and_finds_flaws_at_each_width() {
    let (widths, picture) = (RefCell::new(Vec::new()), tempfile::NamedTempFile::new().unwrap());
    at_each_width(|browser| {
        exercise(browser);
        browser.visit(PAGE);
        browser.screenshot(&picture);
        widths.borrow_mut().push(json!([
            browser.script("return innerWidth"),
            imagesize::blob_size(&std::fs::read(&picture).unwrap()).unwrap().width
        ]));
    });
    assert_eq!(widths.take(), [json!([1280, 1280]), json!([390, 390])]);
}

#[test]
#[ignore = "needs Firefox, geckodriver and axe-core"]
fn firefox_acts_and_finds_flaws() {
    exercise(&Browser::firefox());
}
