//! Claude Code, in print mode with streamed JSON.

mod plan;
mod settings;
mod stream;
mod wire;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::settings::{CLOUD_SWITCHES, KEY_VARIABLES};
pub(super) use self::settings::{Settings, is_alias};
pub(super) use self::stream::Stream;
use super::allow::own_name;
use super::kinds::{Agent, Answer, COMMANDS_ARE_FREE, Facts, Interface, Login, LoginQuestion};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Route, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, Profile, SessionId};
use crate::model::step::AgentTask;
use crate::model::text::shell_word;
use crate::model::tool::ToolName;

/// These make paid calls after the reply, on a schedule of their own.
const OWN_SCHEDULING: &str = "ScheduleWakeup,CronCreate,Monitor";
const COMMANDS_AND_WEB: &str = "Bash,WebFetch,WebSearch";

const DEFAULT_ENV: &[(&str, &str)] = &[
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Its own default retries a wrong key for three minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "3"),
    ("DISABLE_AUTOUPDATER", "1"),
];

pub struct Claude;

impl Agent for Claude {
    fn facts(&self) -> Facts {
        let is_yes = |answer: &Answer<'_>| {
            let status: serde_json::Value = serde_json::from_slice(answer.stdout).unwrap_or_default();
            status["loggedIn"] == true && status["apiProvider"] == "firstParty"
        };
        let question = Some(LoginQuestion { args: &["auth", "status"], is_yes });
        Facts {
            npm_package: Some("@anthropic-ai/claude-code"),
            cheap_model: Some("haiku"),
            unseen: "title and compaction calls are unseen until the pass ends",
            login: Login {
                command: "claude auth login",
                hosts: &["platform.claude.com", "console.anthropic.com"],
                passes_the_proxy: true,
                question,
                ..Login::default()
            },
            insists_on_a_key: true,
            takes_turnstile: true,
            route_settings: &[("settings.json", "{}\n")],
            ..Facts::default()
        }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn interface(&self, profile: &Profile, _: &Route, session: &SessionId) -> Option<Interface> {
        let env = profile.base_url.iter().map(|url| ("ANTHROPIC_BASE_URL", url.clone())).collect();
        Some(Interface { env, ..Interface::of(&["--resume", session.as_str()], KEY_VARIABLES[0]) })
    }

    fn provider(&self, _: &Profile) -> Option<Provider> {
        Some(Provider::Anthropic)
    }

    fn own(&self, profile: &Profile, variables: Variables<'_>) -> Own {
        Settings::read(variables).own(profile)
    }

    fn plan_holder(&self, variables: Variables<'_>) -> Option<String> {
        Some(Settings::read(variables).plan_holder())
    }

    fn own_state(&self, _: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        let variables = setting.variables;
        vec![
            variables.folder("CLAUDE_CONFIG_DIR", ".claude"),
            variables.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
            variables.folder("XDG_CACHE_HOME", ".cache").join("claude-cli-nodejs"),
        ]
    }

    fn skills(&self, variables: Variables<'_>) -> Option<PathBuf> {
        Some(variables.folder("CLAUDE_CONFIG_DIR", ".claude").join("skills"))
    }

    fn model(&self, profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Model> {
        let settings = Settings::read(variables);
        Some(Model::chosen(profile, settings.model(dir), |name| settings.in_full(name, profile)))
    }

    fn mcp_servers(&self, variables: Variables<'_>, dir: &Path) -> Vec<String> {
        Settings::read(variables).mcp_servers(dir)
    }

    fn own_headers(&self, variables: Variables<'_>) -> Vec<(String, String)> {
        Settings::read(variables).headers()
    }

    fn opens_server(&self, server: &str, _: Access, variables: Variables<'_>, dir: &Path) -> bool {
        Settings::read(variables).allows(server, dir)
    }

    fn cannot_allow(&self, _: &str) -> Option<&'static str> {
        None
    }

    fn access_caveat(&self, access: Access) -> Option<&'static str> {
        let reads = "commands that Claude Code's own settings allow still run, and may write";
        Some(if access == Access::Read { reads } else { COMMANDS_ARE_FREE })
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let profile = &task.profile;
    let mut it = Invocation { env: setting.unless_set(DEFAULT_ENV), ..Invocation::of(profile, &task.prompt) };
    it.add(&["-p", "--output-format", "stream-json", "--verbose"]);
    it.add(&["--include-partial-messages", "--forward-subagent-text"]);
    if task.listens_after.is_some() {
        it.add(&["--input-format", "stream-json", "--replay-user-messages"]);
        (it.input, it.listens) = (Some(wire::user_message(&task.prompt)), true);
    }
    let edits_in =
        |folder| ["--permission-mode", "acceptEdits", "--allowedTools", COMMANDS_AND_WEB, "--add-dir", folder];
    let notes = setting.notes_folder();
    match task.access {
        // A rule for every path, not a missing tool: it beats any allow rule, and an attempt is reported as denied.
        Access::Read => it.add(&["--permission-mode", "dontAsk", "--disallowedTools", "Edit(//**),EnterWorktree"]),
        Access::Edit => it.add(&edits_in(&notes)),
        // Claude Code refuses to bypass permissions as root.
        Access::Full if rustix::process::geteuid().is_root() => it.add(&edits_in("/")),
        Access::Full => it.add(&["--permission-mode", "bypassPermissions"]),
    }
    for entry in &profile.allow {
        let name = entry.to_string();
        it.add(&["--allowedTools", own_name(&name, ["Bash", "WebSearch", "WebFetch"]).unwrap_or(&name)]);
    }
    it.add(&["--disallowedTools", OWN_SCHEDULING, "--permission-prompts", "none"]);
    let session = task.resume.clone().unwrap_or_else(SessionId::random);
    it.add(&[if task.resume.is_some() { "--resume" } else { "--session-id" }, session.as_str()]);
    // Left by a Claude Code session that started the daemon.
    it.env.push(("CLAUDECODE".to_owned(), None));
    if let Some(model) = &profile.model {
        it.add(&[&format!("--model={model}")]);
    }
    if let Some(key) = setting.key {
        let is_bearer = setting.route.key.as_ref().is_some_and(|key| key.name == KEY_VARIABLES[1]);
        it.set(KEY_VARIABLES[usize::from(is_bearer)], key);
    }
    let hooks = setting.turnstile.map(|pipe| {
        let command = format!("{{ read _ < {}; }} 2>/dev/null; true", shell_word(&pipe.to_string_lossy()));
        json!({ "PostToolBatch": [{ "hooks": [{ "type": "command", "command": command, "timeout": 30 }] }] })
    });
    match (setting.url, hooks) {
        (Some(url), hooks) => pin(&mut it, url, hooks, setting),
        (None, Some(hooks)) => it.add(&["--settings", &json!({ "hooks": hooks }).to_string()]),
        (None, None) => {}
    }
    it.args.extend(profile.args.iter().cloned());
    let projects = setting.variables.folder("CLAUDE_CONFIG_DIR", ".claude").join("projects");
    let servers = profile.allow.iter().filter_map(ToolName::server).map(str::to_owned).collect();
    (it, Box::new(Stream::new(projects, session).needing(servers)))
}

/// A repository's own settings override the variables, and could send the calls elsewhere. Only `--settings` beats them.
fn pin(it: &mut Invocation, url: &str, hooks: Option<Value>, setting: &Setting<'_>) {
    let clouds = CLOUD_SWITCHES.into_iter().map(|switch| (switch, "0"));
    let env: std::collections::BTreeMap<_, _> = clouds.chain([("ANTHROPIC_BASE_URL", url)]).collect();
    env.iter().for_each(|(name, value)| it.set(name, value));
    // In a file, as the address can hold a token, and anyone can read a command line.
    let file = it.file(
        setting.scratch.join("claude-settings.json"),
        json!({ "env": env, "hooks": hooks.unwrap_or(json!({})) }).to_string(),
    );
    it.add(&["--settings", &file]);
    if setting.key.is_some() {
        // With this it ignores every key and provider in a settings file, and a stored login too.
        it.set("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
        Settings::read(setting.variables).choices().iter().for_each(|(name, value)| it.set(name, value));
    }
}
