//! Asking the rule of admission, with the facts as this transaction has them.

use super::{LeftOff, Ops};
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::limit::{Gauge, Limit};
use crate::model::run::Cause;
use crate::model::schedule_state::Phase;
use crate::model::trouble::Hold;
use crate::rules::budget;
use crate::rules::lifecycle::{Facts, Lineup, OpenRun, Turn, Verdict, Wait, admit};
use crate::system::store::Db;

/// For a step of a run at work.
#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    /// With its agent's place in the lineup, and why that is not the first.
    Go(usize, Option<String>),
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

    /// For one that waits in its own process, and so is no engine's to queue. One that began to wait for its agents with
    /// `hold` is put to admission again when the reason changes.
    pub fn may_queue(self, id: RunId, hold: Option<&Hold>) -> Result<bool> {
        let Some(run) = self.db.open_run(id)? else { return Ok(false) };
        let hold = self.hold_of(id)?.filter(|now| hold.is_none_or(|then| then.reason == now.reason));
        let facts = Facts { has_children: self.db.has_open_items(id)?, hold, ..facts(self.db, &run)? };
        Ok(admit(&run, &facts).lets_it_queue())
    }

    /// With a `turn`, another run wants its slot.
    pub fn admit_step(self, id: RunId, lineup: &Lineup, turn: Option<Turn>) -> Result<Admission> {
        let run = self.db.open_run(id)?.ok_or_else(|| Fault::failed("its row has left the database"))?;
        let pick = self.pick(id, lineup)?;
        let (hold, spent) = (self.hold(lineup, &pick), budget::used_up(&self.gauges(id)?));
        let facts = Facts { hold, spent, turn, ..facts(self.db, &run)? };
        Ok(match (admit(&run, &facts), facts.hold) {
            (Verdict::Go, _) => {
                self.act_on(id, lineup, &pick)?;
                let (place, callers) = (pick.free.unwrap_or(0), &lineup.callers);
                let instead = |it| {
                    format!(
                        "`{}` stands in; for `{}`, {}",
                        callers[place].name,
                        callers[0].name,
                        self.reason(&callers[0], it)
                    )
                };
                Admission::Go(place, pick.obstacles.first().map(instead))
            }
            (Verdict::Refuse(gauge), _) => Admission::Refused(gauge),
            (Verdict::Queue(_), _) => Admission::Waits(LeftOff::Slot { not_before: None }),
            (Verdict::Wait(Wait::Provider(_) | Wait::Quota(_)), Some(hold)) => {
                self.act_on(id, lineup, &pick)?;
                Admission::Waits(LeftOff::Agent(hold, lineup.clone()))
            }
            (Verdict::Wait(Wait::Brake), _) => Admission::Waits(LeftOff::Brake),
            (Verdict::Wait(Wait::Pause), _) => Admission::Waits(LeftOff::Held),
            (Verdict::Wait(_) | Verdict::Cancel | Verdict::Skip(_), _) => {
                return Err(Fault::failed(format!("run {id} is {}, and not at work", run.state.kind())));
            }
        })
    }
}
