//! `POST /hooks/NAME`. An event is durable before it is acknowledged, and no run is waited for.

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

use super::ErrorReply;
use crate::daemon::engine::command::Handle;
use crate::daemon::sources::webhook;
use crate::model::event::{Arrival, Source, SourceId};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RoutineName;
use crate::model::schedule_state::RoutineState;
use crate::system::load::Surroundings;
use crate::system::os::clock;
use crate::system::os::runtime::blocking;
use crate::system::store::{Db, Store};

const MAX_BODY: usize = 25 << 20;
/// Of all the bodies that are being read or stored.
const IN_MEMORY: usize = 4 * MAX_BODY;
const READ_TIME: Duration = Duration::from_secs(30);
const MAX_WAITING: u64 = 50_000;
const MAX_WAITING_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Hooks {
    engine: Handle,
    store: Store,
    room: Arc<Semaphore>,
}

impl Hooks {
    pub fn new(engine: Handle, store: Store) -> Self {
        Self { engine, store, room: Arc::new(Semaphore::new(IN_MEMORY)) }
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
    Refusal(status, Fault::new(FaultKind::Refused, message).fix(fix))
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
    let config = Arc::clone(&hooks.engine.health.borrow().config);
    let wants = |routine: &&Arc<crate::model::routine::Routine>| routine.hooks().any(|hook| hook.name == name);
    let routines: Vec<_> = hooks.engine.hooked.borrow().values().filter(wants).cloned().collect();
    if routines.is_empty() {
        return Err(Refusal(
            StatusCode::NOT_FOUND,
            Fault::new(FaultKind::NotFound, "no routine listens for this webhook"),
        ));
    }
    // The secret is read anew each time, so that a changed one needs no reload.
    let mut takers = Vec::new();
    for routine in routines {
        let (around, hook) =
            (Surroundings::of(&config, Some(&routine)), routine.hooks().find(|hook| hook.name == name).cloned());
        let known = hook.and_then(|hook| Some((around.value(&hook.secret_env)?, Source::Webhook(hook).id())));
        let known = known.filter(|(secret, _)| webhook::may_be_authentic(&headers, secret));
        takers.extend(known.map(|(secret, source)| (routine, around, secret, source)));
    }
    if takers.is_empty() {
        return Err(not_authentic());
    }
    let too_slow = |_| refusal(StatusCode::REQUEST_TIMEOUT, "the body took over 30 seconds", "send it again");
    let (body, _room) =
        tokio::time::timeout(READ_TIME, read(&headers, body, &hooks.room)).await.map_err(too_slow)??;

    let is_ping = webhook::is_ping(&headers);
    let open = move || {
        let authentic = takers.into_iter().filter(|(_, _, secret, _)| webhook::is_authentic(&headers, &body, secret));
        let arrivals = authentic.map(|(routine, around, _, source)| {
            let secrets = around.secrets(&config.secret_variables(&routine), None)?;
            Ok((routine.name.clone(), source, webhook::arrival(&name, &headers, &body, &secrets)))
        });
        arrivals.collect::<Result<Vec<_>>>()
    };
    let arrivals = blocking(open).await.map_err(|fault| not_stored(&fault))?;
    if arrivals.is_empty() {
        return Err(not_authentic());
    }
    if is_ping {
        return Ok(Json(json!({ "events": [], "duplicate": false })).into_response());
    }
    // A task of its own, so that a sender which hangs up cannot come between the commit and the nudge.
    let storing = tokio::spawn(async move {
        let names: Vec<_> = arrivals.iter().map(|(name, ..)| name.clone()).collect();
        let stored = hooks.store.write(move |db| store(db, &arrivals)).await;
        names.into_iter().for_each(|name| hooks.engine.nudge(name));
        stored
    });
    match storing.await.unwrap_or_else(|error| Err(Fault::failed(error.to_string()))) {
        Ok(ids) => {
            let status = if ids.is_empty() { StatusCode::OK } else { StatusCode::ACCEPTED };
            Ok((status, Json(json!({ "duplicate": ids.is_empty(), "events": ids }))).into_response())
        }
        Err(fault) if fault.kind == FaultKind::Refused => Err(Refusal(StatusCode::TOO_MANY_REQUESTS, fault)),
        Err(fault) => Err(not_stored(&fault)),
    }
}

/// Room is taken as the bytes come, so that a sender cannot hold any by only announcing them.
async fn read(
    headers: &HeaderMap,
    body: Body,
    room: &Arc<Semaphore>,
) -> Result<(Vec<u8>, Vec<OwnedSemaphorePermit>), Refusal> {
    let too_large =
        || refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 25 MiB", "send a link to it instead");
    let announced = headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    if announced.is_some_and(|length| length > MAX_BODY) {
        return Err(too_large());
    }
    let (mut bytes, mut permits, mut chunks) =
        (Vec::new(), Vec::<OwnedSemaphorePermit>::new(), body.into_data_stream());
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

/// For all of its routines or none, so that the sender's retry doubles nothing.
fn store(db: Db<'_>, arrivals: &[(RoutineName, SourceId, Arrival)]) -> Result<Vec<crate::model::event::EventId>> {
    let mut ids = Vec::new();
    for (name, source, arrival) in arrivals {
        let is_finished = db.record(name)?.is_none_or(|record| record.standing.phase.state() == RoutineState::Finished);
        if is_finished || db.source(name, source)?.is_none() {
            return Err(Fault::failed(format!("`{name}` has just stopped listening")));
        }
        let Some(id) = db.add_event(name, source, arrival, clock::now())? else { continue };
        let (count, bytes) = db.backlog(name, source)?;
        if count > MAX_WAITING || bytes > MAX_WAITING_BYTES {
            let full =
                Fault::new(FaultKind::Refused, "the limit of 50,000 waiting events, or 1 GiB of them, is reached");
            return Err(full.fix("send it again later"));
        }
        ids.push(id);
    }
    Ok(ids)
}
