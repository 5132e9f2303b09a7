//! Turning an agent's many partial counts into one figure for each call.

use std::collections::BTreeMap;

use super::Event;
use crate::model::tokens::{Call, Usage};

#[derive(Default)]
pub struct Calls {
    /// A call is an estimate until its last count has come.
    calls: BTreeMap<String, Call>,
    /// The agent's own totals by model, which include the calls that it does not report one by one.
    totals: Option<BTreeMap<String, Usage>>,
}

impl Calls {
    /// Counts only grow, so reports may come twice and in any order.
    pub fn report(&mut self, report: Call, events: &mut Vec<Event>) {
        let known = self.calls.get(&report.id);
        let call = known.map_or(report.clone(), |known| Call {
            usage: known.usage.combine(report.usage, u64::max),
            long_writes: known.long_writes.max(report.long_writes),
            estimated: known.estimated && report.estimated,
            ..known.clone()
        });
        if known != Some(&call) {
            events.push(Event::Usage(call.clone()));
            self.calls.insert(report.id, call);
        }
    }

    pub fn add_total(&mut self, model: String, usage: Usage) {
        let total = self.totals.get_or_insert_default().entry(model).or_default();
        *total = total.combine(usage, u64::saturating_add);
    }

    /// Books whatever the totals hold beyond the calls that were seen.
    pub fn reconcile(&mut self, events: &mut Vec<Event>) {
        let Some(totals) = self.totals.take() else { return };
        let sum = |usages: &mut dyn Iterator<Item = Usage>| {
            usages.fold(Usage::default(), |a, b| a.combine(b, u64::saturating_add))
        };
        // The totals may spell a model differently, so the overall gap bounds each model's.
        let seen = sum(&mut self.calls.values().map(|call| call.usage));
        let mut gap = sum(&mut totals.values().copied()).combine(seen, u64::saturating_sub);
        let mut shortfalls: Vec<_> = totals
            .into_iter()
            .map(|(model, total)| {
                let seen = sum(&mut self.calls.values().filter(|call| call.model == model).map(|call| call.usage));
                (total.combine(seen, u64::saturating_sub), model)
            })
            .collect();
        shortfalls.sort_by_key(|(shortfall, _)| shortfall.budget_tokens());
        for (shortfall, model) in shortfalls {
            let usage = shortfall.combine(gap, u64::min);
            gap = gap.combine(usage, u64::saturating_sub);
            if usage != Usage::default() {
                events.push(Event::Usage(Call::new(&format!("unstreamed {model}"), &model, usage)));
            }
        }
        let open: Vec<_> = self.calls.values().filter(|call| call.estimated).cloned().collect();
        open.into_iter().for_each(|call| self.report(Call { estimated: false, ..call }, events));
    }
}
