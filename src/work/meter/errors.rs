//! Classing a provider's error by its status, its codes and its headers.

use axum::http::HeaderMap;
use jiff::Timestamp;
use serde_json::Value;

use crate::model::period::Period;
use crate::model::text::{listed, one_line};
use crate::model::trouble::{ProviderError, ProviderErrorKind};

/// The first that fits decides: an empty account, for one, also comes with the codes of a rate limit.
const CODES: [(ProviderErrorKind, &str); 5] = [
    (ProviderErrorKind::Overflow, "context_length_exceeded exceed_context_size_error request_too_large"),
    (
        ProviderErrorKind::Billing,
        "insufficient_quota billing_error billing_hard_limit_reached credit_balance_exhausted enforced_spend_limit_reached \
         api_key_spend_limit_exceeded project_spend_limit_exceeded organization_spend_limit_exceeded \
         organization_usage_limit_exceeded",
    ),
    (ProviderErrorKind::Auth, "authentication_error invalid_api_key API_KEY_INVALID UNAUTHENTICATED"),
    (ProviderErrorKind::Limit(None), "rate_limit_error rate_limit_exceeded usage_limit_reached RESOURCE_EXHAUSTED"),
    (ProviderErrorKind::Overload, "overloaded_error server_is_overloaded server_error api_error UNAVAILABLE"),
];
/// Errors that have no code of their own, by how the provider's own message starts.
const OPENINGS: [(ProviderErrorKind, &str); 7] = [
    // OpenAI calls this a rate limit, though no wait makes the request fit.
    (ProviderErrorKind::Overflow, "Request too large"),
    (ProviderErrorKind::Overflow, "prompt is too long"),
    (ProviderErrorKind::Overflow, "The input token count"),
    (ProviderErrorKind::Billing, "Your credit balance is too low"),
    (ProviderErrorKind::Billing, "You have reached your specified API usage limits"),
    (ProviderErrorKind::Billing, "You have reached your specified workspace API usage limits"),
    // Codex's words for an empty account, which it classes as a plan's limit.
    (ProviderErrorKind::Billing, "Quota exceeded. Check your plan and billing"),
];
/// Anthropic's words and Claude Code's for a conversation that the plan does not cover. It comes as a rate limit.
const LONG_CONTEXT: [&str; 2] = ["required for long context", "required for 1M context"];
/// How Gemini says that the plan does not have this model. It may name a delay all the same.
const NO_QUOTA: &str = "limit: 0";

/// An error that is not JSON, such as a gateway's page, is taken as text.
pub fn read_body(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into())
}

/// The provider's words, on one line. `status` is `None` for an error inside a stream.
pub fn describe(status: Option<u16>, body: &Value) -> String {
    let error = error_in(body);
    let words = [&error["message"], error, &body["message"], body].into_iter().find_map(Value::as_str);
    let parts = status.map(|status| status.to_string()).into_iter().chain(words.map(|words| one_line(words, 2000)));
    parts.collect::<Vec<_>>().join(" ").trim_end().to_owned()
}

fn error_in(body: &Value) -> &Value {
    &body.get(0).unwrap_or(body)["error"]
}

/// `None` for an error that is only about this one request.
pub fn classify(status: Option<u16>, headers: &HeaderMap, body: &Value, now: Timestamp) -> Option<ProviderError> {
    let error = error_in(body);
    let details = || error["details"].as_array().into_iter().flatten();
    let fields = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
    let codes: Vec<_> = fields.into_iter().chain(details().map(|it| &it["reason"])).filter_map(Value::as_str).collect();
    let message = error["message"].as_str().unwrap_or_default();
    let by_words = by_words(message).filter(|_| matches!(status, None | Some(400 | 429)));
    let by_status = status.or_else(|| error["code"].as_u64()?.try_into().ok()).and_then(ProviderErrorKind::of_status);
    let kind = match by_words.or(by_codes(&codes)).or(by_status)? {
        ProviderErrorKind::Limit(_) => ProviderErrorKind::Limit(reset(headers, error, now)),
        kind => kind,
    };
    Some(ProviderError::new(kind, describe(status, body)))
}

pub fn by_codes(codes: &[&str]) -> Option<ProviderErrorKind> {
    CODES.into_iter().find(|(_, known)| codes.iter().any(|code| listed(known, code))).map(|(kind, _)| kind)
}

fn by_words(message: &str) -> Option<ProviderErrorKind> {
    // An agent puts a label or a status of its own before the provider's words.
    let opens_with =
        |words: &str| message.split(": ").take(3).any(|it| it.trim_start_matches(is_status).starts_with(words));
    let goes_on = |rest: &str| rest.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
    match OPENINGS.into_iter().find(|(_, opening)| opens_with(opening)) {
        Some((kind, _)) => Some(kind),
        None if LONG_CONTEXT.iter().any(|words| message.contains(words)) => Some(ProviderErrorKind::Overflow),
        None => message.split(NO_QUOTA).skip(1).any(|rest| !goes_on(rest)).then_some(ProviderErrorKind::Billing),
    }
}

fn is_status(c: char) -> bool {
    c.is_ascii_digit() || c == ' '
}

/// The trouble in an error that an agent reports: as the agent classes it, unless the provider's words in it say more.
pub fn as_worded(kind: Option<ProviderErrorKind>, said: &str) -> Option<ProviderError> {
    let is_open = matches!(kind, None | Some(ProviderErrorKind::Limit(_)));
    by_words(said).filter(|_| is_open).or(kind).map(|kind| ProviderError::new(kind, said))
}

fn reset(headers: &HeaderMap, error: &Value, now: Timestamp) -> Option<Timestamp> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name: &str| header(name)?.parse::<f64>().ok();
    let after = |seconds: f64| Period::millis((seconds * 1000.0) as i64).after(now);
    let at = |seconds: f64| Timestamp::from_second(seconds as i64).ok();
    let delay = |detail: &Value| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok();
    let date = |text| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let stated = [
        error["resets_at"].as_f64().and_then(at),
        error["resets_in_seconds"].as_f64().map(after),
        number("retry-after-ms").map(|millis| after(millis / 1000.0)),
        number("retry-after").map(after),
        header("retry-after").and_then(date),
        number("anthropic-ratelimit-unified-reset").and_then(at),
        error["details"].as_array().into_iter().flatten().find_map(delay).map(after),
    ];
    stated.into_iter().flatten().next()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(status: u16, header: Option<(&'static str, &str)>, error: Value) -> Option<ProviderErrorKind> {
        let headers = header.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        classify(Some(status), &headers, &json!({ "error": error }), Timestamp::from_second(1000).unwrap())
            .map(|it| it.kind)
    }

    #[test]
    fn codes_beat_the_status_and_words_decide_nothing_else() {
        for (status, error, expected) in [
            (429, json!({ "type": "insufficient_quota" }), Some(ProviderErrorKind::Billing)),
            (
                400,
                json!({ "status": "INVALID_ARGUMENT", "details": [{ "reason": "API_KEY_INVALID" }] }),
                Some(ProviderErrorKind::Auth),
            ),
            (400, json!({ "code": "context_length_exceeded" }), Some(ProviderErrorKind::Overflow)),
            (400, json!({ "message": "prompt is too long: 9 > 8" }), Some(ProviderErrorKind::Overflow)),
            (
                429,
                json!({ "code": "rate_limit_exceeded", "message": "Request too large for m" }),
                Some(ProviderErrorKind::Overflow),
            ),
            (529, json!("busy"), Some(ProviderErrorKind::Overload)),
            (400, json!({ "message": "429 rate limit, 401, overloaded" }), None),
            (404, Value::Null, None),
        ] {
            assert_eq!(kind(status, None, error), expected, "{status}");
        }
    }

    #[test]
    fn a_limit_that_no_wait_lifts_is_known_in_an_agents_words_too() {
        let limit = Some(ProviderErrorKind::Limit(None));
        for (class, said, expected) in [
            (limit, "rate limit exceeded: Request too large for m", Some(ProviderErrorKind::Overflow)),
            (limit, "API Error: Usage credits required for 1M context · turn on", Some(ProviderErrorKind::Overflow)),
            (
                None,
                "API Error: 400 You have reached your specified API usage limits.",
                Some(ProviderErrorKind::Billing),
            ),
            (
                limit,
                "[API Error: Over.\n* Quota exceeded for metric: m, limit: 0, model: p]",
                Some(ProviderErrorKind::Billing),
            ),
            (limit, "Quota exceeded for metric: m, limit: 0", Some(ProviderErrorKind::Billing)),
            (limit, "Quota exceeded for metric: m, limit: 0.5, model: p", limit),
            (Some(ProviderErrorKind::Auth), "limit: 0", Some(ProviderErrorKind::Auth)),
            (None, "the file says: a: b: Request too large", None),
        ] {
            assert_eq!(as_worded(class, said).map(|it| it.kind), expected, "{said}");
        }
    }

    #[test]
    fn a_reset_is_read_wherever_a_provider_puts_it() {
        for (header, error) in [
            (Some(("retry-after", "60")), json!({})),
            (Some(("retry-after", "Thu, 01 Jan 1970 00:17:40 GMT")), json!({})),
            (Some(("retry-after-ms", "60000")), json!({})),
            (Some(("anthropic-ratelimit-unified-reset", "1060")), json!({})),
            (None, json!({ "type": "usage_limit_reached", "resets_at": 1060 })),
            (None, json!({ "details": [{}, { "retryDelay": "60s" }] })),
        ] {
            assert_eq!(
                kind(429, header, error),
                Some(ProviderErrorKind::Limit(Timestamp::from_second(1060).ok())),
                "{header:?}"
            );
        }
        assert_eq!(kind(429, Some(("retry-after", "soon")), json!({})), Some(ProviderErrorKind::Limit(None)));
    }
}
