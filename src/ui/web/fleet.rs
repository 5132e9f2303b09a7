//! The fleet's page with its box for a `/loop` line, and a routine's page.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::{html, page};
use super::views::{self, Viewer, with};
use crate::daemon::report::{Explanation, Grouping, Reports, RoutineStatus, words};
use crate::daemon::service::{LineRequest, Service};
use crate::model::limit::Window;
use crate::model::routine::Snapshot;
use crate::model::run::RunState;
use crate::model::schedule_state::RoutineState;
use crate::model::tokens::Spend;

const MAX_ROWS: usize = 300;
const MAX_RUNS: u32 = 50;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

pub async fn fleet(State(service): State<Service>, Query(Search { q }): Query<Search>) -> Response {
    let context = move |reports: &Reports| {
        let (viewer, mut status) = (Viewer::new(reports), reports.status(None)?);
        let mut routines = std::mem::take(&mut status.routines);
        let count = |is: fn(&RoutineStatus) -> bool| routines.iter().filter(|it| is(it)).count();
        let today = reports.usage(Grouping::Day, None, Some(viewer.zone.to_datetime(viewer.now).date()))?;
        let today = today.iter().fold(Spend::default(), |sum, row| sum + row.spend);
        let tiles = json!({
            "total": routines.len(),
            "running": count(|it| it.open_run.as_ref().is_some_and(|run| run.state == RunState::Running)),
            "waiting": reports.requests()?.len(),
            "failing": count(|it| it.open_run.is_none() && it.last_run.as_ref().and_then(|run| run.outcome).map(views::tone) == Some(views::Tone::Bad)),
            "tokens": words::tokens(&today),
            "usd": words::dollars(&today),
        });
        let wanted = q.trim().to_lowercase();
        let matches = |text: &str| text.to_lowercase().contains(&wanted);
        routines.retain(|it| matches(it.name.as_str()) || it.description.as_deref().is_some_and(matches));
        // No finer order, or a row would move from under the pointer whenever a run began.
        routines.sort_by_key(|it| it.state == RoutineState::Finished);
        let rows = viewer.routines(reports, &routines[..routines.len().min(MAX_ROWS)])?;
        let shared: Vec<_> =
            status.budget.iter().filter(|it| it.limit.window != Window::Run).map(views::gauge).collect();
        let left_out = routines.len() - rows.len();
        Ok(
            json!({ "status": status, "tiles": tiles, "routines": rows, "left_out": left_out, "shared": shared, "q": q }),
        )
    };
    page(&service, "fleet.html", context).await
}

pub async fn routine(State(service): State<Service>, Path(name): Path<String>) -> Response {
    let context = move |reports: &Reports| {
        let (viewer, name) = (Viewer::new(reports), name.parse()?);
        let runs: Vec<_> = reports.runs(Some(&name), MAX_RUNS)?.iter().map(|run| viewer.run(run)).collect();
        // One that was removed, or only ever ran in the foreground, still has its runs.
        let Some(it) = reports.status(Some(&name)).ok().and_then(|mut status| status.routines.pop()) else {
            return Ok(json!({ "name": name, "runs": runs }));
        };
        let tasks = it.tasks.iter().map(|task| with(task, json!({ "next": task.next_at.map(|at| viewer.moment(at)) })));
        let events = reports.events(Some(&name), 10)?;
        Ok(json!({
            "name": name,
            "routine": viewer.routines(reports, std::slice::from_ref(&it))?.pop(),
            "runs": runs,
            "gauges": it.budget.iter().map(views::gauge).collect::<Vec<_>>(),
            "tasks": tasks.collect::<Vec<_>>(),
            "events": events.iter().map(|event| with(event, json!({ "when": viewer.moment(event.at) }))).collect::<Vec<_>>(),
        }))
    };
    page(&service, "routine.html", context).await
}

pub async fn preview(State(service): State<Service>, Json(request): Json<LineRequest>) -> impl IntoResponse {
    let context = async {
        let (it, snapshot) = service.preview_line(request).await?;
        service.report(move |reports| Ok(understood(&Viewer::new(reports), &it, &snapshot))).await
    };
    html("preview.html", &context.await.unwrap_or_else(|fault| json!({ "fault": super::reworded(&fault) })))
}

fn understood(viewer: &Viewer, it: &Explanation, snapshot: &Snapshot) -> Value {
    let more = json!({
        "goal": it.until.as_ref().map(ToString::to_string),
        "limits": it.budget.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "first": it.next.first().map(|at| viewer.moment(*at)),
        "toml": snapshot.text,
    "warnings": it.warnings.iter().map(|it| without_commands(it)).collect::<Vec<_>>(),
    });
    json!({ "it": with(it, more) })
}
