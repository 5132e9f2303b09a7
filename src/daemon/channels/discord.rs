//! A Discord webhook.

use serde_json::json;

use super::http::Request;
use super::text::linked;
use super::{Delivery, Keys, Service};
use crate::model::notice::{Channel, DeliveryError, Message};

const LIMIT: usize = 2000;
const SUPPRESS_EMBEDS: u8 = 4;

pub struct Discord;

impl Service for Discord {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        Ok(request(keys.address(channel.address.as_ref())?, message).into())
    }
}

fn request(mut hook: url::Url, message: &Message) -> Request {
    // Without it, Discord answers before it knows whether the message was saved.
    hook.query_pairs_mut().append_pair("wait", "true");
    let content = linked(message, LIMIT, escape);
    Request {
        headers: vec![("user-agent", concat!("DiscordBot (loopd, ", env!("CARGO_PKG_VERSION"), ")").to_owned())],
        wait_field: Some("/retry_after"),
        ..Request::json(
            hook,
            &json!({ "content": content, "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS }),
        )
    }
}

fn escape(c: char, out: &mut String) {
    // Discord would keep a backslash inside a link.
    let is_marked = "\\`|<>[]".contains(c) || ("*_~#-".contains(c) && !ends_in_link(out));
    out.extend(is_marked.then_some('\\'));
    out.push(c);
}

fn ends_in_link(text: &str) -> bool {
    let word = text.rsplit(|c: char| c.is_whitespace() || c == '\\').next().unwrap_or_default();
    word.contains("https://") || word.contains("http://")
}

#[cfg(test)]
mod tests {
    use super::super::text::{fit, utf16};
    use super::*;

    #[test]
    fn a_link_is_left_alone_and_the_text_around_it_is_not() {
        let said = "a_b https://example.com/my-app/a_b#c1 *c* <http://e/x_y>_z";
        assert_eq!(
            fit(said, LIMIT, utf16, escape),
            "a\\_b https://example.com/my-app/a_b#c1 \\*c\\* \\<http://e/x_y\\>\\_z"
        );
    }
}
