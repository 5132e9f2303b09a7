//! A run's passes, newest first. What is long is fetched when it is opened.

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::html;
use super::views::{self, Paging, Tone, with};
use crate::daemon::report::{HasReplies, Reports, RunDetail, pass_of};
use crate::daemon::service::Service;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::period::Period;
use crate::model::run::Pass;
use crate::model::story::{Entry, TimelineEvent};
use crate::rules::policy::tags;

pub const AT_ONCE: usize = 20;

pub fn happenings(story: &[Entry], pass: u32) -> Vec<Value> {
    let told = |entry: &Entry| match &entry.what {
        TimelineEvent::Experiment(_) => None,
        TimelineEvent::Review(review) => Some(with(entry, json!({ "headline": review.headline() }))),
        _ => Some(json!(entry)),
    };
    story.iter().filter(|entry| entry.pass == pass).filter_map(told).collect()
}

pub fn list(reports: &Reports, detail: &RunDetail, paging: Paging) -> Result<Vec<Value>> {
    let latest = detail.pass_details.iter().rfind(|pass| pass.reply.is_some()).map(|pass| pass.number);
    let view = |pass: &Pass| {
        let mut own = [(detail.run.id, pass.clone())];
        if latest == Some(pass.number) {
            reports.make_whole(&mut own)?;
        }
        let is_cut = latest != Some(pass.number) && !own[0].cut_replies().is_empty();
        let failure = pass.reason.as_deref().filter(|_| !pass.outcome.is_some_and(|it| it.is_success()));
        let more = json!({
            "tone": pass.outcome.map_or(Tone::Busy, views::tone),
            "failure": failure.map(without_commands),
            "took": pass.ended_at.map(|end| Period::between(pass.started_at, end).rounded().to_string()),
            "spent": views::spent(&pass.usage),
            "changed": pass.diffstat.as_ref().map(ToString::to_string),
            "reply": own[0].1.reply.as_deref().filter(|_| !is_cut).map(tags::without_tags),
            "is_cut": is_cut,
            "is_latest": latest == Some(pass.number),
            "is_agents": is_agents(detail, pass),
            "after": happenings(&detail.story, pass.number),
        });
        Ok(with(pass, more))
    };
    paging.of(detail.pass_details.iter().rev()).map(view).collect()
}

/// A script's output is no Markdown, and it has no prompt.
fn is_agents(detail: &RunDetail, pass: &Pass) -> bool {
    pass.agent.is_some() || pass.usage.tokens.0 > 0 || (detail.meter.is_some() && pass.session.is_some())
}

pub async fn reply(State(service): State<Service>, Path((id, number)): Path<(String, u32)>) -> impl IntoResponse {
    text(&service, move |reports| {
        let detail = reports.run(id.parse()?)?;
        let number = pass_of(&detail.run, Some(number))?;
        let mut own: Vec<_> = detail.pass_details.iter().filter(|it| it.number == number).map(|it| (detail.run.id, it.clone())).collect();
        reports.make_whole(&mut own)?;
        let view = |(_, pass): &(RunId, Pass)| {
            json!({ "text": pass.reply.as_deref().map(tags::without_tags), "is_markdown": is_agents(&detail, pass) })
        };
        Ok(own.first().map_or(json!({}), view))
    })
    .await
}

pub async fn prompt(State(service): State<Service>, Path((id, number)): Path<(String, u32)>) -> impl IntoResponse {
    text(&service, move |reports| Ok(json!({ "text": reports.prompt(id.parse()?, Some(number))?.prompt }))).await
}

async fn text<F: FnOnce(&Reports) -> Result<Value> + Send + 'static>(
    service: &Service,
    read: F,
) -> impl IntoResponse + use<F> {
    let context = service.report(read).await;
    html("text.html", &context.unwrap_or_else(|fault| json!({ "fault": super::reworded(&fault).to_string() })))
}
