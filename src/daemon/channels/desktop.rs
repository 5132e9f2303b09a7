//! A desktop notification, through libnotify's tool.

use super::text::{fit, utf16, xml};
use super::{Delivery, Keys, Service};
use crate::model::notice::{Channel, DeliveryError, Message};

const LIMIT: usize = 1000;

pub struct Desktop;

impl Service for Desktop {
    fn prepare(&self, _: &Channel, message: &Message, _: &mut Keys) -> Result<Delivery, DeliveryError> {
        Ok(Delivery::Run { args: args(message), input: None })
    }

    fn program<'a>(&self, _: &'a Channel) -> Option<&'a str> {
        Some("notify-send")
    }
}

/// The body is markup, and `notify-send` undoes backslash escapes in it first. The title is neither.
fn args(message: &Message) -> Vec<String> {
    let body = fit(&message.text, LIMIT, utf16, |c, out| if c == '\\' { out.push_str("\\\\") } else { xml(c, out) });
    let urgency = if message.kind.is_bad_news() { "--urgency=critical" } else { "--urgency=normal" };
    ["--app-name=loopd", urgency, "--", &message.title, &body].map(str::to_owned).into()
}
