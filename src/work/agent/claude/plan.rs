//! What Claude Code says of its subscription. It says so after a call, and only if that has changed something.

use serde_json::Value;

use crate::model::quota::{Level, Overage, QuotaWindow, Reading, Share};
use crate::work::agent::instant;

pub fn reading(info: &Value) -> Reading {
    let level = |(window, name): (QuotaWindow, &str)| {
        // Before it gave every window, it gave the fullest at the top.
        let own = info["unifiedWindows"].get(name).or((info["rateLimitType"] == name).then_some(info))?;
        let used = Share::reported(own["utilization"].as_f64()?)?;
        Some((window, Level { used, resets_at: instant(&own["resetsAt"]), length: window.usual_length() }))
    };
    let overage = match info["overageStatus"].as_str() {
        _ if info["isUsingOverage"] == true => Overage::InUse(instant(&info["resetsAt"])),
        Some("allowed" | "allowed_warning") => Overage::Offered,
        Some("rejected") => Overage::NotOffered,
        _ => Overage::Unknown,
    };
    let windows = [(QuotaWindow::Short, "five_hour"), (QuotaWindow::Week, "seven_day")];
    Reading { levels: windows.into_iter().filter_map(level).collect(), overage }
}

/// A call that goes on at a price is `rejected` too.
pub fn is_refusal(info: &Value) -> bool {
    info["status"] == "rejected" && info["isUsingOverage"] != true
}
