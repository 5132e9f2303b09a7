//! What requests carry, and the replies that are the API's own.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::fault::{Fault, Result};
use crate::model::limit::{Amount, Unit};
use crate::model::notice::ItemId;
use crate::model::period::Instant;
use crate::model::story::Extension;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadRequest {
    /// Null is every item.
    pub ids: Option<Vec<ItemId>>,
    /// With no `ids`: only those that had come by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Instant>")]
    pub until: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TestRequest {
    /// None is every channel.
    #[serde(default)]
    pub channels: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextRequest {
    pub text: Option<String>,
    /// The inbox item that this answers. If that is no longer open, nothing is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<ItemId>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeRequest {
    /// If another branch is checked out, nothing is done.
    pub into: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContinueRequest {
    passes: Option<u32>,
    budget: Option<Budget>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Budget {
    Counted(Amount),
    /// Such as "500k" or "$5".
    Written(String),
}

impl ContinueRequest {
    pub fn extension(self) -> Result<Extension> {
        let budget = match self.budget {
            Some(Budget::Written(text)) => Some(Unit::read_amount(&text)?),
            Some(Budget::Counted(amount)) => Some(amount),
            None => None,
        };
        Ok(Extension { passes: self.passes, budget })
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TellRequest {
    pub text: String,
    /// Cuts the pass at work short.
    #[serde(default)]
    pub now: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoRequest {
    /// The pass whose end it goes back to. 0 is the start, and null the last but one.
    pub to: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorReply {
    pub error: Fault,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Links {
    /// Signs a browser in, for ten minutes.
    pub url: String,
    /// The same on this machine, where `url` leads through another name.
    #[serde(default)]
    pub local_url: Option<String>,
    /// The same on this machine, but only once.
    pub single_use_url: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub token: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revoked {
    pub revoked: usize,
}
