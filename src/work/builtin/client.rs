//! One model call: streamed, counted, and tried again if that may help.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Dialect, Turn, report};
use crate::model::lines::Lines;
use crate::model::period::Period;
use crate::model::tokens::{Call, Usage};
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::system::os::{clock, http};
use crate::work::agent::built_in::{Brief, Report};
use crate::work::meter::reply::{Tally, event_data};
use crate::work::meter::{Api, errors};

const RETRIES: u32 = 3;
/// Far more than a model writes. It bounds the memory that a broken server can take.
const MAX_REPLY: usize = 64 << 20;
const BYTES_PER_TOKEN: usize = 4;

pub struct Failure {
    pub said: String,
    pub trouble: Option<ProviderError>,
}

impl Failure {
    pub fn new(said: impl Into<String>) -> Self {
        Self { said: said.into(), trouble: None }
    }

    fn of_provider(status: Option<u16>, headers: &HeaderMap, body: &Value) -> Self {
        let said = format!("the provider answered {}", errors::describe(status, body));
        Self { said, trouble: errors::classify(status, headers, body, clock::now()) }
    }

    fn unreachable(said: String) -> Self {
        Self { trouble: Some(ProviderError::new(ProviderErrorKind::Unreachable, &said)), said }
    }

    /// How long to wait before another try, if one may help.
    fn wait(&self, retries: u32) -> Option<Duration> {
        let doubling = Period::millis(500).times(1 << retries);
        let wait = match self.trouble.as_ref().filter(|_| retries < RETRIES)?.kind {
            ProviderErrorKind::Limit(Some(reset)) => Period::between(clock::now(), reset).max(doubling),
            ProviderErrorKind::Limit(None) | ProviderErrorKind::Overload | ProviderErrorKind::Unreachable => doubling,
            _ => return None,
        };
        (wait <= Period::WORTH_WAITING).then(|| wait.as_duration())
    }
}

pub struct Client<'a> {
    brief: &'a Brief,
    http: reqwest::Client,
    calls: u64,
}

impl<'a> Client<'a> {
    pub fn new(brief: &'a Brief) -> Result<Self, Failure> {
        let http =
            http::streaming_client(&brief.url).map_err(|error| Failure::new(http::root_cause(&error).to_string()))?;
        Ok(Self { brief, http, calls: 0 })
    }

    pub async fn ask<D: Dialect>(&mut self, request: &Value) -> Result<Turn, Failure> {
        let (body, mut retries) = (request.to_string(), 0);
        loop {
            let failure = match self.attempt::<D>(&body).await {
                Ok(turn) => return Ok(turn),
                Err(failure) => failure,
            };
            let Some(wait) = failure.wait(retries) else { return Err(failure) };
            report(&Report::Log(format!("[loopd] {}; trying again", failure.said)));
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    async fn attempt<D: Dialect>(&mut self, body: &str) -> Result<Turn, Failure> {
        let url = format!("{}{}", self.brief.url, D::PATH);
        let cut = |error: reqwest::Error| Failure::unreachable(format!("{url}: {}", http::root_cause(&error)));
        let mut request = self.http.post(&url).header("content-type", "application/json").body(body.to_owned());
        if let Some((name, value)) = self.brief.key.as_deref().map(|key| D::API.key_header(key)) {
            request = request.header(name, value);
        }
        if D::API == Api::Messages {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let mut response = request.send().await.map_err(cut)?;
        if !response.status().is_success() {
            let (status, headers, body) = http::whole(response).await;
            return Err(Failure::of_provider(Some(status.as_u16()), &headers, &errors::read_body(&body)));
        }

        let (mut reply, mut tally, mut lines, mut whole) =
            (D::default(), Tally::new(D::API), Lines::default(), Vec::new());
        let mut take = |bytes: &[u8]| {
            lines.feed(bytes, |line| {
                if let Some(event) = line.and_then(event_data).and_then(|data| serde_json::from_slice(data).ok()) {
                    tally.event(&event);
                    reply.take(&event);
                }
            });
        };
        let mut ending = Ok(());
        while whole.len() < MAX_REPLY {
            let Some(chunk) = response.chunk().await.unwrap_or_else(|error| (ending = Err(cut(error)), None).1) else {
                break;
            };
            take(&chunk);
            whole.extend_from_slice(&chunk);
        }
        take(b"\n");
        // Some servers do not stream when tools are on offer.
        if let Ok(unstreamed) = serde_json::from_slice(&whole) {
            tally.whole(&unstreamed);
            reply.take(&unstreamed);
        }
        let turn = reply.into_turn();
        self.count(&tally, body.len(), &turn);
        match &tally.error {
            Some(error) => Err(Failure::of_provider(None, &HeaderMap::new(), error)),
            None if tally.has_stopped => Ok(turn),
            None => {
                ending.and(Err(Failure::unreachable(format!("{url}: its reply was cut off, or is not this API's"))))
            }
        }
    }

    fn count(&mut self, tally: &Tally, request_bytes: usize, turn: &Turn) {
        let [input, output] = [request_bytes, turn.messages.iter().map(|it| it.to_string().len()).sum()]
            .map(|bytes| (bytes / BYTES_PER_TOKEN) as u64);
        let guess = tally.has_begun.then_some(Usage { input, output, ..Usage::default() });
        self.calls += 1;
        let (id, model) = (&self.calls.to_string(), &self.brief.model);
        let guessed = || guess.map(|usage| vec![Call { estimated: true, ..Call::new(id, model, usage) }]);
        let calls = tally.calls(id, model).or_else(guessed).into_iter().flatten();
        calls.filter(|call| !call.usage.is_nothing()).for_each(|call| report(&Report::Used(call)));
    }
}
