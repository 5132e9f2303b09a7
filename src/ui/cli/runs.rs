//! `loopctl runs` and `show`

use std::collections::HashSet;

use jiff::Timestamp;

use super::Cli;
use super::style::{self, BOLD, DIM, paint, plain};
use crate::daemon::report::RunQuery;
use crate::daemon::report::words::took;
use crate::model::fault::Result;
use crate::model::id::{RoutineName, RunId};
use crate::model::run::{Outcome, Run};
use crate::model::text::one_line;
use crate::model::tokens::{Spend, Tokens};
use crate::system::os::clock;

impl Cli {
    pub(super) async fn runs(
        &self,
        routine: Option<RoutineName>,
        since: Option<String>,
        outcome: Option<Outcome>,
        grep: Option<String>,
        count: u32,
    ) -> Result<()> {
        let none =
            if since.is_some() || outcome.is_some() || grep.is_some() { "No run matches." } else { "No runs yet." };
        let wanted = RunQuery { routine, since: since.as_deref().map(str::parse).transpose()?, outcome, grep };
        let query = [
            ("routine", wanted.routine.as_ref().map(RoutineName::to_string)),
            ("n", Some(count.to_string())),
            ("since", since),
            ("outcome", outcome.map(|it| it.to_string())),
            ("grep", wanted.grep.clone()),
        ];
        let runs = self
            .client
            .read("runs", &query, |reports| {
                let mut runs = reports.find_runs(&wanted, count)?;
                self.client.make_whole(reports, &mut runs).map(|()| runs)
            })
            .await?;
        self.print(&runs, |runs| if runs.is_empty() { none.to_owned() } else { list(runs, clock::now()) });
        Ok(())
    }

    pub(super) async fn show(&self, id: RunId) -> Result<()> {
        self.print(&self.client.run(id).await?, |detail| super::story::story(detail, clock::now()));
        Ok(())
    }
}

fn list(runs: &[Run], now: Timestamp) -> String {
    let rows = runs.iter().map(|run| {
        let or_nothing = |text: Option<String>| text.unwrap_or_else(|| paint(DIM, "-"));
        vec![
            run.id.to_string(),
            paint(BOLD, &run.routine),
            style::verdict(run),
            style::relative(run.last_due_at, now),
            or_nothing(took(run, now)),
            or_nothing((run.passes > 0).then(|| run.passes.to_string())),
            or_nothing((run.usage.tokens > Tokens(0)).then(|| style::tokens(&run.usage))),
            or_nothing(style::marked_dollars(&run.usage)),
        ]
    });
    let table =
        style::table(&["RUN", "ROUTINE", "OUTCOME", "DUE", "TOOK", "PASSES", "TOKENS", "COST"], &[0, 4, 5, 6, 7], rows);
    let remark =
        |run: &Run| run.item.iter().map(|item| format!("{}: ", one_line(item, 30))).collect::<String>() + run.gist();
    let remarks: Vec<_> = runs.iter().map(remark).collect();
    // A parent's usage holds its children's.
    let ids: HashSet<_> = runs.iter().map(|run| run.id).collect();
    let own = runs.iter().filter(|run| run.parent.is_none_or(|parent| !ids.contains(&parent)));
    let note = style::footnote(&own.fold(Spend::default(), |total, run| total + run.usage));
    style::with_remarks(&table, remarks.iter().map(String::as_str))
        + &note.map(|it| format!("\n{}", paint(DIM, it))).unwrap_or_default()
}

/// One line on how a run stands.
pub fn summary(run: &Run) -> String {
    let spent = if run.usage.tokens > Tokens(0) { format!(", {}", style::spent(&run.usage)) } else { String::new() };
    let reason = run.reason.as_ref().map(|reason| format!(": {}", plain(reason))).unwrap_or_default();
    let reason =
        reason + &super::story::pull_request(run).map(|it| format!("\npull request: {it}")).unwrap_or_default();
    format!("run {} of {}: {}{spent}{reason}", run.id, paint(BOLD, &run.routine), style::verdict(run))
}
