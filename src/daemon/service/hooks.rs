//! Taking in a webhook. An event is durable before it is acknowledged, and no run is waited for.

use std::sync::Arc;

use axum::http::HeaderMap;

use super::Service;
use crate::daemon::sources::webhook;
use crate::model::event::{Arrival, EventId, Source, SourceId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::routine::Routine;
use crate::model::schedule_state::RoutineState;
use crate::system::load::Surroundings;
use crate::system::os::clock;
use crate::system::os::runtime::blocking;
use crate::system::store::Db;

const MAX_WAITING: u64 = 50_000;
const MAX_WAITING_BYTES: u64 = 1 << 30;

/// A request whose body has yet to be read, with the routines whose secret it may know.
pub struct Delivery {
    name: String,
    headers: HeaderMap,
    takers: Vec<(Arc<Routine>, Surroundings, String, SourceId)>,
}

impl Delivery {
    pub fn may_be_authentic(&self) -> bool {
        !self.takers.is_empty()
    }

    pub fn is_ping(&self) -> bool {
        webhook::is_ping(&self.headers)
    }
}

impl Service {
    /// `None` if no routine listens for it. The secret is read anew each time, so that a changed one needs no reload.
    pub fn expect_webhook(&self, name: String, headers: HeaderMap) -> Option<Delivery> {
        let hook_of = |routine: &Arc<Routine>| {
            routine.hooks().find(|hook| hook.name == name).map(|it| (routine.clone(), it.clone()))
        };
        let listening: Vec<_> = self.engine.as_ref()?.hooked.borrow().values().filter_map(hook_of).collect();
        let (config, is_known) = (self.config(), !listening.is_empty());
        let takers = listening.into_iter().filter_map(|(routine, hook)| {
            let around = Surroundings::of(&config, Some(&routine));
            let secret = around.value(&hook.secret_env).filter(|secret| webhook::may_be_authentic(&headers, secret))?;
            Some((routine, around, secret, Source::Webhook(hook).id()))
        });
        let takers = takers.collect();
        is_known.then_some(Delivery { name, headers, takers })
    }

    /// Returns the new events, or `None` if it is not authentic.
    pub async fn take_webhook(&self, delivery: Delivery, body: Vec<u8>) -> Result<Option<Vec<EventId>>> {
        let (is_ping, Delivery { name, headers, mut takers }, config) = (delivery.is_ping(), delivery, self.config());
        let open = move || {
            takers.retain(|(_, _, secret, _)| webhook::is_authentic(&headers, &body, secret));
            let bodies = std::iter::repeat_n(Arc::new(body), takers.len());
            let arrivals = takers.into_iter().zip(bodies).map(|((routine, around, _, source), body)| {
                let secrets = around.secrets(&config.secret_variables(&routine), None)?;
                Ok((routine.name.clone(), source, webhook::arrival(&name, &headers, body, &secrets)))
            });
            arrivals.collect::<Result<Vec<_>>>()
        };
        let (arrivals, service) = (blocking(open).await?, self.clone());
        if arrivals.is_empty() || is_ping {
            return Ok((!arrivals.is_empty()).then(Vec::new));
        }
        // A task of its own, so that a sender which hangs up cannot come between the commit and the nudge.
        let storing = tokio::spawn(async move {
            let names: Vec<_> = arrivals.iter().map(|(name, ..)| name.clone()).collect();
            let stored = service.store.write(move |db| store(db, &arrivals)).await;
            service.engine.iter().for_each(|engine| names.iter().for_each(|name| engine.nudge(name.clone())));
            stored
        });
        storing.await.unwrap_or_else(|error| Err(Fault::failed(error.to_string()))).map(Some)
    }
}

/// For all of its routines or none, so that the sender's retry doubles nothing.
fn store(db: Db<'_>, arrivals: &[(RoutineName, SourceId, Arrival)]) -> Result<Vec<EventId>> {
    let mut ids = Vec::new();
    for (name, source, arrival) in arrivals {
        let is_finished = db.record(name)?.is_none_or(|record| record.standing.phase.state() == RoutineState::Finished);
        if is_finished || db.source(name, source)?.is_none() {
            return Err(Fault::failed(format!("`{name}` has just stopped listening")));
        }
        let Some(id) = db.add_event(name, source, arrival, clock::now())? else { continue };
        let (count, bytes) = db.backlog(name, source)?;
        if count > MAX_WAITING || bytes > MAX_WAITING_BYTES {
            let full = Fault::refused("the limit of 50,000 waiting events, or 1 GiB of them, is reached");
            return Err(full.fix("send it again later"));
        }
        ids.push(id);
    }
    Ok(ids)
}
