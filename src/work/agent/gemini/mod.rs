//! Gemini CLI, with streamed JSON.

mod chats;
mod settings;
mod stream;

use std::path::{Path, PathBuf};

use serde_json::json;

pub(super) use self::settings::{Settings, in_full};
pub(super) use self::stream::Stream;
use super::allow::{lacking, own_name, spelled};
use super::kinds::{Agent, Facts, Interface, Login};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Route, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, Profile, SessionId};
use crate::model::step::AgentTask;
use crate::model::tool::ToolName;

/// No approval mode is read-only: with nobody to ask, the model can leave plan mode by itself, and then write.
const NOT_READING: [&str; 5] = ["enter_plan_mode", "exit_plan_mode", "write_file", "replace", "run_shell_command"];

/// The rules of `access = "read"`. At the other levels it may use every tool.
fn read_only(allowed: &[ToolName], servers: &[String]) -> String {
    let (mut denied, mut rules) = (NOT_READING.to_vec(), Vec::new());
    for entry in allowed {
        match entry {
            ToolName::Mcp { server, tool } => {
                let (server, tool) = (spelled(server, servers).unwrap_or(server), tool.as_deref().unwrap_or("*"));
                rules.push(json!({ "mcpName": server, "toolName": tool, "decision": "allow", "priority": 998 }));
            }
            ToolName::Own(name) => {
                let Some(name) = own_name(name, ["run_shell_command", "google_web_search", "web_fetch"]) else {
                    continue;
                };
                denied.retain(|it| *it != name);
                rules.push(json!({ "toolName": name, "decision": "allow", "priority": 998, "allowRedirection": true }));
            }
        }
    }
    rules.push(json!({ "toolName": denied, "decision": "deny", "priority": 999 }));
    toml::to_string(&json!({ "rule": rules })).unwrap_or_default()
}

pub struct Gemini;

impl Agent for Gemini {
    fn facts(&self) -> Facts {
        Facts {
            npm_package: Some("@google/gemini-cli"),
            cheap_model: Some("flash-lite"),
            unseen: "router and compaction calls are unseen until the pass ends",
            login: Login {
                command: "gemini",
                hosts: &["cloudcode-pa.googleapis.com", "oauth2.googleapis.com"],
                is_held_back: true,
                ..Login::default()
            },
            insists_on_a_key: true,
            route_settings: &[
                ("settings.json", "{}\n"),
                (".env", "# Made by loopd's sandbox. Gemini reads it, and not ~/.env.\n"),
            ],
            lists_its_servers: true,
            speaks_acp: true,
            ..Facts::default()
        }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn interface(&self, profile: &Profile, _: &Route, session: &SessionId) -> Option<Interface> {
        let of_url = |url: &String| {
            [("GOOGLE_GEMINI_BASE_URL", url.clone()), ("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key".to_owned())]
        };
        let env = profile.base_url.iter().flat_map(of_url).collect();
        Some(Interface { env, ..Interface::of(&["--resume", session.as_str()], "GEMINI_API_KEY") })
    }

    fn provider(&self, _: &Profile) -> Option<Provider> {
        Some(Provider::Google)
    }

    fn own(&self, _: &Profile, variables: Variables<'_>) -> Own {
        Settings::read(variables).own()
    }

    fn own_state(&self, _: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        vec![setting.variables.folder("GEMINI_CLI_HOME", "").join(".gemini")]
    }

    fn skills(&self, variables: Variables<'_>) -> Option<PathBuf> {
        Some(variables.folder("GEMINI_CLI_HOME", "").join(".gemini/skills"))
    }

    fn model(&self, profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Model> {
        Some(Model::chosen(profile, Settings::read(variables).model(dir), in_full))
    }

    fn mcp_servers(&self, variables: Variables<'_>, dir: &Path) -> Vec<String> {
        Settings::read(variables).mcp_servers(dir)
    }

    fn opens_server(&self, _: &str, access: Access, _: Variables<'_>, _: &Path) -> bool {
        access == Access::Edit
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let profile = &task.profile;
    let env = setting.unless_set(&[("GEMINI_CLI_NO_RELAUNCH", "true")]);
    let mut it = Invocation { env, ..Invocation::of(profile, &task.prompt) };
    it.add(&["--output-format", "stream-json", "--skip-trust"]);
    it.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    let servers = Settings::read(setting.variables).mcp_servers(setting.dir);
    match task.access {
        Access::Read => {
            let policy = it.file(setting.scratch.join("gemini-policy.toml"), read_only(&profile.allow, &servers));
            it.add(&["--approval-mode", "default", "--policy", &policy]);
        }
        Access::Edit => it.add(&["--approval-mode", "yolo", "--include-directories", &setting.notes_folder()]),
        Access::Full => it.add(&["--approval-mode", "yolo", "--include-directories", "/"]),
    }
    let session = task.resume.clone().unwrap_or_else(SessionId::random);
    it.add(&[if task.resume.is_some() { "--resume" } else { "--session-id" }, session.as_str()]);
    if let Some(model) = &profile.model {
        it.add(&[&format!("--model={model}")]);
        it.set("GEMINI_MODEL", model);
    }
    if let Some(key) = setting.key {
        it.set("GEMINI_API_KEY", key);
    }
    if let Some(url) = setting.url {
        it.set("GOOGLE_GEMINI_BASE_URL", url);
        it.set("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key");
        // A trusted repository can still choose Vertex, and fill in whatever is not set here.
        it.set("GOOGLE_VERTEX_BASE_URL", url);
    }
    it.args.extend(profile.args.iter().cloned());
    let projects = setting.variables.folder("GEMINI_CLI_HOME", "").join(".gemini/tmp");
    let lacking = lacking(&profile.allow, &servers);
    (it, Box::new(Stream::new(projects, session).having(servers, lacking)))
}
