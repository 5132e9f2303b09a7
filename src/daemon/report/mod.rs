//! Answers to questions, read from the database. The daemon serves them; `loopctl` works them out itself when there is
//! no daemon. Reading changes nothing.

mod agent;
mod changes;
mod digest;
mod experiments;
mod explain;
mod fallback;
pub mod line;
mod offers;
mod overview;
mod quota;
mod replies;
mod setup;
mod status;
mod tasks;
mod transcript;
mod triggers;
pub mod words;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agent::AgentExplanation;
pub use self::changes::{Change, Seen};
pub use self::digest::{Digest, DigestLine};
pub use self::experiments::{Experiments, Row};
pub use self::explain::{EachExplanation, Explanation, WorstDay, explain, explain_with};
pub use self::fallback::FallbackExplanation;
pub use self::offers::Offers;
pub use self::quota::QuotaStatus;
pub use self::replies::HasReplies;
pub use self::setup::{AgentSetup, ChannelSetup, SandboxSetup, Setup};
pub use self::status::{RoutineStatus, Status};
pub use self::tasks::{Passage, TaskTimes};
pub use self::transcript::{Piece, Prompt, pass_of};
pub use self::triggers::{TriggerMeaning, TriggerStatus};
use crate::daemon::command::Health;
use crate::daemon::ops::LeftOff;
use crate::model::agent::Meter;
use crate::model::config::Config;
use crate::model::event::Event;
use crate::model::fan::Child;
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId, Target};
use crate::model::notice::Item;
use crate::model::proof::ProofRecord;
use crate::model::remedy::Remedy;
use crate::model::run::{Cause, Ending, Outcome, Pass, Run, RunState, WaitsFor};
use crate::model::schedule_state::RoutineState;
use crate::model::since::Since;
use crate::model::story::Entry;
use crate::rules::lifecycle::OpenRun;
use crate::rules::routine;
use crate::rules::schedule::Timetable;
use crate::system::load;
use crate::system::os::places::Places;
use crate::system::os::{clock, lock};
use crate::system::store::{self, Db, Replies, RunFilter};

pub use crate::system::store::{Grouping, UsageRow};

pub const MAX_TIMES: usize = 10_000;

pub struct Reports {
    pub places: Arc<Places>,
    pub config: Arc<Config>,
    /// `None` when the daemon is down.
    pub health: Option<Health>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: Run,
    pub story: Vec<Entry>,
    /// Those whose latest run it is.
    pub events: Vec<Event>,
    pub experiments: Option<Experiments>,
    pub children: Vec<Child>,
    /// Null unless a goal with commands held at its end.
    #[serde(default)]
    pub proof: Option<ProofRecord>,
    /// Its owner holds it, by `pause` or `attach`.
    #[serde(default)]
    pub held: bool,
    /// Its branch has been merged.
    pub merged: bool,
    /// How its usage was measured. Null for a script.
    pub meter: Option<Meter>,
    pub meter_reason: Option<String>,
    pub meter_note: Option<String>,
    /// The folder of its transcript.
    pub folder: PathBuf,
    pub pass_details: Vec<Pass>,
}

#[derive(Debug, Clone, Default)]
pub struct RunQuery {
    pub routine: Option<RoutineName>,
    pub since: Option<Since>,
    pub outcome: Option<Outcome>,
    pub grep: Option<String>,
}

/// The database, with the runs that are marked as running and whose owner has died.
struct View<'a> {
    db: Db<'a>,
    dead: &'a HashSet<RunId>,
    has_daemon: bool,
}

impl View<'_> {
    /// Shows a dead run as the next daemon will record it.
    fn as_seen(&self, run: Run) -> Run {
        let open = self.dead.contains(&run.id).then(|| self.db.open_run(run.id).ok().flatten()).flatten();
        let Some(open) = open.filter(OpenRun::is_owned) else { return self.with_children(run) };
        let ending = Ending::abandoned(run.trigger);
        let cut_off = self.db.reserved_calls(run.id).unwrap_or_default();
        let usage = cut_off.iter().fold(run.usage, |usage, (_, call)| usage + call.spend());
        if open.goes_on_after_restart() {
            return Run {
                state: RunState::Queued,
                reason: Some(LeftOff::Restart.describe(run.id)),
                waits_for: Some(WaitsFor::Slot),
                usage,
                ..run
            };
        }
        Run {
            state: RunState::Ended,
            outcome: Some(ending.outcome),
            reason: Some(ending.reason),
            awaits: None,
            waits_for: None,
            usage,
            ..run
        }
    }

    /// A parent is at work while one of its children is.
    fn with_children(&self, run: Run) -> Run {
        let is_at_work =
            |child: &Child| child.run.is_some() && matches!(child.state, RunState::Running | RunState::Queued);
        let may_be = run.items.is_some()
            && run.state == RunState::Waiting
            && (self.has_daemon || run.trigger == Cause::Foreground);
        match may_be && self.db.children(run.id).is_ok_and(|all| all.iter().any(is_at_work)) {
            true => Run { state: RunState::Running, reason: None, waits_for: None, ..run },
            false => run,
        }
    }

    fn run(&self, id: RunId) -> Result<Run> {
        Ok(self.as_seen(self.db.run(id)?))
    }

    fn brief_run(&self, id: RunId) -> Result<Run> {
        Ok(self.as_seen(self.db.run_with(id, Replies::Brief)?))
    }
}

impl Reports {
    /// For `loopctl` with no daemon to ask. A config that cannot be read must not keep anybody from looking.
    pub fn alone(places: Arc<Places>) -> Self {
        let config = Arc::new(load::config(&places).unwrap_or_else(|_| Config::new(TimeZone::system())));
        Self { places, config, health: None }
    }

    fn read<T>(&self, query: impl FnOnce(Db<'_>) -> Result<T>) -> Result<T> {
        store::read(&self.places.database(), query)
    }

    fn view<T>(&self, query: impl FnOnce(View<'_>) -> Result<T>) -> Result<T> {
        let database = self.places.database();
        // Locks are tried before the view is taken: a run that ends in between frees its lock too.
        let running = store::read(&database, |db| db.owned_runs())?;
        let unwatched = running.into_iter().filter(|run| self.health.is_none() || run.cause == Cause::Foreground);
        let dead = unwatched.map(|run| run.id).filter(|id| !lock::is_held(&self.places.run(*id))).collect();
        store::read(&database, |db| query(View { db, dead: &dead, has_daemon: self.health.is_some() }))
    }

    /// A removed routine, or one that only ever ran in the foreground, still has its runs.
    pub fn runs(&self, routine: Option<&RoutineName>, limit: u32) -> Result<Vec<Run>> {
        self.find_runs(&RunQuery { routine: routine.cloned(), ..RunQuery::default() }, limit)
    }

    pub fn find_runs(&self, query: &RunQuery, limit: u32) -> Result<Vec<Run>> {
        let RunQuery { routine, since, outcome, grep } = query.clone();
        let since = since.map(|since| since.resolve(clock::now(), &self.config.timezone)).transpose()?;
        let filter = RunFilter { routine, since, outcome, grep };
        self.view(|view| {
            let runs = view.db.runs_where(&filter, limit)?;
            if let Some(name) = filter.routine.as_ref().filter(|_| runs.is_empty())
                && view.db.runs(Some(name), 1)?.is_empty()
                && view.db.record(name)?.is_none()
            {
                view.db.named(name)?;
            }
            Ok(runs.into_iter().map(|run| view.as_seen(run)).collect())
        })
    }

    pub fn bare_run(&self, id: RunId) -> Result<Run> {
        self.view(|view| view.run(id))
    }

    /// Its passes have brief replies.
    pub fn run(&self, id: RunId) -> Result<RunDetail> {
        self.view(|view| self.detail(&view, id))
    }

    /// The routine's run that is most worth reading, if it has had one.
    pub fn run_id(&self, target: Target) -> Result<RunId> {
        let name = match target {
            Target::Run(id) => return Ok(id),
            Target::Routine(name) => name,
        };
        self.view(|view| {
            let never =
                || Fault::conflict(format!("`{name}` has not run yet")).remedy(Remedy::Start { routine: name.clone() });
            view.db.most_telling(&name)?.map_or_else(|| view.db.named(&name).and_then(|_| Err(never())), Ok)
        })
    }

    pub fn latest(&self, routine: &RoutineName) -> Result<Option<RunDetail>> {
        self.view(|view| match view.db.most_telling(routine)? {
            Some(id) => self.detail(&view, id).map(Some),
            None => view.db.named(routine).map(|_| None),
        })
    }

    fn detail(&self, view: &View<'_>, id: RunId) -> Result<RunDetail> {
        let run = view.run(id)?;
        let metering = view.db.metering(run.id)?;
        let (meter_reason, meter_note) = metering.clone().map(|it| (it.why, it.caveat)).unzip();
        let (meter, pass_details, folder) =
            (metering.map(|it| it.meter), view.db.passes(run.id)?, self.places.run(run.id));
        let story = view.db.story(run.id)?;
        let merged = view.db.worktree(run.id)?.is_some_and(|tree| tree.is_merged());
        Ok(RunDetail {
            merged,
            held: view.db.held(run.id)?.is_some(),
            proof: view.db.proof(run.id)?,
            events: view.db.events_of(run.id)?,
            experiments: experiments::experiments(&story, &pass_details),
            children: view.db.children(run.id)?,
            story,
            run,
            pass_details,
            meter,
            meter_reason,
            meter_note,
            folder,
        })
    }

    pub fn inbox(&self, with_read: bool, limit: u32) -> Result<Vec<Item>> {
        self.read(|db| db.inbox(with_read, limit))
    }

    pub fn events(&self, routine: Option<&RoutineName>, limit: u32) -> Result<Vec<Event>> {
        // For its error, if the name is a slip.
        routine.map(|name| self.runs(Some(name), 1)).transpose()?;
        self.read(|db| db.events(routine, limit))
    }

    pub fn usage(&self, by: Grouping, routine: Option<&RoutineName>, since: Option<Date>) -> Result<Vec<UsageRow>> {
        // For its error, if the name is a slip.
        routine.map(|name| self.runs(Some(name), 1)).transpose()?;
        self.read(|db| db.usage(by, routine, since))
    }

    pub fn next(&self, name: &RoutineName, from: Option<Timestamp>, count: usize) -> Result<Vec<Timestamp>> {
        self.read(|db| {
            let record = db.named(name)?;
            let routine = routine::parse(&db.snapshot(name, record.revision)?)?.routine;
            let table = Timetable::new(&routine, &record.standing, &self.config.timezone);
            let is_over = record.standing.phase.state() == RoutineState::Finished;
            Ok(table
                .starts_after(from.unwrap_or_else(clock::now))
                .take(if is_over { 0 } else { count.min(MAX_TIMES) })
                .collect())
        })
    }
}
