//! A conversation in Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::tools::{Tool, ToolCall};
use super::{Dialect, End, SYSTEM, Turn};
use crate::work::agent::built_in::Brief;
use crate::work::meter::Api;

const MAX_TOKENS: u64 = 8192;

#[derive(Default)]
pub struct Reply {
    /// Each as it began, with the parts of its fields that have come since.
    blocks: BTreeMap<u64, (Value, BTreeMap<String, String>)>,
    end: Option<End>,
}

impl Dialect for Reply {
    const API: Api = Api::Messages;
    const PATH: &str = "/v1/messages";

    fn request(brief: &Brief, tools: &[Tool], messages: &[Value]) -> Value {
        let max_tokens = brief.options.max_tokens.unwrap_or(MAX_TOKENS);
        let mut request = json!({ "model": brief.model, "max_tokens": max_tokens, "stream": true, "system": SYSTEM, "messages": messages });
        if !tools.is_empty() {
            let tool =
                |tool: &Tool| json!({ "name": tool.name, "description": tool.about, "input_schema": tool.schema() });
            request["tools"] = tools.iter().map(tool).collect();
        }
        // Only tool results come in blocks. So a cache, which costs more to write, is asked for once there is a loop.
        let last =
            request["messages"][messages.len() - 1]["content"].as_array_mut().and_then(|blocks| blocks.last_mut());
        last.into_iter().for_each(|block| block["cache_control"] = json!({ "type": "ephemeral" }));
        request
    }

    fn take(&mut self, event: &Value) {
        let index = event["index"].as_u64().unwrap_or(0);
        self.end = End::of(&event["delta"]["stop_reason"]).or(End::of(&event["stop_reason"])).or(self.end.take());
        match event["type"].as_str() {
            Some("content_block_start") => {
                drop(self.blocks.insert(index, (event["content_block"].clone(), BTreeMap::new())))
            }
            Some("content_block_delta") => {
                let Some((_, parts)) = self.blocks.get_mut(&index) else { return };
                for (field, part) in
                    event["delta"].as_object().into_iter().flatten().filter(|(field, _)| *field != "type")
                {
                    parts.entry(field.clone()).or_default().push_str(part.as_str().unwrap_or_default());
                }
            }
            Some("message") => {
                let blocks = event["content"].as_array().into_iter().flatten();
                self.blocks = (0..).zip(blocks.map(|block| (block.clone(), BTreeMap::new()))).collect();
            }
            _ => {}
        }
    }

    fn into_turn(self) -> Turn {
        let (mut content, mut text, mut calls) = (Vec::new(), String::new(), Vec::new());
        for (mut block, parts) in self.blocks.into_values().filter(|(block, _)| block.is_object()) {
            for (field, part) in parts {
                match &*field {
                    // Input that the cap cut off stays empty, which the tool then reports.
                    "partial_json" => block["input"] = part.parse().ok().filter(Value::is_object).unwrap_or(json!({})),
                    _ => block[&field] = format!("{}{part}", block[&field].as_str().unwrap_or_default()).into(),
                }
            }
            let field = |key: &str| block[key].as_str().unwrap_or_default().to_owned();
            match &*field("type") {
                "text" if field("text").trim().is_empty() => continue,
                "text" => text += &field("text"),
                "tool_use" => {
                    calls.push(ToolCall { id: field("id"), name: field("name"), input: block["input"].clone() })
                }
                _ => {}
            }
            content.push(block);
        }
        let messages = vec![json!({ "role": "assistant", "content": content })];
        Turn { messages, text, calls, end: self.end.unwrap_or_default() }
    }

    fn results(outputs: Vec<(String, String)>) -> Vec<Value> {
        let result = |(id, output)| json!({ "type": "tool_result", "tool_use_id": id, "content": output });
        vec![json!({ "role": "user", "content": outputs.into_iter().map(result).collect::<Vec<_>>() })]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_put_together_from_their_parts() {
        let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
        let delta = |index, field: &str, part| json!({ "type": "content_block_delta", "index": index, "delta": { "type": "d", field: part } });
        let mut reply = Reply::default();
        for event in [
            start(0, json!({ "type": "thinking", "thinking": "" })),
            delta(0, "signature", "sig"),
            start(1, json!({ "type": "text", "text": "" })),
            start(2, json!({ "type": "tool_use", "id": "t", "name": "bash", "input": {} })),
            delta(2, "partial_json", "{\"comm"),
            delta(2, "partial_json", "and\":\"ls\"}"),
            delta(7, "text", "stray"),
        ] {
            reply.take(&event);
        }
        let turn = reply.into_turn();
        let call = json!({ "type": "tool_use", "id": "t", "name": "bash", "input": { "command": "ls" } });
        assert_eq!(
            turn.messages[0]["content"],
            json!([{ "type": "thinking", "thinking": "", "signature": "sig" }, call])
        );
        assert_eq!((&*turn.text, &turn.calls[0].input), ("", &call["input"]));
    }
}
