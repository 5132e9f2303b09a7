//! JSON Schemas of the files that people write, for their editors. They are written out here, as the files are read by
//! hand; a test holds each table's keys to the reader's.

mod config;
mod routine;
mod sandbox;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};
use strum::VariantNames;

pub use self::config::config;
pub use self::routine::routine;
use crate::model::agent::AgentKind;
use crate::model::limit::{Unit, Window};

/// A key, the shape of its value, and what it means.
type Key<'a> = (&'a str, Value, &'a str);

fn table<'a>(keys: impl IntoIterator<Item = Key<'a>>) -> Value {
    let described = |(key, mut shape, meaning): Key<'_>| {
        shape["description"] = meaning.into();
        (key.to_owned(), shape)
    };
    let properties: Map<_, _> = keys.into_iter().map(described).collect();
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

fn document(title: &str, mut top: Value, definitions: Value) -> Value {
    top["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    (top["title"], top["definitions"]) = (title.into(), definitions);
    top
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn like(examples: &[&str]) -> Value {
    json!({ "type": "string", "examples": examples })
}

fn period() -> Value {
    like(&["30s", "10m", "1h30m", "1d"])
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

fn count(least: u32) -> Value {
    json!({ "type": "integer", "minimum": least })
}

fn words(all: &[&str]) -> Value {
    json!({ "enum": all })
}

fn either(one: Value, other: Value) -> Value {
    json!({ "anyOf": [one, other] })
}

/// A list, or one item alone.
fn list(item: Value) -> Value {
    either(item.clone(), json!({ "type": "array", "items": item }))
}

fn map(value: Value) -> Value {
    json!({ "type": "object", "additionalProperties": value })
}

fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn budget(windows: &[Window]) -> Value {
    let keys = Unit::ALL.iter().flat_map(|unit| windows.iter().map(move |window| (*unit, unit.key(*window))));
    let keys: Vec<_> = keys.collect();
    let quota = [
        (
            "quota_short",
            like(&["90%", "unlimited"]),
            "The share of a subscription's short window to stop at. Default: 90%",
        ),
        ("quota_week", like(&["80%", "spare", "unlimited"]), "The same for its week. Default: 80%"),
        ("overage", flag(), "Calls may go on at a price once the plan is used up. Default: false"),
    ];
    let amounts = keys.iter().map(|(unit, key)| {
        let (examples, meaning) = match unit {
            Unit::Tokens => {
                (["200k", "1.5M", "unlimited"], "Fresh input, cache writes, output and a tenth of cache reads")
            }
            Unit::Usd => (["$0.50", "$5", "unlimited"], "Dollars, at list prices"),
        };
        (&**key, either(like(&examples), json!({ "type": "number", "minimum": 0 })), meaning)
    });
    table(amounts.chain(quota.into_iter().filter(|_| windows.contains(&Window::Week))))
}

fn agent_name() -> Value {
    like(&["claude", "codex", "gemini", "opencode", "anthropic", "openai"])
}

fn profile() -> Value {
    table([
        ("kind", words(AgentKind::VARIANTS), "Which agent it is"),
        ("command", list(scalar()), "The program, or the program and its first arguments"),
        ("args", list(scalar()), "More arguments, after loopd's own"),
        ("model", text(), "The model's name"),
        ("base_url", text(), "Where its calls and its key go"),
        ("api_key_env", text(), "The variable that holds its key"),
        ("env", map(scalar()), "Variables for the agent alone"),
        ("meter", words(&["auto", "proxy", "stream"]), "How its usage is measured"),
        ("allow", list(like(&["mcp__github", "WebSearch"])), "MCP servers and tools that it may use in every routine"),
        ("send_login", flag(), "Codex's ChatGPT login may go to base_url. Default: false"),
    ])
}
