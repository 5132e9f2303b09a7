//! What requests carry, and the replies that are the API's own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::fault::Fault;
use crate::model::notice::ItemId;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadRequest {
    /// Null is every item.
    pub ids: Option<Vec<ItemId>>,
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
