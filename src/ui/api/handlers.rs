//! Each route's handler hands its request to the service, and decides nothing.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bodies::{ContinueRequest, MergeRequest};
use super::lists::{self, is_brief};
use super::{Api, ReadRequest, TellRequest, TestRequest, UndoRequest};
use crate::daemon::channels::Trial;
use crate::daemon::command::{Command, Receipt, Retry, Runs};
use crate::daemon::report::{Digest, Explanation, Grouping, Piece, Prompt, QuotaStatus, RunQuery, Setup, UsageRow};
use crate::daemon::service::branches::{self, Diff, Merge};
use crate::daemon::service::{AddReply, Attachment, RoutineText, Undone};
use crate::model::event::{Event, EventId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::notice::Item;
use crate::model::period::Instant;
use crate::model::proposal::Published;
use crate::model::remedy::Remedy;
use crate::model::run::Outcome;
use crate::model::steering::Steer;

pub type Reply<T> = Result<Json<T>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only this routine's.
    routine: Option<RoutineName>,
    /// How many at most.
    n: Option<u32>,
    /// Strictly after this; by default, now.
    #[schemars(with = "Option<Instant>")]
    from: Option<Timestamp>,
    /// What to sum by; by default, the routine.
    by: Option<Grouping>,
    /// From this day on, such as 2027-01-04. For runs and the digest, also one such as 8h, 22:00 or an instant.
    since: Option<String>,
    /// Only runs that ended so.
    outcome: Option<Outcome>,
    /// Only runs with this text in a reply or a reason.
    grep: Option<String>,
    /// Only this pass. For a prompt, by default the last.
    pass: Option<u32>,
    /// Those that are read too.
    all: Option<bool>,
    /// Every task of a checklist, due or not.
    all_tasks: Option<bool>,
    /// The `next` of the piece before; by default, the start.
    offset: Option<u64>,
}

type Params = Result<Query<Filter>, QueryRejection>;

fn filter(params: Params) -> Result<Filter> {
    params.map(|Query(filter)| filter).map_err(|rejection| Fault::bad_input(rejection.body_text()))
}

/// JSON, whatever its `Content-Type` says. No body is `{}`.
pub fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes }).map_err(|error| {
        Fault::bad_input(format!("the request's body is not understood: {error}")).fix("/v1/openapi.json has its shape")
    })
}

pub async fn reopen(State(api): State<Api>, Path(id): Path<String>, request: Bytes) -> Reply<Receipt> {
    api.command(Command::Continue(api.run_id(&id).await?, body::<ContinueRequest>(&request)?.extension()?))
        .await
        .map(Json)
}

pub async fn inbox(State(api): State<Api>, params: Params) -> Reply<Vec<Item>> {
    let Filter { all, n, .. } = filter(params)?;
    api.report(move |reports| reports.inbox(all.unwrap_or(false), n.unwrap_or(100))).await.map(Json)
}

pub async fn mark_read(State(api): State<Api>, request: Bytes) -> Reply<Receipt> {
    match body(&request)? {
        ReadRequest { ids: None, until: Some(moment) } => api.mark_read_until(moment).await.map(Json),
        ReadRequest { ids, .. } => api.command(Command::MarkRead(ids)).await.map(Json),
    }
}

pub async fn test_channels(State(api): State<Api>, request: Bytes) -> Reply<Vec<Trial>> {
    api.test_channels(body::<TestRequest>(&request)?.channels).await.map(Json)
}

pub async fn start(State(api): State<Api>, Path(name): Path<String>, params: Params) -> Reply<Receipt> {
    api.command(Command::Start { name: name.parse()?, all_tasks: filter(params)?.all_tasks.unwrap_or(false) })
        .await
        .map(Json)
}

pub async fn status(State(api): State<Api>, params: Params, headers: HeaderMap) -> Result<Response> {
    let mut status = api.report(|reports| reports.status(filter(params)?.routine.as_ref())).await?;
    let routines = std::mem::take(&mut status.routines);
    lists::send(&api, &status, routines, |it| it, is_brief(&headers))
}

pub async fn setup(State(api): State<Api>) -> Reply<Setup> {
    api.report(|reports| Ok(reports.setup())).await.map(Json)
}

pub async fn usage(State(api): State<Api>, params: Params) -> Reply<Vec<UsageRow>> {
    let Filter { by, routine, since, .. } = filter(params)?;
    let day = |text: String| text.parse().map_err(|error| Fault::bad_input(format!("`since` is not a day: {error}")));
    let since = since.map(day).transpose()?;
    api.report(move |reports| reports.usage(by.unwrap_or_default(), routine.as_ref(), since)).await.map(Json)
}

pub async fn quota(State(api): State<Api>, params: Params) -> Reply<Vec<QuotaStatus>> {
    let Filter { routine, .. } = filter(params)?;
    api.report(move |reports| reports.quota(routine.as_ref())).await.map(Json)
}

pub async fn runs(State(api): State<Api>, params: Params, headers: HeaderMap) -> Result<Response> {
    let Filter { routine, n, since, outcome, grep, .. } = filter(params)?;
    let query = RunQuery { routine, since: since.as_deref().map(str::parse).transpose()?, outcome, grep };
    let runs = api.report(move |reports| reports.find_runs(&query, n.unwrap_or(20))).await?;
    lists::send(&api, &[(); 0], runs, |it| it, is_brief(&headers))
}

pub async fn events(State(api): State<Api>, params: Params) -> Reply<Vec<Event>> {
    let Filter { routine, n, .. } = filter(params)?;
    api.report(move |reports| reports.events(routine.as_ref(), n.unwrap_or(20))).await.map(Json)
}

pub async fn retry(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    let id = id.parse().map_err(|_| Fault::bad_input("that is not an event's id").remedy(Remedy::SeeEvents))?;
    api.command(Command::Retry(Retry::One(EventId(id)))).await.map(Json)
}

pub async fn run(State(api): State<Api>, Path(id): Path<String>, headers: HeaderMap) -> Result<Response> {
    let detail = api.report(move |reports| reports.run(reports.run_id(id.parse()?)?)).await?;
    lists::send_run(&api, detail, is_brief(&headers))
}

pub async fn transcript(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Reply<Piece> {
    let id = api.run_id(&id).await?;
    api.report(move |reports| reports.transcript(id, filter(params)?.offset.unwrap_or(0))).await.map(Json)
}

pub async fn diff(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Reply<Diff> {
    Diff::of(&api.places, api.run_id(&id).await?, filter(params)?.pass, &[]).await.map(|(diff, _)| Json(diff))
}

pub async fn prompt(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Reply<Prompt> {
    let id = api.run_id(&id).await?;
    api.report(move |reports| reports.prompt(id, filter(params)?.pass)).await.map(Json)
}

pub async fn digest(State(api): State<Api>, params: Params) -> Reply<Digest> {
    let since = filter(params)?.since.as_deref().map(str::parse).transpose()?;
    api.look_at_branches().await?;
    api.report(move |reports| reports.digest(since)).await.map(Json)
}

pub async fn tell(State(api): State<Api>, Path(id): Path<String>, request: Bytes) -> Reply<Receipt> {
    let TellRequest { text, now } = body(&request)?;
    api.command(Command::Steer(api.run_id(&id).await?, Steer::Tell { text, now })).await.map(Json)
}

pub async fn pause_run(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    api.command(Command::Steer(api.run_id(&id).await?, Steer::Pause)).await.map(Json)
}

pub async fn resume_run(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    to_its_end(async move { api.let_go(api.run_id(&id).await?).await }).await
}

pub async fn undo(State(api): State<Api>, Path(id): Path<String>, request: Bytes) -> Reply<Undone> {
    let UndoRequest { to } = body(&request)?;
    to_its_end(async move { api.undo(api.run_id(&id).await?, to).await }).await
}

pub async fn attach(State(api): State<Api>, Path(id): Path<String>) -> Reply<Attachment> {
    to_its_end(async move { api.attach(api.run_id(&id).await?).await }).await
}

/// In a task of its own, so that a client which leaves does not cut it off halfway.
async fn to_its_end<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Reply<T> {
    tokio::spawn(work).await.map_err(|error| Fault::failed(format!("it was cut off: {error}")))?.map(Json)
}

pub async fn merge(State(api): State<Api>, Path(id): Path<String>, request: Bytes) -> Reply<Merge> {
    let id = api.run_id(&id).await?;
    // Callers have always been free to send any body.
    if let Ok(MergeRequest { into: Some(shown) }) = body(&request) {
        api.refuse_other_target(id, &shown).await?;
    }
    to_its_end(async move { branches::merge(&api, id, None).await }).await
}

pub async fn dismiss(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    let id = api.run_id(&id).await?;
    api.dismiss(id).await.map(|()| Json(Receipt { runs: vec![id], ..Receipt::default() }))
}

pub async fn routine_text(State(api): State<Api>, Path(name): Path<String>) -> Reply<RoutineText> {
    api.routine_text(&name.parse()?).await.map(Json)
}

pub async fn save_edit(State(api): State<Api>, Path(name): Path<String>, request: Bytes) -> Reply<AddReply> {
    to_its_end(async move { api.save_edit(&name.parse()?, body(&request)?).await }).await
}

pub async fn propose(State(api): State<Api>, Path(id): Path<String>) -> Reply<Published> {
    to_its_end(async move { api.propose(api.run_id(&id).await?).await }).await
}

pub async fn latest(State(api): State<Api>, Path(name): Path<String>, headers: HeaderMap) -> Result<Response> {
    let latest = api.report(move |reports| reports.latest(&name.parse()?)).await?;
    latest.map_or(Ok(Json(()).into_response()), |detail| lists::send_run(&api, detail, is_brief(&headers)))
}

pub async fn next(State(api): State<Api>, Path(name): Path<String>, params: Params) -> Reply<Vec<Timestamp>> {
    let Filter { from, n, .. } = filter(params)?;
    api.report(move |reports| reports.next(&name.parse()?, from, n.unwrap_or(5) as usize)).await.map(Json)
}

pub async fn stop_run(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    api.command(Command::Stop(Runs::One(api.run_id(&id).await?))).await.map(Json)
}

pub async fn remove(State(api): State<Api>, Path(name): Path<String>) -> Reply<Receipt> {
    api.command(Command::Remove(name.parse()?)).await.map(Json)
}

pub async fn add(State(api): State<Api>, request: Bytes) -> Reply<AddReply> {
    api.add(body(&request)?).await.map(Json)
}

pub async fn preview_line(State(api): State<Api>, request: Bytes) -> Reply<Explanation> {
    api.preview_line(body(&request)?).await.map(|(explanation, _)| Json(explanation))
}

pub async fn add_line(State(api): State<Api>, request: Bytes) -> Reply<AddReply> {
    api.add_line(body(&request)?).await.map(Json)
}
