//! What several pages show: a run, a routine, a gauge and a moment, each with its words and its colour.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use crate::daemon::report::{Reports, RoutineStatus, words};
use crate::model::fault::Result;
use crate::model::limit::Gauge;
use crate::model::run::{Outcome, Run, RunState, Skip};
use crate::model::schedule_state::RoutineState;
use crate::model::text::{counted, one_line};
use crate::model::tokens::Spend;
use crate::rules::policy::tags;
use crate::system::os::clock;
use crate::system::store::Db;

const RECENT: u32 = 10;

/// A class of the style sheet.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Good,
    Busy,
    Wary,
    Bad,
    Idle,
}

pub fn tone(outcome: Outcome) -> Tone {
    match outcome {
        Outcome::Ok | Outcome::Quiet | Outcome::Verified | Outcome::Reviewed => Tone::Good,
        Outcome::Claimed | Outcome::Cancelled | Outcome::Interrupted => Tone::Wary,
        Outcome::Exhausted | Outcome::Stalled | Outcome::OverBudget | Outcome::TimedOut | Outcome::Failed => Tone::Bad,
        Outcome::Skipped => Tone::Idle,
    }
}

/// The fields of `thing`, and those of `more`.
pub fn with(thing: &impl Serialize, more: Value) -> Value {
    let mut all = json!(thing);
    more.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
    all
}

pub fn spent(spend: &Spend) -> Option<String> {
    (spend.tokens.0 > 0).then(|| words::spent(spend))
}

pub fn gauge(gauge: &Gauge) -> Value {
    let tone = match gauge.percent() {
        0..80 => Tone::Busy,
        80..100 => Tone::Wary,
        _ => Tone::Bad,
    };
    let text = format!("{} / {} {}", gauge.spent, gauge.limit.amount, words::window(gauge.limit.window));
    json!({ "percent": gauge.percent().min(100), "tone": tone, "text": text })
}

/// One time and one zone for all of a page.
pub struct Viewer {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Viewer {
    pub fn new(reports: &Reports) -> Self {
        Self { now: clock::now(), zone: reports.config.timezone.clone() }
    }

    pub fn moment(&self, at: Timestamp) -> Value {
        json!({ "at": at, "relative": words::relative(at, self.now), "local": words::local(at, &self.zone) })
    }

    pub fn run(&self, run: &Run) -> Value {
        let tone = match run.outcome {
            _ if run.skip == Some(Skip::Budget) || run.state == RunState::Waiting => Tone::Wary,
            outcome => outcome.map_or(Tone::Busy, tone),
        };
        let label = if run.awaits.is_some() { "waiting for you".to_owned() } else { run.label().replace('_', " ") };
        let more = json!({
            "label": label,
            "tone": tone,
            "gist": one_line(&tags::without_tags(run.gist()), 200),
            "when": self.moment(run.ended_at.or(run.started_at).unwrap_or(run.due_at)),
            "took": words::took(run, self.now),
            "spent": spent(&run.usage),
            "whereabouts": run.whereabouts(),
            "tally": run.items.map(|tally| tally.to_string()),
            "tasks": run.progress.as_ref().map(|progress| format!("{progress} tasks")),
        });
        with(run, more)
    }

    pub fn routine(&self, db: Db<'_>, it: &RoutineStatus) -> Result<Value> {
        let last_tone = it.last_run.as_ref().and_then(|run| run.outcome).map(tone);
        let (tone, label) = match (it.open_run.as_deref(), it.state) {
            (Some(Run { awaits: Some(_), .. }), _) => (Tone::Wary, "waiting for you".to_owned()),
            (Some(run @ Run { state: RunState::Running, passes: 2.., .. }), _) => {
                (Tone::Busy, format!("pass {}", run.passes))
            }
            (Some(run @ Run { state: RunState::Running | RunState::Queued, .. }), _) => (Tone::Busy, run.label()),
            (_, RoutineState::Paused) => (Tone::Wary, it.state.to_string()),
            (Some(run), _) => (Tone::Wary, run.label()),
            (None, _) if last_tone == Some(Tone::Bad) => {
                (Tone::Bad, it.last_run.iter().map(|run| run.label().replace('_', " ")).collect())
            }
            (None, RoutineState::Active) => (Tone::Good, it.state.to_string()),
            (None, RoutineState::Finished) => (Tone::Idle, it.state.to_string()),
        };
        let recent = db.outcomes(&it.name, RECENT)?.into_iter();
        let waiting = it.on.iter().map(|trigger| trigger.waiting).sum::<u64>();
        let paused =
            it.reason.as_deref().filter(|_| it.state == RoutineState::Paused).map(|why| format!("paused: {why}"));
        let at_work =
            it.open_run.as_deref().into_iter().chain(&it.children).filter(|run| run.state == RunState::Running);
        let without_worker = at_work.filter_map(|run| run.reason.clone()).next();
        let more = json!({
            "tone": if without_worker.is_some() { Tone::Wary } else { tone },
            "label": label,
            "remark": one_line(&paused.or(without_worker).unwrap_or_else(|| tags::without_tags(it.remark())), 200),
            "next": it.next_at.map(|at| self.moment(at)),
            "open_run": it.open_run.as_ref().map(|run| self.run(run)),
            "recent": recent.map(|(id, outcome)| json!({ "id": id, "outcome": outcome, "tone": self::tone(outcome) })).collect::<Vec<_>>(),
            "gauge": it.tightest().map(gauge),
            "events": (waiting > 0).then(|| counted(waiting, "event waits", "events wait")),
        });
        Ok(with(it, more))
    }
}
