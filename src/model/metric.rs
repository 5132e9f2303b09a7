//! An experiment loop: what is measured, and what each try came to.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::period::Period;
use super::text::{quoted, stored_as_text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub shell: String,
    pub goal: Goal,
    pub target: Option<Score>,
    pub min_gain: Margin,
    pub repeat: u32,
    pub guard: Option<String>,
    pub cases: Vec<String>,
    /// For each command.
    pub timeout: Period,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Goal {
    Min,
    Max,
}

/// Always finite.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
pub struct Score(f64);

impl Eq for Score {}

impl Score {
    pub const ZERO: Self = Self(0.0);

    pub fn new(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self(value))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl FromStr for Score {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let number = text.trim().replace('_', "").parse().ok().and_then(Self::new);
        number
            .ok_or_else(|| Diagnostic::new(format!("{} is not a number", quoted(text)), "write one such as 40 or 0.95"))
    }
}

/// To twelve digits, which hides what a median's halving leaves.
impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = format!("{:.11e}", self.0).parse().unwrap_or(self.0);
        if rounded == 0.0 || (1e-6..1e15).contains(&rounded.abs()) {
            write!(f, "{rounded}")
        } else {
            write!(f, "{rounded:e}")
        }
    }
}

/// The least that counts as a gain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Margin {
    /// Of the best so far.
    Percent(Score),
    Absolute(Score),
}

impl FromStr for Margin {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let size = |text: &str| text.parse().ok().filter(|size| *size >= Score::ZERO);
        let margin =
            text.strip_suffix('%').map_or_else(|| size(text).map(Self::Absolute), |it| size(it).map(Self::Percent));
        margin.ok_or_else(|| {
            Diagnostic::new(format!("{} is not a gain", quoted(text)), "write \"2%\", or an amount such as 0.5")
        })
    }
}

impl fmt::Display for Margin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(size) => write!(f, "{size}%"),
            Self::Absolute(size) => size.fmt(f),
        }
    }
}

stored_as_text!(Margin, Margin::to_string);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Baseline,
    Kept,
    /// Better, by less than `min_gain`, or the same.
    Noise,
    Worse,
    /// The command failed, or printed no number.
    Crashed,
    GuardFailed,
    /// It changed a protected file, and was not measured.
    Protected,
    NoChange,
    /// Its pass did not end well, so it was not measured.
    Unfinished,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Experiment {
    pub hypothesis: String,
    pub result: Verdict,
    /// The median of `samples`.
    pub score: Option<Score>,
    pub samples: Vec<Score>,
    /// Why it crashed, or what the guard said.
    pub text: String,
    /// Of one that is kept.
    pub commit: Option<String>,
}

impl Experiment {
    pub fn new(hypothesis: String, result: Verdict, text: impl Into<String>) -> Self {
        Self { hypothesis, result, score: None, samples: Vec::new(), text: text.into(), commit: None }
    }
}

/// By how much `new` differs from `old`, such as "-12.5%". Empty if `old` is zero.
pub fn change(old: Score, new: Score) -> String {
    percent(old, new).map(|percent| format!("{percent:+.1}%")).unwrap_or_default()
}

pub fn percent(old: Score, new: Score) -> Option<f64> {
    Some((new.0 - old.0) / old.0.abs() * 100.0).filter(|percent| percent.is_finite())
}
