//! A routine's `sandbox`.

use super::looping::switch;
use super::paths::Paths;
use super::table::{Keys, Value};
use crate::model::fault::Diagnostic;
use crate::model::sandbox::{HostRule, Sandbox};

pub fn sandbox(value: Value<'_>, paths: Paths<'_>) -> Result<Option<Sandbox>, Diagnostic> {
    if !value.is_table() {
        return Ok(switch(value, "{ writable = [\"~/.cargo\"] }")?.then(Sandbox::default));
    }
    let table = value.table(&Keys { known: &["writable", "readable", "network"], misplaced: &[] })?;
    let places = |key| table.read(key, |value| value.items().into_iter().map(|item| paths.path(item)).collect());
    Ok(Some(Sandbox {
        writable: places("writable")?.unwrap_or_default(),
        readable: places("readable")?,
        network: table.read("network", |value| value.items().into_iter().map(host).collect())?,
    }))
}

/// `false` would pass for a name.
fn host(value: Value<'_>) -> Result<HostRule, Diagnostic> {
    match value.raw() {
        Ok(_) => value.parse(),
        Err(_) => Err(value.diagnostic("`network` is a list of hosts", "write [] for none, or leave it out for all")),
    }
}
