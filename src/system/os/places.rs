//! Where loopd keeps things.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};

#[derive(Debug, Clone)]
pub struct Places {
    /// Set when one folder holds everything.
    pub home: Option<PathBuf>,
    pub config: PathBuf,
    pub state: PathBuf,
    pub socket: PathBuf,
}

impl Places {
    pub fn find(home: Option<PathBuf>) -> Result<Self> {
        let named = home.or_else(|| std::env::var_os("LOOPD_HOME").map(PathBuf::from));
        if let Some(home) = named.filter(|home| !home.as_os_str().is_empty()) {
            let home = home
                .canonicalize()
                .or_else(|_| std::path::absolute(&home))
                .map_err(|e| Fault::io("find", &home, &e))?;
            return Ok(Self::under(home));
        }
        let user = user_home().ok_or_else(|| Fault::bad_input("HOME is not set").fix("set it, or pass --home DIR"))?;
        let xdg = |variable, default| {
            let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
            set.unwrap_or_else(|| user.join(default)).join("loopd")
        };
        Ok(Self {
            home: None,
            config: xdg("XDG_CONFIG_HOME", ".config"),
            state: xdg("XDG_STATE_HOME", ".local/state"),
            // A cron job has none of the XDG variables, so the socket's place depends on HOME alone.
            socket: user.join(".local/state/loopd/loopd.sock"),
        })
    }

    pub fn under(home: PathBuf) -> Self {
        Self { config: home.clone(), state: home.clone(), socket: home.join("loopd.sock"), home: Some(home) }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn routines(&self) -> PathBuf {
        self.config.join("routines")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("loopd.db")
    }

    pub fn backups(&self) -> PathBuf {
        self.state.join("backups")
    }

    pub fn daemon_lock(&self) -> PathBuf {
        self.state.join("loopd.lock")
    }

    pub fn dashboard_port(&self) -> PathBuf {
        self.state.join("dashboard-port")
    }

    pub fn run(&self, id: RunId) -> PathBuf {
        self.state.join("runs").join(id.to_string())
    }

    /// In a folder of its own, so that an agent can be given that folder and no other.
    pub fn notes(&self, routine: &RoutineName) -> PathBuf {
        self.state.join("notes").join(routine.as_str()).join("notes.md")
    }

    /// What a built-in agent keeps for `context = "continue"`.
    pub fn conversation(&self, routine: &RoutineName) -> PathBuf {
        self.state.join("conversations").join(routine.as_str()).join("kept.json")
    }

    pub fn worktree(&self, routine: &RoutineName, run: RunId) -> PathBuf {
        self.state.join("worktrees").join(format!("{routine}-{run}"))
    }

    /// What a routine's last run left changed of its check's own files.
    pub fn unaccepted(&self, routine: &RoutineName) -> PathBuf {
        self.state.join("unaccepted").join(format!("{routine}.json"))
    }

    pub fn worktree_lock(&self, run: RunId) -> PathBuf {
        self.state.join("locks").join(format!("worktree-{run}"))
    }

    /// For one `purpose` in a repository.
    pub fn repository_lock(&self, repository: &Path, purpose: &str) -> PathBuf {
        self.state.join("locks").join(format!("{purpose}-{}", fingerprint(repository)))
    }

    pub fn folder_lock(&self, dir: &Path) -> PathBuf {
        self.state.join("locks").join(fingerprint(dir))
    }

    /// Tells this home's processes from those of another daemon on the machine.
    pub fn tag(&self) -> String {
        fingerprint(&self.state)
    }
}

/// The same for every way to spell one folder.
pub fn fingerprint(dir: &Path) -> String {
    let real = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    hex::encode(&Sha256::digest(real.as_os_str().as_encoded_bytes())[..8])
}

pub fn user_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}
