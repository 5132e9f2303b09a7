//! Reading what a call asks for, and setting its output cap. Every other field keeps its bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::wire::Api;
use crate::model::family::Family;

/// Anthropic takes no smaller budget for thinking.
const LEAST_THINKING: u64 = 1024;
/// With these, the provider adds input that is not in the request, or bills after the reply has ended.
const UNBOUNDED: [&str; 5] = ["conversation", "background", "cachedContent", "cached_content", "models"];

type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub struct Request<'a> {
    api: Api,
    body: &'a [u8],
    pub fields: Fields<'a>,
    pub model: String,
}

impl<'a> Request<'a> {
    /// The error is why the call cannot be metered.
    pub fn read(api: Api, path: &str, body: &'a [u8]) -> Result<Self, String> {
        let fields: Fields<'a> =
            serde_json::from_slice(body).map_err(|error| format!("the request is not a plain JSON object: {error}"))?;
        let is_set = |key: &&str| fields.get(*key).is_some_and(|value| !matches!(value.get(), "null" | "false"));
        // Other APIs' servers give this name to text that is in the request.
        let stored_prompt = (api == Api::Responses).then_some("prompt");
        if let Some(key) = UNBOUNDED.into_iter().chain(stored_prompt).find(is_set) {
            return Err(format!("the cost of a call with `{key}` cannot be bounded; use meter = \"stream\""));
        }
        let mut request = Self { api, body, fields, model: String::new() };
        let in_path = || Some(path.rsplit('/').next()?.split(':').next()?.to_owned());
        let model = if api == Api::Gemini { in_path() } else { request.field("model") };
        request.model = model.unwrap_or_else(|| "unknown".to_owned());
        Ok(request)
    }

    pub fn field<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.fields.get(key)?.get()).ok()
    }

    fn cap_keys(&self) -> &'static [&'static str] {
        match self.api {
            Api::Messages => &["max_tokens"],
            Api::Responses => &["max_output_tokens"],
            Api::Chat => &["max_tokens", "max_completion_tokens", "n_predict"],
            Api::Gemini => &["maxOutputTokens", "max_output_tokens"],
        }
    }

    /// Gemini takes both spellings.
    fn gemini_config(&self) -> (&'static str, serde_json::Map<String, Value>) {
        let key = if self.fields.contains_key("generation_config") { "generation_config" } else { "generationConfig" };
        (key, self.field(key).unwrap_or_default())
    }

    /// The least of the numbers under `keys`. Some servers read 0 and -1 as "no limit".
    fn setting(&self, keys: &[&str]) -> Option<u64> {
        let config = (self.api == Api::Gemini).then(|| self.gemini_config().1);
        let value = |key: &&str| config.as_ref().map_or_else(|| self.field(key), |config| config.get(*key).cloned());
        let number = |value: Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
        keys.iter().filter_map(value).filter_map(number).map(|number| number as u64).filter(|count| *count > 0).min()
    }

    pub fn cap(&self) -> u64 {
        self.setting(self.cap_keys()).or(Family::of(&self.model).most_output()).unwrap_or(self.api.default_cap())
    }

    /// The id of the reply that it goes on from, whose conversation the provider holds.
    pub fn follows(&self) -> Option<String> {
        let in_thread = || self.field::<Value>("thread")?["previous_message_id"].as_str().map(str::to_owned);
        self.field("previous_response_id").or_else(in_thread)
    }

    /// The attempts on other models that Anthropic may make, and bill, when the first declines.
    fn fallbacks(&self) -> Vec<Value> {
        self.field("fallbacks").filter(|_| self.api == Api::Messages).unwrap_or_default()
    }

    pub fn fallback_models(&self) -> Vec<String> {
        self.fallbacks().iter().map(|it| it["model"].as_str().unwrap_or("unknown").to_owned()).collect()
    }

    /// How often the provider may read the input and write up to the cap: for each model, and again to compact.
    pub fn rounds(&self) -> u64 {
        let edits = self.field::<Value>("context_management").unwrap_or_default();
        let is_compaction = |edit: &Value| edit["type"].as_str().is_some_and(|kind| kind.starts_with("compact"));
        let compacts = edits["edits"].as_array().is_some_and(|edits| edits.iter().any(is_compaction));
        1 + self.fallbacks().len() as u64 + u64::from(compacts)
    }

    pub fn answers(&self) -> u64 {
        self.setting(&["n", "candidateCount", "candidate_count"]).unwrap_or(1)
    }

    /// A Chat stream holds its usage only when asked to.
    pub fn omits_usage(&self) -> bool {
        let asks = self.field::<Value>("stream_options").is_some_and(|options| options["include_usage"] == true);
        self.api == Api::Chat && self.field("stream") == Some(true) && !asks
    }

    /// The body to send to `provider`.
    pub fn with_cap(&self, cap: u64, provider: &str) -> Cow<'a, [u8]> {
        let mut changes = BTreeMap::<&str, Value>::new();
        if self.api == Api::Gemini {
            let (key, mut config) = self.gemini_config();
            config.remove("max_output_tokens");
            config.insert("maxOutputTokens".to_owned(), cap.into());
            changes.insert(key, config.into());
        } else {
            let written = self.cap_keys().iter().filter(|key| self.field::<Value>(key).is_some_and(|it| !it.is_null()));
            changes.extend(written.map(|key| (*key, cap.into())));
            if changes.keys().all(|key| *key == "n_predict") {
                let key = if self.api == Api::Chat { Api::chat_cap_key(provider) } else { self.cap_keys()[0] };
                changes.insert(key, cap.into());
            }
        }
        let thinking = self.field("thinking").filter(|_| self.api == Api::Messages && cap < self.cap());
        changes.extend(thinking.and_then(|it| thinking_within(it, cap)).map(|thinking| ("thinking", thinking)));
        let fallbacks: Vec<_> = self.fallbacks().into_iter().map(|attempt| attempt_within(attempt, cap)).collect();
        changes.extend((!fallbacks.is_empty()).then(|| ("fallbacks", fallbacks.into())));
        // "default" leaves the models to the provider, so nothing bounds it. Without it, a refusal comes back as one.
        let drops_fallbacks = self.api == Api::Messages && self.field::<String>("fallbacks").is_some();
        if self.omits_usage() {
            let mut options: serde_json::Map<_, _> = self.field("stream_options").unwrap_or_default();
            options.insert("include_usage".to_owned(), true.into());
            changes.insert("stream_options", options.into());
        }

        changes.retain(|key, value| self.field::<Value>(key).as_ref() != Some(value));
        if changes.is_empty() && !drops_fallbacks {
            return self.body.into();
        }
        let changes: Vec<_> =
            changes.into_iter().filter_map(|(key, it)| Some((key, to_raw_value(&it).ok()?))).collect();
        let mut fields = self.fields.clone();
        fields.extend(changes.iter().map(|(key, value)| ((*key).to_owned(), &**value)));
        fields.retain(|key, _| !(drops_fallbacks && key == "fallbacks"));
        serde_json::to_vec(&fields).unwrap_or_default().into()
    }
}

/// Anthropic refuses a budget for thinking that is not under the cap. `None` if it is.
fn thinking_within(mut thinking: Value, cap: u64) -> Option<Value> {
    thinking["budget_tokens"].as_u64().filter(|budget| *budget >= cap)?;
    if cap <= LEAST_THINKING {
        return Some(json!({ "type": "disabled" }));
    }
    thinking["budget_tokens"] = (cap / 2).max(LEAST_THINKING).into();
    Some(thinking)
}

/// A fallback's own cap replaces the request's.
fn attempt_within(mut attempt: Value, cap: u64) -> Value {
    if attempt["max_tokens"].as_f64().is_some_and(|own| own > cap as f64) {
        attempt["max_tokens"] = cap.into();
    }
    if let Some(thinking) = thinking_within(attempt["thinking"].clone(), cap) {
        attempt["thinking"] = thinking;
    }
    attempt
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capped(api: Api, body: &str, cap: u64) -> (u64, String) {
        let request = Request::read(api, "/models/g:generateContent", body.as_bytes()).unwrap();
        (request.cap(), String::from_utf8(request.with_cap(cap, "").into_owned()).unwrap())
    }

    #[test]
    fn each_api_gets_the_cap_where_it_reads_it() {
        for (api, body, asked, sent) in [
            (Api::Messages, r#"{"max_tokens":9000}"#, 9000, r#"{"max_tokens":2000}"#),
            (Api::Responses, r#"{"max_output_tokens":null}"#, 32_000, r#"{"max_output_tokens":2000}"#),
            (Api::Chat, "{}", 8192, r#"{"max_tokens":2000}"#),
            (Api::Chat, r#"{"max_completion_tokens":3000.0}"#, 3000, r#"{"max_completion_tokens":2000}"#),
            (Api::Chat, r#"{"n_predict":-1}"#, 8192, r#"{"max_tokens":2000,"n_predict":2000}"#),
            (Api::Gemini, "{}", 32_000, r#"{"generationConfig":{"maxOutputTokens":2000}}"#),
            (
                Api::Gemini,
                r#"{"generation_config":{"max_output_tokens":"5000","topK":1}}"#,
                5000,
                r#"{"generation_config":{"maxOutputTokens":2000,"topK":1}}"#,
            ),
        ] {
            let (cap, body) = capped(api, body, 2000);
            assert_eq!((cap, body.parse::<Value>().unwrap()), (asked, sent.parse().unwrap()));
        }
    }

    #[test]
    fn the_rest_keeps_its_bytes() {
        let body = r#"{ "z": {"b": 1.50, "a": "\ud83d"}, "max_tokens": 2000 }"#;
        assert_eq!(capped(Api::Messages, body, 2000).1, body);
        assert_eq!(capped(Api::Messages, body, 1500).1, r#"{"max_tokens":1500,"z":{"b": 1.50, "a": "\ud83d"}}"#);
    }

    #[test]
    fn thinking_stays_under_the_cap() {
        let body = r#"{"max_tokens":32000,"thinking":{"type":"enabled","budget_tokens":31999}}"#;
        let thinking = |cap| capped(Api::Messages, body, cap).1.parse::<Value>().unwrap()["thinking"].clone();
        assert_eq!([32_000, 9000, 1025].map(|cap| thinking(cap)["budget_tokens"].clone()), [31_999, 4500, 1024]);
        assert_eq!(thinking(1024), json!({ "type": "disabled" }));
    }

    #[test]
    fn what_cannot_be_bounded_is_refused() {
        for body in ["[]", "\u{1f}\u{8b}", r#"{"background":true}"#, r#"{"conversation":"c"}"#] {
            assert!(Request::read(Api::Responses, "/responses", body.as_bytes()).is_err(), "{body}");
        }
        assert!(Request::read(Api::Responses, "/responses", br#"{"background":false}"#).is_ok());
    }
}
