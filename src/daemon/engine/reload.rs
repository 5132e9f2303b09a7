//! Reading `config.toml` and the routines folders again. The files are read on a thread of their own and taken in a few
//! at a time, so that due times and commands are served meanwhile.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::tx::Finding;
use crate::daemon::command::{Receipt, Reply};
use crate::daemon::validate::{Source, validate};
use crate::model::config::Config;
use crate::model::fault::{Fault, Result};
use crate::model::id::RoutineName;
use crate::model::routine::Snapshot;
use crate::system::os::places::Places;
use crate::system::os::{clock, systemd};
use crate::system::{load, store};

pub struct Reloads {
    places: Arc<Places>,
    folders: Vec<PathBuf>,
    /// Who has asked since the current one began, and so may have changed a file that it has read.
    asked: Vec<Asker>,
    current: Option<Reload>,
}

pub enum Asker {
    Client(Reply),
    /// SIGHUP, which has nobody to answer but systemd and the log.
    Signal,
    StartUp,
}

struct Reload {
    askers: Vec<Asker>,
    stage: Stage,
}

enum Stage {
    Reading(JoinHandle<Result<Reading>>),
    Applying(Reading),
}

pub struct Reading {
    /// Until it is in force.
    pub config: Option<Arc<Config>>,
    pub findings: VecDeque<Finding>,
    /// A broken file is a problem here, and what it said before stays in force.
    pub receipt: Receipt,
}

impl Reloads {
    pub fn new(places: Arc<Places>, folders: Vec<PathBuf>) -> Self {
        Self { places, folders, asked: vec![Asker::StartUp], current: None }
    }

    pub fn ask(&mut self, asker: Asker) {
        self.asked.push(asker);
    }

    /// Until the first is over, a routine may be one whose file has been edited or deleted.
    pub fn is_first(&self) -> bool {
        let askers = self.current.iter().flat_map(|it| &it.askers).chain(&self.asked);
        askers.into_iter().any(|asker| matches!(asker, Asker::StartUp))
    }

    /// Returns when there is something to take in. Safe to cancel.
    pub async fn ready(&mut self, config: &Arc<Config>) -> Result<()> {
        if self.current.is_none() && !self.asked.is_empty() {
            let (places, folders, config) = (Arc::clone(&self.places), self.folders.clone(), Arc::clone(config));
            let stage = Stage::Reading(tokio::task::spawn_blocking(move || read(&places, &folders, config)));
            self.current = Some(Reload { askers: std::mem::take(&mut self.asked), stage });
        }
        let Some(reload) = &mut self.current else { return std::future::pending().await };
        if let Stage::Reading(task) = &mut reload.stage {
            let cut_off = |error| Err(Fault::failed(format!("the reload was cut off: {error}")));
            reload.stage = Stage::Applying(task.await.unwrap_or_else(cut_off)?);
        }
        Ok(())
    }

    pub fn reading(&mut self) -> Option<&mut Reading> {
        if let Some(Reload { stage: Stage::Applying(reading), .. }) = &mut self.current { Some(reading) } else { None }
    }

    /// Answers those who asked.
    pub fn finish(&mut self) {
        let Some(Reload { mut askers, stage: Stage::Applying(Reading { receipt, .. }) }) = self.current.take() else {
            return;
        };
        // The receipt of a large fleet is worth not copying.
        let last = askers.pop();
        askers.into_iter().for_each(|asker| asker.answer(Ok(receipt.clone())));
        last.into_iter().zip([receipt]).for_each(|(asker, receipt)| asker.answer(Ok(receipt)));
    }

    /// A client is told. For the others it is tried again.
    pub fn fail(&mut self, fault: &Fault) {
        for asker in self.current.take().into_iter().flat_map(|it| it.askers) {
            match asker {
                Asker::Client(_) => asker.answer(Err(fault.clone())),
                Asker::Signal | Asker::StartUp => self.asked.push(asker),
            }
        }
    }
}

impl Asker {
    fn answer(self, result: Result<Receipt>) {
        match self {
            Self::Client(reply) => drop(reply.send(result)),
            Self::Signal => systemd::ready(),
            Self::StartUp => {}
        }
    }
}

fn read(places: &Places, more_folders: &[PathBuf], current: Arc<Config>) -> Result<Reading> {
    let (mut problems, mut files, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let config = load::config(places).map(Arc::new).unwrap_or_else(|fault| {
        problems.push(fault);
        current
    });
    for folder in [places.routines()].iter().chain(more_folders) {
        let listed = load::routine_files(folder).unwrap_or_else(|error| {
            problems.extend((error.kind() != ErrorKind::NotFound).then(|| Fault::io("read", folder, &error)));
            Vec::new()
        });
        for file in listed.into_iter().filter(|file| seen.insert(file.clone())) {
            let offer = load::snapshot(&file, None).and_then(|snapshot| {
                Ok((validate(&snapshot, Source::Folder, &config, clock::now())?.routine.name, snapshot))
            });
            match offer {
                Ok(offer) => files.push(offer),
                Err(fault) => problems.push(fault),
            }
        }
    }
    let findings = compare(files, store::read(&places.database(), |db| db.folder_files())?);
    Ok(Reading { config: Some(config), findings, receipt: Receipt { problems, ..Receipt::default() } })
}

/// A routine that has gone goes first, so that it never runs beside the one that its file now defines. One whose name
/// another file takes over goes last, and only if that has failed.
fn compare(files: Vec<(RoutineName, Snapshot)>, known: Vec<(RoutineName, PathBuf)>) -> VecDeque<Finding> {
    let names: HashMap<&Path, _> = files.iter().map(|(name, snapshot)| (&*snapshot.file, name)).collect();
    let is_gone = |file: &Path| file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let why_left = |name: &RoutineName, file: &Path| match names.get(file) {
        Some(now) => (*now != name).then(|| format!("its file now defines `{now}`")),
        None => is_gone(file).then(|| "its file was deleted".to_owned()),
    };
    let left = known.into_iter().filter_map(|(name, file)| why_left(&name, &file).map(|reason| (name, (file, reason))));
    let (mut left, mut findings, mut last) = (left.collect::<BTreeMap<_, _>>(), VecDeque::new(), Vec::new());
    for (name, snapshot) in files {
        let old = left.remove(&name);
        findings.push_back(Finding::File { snapshot, in_place_of: old.as_ref().map(|(file, _)| file.clone()) });
        last.extend(old.map(|(file, reason)| Finding::Left { name, file, reason }));
    }
    left.into_iter().rev().for_each(|(name, (file, reason))| findings.push_front(Finding::Left { name, file, reason }));
    findings.extend(last);
    findings
}
