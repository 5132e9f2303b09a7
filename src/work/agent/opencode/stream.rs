//! opencode's events, as a readable transcript, a meter and a final reply. It has no event for the end.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::model::agent::SessionId;
use crate::model::lines::Lines;
use crate::model::tokens::{Call, Usage};
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::system::os::clock;
use crate::work::agent::allow::Denial;
use crate::work::agent::{Decoder, Event, Summary, count, describe_call, read_lines, text};
use crate::work::meter::errors;

/// How it words a refusal by its permissions, which it marks in no other way.
const DENIALS: [&str; 2] = ["The user has specified a rule", "The user rejected permission"];

pub struct Stream {
    lines: Lines,
    state: State,
}

#[derive(Default)]
struct State {
    model: String,
    steps: u64,
    last_step: Usage,
    /// A step is a model call and then its tools, and its usage comes after both.
    is_in_step: bool,
    summary: Summary,
}

impl Stream {
    /// Its events do not name the model.
    pub fn new(model: &str) -> Self {
        Self { lines: Lines::default(), state: State { model: model.to_owned(), ..State::default() } }
    }
}

impl Decoder for Stream {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>) {
        let each =
            |line: &[u8], events: &mut _| serde_json::from_slice(line).map(|line| self.state.line(&line, events));
        read_lines(&mut self.lines, output, events, each);
    }

    fn finish(&mut self, _: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.feed(b"\n", events);
        let state = &mut self.state;
        if state.is_in_step && !state.last_step.is_nothing() {
            let cut_off = Call::new(&(state.steps + 1).to_string(), &state.model, state.last_step);
            events.push(Event::Usage(Call { estimated: true, ..cut_off }));
        }
        if state.steps == 0 {
            state.summary.error.get_or_insert_with(|| "opencode ended without a result".to_owned());
        }
        std::mem::take(&mut state.summary)
    }

    fn is_using_tool(&self) -> bool {
        self.state.is_in_step
    }
}

impl State {
    fn line(&mut self, line: &Value, events: &mut Vec<Event>) {
        let part = &line["part"];
        self.summary.session = self.summary.session.take().or_else(|| SessionId::checked(text(&line["sessionID"])));
        match text(&line["type"]) {
            "step_start" => self.is_in_step = true,
            "text" => events.push(Event::Log(self.summary.reply.insert(text(&part["text"]).to_owned()).clone())),
            "tool_use" => self.tool(text(&part["tool"]), &part["state"], events),
            "step_finish" => {
                let tokens = &part["tokens"];
                let [input, output, reasoning] = ["input", "output", "reasoning"].map(|key| count(&tokens[key]));
                let [cache_read, cache_write] = ["read", "write"].map(|key| count(&tokens["cache"][key]));
                self.last_step = Usage { input, output: output.saturating_add(reasoning), cache_read, cache_write };
                (self.steps, self.is_in_step) = (self.steps + 1, false);
                events.push(Event::Usage(Call::new(&self.steps.to_string(), &self.model, self.last_step)));
            }
            "error" => self.error(&line["error"]),
            _ => {}
        }
    }

    fn tool(&mut self, name: &str, state: &Value, events: &mut Vec<Event>) {
        let (call, error) = (describe_call(name, &state["input"]), text(&state["error"]));
        events.extend([format!("> {call}"), format!("< {}{error}", text(&state["output"]))].map(Event::Log));
        if name == "invalid" && text(&state["input"]["error"]).contains("unavailable tool") {
            let wanted = text(&state["input"]["tool"]);
            self.summary.deny(Denial::of(wanted, wanted.to_owned()));
        } else if DENIALS.iter().any(|denial| error.starts_with(denial)) {
            self.summary.deny(Denial::Access(call));
        }
    }

    fn error(&mut self, error: &Value) {
        let (name, data) = (text(&error["name"]), &error["data"]);
        let said = data["message"].as_str().unwrap_or(name);
        self.summary.trouble = match name {
            "ContextOverflowError" => Some(ProviderError::new(ProviderErrorKind::Overflow, said)),
            "ProviderAuthError" => Some(ProviderError::new(ProviderErrorKind::Auth, said)),
            _ => {
                let header = |(name, value): (&String, &Value)| Some((name.parse().ok()?, text(value).parse().ok()?));
                let headers: HeaderMap =
                    data["responseHeaders"].as_object().into_iter().flatten().filter_map(header).collect();
                let status = data["statusCode"].as_u64().and_then(|status| status.try_into().ok());
                errors::classify(
                    status,
                    &headers,
                    &text(&data["responseBody"]).parse().unwrap_or_default(),
                    clock::now(),
                )
            }
        };
        (self.summary.reply, self.summary.error) = (None, Some(format!("opencode reported an error: {said}")));
    }
}
