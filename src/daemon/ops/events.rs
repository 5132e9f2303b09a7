//! Handing events to a run, and giving each its fate when that run ends.

use super::Ops;
use crate::model::event::{Detail, Event, EventState, Source};
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::notice::{Alert, Kind};
use crate::model::pull::{Deed, PullRef, PullWork, Push};
use crate::model::run::{Cause, Ending};
use crate::model::text::counted;
use crate::rules::lifecycle::OpenRun;
use crate::rules::triage::{decisions, fate, pacing};

const MAX_LISTED: usize = 10;

impl Ops<'_> {
    /// The events that `run` has, after taking a batch if it has none. A run that a schedule started takes none.
    pub fn take_events(self, run: &OpenRun) -> Result<Vec<Event>> {
        let (db, name) = (self.db, &self.routine.name);
        let has = self.held_by(run.id)?;
        if !has.is_empty() || !matches!(run.cause, Cause::Event | Cause::Manual) {
            return Ok(has);
        }
        let mut waiting = Vec::new();
        for subscription in &self.routine.on {
            waiting.extend(db.waiting_events(name, &subscription.source.id(), run.pull.as_ref())?);
        }
        waiting.sort_by_key(|event| event.id);
        let mut batch = pacing::batch(self.routine, waiting, run.by_hand, self.now);
        for event in &mut batch {
            (event.state, event.run) = (EventState::Taken, Some(run.id));
            db.save_event(event)?;
        }
        for mut row in db.sources(name)? {
            let has_given = batch.iter().any(|event| event.source == row.source);
            if let Some(subscription) = self.routine.subscription(&row.source).filter(|_| has_given) {
                pacing::note_start(&subscription.pacing, &mut row.starts, self.now);
                db.save_source(name, &row)?;
            }
        }
        Ok(batch)
    }

    fn held_by(self, run: RunId) -> Result<Vec<Event>> {
        Ok(self.db.events_of(run)?.into_iter().filter(|event| event.state == EventState::Taken).collect())
    }

    /// What a run on this pull request may do. `None` once it is closed.
    pub fn duty(self, name: &PullRef) -> Result<Option<PullWork>> {
        Ok(self.db.pull(&self.routine.name, name)?.and_then(|pull| {
            let Source::GithubPr(watch) = &self.routine.subscription(&pull.source)?.source else { return None };
            let (remote, may, stale, decisions) = (watch.remote.clone(), watch.may, Vec::new(), Default::default());
            Some(PullWork { pull, remote, may, stale, decisions, fetched: None, push: None })
        }))
    }

    /// `row` stands for the run from now on.
    pub(super) fn settle_events(self, run: RunId, row: RunId, ending: &Ending) -> Result<()> {
        let mut events = self.held_by(run)?;
        let is_braked = !events.is_empty() && self.db.is_braked()?;
        for event in &mut events {
            let retries = self.routine.subscription(&event.source).map_or(0, |it| it.pacing.retries);
            event.run = Some(row);
            fate::conclude(event, ending, retries, is_braked, self.now);
            match &ending.duty {
                Some(duty) if duty.stale.contains(&event.id) => {
                    (event.state, event.reason) = (EventState::Skipped, Some("the branch has moved on".to_owned()));
                }
                Some(duty) if event.state == EventState::Handled => self.decide(event, duty, retries)?,
                _ => {}
            }
            if matches!(event.state, EventState::Waiting | EventState::Cancelled) && self.is_withdrawn(event)? {
                let why = "its issue was closed, or its label was taken off";
                (event.state, event.reason) = (EventState::Cancelled, Some(why.to_owned()));
                self.db.add_to_reason(row, why)?;
            }
            if event.state != EventState::Handled && self.routine.subscription(&event.source).is_none() {
                // Without its key, so that a trigger which covers it now can raise it again.
                (event.state, event.key) = (EventState::Failed, None);
            }
            self.db.save_event(event)?;
        }
        events.retain(|event| event.state == EventState::Failed);
        self.report_unhandled(&events, Some(row))
    }

    fn decide(self, event: &mut Event, duty: &PullWork, retries: u32) -> Result<()> {
        let is_rerun = |other: &Event| {
            let act = other.decision.as_ref().and_then(|decision| decision.act.as_ref());
            other.detail.commit() == event.detail.commit()
                && act.is_some_and(|act| matches!(act.deed, Deed::Rerun { .. }))
        };
        let reruns = self.db.events_on(&event.routine, &duty.pull.name)?.into_iter().filter(is_rerun).count();
        match decisions::weigh(event, duty, reruns) {
            Some((decision, notice)) => {
                event.decision = Some(decision);
                notice.map_or(Ok(()), |notice| self.escalate(event, &notice))?;
            }
            None if matches!(event.detail, Detail::Feedback { .. }) => {
                fate::fail(event, "the agent gave no decision on it", retries, self.now);
            }
            None if duty.push == Some(Push::NothingChanged) => {
                fate::fail(event, "the agent changed nothing, and gave no decision on it", retries, self.now);
            }
            None => {}
        }
        Ok(())
    }

    pub fn escalate(self, event: &Event, text: &str) -> Result<()> {
        self.raise(Alert { run: event.run, key: format!("event {}", event.id), ..Alert::new(Kind::Escalation, text) })
    }

    /// One item for events that will get no further run.
    pub fn report_unhandled(self, events: &[Event], run: Option<RunId>) -> Result<()> {
        let Some(first) = events.first() else { return Ok(()) };
        let shown = &events[..events.len().min(MAX_LISTED)];
        let lines: Vec<_> = shown.iter().map(|event| format!("{}  {}", event.id, event.summary)).collect();
        let text = format!(
            "{} not handled: {}\n\n{}\n\n`loopctl retry {}` tries again.",
            counted(events.len() as u64, "event was", "events were"),
            first.reason.as_deref().unwrap_or_default(),
            lines.join("\n"),
            if events.len() == 1 { first.id.to_string() } else { first.routine.to_string() },
        );
        let key = format!("event {} at {}", first.id, self.now);
        self.raise(Alert { run, key, ..Alert::new(Kind::Unhandled, &text) })
    }
}
