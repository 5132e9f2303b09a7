//! Small answers that go round the reports, on a page or in a shell.

use std::path::PathBuf;

use serde::Serialize;

use super::{Explanation, Reports, explain};
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::limit::Gauge;
use crate::model::notice::Item;
use crate::model::run::{Outcome, Run, RunState};
use crate::model::worktree::Worktree;
use crate::rules::{budget, routine};
use crate::system::os::clock;
use crate::system::store::Replies;

#[derive(Serialize)]
pub struct Header {
    pub unread: u64,
    pub brake: Option<Brake>,
    pub trouble: Option<String>,
}

/// What goes on in spite of it.
#[derive(Serialize)]
pub struct Brake {
    pub freed: Vec<RoutineName>,
    /// Runs of other routines that are still at work.
    pub stopping: usize,
}

impl Reports {
    pub fn header(&self) -> Result<Header> {
        self.read(|db| {
            let brake = || -> Result<_> {
                let (freed, running) = (db.freed_routines()?, db.open_runs_in(RunState::Running)?);
                Ok(Brake { stopping: running.iter().filter(|run| !freed.contains(&run.routine)).count(), freed })
            };
            let trouble = self.health.as_ref().and_then(|health| health.trouble.clone());
            Ok(Header { unread: db.unread()?, brake: db.is_braked()?.then(brake).transpose()?, trouble })
        })
    }

    /// The questions and the requests for approval that are open.
    pub fn requests(&self) -> Result<Vec<Item>> {
        self.read(|db| db.requests())
    }

    /// The runs whose branches wait to be merged, newest first, each with its repository.
    pub fn to_merge(&self) -> Result<Vec<(Run, PathBuf)>> {
        // Work that was rejected or stopped can still be merged from its own page.
        let is_wanted = |(run, _): &(Run, _)| run.outcome != Some(Outcome::Cancelled);
        self.read(|db| {
            let with_run =
                |tree: Worktree| Some((db.run_with(tree.run, Replies::Brief).ok()?, tree.checkout().to_owned()));
            Ok(db.unsettled_worktrees()?.into_iter().filter_map(with_run).filter(is_wanted).collect())
        })
    }

    pub fn count_items(&self, with_read: bool) -> Result<u64> {
        self.read(|db| if with_read { db.count_items() } else { db.unread() })
    }

    pub fn inbox_from(&self, with_read: bool, skipped: u32, limit: u32) -> Result<Vec<Item>> {
        self.read(|db| db.inbox_from(with_read, skipped, limit))
    }

    /// The routine as it was accepted.
    pub fn explanation(&self, name: &RoutineName) -> Result<Explanation> {
        let snapshot = self.read(|db| db.snapshot(name, db.named(name)?.revision))?;
        Ok(explain(&routine::parse(&snapshot)?, &self.config, &self.places, clock::now()))
    }

    /// Of each routine's latest runs, oldest first.
    pub fn outcomes<'a>(
        &self,
        routines: impl Iterator<Item = &'a RoutineName>,
        most: u32,
    ) -> Result<Vec<Vec<(RunId, Outcome)>>> {
        self.read(|db| routines.map(|name| db.outcomes(name, most)).collect())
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
