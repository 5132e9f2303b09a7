//! The steps that look before and after a pass.

use std::sync::Arc;

use super::driver::{Driver, Leave};
use super::place::Charge;
use super::{Job, Wait};
use crate::model::check::{Check, Digests, Finding, Verdict};
use crate::model::step::{CheckReport, CheckStep, Role};
use crate::model::story::TimelineEvent;
use crate::model::text::quoted;
use crate::rules::checklist::Checklist;
use crate::rules::policy::{Bar, Gate, Guard};
use crate::system::store::Db;
use crate::work::exec::steps::{self, CheckProtected, Choose, ExcuseAdditions, RememberMatches, RememberSpecs};

impl Driver<'_> {
    pub async fn survey(&mut self) -> Result<(), Leave> {
        let checklist = self.job.routine.checklist().map(|file| self.place.here()?.read_checklist(file));
        let agenda = match checklist.unwrap_or_else(|| Ok(Checklist::default())).map(Arc::new) {
            Ok(checklist) => {
                let survey = move |job: &Job, db: Db<'_>| {
                    db.open_run(job.id)?.map(|run| job.ops(db, &run).agenda(&checklist, &run)).transpose()
                };
                self.job.record(survey).await.ok_or_else(|| "its row has left the database".to_owned())
            }
            Err(fault) => Err(fault.to_string()),
        };
        match agenda {
            Ok(agenda) => self.progress.checklist.agenda = Some(agenda),
            Err(why) => self.progress.bar = Some(Bar::Broken(why)),
        }
        Ok(())
    }

    pub async fn check(&mut self, gate: Gate, check: Check) -> Result<(), Leave> {
        let (job, pass) = (self.job, self.progress.passes.started);
        let mut baseline = Digests::new();
        if check.watches_change() {
            let (scope, all) = (self.progress.scope(gate), job.record(|job, db| db.baseline(&job.routine.name)).await);
            baseline.extend(
                all.into_iter().filter_map(|(key, digest)| Some((key.strip_prefix(&scope)?.to_owned(), digest))),
            );
        }
        let label = match (gate, self.progress.task_of(gate)) {
            (_, Some(task)) => format!("when, of \"{task}\""),
            (Gate::When, _) => "when".to_owned(),
            (Gate::Trial, _) => "until, on trial".to_owned(),
            _ => "until".to_owned(),
        };
        let (mut metering, mut charge) = (None, None);
        if let Some(agent) = check.judges().first().map(|judge| job.routine.wants(*judge)) {
            metering = self.step(Choose { agent }).await.ok().map(|chosen| chosen.metering);
            charge = Some(Charge { pass, role: Role::Judge, label: check.to_string(), may_spend: true });
        }
        let (reply, timeouts, waits) =
            (self.progress.passes.reply.clone(), job.routine.timeouts, self.progress.provider.waits);
        let step = CheckStep { pass, label, check, baseline, reply, agent: job.routine.wants(None), timeouts };
        let CheckReport { finding, unbooked, trouble, denied } = self.perform(steps::Check { step }, charge).await?;
        self.progress.record_denial(denied.as_ref());

        if self.progress.checks.protect.as_ref().is_some_and(|it| matches!(it.verdict, Verdict::Yes(_))) {
            self.step(ExcuseAdditions {}).await?;
        }
        let hold = trouble.as_ref().and_then(|(account, trouble)| job.hold_for(account, trouble, waits));
        let found = finding.clone().ok().filter(|_| hold.is_none());
        let headline = found.as_ref().map(Finding::headline);
        if let Some(finding) = found {
            self.progress.provider.trouble =
                trouble.map(|(_, trouble)| trouble.kind).or(self.progress.provider.trouble);
            self.progress.record_check(gate, finding);
        }
        self.progress.provider.waits += u32::from(hold.is_some());
        if pass > 0 {
            let hold = hold.clone();
            self.commit(move |job, db| {
                job.book(db, pass, &unbooked)?;
                job.warn_of_denial(db, denied.as_ref())?;
                hold.iter().try_for_each(|hold| job.put_on_hold(db, hold, waits))?;
                metering.iter().try_for_each(|metering| db.note_metering(job.id, metering))?;
                headline.iter().try_for_each(|found| db.note_check(job.id, pass, found))
            })
            .await;
        }
        finding?;
        hold.map_or(Ok(()), |hold| Err(Leave::Waits(Wait::Provider(hold))))
    }

    pub async fn remember(&mut self, guard: Guard) -> Result<(), Leave> {
        let Some(looping) = &self.job.routine.looping else { return Ok(()) };
        if guard == Guard::Specs {
            self.step(RememberSpecs { specs: looping.specs() }).await?;
        } else {
            for pattern in self.step(RememberMatches { patterns: looping.protect.clone() }).await? {
                self.place.note(&format!("protect: no file matches {}, so none may be added", quoted(&pattern)));
            }
        }
        self.progress.checks.guard = guard;
        self.tell(None).await;
        Ok(())
    }

    pub async fn protect(&mut self) -> Result<(), Leave> {
        let finding = self.step(CheckProtected {}).await?;
        let differs =
            matches!(finding.verdict, Verdict::No(_)).then(|| TimelineEvent::Protect { text: finding.summary.clone() });
        self.progress.record_protect(finding);
        if differs.is_some() {
            self.tell(differs).await;
        }
        Ok(())
    }
}
