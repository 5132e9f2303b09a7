//! Dollars, as whole millionths, and what a model's tokens cost.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::fault::Diagnostic;
use super::text::{quoted, scaled};
use super::tokens::{Tokens, Usage};

const MILLION: u64 = 1_000_000;

/// Millionths of a dollar. JSON has it as a number of dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
pub struct Usd(pub u64);

impl Usd {
    /// A billion dollars: more than any limit, and small enough that a float holds it exactly.
    const MOST: u64 = 1_000_000_000 * MILLION;

    /// With all its decimals: "0.015600".
    pub fn exact(self) -> String {
        format!("{}.{:06}", self.0 / MILLION, self.0 % MILLION)
    }
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> Self {
        usd.0 as f64 / 1e6
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Cut and never rounded up: "$5", "$12.34", "$0.0156".
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = self.exact();
        let dropped = match self.0 {
            0..100 => 0,
            100..MILLION => 2,
            _ => 4,
        };
        let short = exact[..exact.len() - dropped].trim_end_matches('0');
        match short.split_once('.') {
            Some((whole, cents)) if !cents.is_empty() => write!(f, "${whole}.{cents:0<2}"),
            _ => write!(f, "${}", self.0 / MILLION),
        }
    }
}

impl FromStr for Usd {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let bare: String = text.to_lowercase().chars().filter(|c| !c.is_whitespace() && *c != '_').collect();
        let number = ["$", "usd"].into_iter().find_map(|mark| bare.strip_prefix(mark).or(bare.strip_suffix(mark)));
        let number = number.unwrap_or(&bare);
        let (number, size) = number.strip_suffix('k').map_or((number, MILLION), |number| (number, 1000 * MILLION));
        scaled(number, size).filter(|count| *count <= Self::MOST).map(Self).ok_or_else(|| {
            Diagnostic::new(
                format!("{} is not an amount of dollars", quoted(text)),
                "write 5, 0.25 or \"$5\", with no comma and six decimals at most",
            )
        })
    }
}

/// The price of a million tokens of each class.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
    pub cache_read: Usd,
    pub cache_write: Usd,
    /// A write to a cache that is kept for an hour.
    pub cache_write_1h: Usd,
}

impl Rates {
    /// From cents for a million tokens. Writes to the cache cost what Anthropic and OpenAI ask: a quarter more than
    /// input, or twice as much for an hour.
    pub const fn in_cents(input: u64, output: u64, cache_read: u64) -> Self {
        const CENT: u64 = MILLION / 100;
        Self {
            input: Usd(input * CENT),
            output: Usd(output * CENT),
            cache_read: Usd(cache_read * CENT),
            cache_write: Usd(input * CENT * 5 / 4),
            cache_write_1h: Usd(input * CENT * 2),
        }
    }

    /// For a model with no price, under a limit in dollars: above every current model of its sort.
    pub fn assumed_for(model: &str) -> Self {
        let is_openai_pro = matches!(Family::of(model), Family::Gpt(_) | Family::OSeries) && model.contains("-pro");
        if is_openai_pro { Self::in_cents(6000, 27_000, 6000) } else { Self::in_cents(1600, 8000, 160) }
    }

    fn max(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
            cache_read: self.cache_read.max(other.cache_read),
            cache_write: self.cache_write.max(other.cache_write),
            cache_write_1h: self.cache_write_1h.max(other.cache_write_1h),
        }
    }
}

/// What its owner is told of a model that is counted at [`Rates::assumed_for`].
pub fn assumed_price_notice(model: &str) -> String {
    let Rates { input, output, .. } = Rates::assumed_for(model);
    format!(
        "the model `{model}` has no price in loopd's list, so limits in dollars count it at a high estimate: {input} in \
         and {output} out, for a million tokens; to correct that, give its `input` and `output` under [prices.{model:?}] \
         in config.toml, and run `loopctl reload`"
    )
}

/// The rates for a call with more than so many input tokens.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price(pub Vec<(u64, Rates)>);

/// `[prices]`, by model.
pub type Prices = BTreeMap<String, Rates>;

impl Price {
    pub fn flat(rates: Rates) -> Self {
        Self(vec![(0, rates)])
    }

    /// One that no call at any of `prices` can cost more than.
    pub fn dearest_of(prices: impl IntoIterator<Item = Self>) -> Self {
        Self::flat(prices.into_iter().flat_map(|price| price.0).fold(Rates::default(), |most, (_, it)| most.max(it)))
    }

    pub fn is_free(&self) -> bool {
        self.0.iter().all(|(_, rates)| *rates == Rates::default())
    }

    /// The tiers that a call of at most `input` tokens can fall in, the last of them its own.
    fn tiers(&self, input: u64) -> impl Iterator<Item = Rates> {
        self.0.iter().filter(move |(above, _)| *above < input.max(1)).map(|(_, rates)| *rates)
    }

    /// What one call costs, rounded up. `long_writes` is how many of its cache writes are for an hour.
    pub fn of(&self, usage: Usage, long_writes: u64) -> Usd {
        let rates = self.tiers(usage.whole_input()).last().unwrap_or_default();
        let long_writes = long_writes.min(usage.cache_write);
        cost(&[
            (usage.input, rates.input),
            (usage.output, rates.output),
            (usage.cache_read, rates.cache_read),
            (usage.cache_write - long_writes, rates.cache_write),
            (long_writes, rates.cache_write_1h),
        ])
    }

    /// The most that a call of at most this size can cost, whichever class its input is billed in.
    pub fn at_worst(&self, input: u64, output: u64, asks_long_cache: bool) -> Usd {
        let in_tier = |rates: Rates| {
            let long = if asks_long_cache { rates.cache_write_1h } else { Usd(0) };
            let dearest = rates.input.max(rates.cache_read).max(rates.cache_write).max(long);
            cost(&[(input, dearest), (output, rates.output)])
        };
        self.tiers(input).map(in_tier).max().unwrap_or_default()
    }

    /// The most that so many budget tokens can cost. Ten cache reads count as one.
    pub fn of_budget(&self, tokens: Tokens) -> Usd {
        let each = |it: Rates| [it.input, it.output, it.cache_write, it.cache_write_1h, Usd(it.cache_read.0 * 10)];
        // No budget of this size has room for a call in a tier above ten times it.
        cost(&[(tokens.0, self.tiers(tokens.0.saturating_mul(10)).flat_map(each).max().unwrap_or_default())])
    }
}

/// Cut to a million dollars, so that a wild report cannot overflow the ledger's sums.
fn cost(parts: &[(u64, Usd)]) -> Usd {
    let each = parts.iter().map(|(count, rate)| u128::from(*count) * u128::from(rate.0));
    Usd(each.fold(0, u128::saturating_add).div_ceil(MILLION.into()).min((MILLION * MILLION).into()) as u64)
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::rules::routine::tests::seeded;

    /// $3 in and $15 out, and twice that beyond 200k tokens of input.
    pub fn tiered() -> Price {
        let rates = |times: u64| {
            let [input, output, cache_read, cache_write, cache_write_1h] =
                [3_000_000, 15_000_000, 300_000, 3_750_000, 6_000_000].map(|rate| Usd(rate * times));
            Rates { input, output, cache_read, cache_write, cache_write_1h }
        };
        Price(vec![(0, rates(1)), (200_000, rates(2))])
    }

    #[test]
    fn amounts_are_exact_or_refused() {
        for (text, count) in [("5", 5_000_000), ("$ 0.1", 100_000), (".25$", 250_000), ("1.5K USD", 1_500_000_000)] {
            assert_eq!(text.parse(), Ok(Usd(count)), "{text}");
        }
        for text in ["", "$", "-5", "1,000", "0,5", "€5", "5M", "0.0000001", "1e3", "inf", "1000000001"] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_print_short() {
        let shown =
            [0, 7, 15_699, 500_000, 5_000_000, 5_009_999, 12_349_999, 100_000_000].map(|it| Usd(it).to_string());
        assert_eq!(shown, ["$0", "$0.000007", "$0.0156", "$0.50", "$5", "$5", "$12.34", "$100"]);
    }

    #[test]
    fn each_class_has_its_rate_and_all_the_input_decides_the_tier() {
        let usage = Usage { input: 1000, output: 100, cache_read: 10_001, cache_write: 300 };
        assert_eq!(tiered().of(usage, 100), Usd(3000 + 1500 + 3001 + 750 + 600));
        let long = |cache_read| tiered().of(Usage { input: 1000, cache_read, ..Usage::default() }, 0);
        assert_eq!([long(199_000), long(199_010)], [Usd(3000 + 59_700), Usd(6000 + 119_406)]);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn no_call_costs_more_than_its_worst_case(counts: [u16; 5], slack in 0..300_000u64, long: bool) {
            let [input, output, cache_read, cache_write, long_writes] = counts.map(|count| u64::from(count) * 2);
            let usage = Usage { input, output, cache_read, cache_write };
            let worst = tiered().at_worst(usage.whole_input() + slack, output, long);
            let cost = tiered().of(usage, if long { long_writes } else { 0 });
            prop_assert!(cost <= worst);
        }

        #[test]
        fn json_keeps_every_millionth(count in 0..=Usd::MOST) {
            prop_assert_eq!(serde_json::from_str::<Usd>(&serde_json::to_string(&Usd(count)).unwrap()).unwrap(), Usd(count));
        }
    }
}
