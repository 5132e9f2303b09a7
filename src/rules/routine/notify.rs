//! A routine's `[notify]`, and the `[channels]` of `config.toml`.

use super::agent::{variable_name, web_address};
use super::paths::Paths;
use super::schedule::hours;
use super::table::{Keys, Table, Value};
use crate::model::fault::Diagnostic;
use crate::model::notice::{Address, Channel, ChannelKind, Notify};

pub const KEYS: &[&str] = &["to", "on", "quiet_hours", "repeat_after", "ack_max_chars"];
const CHANNEL_KEYS: Keys =
    Keys { known: &["kind", "url", "url_env", "token_env", "chat_id", "command"], misplaced: &[] };

pub fn notify(
    value: Value<'_>,
    misplaced: &'static [(&'static [&'static str], &'static str)],
) -> Result<Notify, Diagnostic> {
    let (table, defaults) = (value.table(&Keys { known: KEYS, misplaced })?, Notify::default());
    let ack_max_chars = table.read("ack_max_chars", |value| value.number(0, ""))?;
    Ok(Notify {
        to: table.read("to", |value| value.items().into_iter().map(Value::trimmed).collect())?,
        on: table.read("on", |value| value.items().into_iter().map(Value::choice).collect())?,
        quiet_hours: table.read("quiet_hours", hours)?.unwrap_or_default(),
        repeat_after: table.read("repeat_after", Value::parse)?.unwrap_or(defaults.repeat_after),
        ack_max_chars: ack_max_chars.map_or(defaults.ack_max_chars, |count| count as usize),
    })
}

pub fn channel(value: Value<'_>, paths: Paths<'_>) -> Result<Channel, Diagnostic> {
    let table = value.table(&CHANNEL_KEYS)?;
    let lacks = |key: &str, example: &str| {
        value.diagnostic(format!("this channel has no `{key}`"), format!("add {key} = {example}"))
    };
    let kind = table.read("kind", Value::choice)?.ok_or_else(|| lacks("kind", "\"slack\", or another kind"))?;
    refuse_foreign_keys(table, kind)?;
    let written = match table.one_of(&["url", "url_env"], "addresses", "keep one")? {
        Some(url) if url.key == "url" => Some(Address::Written(secret_address(url)?)),
        Some(name) => Some(Address::InVariable(variable_name(name)?)),
        None => None,
    };
    let words = table.get("command").map(Value::items).unwrap_or_default();
    let word = |(index, word): (usize, Value<'_>)| if index == 0 { paths.program(word) } else { word.scalar() };
    let channel = Channel {
        kind,
        address: written,
        token_env: table.read("token_env", variable_name)?,
        chat_id: table.read("chat_id", Value::scalar)?.map(|id| id.trim().to_owned()),
        command: words.into_iter().enumerate().map(word).collect::<Result<_, _>>()?,
    };
    let wanted = [
        ("url_env", channel.address.is_some(), "\"NAME\", or url = \"https://…\""),
        ("token_env", channel.token_env.is_some(), "\"NAME\", the variable that holds the bot's token"),
        ("chat_id", channel.chat_id.is_some(), "the chat's number"),
        ("command", !channel.command.is_empty(), "[\"prog\", \"arg\"]"),
    ];
    match wanted.into_iter().find(|(key, is_there, _)| !is_there && keys_of(kind).0.contains(key)) {
        Some((key, _, example)) => Err(lacks(key, example)),
        None => Ok(channel),
    }
}

/// Those that it needs, and the others that it takes. `url` stands in for `url_env`.
fn keys_of(kind: ChannelKind) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        ChannelKind::Slack | ChannelKind::Discord => (&["url_env"], &["url"]),
        ChannelKind::Ntfy | ChannelKind::Webhook => (&["url_env"], &["url", "token_env"]),
        ChannelKind::Telegram => (&["token_env", "chat_id"], &["url", "url_env"]),
        ChannelKind::Desktop => (&[], &[]),
        ChannelKind::Command => (&["command"], &[]),
    }
}

/// A webhook's address is its password, so the message, which is logged, does not quote it.
fn secret_address(value: Value<'_>) -> Result<String, Diagnostic> {
    web_address(value)
        .map_err(|_| value.diagnostic("`url` is not a plain web address", "start it with https://, or use `url_env`"))
}

fn refuse_foreign_keys(table: Table<'_>, kind: ChannelKind) -> Result<(), Diagnostic> {
    let own = <[_; 2]>::from(keys_of(kind)).concat();
    match table.values().find(|value| value.key != "kind" && !own.contains(&value.key)) {
        Some(value) => Err(value.diagnostic(format!("a {kind} channel has no use for `{}`", value.key), "remove it")),
        None => Ok(()),
    }
}
