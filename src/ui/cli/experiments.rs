//! How `loopctl show` tells an experiment loop.

use super::style::{self, BAD, DIM, GOOD, paint, plain};
use crate::daemon::report::{Experiments, Row};
use crate::model::metric::{Score, Verdict, change};
use crate::model::text::{counted, one_line};
use crate::model::tokens::{Spend, Tokens};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_BARS: usize = 80;

/// `spent` is the whole run's.
pub fn text(it: &Experiments, spent: &Spend) -> String {
    let tried = counted(it.table.len() as u64 - 1, "experiment", "experiments");
    let score = format!("{} → {} {}", it.baseline, it.best, change(it.baseline, it.best));
    let each = it.change_percent.map(f64::abs).filter(|percent| *percent > 0.0);
    let each =
        each.map(|percent| format!(", or {} tokens for each 1%", Tokens((spent.tokens.0 as f64 / percent) as u64)));
    let cost = format!(
        "{}{}; {} up to the best",
        style::spent(spent),
        each.unwrap_or_default(),
        style::spent(&it.usage_to_best)
    );
    let facts = style::facts([
        ("score", Some(format!("{}, with {} of {tried} kept", score.trim_end(), it.kept))),
        ("best so far", Some(sparkline(&it.table.iter().map(|row| row.best).collect::<Vec<_>>()))),
        ("cost of the gain", (it.kept > 0 && spent.tokens > Tokens(0)).then_some(cost)),
    ]);
    let before = [it.baseline].into_iter().chain(it.table.iter().map(|row| row.best));
    let table = style::table(
        &["PASS", "RESULT", "SCORE", "CHANGE", "TOKENS"],
        &[0, 2, 3, 4],
        it.table.iter().zip(before).map(row),
    );
    let remarks: Vec<_> = it.table.iter().map(remark).collect();
    format!("experiments\n{facts}\n\n{}", style::with_remarks(&table, remarks.iter().map(String::as_str)))
}

fn row((row, before): (&Row, Score)) -> Vec<String> {
    let (result, score) = (row.experiment.result, row.experiment.score);
    let style = match result {
        Verdict::Kept => GOOD,
        Verdict::Crashed | Verdict::GuardFailed | Verdict::Protected => BAD,
        _ => DIM,
    };
    vec![
        plain(row.pass),
        paint(style, result),
        score.map_or(paint(DIM, "-"), plain),
        score.filter(|_| result != Verdict::Baseline).map(|score| change(before, score)).unwrap_or_default(),
        if row.usage.tokens > Tokens(0) { style::tokens(&row.usage) } else { String::new() },
    ]
}

fn remark(row: &Row) -> String {
    let parts = [&*row.experiment.hypothesis, row.experiment.text.lines().next().unwrap_or_default()];
    parts.into_iter().filter(|part| !part.is_empty()).map(|part| one_line(part, 100)).collect::<Vec<_>>().join(" · ")
}

fn sparkline(scores: &[Score]) -> String {
    let values: Vec<_> =
        scores.rchunks(scores.len().div_ceil(MAX_BARS).max(1)).rev().filter_map(|it| Some(it.last()?.get())).collect();
    let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(*it), high.max(*it)));
    values.iter().map(|it| BARS[(((it - low) / (high - low) * 7.0).round() as usize).min(7)]).collect()
}
