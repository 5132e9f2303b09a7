//! A routine's `pool` and `repo`, and the config's `[temporal]`.

use super::env_file::looks_secret;
use super::paths::Paths;
use super::table::{Keys, Misplaced, Table, Value};
use crate::model::agent::AgentChoice;
use crate::model::event::Source;
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::pool::{Pool, Temporal, Tls};
use crate::model::routine::Routine;
use crate::model::text::quoted;

const LEAST_LOST_AFTER: Period = Period::seconds(3);

pub fn pool(table: Table<'_>) -> Result<Option<Pool>, Diagnostic> {
    let name = table.read("pool", Value::parse)?;
    let repo = table.read("repo", |value| {
        let text = value.trimmed()?;
        let has_login =
            |url: url::Url| url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty());
        match &name {
            None => Err(Diagnostic::new("`repo` is what a worker clones", "add `pool`, or name a checkout with `dir`")),
            _ if url::Url::parse(&text).is_ok_and(has_login) => Err(Diagnostic::new(
                "`repo` holds a login, which would be stored and sent through Temporal",
                "take it out, and give the worker's git a key or a credential helper",
            )),
            _ if !text.contains(':') && !text.starts_with('/') => Err(Diagnostic::new(
                format!("{} is nothing that a worker can clone", quoted(&text)),
                "write a URL such as \"https://github.com/acme/app\", or a whole path on the worker",
            )),
            _ => Ok(text),
        }
    })?;
    Ok(name.map(|name| Pool { name, repo }))
}

/// What cannot go to a worker.
pub fn fits_a_pool(routine: &Routine, table: Table<'_>) -> Result<(), Diagnostic> {
    let at = |key| table.get(key).map(Value::span);
    let of_daemon = routine.on.iter().find_map(|it| match it.source {
        Source::File(_) => Some(("on", "a `file` trigger")),
        Source::GithubPr(_) => Some(("on", "`github_pr`")),
        Source::GithubIssue(_) => Some(("on", "`github_issue`")),
        Source::Webhook(_) | Source::After(_) => None,
    });
    let of_daemon = routine.pr.as_ref().map(|_| ("pr", "`pr`")).or(of_daemon);
    if let Some((key, what)) = routine.checklist().map(|_| ("checklist", "a checklist")).or(of_daemon) {
        let cause = format!("{what} needs its files on the daemon's machine, so it cannot go with `pool`");
        return Err(
            Diagnostic::new(cause, "keep it in a routine here, and run this one with on = [{ after = … }]").at(at(key))
        );
    }
    let choices = routine.advisers().into_iter().flatten().chain([&routine.agent]);
    let inline = choices.filter_map(|agent| if let AgentChoice::Inline(it) = agent { Some(&it.env) } else { None });
    match inline.chain([&routine.env]).flat_map(|env| env.keys()).find(|name| looks_secret(name)) {
        Some(name) => Err(Diagnostic::new(
            format!("{name} looks like a secret, and `env` is sent through Temporal"),
            "put it in an `env_file` on the worker",
        )
        .at(at(if routine.env.contains_key(name) { "env" } else { "pool" }))),
        None => Ok(()),
    }
}

pub fn temporal(value: Value<'_>, paths: Paths<'_>, misplaced: Misplaced) -> Result<Temporal, Diagnostic> {
    let table =
        value.table(&Keys { known: &["address", "namespace", "tls", "api_key_env", "lost_after"], misplaced })?;
    let (address, is_https) = table.read("address", address)?.ok_or_else(|| {
        Diagnostic::new("[temporal] has no `address`", "add one such as address = \"localhost:7233\"")
    })?;
    let api_key_env = table.read("api_key_env", super::agent::variable_name)?;
    let lost_after = table.read("lost_after", |value| match value.period()? {
        period if period < LEAST_LOST_AFTER => Err(Diagnostic::new("`lost_after` is under 3s", "write 3s or more")),
        period => Ok(period),
    })?;
    Ok(Temporal {
        address,
        namespace: table.read("namespace", Value::trimmed)?.unwrap_or_else(|| "default".to_owned()),
        tls: table
            .read("tls", |value| tls(value, paths))?
            .unwrap_or((is_https || api_key_env.is_some()).then(Tls::default)),
        api_key_env,
        lost_after: lost_after.unwrap_or(Period::minutes(2)),
    })
}

/// With whether it asks for TLS.
fn address(value: Value<'_>) -> Result<(String, bool), Diagnostic> {
    let text = value.trimmed()?;
    let (scheme, rest) = text.split_once("://").unwrap_or(("", &text));
    let url = url::Url::parse(&format!("grpc://{}", rest.trim_end_matches('/'))).ok();
    let url = url.filter(|url| url.path().is_empty() && url.username().is_empty() && url.password().is_none());
    let whole = url.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(7233))));
    let diagnostic =
        || Diagnostic::new("`address` is not a host with a port", "write one such as \"temporal.example.com:7233\"");
    Ok((whole.ok_or_else(diagnostic)?, scheme.eq_ignore_ascii_case("https")))
}

fn tls(value: Value<'_>, paths: Paths<'_>) -> Result<Option<Tls>, Diagnostic> {
    if !value.is_table() {
        return Ok(value.flag()?.then(Tls::default));
    }
    let table = value.table(&Keys { known: &["ca", "cert", "key", "server_name"], misplaced: &[] })?;
    let [ca, cert, key] = ["ca", "cert", "key"].map(|key| table.read(key, |value| paths.path(value)));
    let (cert, key) = (cert?, key?);
    if cert.is_some() != key.is_some() {
        return Err(Diagnostic::new("`cert` and `key` go together", "name both files, or neither"));
    }
    Ok(Some(Tls { ca: ca?, identity: cert.zip(key), server_name: table.read("server_name", Value::trimmed)? }))
}
