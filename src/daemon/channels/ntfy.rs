//! An ntfy topic.

use super::http::Request;
use super::text::fit;
use super::{Delivery, Keys, Service};
use crate::model::notice::{Channel, DeliveryError, Message};

/// In bytes. From 4,096 on, ntfy makes the message an attachment.
const LIMIT: usize = 4095;

pub struct Ntfy;

impl Service for Ntfy {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        Ok(request(keys.address(channel.address.as_ref())?, keys.token(channel.token_env.as_ref())?, message).into())
    }
}

/// The title goes in the query, where any text is safe. Markdown is off unless it is asked for.
fn request(mut topic: url::Url, token: Option<String>, message: &Message) -> Request {
    let priority = if message.kind.is_bad_news() { "4" } else { "3" };
    topic.query_pairs_mut().append_pair("title", &message.title).append_pair("priority", priority);
    let body = fit(&message.text, LIMIT, str::len, |c, out| out.push(c));
    Request {
        url: topic,
        content_type: "text/plain; charset=utf-8",
        body,
        token,
        headers: Vec::new(),
        wait_field: None,
    }
}
