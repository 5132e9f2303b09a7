//! A step that must not be made twice, and the allowance that is reserved for it until its worker has reported.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::daemon::pool::RemoteStepId;
use crate::daemon::run::Job;
use crate::daemon::run::executor::Charge;
use crate::model::fault::Result;
use crate::model::limit::{Gauge, Refusal, Unit};
use crate::model::money::Usd;
use crate::model::run::RunState;
use crate::model::tokens::{Call, Usage};
use crate::rules::budget::allowance::{Sharers, allow, most};
use crate::system::os::clock;
use crate::system::store::Db;

/// The model under which an allowance is booked.
const UNREPORTED: &str = "unreported";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RemoteStep {
    pub id: RemoteStepId,
    pub charge: Charge,
    /// Its calls are booked in this moment's windows, as those hold its allowance.
    at: Timestamp,
    /// What the run will have booked if it spends it all, in tokens and in millionths of a dollar.
    ceilings: [Option<u64>; 2],
}

#[derive(Clone)]
pub enum Stage {
    /// With the agent's status line.
    AtWork(Option<String>),
    Over,
    Lost,
}

impl RemoteStep {
    /// With the gauges for its worker. `None` while other steps hold too much of the budget.
    pub fn open(job: &Job, db: Db<'_>, id: &RemoteStepId, charge: &Charge) -> Result<Option<(Self, Vec<Gauge>)>> {
        let gauges = if charge.may_spend { job.gauges(db)? } else { Vec::new() };
        let Some(allowance) = allow(&gauges, sharers(job, db)?) else { return Ok(None) };
        let (tokens, usd) = db.booked_to(job.id)?;
        let ceilings = [(Unit::Tokens, tokens.0), (Unit::Usd, usd.0)]
            .map(|(unit, booked)| most(&allowance, unit).map(|most| most.saturating_add(booked)));
        let remote_step = Self { id: id.clone(), charge: charge.clone(), at: clock::now(), ceilings };
        db.send_away(job.id, &remote_step)?;
        remote_step.book(job, db, &Stage::AtWork(None), &[])?;
        Ok(Some((remote_step, allowance)))
    }

    pub fn has_allowance(&self) -> bool {
        self.ceilings.iter().any(Option::is_some)
    }

    /// Says if a limit is now broken.
    pub async fn account(&self, job: &Job, stage: Stage, calls: Vec<Call>) -> Result<Option<Refusal>> {
        let remote_step = self.clone();
        job.record(move |job, db| remote_step.book(job, db, &stage, &calls)).await
    }

    /// Books the calls, which may have been booked before, and keeps or settles the rest of the allowance.
    fn book(&self, job: &Job, db: Db<'_>, stage: &Stage, calls: &[Call]) -> Result<Option<Refusal>> {
        let (payer, at) = (job.payer(self.charge.pass), self.at.to_zoned_datetime(job.config.timezone.clone()));
        calls.iter().try_for_each(|call| db.book(payer, call, &at))?;
        let ((tokens, usd), nothing) = (db.booked_to(job.id)?, Call::new(&self.id.0, UNREPORTED, Usage::default()));
        let usage = Usage { input: self.ceilings[0].unwrap_or(0).saturating_sub(tokens.0), ..Usage::default() };
        let usd = self.ceilings[1].map(|ceiling| Usd(ceiling.saturating_sub(usd.0)));
        let rest = Call { usage, usd, estimated: true, ..nothing.clone() };
        db.set_aside(payer, &rest, &at)?;
        match stage {
            Stage::AtWork(status) => status.iter().try_for_each(|status| db.note_status(job.id, payer.pass, status))?,
            Stage::Over => db.book(payer, &nothing, &at).and_then(|()| db.welcome_back(job.id))?,
            Stage::Lost => db.book(payer, &rest, &at).and_then(|()| db.welcome_back(job.id))?,
        }
        job.weigh(db, calls)
    }
}

fn sharers(job: &Job, db: Db<'_>) -> Result<Sharers> {
    let parent = db.open_run(job.id)?.and_then(|run| run.parent);
    let siblings = parent.map(|parent| db.children(parent)).transpose()?.unwrap_or_default();
    let open = siblings.iter().filter(|child| child.state != RunState::Ended).count() as u64;
    let parallel = job.routine.each.as_ref().map_or(1, |each| each.parallel);
    Ok(Sharers { of_routine: open.min(parallel.into()), of_all: job.config.max_concurrent as u64 })
}
