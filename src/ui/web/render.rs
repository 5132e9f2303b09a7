//! Templates. Every value is made printable and escaped as it is written, so outside text stays text.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::value::Serde;
use minijinja::{Environment, escape_formatter};
use serde_json::{Value, json};

use crate::daemon::report::Reports;
use crate::daemon::service::Service;
use crate::model::fault::{Fault, Result};
use crate::model::text::printable;

macro_rules! templates {
    ($($name:literal),*) => { [$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),*] };
}

/// Built at the first page, so that a daemon which serves none pays nothing.
static TEMPLATES: LazyLock<Result<Environment<'static>, minijinja::Error>> = LazyLock::new(|| {
    let mut all = Environment::new();
    all.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()) {
        Some(text) => escape_formatter(out, state, &printable(text).into()),
        None if value.is_none() => Ok(()),
        None => escape_formatter(out, state, value),
    });
    templates![
        "base",
        "parts",
        "fleet",
        "routine",
        "preview",
        "run",
        "transcript",
        "inbox",
        "spend",
        "error",
        "sign_in"
    ]
    .into_iter()
    .try_for_each(|(name, text)| all.add_template(name, text))
    .map(|()| all)
});

pub fn html(template: &str, context: &Value) -> Result<Html<String>> {
    let failed = |error: &minijinja::Error| Fault::failed(format!("the page could not be made: {error}"));
    let template = TEMPLATES.as_ref().map_err(failed)?.get_template(template).map_err(|error| failed(&error))?;
    template.render(minijinja::Value::from(Serde(context))).map(Html).map_err(|error| failed(&error))
}

pub fn error(fault: &Fault) -> Response {
    let status = StatusCode::from_u16(fault.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, html("error.html", &json!({ "fault": super::reworded(fault), "header": {} }))).into_response()
}

/// A whole page, with what its header shows added to what `context` returns.
pub async fn page(
    service: &Service,
    template: &'static str,
    context: impl FnOnce(&Reports) -> Result<Value> + Send + 'static,
) -> Response {
    let page = service.report(move |reports| {
        let mut context = context(reports)?;
        context["header"] = json!(reports.header()?);
        html(template, &context)
    });
    page.await.map_or_else(|fault| error(&fault), IntoResponse::into_response)
}
