//! A pull request's title and description.

use crate::model::issue::IssueRef;
use crate::model::proof::{CommitId, ProofRecord};
use crate::model::routine::{Routine, Work};
use crate::model::run::{Outcome, Run};
use crate::model::text::{clipped, counted, one_line};
use crate::rules::harmless;
use crate::rules::policy::tags::without_tags;
use crate::rules::triage::pull::digest;

const END: &str = "<!-- loopd end -->";
const MAX_ASKED: usize = 2 * 1024;
const MAX_DONE: usize = 12 * 1024;

pub struct Facts<'a> {
    pub routine: &'a Routine,
    pub run: &'a Run,
    /// With its title.
    pub issue: Option<(&'a IssueRef, &'a str)>,
    pub proof: Option<&'a ProofRecord>,
    /// The branch holds something else than what the run ended with.
    pub has_moved: bool,
    /// The run's work on that branch.
    pub pushed: Option<&'a CommitId>,
    pub cost: Option<String>,
}

pub fn is_proved(outcome: Option<Outcome>) -> bool {
    matches!(outcome, Some(Outcome::Verified | Outcome::Reviewed))
}

/// Another home, or one restored from a backup, has the same run ids.
pub fn mark(run: &Run) -> String {
    format!("<!-- loopd begin {} -->", digest(&format!("{} {} {}", run.routine, run.id, run.due_at)))
}

fn task(routine: &Routine) -> String {
    match &routine.work {
        Work::Prompt(prompt) => prompt.clone(),
        Work::PromptFile(file) | Work::Checklist(file) => {
            format!("Do as {} says.", file.file_name().unwrap_or_default().display())
        }
        Work::Shell(_) => format!("Run the script of {}.", routine.name),
    }
}

pub fn title(Facts { routine, run, issue, .. }: &Facts<'_>) -> String {
    let named = [issue.map(|(_, title)| title), run.item.as_deref(), routine.description.as_deref()];
    let task = task(routine);
    let line = named.into_iter().flatten().chain(task.lines()).find(|it| !it.trim().is_empty());
    harmless::plain(&one_line(line.unwrap_or(routine.name.as_str()), 120))
}

/// As a quotation, so that it can neither pass for loopd's own words nor swallow them in a fence that it leaves open.
fn quotation(text: &str, most: usize) -> String {
    let quoted: Vec<_> = clipped(text.trim(), most).replace('\r', "\n").lines().map(|it| format!("> {it}")).collect();
    harmless::without_references(&harmless::markdown(&quoted.join("\n")))
}

fn words(text: &str) -> String {
    harmless::without_references(&harmless::markdown(&one_line(text, 400)))
}

pub fn body(facts: &Facts<'_>) -> String {
    let Facts { routine, run, issue, proof, has_moved, pushed, cost } = facts;
    let asked = match issue {
        Some((_, title)) => (*title).to_owned(),
        None => [Some(task(routine)), run.item.clone()].into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
    };
    let standing = match run.outcome {
        Some(Outcome::Verified) => "loopd ran the checks itself, and they pass",
        Some(Outcome::Reviewed) => "a second model, or a person, has accepted it; no command proves it",
        _ => "**this work is not proved**",
    };
    let reply = Some(without_tags(run.reply.as_deref().unwrap_or_default())).filter(|it| !it.trim().is_empty());
    let spent =
        [Some(counted(run.passes, "pass", "passes")), Some(format!("{} tokens", run.usage.tokens)), cost.clone()];
    let proof = [
        Some(format!("Outcome: `{}`: {standing}.", run.label())),
        routine.goals().next().map(|goal| {
            format!("Goal: {}", words(&goal.command().map_or(goal.to_string(), |it| format!("`` {it} ``"))))
        }),
        proof.map(|proof| format!("Tried: {}.", words(&proof.to_string()))),
        pushed
            .filter(|pushed| {
                proof.and_then(|it| it.commit.as_ref()).is_some_and(|tried| tried != *pushed) && !has_moved
            })
            .map(|pushed| format!("That work is pushed as {pushed}.")),
    ]
    .into_iter()
    .flatten()
    .chain(proof.iter().flat_map(|it| &it.remarks).take(10).map(|remark| format!("Remark: {}", words(remark))))
    .chain(has_moved.then(|| "**The branch also has other commits, which were not a part of this proof.**".to_owned()));
    let parts = [
        Some(mark(run)),
        issue.map(|(name, _)| format!("Closes #{}", name.number)),
        Some(format!("### Asked\n\n{}", quotation(&asked, MAX_ASKED))),
        reply.map(|reply| format!("### Done, in the agent's words\n\n{}", quotation(&reply, MAX_DONE))),
        Some(format!("### Proof\n\n{}", proof.map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n"))),
        Some(format!("### Cost\n\n{}.", spent.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        Some(format!("<sub>Run {} of `{}`, by loopd.</sub>", run.id, routine.name)),
        Some(END.to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// `new` in place of loopd's part of `old`. What people have written around that stays, and so does a description
/// from which they have taken the marks.
pub fn renewed(old: &str, run: &Run, new: &str) -> String {
    let around = old.split_once(&mark(run)).and_then(|(before, rest)| Some((before, rest.rsplit_once(END)?.1)));
    around.map_or(old.to_owned(), |(before, after)| format!("{before}{new}{after}"))
}
