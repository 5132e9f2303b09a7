//! A conversation in the Chat Completions API, which most servers speak.

use serde_json::{Value, json};

use super::tools::{Tool, ToolCall};
use super::{Dialect, End, SYSTEM, Turn};
use crate::work::agent::built_in::Brief;
use crate::work::meter::Api;

/// DeepSeek refuses a conversation in which a message with tool calls lacks this, even where it was empty.
const REASONING: &str = "reasoning_content";

#[derive(Default)]
pub struct Reply {
    text: String,
    reasoning: Option<String>,
    calls: Vec<PartialCall>,
    end: End,
}

#[derive(Default)]
struct PartialCall {
    index: Value,
    id: String,
    name: String,
    arguments: String,
    /// Gemini wants this back with the call.
    extra_content: Option<Value>,
}

impl Dialect for Reply {
    const API: Api = Api::Chat;
    const PATH: &str = "/chat/completions";

    fn request(brief: &Brief, tools: &[Tool], messages: &[Value]) -> Value {
        let system = json!({ "role": "system", "content": SYSTEM });
        let mut messages: Vec<_> = [&system].into_iter().chain(messages).cloned().collect();
        let is_deepseek = [&brief.model, &brief.provider].iter().any(|name| name.to_lowercase().contains("deepseek"));
        if is_deepseek || messages.iter().any(|message| message[REASONING].is_string()) {
            let lacking = messages.iter_mut().filter(|it| it["tool_calls"].is_array() && it[REASONING].is_null());
            lacking.for_each(|message| message[REASONING] = "".into());
        }
        let mut request = json!({ "model": brief.model, "stream": true, "stream_options": { "include_usage": true }, "messages": messages });
        request[Api::chat_cap_key(&brief.provider)] =
            brief.options.max_tokens.unwrap_or(Api::Chat.default_cap()).into();
        if !tools.is_empty() {
            let function =
                |tool: &Tool| json!({ "name": tool.name, "description": tool.about, "parameters": tool.schema() });
            request["tools"] =
                tools.iter().map(|tool| json!({ "type": "function", "function": function(tool) })).collect();
        }
        request
    }

    fn take(&mut self, event: &Value) {
        let choice = &event["choices"][0];
        let message = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        self.text += ["content", "refusal"].iter().find_map(|key| message[key].as_str()).unwrap_or_default();
        if let Some(part) = message[REASONING].as_str() {
            self.reasoning.get_or_insert_default().push_str(part);
        }
        if message["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
            self.end = End::Refused("refusal".to_owned());
        }
        if let Some(end) = End::of(&choice["finish_reason"]).filter(|end| *end != End::Finished) {
            self.end = end;
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let [id, name] = [&call["id"], &call["function"]["name"]].map(|it| it.as_str().unwrap_or_default());
            // Some servers give every call the same index, or none, and tell them apart by their ids alone.
            let goes_on = |known: &PartialCall| known.index == call["index"] && (id.is_empty() || known.id == id);
            let at = self.calls.iter().rposition(goes_on).unwrap_or_else(|| {
                self.calls.push(PartialCall {
                    index: call["index"].clone(),
                    id: id.to_owned(),
                    ..PartialCall::default()
                });
                self.calls.len() - 1
            });
            let PartialCall { name: known_name, arguments, extra_content, .. } = &mut self.calls[at];
            if known_name.is_empty() {
                name.clone_into(known_name);
            }
            *extra_content = call.get("extra_content").cloned().or(extra_content.take());
            match &call["function"]["arguments"] {
                Value::String(part) => arguments.push_str(part),
                whole @ Value::Object(_) => *arguments = whole.to_string(),
                _ => {}
            }
        }
    }

    fn into_turn(self) -> Turn {
        let call = |(at, it): (usize, &PartialCall)| ToolCall {
            id: if it.id.is_empty() { format!("call_{at}") } else { it.id.clone() },
            name: it.name.clone(),
            // Arguments that the cap cut off are left out, which the tool then reports.
            input: it.arguments.parse().ok().filter(Value::is_object).unwrap_or(json!({})),
        };
        let calls: Vec<_> = self.calls.iter().enumerate().map(call).collect();
        // A server that does not know the model's format leaves its reasoning in the text.
        let after_thoughts =
            self.text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
        let text = after_thoughts.map_or(&*self.text, |(_, text)| text).to_owned();
        let mut message = json!({ "role": "assistant", "content": text });
        if let Some(reasoning) = self.reasoning {
            message[REASONING] = reasoning.into();
        }
        if !calls.is_empty() {
            let echo = |(call, partial): (&ToolCall, &PartialCall)| {
                let function = json!({ "name": call.name, "arguments": call.input.to_string() });
                let mut echo = json!({ "id": call.id, "type": "function", "function": function });
                partial.extra_content.iter().for_each(|extra| echo["extra_content"] = extra.clone());
                echo
            };
            message["tool_calls"] = calls.iter().zip(&self.calls).map(echo).collect();
        }
        Turn { messages: vec![message], text, calls, end: self.end }
    }

    fn results(outputs: Vec<(String, String)>) -> Vec<Value> {
        outputs
            .into_iter()
            .map(|(id, output)| json!({ "role": "tool", "tool_call_id": id, "content": output }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_put_together_with_and_without_an_index() {
        let indexed = [
            json!({ "index": 0, "id": "a", "function": { "name": "bash", "arguments": "{\"command\":" } }),
            json!({ "index": 1, "id": "b", "function": { "name": "search", "arguments": "{\"te" } }),
            json!({ "index": 0, "function": { "arguments": "\"ls\"}" } }),
        ];
        let whole = [
            json!({ "id": "a", "function": { "name": "bash", "arguments": { "command": "ls" } } }),
            json!({ "id": "b", "function": { "name": "search" } }),
        ];
        let same_index = whole.clone().map(|mut call| (call["index"] = 0.into(), call).1);
        for parts in [&indexed[..], &whole, &same_index] {
            let mut reply = Reply::default();
            reply.take(&json!({ "choices": [{ "delta": { "content": "<think>hm</think>Looking." } }] }));
            parts.iter().for_each(|part| reply.take(&json!({ "choices": [{ "delta": { "tool_calls": [part] } }] })));
            let turn = reply.into_turn();
            let calls: Vec<_> =
                turn.calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.input)).collect();
            assert_eq!(
                (&*turn.text, calls.join(", ")),
                ("Looking.", r#"a bash {"command":"ls"}, b search {}"#.to_owned())
            );
        }
    }
}
