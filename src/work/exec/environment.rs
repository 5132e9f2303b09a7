//! The variables that a run's processes get, and which of them are secrets.

use std::path::Path;

use crate::model::agent::Env;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::pull::TOKEN_VARIABLES;
use crate::model::step::{Role, Site};
use crate::rules::mask::Secrets;
use crate::rules::routine::env_file::looks_secret;
use crate::system::load;
use crate::system::os::systemd::PRIVATE_VARIABLES;

/// Layers over the daemon's own environment, each beating those before it.
pub struct Environment {
    /// The snapshot's PATH, then `config.toml`'s `env_file`.
    shared: Env,
    /// The routine's `env_file`, then its `env`. An agent profile's `env` goes under these.
    own: Env,
    pub loopd: Env,
    /// Of loopd's own secrets, which no process gets.
    withheld: Option<String>,
    secret_values: Vec<String>,
    /// In a run on a pull request: the settings that keep git from pushing.
    closed_remotes: Option<Vec<(String, String)>>,
    /// Its checks and scripts are the agent's code, and get no token for GitHub either.
    withholds_tokens: bool,
    pub secrets: Secrets,
}

impl Environment {
    pub fn new(site: &Site, config: &Config, home: Option<&Path>, notes: &Path) -> Self {
        let loopd = [
            ("LOOPD_ROUTINE", Some(site.routine.to_string())),
            ("LOOPD_RUN", Some(site.run.to_string())),
            ("LOOPD_NOTES", Some(notes.display().to_string())),
            ("LOOPD_HOME", home.map(|home| home.display().to_string())),
            ("LOOPD_ITEM", site.child_of.as_ref().map(|(_, item)| item.clone())),
            ("PWD", Some(site.dir.display().to_string())),
        ];
        Self {
            shared: site.path.iter().map(|path| ("PATH".to_owned(), path.clone())).collect(),
            own: Env::new(),
            loopd: loopd.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
            withheld: config.temporal_key().cloned(),
            secret_values: Vec::new(),
            closed_remotes: None,
            withholds_tokens: false,
            secrets: Secrets::default(),
        }
    }

    pub fn move_to(&mut self, dir: &Path) {
        self.loopd.insert("PWD".to_owned(), dir.display().to_string());
    }

    /// One of loopd's own.
    pub fn set(&mut self, name: &str, value: String) {
        self.loopd.insert(name.to_owned(), value);
    }

    pub fn keep_agents_off(&mut self, settings: Vec<(String, String)>) {
        self.closed_remotes = Some(settings);
    }

    pub fn withhold_tokens(&mut self) {
        self.withholds_tokens = true;
    }

    /// For loopd's own git.
    pub fn tokens(&self) -> [(String, Option<String>); 2] {
        TOKEN_VARIABLES.map(|name| (name.to_owned(), self.get(name, &Env::new())))
    }

    /// Further changes for an agent. A token that its own profile gives it stays.
    pub fn for_agents(&self, profile: &Env) -> Vec<(String, Option<String>)> {
        let Some(remotes) = &self.closed_remotes else { return Vec::new() };
        let first =
            self.get("GIT_CONFIG_COUNT", profile).and_then(|count| count.parse::<u16>().ok()).map_or(0, usize::from);
        let settings = remotes.iter().zip(first..).flat_map(|((key, url), index)| {
            [
                (format!("GIT_CONFIG_KEY_{index}"), Some(key.clone())),
                (format!("GIT_CONFIG_VALUE_{index}"), Some(url.clone())),
            ]
        });
        let tokens = TOKEN_VARIABLES.map(|name| (name.to_owned(), profile.get(name).cloned()));
        settings
            .chain([("GIT_CONFIG_COUNT".to_owned(), Some((first + remotes.len()).to_string()))])
            .chain(tokens)
            .collect()
    }

    pub fn read_files(&mut self, site: &Site, config: &Config) -> Result<()> {
        let mut secrets = Vec::new();
        for (file, layer) in [(&config.env_file, &mut self.shared), (&site.env_file, &mut self.own)] {
            let env = file.as_deref().map(load::env_file).transpose()?.unwrap_or_default();
            secrets.extend(env.values().cloned());
            layer.extend(env);
        }
        self.own.extend(site.env.clone());
        let named: Vec<_> = site.secret_variables.iter().cloned().chain(config.own_secret_variables()).collect();
        secrets.extend(credentials(inherited().chain(site.env.clone()), &named));
        self.learn(secrets)
    }

    /// Takes note of the credentials in an agent profile's `env`, and of the keys that the agent is known to use.
    pub fn learn_from(&mut self, env: &Env, keys: impl IntoIterator<Item = String>) -> Result<()> {
        self.learn(credentials(env.clone(), &[]).into_iter().chain(keys).collect())
    }

    /// The names of those that hold `secret`, bare or with a word before it.
    pub fn variables_holding(&self, secret: &str, profile: &Env) -> Vec<String> {
        let all = inherited().chain([&self.shared, profile, &self.own].into_iter().flat_map(Env::clone));
        // A short key is a dummy for a local server, and could be any variable's value.
        let holds = |value: &str| secret.len() >= 8 && value.split_whitespace().any(|word| word == secret);
        all.filter(|(_, value)| holds(value)).map(|(name, _)| name).collect()
    }

    fn learn(&mut self, secrets: Vec<String>) -> Result<()> {
        if !secrets.is_empty() {
            self.secret_values.extend(secrets);
            let built = Secrets::new(self.secret_values.iter().cloned());
            self.secrets = built.map_err(|error| Fault::failed(format!("the secrets cannot be masked: {error}")))?;
        }
        Ok(())
    }

    pub fn get(&self, name: &str, profile: &Env) -> Option<String> {
        [&self.own, profile, &self.shared]
            .into_iter()
            .find_map(|env| env.get(name).cloned())
            .or_else(|| std::env::var(name).ok())
    }

    /// The changes to the daemon's environment for one process.
    pub fn changes(&self, role: Role, pass: u32, profile: &Env) -> Vec<(String, Option<String>)> {
        let step =
            Env::from([("LOOPD_ROLE".to_owned(), role.to_string()), ("LOOPD_PASS".to_owned(), pass.to_string())]);
        let set = [&self.shared, profile, &self.own, &self.loopd, &step].into_iter().flatten();
        let removed = PRIVATE_VARIABLES.into_iter().map(|name| (name.to_owned(), None));
        let tokens = TOKEN_VARIABLES.into_iter().filter(|_| self.withholds_tokens).map(str::to_owned);
        let withheld = self.withheld.iter().cloned().chain(tokens).map(|name| (name, None));
        removed.chain(set.map(|(name, value)| (name.clone(), Some(value.clone())))).chain(withheld).collect()
    }
}

fn inherited() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn credentials(env: impl IntoIterator<Item = (String, String)>, named: &[String]) -> Vec<String> {
    env.into_iter().filter(|(name, _)| looks_secret(name) || named.contains(name)).map(|(_, value)| value).collect()
}
