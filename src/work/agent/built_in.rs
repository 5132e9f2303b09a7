//! The built-in agents, as their owner sees them: this same binary, given a brief, and reporting in JSON lines.

use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use super::allow::Denial;
use super::kinds::{Agent, COMMANDS_ARE_FREE, Facts};
use super::models::Model;
use super::own::{Address, Key, Own};
use super::route::{Provider, Variables};
use super::{Decoder, Event, Invocation, Setting, Summary, read_lines};
use crate::model::agent::{Access, AgentKind, Context, Profile, SessionId};
use crate::model::fault::Diagnostic;
use crate::model::lines::Lines;
use crate::model::step::AgentTask;
use crate::model::tokens::Call;
use crate::model::trouble::ProviderError;

/// The name under which the binary is an agent.
pub const NAME: &str = "loop-agent";

/// A profile's `args`.
#[derive(Debug, Clone, Default, Parser, Serialize, Deserialize)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Options {
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,
    #[arg(long)]
    pub no_tools: bool,
    /// For a server or a deployment whose model's name does not tell.
    #[arg(long)]
    pub api: Option<OpenAiApi>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum OpenAiApi {
    Chat,
    Responses,
}

impl Options {
    pub fn of(profile: &Profile) -> Result<Self, Diagnostic> {
        Self::try_parse_from(&profile.args).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Diagnostic::new(
                format!("`args`: {cause}"),
                "a built-in agent takes --no-tools, --max-tokens=N, and --api=chat or --api=responses",
            )
        })
    }
}

/// Its standard input. The key is here, and so in no process's environment.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub kind: AgentKind,
    /// Where the calls go: the proxy, or `provider`.
    pub url: String,
    pub provider: String,
    pub key: Option<String>,
    pub model: String,
    pub options: Options,
    pub access: Access,
    pub notes_folder: PathBuf,
    pub prompt: String,
    /// Where to keep the conversation, if it is to be kept, and under which id.
    pub keep: Option<(PathBuf, SessionId)>,
    pub resumes: bool,
}

/// A line of its output.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Log(String),
    Used(Call),
    ToolRuns(bool),
    Denied(String),
    Done(String),
    Failed(String, Option<ProviderError>),
}

/// Small and cheap, as these agents are for heartbeats and judges. A server with one model takes any name.
pub fn model_of(profile: &Profile) -> Option<&str> {
    profile.model.as_deref().or(match profile.kind {
        AgentKind::Anthropic => Some("claude-haiku-4-5"),
        AgentKind::Openai if profile.base_url.is_none() => Some("gpt-5.4-mini"),
        AgentKind::Openai => Some("default"),
        _ => None,
    })
}

pub enum BuiltIn {
    Anthropic,
    Openai,
}

impl Agent for BuiltIn {
    fn facts(&self) -> Facts {
        Facts::default()
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn provider(&self, _: &Profile) -> Option<Provider> {
        Some(match self {
            Self::Anthropic => Provider::Anthropic,
            Self::Openai => Provider::OpenAi,
        })
    }

    fn own(&self, _: &Profile, variables: Variables<'_>) -> Own {
        let (url, key) = match self {
            Self::Anthropic => ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
            Self::Openai => ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
        };
        let address = variables.get(url).map_or(Address::Vendor, Address::Custom);
        Own { address, key: Key::in_variables(&[key], variables), login: None }
    }

    fn own_state(&self, _: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        setting.conversation.parent().map(Path::to_owned).into_iter().collect()
    }

    fn model(&self, profile: &Profile, _: Variables<'_>, _: &Path) -> Option<Model> {
        model_of(profile).map(Model::named)
    }

    fn access_caveat(&self, access: Access) -> Option<&'static str> {
        (access == Access::Edit).then_some(COMMANDS_ARE_FREE)
    }

    fn fits(&self, profile: &Profile, _: Context) -> Result<(), Diagnostic> {
        Options::of(profile).map(drop)
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let session = task.resume.clone().or_else(|| task.is_kept.then(SessionId::random));
    let brief = Brief {
        kind: task.profile.kind,
        url: setting.url.or(setting.route.url.as_deref()).unwrap_or_default().to_owned(),
        provider: setting.route.url.clone().unwrap_or_default(),
        key: setting.key.map(str::to_owned),
        model: model_of(&task.profile).unwrap_or_default().to_owned(),
        options: Options::of(&task.profile).unwrap_or_default(),
        access: task.access,
        notes_folder: setting.notes_folder().into(),
        prompt: task.prompt.clone(),
        keep: session.clone().map(|session| (setting.conversation.to_owned(), session)),
        resumes: task.resume.is_some(),
    };
    let summary = Summary { session, error: Some("the agent ended without a result".to_owned()), ..Summary::default() };
    let decoder = Reports { lines: Lines::default(), tool_runs: false, summary };
    (Invocation { input: serde_json::to_string(&brief).ok(), ..Invocation::default() }, Box::new(decoder))
}

struct Reports {
    lines: Lines,
    tool_runs: bool,
    summary: Summary,
}

impl Decoder for Reports {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>) {
        let summary = &mut self.summary;
        read_lines(&mut self.lines, output, events, |line, events| {
            match serde_json::from_slice(line)? {
                Report::Log(line) => events.push(Event::Log(line)),
                Report::Used(call) => events.push(Event::Usage(call)),
                Report::ToolRuns(runs) => self.tool_runs = runs,
                Report::Denied(action) => summary.deny(Denial::Access(action)),
                Report::Done(reply) => (summary.reply, summary.error) = (Some(reply), None),
                Report::Failed(error, trouble) => (summary.error, summary.trouble) = (Some(error), trouble),
            }
            Ok(())
        });
    }

    fn finish(&mut self, _: Option<i32>, _: &mut Vec<Event>) -> Summary {
        std::mem::take(&mut self.summary)
    }

    fn is_using_tool(&self) -> bool {
        self.tool_runs
    }
}
