//! An experiment's chart and list.

use serde_json::{Value, json};

use super::charts;
use super::views::Tone;
use crate::daemon::report::Experiments;
use crate::model::metric::{Verdict, change};

pub fn lab(it: &Experiments) -> Value {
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
