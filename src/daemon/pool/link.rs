//! The calls to the Temporal server.

use std::path::PathBuf;
use std::time::Duration;

use temporalio_client::errors::{ActivityInteractionError, ActivityResultError, StartActivityError};
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{
    ActivityDescribeOptions, ActivityIdConflictPolicy, ActivityIdReusePolicy, ActivityStartOptions, Client,
    ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions,
};
use temporalio_common::RetryPolicy;
use temporalio_common::error::IncomingError;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use tokio::sync::Mutex;

use super::host::Listener;
use super::wire::{Asks, Envelope, Parcel, Pulse, RemoteStepId, Visitor};
use crate::model::config::Config;
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::pool::{PoolName, Temporal, Tls, WorkerName};
use crate::model::text::one_line;
use crate::system::load::Surroundings;

const RPC_TIME: Duration = Duration::from_secs(5);
pub const RETRY: Duration = Duration::from_secs(1);
/// A step has time limits of its own, which its worker keeps.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The process's one connection, with what it was made from.
static CONNECTED: Mutex<Option<(Link, Client)>> = Mutex::const_new(None);

#[derive(Clone, PartialEq)]
pub struct Link {
    pub server: Temporal,
    key: Option<String>,
}

/// Why an activity has no result.
#[derive(Debug, Clone)]
pub enum Miss {
    NeverStarted,
    /// With how that showed.
    Lost(String),
}

#[derive(Default)]
pub struct Sight {
    /// Set once one has taken it.
    pub worker: Option<WorkerName>,
    pub pulse: Option<Pulse>,
}

impl Link {
    pub fn of(config: &Config) -> Result<Self> {
        let server = config.temporal.clone().ok_or_else(Diagnostic::no_temporal_server)?;
        let read = |name: &String| {
            let missing =
                || Diagnostic::new(format!("{name}, which [temporal] names, is not set"), "put it in the `env_file`");
            Surroundings::of(config, None).value(name).ok_or_else(missing)
        };
        server.tls.as_ref().map(tls).transpose()?;
        Ok(Self { key: server.api_key_env.as_ref().map(read).transpose()?, server })
    }

    /// With the innermost cause, which is the telling one.
    fn fault(&self, error: &(dyn std::error::Error + 'static)) -> Fault {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        self.unusable(&one_line(&cause.to_string(), 200))
    }

    fn unusable(&self, why: &str) -> Fault {
        Fault::failed(format!("Temporal at {} cannot be used: {why}", self.server.address))
    }

    async fn in_time<T>(&self, call: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(RPC_TIME, call).await.map_err(|_| self.unusable("it does not answer"))
    }

    pub async fn connect(&self, identity: String) -> Result<Client> {
        let scheme = if self.server.tls.is_some() { "https" } else { "http" };
        let url =
            url::Url::parse(&format!("{scheme}://{}", self.server.address)).map_err(|error| self.fault(&error))?;
        let options = ConnectionOptions::new(url)
            .identity(identity)
            .maybe_api_key(self.key.clone())
            .maybe_tls_options(self.server.tls.as_ref().map(tls).transpose()?)
            .dns_load_balancing(None)
            .build();
        let connect = async {
            let connection = self.in_time(Connection::connect(options)).await?.map_err(|error| self.fault(&error))?;
            let namespace = self.server.namespace.clone();
            let request =
                DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() }.into_request();
            let known = self.in_time(connection.workflow_service().describe_namespace(request)).await?;
            known.map_err(|status| self.unusable(&one_line(status.message(), 200)))?;
            Client::new(connection, ClientOptions::new(namespace).build()).map_err(|error| self.fault(&error))
        };
        connect
            .await
            .map_err(|fault| fault.fix("check that it is up, and `address`, `namespace` and `tls` in config.toml"))
    }

    /// Whether the server takes this machine's calls.
    pub async fn probe(&self) -> Result<()> {
        self.client().await.map(drop)
    }

    async fn client(&self) -> Result<Client> {
        if let Some((_, client)) = CONNECTED.lock().await.as_ref().filter(|(link, _)| link == self) {
            return Ok(client.clone());
        }
        let client = self.connect(super::wire::host_name()).await?;
        *CONNECTED.lock().await = Some((self.clone(), client.clone()));
        Ok(client)
    }

    /// Safe to repeat: the server starts one activity for an id, and tries it once.
    pub async fn start(&self, queue: &str, id: &RemoteStepId, letter: &Envelope) -> Result<()> {
        let (patience, is_claim) = (self.server.lost_after.as_duration(), matches!(letter.asks, Asks::Seat));
        let options = ActivityStartOptions::with_start_to_close_timeout(queue, &id.0, FOR_EVER)
            .schedule_to_start_timeout(if is_claim { Duration::from_secs(3600) } else { patience })
            .heartbeat_timeout(patience)
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .id_conflict_policy(ActivityIdConflictPolicy::UseExisting)
            .id_reuse_policy(match is_claim {
                true => ActivityIdReusePolicy::AllowDuplicate,
                false => ActivityIdReusePolicy::RejectDuplicate,
            })
            .build();
        let client = self.client().await?;
        match self.in_time(client.start_activity(Listener::open, letter.clone(), options)).await? {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(error) => Err(self.fault(&error)),
        }
    }

    /// `None` if the server knows of no such activity.
    pub async fn look(&self, id: &RemoteStepId) -> Result<Option<Sight>> {
        let handle = self.client().await?.get_activity_handle(Listener::open, &id.0, None);
        let options = ActivityDescribeOptions::builder().include_heartbeat_details(true).build();
        match self.in_time(handle.describe(options)).await? {
            Ok(it) => Ok(Some(Sight {
                // In version 1.1.2 the getter has its test for an empty name the wrong way round.
                worker: Some(WorkerName(it.raw_info().last_worker_identity.clone())).filter(|name| !name.0.is_empty()),
                pulse: it.heartbeat_details().await.ok().flatten(),
            })),
            Err(ActivityInteractionError::NotFound(_)) => Ok(None),
            Err(error) => Err(self.fault(&error)),
        }
    }

    /// Waits out any trouble with the server.
    pub async fn outcome(&self, id: &RemoteStepId) -> Result<Parcel, Miss> {
        loop {
            if let Ok(client) = self.client().await {
                let why = match client.get_activity_handle(Listener::open, &id.0, None).result().await {
                    Ok(answer) => return answer.map_err(|fault| Miss::Lost(fault.to_string())),
                    Err(ActivityResultError::NotFound(_)) => {
                        return Err(Miss::Lost("Temporal has no record of it".to_owned()));
                    }
                    Err(ActivityResultError::Rpc(_)) => None,
                    Err(
                        ActivityResultError::TimedOut(_)
                        | ActivityResultError::ActivityFailed(IncomingError::Timeout(_)),
                    ) => Some(format!("the worker or the server was silent for {}", self.server.lost_after)),
                    Err(error) => Some(one_line(&error.to_string(), 200)),
                };
                if let Some(why) = why
                    && let Ok(sight) = self.look(id).await
                {
                    let was_taken = sight.is_none_or(|sight| sight.worker.is_some());
                    return Err(if was_taken { Miss::Lost(why) } else { Miss::NeverStarted });
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// In the background, until the server has heard. It may overtake the start, so it waits a little for that.
    pub fn cancel(&self, id: &RemoteStepId) {
        let (link, id) = (self.clone(), id.clone());
        tokio::spawn(async move {
            let mut refusals = 0;
            while refusals < 10 {
                if let Ok(client) = link.client().await {
                    let handle = client.get_activity_handle(Listener::open, &id.0, None);
                    match link.in_time(handle.cancel(Default::default())).await {
                        Ok(Ok(())) => return,
                        Ok(Err(_)) if link.look(&id).await.is_ok() => refusals += 1,
                        _ => {}
                    }
                }
                tokio::time::sleep(RETRY / 4).await;
            }
        });
    }

    /// Asks the pool for a seat, or goes on asking. Returns the worker that has given one.
    pub async fn claim(&self, pool: &PoolName, from: &Visitor) -> Result<Option<WorkerName>> {
        self.start(&pool.to_string(), &from.claim(), &Envelope { from: from.clone(), asks: Asks::Seat }).await?;
        Ok(self.look(&from.claim()).await?.and_then(|sight| sight.worker))
    }
}

fn tls(tls: &Tls) -> Result<TlsOptions> {
    let read = |file: &PathBuf| {
        std::fs::read(file).map_err(|error| {
            Fault::bad_input(Fault::io("read", file, &error).message).fix("correct `tls` under [temporal]")
        })
    };
    let identity = |(cert, key): &(PathBuf, PathBuf)| {
        Ok::<_, Fault>(ClientTlsOptions::builder().client_cert(read(cert)?).client_private_key(read(key)?).build())
    };
    Ok(TlsOptions::builder()
        .maybe_server_root_ca_cert(tls.ca.as_ref().map(read).transpose()?)
        .maybe_domain(tls.server_name.clone())
        .maybe_client_tls_options(tls.identity.as_ref().map(identity).transpose()?)
        .build())
}
