//! Asking the daemon, or the database when the daemon is down.

use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::style::warn;
use crate::daemon::report::{Reports, RunDetail};
use crate::model::config::Config;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RunId, Target};
use crate::system::load;
use crate::system::os::http::root_cause;
use crate::system::os::places::Places;
use crate::system::os::socket::Address;
use crate::ui::api::ErrorReply;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Client {
    places: Arc<Places>,
    http: reqwest::Client,
    _address: Address,
    was_down: Cell<bool>,
    has_warned: Cell<bool>,
}

impl Client {
    pub fn new(places: Arc<Places>) -> Result<Self> {
        let address = Address::of(&places.socket);
        // No certificates are loaded: a socket needs none, and a machine may have none.
        let http = reqwest::Client::builder()
            .unix_socket(address.path.clone())
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0);
        let http =
            http.timeout(TIMEOUT).build().map_err(|error| Fault::failed(format!("cannot set up HTTP: {error}")))?;
        Ok(Self { places, http, _address: address, was_down: Cell::new(false), has_warned: Cell::new(false) })
    }

    /// Whether the last read found no daemon.
    pub fn was_down(&self) -> bool {
        self.was_down.get()
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, Option<String>)],
        local: impl FnOnce(&Reports) -> Result<T>,
    ) -> Result<T> {
        let query: Vec<_> = query.iter().filter(|(_, value)| value.is_some()).collect();
        let answer = self.send(self.request(Method::GET, path).query(&query), true).await;
        self.was_down.set(answer.as_ref().is_err_and(|fault| fault.kind == FaultKind::DaemonDown));
        if !self.was_down() {
            return answer;
        }
        let config = load::config(&self.places);
        if !self.has_warned.replace(true) {
            let database = self.places.database();
            let source = if database.exists() { "so this is read from" } else { "and there is no database at" };
            warn(&format!("loopd is not running, {source} {}", database.display()));
            config.as_ref().err().iter().for_each(|fault| warn(&fault.to_string()));
        }
        let config = Arc::new(config.unwrap_or_else(|_| Config::new(TimeZone::system())));
        local(&Reports { places: Arc::clone(&self.places), config, health: None })
    }

    pub async fn run(&self, id: RunId) -> Result<RunDetail> {
        self.read(&format!("runs/{id}"), &[], |reports| reports.run(id)).await
    }

    /// A routine's name stands for its latest run.
    pub async fn run_id(&self, target: Target) -> Result<RunId> {
        match target {
            Target::Run(id) => Ok(id),
            Target::Routine(ref name) => {
                let local = |reports: &Reports| reports.run(reports.run_id(target.clone())?);
                self.read::<RunDetail>(&format!("runs/{name}"), &[], local).await.map(|detail| detail.run.id)
            }
        }
    }

    pub async fn change<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(self.request(method, path).json(body), false).await
    }

    pub fn down(&self) -> Fault {
        let start = match &self.places.home {
            Some(home) => format!("`loopd --home {}`", home.display()),
            None => "`systemctl --user start loopd`, or `loopd` in a terminal".to_owned(),
        };
        let message = format!("loopd is not running (nothing answers on {})", self.places.socket.display());
        Fault::new(FaultKind::DaemonDown, message).fix(format!("start it with {start}"))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://localhost/v1/{path}"))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder, is_read: bool) -> Result<T> {
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        };
        let (status, body) = exchange.await.map_err(|error: reqwest::Error| {
            let cause = root_cause(&error);
            let denied =
                cause.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::PermissionDenied);
            if denied {
                Fault::failed(format!("you may not use {}", self.places.socket.display()))
                    .fix("run loopctl as the daemon's user")
            } else if error.is_connect() || (is_read && !error.is_timeout()) {
                self.down()
            } else {
                Fault::failed(format!("loopd did not answer: {cause}")).fix("see its log, and whether it is suspended")
            }
        })?;
        let unreadable = |error| {
            Fault::failed(format!("loopd's answer ({status}) is not understood: {error}"))
                .fix("restart loopd if it was upgraded")
        };
        if status.is_success() {
            serde_json::from_slice(&body).map_err(unreadable)
        } else {
            Err(serde_json::from_slice::<ErrorReply>(&body).map_err(unreadable)?.error)
        }
    }
}
