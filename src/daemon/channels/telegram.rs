//! Telegram's Bot API.

use serde_json::json;

use super::http::Request;
use super::text::{fit, utf16, whole};
use super::{Delivery, Keys, Service};
use crate::model::notice::{Address, Channel, DeliveryError, Message};
use crate::model::text::without_mentions;

const SERVER: &str = "https://api.telegram.org";
const LIMIT: usize = 4096;

pub struct Telegram;

impl Service for Telegram {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        let server = keys.address(channel.address.as_ref().or(Some(&Address::Written(SERVER.to_owned()))))?;
        let token = keys.token(channel.token_env.as_ref())?.unwrap_or_default();
        Ok(request(server, &token, channel.chat_id.as_deref().unwrap_or_default(), message).into())
    }
}

/// With no `parse_mode`, nothing in the text is markup.
fn request(mut server: url::Url, token: &str, chat_id: &str, message: &Message) -> Request {
    server.set_path(&format!("{}/bot{token}/sendMessage", server.path().trim_end_matches('/')));
    let text = fit(&without_mentions(&whole(message)), LIMIT, utf16, |c, out| out.push(c));
    let body = json!({ "chat_id": chat_id, "text": text, "link_preview_options": { "is_disabled": true } });
    Request { wait_field: Some("/parameters/retry_after"), ..Request::json(server, &body) }
}
