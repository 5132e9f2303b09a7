//! A section's `loopd` block, and the role that follows from it and from the section's words.

use std::path::Path;

use super::markdown::{Block, Kind, Source};
use super::{Remark, Role, Task};
use crate::model::fault::Diagnostic;
use crate::model::task::{Cadence, Timing};
use crate::model::text::quoted;
use crate::rules::routine::block;
use crate::rules::routine::cadence::Reading;

pub fn read(
    source: &Source,
    blocks: &[Block],
    heading: &str,
    user_home: Option<&Path>,
) -> Result<Option<block::Block>, Remark> {
    let mut found = None;
    for block in blocks {
        let line = source.line_of(block.span.start);
        let read = match (&block.kind, &found) {
            (Kind::Settings(text), None) => {
                block::parse(text, user_home).map_err(|diagnostic| (line + diagnostic.line_in(text), diagnostic))
            }
            (Kind::Settings(_), Some(_)) => {
                Err((line, Diagnostic::new("a section takes one `loopd` block", "join the two, or add a heading")))
            }
            (Kind::StraySettings, _) => Err((
                line,
                Diagnostic::new("a `loopd` block cannot stand inside a list", "put it under a heading, with no indent"),
            )),
            _ => continue,
        };
        found = Some(read.map_err(|(line, diagnostic)| {
            let section = if heading.is_empty() { "the opening".to_owned() } else { quoted(heading) };
            Remark { line, text: format!("{section} does not run: {diagnostic}") }
        })?);
    }
    Ok(found)
}

/// A block's settings beat the heading's. A part keeps the gate and the hours of the section around it, unless it has
/// its own.
pub fn role(reading: Option<Reading>, settings: Option<block::Block>, outer: Option<&Role>) -> Role {
    let settings = settings.unwrap_or_default();
    let (Timing { cadence, hours, zone }, note) = match (settings.cadence, reading) {
        _ if settings.is_context => return Role::Context,
        (Some(cadence), _) => (cadence.into(), None),
        (None, Some(reading)) => (reading.timing, reading.note),
        (None, None) => (Cadence::Beat.into(), None),
    };
    let outer = if let Some(Role::Task(task)) = outer { Some(task) } else { None };
    let inherited = outer.filter(|_| hours.0.is_empty() && settings.hours.is_none()).map(|task| &task.timing);
    let zone = settings.zone.or(zone).or_else(|| inherited.filter(|it| !it.hours.0.is_empty())?.zone.clone());
    let timing =
        Timing { cadence, hours: settings.hours.or(inherited.map(|it| it.hours.clone())).unwrap_or(hours), zone };
    match settings.when.or_else(|| outer?.when.clone()) {
        None if timing == Cadence::Beat.into() => Role::Beat,
        when => Role::Task(Box::new(Task { timing, when, note })),
    }
}
