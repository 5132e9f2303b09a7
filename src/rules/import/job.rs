//! What the tools' jobs have in common.

use std::path::PathBuf;

use unicode_normalization::UnicodeNormalization;

use super::times::Times;
use crate::model::agent::AgentKind;
use crate::model::check::Check;
use crate::model::family::{Family, bare};
use crate::model::period::Period;
use crate::model::text::{listed, quoted};

const LONGEST_STEM: usize = 48;

#[derive(Clone)]
pub(super) enum Work {
    Prompt(String),
    Shell(String),
}

#[derive(Clone)]
pub struct Job {
    /// The same in every import.
    pub id: String,
    pub name: String,
    pub dir: Option<PathBuf>,
    pub worktree: bool,
    pub(super) description: Option<String>,
    pub(super) work: Work,
    pub(super) agent: Option<AgentKind>,
    pub(super) model: Option<String>,
    pub(super) keeps_conversation: bool,
    pub(super) times: Times,
    pub(super) when: Option<Check>,
    pub(super) timeout: Option<Period>,
    pub(super) idle_timeout: Option<Period>,
    /// Its replies went to no chat.
    pub(super) is_silent: bool,
    /// A folder that it names, and this machine lacks.
    pub(super) missing_dir: Option<PathBuf>,
    /// Why it must not run yet.
    pub(super) off: Vec<String>,
    /// What did not carry over.
    pub(super) lost: Vec<String>,
}

impl Job {
    /// One with no name is called by its first words.
    pub(super) fn new(id: Option<String>, name: Option<String>, work: Work, times: Times) -> Self {
        let (Work::Prompt(text) | Work::Shell(text)) = &work;
        let first_words = || text.split_whitespace().take(5).collect::<Vec<_>>().join(" ");
        let name = name.unwrap_or_else(first_words);
        Self {
            id: id.unwrap_or_else(|| name.clone()),
            name,
            dir: None,
            worktree: false,
            description: None,
            work,
            agent: None,
            model: None,
            keeps_conversation: false,
            times,
            when: None,
            timeout: None,
            idle_timeout: None,
            is_silent: false,
            missing_dir: None,
            off: Vec::new(),
            lost: Vec::new(),
        }
    }

    /// Its name as a file's and a routine's: letters, digits and dashes.
    pub fn stem(&self) -> String {
        let name: String = self.name.nfc().take(200).flat_map(char::to_lowercase).collect();
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let stem = words.join("-");
        let stem = stem[..stem.floor_char_boundary(LONGEST_STEM)].trim_end_matches('-');
        match stem {
            "" => "job".to_owned(),
            _ if stem.bytes().all(|b| b.is_ascii_digit()) => format!("job-{stem}"),
            _ => stem.to_owned(),
        }
    }

    /// For a tool that calls any vendor's models: the agent is that vendor's own.
    pub(super) fn ask_for(&mut self, model: &str) {
        let name = bare(model).to_owned();
        (self.agent, self.model) = match Family::of(model) {
            // Gateways write 4.5 where Anthropic writes 4-5.
            Family::Claude => (Some(AgentKind::Claude), Some(name.replace('.', "-"))),
            Family::Other if listed("opus sonnet haiku", &name) => (Some(AgentKind::Claude), Some(name)),
            Family::Gpt(_) | Family::OSeries => (Some(AgentKind::Codex), Some(name)),
            Family::Gemini(_) => (Some(AgentKind::Gemini), Some(name)),
            Family::Other => {
                let model = quoted(model);
                self.lost.push(format!("the model {model} needs an agent's profile; it gets your default agent"));
                (None, None)
            }
        };
    }

    /// The same for a machine that lacks its model's agent.
    pub fn with_default_agent(&self) -> Option<Self> {
        let (agent, model) = (self.agent?, quoted(self.model.as_ref()?));
        let mut job = Self { agent: None, model: None, ..self.clone() };
        job.lost.push(format!("the model {model} needs `{agent}`, which cannot run here; it gets your default agent"));
        Some(job)
    }

    /// Work that is meant for one folder must not run in another.
    pub fn lacks_its_folder(&mut self) {
        self.missing_dir = self.dir.take();
        let why = |dir: &PathBuf| {
            format!("there is no folder {}; correct `dir`, and take its # off", quoted(&dir.to_string_lossy()))
        };
        self.off.extend(self.missing_dir.as_ref().map(why));
    }

    pub fn lacks_a_repository(&mut self) {
        self.worktree = false;
        self.lost.push("its folder is not in a git repository, so it gets no worktree".to_owned());
    }
}
