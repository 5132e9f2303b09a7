//! The model that an agent will really run. The defaults are those of the versions that loopd is tested with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::claude;
use super::route::{Provider, Route};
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
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), source: Source::Named }
    }

    /// The one that the profile names, else that of the agent's `own` settings, as `in_full` spells it.
    pub(super) fn chosen(profile: &Profile, own: Option<String>, in_full: impl FnOnce(Option<&str>) -> String) -> Self {
        let (source, name) = match (named(profile), own) {
            (Some(name), _) => (Source::Named, Some(name)),
            (None, Some(name)) => (Source::Settings, Some(name)),
            (None, None) => (Source::Default, None),
        };
        Self { name: in_full(name.as_deref()), source }
    }
}

/// A profile's `args` come last, and so beat its `model`.
pub(super) fn named(profile: &Profile) -> Option<String> {
    let with_next = profile.args.iter().zip(profile.args.iter().skip(1).map(Some).chain([None]));
    let mut named = with_next.filter_map(|(arg, next)| match &**arg {
        "--model" | "-m" => next.cloned(),
        _ => arg.strip_prefix("--model=").map(str::to_owned),
    });
    named.next().or(profile.model.clone())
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
