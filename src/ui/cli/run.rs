//! `loopctl run`

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};

use super::logs::{POLL, Tail};
use super::style::{self, warn};
use super::{Cli, runs};
use crate::daemon::run::{
    self,
    foreground::{self, Start},
};
use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::model::story::Extension;
use crate::model::text::printable;
use crate::rules::routine;
use crate::system::load;
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::os::runtime::Signals;
use crate::system::store::{self, Store};

impl Cli {
    pub(super) async fn run(&self, file: &Path) -> Result<ExitCode> {
        self.refuse_inside_run()?;
        let (config, snapshot) = (load::config(&self.places)?, load::snapshot(file, None)?);
        let parsed = validate(&snapshot, Source::Foreground, &config, clock::now())?;
        parsed.warnings.iter().for_each(|warning| warn(warning));
        self.run_here(config, parsed.routine, Start::New(snapshot)).await
    }

    /// `loopctl continue`, for a run that was made here.
    pub(super) async fn run_again(&self, id: RunId, extension: Extension) -> Result<ExitCode> {
        self.refuse_inside_run()?;
        let snapshot = store::read(&self.places.database(), |db| {
            db.run(id).and_then(|run| db.snapshot(&run.routine, run.revision))
        })?;
        self.run_here(load::config(&self.places)?, routine::parse(&snapshot)?.routine, Start::Again(id, extension))
            .await
    }

    async fn run_here(&self, config: Config, routine: Routine, start: Start) -> Result<ExitCode> {
        let store = Store::open(&self.places.database())?;
        foreground::end_the_dead(&store, &self.places).await?;
        let turn = self.wait_turn(&routine).await?;
        let signals = Signals::listen()?;
        let (job, opened) = foreground::open(store.clone(), Arc::clone(&self.places), config, routine, start).await?;

        // The run has a task of its own, so that a stalled terminal cannot stall the meter.
        let id = job.id;
        let work = tokio::spawn(foreground::complete(job, opened, turn, signals));
        let mut progress = Progress::new(Tail::new(self.places.run(id)), self.json);
        while !work.is_finished() {
            progress.catch_up()?;
            if !progress.spinner.is_hidden()
                && let Ok(run) = store.read(move |db| db.run(id)).await
            {
                progress.spinner.set_message(format!("pass {}, {}", run.passes, style::spent(&run.usage)));
                progress.spinner.tick();
            }
            tokio::time::sleep(POLL / 2).await;
        }
        progress.catch_up()?;
        progress.spinner.finish_and_clear();

        let closed = work.await.map_err(|error| Fault::failed(format!("the run was cut off: {error}")))??;
        run::fold_transcript(&self.places, closed);
        let run = store.read(move |db| db.run(closed.row)).await?;
        store.close().await;
        self.print(&run, runs::summary);
        Ok(if run.went_well() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn wait_turn(&self, routine: &Routine) -> Result<Option<Lock>> {
        let mut has_said = false;
        loop {
            if let Some(turn) = run::take_turn(routine, &self.places)? {
                return Ok(turn);
            }
            if !std::mem::replace(&mut has_said, true) {
                warn(&format!(
                    "waiting for the agent that is at work in {}",
                    routine.turn().unwrap_or_default().display()
                ));
            }
            tokio::time::sleep(POLL).await;
        }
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
