//! `loopctl add`

use std::path::PathBuf;

use futures_util::future::OptionFuture;
use reqwest::Method;

use super::style::warn;
use super::{Cli, all_or_faults, check, control};
use crate::daemon::command::Change;
use crate::daemon::service::{AddReply, AddRequest};
use crate::daemon::validate::{Source, validate};
use crate::model::fault::{Fault, FaultKind, Result};
use crate::model::id::{RoutineName, RunId, Target};
use crate::model::routine::Snapshot;
use crate::system::load;
use crate::system::os::clock;

impl Cli {
    pub(super) async fn add(
        &self,
        files: &[PathBuf],
        name: Option<RoutineName>,
        replace: bool,
        into: Option<Target>,
    ) -> Result<()> {
        let flag = name.as_ref().map(|_| "--name").or(into.as_ref().map(|_| "--into"));
        if let Some((flag, folder)) = flag.zip(files.iter().find(|path| path.is_dir())) {
            let cause = format!("{flag} fits one file only, and {} is a folder", folder.display());
            return Err(Fault::bad_input(cause).fix("name the file in it"));
        }
        let into = OptionFuture::from(into.map(|run| self.client.run_id(run))).await.transpose()?;
        if name.is_some() && files.len() > 1 {
            return Err(Fault::bad_input("--name fits one file only").fix("add the files one at a time"));
        }
        let routines = super::files::routines(files, name.as_ref(), Ok)?;
        self.submit(routines, replace, into).await
    }

    pub(super) async fn submit(&self, routines: Vec<Snapshot>, replace: bool, into: Option<RunId>) -> Result<()> {
        let request = AddRequest { routines, replace, into };
        let reply: AddReply = match self.client.change(Method::POST, "routines", &request).await {
            // What is wrong with a routine is more useful news than that loopd is down, and loopd names only the first.
            Err(fault)
                if fault.kind == FaultKind::DaemonDown
                    || (fault.kind == FaultKind::BadInput && request.routines.len() > 1) =>
            {
                let config = load::config(&self.places)?;
                all_or_faults(&request.routines, |snapshot| validate(snapshot, Source::Hand, &config, clock::now()))?;
                return Err(fault);
            }
            reply => reply?,
        };
        self.print(&reply, |reply| {
            let told = reply.receipt.routines.iter().zip(&reply.understood).map(|(changed, understood)| {
                // An edit keeps its anchor, so only a new routine starts at the times that `check` would give.
                let is_new = matches!(changed.change, Change::Added | Change::Restarted);
                let next = if is_new { understood.next.clone() } else { changed.next_at.into_iter().collect() };
                format!("{}\n{}", control::headline(changed), check::facts(understood, &next))
            });
            told.collect::<Vec<_>>().join("\n\n")
        });
        for run in &reply.receipt.behind {
            warn(&format!(
                "run {run} keeps its old revision, but for the limits; add it with `--into {run}` to change that"
            ));
        }
        if let Some(id) = into.filter(|_| !self.json) {
            let run = self.client.bare_run(id).await?;
            let (verb, text) = if run.went_well() { ("tell", " TEXT") } else { ("continue", "") };
            let when = run
                .outcome
                .map_or("from its next step".to_owned(), |_| format!("when `loopctl {verb} {id}{text}` reopens it"));
            super::style::say(&format!("run {id} takes this revision {when}"));
        }
        Ok(())
    }
}
