//! The updates of one turn, as a transcript and a reply.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};

use crate::model::text::clipped;
use crate::work::agent::{Event, describe_call, subject_of};

/// Of a longer message, the start goes to the transcript alone.
const MAX_MESSAGE: usize = 1 << 20;
const MAX_OPEN_TOOLS: usize = 256;
const MAX_FIELD: usize = 4096;

#[derive(Default)]
pub struct Turn {
    /// Chunks are logged only when joined: a secret that is split across two would pass the mask.
    message: String,
    pub reply: String,
    tools: HashMap<ToolCallId, OpenTool>,
    pub has_used_a_tool: bool,
    pub written_bytes: u64,
    /// The most tokens that its context has held.
    pub context: u64,
}

#[derive(Default)]
struct OpenTool {
    /// Without its input and its output.
    known: ToolCallUpdateFields,
    is_logged: bool,
}

impl Turn {
    pub fn is_using_tool(&self) -> bool {
        !self.tools.is_empty()
    }

    pub fn update(&mut self, update: SessionUpdate, events: &mut Vec<Event>) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.say(text(&chunk.content), events),
            SessionUpdate::AgentThoughtChunk(chunk) => self.written_bytes += text(&chunk.content).len() as u64,
            SessionUpdate::ToolCall(call) => drop(self.tool(call.into(), false, events)),
            SessionUpdate::ToolCallUpdate(update) => drop(self.tool(update, false, events)),
            SessionUpdate::UsageUpdate(usage) => self.context = self.context.max(usage.used),
            _ => {}
        }
    }

    fn say(&mut self, text: &str, events: &mut Vec<Event>) {
        // Its model speaks again, so a tool whose end was never told is over.
        self.tools.clear();
        self.written_bytes += text.len() as u64;
        self.message += text;
        if self.message.len() > MAX_MESSAGE {
            let half = self.message.floor_char_boundary(self.message.len() - MAX_MESSAGE / 2);
            let end = self.message[..half].rfind(char::is_whitespace).filter(|end| *end > half / 2).unwrap_or(half);
            events.push(Event::Log(self.message.drain(..end).collect()));
        }
    }

    pub fn end_message(&mut self, events: &mut Vec<Event>) {
        let message = std::mem::take(&mut self.message);
        if !message.trim().is_empty() {
            self.reply.clone_from(&message);
            events.push(Event::Log(message));
        }
    }

    /// Returns all that is known of the call, and the same in words.
    pub fn tool(
        &mut self,
        update: ToolCallUpdate,
        is_asked: bool,
        events: &mut Vec<Event>,
    ) -> (ToolCallUpdateFields, String) {
        self.end_message(events);
        self.has_used_a_tool = true;
        let OpenTool { known, is_logged } = self.tools.remove(&update.tool_call_id).unwrap_or_default();
        let mut all = update.fields;
        (all.kind, all.title, all.name) = (all.kind.or(known.kind), all.title.or(known.title), all.name.or(known.name));
        all.locations = all.locations.filter(|it| !it.is_empty()).or(known.locations);
        let title = all.title.as_deref().or(all.name.as_deref()).unwrap_or("a tool");
        let input = all.raw_input.as_ref().filter(|it| it.as_object().is_some_and(|fields| !fields.is_empty()));
        // A title often is the command, or holds it.
        let input = input.filter(|it| subject_of(it).is_none_or(|subject| !title.contains(subject)));
        let call = input.map_or(title.to_owned(), |input| describe_call(title, input));

        // Some agents announce a call before they know its input.
        let is_told = is_logged
            || is_asked
            || all.raw_input.iter().any(|it| subject_of(it).is_some())
            || all.status.is_some_and(|it| it != ToolCallStatus::Pending);
        events.extend((is_told && !is_logged).then(|| Event::Log(format!("> {call}"))));
        if matches!(all.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            events.push(Event::Log(format!("< {}", output(&all))));
        } else if self.tools.len() < MAX_OPEN_TOOLS && update.tool_call_id.0.len() < MAX_FIELD {
            let short = |text: &Option<String>| text.as_deref().map(|text| clipped(text, MAX_FIELD));
            let known = ToolCallUpdateFields::new().kind(all.kind).title(short(&all.title)).name(short(&all.name));
            let places = all.locations.as_ref().map(|it| it.iter().map(|it| it.path.as_os_str().len()).sum::<usize>());
            let known = known.locations(all.locations.clone().filter(|_| places < Some(16 * MAX_FIELD)));
            self.tools.insert(update.tool_call_id, OpenTool { known, is_logged: is_told });
        }
        (all, call)
    }
}

fn text(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(it) = block { &it.text } else { "" }
}

fn output(tool: &ToolCallUpdateFields) -> String {
    let part = |content: &ToolCallContent| match content {
        ToolCallContent::Content(it) => text(&it.content).to_owned(),
        ToolCallContent::Diff(diff) => format!("changed {}", diff.path.display()),
        _ => String::new(),
    };
    match &tool.content {
        Some(parts) if !parts.is_empty() => parts.iter().map(part).collect::<Vec<_>>().join("\n"),
        _ => tool.raw_output.as_ref().map(ToString::to_string).unwrap_or_default(),
    }
}
