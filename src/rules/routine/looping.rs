//! The `[loop]` table, and `worktree`.

use std::path::{Component, Path};

use super::agent::choice;
use super::check::{check, glob};
use super::paths::Paths;
use super::table::{Keys, Misplaced, Table, Value};
use crate::model::fault::Diagnostic;
use crate::model::metric::{Goal, Margin, Metric, Score};
use crate::model::period::Period;
use crate::model::proof::ProofRules;
use crate::model::routine::{Loop, Planner, Reviewer};
use crate::model::text::quoted;
use crate::model::worktree::WorktreeRules;

const MAX_CASES: usize = 32;
pub const KEYS: &[&str] = &[
    "until",
    "max_passes",
    "max_time",
    "stall_after",
    "min_gap",
    "protect",
    "plan",
    "review",
    "approve",
    "metric",
    "trust_tests",
    "clean_proof",
    "check_each_pass",
];

pub fn looping(value: Value<'_>, paths: Paths<'_>, misplaced: Misplaced) -> Result<Loop, Diagnostic> {
    if let Some(slip) = value.map()?.get("max_iterations") {
        return Err(slip.diagnostic("unknown key `max_iterations`", "did you mean `max_passes`?"));
    }
    let (table, usual) = (value.table(&Keys { known: KEYS, misplaced })?, Loop::default());
    let max_time = table.read("max_time", Value::period)?;
    let pattern = |item| glob(item, paths).and_then(|_| inside(item));
    let plan = table.read("plan", |value| planner(value, paths))?;
    let review = table.read("review", |value| reviewer(value, paths))?.flatten();
    Ok(Loop {
        until: table.read("until", |value| check(value, paths))?,
        max_passes: table
            .read("max_passes", |value| value.count_or("unlimited"))?
            .unwrap_or(usual.max_passes.filter(|_| max_time.is_none())),
        stall_after: table.read("stall_after", |value| value.count_or("never"))?.unwrap_or(usual.stall_after),
        min_gap: table.read("min_gap", Value::parse::<Period>)?.unwrap_or(usual.min_gap),
        protect: table.read("protect", |value| value.items().into_iter().map(pattern).collect())?.unwrap_or_default(),
        approve: table.read("approve", Value::flag)?.unwrap_or(false),
        review: review.map(|it| Reviewer { spec: it.spec.or(plan.as_ref().map(|plan| plan.spec.clone())), ..it }),
        metric: table.read("metric", metric)?,
        proof: ProofRules {
            trust_tests: table.read("trust_tests", Value::flag)?.unwrap_or(usual.proof.trust_tests),
            clean_proof: table.read("clean_proof", Value::flag)?.unwrap_or(usual.proof.clean_proof),
            check_each_pass: table.read("check_each_pass", Value::flag)?.unwrap_or(usual.proof.check_each_pass),
        },
        plan,
        max_time,
    })
}

fn keys<'a>(value: Value<'a>, known: &'static [&'static str]) -> Result<Table<'a>, Diagnostic> {
    value.table(&Keys { known, misplaced: &[] })
}

fn metric(value: Value<'_>) -> Result<Metric, Diagnostic> {
    let example = "write metric = { shell = \"./bench.sh\", goal = \"min\" }";
    let known = &["shell", "goal", "target", "min_gain", "repeat", "guard", "cases", "timeout"];
    let table = if value.is_table() {
        keys(value, known)?
    } else {
        return Err(value.diagnostic("`metric` is a table", example));
    };
    let cases: Vec<_> =
        table.read("cases", |value| value.items().into_iter().map(Value::scalar).collect())?.unwrap_or_default();
    match table.get("cases") {
        Some(value) if table.get("guard").is_none() => {
            return Err(value.diagnostic("`cases` are for a `guard`", "add one, or remove them"));
        }
        Some(value) if cases.len() > MAX_CASES => {
            return Err(
                value.diagnostic(format!("`cases` is over the limit of {MAX_CASES}"), "they run at once; group some")
            );
        }
        Some(value)
            if cases.iter().enumerate().any(|(at, case)| case.trim().is_empty() || cases[..at].contains(case)) =>
        {
            return Err(value.diagnostic("a case is empty, or is there twice", "give each a name of its own"));
        }
        _ => {}
    }
    Ok(Metric {
        shell: table
            .read("shell", Value::text)?
            .ok_or_else(|| value.diagnostic("the metric has no command", example))?,
        goal: table.read("goal", Value::choice)?.unwrap_or(Goal::Min),
        target: table.read("target", Value::parse)?,
        min_gain: table.read("min_gain", Value::parse)?.unwrap_or(Margin::Absolute(Score::ZERO)),
        repeat: table.read("repeat", |value| value.number(1, ""))?.unwrap_or(1),
        guard: table.read("guard", Value::text)?,
        timeout: table.read("timeout", Value::period)?.unwrap_or(Period::minutes(10)),
        cases,
    })
}

fn planner(value: Value<'_>, paths: Paths<'_>) -> Result<Planner, Diagnostic> {
    let no_spec =
        || value.diagnostic("the planner has no file to write", "write plan = { spec = \"specs/project.md\" }");
    let table = if value.is_table() { keys(value, &["agent", "spec", "approve"])? } else { return Err(no_spec()) };
    Ok(Planner {
        agent: table.read("agent", |value| choice(value, paths))?,
        spec: table.read("spec", inside)?.ok_or_else(no_spec)?,
        approve: table.read("approve", Value::flag)?.unwrap_or(false),
    })
}

/// `true` or `false`, for a key that also takes a table such as `example`.
pub fn switch(value: Value<'_>, example: &str) -> Result<bool, Diagnostic> {
    value
        .flag()
        .map_err(|diagnostic| value.diagnostic(diagnostic.cause, format!("write true, or a table such as {example}")))
}

fn reviewer(value: Value<'_>, paths: Paths<'_>) -> Result<Option<Reviewer>, Diagnostic> {
    if !value.is_table() {
        return Ok(switch(value, "{ agent = \"codex\" }")?.then(Reviewer::default));
    }
    let table = keys(value, &["agent", "spec", "fork", "answers"])?;
    Ok(Some(Reviewer {
        agent: table.read("agent", |value| choice(value, paths))?,
        spec: table.read("spec", inside)?,
        fork: table.read("fork", Value::flag)?.unwrap_or(false),
        answers: table.read("answers", Value::flag)?.unwrap_or(false),
    }))
}

pub fn worktree(value: Value<'_>) -> Result<Option<WorktreeRules>, Diagnostic> {
    if !value.is_table() {
        return Ok(switch(value, "{ base = \"origin/main\" }")?.then(WorktreeRules::default));
    }
    let table = keys(value, &["base", "setup", "copy"])?;
    Ok(Some(WorktreeRules {
        base: table.read("base", Value::trimmed)?,
        setup: table.read("setup", Value::text)?,
        copy: table.read("copy", |value| value.items().into_iter().map(inside).collect())?.unwrap_or_default(),
    }))
}

/// A path that means the same in `dir` and in a worktree of it.
fn inside(value: Value<'_>) -> Result<String, Diagnostic> {
    let text = value.trimmed()?;
    let parts: Vec<_> = Path::new(&text).components().filter(|part| *part != Component::CurDir).collect();
    if parts.is_empty() || text.starts_with("~/") || !parts.iter().all(|part| matches!(part, Component::Normal(_))) {
        return Err(
            value.diagnostic(format!("{} is not inside `dir`", quoted(&text)), "write a path from `dir`, with no `..`")
        );
    }
    Ok(parts.iter().map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/"))
}
