//! What one pass amounts to, leaving goals aside.

use super::ack::is_quiet;
use super::progress::PassResult;
use super::tags;
use crate::model::routine::Routine;
use crate::model::run::Outcome;
use crate::model::step::{Stop, WorkEnd, WorkReport};
use crate::model::trouble::{ProviderError, ProviderErrorKind};

pub(super) fn of_pass(routine: &Routine, report: &WorkReport) -> PassResult {
    let silent = report.reply.trim().is_empty();
    let prose = tags::without_tags(&report.reply);
    let is_ack = !routine.notify.always && (prose.is_empty() || is_quiet(&prose, routine.notify.ack_max_chars));
    let (outcome, reason) = match &report.end {
        WorkEnd::Relayed(_) => {
            (Outcome::Ok, "there is no agent on this machine, so what was due went to the inbox".to_owned())
        }
        WorkEnd::Failed(reason) => (Outcome::Failed, reason.clone()),
        WorkEnd::TimedOut(reason) => (Outcome::TimedOut, reason.clone()),
        WorkEnd::OverBudget(refusal) => (Outcome::OverBudget, refusal.to_string()),
        WorkEnd::Troubled(trouble @ ProviderError { kind: ProviderErrorKind::Limit(_), .. }) => {
            (Outcome::Failed, format!("no wait has helped, and {trouble}"))
        }
        WorkEnd::Troubled(trouble) => (Outcome::Failed, trouble.to_string()),
        WorkEnd::HeldUp(trouble) => (Outcome::Cancelled, format!("it was stopped, as {trouble}")),
        // On a worker, a pass outlasts its daemon.
        WorkEnd::Stopped(Stop::Shutdown) if routine.pool.is_some() => {
            (Outcome::Interrupted, "its worker stopped during this pass".to_owned())
        }
        WorkEnd::Stopped(stop) => {
            let ending = super::stopped(*stop);
            (ending.outcome, ending.reason)
        }
        WorkEnd::Exited => {
            let (outcome, reason) = match (routine.uses_agent(), silent) {
                (false, true) => (Outcome::Quiet, "the script printed nothing"),
                (false, false) => (Outcome::Ok, "the script had something to say"),
                (true, true) => (Outcome::Failed, "the agent's reply was empty"),
                _ if tags::question(&report.reply).is_some() => (Outcome::Ok, "the agent asked a question"),
                _ if prose.is_empty() && report.changes.as_ref().is_some_and(|it| !it.is_nothing()) => {
                    (Outcome::Ok, "the agent changed files")
                }
                _ if is_ack => (Outcome::Quiet, "the agent had nothing to report"),
                (true, false) => (Outcome::Ok, "the agent replied"),
            };
            (outcome, reason.to_owned())
        }
    };
    PassResult { outcome, reason, status: tags::status(&report.reply).filter(|_| report.end == WorkEnd::Exited) }
}
