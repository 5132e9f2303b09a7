//! Slack's Socket Mode.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role, WebSocketConfig};

use super::{Ear, down};
use crate::daemon::channels::slack::{accepted, call};
use crate::daemon::channels::{Keys, http, misconfigured};
use crate::model::chat::{PostId, Said, Update, UpdateId};
use crate::model::notice::{Address, DeliveryError};
use crate::rules::chat;
use crate::system::os::http::streaming_client;

/// Slack pings far more often.
const SILENCE: Duration = Duration::from_secs(120);
const MAX_MESSAGE: usize = 1 << 20;

/// Each address is good for one connection.
async fn open(ear: &Ear, keys: &mut Keys) -> Result<WebSocketStream<reqwest::Upgraded>, DeliveryError> {
    let request = call(&ear.channel, ear.answers.app_token_env.as_ref(), "apps.connections.open", &json!({}), keys)?;
    let reply = accepted(http::json(http::post(request).await?).await)?;
    let url =
        keys.address(Some(&Address::Written(reply["url"].as_str().unwrap_or_default().replacen("ws", "http", 1))))?;
    let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-version", "13")];
    let request =
        streaming_client(url.as_str()).map_err(http::failed)?.get(url).header("sec-websocket-key", generate_key());
    let reply = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)).send().await;
    let socket = reply.map_err(http::failed)?.upgrade().await.map_err(http::failed)?;
    let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(socket, Role::Client, Some(config)).await)
}

pub(super) async fn connect(ear: &mut Ear, keys: &mut Keys) -> Result<(), DeliveryError> {
    let mut socket = tokio::time::timeout(SILENCE, open(ear, keys)).await.map_err(down)??;
    while let Some(frame) = tokio::time::timeout(SILENCE, socket.next()).await.map_err(down)? {
        let Message::Text(text) = frame.map_err(down)? else { continue };
        let envelope: Value = serde_json::from_str(&text).unwrap_or_default();
        match (envelope["type"].as_str(), envelope["reason"].as_str()) {
            (Some("disconnect"), Some("link_disabled")) => return Err(misconfigured("the app's Socket Mode is off")),
            (Some("disconnect"), _) => break,
            (Some("hello"), _) => ear.failures = 0,
            _ => {}
        }
        if let Some(update) = read(ear, &envelope) {
            ear.pass_on(update).await?;
        }
        if let Some(id) = envelope.get("envelope_id") {
            socket.send(Message::text(json!({ "envelope_id": id }).to_string())).await.map_err(down)?;
        }
    }
    Ok(())
}

/// `None` for what comes from another channel, a stranger or a bot, and for the channel's own talk.
fn read(ear: &Ear, envelope: &Value) -> Option<Update> {
    let payload = &envelope["payload"];
    let counts = |user: &Value| user.as_str().is_some_and(|user| ear.answers.admits(user));
    if payload["type"] == "block_actions" {
        let (action, user) = (&payload["actions"][0], &payload["user"]["id"]);
        let id = UpdateId(action["action_ts"].as_str().or(envelope["envelope_id"].as_str())?.to_owned());
        return Some(Update {
            id,
            sent_at: None,
            said: chat::coded(action["value"].as_str().filter(|_| counts(user))?)?,
        });
    }
    let event = &payload["event"];
    let is_plain = event["type"] == "message" && event["subtype"].as_str().is_none_or(|it| it == "thread_broadcast");
    if !is_plain || !counts(&event["user"]) || event["channel"].as_str() != ear.channel.chat_id.as_deref() {
        return None;
    }
    let text = event["text"].as_str()?.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let reply = event["thread_ts"].as_str().map(|thread| Said::Quoting(PostId(thread.to_owned()), text.clone()));
    let said = match chat::command(&text) {
        Some(Said::Unclear) | None if reply.is_some() => reply,
        said => said,
    };
    let sent_at = payload["event_time"].as_i64().and_then(|time| Timestamp::from_second(time).ok());
    Some(Update { id: UpdateId(payload["event_id"].as_str()?.to_owned()), sent_at, said: said? })
}
