//! What several pages show: a run, a routine, a gauge and a moment, each with its words and its colour.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use sha2::{Digest, Sha256};

use super::advice::without_commands;
use crate::daemon::report::{QuotaStatus, Reports, RoutineStatus, words};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::limit::{Gauge, Window};
use crate::model::run::{Outcome, Run, RunState, Skip};
use crate::model::schedule_state::RoutineState;
use crate::model::text::{counted, one_line};
use crate::model::tokens::Spend;
use crate::rules::policy::tags;
use crate::system::os::clock;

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

fn label(run: &Run) -> String {
    words::waiting(run).unwrap_or_else(|| run.label().replace('_', " "))
}

/// What an agent says of `loopctl` is its own business.
fn own_or_agents(text: &str, run: &Run) -> String {
    if run.reason.as_deref() == Some(text) { without_commands(text) } else { tags::without_tags(text) }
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
        let more = json!({
            "label": label(run),
            "reason": run.reason.as_deref().map(without_commands),
            "tone": tone,
            "gist": one_line(&own_or_agents(run.gist(), run), 200),
            "when": self.moment(run.ended_at.or(run.started_at).unwrap_or(run.due_at)),
            "took": words::took(run, self.now),
            "spent": spent(&run.usage),
            "whereabouts": run.whereabouts(),
        "pr_trouble": run.pr_trouble.as_deref().map(without_commands),
            "tally": run.items.map(|tally| tally.to_string()),
            "tasks": run.progress.as_ref().map(|progress| format!("{progress} tasks")),
        });
        with(run, more)
    }

    pub fn routines(&self, reports: &Reports, all: &[RoutineStatus]) -> Result<Vec<Value>> {
        let recent = reports.outcomes(all.iter().map(|it| &it.name), RECENT)?;
        Ok(all.iter().zip(recent).map(|(it, recent)| self.routine(it, recent)).collect())
    }

    fn routine(&self, it: &RoutineStatus, recent: Vec<(RunId, Outcome)>) -> Value {
        let trouble = it.trouble.as_ref().map(|trouble| trouble.outcome.to_string().replace('_', " "));
        let (tone, label) = match (it.open_run.as_deref(), it.state) {
            _ if it.damaged.is_some() => (Tone::Bad, "damaged".to_owned()),
            (Some(Run { awaits: Some(_), .. }), _) => (Tone::Wary, "waiting for you".to_owned()),
            (Some(run @ Run { state: RunState::Running, passes: 2.., .. }), _) => {
                (Tone::Busy, format!("pass {}", run.passes))
            }
            (Some(run @ Run { state: RunState::Running | RunState::Queued, .. }), _) => (Tone::Busy, label(run)),
            (Some(run), _) => (Tone::Wary, label(run)),
            (None, RoutineState::Paused) => (Tone::Wary, it.state.to_string()),
            (None, _) if let Some(outcome) = &trouble => (Tone::Bad, outcome.clone()),
            (None, _) if is_out_of_budget(it) => (Tone::Wary, "out of budget".to_owned()),
            (None, RoutineState::Active) if it.unmet_goal().is_some() => (Tone::Wary, "goal not met".to_owned()),
            (None, RoutineState::Active) => (Tone::Good, it.state.to_string()),
            (None, RoutineState::Finished) => (Tone::Idle, it.state.to_string()),
        };
        let waiting = it.on.iter().map(|trigger| trigger.waiting).sum::<u64>();
        let paused =
            it.reason.as_deref().filter(|_| it.state == RoutineState::Paused).map(|why| format!("paused: {why}"));
        let at_work =
            it.open_run.as_deref().into_iter().chain(&it.children).filter(|run| run.state == RunState::Running);
        let without_worker = at_work.filter_map(|run| run.reason.clone()).next();
        let tone = if without_worker.is_some() { Tone::Wary } else { tone };
        let remark = paused.or(without_worker).unwrap_or_else(|| tags::without_tags(it.remark()));
        let mark =
            |(id, outcome): (RunId, Outcome)| json!({ "id": id, "outcome": outcome, "tone": self::tone(outcome) });
        let more = json!({
            "tone": tone,
            "dot": if trouble.is_some() { Tone::Bad } else { tone },
            "label": label,
            "troubled": trouble,
            "remark": one_line(&without_commands(&remark), 200),
            "reason": it.reason.as_deref().map(without_commands),
            "notes": it.notes.iter().map(|note| without_commands(note)).collect::<Vec<_>>(),
            "next": it.next_at.map(|at| self.moment(at)),
            "open_run": it.open_run.as_ref().map(|run| self.run(run)),
            "recent": recent.into_iter().map(mark).collect::<Vec<_>>(),
            "gauge": it.tightest().map(gauge),
            "events": (waiting > 0).then(|| counted(waiting, "event waits", "events wait")),
        });
        with(it, more)
    }

    /// A gauge for each window of each subscription.
    pub fn quotas(&self, all: &[QuotaStatus]) -> Vec<Value> {
        let gauge = |it: &QuotaStatus| {
            let tone = if it.is_reached() || it.overage { Tone::Bad } else { Tone::Busy };
            let overage = if it.overage { "; further calls have a price" } else { "" };
            let text = format!("{}: {}{overage}", it.agent, it.words(self.now));
            json!({ "percent": it.used.map_or(0, |used| (used.0 / 100).min(100)), "tone": tone, "text": text })
        };
        all.iter().map(gauge).collect()
    }
}

pub fn is_out_of_budget(it: &RoutineStatus) -> bool {
    it.state == RoutineState::Active && it.budget.iter().any(|it| it.limit.window != Window::Run && it.percent() >= 100)
}

/// An element's id for any text, so that an update finds the same element again.
pub fn id_for(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

/// One page of a list, from 1.
#[derive(Clone, Copy, Serialize)]
pub struct Paging {
    pub page: usize,
    pub pages: usize,
    #[serde(skip)]
    size: usize,
}

impl Paging {
    /// One past the end is the last, as the list may have shrunk.
    pub fn new(wanted: Option<usize>, total: usize, size: usize) -> Self {
        let pages = total.div_ceil(size).max(1);
        Self { page: wanted.unwrap_or(1).clamp(1, pages), pages, size }
    }

    pub fn skipped(self) -> usize {
        (self.page - 1) * self.size
    }

    pub fn of<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.skipped()).take(self.size)
    }
}

/// The versions of the costly parts that a browser has, which it sends when it only brings a page up to date.
pub fn has(have: Option<&str>, version: &str) -> bool {
    have.is_some_and(|have| have.split(',').any(|it| it == version))
}
