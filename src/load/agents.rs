//! Which agent a routine gets on this machine, and whether that can do what the routine asks.

use std::path::{Path, PathBuf};

use rustix::fs::{self, access};

use super::files::{self, as_flaw};
use crate::agent::allow;
use crate::agent::built_in::{self, Options};
use crate::agent::models::{self, Model};
use crate::agent::route::{Route, Variables};
use crate::budget;
use crate::meter::prices;
use crate::model::agent::{Access, AgentChoice, AgentKind, Context, Env, Meter, Profile, Wanted};
use crate::model::config::Config;
use crate::model::fault::{Fault, Flaw};
use crate::model::limit::{Limit, Unit};
use crate::model::money::{Price, Rates, assumed_price_notice};
use crate::model::routine::Routine;
use crate::model::step::Site;
use crate::model::text::quoted;
use crate::model::tokens::Tokens;
use crate::pass::mask::Secrets;
use crate::routine::env_file::looks_secret;

/// The variables that an agent would get from this process, in the order in which they override each other.
pub struct Surroundings {
    own: Env,
    shared: Env,
    dir: PathBuf,
    /// Every value of the env files.
    secrets: Vec<String>,
}

impl Surroundings {
    /// A file that cannot be read is left out. It is reported when a routine is added, and when it runs.
    pub fn of(config: &Config, routine: Option<&Routine>) -> Self {
        match routine {
            Some(it) => Self::new(config, &it.dir, it.path.clone(), it.env_file.as_ref(), it.env.clone()),
            None => Self::new(config, Path::new(""), None, None, Env::new()),
        }
    }

    pub fn at(config: &Config, site: &Site) -> Self {
        Self::new(config, &site.dir, site.path.clone(), site.env_file.as_ref(), site.env.clone())
    }

    fn new(config: &Config, dir: &Path, path: Option<String>, env_file: Option<&PathBuf>, env: Env) -> Self {
        let read = |file: Option<&PathBuf>| read_env(file.map(PathBuf::as_path)).unwrap_or_default();
        let (own, shared) = (read(env_file), read(config.env_file.as_ref()));
        let path = path.map(|path| ("PATH".to_owned(), path));
        Self {
            secrets: own.values().chain(shared.values()).cloned().collect(),
            own: own.into_iter().chain(env).collect(),
            shared: path.into_iter().chain(shared).collect(),
            dir: dir.to_owned(),
        }
    }

    pub fn get(&self, name: &str, profile: &Env) -> Option<String> {
        let layers = [&self.own, profile, &self.shared];
        layers.into_iter().find_map(|env| env.get(name).cloned()).or_else(|| std::env::var(name).ok())
    }

    /// A variable that says something.
    pub fn value(&self, name: &str) -> Option<String> {
        self.get(name, &Env::new()).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// What a run here would mask, and `more`. `named` are variables that hold a secret whatever they are called.
    pub fn secrets(&self, named: &[String], more: impl IntoIterator<Item = String>) -> Result<Secrets, Fault> {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let credentials =
            inherited.chain(self.own.clone()).filter(|(name, _)| looks_secret(name) || named.contains(name));
        Secrets::new(credentials.map(|(_, value)| value).chain(self.secrets.clone()).chain(more))
            .map_err(|error| Fault::failed(format!("the secrets cannot be masked: {error}")))
    }

    pub fn route(&self, profile: &Profile) -> Route {
        Route::of(profile, Variables(&|name| self.get(name, &profile.env)))
    }

    pub fn model(&self, profile: &Profile) -> Option<Model> {
        Model::of(profile, Variables(&|name| self.get(name, &profile.env)), &self.dir)
    }

    /// `work` is the prompt, or the checklist.
    pub(super) fn doubts_on_tools(&self, profile: &Profile, access: Access, work: &str) -> Vec<String> {
        allow::doubts(profile, access, work, Variables(&|name| self.get(name, &profile.env)), &self.dir)
    }

    pub fn find(&self, program: &str, profile: &Env) -> Option<PathBuf> {
        let runs = |file: &PathBuf| file.is_file() && access(file, fs::Access::EXEC_OK).is_ok();
        if program.contains('/') {
            return Some(PathBuf::from(program)).filter(runs);
        }
        let path = self.get("PATH", profile).unwrap_or_else(|| "/usr/bin:/bin".to_owned());
        path.split(':').map(|folder| self.dir.join(folder).join(program)).find(runs)
    }

    pub fn has(&self, profile: &Profile) -> bool {
        profile.kind.is_built_in() || self.find(&profile.program, &profile.env).is_some()
    }

    /// `default_agent`, else the first that is installed, else the one to install.
    pub fn default_agent(&self, config: &Config) -> String {
        let mut names = AgentKind::PROGRAMS.iter().map(ToString::to_string);
        let installed = || names.find(|name| config.profile(name).is_ok_and(|profile| self.has(profile)));
        config.default_agent.clone().or_else(installed).unwrap_or_else(|| AgentKind::PROGRAMS[0].to_string())
    }
}

pub(super) fn read_env(file: Option<&Path>) -> Result<Env, Flaw> {
    file.map(files::env_file).transpose().map(Option::unwrap_or_default).map_err(as_flaw)
}

/// The routine's agent, or that of a judge.
pub fn profile(config: &Config, routine: &Routine, judge: Option<&AgentChoice>) -> Result<Profile, Flaw> {
    choose(config, &routine.wants(judge), || Surroundings::of(config, Some(routine)))
}

pub fn choose(config: &Config, wanted: &Wanted, around: impl FnOnce() -> Surroundings) -> Result<Profile, Flaw> {
    let profile = match &wanted.choice {
        AgentChoice::Default => config.profile(&around().default_agent(config))?,
        AgentChoice::Named(name) => config.profile(name)?,
        AgentChoice::Inline(profile) => profile,
    };
    let model = wanted.model.as_deref().or(built_in::model_of(profile)).map(str::to_owned);
    let more = profile.allow.iter().filter(|entry| !wanted.allow.contains(entry));
    Ok(Profile { model, allow: wanted.allow.iter().chain(more).cloned().collect(), ..profile.clone() })
}

pub fn missing_program(profile: &Profile, is_chosen: bool) -> Flaw {
    let program = &profile.program;
    let install = |package| format!("install it (npm install -g {package}), or name another with `agent`");
    let (cause, fix) = match profile.kind.npm_package().filter(|_| *program == profile.kind.to_string()) {
        _ if program.contains('/') => (
            format!("the agent {program} is missing or not executable"),
            "correct the path, or run `chmod +x` on it".into(),
        ),
        Some(package) if !is_chosen => (
            "the agent `claude` is not on PATH, nor is `codex`, `gemini` or `opencode`".to_owned(),
            format!("{}: \"anthropic\" and \"openai\" are built in", install(package)),
        ),
        Some(package) => (format!("the agent `{program}` is not on PATH"), install(package)),
        None => (format!("the agent {} is not on PATH", quoted(program)), "install it, or give its whole path".into()),
    };
    Flaw::new(cause, if program.contains(' ') { "write each word apart: command = [\"prog\", \"arg\"]" } else { &fix })
}

/// What no change of the daemon's variables would cure.
pub(super) fn fits(profile: &Profile, context: Context) -> Result<(), Flaw> {
    let needs_provider =
        profile.base_url.is_some() || profile.api_key_env.is_some() || profile.meter == Some(Meter::Proxy);
    let names_provider = profile.model.as_ref().map_or(!needs_provider, |model| model.contains('/'));
    match profile.kind {
        AgentKind::Command if context != Context::Fresh => Err(Flaw::new(
            "a `command` agent has no conversation to continue",
            "remove `context`; the program can keep what it needs in the file that LOOPD_NOTES names",
        )),
        AgentKind::Opencode if !names_provider => Err(Flaw::new(
            "opencode needs a `model` with its provider before it",
            "write one such as model = \"anthropic/claude-sonnet-4-5\"",
        )),
        kind if kind.is_built_in() => Options::of(profile).map(drop),
        _ => Ok(()),
    }
}

/// A vendor serves no other's models. A gateway or a wrapper may, so there it is only a doubt, and only if nobody chose
/// the agent.
pub(super) fn right_vendor(profile: &Profile, route: &Route, is_chosen: bool) -> Result<Option<String>, Flaw> {
    let Some(model) = profile.model.as_ref().filter(|_| profile.kind != AgentKind::Opencode) else { return Ok(None) };
    let Some(rightful) = models::rightful_agent(model, route) else { return Ok(None) };
    let default = if is_chosen { "" } else { ", the default agent here" };
    let flaw = Flaw::new(
        format!("the model {} would go to `{}`{default}, which is another vendor's", quoted(model), profile.kind),
        format!("write agent = \"{rightful}\", or name a model of that vendor"),
    );
    let is_as_it_comes = profile.program == profile.kind.to_string() && profile.args.is_empty() && !route.is_custom;
    if is_as_it_comes { Err(flaw) } else { Ok((!is_chosen).then(|| flaw.to_string())) }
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
pub(super) fn doubt_on_price(config: &Config, routine: &Routine, model: &Model, route: &Route) -> Option<String> {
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
pub(super) fn too_tight(config: &Config, routine: &Routine, profile: &Profile, route: &Route) -> Option<String> {
    let least = Tokens(if AgentKind::PROGRAMS.contains(&profile.kind) { 30_000 } else { 1000 });
    let is_tight = |limit: &Limit| limit.unit == Unit::Tokens && limit.amount.count() < least.0;
    let limit =
        budget::limits(routine, config).into_iter().find(is_tight).filter(|_| route.metering.meter == Meter::Proxy)?;
    Some(format!("{limit} leaves no room for a call: `{}` needs {least} tokens or more for its first", profile.kind))
}
