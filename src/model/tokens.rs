//! Token amounts, and usage by class.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Diagnostic;
use super::money::Usd;
use super::text::{quoted, scaled};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Tokens(pub u64);

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Three or four figures, cut and never rounded up: "950", "12.3k", "2M".
impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((suffix, size)) = SCALES.into_iter().find(|(_, size)| self.0 >= *size) else {
            return self.0.fmt(f);
        };
        let (whole, hundredths) = (self.0 / size, self.0 % size / (size / 100));
        let number =
            if whole < 10 { format!("{whole}.{hundredths:02}") } else { format!("{whole}.{}", hundredths / 10) };
        write!(f, "{}{suffix}", number.trim_end_matches('0').trim_end_matches('.'))
    }
}

const SCALES: [(&str, u64); 3] = [("B", 1_000_000_000), ("M", 1_000_000), ("k", 1000)];

impl FromStr for Tokens {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let amount: String = text.to_uppercase().chars().filter(|c| !c.is_whitespace() && *c != '_').collect();
        let with_suffix = |(suffix, size): (&str, u64)| Some((amount.strip_suffix(&suffix.to_uppercase())?, size));
        let (number, size) = SCALES.into_iter().find_map(with_suffix).unwrap_or((&amount, 1));
        // With no suffix, "200.000" is two hundred to some and two hundred thousand to others.
        scaled(number, size).filter(|_| size > 1 || !number.contains('.')).map(Self).ok_or_else(|| {
            let fix = if text.contains('$') {
                "dollars go under a key such as `usd_per_day`"
            } else {
                "write 200000, \"200k\", \"1.5M\" or \"unlimited\""
            };
            Diagnostic::new(format!("{} is not a number of tokens", quoted(text)), fix)
        })
    }
}

/// What a provider bills, with the four classes apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    /// What one call counts against a budget.
    pub fn budget_tokens(self) -> Tokens {
        Tokens(self.input) + Tokens(self.cache_write) + Tokens(self.output) + Tokens(self.cache_read.div_ceil(10))
    }

    /// From an API whose count of input includes what was read from its cache and written to it.
    pub fn from_whole_input(whole: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        Self { input: whole.saturating_sub(cache_read).saturating_sub(cache_write), output, cache_read, cache_write }
    }

    pub fn whole_input(self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    pub fn is_nothing(self) -> bool {
        self == Self::default()
    }

    /// Class by class.
    pub fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: with(self.input, other.input),
            output: with(self.output, other.output),
            cache_read: with(self.cache_read, other.cache_read),
            cache_write: with(self.cache_write, other.cache_write),
        }
    }

    /// Cut to a size that no real call reaches, so that a wild report cannot overflow the ledger's sums.
    pub fn bounded(self) -> Self {
        self.combine(self, |count, _| count.min(100_000_000_000))
    }
}

/// Usage summed over calls. `tokens` is kept, because budget tokens are rounded call by call.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    #[serde(flatten)]
    pub usage: Usage,
    pub tokens: Tokens,
    /// For the calls that have a price. `None` when there are calls, and none of them has.
    pub usd: Option<Usd>,
    /// The part of `usd` that a subscription covered: what the API would have charged. Left out if there is none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub subscription_usd: Usd,
    /// How many calls have no price.
    pub unpriced: u64,
    pub estimated: bool,
}

fn is_zero(usd: &Usd) -> bool {
    usd.0 == 0
}

impl Default for Spend {
    fn default() -> Self {
        Self {
            usage: Usage::default(),
            tokens: Tokens(0),
            usd: Some(Usd(0)),
            subscription_usd: Usd(0),
            unpriced: 0,
            estimated: false,
        }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let unpriced = self.unpriced + other.unpriced;
        let priced = [self, other].into_iter().filter(|it| *it != Self::default()).filter_map(|it| it.usd);
        Self {
            usage: self.usage.combine(other.usage, u64::saturating_add),
            tokens: self.tokens + other.tokens,
            usd: priced.reduce(Usd::add).or((unpriced == 0).then_some(Usd(0))),
            subscription_usd: self.subscription_usd + other.subscription_usd,
            unpriced,
            estimated: self.estimated || other.estimated,
        }
    }
}

/// One model call. A later report with the same `id` in the same pass replaces the earlier one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub model: String,
    pub usage: Usage,
    /// How many of its cache writes are kept for an hour, which costs more.
    pub long_writes: u64,
    /// `None` until it is priced, and for a model with no price.
    pub usd: Option<Usd>,
    pub estimated: bool,
    /// Its model has no price, and `usd` is at an assumed one.
    #[serde(default)]
    pub is_price_assumed: bool,
    /// A subscription covers it.
    #[serde(default)]
    pub is_on_plan: bool,
}

impl Call {
    pub fn is_nothing(&self) -> bool {
        self.usage.is_nothing() && self.usd.is_none_or(|usd| usd.0 == 0)
    }

    pub fn new(id: &str, model: &str, usage: Usage) -> Self {
        let (id, model) = (id.to_owned(), model.to_owned());
        Self {
            id,
            model,
            usage,
            long_writes: 0,
            usd: None,
            estimated: false,
            is_price_assumed: false,
            is_on_plan: false,
        }
    }

    pub fn spend(&self) -> Spend {
        let &Self { usage, usd, estimated, .. } = self;
        let subscription_usd = usd.filter(|_| self.is_on_plan).unwrap_or_default();
        Spend { usage, tokens: usage.budget_tokens(), usd, subscription_usd, unpriced: usd.is_none().into(), estimated }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_reads_cost_a_tenth_rounded_up() {
        assert_eq!(Usage { input: 100, output: 20, cache_read: 11, cache_write: 3 }.budget_tokens(), Tokens(125));
        assert_eq!(Usage { cache_read: 1, ..Usage::default() }.budget_tokens(), Tokens(1));
    }

    #[test]
    fn amounts_are_exact_or_refused() {
        for (text, count) in [("200000", 200_000), ("200K", 200_000), ("1.5M", 1_500_000), ("2 m", 2_000_000), ("0", 0)]
        {
            assert_eq!(text.parse(), Ok(Tokens(count)), "{text}");
        }
        for text in ["", "k", "-5", "$5", "1,5M", "200.000", "1.0001k", "1e9", "99999999999999999999"] {
            assert!(text.parse::<Tokens>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_print_short() {
        let shown = [0, 950, 1000, 1059, 12_345, 100_000, 999_999, 1_500_000].map(|count| Tokens(count).to_string());
        assert_eq!(shown, ["0", "950", "1k", "1.05k", "12.3k", "100k", "999.9k", "1.5M"]);
    }
}
