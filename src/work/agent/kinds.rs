//! What loopd needs to know of an agent, and the one table of them.

use std::path::{Path, PathBuf};

use super::acp::Acp;
use super::built_in::BuiltIn;
use super::claude::Claude;
use super::codex::Codex;
use super::command::AnyCommand;
use super::gemini::Gemini;
use super::models::Model;
use super::opencode::Opencode;
use super::own::Own;
use super::route::{Provider, Route, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, AgentKind, Context, Profile, SessionId};
use crate::model::fault::Diagnostic;
use crate::model::step::AgentTask;

pub fn of(kind: AgentKind) -> &'static dyn Agent {
    match kind {
        AgentKind::Claude => &Claude,
        AgentKind::Codex => &Codex,
        AgentKind::Gemini => &Gemini,
        AgentKind::Opencode => &Opencode,
        AgentKind::Anthropic => &BuiltIn::Anthropic,
        AgentKind::Openai => &BuiltIn::Openai,
        AgentKind::Command => &AnyCommand,
        AgentKind::Acp => &Acp,
    }
}

pub const COMMANDS_ARE_FREE: &str = "its file tools stay in the folder; the commands it runs are not confined";

pub trait Agent: Sync {
    fn facts(&self) -> Facts;

    /// Its command line, and what reads its output.
    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>);

    /// What opens its own interface on a conversation. `None` for one that has none.
    fn interface(&self, _: &Profile, _: &Route, _: &SessionId) -> Option<Interface> {
        None
    }

    fn provider(&self, profile: &Profile) -> Option<Provider>;

    /// Where it would send its calls, and with what, if loopd left it alone.
    fn own(&self, profile: &Profile, variables: Variables<'_>) -> Own;

    /// What tells its subscription from any other. `None` for an agent that reports no allowance.
    fn plan_holder(&self, _: Variables<'_>) -> Option<String> {
        None
    }

    /// Where it keeps its login, its conversations and its caches.
    fn own_state(&self, profile: &Profile, setting: &Setting<'_>) -> Vec<PathBuf>;

    /// Where it looks for its owner's skills, right under its own folder. `None` for one that has none.
    fn skills(&self, _: Variables<'_>) -> Option<PathBuf> {
        None
    }

    /// The model that it will really run. `None` where only the agent knows.
    fn model(&self, profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Model>;

    /// The name and the value of each header that its owner has it send.
    fn own_headers(&self, _: Variables<'_>) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Those that it has in a folder, as far as loopd reads its settings.
    fn mcp_servers(&self, _: Variables<'_>, _dir: &Path) -> Vec<String> {
        Vec::new()
    }

    /// Whether it may use an MCP server that `allow` leaves out.
    fn opens_server(&self, _server: &str, _: Access, _: Variables<'_>, _dir: &Path) -> bool {
        false
    }

    /// Why `allow` cannot give it a tool of its own.
    fn cannot_allow(&self, name: &str) -> Option<&'static str> {
        name.contains('(').then_some("only Claude Code takes a rule in brackets")
    }

    /// Where it cannot enforce a level short of `full`.
    fn access_caveat(&self, access: Access) -> Option<&'static str> {
        let reads = "it runs no commands; tools that its own settings add may still write";
        Some(if access == Access::Read { reads } else { COMMANDS_ARE_FREE })
    }

    /// Refuses what no change of the daemon's variables would cure.
    fn fits(&self, _: &Profile, _: Context) -> Result<(), Diagnostic> {
        Ok(())
    }
}

pub struct Interface {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// Where it looks for the key that `api_key_env` names.
    pub key_variable: &'static str,
}

impl Interface {
    pub fn of(args: &[&str], key_variable: &'static str) -> Self {
        Self { args: args.iter().map(|arg| (*arg).to_owned()).collect(), env: Vec::new(), key_variable }
    }
}

#[derive(Default)]
pub struct Facts {
    pub npm_package: Option<&'static str>,
    /// What suits a routine that mostly finds nothing to do.
    pub cheap_model: Option<&'static str>,
    /// What the stream meter misses.
    pub unseen: &'static str,
    pub login: Login,
    /// The variable for its key, if that is not its provider's usual one.
    pub key_variable: Option<&'static str>,
    /// It makes no call without a key or a login, even to a server that asks for none.
    pub insists_on_a_key: bool,
    /// Its `model` is written `provider/name`.
    pub model_names_provider: bool,
    /// Its settings list every MCP server that it has.
    pub lists_its_servers: bool,
    /// It does so with the same variables as its own adapter gives it.
    pub speaks_acp: bool,
    /// On a subscription it can be made to read a named pipe before each further call.
    pub takes_turnstile: bool,
    /// The files in its first state folder that say where its calls go, each with a text that says nothing.
    pub route_settings: &'static [(&'static str, &'static str)],
    /// The arguments that try the bubblewrap in which it runs each command.
    pub sandbox_trial: Option<&'static [&'static str]>,
}

#[derive(Default)]
pub struct Login {
    /// What logs it in.
    pub command: &'static str,
    /// Where it is renewed or used, beside the vendor's API.
    pub hosts: &'static [&'static str],
    /// The proxy can pass it on.
    pub passes_the_proxy: bool,
    /// It goes to a `base_url` only with `send_login`.
    pub is_held_back: bool,
    /// It is the ChatGPT login, which the proxy cannot stand in for at any address.
    pub is_chatgpt: bool,
    pub question: Option<LoginQuestion>,
}

/// Asks it whether it is logged in, and calls no model.
pub struct LoginQuestion {
    pub args: &'static [&'static str],
    pub is_yes: fn(&Answer<'_>) -> bool,
}

pub struct Answer<'a> {
    pub has_succeeded: bool,
    pub stdout: &'a [u8],
    pub stderr: &'a [u8],
}
