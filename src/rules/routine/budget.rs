//! The `[budget]` table, of a routine or of `config.toml`, and `[prices]`.

use super::table::{Keys, Misplaced, Value};
use crate::model::fault::Diagnostic;
use crate::model::limit::{Budget, Unit, Window};
use crate::model::money::{Prices, Rates, Usd};
use crate::model::quota::{Ceiling, QuotaKeys};
use crate::model::text::quoted;

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "tokens_per_run", "tokens_per_day", "tokens_per_week", "tokens_per_month", "tokens_total",
    "usd_per_run", "usd_per_day", "usd_per_week", "usd_per_month", "usd_total",
    "quota_short", "quota_week", "overage",
];
const RATES: &[&str] = &["input", "output", "cache_read", "cache_write", "cache_write_1h"];

pub fn budget(value: Value<'_>, misplaced: Misplaced) -> Result<Budget, Diagnostic> {
    let table = value.table(&Keys { known: KEYS, misplaced })?;
    let mut budget = Budget::new();
    for (unit, window) in Unit::ALL.into_iter().flat_map(|unit| Window::ALL.map(|window| (unit, window))) {
        let written = table.read(&unit.key(window), |value| unit.read(&value.scalar()?))?;
        budget.extend(written.map(|amount| ((unit, window), amount)));
    }
    Ok(budget)
}

/// The rest of a table that [`budget`] has read.
pub fn quota(value: Value<'_>) -> Result<QuotaKeys, Diagnostic> {
    let short = |value: Value<'_>| match value.parse()? {
        Ceiling::Spare => Err(value.diagnostic("only a week has a share to spare", "write one such as \"90%\"")),
        ceiling => Ok(ceiling),
    };
    let table = value.map()?;
    Ok(QuotaKeys {
        short: table.read("quota_short", short)?,
        week: table.read("quota_week", Value::parse)?,
        overage: table.read("overage", Value::flag)?,
    })
}

pub fn prices(value: Value<'_>, misplaced: Misplaced) -> Result<Prices, Diagnostic> {
    value.map()?.values().map(|model| Ok((model.key.to_lowercase(), rates(model, misplaced)?))).collect()
}

fn rates(model: Value<'_>, misplaced: Misplaced) -> Result<Rates, Diagnostic> {
    if !model.is_table() {
        return Err(model.diagnostic("a price needs its model", "put it under a line such as [prices.\"my-model\"]"));
    }
    if let Some(rest) = model.map()?.values().find(|value| value.is_table()) {
        let fix = format!("put the name in quotes: [prices.\"{}.{}\"]", model.key, rest.key);
        return Err(rest.diagnostic("a dot splits this model's name in two", fix));
    }
    let table = model.table(&Keys { known: RATES, misplaced })?;
    let rate = |key| table.read(key, Value::parse::<Usd>);
    let needed = |key| {
        let cause = format!("the price of {} has no `{key}`", quoted(model.key));
        rate(key)?.ok_or_else(|| model.diagnostic(cause, format!("add {key} = N, in dollars for a million tokens")))
    };
    let (input, output) = (needed("input")?, needed("output")?);
    let cache_write = rate("cache_write")?.unwrap_or(input);
    Ok(Rates {
        input,
        output,
        cache_read: rate("cache_read")?.unwrap_or(input),
        cache_write,
        cache_write_1h: rate("cache_write_1h")?.unwrap_or(cache_write),
    })
}
