//! An owner's visit to a run: its agent's own interface, on its conversation, in its folder.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Service, branches};
use crate::daemon::report::pass_of;
use crate::daemon::run::worktree::{self, with_git};
use crate::model::agent::{AgentChoice, Profile, SessionId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::model::run::Run;
use crate::model::steering::{Held, OwnersWork, Visit};
use crate::model::text::shell_word;
use crate::model::worktree::{Stage, Worktree};
use crate::rules::routine::{self, env_file::looks_secret};
use crate::system::git::{self, Bounds, Git, Trail, Turn};
use crate::system::load::Surroundings;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::blocking;
use crate::work::agent::{self, choice, route::Route};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub run: RunId,
    pub dir: PathBuf,
    pub session: Option<SessionId>,
    /// For `sh`. It holds no secret: a key is named by its variable.
    pub command: String,
    /// Where those variables are.
    pub env_files: Vec<PathBuf>,
    /// Its owner held it before, so it is not let go when the command ends.
    pub was_held: bool,
    pub notes: Vec<String>,
}

/// Held by `loopctl attach` while its owner is in the folder, so that nothing takes that away under them.
pub struct Presence {
    _lock: Lock,
}

impl Presence {
    pub fn take(places: &Places, id: RunId) -> Result<Self> {
        let file = places.run(id).join("attached.lock");
        let taken =
            || Fault::conflict(format!("you are attached to run {id} in another terminal")).fix("leave that first");
        let lock = std::fs::create_dir_all(places.run(id)).and_then(|()| Lock::try_file(&file));
        Ok(Self { _lock: lock.map_err(|error| Fault::io("lock", &file, &error))?.ok_or_else(taken)? })
    }
}

impl Service {
    /// The run stays held until `resume RUN`.
    pub async fn attach(&self, id: RunId) -> Result<Attachment> {
        let (run, held) = self.store.read(move |db| Ok((db.run(id)?, db.held(id)?))).await?;
        let (routine, config) = (self.routine_of(&run).await?, self.config());
        pass_of(&run, None)?;
        if let Some(place) = run.whereabouts() {
            let fix = format!(
                "`loopctl pause {id}` holds it while you log in there, and `loopctl show {id}` has its sessions"
            );
            return Err(Fault::refused(format!("the folder and the conversation of run {id} are {place}")).fix(fix));
        }
        let own_agent = routine.calls_model().then(|| choice::profile(&config, &routine, None)).transpose()?;
        self.seize(id).await?;
        if !matches!(held, Some(Held::Visit(_))) {
            let visit = Held::Visit(
                self.begin_visit(id, &routine)
                    .await
                    .map_err(|it| it.fix(format!("`loopctl resume {id}` lets it go")))?,
            );
            self.store.write(move |db| db.set_held(id, Some(&visit))).await?;
        }
        let (tree, passes) = self.store.read(move |db| Ok((db.worktree(id)?, db.passes(id)?))).await?;
        let (dir, around) =
            (tree.as_ref().map_or(routine.dir.clone(), Worktree::dir), Surroundings::of(&config, Some(&routine)));
        let (session, agent) = passes.into_iter().rev().find_map(|it| Some((it.session?, it.agent))).unzip();
        // The conversation may be a fallback's.
        let is_its = |choice: &&AgentChoice| agent.as_ref() == Some(&Some(choice::name(&config, &around, choice)));
        let fallback = config.fallback_of(&routine).iter().find(is_its).filter(|_| !is_its(&&routine.agent));
        let profile = fallback.map_or(own_agent, |choice| choice::profile(&config, &routine, Some(choice)).ok());
        let own = profile
            .as_ref()
            .zip(session.as_ref())
            .and_then(|(profile, session)| command(profile, &choice::route(&around, profile), session, &routine));
        let notes = [
            Some(match own {
                Some(_) => "this conversation is not metered: it counts toward no budget, and no sandbox holds it",
                None => "its agent has no conversation that can be opened, so this is a shell in its folder",
            }),
            routine.metric().map(
                |_| "an experiment's branch takes only what it measures; your changes are kept as a commit beside it",
            ),
        ];
        Ok(Attachment {
            run: id,
            command: format!(
                "cd {} && {}",
                shell_word(&dir.to_string_lossy()),
                own.as_deref().unwrap_or("\"${SHELL:-sh}\"")
            ),
            env_files: config.env_file.iter().chain(&routine.env_file).cloned().collect(),
            was_held: held.is_some(),
            notes: notes.into_iter().flatten().map(str::to_owned).collect(),
            dir,
            session,
        })
    }

    async fn routine_of(&self, run: &Run) -> Result<Routine> {
        let (name, revision) = (run.routine.clone(), run.revision);
        Ok(routine::parse(&self.store.read(move |db| db.snapshot(&name, revision)).await?)?.routine)
    }

    async fn begin_visit(&self, id: RunId, routine: &Routine) -> Result<Visit> {
        let turn = Turn::take(&self.places, id, Bounds::BRIEF).await?;
        let Some(tree) = self.store.read(move |db| db.worktree(id)).await? else {
            return Ok(Visit { from: self.in_place(id, routine, Trail::begin_visit).await?, was: None });
        };
        let begin = |git: &Git, tree: &Worktree| {
            let open = git::reopen(git, tree)?;
            Ok((Trail::of_worktree(git, &open)?.begin_visit()?, open))
        };
        let (from, open) = with_git(&turn, &tree, begin).await?;
        self.store.write(move |db| db.save_worktree(&open)).await?;
        Ok(Visit { from: Some(from), was: Some(tree.stage).filter(|stage| *stage != Stage::Ready) })
    }

    pub(super) async fn end_visit(&self, id: RunId, Visit { from, was }: Visit) -> Result<OwnersWork> {
        let _nobody_is_there = Presence::take(&self.places, id)?;
        let Some(from) = from else { return Ok(OwnersWork::default()) };
        let turn = Turn::take(&self.places, id, Bounds::BRIEF).await?;
        let (run, tree) = self.store.read(move |db| Ok((db.run(id)?, db.worktree(id)?))).await?;
        let Some(tree) = tree else {
            let routine = self.routine_of(&run).await?;
            return Ok(self.in_place(id, &routine, move |trail| trail.end_visit(&from)).await?.unwrap_or_default());
        };
        // It has no folder if an earlier try got as far as retiring that.
        let end = move |git: &Git, tree: &Worktree| Trail::of_worktree(git, &git::reopen(git, tree)?)?.end_visit(&from);
        let (work, was_open) = (with_git(&turn, &tree, end).await?, tree.stage == Stage::Ready);
        // One that was made for the visit has had no `setup`.
        if was.is_some() || !was_open || run.outcome.is_some() {
            let tree = worktree::retire(&self.store, &turn, Worktree { stage: Stage::Ready, ..tree }).await?;
            if let Some(tip) = tree.tip.clone().filter(|_| was == Some(Stage::Merged) && work.paths.is_empty()) {
                branches::close(&self.store, &turn, tree, tip).await?;
            }
        }
        Ok(work)
    }

    /// `None` for a run with no checkpoints.
    async fn in_place<T: Send + 'static>(
        &self,
        id: RunId,
        routine: &Routine,
        work: impl FnOnce(&mut Trail) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (git, folder, state) =
            (Git::reading(&routine.dir, routine.path.clone()), self.places.run(id), self.places.state.clone());
        let open =
            move |state: &Path| if git::has_trail(&folder) { Trail::in_place(&git, folder, state) } else { Ok(None) };
        blocking(move || open(&state)?.as_mut().map(work).transpose()).await
    }
}

/// `None` for an agent with no interface of its own.
fn command(profile: &Profile, route: &Route, session: &SessionId, routine: &Routine) -> Option<String> {
    let own = agent::of(profile.kind).interface(profile, route, session)?;
    let set = profile.env.iter().chain(&routine.env).filter(|(name, _)| !looks_secret(name));
    let set = set.map(|(name, value)| (name.as_str(), value)).chain(own.env.iter().map(|(name, value)| (*name, value)));
    let mut words: Vec<_> = set.map(|(name, value)| shell_word(&format!("{name}={value}"))).collect();
    words.extend(profile.api_key_env.iter().map(|name| format!("{}=\"${name}\"", own.key_variable)));
    if !words.is_empty() {
        words.insert(0, "env".to_owned());
    }
    let model = profile.model.as_ref().map(|model| format!("--model={model}"));
    words.extend(
        [&profile.program]
            .into_iter()
            .chain(&profile.leading_args)
            .chain(&own.args)
            .chain(&model)
            .map(|it| shell_word(it)),
    );
    Some(words.join(" "))
}
