//! Codex, through `codex exec --json`.

mod plan;
mod rollout;
mod settings;
mod stream;

use std::path::{Path, PathBuf};

use toml::{Table, Value};

pub(super) use self::settings::{DEFAULT_MODEL, Settings};
pub(super) use self::stream::Stream;
use super::allow::{Common, lacking, spelled};
use super::kinds::{Agent, Answer, Facts, Interface, Login, LoginQuestion};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Route, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, Meter, Profile, SessionId};
use crate::model::step::AgentTask;
use crate::model::tool::ToolName;

pub struct Codex;

impl Agent for Codex {
    fn facts(&self) -> Facts {
        let is_yes = |answer: &Answer<'_>| answer.has_succeeded && !answer.stderr.is_empty();
        let question = Some(LoginQuestion { args: &["login", "status"], is_yes });
        Facts {
            npm_package: Some("@openai/codex"),
            cheap_model: Some("gpt-6-luna"),
            unseen: "title and compaction calls that Codex does not record are unseen",
            login: Login {
                command: "codex login",
                hosts: &["chatgpt.com", "auth.openai.com"],
                is_held_back: true,
                is_chatgpt: true,
                question,
                ..Login::default()
            },
            key_variable: Some("CODEX_API_KEY"),
            lists_its_servers: true,
            route_settings: &[("config.toml", "")],
            sandbox_trial: Some(&["sandbox", "--", "/bin/sh", "-c", ":"]),
            ..Facts::default()
        }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn interface(&self, profile: &Profile, route: &Route, session: &SessionId) -> Option<Interface> {
        let mut it = Interface::of(&["resume", session.as_str()], "CODEX_API_KEY");
        let usual = route.key.as_ref().filter(|key| key.file.is_none()).map(|key| &*key.name);
        let variable = profile.api_key_env.as_ref().map(|_| it.key_variable).or(usual);
        // A provider of its own settings names its key itself.
        let needs_provider =
            profile.base_url.is_some() || profile.api_key_env.is_some() || usual.is_some() && !route.is_custom;
        if let Some(url) = route.url.as_deref().filter(|_| needs_provider).map(Value::from) {
            // Its own interface reads no key from a variable, unless its provider names one.
            let key = match variable {
                Some(name) => format!("env_key={}", Value::from(name)),
                None => format!("requires_openai_auth={}", profile.send_login),
            };
            let provider =
                format!("model_providers.loopd={{name=\"loopd\",base_url={url},wire_api=\"responses\",{key}}}");
            it.args.extend(["-c", "model_provider=loopd", "-c", &provider].map(str::to_owned));
        }
        Some(it)
    }

    fn provider(&self, _: &Profile) -> Option<Provider> {
        Some(Provider::OpenAi)
    }

    fn own(&self, profile: &Profile, variables: Variables<'_>) -> Own {
        Settings::read(variables).own(profile)
    }

    fn plan_holder(&self, variables: Variables<'_>) -> Option<String> {
        Some(Settings::read(variables).plan_holder())
    }

    fn own_state(&self, _: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        vec![setting.variables.folder("CODEX_HOME", ".codex")]
    }

    fn skills(&self, variables: Variables<'_>) -> Option<PathBuf> {
        Some(variables.folder("CODEX_HOME", ".codex").join("skills"))
    }

    fn model(&self, profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Model> {
        Some(Model::chosen(profile, Settings::read(variables).model(dir), |name| {
            name.unwrap_or(DEFAULT_MODEL).to_owned()
        }))
    }

    fn mcp_servers(&self, variables: Variables<'_>, dir: &Path) -> Vec<String> {
        Settings::read(variables).mcp_servers(dir)
    }

    fn cannot_allow(&self, name: &str) -> Option<&'static str> {
        Common::of(name).is_none().then_some("Codex takes only MCP servers, their tools and WebSearch")
    }

    fn access_caveat(&self, _: Access) -> Option<&'static str> {
        None
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let profile = &task.profile;
    let mut it = Invocation::of(profile, &task.prompt);
    it.add(&["exec", "--json", "--skip-git-repo-check", "-c", "approval_policy=never"]);
    it.add(&["-c", "check_for_update_on_startup=false"]);
    // Its own sandbox cannot be set up inside loopd's, which then enforces the level.
    match if setting.is_confined { Access::Full } else { task.access } {
        Access::Read => it.add(&["--sandbox", "read-only"]),
        Access::Edit => {
            it.add(&["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"]);
            it.add(&["--add-dir", &setting.notes_folder()]);
            // Its sandbox makes these read-only unless they are named, and then nothing can be committed.
            crate::system::git::data_folders(setting.dir)
                .iter()
                .for_each(|folder| it.add(&["--add-dir", &folder.display().to_string()]));
        }
        Access::Full => it.add(&["--sandbox", "danger-full-access"]),
    }
    if setting.is_cut_off {
        // At each start it would ask GitHub for their catalogue, and its owner would be told to allow that.
        it.add(&["-c", "features.plugins=false"]);
    }
    let servers = Settings::read(setting.variables).mcp_servers(setting.dir);
    allow(&mut it, &profile.allow, &servers);
    if let Some(model) = &profile.model {
        it.add(&[&format!("--model={model}")]);
    }
    if let Some(key) = setting.key {
        it.set("CODEX_API_KEY", key);
    }
    if let Some(url) = setting.url {
        // Codex ignores OPENAI_BASE_URL. It also sleeps through any Retry-After, unless the proxy is there to stop it.
        let has_auth = setting.key.is_some() || profile.send_login;
        let stream_retries = if setting.route.metering.meter == Meter::Proxy { 3 } else { 0 };
        let provider = format!(
            "model_providers.loopd={{name=\"loopd\",base_url={},wire_api=\"responses\",requires_openai_auth={has_auth},\
             request_max_retries=3,stream_max_retries={stream_retries},supports_standalone_web_search=true}}",
            Value::from(url),
        );
        it.add(&["-c", "model_provider=loopd", "-c", &provider]);
    }
    it.args.extend(profile.args.iter().cloned());
    task.resume.iter().for_each(|session| it.add(&["resume", session.as_str()]));
    it.add(&["-"]);
    let sessions = setting.variables.folder("CODEX_HOME", ".codex").join("sessions");
    (
        it,
        Box::new(
            Stream::new(sessions, task.resume.as_ref(), profile.model.as_deref())
                .lacking(lacking(&profile.allow, &servers))
                .confined(setting.is_confined),
        ),
    )
}

/// A setting for a server that it does not have would keep it from starting.
fn allow(it: &mut Invocation, entries: &[ToolName], known: &[String]) {
    let mut servers = serde_json::json!({});
    for entry in entries {
        match entry {
            ToolName::Mcp { server, tool } if let Some(name) = spelled(server, known) => {
                // Else it would go on without a server that does not start, and say nothing.
                servers[name]["required"] = true.into();
                match tool {
                    Some(tool) => servers[name]["tools"][tool]["approval_mode"] = "approve".into(),
                    None => servers[name]["default_tools_approval_mode"] = "approve".into(),
                }
            }
            ToolName::Own(name) if matches!(Common::of(name), Some(Common::Search | Common::Fetch)) => {
                it.add(&["-c", "web_search=live"]);
            }
            _ => {}
        }
    }
    if let Some(servers) = Table::try_from(servers).ok().filter(|servers| !servers.is_empty()) {
        it.add(&["-c", &format!("mcp_servers={}", Value::from(servers))]);
    }
    // By default its first call goes out without the tools of a server that takes a second to start.
    it.add(&["-c", "mcp_optional_startup_grace_ms=10000"]);
}
