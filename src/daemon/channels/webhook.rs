//! Any server that takes JSON.

use super::http::Request;
use super::{Delivery, Keys, Service};
use crate::model::notice::{Channel, DeliveryError, Message};

pub struct Webhook;

impl Service for Webhook {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError> {
        Ok(request(keys.address(channel.address.as_ref())?, keys.token(channel.token_env.as_ref())?, message).into())
    }
}

fn request(url: url::Url, token: Option<String>, message: &Message) -> Request {
    Request {
        token,
        headers: vec![("idempotency-key", message.id.clone())],
        ..Request::json(url, &serde_json::json!(message))
    }
}
