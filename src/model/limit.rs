//! Limits on tokens and dollars, how much of one is gone, and the terms on which a call may go out.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::money::{Price, Usd};
use super::tokens::{Call, Tokens, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Window {
    Run,
    Day,
    Week,
    Month,
    Total,
}

impl Window {
    pub const ALL: [Self; 5] = [Self::Run, Self::Day, Self::Week, Self::Month, Self::Total];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    Tokens,
    Usd,
}

impl Unit {
    pub const ALL: [Self; 2] = [Self::Tokens, Self::Usd];

    /// The key under `[budget]`.
    pub fn key(self, window: Window) -> String {
        if window == Window::Total { format!("{self}_total") } else { format!("{self}_per_{window}") }
    }

    /// So many tokens, or millionths of a dollar.
    pub fn times(self, count: u64) -> Amount {
        match self {
            Self::Tokens => Amount::Tokens(Tokens(count)),
            Self::Usd => Amount::Usd(Usd(count)),
        }
    }

    /// For an amount that stands under no key.
    pub fn of(text: &str) -> Self {
        if text.contains('$') || text.to_lowercase().contains("usd") { Self::Usd } else { Self::Tokens }
    }

    pub fn read_amount(text: &str) -> Result<Amount, Diagnostic> {
        Self::read_either(text)?.ok_or_else(|| Diagnostic::new("it takes an amount", "write one such as 500k or '$5'"))
    }

    pub fn read_either(text: &str) -> Result<Option<Amount>, Diagnostic> {
        Self::of(text)
            .read(text)
            .map_err(|diagnostic| Diagnostic::new(diagnostic.cause, "write tokens as 500k, and dollars as '$0.50'"))
    }

    /// `None` is "unlimited".
    pub fn read(self, text: &str) -> Result<Option<Amount>, Diagnostic> {
        match self {
            _ if text.trim().eq_ignore_ascii_case("unlimited") => Ok(None),
            Self::Tokens => text.parse().map(Amount::Tokens).map(Some),
            Self::Usd => text.parse().map(Amount::Usd).map(Some),
        }
    }
}

/// In JSON, tokens are a whole number and dollars always have a decimal point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Amount {
    Tokens(Tokens),
    Usd(Usd),
}

impl Amount {
    pub fn unit(self) -> Unit {
        match self {
            Self::Tokens(_) => Unit::Tokens,
            Self::Usd(_) => Unit::Usd,
        }
    }

    /// In the smallest steps of its unit.
    pub fn count(self) -> u64 {
        let (Self::Tokens(Tokens(count)) | Self::Usd(Usd(count))) = self;
        count
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(tokens) => tokens.fmt(f),
            Self::Usd(usd) => usd.fmt(f),
        }
    }
}

/// A `[budget]` table, as written. `None` is "unlimited".
pub type Budget = BTreeMap<(Unit, Window), Option<Amount>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// One child of a fan-out. The other limits on a run cover a parent and all its children.
    Child,
    Routine,
    All,
    /// What one step on a worker is allowed of the others.
    Share,
}

/// One limit in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub scope: Scope,
    pub window: Window,
    pub unit: Unit,
    #[serde(rename = "limit")]
    pub amount: Amount,
    /// Nobody wrote it down.
    pub default: bool,
}

impl Limit {
    pub fn new(scope: Scope, window: Window, amount: Amount) -> Self {
        Self { scope, window, unit: amount.unit(), amount, default: false }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.unit.key(self.window), self.amount)?;
        match (self.scope, self.default) {
            (Scope::Child, _) => f.write_str(" (per item)"),
            (Scope::Share, _) => f.write_str(" (this pass's share, beside other runs on workers)"),
            (Scope::All, _) => f.write_str(" (config.toml)"),
            (Scope::Routine, true) => f.write_str(" (default)"),
            (Scope::Routine, false) => Ok(()),
        }
    }
}

/// A limit, and how much of it is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gauge {
    #[serde(flatten)]
    pub limit: Limit,
    pub spent: Amount,
    /// Set aside for calls in flight.
    pub reserved: Amount,
}

impl Gauge {
    pub fn new(limit: Limit, spent: u64, reserved: u64) -> Self {
        Self { limit, spent: limit.unit.times(spent), reserved: limit.unit.times(reserved) }
    }

    /// Leaving the calls in flight aside.
    pub fn left(&self) -> u64 {
        self.limit.amount.count().saturating_sub(self.spent.count())
    }

    pub fn percent(&self) -> u64 {
        self.spent.count().saturating_mul(100).checked_div(self.limit.amount.count()).unwrap_or(100)
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} spent of {}", self.spent, self.limit)
    }
}

/// A call that wants to go out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub id: String,
    pub model: String,
    /// The most input tokens that it can be billed for.
    pub input: u64,
    /// Its cap on the output of one answer.
    pub output: u64,
    /// How many answers it asks for.
    pub answers: u64,
    pub asks_long_cache: bool,
    pub price: Option<Price>,
}

impl Ask {
    /// What it is booked as if its true usage is never learnt.
    pub fn at_worst(&self, cap: u64) -> Call {
        let usage = Usage { input: self.input, output: cap.saturating_mul(self.answers), ..Usage::default() };
        let usd = self.price.as_ref().map(|price| price.at_worst(usage.input, usage.output, self.asks_long_cache));
        Call { usd, estimated: true, ..Call::new(&self.id, &self.model, usage) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// Its worst case is reserved, with this cap on its output.
    Go(u64),
    /// Calls in flight hold what it needs.
    Wait,
    Refused(Refusal),
}

/// Why a budget lets a pass go no further.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Spent(Gauge),
    /// With the least that the next call would have to reserve.
    NoRoom(Gauge, Amount),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spent(gauge) => gauge.fmt(f),
            Self::NoRoom(gauge, needs) => write!(f, "{gauge}, and the next call needs room for {needs}"),
        }
    }
}
