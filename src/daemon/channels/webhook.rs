//! Any server that takes JSON.

use super::http::Request;
use crate::model::notice::Message;

pub fn request(url: url::Url, token: Option<String>, message: &Message) -> Request {
    Request {
        token,
        headers: vec![("idempotency-key", message.id.clone())],
        ..Request::json(url, &serde_json::json!(message))
    }
}
