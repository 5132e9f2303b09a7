//! Which agent a routine gets on this machine, and whether that can do what the routine asks.

use super::allow;
use super::built_in;
use super::models::{self, Model};
use super::route::{Route, Variables};
use crate::model::agent::{Access, AgentChoice, AgentKind, Context, Login, Meter, Profile, Wanted};
use crate::model::config::Config;
use crate::model::fault::Diagnostic;
use crate::model::limit::{Limit, Unit};
use crate::model::money::{Price, Rates, assumed_price_notice};
use crate::model::routine::Routine;
use crate::model::text::quoted;
use crate::model::tokens::Tokens;
use crate::rules::budget;
use crate::system::load::Surroundings;
use crate::work::meter::prices;

pub fn route(around: &Surroundings, profile: &Profile) -> Route {
    Route::of(profile, Variables(&|name| around.get(name, &profile.env)))
}

pub fn model(around: &Surroundings, profile: &Profile) -> Option<Model> {
    super::of(profile.kind).model(profile, Variables(&|name| around.get(name, &profile.env)), &around.dir)
}

/// `work` is the prompt, or the checklist.
pub fn doubts_on_tools(around: &Surroundings, profile: &Profile, access: Access, work: &str) -> Vec<String> {
    allow::doubts(profile, access, work, Variables(&|name| around.get(name, &profile.env)), &around.dir)
}

/// The routine's agent, or that of a judge.
pub fn profile(config: &Config, routine: &Routine, judge: Option<&AgentChoice>) -> Result<Profile, Diagnostic> {
    choose(config, &routine.wants(judge), || Surroundings::of(config, Some(routine)))
}

pub fn choose(config: &Config, wanted: &Wanted, around: impl FnOnce() -> Surroundings) -> Result<Profile, Diagnostic> {
    let profile = match &wanted.choice {
        AgentChoice::Default => config.profile(&around().default_agent(config))?,
        AgentChoice::Named(name) => config.profile(name)?,
        AgentChoice::Inline(profile) => profile,
    };
    let model = wanted.model.as_deref().or(built_in::model_of(profile)).map(str::to_owned);
    let more = profile.allow.iter().filter(|entry| !wanted.allow.contains(entry));
    Ok(Profile { model, allow: wanted.allow.iter().chain(more).cloned().collect(), ..profile.clone() })
}

/// That of its profile. A table in a routine has only its kind.
pub fn name(config: &Config, around: &Surroundings, choice: &AgentChoice) -> String {
    match choice {
        AgentChoice::Default => around.default_agent(config),
        AgentChoice::Named(name) => name.clone(),
        AgentChoice::Inline(profile) => profile.kind.to_string(),
    }
}

/// Why it could make no call here.
pub fn inability(around: &Surroundings, profile: &Profile, route: &Route) -> Option<Diagnostic> {
    let missing = (!around.has(profile)).then(|| missing_program(profile, true));
    let unfit = || super::of(profile.kind).fits(profile, Context::Fresh).err();
    missing.or_else(unfit).or(route.problem.clone()).or_else(|| route.paying(profile).err())
}

pub fn login(around: &Surroundings, profile: &Profile, route: &Route) -> Option<Login> {
    route.login(profile, Variables(&|name| around.get(name, &profile.env)))
}

pub fn missing_program(profile: &Profile, is_chosen: bool) -> Diagnostic {
    let program = &profile.program;
    let install = |package| format!("install it (npm install -g {package}), or name another with `agent`");
    let (cause, fix) =
        match super::of(profile.kind).facts().npm_package.filter(|_| *program == profile.kind.to_string()) {
            _ if program.contains('/') => (
                format!("the agent {program} is missing or not executable"),
                "correct the path, or run `chmod +x` on it".into(),
            ),
            Some(package) if !is_chosen => (
                "the agent `claude` is not on PATH, nor is `codex`, `gemini` or `opencode`".to_owned(),
                format!("{}: \"anthropic\" and \"openai\" are built in", install(package)),
            ),
            Some(package) => (format!("the agent `{program}` is not on PATH"), install(package)),
            None => {
                (format!("the agent {} is not on PATH", quoted(program)), "install it, or give its whole path".into())
            }
        };
    Diagnostic::new(
        cause,
        if program.contains(' ') { "write each word apart: command = [\"prog\", \"arg\"]" } else { &fix },
    )
}

/// A vendor serves no other's models. A gateway or a wrapper may, so there it is only a doubt, and only if nobody chose
/// the agent.
pub fn right_vendor(profile: &Profile, route: &Route, is_chosen: bool) -> Result<Option<String>, Diagnostic> {
    let Some(model) = profile.model.as_ref().filter(|_| !super::of(profile.kind).facts().model_names_provider) else {
        return Ok(None);
    };
    let Some(rightful) = models::rightful_agent(model, route) else { return Ok(None) };
    let default = if is_chosen { "" } else { ", the default agent here" };
    let diagnostic = Diagnostic::new(
        format!("the model {} would go to `{}`{default}, which is another vendor's", quoted(model), profile.kind),
        format!("write agent = \"{rightful}\", or name a model of that vendor"),
    );
    let is_as_it_comes = profile.program == profile.kind.to_string() && profile.args.is_empty() && !route.is_custom;
    if is_as_it_comes { Err(diagnostic) } else { Ok((!is_chosen).then(|| diagnostic.to_string())) }
}

/// What is known of a model's price before it runs.
pub enum Pricing {
    Known(Price),
    /// It has none, and a limit in dollars counts it at this one.
    Assumed(Price),
    Unknown,
}

pub fn pricing(config: &Config, routine: &Routine, model: &Model, route: &Route) -> Pricing {
    let in_dollars = || budget::limits(routine, config).iter().any(|limit| limit.unit == Unit::Usd);
    let provider = route.url.as_deref().filter(|_| route.problem.is_none()).unwrap_or_default();
    match prices::look_up(&config.prices, &model.name, provider) {
        Ok(Some(price)) => Pricing::Known(price),
        Ok(None) if in_dollars() => Pricing::Assumed(Price::flat(Rates::assumed_for(&model.name))),
        Ok(None) | Err(_) => Pricing::Unknown,
    }
}

/// Where a limit in dollars will not do what its writer expects.
pub fn doubt_on_price(config: &Config, routine: &Routine, model: &Model, route: &Route) -> Option<String> {
    let limits = budget::limits(routine, config);
    limits.iter().find(|limit| limit.unit == Unit::Usd)?;
    match pricing(config, routine, model, route) {
        Pricing::Assumed(_) => Some(assumed_price_notice(&model.name)),
        Pricing::Known(price) if price.is_free() && limits.iter().all(|limit| limit.unit == Unit::Usd) => {
            Some("its model is free, so no limit in dollars ever stops it; add one on tokens".to_owned())
        }
        Pricing::Known(_) | Pricing::Unknown => None,
    }
}

/// A limit under which the proxy would refuse even the smallest first call of this agent.
pub fn too_tight(config: &Config, routine: &Routine, profile: &Profile, route: &Route) -> Option<String> {
    let least = Tokens(if AgentKind::PROGRAMS.contains(&profile.kind) { 30_000 } else { 1000 });
    let is_tight = |limit: &Limit| limit.unit == Unit::Tokens && limit.amount.count() < least.0;
    let limit =
        budget::limits(routine, config).into_iter().find(is_tight).filter(|_| route.metering.meter == Meter::Proxy)?;
    Some(format!("{limit} leaves no room for a call: `{}` needs {least} tokens or more for its first", profile.kind))
}
