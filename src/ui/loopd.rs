//! The `loopd` binary: takes its home, and starts the engine, the API, the courier and the upkeep.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;

use crate::daemon::engine::outbox::Outbox;
use crate::daemon::engine::{Engine, upkeep};
use crate::model::fault::{Fault, Result};
use crate::model::pool::PoolName;
use crate::system::load;
use crate::system::os::clock::WallTimer;
use crate::system::os::lock::Lock;
use crate::system::os::places::{Places, private_dir};
use crate::system::os::runtime::{Signals, block_on};
use crate::system::os::{descriptors, logging, socket};
use crate::system::store::Store;
use crate::ui::api;
use crate::ui::api::Api;

/// Runs routines in the foreground until it gets SIGTERM or Ctrl-C. SIGHUP reloads. `loopctl` drives it.
#[derive(Parser)]
#[command(
    name = "loopd",
    version,
    disable_help_subcommand = true,
    after_help = "Examples:\n  loopd\n  loopd --home .loopd --routines routines --listen 8080"
)]
pub struct Args {
    /// Keep config, routines and state under DIR [default: $LOOPD_HOME, else the XDG folders]
    #[arg(long, value_name = "DIR", global = true)]
    home: Option<PathBuf>,
    /// Also load each *.toml in DIR; may be repeated
    #[arg(long, value_name = "DIR")]
    routines: Vec<PathBuf>,
    /// Serve the dashboard, the API, metrics and webhooks at ADDR, such as 0.0.0.0:8080; a port alone is on loopback [default: `listen` in config.toml]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(subcommand)]
    mode: Option<Mode>,
}

#[derive(clap::Subcommand)]
enum Mode {
    /// Do the steps of a pool's runs, which come from a daemon through the Temporal server in config.toml
    #[command(after_help = "Examples:\n  loopd worker --pool builders")]
    Worker {
        /// The `pool` of the routines to serve
        #[arg(long, value_name = "NAME")]
        pool: PoolName,
        /// Runs at work at once [default: `max_concurrent` in config.toml]
        #[arg(long, value_name = "N")]
        max_concurrent: Option<NonZeroU16>,
    },
}

#[cfg(feature = "temporal")]
fn work(places: Places, pool: &PoolName, seats: Option<NonZeroU16>) -> Result<()> {
    let config = load::config(&places)?;
    crate::daemon::pool::worker::main(
        places,
        &config,
        pool,
        seats.map_or(config.max_concurrent, |seats| seats.get().into()),
    )
}

#[cfg(not(feature = "temporal"))]
fn work(_: Places, _: &PoolName, _: Option<NonZeroU16>) -> Result<()> {
    Err(crate::model::fault::Diagnostic::without_temporal("a worker").into())
}

pub fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let places = Places::find(args.home)?;
    abort_on_panic();
    if let Some(Mode::Worker { pool, max_concurrent }) = args.mode {
        return work(places, &pool, max_concurrent).map(|()| ExitCode::SUCCESS);
    }
    let places = Arc::new(places);
    let folders = args.routines.iter().map(|dir| {
        let missing = || {
            Fault::bad_input(format!("there is no folder {}", dir.display()))
                .fix("give --routines a folder of *.toml files")
        };
        dir.canonicalize().ok().filter(|dir| dir.is_dir()).ok_or_else(missing)
    });
    let folders = folders.collect::<Result<Vec<_>>>()?;
    let config = load::config(&places)?;
    let _home = take_home(&places)?;
    let store = Store::open(&places.database())?;
    // For the user's convenience only: a read-only config folder is fine.
    let _ = private_dir(&places.routines());
    logging::init();
    descriptors::raise_limit();

    block_on(async {
        let signals = Signals::listen()?;
        let (port, address) = match args.listen.as_ref().or(config.listen.as_ref()) {
            Some(address) => Some(api::port::bind(address).await?).unzip(),
            None => (None, None),
        };
        let listener =
            socket::listen(&places.socket).map_err(|error| Fault::io("listen on", &places.socket, &error))?;
        let (engine, handle) = Engine::new(store.clone(), Arc::clone(&places), config, folders, address);
        let serving = async {
            let engine = engine.start().await?;
            let api = Api::new(handle.clone(), Arc::clone(&places), store.clone(), address);
            tokio::spawn(api.clone().serve(listener));
            if let Some((port, address)) = port.zip(address) {
                tracing::info!("listening on http://{address}");
                tokio::spawn(api::port::serve(port, api));
            }
            let _upkeep =
                upkeep::start(store.clone(), Arc::clone(&places), handle.health.clone(), upkeep::HOURLY).await?;
            let timer = WallTimer::new().map_err(|error| Fault::failed(format!("the timer failed: {error}")))?;
            let (bell, health) = (Arc::clone(&engine.bell), handle.health.clone());
            let (closing, closed) = tokio::sync::oneshot::channel();
            let outbox = tokio::spawn(
                Outbox { store: store.clone(), places: Arc::clone(&places), health, bell, timer }.run(closed),
            );
            let result = engine.run(signals).await;
            drop(closing);
            let _ = outbox.await;
            result
        };
        let result = serving.await;
        let _ = std::fs::remove_file(&places.socket);
        store.close().await;
        result.map(|()| ExitCode::SUCCESS)
    })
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

/// A daemon with a dead thread would look healthy and do nothing. A crash is recovered from like any other.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
