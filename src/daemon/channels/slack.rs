//! A Slack incoming webhook.

use serde_json::json;

use super::http::Request;
use super::text::{fit, utf16, whole, xml};
use super::{Delivery, Keys, Service};
use crate::model::notice::{Channel, DeliveryError, Message};
use crate::model::text::without_mentions;

/// Slack advises this much, and cuts at ten times it.
const LIMIT: usize = 4000;

pub struct Slack;

impl Service for Slack {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        Ok(request(keys.address(channel.address.as_ref())?, message).into())
    }
}

/// Every mention and link is written in angle brackets, so escaping those disarms them all.
fn request(hook: url::Url, message: &Message) -> Request {
    let text = fit(&without_mentions(&whole(message)), LIMIT, utf16, xml);
    Request::json(hook, &json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false }))
}
