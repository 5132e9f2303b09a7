//! `GET /metrics`. No label names a run, so the number of series follows the routines alone.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use jiff::Timestamp;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Api;
use crate::daemon::report::{Grouping, QuotaStatus, RoutineStatus, Status, UsageRow};
use crate::model::fault::{Fault, Result};
use crate::model::limit::{self, Amount};
use crate::model::run::RunState;
use crate::model::schedule_state::RoutineState;
use crate::model::tokens::Usage;

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

fn label(name: &'static str, value: impl ToString) -> (&'static str, String) {
    (name, value.to_string())
}

fn seconds(at: Timestamp) -> f64 {
    at.as_millisecond() as f64 / 1000.0
}

struct Sheet(Registry);

impl Sheet {
    fn gauge(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        series.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    fn one(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }

    fn counter(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        series.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }

    fn fleet(&mut self, status: &Status) {
        let routines = &status.routines;
        self.gauge("build_info", "The version", [(vec![label("version", env!("CARGO_PKG_VERSION"))], 1.0)]);
        self.one("healthy", "Whether runs can be recorded", status.daemon.trouble.is_none().into());
        self.one("brake", "Whether the brake is on", status.brake.into());
        self.one("inbox_unread", "Unread items", status.unread as f64);
        let outbox = status.outbox.iter().map(|it| (vec![label("channel", &it.channel)], it.waiting as f64));
        self.gauge("outbox_messages", "Messages that a channel has yet to take", outbox);
        let count =
            |state| (vec![label("state", state)], routines.iter().filter(|it| it.state == state).count() as f64);
        self.gauge(
            "routines",
            "Routines",
            [RoutineState::Active, RoutineState::Paused, RoutineState::Finished].map(count),
        );

        let each = |value: fn(&RoutineStatus) -> Option<f64>| {
            routines.iter().filter_map(move |it| Some((vec![label("routine", &it.name)], value(it)?)))
        };
        self.gauge(
            "routine_paused",
            "Whether it is paused",
            each(|it| Some((it.state == RoutineState::Paused).into())),
        );
        self.gauge("next_run_timestamp_seconds", "When it next starts", each(|it| it.next_at.map(seconds)));
        self.gauge(
            "last_run_timestamp_seconds",
            "When its last run ended",
            each(|it| it.last_run.as_ref()?.ended_at.map(seconds)),
        );
        self.gauge(
            "last_run_success",
            "Whether that run went well",
            each(|it| Some(it.last_run.as_ref()?.went_well().into())),
        );

        let own = routines.iter().flat_map(|it| it.budget.iter().map(|gauge| (it.name.as_str(), gauge)));
        let limits: Vec<_> = own.chain(status.budget.iter().map(|gauge| ("", gauge))).collect();
        let budget = |amount: fn(&limit::Gauge) -> Amount| {
            limits.iter().map(move |(routine, it)| {
                let labels =
                    vec![label("routine", routine), label("window", it.limit.window), label("unit", it.limit.unit)];
                match amount(it) {
                    Amount::Tokens(tokens) => (labels, tokens.0 as f64),
                    Amount::Usd(usd) => (labels, usd.into()),
                }
            })
        };
        self.gauge("budget_limit", "A limit; one with no routine is over all", budget(|it| it.limit.amount));
        self.gauge("budget_spent", "How much of that limit is spent", budget(|it| it.spent));
        self.quota(&status.quota);
    }

    /// A figure that is unknown has no series.
    fn quota(&mut self, all: &[QuotaStatus]) {
        let each = |value: fn(&QuotaStatus) -> Option<f64>| {
            let labels = |it: &QuotaStatus| {
                vec![label("agent", &it.agent), label("login", &it.login), label("window", it.window)]
            };
            all.iter().filter_map(move |it| Some((labels(it), value(it)?)))
        };
        self.gauge(
            "quota_used",
            "The share of a subscription's window that is used",
            each(|it| it.used.map(f64::from)),
        );
        self.gauge("quota_limit", "The share at which work stops", each(|it| it.limit.map(f64::from)));
        self.gauge("quota_reset_timestamp_seconds", "When that window resets", each(|it| it.resets_at.map(seconds)));
    }

    fn ledger(&mut self, routines: &[UsageRow], models: &[UsageRow]) {
        let series = |rows: &[UsageRow], by, value: fn(&UsageRow) -> f64| -> Vec<_> {
            rows.iter().map(|row| (vec![label(by, &row.key)], value(row))).collect()
        };
        let [budget_tokens, dollars]: [fn(&UsageRow) -> f64; 2] =
            [|row| row.spend.tokens.0 as f64, |row| row.spend.usd.unwrap_or_default().into()];
        self.counter("calls", "Model calls", series(routines, "routine", |row| row.calls as f64));
        self.counter("budget_tokens", "Tokens, as budgets count them", series(routines, "routine", budget_tokens));
        self.counter("usd", "Dollars, at list prices", series(routines, "routine", dollars));
        let covered = series(routines, "routine", |row| row.spend.subscription_usd.into());
        self.counter(
            "subscription_usd",
            "Of those, what the API would have charged for calls on a subscription",
            covered,
        );
        self.counter("model_budget_tokens", "Budget tokens by model", series(models, "model", budget_tokens));
        self.counter("model_usd", "Dollars by model", series(models, "model", dollars));
        let classes = routines.iter().flat_map(|row| {
            let Usage { input, output, cache_read, cache_write } = row.spend.usage;
            [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)]
                .map(|(class, count)| (vec![label("routine", &row.key), label("class", class)], count as f64))
        });
        self.counter("tokens", "Tokens by class", classes);
    }
}

pub async fn metrics(State(api): State<Api>) -> Result<impl IntoResponse> {
    let ended = api.ended();
    let text = api.report(move |reports| {
        let mut sheet = Sheet(Registry::with_prefix("loopd"));
        sheet.fleet(&reports.status(None)?);
        let ended = ended
            .iter()
            .map(|(name, outcome, count)| (vec![label("routine", name), label("outcome", outcome)], *count as f64));
        sheet.counter("runs", "Runs that have ended since the daemon started", ended);
        let open = |state| Ok((vec![label("state", state)], reports.open_runs_in(state)? as f64));
        let open = [RunState::Queued, RunState::Running, RunState::Waiting].into_iter().map(open);
        sheet.gauge("open_runs", "Runs that have not ended", open.collect::<Result<Vec<_>>>()?);
        sheet.ledger(&reports.usage(Grouping::Routine, None, None)?, &reports.usage(Grouping::Model, None, None)?);
        let mut text = String::new();
        encode(&mut text, &sheet.0).map_err(|error| Fault::failed(format!("cannot write the metrics: {error}")))?;
        Ok(text)
    });
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], text.await?))
}
