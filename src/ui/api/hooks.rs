//! `POST /hooks/NAME`.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{ErrorReply, Service};
use crate::model::fault::{Fault, FaultKind, Result};

const MAX_BODY: usize = 25 << 20;
/// Of all the bodies that are being read or stored.
const IN_MEMORY: usize = 4 * MAX_BODY;
const READ_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Hooks {
    service: Service,
    room: Arc<Semaphore>,
}

impl Hooks {
    pub fn new(service: Service) -> Self {
        Self { service, room: Arc::new(Semaphore::new(IN_MEMORY)) }
    }
}

pub struct Refusal(pub StatusCode, pub Fault);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let hint = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "60")]),
            _ => None,
        };
        (self.0, hint, Json(ErrorReply { error: self.1 })).into_response()
    }
}

fn refusal(status: StatusCode, message: &str, fix: &str) -> Refusal {
    Refusal(status, Fault::refused(message).fix(fix))
}

fn not_authentic() -> Refusal {
    let fix = "send it as `Authorization: Bearer SECRET`, or sign the body with it in X-Hub-Signature-256";
    refusal(StatusCode::UNAUTHORIZED, "the webhook's secret is missing or wrong", fix)
}

/// The reason stays in the log: the sender may be anybody.
fn not_stored(fault: &Fault) -> Refusal {
    tracing::debug!("a webhook was turned away: {fault}");
    refusal(StatusCode::SERVICE_UNAVAILABLE, "the event could not be stored", "send it again later")
}

pub async fn receive(
    State(hooks): State<Hooks>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let announced = headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    let unknown =
        || Refusal(StatusCode::NOT_FOUND, Fault::new(FaultKind::NotFound, "no routine listens for this webhook"));
    let delivery = hooks.service.expect_webhook(name, headers).ok_or_else(unknown)?;
    if !delivery.may_be_authentic() {
        return Err(not_authentic());
    }
    let too_slow = |_| refusal(StatusCode::REQUEST_TIMEOUT, "the body took over 30 seconds", "send it again");
    let (body, _room) =
        tokio::time::timeout(READ_TIME, read(announced, body, &hooks.room)).await.map_err(too_slow)??;
    let is_ping = delivery.is_ping();
    match hooks.service.take_webhook(delivery, body).await {
        Ok(None) => Err(not_authentic()),
        Ok(Some(ids)) => {
            let status = if ids.is_empty() { StatusCode::OK } else { StatusCode::ACCEPTED };
            Ok((status, Json(json!({ "duplicate": ids.is_empty() && !is_ping, "events": ids }))).into_response())
        }
        Err(fault) if fault.kind == FaultKind::Refused => Err(Refusal(StatusCode::TOO_MANY_REQUESTS, fault)),
        Err(fault) => Err(not_stored(&fault)),
    }
}

/// Room is taken as the bytes come, so that a sender cannot hold any by only announcing them.
async fn read(
    announced: Option<usize>,
    body: Body,
    room: &Arc<Semaphore>,
) -> Result<(Vec<u8>, Vec<OwnedSemaphorePermit>), Refusal> {
    let too_large =
        || refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 25 MiB", "send a link to it instead");
    if announced.is_some_and(|length| length > MAX_BODY) {
        return Err(too_large());
    }
    let (mut bytes, mut permits, mut chunks) =
        (Vec::with_capacity(announced.unwrap_or(0)), Vec::<OwnedSemaphorePermit>::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body was cut off", "send it again"))?;
        if bytes.len() + chunk.len() > MAX_BODY {
            return Err(too_large());
        }
        let permit = Arc::clone(room).try_acquire_many_owned(chunk.len() as u32);
        let permit = permit.map_err(|_| not_stored(&Fault::failed("too many large bodies at once")))?;
        match permits.first_mut() {
            Some(held) => held.merge(permit),
            None => permits.push(permit),
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, permits))
}
