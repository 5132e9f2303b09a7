//! `loopctl start`, `restart`, `stop`, `pause`, `resume`, `rm` and `reload`

use std::process::ExitCode;
use std::time::Duration;

use reqwest::Method;
use tokio::time::Instant;

use super::Cli;
use super::style::{self, BOLD, WARY, complain, paint, plain};
use crate::daemon::command::{Change, Changed, Command, Receipt};
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId, Target};
use crate::model::run::{Cause, Run, RunState, WaitsFor};
use crate::model::schedule_state::RoutineState;
use crate::system::os::clock;

/// Longer than a keeper takes to give up on a process.
const STOP_LIMIT: Duration = Duration::from_secs(20);

impl Cli {
    async fn order(&self, path: &str) -> Result<Receipt> {
        self.client.change(Method::POST, path, &()).await
    }

    pub(super) async fn start(&self, name: &RoutineName, wait: bool, all_tasks: bool) -> Result<ExitCode> {
        let receipt = self.order(&format!("routines/{name}/start?all_tasks={all_tasks}")).await?;
        let id = *receipt.runs.first().ok_or_else(|| Fault::failed("loopd named no run"))?;
        if !wait {
            let run = self.client.bare_run(id).await?;
            self.print(&run, |run| match run.state {
                RunState::Waiting if run.waits_for == Some(WaitsFor::Quota) => super::runs::summary(run),
                RunState::Queued if run.waits_for == Some(WaitsFor::PullRequests) => super::runs::summary(run),
                RunState::Waiting => format!("{}\n`loopctl resume {name}` tries now", super::runs::summary(run)),
                _ => format!("started run {} of {name}; `loopctl logs -f {}` follows it", run.id, run.id),
            });
            return Ok(ExitCode::SUCCESS);
        }
        let told = std::cell::Cell::new(None);
        let has_ended = |run: &Run| {
            let waits_for = run.reason.clone().filter(|_| run.state == RunState::Waiting);
            waits_for.iter().filter(|why| told.take().as_ref() != Some(*why)).for_each(|why| style::warn(why));
            told.set(waits_for);
            run.state == RunState::Ended
        };
        let run = self.wait_for(id, has_ended).await?;
        self.print(&run, |run| {
            run.reply.iter().map(plain).chain([super::runs::summary(run)]).collect::<Vec<_>>().join("\n")
        });
        Ok(if run.went_well() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    pub(super) async fn restart(&self, name: &RoutineName) -> Result<()> {
        self.print(&self.order(&format!("routines/{name}/restart")).await?, |receipt| {
            let line = |id| format!("run {id} of {name} has a fresh context; `loopctl logs -f {id}` follows it");
            receipt.runs.iter().map(line).collect::<Vec<_>>().join("\n")
        });
        Ok(())
    }

    pub(super) async fn wait_for(&self, id: RunId, is_done: impl Fn(&Run) -> bool) -> Result<Run> {
        let mut pause = Duration::from_millis(10);
        loop {
            match self.client.bare_run(id).await? {
                run if is_done(&run) => return Ok(run),
                // With no daemon, a running run is about to be interrupted, and any other goes nowhere.
                run if self.client.was_down() && run.state != RunState::Running && run.trigger != Cause::Foreground => {
                    return Err(self.client.down());
                }
                _ => tokio::time::sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    pub(super) async fn stop(&self, target: Option<Target>) -> Result<()> {
        let path = match target {
            Some(Target::Routine(name)) => format!("routines/{name}/stop"),
            Some(Target::Run(id)) => format!("runs/{id}/stop"),
            None => "stop".to_owned(),
        };
        self.tell(&self.order(&path).await?, "there was no run to stop").await
    }

    /// `verb` is "pause" or "resume".
    pub(super) async fn switch(&self, verb: &str, name: Option<RoutineName>, for_all: Command) -> Result<()> {
        let (receipt, if_empty) = match (name, &for_all) {
            (Some(name), _) => (self.order(&format!("routines/{name}/{verb}")).await?, ""),
            (None, Command::Brake) => {
                (self.command_anyhow(verb, &(), for_all).await?, "the brake is on; there was nothing to pause")
            }
            (None, _) => {
                (self.command_anyhow(verb, &(), for_all).await?, "the brake is off, and no routine was paused")
            }
        };
        self.tell(&receipt, if_empty).await
    }

    pub(super) async fn remove(&self, name: &RoutineName) -> Result<()> {
        self.tell(&self.client.change(Method::DELETE, &format!("routines/{name}"), &()).await?, "").await
    }

    pub(super) async fn reload(&self) -> Result<ExitCode> {
        let mut receipt = self.order("reload").await?;
        receipt.routines.retain(|changed| changed.change != Change::Unchanged);
        receipt.problems.iter().for_each(complain);
        self.tell(&receipt, "reloaded; no routine changed").await?;
        Ok(receipt.problems.iter().map(Fault::exit_code).max().unwrap_or(0).into())
    }

    /// Reports a receipt once the runs that it stops are off work.
    async fn tell(&self, receipt: &Receipt, if_empty: &str) -> Result<()> {
        let now = clock::now();
        let next = |changed: &Changed| {
            changed.next_at.map(|at| format!("; next run {}", style::relative(at, now))).unwrap_or_default()
        };
        let mut lines: Vec<_> = receipt.routines.iter().map(|changed| headline(changed) + &next(changed)).collect();
        let is_off_work = |run: &Run| match run.trigger {
            Cause::Foreground => run.state == RunState::Ended,
            _ => run.state != RunState::Running,
        };
        let limit = Instant::now() + STOP_LIMIT;
        for id in &receipt.runs {
            let waited = tokio::time::timeout_at(limit, self.wait_for(*id, is_off_work)).await;
            let run = waited.map_err(|_| Fault::failed(format!("run {id} was told to stop, and has not yet")))??;
            lines.push(super::runs::summary(&run));
        }
        self.print(receipt, |_| if lines.is_empty() { if_empty.to_owned() } else { lines.join("\n") });
        Ok(())
    }
}

pub fn headline(changed: &Changed) -> String {
    let Changed { name, change, revision, state, reason, .. } = changed;
    let head = format!("{}: {change}", paint(BOLD, name));
    let reason = reason.as_deref().unwrap_or_default();
    let head = if *change == Change::Updated { format!("{head} to revision {revision}") } else { head };
    match (change, state) {
        (Change::Removed, _) => format!("{head}; its history stays"),
        (Change::Finished, _) => format!("{head}: {}", plain(reason)),
        (Change::Paused, _) | (_, RoutineState::Active) => head,
        (Change::Resumed, RoutineState::Finished) => format!("{head}, so its runs can go on; it starts no new one"),
        (_, RoutineState::Paused) => {
            head + &paint(WARY, format!("; it is paused ({reason}), and `loopctl resume {name}` goes on"))
        }
        (_, RoutineState::Finished) => {
            head + &paint(WARY, format!("; it is finished ({reason}), and `loopctl resume {name}` starts it over"))
        }
    }
}
