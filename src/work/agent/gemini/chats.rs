//! Gemini CLI's chat logs, which hold each call's tokens as soon as it is made, a sub-agent's too.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::model::agent::SessionId;
use crate::model::tokens::{Call, Usage};
use crate::work::agent::Event;
use crate::work::agent::calls::Calls;
use crate::work::agent::logs::{Logs, entries};

pub struct Chats {
    projects: PathBuf,
    session: SessionId,
    /// How it names a project's folder is its own business; the session's id is ours.
    main: Option<PathBuf>,
    logs: Logs,
}

/// A call is written several times under one id, as its tools come and go.
#[derive(Deserialize)]
struct Line {
    id: String,
    model: String,
    tokens: Counts,
}

/// Input includes the cache, and output leaves out the thoughts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    input: u64,
    cached: u64,
    tool: u64,
    output: u64,
    thoughts: u64,
}

impl Chats {
    pub fn new(projects: PathBuf, session: SessionId) -> Self {
        let mut chats = Self { projects, session, main: None, logs: Logs::default() };
        chats.logs = Logs::from_now(chats.files());
        chats
    }

    fn files(&mut self) -> Vec<PathBuf> {
        let id = self.session.as_str();
        if self.main.is_none() {
            let ending = format!("-{}.jsonl", id.get(..8).unwrap_or(id));
            let mut all = entries(&self.projects).into_iter().flat_map(|project| entries(project.join("chats")));
            self.main = all.find(|file| file.to_string_lossy().ends_with(&ending));
        }
        let sub_agents = self.main.as_deref().and_then(Path::parent).map(|chats| entries(chats.join(id)));
        self.main.iter().cloned().chain(sub_agents.unwrap_or_default()).collect()
    }

    pub fn read_on(&mut self, calls: &mut Calls, events: &mut Vec<Event>) {
        let files = self.files();
        self.logs.read_on(files, |_, line| {
            if let Ok(Line { id, model, tokens: it }) = serde_json::from_slice(line) {
                let (whole, output) = (it.input.saturating_add(it.tool), it.output.saturating_add(it.thoughts));
                calls.report(Call::new(&id, &model, Usage::from_whole_input(whole, it.cached, 0, output)), events);
            }
        });
    }
}
