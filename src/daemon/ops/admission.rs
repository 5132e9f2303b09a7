//! Asking the rule of admission, with the facts as this transaction has them.

use jiff::Timestamp;

use super::{LeftOff, Ops};
use crate::model::agent::AccountKey;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::limit::{Gauge, Limit};
use crate::model::run::Cause;
use crate::model::schedule_state::Phase;
use crate::rules::budget;
use crate::rules::lifecycle::{Facts, OpenRun, Turn, Verdict, Wait, admit};
use crate::system::store::Db;

/// For a step of a run at work.
#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    Go,
    Refused(Gauge),
    Waits(LeftOff),
}

/// `loopctl run` has no routine in the daemon, so nothing frees it from the brake.
fn facts(db: Db<'_>, run: &OpenRun) -> Result<Facts> {
    if run.cause == Cause::Foreground {
        return Ok(Facts::of(Phase::Active, db.is_braked()?));
    }
    let standing = db.record(&run.routine)?.map(|record| record.standing);
    Ok(standing.map_or(Facts::of(Phase::Removed, false), |it| Facts::of(it.phase, it.is_braked)))
}

/// For one that has been given its slot and its folder.
pub fn may_start(db: Db<'_>, id: RunId) -> Result<bool> {
    db.open_run(id)?.map_or(Ok(false), |run| Ok(admit(&run, &facts(db, &run)?) == Verdict::Go))
}

/// For one that waits in its own process, and so is no engine's to queue.
pub fn may_queue(db: Db<'_>, id: RunId, now: Timestamp) -> Result<bool> {
    let Some(run) = db.open_run(id)? else { return Ok(false) };
    let (has_children, hold) = (db.has_open_items(id)?, db.hold_of(id, now)?);
    Ok(admit(&run, &Facts { has_children, hold, ..facts(db, &run)? }).lets_it_queue())
}

impl Ops<'_> {
    pub fn limits(self, run: RunId) -> Result<Vec<Limit>> {
        let limits = budget::limits(self.routine, self.config);
        Ok(if self.routine.looping.is_some() {
            budget::with_allowance(limits, &self.db.allowance(run)?)
        } else {
            limits
        })
    }

    pub fn gauges(self, run: RunId) -> Result<Vec<Gauge>> {
        let today = self.config.timezone.to_datetime(self.now).date();
        self.db.gauges(&self.limits(run)?, Some(&self.routine.name), Some(run), today)
    }

    /// `account` is that of the agent which the step calls. With a `turn`, another run wants its slot.
    pub fn admit_step(self, id: RunId, account: Option<&AccountKey>, turn: Option<Turn>) -> Result<Admission> {
        let run = self.db.open_run(id)?.ok_or_else(|| Fault::failed("its row has left the database"))?;
        let hold = account.map(|account| self.db.hold_on(account, self.now)).transpose()?.flatten();
        let facts = Facts { hold, spent: budget::used_up(&self.gauges(id)?), turn, ..facts(self.db, &run)? };
        Ok(match (admit(&run, &facts), facts.hold) {
            (Verdict::Go, _) => Admission::Go,
            (Verdict::Refuse(gauge), _) => Admission::Refused(gauge),
            (Verdict::Queue(_), _) => Admission::Waits(LeftOff::Slot { not_before: None }),
            (Verdict::Wait(Wait::Provider(_)), Some(hold)) => Admission::Waits(LeftOff::Provider(hold)),
            (Verdict::Wait(Wait::Brake), _) => Admission::Waits(LeftOff::Brake),
            (Verdict::Wait(Wait::Pause), _) => Admission::Waits(LeftOff::Held),
            (Verdict::Wait(_) | Verdict::Cancel | Verdict::Skip(_), _) => {
                return Err(Fault::failed(format!("run {id} is {}, and not at work", run.state.kind())));
            }
        })
    }
}
