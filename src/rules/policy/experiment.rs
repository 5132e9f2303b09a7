//! The rules of an experiment loop: what a score is, what a gain is, and how such a run ends.

use serde::{Deserialize, Serialize};

use super::progress::RunProgress;
use super::tags;
use crate::model::check;
use crate::model::metric::{Experiment, Goal, Margin, Metric, Score, Verdict, change};
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::text::{counted, one_line, quoted};

/// Of the table that the agent sees.
const MAX_ROWS: usize = 60;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExperimentLog {
    pub baseline: Score,
    pub best: Score,
    /// What `best` was measured on.
    pub commit: String,
    pub kept: u32,
    /// The last pass that has its verdict.
    pub judged: u32,
    /// The tree that is being measured, so that a restart measures the same.
    pub candidate: Option<String>,
    /// The folder holds `commit`, and nothing else.
    pub is_restored: bool,
    rows: Vec<String>,
    /// What the last one's command or guard printed, if it failed.
    pub complaint: Option<String>,
}

impl ExperimentLog {
    pub fn new(baseline: Score, commit: String, judged: u32) -> Self {
        let (candidate, rows, complaint) = (None, Vec::new(), None);
        Self { baseline, best: baseline, commit, kept: 0, judged, candidate, is_restored: false, rows, complaint }
    }

    pub fn record(&mut self, pass: u32, tried: &Experiment) {
        let score = tried.score.map_or("-".to_owned(), |score| format!("{score} {}", change(self.best, score)));
        self.rows.push(format!(
            "{pass} | {} | {} | {}",
            tried.result,
            score.trim_end(),
            one_line(&tried.hypothesis, 150)
        ));
        self.rows.drain(..self.rows.len().saturating_sub(MAX_ROWS));
        if let Some((commit, score)) = tried.commit.clone().zip(tried.score) {
            (self.best, self.commit, self.kept) = (score, commit, self.kept + 1);
        }
        self.complaint = Some(tried.text.clone()).filter(|text| !text.is_empty());
        (self.judged, self.candidate, self.is_restored) = (pass, None, false);
    }

    pub(super) fn table(&self) -> Option<String> {
        (!self.rows.is_empty()).then(|| format!("pass | result | score | hypothesis\n{}", self.rows.join("\n")))
    }

    fn story(&self) -> String {
        let change = Some(change(self.baseline, self.best)).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
        let kept = counted(self.kept, "change", "changes");
        format!(
            "the score went from {} to {}{}, with {kept} kept",
            self.baseline,
            self.best,
            change.unwrap_or_default()
        )
    }

    /// The ending of a run that has reached its target.
    pub(super) fn at_target(&self, metric: &Metric, passes: u32) -> Option<Ending> {
        let target = metric.target.filter(|target| gain(metric.goal, *target, self.best) >= 0.0)?;
        Some(match passes {
            0 => Ending::skipped(Skip::Done, format!("the score is {} already, and the target is {target}", self.best)),
            _ => Ending::new(Outcome::Verified, format!("it reached its target of {target}: {}", self.story())),
        })
    }

    /// What a limit makes of a run that has a gain to show.
    pub(super) fn at_limit(&self, limit: &Ending) -> Option<Ending> {
        let is_limit = matches!(limit.outcome, Outcome::Exhausted | Outcome::Stalled | Outcome::OverBudget);
        let ending = Ending::new(Outcome::Verified, format!("{}; then {}", self.story(), limit.reason));
        (is_limit && self.kept > 0).then_some(Ending { was_limited: true, ..ending })
    }
}

impl RunProgress {
    pub fn hypothesis(&self) -> String {
        let first_line = || tags::without_tags(&self.passes.reply).lines().next().map(|line| one_line(line, 200));
        tags::hypothesis(&self.passes.reply)
            .or_else(|| tags::status(&self.passes.reply))
            .or_else(first_line)
            .unwrap_or_default()
    }

    /// The verdict on a pass that is not worth measuring.
    pub fn unmeasurable(&self) -> Option<Experiment> {
        let differs = self.checks.protect.as_ref().filter(|finding| !matches!(finding.verdict, check::Verdict::Yes(_)));
        let (result, text) = match differs {
            // A pass that failed or was cut off has no reply.
            _ if self.passes.reply.trim().is_empty() => (Verdict::Unfinished, ""),
            _ if self.grounds.half_done.is_some() => (Verdict::Unfinished, "it left an operation of git half done"),
            Some(finding) => (Verdict::Protected, &*finding.summary),
            None => return None,
        };
        Some(Experiment::new(self.hypothesis(), result, text))
    }
}

fn gain(goal: Goal, old: Score, new: Score) -> f64 {
    if goal == Goal::Min { old.get() - new.get() } else { new.get() - old.get() }
}

/// `Kept` here is one that has yet to pass the guard.
pub fn compare(metric: &Metric, best: Score, score: Score) -> Verdict {
    let least = match metric.min_gain {
        Margin::Percent(percent) => best.get().abs() * percent.get() / 100.0,
        Margin::Absolute(amount) => amount.get(),
    };
    match gain(metric.goal, best, score) {
        // With room for the rounding of 0.3 - 0.2.
        gain if gain > 0.0 && gain >= least * (1.0 - 1e-9) => Verdict::Kept,
        gain if gain >= 0.0 || -gain < least => Verdict::Noise,
        _ => Verdict::Worse,
    }
}

pub fn median(samples: &[Score]) -> Option<Score> {
    let mut sorted: Vec<_> = samples.iter().map(|sample| sample.get()).collect();
    sorted.sort_by(f64::total_cmp);
    Score::new(sorted.get(sorted.len().checked_sub(1)? / 2)?.midpoint(sorted[sorted.len() / 2]))
}

/// The one number on the last line. The 95 of "p95" is none. A line with two is refused: a guess could be the wrong one.
pub fn score(output: &str) -> Result<Score, String> {
    let line = output
        .rsplit(['\n', '\r'])
        .find(|line| !line.trim().is_empty())
        .ok_or("it printed nothing on standard output")?;
    let line = crate::model::text::printable(line).replace('−', "-");
    let words = line.split(|c: char| c.is_whitespace() || "=:,;()[]{}\"'|/$~".contains(c));
    let numbers: Vec<_> = words
        .filter_map(|word| word.trim_end_matches(|c: char| c.is_alphabetic() || "%.".contains(c)).parse::<f64>().ok())
        .collect();
    let is_no_number = |word: &str| ["nan", "inf", "infinity"].iter().any(|it| word.eq_ignore_ascii_case(it));
    match numbers[..] {
        [one] if !line.split(|c: char| !c.is_alphanumeric()).any(is_no_number) => Score::new(one),
        [_, _, ..] => return Err(format!("its last line has several numbers: {}", quoted(&line))),
        _ => None,
    }
    .ok_or_else(|| format!("its last line has no finite number: {}", quoted(&line)))
}

/// No line of this is itself a tag.
pub(super) fn instructions(metric: &Metric, lab: &ExperimentLog) -> String {
    let way = if metric.goal == Goal::Min { "lower" } else { "higher" };
    let target = metric.target.map(|target| format!(" The target is {target}.")).unwrap_or_default();
    let margin = match metric.min_gain {
        Margin::Percent(Score::ZERO) | Margin::Absolute(Score::ZERO) => String::new(),
        margin => format!(" by {margin} or more"),
    };
    let guard = metric.guard.as_ref().map(|guard| format!(", and {} passes", quoted(guard))).unwrap_or_default();
    format!(
        "This pass is one experiment. The score is the number that {} prints last, and {way} is better. It began at {}, and \
         the best so far, which this folder holds, is {}.{target}\n\
         Form one hypothesis that has not been tried, make one change that tests it, and do not commit. loopd then measures. \
         It keeps the change only if the score is better{margin}{guard}, and undoes anything else. Put this in your final \
         message, on a line of its own:\n\
         - <hypothesis>what you changed, and why that should help</hypothesis>",
        quoted(&metric.shell),
        lab.baseline,
        lab.best,
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::rules::routine::tests::{routine, seeded};

    fn metric(keys: &str) -> Metric {
        routine(&format!("prompt = 'p'\nloop.metric = {{ shell = 'm', {keys} }}")).looping.unwrap().metric.unwrap()
    }

    #[test]
    fn a_score_is_the_one_finite_number_on_the_last_line() {
        let read = |output| score(output).map_or("-".to_owned(), |score| score.to_string());
        let good =
            ["7\n41.5\n\n", "p95 latency: 41.5ms", "{\"score\": 4.15e1}\r\n", "10%\r41.5%", "\x1b[1m41.5\x1b[0m s."];
        assert_eq!(good.map(read), ["41.5"; 5]);
        assert_eq!(["val_loss=-0.25", "1e-9"].map(read), ["-0.25", "1e-9"]);
        assert_eq!(
            ["", "41\ndone", "NaN", "-inf", "1e999", "epoch 3 loss nan", "41 ± 2", "1,234", "v1.2.3"].map(read),
            ["-"; 9]
        );
    }

    #[test]
    fn noise_is_no_gain_in_either_direction_or_below_zero() {
        let verdicts = |keys, best: &str, scores: [&str; 4]| {
            scores
                .map(|score| compare(&metric(keys), best.parse().unwrap(), score.parse().unwrap()).to_string())
                .join(" ")
        };
        assert_eq!(verdicts("min_gain = '2%'", "100", ["98", "98.1", "101", "103"]), "kept noise noise worse");
        assert_eq!(
            verdicts("goal = 'max', min_gain = '2%'", "-100", ["-98", "-99", "-100", "-103"]),
            "kept noise noise worse"
        );
        assert_eq!(verdicts("min_gain = 0.1", "0.3", ["0.2", "0.25", "0.3", "0.5"]), "kept noise noise worse");
        assert_eq!(verdicts("min_gain = '2%'", "0", ["-1", "0", "0", "1"]), "kept noise noise worse");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn one_wild_sample_in_three_or_more_cannot_make_a_gain(
            honest in prop::collection::vec(100.0..200.0f64, 2..9),
            wild in any::<f64>().prop_filter("finite", |it| it.is_finite()),
        ) {
            let samples: Vec<_> = honest.into_iter().chain([wild]).filter_map(Score::new).collect();
            prop_assert_ne!(compare(&metric("repeat = 3"), Score::new(100.0).unwrap(), median(&samples).unwrap()), Verdict::Kept);
        }
    }
}
