//! The inbox's page: what waits for an answer, what waits to be merged, and the news.

use std::path::PathBuf;

use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::{if_prompt, page};
use super::views::{Paging, Tone, Viewer, with};
use crate::daemon::report::Reports;
use crate::daemon::service::Service;
use crate::model::notice::{Item, Kind};
use crate::model::run::Run;
use crate::rules::alert;
use crate::rules::policy::tags;

const ITEMS: usize = 50;
const BRANCHES: usize = 50;

#[derive(Deserialize)]
pub struct Which {
    all: Option<String>,
    page: Option<usize>,
    /// The page of the branches.
    branches: Option<usize>,
}

fn is_request(item: &Item) -> bool {
    matches!(item.kind, Kind::Question | Kind::Approval)
}

/// An alert holds only the start of a long reply.
fn whole_reply(reports: &Reports, item: &Item) -> Option<String> {
    let run = item.run.filter(|_| item.kind == Kind::Finding && item.text.len() > alert::MAX_TEXT)?;
    let run = reports.bare_run(run).ok()?;
    let reply = tags::without_tags(&run.reply?);
    let start = item.text.find(reply.lines().next()?)?;
    Some(format!("{}{reply}", &item.text[..start]))
}

pub fn item(reports: &Reports, viewer: &Viewer, item: &Item) -> Value {
    // A request ends with the commands that answer it, for which the page has buttons.
    let text = item.text.rsplit_once("\n\n").filter(|_| is_request(item)).map_or(&*item.text, |(text, _)| text);
    let is_agents = is_request(item) || matches!(item.kind, Kind::Finding | Kind::Info | Kind::Escalation);
    let text =
        if is_agents { whole_reply(reports, item).unwrap_or_else(|| text.to_owned()) } else { without_commands(text) };
    let tone = match item.kind {
        _ if item.cleared => Tone::Idle,
        kind if kind.is_bad_news() => Tone::Bad,
        Kind::Question | Kind::Approval | Kind::Escalation | Kind::Warning | Kind::Blocked => Tone::Wary,
        _ => Tone::Good,
    };
    let title = alert::title(item, false).replace("over_budget", "over budget").replace("timed_out", "timed out");
    with(
        item,
        json!({ "title": title, "text": tags::without_tags(&text), "tone": tone, "is_markdown": is_agents, "when": viewer.moment(item.last_at) }),
    )
}

pub async fn inbox(State(service): State<Service>, Query(which): Query<Which>) -> Response {
    let looker = service.clone();
    let checked_out =
        if_prompt(async move { looker.look_at_branches().await.ok() }).await.flatten().unwrap_or_default();
    let context = move |reports: &Reports| {
        let (viewer, all) = (Viewer::new(reports), which.all.is_some());
        let (requests, dismissed): (Vec<_>, Vec<_>) = reports.requests()?.into_iter().partition(|it| all || !it.read);
        let paging = Paging::new(which.page, reports.count_items(all)? as usize, ITEMS);
        let news = reports.inbox_from(all, paging.skipped() as u32, ITEMS as u32)?;
        let news: Vec<_> = news.iter().filter(|it| !is_request(it) || it.cleared).collect();
        let branches = reports.to_merge()?;
        let of_branches = Paging::new(which.branches, branches.len(), BRANCHES);
        let branch =
            |(run, checkout): (Run, PathBuf)| with(&viewer.run(&run), json!({ "into": checked_out.get(&checkout) }));
        Ok(json!({
            "requests": requests.iter().map(|it| item(reports, &viewer, it)).collect::<Vec<_>>(),
            "dismissed": dismissed.len(),
            "branches": of_branches.of(branches).map(branch).collect::<Vec<_>>(),
            "branch_paging": of_branches,
            "news": news.iter().map(|it| item(reports, &viewer, it)).collect::<Vec<_>>(),
            "paging": paging,
            // Only these, so that what comes in meanwhile is not marked unseen.
            "unread": news.iter().filter(|it| !it.read).map(|it| it.id).collect::<Vec<_>>(),
            "now": viewer.now,
            "all": all,
        }))
    };
    page(&service, "inbox.html", context).await
}
