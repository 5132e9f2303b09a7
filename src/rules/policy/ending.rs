//! What a run's ending says, however it came about.

use super::agenda::{Agenda, DueTask};
use super::progress::RunProgress;
use crate::model::run::{Ending, Outcome, Skip};
use crate::model::step::Stop;
use crate::model::trouble::ProviderErrorKind;

/// Adds what the run has gathered on its way.
pub fn complete(mut ending: Ending, progress: &RunProgress) -> Ending {
    // An agent that could not look has not found that all is well.
    if ending.outcome == Outcome::Quiet && progress.recap.denied.is_some() {
        ending.outcome = Outcome::Ok;
    }
    let agenda = progress.checklist.agenda.as_ref();
    let troubles = agenda.iter().flat_map(|agenda| &agenda.tasks).filter_map(DueTask::trouble);
    let troubles: Vec<_> = troubles.filter(|_| !ending.is_blameless).collect();
    let worked_on = agenda.map_or(vec![None], Agenda::worked_on);
    let found_nothing = ending.outcome == Outcome::Quiet || ending.skip == Some(Skip::Gate);
    let gated_off = agenda.into_iter().flat_map(Agenda::gated_off);
    Ending {
        all_clear: gated_off.chain(worked_on.iter().filter(|_| found_nothing).cloned()).collect(),
        worked_on,
        reason: [&[ending.reason][..], &progress.recap.remarks, &progress.cautions(), &troubles].concat().join("; "),
        digests: progress.checks.digests.clone(),
        needs_owner: progress.needs_owner() && ending.outcome == Outcome::Failed,
        // An outage ends by itself, and costs nothing meanwhile.
        is_blameless: ending.is_blameless
            || progress.provider.trouble == Some(ProviderErrorKind::Unreachable)
            || (ending.outcome == Outcome::Exhausted && progress.passes.started == 0 && !progress.passes.has_spent),
        pace: progress.passes.pace,
        looked_at: agenda.map(|agenda| agenda.at),
        tasks: agenda.map(|agenda| agenda.ends(ending.outcome)).unwrap_or_default(),
        findings: progress.checklist.relayed.clone(),
        duty: progress.woken.duty.clone(),
        troubles,
        ..ending
    }
}

pub fn stopped(stop: Stop) -> Ending {
    match stop {
        Stop::Asked => Ending::new(Outcome::Cancelled, "it was stopped"),
        Stop::Removed => Ending::new(Outcome::Cancelled, "its routine was removed"),
        Stop::Brake => Ending::new(Outcome::Cancelled, "it was stopped by `pause --all`"),
        Stop::Refresh => Ending::new(Outcome::Cancelled, "it was restarted on a fresh context"),
        Stop::Steer => Ending::new(Outcome::Cancelled, "its owner cut it short"),
        Stop::Pause => Ending::new(Outcome::Cancelled, "its owner held it"),
        Stop::Shutdown => Ending::new(Outcome::Interrupted, "the daemon stopped during this run"),
    }
}
