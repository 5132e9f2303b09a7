//! Conditions that loopd evaluates itself, and what it finds.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agent::AgentChoice;
use super::period::Period;
use super::proof::{Answers, Judged};
use super::text::quoted;

/// Serialises as the table that a routine would hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Check {
    Shell {
        shell: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        timeout: Option<Period>,
    },
    Changed {
        changed: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        timeout: Option<Period>,
    },
    File {
        file: String,
    },
    Http {
        http: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        #[serde(skip_serializing_if = "Option::is_none")]
        contains: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        timeout: Option<Period>,
    },
    Tasks {
        tasks: String,
    },
    Promise {
        promise: String,
    },
    Judge {
        judge: String,
        /// `None` is the routine's own.
        #[serde(skip_serializing_if = "Option::is_none")]
        agent: Option<AgentChoice>,
    },
    All {
        all: Vec<Check>,
    },
    Any {
        any: Vec<Check>,
    },
    Not {
        not: Box<Check>,
    },
}

impl Check {
    /// The checks inside it that are not made of others.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All { all: parts } | Self::Any { any: parts } => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not { not } => not.leaves(),
            leaf => vec![leaf],
        }
    }

    pub fn watches_change(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Changed { .. }))
    }

    /// The agent that each `judge` in it names.
    pub fn judges(&self) -> Vec<Option<&AgentChoice>> {
        let agents = self.leaves().into_iter();
        agents
            .filter_map(|leaf| if let Self::Judge { agent, .. } = leaf { Some(agent.as_ref()) } else { None })
            .collect()
    }

    /// It calls no model.
    pub fn is_free(&self) -> bool {
        self.judges().is_empty()
    }

    /// The part of a goal that would not be tried until the work is all but done: its commands, where they stand behind
    /// a task list, a promise or a judge. A `file` or another command before them still guards them.
    pub fn late_commands(&self) -> Option<Self> {
        let is_late = |leaf: &&Self| matches!(leaf, Self::Tasks { .. } | Self::Promise { .. } | Self::Judge { .. });
        let is_command = |leaf: &&Self| matches!(leaf, Self::Shell { .. });
        let leaves = self.leaves();
        let is_reached = self.can_go_first() && leaves.iter().position(is_late) > leaves.iter().rposition(is_command);
        let is_untried = leaves.iter().any(is_late) && leaves.iter().any(is_command) && !is_reached;
        self.early_parts().filter(|_| is_untried)
    }

    /// Its commands, with whatever guards them and can be tried at any time. `None` if it has no command.
    pub fn early_parts(&self) -> Option<Self> {
        let is_early = |leaf: &Self| matches!(leaf, Self::Shell { .. } | Self::File { .. } | Self::Http { .. });
        self.commands().and_then(|_| self.only(&is_early))
    }

    pub fn commands(&self) -> Option<Self> {
        self.only(&|leaf| leaf.command().is_some())
    }

    pub fn command(&self) -> Option<&str> {
        if let Self::Shell { shell, .. } = self { Some(shell) } else { None }
    }

    /// The commands on which a verdict rested.
    pub fn decided_by(&self, answers: &Answers) -> Option<Self> {
        self.only(&|leaf| leaf.command().and_then(|it| answers.get(it)).is_some_and(|answer| answer.is_decisive))
    }

    /// `None` if that takes a command which has no answer.
    pub fn held_by(&self, answers: &Answers) -> Option<bool> {
        let several = |parts: &[Self], decisive: bool| {
            let held: Vec<_> = parts.iter().map(|part| part.held_by(answers)).collect();
            if held.contains(&Some(decisive)) { Some(decisive) } else { (!held.contains(&None)).then_some(!decisive) }
        };
        match self {
            Self::All { all } => several(all, false),
            Self::Any { any } => several(any, true),
            Self::Not { not } => not.held_by(answers).map(|holds| !holds),
            leaf => Some(answers.get(leaf.command()?)?.holds),
        }
    }

    pub(super) fn only(&self, keeps: &dyn Fn(&Self) -> bool) -> Option<Self> {
        let kept = |parts: &[Self]| {
            Some(parts.iter().filter_map(|it| it.only(keeps)).collect::<Vec<_>>()).filter(|it| !it.is_empty())
        };
        match self {
            Self::All { all } => kept(all).map(|all| Self::All { all }),
            Self::Any { any } => kept(any).map(|any| Self::Any { any }),
            Self::Not { not } => not.only(keeps).map(|not| Self::Not { not: Box::new(not) }),
            leaf => keeps(leaf).then(|| leaf.clone()),
        }
    }

    /// It can be tried before any work: it is free, and needs no reply.
    pub fn can_go_first(&self) -> bool {
        !self.leaves().iter().any(|leaf| matches!(leaf, Self::Judge { .. } | Self::Promise { .. }))
    }
}

/// `{:#}` cuts nothing short, for an agent that is to meet it.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_whole = f.alternate();
        let quoted = |text: &str| if is_whole { format!("`{}`", text.trim()) } else { quoted(text) };
        let part = |part: &Check| if is_whole { format!("{part:#}") } else { part.to_string() };
        let joined = |parts: &[Check], word| parts.iter().map(part).collect::<Vec<_>>().join(word);
        match self {
            Self::Shell { shell, .. } => write!(f, "{} succeeds", quoted(shell)),
            Self::Changed { changed, .. } => write!(f, "the output of {} has changed", quoted(changed)),
            Self::File { file } => write!(f, "a file matches {}", quoted(file)),
            Self::Http { http, status, contains, .. } => {
                write!(f, "{} answers {}", quoted(http), status.map_or("2xx".to_owned(), |status| status.to_string()))?;
                contains.iter().try_for_each(|text| write!(f, " with {}", quoted(text)))
            }
            Self::Tasks { tasks } => write!(f, "every task in {} is done", quoted(tasks)),
            Self::Promise { promise } => write!(f, "the agent promises {}", quoted(promise)),
            Self::Judge { judge, .. } => write!(f, "a judge finds that {}", quoted(judge)),
            Self::All { all } => write!(f, "({})", joined(all, " and ")),
            Self::Any { any } => write!(f, "({})", joined(any, " or ")),
            Self::Not { not } => match &**not {
                Self::Shell { shell, .. } => write!(f, "{} fails", quoted(shell)),
                other => write!(f, "not ({})", part(other)),
            },
        }
    }
}

/// How much a check that holds is worth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// It rests on something that an agent can simply write.
    Claimed,
    /// It rests on a second agent's word.
    Reviewed,
    Verified,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Yes(Proof),
    /// Has a proof too, for `not`.
    No(Proof),
    /// It timed out, or a judge said nothing that can be read.
    NoAnswer,
    /// It could not be evaluated.
    Broken,
}

impl Verdict {
    pub fn proof(self) -> Option<Proof> {
        match self {
            Self::Yes(proof) | Self::No(proof) => Some(proof),
            Self::NoAnswer | Self::Broken => None,
        }
    }
}

/// A digest of each `changed` command's output, by command.
pub type Digests = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    /// One line on what decided it.
    pub summary: String,
    /// What the check printed: bounded, and with secrets masked.
    pub output: String,
    pub digests: Digests,
    /// A "no" that no further work can change.
    #[serde(default)]
    pub is_impossible: bool,
    /// Of the commands that were run.
    #[serde(default)]
    pub answers: Answers,
    /// Set once a goal that holds has been put to the proof.
    #[serde(default)]
    pub judged: Option<Box<Judged>>,
}

impl Finding {
    pub fn new(verdict: Verdict, summary: impl Into<String>) -> Self {
        let (output, digests, answers) = Default::default();
        Self { verdict, summary: summary.into(), output, digests, is_impossible: false, answers, judged: None }
    }

    pub fn holds(&self) -> bool {
        matches!(self.verdict, Verdict::Yes(_))
    }

    pub fn of(holds: bool, proof: Proof, summary: String) -> Self {
        Self::new(if holds { Verdict::Yes(proof) } else { Verdict::No(proof) }, summary)
    }

    /// The answer, and what decided it.
    pub fn headline(&self) -> String {
        let answer = match self.verdict {
            Verdict::Yes(_) => "yes",
            Verdict::No(_) => "no",
            Verdict::NoAnswer | Verdict::Broken => "no answer",
        };
        format!("{answer}, {}", self.summary)
    }
}

/// What was last found of a routine's goal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GoalState {
    pub holds: bool,
    /// What decided it, with the last line of a command that failed.
    pub found: String,
}

impl GoalState {
    /// From a [`Finding::headline`], as a pass keeps it.
    pub fn of(headline: &str) -> Self {
        let (answer, found) = headline.split_once(", ").unwrap_or(("", headline));
        Self { holds: answer == "yes", found: found.to_owned() }
    }
}
