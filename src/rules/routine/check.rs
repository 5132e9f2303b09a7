//! `when` and `until`.

use super::agent::{choice, web_address};
use super::paths::Paths;
use super::table::{Keys, Table, Value};
use crate::model::check::Check;
use crate::model::fault::Diagnostic;
use crate::model::text::quoted;

const MAX_DEPTH: usize = 32;
const KINDS: [&str; 10] = ["shell", "changed", "file", "http", "tasks", "promise", "judge", "all", "any", "not"];
const KEYS: Keys = Keys {
    known: &[
        "shell", "changed", "file", "http", "tasks", "promise", "judge", "all", "any", "not", "agent", "timeout",
        "status", "contains",
    ],
    misplaced: &[],
};

pub fn check(value: Value<'_>, paths: Paths<'_>) -> Result<Check, Diagnostic> {
    nested(value, paths, 0)
}

/// A `when`, which comes before any model call.
pub fn gate(value: Value<'_>, paths: Paths<'_>) -> Result<Check, Diagnostic> {
    let refusal = || {
        value.diagnostic(
            "`when` comes before any model call, so it takes no `judge` or `promise`",
            "use a command, or move it to `until`",
        )
    };
    Some(check(value, paths)?).filter(Check::can_go_first).ok_or_else(refusal)
}

/// `depth` counts the `all`, `any` and `not` around `value`.
fn nested(value: Value<'_>, paths: Paths<'_>, depth: usize) -> Result<Check, Diagnostic> {
    if depth > MAX_DEPTH {
        return Err(value
            .diagnostic(format!("checks are nested over the limit of {MAX_DEPTH} levels"), "move some into a script"));
    }
    if !value.is_table() {
        let shapes = "write a command in quotes, or a table such as { file = \"done\" }; a list goes in { all = […] }";
        let shell = value.text().map_err(|diagnostic| value.diagnostic(diagnostic.cause, shapes))?;
        return Ok(Check::Shell { shell, timeout: None });
    }
    let table = value.table(&KEYS)?;
    let kind = table.one_of(&KINDS, "checks in one table", "join them with { all = [{…}, {…}] } or { any = […] }")?;
    let kind =
        kind.ok_or_else(|| value.diagnostic("this check tests nothing", format!("add one of {}", KINDS.join(", "))))?;
    refuse_foreign_options(table, kind.key)?;
    let timeout = table.read("timeout", Value::period)?;
    let parts = || match kind.items() {
        items if items.is_empty() => {
            Err(kind.diagnostic(format!("`{}` lists no check", kind.key), "add one, or remove it"))
        }
        items => items.into_iter().map(|item| nested(item, paths, depth + 1)).collect(),
    };
    Ok(match kind.key {
        "shell" => Check::Shell { shell: kind.text()?, timeout },
        "changed" => Check::Changed { changed: kind.text()?, timeout },
        "file" => Check::File { file: glob(kind, paths)? },
        "http" => Check::Http {
            http: web_address(kind)?,
            status: table.read("status", status)?,
            contains: table.read("contains", Value::text)?,
            timeout,
        },
        "tasks" => Check::Tasks { tasks: paths.expand(kind)? },
        "promise" => Check::Promise { promise: kind.trimmed()? },
        "judge" => Check::Judge { judge: kind.text()?, agent: table.read("agent", |value| choice(value, paths))? },
        "all" => Check::All { all: parts()? },
        "any" => Check::Any { any: parts()? },
        _ => Check::Not { not: Box::new(nested(kind, paths, depth + 1)?) },
    })
}

fn refuse_foreign_options(table: Table<'_>, kind: &str) -> Result<(), Diagnostic> {
    let options: &[&str] = match kind {
        "shell" | "changed" => &["timeout"],
        "http" => &["timeout", "status", "contains"],
        "judge" => &["agent"],
        _ => &[],
    };
    match table.values().find(|value| value.key != kind && !options.contains(&value.key)) {
        Some(value) => Err(value.diagnostic(
            format!("`{}` does not go with `{kind}`", value.key),
            "`timeout` goes with `shell`, `changed` and `http`; `status` and `contains` with `http`; `agent` with `judge`",
        )),
        None => Ok(()),
    }
}

fn status(value: Value<'_>) -> Result<u16, Diagnostic> {
    let status = value.scalar()?.trim().parse().ok().filter(|status| (100..600).contains(status));
    status.ok_or_else(|| Diagnostic::new("`status` is not an HTTP status", "write a number from 100 to 599"))
}

pub fn glob(value: Value<'_>, paths: Paths<'_>) -> Result<String, Diagnostic> {
    let pattern = paths.expand(value)?;
    match globset::Glob::new(&pattern) {
        Ok(_) => Ok(pattern),
        Err(error) => Err(value.diagnostic(
            format!("{} is not a glob: {}", quoted(&pattern), error.kind()),
            "write a pattern such as \"inbox/*.md\", with a backslash before a literal [ or {",
        )),
    }
}
