//! `config.toml`, with its defaults filled in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::tz::TimeZone;

use super::agent::{AgentChoice, AgentKind, Profile};
use super::fault::Diagnostic;
use super::limit::Budget;
use super::money::Prices;
use super::notice::{Channel, DailyDigest};
use super::period::Period;
use super::pool::Temporal;
use super::quota::QuotaKeys;
use super::routine::Routine;
use super::text::{nearest, quoted};

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// `None` leaves it to what is on PATH.
    pub default_agent: Option<String>,
    pub max_concurrent: usize,
    /// Read when the daemon starts, unless `--listen` is given.
    pub listen: Option<String>,
    /// The names under which the port may be reached, beside `localhost` and its address.
    pub hosts: Vec<String>,
    /// Where links lead, with no slash at its end.
    pub url: Option<String>,
    pub digest: Option<DailyDigest>,
    pub timezone: TimeZone,
    /// `None` keeps them for ever.
    pub keep_runs: Option<Period>,
    pub env_file: Option<PathBuf>,
    pub budget: Budget,
    pub quota: QuotaKeys,
    /// For routines that name none.
    pub fallback: Vec<AgentChoice>,
    pub agents: BTreeMap<String, Profile>,
    pub prices: Prices,
    /// loopd's own folders, which no sandbox may open.
    pub own_folders: Vec<PathBuf>,
    pub channels: BTreeMap<String, Channel>,
    pub temporal: Option<Temporal>,
}

impl Config {
    pub fn new(machine_zone: TimeZone) -> Self {
        let kinds = AgentKind::PROGRAMS.into_iter().chain(AgentKind::BUILT_IN);
        Self {
            default_agent: None,
            max_concurrent: 4,
            listen: None,
            hosts: Vec::new(),
            url: None,
            digest: None,
            timezone: machine_zone,
            keep_runs: Some(Period::hours(90 * 24)),
            env_file: None,
            budget: Budget::new(),
            quota: QuotaKeys::default(),
            fallback: Vec::new(),
            channels: BTreeMap::new(),
            agents: kinds.map(|kind| (kind.to_string(), Profile::of(kind))).collect(),
            prices: Prices::new(),
            own_folders: Vec::new(),
            temporal: None,
        }
    }

    pub fn zone_of<'a>(&'a self, routine: &'a Routine) -> &'a TimeZone {
        routine.schedule.timezone.as_ref().unwrap_or(&self.timezone)
    }

    pub fn fallback_of<'a>(&'a self, routine: &'a Routine) -> &'a [AgentChoice] {
        routine.fallback.as_deref().unwrap_or(&self.fallback)
    }

    /// A checklist for which nobody chose an agent still does something on a machine that has none.
    pub fn may_go_without_agent(&self, routine: &Routine) -> bool {
        routine.checklist().is_some() && routine.agent == AgentChoice::Default && self.default_agent.is_none()
    }

    /// The variables that this config, or the routine's own agents and webhooks, name as holding a secret.
    pub fn secret_variables(&self, routine: &Routine) -> Vec<String> {
        let choices = routine.advisers().into_iter().flatten().chain([&routine.agent]).chain(self.fallback_of(routine));
        let own = choices.filter_map(|agent| if let AgentChoice::Inline(it) = agent { Some(&**it) } else { None });
        let keys = own.filter_map(|profile| profile.api_key_env.clone());
        let hooks = routine.hooks().map(|hook| hook.secret_env.clone());
        keys.chain(hooks).chain(self.own_secret_variables()).collect()
    }

    pub fn own_secret_variables(&self) -> impl Iterator<Item = String> {
        let keys = self.agents.values().filter_map(|profile| profile.api_key_env.as_ref()).chain(self.temporal_key());
        keys.chain(self.channels.values().flat_map(Channel::variables)).cloned()
    }

    /// The variable whose holder can run anything on every worker.
    pub fn temporal_key(&self) -> Option<&String> {
        self.temporal.as_ref()?.api_key_env.as_ref()
    }

    pub fn channels_for(&self, routine: &Routine) -> Vec<String> {
        routine.notify.to.clone().unwrap_or_else(|| self.channels.keys().cloned().collect())
    }

    pub fn unknown_channel(&self, name: &str) -> Diagnostic {
        let fix = match nearest(name, self.channels.keys().map(String::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "define it under [channels.NAME] in config.toml, and run `loopctl reload`".to_owned(),
        };
        Diagnostic::new(format!("there is no channel named {}", quoted(name)), fix)
    }

    pub fn profile(&self, name: &str) -> Result<&Profile, Diagnostic> {
        let folded = name.to_lowercase();
        let loosely =
            || self.agents.iter().find(|(known, _)| known.to_lowercase() == folded).map(|(_, profile)| profile);
        self.agents.get(name).or_else(loosely).ok_or_else(|| {
            let fix = match nearest(name, self.agents.keys().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!(
                    "use one of {}, or define it under [agents.NAME] in config.toml and run `loopctl reload`",
                    self.agents.keys().cloned().collect::<Vec<_>>().join(", ")
                ),
            };
            Diagnostic::new(format!("there is no agent named {}", quoted(name)), fix)
        })
    }
}
