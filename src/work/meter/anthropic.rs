//! Anthropic's `usage`, and the calls that it stands for.

use serde::Deserialize;

use crate::model::text::one_line;
use crate::model::tokens::{Call, Usage};

/// Its classes do not overlap. Claude Code's own totals spell it differently.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Counts {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
    /// Each time that a model ran for this reply. The counts above leave out compaction, an advisor, and attempts that
    /// were declined.
    pub iterations: Option<Vec<Iteration>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Iteration {
    #[serde(default)]
    r#type: String,
    model: Option<String>,
    #[serde(flatten)]
    counts: Counts,
}

impl Counts {
    pub fn usage(&self) -> Usage {
        Usage {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            cache_read: self.cache_read_input_tokens.unwrap_or(0),
            cache_write: self.cache_creation_input_tokens.unwrap_or(0),
        }
    }

    pub fn long_writes(&self) -> u64 {
        self.cache_creation.and_then(|writes| writes.ephemeral_1h_input_tokens).unwrap_or(0)
    }

    /// The reply, as its top level counts it.
    fn call(&self, id: &str, model: &str) -> Call {
        Call { long_writes: self.long_writes(), ..Call::new(id, model, self.usage()) }
    }

    pub fn calls(&self, id: &str, model: &str) -> Vec<Call> {
        itemised(self.call(id, model), self.iterations.as_deref().unwrap_or_default())
    }
}

/// A call for each iteration, under its own model. The one that gave the answer takes the place of `reply`.
pub fn itemised(reply: Call, iterations: &[Iteration]) -> Vec<Call> {
    let answer = iterations.iter().rposition(|it| matches!(&*it.r#type, "message" | "fallback_message"));
    let call = |(at, it): (usize, &Iteration)| {
        let id = if Some(at) == answer { reply.id.clone() } else { format!("{} iteration {at}", reply.id) };
        it.counts.call(&id, &it.model.as_deref().map_or(reply.model.clone(), |model| one_line(model, 100)))
    };
    let calls: Vec<_> = iterations.iter().enumerate().map(call).collect();
    calls.into_iter().chain(answer.is_none().then_some(reply)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn booked(iterations: Value) -> Vec<String> {
        let counts = Counts::deserialize(json!({ "input_tokens": 9, "iterations": iterations })).unwrap();
        counts.calls("c", "m").iter().map(|it| format!("{}: {} {}", it.id, it.model, it.usage.input)).collect()
    }

    #[test]
    fn each_iteration_is_booked_once_and_the_top_level_only_if_none_is_the_answer() {
        let step = |kind, model: Option<&str>, input| json!({ "type": kind, "model": model, "input_tokens": input });
        assert_eq!([booked(Value::Null), booked(json!([]))], [["c: m 9"]; 2]);
        assert_eq!(booked(json!([step("compaction", None, 500)])), ["c iteration 0: m 500", "c: m 9"]);
        assert_eq!(
            booked(json!([step("message", None, 4), step("advisor_message", Some("a"), 70), step("message", None, 5)])),
            ["c iteration 0: m 4", "c iteration 1: a 70", "c: m 5"]
        );
        assert_eq!(
            booked(json!([step("message", Some("m"), 8), step("fallback_message", Some("f"), 9)])),
            ["c iteration 0: m 8", "c: f 9"]
        );
    }
}
