//! The variables and the programs that a routine finds on this machine.

use std::path::{Path, PathBuf};

use super::files::{self, as_diagnostic};
use crate::model::agent::{AgentKind, Env, Profile};
use crate::model::config::Config;
use crate::model::fault::{Diagnostic, Fault};
use crate::model::routine::Routine;
use crate::model::step::Site;
use crate::rules::mask::Secrets;
use crate::rules::routine::env_file::looks_secret;

/// The variables that an agent would get from this process, in the order in which they override each other.
pub struct Surroundings {
    own: Env,
    shared: Env,
    pub dir: PathBuf,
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

    pub fn find(&self, program: &str, profile: &Env) -> Option<PathBuf> {
        let path = self.get("PATH", profile).unwrap_or_else(|| "/usr/bin:/bin".to_owned());
        // A relative entry is from the routine's folder, and not from this process's.
        let folders = std::env::split_paths(&path).map(|folder| self.dir.join(folder));
        which::which_in(program, std::env::join_paths(folders).ok(), ".").ok()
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

pub fn read_env(file: Option<&Path>) -> Result<Env, Diagnostic> {
    file.map(files::env_file).transpose().map(Option::unwrap_or_default).map_err(as_diagnostic)
}
