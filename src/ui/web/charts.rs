//! Where a chart's marks go, in percent of its box, so that it fits any width with its text at one size.

use serde::Serialize;

use crate::daemon::report::Row;
use crate::model::metric::Score;

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64 * 1e4).round() / 100.0 }
}

/// A round number for the top of a scale.
pub fn ceiling(most: u64) -> u64 {
    let step = 10u64.pow(most.max(1).ilog10());
    [1, 2, 4, 6, 8, 10]
        .map(|times| step.saturating_mul(times))
        .into_iter()
        .find(|top| *top >= most.max(2))
        .unwrap_or(most)
}

#[derive(Serialize)]
pub struct Point {
    x: f64,
    /// Null for an experiment with no score.
    y: Option<f64>,
    best: f64,
    /// Where its score lies beyond the scale, so that it is not taken for one at its end.
    off: Option<Off>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Off {
    Above,
    Below,
}

#[derive(Serialize)]
pub struct Scores {
    marks: Vec<Point>,
    high: String,
    low: String,
}

/// The scale reaches past the best scores by their own range at most, so one wild loss does not flatten the rest.
pub fn scores(table: &[Row]) -> Scores {
    let range = |all: Vec<f64>| all.iter().fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(*it), high.max(*it)));
    let (mut low, mut high) = range(table.iter().filter_map(|row| Some(row.experiment.score?.get())).collect());
    let (least, most) = range(table.iter().map(|row| row.best.get()).collect());
    if most > least {
        (low, high) = (low.max(least - (most - least)), high.min(most + (most - least)));
    }
    let y = |score: Score| {
        Some((high - score.get()) / (high - low) * 100.0)
            .filter(|y| y.is_finite())
            .map_or(50.0, |y| y.clamp(0.0, 100.0))
    };
    let mark = |(index, row): (usize, &Row)| Point {
        x: share(index as u64, table.len() as u64 - 1),
        y: row.experiment.score.map(y),
        best: y(row.best),
        off: row
            .experiment
            .score
            .map(Score::get)
            .filter(|it| !(low..=high).contains(it))
            .map(|it| if it > high { Off::Above } else { Off::Below }),
    };
    let [high, low] = [high, low].map(|end| Score::new(end).map(|score| score.to_string()).unwrap_or_default());
    Scores { marks: table.iter().enumerate().map(mark).collect(), high, low }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scale_ends_on_a_round_number_that_holds_the_most() {
        assert_eq!([0, 1, 100, 101, 950_000, u64::MAX].map(ceiling), [2, 2, 100, 200, 1_000_000, u64::MAX]);
    }
}
