//! The inbox's page: what waits for an answer, what waits to be merged, and the news.

use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::page;
use super::views::{Tone, Viewer, with};
use crate::daemon::report::{Reports, Waiting};
use crate::daemon::service::Service;
use crate::model::notice::{Item, Kind};
use crate::rules::alert;
use crate::rules::policy::tags;

const MAX_ITEMS: u32 = 100;

#[derive(Deserialize)]
pub struct Which {
    all: Option<String>,
}

fn is_request(item: &Item) -> bool {
    matches!(item.kind, Kind::Question | Kind::Approval)
}

pub fn item(viewer: &Viewer, item: &Item) -> Value {
    // A request ends with the commands that answer it, for which the page has buttons.
    let text = item.text.rsplit_once("\n\n").filter(|_| is_request(item)).map_or(&*item.text, |(text, _)| text);
    let is_agents = is_request(item) || matches!(item.kind, Kind::Finding | Kind::Info | Kind::Escalation);
    let text = if is_agents { text.to_owned() } else { without_commands(text) };
    let tone = match item.kind {
        _ if item.cleared => Tone::Idle,
        kind if kind.is_bad_news() => Tone::Bad,
        Kind::Question | Kind::Approval | Kind::Escalation | Kind::Warning | Kind::Blocked => Tone::Wary,
        _ => Tone::Good,
    };
    let title = alert::title(item, false).replace("over_budget", "over budget").replace("timed_out", "timed out");
    with(
        item,
        json!({ "title": title, "text": tags::without_tags(&text), "tone": tone, "when": viewer.moment(item.last_at) }),
    )
}

pub async fn inbox(State(service): State<Service>, Query(Which { all }): Query<Which>) -> Response {
    let context = move |reports: &Reports| {
        let viewer = Viewer::new(reports);
        let Waiting { requests, to_merge: branches } = reports.waiting(MAX_ITEMS as usize)?;
        let news = reports.inbox(all.is_some(), MAX_ITEMS)?;
        let news: Vec<_> = news.iter().filter(|it| !is_request(it) || it.cleared).collect();
        Ok(json!({
            "requests": requests.iter().map(|it| item(&viewer, it)).collect::<Vec<_>>(),
            "branches": branches.iter().map(|run| viewer.run(run)).collect::<Vec<_>>(),
            "news": news.iter().map(|it| item(&viewer, it)).collect::<Vec<_>>(),
            // Only these, so that what comes in meanwhile is not marked unseen.
            "unread": news.iter().filter(|it| !it.read).map(|it| it.id).collect::<Vec<_>>(),
            "all": all.is_some(),
        }))
    };
    page(&service, "inbox.html", context).await
}
