//! Times and amounts in words, the same in a terminal and on a page.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::limit::Window;
use crate::model::money::Usd;
use crate::model::period::Period;
use crate::model::run::{Outcome, Run, RunState};
use crate::model::tokens::Spend;

/// "in 5m", "2h10m ago".
pub fn relative(moment: Timestamp, now: Timestamp) -> String {
    let (ahead, ago) = (Period::between(now, moment), Period::between(moment, now));
    match ahead.max(ago).rounded() {
        gap if gap < Period::seconds(1) => "now".to_owned(),
        gap if ahead > ago => format!("in {gap}"),
        gap => format!("{gap} ago"),
    }
}

pub fn local(moment: Timestamp, zone: &TimeZone) -> String {
    moment.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z").to_string()
}

/// A skip's row spans all that folded into it, and nobody saw when an interrupted run really ended.
pub fn took(run: &Run, now: Timestamp) -> Option<String> {
    let end = run.ended_at.or((run.state == RunState::Running).then_some(now));
    let is_known = !matches!(run.outcome, Some(Outcome::Skipped | Outcome::Interrupted));
    Some(Period::between(run.started_at?, end.filter(|_| is_known)?).rounded().to_string())
}

/// Budget tokens, with a `~` for an estimate.
pub fn tokens(spend: &Spend) -> String {
    format!("{}{}", if spend.estimated { "~" } else { "" }, spend.tokens)
}

/// With a `+` where some calls have no price. `None` where there is nothing to show.
pub fn dollars(spend: &Spend) -> Option<String> {
    let (about, more) = (if spend.estimated { "~" } else { "" }, if spend.unpriced > 0 { "+" } else { "" });
    spend.usd.filter(|_| spend.tokens.0 > 0).map(|usd| format!("{about}{usd}{more}"))
}

pub const NOT_CHARGED: &str = "what the API would have charged";

/// The same, saying what a subscription covered.
pub fn cost(spend: &Spend) -> Option<String> {
    let dollars = dollars(spend)?;
    Some(match spend.subscription_usd {
        Usd(0) => dollars,
        part if Some(part) == spend.usd => format!("{dollars} ({NOT_CHARGED})"),
        part => {
            let charged = Usd(spend.usd.unwrap_or_default().0.saturating_sub(part.0));
            format!("{dollars} ({charged} is charged, and {part} of it is {NOT_CHARGED})")
        }
    })
}

/// For a table, which then ends with [`footnote`].
pub fn marked_dollars(spend: &Spend) -> Option<String> {
    Some(dollars(spend)? + if spend.subscription_usd.0 > 0 { "*" } else { "" })
}

pub fn footnote(total: &Spend) -> Option<String> {
    let part = total.subscription_usd;
    (part.0 > 0).then(|| format!("* on a subscription, in whole or in part: {part} is {NOT_CHARGED}"))
}

/// "12.3k tokens, $0.04"
pub fn spent(spend: &Spend) -> String {
    [format!("{} tokens", tokens(spend))].into_iter().chain(cost(spend)).collect::<Vec<_>>().join(", ")
}

pub fn window(window: Window) -> &'static str {
    match window {
        Window::Run => "a run",
        Window::Day => "today",
        Window::Week => "this week",
        Window::Month => "this month",
        Window::Total => "in total",
    }
}

/// "waiting for a slot", for a run that does.
pub fn waiting(run: &Run) -> Option<String> {
    run.waits_for.map(|what| format!("waiting for {}", what.words()))
}
