//! Templates. Every value is made printable and escaped as it is written, so outside text stays text.

use std::sync::LazyLock;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::value::Serde;
use minijinja::{Environment, escape_formatter};
use serde_json::{Value, json};

use crate::daemon::report::Reports;
use crate::daemon::service::Service;
use crate::model::fault::{Fault, Result};
use crate::model::text::printable;

const PATIENCE: Duration = Duration::from_millis(400);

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
    all.add_filter("markdown", |text: &str| minijinja::Value::from_safe_string(super::markdown::to_html(text)));
    // For a text that is saved again, in which no character may be replaced.
    all.add_filter("verbatim", |text: &str| {
        minijinja::Value::from_safe_string(minijinja::HtmlEscape(text).to_string())
    });
    all.add_test("web_link", |address: Option<&str>| address.is_some_and(super::markdown::is_web_link));
    templates![
        "base",
        "parts",
        "fleet",
        "routine",
        "facts",
        "edit",
        "preview",
        "run",
        "passes",
        "lab",
        "text",
        "diff",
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

/// With the header, as the brake belongs on this page too.
pub async fn error(service: &Service, fault: &Fault) -> Response {
    bare_error(fault, json!(service.report(Reports::header).await.ok()))
}

pub fn bare_error(fault: &Fault, header: Value) -> Response {
    let status = StatusCode::from_u16(fault.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, html("error.html", &json!({ "fault": super::reworded(fault), "header": header }))).into_response()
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
    match page.await {
        Ok(page) => page.into_response(),
        Err(fault) => error(service, &fault).await,
    }
}

/// What is not there by then is left out, so that a slow git does not hold a page up. The work goes on.
pub async fn if_prompt<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    tokio::time::timeout(PATIENCE, tokio::spawn(work)).await.ok()?.ok()
}
