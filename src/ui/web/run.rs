//! A run's page, and its transcript as that grows.

use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::render::{error, html, page};
use super::views::{self, Tone, Viewer, with};
use super::{charts, inbox, texts};
use crate::daemon::report::{Experiments, Piece, Reports, RunDetail};
use crate::daemon::service::{Service, branches};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::metric::{Verdict, change};
use crate::model::period::Period;
use crate::model::run::{Pass, Run};
use crate::model::story::{Entry, TimelineEvent};
use crate::model::text::clipped;
use crate::rules::policy::tags;
use crate::work::exec::transcript::Reader;

/// How much of a transcript's end a page begins with.
const TAIL: u64 = 200 * 1024;
const MAX_PASSES: usize = 200;

#[derive(Deserialize)]
pub struct Held {
    /// The version of the diff that the browser has, which it sends when it only brings the page up to date.
    have: Option<String>,
    #[serde(default)]
    offset: u64,
}

/// It changes whenever a pass may have changed the diff.
fn version(run: &Run, passes: &[Pass], story: &[Entry]) -> String {
    format!("{}-{}-{}", run.state, passes.iter().filter(|pass| pass.ended_at.is_some()).count(), story.len())
}

pub async fn run(State(service): State<Service>, Path(id): Path<String>, Query(held): Query<Held>) -> Response {
    let detail = match service.report(move |reports| reports.run(reports.run_id(id.parse()?)?)).await {
        Ok(detail) => detail,
        Err(fault) => return error(&fault),
    };
    let (id, version) = (detail.run.id, version(&detail.run, &detail.pass_details, &detail.story));
    let diff = match detail.run.branch.is_some() || detail.merged {
        false => Value::Null,
        true if held.have.as_ref() == Some(&version) => json!({ "keep": true }),
        true => match branches::diff(&service.places, id, &[]).await {
            Ok((_, bytes)) => with(&texts::diff(&String::from_utf8_lossy(&bytes)), json!({ "version": version })),
            Err(fault) => json!({ "fault": super::reworded(&fault).to_string() }),
        },
    };
    let context = move |reports: &Reports| {
        let viewer = Viewer::new(reports);
        let start = Reader::end(&detail.folder).saturating_sub(TAIL);
        let log = held.have.is_none().then(|| reports.transcript(id, start).map(|it| piece(it, start > 0)));
        let request = reports.requests()?.into_iter().find(|item| item.run == Some(id));
        let can_continue = reports.can_continue(&detail.run)?;
        Ok(json!({
            "run": viewer.run(&detail.run),
            "request": request.map(|item| inbox::item(&viewer, &item)),
            "can_continue": can_continue,
            "is_held": detail.held,
            "merged": detail.merged,
            "proof": detail.proof.as_ref().map(ToString::to_string),
            "meter": detail.meter,
            "before": happenings(&detail.story, 0),
            "passes": passes(reports, &detail)?,
            "earlier_passes": detail.pass_details.len().saturating_sub(MAX_PASSES),
            "lab": detail.experiments.as_ref().map(lab),
            "children": detail.children.iter().map(|it| with(it, json!({ "tone": it.outcome.map_or(if it.run.is_some() { Tone::Busy } else { Tone::Idle }, views::tone) }))).collect::<Vec<_>>(),
            "events": detail.events,
            "diff": diff,
            "log": log.transpose()?,
        }))
    };
    page(&service, "run.html", context).await
}

pub async fn transcript(
    State(service): State<Service>,
    Path(id): Path<String>,
    Query(held): Query<Held>,
) -> Result<impl IntoResponse> {
    service
        .report(move |reports| {
            html(
                "transcript.html",
                &json!({ "log": piece(reports.transcript(id.parse::<RunId>()?, held.offset)?, false) }),
            )
        })
        .await
}

/// One that `is_cut` begins in the middle of a line.
fn piece(piece: Piece, is_cut: bool) -> Value {
    let text = piece.text.split_once('\n').filter(|_| is_cut).map_or(&*piece.text, |(_, rest)| rest);
    json!({ "entries": texts::transcript(text), "next": piece.next, "more": piece.more, "ended": piece.ended, "cut": is_cut })
}

fn happenings(story: &[Entry], pass: u32) -> Vec<Value> {
    let told = |entry: &Entry| match &entry.what {
        TimelineEvent::Experiment(_) => None,
        TimelineEvent::Review(review) => Some(with(entry, json!({ "headline": review.headline() }))),
        _ => Some(json!(entry)),
    };
    story.iter().filter(|entry| entry.pass == pass).filter_map(told).collect()
}

fn passes(reports: &Reports, detail: &RunDetail) -> Result<Vec<Value>> {
    let pass = |pass: &Pass| {
        let mut whole = [(detail.run.id, pass.clone())];
        reports.make_whole(&mut whole)?;
        let more = json!({
            "tone": pass.outcome.map_or(Tone::Busy, views::tone),
            "failure": pass.reason.as_ref().filter(|_| !pass.outcome.is_some_and(|it| it.is_success())),
            "took": pass.ended_at.map(|end| Period::between(pass.started_at, end).rounded().to_string()),
            "spent": views::spent(&pass.usage),
            "changed": pass.diffstat.as_ref().map(ToString::to_string),
            "reply": whole[0].1.reply.as_deref().map(|reply| clipped(&tags::without_tags(reply), 8192)),
            "after": happenings(&detail.story, pass.number),
        });
        Ok(with(pass, more))
    };
    detail.pass_details.iter().skip(detail.pass_details.len().saturating_sub(MAX_PASSES)).map(pass).collect()
}

fn lab(it: &Experiments) -> Value {
    let before = [it.baseline].into_iter().chain(it.table.iter().map(|row| row.best));
    let rows = it.table.iter().zip(before).map(|(row, before)| {
        let tried = &row.experiment;
        let tone = match tried.result {
            Verdict::Kept => Tone::Good,
            Verdict::Crashed | Verdict::GuardFailed | Verdict::Protected => Tone::Bad,
            _ => Tone::Idle,
        };
        json!({
            "pass": row.pass,
            "result": tried.result.to_string().replace('_', " "),
            "tone": tone,
            "score": tried.score.map(|score| score.to_string()),
            "change": tried.score.filter(|_| tried.result != Verdict::Baseline).map(|score| change(before, score)),
            "hypothesis": tried.hypothesis,
            "why": tried.text.lines().next(),
        })
    });
    json!({
        "baseline": it.baseline.to_string(),
        "best": it.best.to_string(),
        "change": change(it.baseline, it.best),
        "kept": it.kept,
        "rows": rows.collect::<Vec<_>>(),
        "points": charts::scores(&it.table),
    })
}
