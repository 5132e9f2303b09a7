//! One call through the proxy: reserve, send, pass the reply on, settle.

use std::io;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::{mpsc, oneshot};

use super::account::{Account, BOOKED};
use super::bound::{Contents, Known, Unseen};
use super::errors;
use super::listener::{Visit, refusal};
use super::proxy::{Proxy, end_to_end};
use super::reader::Reader;
use super::reply::Tally;
use super::request::Request;
use super::wire::{self, Api, Endpoint};
use crate::model::limit::{Ask, Grant};
use crate::model::money::{Price, Rates};
use crate::model::period::Period;
use crate::model::step::{Ledger, WorkEnd};
use crate::model::text::one_line;
use crate::model::tokens::{Call, Usage};
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::system::os::{clock, http};

/// How often a waiting call looks again, for room that another process has made.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// How long the counts may take to follow the last word, once nobody is listening.
const LAST_COUNT: Duration = Duration::from_secs(2);
/// Errors in a row that the agent may retry by itself. Some agents would never give up.
const STRIKES: u32 = 5;

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Exchange<'a, L> {
    proxy: &'a Proxy,
    account: &'a Account<'a, L>,
    reply: Option<oneshot::Sender<Response>>,
}

/// A call whose worst case is set aside.
struct Reserved {
    ask: Ask,
    cap: u64,
    contents: Contents,
    sent_at: Instant,
    /// Empty until it is settled.
    settled: Vec<Call>,
}

impl<'a, L: Ledger> Exchange<'a, L> {
    pub fn new(proxy: &'a Proxy, account: &'a Account<'a, L>, reply: oneshot::Sender<Response>) -> Self {
        Self { proxy, account, reply: Some(reply) }
    }

    pub async fn carry_out(mut self, visit: Visit) {
        self.proxy.traffic().pulse += 1;
        let outcome = match (self.proxy.onward(&visit), visit.endpoint) {
            (None, _) => Err(refusal(StatusCode::NOT_FOUND, "this path leads away from the agent's provider")),
            (Some(onward), Endpoint::Free) => self.relay(onward.body(visit.body)).await,
            (Some(onward), Endpoint::Model(api)) => self.meter(api, &visit, onward).await,
        };
        outcome.unwrap_or_else(|response| self.answer(response));
    }

    fn answer(&mut self, response: Response) {
        drop(self.reply.take().map(|reply| reply.send(response)));
    }

    /// `None` if the agent hangs up, or is gone, first.
    async fn while_wanted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let reply = self.reply.as_mut()?;
        tokio::select! {
            biased;
            () = reply.closed() => None,
            () = self.proxy.closed() => None,
            done = work => Some(done),
        }
    }

    async fn relay(&mut self, onward: reqwest::RequestBuilder) -> Result<(), Response> {
        let exchange = async { Ok(http::whole(onward.send().await?).await) };
        let Some(answer) = self.while_wanted(exchange).await else { return Ok(()) };
        Err(answer.map_or_else(
            |error| no_answer(&error),
            |(status, headers, body)| (status, end_to_end(&headers), body).into_response(),
        ))
    }

    /// The error is an answer that has yet to be given.
    async fn meter(&mut self, api: Api, visit: &Visit, onward: reqwest::RequestBuilder) -> Result<(), Response> {
        let bad = |why: String| refusal(StatusCode::BAD_REQUEST, &why);
        let number = {
            let mut traffic = self.proxy.traffic();
            traffic.calls += 1;
            traffic.calls
        };
        let request = Request::read(api, &visit.path, &visit.body).map_err(bad)?;
        let (provider, hasher) = (&self.proxy.upstream.url, known().hasher());
        let contents = Contents::of(&request, provider, &hasher);
        let input = known().bound(&contents).map_err(|unseen| match (api, unseen) {
            (Api::Messages, Unseen::Reply) => {
                let (status, body) = wire::thread_not_found(&unseen.to_string());
                (status, Json(body)).into_response()
            }
            _ => bad(unseen.to_string()),
        })?;
        let (id, model, rounds) = (format!("proxied {number}"), one_line(&request.model, 100), request.rounds());
        let price = self.dearest_price(&model, &request.fallback_models()).await;
        let (input, output, answers) =
            (input.saturating_mul(rounds), request.cap(), request.answers().saturating_mul(rounds));
        let ask = Ask { id, model, input, output, answers, asks_long_cache: contents.asks_long_cache, price };
        let Some(cap) = self.reserve(&ask).await else {
            // An agent that is refused hangs up on its other calls, which would then be booked at their worst.
            let proxy = self.proxy;
            let others_end = async {
                while proxy.traffic().in_flight > 0 {
                    tokio::time::sleep(LOOK_AGAIN / 10).await;
                }
            };
            self.while_wanted(others_end).await;
            let why = self.account.halted().map(|(end, _)| end.to_string()).unwrap_or_default();
            return Err(refusal(api.refusal_status(), &why));
        };

        self.proxy.traffic().in_flight += 1;
        let onward = onward.body(request.with_cap(cap, provider).into_owned());
        let mut call = Reserved { ask, cap, contents, sent_at: Instant::now(), settled: Vec::new() };
        let outcome = self.send(onward, Reader::new(api, request.omits_usage()), &mut call).await;
        if call.settled.is_empty() {
            self.account.book(vec![call.ask.at_worst(cap)], true).await;
        }
        self.proxy.traffic().in_flight -= 1;
        outcome
    }

    /// Of all the models that may answer.
    async fn dearest_price(&self, model: &str, fallbacks: &[String]) -> Option<Price> {
        let look_up =
            async |model| self.account.price(model).await.inspect_err(|it| self.account.fail(it)).ok().flatten();
        let mut price = look_up(model).await;
        for other in fallbacks {
            let theirs = look_up(other).await.unwrap_or_else(|| Price::flat(Rates::assumed_for(other)));
            price = price.map(|price| Price::dearest_of([price, theirs]));
        }
        price
    }

    /// The cap that it may go out with.
    async fn reserve(&mut self, ask: &Ask) -> Option<u64> {
        while self.account.halted().is_none() {
            // Before the ledger is asked, so that no booking is missed.
            let booked = BOOKED.notified();
            if let Grant::Go(cap) = self.account.reserve(ask).await? {
                return Some(cap);
            }
            self.proxy.traffic().pulse += 1;
            self.while_wanted(tokio::time::timeout(LOOK_AGAIN, booked)).await.map(drop)?;
        }
        None
    }

    /// Settles the call if it learns what that cost.
    async fn send(
        &mut self,
        onward: reqwest::RequestBuilder,
        reader: Reader,
        call: &mut Reserved,
    ) -> Result<(), Response> {
        if self.while_wanted(async {}).await.is_none() {
            self.release(call).await;
            return Ok(());
        }
        match self.while_wanted(onward.send()).await {
            None => Ok(()),
            Some(Ok(response)) if response.status().is_success() => {
                self.pass_on(response, reader, call).await;
                Ok(())
            }
            Some(Ok(response)) => {
                // A gateway that gave up waiting does not know whether the model went on.
                if !matches!(response.status().as_u16(), 504 | 524) {
                    self.release(call).await;
                }
                let Some((status, headers, body)) = self.while_wanted(http::whole(response)).await else {
                    return Ok(());
                };
                let json = errors::read_body(&body);
                self.note(errors::classify(Some(status.as_u16()), &headers, &json, clock::now()), status);
                if status.is_redirection() {
                    // Following it would take the agent past the meter.
                    return Err(refusal(
                        StatusCode::BAD_REQUEST,
                        "the provider redirects this call; correct `base_url`",
                    ));
                }
                Err((status, end_to_end(&headers), body).into_response())
            }
            Some(Err(error)) => {
                if error.is_connect() {
                    self.release(call).await;
                }
                let said = format!("{}: {}", self.proxy.upstream.url, http::root_cause(&error));
                self.note(Some(ProviderError::new(ProviderErrorKind::Unreachable, said)), StatusCode::BAD_GATEWAY);
                Err(no_answer(&error))
            }
        }
    }

    /// Passes a reply on as it comes. Its usage is booked before the agent gets the part that holds it.
    async fn pass_on(&mut self, mut response: reqwest::Response, mut reader: Reader, call: &mut Reserved) {
        let (agent, mut parts) = mpsc::channel::<io::Result<Bytes>>(4);
        let body = Body::from_stream(futures_util::stream::poll_fn(move |context| parts.poll_recv(context)));
        self.answer((response.status(), end_to_end(response.headers()), body).into_response());
        let (proxy, mut has_failed) = (self.proxy, false);
        let gone = async || tokio::select! { () = agent.closed() => {}, () = proxy.closed() => {} };
        loop {
            let grace = if reader.tally.has_stopped && call.settled.is_empty() { LAST_COUNT } else { Duration::ZERO };
            let given_up = async {
                gone().await;
                if !grace.is_zero() {
                    tokio::time::sleep(grace).await;
                }
            };
            let chunk = tokio::select! {
                biased;
                () = given_up => break,
                chunk = response.chunk() => chunk,
            };
            proxy.traffic().pulse += 1;
            let is_last = !matches!(chunk, Ok(Some(_)));
            let part = chunk.map(|chunk| reader.feed(chunk)).map_err(io::Error::other);
            if let Some(error) = reader.tally.error.as_ref().filter(|_| !std::mem::replace(&mut has_failed, true)) {
                self.note(errors::classify(None, &HeaderMap::new(), error, clock::now()), response.status());
            }
            self.settle(&reader.tally, call).await;
            tokio::select! {
                _ = agent.send(part) => {}
                () = gone() => {}
            }
            if is_last {
                break;
            }
        }
    }

    /// Books what the reply has told so far, if that is final and new.
    async fn settle(&self, tally: &Tally, call: &mut Reserved) {
        let Reserved { ask, cap, contents, sent_at, settled } = call;
        let Some((usage, used)) = tally.usage().zip(tally.calls(&ask.id, &ask.model)) else {
            if let Some(usage) =
                tally.estimate(ask.at_worst(*cap).usage, sent_at.elapsed()).filter(|_| settled.is_empty())
            {
                *settled = vec![Call { estimated: true, ..Call::new(&ask.id, &ask.model, usage) }];
                self.account.book(settled.clone(), true).await;
            }
            return;
        };
        if std::mem::replace(settled, used.clone()) == used {
            return;
        }
        // After a compaction, the top level counts less than the request held.
        let largest = used.iter().map(|call| call.usage).chain([usage]).max_by_key(|it| it.whole_input());
        known().learn(contents, Usage { output: usage.output, ..largest.unwrap_or(usage) }, tally.id.clone());
        self.proxy.traffic().was_cut_short = *cap < ask.output && usage.output >= *cap;
        if tally.error.is_none() {
            self.note(None, StatusCode::OK);
        }
        self.account.book(used, true).await;
    }

    async fn release(&self, call: &mut Reserved) {
        call.settled = vec![Call::new(&call.ask.id, &call.ask.model, Usage::default())];
        self.account.book(call.settled.clone(), true).await;
    }

    /// Halts the agent where its own retries cannot help, or would take long.
    fn note(&self, trouble: Option<ProviderError>, status: StatusCode) {
        let mut traffic = self.proxy.traffic();
        let strikes = traffic.trouble.take().map_or(0, |(_, strikes)| strikes) + 1;
        let Some(trouble) = trouble else { return };
        let is_hopeless = match trouble.kind {
            ProviderErrorKind::Limit(Some(reset)) => reset > Period::WORTH_WAITING.after(clock::now()),
            // An agent can renew a login of its own, and do without one model that is forbidden.
            ProviderErrorKind::Auth => self.proxy.upstream.key.is_some() && status != StatusCode::FORBIDDEN,
            kind => kind.needs_owner(),
        };
        if is_hopeless || strikes >= STRIKES {
            self.account.halt(WorkEnd::Troubled(trouble.clone()));
        }
        traffic.trouble = Some((trouble, strikes));
    }
}

fn no_answer(error: &reqwest::Error) -> Response {
    refusal(StatusCode::BAD_GATEWAY, &format!("the provider did not answer: {}", http::root_cause(error)))
}
