//! The metering proxy of one agent process: a port on loopback, a token, and one provider behind it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use url::Url;

use super::account::Account;
use super::exchange::Exchange;
use super::listener::{self, Knock, Visit, holds_token};
use super::wire::{Api, Endpoint, KEY_HEADERS};
use crate::model::fault::{Fault, Result};
use crate::model::step::Ledger;
use crate::model::text::listed;
use crate::model::trouble::ProviderError;
use crate::system::os::http;

/// Headers of one connection or one encoding, which a proxy does not pass on.
const HOP_BY_HOP: &str = "host connection keep-alive te trailer transfer-encoding upgrade expect content-length \
    accept-encoding proxy-authorization proxy-authenticate proxy-connection http2-settings";

pub struct Upstream {
    /// What a request's path is added to.
    pub url: String,
    /// With none, the agent's own login is passed on.
    pub key: Option<String>,
    /// Headers that the agent's owner has it send, such as a gateway's own key.
    pub own_headers: Vec<String>,
}

/// What the proxy has seen of its agent.
#[derive(Debug, Clone, Default)]
pub struct Traffic {
    /// Requests for a model, refused ones included.
    pub calls: u64,
    /// Calls that are reserved and not settled.
    pub in_flight: usize,
    /// Grows while anything moves, or a call waits for room.
    pub pulse: u64,
    /// What went wrong with the latest call, and with how many in a row.
    pub trouble: Option<(ProviderError, u32)>,
    /// The latest reply ran into a cap that was lowered for it.
    pub was_cut_short: bool,
}

pub struct Proxy {
    address: SocketAddr,
    token: Arc<str>,
    pub(super) upstream: Upstream,
    client: reqwest::Client,
    knocks: tokio::sync::Mutex<mpsc::Receiver<Knock>>,
    traffic: Mutex<Traffic>,
    is_closed: watch::Sender<bool>,
    /// Dropping it closes the port.
    _listener: JoinSet<()>,
}

impl Proxy {
    pub async fn open(upstream: Upstream) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| Fault::failed(format!("the proxy cannot start: {error}"));
        let client = http::streaming_client(&upstream.url).map_err(|error| failed(http::root_cause(&error)))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(|error| failed(&error))?;
        let address = listener.local_addr().map_err(|error| failed(&error))?;
        let token: Arc<str> = format!("loopd-{}", uuid::Uuid::new_v4().simple()).into();
        let (door, knocks) = mpsc::channel(16);
        let mut tasks = JoinSet::new();
        tasks.spawn(listener::serve(listener, Arc::clone(&token), door));
        let (knocks, traffic, is_closed) = (knocks.into(), Mutex::default(), watch::Sender::new(false));
        Ok(Self { address, token, upstream, client, knocks, traffic, is_closed, _listener: tasks })
    }

    /// For an agent that sends the token as its key.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// For an agent that sends a key of its own, or none.
    pub fn url_with_token(&self) -> String {
        format!("{}/{}", self.url(), self.token)
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For when the agent has gone: what is still in flight is cut off.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }

    pub(super) async fn closed(&self) {
        let _ = self.is_closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }

    /// Returns when the proxy is closed and every call is settled.
    pub async fn serve(&self, account: &Account<'_, impl Ledger>) {
        let (mut knocks, mut exchanges) = (self.knocks.lock().await, FuturesUnordered::new());
        loop {
            tokio::select! {
                Some((visit, reply)) = knocks.recv() => exchanges.push(Exchange::new(self, account, reply).carry_out(visit)),
                Some(()) = exchanges.next() => {}
                () = self.closed() => break,
            }
        }
        while exchanges.next().await.is_some() {}
    }

    /// The request as the provider gets it, without its body. `None` if its path would lead out of the provider's.
    pub(super) fn onward(&self, visit: &Visit) -> Option<reqwest::RequestBuilder> {
        let mut url = Url::parse(&self.upstream.url).ok()?;
        let path = format!("{}{}", url.path().trim_end_matches('/'), visit.path);
        url.set_path(&path);
        if url.path() != path || path.to_ascii_lowercase().contains("%2f") {
            return None;
        }
        let is_key =
            |pair: &str| pair.starts_with("key=") && (self.upstream.key.is_some() || pair.contains(&*self.token));
        let pairs: Vec<_> =
            visit.query.iter().flat_map(|query| query.split('&')).filter(|pair| !is_key(pair)).collect();
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());

        let mut headers = end_to_end(&visit.headers);
        headers.insert("accept-encoding", HeaderValue::from_static("identity"));
        let has_token =
            |name: &&str| headers.get(*name).is_some_and(|value| holds_token(value.as_bytes(), &self.token));
        let with_token: Vec<_> = KEY_HEADERS.into_iter().filter(has_token).collect();
        let is_owners = |name: &str| self.upstream.own_headers.iter().any(|own| own == name);
        let is_stale = |name: &&str| with_token.contains(name) || (self.upstream.key.is_some() && !is_owners(name));
        KEY_HEADERS.into_iter().filter(is_stale).for_each(|name| drop(headers.remove(name)));
        if let Some(key) = &self.upstream.key {
            // The key goes where the agent put the token, as gateways differ in the header that they read.
            let api = if let Endpoint::Model(api) = visit.endpoint { api } else { Api::Chat };
            let (name, value) = match with_token.first() {
                Some(&"authorization") => Api::Chat.key_header(key),
                Some(name) => (*name, key.clone()),
                None => api.key_header(key),
            };
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        }
        Some(self.client.request(visit.method.clone(), url).headers(headers))
    }
}

pub(super) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !listed(HOP_BY_HOP, name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
