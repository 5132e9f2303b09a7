//! The table of routes. The router and the OpenAPI file are both made from it.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::routing::{self, MethodRouter};
use axum::{Json, Router};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::bodies::{ContinueRequest, MergeRequest};
use super::handlers::{self as does, body};
use super::hooks::Refusal;
use super::{
    Api, Links, NewToken, ReadRequest, Revoked, TellRequest, TestRequest, TextRequest, UndoRequest, gate, metrics,
    openapi, stream,
};
use crate::daemon::channels::Trial;
use crate::daemon::command::{Command, Receipt, Retry, Runs};
use crate::daemon::report::{
    Change, Digest, Explanation, Piece, Prompt, QuotaStatus, RunDetail, Setup, Status, UsageRow,
};
use crate::daemon::service::branches::{Diff, Merge};
use crate::daemon::service::{AddReply, AddRequest, Attachment, EditRequest, LineRequest, RoutineText, Undone};
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::id::RoutineName;
use crate::model::notice::Item;
use crate::model::period::Instant;
use crate::model::proposal::Published;
use crate::model::run::Run;
use crate::model::story::Word;

type Shape = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub summary: &'static str,
    /// The fields of [`does::Filter`] that it reads.
    pub query: &'static [&'static str],
    pub body: Option<Shape>,
    pub reply: Shape,
    pub media_type: &'static str,
    handler: MethodRouter<Api>,
}

impl Route {
    fn new(method: &'static str, path: &'static str, summary: &'static str, handler: MethodRouter<Api>) -> Self {
        let (reply, media_type) = (SchemaGenerator::subschema_for::<Receipt>, "application/json");
        Self { method, path, summary, query: &[], body: None, reply, media_type, handler }
    }

    fn query(self, query: &'static [&'static str]) -> Self {
        Self { query, ..self }
    }

    fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    /// In place of a [`Receipt`].
    fn gives<T: JsonSchema>(self) -> Self {
        Self { reply: SchemaGenerator::subschema_for::<T>, ..self }
    }

    fn sent_as(self, media_type: &'static str) -> Self {
        Self { media_type, ..self }
    }
}

fn get<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Api>) -> Route {
    Route::new("get", path, summary, routing::get(handler))
}

fn post<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Api>) -> Route {
    Route::new("post", path, summary, routing::post(handler))
}

fn delete<T: 'static>(path: &'static str, summary: &'static str, handler: impl Handler<T, Api>) -> Route {
    Route::new("delete", path, summary, routing::delete(handler))
}

fn plain(path: &'static str, summary: &'static str, command: Command) -> Route {
    post(path, summary, async move |State(api): State<Api>| api.command(command).await.map(Json))
}

fn named(path: &'static str, summary: &'static str, command: fn(RoutineName) -> Command) -> Route {
    post(path, summary, async move |State(api): State<Api>, Path(name): Path<String>| {
        api.command(command(name.parse()?)).await.map(Json)
    })
}

fn say(path: &'static str, summary: &'static str, word: fn(Option<String>) -> Word) -> Route {
    post(path, summary, async move |State(api): State<Api>, Path(id): Path<String>, request: Bytes| {
        let TextRequest { text, item } = body(&request)?;
        api.say(api.run_id(&id).await?, word(text), item).await.map(Json)
    })
    .takes::<TextRequest>()
}

/// On the socket and on the port.
#[rustfmt::skip]
pub fn shared() -> Vec<Route> {
    vec![
        get("/v1/status", "The daemon and every routine", does::status).query(&["routine"]).gives::<Status>(),
        get("/v1/stream", "Changes as they happen", stream::stream).gives::<Change>().sent_as("text/event-stream"),
        get("/v1/usage", "Sums of the ledger", does::usage)
            .query(&["by", "routine", "since"]).gives::<Vec<UsageRow>>(),
        get("/v1/quota", "How much of each subscription is used", does::quota).query(&["routine"]).gives::<Vec<QuotaStatus>>(),
        get("/v1/digest", "The night on one screen", does::digest).query(&["since"]).gives::<Digest>(),
        get("/v1/setup", "The agents' keys and meters, and the channels", does::setup).gives::<Setup>(),
        get("/v1/openapi.json", "This file", async || Json(openapi())).gives::<serde_json::Value>(),
        get("/metrics", "Metrics for Prometheus", metrics::metrics).gives::<String>().sent_as(metrics::MEDIA_TYPE),
        plain("/v1/stop", "Cancel every run", Command::Stop(Runs::All)),
        plain("/v1/pause", "Pull the brake", Command::Brake),
        plain("/v1/resume", "Release the brake, or with none on, resume every routine", Command::ResumeAll),
        plain("/v1/release", "Release the brake, and do nothing else", Command::Release),
        plain("/v1/reload", "Read the config and the routines folders again", Command::Reload),

        post("/v1/routines", "Add or update routines, all or none", does::add)
            .takes::<AddRequest>().gives::<AddReply>(),
        post("/v1/lines", "Add a routine from a /loop line", does::add_line).takes::<LineRequest>().gives::<AddReply>(),
        post("/v1/lines/preview", "Explain a /loop line, and add nothing", does::preview_line)
            .takes::<LineRequest>().gives::<Explanation>(),
        delete("/v1/routines/{name}", "Remove a routine, and keep its history", does::remove),
        get("/v1/routines/{name}/text", "Its text, to edit", does::routine_text).gives::<RoutineText>(),
        post("/v1/routines/{name}/text", "Write its text and add that, unless it has changed meanwhile", does::save_edit)
            .takes::<EditRequest>().gives::<AddReply>(),
        get("/v1/routines/{name}/next", "Its next starts", does::next).query(&["from", "n"]).gives::<Vec<Instant>>(),
        get("/v1/routines/{name}/latest", "Its open run, else its newest that was no skip", does::latest)
            .gives::<Option<RunDetail>>(),
        post("/v1/routines/{name}/start", "Queue a run now", does::start).query(&["all_tasks"]),
        named("/v1/routines/{name}/restart", "Go on with a fresh context", Command::Refresh),
        named("/v1/routines/{name}/stop", "Cancel its runs", |name| Command::Stop(Runs::Of(name))),
        named("/v1/routines/{name}/pause", "Start no more runs", Command::Pause),
        named("/v1/routines/{name}/resume", "Undo a pause, or start it over", Command::Resume),
        named("/v1/routines/{name}/retry", "Queue its failed events again", |name| Command::Retry(Retry::Of(name))),

        get("/v1/runs", "Runs, newest first", does::runs)
            .query(&["routine", "n", "since", "outcome", "grep"]).gives::<Vec<Run>>(),
        get("/v1/runs/{id}", "One run, with its passes", does::run).gives::<RunDetail>(),
        get("/v1/runs/{id}/transcript", "A piece of its transcript", does::transcript)
            .query(&["offset"]).gives::<Piece>(),
        get("/v1/runs/{id}/diff", "What it has changed in its worktree, or what one pass did", does::diff)
            .query(&["pass"]).gives::<Diff>(),
        get("/v1/runs/{id}/prompt", "What a pass was sent", does::prompt).query(&["pass"]).gives::<Prompt>(),
        post("/v1/runs/{id}/tell", "Give a loop its owner's word", does::tell).takes::<TellRequest>(),
        post("/v1/runs/{id}/pause", "Hold this one run", does::pause_run),
        post("/v1/runs/{id}/resume", "Let it go on, after a pause or a visit", does::resume_run),
        post("/v1/runs/{id}/undo", "Put its branch back to the end of a pass", does::undo)
            .takes::<UndoRequest>().gives::<Undone>(),
        post("/v1/runs/{id}/attach", "Hold it, and give the command that opens its conversation", does::attach)
            .gives::<Attachment>(),
        post("/v1/runs/{id}/merge", "Merge its branch into what is checked out", does::merge)
            .takes::<MergeRequest>().gives::<Merge>(),
        post("/v1/runs/{id}/dismiss", "Keep its branch, and no longer list it as waiting", does::dismiss),
        post("/v1/runs/{id}/pr", "Open a pull request for its branch, or update it", does::propose).gives::<Published>(),
        post("/v1/runs/{id}/stop", "Cancel it", does::stop_run),
        say("/v1/runs/{id}/reply", "Answer its question", |text| Word::Reply(text.unwrap_or_default())),
        say("/v1/runs/{id}/approve", "Accept its spec or its work", |_| Word::Approve),
        say("/v1/runs/{id}/reject", "Send it back with a text; with none, cancel it", Word::Reject),
        post("/v1/runs/{id}/continue", "Reopen a loop that was stopped", does::reopen).takes::<ContinueRequest>(),

        get("/v1/events", "Events, newest first", does::events).query(&["routine", "n"]).gives::<Vec<Event>>(),
        post("/v1/events/{id}/retry", "Queue an event again", does::retry),
        get("/v1/inbox", "Unread items, newest first", does::inbox).query(&["all", "n"]).gives::<Vec<Item>>(),
        post("/v1/inbox/read", "Mark items as read", does::mark_read).takes::<ReadRequest>(),
        post("/v1/channels/test", "Send a test message", does::test_channels)
            .takes::<TestRequest>().gives::<Vec<Trial>>(),
    ]
}

/// On the socket alone, so that no token can make another.
pub fn local() -> Vec<Route> {
    vec![
        post("/v1/ui", "Make links to the dashboard (socket only)", gate::links).gives::<Links>(),
        post("/v1/tokens", "Make a token for a script (socket only)", gate::new_token).gives::<NewToken>(),
        delete("/v1/tokens", "Revoke every token, link and sign-in (socket only)", gate::revoke).gives::<Revoked>(),
    ]
}

pub fn router(routes: impl IntoIterator<Item = Route>) -> Router<Api> {
    let wrong_method = async |method: Method| {
        let fault = Fault::bad_input(format!("this route does not take {method}"));
        Refusal(StatusCode::METHOD_NOT_ALLOWED, fault.fix("the `Allow` header has those that it takes"))
    };
    let router = routes.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    router.method_not_allowed_fallback(wrong_method)
}
