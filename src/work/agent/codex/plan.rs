//! What Codex records of its subscription, after each call's tools have run.

use serde_json::Value;

use crate::model::period::Period;
use crate::model::quota::{Level, Overage, QuotaWindow, Reading, Share};
use crate::work::agent::instant;

pub fn reading(limits: &Value) -> Reading {
    // Some models have an allowance of their own, under another id.
    if limits["limit_id"].as_str().is_some_and(|id| id != "codex") {
        return Reading::default();
    }
    let level = |(usual, name): (QuotaWindow, &str)| {
        let minutes = limits[name]["window_minutes"].as_i64().filter(|it| (1..=32 * 24 * 60).contains(it));
        let length = minutes.map_or(usual.usual_length(), Period::minutes);
        // A plan with one window has the week first.
        let window = if length > Period::hours(24) { QuotaWindow::Week } else { QuotaWindow::Short };
        let used = Share::reported(limits[name]["used_percent"].as_f64()? / 100.0)?;
        Some((window, Level { used, resets_at: instant(&limits[name]["resets_at"]), length }))
    };
    let windows = [(QuotaWindow::Short, "primary"), (QuotaWindow::Week, "secondary")];
    let mut levels: Vec<_> = windows.into_iter().filter_map(level).collect();
    // Of two of one kind, the fuller stands.
    levels.sort_by_key(|(_, level)| level.used);
    let overage = match &limits["credits"] {
        credits if credits["has_credits"] == true || credits["unlimited"] == true => Overage::Offered,
        credits if credits["has_credits"] == false => Overage::NotOffered,
        _ => Overage::Unknown,
    };
    Reading { levels: levels.into_iter().collect(), overage }
}
