//! A webhook's request: whether its sender knows the secret, and the event that it makes.

use std::sync::Arc;

use axum::http::HeaderMap;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::model::event::{Arrival, MAX_TOLD_BYTES};
use crate::model::text::{clipped, counted, one_line};
use crate::rules::mask::Secrets;

const SIGNATURE: &str = "x-hub-signature-256";
const DELIVERY_IDS: [&str; 4] = ["x-github-delivery", "idempotency-key", "webhook-id", "x-delivery-id"];

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
}

/// By their digests, so that the time taken shows neither the secret's bytes nor its length.
fn is_same(one: &str, other: &str) -> bool {
    Sha256::digest(one).as_slice().ct_eq(Sha256::digest(other).as_slice()).into()
}

fn bears(headers: &HeaderMap, secret: &str) -> bool {
    let parts = header(headers, "authorization").and_then(|value| value.split_once(' '));
    parts.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && is_same(token.trim(), secret))
}

/// Whether its body is worth reading.
pub fn may_be_authentic(headers: &HeaderMap, secret: &str) -> bool {
    bears(headers, secret) || headers.contains_key(SIGNATURE)
}

pub fn is_authentic(headers: &HeaderMap, body: &[u8], secret: &str) -> bool {
    let is_signed = |given: &str| {
        Hmac::<Sha256>::new_from_slice(secret.as_bytes()).is_ok_and(|mac| {
            is_same(
                &given.to_ascii_lowercase(),
                &format!("sha256={}", hex::encode(mac.chain_update(body).finalize().into_bytes())),
            )
        })
    };
    bears(headers, secret) || header(headers, SIGNATURE).is_some_and(is_signed)
}

/// GitHub sends one when a webhook is set up.
pub fn is_ping(headers: &HeaderMap) -> bool {
    header(headers, "x-github-event") == Some("ping")
}

/// The last routine to take a body frees it here, so that it is never in memory more than twice.
pub fn arrival(name: &str, headers: &HeaderMap, body: Arc<Vec<u8>>, secrets: &Secrets) -> Arrival {
    #[derive(Serialize)]
    struct Data<'a, Body> {
        delivery: &'a Option<String>,
        event: &'a Option<String>,
        content_type: Option<String>,
        body: Body,
    }
    let short = |name| header(headers, name).map(|value| one_line(&secrets.mask(value), 200));
    let (delivery, event) = (&DELIVERY_IDS.into_iter().find_map(short), &short("x-github-event"));
    let (content_type, size) = (short("content-type"), body.len());
    let text = secrets.mask(&String::from_utf8_lossy(&body));
    drop(body);
    let mut data = Vec::with_capacity(text.len() + 1024);
    let _ = match serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')) {
        Ok(body) => serde_json::to_writer(&mut data, &Data { delivery, event, content_type, body }),
        Err(_) => serde_json::to_writer(&mut data, &Data { delivery, event, content_type, body: &text }),
    };
    let id = DELIVERY_IDS.into_iter().find_map(|name| header(headers, name));
    let kind = event.as_ref().map(|event| format!(" ({event})")).unwrap_or_default();
    Arrival {
        key: id.map(|id| format!("webhook {name} {}", hex::encode(&Sha256::digest(id)[..16]))),
        summary: format!("POST /hooks/{name}{kind}, {}", counted(size as u64, "byte", "bytes")),
        data: String::from_utf8(data).unwrap_or_default(),
        text: clipped(&text, MAX_TOLD_BYTES / 2),
        ..Arrival::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_githubs_own_example() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let headers = HeaderMap::from_iter([(SIGNATURE.parse().unwrap(), signature.parse().unwrap())]);
        assert!(is_authentic(&headers, b"Hello, World!", "It's a Secret to Everybody"));
        assert!(!is_authentic(&headers, b"Hello, World?", "It's a Secret to Everybody"));
        assert!(!is_authentic(&headers, b"Hello, World!", "It's a secret to everybody"));
    }
}
