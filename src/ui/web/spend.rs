//! The page of what was spent, by day, routine and model.

use axum::extract::{Query, State};
use axum::response::Response;
use jiff::ToSpan;
use serde::Deserialize;
use serde_json::json;

use super::charts;
use super::render::page;
use super::views::{self, Viewer};
use crate::daemon::report::{Grouping, Reports, UsageRow, words};
use crate::daemon::service::Service;
use crate::model::limit::{Unit, Window};
use crate::model::tokens::Spend;

const MAX_BARS: usize = 15;

#[derive(Deserialize)]
pub struct Choice {
    days: Option<u16>,
    unit: Option<Unit>,
}

pub async fn spend(State(service): State<Service>, Query(choice): Query<Choice>) -> Response {
    let (days, unit) = (choice.days.unwrap_or(30).clamp(1, 366), choice.unit.unwrap_or(Unit::Tokens));
    let context = move |reports: &Reports| {
        let viewer = Viewer::new(reports);
        let today = viewer.zone.to_datetime(viewer.now).date();
        let first = today.saturating_sub(i64::from(days - 1).days());
        let usage = |by| reports.usage(by, None, Some(first));
        let size = |spend: &Spend| if unit == Unit::Usd { spend.usd.unwrap_or_default().0 } else { spend.tokens.0 };
        let sum = |rows: &[UsageRow]| rows.iter().map(|row| row.spend).reduce(|sum, it| sum + it).unwrap_or_default();

        let by_day = usage(Grouping::Day)?;
        let dates = (0..days).map(|day| first.saturating_add(i64::from(day).days()));
        let on = |date: jiff::civil::Date| by_day.iter().find(|row| row.key == date.to_string()).map(|row| row.spend);
        let columns: Vec<_> = dates.map(|date| (date, on(date).unwrap_or_default())).collect();
        let top = charts::ceiling(columns.iter().map(|(_, spend)| size(spend)).max().unwrap_or(0));
        let columns = columns.iter().map(|(date, spend)| {
            let height = charts::share(size(spend), top);
            json!({ "day": date.strftime("%b %-d").to_string(), "height": height, "text": words::spent(spend) })
        });
        let bars = |mut rows: Vec<UsageRow>| {
            rows.sort_by_key(|row| std::cmp::Reverse(size(&row.spend)));
            let (rest, most) = (rows.split_off(MAX_BARS.min(rows.len())), rows.first().map_or(0, |it| size(&it.spend)));
            let bar = |row: &UsageRow| json!({ "key": row.key, "percent": charts::share(size(&row.spend), most), "text": words::spent(&row.spend) });
            json!({ "rows": rows.iter().map(bar).collect::<Vec<_>>(), "more": rest.len(), "rest": words::spent(&sum(&rest)) })
        };
        let total = sum(&by_day);
        let shared = reports.shared_gauges()?;
        Ok(json!({
            "days": days,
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
