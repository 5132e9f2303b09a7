//! When the runs of this daemon were at work, for the routines that could have written the files which they watch.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use crate::model::id::{RoutineName, RunId};
use crate::model::routine::Routine;
use crate::system::os::clock;

/// A change is seen within moments, so only the latest matter.
const KEPT: usize = 64;

struct Interval {
    run: RunId,
    from: Timestamp,
    to: Timestamp,
}

#[derive(Clone, Default)]
pub struct RunIntervals(Arc<Mutex<HashMap<RoutineName, VecDeque<Interval>>>>);

impl RunIntervals {
    fn lock(&self) -> MutexGuard<'_, HashMap<RoutineName, VecDeque<Interval>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, routine: &Routine, run: RunId) {
        if routine.may_write_watched_files() {
            let mut all = self.lock();
            let intervals = all.entry(routine.name.clone()).or_default();
            intervals.push_front(Interval { run, from: clock::now(), to: Timestamp::MAX });
            intervals.truncate(KEPT);
        }
    }

    pub fn end(&self, routine: &RoutineName, run: RunId) {
        if let Some(interval) = self.lock().get_mut(routine).and_then(|all| all.iter_mut().find(|it| it.run == run)) {
            interval.to = interval.to.min(clock::now());
        }
    }

    pub fn at(&self, routine: &RoutineName, moment: Timestamp) -> Option<RunId> {
        self.lock()
            .get(routine)?
            .iter()
            .find(|interval| (interval.from..=interval.to).contains(&moment))
            .map(|interval| interval.run)
    }
}
