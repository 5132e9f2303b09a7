//! `loopd worker`: serves a pool's queue, and a queue of its own for the runs that it has taken.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use temporalio_client::Client;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::sync::watch;

use super::host::{BEAT, Host, Listener};
use super::link::{Link, RETRY};
use super::seats::Seats;
use super::visit::STEP_FOLDER;
use super::wire::{self, VERSION};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::period::Period;
use crate::model::pool::{PoolName, WorkerName};
use crate::model::text::counted;
use crate::system::os::files::private_file;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::{Caught, Signals, block_on};
use crate::system::os::{descriptors, logging, processes, systemd};
use crate::work::exec;

/// The seats are the limit. A step that waits for one must not keep out another that frees one.
const STEPS_AT_ONCE: usize = 10_000;
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);

pub fn main(places: Places, config: &Config, pool: &PoolName, seats: usize) -> Result<()> {
    let (link, served) = (Link::of(config)?, places.state.join("pools").join(pool.to_string()));
    let file = served.join("worker.lock");
    let _lock = Lock::try_file(&file).map_err(|error| Fault::io("lock", &file, &error))?.ok_or_else(|| {
        Fault::failed(format!("another worker of `{pool}` is already running in {}", places.state.display()))
            .fix("raise its --max-concurrent, or give this one a --home of its own")
    })?;
    let name = name(&served.join("worker.name"))?;
    logging::init();
    descriptors::raise_limit();
    let (closing, is_closing) = watch::channel(false);
    let host = Arc::new(Host { places, served, seats: Seats::new(seats), is_closing });
    end_strays(&host);
    block_on(async {
        let mut signals = Signals::listen()?;
        tokio::spawn(upkeep(Arc::clone(&host), config.keep_runs));
        systemd::ready();
        let quit = async {
            while signals.next().await != Caught::Quit {}
            systemd::stopping();
            tracing::info!("stopping");
            closing.send_replace(true);
            tokio::time::sleep(SHUTDOWN_LIMIT).await;
        };
        tokio::select! {
            served = serve(&host, &link, pool, &name, seats) => served,
            () = quit => Ok(()),
        }
    })
}

async fn serve(host: &Arc<Host>, link: &Link, pool: &PoolName, name: &WorkerName, seats: usize) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| Fault::failed(format!("the worker failed: {error:#}"));
    let mut is_closing = host.is_closing.clone();
    let client = tokio::select! {
        client = connect(link, name) => client,
        _ = is_closing.wait_for(|it| *it) => return Ok(()),
    };
    let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| failed(&error))?;
    let worker = |queue: String, slots, pollers| {
        let slots = FixedSizeSlotSupplier::new(slots);
        let tuner = TunerHolder::builder().activity_task_slot_supplier(slots).local_activity_task_slot_supplier(slots);
        let options = WorkerOptions::new(queue)
            .register_activities(Listener(Arc::clone(host)))
            .deployment_options(WorkerDeploymentOptions::from_build_id(VERSION.to_owned()))
            .tuner(
                tuner
                    .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(2))
                    .nexus_task_slot_supplier(slots)
                    .build(),
            )
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(pollers))
            .max_heartbeat_throttle_interval(BEAT)
            .build();
        Worker::new(&runtime, client.clone(), options).map_err(|error| failed(&error))
    };
    // With one poller each, the pool's workers take new runs in turn.
    let (mut shared, mut own) =
        (worker(pool.to_string(), seats, 1)?, worker(wire::own_queue(pool, name), STEPS_AT_ONCE, 4)?);
    let (stop_shared, stop_own) = (shared.shutdown_handle(), own.shutdown_handle());
    let runs = counted(seats as u64, "run", "runs");
    tracing::info!("worker {name} serves the pool {pool}, {runs} at once, through {}", link.server.address);
    let close = async {
        let _ = is_closing.wait_for(|it| *it).await;
        stop_shared();
        stop_own();
        Ok(())
    };
    tokio::try_join!(shared.run(), own.run(), close).map(drop).map_err(|error| failed(&error))
}

async fn connect(link: &Link, name: &WorkerName) -> Client {
    let mut said = None;
    loop {
        match link.connect(name.to_string()).await {
            Ok(client) => return client,
            Err(fault) if said.replace(fault.clone()).as_ref() != Some(&fault) => {
                tracing::warn!("{fault}; trying again")
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// It is made once, as the runs whose folders are here go by it.
fn name(file: &Path) -> Result<WorkerName> {
    if let Some(name) = fs::read_to_string(file).ok().filter(|name| !name.trim().is_empty()) {
        return Ok(WorkerName(name.trim().to_owned()));
    }
    let name = format!("{}-{:.4}", wire::host_name(), uuid::Uuid::new_v4().simple().to_string());
    let written = private_file(file).and_then(|mut open| writeln!(open, "{name}").and_then(|()| open.sync_all()));
    written.map(|()| WorkerName(name)).map_err(|error| Fault::io("write", file, &error))
}

/// Each run's folder, with the places of its daemon.
fn run_folders(host: &Host) -> impl Iterator<Item = (Places, PathBuf)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    entries(&host.served).flat_map(move |daemon| {
        let places = host.places_of(&daemon.file_name().to_string_lossy());
        entries(&daemon.path().join("runs")).map(move |run| (places.clone(), run.path()))
    })
}

/// For keepers that were killed along with the last worker.
fn end_strays(host: &Host) {
    for (places, folder) in run_folders(host).filter(|(_, folder)| folder.join(STEP_FOLDER).exists()) {
        let run = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
        run.into_iter().for_each(|run| processes::kill_strays(&exec::mark(&places, run), None));
        let _ = fs::remove_dir_all(folder.join(STEP_FOLDER));
    }
}

/// Prunes the folders of old runs each hour, and tells systemd that the runtime is alive.
async fn upkeep(host: Arc<Host>, keep_runs: Option<Period>) {
    let mut hours = tokio::time::interval(Duration::from_secs(3600));
    let mut pings = tokio::time::interval(systemd::watchdog_period().unwrap_or(hours.period()));
    loop {
        tokio::select! {
            _ = pings.tick() => systemd::alive("serving"),
            _ = hours.tick() => {
                let age = |folder: &Path| folder.metadata().ok()?.modified().ok()?.elapsed().ok();
                let is_old = |folder: &PathBuf| age(folder).zip(keep_runs).is_some_and(|(age, keep)| age > keep.as_duration());
                let idle = run_folders(&host).map(|(_, folder)| folder).filter(|it| !it.join(STEP_FOLDER).exists());
                let old: Vec<_> = idle.filter(is_old).collect();
                let prune = |folder: PathBuf| drop((crate::system::git::forget(&folder), fs::remove_dir_all(&folder)));
                tokio::task::spawn_blocking(move || old.into_iter().for_each(prune));
            }
        }
    }
}
