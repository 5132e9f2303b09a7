//! Starting the daemon's parts, and ending them.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::Service;
use crate::daemon::channels::answers;
use crate::daemon::engine::outbox::Outbox;
use crate::daemon::engine::{Engine, upkeep};
use crate::daemon::run;
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::pool::PoolName;
use crate::system::load;
use crate::system::os::clock::WallTimer;
use crate::system::os::files::private_dir;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::system::os::runtime::Signals;
use crate::system::store::Store;

/// A home that this process has to itself.
pub struct Daemon {
    pub config: Config,
    places: Arc<Places>,
    store: Store,
    _home: Lock,
}

impl Daemon {
    pub fn take(places: Arc<Places>) -> Result<Self> {
        let (config, home) = (load::config(&places)?, take_home(&places)?);
        let store = Store::open(&places.database())?;
        // For the user's convenience only: a read-only config folder is fine.
        let _ = private_dir(&places.routines());
        Ok(Self { config, places, store, _home: home })
    }

    /// Runs until a signal ends it. `serve` is called once the routines have been read.
    pub async fn run(
        &self,
        folders: Vec<PathBuf>,
        listen: Option<SocketAddr>,
        signals: Signals,
        serve: impl FnOnce(Service),
    ) -> Result<()> {
        let (store, places) = (|| self.store.clone(), || Arc::clone(&self.places));
        let (engine, handle) = Engine::new(store(), places(), self.config.clone(), folders, listen);
        let (engine, health) = (engine.start().await?, handle.health.clone());
        let service =
            Service { places: places(), store: store(), engine: Some(handle.clone()), looks: Default::default() };
        serve(service.clone());
        let mut beside = JoinSet::new();
        beside.spawn(answers::listen(handle, store(), Arc::clone(&engine.bell)));
        beside.spawn(service.clone().publish_what_is_due(Arc::clone(&engine.publisher), Arc::clone(&engine.bell)));
        beside.spawn(service.send_digests(health.clone(), Arc::clone(&engine.bell)));
        let _upkeep = upkeep::start(store(), places(), health.clone(), upkeep::HOURLY).await?;
        let timer = WallTimer::new().map_err(|error| Fault::failed(format!("the timer failed: {error}")))?;
        let (bell, (closing, closed)) = (Arc::clone(&engine.bell), tokio::sync::oneshot::channel());
        let outbox = tokio::spawn(Outbox { store: store(), places: places(), health, bell, timer }.run(closed));
        let result = engine.run(signals).await;
        drop((beside, closing));
        let _ = outbox.await;
        result
    }

    pub async fn close(self) {
        self.store.close().await;
    }
}

pub fn work_for_pool(places: Places, pool: &PoolName, seats: Option<NonZeroU16>) -> Result<()> {
    let (pools, config) = (run::pools("a worker")?, load::config(&places)?);
    pools.serve(places, &config, pool, seats.map_or(config.max_concurrent, |seats| seats.get().into()))
}

fn take_home(places: &Places) -> Result<Lock> {
    let file = places.daemon_lock();
    // A daemon that was just killed may take a moment to let go.
    for _ in 0..20 {
        match Lock::try_file(&file).map_err(|error| Fault::io("lock", &file, &error))? {
            Some(lock) => return Ok(lock),
            None => std::thread::sleep(Duration::from_millis(25)),
        }
    }
    Err(Fault::failed(format!("another loopd is already running in {}", places.state.display()))
        .fix("use that one (`loopctl status`), stop it, or choose another --home"))
}
