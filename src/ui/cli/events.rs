//! `loopctl events` and `retry`

use reqwest::Method;

use super::Cli;
use super::style::{self, BAD, BUSY, DIM, GOOD, WARY, paint, plain};
use crate::daemon::command::Receipt;
use crate::model::event::{Event, EventState};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, Target};
use crate::model::period::Period;
use crate::model::pull::Deed;
use crate::model::text::{counted, one_line};
use crate::system::os::clock;

/// Of a run's events, how many `show` lists.
const MAX_SHOWN: usize = 20;

impl Cli {
    pub(super) async fn events(&self, name: Option<RoutineName>, count: u32) -> Result<()> {
        let query = [("routine", name.as_ref().map(RoutineName::to_string)), ("n", Some(count.to_string()))];
        let events = self.client.read("events", &query, |reports| reports.events(name.as_ref(), count)).await?;
        self.print(&events, |events| {
            let row = |event: &Event| {
                let run = event.run.map_or(paint(DIM, "-"), plain);
                vec![plain(event.id), plain(&event.routine), style::relative(event.at, clock::now()), state(event), run]
            };
            let table = style::table(&["EVENT", "ROUTINE", "CAME", "STATE", "RUN"], &[0, 4], events.iter().map(row));
            let remarks: Vec<_> = events
                .iter()
                .map(|it| [one_line(&it.summary, 70)].into_iter().chain(sequel(it)).collect::<Vec<_>>().join(" · "))
                .collect();
            if events.is_empty() {
                "No events yet.".to_owned()
            } else {
                style::with_remarks(&table, remarks.iter().map(String::as_str))
            }
        });
        Ok(())
    }

    /// A number is an event's id.
    pub(super) async fn retry(&self, target: Target) -> Result<()> {
        let path = match target {
            Target::Run(id) => format!("events/{id}/retry"),
            Target::Routine(name) => format!("routines/{name}/retry"),
        };
        let receipt: Receipt = self.client.change(Method::POST, &path, &()).await?;
        self.print(&receipt, |receipt| match receipt.events.len() {
            0 => "no event had failed or been cancelled; one that was skipped is retried by its id".to_owned(),
            count => format!("{} again", counted(count as u64, "event waits", "events wait")),
        });
        Ok(())
    }
}

fn state(event: &Event) -> String {
    let style = match event.state {
        EventState::Waiting => WARY,
        EventState::Taken => BUSY,
        EventState::Handled => GOOD,
        EventState::Skipped | EventState::Cancelled => DIM,
        EventState::Failed => BAD,
    };
    let is_held =
        event.state == EventState::Waiting && Period::between(clock::now(), event.not_before) >= Period::seconds(1);
    paint(style, event.state)
        + &if is_held { format!(", due {}", style::relative(event.not_before, clock::now())) } else { String::new() }
}

/// What was decided about it, or why it is not handled.
fn sequel(event: &Event) -> Option<String> {
    let Some(decision) = &event.decision else { return event.reason.clone() };
    let done = match decision.act.as_ref().map(|act| (&act.deed, act.done)) {
        Some((Deed::Reply { .. }, true)) => ", replied",
        Some((Deed::Reply { .. }, false)) => ", reply to come",
        Some((Deed::Rerun { .. }, true)) => ", done",
        Some((Deed::Rerun { .. }, false)) => ", to come",
        None if decision.needs_owner => ", left to you",
        None => "",
    };
    Some(format!("{}{done}: {}", decision.choice, decision.text))
}

/// For `show`.
pub fn listed(events: &[Event]) -> Option<String> {
    let entry = |event: &Event| {
        let sequel = sequel(event).map(|it| format!("\n  {}", paint(DIM, one_line(&it, 300)))).unwrap_or_default();
        format!("{} {}: {}{sequel}", event.id, state(event), one_line(&event.summary, 120))
    };
    let more = events
        .len()
        .checked_sub(MAX_SHOWN)
        .filter(|more| *more > 0)
        .map(|more| paint(DIM, format!("… and {more} more")));
    (!events.is_empty()).then(|| events.iter().take(MAX_SHOWN).map(entry).chain(more).collect::<Vec<_>>().join("\n"))
}
