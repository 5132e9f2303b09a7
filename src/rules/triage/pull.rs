//! What a pull request needs: its failed checks, its feedback and its conflict as events, and whether it is ready.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::github::{CheckRun, Comment, Status, View};
use crate::model::event::{Arrival, Detail, Event, EventId, EventState};
use crate::model::pull::{PullRef, PullWatch};
use crate::model::text::{clipped, one_line};

const MARK: &str = "<!-- loopd ";
/// An approval that says no more than this needs no answer.
const SHORT_PRAISE: usize = 40;
pub const MAX_ROUNDS: usize = 10;
const LOG_TAIL: usize = 6 * 1024;

/// The last line of loopd's reply to the event with this key. GitHub does not show it.
pub fn mark(key: &str) -> String {
    format!("{MARK}{} -->", digest(key))
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

/// A person who quotes such a reply has words of their own below it.
pub fn is_own(comment: &Comment) -> bool {
    comment.text().lines().next_back().is_some_and(|line| line.starts_with(MARK))
}

fn is_trusted(comment: &Comment, view: &View, watch: &PullWatch) -> bool {
    // Copilot has one name on its reviews, and another on their comments.
    let bare = |login: &str| match login.to_lowercase().trim_end_matches("[bot]") {
        "copilot-pull-request-reviewer" => "copilot".to_owned(),
        name => name.to_owned(),
    };
    // A person's account can have a bot's bare name, so that counts only for a bot.
    if comment.is_bot() {
        watch.bots.iter().any(|bot| bare(bot) == bare(comment.login()))
    } else {
        comment.shows_as_member() || view.writers.iter().any(|login| login == comment.login())
    }
}

/// Whether loopd's reply to the event with this key is there. A stranger could copy its mark.
pub fn is_answered(view: &View, watch: &PullWatch, key: &str) -> bool {
    let (mark, author) = (mark(key), view.pull.user.as_ref().map(|user| &*user.login));
    view.all_comments().any(|it| {
        it.text().ends_with(&mark) && (author == Some(it.login()) || it.is_bot() || is_trusted(it, view, watch))
    })
}

/// Whether loopd has had its turn: so many runs in a row that no person asked for, and none that left it ready.
pub fn is_going_in_circles(events: &[Event], ready_after: Option<EventId>) -> bool {
    let is_unasked = |event: &&Event| {
        Some(event.id) > ready_after && !matches!(event.detail, Detail::Feedback { is_bot: false, .. })
    };
    let handled = events.iter().rev().take_while(is_unasked).filter(|event| event.state == EventState::Handled);
    handled.map(|event| event.run).collect::<HashSet<_>>().len() >= MAX_ROUNDS
}

/// Every event that holds now. Each has a key that stays the same for as long as it does.
pub fn standing(name: &PullRef, view: &View, watch: &PullWatch, is_first_look: bool) -> Vec<Arrival> {
    let about = About { name, view, watch, is_first_look };
    let checks = view.checks.iter().filter(|check| check.has_failed()).map(|check| about.check(check));
    let statuses =
        view.statuses.iter().filter(|it| matches!(&*it.state, "failure" | "error")).map(|it| about.status(it));
    let conflict = (view.pull.mergeable == Some(false)).then(|| about.conflict());

    let is_draft = |id| view.reviews.iter().any(|review| Some(review.id) == id && review.submitted_at.is_none());
    let asks = |review: &&Comment| match review.state.as_deref() {
        _ if review.submitted_at.is_none() => false,
        Some("APPROVED") => review.text().chars().count() > SHORT_PRAISE,
        state => state != Some("DISMISSED"),
    };
    let feedback = (view.comments.iter().map(|it| ("comment", it)))
        .chain(
            view.diff_comments
                .iter()
                .filter(|it| !is_draft(it.pull_request_review_id))
                .map(|it| ("review_comment", it)),
        )
        .chain(view.reviews.iter().filter(asks).map(|it| ("review", it)))
        .filter(|(_, comment)| is_trusted(comment, view, watch) && !is_own(comment) && !comment.text().is_empty());
    checks
        .chain(statuses)
        .chain(conflict)
        .chain(feedback.map(|(kind, comment)| about.feedback(kind, comment)))
        .collect()
}

struct About<'a> {
    name: &'a PullRef,
    view: &'a View,
    watch: &'a PullWatch,
    is_first_look: bool,
}

impl About<'_> {
    fn arrival(&self, key: &str, summary: &str, text: String, mut data: Value, detail: Detail) -> Arrival {
        data["pull_request"] = json!(self.name);
        data["commit"] = json!(self.view.pull.head.sha);
        Arrival {
            key: Some(format!("{} {key}", self.name)),
            pull: Some(self.name.clone()),
            summary: format!("{}: {}", self.name, one_line(summary, 200)),
            data: data.to_string(),
            text,
            detail,
            ..Arrival::default()
        }
    }

    fn failure(&self, key: &str, name: &str, url: Option<&String>, said: &str, job: Option<u64>) -> Arrival {
        let commit = self.view.pull.head.sha.clone();
        let data = json!({ "type": "failed_check", "name": name, "url": url, "description": said });
        let text = format!("{}\n{}", url.map_or("", |url| url), clipped(said, 1024)).trim().to_owned();
        let key = format!("{key} of {commit}");
        self.arrival(&key, &format!("the check {name} failed"), text, data, Detail::FailedCheck { commit, job })
    }

    fn check(&self, check: &CheckRun) -> Arrival {
        let said = check.output.iter().flat_map(|it| [&it.title, &it.summary]).flatten().cloned().collect::<Vec<_>>();
        let (job, how) =
            (check.job(), if check.conclusion.as_deref() == Some("timed_out") { "\nIt ran out of time." } else { "" });
        self.failure(
            &format!("check {}", check.id),
            &check.name,
            check.html_url.as_ref(),
            &(said.join("\n") + how),
            job,
        )
    }

    fn status(&self, status: &Status) -> Arrival {
        let (key, said) = (format!("status {} {}", status.context, status.id), status.description.as_deref());
        self.failure(&key, &status.context, status.target_url.as_ref(), said.unwrap_or_default(), None)
    }

    fn conflict(&self) -> Arrival {
        let (commit, base) = (self.view.pull.head.sha.clone(), &self.view.pull.base.name);
        let (key, data) = (format!("conflict {commit}"), json!({ "type": "conflict", "base": base }));
        self.arrival(&key, &format!("it conflicts with {base}"), String::new(), data, Detail::Conflict { commit })
    }

    fn feedback(&self, kind: &str, comment: &Comment) -> Arrival {
        let thread = (kind == "review_comment").then(|| comment.thread());
        let others = || self.view.diff_comments.iter().filter(|it| Some(it.thread()) == thread && it.id != comment.id);
        let said = |it: &Comment| match is_trusted(it, self.view, self.watch) {
            true => format!("{}: {}", it.login(), clipped(it.text(), 600)),
            false => format!("{}, who is no collaborator: (left out)", it.login()),
        };
        let earlier: Vec<_> = others().filter(|it| it.id < comment.id).map(said).collect();
        let place = comment
            .path
            .as_ref()
            .map(|path| format!(" on {path}{}", comment.line.map(|it| format!(":{it}")).unwrap_or_default()));
        let parts = [
            Some(comment.html_url.clone()),
            comment.diff_hunk.as_ref().map(|hunk| format!("The diff:\n{}", tail(hunk, 1500))),
            (!earlier.is_empty()).then(|| format!("Earlier in the thread:\n{}", tail(&earlier.join("\n"), 2500))),
            Some(format!("{} wrote:\n{}", comment.login(), clipped(comment.text(), 8 * 1024))),
        ];
        let data = json!({
            "type": kind, "id": comment.id, "author": comment.login(), "body": comment.text(), "url": comment.html_url,
            "path": comment.path, "line": comment.line, "diff_hunk": comment.diff_hunk, "thread": earlier,
        });
        let arrival = self.arrival(
            &format!("{kind} {} {}", comment.id, digest(comment.text())),
            &format!("{}{}: {}", comment.login(), place.unwrap_or_default(), one_line(comment.text(), 200)),
            parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            data,
            Detail::Feedback { url: comment.html_url.clone(), thread, is_bot: comment.is_bot() },
        );

        let by_author = |it: &Comment| self.view.pull.user.as_ref().is_some_and(|user| user.login == it.login());
        let skip = if is_answered(self.view, self.watch, arrival.key.as_deref().unwrap_or_default()) {
            Some("it has been answered already")
        } else if self.is_first_look && comment.in_reply_to_id.is_some() && by_author(comment) {
            Some("it is the author's own answer, from before loopd looked")
        } else {
            let has_answer = others().any(|it| it.id > comment.id && by_author(it) && !is_own(it));
            (self.is_first_look && has_answer).then_some("the author had answered it before loopd looked")
        };
        Arrival { skip: skip.map(str::to_owned), ..arrival }
    }
}

fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Adds the end of a job's log. What follows its last error is the runner tidying up.
pub fn add_log(arrival: &mut Arrival, log: &str) {
    let untimed = |line| match str::split_once(line, "Z ") {
        Some((time, rest)) if time.len() <= 32 && time.contains('T') && time.contains(':') => rest,
        _ => line,
    };
    let mut lines: Vec<_> = log.lines().map(untimed).collect();
    lines.truncate(lines.iter().rposition(|line| line.starts_with("##[error]")).map_or(usize::MAX, |last| last + 1));
    let log = lines.join("\n");
    let log = tail(&log, LOG_TAIL);
    arrival.text += &format!("\n\nThe end of its log:\n{log}");
    let mut data: Value = serde_json::from_str(&arrival.data).unwrap_or_default();
    data["log"] = json!(log);
    arrival.data = data.to_string();
}

pub fn checks_have_ended(view: &View) -> bool {
    view.checks.iter().all(|check| check.status == "completed")
}

/// But for being a draft. No checks yet is not green, nor are checks that cannot be read, and `mergeable` unknown is not
/// mergeable. `unstable` tells of another app's check that a fine-grained token does not see.
pub fn is_ready(view: &View, watch: &PullWatch) -> bool {
    let passes = |check: &CheckRun| matches!(check.conclusion.as_deref(), Some("success" | "neutral" | "skipped"));
    let is_green = (view.checks.iter().any(|it| it.conclusion.as_deref() == Some("success"))
        || !view.statuses.is_empty())
        && view.checks.iter().all(passes)
        && view.statuses.iter().all(|status| status.state == "success");
    let verdicts = view.reviews.iter().filter(|review| is_trusted(review, view, watch));
    let verdicts = verdicts.filter_map(|review| Some((review.login(), review.state.as_deref()?)));
    let latest: HashMap<_, _> = verdicts.filter(|(_, state)| !matches!(*state, "COMMENTED" | "PENDING")).collect();
    is_green
        && view.pull.mergeable == Some(true)
        && view.unseen.is_none()
        && !(view.is_partial && view.pull.mergeable_state.as_deref() == Some("unstable"))
        && latest.values().all(|it| *it != "CHANGES_REQUESTED")
}
