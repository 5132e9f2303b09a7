//! Codex's own record of a thread. Only there are its calls one by one, its sub-agents, its denials, its allowance and its error codes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::plan;
use crate::model::agent::SessionId;
use crate::model::tokens::{Call, Usage};
use crate::model::trouble::ProviderErrorKind;
use crate::work::agent::allow::Denial;
use crate::work::agent::calls::Calls;
use crate::work::agent::logs::{Logs, entries};
use crate::work::agent::{Event, Summary, count, text};
use crate::work::meter::errors;

/// How its sandbox's refusals read in a tool's output. Codex marks them in no other way.
const DENIALS: [&str; 2] = ["patch rejected:", "Read-only file system"];

#[derive(Default)]
pub struct Rollouts {
    sessions: PathBuf,
    /// The day on which a thread that is taken up again began.
    first_day: Option<PathBuf>,
    logs: Logs,
    last_tool_call: String,
    /// Its own sandbox is off, so a write that fails is no matter of `access`.
    pub is_confined: bool,
    plan_resets: Option<Timestamp>,
    pub trouble: Option<ProviderErrorKind>,
    pub own_folder: Option<PathBuf>,
    sub_agents: BTreeSet<PathBuf>,
    /// The call that is being recorded has asked for a tool.
    goes_on: bool,
    pub is_finishing: bool,
}

impl Rollouts {
    pub fn new(sessions: PathBuf, resumed: Option<&SessionId>) -> Self {
        let holds = |day: &PathBuf, thread| entries(day).iter().any(|file| is_of(file, thread));
        let first_day = resumed.and_then(|thread| days(&sessions).find(|day| holds(day, thread)));
        let logs = Logs::from_now(files(&sessions, first_day.as_ref()));
        Self { sessions, first_day, logs, ..Self::default() }
    }

    pub fn has_sub_agents(&self) -> bool {
        !self.sub_agents.is_empty()
    }

    pub fn read_on(&mut self, calls: &mut Calls, summary: &mut Summary, events: &mut Vec<Event>) {
        let Some(thread) = summary.session.clone() else { return };
        let mut logs = std::mem::take(&mut self.logs);
        logs.read_on(files(&self.sessions, self.first_day.as_ref()), |file, line| {
            let is_own = is_of(file, &thread);
            // Other people's sessions are in the same folder.
            let is_related = is_own || self.sub_agents.contains(file);
            let may_matter = is_related || memchr::memmem::find(line, thread.as_str().as_bytes()).is_some();
            let Some(line) = may_matter.then(|| serde_json::from_slice::<Value>(line).ok()).flatten() else { return };
            let payload = &line["payload"];
            if line["type"] == "token_usage_record" && payload["session_id"] == thread.as_str() {
                let id = payload["response_id"].as_str().map_or_else(|| line["timestamp"].to_string(), str::to_owned);
                let (id, model) = (format!("{} {id}", text(&payload["thread_id"])), text(&payload["model"]));
                calls.report(Call::new(&id, model, usage(&payload["usage"])), events);
                self.sub_agents.extend((!is_own).then(|| file.to_owned()));
            } else if is_own {
                self.own_folder.get_or_insert_with(|| file.parent().unwrap_or(file).to_owned());
                self.own_line(payload, summary);
            }
            if is_related && payload["type"] == "token_count" {
                events.push(Event::Quota(plan::reading(&payload["rate_limits"])));
            }
        });
        self.logs = logs;
    }

    fn own_line(&mut self, payload: &Value, summary: &mut Summary) {
        match text(&payload["type"]) {
            "custom_tool_call" | "function_call" => {
                (self.goes_on, self.is_finishing) = (true, false);
                let input = payload["input"].as_str().unwrap_or(text(&payload["arguments"]));
                self.last_tool_call = input.trim_start_matches("text(await tools.").to_owned();
            }
            "custom_tool_call_output" | "function_call_output" => {
                let output = payload["output"].to_string();
                if !self.is_confined && DENIALS.iter().any(|denial| output.contains(denial)) {
                    summary.deny(Denial::Access(std::mem::take(&mut self.last_tool_call)));
                }
            }
            "token_count" => {
                self.is_finishing = !std::mem::take(&mut self.goes_on);
                let windows = ["primary", "secondary"].map(|window| &payload["rate_limits"][window]);
                let full = windows.into_iter().filter(|window| window["used_percent"].as_f64() >= Some(100.0));
                let resets = full.filter_map(|window| Timestamp::from_second(window["resets_at"].as_i64()?).ok());
                self.plan_resets = resets.max();
            }
            "task_complete" => self.trouble = self.classify(&payload["error"]["codex_error_info"]),
            _ => {}
        }
    }

    /// A word, or an object that holds the status.
    fn classify(&self, error: &Value) -> Option<ProviderErrorKind> {
        match error.as_str() {
            Some("usage_limit_exceeded") => Some(ProviderErrorKind::Limit(self.plan_resets)),
            Some("server_overloaded" | "internal_server_error") => Some(ProviderErrorKind::Overload),
            Some("context_window_exceeded") => Some(ProviderErrorKind::Overflow),
            Some("unauthorized") => Some(ProviderErrorKind::Auth),
            Some(code) => errors::by_codes(&[code]),
            None => ProviderErrorKind::of_status(
                error.as_object()?.values().next()?["http_status_code"].as_u64()?.try_into().ok()?,
            ),
        }
    }
}

/// Input includes the cache, and output the reasoning.
pub fn usage(counts: &Value) -> Usage {
    let keys = ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"];
    let [whole, cache_read, cache_write, output] = keys.map(|key| count(&counts[key]));
    Usage::from_whole_input(whole, cache_read, cache_write, output)
}

fn is_of(file: &Path, thread: &SessionId) -> bool {
    file.file_stem().is_some_and(|name| name.to_string_lossy().ends_with(thread.as_str()))
}

/// The folders `YYYY/MM/DD`, newest first.
fn days(sessions: &Path) -> impl Iterator<Item = PathBuf> {
    let inside = |folder: PathBuf| entries(folder).into_iter().rev().filter(|entry| entry.is_dir());
    inside(sessions.to_owned()).flat_map(inside).flat_map(inside)
}

/// A pass can cross midnight, and a sub-agent's file is in the day on which it starts.
fn files(sessions: &Path, first_day: Option<&PathBuf>) -> Vec<PathBuf> {
    days(sessions).take(2).chain(first_day.cloned()).flat_map(entries).collect()
}
