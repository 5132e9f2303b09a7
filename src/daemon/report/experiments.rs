//! An experiment loop's table, and what its gain cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::metric::{Experiment, Score, Verdict, percent};
use crate::model::run::Pass;
use crate::model::story::{Entry, TimelineEvent};
use crate::model::tokens::Spend;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Experiments {
    pub baseline: Score,
    pub best: Score,
    /// From the baseline to the best. Null if the baseline is zero.
    pub change_percent: Option<f64>,
    pub kept: usize,
    /// Of the passes up to the last one that was kept.
    pub usage_to_best: Spend,
    /// The baseline is the first.
    pub table: Vec<Row>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    pub pass: u32,
    #[serde(flatten)]
    pub experiment: Experiment,
    /// The best so far, this one included.
    pub best: Score,
    pub usage: Spend,
}

pub fn experiments(story: &[Entry], passes: &[Pass]) -> Option<Experiments> {
    let tried = story
        .iter()
        .filter_map(|it| if let TimelineEvent::Experiment(tried) = &it.what { Some((it.pass, tried)) } else { None });
    let baseline = tried.clone().next()?.1.score?;
    let (mut best, mut table) = (baseline, Vec::new());
    for (pass, experiment) in tried {
        best = experiment.score.filter(|_| experiment.result == Verdict::Kept).unwrap_or(best);
        let usage = passes.iter().find(|it| it.number == pass).map(|it| it.usage).unwrap_or_default();
        table.push(Row { pass, experiment: experiment.clone(), best, usage });
    }
    let is_kept = |row: &Row| row.experiment.result == Verdict::Kept;
    let to_best = table.iter().take(table.iter().rposition(is_kept).map_or(0, |last| last + 1));
    Some(Experiments {
        change_percent: percent(baseline, best),
        kept: table.iter().filter(|row| is_kept(row)).count(),
        usage_to_best: to_best.skip(1).map(|row| row.usage).reduce(|sum, usage| sum + usage).unwrap_or_default(),
        baseline,
        best,
        table,
    })
}
