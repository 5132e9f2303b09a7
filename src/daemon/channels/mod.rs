//! Sending one message to one channel. A file for each service holds its payload, its limit and its escaping.

pub mod answers;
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
use crate::model::chat::PostId;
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

    /// For a service whose reply says more than its status.
    fn receipt(&self, _: &Channel) -> Option<Receipt> {
        None
    }

    /// The one that [`Delivery::Run`] starts.
    fn program<'a>(&self, _: &'a Channel) -> Option<&'a str> {
        None
    }
}

/// Finds the message's id in a service's reply, or a refusal.
type Receipt = fn(serde_json::Value) -> Result<Option<PostId>, DeliveryError>;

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
    fn of(config: &Config) -> Result<Self, DeliveryError> {
        let file = config.env_file.as_deref().map(load::env_file).transpose();
        Ok(Self { file: file.map_err(|fault| misconfigured(fault.to_string()))?.unwrap_or_default(), used: Vec::new() })
    }

    fn mask(self, DeliveryError { kind, why }: DeliveryError) -> DeliveryError {
        let why = Secrets::new(self.used.into_iter().chain(self.file.into_values())).map(|secrets| secrets.mask(&why));
        DeliveryError { kind, why: one_line(&why.unwrap_or_default(), 300) }
    }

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
        let message = Message::new(Kind::Test, "loopd: test", format!("The channel {channel} works."), clock::now());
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

/// Returns the service's id of the message, where a reply would name that.
pub async fn send(
    name: &str,
    message: &Message,
    config: &Config,
    places: &Places,
) -> Result<Option<PostId>, DeliveryError> {
    let channel = config.channels.get(name).ok_or_else(|| misconfigured("config.toml has no such channel"))?;
    let page = match (message.run, &message.routine) {
        (Some(run), _) => format!("runs/{run}"),
        (None, Some(routine)) => format!("routines/{routine}"),
        (None, None) => String::new(),
    };
    let is_answer = message.kind == Kind::Info && message.routine.is_none();
    let url = config.url.as_ref().filter(|_| !is_answer).map(|root| format!("{root}/{page}"));
    let buttons = message.buttons.clone().filter(|_| channel.answers.is_some());
    let mut keys = Keys::of(config)?;
    deliver(channel, &Message { url, buttons, ..message.clone() }, &mut keys, places)
        .await
        .map_err(|error| keys.mask(error))
}

async fn deliver(
    channel: &Channel,
    message: &Message,
    keys: &mut Keys,
    places: &Places,
) -> Result<Option<PostId>, DeliveryError> {
    let service = service(channel.kind);
    match service.prepare(channel, message, keys)? {
        Delivery::Post(request) => match (http::post(*request).await?, service.receipt(channel)) {
            (reply, Some(read)) => read(http::json(reply).await),
            (_, None) => Ok(None),
        },
        Delivery::Run { args, input } => {
            program::run(program_of(channel).unwrap_or_default(), args, input, &keys.file, places).await.map(|()| None)
        }
    }
}
