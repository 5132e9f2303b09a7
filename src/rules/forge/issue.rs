//! Which of an issue's text a run gets, and what the issue is told of that run.

use jiff::Timestamp;
use serde_json::json;

use super::visible;
use crate::model::event::{Arrival, Detail, Event, EventState};
use crate::model::id::RoutineName;
use crate::model::issue::IssueRef;
use crate::model::proposal::Proposal;
use crate::model::run::{Outcome, Run, RunState};
use crate::model::text::{clipped, counted};
use crate::rules::triage::github::{Comment, IssueEvent, ListedIssue};
use crate::rules::triage::pull;

/// Of the issue's own text in a prompt, so that there is room for comments.
const MAX_BODY: usize = 10 * 1024;

/// The last setting of the label, and what has happened to the issue since.
pub fn last_labelling<'a>(events: &'a [IssueEvent], label: &str) -> Option<(&'a IssueEvent, &'a [IssueEvent])> {
    let is_ours =
        |event: &IssueEvent| event.label.as_ref().is_some_and(|it| it.name.to_lowercase() == label.to_lowercase());
    let at = events.iter().rposition(is_ours).filter(|at| events[*at].event == "labeled")?;
    Some((&events[at], &events[at + 1..]))
}

/// As it was before the first renaming by somebody with no write access.
pub fn title<'a>(issue: &'a ListedIssue, since: &'a [IssueEvent], is_writer: impl Fn(&str) -> bool) -> &'a str {
    let mut renamings = since.iter().filter_map(|event| Some((event.login(), event.rename.as_ref()?)));
    renamings.find(|(login, _)| !is_writer(login)).map_or(&issue.title, |(_, rename)| &rename.from)
}

/// A time that cannot be read counts as later.
pub fn is_since(time: &str, labelling: &IssueEvent) -> bool {
    let read = |text: &str| text.parse::<Timestamp>().ok();
    read(time).zip(read(&labelling.created_at)).is_none_or(|(time, labelled)| time >= labelled)
}

/// Setting a label is itself a change, in the same second.
pub fn is_later(time: &str, labelling: &IssueEvent) -> bool {
    time != labelling.created_at && is_since(time, labelling)
}

/// Without its text, for a labelling that starts nothing.
pub fn bare(name: &IssueRef, labelling: &IssueEvent, title: &str) -> Arrival {
    Arrival {
        key: Some(format!("{name} labelled {}", labelling.id.0)),
        summary: format!("{name}: {}", visible::characters(title)),
        detail: Detail::Issue { name: name.clone() },
        ..Arrival::default()
    }
}

/// `comments` are those of people with write access.
pub fn arrival(
    name: &IssueRef,
    issue: &ListedIssue,
    labelling: &IssueEvent,
    title: &str,
    comments: &[&Comment],
) -> Arrival {
    let body = visible::markdown(issue.body.as_deref().unwrap_or_default());
    let said: Vec<_> = comments.iter().map(|it| (it.login(), visible::markdown(it.text()))).collect();
    let author = issue.user.as_ref().map_or("ghost", |user| &user.login);
    let head = format!("{}\n\n{author} wrote:\n{}", issue.html_url, clipped(&body, MAX_BODY));
    let rest = said.iter().map(|(login, text)| format!("\n\n{login}, who has write access, commented:\n{text}"));
    let data = json!({
        "type": "issue", "issue": name, "url": issue.html_url, "title": visible::characters(title), "author": author,
        "body": body, "labelled_by": labelling.login(),
        "comments": said.iter().map(|(author, body)| json!({ "author": author, "body": body })).collect::<Vec<_>>(),
    });
    Arrival { text: head + &rest.collect::<String>(), data: data.to_string(), ..bare(name, labelling, title) }
}

/// The last line of the routine's one comment.
pub fn mark(routine: &RoutineName, name: &IssueRef) -> String {
    pull::mark(&format!("{routine} on {name}"))
}

/// What the comment says, and whether it can still change by itself. It quotes neither the agent nor the run's reason,
/// which may tell of its owner's machine.
pub fn news(event: &Event, run: Option<&Run>, proposal: Option<&Proposal>, label: &str) -> (String, bool) {
    let again = format!("To try again, take the label `{label}` off and set it again.");
    let url = proposal.and_then(|it| it.opened.as_ref()).map(|it| &it.url);
    let run = match (event.state, run) {
        (EventState::Waiting, _) => return ("Queued.".to_owned(), false),
        (_, Some(run)) if run.outcome != Some(Outcome::Skipped) => run,
        _ => return (format!("No work was done on this. {again}"), true),
    };
    let (id, passes) = (run.id, counted(run.passes, "pass", "passes"));
    let ended = format!("Run {id} ended `{}` after {passes}.", run.label());
    match (run.state, url) {
        (RunState::Ended, _) if proposal.is_some_and(|it| it.is_due) => {
            (format!("{ended} Its pull request follows."), false)
        }
        (RunState::Ended, Some(url)) => (format!("{ended} Its pull request is {url}"), true),
        (RunState::Ended, None) if run.outcome == Some(Outcome::Cancelled) => (format!("{ended} {again}"), true),
        (RunState::Ended, None) if run.branch.is_some() => {
            (format!("{ended} There is no pull request; its work is with loopd's owner, who has been told."), true)
        }
        (RunState::Ended, None) => (format!("{ended} There is no pull request. {again}"), true),
        _ if run.awaits.is_some() => (format!("Run {id} waits for a word from loopd's owner."), false),
        _ => (format!("Run {id} is working on this. To stop it, take the label `{label}` off."), false),
    }
}
