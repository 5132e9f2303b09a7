//! A headless browser, and what a person does with it.

mod audit;
mod session;
mod tests;

use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub use self::session::{Browser, at_each_width};
use crate::harness::{eventually, text, until};

/// How an element is found.
enum By<'a> {
    /// The link or button whose text begins so.
    Label(&'a str),
    Css(&'a str),
}

impl By<'_> {
    fn query(&self) -> Value {
        match self {
            Self::Label(label) => {
                json!({ "using": "xpath", "value": format!("(//a|//button)[starts-with(normalize-space(), \"{label}\")]") })
            }
            Self::Css(css) => json!({ "using": "css selector", "value": css }),
        }
    }
}

impl Browser {
    /// Waits until the element shows `part`.
    #[track_caller]
    pub fn see(&self, selector: &str, part: &str) {
        let script = format!("return document.querySelector({selector:?})?.innerText");
        until(&format!("{selector} to show {part:?}"), || text(&self.script(&script)).contains(part));
    }

    /// Waits until nothing matches.
    #[track_caller]
    pub fn gone(&self, css: &str) {
        let script = format!("return document.querySelector({css:?}) === null");
        until(&format!("{css} to go"), || self.script(&script) == true);
    }

    /// The element, in the middle of the screen, where no sticky header covers it.
    fn centred(&self, by: &By) -> Option<Value> {
        let element = self.call("/element", by.query()).ok()?;
        let script = "arguments[0].scrollIntoView({ block: 'center', inline: 'nearest', behavior: 'instant' })";
        self.call("/execute/sync", json!({ "script": script, "args": [element] })).ok().map(|_| element)
    }

    /// Waits until the element is there, and takes the action.
    #[track_caller]
    fn act(&self, by: &By, action: &str, body: &Value) {
        eventually(text(&by.query()["value"]), || {
            let element = self.centred(by)?;
            self.call(&format!("/element/{}/{action}", text(element.as_object()?.values().next()?)), body.clone()).ok()
        });
    }

    /// On the link or button whose text begins so.
    #[track_caller]
    pub fn click(&self, label: &str) {
        self.act(&By::Label(label), "click", &json!({}));
    }

    #[track_caller]
    pub fn press(&self, css: &str) {
        self.act(&By::Css(css), "click", &json!({}));
    }

    /// The pointer stays where it is, so the second click hits whatever has come to be there.
    #[track_caller]
    pub fn double_click(&self, label: &str) {
        let aim = "const box = arguments[0].getBoundingClientRect();
            const at = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
            return !arguments[0].disabled && arguments[0].contains(document.elementFromPoint(...at)) ? at : null";
        let at = eventually(label, || {
            let element = self.centred(&By::Label(label))?;
            self.call("/execute/sync", json!({ "script": aim, "args": [element] })).ok().filter(Value::is_array)
        });
        let [down, up] = ["pointerDown", "pointerUp"].map(|kind| json!({ "type": kind, "button": 0 }));
        let actions = json!([
            { "type": "pointerMove", "x": at[0], "y": at[1], "duration": 0 },
            down, up, { "type": "pause", "duration": 150 }, down, up,
        ]);
        self.call("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }))
            .unwrap();
    }

    #[track_caller]
    pub fn fill(&self, name: &str, keys: &str) {
        self.act(&By::Css(&format!("[name='{name}']")), "value", &json!({ "text": keys }));
    }

    /// To whatever has the focus. `\t` is Tab, `\n` is Enter and `\x1b` is Escape.
    #[track_caller]
    pub fn keys(&self, text: &str) {
        let keys = text.chars().map(|key| match key {
            '\t' => '\u{e004}',
            '\n' => '\u{e006}',
            '\x1b' => '\u{e00c}',
            key => key,
        });
        let actions: Vec<_> =
            keys.flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }))).collect();
        self.call("/actions", json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": actions }] })).unwrap();
    }

    /// Waits for a dialog, and leaves it open.
    #[track_caller]
    pub fn question(&self) -> String {
        text(&eventually("a question", || self.get("/alert/text").ok())).to_owned()
    }

    #[track_caller]
    pub fn confirm(&self) {
        eventually("a question", || self.call("/alert/accept", json!({})).ok());
    }

    #[track_caller]
    pub fn decline(&self) {
        eventually("a question", || self.call("/alert/dismiss", json!({})).ok());
    }

    /// Those of the present page, with their attributes.
    pub fn cookies(&self) -> Value {
        self.get("/cookie").unwrap()
    }

    /// A PNG of what is on the screen.
    pub fn screenshot(&self, path: impl AsRef<Path>) {
        std::fs::write(path, BASE64_STANDARD.decode(text(&self.get("/screenshot").unwrap())).unwrap()).unwrap();
    }
}
