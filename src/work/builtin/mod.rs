//! The process of a built-in agent: ask the model, run the tools that it calls, and ask again until it calls none.
//!
//! It is this same binary under another name, so the keeper, the time limits and the meter treat it as any other agent.

mod anthropic;
mod chat;
mod client;
mod responses;
mod tools;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::client::{Client, Failure};
use self::tools::{Tool, ToolCall, Toolbox};
use crate::model::agent::{AgentKind, SessionId};
use crate::model::excerpt::Excerpt;
use crate::model::family::needs_responses;
use crate::model::trouble::{ProviderError, ProviderErrorKind};
use crate::system::os::files::private_file;
use crate::work::agent::built_in::{Brief, NAME, OpenAiApi, Report};
use crate::work::agent::describe_call;
use crate::work::meter::Api;

const SYSTEM: &str = "You work unattended, in the current folder. Use the tools when you need facts or changes. Finish \
    with a short final message that calls no tool.";

const GO_ON: &str = "Your reply was cut off at its length limit. Go on from exactly where it stopped.";
/// Replies in a row that may run into the cap.
const CUTS: u32 = 3;

/// One reply of the model.
struct Turn {
    /// As it goes back into the conversation.
    messages: Vec<Value>,
    text: String,
    calls: Vec<ToolCall>,
    end: End,
}

/// Why the model stopped writing. Every one of these comes with a good status.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
enum End {
    #[default]
    Finished,
    /// It ran into the cap on its output.
    Cut,
    Overflow,
    /// With the API's word for it.
    Refused(String),
}

impl End {
    /// From any API's word.
    fn of(reason: &Value) -> Option<Self> {
        Some(match reason.as_str()? {
            "max_tokens" | "length" | "max_output_tokens" => Self::Cut,
            "model_context_window_exceeded" => Self::Overflow,
            word @ ("refusal" | "content_filter" | "insufficient_system_resource") => Self::Refused(word.to_owned()),
            _ => Self::Finished,
        })
    }
}

/// How one API spells a conversation.
trait Dialect: Default {
    const API: Api;
    const PATH: &str;

    fn request(brief: &Brief, tools: &[Tool], messages: &[Value]) -> Value;

    /// Takes an event of the reply, or a reply that was not streamed.
    fn take(&mut self, event: &Value);

    fn into_turn(self) -> Turn;

    /// The messages that answer tool calls, given each one's id and output.
    fn results(outputs: Vec<(String, String)>) -> Vec<Value>;
}

/// Runs the agent if this process was started as one.
pub fn run_if_called() -> Option<ExitCode> {
    std::env::args_os().next().filter(|name| name == NAME)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = match (serde_json::from_reader::<_, Brief>(io::stdin().lock()), runtime) {
        (Ok(brief), Ok(runtime)) => runtime.block_on(in_its_dialect(&brief)),
        (Err(error), _) => Err(Failure::new(format!("its brief cannot be read: {error}"))),
        (_, Err(error)) => Err(Failure::new(format!("it cannot start: {error}"))),
    };
    report(&outcome.map_or_else(|Failure { said, trouble }| Report::Failed(said, trouble), Report::Done));
    Some(ExitCode::SUCCESS)
}

/// With nobody reading, the keeper is about to end this process.
fn report(report: &Report) {
    let _ = writeln!(io::stdout(), "{}", json!(report));
}

async fn in_its_dialect(brief: &Brief) -> Result<String, Failure> {
    match brief.options.api {
        _ if brief.kind == AgentKind::Anthropic => work::<anthropic::Reply>(brief).await,
        Some(OpenAiApi::Responses) => work::<responses::Reply>(brief).await,
        None if needs_responses(&brief.model) => work::<responses::Reply>(brief).await,
        Some(OpenAiApi::Chat) | None => work::<chat::Reply>(brief).await,
    }
}

async fn work<D: Dialect>(brief: &Brief) -> Result<String, Failure> {
    let (mut client, toolbox) = (Client::new(brief)?, Toolbox::new(brief.access, &brief.notes_folder));
    let tools = if brief.options.no_tools { Vec::new() } else { toolbox.offered() };
    let mut messages = match brief.keep.as_ref().filter(|_| brief.resumes) {
        Some((file, id)) => recall::<D>(file, id).ok_or_else(|| Failure::new("its earlier conversation is gone"))?,
        None => Vec::new(),
    };
    messages.push(json!({ "role": "user", "content": brief.prompt }));
    let (mut reply, mut cuts) = (String::new(), 0);
    loop {
        let Turn { messages: said, text, calls, end } = client.ask::<D>(&D::request(brief, &tools, &messages)).await?;
        let is_blank = text.trim().is_empty();
        if !is_blank {
            report(&Report::Log(excerpt(&text)));
        }
        cuts = if end == End::Cut { cuts + 1 } else { 0 };
        unfinished(&end, cuts > CUTS || (is_blank && calls.is_empty()))?;
        // A provider refuses a conversation with an empty message in it.
        if !is_blank || !calls.is_empty() {
            messages.extend(said);
        }
        reply += &text;
        if !calls.is_empty() {
            let mut outputs = Vec::new();
            for call in &calls {
                outputs.push((call.id.clone(), use_tool(&toolbox, call).await));
            }
            messages.extend(D::results(outputs));
            reply.clear();
        } else if end == End::Cut {
            messages.push(json!({ "role": "user", "content": GO_ON }));
        }
        if let Some(Err(error)) = brief.keep.as_ref().map(|(file, id)| keep::<D>(file, id, &messages)) {
            report(&Report::Log(format!("[loopd] the conversation could not be saved: {error}")));
        }
        if calls.is_empty() && end == End::Finished {
            return Ok(excerpt(&reply));
        }
    }
}

fn excerpt(text: &str) -> String {
    let mut shown = Excerpt::for_reply();
    shown.push(text.trim().as_bytes());
    shown.into_text()
}

/// Half a reply must not pass for a whole one.
fn unfinished(end: &End, cannot_go_on: bool) -> Result<(), Failure> {
    match end {
        End::Cut if cannot_go_on => Err(Failure::new(
            "the model's reply ran into its cap on output, and did not finish; raise that with args = [\"--max-tokens=N\"]",
        )),
        End::Overflow => {
            let said = "the reply filled the model's context window (model_context_window_exceeded)";
            Err(Failure { said: said.to_owned(), trouble: Some(ProviderError::new(ProviderErrorKind::Overflow, said)) })
        }
        End::Refused(word) => Err(Failure::new(format!("the provider stopped the reply ({word})"))),
        End::Cut | End::Finished => Ok(()),
    }
}

async fn use_tool(toolbox: &Toolbox, call: &ToolCall) -> String {
    let described = describe_call(&call.name, &call.input);
    report(&Report::Log(format!("> {described}")));
    report(&Report::ToolRuns(true));
    let output = toolbox.run(call).await.unwrap_or_else(|refusal| {
        if refusal.is_denial {
            report(&Report::Denied(described));
        }
        format!("error: {}", refusal.why)
    });
    report(&Report::ToolRuns(false));
    report(&Report::Log(format!("< {output}")));
    output
}

#[derive(Serialize, Deserialize)]
struct Kept<M> {
    id: SessionId,
    /// The `openai` agent has two dialects, and a change of model can change which it speaks.
    #[serde(default)]
    is_responses: bool,
    messages: M,
}

fn recall<D: Dialect>(file: &Path, id: &SessionId) -> Option<Vec<Value>> {
    let kept: Kept<Vec<Value>> = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    (kept.id == *id && kept.is_responses == (D::API == Api::Responses)).then_some(kept.messages)
}

/// The file is replaced whole, so a kill leaves the conversation as it was after the last turn.
fn keep<D: Dialect>(file: &Path, id: &SessionId, messages: &[Value]) -> io::Result<()> {
    let partial = file.with_extension("partial");
    let mut open = private_file(&partial)?;
    open.set_len(0)?;
    open.write_all(&serde_json::to_vec(&Kept { id: id.clone(), is_responses: D::API == Api::Responses, messages })?)?;
    std::fs::rename(partial, file)
}
