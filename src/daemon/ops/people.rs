//! A run's dealings with its owner: asking, being answered, and being reopened.

use jiff::Timestamp;

use super::Ops;
use crate::model::fan::Each;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RunId;
use crate::model::limit::{Amount, Limit, Scope, Window};
use crate::model::notice::{Alert, Kind};
use crate::model::remedy::Remedy;
use crate::model::routine::Loop;
use crate::model::run::{Cause, Outcome, RunState};
use crate::model::story::{Awaited, Extension, Request, TimelineEvent, Word};
use crate::model::text::one_line;
use crate::rules::budget;
use crate::rules::lifecycle::{Event, OpenRun};
use crate::system::store::Db;

pub fn ways_to_answer(run: RunId, awaited: Awaited) -> Remedy {
    match awaited {
        Awaited::Reply => Remedy::Reply { run },
        Awaited::Approval => Remedy::Approve { run },
    }
}

impl Request {
    /// For the run's reason, and its transcript.
    pub fn describe(&self, run: RunId) -> String {
        let what = if self.awaited == Awaited::Reply { "it asks" } else { "it waits for approval" };
        let first_paragraph = self.text.split("\n\n").next().unwrap_or_default();
        format!("{what}: {} ({})", one_line(first_paragraph, 300), ways_to_answer(run, self.awaited).as_command())
    }
}

impl Ops<'_> {
    /// Tells its owner once what the run waits for.
    pub(super) fn ask(self, run: RunId, request: &Request) -> Result<()> {
        let Request { awaited, text } = request;
        let has_diff = *awaited == Awaited::Approval && self.db.worktree(run)?.is_some();
        let look = if has_diff { format!("`loopctl diff {run}` shows it; ") } else { String::new() };
        let kind = if *awaited == Awaited::Reply { Kind::Question } else { Kind::Approval };
        let holds = self.sends && self.routine.schedule.trigger.is_schedule() && !self.routine.runs_once();
        let held = if holds { " Until then its due times are skipped." } else { "" };
        let alert = Alert::new(kind, &format!("{text}\n\n{look}{}.{held}", ways_to_answer(run, *awaited).as_command()));
        // Even from the foreground, which nobody watches all night.
        Ops { sends: true, ..self }.raise(Alert { run: Some(run), key: format!("run {run} waits"), ..alert })
    }

    /// Two fan-outs at once would do the same items twice. `family` is the one that is to go on, if it is not new.
    pub fn refuse_second_fan_out(self, family: Option<RunId>) -> Result<()> {
        let name = &self.routine.name;
        let open = if self.routine.each.is_some() { self.db.open_runs_of(name)? } else { Vec::new() };
        let Some(other) = open.iter().find(|run| family.is_none() || run.family() != family) else { return Ok(()) };
        let message = format!("`{name}` has one fan-out at a time, and run {} is open", other.id);
        Err(Fault::refused(message).remedy(Remedy::Stop { run: other.id }))
    }

    /// Puts back in the queue a loop that a limit or its owner stopped, or that has been told something since its end.
    /// A fan-out goes on with the items that were stopped, or else makes its `reduce` again.
    pub fn reopen(self, id: RunId, extension: Extension) -> Result<()> {
        let (run, progress) = (self.db.run(id)?, self.db.progress(id)?);
        let is_cancelled = run.outcome == Some(Outcome::Cancelled);
        let (looping, allowance) = self.terms_of_reopening(id, extension, false)?;
        if let Some(mut progress) = progress {
            self.db.tell(id, progress.passes.started, progress.extend(&looping, extension), self.now)?;
            self.db.save_progress(id, &progress)?;
        }
        self.db.save_allowance(id, &allowance)?;
        self.db.advance(id, &Event::Reopen, None, self.now)?;
        let stopped = self.db.children(id)?.into_iter().filter(|it| it.outcome == Some(Outcome::Cancelled));
        // `loopctl run` starts only the items that have had no run.
        for child in stopped.filter_map(|it| it.run).filter(|_| is_cancelled && run.trigger != Cause::Foreground) {
            match self.db.attempt(|| self.reopen(child, Extension::default())) {
                Err(fault) if fault.kind == FaultKind::Refused => {}
                reopened => reopened?,
            }
        }
        Ok(())
    }

    /// The loop that it would go on as, and what it could then spend. It changes nothing.
    pub fn terms_of_reopening(
        self,
        id: RunId,
        extension: Extension,
        is_to_be_told: bool,
    ) -> Result<(Loop, Vec<Limit>)> {
        let (run, name) = (self.db.run(id)?, &self.routine.name);
        let is_cancelled = run.outcome == Some(Outcome::Cancelled);
        let looping = match &self.routine.each {
            Some(each) if run.parent.is_none() => (each.reduce.is_some() || is_cancelled).then(Loop::default),
            Some(_) => Some(self.routine.looping.clone().unwrap_or_default()),
            None => self.routine.looping.clone(),
        };
        // One that was stopped in the queue has no progress yet.
        let is_unbegun = is_cancelled && run.started_at.is_none() && run.trigger != Cause::Event;
        let (progress, is_limited) = (self.db.progress(id)?, self.db.has_progress(id)?);
        let is_told = is_to_be_told
            || !self.db.words(id, progress.as_ref().map(|it| it.steering.heard).unwrap_or_default())?.is_empty();
        let may_go_on = run.state == RunState::Ended && (is_unbegun || is_limited || (is_told && progress.is_some()));
        let Some(looping) = looping.filter(|_| may_go_on) else {
            let what = if is_told { "a loop that can go on" } else { "a loop that a limit stopped" };
            let remedy = run.awaits.map_or(Remedy::Start { routine: name.clone() }, |it| ways_to_answer(id, it));
            let remedy = self.db.held(id)?.map_or(remedy, |_| Remedy::ResumeRun { run: id });
            return Err(Fault::refused(format!("run {id} is {}, and not {what}", run.label())).remedy(remedy));
        };
        if self.db.held(id)?.is_some() {
            return Err(Fault::refused(format!("you hold run {id}")).remedy(Remedy::ResumeRun { run: id }));
        }
        self.refuse_second_fan_out(run.parent.or(Some(id)))?;
        if !run.went_well() && run.item.as_ref().map(|item| self.db.is_item_done(name, item)).transpose()? == Some(true)
        {
            let message = format!("another run has done the task of run {id} since");
            return Err(Fault::refused(message).remedy(Remedy::SeeRuns));
        }
        let mut allowance = self.db.allowance(id)?;
        if let Some(more) = extension.budget {
            // A child is held to its own limit and to its family's.
            let family = run.parent.map(|parent| self.db.spend_of(parent, None)).transpose()?;
            let has_own = |each: &Each| each.budget.keys().any(|(unit, _)| *unit == more.unit());
            let own = family.filter(|_| self.routine.each.as_ref().is_some_and(has_own));
            let spends = [(Scope::Routine, family.unwrap_or(run.usage))]
                .into_iter()
                .chain(own.map(|_| (Scope::Child, run.usage)));
            allowance.retain(|limit| limit.unit != more.unit());
            allowance.extend(spends.map(|(scope, spend)| {
                let spent = if let Amount::Tokens(_) = more { spend.tokens.0 } else { spend.usd.unwrap_or_default().0 };
                Limit::new(scope, Window::Run, more.unit().times(spent.saturating_add(more.count())))
            }));
        }
        let limits = budget::with_allowance(budget::limits(self.routine, self.config), &allowance);
        let today = self.config.timezone.to_datetime(self.now).date();
        if let Some(gauge) = budget::used_up(&self.db.gauges(&limits, Some(name), Some(id), today)?) {
            let is_own = gauge.limit.scope != Scope::All && gauge.limit.window == Window::Run;
            let fault = Fault::refused(format!("run {id} has no budget left: {gauge}"));
            return Err(match is_own {
                true => fault.remedy(Remedy::Continue { run: id, budget: gauge.limit.amount }),
                false => fault.fix("raise that limit, or wait for its next window"),
            });
        }
        Ok((looping, allowance))
    }
}

/// Gives a waiting run its owner's word. It is for the caller to cancel one that is rejected outright.
pub fn hear(db: Db<'_>, id: RunId, word: Word, now: Timestamp) -> Result<OpenRun> {
    let label = db.run(id)?.label();
    let Some((run, awaited)) = db.open_run(id)?.and_then(|run| run.state.awaits().map(|awaited| (run, awaited))) else {
        let message = format!("run {id} is {label}, and needs nothing of you");
        return Err(Fault::refused(message).remedy(Remedy::SeeInbox));
    };
    match (&word, awaited) {
        (Word::Reply(text) | Word::Reject(Some(text)), _) if text.trim().is_empty() => {
            return Err(Fault::bad_input("the text is empty").fix("write what the agent should know"));
        }
        (Word::Reply(_), Awaited::Approval) | (Word::Approve, Awaited::Reply) => {
            let what = if awaited == Awaited::Reply { "an answer" } else { "approval" };
            return Err(Fault::refused(format!("run {id} waits for {what}")).remedy(ways_to_answer(id, awaited)));
        }
        _ => {}
    }
    let mut progress = db.progress(id)?.unwrap_or_default();
    if word == Word::Reject(None) {
        db.tell(id, progress.passes.started, TimelineEvent::Rejected { text: String::new() }, now)?;
        db.ask_to_stop(id)?;
    } else {
        db.tell(id, progress.passes.started, progress.hear(word), now)?;
        db.save_progress(id, &progress)?;
        db.advance(id, &Event::Answer, None, now)?;
    }
    Ok(run)
}
