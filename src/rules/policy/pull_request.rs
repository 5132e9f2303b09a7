//! What a pull request adds to a run: its branch, its part of the prompt, the agent's decisions, and the push.

use super::progress::{Bar, RunProgress};
use super::tags;
use crate::model::event::{Detail, SourceId, Told};
use crate::model::pull::{Choice, Fetched, PullWork, Push};
use crate::model::run::{Ending, Outcome};

impl RunProgress {
    /// A failed check or a conflict of a commit that is no longer the head needs no work.
    pub fn record_fetch(&mut self, fetched: Fetched) {
        let Some(duty) = &mut self.woken.duty else { return };
        let stale =
            self.woken.events.extract_if(.., |event| event.detail.commit().is_some_and(|it| it != fetched.head));
        duty.stale.extend(stale.map(|event| event.id));
        if self.woken.events.is_empty() && !duty.stale.is_empty() {
            self.bar = Some(Bar::NoEvents);
        }
        duty.fetched = Some(fetched);
    }

    /// Whether the agent has accepted something, or has taken on a check or a conflict.
    pub fn claims_a_fix(&self) -> bool {
        let choice = |event: &Told| Some(self.woken.duty.as_ref()?.decisions.get(&event.id)?.choice);
        let is_fixed = |event: &Told| choice(event).map_or(event.detail.commit().is_some(), |it| it == Choice::Accept);
        self.woken.events.is_empty() || self.woken.events.iter().any(is_fixed)
    }

    /// A later pass may change an earlier one's mind.
    pub(super) fn record_decisions(&mut self) {
        let Some(duty) = &mut self.woken.duty else { return };
        let is_known = |id: &_| self.woken.events.iter().any(|event| event.id == *id);
        duty.decisions.extend(tags::decisions(&self.passes.reply).filter(|(id, _)| is_known(id)));
        duty.push = None;
    }
}

/// A run that would have succeeded, with what came of its push.
pub(super) fn after_push(ending: Ending, duty: &PullWork, push: &Push) -> Ending {
    let choices = duty.decisions.values().map(|decision| decision.choice.to_string()).collect::<Vec<_>>().join(", ");
    let ending = match ending.outcome {
        Outcome::Ok | Outcome::Quiet if !choices.is_empty() => Ending {
            outcome: Outcome::Ok,
            reason: format!("on {} the agent decided: {choices}", duty.pull.name),
            ..ending
        },
        _ => ending,
    };
    let (reason, branch) = (&ending.reason, &duty.pull.head_branch);
    match push {
        Push::NothingChanged => ending,
        Push::NotAllowed(command) => {
            Ending { reason: format!("{reason}; `push` is off, and `{command}` does it"), ..ending }
        }
        Push::Withheld => Ending { reason: format!("{reason}; nothing is pushed, as it claims no fix"), ..ending },
        Push::Done(commit) => Ending { reason: format!("{reason}; {commit:.12} is pushed to {branch}"), ..ending },
        Push::Failed(why) => Ending::new(Outcome::Failed, format!("its work could not be pushed: {why}")),
    }
}

/// No line of this is itself a tag.
pub(super) fn instructions(duty: &PullWork, progress: &RunProgress) -> String {
    let has = |kind: fn(&Detail) -> bool| progress.woken.events.iter().any(|event| kind(&event.detail));
    let base = duty.fetched.as_ref().map_or("", |fetched| &fetched.base);
    let afterwards =
        if duty.may.push { "loopd pushes your commits afterwards" } else { "the owner looks at your commits later" };
    let mut lines = vec![format!(
        "This folder holds the head of the pull request {}. Commit your work. Do not push, rebase, amend, or post on \
         GitHub: {afterwards}.",
        duty.pull.name
    )];
    if duty.pull.source == SourceId::babysit() {
        lines.push(
            "The task at the top has been done, and this pull request is its result. See only to the events."
                .to_owned(),
        );
    }
    if has(|detail| matches!(detail, Detail::Conflict { .. })) {
        lines.push(format!("To mend the conflict, run `git merge {base}`, resolve it, and commit. If you cannot, abort it, and say why as <escalate>N: why</escalate> on a line of its own, with its event's number for N."));
    }
    if has(|detail| matches!(detail, Detail::Feedback { .. })) {
        let shown = if duty.may.reply { " The text of the first two is posted as your reply." } else { "" };
        lines.push(format!(
            "Weigh each piece of feedback on its merits, and give it exactly one decision in your final message, on a line \
             of its own, with its event's number for N.{shown}\n\
             - <accept>N: what you changed</accept> once you have made the change\n\
             - <pushback>N: why it should stay as it is, or the answer to its question</pushback>\n\
             - <escalate>N: what the owner has to decide</escalate>"
        ));
    }
    if has(|detail| matches!(detail, Detail::FailedCheck { .. })) {
        lines.push(
            "Mend what made a check fail. If you will not, say why on a line of its own, with its event's number for N:\n\
             - <rerun>N: what shows that it is flaky</rerun>\n\
             - <escalate>N: what the owner has to do</escalate>"
                .to_owned(),
        );
    }
    lines.join("\n\n")
}
