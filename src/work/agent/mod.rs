//! A file or a folder for each kind of agent: its command line, and its output as common events.

mod acp;
pub mod allow;
pub mod built_in;
mod calls;
pub mod choice;
mod claude;
mod codex;
mod command;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod gemini;
pub mod kinds;
mod logs;
pub mod models;
mod opencode;
pub mod own;
pub mod route;
#[cfg(test)]
mod route_tests;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use self::allow::Denial;
pub use self::kinds::of;
use self::route::{Route, Variables};
use crate::model::agent::{Profile, SessionId};
use crate::model::lines::Lines;
use crate::model::quota::Reading;
use crate::model::tokens::Call;
use crate::model::trouble::ProviderError;

/// The id of a call that was guessed from the length of the text.
pub const ESTIMATE: &str = "estimate";
/// The same for what an agent says of a whole turn, which is booked wherever no proxy has seen its calls.
pub const OWN_ACCOUNT: &str = "own account";
const BYTES_PER_TOKEN: u64 = 4;
const MAX_DENIALS: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// Part of the reply, for an agent whose output is its reply.
    Reply(Vec<u8>),
    /// A line for the transcript alone.
    Log(String),
    Usage(Call),
    /// For its input.
    Say(String),
    /// One for each call on a subscription, even if that brought no figure.
    Quota(Reading),
}

/// As far as that decides when it can be stopped at the least loss.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Doing {
    /// A model call has begun, and its last count has not come.
    Calling,
    /// It makes no call before its tools have run.
    Tools,
    /// Its last call has ended the turn.
    Finishing,
    #[default]
    Other,
}

/// What an agent's whole output amounts to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    /// The final message, for an agent that marks one.
    pub reply: Option<String>,
    /// A failure that the agent reported, whatever its exit code.
    pub error: Option<String>,
    /// The class of that failure, if it was the provider's.
    pub trouble: Option<ProviderError>,
    pub denied: Vec<Denial>,
    pub session: Option<SessionId>,
    /// How many messages it took in after its prompt.
    pub words_taken: usize,
}

/// Whether an agent whose input is still open can be told more.
pub enum Listening {
    NotYet,
    /// With what makes a text its next message.
    Now(fn(&str) -> String),
    /// Its input stays open, and takes no word of its owner's.
    ToItsDecoder,
    Over,
}

impl Summary {
    fn deny(&mut self, denial: Denial) {
        if self.denied.len() < MAX_DENIALS && !self.denied.contains(&denial) {
            self.denied.push(denial);
        }
    }
}

pub trait Decoder: Send + Sync {
    fn feed(&mut self, output: &[u8], events: &mut Vec<Event>);

    /// Looks for usage that the agent records somewhere other than its output.
    fn poll(&mut self, _events: &mut Vec<Event>) {}

    fn finish(&mut self, exit_code: Option<i32>, events: &mut Vec<Event>) -> Summary;

    fn listening(&self) -> Listening {
        Listening::Over
    }

    /// It has given its result or broken its protocol, so how its process ends says nothing.
    fn is_over(&self) -> bool {
        false
    }

    /// What asks it to stop, for an agent that takes that on its input.
    fn cancel(&mut self) -> Option<String> {
        None
    }

    /// A tool is running, so silence is not idleness.
    fn is_using_tool(&self) -> bool {
        false
    }

    fn doing(&self) -> Doing {
        Doing::Other
    }

    /// Where it records its allowance, which cannot wait for the next poll.
    fn log_folder(&self) -> Option<&Path> {
        None
    }
}

/// Calls `each` with every line that `output` completes. One that it cannot read goes to the transcript as it is.
fn read_lines(
    lines: &mut Lines,
    output: &[u8],
    events: &mut Vec<Event>,
    mut each: impl FnMut(&[u8], &mut Vec<Event>) -> serde_json::Result<()>,
) {
    lines.feed(output, |line| match line {
        Some([]) => {}
        Some(line) if each(line, events).is_ok() => {}
        Some(line) => events.push(Event::Log(String::from_utf8_lossy(line).into_owned())),
        None => events.push(Event::Log("[loopd] an event over 2 MiB is left out".to_owned())),
    });
}

/// A tool call in a line: its command, file or address if it has one, else all its input.
pub fn describe_call(name: &str, input: &Value) -> String {
    format!("{name}({})", subject_of(input).map_or_else(|| input.to_string(), str::to_owned))
}

fn subject_of(input: &Value) -> Option<&str> {
    let keys = ["command", "file_path", "filePath", "pattern", "url", "path"];
    keys.into_iter().find_map(|key| input[key].as_str()).or(input.as_str())
}

/// A field that should be text, and is empty if it is not.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// From Unix seconds.
fn instant(value: &Value) -> Option<Timestamp> {
    Timestamp::from_second(value.as_f64().filter(|seconds| *seconds > 0.0)? as i64).ok()
}

/// What an agent needs to know of the place where it runs.
pub struct Setting<'a> {
    pub dir: &'a Path,
    pub notes: &'a Path,
    /// For files that go with this one start.
    pub scratch: &'a Path,
    /// Where a built-in agent keeps the routine's conversation.
    pub conversation: &'a Path,
    pub variables: Variables<'a>,
    pub route: &'a Route,
    /// A named pipe to read to its end before each further call.
    pub turnstile: Option<&'a Path>,
    /// It runs in loopd's sandbox.
    pub is_confined: bool,
    /// That sandbox has a `network`.
    pub is_cut_off: bool,
    /// Where it sends its calls, unless that is left to it: the proxy, or its provider.
    pub url: Option<&'a str>,
    /// What it sends as its key, unless it has a login: the proxy's token, or the key itself.
    pub key: Option<&'a str>,
}

impl Setting<'_> {
    fn notes_folder(&self) -> String {
        self.notes.parent().unwrap_or(self.notes).display().to_string()
    }

    /// Those of `defaults` that the owner has not set.
    fn unless_set(&self, defaults: &[(&str, &str)]) -> Vec<(String, Option<String>)> {
        let unset = defaults.iter().filter(|(name, _)| self.variables.get(name).is_none());
        unset.map(|(name, value)| ((*name).to_owned(), Some((*value).to_owned()))).collect()
    }
}

/// A command line in the making.
#[derive(Default)]
pub struct Invocation {
    pub args: Vec<String>,
    /// `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    pub input: Option<String>,
    /// More may follow `input`.
    pub listens: bool,
    /// To be written before it starts.
    pub files: Vec<(PathBuf, String)>,
}

impl Invocation {
    /// For a program that reads its prompt on standard input.
    fn of(profile: &Profile, prompt: &str) -> Self {
        Self { args: profile.leading_args.clone(), input: Some(prompt.to_owned()), ..Self::default() }
    }

    fn add(&mut self, words: &[&str]) {
        self.args.extend(words.iter().map(|word| (*word).to_owned()));
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), Some(value.to_owned())));
    }

    /// Returns its path.
    fn file(&mut self, path: PathBuf, content: String) -> String {
        let shown = path.display().to_string();
        self.files.push((path, content));
        shown
    }
}
