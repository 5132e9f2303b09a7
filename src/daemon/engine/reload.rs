//! Reading `config.toml` and the routines folders again.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Engine;
use super::command::Receipt;
use super::tx::Scan;
use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::system::load;
use crate::system::os::places::Places;
use crate::system::os::{clock, systemd};

impl Engine {
    /// A broken file is a problem in the receipt, and what it said before stays in force.
    pub(super) async fn reload(&mut self) -> Result<Receipt> {
        let (places, folders, current) = (Arc::clone(&self.places), self.folders.clone(), Arc::clone(&self.config));
        let reading = tokio::task::spawn_blocking(move || read(&places, &folders, current));
        let (config, scan) =
            reading.await.map_err(|error| Fault::failed(format!("the reload was cut off: {error}")))?;
        if config.timezone != self.config.timezone {
            self.transact(|tx| tx.leave_zone()).await?;
            self.wake_all().await?;
        }
        self.config = Arc::clone(&config);
        self.health.send_modify(|health| health.config = config);

        let exists = |file: &Path| !file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let receipt = self.transact(move |tx| tx.sync_folders(scan, exists)).await?;
        self.reload_due = false;
        receipt.problems.iter().for_each(|problem| tracing::error!("{problem}"));
        self.health.send_modify(|health| health.problems = receipt.problems.iter().map(Fault::to_string).collect());
        Ok(receipt)
    }

    /// For SIGHUP, which has nobody to answer but systemd and the log.
    pub(super) async fn hang_up(&mut self) {
        systemd::reloading();
        tracing::info!("reloading");
        self.reload_due = true;
        self.round().await;
        systemd::ready();
    }
}

fn read(places: &Places, more_folders: &[PathBuf], current: Arc<Config>) -> (Arc<Config>, Scan) {
    let mut scan = Scan::default();
    let config = load::config(places).map(Arc::new).unwrap_or_else(|fault| {
        scan.problems.push(fault);
        current
    });
    let mut seen = HashSet::new();
    for folder in [places.routines()].iter().chain(more_folders) {
        let files = load::routine_files(folder).unwrap_or_else(|error| {
            scan.problems.extend((error.kind() != ErrorKind::NotFound).then(|| Fault::io("read", folder, &error)));
            Vec::new()
        });
        for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
            let offer = load::snapshot(&file, None).and_then(|snapshot| {
                Ok((validate(&snapshot, Source::Folder, &config, clock::now())?.routine.name, snapshot))
            });
            match offer {
                Ok(offer) => scan.files.push(offer),
                Err(fault) => scan.problems.push(fault),
            }
        }
    }
    (config, scan)
}
