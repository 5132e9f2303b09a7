//! How `loopctl show` tells a run.

use jiff::Timestamp;

use super::style::{self, BAD, BOLD, BUSY, DIM, GOOD, paint, plain};
use crate::daemon::report::RunDetail;
use crate::daemon::report::words::took;
use crate::model::fan::Child;
use crate::model::period::Period;
use crate::model::run::{Outcome, Pass, Run, RunState};
use crate::model::story::{Diffstat, Entry, Review, TimelineEvent};
use crate::model::text::{counted, one_line};
use crate::model::tokens::{Spend, Tokens, Usage};

type Fact = (&'static str, Option<String>);

pub fn pull_request(run: &Run) -> Option<String> {
    let trouble = run.pr_trouble.as_ref().map(|why| paint(BAD, format!("not pushed or not opened: {why}")));
    Some(run.pr_url.iter().map(plain).chain(trouble).collect::<Vec<_>>().join("\n")).filter(|it| !it.is_empty())
}

pub fn story(detail: &RunDetail, now: Timestamp) -> String {
    let run = &detail.run;
    let due = match run.count {
        1 => style::moment(run.due_at, now),
        count => format!(
            "{count} times, from {}\nto {}",
            style::moment(run.due_at, now),
            style::moment(run.last_due_at, now)
        ),
    };
    let said = |text: &Option<String>| text.clone().unwrap_or_default();
    let head = format!("run {} of {}: {}", run.id, paint(BOLD, &run.routine), style::verdict(run));
    let facts = style::facts([
        ("reason", run.reason.as_ref().map(plain)),
        ("proof", detail.proof.as_ref().map(plain)),
        ("waits for", run.waits_for.map(|what| what.words().to_owned())),
        ("held", detail.held.then(|| format!("by you, until `loopctl resume {}`", run.id))),
        ("trigger", Some(format!("{}, revision {}", run.trigger, run.revision))),
        (
            "item",
            run.item
                .as_ref()
                .zip(run.parent)
                .map(|(item, parent)| format!("{} {}", plain(item), paint(DIM, format!("(of run {parent})")))),
        ),
        ("items", run.items.map(|tally| tally.to_string())),
        ("events", super::events::listed(&detail.events)),
        ("where", run.whereabouts().map(plain)),
        ("due", Some(due)),
        ("started", run.started_at.filter(|_| run.skip.is_none()).map(|at| style::moment(at, now))),
        ("took", took(run, now).map(|took| format!("{took}, {}", counted(run.passes, "pass", "passes")))),
        ("tasks", run.progress.as_ref().map(|progress| format!("{progress} done"))),
        ("blocked", run.progress.as_ref().filter(|it| !it.blocked.is_empty()).map(|it| plain(it.blocked.join("\n")))),
        ("tokens", classes(&run.usage)),
        ("cost", style::cost(&run.usage)),
        (
            "meter",
            detail.meter.map(|meter| style::meter(meter, &said(&detail.meter_reason), &said(&detail.meter_note))),
        ),
        (
            "branch",
            run.branch.as_ref().map(|branch| {
                let merge = if run.state == RunState::Ended && run.pr_url.is_none() {
                    format!(", `loopctl merge {}`", run.id)
                } else {
                    String::new()
                };
                format!("{} {}", plain(branch), paint(DIM, format!("(`loopctl diff {}`{merge})", run.id)))
            }),
        ),
        ("branch", detail.merged.then(|| "merged, and deleted".to_owned())),
        ("issue", run.issue.as_ref().map(plain)),
        ("pr", pull_request(run).or(run.pull_request.as_ref().map(plain))),
        ("log", run.started_at.map(|_| plain(format!("`loopctl logs {}`, in {}", run.id, detail.folder.display())))),
    ]);
    let last = run.passes;
    let after = |pass| detail.story.iter().filter(|entry| entry.pass == pass).filter_map(happening).collect::<Vec<_>>();
    let planning = Some(after(0))
        .filter(|facts| !facts.is_empty())
        .map(|facts| format!("before the first pass\n{}", style::facts(facts)));
    // An experiment's row says all, unless something else happened in its pass.
    let is_told = |it: &&Pass| {
        detail.experiments.is_none() || !it.outcome.is_some_and(Outcome::is_success) || !after(it.number).is_empty()
    };
    let passes = detail
        .pass_details
        .iter()
        .filter(is_told)
        .map(|it| pass(it, run.reply.as_ref().filter(|_| it.number == last), after(it.number)));
    let experiments = detail.experiments.iter().map(|it| super::experiments::text(it, &run.usage));
    [format!("{head}\n{facts}")]
        .into_iter()
        .chain(planning)
        .chain(children(&detail.children))
        .chain(passes)
        .chain(experiments)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn children(children: &[Child]) -> Option<String> {
    let row = |child: &Child| {
        let state = match (child.outcome, child.skip, child.run) {
            (_, Some(skip), _) => paint(DIM, format!("skipped ({skip})")),
            (Some(outcome), ..) => paint(style::outcome_style(outcome), outcome),
            (.., None) => paint(DIM, "not started"),
            _ => paint(BUSY, child.state),
        };
        vec![child.run.map_or(paint(DIM, "-"), plain), state, one_line(&child.item, 80)]
    };
    (!children.is_empty()).then(|| style::table(&["RUN", "OUTCOME", "ITEM"], &[0], children.iter().map(row)))
}

fn pass(pass: &Pass, whole_reply: Option<&String>, happenings: Vec<Fact>) -> String {
    let outcome =
        pass.outcome.map_or(paint(BUSY, "not ended"), |outcome| paint(style::outcome_style(outcome), outcome));
    let took =
        pass.ended_at.map(|end| format!(" in {}", Period::between(pass.started_at, end).rounded())).unwrap_or_default();
    let facts = style::facts(
        [
            ("reason", pass.reason.as_ref().filter(|_| !pass.outcome.is_some_and(Outcome::is_success)).map(plain)),
            (
                "agent",
                pass.agent
                    .as_ref()
                    .map(|it| plain([it].into_iter().chain(&pass.model).cloned().collect::<Vec<_>>().join(", "))),
            ),
            ("tokens", classes(&pass.usage)),
            ("cost", style::cost(&pass.usage)),
            ("status", pass.status.as_ref().map(plain)),
            ("changed", pass.diffstat.as_ref().map(changes)),
            ("commit", pass.commit.as_ref().map(plain)),
            ("session", pass.session.as_ref().map(|it| plain(it.as_str()))),
            ("reply", whole_reply.map(plain).or(pass.reply.as_ref().map(|reply| one_line(reply, 200)))),
            ("until", pass.check.as_ref().map(plain)),
        ]
        .into_iter()
        .chain(happenings),
    );
    format!("pass {}: {outcome}{took}\n{facts}", pass.number).trim_end().to_owned()
}

fn classes(spend: &Spend) -> Option<String> {
    let Usage { input, output, cache_read, cache_write } = spend.usage;
    let estimate = if spend.estimated { "; an estimate" } else { "" };
    let classes = format!("({input} in, {output} out, {cache_read} cache reads, {cache_write} cache writes{estimate})");
    (spend.tokens > Tokens(0)).then(|| format!("{} {}", spend.tokens.0, paint(DIM, classes)))
}

fn changes(stat: &Diffstat) -> String {
    let more = if stat.files > 3 { ", …" } else { "" };
    let paths = stat.paths.iter().take(3).cloned().collect::<Vec<_>>().join(", ");
    if paths.is_empty() { stat.to_string() } else { format!("{stat} {}", paint(DIM, format!("({paths}{more})"))) }
}

fn happening(entry: &Entry) -> Option<Fact> {
    let or = |text: &str, otherwise: &str| if text.is_empty() { otherwise.to_owned() } else { plain(text) };
    let (label, text) = match &entry.what {
        TimelineEvent::Planned { text } => ("planned", one_line(text, 200)),
        TimelineEvent::Question { text } => ("asked", plain(text)),
        TimelineEvent::Answer { by, text } => {
            ("answer", format!("{} {}", plain(text), paint(DIM, format!("(by the {by})"))))
        }
        TimelineEvent::Protect { text } => ("protect", paint(BAD, text)),
        TimelineEvent::Check { holds, text } => ("check", paint(if *holds { GOOD } else { BAD }, text)),
        TimelineEvent::Review(it) => ("review", review(it)),
        TimelineEvent::Experiment(_) => return None,
        TimelineEvent::Told { text } => ("told", plain(text)),
        TimelineEvent::Blocked { text } => ("blocked", paint(BAD, text)),
        TimelineEvent::Revised { text } => ("revised", plain(text)),
        TimelineEvent::Undone { text, .. } => ("undone", plain(text)),
        TimelineEvent::Attached { text, .. } => ("attached", plain(text)),
        TimelineEvent::Approved => ("approved", "by the owner".to_owned()),
        TimelineEvent::Rejected { text } => ("rejected", or(text, "by the owner")),
        TimelineEvent::Continued { text } => ("continued", or(text, "by the owner")),
    };
    Some((label, Some(text)))
}

fn review(review: &Review) -> String {
    let judged = review.requirements.iter();
    let judged =
        judged.map(|it| format!("{} {}", if it.met { paint(GOOD, "✓") } else { paint(BAD, "✗") }, plain(&it.text)));
    // With no requirements, the headline holds the text.
    let text = Some(one_line(&review.text, 400)).filter(|text| !text.is_empty() && !review.requirements.is_empty());
    [plain(review.headline())].into_iter().chain(judged).chain(text).collect::<Vec<_>>().join("\n")
}
