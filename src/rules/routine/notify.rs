//! A routine's `[notify]`, and the `[channels]` and `[digest]` of `config.toml`.

use super::agent::{variable_name, web_address};
use super::paths::Paths;
use super::schedule::hours;
use super::table::{Keys, Table, Value};
use crate::model::chat::Answering;
use crate::model::config::Config;
use crate::model::fault::Diagnostic;
use crate::model::hours::time_of_day;
use crate::model::notice::{Address, Channel, ChannelKind, DailyDigest, Notify};
use crate::model::run::Outcome;

pub const KEYS: &[&str] = &["to", "on", "quiet_hours", "repeat_after", "ack_max_chars", "always"];
const CHANNEL_KEYS: Keys = Keys {
    known: &[
        "kind",
        "url",
        "url_env",
        "token_env",
        "chat_id",
        "command",
        "answers",
        "users",
        "reply_url",
        "reply_url_env",
        "app_token_env",
    ],
    misplaced: &[],
};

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
        always: table.read("always", Value::flag)?.unwrap_or(defaults.always),
    })
}

/// The keys that are at odds with `always`.
pub fn doubts(notify: &Notify) -> impl Iterator<Item = String> {
    let usual = Notify::default();
    let drops_replies =
        notify.on.as_ref().is_some_and(|on| !on.iter().any(|it| it.is_success() && *it != Outcome::Quiet));
    let doubts = [
        (notify.repeat_after != usual.repeat_after, "`repeat_after` holds back no reply with always = true"),
        (notify.ack_max_chars != usual.ack_max_chars, "`ack_max_chars` has no effect with always = true"),
        (drops_replies, "`on` leaves out the runs that go well, so their replies are not sent even with always = true"),
    ];
    doubts.into_iter().filter(|(holds, _)| *holds && notify.always).map(|(_, doubt)| doubt.to_owned())
}

pub fn channel(value: Value<'_>, paths: Paths<'_>) -> Result<Channel, Diagnostic> {
    let table = value.table(&CHANNEL_KEYS)?;
    let lacks = |key: &str, example: &str| {
        value.diagnostic(format!("this channel has no `{key}`"), format!("add {key} = {example}"))
    };
    let kind = table.read("kind", Value::choice)?.ok_or_else(|| lacks("kind", "\"slack\", or another kind"))?;
    refuse_foreign_keys(table, kind)?;
    let words = table.get("command").map(Value::items).unwrap_or_default();
    let word = |(index, word): (usize, Value<'_>)| if index == 0 { paths.program(word) } else { word.scalar() };
    let channel = Channel {
        kind,
        address: address(table, ["url", "url_env"])?,
        answers: answering(table)?,
        token_env: table.read("token_env", variable_name)?,
        chat_id: table.read("chat_id", Value::scalar)?.map(|id| id.trim().to_owned()),
        command: words.into_iter().enumerate().map(word).collect::<Result<_, _>>()?,
    };
    // Slack has webhooks, and bots. Only a bot can be answered.
    let is_bot = channel.token_env.is_some() || channel.chat_id.is_some() || channel.answers.is_some();
    let needs = keys_of(if kind == ChannelKind::Slack && is_bot { ChannelKind::Telegram } else { kind }).0;
    let wanted = [
        ("url_env", channel.address.is_some(), "\"NAME\", or url = \"https://…\""),
        ("token_env", channel.token_env.is_some(), "\"NAME\", the variable that holds the bot's token"),
        ("chat_id", channel.chat_id.is_some(), "the chat's number"),
        ("command", !channel.command.is_empty(), "[\"prog\", \"arg\"]"),
    ];
    if let Some((key, _, example)) = wanted.into_iter().find(|(key, is_there, _)| !is_there && needs.contains(key)) {
        return Err(lacks(key, example));
    }
    let Some(answers) = &channel.answers else { return Ok(channel) };
    let chat = channel.chat_id.as_deref().and_then(|id| id.parse::<i64>().ok());
    match kind {
        ChannelKind::Telegram if chat.is_none() => {
            Err(value.diagnostic("answers need the chat's number", "write it as `chat_id`, in place of its name"))
        }
        ChannelKind::Telegram if chat < Some(0) && answers.users.is_empty() => {
            Err(lacks("users", "[123], the ids of those in this group who may answer"))
        }
        ChannelKind::Slack if answers.users.is_empty() => Err(lacks("users", "[\"U012AB3CD\"], those who may answer")),
        ChannelKind::Slack if answers.app_token_env.is_none() => {
            Err(lacks("app_token_env", "\"NAME\", the variable that holds the app's xapp- token"))
        }
        ChannelKind::Ntfy if answers.reply_to.is_none() || answers.reply_to == channel.address => {
            Err(value.diagnostic("answers need a second topic", "set reply_url = \"https://…\" to one"))
        }
        _ => Ok(channel),
    }
}

/// `keys` are that for the address itself, and that for its variable.
fn address(table: Table<'_>, keys: [&str; 2]) -> Result<Option<Address>, Diagnostic> {
    let read = |value: Value<'_>| match value.key == keys[0] {
        true => secret_address(value).map(Address::Written),
        false => variable_name(value).map(Address::InVariable),
    };
    table.one_of(&keys, "addresses", "keep one")?.map(read).transpose()
}

fn answering(table: Table<'_>) -> Result<Option<Answering>, Diagnostic> {
    let user = |value: Value<'_>| match value.scalar()?.trim() {
        name if name.starts_with('@') => {
            Err(value.diagnostic("a name can pass to somebody else", "write the user's id"))
        }
        id => Ok(id.to_owned()),
    };
    let answering = Answering {
        users: table.read("users", |value| value.items().into_iter().map(user).collect())?.unwrap_or_default(),
        reply_to: address(table, ["reply_url", "reply_url_env"])?,
        app_token_env: table.read("app_token_env", variable_name)?,
    };
    Ok(table.read("answers", Value::flag)?.unwrap_or(false).then_some(answering))
}

pub fn digest(
    value: Value<'_>,
    config: &Config,
    misplaced: &'static [(&'static [&'static str], &'static str)],
) -> Result<DailyDigest, Diagnostic> {
    let table = value.table(&Keys { known: &["at", "to"], misplaced })?;
    let time = |value: Value<'_>| {
        let time = time_of_day(&value.scalar()?.to_lowercase().replace(' ', ""));
        time.ok_or_else(|| value.diagnostic("`at` is not a time of day", "write one such as \"07:30\""))
    };
    let channel = |value: Value<'_>| match value.trimmed()? {
        name if config.channels.contains_key(&name) => Ok(name),
        name => Err(config.unknown_channel(&name).at(value.span())),
    };
    let at = table.read("at", time)?.ok_or_else(|| value.diagnostic("the digest has no time", "add at = \"07:30\""))?;
    let to = table.read("to", |value| value.items().into_iter().map(channel).collect())?;
    match to.unwrap_or_else(|| config.channels.keys().cloned().collect::<Vec<_>>()) {
        none if none.is_empty() => {
            Err(value.diagnostic("the digest has no channel to go to", "add a [channels.NAME] table"))
        }
        to => Ok(DailyDigest { at, to }),
    }
}

/// Those that it needs, and the others that it takes. `url` stands in for `url_env`.
fn keys_of(kind: ChannelKind) -> (&'static [&'static str], &'static [&'static str]) {
    match kind {
        ChannelKind::Slack => (&["url_env"], &["url", "token_env", "chat_id", "answers", "users", "app_token_env"]),
        ChannelKind::Discord => (&["url_env"], &["url"]),
        ChannelKind::Ntfy => (&["url_env"], &["url", "token_env", "answers", "reply_url", "reply_url_env"]),
        ChannelKind::Webhook => (&["url_env"], &["url", "token_env"]),
        ChannelKind::Telegram => (&["token_env", "chat_id"], &["url", "url_env", "answers", "users"]),
        ChannelKind::Desktop => (&[], &[]),
        ChannelKind::Command => (&["command"], &[]),
    }
}

/// A webhook's address is its password, so the message, which is logged, does not quote it.
fn secret_address(value: Value<'_>) -> Result<String, Diagnostic> {
    let (cause, fix) = (
        format!("`{}` is not a plain web address", value.key),
        format!("start it with https://, or use `{}_env`", value.key),
    );
    web_address(value).map_err(|_| value.diagnostic(cause, fix))
}

fn refuse_foreign_keys(table: Table<'_>, kind: ChannelKind) -> Result<(), Diagnostic> {
    let own = <[_; 2]>::from(keys_of(kind)).concat();
    match table.values().find(|value| value.key != "kind" && !own.contains(&value.key)) {
        Some(value) => Err(value.diagnostic(format!("a {kind} channel has no use for `{}`", value.key), "remove it")),
        None => Ok(()),
    }
}
