//! The proxy's listener. It lets in only requests that carry the pass's token, and hands them on.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::wire::{Endpoint, KEY_HEADERS, error_body};

const MAX_REQUEST: usize = 64 << 20;

pub struct Visit {
    pub endpoint: Endpoint,
    pub method: Method,
    /// With no token in it.
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A request, and where its answer goes. That end closes when the agent hangs up.
pub type Knock = (Visit, oneshot::Sender<Response>);

pub fn refusal(status: StatusCode, message: &str) -> Response {
    let retry = if status.is_server_error() { "true" } else { "false" };
    (status, [("x-should-retry", retry)], Json(error_body(status, message))).into_response()
}

/// Whether a key header's value is the token.
pub fn holds_token(value: &[u8], token: &str) -> bool {
    value.rsplit(|byte| *byte == b' ').next().is_some_and(|key| key.ct_eq(token.as_bytes()).into())
}

pub async fn serve(listener: TcpListener, token: Arc<str>, knocks: mpsc::Sender<Knock>) {
    let answer = async move |request: Request| match admit(request, &token).await {
        Ok(visit) => {
            let (reply, replied) = oneshot::channel();
            let _ = knocks.send((visit, reply)).await;
            replied.await.unwrap_or_else(|_| refusal(StatusCode::UNAUTHORIZED, "this token's pass has ended"))
        }
        Err((status, why)) => refusal(status, &why),
    };
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let _ = axum::serve(listener, axum::Router::new().fallback(answer)).await;
}

async fn admit(request: Request, token: &str) -> Result<Visit, (StatusCode, String)> {
    let (parts, body) = request.into_parts();
    let whole = parts.uri.path();
    let (first, rest) = whole.split_at(whole.match_indices('/').nth(1).map_or(whole.len(), |(at, _)| at));
    let in_path = holds_token(first.trim_start_matches('/').as_bytes(), token);
    let mut keys = KEY_HEADERS.iter().filter_map(|name| parts.headers.get(*name));
    if !in_path && !keys.any(|value| holds_token(value.as_bytes(), token)) {
        return Err((StatusCode::UNAUTHORIZED, "this request does not carry the token of a live pass".to_owned()));
    }
    if parts.headers.contains_key(header::UPGRADE) && parts.method == Method::GET {
        return Err((StatusCode::UPGRADE_REQUIRED, "a WebSocket cannot be metered; use HTTP".to_owned()));
    }
    let path = if in_path { rest } else { whole }.to_owned();
    let Some(endpoint) = Endpoint::of(&parts.method, &path) else {
        return Err((
            StatusCode::NOT_FOUND,
            format!("{} {path} cannot be metered, so it is not passed on", parts.method),
        ));
    };
    let too_large = |_| (StatusCode::PAYLOAD_TOO_LARGE, "the request is over 64 MiB, or was cut off".to_owned());
    let body = axum::body::to_bytes(body, MAX_REQUEST).await.map_err(too_large)?;
    let query = parts.uri.query().map(str::to_owned);
    Ok(Visit { endpoint, method: parts.method, path, query, headers: parts.headers, body })
}
