//! Sending one message to one channel. A file for each service holds its payload, its limit and its escaping.

mod desktop;
mod discord;
mod http;
mod ntfy;
mod program;
mod slack;
mod telegram;
mod text;
mod webhook;

use crate::model::agent::Env;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::notice::{Address, Channel, ChannelKind, DeliveryError, DeliveryErrorKind, Kind, Message};
use crate::model::text::one_line;
use crate::rules::mask::Secrets;
use crate::system::load;
use crate::system::os::clock;
use crate::system::os::places::Places;

fn service(kind: ChannelKind) -> &'static dyn Service {
    match kind {
        ChannelKind::Slack => &slack::Slack,
        ChannelKind::Discord => &discord::Discord,
        ChannelKind::Telegram => &telegram::Telegram,
        ChannelKind::Ntfy => &ntfy::Ntfy,
        ChannelKind::Webhook => &webhook::Webhook,
        ChannelKind::Desktop => &desktop::Desktop,
        ChannelKind::Command => &program::AnyProgram,
    }
}

/// A kind of channel.
trait Service: Sync {
    fn prepare(&self, channel: &Channel, message: &Message, keys: &mut Keys) -> Result<Delivery, DeliveryError>;

    /// The one that [`Delivery::Run`] starts.
    fn program<'a>(&self, _: &'a Channel) -> Option<&'a str> {
        None
    }
}

enum Delivery {
    Post(Box<http::Request>),
    Run { args: Vec<String>, input: Option<String> },
}

impl From<http::Request> for Delivery {
    fn from(request: http::Request) -> Self {
        Self::Post(Box::new(request))
    }
}

/// The variables of `config.toml`'s `env_file`, over the process's own.
struct Keys {
    file: Env,
    /// What has been handed out, and so must not appear in an error.
    used: Vec<String>,
}

fn misconfigured(why: impl Into<String>) -> DeliveryError {
    DeliveryError { kind: DeliveryErrorKind::Misconfigured, why: why.into() }
}

impl Keys {
    fn variable(&mut self, name: &str) -> Result<String, DeliveryError> {
        let value =
            self.file.get(name).cloned().or_else(|| std::env::var(name).ok()).map(|value| value.trim().to_owned());
        let unset = || misconfigured(format!("{name} is not set; put it in the `env_file` of config.toml"));
        value.filter(|value| !value.is_empty()).ok_or_else(unset).inspect(|value| self.used.push(value.clone()))
    }

    fn token(&mut self, name: Option<&String>) -> Result<Option<String>, DeliveryError> {
        name.map(|name| self.variable(name)).transpose()
    }

    fn address(&mut self, address: Option<&Address>) -> Result<url::Url, DeliveryError> {
        let text = match address.ok_or_else(|| misconfigured("it has no address"))? {
            Address::Written(text) => text.clone(),
            Address::InVariable(name) => self.variable(name)?,
        };
        let url = url::Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| misconfigured("its address does not start with http:// or https://"))?;
        // Servers like to quote the path that they could not find, and a webhook's path is its password.
        self.used.extend(
            [Some(url.path()), url.query(), url.path().rsplit('/').next()].into_iter().flatten().map(str::to_owned),
        );
        Ok(url)
    }
}

/// How a test message fared.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Trial {
    pub channel: String,
    pub error: Option<String>,
}

/// Sends a test message to each channel, or to all of them, once and past the outbox.
pub async fn test(mut channels: Vec<String>, config: &Config, places: &Places) -> Result<Vec<Trial>> {
    if let Some(unknown) = channels.iter().find(|name| !config.channels.contains_key(*name)) {
        return Err(config.unknown_channel(unknown).into());
    }
    if channels.is_empty() {
        channels.extend(config.channels.keys().cloned());
    }
    if channels.is_empty() {
        let fix =
            format!("add a [channels.NAME] table to {}, and run `loopctl reload`", places.config_file().display());
        return Err(Fault::bad_input("there is no channel").fix(fix));
    }
    let mut trials = Vec::new();
    for channel in channels {
        let message = Message {
            id: uuid::Uuid::new_v4().to_string(),
            routine: None,
            run: None,
            kind: Kind::Test,
            outcome: None,
            title: "loopd: test".to_owned(),
            text: format!("The channel {channel} works."),
            count: 1,
            reminder: false,
            at: clock::now(),
        };
        trials.push(Trial {
            error: send(&channel, &message, config, places).await.err().map(|failure| failure.why),
            channel,
        });
    }
    Ok(trials)
}

/// The program that a channel runs, if it runs one.
pub fn program_of(channel: &Channel) -> Option<&str> {
    service(channel.kind).program(channel)
}

pub async fn send(name: &str, message: &Message, config: &Config, places: &Places) -> Result<(), DeliveryError> {
    let channel = config.channels.get(name).ok_or_else(|| misconfigured("config.toml has no such channel"))?;
    let file =
        config.env_file.as_deref().map(load::env_file).transpose().map_err(|fault| misconfigured(fault.to_string()))?;
    let mut keys = Keys { file: file.unwrap_or_default(), used: Vec::new() };
    let sent = deliver(channel, message, &mut keys, places).await;
    sent.map_err(|DeliveryError { kind, why }| {
        let why = Secrets::new(keys.used.into_iter().chain(keys.file.into_values())).map(|secrets| secrets.mask(&why));
        DeliveryError { kind, why: one_line(&why.unwrap_or_default(), 300) }
    })
}

async fn deliver(channel: &Channel, message: &Message, keys: &mut Keys, places: &Places) -> Result<(), DeliveryError> {
    match service(channel.kind).prepare(channel, message, keys)? {
        Delivery::Post(request) => http::post(*request).await,
        Delivery::Run { args, input } => {
            program::run(program_of(channel).unwrap_or_default(), args, input, &keys.file, places).await
        }
    }
}
