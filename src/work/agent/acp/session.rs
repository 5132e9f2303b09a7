//! loopd's side of the talk with one process: a greeting, a session, and one prompt.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    self as acp, CancelNotification, Implementation, InitializeRequest, InitializeResponse, LoadSessionRequest,
    LoadSessionResponse, NewSessionRequest, NewSessionResponse, PermissionOptionKind, PromptRequest, PromptResponse,
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, ResumeSessionRequest,
    SelectedPermissionOutcome, SessionConfigOption, SessionConfigOptionCategory, SessionConfigOptionValue,
    SessionNotification, SetSessionConfigOptionRequest, StopReason,
};
use agent_client_protocol::{
    Error, JsonRpcMessage, RawJsonRpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcRequest, RawJsonRpcResponse,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::permission::Permissions;
use super::turn::Turn;
use crate::model::agent::SessionId;
use crate::model::lines::Lines;
use crate::model::tokens::{Call, Usage};
use crate::model::trouble::ProviderErrorKind;
use crate::work::agent::{BYTES_PER_TOKEN, Decoder, Event, Listening, OWN_ACCOUNT, Summary, read_lines};
use crate::work::meter::errors;

/// A program that `npx` fetches first takes a while.
const GREETING: Duration = Duration::from_secs(180);
/// Lines in a row that are not of the protocol. A banner or a warning is shorter.
const MAX_NOISE: u32 = 1000;
const AUTH_REQUIRED: i32 = -32000;

pub struct Brief {
    pub dir: PathBuf,
    pub prompt: String,
    pub resume: Option<SessionId>,
    pub model: Option<String>,
    /// Nothing else has told it its model.
    pub picks_model: bool,
    pub permissions: Permissions,
}

#[cfg(any(test, feature = "fuzz"))]
impl Brief {
    pub fn bare() -> Self {
        let permissions =
            Permissions { access: crate::model::agent::Access::Edit, allow: Vec::new(), folders: Vec::new() };
        Self { dir: "/".into(), prompt: "p".to_owned(), resume: None, model: None, picks_model: true, permissions }
    }
}

/// The request whose answer is awaited. Each is made once, so its number serves as its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Greeting,
    Loading,
    Opening,
    PickingModel,
    Prompting,
    Over,
}

pub struct Session {
    lines: Lines,
    state: State,
}

struct State {
    brief: Brief,
    stage: Stage,
    began: Instant,
    id: acp::SessionId,
    is_cancelled: bool,
    noise: u32,
    turn: Turn,
    usage: Option<acp::Usage>,
    summary: Summary,
}

fn line(message: &impl Serialize) -> String {
    format!("{}\n", json!(message))
}

fn request(stage: Stage, params: &(impl JsonRpcMessage + Serialize)) -> String {
    line(&RawJsonRpcMessage::request(params.method().to_owned(), json!(params), stage as i64).ok())
}

impl Session {
    /// With the first line of its input.
    pub fn open(brief: Brief) -> (Self, String) {
        let us = Implementation::new("loopd", env!("CARGO_PKG_VERSION"));
        let (turn, summary, stage) = (Turn::default(), Summary::default(), Stage::Greeting);
        let (began, id) = (Instant::now(), acp::SessionId::new(""));
        let state = State { brief, stage, began, id, is_cancelled: false, noise: 0, turn, usage: None, summary };
        (
            Self { lines: Lines::default(), state },
            request(stage, &InitializeRequest::new(ProtocolVersion::V1).client_info(us)),
        )
    }
}

impl Decoder for Session {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>) {
        read_lines(&mut self.lines, output, events, |line, events| self.state.line(line, events));
    }

    fn poll(&mut self, _: &mut Vec<Event>) {
        if self.state.stage == Stage::Greeting && self.state.began.elapsed() > GREETING {
            self.state.fail("it has not answered `initialize`; its `command` may lack the flag that starts ACP");
        }
    }

    fn finish(&mut self, _: Option<i32>, events: &mut Vec<Event>) -> Summary {
        self.feed(b"\n", events);
        let state = &mut self.state;
        state.fail(if state.stage == Stage::Greeting {
            "it ended before it answered `initialize`"
        } else {
            "it ended without a result"
        });
        state.turn.end_message(events);
        events.extend(state.estimate().map(Event::Usage));
        let reply = state.summary.error.is_none().then(|| std::mem::take(&mut state.turn.reply));
        Summary { reply, ..std::mem::take(&mut state.summary) }
    }

    fn listening(&self) -> Listening {
        if self.is_over() { Listening::Over } else { Listening::ToItsDecoder }
    }

    fn is_over(&self) -> bool {
        self.state.stage == Stage::Over
    }

    fn cancel(&mut self) -> Option<String> {
        let notice = CancelNotification::new(self.state.id.clone());
        self.state.is_cancelled = true;
        let message = RawJsonRpcMessage::notification(notice.method().to_owned(), json!(notice));
        Some(line(&message.ok().filter(|_| self.state.stage == Stage::Prompting)?))
    }

    fn is_using_tool(&self) -> bool {
        self.state.turn.is_using_tool()
    }
}

impl State {
    /// The first end stands.
    fn fail(&mut self, why: &str) {
        if std::mem::replace(&mut self.stage, Stage::Over) != Stage::Over {
            self.summary.error = Some(format!("the ACP agent failed: {why}"));
        }
    }

    fn ask(&mut self, stage: Stage, params: &(impl JsonRpcMessage + Serialize), events: &mut Vec<Event>) {
        self.stage = stage;
        events.push(Event::Say(request(stage, params)));
    }

    fn line(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message = serde_json::from_slice(bytes);
        self.noise = if message.is_ok() { 0 } else { self.noise.saturating_add(1) };
        if self.noise > MAX_NOISE {
            self.fail(&format!("it printed over {MAX_NOISE} lines in a row that are not of the protocol"));
        }
        let awaited = RawJsonRpcId::from(self.stage as i64);
        match message? {
            _ if self.stage == Stage::Over => {}
            RawJsonRpcMessage::Request(request) => self.answer(request, events),
            // What comes before the prompt is the history of a session that is being loaded.
            RawJsonRpcMessage::Notification(notice) if self.stage == Stage::Prompting => {
                let notice = SessionNotification::parse_message(&notice.method, &json!(notice.params));
                let own = notice.ok().filter(|notice| notice.session_id == self.id);
                own.into_iter().for_each(|notice| self.turn.update(notice.update, events));
            }
            RawJsonRpcMessage::Response(RawJsonRpcResponse::Result { id, result }) if id == awaited => {
                if let Err(error) = self.go_on(result, events) {
                    self.fail(&format!("its answer cannot be read: {error}"));
                }
            }
            RawJsonRpcMessage::Response(RawJsonRpcResponse::Error { id, error }) if id == awaited => {
                self.refused(&error, events)
            }
            _ => {}
        }
        Ok(())
    }

    fn go_on(&mut self, result: Value, events: &mut Vec<Event>) -> serde_json::Result<()> {
        match self.stage {
            Stage::Greeting => self.greeted(serde_json::from_value(result)?, events),
            Stage::Loading => {
                let loaded: Option<LoadSessionResponse> = serde_json::from_value(result)?;
                self.opened(loaded.and_then(|it| it.config_options), events);
            }
            Stage::Opening => {
                let opened: NewSessionResponse = serde_json::from_value(result)?;
                self.id = opened.session_id;
                self.opened(opened.config_options, events);
            }
            Stage::PickingModel => self.prompt(events),
            Stage::Prompting => self.ended(serde_json::from_value(result)?),
            Stage::Over => {}
        }
        Ok(())
    }

    fn greeted(&mut self, answer: InitializeResponse, events: &mut Vec<Event>) {
        let (can, dir) = (answer.agent_capabilities, self.brief.dir.clone());
        self.id = acp::SessionId::new(self.brief.resume.as_ref().map_or("", SessionId::as_str));
        match &self.brief.resume {
            _ if answer.protocol_version != ProtocolVersion::V1 => {
                self.fail(&format!("it speaks version {} of the protocol, and loopd 1", answer.protocol_version))
            }
            Some(_) if can.load_session => {
                self.ask(Stage::Loading, &LoadSessionRequest::new(self.id.clone(), dir), events)
            }
            Some(_) if can.session_capabilities.resume.is_some() => {
                self.ask(Stage::Loading, &ResumeSessionRequest::new(self.id.clone(), dir), events)
            }
            Some(_) => self.start_anew("it cannot load one", events),
            None => self.ask(Stage::Opening, &NewSessionRequest::new(dir), events),
        }
    }

    fn start_anew(&mut self, why: &str, events: &mut Vec<Event>) {
        events.push(Event::Log(format!(
            "[loopd] the earlier conversation could not be taken up ({why}), so this is a new one"
        )));
        self.ask(Stage::Opening, &NewSessionRequest::new(&self.brief.dir), events);
    }

    fn opened(&mut self, options: Option<Vec<SessionConfigOption>>, events: &mut Vec<Event>) {
        self.summary.session = SessionId::checked(&self.id.0);
        let option = options.into_iter().flatten().find(|it| it.category == Some(SessionConfigOptionCategory::Model));
        match (self.brief.model.clone().filter(|_| self.brief.picks_model), option) {
            (Some(model), Some(option)) => {
                let value = SessionConfigOptionValue::ValueId { value: model.into() };
                self.ask(
                    Stage::PickingModel,
                    &SetSessionConfigOptionRequest::new(self.id.clone(), option.id, value),
                    events,
                );
            }
            (unpicked, _) => {
                let note = "[loopd] it offers no choice of model, so `model` is only in LOOPD_MODEL";
                events.extend(unpicked.map(|_| Event::Log(note.to_owned())));
                self.prompt(events);
            }
        }
    }

    fn prompt(&mut self, events: &mut Vec<Event>) {
        self.ask(
            Stage::Prompting,
            &PromptRequest::new(self.id.clone(), vec![self.brief.prompt.clone().into()]),
            events,
        );
    }

    fn ended(&mut self, answer: PromptResponse) {
        self.usage = answer.usage;
        match answer.stop_reason {
            StopReason::EndTurn => self.stage = Stage::Over,
            unfinished => self.fail(&format!("its turn ended unfinished, as {}", json!(unfinished))),
        }
    }

    fn refused(&mut self, error: &RawJsonRpcError, events: &mut Vec<Event>) {
        let details = error.data.value().map(|data| format!(" {data}")).unwrap_or_default();
        let said = format!("{}{details}", error.message);
        let kind = match error.code {
            // Some agents give that code to any error of their own.
            AUTH_REQUIRED if said.to_lowercase().contains("auth") || said.contains("key") => {
                Some(ProviderErrorKind::Auth)
            }
            status => u16::try_from(status).ok().and_then(ProviderErrorKind::of_status),
        };
        match self.stage {
            Stage::Loading => self.start_anew(&said, events),
            Stage::PickingModel => self.fail(&format!("it does not take the `model`: {said}")),
            _ => {
                self.summary.trouble = errors::as_worded(kind, &said);
                self.fail(&said);
            }
        }
    }

    fn answer(&mut self, request: RawJsonRpcRequest, events: &mut Vec<Event>) {
        let asked = RequestPermissionRequest::parse_message(&request.method, &json!(request.params));
        let answer: Result<_, Error> = asked.map(|it| json!(RequestPermissionResponse::new(self.decide(it, events))));
        events.push(Event::Say(line(&RawJsonRpcMessage::response(request.id, answer))));
    }

    fn decide(&mut self, request: RequestPermissionRequest, events: &mut Vec<Event>) -> RequestPermissionOutcome {
        use PermissionOptionKind::*;
        let (tool, call) = self.turn.tool(request.tool_call, true, events);
        let refusal = self.brief.permissions.refusal(&tool, call);
        // An agent may keep an "always" in its owner's settings.
        let wanted = if refusal.is_none() { &[AllowOnce, AllowAlways][..] } else { &[RejectOnce] };
        events.extend(refusal.as_ref().map(|_| Event::Log("[loopd] that is denied".to_owned())));
        refusal.into_iter().for_each(|denial| self.summary.deny(denial));
        let option = wanted.iter().find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
        option.filter(|_| !self.is_cancelled).map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
        })
    }

    /// Agents count a turn each in its own way, some only its last call, so this is the most that anything suggests.
    fn estimate(&self) -> Option<Call> {
        let told = self.usage.as_ref().map_or(Usage::default(), |it| Usage {
            input: it.input_tokens,
            output: it.output_tokens.saturating_add(it.thought_tokens.unwrap_or(0)),
            cache_read: it.cached_read_tokens.unwrap_or(0),
            cache_write: it.cached_write_tokens.unwrap_or(0),
        });
        let context = self.turn.context.max((self.brief.prompt.len() as u64).div_ceil(BYTES_PER_TOKEN));
        let input = told.input.max(context.saturating_sub(told.cache_read).saturating_sub(told.cache_write));
        let output = told.output.max(self.turn.written_bytes.div_ceil(BYTES_PER_TOKEN));
        let call =
            Call::new(OWN_ACCOUNT, self.brief.model.as_deref().unwrap_or("unknown"), Usage { input, output, ..told });
        (output > 0 || self.turn.has_used_a_tool || !told.is_nothing()).then_some(Call { estimated: true, ..call })
    }
}
