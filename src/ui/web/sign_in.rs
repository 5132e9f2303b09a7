//! The page for somebody who is not signed in.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{STYLE, render};
use crate::model::access::{Lapse, Shut};

fn explained(why: Shut) -> Option<&'static str> {
    Some(match why {
        Shut::NoToken => return None,
        Shut::Link(Lapse::Used) => "This link has been used, and it works only once.",
        Shut::Link(Lapse::Expired) => "This link has expired.",
        Shut::Link(Lapse::Unknown) => {
            "loopd does not know this link. It was revoked or copied in part, or it is over a month old, or from another daemon."
        }
        Shut::SignIn(Lapse::Expired) => "Your sign-in has expired, as each does after 30 days.",
        Shut::SignIn(Lapse::Used | Lapse::Unknown) => {
            "Your sign-in was revoked, or loopd no longer has a record of it."
        }
    })
}

/// The style sheet is behind the gate like all else, so this page carries its own.
pub fn sign_in(why: Shut) -> Response {
    let nonce = uuid::Uuid::new_v4().simple().to_string();
    let policy = format!("default-src 'none'; style-src 'nonce-{nonce}'; base-uri 'none'; frame-ancestors 'none'");
    let headers = [(header::CONTENT_SECURITY_POLICY, policy), (header::WWW_AUTHENTICATE, "Bearer".to_owned())];
    let is_used = why == Shut::Link(Lapse::Used);
    let context = json!({ "nonce": nonce, "style": STYLE, "why": explained(why), "is_used": is_used });
    let page = render::html("sign_in.html", &context);
    (StatusCode::UNAUTHORIZED, headers, page).into_response()
}
