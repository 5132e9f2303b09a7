//! The steps of the planner and the reviewer. Each is a process with a conversation of its own, and no pass.

use super::Wait;
use super::driver::{Driver, Leave};
use super::place::Charge;
use crate::model::agent::{Access, AgentChoice};
use crate::model::routine::{Loop, Reviewer};
use crate::model::step::{AgentTask, Role, Task, WorkEnd, WorkStep};
use crate::model::story::{Review, TimelineEvent};
use crate::rules::policy::prompt::{self, Exhibits};
use crate::rules::policy::{Bar, tags};
use crate::system::os::clock;
use crate::work::exec::steps::{Choose, ReadOwn, Work};

/// How much of the builder's conversation `fork` shows.
const MAX_CONVERSATION: u64 = 48 * 1024;

impl<'a> Driver<'a> {
    /// The agent's final message, or why it has none.
    async fn consult(
        &mut self,
        role: Role,
        agent: Option<&AgentChoice>,
        prompt: String,
    ) -> Result<Result<String, String>, Leave> {
        let (job, pass, waits) = (self.job, self.progress.passes.started, self.progress.provider.waits);
        let profile = job.routine.wants(agent);
        let route = self.step(Choose { agent: profile.clone() }).await?;
        let (account, metering) = (route.account.clone(), route.metering);
        let (bar, hold) =
            job.record(move |job, db| Ok((job.budget_bar(db)?, db.hold_on(&account, clock::now())?))).await;
        if let Some(Bar::Budget(refusal)) = bar {
            return Ok(Err(self.progress.bar_by(refusal)));
        }
        hold.map_or(Ok(()), |hold| Err(Leave::Waits(Wait::Provider(hold))))?;

        let access = if role == Role::Plan { job.routine.access.max(Access::Edit) } else { Access::Read };
        let task = Task::Agent(Box::new(AgentTask { profile, access, prompt, resume: None, is_kept: false }));
        let step = WorkStep { pass, role, timeouts: job.routine.timeouts, measures: role == Role::Review, task };
        // An answer has a question, and a review none.
        let label = self.progress.dialogue.question.as_ref().map(|it| it.text.clone()).unwrap_or_default();
        let report = self.perform(Work { step }, Some(Charge { pass, role, label, may_spend: true })).await?;
        let trouble = if let WorkEnd::Troubled(trouble) = &report.end { Some(trouble) } else { None };
        let hold = trouble.and_then(|trouble| job.hold_for(&route.account, trouble, waits));
        let (unbooked, denied, held) = (report.unbooked.clone(), report.denied.clone(), hold.clone());
        self.progress.record_denial(denied.as_ref());
        job.record(move |job, db| {
            job.book(db, pass, &unbooked)?;
            job.warn_of_denial(db, denied.as_ref())?;
            held.iter().try_for_each(|hold| job.put_on_hold(db, hold, waits))?;
            if role == Role::Review { db.note_metering(job.id, &metering) } else { Ok(()) }
        })
        .await;

        if let Some(changes) = report.changes.as_ref().filter(|changes| !changes.is_nothing()) {
            self.progress.recap.remarks.push(format!("the reviewer was not to write, but {changes}"));
            self.progress.doubt_checks();
        }
        self.progress.passes.has_spent = true;
        self.progress.provider.waits = if hold.is_some() { waits + 1 } else { 0 };
        hold.map_or(Ok(()), |hold| Err(Leave::Waits(Wait::Provider(hold))))?;
        self.progress.provider.trouble =
            trouble.map(|trouble| trouble.kind).or(self.progress.provider.trouble.filter(|_| pass > 0));
        Ok(match report.end {
            WorkEnd::Stopped(stop) => return Err(stop.into()),
            WorkEnd::Exited => Ok(report.reply),
            WorkEnd::OverBudget(refusal) => Err(self.progress.bar_by(refusal)),
            end => Err(end.to_string()),
        })
    }

    pub async fn plan(&mut self) -> Result<(), Leave> {
        let routine = &self.job.routine;
        let Some(planner) = routine.looping.as_ref().and_then(|looping| looping.plan.as_ref()) else { return Ok(()) };
        let text = self.text().await?.unwrap_or_default();
        let prompt = prompt::for_planner(&text, routine, &planner.spec, &self.progress);
        let reply = self.consult(Role::Plan, planner.agent.as_ref(), prompt).await?;
        let written =
            self.has_spec(&planner.spec).await?.then(|| self.place.dir().join(&planner.spec).display().to_string());
        let planned = self.progress.record_plan(reply.as_deref().map_err(String::clone), written);
        let asked =
            self.progress.dialogue.question.as_ref().map(|it| TimelineEvent::Question { text: it.in_context() });
        self.tell(planned.or(asked)).await;
        Ok(())
    }

    pub async fn has_spec(&mut self, spec: &str) -> Result<bool, Leave> {
        Ok(self.step(ReadOwn { file: spec.to_owned() }).await?.is_some_and(|text| !text.trim().is_empty()))
    }

    fn reviewer(&self) -> Option<(&'a Loop, &'a Reviewer)> {
        self.job.routine.looping.as_ref().and_then(|looping| Some((looping, looping.review.as_ref()?)))
    }

    /// With the work in its owner's words.
    async fn exhibits(&mut self, reviewer: &Reviewer) -> Result<(String, Exhibits), Leave> {
        let mut spec = None;
        if let Some(file) = &reviewer.spec {
            // One that the builder has deleted is for `protect` to report.
            spec = Some((file.clone(), self.step(ReadOwn { file: file.clone() }).await?.unwrap_or_default()));
        }
        let exhibits = Exhibits {
            spec,
            conversation: reviewer.fork.then(|| self.place.transcript_tail(MAX_CONVERSATION)),
            base: self.job.record(|job, db| db.worktree(job.id)).await.map(|tree| tree.base),
        };
        Ok((self.text().await?.unwrap_or_default(), exhibits))
    }

    pub async fn review(&mut self) -> Result<(), Leave> {
        let Some((looping, reviewer)) = self.reviewer() else { return Ok(()) };
        let (text, exhibits) = self.exhibits(reviewer).await?;
        let prompt = prompt::for_reviewer(&text, looping, &self.progress, &exhibits);
        let reply = self.consult(Role::Review, reviewer.agent.as_ref(), prompt).await?;
        let has_failed = reply.is_err();
        let review = reply.map_or_else(Review::without_verdict, |reply| tags::review(&reply));
        self.place.note(&review.headline());
        self.progress.record_review(review.clone(), has_failed);
        self.tell([TimelineEvent::Review(review)]).await;
        Ok(())
    }

    pub async fn answer(&mut self) -> Result<(), Leave> {
        let Some(((_, reviewer), question)) = self.reviewer().zip(self.progress.dialogue.question.clone()) else {
            return Ok(());
        };
        let (text, exhibits) = self.exhibits(reviewer).await?;
        let prompt = prompt::for_answer(&text, &question.text, &self.progress, &exhibits);
        let reply = self.consult(Role::Review, reviewer.agent.as_ref(), prompt).await?;
        // What went wrong for the reviewer is no reason to fail a run that a person can still answer.
        self.progress.provider.trouble = None;
        let answered = self.progress.record_answer(reply.ok().and_then(|reply| tags::answer(&reply)));
        self.tell(answered).await;
        Ok(())
    }
}
