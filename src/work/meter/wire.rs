//! The providers' APIs: which paths call a model, and how each one spells a key and an error.

use axum::http::{Method, StatusCode};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Messages,
    Responses,
    Chat,
    Gemini,
}

/// The headers in which a key can travel.
pub const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Model(Api),
    /// It costs no tokens: a count of them, a list of models, or Codex's web search.
    Free,
}

impl Endpoint {
    /// `None` for everything else, such as batches and embeddings, which would be paid for and not metered.
    pub fn of(method: &Method, path: &str) -> Option<Self> {
        let ends = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        match *method {
            Method::POST if ends(&["/messages"]) => Some(Self::Model(Api::Messages)),
            Method::POST if ends(&["/responses"]) => Some(Self::Model(Api::Responses)),
            Method::POST if ends(&["/chat/completions"]) => Some(Self::Model(Api::Chat)),
            Method::POST if ends(&[":generateContent", ":streamGenerateContent"]) => Some(Self::Model(Api::Gemini)),
            Method::POST if ends(&["/count_tokens", "/input_tokens", ":countTokens", "/alpha/search"]) => {
                Some(Self::Free)
            }
            Method::GET if path.rsplit('/').take(2).any(|part| part == "models") => Some(Self::Free),
            _ => None,
        }
    }
}

impl Api {
    /// The cap for a call that names none, to a model whose own is not known. Chat's is lower, as many of its servers refuse more than their model can write.
    pub fn default_cap(self) -> u64 {
        if self == Self::Chat { 8192 } else { 32_000 }
    }

    /// OpenAI's own Chat API wants the newer name for the cap, which many other servers ignore.
    pub fn chat_cap_key(provider: &str) -> &'static str {
        let is_openai = ["api.openai.com", ".azure.com"].iter().any(|host| provider.contains(host));
        if is_openai { "max_completion_tokens" } else { "max_tokens" }
    }

    pub fn key_header(self, key: &str) -> (&'static str, String) {
        match self {
            Self::Messages => ("x-api-key", key.to_owned()),
            Self::Responses | Self::Chat => ("authorization", format!("Bearer {key}")),
            Self::Gemini => ("x-goog-api-key", key.to_owned()),
        }
    }

    /// A status that this API's clients do not retry.
    pub fn refusal_status(self) -> StatusCode {
        if self == Self::Responses { StatusCode::BAD_REQUEST } else { StatusCode::PAYMENT_REQUIRED }
    }
}

/// Anthropic's answer for a thread that it has forgotten, on which its clients send the whole conversation.
pub fn thread_not_found(message: &str) -> (StatusCode, Value) {
    let mut body = error_body(StatusCode::NOT_FOUND, message);
    body["error"]["details"] = json!({ "error_code": "thread_not_found" });
    (StatusCode::NOT_FOUND, body)
}

/// An error of the proxy's own, in a shape that the clients of every API can read.
pub fn error_body(status: StatusCode, message: &str) -> Value {
    let error = json!({ "type": "loopd_proxy", "code": status.as_u16(), "message": format!("loopd: {message}") });
    json!({ "type": "error", "error": error })
}
