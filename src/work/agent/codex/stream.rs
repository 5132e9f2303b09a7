//! Codex's events, as a readable transcript and a final reply.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::rollout::{self, Rollouts};
use crate::model::agent::SessionId;
use crate::model::lines::Lines;
use crate::work::agent::allow::Denial;
use crate::work::agent::calls::Calls;
use crate::work::agent::{Decoder, Doing, Event, Summary, describe_call, read_lines, text};
use crate::work::meter::errors;

/// How it refuses an MCP tool when nobody can be asked.
const UNAPPROVED: &str = "requires approval";

pub struct Stream {
    lines: Lines,
    rollouts: Rollouts,
    state: State,
}

#[derive(Default)]
struct State {
    calls: Calls,
    /// The model to book the turn's total under. A thread that is taken up again reports the sum of all its turns.
    totals_as: Option<String>,
    tools: BTreeSet<String>,
    has_ended: bool,
    summary: Summary,
}

impl Stream {
    pub fn new(sessions: PathBuf, resumed: Option<&SessionId>, model: Option<&str>) -> Self {
        let totals_as = resumed.is_none().then(|| model.unwrap_or("unknown").to_owned());
        Self {
            lines: Lines::default(),
            rollouts: Rollouts::new(sessions, resumed),
            state: State { totals_as, ..State::default() },
        }
    }

    /// With the servers that `allow` names and its config does not.
    pub fn lacking(mut self, servers: Vec<Denial>) -> Self {
        self.state.summary.denied = servers;
        self
    }

    pub fn confined(mut self, is_confined: bool) -> Self {
        self.rollouts.is_confined = is_confined;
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
        self.rollouts.read_on(&mut self.state.calls, &mut self.state.summary, events);
    }

    fn finish(&mut self, _: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.feed(b"\n", events);
        self.poll(events);
        self.state.calls.reconcile(events);
        let mut summary = std::mem::take(&mut self.state.summary);
        if let Some(said) = summary.error.take() {
            summary.trouble = errors::as_worded(self.rollouts.trouble, &said);
            (summary.reply, summary.error) = (None, Some(format!("Codex reported an error: {said}")));
        } else if !self.state.has_ended {
            summary.error = Some("Codex ended without a result".to_owned());
        }
        summary
    }

    fn is_using_tool(&self) -> bool {
        !self.state.tools.is_empty()
    }

    fn doing(&self) -> Doing {
        match () {
            () if self.state.has_ended || self.rollouts.is_finishing => Doing::Finishing,
            () if self.is_using_tool() && !self.rollouts.has_sub_agents() => Doing::Tools,
            () => Doing::Other,
        }
    }

    fn log_folder(&self) -> Option<&Path> {
        self.rollouts.own_folder.as_deref()
    }
}

impl State {
    fn line(&mut self, line: &Value, events: &mut Vec<Event>) {
        match text(&line["type"]) {
            "thread.started" => self.summary.session = SessionId::checked(text(&line["thread_id"])),
            "item.started" => events.extend(self.tool_call(&line["item"])),
            "item.completed" => self.completed(&line["item"], events),
            // Only `turn.failed` is final. These are retries and warnings.
            "error" => events.push(Event::Log(format!("[codex] {}", text(&line["message"])))),
            "turn.failed" => self.summary.error = Some(text(&line["error"]["message"]).to_owned()),
            "turn.completed" => {
                self.has_ended = true;
                self.totals_as
                    .take()
                    .into_iter()
                    .for_each(|model| self.calls.add_total(model, rollout::usage(&line["usage"])));
            }
            _ => {}
        }
    }

    /// `None` for an item that is no tool call, or is known already.
    fn tool_call(&mut self, item: &Value) -> Option<Event> {
        let call = match text(&item["type"]) {
            "command_execution" => describe_call("shell", item),
            "file_change" => describe_call("edit", &item["changes"][0]),
            "web_search" => describe_call("web_search", &item["query"]),
            "mcp_tool_call" => describe_call(&mcp_name(item), &item["arguments"]),
            "collab_tool_call" => text(&item["tool"]).to_owned(),
            _ => return None,
        };
        self.tools.insert(text(&item["id"]).to_owned()).then(|| Event::Log(format!("> {call}")))
    }

    fn completed(&mut self, item: &Value, events: &mut Vec<Event>) {
        events.extend(self.tool_call(item));
        self.tools.remove(text(&item["id"]));
        let error = text(&item["error"]["message"]);
        if item["type"] == "mcp_tool_call" && error.contains(UNAPPROVED) {
            let name = mcp_name(item);
            self.summary.deny(Denial::of(&name, describe_call(&name, &item["arguments"])));
        }
        events.push(Event::Log(match text(&item["type"]) {
            "agent_message" => self.summary.reply.insert(text(&item["text"]).to_owned()).clone(),
            "command_execution" => format!("< {}", text(&item["aggregated_output"])),
            "mcp_tool_call" if !error.is_empty() => format!("< {error}"),
            "error" => format!("[codex] {}", text(&item["message"])),
            _ => return,
        }));
    }
}

fn mcp_name(item: &Value) -> String {
    format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"]))
}
