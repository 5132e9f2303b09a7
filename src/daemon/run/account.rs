//! A run's dealings with the ledger.

use std::sync::Arc;

use jiff::ZonedDateTime;

use super::Job;
use crate::model::agent::LoginKey;
use crate::model::fault::Result;
use crate::model::limit::{Ask, Gauge, Grant, Limit, Refusal};
use crate::model::money::assumed_price_notice;
use crate::model::notice::{Alert, Kind};
use crate::model::quota::{QuotaLimits, QuotaState, Sighting};
use crate::model::sandbox::Destination;
use crate::model::step::Ledger;
use crate::model::text::some_of;
use crate::model::tokens::Call;
use crate::model::tool::Denied;
use crate::rules::budget;
use crate::rules::policy::Bar;
use crate::system::os::{clock, lock};
use crate::system::store::{Db, Once, Payer};

impl Job {
    /// In the zone of the budget windows.
    fn local_now(&self) -> ZonedDateTime {
        clock::now().to_zoned_datetime(self.config.timezone.clone())
    }

    fn limits(&self, db: Db<'_>) -> Result<Vec<Limit>> {
        self.on_terms(db, |ops| ops.limits(self.id))
    }

    pub(super) fn gauges(&self, db: Db<'_>) -> Result<Vec<Gauge>> {
        self.on_terms(db, |ops| ops.gauges(self.id))
    }

    pub(super) fn budget_bar(&self, db: Db<'_>) -> Result<Option<Bar>> {
        Ok(budget::used_up(&self.gauges(db)?).map(Refusal::Spent).map(Bar::Budget))
    }

    pub(super) fn payer(&self, pass: u32) -> Payer<'_> {
        Payer { routine: &self.routine.name, run: self.id, pass }
    }

    /// Books the calls, warns of each window that is now nearly spent, and says if they have broken a limit.
    pub(super) fn book(&self, db: Db<'_>, pass: u32, calls: &[Call]) -> Result<Option<Refusal>> {
        if calls.is_empty() {
            return Ok(None);
        }
        let limits = self.limits(db)?;
        let calls: Vec<_> = calls.iter().map(|call| budget::priced_call(&limits, call)).collect();
        calls.iter().try_for_each(|call| db.book(self.payer(pass), call, &self.local_now()))?;
        self.weigh(db, &calls)
    }

    pub(super) fn weigh(&self, db: Db<'_>, calls: &[Call]) -> Result<Option<Refusal>> {
        let (gauges, now) = (self.gauges(db)?, self.local_now());
        for gauge in gauges.iter().filter(|gauge| budget::is_nearly_spent(gauge)) {
            if db.is_first_telling(Once::NearlySpent(&self.routine.name, gauge.limit, now.date()))? {
                let text = format!("A budget is {}% used: {gauge}.", gauge.percent());
                self.warn(db, Alert::new(Kind::Warning, &text))?;
            }
        }
        for call in calls.iter().filter(|call| call.is_price_assumed) {
            if db.is_first_telling(Once::AssumedPrice(&call.model))? {
                self.warn(db, Alert::new(Kind::Warning, &assumed_price_notice(&call.model)))?;
            }
        }
        Ok(budget::exceeded(&gauges).map(Refusal::Spent))
    }

    pub(super) fn warn_of_denial(&self, db: Db<'_>, denied: Option<&Denied>) -> Result<()> {
        match denied {
            Some(it) if db.is_first_telling(Once::Denial(&self.routine.name, self.revision, &it.remedy))? => {
                self.warn(db, Alert::new(Kind::Warning, &format!("A tool was {}\n\n{}", it.remark, it.remedy)))
            }
            _ => Ok(()),
        }
    }

    /// Once for each host and revision. If that cannot be recorded, the transcript still has it, and the step stands.
    pub(super) async fn warn_of_refusals(&self, refused: &[Destination]) {
        let Some(sandbox) = self.routine.sandbox.as_ref().filter(|_| !refused.is_empty()) else { return };
        let (sandbox, refused) = (sandbox.clone(), refused.to_vec());
        let warn = move |job: &Job, db: Db<'_>| {
            let mut new = Vec::new();
            for it in &refused {
                let key = format!("host {}", it.rule());
                new.extend(
                    db.is_first_telling(Once::Denial(&job.routine.name, job.revision, &key))?.then(|| it.clone()),
                );
            }
            if new.is_empty() {
                return Ok(());
            }
            let (names, line) = (new.iter().map(ToString::to_string).collect::<Vec<_>>(), sandbox.line_allowing(&new));
            let text = format!("The sandbox refused {}. If the run should reach that, set:\n\n{line}", some_of(&names));
            job.warn(db, Alert::new(Kind::Warning, &text))
        };
        if let Err(fault) = self.record(warn).await {
            tracing::warn!("a refused host could not be told of: {fault}");
        }
    }

    /// It is sent even from the foreground: it comes once, and concerns other runs too.
    pub(super) fn warn(&self, db: Db<'_>, alert: Alert) -> Result<()> {
        self.on_terms(db, |ops| ops.raise(Alert { run: Some(self.id), ..alert }))?;
        self.ring_afterwards();
        Ok(())
    }

    /// For a transaction that may have posted a message.
    pub(super) fn ring_afterwards(&self) {
        let bell = Arc::clone(&self.bell);
        self.store.afterwards(move || bell.notify_one());
    }

    pub(super) fn quota_limits(&self) -> QuotaLimits {
        let terms = self.terms.borrow();
        QuotaLimits::of(terms.routine.quota, terms.config.quota)
    }

    pub(super) fn note_quota(&self, db: Db<'_>, sighting: &Sighting) -> Result<()> {
        self.ring_afterwards();
        self.on_terms(db, |ops| ops.note_quota(self.id, sighting))
    }

    fn reserve(&self, db: Db<'_>, pass: u32, ask: &Ask) -> Result<Grant> {
        let grant = db.reserve(self.payer(pass), ask, &self.limits(db)?, &self.local_now())?;
        if grant == Grant::Wait {
            // With no daemon to recover a run that has died, the wait for its calls would never end.
            let mut dead =
                db.runs_with_reservations()?.into_iter().filter(|run| !lock::is_held(&self.places.run(*run)));
            dead.try_for_each(|run| db.forfeit(run, clock::now()))?;
        }
        Ok(grant)
    }
}

/// The ledger, as one pass sees it.
pub struct Account<'a> {
    pub job: &'a Job,
    pub pass: u32,
}

impl Ledger for Account<'_> {
    async fn admit(&self) -> Result<Option<Gauge>> {
        let job = self.job.clone();
        self.job.store.write(move |db| Ok(budget::used_up(&job.gauges(db)?))).await
    }

    async fn reserve(&self, ask: Ask) -> Result<Grant> {
        let (job, pass) = (self.job.clone(), self.pass);
        self.job.store.write(move |db| job.reserve(db, pass, &ask)).await
    }

    async fn book(&self, calls: Vec<Call>) -> Result<Option<Refusal>> {
        let (job, pass) = (self.job.clone(), self.pass);
        self.job.store.write(move |db| job.book(db, pass, &calls)).await
    }

    fn quota_limits(&self) -> QuotaLimits {
        self.job.quota_limits()
    }

    async fn quota(&self, login: &LoginKey) -> Result<QuotaState> {
        let login = login.clone();
        self.job.store.read(move |db| db.quota_state(&login)).await
    }

    async fn note_quota(&self, sighting: Sighting) -> Result<()> {
        let job = self.job.clone();
        self.job.store.write(move |db| job.note_quota(db, &sighting)).await
    }
}
