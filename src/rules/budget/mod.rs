//! What may be spent: the limits in force, their calendar windows, and when one binds.

pub mod allowance;
mod assumed;
mod grant;

use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::Date;

pub use self::assumed::{priced_ask, priced_call};
pub use self::grant::grant;
use crate::model::config::Config;
use crate::model::fan::Part;
use crate::model::limit::{Amount, Budget, Gauge, Limit, Scope, Unit, Window};
use crate::model::routine::Routine;
use crate::model::tokens::Tokens;

const DEFAULT_PER_RUN: Tokens = Tokens(2_000_000);
const DEFAULT_PER_DAY: Tokens = Tokens(5_000_000);
pub const WARN_AT_PERCENT: u64 = 80;

/// The routine's own limits, with the defaults. "unlimited" lifts the default of its own key and no other.
pub fn own_limits(routine: &Routine) -> Vec<Limit> {
    if !routine.calls_model() {
        return Vec::new();
    }
    let mut limits = written(&routine.budget, Scope::Routine);
    let none_wider = limits.iter().all(|limit| limit.window == Window::Run);
    let defaults = [
        (Window::Run, DEFAULT_PER_RUN, limits.is_empty()),
        (
            Window::Day,
            DEFAULT_PER_DAY,
            none_wider && (routine.schedule.trigger.is_schedule() || !routine.on.is_empty()),
        ),
    ];
    for (window, tokens, applies) in defaults {
        if applies && !routine.budget.contains_key(&(Unit::Tokens, window)) {
            limits.push(Limit { default: true, ..Limit::new(Scope::Routine, window, Amount::Tokens(tokens)) });
        }
    }
    limits
}

pub fn shared_limits(config: &Config) -> Vec<Limit> {
    written(&config.budget, Scope::All)
}

/// Every limit that a run of `routine` answers to.
pub fn limits(routine: &Routine, config: &Config) -> Vec<Limit> {
    let shared = if routine.calls_model() { shared_limits(config) } else { Vec::new() };
    let each = routine.each.as_ref().filter(|_| routine.calls_model() && !matches!(routine.part, Part::Parent(_)));
    [own_limits(routine), shared, each.map(|each| written(&each.budget, Scope::Child)).unwrap_or_default()].concat()
}

/// With the limits that `loopctl continue` gave one run in place of its routine's own.
pub fn with_allowance(mut limits: Vec<Limit>, allowance: &[Limit]) -> Vec<Limit> {
    limits.retain(|limit| {
        allowance.iter().all(|it| (it.scope, it.window, it.unit) != (limit.scope, limit.window, limit.unit))
    });
    [&limits, allowance].concat()
}

fn written(budget: &Budget, scope: Scope) -> Vec<Limit> {
    budget.iter().filter_map(|(&(_, window), amount)| Some(Limit::new(scope, window, (*amount)?))).collect()
}

/// The days that `window` covers when it is `today`. A run is not a stretch of days.
pub fn days(window: Window, today: Date) -> Option<RangeInclusive<Date>> {
    Some(match window {
        Window::Run => return None,
        Window::Day => today..=today,
        Window::Week => {
            let monday = today.saturating_sub(i64::from(today.weekday().to_monday_zero_offset()).days());
            monday..=monday.saturating_add(6.days())
        }
        Window::Month => today.first_of_month()..=today.last_of_month(),
        Window::Total => Date::MIN..=Date::MAX,
    })
}

/// A limit with nothing left, which admits no new pass. The widest is named, as it lasts longest.
pub fn used_up(gauges: &[Gauge]) -> Option<Gauge> {
    gauges.iter().copied().filter(|gauge| gauge.left() == 0).max_by_key(|gauge| gauge.limit.window)
}

/// A limit that has been passed, which stops a pass. A last call that lands exactly on a limit may finish.
pub fn exceeded(gauges: &[Gauge]) -> Option<Gauge> {
    let passed = gauges.iter().copied().filter(|gauge| gauge.spent.count() > gauge.limit.amount.count());
    passed.max_by_key(|gauge| gauge.limit.window)
}

/// Whether its owner should hear that a window is running out. One that is used up has an alert of its own.
pub fn is_nearly_spent(gauge: &Gauge) -> bool {
    gauge.limit.window != Window::Run && (WARN_AT_PERCENT..100).contains(&gauge.percent())
}

/// The most that the limits in `unit` let one day cost, with the one that holds it there. `runs` is `None` when nothing
/// bounds them.
pub fn worst_day(limits: &[Limit], unit: Unit, runs: Option<u64>) -> Option<(Amount, Limit)> {
    let ceiling = |limit: &Limit| match limit.window {
        Window::Run => runs.map(|runs| (unit.times(limit.amount.count().saturating_mul(runs)), *limit)),
        _ => Some((limit.amount, *limit)),
    };
    limits.iter().filter(|limit| limit.unit == unit).filter_map(ceiling).min_by_key(|(most, _)| most.count())
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::rules::routine::tests::routine;

    fn shown(toml: &str) -> String {
        own_limits(&routine(toml)).iter().map(Limit::to_string).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn defaults_fill_only_what_is_left_open() {
        let scheduled = |budget: &str| shown(&format!("prompt = 'p'\nevery = '1h'\n[budget]\n{budget}"));
        assert_eq!(shown("prompt = 'p'"), "tokens_per_run = 2M (default)");
        assert_eq!(shown("shell = 'true'\nevery = '1h'"), "");
        assert_eq!(scheduled(""), "tokens_per_run = 2M (default), tokens_per_day = 5M (default)");
        assert_eq!(scheduled("tokens_per_run = 9"), "tokens_per_run = 9, tokens_per_day = 5M (default)");
        assert_eq!(scheduled("tokens_per_week = 9"), "tokens_per_week = 9");
        assert_eq!(scheduled("usd_per_run = 0.5"), "usd_per_run = $0.50, tokens_per_day = 5M (default)");
        assert_eq!(scheduled("usd_total = '$9'"), "usd_total = $9");
        assert_eq!(scheduled("tokens_per_day = 'unlimited'"), "tokens_per_run = 2M (default)");
        assert_eq!(scheduled("tokens_per_run = 'unlimited'"), "tokens_per_day = 5M (default)");
    }

    #[test]
    fn weeks_run_from_monday_across_the_new_year() {
        assert_eq!(days(Window::Week, date(2027, 1, 3)), Some(date(2026, 12, 28)..=date(2027, 1, 3)));
        assert_eq!(days(Window::Week, date(2027, 1, 4)), Some(date(2027, 1, 4)..=date(2027, 1, 10)));
        assert_eq!(days(Window::Month, date(2028, 2, 9)), Some(date(2028, 2, 1)..=date(2028, 2, 29)));
    }

    #[test]
    fn a_limit_that_is_met_admits_nothing_and_stops_nothing() {
        let limit = Limit::new(Scope::Routine, Window::Day, Unit::Tokens.times(10));
        let at = |spent| [Gauge::new(limit, spent, 5)];
        let verdicts = [9, 10, 11].map(|spent| (used_up(&at(spent)).is_some(), exceeded(&at(spent)).is_some()));
        assert_eq!(verdicts, [(false, false), (true, false), (true, true)]);
    }

    #[test]
    fn the_worst_day_names_the_limit_that_binds_first() {
        let limits = own_limits(&routine("prompt = 'p'\nevery = '1h'"));
        let worst = |runs| worst_day(&limits, Unit::Tokens, runs).map(|(most, limit)| (most.count(), limit.window));
        assert_eq!(worst(Some(2)), Some((4_000_000, Window::Run)));
        assert_eq!(worst(Some(24)), Some((5_000_000, Window::Day)));
        assert_eq!(worst_day(&limits[..1], Unit::Tokens, None), None);
        assert_eq!(worst_day(&limits, Unit::Usd, Some(2)), None);
    }
}
