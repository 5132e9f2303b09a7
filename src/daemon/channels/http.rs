//! Posting to a service, and reading its refusal.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use crate::model::notice::{DeliveryError, DeliveryErrorKind};
use crate::model::period::Period;
use crate::system::os::clock;
use crate::system::os::http::{client, root_cause, whole};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 8 * 1024;

pub struct Request {
    pub url: Url,
    pub content_type: &'static str,
    pub body: String,
    pub token: Option<String>,
    pub headers: Vec<(&'static str, String)>,
    /// Where a 429's JSON gives the seconds to wait, as a JSON pointer.
    pub wait_field: Option<&'static str>,
    pub timeout: Duration,
}

impl Request {
    pub fn json(url: Url, body: &Value) -> Self {
        Self {
            url,
            content_type: "application/json",
            body: body.to_string(),
            token: None,
            headers: Vec::new(),
            wait_field: None,
            timeout: TIMEOUT,
        }
    }
}

/// reqwest's own message holds the address.
pub fn failed(error: reqwest::Error) -> DeliveryError {
    let kind = if error.is_builder() { DeliveryErrorKind::Misconfigured } else { DeliveryErrorKind::Down };
    DeliveryError { kind, why: root_cause(&error.without_url()).to_string() }
}

/// Null if it is no JSON.
pub async fn json(reply: Response) -> Value {
    serde_json::from_slice(&whole(reply).await.2).unwrap_or_default()
}

pub async fn post(request: Request) -> Result<Response, DeliveryError> {
    // A redirect would turn the POST into a GET, which succeeds and delivers nothing.
    let client = client(request.url.as_str(), request.timeout, false).map_err(failed)?;
    let post = client.post(request.url).header(CONTENT_TYPE, request.content_type).body(request.body);
    let post = request.headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
    send(post, request.token, request.wait_field).await
}

/// Any status but a success is an error.
pub async fn send(
    request: RequestBuilder,
    token: Option<String>,
    wait_field: Option<&str>,
) -> Result<Response, DeliveryError> {
    let mut reply = token.into_iter().fold(request, RequestBuilder::bearer_auth).send().await.map_err(failed)?;
    let status = reply.status();
    if status.is_success() {
        return Ok(reply);
    }

    let mut body = Vec::new();
    while body.len() < MAX_REPLY
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let in_body = wait_field.and_then(|field| serde_json::from_slice::<Value>(&body).ok()?.pointer(field)?.as_f64());
    let in_header = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).and_then(retry_after);
    let wait = in_body.map(seconds).max(in_header);
    let kind = match status.as_u16() {
        429 => DeliveryErrorKind::Throttled(wait),
        503 if wait.is_some() => DeliveryErrorKind::Throttled(wait),
        408 | 500.. => DeliveryErrorKind::Down,
        300..=399 | 401 | 403..=405 | 410 => DeliveryErrorKind::Misconfigured,
        _ => DeliveryErrorKind::Rejected,
    };
    Err(DeliveryError {
        kind,
        why: format!("{status}: {}", String::from_utf8_lossy(&body)).trim_end_matches([' ', ':']).to_owned(),
    })
}

fn seconds(seconds: f64) -> Period {
    Period::millis((seconds.clamp(0.0, 1e7) * 1000.0).ceil() as i64)
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Period> {
    let date = || jiff::fmt::rfc2822::parse(value).ok().map(|at| Period::between(clock::now(), at.timestamp()));
    value.trim().parse().ok().map(seconds).or_else(date)
}
