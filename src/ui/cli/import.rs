//! `loopctl import`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use strum::VariantNames;

use super::Cli;
use super::style::{self, BAD, BOLD, DIM, GOOD, WARY, paint, plain};
use crate::daemon::service::import::{Imported, Written, import};
use crate::model::fault::Result;
use crate::model::text::{counted, one_line, shell_word};
use crate::rules::import::{Comparison, Tool};
use crate::system::load;
use crate::system::os::clock;

#[derive(clap::Args)]
pub struct Import {
    /// The tool whose jobs to read
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(Tool::VARIANTS).try_map(|it| it.parse::<Tool>()))]
    tool: Tool,
    /// Its file of jobs, or a folder on the way to it [default: the tool's home; for claude, here]
    path: Option<PathBuf>,
    /// The folder for the routine files
    #[arg(long, value_name = "DIR", default_value = ".")]
    to: PathBuf,
}

impl Cli {
    pub(super) fn import(&self, asked: &Import) -> Result<ExitCode> {
        let config = load::config(&self.places)?;
        let report = import(asked.tool, asked.path.as_deref(), &asked.to, &config, clock::now())?;
        self.print(&report, |report| told(report, &asked.to));
        let is_whole = report.failed.is_empty() && report.written.iter().all(|it| it.refusal.is_none());
        Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn line(text: &str) -> String {
    one_line(text, 1000)
}

fn told(report: &Imported, to: &Path) -> String {
    let Imported { tool, sources, written, kept, failed } = report;
    let mut lines: Vec<_> = sources.iter().map(|file| paint(DIM, format!("Read {}", file.display()))).collect();
    lines.extend(written.iter().flat_map(routine));
    let left =
        |file: &PathBuf| format!("{}  {}", paint(BOLD, file.display()), paint(DIM, "imported before; left as it is"));
    lines.extend(kept.iter().map(left));
    for failure in failed {
        lines.push(format!("{} {}", paint(BAD, "not imported:"), line(&failure.error)));
        lines.extend(failure.fix.iter().map(|fix| format!("  fix: {}", line(fix))));
    }
    let off = written.iter().filter(|it| !it.off.is_empty()).count();
    let counts = [(off, "off"), (kept.len(), "imported before"), (failed.len(), "not imported")];
    let counts: String = counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}")).collect();
    lines.push(format!("\nWrote {}{counts}.", counted(written.len() as u64, "routine", "routines")));
    if !written.is_empty() {
        let (title, to) = (tool.title(), shell_word(&to.to_string_lossy()));
        lines.push(plain(format!("Read them, turn the jobs off in {title}, then run `loopctl add {to}`.")));
    }
    lines.join("\n")
}

fn routine(it: &Written) -> Vec<String> {
    let state = match (it.off.is_empty(), it.times.is_same()) {
        (false, _) => paint(WARY, "off"),
        (true, true) => paint(GOOD, "same times"),
        (true, false) => paint(WARY, "other times"),
    };
    let mut lines = vec![format!("{}  {state}", paint(BOLD, it.file.display()))];
    lines.extend(it.refusal.iter().map(|why| format!("  {} {}", paint(BAD, "`check` refuses it:"), line(why))));
    lines.extend(it.off.iter().map(|why| format!("  off: {}", line(why))));
    lines.extend(it.notes.iter().map(|note| format!("  note: {}", line(note))));
    if !it.times.is_same() {
        lines.extend(side_by_side(&it.times).lines().map(|row| format!("    {row}")));
    }
    lines
}

fn side_by_side(times: &Comparison) -> String {
    let cell = |all: &[Timestamp], at: usize| all.get(at).map(|it| style::local(*it, &times.zone)).unwrap_or_default();
    let rows = 0..times.original.len().max(times.routine.len());
    style::table(
        &["WAS", "IS, IF ADDED NOW"],
        &[],
        rows.map(|at| vec![cell(&times.original, at), cell(&times.routine, at)]),
    )
}
