//! A routine's page and its editor, and what a text or a `/loop` line would come to.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::{error, html, page};
use super::views::{self, Viewer, with};
use crate::daemon::report::{Explanation, Reports, RunDetail, words};
use crate::daemon::service::{LineRequest, Service};
use crate::model::agent::Payment;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::schedule_state::RoutineState;

const RUNS: u32 = 50;
const MOST_RUNS: u32 = 1000;

#[derive(Deserialize)]
pub struct Choice {
    have: Option<String>,
    runs: Option<u32>,
}

#[derive(Deserialize)]
pub struct Draft {
    #[serde(default)]
    text: String,
}

pub async fn routine(
    State(service): State<Service>,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Response {
    let context = move |reports: &Reports| {
        let (viewer, name, most) =
            (Viewer::new(reports), name.parse()?, choice.runs.unwrap_or(RUNS).clamp(1, MOST_RUNS));
        let runs: Vec<_> = reports.runs(Some(&name), most)?.iter().map(|run| viewer.run(run)).collect();
        let more_runs = (runs.len() == most as usize && most < MOST_RUNS).then_some(most * 4);
        // One that was removed, or only ever ran in the foreground, still has its runs.
        let Some(it) = reports.status(Some(&name)).ok().and_then(|mut status| status.routines.pop()) else {
            return Ok(json!({ "name": name, "runs": runs, "more_runs": more_runs }));
        };
        let tasks = it.tasks.iter().map(|task| with(task, json!({ "next": task.next_at.map(|at| viewer.moment(at)) })));
        let events = reports.events(Some(&name), 10)?;
        // It reads files and looks up a price, so once a minute will do.
        let version = format!("facts-{}-{}", it.revision, viewer.now.as_second() / 60);
        let is_held = views::has(choice.have.as_deref(), &version);
        let facts = (!is_held).then(|| reports.explanation(&name).ok()).flatten();
        Ok(json!({
            "name": name,
            "routine": viewer.routines(reports, std::slice::from_ref(&it))?.pop(),
            "version": version,
            "is_held": is_held,
            "it": facts.map(|it| understood(&viewer, &it)),
            "runs": runs,
            "more_runs": more_runs,
            "gauges": it.budget.iter().map(views::gauge).collect::<Vec<_>>(),
            "tasks": tasks.collect::<Vec<_>>(),
            "events": events.iter().map(|event| with(event, json!({ "when": viewer.moment(event.at) }))).collect::<Vec<_>>(),
        }))
    };
    page(&service, "routine.html", context).await
}

pub async fn edit(State(service): State<Service>, Path(name): Path<String>) -> Response {
    let opened = async {
        let name: RoutineName = name.parse()?;
        service.routine_text(&name).await.map(|text| (name, text))
    };
    let (name, source) = match opened.await {
        Ok(opened) => opened,
        Err(fault) => return error(&service, &fault).await,
    };
    let context = move |reports: &Reports| {
        let is_steerable =
            |it: &RunDetail| it.run.outcome.is_none() && reports.offers(it).is_ok_and(|offers| offers.tell);
        let open = reports.latest(&name)?.filter(is_steerable).map(|it| it.run.id);
        let is_finished = reports.status(Some(&name))?.routines.iter().any(|it| it.state == RoutineState::Finished);
        Ok(json!({ "name": name, "source": source, "open_run": open, "is_finished": is_finished }))
    };
    page(&service, "edit.html", context).await
}

pub async fn check(
    State(service): State<Service>,
    Path(name): Path<String>,
    Json(draft): Json<Draft>,
) -> impl IntoResponse {
    let checked = async { service.check_edit(&name.parse()?, &draft.text).await };
    explained(&service, checked.await.map(|it| (it, None))).await
}

pub async fn preview(State(service): State<Service>, Json(request): Json<LineRequest>) -> impl IntoResponse {
    explained(&service, service.preview_line(request).await.map(|(it, snapshot)| (it, Some(snapshot.text)))).await
}

/// With the file that a line makes.
async fn explained(service: &Service, read: Result<(Explanation, Option<String>)>) -> impl IntoResponse + use<> {
    let context = service
        .report(|reports| read.map(|(it, toml)| json!({ "it": understood(&Viewer::new(reports), &it), "toml": toml })));
    // Only the quoted lines: its first repeats the cause, and its last may advise a command.
    let place = |fault: &Fault| {
        let lines = fault.excerpt.iter().flat_map(|it| it.lines());
        lines
            .filter(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with("| "))
            .collect::<Vec<_>>()
            .join("\n")
    };
    html(
        "preview.html",
        &context.await.unwrap_or_else(|it| json!({ "fault": super::reworded(&it), "place": place(&it) })),
    )
}

fn understood(viewer: &Viewer, it: &Explanation) -> Value {
    let worst = it.worst_day.as_ref().map(|worst| {
        let most = [worst.tokens.map(|tokens| format!("{tokens} tokens")), worst.usd.map(|usd| usd.to_string())];
        format!(
            "{} a day at most; {} binds first",
            most.into_iter().flatten().collect::<Vec<_>>().join(", "),
            worst.bound_by
        )
    });
    let more = json!({
        "schedule": without_commands(&it.schedule),
        "goal": it.until.as_ref().map(ToString::to_string),
        "gate": it.when.as_ref().map(ToString::to_string),
        "limits": it.budget.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "worst": worst,
        "covered": it.agent.as_ref().is_some_and(|agent| agent.pays == Some(Payment::Subscription)).then_some(words::NOT_CHARGED),
        "first": it.next.first().map(|at| viewer.moment(*at)),
        "warnings": it.warnings.iter().map(|it| without_commands(it)).filter(|it| !it.is_empty()).collect::<Vec<_>>(),
    });
    with(it, more)
}
