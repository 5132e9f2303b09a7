//! A run that its caller owns. It shares the ledger, the history and the folder turns with a daemon, and needs none.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::{Job, Opened, Terms, bury, drive, take_turn};
use crate::daemon::ops::{Conclusion, Ops};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RunId;
use crate::model::remedy::Remedy;
use crate::model::routine::{Routine, Snapshot};
use crate::model::run::{Cause, Ending, Run, Stretch};
use crate::model::step::Stop;
use crate::model::story::Extension;
use crate::rules::policy;
use crate::system::os::clock;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::Signals;
use crate::system::os::stop::{StopSignal, stopped};
use crate::system::store::{Closed, Db, NewRun, Store};

const POLL: Duration = Duration::from_millis(200);

/// Which run it is to be.
pub enum Start {
    New(Snapshot),
    /// One that `loopctl run` made earlier, and a limit stopped.
    Again(RunId, Extension),
}

/// The row is running by the end of the commit, so no daemon ever takes it from the queue.
pub async fn open(
    store: Store,
    places: Arc<Places>,
    config: Config,
    routine: Routine,
    start: Start,
) -> Result<(Job, Opened)> {
    let writer = store.clone();
    let opening = writer.write(move |db| {
        if db.is_braked()? {
            return Err(Fault::refused("the brake is on").remedy(Remedy::ReleaseBrake));
        }
        let now = clock::now();
        let ops = Ops { db, config: &config, routine: &routine, now, sends: false };
        let (id, revision) = match start {
            Start::New(snapshot) => {
                ops.refuse_second_fan_out(None)?;
                let (revision, times) = (db.save_snapshot(&routine.name, &snapshot, now)?, Stretch::single(now));
                (
                    db.queue_run(&NewRun { routine: &routine.name, revision, cause: Cause::Foreground, times }, now)?,
                    revision,
                )
            }
            Start::Again(id, extension) => {
                ops.reopen(id, extension)?;
                (id, db.run(id)?.revision)
            }
        };
        let (routine, config) = (Arc::new(routine).for_run(db.run(id)?.parent.is_some()), Arc::new(config));
        let (terms, is_slot_wanted) = (fixed_terms(&routine, &config), watch::channel(false).1);
        let (words, bell) = (watch::channel(Vec::new()).1, Arc::default());
        let job = Job { id, routine, revision, config, terms, is_slot_wanted, words, places, store, bell };
        let opened = job.open(db)?.ok_or_else(|| Fault::failed(format!("run {id} could not be started")))?;
        Ok((job, Opened { waits_in_place: true, ..opened }))
    });
    opening.await
}

/// No edit reaches a run that was given its own file.
fn fixed_terms(routine: &Arc<Routine>, config: &Arc<Config>) -> watch::Receiver<Terms> {
    watch::channel(Terms { routine: Arc::clone(routine), config: Arc::clone(config) }).1
}

/// Drives the run and records its end. A signal or `loopctl stop` cancels it; a second signal gives up waiting.
pub async fn complete(job: Job, opened: Opened, turn: Option<Lock>, mut signals: Signals) -> Result<Closed> {
    let (stop, signal) = watch::channel(None);
    let stopper = async {
        signals.next().await;
        stop.send_replace(Some(Stop::Asked));
        signals.next().await;
    };
    tokio::select! {
        closed = see_through(&job, opened, turn, signal) => closed,
        () = stopper => Err(Fault::failed(format!("left run {} before it ended; its keeper ends its processes", job.id))),
    }
}

async fn see_through(job: &Job, opened: Opened, turn: Option<Lock>, mut from_above: StopSignal) -> Result<Closed> {
    let ((stop, signal), id) = (watch::channel(None), job.id);
    let asked = async {
        while !job.store.read(move |db| db.is_asked_to_stop(id)).await.unwrap_or(false) {
            tokio::time::sleep(POLL).await;
        }
    };
    let stopper = async {
        tokio::select! {
            _ = stopped(&mut from_above) => {}
            () = asked => {}
        }
        stop.send_replace(Some(Stop::Asked));
        std::future::pending().await
    };
    let (conclusion, _locks) = tokio::select! {
        driven = Box::pin(drive(job, opened, turn, signal)) => driven,
        never = stopper => never,
    };
    let ending = match conclusion {
        Conclusion::Ended(ending) => *ending,
        Conclusion::Waits(..) => policy::stopped(Stop::Brake),
    };
    let close =
        move |job: &Job, db: Db<'_>| db.open_run(id)?.map(|run| job.ops(db, &run).close(&run, &ending)).transpose();
    Ok(job.record(close).await?.map_or(Closed { run: id, row: id }, |(closed, _)| closed))
}

/// Runs the next item of `parent`, with its children's `routine`. It is boxed, as a run then drives runs.
pub(super) fn child(parent: Job, routine: Arc<Routine>, stop: StopSignal) -> BoxFuture<'static, Result<Option<Run>>> {
    let parent = Job { terms: fixed_terms(&routine, &parent.config), routine, ..parent };
    Box::pin(async move {
        let turn = loop {
            match take_turn(&parent.routine, &parent.places)? {
                _ if stop.borrow().is_some() => return Ok(None),
                Some(turn) => break turn,
                None => tokio::time::sleep(POLL / 4).await,
            }
        };
        let opening = parent.store.clone();
        let opening = opening.write(move |db| {
            let queued = db.open_run(parent.id)?.map(|run| db.queue_child(&run, clock::now())).transpose()?.flatten();
            let Some(job) = queued.map(|id| Job { id, ..parent }) else { return Ok(None) };
            let opened = job.open(db)?.ok_or_else(|| Fault::refused("the brake is on"))?;
            Ok(Some((job, Opened { waits_in_place: true, ..opened })))
        });
        let Some((job, opened)) = opening.await? else { return Ok(None) };
        let id = see_through(&job, opened, turn, stop).await?.row;
        job.store.read(move |db| db.run(id).map(Some)).await
    })
}

/// Records the end of each foreground run whose owner has died, as a daemon would.
pub async fn end_the_dead(store: &Store, places: &Arc<Places>) -> Result<()> {
    let places = Arc::clone(places);
    let end = move |db: Db<'_>| {
        let mut runs =
            db.owned_runs()?.into_iter().filter(|run| run.cause == Cause::Foreground && bury(&places, run.id));
        runs.try_for_each(|run| db.end_run(&run, &Ending::abandoned(run.cause), clock::now()).map(drop))
    };
    store.write(end).await
}
