//! The `loopd` binary: its flags, its socket and its port.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;

use crate::daemon::service::{Daemon, work_for_pool};
use crate::model::fault::{Fault, Result};
use crate::model::pool::PoolName;
use crate::system::os::places::Places;
use crate::system::os::runtime::{Signals, block_on};
use crate::system::os::{descriptors, helper, logging, socket};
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

pub fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let places = Places::find(args.home)?;
    abort_on_panic();
    helper::serve_home(places.tag());
    if let Some(Mode::Worker { pool, max_concurrent }) = args.mode {
        return work_for_pool(places, &pool, max_concurrent).map(|()| ExitCode::SUCCESS);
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
    let daemon = Daemon::take(Arc::clone(&places))?;
    logging::init();
    descriptors::raise_limit();

    block_on(async {
        let signals = Signals::listen()?;
        let (port, address) = match args.listen.as_ref().or(daemon.config.listen.as_ref()) {
            Some(address) => Some(api::port::bind(address).await?).unzip(),
            None => (None, None),
        };
        let listener =
            socket::listen(&places.socket).map_err(|error| Fault::io("listen on", &places.socket, &error))?;
        let serve = |service| {
            let api = Api::new(service, address);
            tokio::spawn(api.clone().serve(listener));
            if let Some((port, address)) = port.zip(address) {
                tracing::info!("listening on http://{address}");
                tokio::spawn(api::port::serve(port, api));
            }
        };
        let result = daemon.run(folders, address, signals, serve).await;
        let _ = std::fs::remove_file(&places.socket);
        daemon.close().await;
        result.map(|()| ExitCode::SUCCESS)
    })
}

/// A daemon with a dead thread would look healthy and do nothing. A crash is recovered from like any other.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
