//! opencode, through `opencode run --format json`.

mod settings;
mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) use self::stream::Stream;
use super::allow::own_name;
use super::kinds::{Agent, Facts, Interface, Login};
use super::models::Model;
use super::own::Own;
use super::route::{Provider, Route, Variables};
use super::{Decoder, Invocation, Setting};
use crate::model::agent::{Access, Context, Meter, Profile, SessionId};
use crate::model::fault::Diagnostic;
use crate::model::step::AgentTask;
use crate::model::tool::ToolName;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const KEY: &str = "LOOPD_API_KEY";

pub struct Opencode;

impl Agent for Opencode {
    fn facts(&self) -> Facts {
        Facts {
            npm_package: Some("opencode-ai"),
            unseen: "sub-agents, and title and compaction calls, are unseen",
            login: Login { command: "opencode auth login", ..Login::default() },
            model_names_provider: true,
            speaks_acp: true,
            ..Facts::default()
        }
    }

    fn invocation(&self, task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
        invocation(task, setting)
    }

    fn interface(&self, profile: &Profile, _: &Route, session: &SessionId) -> Option<Interface> {
        let config = provider_config(
            profile,
            profile.api_key_env.is_some(),
            profile.base_url.as_deref(),
            self.provider(profile),
        );
        let env = (config != json!({})).then(|| (CONFIG, config.to_string())).into_iter().collect();
        Some(Interface { env, ..Interface::of(&["--session", session.as_str()], KEY) })
    }

    fn provider(&self, profile: &Profile) -> Option<Provider> {
        match profile.model.as_deref()?.split_once('/')?.0 {
            "anthropic" => Some(Provider::Anthropic),
            "openai" => Some(Provider::OpenAi),
            "google" => Some(Provider::Google),
            _ => None,
        }
    }

    fn own(&self, profile: &Profile, variables: Variables<'_>) -> Own {
        settings::own(profile, variables)
    }

    fn own_state(&self, _: &Profile, setting: &Setting<'_>) -> Vec<PathBuf> {
        let xdg = [
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CACHE_HOME", ".cache"),
            ("XDG_CONFIG_HOME", ".config"),
        ];
        xdg.map(|(variable, in_home)| setting.variables.folder(variable, in_home).join("opencode")).into()
    }

    fn skills(&self, variables: Variables<'_>) -> Option<PathBuf> {
        Some(variables.folder("XDG_CONFIG_HOME", ".config").join("opencode/skills"))
    }

    fn model(&self, profile: &Profile, _: Variables<'_>, _: &Path) -> Option<Model> {
        Some(Model::named(super::models::named(profile)?.split_once('/')?.1))
    }

    fn fits(&self, profile: &Profile, _: Context) -> Result<(), Diagnostic> {
        let needs_provider =
            profile.base_url.is_some() || profile.api_key_env.is_some() || profile.meter == Some(Meter::Proxy);
        if profile.model.as_ref().map_or(!needs_provider, |model| model.contains('/')) {
            return Ok(());
        }
        Err(Diagnostic::new(
            "opencode needs a `model` with its provider before it",
            "write one such as model = \"anthropic/claude-sonnet-4-5\"",
        ))
    }
}

fn invocation(task: &AgentTask, setting: &Setting<'_>) -> (Invocation, Box<dyn Decoder>) {
    let profile = &task.profile;
    let env = setting.unless_set(&[("OPENCODE_DISABLE_AUTOUPDATE", "1")]);
    let mut it = Invocation { env, ..Invocation::of(profile, &task.prompt) };
    // With a title it makes no call to think of one. Without `--auto`, a question to the user ends the run.
    it.add(&["run", "--format", "json", "--auto", "--title", "loopd"]);
    task.resume.iter().for_each(|session| it.add(&["--session", session.as_str()]));
    if let Some(model) = &profile.model {
        it.add(&[&format!("--model={model}")]);
    }
    it.args.extend(profile.args.iter().cloned());

    let mut permission = match task.access {
        Access::Read => json!({ "edit": "deny", "bash": "deny" }),
        Access::Edit => {
            json!({ "external_directory": { "*": "deny", format!("{}/*", setting.notes_folder()): "allow" } })
        }
        Access::Full => json!({ "*": "allow" }),
    };
    for entry in &profile.allow {
        let name = match entry {
            ToolName::Mcp { server, tool } => Some(format!("{server}_{}", tool.as_deref().unwrap_or("*"))),
            ToolName::Own(name) => own_name(name, ["bash", "websearch", "webfetch"]).map(str::to_owned),
        };
        name.into_iter().for_each(|name| permission[name] = "allow".into());
    }
    // A repository's rules for one of its agents would beat those for all.
    let agent = json!({ "permission": permission });
    let mut config = setting.variables.get(CONFIG).and_then(|own| own.parse().ok()).unwrap_or(json!({}));
    merge(&mut config, json!({ "permission": permission, "agent": { "build": agent, "general": agent } }));
    // On an overflow it would compact, and pay, over and over.
    merge(&mut config, json!({ "compaction": { "auto": false } }));
    profile.model.iter().for_each(|model| merge(&mut config, json!({ "model": model })));
    let split = profile.model.as_deref().and_then(|model| model.split_once('/'));
    merge(&mut config, provider_config(profile, setting.key.is_some(), setting.url, setting.route.provider));
    setting.key.filter(|_| split.is_some()).into_iter().for_each(|key| it.set(KEY, key));
    it.set(CONFIG, &config.to_string());
    (it, Box::new(Stream::new(split.map_or("unknown", |(_, model)| model))))
}

/// Where its model's calls go, and with which key.
fn provider_config(profile: &Profile, has_key: bool, url: Option<&str>, known: Option<Provider>) -> Value {
    let mut config = json!({});
    let Some((provider, model)) = profile.model.as_deref().and_then(|model| model.split_once('/')) else {
        return config;
    };
    let mut set = |settings| merge(&mut config, json!({ "provider": { provider: settings } }));
    if has_key {
        set(json!({ "options": { "apiKey": format!("{{env:{KEY}}}") } }));
    }
    if let Some(url) = url {
        set(match known {
            Some(known) => json!({ "options": { "baseURL": format!("{url}{}", known.version()) } }),
            None => {
                json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url }, "models": { model: {} } })
            }
        });
        // Else a repository could give a sub-agent a provider of its own.
        merge(&mut config, json!({ "enabled_providers": [provider] }));
    }
    config
}

fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, more) => *into = more,
    }
}
