//! How the agents and the channels stand with this process's variables, which for the daemon are the ones that count.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reports;
use crate::model::agent::{Env, Metering, Payment, Profile};
use crate::model::id::RoutineName;
use crate::model::notice::Channel;
use crate::rules::routine;
use crate::system::load::Surroundings;
use crate::system::os::{clock, jail};
use crate::system::store;
use crate::work::agent::choice;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    pub agents: Vec<AgentSetup>,
    pub channels: Vec<ChannelSetup>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxSetup>,
}

/// Whether `sandbox.network` and `sandbox.readable` can be enforced.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SandboxSetup {
    pub problem: Option<String>,
    /// The routines that set either, and run on this machine.
    pub needed_by: Vec<RoutineName>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentSetup {
    pub name: String,
    /// The variable that holds its key, or the key's name and its file.
    pub key: Option<String>,
    /// False where it has neither the key nor the login that it needs.
    pub can_call: bool,
    pub pays: Option<Payment>,
    /// The same in words, with where the key goes.
    pub pays_note: String,
    #[serde(flatten)]
    pub metering: Metering,
    /// Why it cannot start.
    pub problem: Option<String>,
    /// Why its runs wait.
    pub hold: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChannelSetup {
    pub name: String,
    pub waiting: u64,
    pub problem: Option<String>,
}

impl Reports {
    /// A database that cannot be read leaves out only what it would have added.
    pub fn setup(&self) -> Setup {
        let (around, database) = (Surroundings::of(&self.config, None), self.places.database());
        let agent = |(name, profile): (&String, &Profile)| {
            let route = choice::route(&around, profile);
            let hold = store::read(&database, |db| db.hold_on(&route.account, clock::now())).ok().flatten();
            let paying = route.paying(profile);
            AgentSetup {
                name: name.clone(),
                can_call: paying.is_ok() && route.problem.is_none(),
                pays: route.payment,
                pays_note: paying.unwrap_or_else(|diagnostic| diagnostic.to_string()),
                key: route.key.map(|key| key.place()),
                metering: route.metering,
                problem: route.problem.map(|diagnostic| diagnostic.to_string()),
                hold: hold.map(|hold| hold.reason),
            }
        };
        let backlogs = store::read(&database, |db| db.backlogs()).unwrap_or_default();
        let channel = |(name, channel): (&String, &Channel)| {
            let is_unset = |name: &&String| around.get(name, &Env::new()).is_none_or(|value| value.trim().is_empty());
            let unset = channel.variables().find(is_unset);
            let unset = unset.map(|name| format!("{name} is not set; put it in the `env_file` of config.toml"));
            let missing = crate::daemon::channels::program_of(channel)
                .filter(|program| around.find(program, &Env::new()).is_none());
            let missing = missing.map(|program| format!("`{program}` is not found; install it, or correct `command`"));
            let backlog = backlogs.iter().find(|backlog| backlog.channel == *name);
            let problem = unset.or(missing).or(backlog.and_then(|backlog| backlog.error.clone()));
            ChannelSetup { name: name.clone(), waiting: backlog.map_or(0, |backlog| backlog.waiting), problem }
        };
        Setup {
            agents: self.config.agents.iter().map(agent).collect(),
            channels: self.config.channels.iter().map(channel).collect(),
            sandbox: Some(self.sandbox_setup()),
        }
    }

    fn sandbox_setup(&self) -> SandboxSetup {
        let needed_by = store::read(&self.places.database(), |db| {
            let needs_it = |name: &RoutineName| {
                let parsed = db.newest_snapshot(name).and_then(|it| routine::parse(&it));
                parsed.is_ok_and(|it| it.routine.pool.is_none() && it.routine.sandbox.is_some_and(|it| it.needs_jail()))
            };
            Ok(db.records()?.into_iter().map(|record| record.name).filter(needs_it).collect())
        });
        SandboxSetup {
            problem: jail::bubblewrap().err().map(|it| it.to_string()),
            needed_by: needed_by.unwrap_or_default(),
        }
    }
}
