//! `loopctl run`

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use super::logs::{POLL, Tail};
use super::style::{self, warn};
use super::{Cli, runs};
use crate::daemon::service::Foreground;
use crate::model::fault::{Fault, Result};
use crate::model::text::printable;

impl Cli {
    pub(super) async fn run(&self, file: &Path) -> Result<ExitCode> {
        self.refuse_inside_run()?;
        self.run_here(Foreground::of_file(&self.places, file)?).await
    }

    pub(super) async fn run_here(&self, foreground: Foreground) -> Result<ExitCode> {
        foreground.warnings.iter().for_each(|warning| warn(warning));
        let service = self.alone().await?;
        let waits_for = |dir: &Path| warn(&format!("waiting for the agent that is at work in {}", dir.display()));
        let (id, work) = foreground.start(&service, waits_for).await?;
        let mut progress = Progress::new(Tail::new(self.places.run(id)), self.json);
        while !work.is_finished() {
            progress.catch_up()?;
            if !progress.spinner.is_hidden()
                && let Ok(run) = service.report(move |reports| reports.bare_run(id)).await
            {
                progress.spinner.set_message(format!("pass {}, {}", run.passes, style::spent(&run.usage)));
                progress.spinner.tick();
            }
            tokio::time::sleep(POLL / 2).await;
        }
        progress.catch_up()?;
        progress.spinner.finish_and_clear();

        let run = work.await.map_err(|error| Fault::failed(format!("the run was cut off: {error}")))??;
        service.put_away(id, &run).await;
        self.print(&run, runs::summary);
        Ok(if run.went_well() && run.pr_trouble.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The transcript as it grows, above a line with the time, the pass and the spend.
struct Progress {
    tail: Tail,
    spinner: ProgressBar,
    /// Standard output is kept for the JSON.
    to_stderr: bool,
    /// The spinner would overwrite a line that has no end yet.
    open_line: String,
}

impl Progress {
    fn new(tail: Tail, to_stderr: bool) -> Self {
        let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed}, {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self { tail, spinner: ProgressBar::new_spinner().with_style(look), to_stderr, open_line: String::new() }
    }

    fn catch_up(&mut self) -> Result<()> {
        while let Some(text) = self.tail.read_on()? {
            self.open_line.push_str(&printable(&text));
            let whole_lines = self.open_line.rfind('\n').map_or(0, |at| at + 1);
            let end = if self.spinner.is_hidden() || self.open_line.len() - whole_lines > 4096 {
                self.open_line.len()
            } else {
                whole_lines
            };
            let ready: String = self.open_line.drain(..end).collect();
            let mut out: Box<dyn Write> = if self.to_stderr { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
            // A reader that has gone away does not stop the run.
            let _ = self.spinner.suspend(|| out.write_all(ready.as_bytes()).and_then(|()| out.flush()));
        }
        Ok(())
    }
}
