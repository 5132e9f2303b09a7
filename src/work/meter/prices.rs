//! A model's price: the owner's, else that of a release which is newer than the list, else the list's.
//!
//! The list takes 19 MB and cannot be unloaded, so a short-lived copy of this binary reads it, and prints one model's
//! rates as whole numbers.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use genai_prices::{PriceRequest, Usage, UsageKey};

use crate::model::family::bare;
use crate::model::fault::{Fault, Result};
use crate::model::money::{Price, Prices, Rates, Usd};
use crate::system::os::processes::THIS_BINARY;

const NAME: &str = "loop-prices";
/// Some list prices change with the time of day.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MILLION: u64 = 1_000_000;
/// How Claude Code marks the long context window in a name.
const LONG_WINDOW: &str = "[1m]";

/// OpenAI bills a call with more input than this at twice the rate for input, and half as much again for output.
const LONG_CONTEXT: u64 = 272_000;
const ASTRA: &[(u64, Rates)] = &[(0, Rates::in_cents(800, 4000, 40)), (LONG_CONTEXT, Rates::in_cents(1600, 6000, 80))];
/// Models that the agents use and the list lacks. One goes from here when the list has it.
const NEWER: [(&str, &[(u64, Rates)]); 6] = [
    ("claude-opus-5-6", &[(0, Rates::in_cents(400, 2000, 20))]),
    ("claude-sonnet-5-6", &[(0, Rates::in_cents(200, 1000, 10))]),
    ("claude-fable-5-2", &[(0, Rates::in_cents(800, 4000, 20))]),
    ("gpt-6.2-astra", ASTRA),
    ("gpt-6.3-astra", ASTRA),
    ("gpt-6.2-sol", &[(0, Rates::in_cents(200, 1000, 10)), (LONG_CONTEXT, Rates::in_cents(400, 1500, 20))]),
];

type Question = (String, String);
static ANSWERS: Mutex<BTreeMap<Question, (Instant, Option<Price>)>> = Mutex::new(BTreeMap::new());

/// `None` for a model with no price. It blocks while the list is read.
pub fn look_up(own: &Prices, model: &str, provider: &str) -> Result<Option<Price>> {
    if let Some(rates) = overridden(own, model) {
        return Ok(Some(Price::flat(rates)));
    }
    if let Some((_, tiers)) = NEWER.iter().find(|(name, _)| stands_for(name, model)) {
        return Ok(Some(Price(tiers.to_vec())));
    }
    let question = (model.to_owned(), provider.to_owned());
    // Held throughout, so that calls which start together ask once.
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    answers.retain(|_, (asked, _)| asked.elapsed() < KEPT_FOR);
    if let Some((_, price)) = answers.get(&question) {
        return Ok(price.clone());
    }
    let failed = |error: &dyn std::fmt::Display| Fault::failed(format!("the price list cannot be read: {error}"));
    let mut reader = Command::new(THIS_BINARY);
    let output = reader.arg0(NAME).args([model, provider]).env_clear().stdin(Stdio::null()).output();
    let price: Option<Price> =
        serde_json::from_slice(&output.map_err(|error| failed(&error))?.stdout).map_err(|error| failed(&error))?;
    answers.insert(question, (Instant::now(), price.clone()));
    Ok(price)
}

fn overridden(own: &Prices, model: &str) -> Option<Rates> {
    own.get(&model.to_lowercase()).or_else(|| own.get(own.keys().find(|name| stands_for(name, model))?)).copied()
}

/// A name also stands for its dated versions, and for itself with or without a `provider/` before it.
fn stands_for(name: &str, model: &str) -> bool {
    let is_date = |rest: &str| rest.len() > 8 && rest.bytes().all(|b| b.is_ascii_digit() || b == b'-');
    let model = bare(model).trim_end_matches(LONG_WINDOW).to_lowercase();
    model.strip_prefix(bare(name)).is_some_and(|rest| rest.is_empty() || rest.starts_with('-') && is_date(rest))
}

/// Prints a price if this process was started for that.
pub fn run_if_called() -> Option<ExitCode> {
    let mut args = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned());
    args.next().filter(|name| name == NAME)?;
    let price = listed(&args.next()?, &args.next()?);
    Some(if serde_json::to_writer(std::io::stdout(), &price).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The provider at that address, else the model's maker.
fn listed(model: &str, provider: &str) -> Option<Price> {
    let model = model.trim_end_matches(LONG_WINDOW);
    let mut sources = [(model, Some(provider)), (model, None), (bare(model), None)].into_iter();
    let (model, provider) = sources.find(|(model, provider)| rates_at(model, *provider, 1).is_some())?;
    let at = |input| rates_at(model, provider, input);

    // The list offers only the cost of a call, so the sizes at which its rates step are found by halving.
    let (mut tiers, mut from, largest) = (vec![(0, at(1)?)], 1, 4 * MILLION);
    while at(from) != at(largest) && tiers.len() < 8 {
        let (rates, mut beyond) = (at(from), largest);
        while from + 1 < beyond {
            let middle = from.midpoint(beyond);
            *(if at(middle) == rates { &mut from } else { &mut beyond }) = middle;
        }
        tiers.push((from, at(beyond)?));
        from = beyond;
    }
    Some(Price(tiers))
}

/// The rates of a call with this many input tokens.
fn rates_at(model: &str, provider: Option<&str>, input: u64) -> Option<Rates> {
    let cost = |counts: &[(UsageKey, u64)]| {
        let usage: Usage = counts.iter().map(|(key, count)| (key.clone(), *count as f64)).collect();
        let request = PriceRequest::new(model, &usage);
        let request = match provider {
            Some(url) => request.with_provider_api_url(url),
            None => request,
        };
        genai_prices::calculate(&request).ok().map(|price| price.total_price)
    };
    let (fee, all) = (cost(&[])?, (UsageKey::INPUT_TOKENS, input));
    let all_as = |classes: &[UsageKey]| {
        let counts: Vec<_> = classes.iter().map(|class| (class.clone(), input)).chain([all.clone()]).collect();
        Some(Usd::from((cost(&counts)? - fee) * MILLION as f64 / input as f64))
    };
    Some(Rates {
        input: all_as(&[])?,
        cache_read: all_as(&[UsageKey::CACHE_READ_TOKENS])?,
        cache_write: all_as(&[UsageKey::CACHE_WRITE_TOKENS])?,
        cache_write_1h: all_as(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS])?,
        output: Usd::from(cost(&[all.clone(), (UsageKey::OUTPUT_TOKENS, MILLION)])? - cost(&[all])?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_gives_each_class_and_tier_as_whole_numbers() {
        let mut expected = crate::model::money::tests::tiered();
        expected.0[1].1.output = Usd(22_500_000);
        for model in ["claude-sonnet-4-5", "anthropic/claude-sonnet-4-5-20250929", "claude-sonnet-4-5[1m]"] {
            assert_eq!(listed(model, "http://127.0.0.1:9").as_ref(), Some(&expected), "{model}");
        }
        assert_eq!(listed("gpt-5.4", "https://api.openai.com/v1").unwrap().0[1].0, 272_000);
        assert_eq!(listed("no-such-model", "https://api.openai.com/v1"), None);
    }

    #[test]
    fn the_newer_models_are_those_that_the_list_lacks() {
        for (name, tiers) in NEWER {
            assert_eq!(listed(name, ""), None, "{name}");
            assert_eq!(look_up(&Prices::new(), &format!("x/{name}-20261201[1m]"), "").unwrap().unwrap().0, tiers);
        }
    }

    #[test]
    fn an_override_covers_dated_versions_and_no_other_model() {
        let own = Prices::from([("gpt-7".to_owned(), Rates::default())]);
        let is_covered = |model| overridden(&own, model).is_some();
        assert!(["GPT-7", "gpt-7-2027-01-05", "openai/gpt-7"].into_iter().all(is_covered));
        assert!(!["gpt-7-pro", "gpt-7-1", "gpt-70", "gpt"].into_iter().any(is_covered));
    }
}
