//! The part of `check` and `add` that explains a checklist.

use jiff::Timestamp;

use super::style::{self, BOLD, DIM, GOOD, WARY, paint, plain};
use crate::daemon::report::{Explanation, Passage, TaskTimes};
use crate::model::text::one_line;

const ADVICE: &str = "\
To make a part free while all is well, give it a check of its own. Under its heading, write:
    ```loopd
    when = \"a command that succeeds when there is work\"
    ```
To call less often, state a cadence in the heading, as in \"## Mail (every 4 hours)\".
If it is only rules or background, write context = true in that block.";

pub fn next(task: &TaskTimes, now: Timestamp) -> String {
    task.next_at.map_or(paint(DIM, "-"), |at| style::relative(at, now))
}

/// Empty for a routine with no checklist.
pub fn text(it: &Explanation, now: Timestamp) -> String {
    let outline = &it.outline;
    let is_gated = it.when.is_some();
    let cost = |when: Option<String>| match when {
        Some(when) => paint(GOOD, format!("only if {}", one_line(&when, 70))),
        None if is_gated => paint(GOOD, "only if the routine's `when` holds"),
        None => paint(WARY, "every time"),
    };
    let tasks = outline.tasks.iter().map(|task| {
        let schedule = plain(&task.times.schedule)
            + &task.note.as_ref().map(|note| paint(DIM, format!(" ({note})"))).unwrap_or_default();
        (
            task.line,
            &task.times.name,
            [schedule, next(&task.times, now), cost(task.when.as_ref().map(ToString::to_string))],
        )
    });
    let passage = |due: &str, cost: String| {
        let cells = [plain(due), paint(DIM, "-"), cost];
        move |it: &'_ Passage| (it.line, it.title.clone(), cells.clone())
    };
    let mut rows: Vec<_> = tasks.map(|(line, name, cells)| (line, name.clone(), cells)).collect();
    rows.extend(outline.each_beat.iter().map(passage("each beat", cost(None))));
    rows.extend(outline.context.iter().map(passage("context", paint(DIM, "never; it goes along with what is due"))));
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|row| row.0);
    let rows = rows
        .into_iter()
        .map(|(line, name, cells)| [vec![line.to_string(), paint(BOLD, one_line(&name, 40))], cells.into()].concat());
    let table = style::table(&["LINE", "PART", "DUE", "NEXT", "CALLS THE MODEL"], &[0], rows);
    let advice = if outline.each_beat.is_empty() || is_gated { String::new() } else { format!("\n\n{ADVICE}") };
    format!("\n\n{table}{advice}").replace('\n', "\n  ").replace("  \n", "\n")
}
