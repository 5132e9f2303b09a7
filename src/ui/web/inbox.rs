//! The inbox's page: what waits for an answer, what waits to be merged, and the news.

use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::render::page;
use super::views::{Tone, Viewer, with};
use crate::daemon::report::Reports;
use crate::model::notice::{Item, Kind};
use crate::model::run::{Outcome, Run};
use crate::model::worktree::Stage;
use crate::rules::alert;
use crate::rules::policy::tags;
use crate::ui::api::Api;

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
    let tone = match item.kind {
        _ if item.cleared => Tone::Idle,
        kind if kind.is_bad_news() => Tone::Bad,
        Kind::Question | Kind::Approval | Kind::Escalation | Kind::Warning => Tone::Wary,
        _ => Tone::Good,
    };
    let title = alert::title(item, false).replace("over_budget", "over budget").replace("timed_out", "timed out");
    with(
        item,
        json!({ "title": title, "text": tags::without_tags(text), "tone": tone, "when": viewer.moment(item.last_at) }),
    )
}

pub async fn inbox(State(api): State<Api>, Query(Which { all }): Query<Which>) -> Response {
    let context = move |reports: &Reports| {
        let viewer = Viewer::new(reports);
        // Work that was rejected or stopped can still be merged from its own page.
        let is_wanted = |run: &Run| run.outcome != Some(Outcome::Cancelled);
        let (requests, branches) = reports.read(|db| {
            let kept = db.idle_worktrees(Stage::Kept)?.into_iter().rev().take(MAX_ITEMS as usize);
            Ok((db.requests()?, kept.filter_map(|id| db.run(id).ok()).filter(is_wanted).collect::<Vec<_>>()))
        })?;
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
    page(&api, "inbox.html", context).await
}
