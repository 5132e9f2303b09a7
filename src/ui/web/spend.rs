//! The page of what was spent, by day, routine and model.

use axum::extract::{Query, State};
use axum::response::Response;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::json;

use super::charts;
use super::render::page;
use super::views::{self, Viewer};
use crate::daemon::report::{Grouping, Reports, UsageRow, words};
use crate::daemon::service::Service;
use crate::model::limit::{Unit, Window};
use crate::model::tokens::Spend;

/// Beyond this many days, a column is a month.
const MOST_COLUMNS: i32 = 120;

#[derive(Deserialize)]
pub struct Choice {
    /// A number, or "all".
    days: Option<String>,
    unit: Option<Unit>,
}

pub async fn spend(State(service): State<Service>, Query(choice): Query<Choice>) -> Response {
    let is_all = choice.days.as_deref() == Some("all");
    let days = (!is_all).then(|| choice.days.and_then(|days| days.parse().ok()).unwrap_or(30_u16).clamp(1, 366));
    let unit = choice.unit.unwrap_or(Unit::Tokens);
    let context = move |reports: &Reports| {
        let viewer = Viewer::new(reports);
        let today = viewer.zone.to_datetime(viewer.now).date();
        let since = days.map(|days| today.saturating_sub(i64::from(days - 1).days()));
        let usage = |by| reports.usage(by, None, since);
        let size = |spend: &Spend| if unit == Unit::Usd { spend.usd.unwrap_or_default().0 } else { spend.tokens.0 };
        let sum = |rows: &[UsageRow]| rows.iter().map(|row| row.spend).reduce(|sum, it| sum + it).unwrap_or_default();

        let by_day = usage(Grouping::Day)?;
        let spent: Vec<(Date, _)> = by_day.iter().filter_map(|row| Some((row.key.parse().ok()?, row.spend))).collect();
        let first = since.or(spent.iter().map(|(date, _)| *date).min()).unwrap_or(today).min(today);
        let by_month = (today - first).get_days() >= MOST_COLUMNS;
        let (start, step, form) =
            if by_month { (first.first_of_month(), 1.month(), "%b %Y") } else { (first, 1.day(), "%b %-d") };
        let column = |date: Date| {
            let own = spent.iter().filter(|(day, _)| (date..date.saturating_add(step)).contains(day));
            (
                date.strftime(form).to_string(),
                own.map(|(_, spend)| *spend).reduce(|sum, it| sum + it).unwrap_or_default(),
            )
        };
        let columns: Vec<_> = start.series(step).take_while(|date| *date <= today).map(column).collect();
        let top = charts::ceiling(columns.iter().map(|(_, spend)| size(spend)).max().unwrap_or(0));
        let columns = columns.iter().map(|(date, spend)| {
            let height = charts::share(size(spend), top);
            json!({ "day": date, "height": height, "text": words::spent(spend) })
        });
        let bars = |mut rows: Vec<UsageRow>| {
            rows.sort_by_key(|row| std::cmp::Reverse(size(&row.spend)));
            let most = rows.first().map_or(0, |it| size(&it.spend));
            let bar = |row: &UsageRow| json!({ "key": row.key, "percent": charts::share(size(&row.spend), most), "text": words::spent(&row.spend) });
            rows.iter().map(bar).collect::<Vec<_>>()
        };
        let total = sum(&by_day);
        let shared = reports.shared_gauges()?;
        Ok(json!({
            "days": days.map_or(json!("all"), Into::into),
        "by_month": by_month,
        "quotas": viewer.quotas(&reports.quota(None)?),
            "unit": unit,
            "total": total,
            "tokens": words::tokens(&total),
            "usd": words::dollars(&total),
            "covered": (total.subscription_usd.0 > 0).then(|| total.subscription_usd.to_string()),
            "calls": by_day.iter().map(|row| row.calls).sum::<u64>(),
            "columns": columns.collect::<Vec<_>>(),
            "scale": ([top, top / 2].map(|count| unit.times(count).to_string())),
            "routines": bars(usage(Grouping::Routine)?),
            "models": bars(usage(Grouping::Model)?),
            "shared": shared.iter().filter(|it| it.limit.window != Window::Run).map(views::gauge).collect::<Vec<_>>(),
        }))
    };
    page(&service, "spend.html", context).await
}
