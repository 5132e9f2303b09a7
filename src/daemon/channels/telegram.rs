//! Telegram's Bot API.

use serde_json::json;

use super::http::Request;
use super::text::{fit, utf16, whole};
use crate::model::notice::Message;
use crate::model::text::without_mentions;

const LIMIT: usize = 4096;

/// With no `parse_mode`, nothing in the text is markup.
pub fn request(mut server: url::Url, token: &str, chat_id: &str, message: &Message) -> Request {
    server.set_path(&format!("{}/bot{token}/sendMessage", server.path().trim_end_matches('/')));
    let text = fit(&without_mentions(&whole(message)), LIMIT, utf16, |c, out| out.push(c));
    let body = json!({ "chat_id": chat_id, "text": text, "link_preview_options": { "is_disabled": true } });
    Request { wait_field: Some("/parameters/retry_after"), ..Request::json(server, &body) }
}
