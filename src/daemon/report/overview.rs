//! Small answers that go round the reports, on a page or in a shell.

use serde::Serialize;

use super::Reports;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::limit::Gauge;
use crate::model::notice::Item;
use crate::model::run::{Outcome, Run, RunState};
use crate::model::worktree::Stage;
use crate::rules::budget;
use crate::system::os::clock;
use crate::system::store::Replies;

#[derive(Serialize)]
pub struct Header {
    /// With the requests that are read and still open.
    pub unread: u64,
    pub brake: bool,
    pub trouble: Option<String>,
}

/// What waits for a person.
pub struct Waiting {
    pub requests: Vec<Item>,
    /// Those whose branches are not merged, newest first.
    pub to_merge: Vec<Run>,
}

impl Reports {
    pub fn header(&self) -> Result<Header> {
        self.read(|db| {
            let read_and_open = db.requests()?.iter().filter(|item| item.read).count() as u64;
            let trouble = self.health.as_ref().and_then(|health| health.trouble.clone());
            Ok(Header { unread: db.unread()? + read_and_open, brake: db.is_braked()?, trouble })
        })
    }

    /// The questions and the requests for approval that are open.
    pub fn requests(&self) -> Result<Vec<Item>> {
        self.read(|db| db.requests())
    }

    pub fn waiting(&self, most: usize) -> Result<Waiting> {
        // Work that was rejected or stopped can still be merged from its own page.
        let is_wanted = |run: &Run| run.outcome != Some(Outcome::Cancelled);
        self.read(|db| {
            let kept = db.idle_worktrees(Stage::Kept)?.into_iter().rev().take(most);
            let to_merge = kept.filter_map(|id| db.run_with(id, Replies::Brief).ok()).filter(is_wanted).collect();
            Ok(Waiting { requests: db.requests()?, to_merge })
        })
    }

    /// Of each routine's latest runs, oldest first.
    pub fn outcomes<'a>(
        &self,
        routines: impl Iterator<Item = &'a RoutineName>,
        most: u32,
    ) -> Result<Vec<Vec<(RunId, Outcome)>>> {
        self.read(|db| routines.map(|name| db.outcomes(name, most)).collect())
    }

    pub fn can_continue(&self, run: &Run) -> Result<bool> {
        Ok(run.state == RunState::Ended && self.read(|db| db.has_progress(run.id))?)
    }

    pub fn shared_gauges(&self) -> Result<Vec<Gauge>> {
        let today = self.config.timezone.to_datetime(clock::now()).date();
        self.read(|db| db.gauges(&budget::shared_limits(&self.config), None, None, today))
    }

    pub fn open_runs_in(&self, state: RunState) -> Result<usize> {
        self.read(|db| Ok(db.open_runs_in(state)?.len()))
    }

    pub fn names(&self) -> Result<Vec<RoutineName>> {
        self.read(|db| db.names())
    }

    /// Reads the whole database, looking for damage.
    pub fn verify(&self) -> Result<()> {
        self.read(|db| db.verify())
    }
}
