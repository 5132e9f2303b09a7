//! Asking the daemon, or the database when the daemon is down.

use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::style::warn;
use crate::daemon::report::{HasReplies, Reports, RunDetail};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RunId, Target};
use crate::model::run::Run;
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
    /// Lists are wanted with all of each reply, as for `--json`.
    wants_whole: bool,
}

impl Client {
    pub fn new(places: Arc<Places>, wants_whole: bool) -> Result<Self> {
        let address = Address::of(&places.socket);
        // No certificates are loaded: a socket needs none, and a machine may have none.
        let http = reqwest::Client::builder()
            .unix_socket(address.path.clone())
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0);
        let http =
            http.timeout(TIMEOUT).build().map_err(|error| Fault::failed(format!("cannot set up HTTP: {error}")))?;
        Ok(Self {
            places,
            http,
            _address: address,
            was_down: Cell::new(false),
            has_warned: Cell::new(false),
            wants_whole,
        })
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
        self.read_with(self.wants_whole, path, query, local).await
    }

    /// For a report that was worked out here.
    pub fn make_whole(&self, reports: &Reports, items: &mut [impl HasReplies]) -> Result<()> {
        if self.wants_whole { reports.make_whole(items) } else { Ok(()) }
    }

    pub async fn read_with<T: DeserializeOwned>(
        &self,
        wants_whole: bool,
        path: &str,
        query: &[(&str, Option<String>)],
        local: impl FnOnce(&Reports) -> Result<T>,
    ) -> Result<T> {
        let query: Vec<_> = query.iter().filter(|(_, value)| value.is_some()).collect();
        let prefer = if wants_whole { "return=representation" } else { "return=minimal" };
        let answer = self.send(self.request(Method::GET, path).query(&query).header("prefer", prefer), true).await;
        self.was_down.set(answer.as_ref().is_err_and(|fault| fault.kind == FaultKind::DaemonDown));
        if !self.was_down() {
            return answer;
        }
        if !self.has_warned.replace(true) {
            let database = self.places.database();
            let source = if database.exists() { "so this is read from" } else { "and there is no database at" };
            warn(&format!("loopd is not running, {source} {}", database.display()));
            load::config(&self.places).err().iter().for_each(|fault| warn(&fault.to_string()));
        }
        local(&Reports::alone(Arc::clone(&self.places)))
    }

    pub async fn run(&self, id: RunId) -> Result<RunDetail> {
        let local = |reports: &Reports| {
            let detail = reports.run(id)?;
            let mut passes: Vec<_> = detail.pass_details.into_iter().map(|pass| (detail.run.id, pass)).collect();
            self.make_whole(reports, &mut passes)?;
            Ok(RunDetail { pass_details: passes.into_iter().map(|(_, pass)| pass).collect(), ..detail })
        };
        self.read(&format!("runs/{id}"), &[], local).await
    }

    /// For whoever has no use for its passes' replies.
    pub async fn brief_run(&self, id: RunId) -> Result<RunDetail> {
        self.read_with(false, &format!("runs/{id}"), &[], |reports| reports.run(id)).await
    }

    pub async fn bare_run(&self, id: RunId) -> Result<Run> {
        self.brief_run(id).await.map(|detail| detail.run)
    }

    /// A routine's name stands for its latest run.
    pub async fn run_id(&self, target: Target) -> Result<RunId> {
        match target {
            Target::Run(id) => Ok(id),
            Target::Routine(ref name) => {
                let local = |reports: &Reports| reports.run(reports.run_id(target.clone())?);
                self.read_with::<RunDetail>(false, &format!("runs/{name}"), &[], local)
                    .await
                    .map(|detail| detail.run.id)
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
