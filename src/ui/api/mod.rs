//! HTTP and JSON under `/v1`, on the Unix socket and on the TCP port, which has webhooks and the dashboard too.

mod bodies;
mod gate;
mod guard;
mod handlers;
mod hooks;
mod lists;
mod metrics;
mod on_demand;
mod openapi;
pub mod port;
mod routes;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::net::UnixListener;
use tokio::sync::OnceCell;

pub use self::bodies::{
    ErrorReply, Links, NewToken, ReadRequest, Revoked, TellRequest, TestRequest, TextRequest, UndoRequest,
};
pub use self::guard::inside_run;
pub use self::openapi::openapi;
use crate::daemon::service::Service;
use crate::model::fault::{Fault, FaultKind};

const MAX_BODY: usize = 64 << 20;

#[derive(Clone)]
pub struct Api {
    service: Service,
    /// That of `--listen`, or the one that `loopctl ui` has opened.
    port: Arc<OnceCell<SocketAddr>>,
}

impl std::ops::Deref for Api {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl Api {
    pub fn new(service: Service, port: Option<SocketAddr>) -> Self {
        Self { service, port: Arc::new(OnceCell::new_with(port)) }
    }

    pub async fn serve(self, listener: UnixListener) {
        self.reopen_port().await;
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

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        // The port words it anew for the dashboard.
        (status, Extension(self.clone()), Json(ErrorReply { error: self })).into_response()
    }
}
