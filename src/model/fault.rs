//! Errors as a person reads them: a place, a cause and a fix.

use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::remedy::Remedy;

/// Decides the exit code of a command and the status of an API reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    Failed,
    BadInput,
    NotFound,
    Refused,
    /// The owner has something to put right first, such as a merge conflict.
    Conflict,
    DaemonDown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub fix: Option<String>,
    /// The whole report with the offending line. Never logged: a line of a user's file may hold a secret.
    pub excerpt: Option<String>,
    /// The fix as data, where it is something to ask of loopd.
    #[serde(default)]
    pub remedy: Option<Box<Remedy>>,
    /// The same may work later with nothing mended in loopd's own state, as when a disk is full.
    #[serde(skip)]
    pub may_pass: bool,
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), fix: None, excerpt: None, remedy: None, may_pass: false }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Failed, message)
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(FaultKind::BadInput, message)
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Refused, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Conflict, message)
    }

    pub fn io(doing: &str, path: &Path, error: &std::io::Error) -> Self {
        let is_read_only = error.kind() == ErrorKind::ReadOnlyFilesystem;
        let fix = "mount it read-write, or under the system unit add it to ReadWritePaths";
        let kinds = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::FileTooLarge, ErrorKind::OutOfMemory];
        // The last two numbers are those of having no descriptor left.
        let may_pass = is_read_only || kinds.contains(&error.kind()) || matches!(error.raw_os_error(), Some(23 | 24));
        let fault = Self { may_pass, ..Self::failed(format!("cannot {doing} {}: {error}", path.display())) };
        if is_read_only { fault.fix(fix) } else { fault }
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// `fix` gets the words for a terminal. Another face has its own.
    pub fn remedy(self, remedy: Remedy) -> Self {
        Self { fix: Some(remedy.as_command()), remedy: Some(Box::new(remedy)), ..self }
    }

    pub fn http_status(&self) -> u16 {
        match self.kind {
            FaultKind::BadInput => 400,
            FaultKind::Refused => 403,
            FaultKind::NotFound => 404,
            FaultKind::Conflict => 409,
            FaultKind::Failed => 500,
            FaultKind::DaemonDown => 503,
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            FaultKind::Failed | FaultKind::Refused | FaultKind::Conflict => 1,
            FaultKind::BadInput | FaultKind::NotFound => 2,
            FaultKind::DaemonDown => 3,
        }
    }

    /// The long form, for a terminal.
    pub fn report(&self) -> String {
        match (&self.excerpt, &self.fix) {
            (Some(excerpt), _) => excerpt.clone(),
            (None, Some(fix)) => format!("error: {}\n  fix: {fix}", self.message),
            (None, None) => format!("error: {}", self.message),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(f, "; {fix}"))
    }
}

impl std::error::Error for Fault {}

/// What is wrong with a piece of text, before anyone knows which file it came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub cause: String,
    pub fix: String,
    span: Option<Range<usize>>,
}

impl Diagnostic {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), span: None }
    }

    /// Places the flaw, unless a closer look already has.
    pub fn at(mut self, span: impl Into<Option<Range<usize>>>) -> Self {
        self.span = self.span.or(span.into());
        self
    }

    /// The line of `text` that it is on, from 1.
    pub fn line_in(&self, text: &str) -> usize {
        text[..text.floor_char_boundary(self.span.as_ref().map_or(0, |span| span.start))].matches('\n').count() + 1
    }

    pub fn in_file(self, file: &Path, text: &str) -> Fault {
        let file = file.display().to_string();
        let Some(span) = self.span.clone() else {
            return Fault::bad_input(format!("{file}: {}", self.cause)).fix(self.fix);
        };
        let start = text.floor_char_boundary(span.start);
        let line = self.line_in(text);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let end = text.ceil_char_boundary(span.end.clamp(start, line_end));
        let snippet = Snippet::source(text).path(&file).annotation(AnnotationKind::Primary.span(start..end));
        let fix = Level::HELP.with_name("fix").message(&self.fix);
        let excerpt =
            Renderer::plain().render(&[Level::ERROR.primary_title(&self.cause).element(snippet).element(fix)]);
        Fault { excerpt: Some(excerpt), ..Fault::bad_input(format!("{file}:{line}: {}", self.cause)).fix(self.fix) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.fix)
    }
}

impl std::error::Error for Diagnostic {}

impl From<Diagnostic> for Fault {
    fn from(diagnostic: Diagnostic) -> Self {
        Fault::bad_input(diagnostic.cause).fix(diagnostic.fix)
    }
}
