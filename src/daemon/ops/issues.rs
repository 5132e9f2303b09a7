//! Keeping an issue's event and run in step with its label.

use super::Ops;
use crate::model::event::{Arrival, Event, EventState};
use crate::model::fault::{FaultKind, Result};
use crate::model::id::RunId;
use crate::model::issue::{Issue, IssueRef, Stand};
use crate::rules::forge::issue::news;

/// `None` for what has been pruned.
fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|fault| if fault.kind == FaultKind::NotFound { Ok(None) } else { Err(fault) })
}

impl Ops<'_> {
    /// Records a new labelling with its event. `issue` has the stand for one that starts nothing.
    pub fn take_in_issue(self, mut issue: Issue, arrival: &Arrival) -> Result<()> {
        let added = self.db.add_event(&self.routine.name, &issue.source, arrival, self.now)?;
        if let Some(event) = added.filter(|_| arrival.skip.is_none()) {
            issue.stand = Stand::Accepted(event);
        }
        self.db.save_issue(&self.routine.name, &issue)
    }

    fn event_of(self, issue: &Issue) -> Result<Option<Event>> {
        if let Stand::Accepted(id) = issue.stand { if_found(self.db.event(id)) } else { Ok(None) }
    }

    /// Its label is off, or has been set anew. Returns the run to stop, which is marked so that a restart stops it too.
    pub fn withdraw_issue(self, name: &IssueRef, why: &str) -> Result<Option<RunId>> {
        let Some(issue) = self.db.issue(&self.routine.name, name)? else { return Ok(None) };
        self.db.save_issue(&self.routine.name, &Issue { is_labelled: false, is_settled: false, ..issue.clone() })?;
        let Some(event) = self.event_of(&issue)? else { return Ok(None) };
        if matches!(event.state, EventState::Waiting | EventState::Failed) {
            self.db.save_event(&Event { state: EventState::Skipped, reason: Some(why.to_owned()), ..event.clone() })?;
        }
        let run = event.run.map(|run| self.db.open_run(run)).transpose()?.flatten().map(|run| run.id);
        run.iter().try_for_each(|run| self.db.ask_to_stop(*run)).map(|()| run)
    }

    /// What its comment should say, if anything, and whether that is final.
    pub fn news_for(self, issue: &Issue, label: &str) -> Result<(Option<String>, bool)> {
        if let Stand::Declined(why) = &issue.stand {
            return Ok((
                Some(format!("Nothing was started: {why}. Read it, take the label `{label}` off, and set it again.")),
                true,
            ));
        }
        let Some(event) = self.event_of(issue)? else { return Ok((None, true)) };
        let run = event.run.map(|run| if_found(self.db.run(run))).transpose()?.flatten();
        let proposal = event.run.map(|run| self.db.proposal(run)).transpose()?.flatten();
        let (text, is_final) = news(&event, run.as_ref(), proposal.as_ref(), label);
        Ok((Some(text), is_final))
    }

    /// Whether `event` is for an issue that no longer asks for it.
    pub fn is_withdrawn(self, event: &Event) -> Result<bool> {
        let Some(name) = event.detail.issue() else { return Ok(false) };
        let issue = self.db.issue(&event.routine, name)?;
        Ok(issue.is_none_or(|it| !it.is_labelled || it.stand != Stand::Accepted(event.id)))
    }
}
