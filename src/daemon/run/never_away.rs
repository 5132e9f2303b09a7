//! Stands in for `away` in a build without Temporal, where no run can be on a worker.

use std::path::Path;

use serde_json::Value;

use super::Job;
use super::driver::Leave;
use super::place::{Charge, Place};
use crate::model::fault::{Diagnostic, Fault, Result};
use crate::model::worktree::{self, Worktree};
use crate::rules::policy::RunProgress;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::work::exec::steps::AnyStep;
use crate::work::exec::transcript::Transcript;
use crate::work::exec::{StopSignal, Workspace};

pub enum Away {}

/// For a routine that another build has accepted.
pub async fn arrive(
    job: &Job,
    progress: &RunProgress,
    transcript: Transcript,
    locks: Vec<Lock>,
    stop: StopSignal,
) -> (Place, Result<Job, Leave>) {
    let workspace = Workspace::new(
        super::place::site(job, progress),
        job.config.clone(),
        job.places.clone(),
        transcript,
        locks,
        stop,
    );
    (Place::Here(Box::new(workspace)), Err(Fault::from(Diagnostic::without_temporal("`pool`")).into()))
}

pub async fn fetch_back(_: &Places, _: Worktree) -> Result<(Worktree, Vec<String>)> {
    Err(Diagnostic::without_temporal("a worker's folder").into())
}

pub async fn peek(_: &Places, _: &Worktree, _: &[&str]) -> Result<Vec<u8>> {
    Err(Diagnostic::without_temporal("a worker's folder").into())
}

impl Away {
    pub async fn perform(&mut self, _: AnyStep, _: Option<Charge>) -> Result<Value, Leave> {
        match *self {}
    }

    pub async fn catch_up(&mut self, _: &RunProgress) -> Result<Option<Result<Value, Leave>>, Leave> {
        match *self {}
    }

    pub async fn retire(&mut self, _: Worktree) -> Result<(Worktree, Vec<String>)> {
        match *self {}
    }

    pub async fn import_children(&mut self) -> Result<(), Leave> {
        match *self {}
    }

    pub async fn rise(&mut self) {}

    pub fn whereabouts(&self) -> Option<worktree::Away> {
        match *self {}
    }

    pub fn note(&mut self, _: &str) {}

    pub fn transcript_tail(&self, _: u64) -> String {
        match *self {}
    }

    pub fn dir(&self) -> &Path {
        match *self {}
    }

    pub fn notes(&self) -> &Path {
        match *self {}
    }

    pub fn hold_turn(&mut self, _: Option<Lock>) {}

    pub fn close(self, _: &str) -> Vec<Lock> {
        match self {}
    }
}
