//! HTTP and JSON under `/v1`, on the Unix socket and on the TCP port, which has webhooks and the dashboard too.

mod bodies;
mod gate;
mod guard;
mod handlers;
mod hooks;
mod metrics;
mod openapi;
pub mod port;
mod routes;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::net::UnixListener;
use tokio::sync::OnceCell;

pub use self::bodies::{
    AddReply, AddRequest, ErrorReply, LineRequest, Links, NewToken, ReadRequest, Revoked, TestRequest, TextRequest,
};
pub use self::guard::inside_run;
pub use self::openapi::openapi;
use crate::daemon::engine::command::Handle;
use crate::daemon::report::Reports;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RunId, Target};
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::system::store::Store;

const MAX_BODY: usize = 64 << 20;

#[derive(Clone)]
pub struct Api {
    engine: Handle,
    pub places: Arc<Places>,
    store: Store,
    /// That of `--listen`, or the one that `loopctl ui` has opened.
    port: Arc<OnceCell<SocketAddr>>,
}

impl Api {
    pub fn new(engine: Handle, places: Arc<Places>, store: Store, port: Option<SocketAddr>) -> Self {
        Self { engine, places, store, port: Arc::new(OnceCell::new_with(port)) }
    }

    pub async fn report<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reports) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let health = self.engine.health.borrow().clone();
        let reports =
            Reports { places: Arc::clone(&self.places), config: Arc::clone(&health.config), health: Some(health) };
        blocking(move || query(&reports)).await
    }

    /// A run's id, or the name of a routine for its latest run.
    pub async fn run_id(&self, text: &str) -> Result<RunId> {
        match text.parse()? {
            Target::Run(id) => Ok(id),
            name => self.report(|reports| reports.run_id(name)).await,
        }
    }

    pub async fn serve(self, listener: UnixListener) {
        let app = routes::router(routes::shared().into_iter().chain(routes::local()))
            .fallback(async || no_route())
            .layer(axum::middleware::from_fn_with_state(self.clone(), guard::admit))
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .with_state(self);
        let _ = axum::serve(listener, app.into_make_service_with_connect_info::<guard::Peer>()).await;
    }
}

fn no_route() -> Fault {
    Fault::new(FaultKind::NotFound, "this loopd has no such route here").fix(
        "/v1/openapi.json lists the routes, and those that are on the socket only; restart loopd if it was upgraded",
    )
}

pub fn status_of(fault: &Fault) -> StatusCode {
    match fault.kind {
        FaultKind::BadInput => StatusCode::BAD_REQUEST,
        FaultKind::Refused => StatusCode::FORBIDDEN,
        FaultKind::NotFound => StatusCode::NOT_FOUND,
        FaultKind::Conflict => StatusCode::CONFLICT,
        FaultKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        FaultKind::DaemonDown => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (status_of(&self), Json(ErrorReply { error: self })).into_response()
    }
}
