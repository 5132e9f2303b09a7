//! What follows from a run's end or a checklist's edit, inside the transaction that records it: task times, events,
//! the inbox and the outbox. The daemon and `loopctl run` share it.

pub mod admission;
mod alerts;
mod events;
mod issues;
mod left_off;
pub mod lineup;
mod people;
mod proposals;
mod pulls;
mod tasks;

use jiff::Timestamp;

pub use self::alerts::post;
pub use self::left_off::{Conclusion, LeftOff};
pub use self::people::{hear, ways_to_answer};
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::routine::Routine;
use crate::model::run::{Ending, Run};
use crate::rules::lifecycle::OpenRun;
use crate::system::store::{Closed, Db};

#[derive(Clone, Copy)]
pub struct Ops<'a> {
    pub db: Db<'a>,
    pub config: &'a Config,
    pub routine: &'a Routine,
    pub now: Timestamp,
    /// Off for a foreground run, whose owner is watching.
    pub sends: bool,
}

impl Ops<'_> {
    /// Ends a run, and returns the row that stands for it.
    pub fn close(self, run: &OpenRun, ending: &Ending) -> Result<(Closed, Run)> {
        let closed = self.db.end_run(run, ending, self.now)?;
        let row = self.db.run(closed.row)?;
        self.make_due(&row)?;
        // Its parent tells of them all at once.
        if run.parent.is_some() {
            return Ok((closed, row));
        }
        self.settle_events(run.id, closed.row, ending)?;
        let has_failing_task = self.settle_tasks(ending)?;
        self.report(&row, ending, closed.row != closed.run, has_failing_task)?;
        Ok((closed, row))
    }
}
