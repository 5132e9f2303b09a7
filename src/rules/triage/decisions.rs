//! What follows from an agent's decision on an event of a pull request, within what the routine allows.

use super::pull::mark;
use crate::model::event::{Detail, Event};
use crate::model::pull::{Act, Choice, Decision, Deed, PullWork, Push};
use crate::rules::harmless;

pub const MAX_RERUNS: usize = 3;

/// The decision as it is recorded, and what its owner is to be told of it. `reruns` is how many the commit has had.
/// `None` if the agent made none that fits the event.
pub fn weigh(event: &Event, duty: &PullWork, reruns: usize) -> Option<(Decision, Option<String>)> {
    let decision = duty.decisions.get(&event.id)?.clone();
    let (text, pushed) = (&decision.text, if let Some(Push::Done(commit)) = &duty.push { Some(commit) } else { None });
    let left = |why: &str| Err(format!("{why}: {text}"));
    let deed = match (decision.choice, &event.detail) {
        (Choice::Escalate, _) => left("The agent leaves this to you"),
        (Choice::Accept, Detail::Feedback { .. }) if let Some(Push::NotAllowed(command)) = &duty.push => {
            left(&format!("Accepted, and not pushed, as `push` is off (`{command}` does it)"))
        }
        (Choice::Pushback, Detail::Feedback { .. }) if !duty.may.reply => {
            left("The agent disagrees, and `reply` is off")
        }
        (Choice::Accept, Detail::Feedback { .. }) if !duty.may.reply => Ok(None),
        (choice @ (Choice::Accept | Choice::Pushback), Detail::Feedback { url, thread, .. }) => {
            let lead = match (choice, pushed) {
                (Choice::Pushback, _) => "Not changed".to_owned(),
                (_, Some(commit)) => format!("Addressed in {commit:.12}"),
                (_, None) => "Agreed, with no new commit".to_owned(),
            };
            let about = if thread.is_some() { String::new() } else { format!("Re {url}\n\n") };
            let (said, key) =
                (harmless::markdown(&format!("{lead}: {text}")), event.key.as_deref().unwrap_or_default());
            let body = format!("{about}{said}\n\n{}", mark(key));
            Ok(Some(Deed::Reply { body, thread: *thread }))
        }
        (Choice::Rerun, Detail::FailedCheck { job, .. }) => match job {
            // The new commit gets new checks.
            _ if pushed.is_some() => Ok(None),
            None => left("The agent takes it for flaky, and only a job of GitHub Actions can be run again"),
            Some(_) if !duty.may.rerun => left("The agent takes it for flaky, and `rerun` is off"),
            Some(_) if reruns >= MAX_RERUNS => {
                left("The agent takes it for flaky, and this commit has had its 3 re-runs")
            }
            Some(job) => Ok(Some(Deed::Rerun { job: *job })),
        },
        _ => return None,
    };
    let url = if let Detail::Feedback { url, .. } = &event.detail { url } else { &duty.pull.url };
    let notice = deed.as_ref().err().map(|what| format!("{}\n{url}\n\n{what}", event.summary));
    let act = deed.ok().flatten().map(|deed| Act { deed, done: false });
    Some((Decision { act, needs_owner: notice.is_some(), ..decision }, notice))
}
