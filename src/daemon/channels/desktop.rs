//! A desktop notification, through libnotify's tool.

use super::text::{fit, utf16, xml};
use crate::model::notice::Message;

pub const PROGRAM: &str = "notify-send";
const LIMIT: usize = 1000;

/// The body is markup, and `notify-send` undoes backslash escapes in it first. The title is neither.
pub fn args(message: &Message) -> Vec<String> {
    let body = fit(&message.text, LIMIT, utf16, |c, out| if c == '\\' { out.push_str("\\\\") } else { xml(c, out) });
    let urgency = if message.kind.is_bad_news() { "--urgency=critical" } else { "--urgency=normal" };
    ["--app-name=loopd", urgency, "--", &message.title, &body].map(str::to_owned).into()
}
