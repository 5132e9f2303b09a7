//! An ntfy topic.

use serde_json::{Value, json};
use url::Url;

use super::http::Request;
use super::text::fit;
use super::{Delivery, Keys, Service};
use crate::model::chat::{Button, Buttons};
use crate::model::notice::{Channel, DeliveryError, Kind, Message};

/// In bytes. From 4,096 on, ntfy makes the message an attachment.
const LIMIT: usize = 4095;
const MAX_ACTIONS: usize = 3;

pub struct Ntfy;

impl Service for Ntfy {
    /// The title goes in the query, where any text is safe. Markdown is off unless it is asked for.
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        let (mut topic, token) = (keys.address(channel.address.as_ref())?, keys.token(channel.token_env.as_ref())?);
        let priority = if message.kind.is_bad_news() { "4" } else { "3" };
        topic.query_pairs_mut().append_pair("title", &message.title).append_pair("priority", priority);
        topic.query_pairs_mut().extend_pairs(message.url.iter().map(|url| ("click", url)));
        let mut hint = String::new();
        if let Some((buttons, answers)) = message.buttons.as_ref().zip(channel.answers.as_ref()) {
            let replies = keys.address(answers.reply_to.as_ref())?;
            topic.query_pairs_mut().append_pair("actions", &actions(buttons, &replies).to_string());
            if matches!(message.kind, Kind::Question | Kind::Approval) {
                let what = if message.kind == Kind::Question { "answer in words" } else { "send it back" };
                hint = format!("\n\nTo {what}, write to the reply topic: {} TEXT", buttons.code.0);
            }
        }
        let body = fit(&message.text, LIMIT - hint.len(), str::len, |c, out| out.push(c)) + &hint;
        Ok(Request { content_type: "text/plain; charset=utf-8", body, token, ..Request::json(topic, &Value::Null) }
            .into())
    }
}

/// Every reader of the topic sees them, so they carry no token.
fn actions(buttons: &Buttons, replies: &Url) -> Value {
    // It would only ask for the typed reason.
    let offered = buttons.all.iter().filter(|it| **it != Button::Reject).take(MAX_ACTIONS);
    let action = |it: &Button| json!({ "action": "http", "label": it.label(), "url": replies.as_str(), "body": buttons.data(*it), "clear": true });
    offered.map(action).collect()
}
