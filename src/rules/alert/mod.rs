//! What is worth telling, when to tell it again, and when to try a channel again.

pub mod key;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::key::key;
use crate::model::id::RoutineName;
use crate::model::notice::{Alert, DeliveryErrorKind, Item, ItemId, Kind, Notify};
use crate::model::period::Period;
use crate::model::run::{Ending, Outcome, Run, Skip};
use crate::model::text::{clipped, printable};
use crate::rules::policy::tags::without_tags;

pub const MAX_TEXT: usize = 16 * 1024;
/// How much of its output goes with a failure.
const TAIL_LINES: usize = 10;
const GIVE_UP: Period = Period::hours(7 * 24);

impl Alert {
    pub fn new(kind: Kind, text: &str) -> Self {
        let text = printable(&clipped(text, MAX_TEXT));
        Self { kind, run: None, outcome: None, key: key(kind.into(), &text), text, about: Vec::new() }
    }
}

/// What a run that has ended has to tell. `is_repeat` is a skip that folded into a like one.
pub fn of_run(run: &Run, ending: &Ending, is_repeat: bool) -> Vec<Alert> {
    let (outcome, reason) = (ending.outcome, &ending.reason);
    let reply = without_tags(run.reply.as_deref().unwrap_or_default());
    let with_reason = |kind, more: &str| Alert::new(kind, format!("{reason}\n\n{more}").trim_end());
    let own = match outcome {
        Outcome::Ok if !ending.findings.is_empty() => None,
        Outcome::Ok if !reply.is_empty() && run.branch.is_none() && run.denial().is_none() => {
            Some(Alert::new(Kind::Finding, &reply))
        }
        Outcome::Ok | Outcome::Verified | Outcome::Reviewed | Outcome::Claimed => {
            let alert = with_reason(Kind::Finding, &reply);
            // A new commit alone is no news.
            let proved = |proof| Alert {
                key: alert.key.clone(),
                ..with_reason(Kind::Finding, &format!("Proof: {proof}\n\n{reply}"))
            };
            ending.proof.as_ref().map(proved).or(Some(alert))
        }
        Outcome::Skipped if ending.skip == Some(Skip::Budget) && !is_repeat => {
            Some(with_reason(Kind::Budget, "Its runs are skipped until there is room."))
        }
        Outcome::Quiet | Outcome::Skipped | Outcome::Cancelled => Some(with_reason(Kind::Info, "")),
        Outcome::Exhausted
        | Outcome::Stalled
        | Outcome::OverBudget
        | Outcome::TimedOut
        | Outcome::Failed
        | Outcome::Interrupted => {
            let lines: Vec<_> = reply.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            // The reason alone says whether it is the same failure.
            Some(Alert {
                key: key(outcome.into(), reason),
                ..with_reason(Kind::Failure, if reason.contains(&tail) { "" } else { &tail })
            })
        }
    };
    let own = own.map(|alert| Alert { about: ending.worked_on.clone(), ..alert });
    let findings = ending
        .findings
        .iter()
        .map(|(subject, text)| Alert { about: vec![subject.clone()], ..Alert::new(Kind::Finding, text) });
    let troubles = ending
        .troubles
        .iter()
        .map(|text| (Outcome::Failed, Alert { key: key("failed", text), ..Alert::new(Kind::Failure, text) }));
    let alerts = own.into_iter().chain(findings).map(|alert| (outcome, alert)).chain(troubles);
    alerts.map(|(outcome, alert)| Alert { run: Some(run.id), outcome: Some(outcome), ..alert }).collect()
}

/// Whether this ending shows that an earlier failure is over.
pub fn shows_health(ending: &Ending) -> bool {
    ending.outcome.is_success() || matches!(ending.skip, Some(Skip::Gate | Skip::Done))
}

/// Whether the routine's channels want to hear of it.
pub fn is_wanted(alert: &Alert, notify: &Notify) -> bool {
    match (alert.kind, &notify.on) {
        (Kind::Question | Kind::Approval | Kind::Escalation | Kind::Ready | Kind::Unhandled, _)
        | (Kind::Pause | Kind::Budget | Kind::Warning | Kind::Recovery | Kind::Blocked, _) => true,
        (kind, None) => kind != Kind::Info,
        (_, Some(on)) => on.contains(&alert.outcome.unwrap_or(Outcome::Failed)),
    }
}

/// Whether it is sent as news however often it has come before.
pub fn is_always_news(kind: Kind, notify: &Notify) -> bool {
    notify.always && matches!(kind, Kind::Finding | Kind::Failure)
}

/// The inbox item that `alert` makes or adds to, and whether to send it now. `can_send` is whether a channel wants it.
pub fn take(
    alert: Alert,
    earlier: Option<Item>,
    routine: &RoutineName,
    notify: &Notify,
    can_send: bool,
    now: Timestamp,
) -> (Item, bool) {
    let Alert { kind, run, outcome, key, text, about } = alert;
    let needs_nobody = matches!(kind, Kind::Info | Kind::Recovery);
    let (first_at, count) =
        earlier.as_ref().map_or((now, 1), |it| (it.first_at, it.count + u64::from(kind != Kind::Problem)));
    let raised = Item {
        id: earlier.as_ref().map_or(ItemId::NEW, |earlier| earlier.id),
        routine: routine.clone(),
        last_at: now,
        raised_at: now,
        read: needs_nobody,
        sent: can_send,
        // Each of these is an event of its own, which nothing repeats.
        cleared: matches!(
            kind,
            Kind::Pause | Kind::Warning | Kind::Recovery | Kind::Escalation | Kind::Ready | Kind::Unhandled
        ),
        key,
        run,
        kind,
        outcome,
        text,
        about,
        count,
        first_at,
    };
    // A daily run may end a little earlier than it did the day before.
    let slack = Period::minutes(notify.repeat_after.as_millis() / 24 / 60_000);
    let is_held = |it: &Item| {
        (it.sent || !can_send) && (kind == Kind::Problem || slack.after(now) < notify.repeat_after.after(it.raised_at))
    };
    match earlier.filter(|it| is_held(it) && !is_always_news(kind, notify)) {
        Some(held) => (Item { raised_at: held.raised_at, read: held.read, sent: held.sent, ..raised }, false),
        None => (raised, can_send),
    }
}

pub fn title(item: &Item, is_reminder: bool) -> String {
    let what = match (item.kind, item.outcome) {
        (Kind::Finding, Some(Outcome::Ok)) => String::new(),
        (Kind::Question, _) => ": a question".to_owned(),
        (Kind::Approval, _) => ": waits for approval".to_owned(),
        (Kind::Escalation, _) => ": needs your decision".to_owned(),
        (Kind::Unhandled, _) => ": events not handled".to_owned(),
        (Kind::Blocked, _) => ": a task is blocked".to_owned(),
        (Kind::Pause, _) => ": paused".to_owned(),
        (Kind::Budget, _) => ": out of budget".to_owned(),
        (Kind::Recovery, _) => ": recovered".to_owned(),
        (_, Some(outcome)) => format!(": {outcome}"),
        (kind, None) => format!(": {kind}"),
    };
    let again = if is_reminder { format!(" (again; {} times so far)", item.count) } else { String::new() };
    format!("{}{what}{again}", item.routine)
}

/// When the quiet hours let a message go.
pub fn after_quiet_hours(notify: &Notify, now: Timestamp, zone: &TimeZone) -> Timestamp {
    if notify.quiet_hours.0.is_empty() { now } else { notify.quiet_hours.closing(now, zone).unwrap_or(now) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retry {
    pub at: Timestamp,
    /// The channel's other messages wait too, which keeps their order and spares the service.
    pub holds_up_channel: bool,
    pub is_limit: bool,
}

/// When to try a message again after `attempts` earlier ones, or `None` once it has been tried for a week.
pub fn retry(failure: DeliveryErrorKind, attempts: u32, due_at: Timestamp, now: Timestamp) -> Option<Retry> {
    let doubling = |first: Period| first.times(1 << attempts.min(20)).min(Period::minutes(10));
    let (wait, holds_up_channel) = match failure {
        // In case it is this one message that the service chokes on.
        DeliveryErrorKind::Down => (doubling(Period::seconds(1)), attempts < 5),
        DeliveryErrorKind::Throttled(asked) => {
            (asked.unwrap_or(doubling(Period::seconds(5))).clamp(Period::seconds(1), Period::hours(24)), true)
        }
        DeliveryErrorKind::Misconfigured => (Period::hours(1), true),
        DeliveryErrorKind::Rejected => (Period::hours(1), false),
    };
    let is_limit = matches!(failure, DeliveryErrorKind::Throttled(_));
    (attempts < 10 || now < GIVE_UP.after(due_at)).then(|| Retry { at: wait.after(now), holds_up_channel, is_limit })
}
