//! What a run's end means for its pull request, and how many more of those a routine may have.

use super::Ops;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::notice::{Alert, Kind};
use crate::model::proposal::{Proposal, Published};
use crate::model::pull::PullRef;
use crate::model::run::Run;
use crate::model::text::counted;
use crate::rules::forge::description::is_proved;
use crate::rules::lifecycle::OpenRun;

impl Ops<'_> {
    /// In the commit that ends the run, so that no crash can come between the two.
    pub(super) fn make_due(self, run: &Run) -> Result<()> {
        if run.issue.is_some() {
            self.db.unsettle_issue_of(run.id)?;
        }
        if !is_proved(run.outcome) || run.branch.is_none() || run.pull_request.is_some() {
            return Ok(());
        }
        let proposal = match self.db.proposal(run.id)? {
            Some(known) if known.opened.is_some() || self.routine.pr.is_some() => known,
            None if self.routine.pr.is_some() => Proposal::new(run.id, run.routine.clone()),
            _ => return Ok(()),
        };
        self.db.save_proposal(&Proposal { is_due: true, trouble: None, ..proposal })
    }

    /// How many more runs may begin under `max_open`, with room kept for those of `open` that have. `None` is any number.
    pub fn room_for_proposals(self, open: &[OpenRun]) -> Result<Option<usize>> {
        let Some(most) = self.routine.pr.as_ref().and_then(|rules| rules.max_open) else { return Ok(None) };
        let live = self.db.live_proposals_of(&self.routine.name)?;
        let may_add_one = |run: &&OpenRun| {
            run.pull.is_none() && run.parallel.is_none() && run.has_begun() && live.iter().all(|it| it.run != run.id)
        };
        Ok(Some((most as usize).saturating_sub(live.len() + open.iter().filter(may_add_one).count())))
    }

    /// Whether work waits for one of its pull requests to be closed.
    pub fn is_held_by_proposals(self) -> Result<bool> {
        let open = self.db.open_runs_of(&self.routine.name)?;
        let has_events = || self.db.queues(&self.routine.name).map(|all| all.iter().any(|queue| queue.pull.is_none()));
        Ok(open.iter().any(OpenRun::waits_for_pull_requests)
            || (self.room_for_proposals(&open)? == Some(0) && has_events()?))
    }

    pub fn tell_of_max_open(self) -> Result<()> {
        let live = self.db.live_proposals_of(&self.routine.name)?;
        let urls: Vec<_> = live.iter().filter_map(Proposal::open).map(|it| it.url.clone()).collect();
        if self.routine.pr.as_ref().and_then(|rules| rules.max_open).is_none_or(|most| urls.len() < most as usize) {
            return Ok(());
        }
        let text = format!(
            "{} open, which is its max_open. Further work waits until one is merged or closed.\n\n{}",
            counted(urls.len() as u64, "pull request is", "pull requests are"),
            urls.join("\n")
        );
        self.raise(Alert::new(Kind::Warning, &text))
    }

    /// Changes the proposal that opened this pull request, if one of the routine's did.
    fn change_proposal(self, name: &PullRef, change: impl FnOnce(&mut Proposal)) -> Result<bool> {
        let live = self.db.live_proposals_of(&self.routine.name)?;
        let Some(mut proposal) = live.into_iter().find(|it| it.open().is_some_and(|it| it.name == *name)) else {
            return Ok(false);
        };
        change(&mut proposal);
        self.db.save_proposal(&proposal).map(|()| true)
    }

    pub fn close_proposal(self, name: &PullRef) -> Result<bool> {
        self.change_proposal(name, |it| it.opened.iter_mut().for_each(|it| it.is_closed = true))
    }

    pub fn note_marked(self, name: &PullRef, refusal: Option<String>) -> Result<()> {
        self.change_proposal(name, |it| it.opened.iter_mut().for_each(|it| it.awaits_green = false))?;
        let cure = "That takes the permissions \"Pull requests: write\" and \"Contents: write\".";
        let text = refusal.map(|why| format!("{name} is green, and is still a draft: {why}\n\n{cure}"));
        text.map_or(Ok(()), |text| self.raise(Alert::new(Kind::Escalation, &text)))
    }

    pub fn tell_published(self, run: &Run, published: &Published) -> Result<()> {
        let text =
            [published.to_string()].into_iter().chain(published.warnings.clone()).collect::<Vec<_>>().join("\n\n");
        let key = format!("pull request of run {} at {}", run.id, self.now);
        self.raise(Alert { run: Some(run.id), outcome: run.outcome, key, ..Alert::new(Kind::Finding, &text) })
    }

    pub fn tell_unpublished(self, run: RunId, fault: &Fault) -> Result<()> {
        let way_on =
            if fault.may_pass { "loopd keeps trying".to_owned() } else { format!("`loopctl pr {run}` tries again") };
        let text = format!(
            "The work of run {run} has not reached a pull request: {fault}\n\nIts branch is kept, and {way_on}."
        );
        self.raise(Alert {
            run: Some(run),
            key: format!("no pull request for run {run}"),
            ..Alert::new(Kind::Escalation, &text)
        })
    }
}
