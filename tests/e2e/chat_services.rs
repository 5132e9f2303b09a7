//! Mocks of Telegram's Bot API, and of Slack's Web API with Socket Mode, after their documentation.

use std::collections::VecDeque;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::harness::{eventually, text};

#[derive(Default)]
pub struct Chat {
    /// What loopd has sent, in order. A message's id is its place here.
    pub posts: Vec<Value>,
    /// Telegram's, until an offset confirms them.
    pub updates: VecDeque<Value>,
    pub offsets: Vec<Option<u64>>,
    /// It goes on sending what has been confirmed.
    pub is_forgetful: bool,
    /// The descriptions of the next 409s.
    pub conflicts: VecDeque<&'static str>,
    pub press_answers: Vec<String>,
    sockets: String,
}

pub struct Service {
    pub url: String,
    chat: Arc<Mutex<Chat>>,
    sockets: TcpListener,
}

impl Service {
    pub fn start() -> Self {
        let [listener, sockets] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        [&listener, &sockets].iter().for_each(|it| it.set_nonblocking(true).unwrap());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let chat = Arc::new(Mutex::new(Chat {
            sockets: format!("ws://{}/link/?ticket=1", sockets.local_addr().unwrap()),
            ..Chat::default()
        }));
        let router = Router::new().fallback(answer).with_state(Arc::clone(&chat));
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await })
        });
        Self { url, chat, sockets }
    }

    pub fn chat(&self) -> MutexGuard<'_, Chat> {
        self.chat.lock().unwrap()
    }

    /// Waits for the `nth` message, from 1, that has this text. Returns its id too.
    #[track_caller]
    pub fn post(&self, part: &str, nth: usize) -> (usize, Value) {
        let has_it = |(_, post): &(usize, Value)| text(&post["text"]).contains(part);
        eventually(part, || self.chat().posts.iter().cloned().enumerate().filter(has_it).nth(nth - 1))
    }

    /// Waits for loopd's next connection, and greets it.
    pub fn socket(&self) -> Socket {
        let (stream, _) = eventually("a connection", || self.sockets.accept().ok());
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut socket = Socket(tungstenite::accept(stream).unwrap());
        socket.send(&json!({ "type": "hello" }));
        socket
    }
}

pub struct Socket(WebSocket<TcpStream>);

impl Socket {
    pub fn send(&mut self, envelope: &Value) {
        self.0.send(Message::text(envelope.to_string())).unwrap();
    }

    /// Returns once it is acknowledged.
    pub fn deliver(&mut self, kind: &str, payload: &Value) {
        let id = fastrand::u64(..).to_string();
        self.send(&json!({ "envelope_id": id, "type": kind, "payload": payload }));
        assert_eq!(self.0.read().unwrap().to_text().unwrap().parse::<Value>().unwrap(), json!({ "envelope_id": id }));
    }
}

async fn answer(
    State(chat): State<Arc<Mutex<Chat>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    let bearer = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
    if uri.path() == "/bot7:secret-token/getUpdates" {
        return updates(&chat, &body).await;
    }
    let mut chat = chat.lock().unwrap();
    let keys = body["reply_markup"]["inline_keyboard"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|row| row.as_array().unwrap());
    let reply = match (uri.path(), bearer) {
        _ if keys.into_iter().any(|key| text(&key["callback_data"]).len() > 64) => {
            return (StatusCode::BAD_REQUEST, Json(json!({ "ok": false })));
        }
        ("/bot7:secret-token/answerCallbackQuery", _) => {
            chat.press_answers.push(text(&body["text"]).to_owned());
            json!({ "ok": true })
        }
        ("/bot7:secret-token/sendMessage", _) | ("/chat.postMessage", "Bearer xoxb-secret") => {
            let id = chat.posts.len();
            chat.posts.push(body);
            json!({ "ok": true, "result": { "message_id": id }, "ts": format!("1.{id}") })
        }
        ("/apps.connections.open", "Bearer xapp-secret") => json!({ "ok": true, "url": chat.sockets }),
        _ => json!({ "ok": false, "error": "invalid_auth" }),
    };
    (StatusCode::OK, Json(reply))
}

async fn updates(chat: &Mutex<Chat>, request: &Value) -> (StatusCode, Json<Value>) {
    let offset = request["offset"].as_u64();
    chat.lock().unwrap().offsets.push(offset);
    for _ in 0..50 {
        {
            let mut chat = chat.lock().unwrap();
            if let Some(description) = chat.conflicts.pop_front() {
                return (
                    StatusCode::CONFLICT,
                    Json(json!({ "ok": false, "error_code": 409, "description": description })),
                );
            }
            if !chat.is_forgetful {
                chat.updates.retain(|update| update["update_id"].as_u64() >= offset);
            }
            if !chat.updates.is_empty() {
                return (StatusCode::OK, Json(json!({ "ok": true, "result": chat.updates })));
            }
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    (StatusCode::OK, Json(json!({ "ok": true, "result": [] })))
}
