//! The usage in a provider's reply, streamed or whole.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::anthropic::{self, Iteration};
use super::wire::Api;
use crate::model::tokens::{Call, Usage};

/// For a reply that breaks off: thinking is billed and not shown, and no model is known to write faster than this.
const UNSEEN_OUTPUT: u64 = 2000;
const UNSEEN_EACH_SECOND: u64 = 300;

/// The data of one line of a stream of server-sent events.
pub fn event_data(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").map(<[u8]>::trim_ascii)
}

/// What the events of one reply have said so far.
#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    api: Api,
    usage: Option<Usage>,
    long_writes: u64,
    iterations: Vec<Iteration>,
    /// The bytes of text that the model has been seen to write.
    written: u64,
    pub id: Option<String>,
    /// The model has produced something, so the call is billed even if it then fails.
    pub has_begun: bool,
    /// The model has stopped writing.
    pub has_stopped: bool,
    /// An error inside a reply whose status was good, as `{"error": …}`.
    pub error: Option<Value>,
}

impl Tally {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            usage: None,
            long_writes: 0,
            iterations: Vec::new(),
            written: 0,
            id: None,
            has_begun: false,
            has_stopped: false,
            error: None,
        }
    }

    /// Once it is final. A call that fails before the model has written anything used what was reported until then.
    pub fn usage(&self) -> Option<Usage> {
        let failed_early = self.error.is_some() && !self.has_begun;
        self.usage.filter(|_| self.has_stopped).or(failed_early.then(|| self.usage.unwrap_or_default()))
    }

    /// What the reply is billed as, once that is final.
    pub fn calls(&self, id: &str, model: &str) -> Option<Vec<Call>> {
        let reply = Call { long_writes: self.long_writes, ..Call::new(id, model, self.usage()?) };
        Some(anthropic::itemised(reply, &self.iterations))
    }

    /// A generous guess for a reply that an error ended after `time`, with no final count. It is never over `most`.
    pub fn estimate(&self, most: Usage, time: Duration) -> Option<Usage> {
        self.error.as_ref()?;
        let output = (self.written + UNSEEN_OUTPUT + UNSEEN_EACH_SECOND * time.as_secs()).min(most.output);
        let counted = self.usage.filter(|usage| usage.whole_input() > 0).unwrap_or(Usage { output: 0, ..most });
        Some(Usage { output: output.max(counted.output), ..counted })
    }

    /// Takes a reply that was not streamed. Gemini can send a list of parts.
    pub fn whole(&mut self, reply: &Value) {
        reply.as_array().map_or(std::slice::from_ref(reply), Vec::as_slice).iter().for_each(|part| self.event(part));
        self.has_stopped = true;
    }

    pub fn event(&mut self, event: &Value) {
        let kind = event["type"].as_str().unwrap_or_default();
        let inner =
            ["message", "response"].into_iter().map(|key| &event[key]).find(|it| it.is_object()).unwrap_or(event);
        match &inner["error"] {
            Value::Null if kind == "error" => self.error = Some(serde_json::json!({ "error": event })),
            Value::Null => self.has_begun |= self.is_content(kind, event),
            error => self.error = Some(serde_json::json!({ "error": error })),
        }
        let parts = [&event["delta"], &event["content_block"], &event["choices"][0]["delta"], &event["candidates"]];
        self.written += parts.into_iter().map(text_bytes).sum::<u64>();
        let any_has =
            |list: &str, key: &str| event[list].as_array().into_iter().flatten().any(|it| it[key].is_string());
        let usage = match self.api {
            Api::Messages => {
                self.has_stopped |= kind == "message_delta" && event["usage"].is_object();
                self.id = self.id.take().or_else(|| inner["id"].as_str().map(str::to_owned));
                self.anthropic(&inner["usage"])
            }
            Api::Responses => {
                self.has_stopped |= matches!(kind, "response.completed" | "response.incomplete" | "response.failed");
                self.id = self.id.take().or_else(|| inner["id"].as_str().map(str::to_owned));
                openai(&inner["usage"], "input_tokens", "output_tokens")
            }
            Api::Chat => {
                let has_no_choices = event["choices"].as_array().is_none_or(Vec::is_empty);
                self.has_stopped |=
                    any_has("choices", "finish_reason") || (has_no_choices && event["usage"].is_object());
                openai(&event["usage"], "prompt_tokens", "completion_tokens")
            }
            Api::Gemini => {
                self.has_stopped |=
                    any_has("candidates", "finishReason") || event["promptFeedback"]["blockReason"].is_string();
                gemini(&event["usageMetadata"])
            }
        };
        self.usage = usage.or(self.usage);
    }

    fn is_content(&self, kind: &str, event: &Value) -> bool {
        match self.api {
            Api::Messages => kind.starts_with("content_block") || kind == "message",
            Api::Responses => kind.starts_with("response.output") || kind.starts_with("response.reasoning"),
            Api::Chat => {
                let says = |(key, value): (&String, &Value)| key != "role" && !value.is_null() && value != "";
                event["choices"][0]["delta"].as_object().is_none_or(|delta| delta.iter().any(says))
            }
            Api::Gemini => true,
        }
    }

    /// Later events repeat some counts and leave out others, and none goes down.
    fn anthropic(&mut self, counts: &Value) -> Option<Usage> {
        let mut counts = anthropic::Counts::deserialize(counts).ok()?;
        if let Some(iterations) = counts.iterations.take().filter(|it| !it.is_empty()) {
            self.iterations = iterations;
        }
        self.long_writes = self.long_writes.max(counts.long_writes());
        Some(counts.usage().combine(self.usage.unwrap_or_default(), u64::max)).filter(|usage| !usage.is_nothing())
    }
}

fn text_bytes(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.iter().filter(|(key, _)| *key != "type").map(|(_, it)| text_bytes(it)).sum(),
        _ => 0,
    }
}

/// Input includes the cache. Output should include reasoning, which some servers count only in the total.
fn openai(counts: &Value, input: &str, output: &str) -> Option<Usage> {
    let whole = counts[input].as_u64().filter(|count| *count > 0)?;
    let detail = |key| counts[&format!("{input}_details")][key].as_u64().unwrap_or(0);
    let rest = counts["total_tokens"].as_u64().unwrap_or(0).saturating_sub(whole);
    let output = counts[output].as_u64().unwrap_or(0).max(rest);
    Some(Usage::from_whole_input(whole, detail("cached_tokens"), detail("cache_write_tokens"), output))
}

/// Input includes the cache, and output leaves out the thoughts.
fn gemini(counts: &Value) -> Option<Usage> {
    let count = |key| counts[key].as_u64().unwrap_or(0);
    let whole = counts["promptTokenCount"].as_u64()?.saturating_add(count("toolUsePromptTokenCount"));
    let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
    Some(Usage::from_whole_input(whole, count("cachedContentTokenCount"), 0, output))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BILL: Usage = Usage { input: 70, output: 9, cache_read: 30, cache_write: 0 };

    fn replies() -> [(Api, Vec<Value>); 4] {
        let anthropic = |output| json!({ "input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": output });
        let responses =
            json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 30 }, "output_tokens": 9 });
        let chat = json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 30 }, "completion_tokens": 4, "total_tokens": 109 });
        let gemini = |output| json!({ "promptTokenCount": 100, "cachedContentTokenCount": 30, "candidatesTokenCount": output, "thoughtsTokenCount": 5 });
        [
            (
                Api::Messages,
                vec![
                    json!({ "type": "message_start", "message": { "usage": anthropic(1) } }),
                    json!({ "type": "message_delta", "usage": { "input_tokens": null, "output_tokens": 9 } }),
                    json!({ "type": "message", "usage": anthropic(9) }),
                ],
            ),
            (
                Api::Responses,
                vec![
                    json!({ "type": "response.created", "response": { "usage": null, "error": null } }),
                    json!({ "type": "response.incomplete", "response": { "usage": responses } }),
                    json!({ "usage": responses, "error": null }),
                ],
            ),
            (
                Api::Chat,
                vec![
                    json!({ "choices": [{ "finish_reason": "stop" }], "usage": null }),
                    json!({ "choices": [], "usage": chat }),
                    json!({ "choices": [{}], "usage": chat }),
                ],
            ),
            (
                Api::Gemini,
                vec![
                    json!({ "candidates": [{}], "usageMetadata": gemini(1) }),
                    json!({ "candidates": [{ "finishReason": "STOP" }], "usageMetadata": gemini(4) }),
                    json!([{ "usageMetadata": gemini(1) }, { "usageMetadata": gemini(4) }]),
                ],
            ),
        ]
    }

    #[test]
    fn usage_is_final_only_at_the_end_and_the_same_streamed_or_whole() {
        for (api, events) in replies() {
            let (mut streamed, mut whole) = (Tally::new(api), Tally::new(api));
            streamed.event(&events[0]);
            assert_eq!(streamed.usage(), None, "{api:?}");
            streamed.event(&events[1]);
            whole.whole(&events[2]);
            assert_eq!([streamed.usage(), whole.usage()], [Some(BILL); 2], "{api:?}");
            assert_eq!([streamed.error, whole.error], [None, None]);
        }
    }

    #[test]
    fn an_error_before_the_first_word_costs_no_output_and_one_after_it_is_open() {
        let start = json!({ "type": "message_start", "message": { "usage": { "input_tokens": 70 } } });
        let role = json!({ "choices": [{ "delta": { "role": "assistant", "content": "" } }] });
        for (api, opening, word, input) in [
            (Api::Messages, start, json!({ "type": "content_block_delta" }), 70),
            (Api::Chat, role, json!({ "choices": [{ "delta": { "content": "a" } }] }), 0),
        ] {
            let after = |events: &[&Value]| {
                let mut tally = Tally::new(api);
                events.iter().for_each(|event| tally.event(event));
                tally.event(&json!({ "type": "error", "error": { "type": "overloaded_error" } }));
                tally.usage()
            };
            assert_eq!(
                [after(&[&opening]), after(&[&opening, &word])],
                [Some(Usage { input, ..Usage::default() }), None]
            );
        }
    }

    #[test]
    fn a_reply_with_no_counts_is_not_taken_for_a_free_one() {
        for (api, _) in replies() {
            for reply in [
                json!({}),
                json!({ "usage": {}, "usageMetadata": {} }),
                json!({ "usage": { "prompt_tokens": 0 } }),
                json!(7),
            ] {
                let mut tally = Tally::new(api);
                tally.whole(&reply);
                assert_eq!(tally.usage(), None, "{api:?} {reply}");
            }
        }
    }
}
