//! How things look. Colour is dropped where the output is no terminal, or NO_COLOR is set.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub use crate::daemon::report::words::{cost, footnote, local, marked_dollars, relative, spent, tokens};
use crate::model::agent::Meter;
use crate::model::fault::Fault;
use crate::model::run::{Outcome, Run, RunState, Skip};
use crate::model::text::{one_line, printable};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Outside text is made printable here, so that only loopd's own styles reach the terminal.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

pub fn plain(text: impl Display) -> String {
    printable(&text.to_string())
}

/// A reader that has gone away is no error.
pub fn say(text: &str) {
    if !text.is_empty() {
        let _ = writeln!(anstream::stdout(), "{text}");
    }
}

pub fn warn(text: &str) {
    let _ = writeln!(anstream::stderr(), "{} {}", paint(WARY, "note:"), plain(text));
}

pub fn complain(fault: &Fault) {
    let report = fault.report();
    let _ = writeln!(anstream::stderr(), "{}{}", paint(BAD.bold(), "error"), plain(report.trim_start_matches("error")));
}

/// Columns under a header. `right` lists those that hold numbers.
pub fn table(header: &[&str], right: &[usize], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_row(header.iter().map(|title| paint(DIM, title))).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if right.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

fn width_of(line: &str) -> usize {
    anstream::adapter::strip_str(line).to_string().width()
}

fn terminal_width() -> Option<usize> {
    rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| size.ws_col.into()).filter(|width| *width > 0)
}

pub fn fits(table: &str) -> bool {
    terminal_width().is_none_or(|width| table.lines().all(|line| width_of(line) <= width))
}

/// Adds a last column of free text to a [`table`], cut to what is left of the terminal.
pub fn with_remarks<'a>(table: &str, remarks: impl IntoIterator<Item = &'a str>) -> String {
    let used = table.lines().map(width_of).max().unwrap_or(0) + 2;
    let room = terminal_width().map_or(100, |width| width.saturating_sub(used));
    let lines = table.lines().zip([""].into_iter().chain(remarks)).map(|(line, remark)| match fit(remark, room) {
        remark if remark.is_empty() || room < 12 => line.to_owned(),
        remark => format!("{line}{}{}", " ".repeat(used - width_of(line)), paint(DIM, remark)),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Cuts a styled line to the terminal.
pub fn clip(line: &str) -> String {
    terminal_width().map_or_else(|| line.to_owned(), |columns| clip_to(line, columns))
}

pub fn clip_to(line: &str, columns: usize) -> String {
    if width_of(line) <= columns {
        return line.to_owned();
    }
    let (mut used, mut is_in_style) = (1, false);
    let fits = |c: &char| {
        is_in_style |= *c == '\x1b';
        used += if is_in_style { 0 } else { c.width().unwrap_or(0) };
        is_in_style &= *c != 'm';
        used <= columns
    };
    format!("{}…{}", line.chars().take_while(fits).collect::<String>(), anstyle::Reset)
}

fn fit(text: &str, columns: usize) -> String {
    let line = one_line(text, columns);
    if line.width() <= columns {
        return line;
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Labelled lines, indented under a heading. Values are styled or [`plain`] already.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let line = |(label, value): (&str, Option<String>)| {
        value.map(|value| {
            format!("  {} {}", paint(DIM, format_args!("{label:<9}")), value.replace('\n', &format!("\n{:12}", "")))
        })
    };
    facts.into_iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

/// Both ways, in the machine's zone.
pub fn moment(moment: Timestamp, now: Timestamp) -> String {
    format!("{} ({})", local(moment, &TimeZone::system()), relative(moment, now))
}

pub fn outcome_style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ok | Outcome::Quiet | Outcome::Verified | Outcome::Reviewed => GOOD,
        Outcome::Claimed | Outcome::Cancelled | Outcome::Interrupted => WARY,
        Outcome::Exhausted | Outcome::Stalled | Outcome::OverBudget | Outcome::TimedOut | Outcome::Failed => BAD,
        Outcome::Skipped => DIM,
    }
}

/// A run's state or outcome, with the count of a folded row.
pub fn verdict(run: &Run) -> String {
    let style = match run.outcome {
        _ if run.skip == Some(Skip::Budget) || run.state == RunState::Waiting => WARY,
        Some(outcome) => outcome_style(outcome),
        None => BUSY,
    };
    paint(style, if run.count > 1 { format!("{} ×{}", run.label(), run.count) } else { run.label() })
}

/// Where the manual says what each meter promises.
pub const METERS: &str = "see docs/budgets.md#meters";

pub fn meter(meter: Meter, why: &str, caveat: &str) -> String {
    format!("{meter}, as {}\n{}", plain(why), paint(DIM, caveat))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_styled_line_is_cut_by_what_shows() {
        let line = format!("a {} end", paint(BAD, "寬寬m"));
        let shown = |columns| anstream::adapter::strip_str(&clip_to(&line, columns)).to_string();
        assert_eq!([11, 10, 6].map(shown), ["a 寬寬m end", "a 寬寬m e…", "a 寬…"]);
    }
}
