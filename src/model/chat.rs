//! Answers from a chat: what a message offers, and what comes back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::RunId;
use super::notice::{Address, ItemId};

/// The keys of a channel with `answers = true`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answering {
    /// With none, whoever is in the private chat.
    pub users: Vec<String>,
    /// ntfy's second topic.
    pub reply_to: Option<Address>,
    pub app_token_env: Option<String>,
}

impl Answering {
    pub fn admits(&self, user: &str) -> bool {
        self.users.is_empty() || self.users.iter().any(|it| it == user)
    }
}

/// Ties a button to its own message. Nobody who has not seen that can guess it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub String);

impl Code {
    /// Short enough to type on a phone.
    pub const LENGTH: usize = 12;

    pub fn random() -> Self {
        // The first six bytes of a UUID are all random.
        Self(hex::encode(&uuid::Uuid::new_v4().as_bytes()[..Self::LENGTH / 2]))
    }
}

/// What a code stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Offered {
    pub code: Code,
    /// A question, or a request for approval.
    pub request: Option<(RunId, ItemId)>,
    pub made_at: Timestamp,
    pub has_braked: bool,
}

/// A service's id of a message that loopd sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PostId(pub String);

/// The same each time that a service delivers it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UpdateId(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Button {
    Yes,
    No,
    Decide,
    Approve,
    Reject,
    Stop,
    Brake,
}

impl Button {
    pub fn label(self) -> &'static str {
        match self {
            Self::Yes => "Yes",
            Self::No => "No",
            Self::Decide => "You decide",
            Self::Approve => "Approve",
            Self::Reject => "Reject",
            Self::Stop => "Stop this run",
            Self::Brake => "Pause all",
        }
    }
}

/// With none, a message only invites a typed reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buttons {
    pub code: Code,
    pub all: Vec<Button>,
}

impl Buttons {
    /// What a press sends back.
    pub fn data(&self, button: Button) -> String {
        format!("{}:{button}", self.code.0)
    }
}

/// Something from one of the people who count.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Update {
    pub id: UpdateId,
    pub sent_at: Option<Timestamp>,
    pub said: Said,
}

/// All that a chat can ask for. Nothing here changes a budget or a routine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Said {
    Press(Code, Button),
    /// A typed reply to a message, which is named by its code or by its id.
    Coded(Code, String),
    Quoting(PostId, String),
    Reply(RunId, String),
    Approve(RunId),
    Reject(RunId, String),
    Tell(RunId, String),
    Stop(RunId),
    Brake,
    Unclear,
}
