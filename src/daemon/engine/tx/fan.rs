//! Giving a fan-out's items their runs, a few at a time.

use super::{Page, Tx, run_state};
use crate::model::fault::Result;
use crate::model::run::{Cause, RunState};

impl Tx<'_> {
    /// The parent waits meanwhile, and holds no slot. Nor does a child that waits for a person count toward `parallel`.
    pub(super) fn queue_children(&self, page: &Page) -> Result<()> {
        let open = self.db.open_runs_of(&page.record.name)?;
        let may_go_on = |run| run_state(page.record.standing.phase, run, RunState::Queued) == RunState::Queued;
        for parent in
            open.iter().filter(|run| run.state == RunState::Waiting && run.cause != Cause::Foreground && may_go_on(run))
        {
            let at_work = open.iter().filter(|run| run.parent == Some(parent.id) && run.awaits.is_none()).count();
            for _ in at_work..parent.parallel.unwrap_or(0) as usize {
                if self.db.queue_child(parent, self.at.now)?.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }
}
