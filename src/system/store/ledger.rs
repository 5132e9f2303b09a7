//! The ledger, and the roll-ups that budgets read.

use jiff::ZonedDateTime;
use jiff::civil::Date;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{Db, Millis, SPEND_SUMS, spend};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::limit::{Gauge, Limit, Scope};
use crate::model::tokens::{Call, Spend, Usage};
use crate::rules::budget;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Grouping {
    #[default]
    Routine,
    Day,
    Model,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    /// The routine, day or model.
    pub key: String,
    pub calls: u64,
    #[serde(flatten)]
    pub spend: Spend,
}

/// A run, with its parent and its siblings, or with its children.
const FAMILY: &str = "SELECT coalesce(parent, id) FROM runs WHERE id = ?1 \
    UNION ALL SELECT id FROM runs WHERE parent = (SELECT coalesce(parent, id) FROM runs WHERE id = ?1)";

/// The pass that a call is booked to.
#[derive(Clone, Copy)]
pub struct Payer<'a> {
    pub routine: &'a RoutineName,
    pub run: RunId,
    pub pass: u32,
}

impl Db<'_> {
    /// Books a call once, however often it is reported, in the day of its reservation or of its first report. A
    /// reserved call that used nothing leaves no row.
    pub fn book(self, payer: Payer<'_>, call: &Call, now: &ZonedDateTime) -> Result<()> {
        let Payer { run, pass, .. } = payer;
        let day = |sql| self.value::<String>(sql, params![run, pass, call.id]);
        let reserved = day("DELETE FROM reservations WHERE run = ? AND pass = ? AND call = ? RETURNING day")?;
        if reserved.is_some() && call.is_nothing() {
            return Ok(());
        }
        let earlier = day("SELECT day FROM ledger WHERE run = ? AND pass = ? AND call = ?")?;
        if earlier.is_some() {
            self.roll_up(payer, call, -1)?;
        }
        let day = earlier.or(reserved).unwrap_or_else(|| now.date().to_string());
        let usage @ Usage { input, output, cache_read, cache_write } = call.usage.bounded();
        let (at, tokens, Call { id, model, usd, estimated, .. }) =
            (Millis(now.timestamp()), usage.budget_tokens(), call);
        self.change(
            "REPLACE INTO ledger \
             (run, pass, call, booked_at, day, model, input, output, cache_read, cache_write, tokens, usd, estimated, \
             plan_usd) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                run,
                pass,
                id,
                at,
                day,
                model,
                input,
                output,
                cache_read,
                cache_write,
                tokens,
                usd,
                estimated,
                call.spend().subscription_usd
            ],
        )?;
        self.roll_up(payer, call, 1)
    }

    /// Adds a ledger row to the roll-ups, or takes it out of them.
    fn roll_up(self, Payer { routine, run, pass }: Payer<'_>, call: &Call, sign: i8) -> Result<()> {
        self.change(
            "INSERT INTO spend \
             (routine, day, model, calls, input, output, cache_read, cache_write, tokens, estimated, usd, priced, \
             plan_usd) \
             SELECT ?5, day, model, ?4, ?4 * input, ?4 * output, ?4 * cache_read, ?4 * cache_write, ?4 * tokens, \
             ?4 * estimated, ?4 * coalesce(usd, 0), ?4 * (usd IS NOT NULL), ?4 * plan_usd \
             FROM ledger WHERE run = ?1 AND pass = ?2 AND call = ?3 \
             ON CONFLICT DO UPDATE SET calls = calls + excluded.calls, input = input + excluded.input, \
             output = output + excluded.output, cache_read = cache_read + excluded.cache_read, \
             cache_write = cache_write + excluded.cache_write, tokens = tokens + excluded.tokens, \
             estimated = estimated + excluded.estimated, usd = usd + excluded.usd, priced = priced + excluded.priced, \
             plan_usd = plan_usd + excluded.plan_usd",
            params![run, pass, call.id, sign, routine],
        )?;
        self.change(
            "UPDATE runs SET tokens = runs.tokens + ?4 * it.tokens, usd = runs.usd + ?4 * coalesce(it.usd, 0) \
             FROM (SELECT tokens, usd FROM ledger WHERE run = ?1 AND pass = ?2 AND call = ?3) AS it WHERE id = ?1",
            params![run, pass, call.id, sign],
        )?;
        Ok(())
    }

    /// How much of each limit is spent and reserved, as `routine` and its `run` see it.
    pub fn gauges(
        self,
        limits: &[Limit],
        routine: Option<&RoutineName>,
        run: Option<RunId>,
        today: Date,
    ) -> Result<Vec<Gauge>> {
        let gauge = |&limit: &Limit| {
            let days = budget::days(limit.window, today).map(|days| (days.start().to_string(), days.end().to_string()));
            let sum = |rows: &str| format!("SELECT sum({}) FROM {rows}", limit.unit);
            let [spent, reserved] = match (&days, limit.scope) {
                (None, Scope::Routine | Scope::All) => ["runs WHERE id", "reservations WHERE run"]
                    .map(|rows| self.value(&sum(&format!("{rows} IN ({FAMILY})")), [run])),
                (_, Scope::Child | Scope::Share) => {
                    ["runs WHERE id = ?", "reservations WHERE run = ?"].map(|rows| self.value(&sum(rows), [run]))
                }
                (Some((first, last)), Scope::All) => ["spend", "reservations"]
                    .map(|table| self.value(&sum(&format!("{table} WHERE day BETWEEN ? AND ?")), (first, last))),
                (Some((first, last)), Scope::Routine) => ["spend", "reservations"].map(|table| {
                    self.value(
                        &sum(&format!("{table} WHERE routine = ? AND day BETWEEN ? AND ?")),
                        (routine, first, last),
                    )
                }),
            };
            Ok(Gauge::new(limit, spent?.unwrap_or(0), reserved?.unwrap_or(0)))
        };
        limits.iter().map(gauge).collect()
    }

    /// Of one routine or all, and from a day on or for all time.
    pub fn usage(self, by: Grouping, routine: Option<&RoutineName>, since: Option<Date>) -> Result<Vec<UsageRow>> {
        let order = if by == Grouping::Day { "key" } else { "sum(tokens) DESC, key" };
        let sql = format!(
            "SELECT {by} AS key, sum(calls) AS calls, sum(priced) AS priced, {SPEND_SUMS} FROM spend \
             WHERE routine = coalesce(?, routine) AND day >= coalesce(?, day) GROUP BY key ORDER BY {order}"
        );
        self.all(&sql, params![routine, since.map(|day| day.to_string())], |row| {
            Ok(UsageRow { key: row.get("key")?, calls: row.get("calls")?, spend: spend(row)? })
        })
    }

    /// What a run has spent with its children, or one pass of it alone.
    pub fn spend_of(self, run: RunId, pass: Option<u32>) -> Result<Spend> {
        let sql = format!(
            "SELECT count(*) AS calls, count(usd) AS priced, {SPEND_SUMS} FROM ledger \
             WHERE run IN (SELECT ?1 UNION ALL SELECT id FROM runs WHERE parent = ?1 AND ?4) AND pass BETWEEN ?2 AND ?3"
        );
        Ok(self
            .first(&sql, params![run, pass.unwrap_or(0), pass.unwrap_or(u32::MAX), pass.is_none()], spend)?
            .unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use jiff::ToSpan;
    use proptest::prelude::*;

    use super::*;
    use crate::model::limit::{Unit, Window};
    use crate::model::run::{Cause, Ending, Outcome, Stretch};
    use crate::model::tokens::Tokens;
    use crate::rules::routine::tests::{seeded, snapshot};
    use crate::system::store::{NewRun, in_memory};

    proptest! {
        #![proptest_config(seeded(64))]

        /// Reports repeat and correct each other while days pass, and then the run is pruned.
        #[test]
        fn every_window_counts_each_call_once(reports in prop::collection::vec((0..12u8, 0..999u64, 0..40i64), 1..40)) {
            let connection = in_memory().unwrap();
            let (db, routine) = (Db(&connection), "r".parse().unwrap());
            let mut now: ZonedDateTime = "2027-01-20T12:00[Europe/Rome]".parse().unwrap();
            let revision = db.save_snapshot(&routine, &snapshot("prompt = 'p'"), now.timestamp()).unwrap();
            let times = Stretch::single(now.timestamp());
            let run = db.queue_run(&NewRun { routine: &routine, revision, cause: Cause::Manual, times }, now.timestamp()).unwrap();
            let mut calls = BTreeMap::new();
            for (id, count, hours) in reports {
                now += hours.hours();
                let usage = Usage { input: count, cache_read: count, ..Usage::default() };
                db.book(Payer { routine: &routine, run, pass: 1 }, &Call::new(&id.to_string(), "m", usage), &now).unwrap();
                calls.entry(id).or_insert((now.date(), 0)).1 = count + count.div_ceil(10);
            }

            let today = now.date();
            let week = |day: Date| day.iso_week_date().week();
            let expected = |window| Tokens(calls.values().filter(|(day, _)| match window {
                Window::Day => *day == today,
                Window::Week => week(*day) == week(today),
                Window::Month => day.month() == today.month(),
                Window::Run | Window::Total => true,
            }).map(|(_, tokens)| tokens).sum());
            let spent = |scope, window| {
                let limit = Limit::new(scope, window, Unit::Tokens.times(0));
                Tokens(db.gauges(&[limit], Some(&routine), Some(run), today).unwrap()[0].spent.count())
            };
            prop_assert_eq!(spent(Scope::Routine, Window::Run), expected(Window::Run));
            prop_assert_eq!(db.run(run).unwrap().usage.tokens, expected(Window::Run));

            db.end_run(&db.open_run(run).unwrap().unwrap(), &Ending::new(Outcome::Ok, ""), now.timestamp()).unwrap();
            db.delete_runs(&[run], jiff::Timestamp::MAX).unwrap();
            prop_assert!(db.run(run).is_err());
            for window in [Window::Day, Window::Week, Window::Month, Window::Total] {
                prop_assert_eq!([spent(Scope::Routine, window), spent(Scope::All, window)], [expected(window); 2]);
            }
            prop_assert_eq!(db.usage(Grouping::Model, None, None).unwrap()[0].calls, calls.len() as u64);
        }
    }
}
