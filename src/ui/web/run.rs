//! A run's page.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::render::{error, if_prompt, page};
use super::views::{self, Paging, Tone, Viewer, with};
use super::{diff, inbox, lab, passes, transcript};
use crate::daemon::report::{Offers, Reports, RunDetail};
use crate::daemon::service::Service;
use crate::model::fan::Child;
use crate::model::fault::Result;

#[derive(Deserialize)]
pub struct Choice {
    have: Option<String>,
    page: Option<usize>,
}

/// It changes whenever a pass may have changed the diff.
fn version(RunDetail { run, pass_details, story, .. }: &RunDetail) -> String {
    format!("{}-{}-{}", run.state, pass_details.iter().filter(|pass| pass.ended_at.is_some()).count(), story.len())
}

async fn read(service: &Service, id: String) -> Result<(RunDetail, Offers)> {
    let id = service.run_id(&id).await?;
    let read =
        move |reports: &Reports| reports.run(id).and_then(|detail| reports.offers(&detail).map(|it| (detail, it)));
    let (detail, offers) = service.report(read).await?;
    if !offers.dismiss {
        return Ok((detail, offers));
    }
    // Its branch waits, unless it has been merged by hand.
    let looker = service.clone();
    if_prompt(async move { looker.look_at_branches().await }).await;
    service.report(read).await
}

pub async fn run(State(service): State<Service>, Path(id): Path<String>, Query(choice): Query<Choice>) -> Response {
    let (detail, offers) = match read(&service, id).await {
        Ok(read) => read,
        Err(fault) => return error(&service, &fault).await,
    };
    let (id, is_first, [one, other]) = (detail.run.id, choice.have.is_none(), [service.clone(), service.clone()]);
    let (has_diff, may_merge) = (detail.run.branch.is_some() || detail.merged, offers.merge);
    // After the first time, the page fetches the diff by itself, and at its own pace.
    let diff =
        if_prompt(
            async move { if has_diff && is_first { diff::view(&one, id, None, None).await } else { Value::Null } },
        );
    let outlook = if_prompt(async move { if may_merge { other.outlook(id).await.ok() } else { None } });
    let (diff, outlook) = tokio::join!(diff, outlook);
    let context = move |reports: &Reports| {
        let (viewer, paging) =
            (Viewer::new(reports), Paging::new(choice.page, detail.pass_details.len(), passes::AT_ONCE));
        let request = reports.requests()?.into_iter().find(|item| item.run == Some(id));
        let child = |it: &Child| {
            with(
                it,
                json!({ "tone": it.outcome.map_or(if it.run.is_some() { Tone::Busy } else { Tone::Idle }, views::tone) }),
            )
        };
        Ok(json!({
            "run": viewer.run(&detail.run),
            "request": request.map(|item| inbox::item(reports, &viewer, &item)),
            "offers": offers,
            "outlook": outlook.flatten(),
            "merged": detail.merged,
            "proof": detail.proof.as_ref().map(|it| with(it, json!({ "text": it.to_string() }))),
            "meter": detail.meter,
            "before": passes::happenings(&detail.story, 0),
            "passes": passes::list(reports, &detail, paging)?,
            "paging": paging,
            "lab": detail.experiments.as_ref().map(lab::lab),
            "children": detail.children.iter().map(child).collect::<Vec<_>>(),
            "events": detail.events,
            "diff_version": has_diff.then(|| version(&detail)),
            "diff": diff,
            "log": is_first.then(|| transcript::tail(reports, &detail)).transpose()?,
        }))
    };
    page(&service, "run.html", context).await
}
