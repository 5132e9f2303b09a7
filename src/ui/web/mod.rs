//! The dashboard. Its pages only read: every button calls the `/v1` API, as a script would.

mod advice;
mod charts;
mod diff;
mod fleet;
mod inbox;
mod lab;
mod markdown;
mod passes;
mod render;
mod routine;
mod run;
mod sign_in;
mod spend;
mod told;
mod transcript;
mod views;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};

pub use self::advice::reworded;
pub use self::sign_in::sign_in;
use crate::daemon::service::Service;
use crate::model::fault::{Fault, FaultKind};

const STYLE: &str = include_str!("assets/app.css");

pub fn router() -> Router<Service> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(fleet::fleet))
        .route("/routines/{name}", get(routine::routine))
        .route("/routines/{name}/edit", get(routine::edit))
        .route("/routines/{name}/check", post(routine::check))
        .route("/preview", post(routine::preview))
        .route("/told/{deed}", post(told::told))
        .route("/runs/{id}", get(run::run))
        .route("/runs/{id}/transcript", get(transcript::more))
        .route("/runs/{id}/diff", get(diff::fragment))
        .route("/runs/{id}/passes/{number}/reply", get(passes::reply))
        .route("/runs/{id}/passes/{number}/prompt", get(passes::prompt))
        .route("/inbox", get(inbox::inbox))
        .route("/spend", get(spend::spend))
        .route("/app.css", asset("text/css; charset=utf-8", STYLE))
        .route("/app.js", asset("text/javascript; charset=utf-8", include_str!("assets/app.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .layer(axum::middleware::map_response(as_a_page))
}

/// An address that the router cannot read gets a page with a way back too.
async fn as_a_page(response: Response) -> Response {
    let is_plain =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if response.status() != StatusCode::BAD_REQUEST || !is_plain {
        return response;
    }
    render::bare_error(&Fault::bad_input("this address has a part that cannot be read"), serde_json::Value::Null)
}

pub fn not_found() -> Response {
    render::bare_error(&Fault::new(FaultKind::NotFound, "there is no such page"), serde_json::Value::Null)
}
