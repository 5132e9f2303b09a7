//! The model that an agent will really run. The defaults are those of the versions that loopd is tested with.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::route::{Provider, Route, Variables};
use super::{built_in, claude, codex, gemini};
use crate::model::agent::{AgentKind, Profile};
use crate::model::family::Family;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The routine or its agent's profile names it.
    Named,
    /// The agent's own settings or variables do.
    Settings,
    /// Nobody has chosen.
    Default,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Model {
    /// In full. Of an agent that picks one for each prompt, the dearest.
    pub name: String,
    pub source: Source,
}

impl Model {
    /// `None` where only the agent knows.
    pub fn of(profile: &Profile, variables: Variables<'_>, dir: &Path) -> Option<Self> {
        let named = in_args(profile).or(profile.model.clone());
        let source = |own: &Option<String>| match (&named, own) {
            (Some(_), _) => Source::Named,
            (None, Some(_)) => Source::Settings,
            (None, None) => Source::Default,
        };
        let (source, name) = match profile.kind {
            AgentKind::Claude => {
                let settings = claude::Settings::read(variables);
                let own = settings.model(dir);
                (source(&own), settings.in_full(named.or(own).as_deref(), profile))
            }
            AgentKind::Codex => {
                let own = codex::Settings::read(variables).model(dir);
                (source(&own), named.or(own).unwrap_or_else(|| codex::DEFAULT_MODEL.to_owned()))
            }
            AgentKind::Gemini => {
                let own = gemini::Settings::read(variables).model(dir);
                (source(&own), gemini::in_full(named.or(own).as_deref()))
            }
            AgentKind::Opencode => (Source::Named, named?.split_once('/')?.1.to_owned()),
            AgentKind::Command => (Source::Named, profile.model.clone()?),
            AgentKind::Anthropic | AgentKind::Openai => (Source::Named, built_in::model_of(profile)?.to_owned()),
        };
        Some(Self { name, source })
    }
}

/// A profile's `args` come last, and so beat its `model`.
fn in_args(profile: &Profile) -> Option<String> {
    let with_next = profile.args.iter().zip(profile.args.iter().skip(1).map(Some).chain([None]));
    let mut named = with_next.filter_map(|(arg, next)| match &**arg {
        "--model" | "-m" => next.cloned(),
        _ => arg.strip_prefix("--model=").map(str::to_owned),
    });
    named.next()
}

/// What suits a routine that mostly finds nothing to do.
pub fn cheap_model(kind: AgentKind) -> Option<&'static str> {
    match kind {
        AgentKind::Claude => Some("haiku"),
        AgentKind::Codex => Some("gpt-6-luna"),
        AgentKind::Gemini => Some("flash-lite"),
        _ => None,
    }
}

/// The agent that `model` belongs with, if that is another vendor's than the one which `route` leads to.
pub fn rightful_agent(model: &str, route: &Route) -> Option<AgentKind> {
    let (vendor, agent) = match Family::of(model) {
        Family::Gpt(_) | Family::OSeries => (Provider::OpenAi, AgentKind::Codex),
        Family::Gemini(_) => (Provider::Google, AgentKind::Gemini),
        Family::Claude => (Provider::Anthropic, AgentKind::Claude),
        Family::Other if claude::is_alias(model) => (Provider::Anthropic, AgentKind::Claude),
        Family::Other => return None,
    };
    route.provider.is_some_and(|provider| provider != vendor).then_some(agent)
}
