//! `loopctl inbox` and `notify-test`

use std::process::ExitCode;

use jiff::Timestamp;
use reqwest::Method;

use super::Cli;
use super::style::{self, BAD, BOLD, DIM, GOOD, paint, plain, warn};
use crate::daemon::channels::{self, Trial};
use crate::daemon::command::Receipt;
use crate::model::fault::{FaultKind, Result};
use crate::model::notice::{Item, ItemId};
use crate::rules::alert;
use crate::system::load;
use crate::system::os::clock;
use crate::ui::api::{ReadRequest, TestRequest};

/// The rest of a long item is in `show`.
const MAX_LINES: usize = 20;

impl Cli {
    pub(super) async fn inbox(&self, all: bool, count: u32) -> Result<()> {
        let query = [("all", Some(all.to_string())), ("n", Some(count.to_string()))];
        let items = self.client.read("inbox", &query, |reports| reports.inbox(all, count)).await?;
        self.print(&items, |items| {
            let footer = match items.iter().any(|item| !item.read) {
                true => Some(paint(DIM, "`loopctl inbox read ID…` or `loopctl inbox read --all` marks them as read.")),
                false => {
                    items.is_empty().then(|| if all { "The inbox is empty." } else { "Nothing is unread." }.to_owned())
                }
            };
            items.iter().map(|it| item(it, clock::now())).chain(footer).collect::<Vec<_>>().join("\n\n")
        });
        Ok(())
    }

    /// No ids is all of them.
    pub(super) async fn mark_read(&self, ids: Vec<i64>) -> Result<()> {
        let request =
            ReadRequest { ids: (!ids.is_empty()).then(|| ids.into_iter().map(ItemId).collect()), until: None };
        let _: Receipt = self.client.change(Method::POST, "inbox/read", &request).await?;
        self.print(&request, |_| "marked as read".to_owned());
        Ok(())
    }

    /// The daemon sends it if there is one, since its variables are the ones that count.
    pub(super) async fn notify_test(&self, channels: Vec<String>) -> Result<ExitCode> {
        let request = TestRequest { channels };
        let trials: Vec<Trial> = match self.client.change(Method::POST, "channels/test", &request).await {
            Err(down) if down.kind == FaultKind::DaemonDown => {
                warn(
                    "loopd is not running, so this is sent with this shell's variables, which the daemon may not have",
                );
                self.refuse_inside_run()?;
                channels::test(request.channels, &load::config(&self.places)?, &self.places).await?
            }
            reply => reply?,
        };
        let line = |it: &Trial| {
            format!(
                "{}: {}",
                paint(BOLD, &it.channel),
                it.error.as_ref().map_or(paint(GOOD, "sent"), |why| paint(BAD, why))
            )
        };
        self.print(&trials, |trials| trials.iter().map(line).collect::<Vec<_>>().join("\n"));
        Ok(if trials.iter().all(|it| it.error.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn item(item: &Item, now: Timestamp) -> String {
    let title = alert::title(item, false);
    let about = [
        Some(style::relative(item.last_at, now)),
        (item.count > 1).then(|| format!("{} times, first {}", item.count, style::relative(item.first_at, now))),
        item.run.map(|run| format!("run {run}")),
        (item.cleared && item.kind.can_clear()).then(|| "since cleared".to_owned()),
        item.read.then(|| "read".to_owned()),
    ];
    let about = paint(DIM, format!("({})", about.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    let more = item.text.lines().count().checked_sub(MAX_LINES).filter(|more| *more > 0);
    let lines = item
        .text
        .lines()
        .take(MAX_LINES)
        .map(plain)
        .chain(more.map(|more| paint(DIM, format!("… and {more} more lines"))));
    let body: String = lines.map(|line| format!("\n    {line}").trim_end_matches(' ').to_owned()).collect();
    format!("{}  {} {about}{body}", item.id.0, paint(if item.kind.is_bad_news() { BAD.bold() } else { BOLD }, title))
}
