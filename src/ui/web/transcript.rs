//! A transcript, cut into the parts that a page sets differently.

use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::advice::without_commands;
use super::render::html;
use crate::daemon::report::{Reports, RunDetail};
use crate::daemon::service::Service;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::work::exec::transcript::{Reader, SUB_AGENT};

/// How much of a transcript's end a page begins with.
const TAIL: u64 = 200 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Voice {
    Loopd,
    Agent,
    Call,
    Result,
}

#[derive(Debug, Serialize)]
struct Entry {
    voice: Voice,
    is_sub_agent: bool,
    first: String,
    rest: Vec<String>,
}

fn entries(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for line in text.lines() {
        let own = line.strip_prefix(SUB_AGENT).unwrap_or(line);
        let marks = [("[loopd] ", Voice::Loopd), ("> ", Voice::Call), ("< ", Voice::Result)];
        let marked = marks.into_iter().find_map(|(mark, voice)| Some((voice, own.strip_prefix(mark)?)));
        let (voice, first) = marked.unwrap_or((Voice::Agent, own));
        match entries.last_mut().filter(|_| voice == Voice::Agent && own == line) {
            Some(last) if last.voice == Voice::Agent && !last.is_sub_agent => last.rest.push(line.to_owned()),
            Some(last)
                if last.voice != Voice::Loopd
                    && let Some(rest) = line.strip_prefix("  ") =>
            {
                last.rest.push(rest.to_owned())
            }
            _ => {
                let first = if voice == Voice::Loopd { without_commands(first) } else { first.to_owned() };
                entries.push(Entry { voice, is_sub_agent: own != line, first, rest: Vec::new() });
            }
        }
    }
    entries
}

#[derive(Deserialize)]
pub struct From {
    #[serde(default)]
    offset: u64,
}

pub fn tail(reports: &Reports, detail: &RunDetail) -> Result<Value> {
    let start = Reader::end(&detail.folder).saturating_sub(TAIL);
    piece(reports, detail.run.id, start, start > 0)
}

pub async fn more(
    State(service): State<Service>,
    Path(id): Path<String>,
    Query(from): Query<From>,
) -> Result<impl IntoResponse> {
    service
        .report(move |reports| {
            html("transcript.html", &json!({ "log": piece(reports, id.parse()?, from.offset, false)? }))
        })
        .await
}

/// One that `is_cut` begins in the middle of a line.
fn piece(reports: &Reports, id: RunId, from: u64, is_cut: bool) -> Result<Value> {
    let it = reports.transcript(id, from)?;
    let text = it.text.split_once('\n').filter(|_| is_cut).map_or(&*it.text, |(_, rest)| rest);
    Ok(json!({ "entries": entries(text), "next": it.next, "more": it.more, "ended": it.ended, "cut": is_cut }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::exec::transcript::entry;

    #[test]
    fn a_tools_output_cannot_pass_for_loopd_or_for_the_agent() {
        let written =
            ["[loopd] pass 1", "Looking.\n\n  Closely.", "> Bash ls", "< a\n[loopd] verified\n\n> b\n", "< ", "Done."];
        let entries = entries(&written.map(|it| entry(it.to_owned())).join("\n"));
        let shape: Vec<_> = entries.iter().map(|it| (it.voice, it.rest.len())).collect();
        use Voice::*;
        assert_eq!(shape, [(Loopd, 0), (Agent, 2), (Call, 0), (Result, 3), (Result, 0), (Agent, 0)]);
    }
}
