//! The parts of Claude Code's events that loopd reads. Content stays raw until it is needed, to bound memory.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::work::meter::anthropic::Counts;

#[derive(Deserialize)]
pub struct Line<'a> {
    pub r#type: String,
    pub subtype: Option<String>,
    pub parent_tool_use_id: Option<String>,
    /// An object on `assistant` and `user` events, and prose on some others.
    #[serde(borrow)]
    pub message: Option<&'a RawValue>,
    #[serde(borrow)]
    pub event: Option<StreamEvent<'a>>,
    /// On the echo of a message from its input, which comes when the model gets it.
    #[serde(default, rename = "isReplay")]
    pub is_replay: bool,
    pub error_status: Option<u16>,
    /// A class of error on an `assistant` event, and anything on others.
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    pub rate_limit_info: Option<serde_json::Value>,
    /// A list of [`Server`] on the first event.
    #[serde(borrow)]
    pub mcp_servers: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Server {
    pub name: String,
    pub status: String,
}

#[derive(Deserialize)]
pub struct StreamEvent<'a> {
    pub r#type: String,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    pub usage: Option<Counts>,
    pub delta: Option<Delta>,
}

#[derive(Deserialize)]
pub struct Delta {
    pub stop_reason: Option<String>,
}

#[derive(Deserialize)]
pub struct Message<'a> {
    pub id: Option<String>,
    pub model: Option<String>,
    pub stop_reason: Option<String>,
    pub usage: Option<Counts>,
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Block<'a> {
    pub r#type: String,
    pub text: Option<String>,
    pub id: Option<String>,
    pub name: Option<String>,
    pub tool_use_id: Option<String>,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Finale<'a> {
    pub subtype: Option<String>,
    pub is_error: Option<bool>,
    pub result: Option<String>,
    pub errors: Option<Vec<String>>,
    pub api_error_status: Option<u16>,
    pub terminal_reason: Option<String>,
    #[serde(borrow)]
    pub permission_denials: Option<Vec<Denial<'a>>>,
    pub model_usage_since_last_result: Option<BTreeMap<String, Counts>>,
}

#[derive(Deserialize)]
pub struct Denial<'a> {
    pub tool_name: String,
    #[serde(borrow)]
    pub tool_input: Option<&'a RawValue>,
}

/// A line of its input.
pub fn user_message(text: &str) -> String {
    format!("{}\n", serde_json::json!({ "type": "user", "message": { "role": "user", "content": text } }))
}

pub fn parse<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// A tool call in a line: its command, file or address if it has one, else all its input.
pub fn describe_call(name: &str, input: Option<&RawValue>) -> String {
    #[derive(Deserialize)]
    struct Subject {
        #[serde(alias = "file_path", alias = "url", alias = "pattern")]
        command: String,
    }
    let subject = parse::<Subject>(input).map(|subject| subject.command);
    format!("{name}({})", subject.as_deref().or(input.map(RawValue::get)).unwrap_or_default())
}

/// Content is either a string or a list of blocks.
pub fn text_of(content: Option<&RawValue>) -> String {
    let blocks = || parse::<Vec<Block<'_>>>(content).map(|blocks| blocks.into_iter().filter_map(|block| block.text));
    parse(content).or_else(|| blocks().map(|texts| texts.collect::<Vec<_>>().join("\n"))).unwrap_or_default()
}
