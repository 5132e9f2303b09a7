//! A routine's `[each]`.

use super::budget::{budget, quota};
use super::paths::Paths;
use super::table::{Keys, Misplaced, Value};
use crate::model::fan::{Each, Items, MAX_ITEM_BYTES, MAX_ITEMS};
use crate::model::fault::Diagnostic;
use crate::model::limit::Window;

pub const KEYS: &[&str] = &["items", "shell", "tasks", "once", "parallel", "reduce", "budget"];

pub fn each(value: Value<'_>, paths: Paths<'_>, misplaced: Misplaced) -> Result<Each, Diagnostic> {
    let table = value.table(&Keys { known: KEYS, misplaced })?;
    let source = table.one_of(
        &["items", "shell", "tasks"],
        "sources of items",
        "keep one; the work's own `shell` goes above [each]",
    )?;
    let source = source.ok_or_else(|| {
        value.diagnostic("[each] has no items", "add items = […], shell = \"…\" or tasks = \"todo.md\"")
    })?;
    let for_children = |value: Value<'_>| match budget(value, &[])? {
        budget if budget.keys().all(|(_, window)| *window == Window::Run) && quota(value)? == Default::default() => {
            Ok(budget)
        }
        _ => Err(value.diagnostic(
            "a child's budget is for its one run",
            "use tokens_per_run or usd_per_run; the others go under [budget]",
        )),
    };
    Ok(Each {
        items: match source.key {
            "items" => Items::Listed(listed(source)?),
            "shell" => Items::Shell(source.text()?),
            _ => Items::Tasks(paths.expand(source)?),
        },
        once: match table.read("once", Value::flag)? {
            Some(false) if source.key == "tasks" => {
                let at = table.get("once").unwrap_or(value);
                return Err(
                    at.diagnostic("a task that has succeeded is never done again", "remove `once`, or use `shell`")
                );
            }
            once => once == Some(true) && source.key != "tasks",
        },
        parallel: table.read("parallel", |value| value.number(1, ""))?.unwrap_or(3),
        reduce: table.read("reduce", Value::text)?,
        budget: table.read("budget", for_children)?.unwrap_or_default(),
    })
}

fn listed(value: Value<'_>) -> Result<Vec<String>, Diagnostic> {
    let item = |item: Value<'_>| match item.scalar()? {
        text if text.trim().is_empty() => Err(item.diagnostic("this item is empty", "remove it")),
        text if text.len() > MAX_ITEM_BYTES => {
            Err(item.diagnostic("this item is over the limit of 4 KiB", "name a file that holds it"))
        }
        text => Ok(text),
    };
    match value.items() {
        items if items.is_empty() => Err(value.diagnostic("`items` is empty", "list one or more")),
        items if items.len() > MAX_ITEMS => {
            Err(value.diagnostic("`items` is over the limit of 1,000 items", "split the routine"))
        }
        items => items.into_iter().map(item).collect(),
    }
}
