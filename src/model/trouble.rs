//! What a provider can have against a call, in classes that call for different answers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agent::AccountKey;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderErrorKind {
    /// A rate or plan limit, with its reset if the provider gave one.
    Limit(Option<Timestamp>),
    Overload,
    Auth,
    /// The account has no credit, or is at a limit that only its owner can raise.
    Billing,
    /// The conversation no longer fits the model.
    Overflow,
    Unreachable,
    /// A share of the subscription is reached. That is loopd's word, from the provider's figures.
    Quota,
    /// A dollar budget met a model with no price. Only the stored runs of format 8 hold this.
    Unpriced,
}

impl ProviderErrorKind {
    /// What an HTTP status says when nothing else is known.
    pub fn of_status(status: u16) -> Option<Self> {
        match status {
            401 | 403 => Some(Self::Auth),
            402 => Some(Self::Billing),
            413 => Some(Self::Overflow),
            429 => Some(Self::Limit(None)),
            500..=599 => Some(Self::Overload),
            _ => None,
        }
    }

    /// Trying again cannot help until a person has acted.
    pub fn needs_owner(self) -> bool {
        matches!(self, Self::Auth | Self::Billing | Self::Unpriced)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderError {
    pub kind: ProviderErrorKind,
    /// In the words of the provider or the agent. They are shown, and never decide the kind.
    pub said: String,
}

impl ProviderError {
    pub fn new(kind: ProviderErrorKind, said: impl Into<String>) -> Self {
        Self { kind, said: said.into() }
    }
}

impl std::fmt::Display for ProviderError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = match self.kind {
            ProviderErrorKind::Limit(_) => "the provider's rate or plan limit is reached",
            ProviderErrorKind::Overload => "the provider is overloaded",
            ProviderErrorKind::Auth => "the provider refused the key or the login",
            ProviderErrorKind::Billing => "the provider's account has no credit, or is at a limit that no wait lifts",
            ProviderErrorKind::Overflow => "the conversation is too long for the model",
            ProviderErrorKind::Unreachable => "the provider cannot be reached",
            ProviderErrorKind::Quota | ProviderErrorKind::Unpriced => return f.write_str(&self.said),
        };
        write!(f, "{what}: {}", self.said)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeldBy {
    Provider,
    Quota,
}

/// A time during which runs wait for an agent. Only a provider's is stored, as each routine has quotas of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hold {
    pub account: AccountKey,
    pub by: HeldBy,
    pub until: Timestamp,
    pub reason: String,
}
