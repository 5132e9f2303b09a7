//! What the processes of a run see and reach, with `sandbox.network` or `sandbox.readable`.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::JoinSet;

use super::Workspace;
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::sandbox::{Destination, HostRule, Sandbox};
use crate::model::text::some_of;
use crate::system::git;
use crate::system::os::helper::Helper;
use crate::system::os::jail::{self, Door, Entry, Filter, Jail, View, Wishes};
use crate::system::os::keeper::Launch;
use crate::system::os::places::user_home;
use crate::system::os::supervised::Supervised;
use crate::system::os::{files, landlock};

/// Under `/run`, and needed by ordinary programs: the resolver's settings, and all of NixOS.
const OF_THE_SYSTEM: [&str; 2] = ["/etc/resolv.conf", "/run/current-system"];
/// In an agent's state, what names commands or gives orders to its owner's later sessions, which no sandbox holds.
const SETTINGS: &str = "settings.json settings.local.json config.toml hooks.json opencode.json opencode.jsonc .env \
    CLAUDE.md AGENTS.md GEMINI.md hooks commands agents skills plugins plugin extensions prompts rules";
/// A socket or a file that goes while the jail is being built fails that try.
const TRIES: usize = 3;
const TIME_TO_BUILD: Duration = Duration::from_secs(60);

/// What an agent needs beside what every process of the run gets.
#[derive(Default)]
pub struct Needs {
    /// The way to its model.
    pub hosts: Vec<HostRule>,
    pub state: Vec<PathBuf>,
}

fn refusal(Diagnostic { cause, fix, .. }: Diagnostic) -> Fault {
    Fault::failed(cause).fix(fix)
}

impl Workspace {
    pub(super) fn jail(&self) -> Option<&Sandbox> {
        self.site.sandbox.as_ref().filter(|sandbox| sandbox.needs_jail())
    }

    pub(super) fn prepare_jail(&self) -> Result<()> {
        let Some(sandbox) = self.jail() else { return Ok(()) };
        if sandbox.readable.is_some() && user_home().is_none_or(|home| home.parent().is_none()) {
            return Err(Fault::failed("`sandbox.readable` has no home to hide").fix("set HOME for loopd"));
        }
        jail::bubblewrap().map(drop).map_err(refusal)
    }

    /// With the tasks that carry its connections.
    pub(super) async fn spawn_jailed(&self, mut launch: Launch, needs: &Needs) -> Result<(Supervised, JoinSet<()>)> {
        let rules = self.jail().and_then(|it| it.network.as_deref()).map(|own| [own, &needs.hosts].concat());
        let filter = rules.map(|rules| Filter::new(rules, self.refusals.clone(), |name| variable(&launch, name)));
        let identity = self.git_identity.get_or_init(|| self.ask_git_identity()).await;
        let unset: Vec<_> = identity.iter().filter(|(name, _)| variable(&launch, name).is_none()).cloned().collect();
        launch.env.extend(unset.into_iter().chain(filter.iter().flat_map(Filter::variables)));

        let (bubblewrap, ports) = (jail::bubblewrap().map_err(refusal)?, filter.as_ref().map(Filter::ports));
        let cannot = |why: &dyn std::fmt::Display| Fault::failed(format!("the sandbox could not be set up: {why}"));
        let mut why = String::new();
        for _ in 0..TRIES {
            let view = View::of(&self.wishes(&launch, needs));
            let door = Door::open(&self.folder).map_err(|error| cannot(&error))?;
            let jail =
                Jail { bubblewrap: bubblewrap.clone(), view, door: door.path().to_owned(), ports: ports.clone() };
            let mut tree = self.spawn(Launch { jail: Some(jail), ..launch.clone() }).await?;
            let entry = tokio::time::timeout(TIME_TO_BUILD, door.admit(&mut tree, ports.as_ref().map_or(0, Vec::len)));
            match entry.await.map_err(|error| cannot(&error))?.map_err(|error| cannot(&error))? {
                Entry::Started(listeners) => {
                    return Ok((tree, filter.map(|it| it.serve(listeners)).unwrap_or_default()));
                }
                Entry::NoProgram(why) => {
                    let fault =
                        Fault::failed(format!("`{}` could not be started in the sandbox: {why}", launch.program));
                    return Err(fault.fix("install it, or name the folder that it is installed in under `readable`"));
                }
                Entry::NoJail(said) => why = said,
            }
        }
        Err(cannot(&why))
    }

    /// Only a file that is there can be made read-only. With one of these, a run could name its next pass's provider,
    /// which would get the key and be let through.
    pub(super) fn occupy(&self, state: &Path, settings: &[(&str, &str)]) -> Result<()> {
        for (name, blank) in settings.iter().filter(|_| self.jail().is_some()) {
            let file = state.join(name);
            if file.is_symlink() {
                let cause = format!("{} is a link, which the sandbox cannot keep a run from replacing", file.display());
                return Err(
                    Fault::failed(cause).fix("put the file itself there, or give the agent another state folder")
                );
            }
            match File::create_new(&file).and_then(|mut new| new.write_all(blank.as_bytes())) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(Fault::io("create", &file, &error));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For a file that loopd reads outside the jail, and may quote in a prompt.
    pub(super) fn refuse_planted_link(&self, file: &Path) -> Result<()> {
        let work = self.jail().and_then(|_| self.writable(true, Vec::new()));
        if work.is_some_and(|work| jail::leads_out(file, &self.without_strays(work))) {
            let cause = format!("{} is reached by a link that leads out of the sandbox", file.display());
            return Err(Fault::failed(cause).fix("put the file itself there, or name it by its real path"));
        }
        Ok(())
    }

    fn wishes(&self, launch: &Launch, needs: &Needs) -> Wishes {
        let (places, listed) = (&self.places, self.jail().and_then(|it| it.readable.as_ref()));
        // The session bus and the sockets of Docker and of most agents for keys are in the first two.
        let hidden =
            [Some("/run".into()), std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from)].into_iter().flatten();
        let own =
            [places.config.as_path(), &places.state].into_iter().chain(places.socket.parent()).map(Path::to_owned);
        let event_file = self.environment.loopd.get("LOOPD_EVENT_FILE").map(PathBuf::from);
        // One that may not edit still reads the work.
        let work = self.without_strays(self.writable(true, Vec::new()).unwrap_or_default());
        let writable = self.without_strays(launch.writable.clone().unwrap_or_default());
        let readable = [self.site.dir.clone(), self.folder.clone()].into_iter().chain(event_file).chain(work.clone());
        let readable = readable.chain(self.repository()).chain(OF_THE_SYSTEM.map(PathBuf::from));
        let settings = needs.state.iter().flat_map(|place| match place.is_file() {
            true => vec![place.clone()],
            false => SETTINGS.split(' ').map(|name| place.join(name)).collect(),
        });
        let mut sockets = if landlock::guards_sockets() { Vec::new() } else { jail::bound_sockets() };
        sockets.retain(|socket| !writable.iter().chain([&self.folder]).any(|place| socket.starts_with(place)));
        Wishes {
            home: listed.and_then(|_| user_home()),
            hidden: hidden.chain(own).collect(),
            readable: readable.chain(program_files(launch)).chain(listed.into_iter().flatten().cloned()).collect(),
            pinned: settings.collect(),
            masked: self.config.env_file.iter().chain(&self.site.env_file).cloned().chain(sockets).collect(),
            untrusted: work,
            writable,
        }
    }

    /// Outside a worktree, the run can write the files that say where its git data is.
    fn without_strays(&self, mut places: Vec<PathBuf>) -> Vec<PathBuf> {
        if self.worktree_places.is_none() {
            let named = git::data_folders(&self.site.dir);
            places.retain(|place| !named.contains(place) || place.join("HEAD").is_file());
        }
        places
    }

    /// What git reads beside the places that it writes: a worktree's shared data, or the rest of a checkout.
    fn repository(&self) -> Option<PathBuf> {
        let is_above_home = |top: &&Path| user_home().is_some_and(|home| home.starts_with(top));
        let folder = match &self.worktree_places {
            Some(places) => places.iter().find(|place| place.ends_with("objects"))?.parent(),
            None => self.site.dir.ancestors().find(|dir| dir.join(".git").exists()).filter(|top| !is_above_home(top)),
        };
        folder.map(Path::to_owned)
    }

    /// As variables, since the user's git config is out of view, and may hold tokens.
    async fn ask_git_identity(&self) -> Vec<(String, Option<String>)> {
        if self.jail().is_none_or(|it| it.readable.is_none()) {
            return Vec::new();
        }
        let ask = Launch::of("git".as_ref(), &["config", "--get-regexp", r"^user\.(name|email)$"]);
        let env = self.site.path.iter().map(|path| ("PATH".to_owned(), Some(path.clone()))).collect();
        let asked = Helper::new(Launch { dir: self.checkout.clone(), env, ..ask }, TIME_TO_BUILD).run().await;
        let said = asked.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
        let both = |(key, value): (&str, &str)| {
            ["AUTHOR", "COMMITTER"].map(|who| (format!("GIT_{who}_{}", key.to_uppercase()), Some(value.to_owned())))
        };
        said.lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' ')).flat_map(both).collect()
    }

    /// Of the step that is under way.
    pub(super) fn refusal_remark(&self) -> Option<String> {
        let names: Vec<_> = self.refusals.list().iter().map(|it| self.mask(&it.to_string())).collect();
        (!names.is_empty()).then(|| format!("the sandbox refused {}", some_of(&names)))
    }

    /// After each step.
    pub(super) fn note_refusals(&mut self) {
        let remark = self.refusal_remark();
        self.refused = std::mem::take(&mut *self.refusals.list());
        self.refused.retain(|it| !self.environment.secrets.is_revealed_by(&it.to_string()));
        if let Some((remark, sandbox)) = remark.zip(self.jail()) {
            self.note(&format!("{remark}; to allow that: {}", sandbox.line_allowing(&self.refused)));
        }
    }

    /// Where the latest step was not let connect.
    pub fn refused(&self) -> &[Destination] {
        &self.refused
    }
}

/// As the process will have it.
fn variable(launch: &Launch, name: &str) -> Option<String> {
    let changed = launch.env.iter().rev().find(|(it, _)| it == name);
    changed.map_or_else(|| std::env::var(name).ok(), |(_, value)| value.clone())
}

/// The program and its interpreter, each with the packages that npm has installed around it.
fn program_files(launch: &Launch) -> Vec<PathBuf> {
    let find = |name: &str| which::which_in(name, variable(launch, "PATH"), &launch.dir).ok();
    let Some(program) = find(&launch.program).filter(|path| !path.starts_with("/proc")) else { return Vec::new() };
    // The run may have written a script in its folder, and so chosen what that names.
    let real = program.canonicalize().unwrap_or_default();
    if launch.writable.iter().flatten().chain([&launch.dir]).any(|it| program.starts_with(it) || real.starts_with(it)) {
        return vec![program];
    }
    let mut start = Vec::new();
    let _ = files::open(&program).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|it| it.lines().next()).unwrap_or_default();
    let interpreter = line.split_whitespace().find(|word| !word.ends_with("/env") && !word.starts_with('-'));
    let packages = real.ancestors().filter(|dir| dir.ends_with("node_modules")).last().map(Path::to_owned);
    [program].into_iter().chain(packages).chain(interpreter.and_then(find)).collect()
}
