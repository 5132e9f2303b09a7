//! A price list lags behind each release. A model that it lacks must neither stop the work nor slip past a limit in
//! dollars, so under such a limit it is counted at a high price.

use crate::model::limit::{Ask, Limit, Unit};
use crate::model::money::{Price, Rates};
use crate::model::tokens::Call;

fn assumed(limits: &[Limit], model: &str) -> Option<Price> {
    limits.iter().any(|limit| limit.unit == Unit::Usd).then(|| Price::flat(Rates::assumed_for(model)))
}

/// The ask as `limits` weigh it.
pub fn priced_ask(limits: &[Limit], ask: &Ask) -> Ask {
    Ask { price: ask.price.clone().or_else(|| assumed(limits, &ask.model)), ..ask.clone() }
}

/// The call as it is booked under `limits`.
pub fn priced_call(limits: &[Limit], call: &Call) -> Call {
    match assumed(limits, &call.model).filter(|_| call.usd.is_none() && !call.usage.is_nothing()) {
        Some(price) => {
            let usd = Some(price.of(call.usage.bounded(), call.long_writes));
            Call { usd, estimated: true, is_price_assumed: true, ..call.clone() }
        }
        None => call.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::limit::{Scope, Window};
    use crate::model::money::Usd;
    use crate::model::tokens::Usage;

    #[test]
    fn only_a_call_with_no_price_under_a_limit_in_dollars_gets_one() {
        let under = |unit: Unit, model, usd| {
            let call = Call { usd, ..Call::new("c", model, Usage { input: 1000, output: 100, ..Usage::default() }) };
            let priced = priced_call(&[Limit::new(Scope::Routine, Window::Day, unit.times(1))], &call);
            (priced.usd, priced.estimated && priced.is_price_assumed)
        };
        assert_eq!(under(Unit::Usd, "claude-opus-9", None), (Some(Usd(24_000)), true));
        assert_eq!(under(Unit::Usd, "gpt-9-pro", None), (Some(Usd(87_000)), true));
        assert_eq!(under(Unit::Usd, "m", Some(Usd(0))), (Some(Usd(0)), false));
        assert_eq!(under(Unit::Tokens, "m", None), (None, false));
    }
}
