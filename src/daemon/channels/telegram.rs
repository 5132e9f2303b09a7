//! Telegram's Bot API.

use serde_json::{Value, json};

use super::http::Request;
use super::text::linked;
use super::{Delivery, Keys, Receipt, Service};
use crate::model::chat::{Buttons, PostId};
use crate::model::notice::{Address, Channel, DeliveryError, Message};

const SERVER: &str = "https://api.telegram.org";
const LIMIT: usize = 4096;

pub struct Telegram;

pub struct Bot {
    server: url::Url,
    token: String,
}

impl Bot {
    pub(super) fn of(channel: &Channel, keys: &mut Keys) -> Result<Self, DeliveryError> {
        let server = keys.address(channel.address.as_ref().or(Some(&Address::Written(SERVER.to_owned()))))?;
        Ok(Self { server, token: keys.token(channel.token_env.as_ref())?.unwrap_or_default() })
    }

    /// The public part of its token.
    pub fn id(&self) -> &str {
        self.token.split_once(':').map_or("", |(id, _)| id)
    }

    pub fn call(&self, method: &str, body: &Value) -> Request {
        let mut url = self.server.clone();
        url.set_path(&format!("{}/bot{}/{method}", url.path().trim_end_matches('/'), self.token));
        Request { wait_field: Some("/parameters/retry_after"), ..Request::json(url, body) }
    }
}

impl Service for Telegram {
    /// With no `parse_mode`, nothing in the text is markup.
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        let (chat, text) =
            (channel.chat_id.as_deref().unwrap_or_default(), linked(message, LIMIT, |c, out| out.push(c)));
        let mut body = json!({ "chat_id": chat, "text": text, "link_preview_options": { "is_disabled": true } });
        message.buttons.iter().for_each(|buttons| body["reply_markup"] = markup(buttons));
        Ok(Bot::of(channel, keys)?.call("sendMessage", &body).into())
    }

    fn receipt(&self, channel: &Channel) -> Option<Receipt> {
        let read: Receipt = |reply| Ok(reply["result"]["message_id"].as_i64().map(|id| PostId(id.to_string())));
        channel.answers.as_ref().map(|_| read)
    }
}

fn markup(buttons: &Buttons) -> Value {
    let keys: Vec<_> =
        buttons.all.iter().map(|it| json!({ "text": it.label(), "callback_data": buttons.data(*it) })).collect();
    if keys.is_empty() {
        json!({ "force_reply": true })
    } else {
        json!({ "inline_keyboard": keys.chunks(2).collect::<Vec<_>>() })
    }
}
