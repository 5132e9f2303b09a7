//! What a button has really done, in words, from the API's receipt and the runs as they are just after it.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};

use super::advice::without_commands;
use crate::daemon::command::{Change, Changed, Receipt};
use crate::daemon::report::{Reports, words};
use crate::daemon::service::Service;
use crate::model::fault::Result;
use crate::model::run::{Outcome, Run, RunState};
use crate::model::schedule_state::RoutineState;
use crate::model::text::{counted, one_line};

/// For a run to get past its gate and its budget, or not.
const MOMENT: Duration = Duration::from_millis(700);
const POLL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    /// Also a restart, a `continue`, and whatever else sets a run going.
    Start,
    Stop,
    /// To a routine.
    Change,
}

#[derive(Serialize)]
pub struct Told {
    text: String,
    /// It is not what was asked for.
    is_wary: bool,
}

pub async fn told(
    State(service): State<Service>,
    Path(deed): Path<Deed>,
    Json(receipt): Json<Receipt>,
) -> Result<Json<Told>> {
    let first = receipt.runs.first().copied();
    let (deadline, look) = (tokio::time::Instant::now() + MOMENT, move |reports: &Reports| {
        first.map(|id| reports.bare_run(id)).transpose()
    });
    let is_unsettled = |run: &Run| match deed {
        Deed::Start => run.state == RunState::Queued || (run.state == RunState::Running && run.passes == 0),
        Deed::Stop => run.state != RunState::Ended,
        Deed::Change => false,
    };
    let mut run = service.report(look).await?;
    while run.as_ref().is_some_and(is_unsettled) && tokio::time::Instant::now() < deadline {
        tokio::time::sleep(POLL).await;
        run = service.report(look).await?;
    }
    let (text, is_wary) = match (deed, run, &receipt.routines[..]) {
        (Deed::Change, _, [changed, ..]) => of_routine(changed, &receipt),
        (Deed::Start, Some(run), _) => of_start(&run),
        (Deed::Stop, Some(run), _) => of_stop(&run, receipt.runs.len() as u64),
        (Deed::Stop, None, _) => ("Nothing was at work, so nothing was stopped".to_owned(), true),
        (Deed::Start | Deed::Change, ..) => ("Nothing has changed".to_owned(), true),
    };
    Ok(Json(Told { text: one_line(&without_commands(&text), 400), is_wary }))
}

fn of_start(run: &Run) -> (String, bool) {
    let (id, why) = (run.id, run.reason.as_deref().map(|why| format!(": {why}")).unwrap_or_default());
    match (run.outcome, words::waiting(run)) {
        (Some(Outcome::Skipped), _) => (format!("Nothing ran: run {id} was {}{why}", run.label()), true),
        (Some(_), _) => (format!("Run {id} has ended {}{why}", run.label().replace('_', " ")), !run.went_well()),
        (None, Some(waiting)) => (format!("Run {id} is {waiting}{why}"), true),
        (None, None) if run.passes == 0 && run.items.is_none() => {
            (format!("Run {id} is being checked, and has made no pass yet"), false)
        }
        (None, None) => (format!("Run {id} of {} is at work", run.routine), false),
    }
}

fn of_stop(run: &Run, count: u64) -> (String, bool) {
    match run.outcome {
        _ if count > 1 => (format!("{} told to stop", counted(count, "run is", "runs are")), false),
        Some(Outcome::Cancelled) => (format!("Run {} is stopped", run.id), false),
        Some(_) => (format!("Run {} had ended {} already", run.id, run.label()), true),
        None => (format!("Run {} is told to stop", run.id), false),
    }
}

fn of_routine(Changed { name, change, state, reason, revision, .. }: &Changed, receipt: &Receipt) -> (String, bool) {
    let standing = format!("it is {state}{}", reason.as_deref().map(|why| format!(" ({why})")).unwrap_or_default());
    let behind: String =
        receipt.behind.iter().map(|run| format!("; run {run} keeps the old one, but for the limits")).collect();
    match (change, state) {
        (Change::Unchanged, _) => (format!("Nothing has changed for {name}: {standing}"), true),
        (Change::Paused, _) => (format!("{name} is paused, and starts no new run"), false),
        (Change::Removed, _) => (format!("{name} is removed; its history stays"), false),
        (Change::Updated, RoutineState::Active) => (format!("{name} is now at revision {revision}{behind}"), false),
        (_, RoutineState::Active) => (format!("{name} is {change}"), false),
        _ => (format!("{name} is {change}, and {standing}{behind}"), false),
    }
}
