//! A run's dealings with its owner: asking, being answered, and being reopened.

use jiff::Timestamp;

use super::Ops;
use crate::model::fan::Each;
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::RunId;
use crate::model::limit::{Amount, Limit, Scope, Window};
use crate::model::notice::{Alert, Kind};
use crate::model::routine::Loop;
use crate::model::run::RunState;
use crate::model::story::{Awaited, Extension, Request, TimelineEvent, Word};
use crate::model::text::one_line;
use crate::rules::budget;
use crate::rules::policy::RunProgress;
use crate::system::store::{Db, OpenRun};

fn ways_to_answer(run: RunId, awaited: Awaited) -> String {
    match awaited {
        Awaited::Reply => format!("`loopctl reply {run} TEXT` answers"),
        Awaited::Approval => {
            format!("`loopctl approve {run}` accepts it, and `loopctl reject {run} TEXT` sends it back")
        }
    }
}

impl Request {
    /// For the run's reason, and its transcript.
    pub fn describe(&self, run: RunId) -> String {
        let what = if self.awaited == Awaited::Reply { "it asks" } else { "it waits for approval" };
        let first_paragraph = self.text.split("\n\n").next().unwrap_or_default();
        format!("{what}: {} ({})", one_line(first_paragraph, 300), ways_to_answer(run, self.awaited))
    }
}

impl Ops<'_> {
    /// Makes the run wait, and tells its owner once.
    pub fn ask(self, run: RunId, progress: &RunProgress, request: &Request) -> Result<()> {
        let Request { awaited, text } = request;
        self.db.save_progress(run, progress)?;
        self.db.await_person(run, *awaited, &request.describe(run))?;
        let has_diff = *awaited == Awaited::Approval && self.db.worktree(run)?.is_some();
        let look = if has_diff { format!("`loopctl diff {run}` shows it; ") } else { String::new() };
        let kind = if *awaited == Awaited::Reply { Kind::Question } else { Kind::Approval };
        let alert = Alert::new(kind, &format!("{text}\n\n{look}{}.", ways_to_answer(run, *awaited)));
        // Even from the foreground, which nobody watches all night.
        Ops { sends: true, ..self }.raise(Alert { run: Some(run), key: format!("run {run} waits"), ..alert })
    }

    /// Two fan-outs at once would do the same items twice. `family` is the one that is to go on, if it is not new.
    pub fn refuse_second_fan_out(self, family: Option<RunId>) -> Result<()> {
        let name = &self.routine.name;
        let open = if self.routine.each.is_some() { self.db.open_runs_of(name)? } else { Vec::new() };
        let Some(other) = open.iter().find(|run| family.is_none() || run.family() != family) else { return Ok(()) };
        let message = format!("`{name}` has one fan-out at a time, and run {} is open", other.id);
        Err(Fault::new(FaultKind::Refused, message).fix(format!("wait for it, or run `loopctl stop {}`", other.id)))
    }

    /// Puts back in the queue a loop that a limit stopped, or a fan-out whose `reduce` is to be made again.
    pub fn reopen(self, id: RunId, extension: Extension) -> Result<()> {
        let (run, name) = (self.db.run(id)?, &self.routine.name);
        let looping = match &self.routine.each {
            Some(each) if run.parent.is_none() => each.reduce.as_ref().map(|_| Loop::default()),
            _ => self.routine.looping.clone(),
        };
        let Some((looping, mut progress)) = looping.zip(self.db.progress(id)?).filter(|_| run.state == RunState::Ended)
        else {
            let message = format!("run {id} is {}, and not a loop that a limit stopped", run.label());
            let fix =
                run.awaits.map_or(format!("`loopctl start {name}` starts a new run"), |it| ways_to_answer(id, it));
            return Err(Fault::new(FaultKind::Refused, message).fix(fix));
        };
        self.refuse_second_fan_out(run.parent.or(Some(id)))?;
        if run.item.as_ref().map(|item| self.db.is_item_done(name, item)).transpose()? == Some(true) {
            let message = format!("another run has done the task of run {id} since");
            return Err(Fault::new(FaultKind::Refused, message).fix(format!("`loopctl runs {name}` lists it")));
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
            let more = format!("give it more with --budget, such as --budget '{}'", gauge.limit.amount);
            let fix = if is_own { &more } else { "raise that limit, or wait for its next window" };
            return Err(Fault::new(FaultKind::Refused, format!("run {id} has no budget left: {gauge}")).fix(fix));
        }
        self.db.tell(id, progress.passes.started, progress.extend(&looping, extension), self.now)?;
        self.db.save_progress(id, &progress)?;
        self.db.reopen_run(id, &allowance)
    }
}

/// Gives a waiting run its owner's word. It is for the caller to cancel one that is rejected outright.
pub fn hear(db: Db<'_>, id: RunId, word: Word, now: Timestamp) -> Result<OpenRun> {
    let label = db.run(id)?.label();
    let Some((run, awaited)) = db.open_run(id)?.and_then(|run| run.awaits.map(|awaited| (run, awaited))) else {
        let message = format!("run {id} is {label}, and needs nothing of you");
        return Err(Fault::new(FaultKind::Refused, message).fix("`loopctl inbox` lists what does"));
    };
    match (&word, awaited) {
        (Word::Reply(text) | Word::Reject(Some(text)), _) if text.trim().is_empty() => {
            return Err(Fault::bad_input("the text is empty").fix("write what the agent should know"));
        }
        (Word::Reply(_), Awaited::Approval) | (Word::Approve, Awaited::Reply) => {
            let what = if awaited == Awaited::Reply { "an answer" } else { "approval" };
            return Err(
                Fault::new(FaultKind::Refused, format!("run {id} waits for {what}")).fix(ways_to_answer(id, awaited))
            );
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
        db.stop_awaiting(id)?;
    }
    Ok(run)
}
