//! How much of a budget one step on a worker is given, and what that worker lets it spend.

use std::collections::{BTreeMap, HashMap};

use super::{exceeded, grant, priced_ask, priced_call, used_up};
use crate::model::limit::{Ask, Gauge, Grant, Limit, Refusal, Scope, Unit, Window};
use crate::model::tokens::Call;

/// Among how many runs a limit is shared.
#[derive(Debug, Clone, Copy)]
pub struct Sharers {
    /// The children of its fan-out that may be at work together, or 1.
    pub of_routine: u64,
    pub of_all: u64,
}

/// The gauges that the worker is to keep, with none of its spend in them yet. `None` while others hold too much.
pub fn allow(gauges: &[Gauge], sharers: Sharers) -> Option<Vec<Gauge>> {
    let share = |gauge: &Gauge| {
        gauge.left().div_ceil(match (gauge.limit.scope, gauge.limit.window) {
            (Scope::Child | Scope::Share, _) => 1,
            (Scope::Routine, _) | (Scope::All, Window::Run) => sharers.of_routine.max(1),
            (Scope::All, _) => sharers.of_all.max(sharers.of_routine).max(1),
        })
    };
    let mut kept: Vec<_> = gauges.iter().map(|it| Gauge::new(it.limit, it.spent.count(), 0)).collect();
    for unit in Unit::ALL {
        let least =
            |measure: &dyn Fn(&Gauge) -> u64| gauges.iter().filter(|it| it.limit.unit == unit).map(measure).min();
        let free = least(&|gauge| gauge.left().saturating_sub(gauge.reserved.count()));
        let Some((wanted, free)) = least(&share).zip(free) else { continue };
        if free < wanted.div_ceil(2) {
            return None;
        }
        if Some(wanted.min(free)) < least(&Gauge::left) {
            kept.push(Gauge::new(Limit::new(Scope::Share, Window::Run, unit.times(wanted.min(free))), 0, 0));
        }
    }
    Some(kept)
}

/// The most that those gauges let be spent. `None` if they have no limit in this unit.
pub fn most(gauges: &[Gauge], unit: Unit) -> Option<u64> {
    gauges.iter().filter(|gauge| gauge.limit.unit == unit).map(Gauge::left).min()
}

/// A worker's ledger for one step.
#[derive(Default)]
pub struct Purse {
    allowance: Vec<Gauge>,
    /// In the order in which they were first reported.
    booked: Vec<Call>,
    places: HashMap<String, usize>,
    reserved: BTreeMap<String, Call>,
}

impl Purse {
    pub fn new(allowance: Vec<Gauge>) -> Self {
        Self { allowance, ..Self::default() }
    }

    fn gauges(&self) -> Vec<Gauge> {
        let gauge = |it: &Gauge| {
            let size = |call: &Call| match it.limit.unit {
                Unit::Tokens => call.usage.bounded().budget_tokens().0,
                Unit::Usd => call.usd.unwrap_or_default().0,
            };
            let spent = self.booked.iter().map(size).fold(it.spent.count(), u64::saturating_add);
            Gauge::new(it.limit, spent, self.reserved.values().map(size).sum())
        };
        self.allowance.iter().map(gauge).collect()
    }

    fn limits(&self) -> Vec<Limit> {
        self.allowance.iter().map(|gauge| gauge.limit).collect()
    }

    pub fn admit(&self) -> Option<Gauge> {
        used_up(&self.gauges())
    }

    pub fn reserve(&mut self, ask: &Ask) -> Grant {
        let ask = &priced_ask(&self.limits(), ask);
        let grant = grant(&self.gauges(), ask);
        if let Grant::Go(cap) = grant {
            self.reserved.insert(ask.id.clone(), ask.at_worst(cap));
        }
        grant
    }

    pub fn book(&mut self, calls: &[Call]) -> Option<Refusal> {
        let limits = self.limits();
        for call in calls.iter().map(|call| priced_call(&limits, call)) {
            if self.reserved.remove(&call.id).is_some() && call.is_nothing() {
                continue;
            }
            match *self.places.entry(call.id.clone()).or_insert(self.booked.len()) {
                place if place < self.booked.len() => self.booked[place] = call,
                _ => self.booked.push(call),
            }
        }
        exceeded(&self.gauges()).map(Refusal::Spent)
    }

    pub fn latest(&self, count: usize) -> Vec<Call> {
        self.booked[self.booked.len().saturating_sub(count)..].to_vec()
    }

    /// With each call that was never settled, at its worst.
    pub fn bill(&self) -> Vec<Call> {
        self.booked.iter().chain(self.reserved.values()).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::tokens::Usage;
    use crate::rules::routine::tests::seeded;

    fn gauge(scope: Scope, limit: u64, spent: u64, reserved: u64) -> Gauge {
        Gauge::new(Limit::new(scope, Window::Day, Unit::Tokens.times(limit)), spent, reserved)
    }

    #[test]
    fn a_lone_run_gets_all_that_is_left_and_others_a_share_or_a_wait() {
        let given = |gauge, of_routine| most(&allow(&[gauge], Sharers { of_routine, of_all: 4 })?, Unit::Tokens);
        assert_eq!(given(gauge(Scope::Routine, 1000, 100, 0), 1), Some(900));
        assert_eq!(given(gauge(Scope::All, 1000, 200, 0), 1), Some(200));
        let beside = |reserved| given(gauge(Scope::Routine, 1000, 100, reserved), 3);
        assert_eq!([beside(0), beside(700), beside(750), beside(751)], [Some(300), Some(200), Some(150), None]);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        /// Each move starts, feeds, ends or loses the step of one of four workers.
        #[test]
        fn no_order_of_steps_and_losses_passes_the_limit_or_books_less_than_the_bill(
            moves in prop::collection::vec((0..4usize, 0..8u8, 1..4000u64, 0..=100u64), 1..200),
        ) {
            const LIMIT: u64 = 60_000;
            let (mut booked, mut billed, mut steps) = (0, 0, <[Option<(u64, Purse)>; 4]>::default());
            for (number, (worker, what, input, percent)) in moves.into_iter().enumerate() {
                let reserved = steps.iter().flatten().map(|(allowed, _)| allowed).sum();
                match (&mut steps[worker], what) {
                    (step @ None, _) => {
                        let gauges = allow(&[gauge(Scope::Routine, LIMIT, booked, reserved)], Sharers { of_routine: 3, of_all: 1 });
                        prop_assert!(gauges.is_some() || reserved > 0, "it waits for nobody");
                        *step = gauges.map(|gauges| (most(&gauges, Unit::Tokens).unwrap(), Purse::new(gauges)));
                    }
                    (step, 0) => booked += step.take().unwrap().0,
                    (step, 1) => booked += step.take().unwrap().1.bill().iter().map(|it| it.usage.budget_tokens().0).sum::<u64>(),
                    (Some((_, purse)), _) => {
                        let (id, model) = (number.to_string(), "m".to_owned());
                        let ask = Ask { id, model, input, output: 3000, answers: 1, asks_long_cache: false, price: None };
                        let Grant::Go(cap) = purse.reserve(&ask) else { continue };
                        let usage = Usage { input, output: cap * percent / 100, ..Usage::default() };
                        billed += usage.budget_tokens().0;
                        // Some are cut off, and never settled.
                        prop_assert!(what == 2 || purse.book(&[Call::new(&ask.id, "m", usage)]).is_none());
                    }
                }
                let held = booked + steps.iter().flatten().map(|(allowed, _)| allowed).sum::<u64>();
                prop_assert!(billed <= held && held <= LIMIT, "{billed} billed, {held} held");
            }
        }
    }
}
