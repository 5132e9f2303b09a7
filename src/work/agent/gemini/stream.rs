//! Gemini CLI's events, as a readable transcript and a final reply.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::chats::Chats;
use crate::model::agent::SessionId;
use crate::model::excerpt::Excerpt;
use crate::model::lines::Lines;
use crate::model::tokens::Usage;
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::work::agent::allow::Denial;
use crate::work::agent::calls::Calls;
use crate::work::agent::{Decoder, Event, Summary, count, describe_call, read_lines, text};
use crate::work::meter::errors;

/// Its exit code when it has no way to log in.
const NO_LOGIN: i32 = 41;
/// With these it breaks off in the middle of the work, and then reports a success.
const GIVING_UP: [&str; 3] = ["Loop detected", "Maximum session turns exceeded", "Context window will overflow"];

pub struct Stream {
    lines: Lines,
    chats: Chats,
    state: State,
}

#[derive(Default)]
struct State {
    calls: Calls,
    /// The message so far. It is logged only whole: a secret split across two parts would pass the mask.
    saying: Option<Excerpt>,
    /// The name and the call of each that is running, by its id.
    tools: BTreeMap<String, (String, String)>,
    servers: Vec<String>,
    gave_up: Option<String>,
    has_ended: bool,
    summary: Summary,
}

impl Stream {
    pub fn new(projects: PathBuf, session: SessionId) -> Self {
        let summary = Summary { session: Some(session.clone()), ..Summary::default() };
        Self {
            lines: Lines::default(),
            chats: Chats::new(projects, session),
            state: State { summary, ..State::default() },
        }
    }

    /// With the names of its MCP servers, without which a tool's name cannot be taken apart, and what it lacks.
    pub fn having(mut self, servers: Vec<String>, lacking: Vec<Denial>) -> Self {
        (self.state.servers, self.state.summary.denied) = (servers, lacking);
        self
    }
}

impl Decoder for Stream {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>) {
        let each =
            |line: &[u8], events: &mut _| serde_json::from_slice(line).map(|line| self.state.line(&line, events));
        read_lines(&mut self.lines, output, events, each);
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        self.chats.read_on(&mut self.state.calls, events);
    }

    fn finish(&mut self, exit_code: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.feed(b"\n", events);
        self.state.end_message(events);
        self.poll(events);
        self.state.calls.reconcile(events);
        let mut summary = std::mem::take(&mut self.state.summary);
        if let Some(said) = summary.error.take() {
            // Its events hold no status. Its exit code is that status, modulo 256.
            let kind = exit_code.and_then(|code| ProviderErrorKind::of_status(u16::try_from(code).ok()? + 256));
            summary.trouble = errors::as_worded(kind, &said);
            (summary.reply, summary.error) = (None, Some(format!("Gemini CLI reported an error: {said}")));
        } else if !self.state.has_ended {
            let no_login = ProviderError::new(ProviderErrorKind::Auth, "Gemini CLI has no key, and is not logged in");
            summary.trouble = Some(no_login).filter(|_| exit_code == Some(NO_LOGIN));
            summary.error = Some("Gemini CLI ended without a result".to_owned());
        }
        summary
    }

    fn is_using_tool(&self) -> bool {
        !self.state.tools.is_empty()
    }
}

impl State {
    fn line(&mut self, line: &Value, events: &mut Vec<Event>) {
        if line["type"] == "message" {
            if line["role"] == "assistant" {
                self.saying.get_or_insert_with(Excerpt::for_reply).push(text(&line["content"]).as_bytes());
            }
            return;
        }
        self.end_message(events);
        let tool_id = text(&line["tool_id"]);
        match text(&line["type"]) {
            "tool_use" => {
                let name = self.as_in_allow(text(&line["tool_name"]));
                let call = describe_call(&name, &line["parameters"]);
                events.push(Event::Log(format!("> {call}")));
                self.tools.insert(tool_id.to_owned(), (name, call));
            }
            "tool_result" => {
                events.push(Event::Log(format!("< {}", text(&line["output"]))));
                let Some((name, call)) = self.tools.remove(tool_id) else { return };
                let is_outside = text(&line["error"]["message"]).starts_with("Path not in workspace");
                match text(&line["error"]["type"]) {
                    "policy_violation" | "tool_not_registered" => self.summary.deny(Denial::of(&name, call)),
                    "invalid_tool_params" if is_outside => self.summary.deny(Denial::Access(call)),
                    "path_not_in_workspace" => self.summary.deny(Denial::Access(call)),
                    _ => {}
                }
            }
            "error" => {
                let said = text(&line["message"]);
                events.push(Event::Log(format!("[gemini] {said}")));
                if GIVING_UP.iter().any(|words| said.starts_with(words)) {
                    self.gave_up = Some(said.to_owned());
                }
            }
            "result" => self.result(line),
            _ => {}
        }
    }

    /// It calls a server's tool `mcp_SERVER_TOOL`.
    fn as_in_allow(&self, name: &str) -> String {
        let of = |server| Some(format!("mcp__{server}__{}", name.strip_prefix(&format!("mcp_{server}_"))?));
        self.servers.iter().find_map(of).unwrap_or_else(|| name.to_owned())
    }

    fn end_message(&mut self, events: &mut Vec<Event>) {
        if let Some(message) = self.saying.take() {
            events.push(Event::Log(self.summary.reply.insert(message.into_text()).clone()));
        }
    }

    fn result(&mut self, line: &Value) {
        self.has_ended = true;
        let failure = (line["status"] != "success").then(|| text(&line["error"]["message"]).to_owned());
        self.summary.error = failure.or(self.gave_up.take());
        for (model, counts) in line["stats"]["models"].as_object().into_iter().flatten() {
            let [total, whole, cached] = ["total_tokens", "input_tokens", "cached"].map(|key| count(&counts[key]));
            self.calls.add_total(model.clone(), Usage::from_whole_input(whole, cached, 0, total.saturating_sub(whole)));
        }
    }
}
