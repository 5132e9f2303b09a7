//! The TCP port. Anybody may reach it, so all but webhooks and a probe is behind the gate, and what a client can hold is bounded.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::hooks::{self, Hooks};
use super::{Api, MAX_BODY, gate, no_route, routes};
use crate::model::fault::{Fault, Result};
use crate::model::text::quoted;
use crate::ui::web;

/// Well under the usual limit of 1,024 descriptors, which the runs need too.
const MAX_CONNECTIONS: usize = 256;
const HEAD_TIME: Duration = Duration::from_secs(10);
const LONGEST_CONNECTION: Duration = Duration::from_secs(300);

/// A port alone is on loopback.
pub async fn bind(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let port = address.trim().trim_start_matches(':').parse::<u16>();
    let whole = port.map_or(address.trim().to_owned(), |port| format!("127.0.0.1:{port}"));
    let found = whole.to_socket_addrs().ok().and_then(|mut all| all.next()).ok_or_else(|| {
        Fault::bad_input(format!("{} is not an address to listen on", quoted(address)))
            .fix("write a port such as 8080, which only this machine reaches, or an address such as 0.0.0.0:8080")
    })?;
    let bound = TcpListener::bind(found).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.map_err(|error| {
        Fault::failed(format!("cannot listen on {found}: {error}")).fix("stop what holds that port, or choose another")
    })?;
    Ok((listener, address))
}

fn app(api: Api) -> Router {
    let hooks = Router::new()
        .route("/hooks/{name}", post(hooks::receive))
        .route("/hooks/{name}/", post(hooks::receive))
        .with_state(Hooks::new(api.service.clone()));
    let probe = async |State(api): State<Api>| match api.health().and_then(|health| health.trouble) {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "runs cannot be recorded\n"),
    };
    let lost =
        async |uri: Uri| if uri.path().starts_with("/v1/") { no_route().into_response() } else { web::not_found() };
    routes::router(routes::shared())
        .merge(web::router().with_state(api.service.clone()))
        .route("/logout", post(gate::sign_out))
        .fallback(lost)
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(api.clone(), gate::admit))
        // The layers above do not cover what follows.
        .route("/login", get(gate::sign_in))
        .route("/healthz", get(probe))
        .with_state(api)
        .merge(hooks)
        .layer(middleware::map_response(gate::harden))
}

pub async fn serve(listener: TcpListener, api: Api) {
    let app = app(api);
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = Arc::clone(&seats).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(async move {
            let mut server = http1::Builder::new();
            let connection = server
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .serve_connection(TokioIo::new(stream), service);
            let mut connection = std::pin::pin!(connection);
            if tokio::time::timeout(LONGEST_CONNECTION, connection.as_mut()).await.is_err() {
                connection.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(6 * HEAD_TIME, connection).await;
            }
            drop(seat);
        });
    }
}
