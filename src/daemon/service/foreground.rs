//! A run that its caller owns.

use std::path::Path;
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::Service;
use super::publish::Wanted;
use crate::daemon::run;
use crate::daemon::run::foreground::{self, Start};
use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::id::RunId;
use crate::model::routine::Routine;
use crate::model::run::{Cause, Run};
use crate::model::story::Extension;
use crate::rules::routine;
use crate::system::os::clock;
use crate::system::os::places::Places;
use crate::system::os::runtime::Signals;
use crate::system::{load, store};

const POLL: std::time::Duration = std::time::Duration::from_millis(100);

/// One that is ready to start.
pub struct Foreground {
    pub warnings: Vec<String>,
    config: Config,
    routine: Routine,
    start: Start,
}

impl Foreground {
    pub fn of_file(places: &Places, file: &Path) -> Result<Self> {
        let (config, snapshot) = (load::config(places)?, load::snapshot(file, None)?);
        let parsed = validate(&snapshot, Source::Foreground, &config, clock::now())?;
        Ok(Self { warnings: parsed.warnings, config, routine: parsed.routine, start: Start::New(snapshot) })
    }

    /// For `continue`. `None` if the run is the daemon's.
    pub fn again(places: &Places, id: RunId, extension: Extension) -> Result<Option<Self>> {
        let own = store::read(&places.database(), |db| db.run(id)).ok().filter(|run| run.trigger == Cause::Foreground);
        let Some(run) = own else { return Ok(None) };
        let routine =
            routine::parse(&store::read(&places.database(), |db| db.snapshot(&run.routine, run.revision))?)?.routine;
        Ok(Some(Self {
            warnings: Vec::new(),
            config: load::config(places)?,
            routine,
            start: Start::Again(id, extension),
        }))
    }

    /// Returns its id and its end. It has a task of its own, so that a stalled terminal cannot stall the meter.
    /// `waits_for` is told of a folder in which another agent works.
    pub async fn start(
        self,
        service: &Service,
        waits_for: impl FnOnce(&Path),
    ) -> Result<(RunId, JoinHandle<Result<Run>>)> {
        let (store, places, mut waits_for) = (service.store.clone(), Arc::clone(&service.places), Some(waits_for));
        if self.routine.pr.is_some() && matches!(self.start, Start::New(_)) {
            Box::pin(service.refuse_past_max_open(&self.routine, &self.config)).await?;
        }
        let turn = loop {
            if let Some(turn) = run::take_turn(&self.routine, &places)? {
                break turn;
            }
            waits_for.take().into_iter().for_each(|tell| tell(&self.routine.turn().unwrap_or_default()));
            tokio::time::sleep(POLL).await;
        };
        let signals = Signals::listen()?;
        let (job, opened) = foreground::open(store.clone(), places, self.config, self.routine, self.start).await?;
        let (id, service) = (job.id, service.clone());
        let work = async move {
            let closed = foreground::complete(job, opened, turn, signals).await?;
            let family = store.read(move |db| db.children(id)).await?.into_iter().filter_map(|child| child.run);
            for run in family.chain([id]).collect::<Vec<_>>() {
                if store.read(move |db| db.proposal(run)).await?.is_some_and(|it| it.is_due) {
                    // How it went is in the run's row.
                    let _ = Box::pin(service.publish(run, Wanted::AsDue { is_overdue: true })).await;
                }
            }
            store.read(move |db| db.run(closed.row)).await
        };
        Ok((id, tokio::spawn(work)))
    }
}

impl Service {
    /// For once its transcript has been read: a skip's goes to the row that it has folded into.
    pub async fn put_away(self, id: RunId, row: &Run) {
        run::fold_transcript(&self.places, store::Closed { run: id, row: row.id });
        self.close().await;
    }
}
