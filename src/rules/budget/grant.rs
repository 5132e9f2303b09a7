//! Whether a call may go out, and with what cap on its output.

use crate::model::limit::{Amount, Ask, Gauge, Grant, Refusal, Unit};

/// With less room than this for its answer, a call is not worth its input.
pub const LEAST_OUTPUT: u64 = 1024;

/// Under a limit in dollars, `ask` must have a price: see [`super::priced_ask`].
pub fn grant(gauges: &[Gauge], ask: &Ask) -> Grant {
    let least = ask.output.min(LEAST_OUTPUT);
    let too_small = gauges.iter().filter(|gauge| needs(ask, least, gauge).count() > gauge.left());
    if let Some(gauge) = too_small.max_by_key(|gauge| gauge.limit.window) {
        return Grant::Refused(Refusal::NoRoom(*gauge, needs(ask, least, gauge)));
    }
    // The cap that it would get if it were alone. Others in flight may yet leave that much.
    let (mut fits, mut most) = (least, ask.output);
    while fits < most {
        let cap = fits + (most - fits).div_ceil(2);
        if gauges.iter().all(|gauge| needs(ask, cap, gauge).count() <= gauge.left()) {
            fits = cap;
        } else {
            most = cap - 1;
        }
    }
    let is_free =
        |gauge: &Gauge| needs(ask, fits, gauge).count() <= gauge.left().saturating_sub(gauge.reserved.count());
    if gauges.iter().all(is_free) { Grant::Go(fits) } else { Grant::Wait }
}

fn needs(ask: &Ask, cap: u64, gauge: &Gauge) -> Amount {
    let worst = ask.at_worst(cap);
    match gauge.limit.unit {
        Unit::Tokens => Amount::Tokens(worst.usage.budget_tokens()),
        Unit::Usd => Amount::Usd(worst.usd.unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::limit::{Limit, Scope, Window};
    use crate::model::money::tests::tiered;

    fn ask(input: u64, output: u64) -> Ask {
        let (id, model) = ("c".to_owned(), "m".to_owned());
        Ask { id, model, input, output, answers: 1, asks_long_cache: false, price: Some(tiered()) }
    }

    fn gauge(unit: Unit, left: u64, reserved: u64) -> Gauge {
        Gauge::new(Limit::new(Scope::Routine, Window::Day, unit.times(left + 500)), 500, reserved)
    }

    #[test]
    fn the_cap_is_lowered_to_fit_down_to_the_least() {
        let with = |left| grant(&[gauge(Unit::Tokens, left, 0)], &ask(1000, 8000));
        assert_eq!([with(9000), with(8999), with(2024)], [Grant::Go(8000), Grant::Go(7999), Grant::Go(1024)]);
        assert_eq!(with(2023), Grant::Refused(Refusal::NoRoom(gauge(Unit::Tokens, 2023, 0), Unit::Tokens.times(2024))));
    }

    #[test]
    fn a_call_that_asks_for_little_needs_no_more() {
        assert_eq!(grant(&[gauge(Unit::Tokens, 1010, 0)], &ask(1000, 10)), Grant::Go(10));
    }

    #[test]
    fn a_call_waits_for_those_in_flight_before_it_is_cut_but_not_to_be_refused() {
        let with = |left, reserved| grant(&[gauge(Unit::Tokens, left, reserved)], &ask(1000, 8000));
        assert_eq!(
            [with(10_000, 1000), with(10_000, 1001), with(5000, 1)],
            [Grant::Go(8000), Grant::Wait, Grant::Wait]
        );
        assert!(matches!(with(2000, 1), Grant::Refused(_)));
    }

    #[test]
    fn the_tightest_limit_decides_in_either_unit() {
        let gauges = [gauge(Unit::Tokens, 9000, 0), gauge(Unit::Usd, 3750 + 30_000, 0)];
        assert_eq!(grant(&gauges, &ask(1000, 8000)), Grant::Go(2000));
        assert_eq!(grant(&gauges[..1], &Ask { answers: 4, ..ask(1000, 8000) }), Grant::Go(2000));
    }
}
