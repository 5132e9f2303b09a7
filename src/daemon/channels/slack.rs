//! Slack: an incoming webhook, or a bot, which can be answered.

use serde_json::{Value, json};

use super::http::Request;
use super::text::{linked, xml};
use super::{Delivery, Keys, Receipt, Service};
use crate::model::chat::{Buttons, PostId};
use crate::model::notice::{Address, Channel, DeliveryError, DeliveryErrorKind, Message};

const API: &str = "https://slack.com/api";
/// Slack advises this much, and cuts at ten times it.
const LIMIT: usize = 4000;
const SECTION_LIMIT: usize = 3000;

pub struct Slack;

impl Service for Slack {
    /// Every mention and link is written in angle brackets, so escaping those disarms them all.
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        let text = linked(message, LIMIT, xml);
        let mut body = json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
        let Some(chat) = &channel.chat_id else {
            return Ok(Request::json(keys.address(channel.address.as_ref())?, &body).into());
        };
        body["channel"] = chat.as_str().into();
        if let Some(buttons) = message.buttons.as_ref().filter(|it| !it.all.is_empty()) {
            body["blocks"] = blocks(message, buttons);
        }
        call(channel, channel.token_env.as_ref(), "chat.postMessage", &body, keys).map(Into::into)
    }

    fn receipt(&self, channel: &Channel) -> Option<Receipt> {
        let read: Receipt = |reply| Ok(accepted(reply)?["ts"].as_str().map(|it| PostId(it.to_owned())));
        channel.chat_id.as_ref().map(|_| read)
    }
}

pub(super) fn call(
    channel: &Channel,
    token_env: Option<&String>,
    method: &str,
    body: &Value,
    keys: &mut Keys,
) -> Result<Request, DeliveryError> {
    let mut url = keys.address(channel.address.as_ref().or(Some(&Address::Written(API.to_owned()))))?;
    url.set_path(&format!("{}/{method}", url.path().trim_end_matches('/')));
    Ok(Request { token: keys.token(token_env)?, ..Request::json(url, body) })
}

/// Its API refuses with a status of 200.
pub fn accepted(reply: Value) -> Result<Value, DeliveryError> {
    let why = reply["error"].as_str().unwrap_or("its answer is not Slack's").to_owned();
    let kind = match &*why {
        _ if reply["ok"] == true => return Ok(reply),
        "ratelimited" | "rate_limited" => DeliveryErrorKind::Throttled(None),
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" => DeliveryErrorKind::Down,
        "invalid_blocks" | "msg_too_long" | "no_text" => DeliveryErrorKind::Rejected,
        _ => DeliveryErrorKind::Misconfigured,
    };
    Err(DeliveryError { kind, why })
}

fn blocks(message: &Message, buttons: &Buttons) -> Value {
    let plain = |text: &str| json!({ "type": "plain_text", "text": text, "emoji": false });
    let keys = buttons.all.iter().map(|it| {
        json!({ "type": "button", "text": plain(it.label()), "action_id": it.to_string(), "value": buttons.data(*it) })
    });
    json!([
        { "type": "section", "text": plain(&linked(message, SECTION_LIMIT, xml)) },
        { "type": "actions", "elements": keys.collect::<Vec<_>>() },
    ])
}
