//! What loopd tells its owner, and the channels that carry it.

use jiff::Timestamp;
use jiff::civil::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use super::chat::{Answering, Buttons};
use super::hours::ActiveHours;
use super::id::{RoutineName, RunId};
use super::period::{Instant, Period};
use super::run::Outcome;
use super::task::Subject;

/// A routine's `[notify]` table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notify {
    /// `None` is every channel.
    pub to: Option<Vec<String>>,
    /// `None` is every outcome that is news.
    pub on: Option<Vec<Outcome>>,
    pub quiet_hours: ActiveHours,
    pub repeat_after: Period,
    pub ack_max_chars: usize,
    /// No reply is an acknowledgement, and none is held back as a repeat.
    pub always: bool,
}

impl Default for Notify {
    fn default() -> Self {
        Self {
            to: None,
            on: None,
            quiet_hours: ActiveHours::default(),
            repeat_after: Period::hours(24),
            ack_max_chars: 300,
            always: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Finding,
    Failure,
    Question,
    Approval,
    /// Something on a pull request that its agent leaves to the owner.
    Escalation,
    /// A pull request that needs no more work.
    Ready,
    /// Events that get no further run.
    Unhandled,
    Pause,
    Budget,
    /// A budget that is nearly spent, or a long wait for a provider.
    Warning,
    /// A part of a checklist that cannot run as it is written.
    Problem,
    Recovery,
    /// A task that a run passes over.
    Blocked,
    Digest,
    /// An outcome that is no news, and that `on` asks for.
    Info,
    Test,
}

impl Kind {
    /// It describes a state, which can come to an end.
    pub fn can_clear(self) -> bool {
        matches!(self, Self::Failure | Self::Problem)
    }

    pub fn is_bad_news(self) -> bool {
        matches!(self, Self::Failure | Self::Pause | Self::Budget | Self::Problem | Self::Unhandled)
    }
}

/// Something to tell, before it is known whether it has been told already.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    pub kind: Kind,
    pub run: Option<RunId>,
    pub outcome: Option<Outcome>,
    /// The same for two alerts that say the same thing.
    pub key: String,
    pub text: String,
    pub about: Vec<Subject>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ItemId(pub i64);

impl ItemId {
    /// Of an item that has not been stored yet.
    pub const NEW: Self = Self(0);
}

/// An entry of the inbox: one alert, with all its repeats.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: ItemId,
    pub routine: RoutineName,
    #[serde(skip)]
    pub key: String,
    /// The latest run that raised it.
    pub run: Option<RunId>,
    pub kind: Kind,
    pub outcome: Option<Outcome>,
    /// The latest wording.
    pub text: String,
    /// Those of its subjects that have not been all clear since.
    #[serde(skip)]
    pub about: Vec<Subject>,
    pub count: u64,
    #[schemars(with = "Instant")]
    pub first_at: Timestamp,
    #[schemars(with = "Instant")]
    pub last_at: Timestamp,
    /// When it was last put before its owner.
    #[schemars(with = "Instant")]
    pub raised_at: Timestamp,
    pub read: bool,
    /// It has been posted to the channels.
    pub sent: bool,
    /// It is over, so the same again would be news.
    pub cleared: bool,
}

/// What a channel delivers. A webhook and a command get it as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The same at each attempt, so that a receiver can drop a double.
    pub id: String,
    pub routine: Option<RoutineName>,
    pub run: Option<RunId>,
    pub kind: Kind,
    pub outcome: Option<Outcome>,
    pub title: String,
    pub text: String,
    /// How often it has happened.
    pub count: u64,
    /// It has been sent before.
    pub reminder: bool,
    pub at: Timestamp,
    /// Its page on the dashboard, if the config has `url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Only for a channel that takes answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buttons: Option<Buttons>,
}

impl Message {
    /// One that is about no routine.
    pub fn new(kind: Kind, title: &str, text: String, at: Timestamp) -> Self {
        let (id, title, (routine, run, outcome, url, buttons)) =
            (uuid::Uuid::new_v4().to_string(), title.to_owned(), Default::default());
        Self { id, routine, run, kind, outcome, title, text, count: 1, reminder: false, at, url, buttons }
    }
}

/// `config.toml`'s `[digest]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DailyDigest {
    pub at: Time,
    pub to: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum ChannelKind {
    Slack,
    Discord,
    Telegram,
    Ntfy,
    Webhook,
    Desktop,
    Command,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Written(String),
    InVariable(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Channel {
    pub kind: ChannelKind,
    pub address: Option<Address>,
    pub token_env: Option<String>,
    pub chat_id: Option<String>,
    /// A program, and its arguments.
    pub command: Vec<String>,
    pub answers: Option<Answering>,
}

impl Channel {
    #[cfg(test)]
    pub fn of(kind: ChannelKind) -> Self {
        Self { kind, address: None, token_env: None, chat_id: None, command: Vec::new(), answers: None }
    }

    /// The variables that hold its address and its token.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        let addresses = self.address.iter().chain(self.answers.iter().flat_map(|it| &it.reply_to));
        let in_variables =
            addresses.filter_map(|it| if let Address::InVariable(name) = it { Some(name) } else { None });
        in_variables.chain(&self.token_env).chain(self.answers.iter().flat_map(|it| &it.app_token_env))
    }
}

/// Why a message did not go out. `why` holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeliveryError {
    pub kind: DeliveryErrorKind,
    pub why: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeliveryErrorKind {
    /// It may well work in a moment.
    Down,
    /// A rate limit, with the wait that the service asked for.
    Throttled(Option<Period>),
    /// The address or the token is wrong, so no message will pass.
    Misconfigured,
    /// This message was refused, and another may not be.
    Rejected,
}
