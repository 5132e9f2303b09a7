//! A conversation in OpenAI's Responses API. Nothing is stored at the provider, so each request holds all of it.

use serde_json::{Value, json};

use super::tools::{Tool, ToolCall};
use super::{Dialect, End, SYSTEM, Turn};
use crate::work::agent::built_in::Brief;
use crate::work::meter::Api;

#[derive(Default)]
pub struct Reply {
    items: Vec<Value>,
    /// For a server that sends its text in no item.
    streamed: String,
    end: End,
}

impl Dialect for Reply {
    const API: Api = Api::Responses;
    const PATH: &str = "/responses";

    fn request(brief: &Brief, tools: &[Tool], messages: &[Value]) -> Value {
        let mut request = json!({
            "model": brief.model, "stream": true, "store": false, "instructions": SYSTEM, "input": messages,
            // Reasoning counts toward the cap, and has to go back with the calls that it led to.
            "max_output_tokens": brief.options.max_tokens.unwrap_or(Api::Responses.default_cap()),
            "include": ["reasoning.encrypted_content"],
        });
        if !tools.is_empty() {
            // Strict, which is the default, would make every parameter a required one.
            let function = |tool: &Tool| json!({ "type": "function", "name": tool.name, "description": tool.about, "parameters": tool.schema(), "strict": false });
            request["tools"] = tools.iter().map(function).collect();
        }
        request
    }

    fn take(&mut self, event: &Value) {
        match event["type"].as_str() {
            Some("response.output_item.done") => self.items.push(event["item"].clone()),
            Some("response.output_text.delta") => self.streamed += event["delta"].as_str().unwrap_or_default(),
            _ => {}
        }
        let whole = event.get("response").unwrap_or(event);
        if let Some(items) = whole["output"].as_array().filter(|items| !items.is_empty()) {
            self.items.clone_from(items);
        }
        if whole["status"] == "incomplete" {
            let reason = &whole["incomplete_details"]["reason"];
            let unknown = || End::Refused(reason.as_str().unwrap_or("incomplete").to_owned());
            self.end = End::of(reason).filter(|end| *end != End::Finished).unwrap_or_else(unknown);
        }
    }

    fn into_turn(mut self) -> Turn {
        let (mut text, mut calls) = (String::new(), Vec::new());
        for item in &mut self.items {
            let field = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
            if item["type"] == "function_call" {
                // Arguments that the cap cut off are left out, which the tool then reports.
                let input = field("arguments").parse().ok().filter(Value::is_object).unwrap_or(json!({}));
                let call = ToolCall { id: field("call_id"), name: field("name"), input };
                item["arguments"] = call.input.to_string().into();
                calls.push(call);
            } else if item["type"] == "message" {
                for part in item["content"].as_array().into_iter().flatten() {
                    text += ["text", "refusal"].iter().find_map(|key| part[key].as_str()).unwrap_or_default();
                    if part["type"] == "refusal" {
                        self.end = End::Refused("refusal".to_owned());
                    }
                }
            }
        }
        if text.is_empty() && !self.streamed.is_empty() {
            text = self.streamed;
            self.items.push(json!({ "role": "assistant", "content": text }));
        }
        // Reasoning is refused without the item that it led to.
        while self.items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        Turn { messages: self.items, text, calls, end: self.end }
    }

    fn results(outputs: Vec<(String, String)>) -> Vec<Value> {
        let result = |(id, output)| json!({ "type": "function_call_output", "call_id": id, "output": output });
        outputs.into_iter().map(result).collect()
    }
}
