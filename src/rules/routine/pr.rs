//! A routine's `pr`.

use super::looping::switch;
use super::schedule::interval;
use super::table::{Keys, Value};
use crate::model::event::{MAX_TOLD, Pacing, Source, Subscription};
use crate::model::fault::Diagnostic;
use crate::model::period::Period;
use crate::model::proposal::PrRules;
use crate::model::pull::{GITHUB, Permissions, PullWatch, Which};
use crate::model::text::quoted;

const KEYS: Keys = Keys {
    known: &["draft", "base", "remote", "labels", "babysit", "max_open", "bots", "poll"],
    misplaced: &[(super::definition::TOP_LEVEL, "move it out of `pr`, above the first [table] line")],
};

/// With `babysit`, it adds to `on` a trigger for the pull requests that it opens.
pub fn pr(value: Value<'_>, on: &mut Vec<Subscription>) -> Result<Option<PrRules>, Diagnostic> {
    if !value.is_table() {
        return Ok(switch(value, "{ babysit = true }")?.then(PrRules::default));
    }
    let (table, usual) = (value.table(&KEYS)?, PrRules::default());
    let words = |key| table.read(key, |value| value.items().into_iter().map(Value::trimmed).collect());
    let rules = PrRules {
        draft: table.read("draft", Value::flag)?.unwrap_or(usual.draft),
        base: table.read("base", git_name)?,
        remote: table.read("remote", git_name)?,
        labels: words("labels")?.unwrap_or_default(),
        babysit: table.read("babysit", Value::flag)?.unwrap_or(usual.babysit),
        max_open: table.read("max_open", |value| value.count_or("unlimited"))?.unwrap_or(usual.max_open),
    };
    if let Some(idle) = table.get("bots").or(table.get("poll")).filter(|_| !rules.babysit) {
        return Err(
            idle.diagnostic(format!("`{}` is for the babysitter", idle.key), "add babysit = true, or remove it")
        );
    }
    let of_issues = on.iter().find_map(|it| it.source.issues()).map(|watch| watch.poll);
    let watch = PullWatch {
        host: GITHUB.to_owned(),
        repository: String::new(),
        which: Which::Opened,
        poll: table.read("poll", interval)?.or(of_issues).unwrap_or(Period::seconds(15)),
        bots: words("bots")?.unwrap_or_default(),
        remote: rules.remote.clone(),
        may: Permissions { push: true, reply: true, rerun: true },
    };
    let pacing = Pacing { min_gap: Period::seconds(5), max_per_hour: Some(30), batch: MAX_TOLD as u32, retries: 2 };
    on.extend(rules.babysit.then_some(Subscription { source: Source::GithubPr(watch), pacing }));
    Ok(Some(rules))
}

fn git_name(value: Value<'_>) -> Result<String, Diagnostic> {
    let name = value.trimmed()?;
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
    if name.starts_with('-') || name.contains("..") || name.contains(is_odd) {
        let example = if value.key == "base" { "main" } else { "origin" };
        let fix = format!("write its bare name, such as \"{example}\"");
        return Err(value.diagnostic(format!("{} is no name that git takes for a `{}`", quoted(&name), value.key), fix));
    }
    Ok(name)
}
