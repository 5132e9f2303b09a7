//! Temporal as the daemon sees it.

use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Remote, arrival, branches};
use crate::daemon::pool::{Link, worker};
use crate::daemon::run::Job;
use crate::daemon::run::executor::{Charge, Executor, Kit, Pools, Retired};
use crate::daemon::run::session::Leave;
use crate::model::config::Config;
use crate::model::fault::Result;
use crate::model::pool::PoolName;
use crate::model::proof::CommitId;
use crate::model::step::WorkReport;
use crate::model::worktree::{Away, Worktree};
use crate::rules::policy::RunProgress;
use crate::system::os::lock::Lock;
use crate::system::os::places::Places;
use crate::work::exec::steps::{AnyReport, AnyStep};
use crate::work::exec::transcript::Transcript;

pub struct Temporal;

impl Pools for Temporal {
    fn arrive<'a>(
        &self,
        job: &'a Job,
        progress: &'a RunProgress,
        kit: Kit,
    ) -> BoxFuture<'a, (Box<dyn Executor>, Result<Job, Leave>)> {
        arrival::arrive(job, progress, kit).boxed()
    }

    fn fetch_back<'a>(&self, places: &'a Places, tree: Worktree) -> BoxFuture<'a, Result<Retired>> {
        branches::fetch_back(places, tree).boxed()
    }

    fn peek<'a>(
        &self,
        places: &'a Places,
        tree: &'a Worktree,
        pass: Option<u32>,
        options: &'a [&str],
    ) -> BoxFuture<'a, Result<Vec<u8>>> {
        branches::peek(places, tree, pass, options).boxed()
    }

    fn undo<'a>(&self, places: &'a Places, tree: &'a Worktree, to: u32) -> BoxFuture<'a, Result<CommitId>> {
        branches::undo(places, tree, to).boxed()
    }

    fn probe<'a>(&self, config: &'a Config) -> BoxFuture<'a, Result<()>> {
        async { Link::of(config)?.probe().await }.boxed()
    }

    fn serve(&self, places: Places, config: &Config, pool: &PoolName, seats: usize) -> Result<()> {
        worker::main(places, config, pool, seats)
    }
}

impl Executor for Remote {
    fn perform<'a>(
        &'a mut self,
        _: &'a Job,
        step: AnyStep,
        _: u32,
        charge: Option<Charge>,
    ) -> BoxFuture<'a, Result<AnyReport, Leave>> {
        self.send(step, charge).boxed()
    }

    fn retire(&mut self, tree: Worktree) -> BoxFuture<'_, Result<Retired>> {
        branches::export(self, tree).boxed()
    }

    fn transcript(&mut self) -> &mut Transcript {
        &mut self.transcript
    }

    fn dir(&self) -> &Path {
        self.stance.as_ref().map_or(&self.site.dir, |stance| &stance.dir)
    }

    fn notes(&self) -> &Path {
        self.stance.as_ref().map_or(Path::new(""), |stance| &stance.notes)
    }

    fn hold_turn(&mut self, turn: Option<Lock>) {
        self.locks.truncate(1);
        self.locks.extend(turn);
    }

    fn close(mut self: Box<Self>, last_words: &str) -> Vec<Lock> {
        self.note(last_words);
        self.locks
    }

    fn whereabouts(&self) -> Option<Away> {
        let (posting, _) = self.seat.clone()?;
        Some(Away { posting, checkout: self.checkout.clone(), env_file: self.site.env_file.clone() })
    }

    fn catch_up<'a>(
        &'a mut self,
        progress: &'a RunProgress,
    ) -> BoxFuture<'a, Result<Option<Result<WorkReport, Leave>>, Leave>> {
        self.follow(progress).boxed()
    }

    fn import_children(&mut self) -> BoxFuture<'_, Result<(), Leave>> {
        branches::import_children(self).boxed()
    }

    fn rise(&mut self) -> BoxFuture<'_, ()> {
        async {
            if let Ok(line) = self.line() {
                line.rise().await;
            }
        }
        .boxed()
    }
}
