//! The fleet at a glance.

use std::net::SocketAddr;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{QuotaStatus, Reports, TaskTimes, TriggerStatus, View};
use crate::daemon::ops::Ops;
use crate::model::check::GoalState;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::limit::{Gauge, Window};
use crate::model::period::{Instant, Period};
use crate::model::routine::{Format, Routine, Snapshot, Trigger};
use crate::model::run::{Cause, Outcome, Run, RunState, Skip};
use crate::model::schedule_state::{Origin, RoutineState, ScheduleState};
use crate::model::story::{Symptom, Warning};
use crate::rules::budget;
use crate::rules::policy;
use crate::rules::routine;
use crate::rules::schedule;
use crate::system::load;
use crate::system::os::clock;
use crate::system::store::{Backlog, Db, Record, conversation_key};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub daemon: Daemon,
    /// Whether `pause --all` is in force.
    pub brake: bool,
    /// The limits over all routines.
    pub budget: Vec<Gauge>,
    /// Each window of each subscription that runs have used.
    #[serde(default)]
    pub quota: Vec<QuotaStatus>,
    /// The inbox's unread items.
    pub unread: u64,
    /// The channels for which messages wait.
    pub outbox: Vec<Backlog>,
    pub routines: Vec<RoutineStatus>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Daemon {
    pub running: bool,
    pub pid: Option<u32>,
    pub version: Option<String>,
    #[schemars(with = "Option<Instant>")]
    pub started_at: Option<Timestamp>,
    pub listen: Option<SocketAddr>,
    pub trouble: Option<String>,
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RoutineStatus {
    pub name: RoutineName,
    pub description: Option<String>,
    pub state: RoutineState,
    pub reason: Option<String>,
    pub schedule: String,
    #[schemars(with = "Option<Instant>")]
    pub next_at: Option<Timestamp>,
    #[schemars(with = "Option<Instant>")]
    pub expires_at: Option<Timestamp>,
    /// The run that ended last.
    pub last_run: Option<Box<Run>>,
    /// The last run that went wrong, until one succeeds.
    #[serde(default)]
    pub trouble: Option<Trouble>,
    /// The run at work, else the oldest that has not ended.
    pub open_run: Option<Box<Run>>,
    /// The children of a fan-out that have begun and not ended.
    pub children: Vec<Run>,
    /// Null with no `until`, and until a pass has been checked.
    pub goal: Option<GoalState>,
    pub budget: Vec<Gauge>,
    pub tasks: Vec<TaskTimes>,
    pub on: Vec<TriggerStatus>,
    pub revision: Revision,
    /// Null for a `/loop` line.
    pub file: Option<PathBuf>,
    pub file_differs: bool,
    /// What its owner should know.
    pub notes: Vec<String>,
    pub warning: Option<Warning>,
    /// What of it cannot be read or written. It may not run until that is mended, or it is removed and added again.
    #[serde(default)]
    pub damaged: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trouble {
    pub run: RunId,
    pub outcome: Outcome,
    pub reason: String,
}

impl Trouble {
    fn of(run: &Run) -> Option<Self> {
        let outcome =
            run.outcome.filter(|it| it.is_failure() || matches!(it, Outcome::OverBudget | Outcome::Interrupted))?;
        Some(Self { run: run.id, outcome, reason: run.gist().to_owned() })
    }

    fn since_last_success(view: &View<'_>, last: &Run) -> Result<Option<Self>> {
        if !matches!(last.outcome, Some(Outcome::Skipped | Outcome::Cancelled)) {
            return Ok(Self::of(last));
        }
        Ok(view.db.last_telling(&last.routine)?.map(|id| view.brief_run(id)).transpose()?.as_ref().and_then(Self::of))
    }
}

impl RoutineStatus {
    /// Its status line, else the most telling thing about its last run.
    pub fn remark(&self) -> &str {
        let finished = self.reason.as_deref().filter(|_| self.state == RoutineState::Finished);
        let went_wrong = self.last_run.as_deref().filter(|run| !run.went_well());
        let at_work = self.open_run.as_ref().and_then(|run| run.status.as_deref());
        self.damaged
            .as_deref()
            .or(at_work)
            .or(self.trouble.as_ref().map(|it| &*it.reason))
            .or(went_wrong.map(Run::gist))
            .or(finished)
            .or(self.last_run.as_deref().and_then(Run::denial))
            .or(self.unmet_goal())
            .or(self.last_run.as_deref().map(Run::gist))
            .unwrap_or_default()
    }

    /// What its goal's check found, while its runs go well and do not get there.
    pub fn unmet_goal(&self) -> Option<&str> {
        let is_plain = |run: &&Run| matches!(run.outcome, Some(Outcome::Ok | Outcome::Quiet));
        self.last_run.as_deref().filter(is_plain)?;
        self.goal.as_ref().filter(|goal| !goal.holds).map(|goal| &*goal.found)
    }

    /// The limit that is nearest to stopping it. A run's limit starts afresh, so it is the last resort.
    pub fn tightest(&self) -> Option<&Gauge> {
        let nearness = |it: &&Gauge| (it.limit.window != Window::Run, it.percent(), std::cmp::Reverse(it.limit.window));
        self.budget.iter().max_by_key(nearness)
    }
}

impl Reports {
    pub fn status(&self, only: Option<&RoutineName>) -> Result<Status> {
        let now = clock::now();
        let daemon = self.health.as_ref().map(|health| Daemon {
            running: true,
            pid: Some(std::process::id()),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            started_at: Some(health.up_since),
            listen: health.listen,
            trouble: health.trouble.clone(),
            problems: health.problems.clone(),
        });
        self.view(|view| {
            let names = only.map_or_else(|| view.db.names(), |name| Ok(vec![name.clone()]))?;
            let today = self.config.timezone.to_datetime(now).date();
            Ok(Status {
                daemon: daemon.unwrap_or_default(),
                quota: super::quota::quotas(view.db, &self.config, only, now)?,
                unread: view.db.unread()?,
                outbox: view.db.backlogs()?,
                brake: view.db.is_braked()?,
                budget: view.db.gauges(&budget::shared_limits(&self.config), None, None, today)?,
                routines: names
                    .into_iter()
                    .map(|name| self.sound_or_damaged(&view, name, now))
                    .collect::<Result<_>>()?,
            })
        })
    }

    fn sound_or_damaged(&self, view: &View<'_>, name: RoutineName, now: Timestamp) -> Result<RoutineStatus> {
        let known = self.health.as_ref().and_then(|health| health.damaged.get(&name).cloned());
        let mut status = match view.db.named(&name).and_then(|record| self.routine_status(view, record, now)) {
            Ok(status) => RoutineStatus { damaged: known, ..status },
            Err(fault) if fault.kind == FaultKind::Failed && !fault.may_pass => unreadable(view.db, name, &fault),
            Err(fault) => return Err(fault),
        };
        let note = |why| format!("it is damaged: {why}; `loopctl rm {}` and `add` start it anew", status.name);
        status.notes.extend(status.damaged.as_ref().map(note));
        Ok(status)
    }

    fn routine_status(&self, view: &View<'_>, record: Record, now: Timestamp) -> Result<RoutineStatus> {
        let Record { name, revision, origin, standing } = record;
        let (db, zone) = (view.db, &self.config.timezone);
        let snapshot = db.snapshot(&name, revision)?;
        let routine = routine::parse(&snapshot).ok().map(|parsed| parsed.routine);

        let open = db.open_runs_of(&name)?.into_iter().map(|run| view.brief_run(run.id)).collect::<Result<Vec<_>>>()?;
        let (mut dead, open): (Vec<_>, Vec<_>) = open.into_iter().partition(|run| run.state == RunState::Ended);
        dead.retain(|run| run.parent.is_none());
        let has_parent = |run: &Run| open.iter().any(|other| Some(other.id) == run.parent);
        let (children, open): (Vec<_>, Vec<_>) = open.iter().cloned().partition(has_parent);
        // One that waits is no overlap, so a newer one may be at work beside it.
        let open_run = open.into_iter().min_by_key(|run| run.state != RunState::Running);
        let last_run = dead
            .pop()
            .map_or_else(|| db.last_ended(&name)?.map(|id| view.brief_run(id)).transpose(), |run| Ok(Some(run)))?;

        let ops = routine.as_ref().map(|routine| Ops { db, config: &self.config, routine, now, sends: false });
        let hold = ops.zip(open_run.as_ref()).map(|(ops, run)| ops.hold_of(run.id)).transpose()?.flatten();
        let limits = routine.as_ref().map(budget::own_limits).unwrap_or_default();
        let latest = open_run.as_ref().or(last_run.as_ref()).map(|run| run.id);
        let limits =
            budget::with_allowance(limits, &latest.map(|id| db.allowance(id)).transpose()?.unwrap_or_default());
        let drift =
            drift(&snapshot, origin).filter(|_| !standing.phase.has_lost_its_file() && snapshot.format != Format::Line);
        let gauges = db.gauges(&limits, Some(&name), latest, zone.to_datetime(now).date())?;
        let used_up = budget::used_up(&gauges).filter(|it| it.limit.window != Window::Run && standing.is_active());
        let own_zone = routine.as_ref().map_or(zone, |routine| self.config.zone_of(routine));
        let has_checklist = routine.as_ref().is_some_and(|routine| routine.checklist().is_some());
        let tasks: Vec<_> =
            if has_checklist { db.tasks(&name)? } else { Vec::new() }.into_iter().filter(|task| task.in_file).collect();
        let starts = |it| {
            [
                schedule::next_start(it, &standing, zone, now),
                schedule::tasks::wake(&tasks, it, &standing, now, own_zone),
            ]
        };
        let on = routine.as_ref().map(|routine| self.triggers(db, routine, now)).transpose()?.unwrap_or_default();
        let is_active = standing.is_active();
        let for_events = on.iter().filter_map(|it| it.next_at).filter(|_| is_active && open_run.is_none());
        let troubles =
            on.iter().filter(|_| is_active).filter_map(|it| Some(format!("{}: {}", it.source, it.trouble.as_ref()?)));
        let schedule = |routine: &Routine| {
            let times = Some(&routine.schedule.trigger).filter(|it| **it != Trigger::Manual || routine.on.is_empty());
            times
                .map(Trigger::to_string)
                .into_iter()
                .chain(on.iter().map(|it| it.source.to_string()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let trouble = last_run.as_ref().map(|last| Trouble::since_last_success(view, last)).transpose()?.flatten();
        let warning = routine.as_ref().map(|it| warning(db, it, open_run.as_ref(), trouble.as_ref())).transpose()?;
        let goal = match last_run.as_ref().filter(|run| run.skip == Some(Skip::Done) && open_run.is_none()) {
            Some(run) => Some(GoalState { holds: true, found: run.reason.clone().unwrap_or_default() }),
            None if routine.iter().flat_map(Routine::goals).next().is_none() => None,
            None => db.last_check(&name)?.as_deref().map(GoalState::of),
        };
        let is_scheduled = routine.as_ref().is_some_and(|it| it.schedule.trigger.is_schedule() && !it.runs_once());
        let asking = open_run
            .as_ref()
            .filter(|run| run.awaits.is_some() && run.trigger != Cause::Foreground && is_scheduled && is_active);
        let held = asking.map(|run| format!("its due times are skipped until run {} has your answer", run.id));
        Ok(RoutineStatus {
            goal,
            trouble,
            warning: warning.flatten(),
            tasks: tasks.iter().map(|task| TaskTimes::of(task, now, own_zone)).collect(),
            budget: gauges,
            next_at: hold.map(|hold| hold.until).or(routine.iter().flat_map(starts).flatten().chain(for_events).min()),
            schedule: routine.as_ref().map(schedule).unwrap_or_default(),
            description: routine.and_then(|routine| routine.description),
            file_differs: drift.is_some(),
            notes: [drift, held, delays(&standing, now), used_up.map(|gauge| format!("its runs are skipped: {gauge}"))]
                .into_iter()
                .flatten()
                .chain(troubles)
                .collect(),
            on,
            state: standing.state(),
            damaged: None,
            expires_at: standing.expires_at,
            reason: standing.why(),
            file: (snapshot.format != Format::Line).then_some(snapshot.file),
            name,
            last_run: last_run.map(Box::new),
            open_run: open_run.map(Box::new),
            children,
            revision,
        })
    }
}

/// As much as can be told of it.
fn unreadable(db: Db<'_>, name: RoutineName, fault: &Fault) -> RoutineStatus {
    let record = db.record(&name).ok().flatten();
    RoutineStatus {
        name,
        state: record.as_ref().map_or(RoutineState::Paused, |it| it.standing.state()),
        revision: record.map_or(Revision(1), |it| it.revision),
        reason: Some(format!("it is damaged: {fault}")),
        damaged: Some(fault.to_string()),
        schedule: String::new(),
        file_differs: false,
        description: None,
        next_at: None,
        expires_at: None,
        last_run: None,
        trouble: None,
        open_run: None,
        goal: None,
        file: None,
        warning: None,
        children: Vec::new(),
        budget: Vec::new(),
        tasks: Vec::new(),
        on: Vec::new(),
        notes: Vec::new(),
    }
}

fn warning(db: Db<'_>, routine: &Routine, open: Option<&Run>, trouble: Option<&Trouble>) -> Result<Option<Warning>> {
    let Some(open) = open else {
        let stalled = trouble.filter(|it| it.outcome == Outcome::Stalled && routine.uses_agent());
        return Ok(stalled.map(|it| Warning { kind: Symptom::Stall, text: format!("run {} stalled", it.run) }));
    };
    let silent = db.silence(&conversation_key(&routine.name, None))?;
    Ok(db
        .progress(open.id)?
        .filter(|_| open.awaits.is_none())
        .and_then(|progress| policy::symptom(routine, &progress, silent)))
}

/// How the file has moved on from the accepted revision.
fn drift(snapshot: &Snapshot, origin: Origin) -> Option<String> {
    let file = snapshot.file.display();
    let apply = if origin == Origin::Folder { "`loopctl reload`".to_owned() } else { format!("`loopctl add {file}`") };
    match load::snapshot(&snapshot.file, None) {
        Ok(current) if current.text == snapshot.text => None,
        Ok(_) => Some(format!("its file differs from the accepted revision; {apply} applies it")),
        Err(fault) => Some(format!("its file differs from the accepted revision: {}", fault.message)),
    }
}

/// Why an active routine will let due times go by.
fn delays(standing: &ScheduleState, now: Timestamp) -> Option<String> {
    let ahead = |moment: Option<Timestamp>| moment.map(|moment| Period::between(now, moment).rounded());
    match (ahead(standing.cursor), ahead(standing.backoff_until)) {
        _ if !standing.is_active() => None,
        (Some(step), _) if step > Period::minutes(1) => {
            Some(format!("the clock went back {step}, and no time is due twice; `rm` and `add` start it over"))
        }
        (_, Some(left)) if left > Period::ZERO => {
            Some(format!("backing off for {left} after {} failed runs", standing.failures))
        }
        _ => None,
    }
}
