//! Setting a call's worst case aside before it goes out.

use jiff::ZonedDateTime;
use rusqlite::params;

use super::ledger::Payer;
use super::sql::Db;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::limit::{Ask, Grant, Limit};
use crate::model::tokens::{Call, Usage};
use crate::rules::budget;

impl Db<'_> {
    /// Reserves the call against all of `limits`, or against none. [`Self::book`] settles it.
    pub fn reserve(self, payer: Payer<'_>, ask: &Ask, limits: &[Limit], now: &ZonedDateTime) -> Result<Grant> {
        let Payer { routine, run, .. } = payer;
        let ask = &budget::priced_ask(limits, ask);
        let grant = budget::grant(&self.gauges(limits, Some(routine), Some(run), now.date())?, ask);
        if let Grant::Go(cap) = grant {
            self.set_aside(payer, &ask.at_worst(cap), now)?;
        }
        Ok(grant)
    }

    pub fn set_aside(self, Payer { routine, run, pass }: Payer<'_>, call: &Call, now: &ZonedDateTime) -> Result<()> {
        let (Call { id, model, usd, .. }, day, usage) = (call, now.date().to_string(), call.usage.bounded());
        self.change(
            "REPLACE INTO reservations (run, pass, call, routine, day, model, input, output, tokens, usd) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![run, pass, id, routine, day, model, usage.input, usage.output, usage.budget_tokens(), usd],
        )
        .map(drop)
    }

    /// Leaves out those whose calls a worker will report.
    pub fn runs_with_reservations(self) -> Result<Vec<RunId>> {
        self.all("SELECT DISTINCT run FROM reservations JOIN runs ON id = run WHERE NOT is_away", [], |row| row.get(0))
    }

    /// A run's calls in flight, each with its pass, as they would be booked if nothing more were learnt of them.
    pub fn reserved_calls(self, run: RunId) -> Result<Vec<(u32, Call)>> {
        self.all("SELECT * FROM reservations WHERE run = ?", [run], |row| {
            let usage = Usage { input: row.get("input")?, output: row.get("output")?, ..Usage::default() };
            let call = Call::new(&row.get::<_, String>("call")?, &row.get::<_, String>("model")?, usage);
            Ok((row.get("pass")?, Call { usd: row.get("usd")?, estimated: true, ..call }))
        })
    }

    /// Books what a run still has reserved, once nobody is left to settle it.
    pub fn forfeit(self, run: RunId, now: jiff::Timestamp) -> Result<()> {
        let Some(routine) = self.value("SELECT routine FROM reservations WHERE run = ?", [run])? else { return Ok(()) };
        // The zone does not matter: each is booked in the day of its reservation.
        let now = now.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let calls = self.reserved_calls(run)?;
        calls.iter().try_for_each(|(pass, call)| self.book(Payer { routine: &routine, run, pass: *pass }, call, &now))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use jiff::ToSpan;
    use jiff::civil::Date;
    use proptest::prelude::*;

    use super::*;
    use crate::model::id::RoutineName;
    use crate::model::limit::{Scope, Unit, Window};
    use crate::model::money::tests::tiered;
    use crate::model::run::{Cause, Ending, Stretch};
    use crate::rules::routine::tests::{seeded, snapshot};
    use crate::system::store::{Grouping, NewRun, in_memory};

    #[derive(Debug, Clone)]
    enum Step {
        Reserve {
            routine: usize,
            input: u64,
            output: u64,
        },
        /// One of the calls in flight used these percentages of its bounds. Two zeroes are a call that was not billed.
        Settle {
            which: prop::sample::Index,
            input: u64,
            output: u64,
        },
        Crash {
            routine: usize,
        },
        Midnight,
    }

    fn step() -> impl Strategy<Value = Step> {
        let share = || prop_oneof![Just(0), Just(100), 0..=100u64];
        prop_oneof![
            8 => (0..3usize, 1..9000u64, 1..20_000u64).prop_map(|(routine, input, output)| Step::Reserve { routine, input, output }),
            6 => (any::<prop::sample::Index>(), share(), share()).prop_map(|(which, input, output)| Step::Settle { which, input, output }),
            1 => (0..3usize).prop_map(|routine| Step::Crash { routine }),
            1 => Just(Step::Midnight),
        ]
    }

    /// A call as the provider sees it: at its worst until it is settled, and always in the day on which it went out.
    struct Sent {
        routine: usize,
        run: RunId,
        day: Date,
        call: Call,
        in_flight: bool,
    }

    fn limits() -> [Limit; 6] {
        [
            Limit::new(Scope::Routine, Window::Run, Unit::Tokens.times(60_000)),
            Limit::new(Scope::Routine, Window::Day, Unit::Usd.times(400_000)),
            Limit::new(Scope::All, Window::Day, Unit::Tokens.times(70_000)),
            Limit::new(Scope::All, Window::Week, Unit::Usd.times(1_500_000)),
            Limit::new(Scope::Routine, Window::Month, Unit::Tokens.times(90_000)),
            Limit::new(Scope::All, Window::Total, Unit::Tokens.times(300_000)),
        ]
    }

    /// What `limit` has seen settled and in flight, worked out from the calls alone.
    fn tally(sent: &[Sent], limit: Limit, routine: usize, run: RunId, day: Date) -> [u64; 2] {
        let counts = |it: &&Sent| match limit.window {
            Window::Run => it.run == run,
            _ if limit.scope == Scope::Routine && it.routine != routine => false,
            Window::Day => it.day == day,
            Window::Week => it.day.iso_week_date().week() == day.iso_week_date().week(),
            Window::Month => it.day.month() == day.month(),
            Window::Total => true,
        };
        let size = |it: &Sent| match limit.unit {
            Unit::Tokens => it.call.usage.budget_tokens().0,
            Unit::Usd => it.call.usd.unwrap().0,
        };
        [false, true].map(|in_flight| sent.iter().filter(counts).filter(|it| it.in_flight == in_flight).map(size).sum())
    }

    proptest! {
        #![proptest_config(seeded(96))]

        #[test]
        fn no_order_of_reserve_settle_crash_and_midnight_passes_a_limit_or_loses_a_call(steps in prop::collection::vec(step(), 1..70)) {
            let connection = in_memory().unwrap();
            let db = Db(&connection);
            // Two midnights on, the day, the week and the month all turn.
            let mut now: ZonedDateTime = "2027-01-30T23:59[Europe/Rome]".parse().unwrap();
            let names: [RoutineName; 3] = ["a", "b", "c"].map(|name| name.parse().unwrap());
            let start = |routine: usize, now: &ZonedDateTime| {
                let (routine, at) = (&names[routine], now.timestamp());
                let revision = db.save_snapshot(routine, &snapshot("prompt = 'p'"), at).unwrap();
                db.queue_run(&NewRun { routine, revision, cause: Cause::Manual, times: Stretch::single(at) }, at).unwrap()
            };
            let mut runs = [0, 1, 2].map(|routine| start(routine, &now));
            let mut sent = Vec::<Sent>::new();

            for (number, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Reserve { routine, input, output } => {
                        let (id, model, run) = (number.to_string(), "m".to_owned(), runs[routine]);
                        let ask = Ask { id, model, input, output, answers: 1, asks_long_cache: false, price: Some(tiered()) };
                        match db.reserve(Payer { routine: &names[routine], run, pass: 1 }, &ask, &limits(), &now).unwrap() {
                            Grant::Go(cap) => {
                                prop_assert!((output.min(1024)..=output).contains(&cap));
                                sent.push(Sent { routine, run, day: now.date(), call: ask.at_worst(cap), in_flight: true });
                            }
                            Grant::Wait => prop_assert!(sent.iter().any(|it| it.in_flight), "it waits for nothing"),
                            Grant::Refused(_) => {}
                        }
                    }
                    Step::Settle { which, input, output } => {
                        let mut open: Vec<_> = sent.iter_mut().filter(|it| it.in_flight).collect();
                        if open.is_empty() {
                            continue;
                        }
                        let it = which.get_mut(&mut open);
                        let (input, output) = (it.call.usage.input * input / 100, it.call.usage.output * output / 100);
                        let usage = Usage { input: input / 3, cache_read: input / 3, cache_write: input / 3, output };
                        it.call = Call { usd: Some(tiered().of(usage, 0)), ..Call::new(&it.call.id, "m", usage) };
                        it.in_flight = false;
                        db.book(Payer { routine: &names[it.routine], run: it.run, pass: 1 }, &it.call, &now).unwrap();
                    }
                    Step::Crash { routine } => {
                        let run = db.open_run(runs[routine]).unwrap().unwrap();
                        db.end_run(&run, &Ending::abandoned(run.cause), now.timestamp()).unwrap();
                        sent.iter_mut().filter(|it| it.routine == routine).for_each(|it| it.in_flight = false);
                        runs[routine] = start(routine, &now);
                    }
                    Step::Midnight => now += 1.day(),
                }

                let today = (0..3).map(|routine| (routine, runs[routine], now.date()));
                let views: BTreeMap<_, _> = sent.iter().map(|it| (it.routine, it.run, it.day)).chain(today).map(|it| (it, ())).collect();
                for (routine, run, day) in views.into_keys() {
                    for gauge in db.gauges(&limits(), Some(&names[routine]), Some(run), day).unwrap() {
                        let [spent, reserved] = tally(&sent, gauge.limit, routine, run, day);
                        prop_assert_eq!([gauge.spent.count(), gauge.reserved.count()], [spent, reserved], "{}", gauge.limit);
                        prop_assert!(spent + reserved <= gauge.limit.amount.count(), "{gauge}");
                    }
                }
            }
            let billed = || sent.iter().filter(|it| !it.in_flight && !it.call.usage.is_nothing());
            let rows = db.usage(Grouping::Model, None, None).unwrap();
            prop_assert_eq!(rows.iter().map(|row| row.calls).sum::<u64>(), billed().count() as u64);
            prop_assert_eq!(rows.iter().any(|row| row.spend.estimated), billed().any(|it| it.call.estimated));
        }
    }
}
