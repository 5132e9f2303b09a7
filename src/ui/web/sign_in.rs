//! The page for somebody who is not signed in.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{STYLE, render};

/// The style sheet is behind the gate like all else, so this page carries its own.
pub fn sign_in() -> Response {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let policy = format!("default-src 'none'; style-src 'nonce-{nonce}'; base-uri 'none'; frame-ancestors 'none'");
    let headers = [(header::CONTENT_SECURITY_POLICY, policy), (header::WWW_AUTHENTICATE, "Bearer".to_owned())];
    let page = render::html("sign_in.html", &json!({ "nonce": nonce, "style": STYLE }));
    (StatusCode::UNAUTHORIZED, headers, page).into_response()
}
