//! Claude Code's events, as a readable transcript, a live meter and a final reply.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::plan;
use super::wire::{self, Block, Finale, Line, Message, Server, StreamEvent};
use crate::model::agent::SessionId;
use crate::model::lines::Lines;
use crate::model::quota::Reading;
use crate::model::tokens::Call;
use crate::model::tool::is_same_server;
use crate::model::trouble::ProviderErrorKind;
use crate::work::agent::allow::Denial;
use crate::work::agent::calls::Calls;
use crate::work::agent::logs::{Logs, entries};
use crate::work::agent::{Decoder, Doing, Event, Listening, Summary, instant, read_lines};
use crate::work::meter::errors;

/// Claude Code's name for a message that it wrote itself, such as an API error.
const SYNTHETIC: &str = "<synthetic>";

pub struct Stream {
    lines: Lines,
    state: State,
    projects: PathBuf,
    session: SessionId,
    /// A sub-agent's output counts never reach the stream. They are in its log.
    logs: Logs,
}

#[derive(Default)]
struct State {
    calls: Calls,
    /// The id and the model of the main conversation's call in flight.
    streaming: Option<(String, String)>,
    tools: BTreeSet<String>,
    has_subagents: bool,
    /// The MCP servers that `allow` names.
    needed: Vec<String>,
    /// The class that it gave its latest error.
    error_class: Option<String>,
    plan_resets: Option<Timestamp>,
    /// The latest, which stands for each call that brings no other.
    reading: Reading,
    /// A call has ended, and no reading has been given for it.
    owes_reading: bool,
    is_finishing: bool,
    /// The sub-agents at work, by the ids of the calls that started them.
    delegations: BTreeSet<String>,
    has_spoken: bool,
    /// Of its input, the prompt included.
    echoes: usize,
    finished: bool,
    summary: Summary,
}

impl Stream {
    pub fn new(projects: PathBuf, session: SessionId) -> Self {
        let logs = Logs::from_now(sub_agent_logs(&projects, &session));
        Self { lines: Lines::default(), state: State::default(), projects, session, logs }
    }

    pub fn needing(mut self, servers: Vec<String>) -> Self {
        self.state.needed = servers;
        self
    }
}

/// How Claude Code names a project's folder is its own business; the session's id is ours.
fn sub_agent_logs(projects: &Path, session: &SessionId) -> Vec<PathBuf> {
    entries(projects)
        .into_iter()
        .flat_map(|project| entries(project.join(session.as_str()).join("subagents")))
        .collect()
}

impl Decoder for Stream {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>) {
        self.state.has_spoken = true;
        read_lines(&mut self.lines, output, events, |line, events| self.state.line(line, events));
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        let files = if self.state.has_subagents { sub_agent_logs(&self.projects, &self.session) } else { Vec::new() };
        self.logs.read_on(files, |_, line| {
            let line = serde_json::from_slice::<Line<'_>>(line).ok().filter(|line| line.r#type == "assistant");
            if let Some(message) = line.and_then(|line| wire::parse::<Message<'_>>(line.message)) {
                self.state.count_message(&message, events);
            }
        });
    }

    fn finish(&mut self, _: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.feed(b"\n", events);
        self.poll(events);
        self.state.calls.reconcile(events);
        self.state.repeat_reading(events);
        let mut summary = Summary { session: Some(self.session.clone()), ..std::mem::take(&mut self.state.summary) };
        summary.words_taken = self.state.echoes.saturating_sub(1);
        if !self.state.finished {
            summary.error = Some("Claude Code ended without a result".to_owned());
        }
        summary
    }

    /// A word that it has been sent and has not used by its first result still gets a turn before it exits.
    fn listening(&self) -> Listening {
        match (self.state.has_spoken, self.state.finished) {
            (false, _) => Listening::NotYet,
            (true, false) => Listening::Now(wire::user_message),
            (true, true) => Listening::Over,
        }
    }

    fn is_using_tool(&self) -> bool {
        !self.state.tools.is_empty()
    }

    fn doing(&self) -> Doing {
        match &self.state {
            state if state.streaming.is_some() => Doing::Calling,
            state if state.is_finishing || state.finished => Doing::Finishing,
            state if !state.tools.is_empty() && state.tools.is_disjoint(&state.delegations) => Doing::Tools,
            _ => Doing::Other,
        }
    }
}

impl State {
    fn repeat_reading(&mut self, events: &mut Vec<Event>) {
        events.extend(std::mem::take(&mut self.owes_reading).then(|| Event::Quota(self.reading.clone())));
    }

    /// Until a message has its `stop_reason`, its output count is a placeholder.
    fn count_message(&mut self, message: &Message<'_>, events: &mut Vec<Event>) {
        let model = message.model.as_deref().unwrap_or("unknown");
        if let Some((id, counts)) = message.id.as_ref().zip(message.usage.as_ref()).filter(|_| model != SYNTHETIC) {
            for call in counts.calls(id, model) {
                self.calls.report(Call { estimated: message.stop_reason.is_none(), ..call }, events);
            }
        }
    }

    fn line(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> serde_json::Result<()> {
        let line = serde_json::from_slice::<Line<'_>>(bytes)?;
        if line.r#type == "assistant" {
            self.error_class = wire::parse(line.error);
        }
        if let Some(info) = &line.rate_limit_info {
            self.plan_resets = instant(&info["resetsAt"]).filter(|_| info["status"] == "rejected");
            self.is_finishing |= plan::is_refusal(info);
            (self.reading, self.owes_reading) = (plan::reading(info), true);
            self.repeat_reading(events);
        }
        let is_main = line.parent_tool_use_id.is_none();
        self.has_subagents |= !is_main || line.subtype.as_deref() == Some("task_started");
        match (&*line.r#type, line.subtype.as_deref(), line.event) {
            // Text deltas are never logged: a secret split across two of them would pass the mask.
            ("stream_event", _, Some(event)) if is_main => self.stream_event(&event, events),
            ("user", ..) if line.is_replay => self.echoes += 1,
            ("assistant" | "user", ..) => {
                if let Some(message) = wire::parse::<Message<'_>>(line.message) {
                    self.message(&message, line.r#type == "assistant", is_main, events);
                }
            }
            ("system", Some("init"), _) => {
                let servers: Vec<Server> = wire::parse(line.mcp_servers).unwrap_or_default();
                let works = |it: &&Server| matches!(&*it.status, "connected" | "pending");
                let is_up = |name: &&String| servers.iter().filter(works).any(|it| is_same_server(&it.name, name));
                for name in self.needed.iter().filter(|name| !is_up(name)) {
                    self.summary.deny(Denial::Server(name.clone()));
                }
            }
            ("system", Some("api_retry"), _) => {
                let status = line.error_status.map_or("no answer".to_owned(), |status| format!("status {status}"));
                events.push(Event::Log(format!("[claude] a model call failed ({status}); trying again")));
            }
            ("result", ..) => serde_json::from_slice(bytes).into_iter().for_each(|finale| self.finale(finale)),
            _ => {}
        }
        Ok(())
    }

    fn stream_event(&mut self, event: &StreamEvent<'_>, events: &mut Vec<Event>) {
        match (&*event.r#type, &event.message, &event.usage) {
            ("message_start", Some(message), _) => {
                // The model is only asked again once every tool has answered.
                (self.tools, self.delegations, self.is_finishing) = Default::default();
                self.repeat_reading(events);
                self.streaming = message.id.clone().map(|id| (id, message.model.clone().unwrap_or_default()));
                self.count_message(message, events);
            }
            ("message_delta", _, Some(counts)) => {
                let calls = self.streaming.iter().flat_map(|(id, model)| counts.calls(id, model));
                calls.for_each(|call| self.calls.report(call, events));
                self.is_finishing = event.delta.as_ref().and_then(|it| it.stop_reason.as_deref()) == Some("end_turn");
            }
            ("message_stop", ..) => (self.streaming, self.owes_reading) = (None, true),
            _ => {}
        }
    }

    fn message(&mut self, message: &Message<'_>, from_model: bool, is_main: bool, events: &mut Vec<Event>) {
        if from_model {
            self.count_message(message, events);
        }
        let speaker = if is_main { "" } else { "[sub-agent] " };
        for block in wire::parse::<Vec<Block<'_>>>(message.content).unwrap_or_default() {
            let text = match (&*block.r#type, block.text) {
                ("text", Some(text)) if from_model => {
                    if is_main {
                        self.summary.reply = Some(text.clone());
                    }
                    text
                }
                ("tool_use", _) => {
                    let delegates = matches!(block.name.as_deref(), Some("Agent" | "Task"));
                    self.delegations.extend(block.id.clone().filter(|_| delegates));
                    self.tools.extend(block.id);
                    format!("> {}", wire::describe_call(&block.name.unwrap_or_default(), block.input))
                }
                ("tool_result", _) => {
                    self.tools.remove(&block.tool_use_id.unwrap_or_default());
                    format!("< {}", wire::text_of(block.content))
                }
                _ => continue,
            };
            events.push(Event::Log(format!("{speaker}{text}")));
        }
    }

    /// There can be several. An API error comes as `subtype: "success"` with `is_error`.
    fn finale(&mut self, finale: Finale<'_>) {
        self.finished = true;
        self.streaming = None;
        for (model, counts) in finale.model_usage_since_last_result.unwrap_or_default() {
            self.calls.add_total(model, counts.usage());
        }
        for wire::Denial { tool_name, tool_input } in finale.permission_denials.into_iter().flatten() {
            self.summary.deny(Denial::of(&tool_name, wire::describe_call(&tool_name, tool_input)));
        }
        let failed = finale.is_error == Some(true) || finale.subtype.as_deref().is_some_and(|kind| kind != "success");
        if !failed {
            return (self.summary.reply, self.summary.error, self.summary.trouble) = (finale.result, None, None);
        }
        let said =
            finale.result.or(finale.errors.map(|errors| errors.join("; "))).or(finale.subtype).unwrap_or_default();
        let kind = match (self.error_class.as_deref(), finale.api_error_status) {
            _ if finale.terminal_reason.as_deref() == Some("prompt_too_long") => Some(ProviderErrorKind::Overflow),
            (Some("rate_limit"), _) | (_, Some(429)) => Some(ProviderErrorKind::Limit(self.plan_resets)),
            (Some("authentication_failed"), _) => Some(ProviderErrorKind::Auth),
            (Some("billing_error"), _) => Some(ProviderErrorKind::Billing),
            (_, status) => status.and_then(ProviderErrorKind::of_status),
        };
        self.summary.trouble = errors::as_worded(kind, &said);
        (self.summary.reply, self.summary.error) = (None, Some(format!("Claude Code reported an error: {said}")));
    }
}
