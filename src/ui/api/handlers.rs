//! Each route's handler hands its request to `report` or to the engine, and decides nothing.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{AddReply, AddRequest, Api, LineRequest, ReadRequest, TestRequest};
use crate::daemon::channels::{self, Trial};
use crate::daemon::engine::command::{Command, Offer, Receipt, Retry, Runs};
use crate::daemon::report::{self, Explanation, Piece, RunDetail, Setup, Status, explain};
use crate::daemon::run::branch::{self, Diff, Merge};
use crate::daemon::validate::{Source, validate};
use crate::model::event::{Event, EventId};
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::notice::Item;
use crate::model::period::Instant;
use crate::model::routine::Snapshot;
use crate::model::run::Run;
use crate::rules::routine::{self, line::Line};
use crate::system::os::clock;
use crate::system::os::places::Places;
use crate::system::store::{Grouping, UsageRow};

pub type Reply<T> = Result<Json<T>>;

impl Api {
    pub(super) async fn command(&self, command: Command) -> Reply<Receipt> {
        self.engine.command(command).await.map(Json)
    }
}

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
    /// From this day on, such as 2027-01-04.
    #[schemars(with = "Option<String>")]
    since: Option<jiff::civil::Date>,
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
    api.command(Command::Continue(api.run_id(&id).await?, body(&request)?)).await
}

pub async fn inbox(State(api): State<Api>, params: Params) -> Reply<Vec<Item>> {
    let Filter { all, n, .. } = filter(params)?;
    api.report(move |reports| reports.inbox(all.unwrap_or(false), n.unwrap_or(100))).await.map(Json)
}

pub async fn mark_read(State(api): State<Api>, request: Bytes) -> Reply<Receipt> {
    api.command(Command::MarkRead(body::<ReadRequest>(&request)?.ids)).await
}

pub async fn test_channels(State(api): State<Api>, request: Bytes) -> Reply<Vec<Trial>> {
    let config = Arc::clone(&api.engine.health.borrow().config);
    channels::test(body::<TestRequest>(&request)?.channels, &config, &api.places).await.map(Json)
}

pub async fn start(State(api): State<Api>, Path(name): Path<String>, params: Params) -> Reply<Receipt> {
    api.command(Command::Start { name: name.parse()?, all_tasks: filter(params)?.all_tasks.unwrap_or(false) }).await
}

pub async fn status(State(api): State<Api>, params: Params) -> Reply<Status> {
    api.report(|reports| reports.status(filter(params)?.routine.as_ref())).await.map(Json)
}

pub async fn setup(State(api): State<Api>) -> Reply<Setup> {
    api.report(|reports| Ok(reports.setup())).await.map(Json)
}

pub async fn usage(State(api): State<Api>, params: Params) -> Reply<Vec<UsageRow>> {
    let Filter { by, routine, since, .. } = filter(params)?;
    api.report(move |reports| reports.usage(by.unwrap_or_default(), routine.as_ref(), since)).await.map(Json)
}

pub async fn runs(State(api): State<Api>, params: Params) -> Reply<Vec<Run>> {
    let Filter { routine, n, .. } = filter(params)?;
    api.report(move |reports| reports.runs(routine.as_ref(), n.unwrap_or(20))).await.map(Json)
}

pub async fn events(State(api): State<Api>, params: Params) -> Reply<Vec<Event>> {
    let Filter { routine, n, .. } = filter(params)?;
    api.report(move |reports| reports.events(routine.as_ref(), n.unwrap_or(20))).await.map(Json)
}

pub async fn retry(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    let id =
        id.parse().map_err(|_| Fault::bad_input("that is not an event's id").fix("take one from `loopctl events`"))?;
    api.command(Command::Retry(Retry::One(EventId(id)))).await
}

pub async fn run(State(api): State<Api>, Path(id): Path<String>) -> Reply<RunDetail> {
    api.report(move |reports| reports.run(reports.run_id(id.parse()?)?)).await.map(Json)
}

pub async fn transcript(State(api): State<Api>, Path(id): Path<String>, params: Params) -> Reply<Piece> {
    let id = api.run_id(&id).await?;
    api.report(move |reports| reports.transcript(id, filter(params)?.offset.unwrap_or(0))).await.map(Json)
}

pub async fn diff(State(api): State<Api>, Path(id): Path<String>) -> Reply<Diff> {
    branch::diff(&api.places, api.run_id(&id).await?, &[]).await.map(|(tree, bytes)| Json(Diff::new(tree, &bytes)))
}

pub async fn merge(State(api): State<Api>, Path(id): Path<String>) -> Reply<Merge> {
    let id = api.run_id(&id).await?;
    // In a task of its own, so that a client which leaves does not cut it off halfway.
    let merging = tokio::spawn(async move { branch::merge(&api.store, &api.places, id, None).await });
    merging.await.map_err(|error| Fault::failed(format!("the merge was cut off: {error}")))?.map(Json)
}

pub async fn latest(State(api): State<Api>, Path(name): Path<String>) -> Reply<Option<RunDetail>> {
    api.report(move |reports| reports.latest(&name.parse()?)).await.map(Json)
}

pub async fn next(State(api): State<Api>, Path(name): Path<String>, params: Params) -> Reply<Vec<Timestamp>> {
    let Filter { from, n, .. } = filter(params)?;
    api.report(move |reports| reports.next(&name.parse()?, from, n.unwrap_or(5) as usize)).await.map(Json)
}

pub async fn stop_run(State(api): State<Api>, Path(id): Path<String>) -> Reply<Receipt> {
    api.command(Command::Stop(Runs::One(api.run_id(&id).await?))).await
}

pub async fn remove(State(api): State<Api>, Path(name): Path<String>) -> Reply<Receipt> {
    api.command(Command::Remove(name.parse()?)).await
}

pub async fn add(State(api): State<Api>, request: Bytes) -> Reply<AddReply> {
    accept(&api, body(&request)?).await
}

impl LineRequest {
    /// The daemon's own folder means nothing to its caller, so the line's has to be named.
    pub fn read(&self, places: &Places) -> Result<(Line, Snapshot)> {
        let line = routine::line::parse(std::slice::from_ref(&self.line))?;
        let dir = line.flags.get("--dir").or(self.dir.as_deref()).unwrap_or_default().trim();
        if !dir.starts_with(['/', '~']) {
            return Err(
                Fault::bad_input("the line has no folder to work in").fix("name one from / or ~, such as ~/code/app")
            );
        }
        report::line::snapshot(&line, dir, places).map(|snapshot| (line, snapshot))
    }
}

pub async fn preview_line(State(api): State<Api>, request: Bytes) -> Reply<Explanation> {
    let preview = api.report(move |reports| {
        let (_, snapshot) = body::<LineRequest>(&request)?.read(&reports.places)?;
        report::line::preview(&snapshot, &reports.config, &reports.places)
    });
    preview.await.map(Json)
}

pub async fn add_line(State(api): State<Api>, request: Bytes) -> Reply<AddReply> {
    let (line, snapshot) = api.report(move |reports| body::<LineRequest>(&request)?.read(&reports.places)).await?;
    if let Some(flag) = ["--dry-run", "--toml", "--help", "--home"].into_iter().find(|flag| line.flags.has(flag)) {
        return Err(
            Fault::bad_input(format!("{flag} is only for `loopctl loop`, so nothing was added")).fix("remove it")
        );
    }
    accept(&api, AddRequest { routines: vec![snapshot], replace: line.flags.has("--replace") }).await
}

/// The routines are tested here, against the daemon's own config and its own view of the disk.
async fn accept(api: &Api, AddRequest { routines, replace }: AddRequest) -> Reply<AddReply> {
    let vetted = api.report(|reports| {
        let (config, now) = (&reports.config, clock::now());
        let vet = |snapshot| {
            let parsed = validate(&snapshot, Source::Hand, config, now)?;
            Ok((explain(&parsed, config, &reports.places, now), Offer { snapshot, routine: parsed.routine }))
        };
        routines.into_iter().map(vet).collect::<Result<(Vec<_>, Vec<_>)>>()
    });
    let (mut understood, offers) = vetted.await?;
    let routines: Vec<_> = offers.iter().map(|offer| offer.routine.clone()).collect();
    let receipt = api.engine.command(Command::Add { offers, replace }).await?;
    // Afterwards, as one of them may be the routine that another follows.
    let obstacles = api.report(move |reports| {
        Ok(routines.iter().map(|it| reports.obstacles(it).unwrap_or_default()).collect::<Vec<_>>())
    });
    understood.iter_mut().zip(obstacles.await?).for_each(|(understood, more)| understood.warnings.extend(more));
    Ok(Json(AddReply { receipt, understood }))
}
