//! `config.toml`.

use std::path::Path;

use jiff::tz::TimeZone;

use super::agent::{fallback, profile, web_address};
use super::budget::{self, budget, prices};
use super::notify::{channel, digest};
use super::paths::Paths;
use super::pool::temporal;
use super::schedule::zone;
use super::table::{Keys, Spans, Table, Value, document};
use crate::model::config::Config;
use crate::model::fault::{Diagnostic, Result};
use crate::model::text::quoted;

pub const TOP_LEVEL: &[&str] = &[
    "default_agent",
    "fallback",
    "max_concurrent",
    "timezone",
    "keep_runs",
    "env_file",
    "listen",
    "hosts",
    "url",
    "digest",
    "budget",
    "agents",
    "prices",
    "channels",
    "temporal",
];
const KEYS: Keys = Keys { known: TOP_LEVEL, misplaced: &[(budget::KEYS, "put it under a [budget] line")] };
const ABOVE: &[(&[&str], &str)] =
    &[(TOP_LEVEL, "move it above the first [table] line: a table takes every key below it")];

pub fn parse(file: &Path, text: &str, user_home: Option<&Path>, machine_zone: TimeZone) -> Result<(Config, Spans)> {
    let paths = Paths { base: file.parent().unwrap_or(Path::new("/")), user_home };
    read(text, paths, Config::new(machine_zone)).map_err(|diagnostic| diagnostic.in_file(file, text))
}

fn read(text: &str, paths: Paths<'_>, defaults: Config) -> Result<(Config, Spans), Diagnostic> {
    let entries = document(text)?;
    let table = Table::new(&entries, &KEYS)?;
    let mut agents = defaults.agents;
    for value in table.read("agents", Value::map)?.into_iter().flat_map(Table::values) {
        agents.insert(value.key.to_owned(), profile(value, paths)?);
    }
    let channels = table.read("channels", Value::map)?.into_iter().flat_map(Table::values);
    let channels =
        channels.map(|value| Ok((value.key.to_owned(), channel(value, paths)?))).collect::<Result<_, Diagnostic>>()?;
    let keep_runs = |value: Value<'_>| if value.is_word("forever") { Ok(None) } else { value.period().map(Some) };
    let max_concurrent = table.read("max_concurrent", |value| value.number(1, ""))?;
    let mut hosts: Vec<_> =
        table.read("hosts", |value| value.items().into_iter().map(host).collect())?.unwrap_or_default();
    let url = table.read("url", own_address)?;
    hosts.extend(table.read("url", host)?);
    let mut config = Config {
        default_agent: table.read("default_agent", Value::trimmed)?,
        max_concurrent: max_concurrent.map_or(defaults.max_concurrent, |count| count as usize),
        listen: table.read("listen", Value::scalar)?,
        hosts,
        url,
        digest: None,
        timezone: table.read("timezone", zone)?.unwrap_or(defaults.timezone),
        keep_runs: table.read("keep_runs", keep_runs)?.unwrap_or(defaults.keep_runs),
        env_file: table.read("env_file", |value| paths.path(value))?,
        budget: table.read("budget", |value| budget(value, ABOVE))?.unwrap_or_default(),
        quota: table.read("budget", budget::quota)?.unwrap_or_default(),
        fallback: table.read("fallback", |value| fallback(value, paths))?.unwrap_or_default(),
        prices: table.read("prices", |value| prices(value, ABOVE))?.unwrap_or_default(),
        temporal: table.read("temporal", |value| temporal(value, paths, ABOVE))?,
        own_folders: defaults.own_folders,
        agents,
        channels,
    };
    table.read("default_agent", |value| config.profile(&value.trimmed()?))?;
    for name in table.get("fallback").into_iter().flat_map(Value::items).filter(|it| !it.is_table()) {
        config.profile(&name.trimmed()?).map_err(|diagnostic| diagnostic.at(name.span()))?;
    }
    config.digest = table.read("digest", |value| digest(value, &config, ABOVE))?;
    Ok((config, table.spans()))
}

/// The dashboard's own links start from the root.
fn own_address(value: Value<'_>) -> Result<String, Diagnostic> {
    let url = url::Url::parse(&web_address(value)?).ok().filter(|url| url.path() == "/" && url.query().is_none());
    let fix = "write only the scheme, the host and the port, such as \"https://loopd.example.com\"";
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(|| value.diagnostic("`url` has a path", fix))
}

/// An address with a scheme or a port stands for its host.
fn host(value: Value<'_>) -> Result<String, Diagnostic> {
    let text = value.trimmed()?;
    let url = url::Url::parse(&if text.contains("://") { text.clone() } else { format!("http://{text}") });
    let host = url.ok().and_then(|url| url.host_str().filter(|host| !host.contains('*')).map(str::to_owned));
    host.ok_or_else(|| {
        value.diagnostic(
            format!("{} is not a host's name", quoted(&text)),
            "write one in full, such as \"loopd.example.com\"",
        )
    })
}
